"""The accuracy of the first map that each program makes from a few small squares."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import workloads
from case import Row, Settings, scratch
from measure import command_cost, outside
from osgeo import gdal, ogr, osr
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from truths import read_bands
from validation import REAL_SCENES
from workloads import Array

from landlearn import core

_DRAWS = 10
_SQUARES = 6
_NODATA = -9999
_EPSG, _WEST, _NORTH = 32617, 500_000, 4_500_000


def default_maps(settings: Settings) -> Iterator[Row]:
    """Overall and, in brackets, balanced accuracy of the whole map, in percent: means of the draws.

    Each draw is six squares of 3 x 3 pixels a class. Each program has its default forest.
    These truths are drawn by parcel, which favours smoothing.
    """
    for name, files in REAL_SCENES.items():
        bands, truth = (read_bands(workloads.DATA / name / file) for file in files)
        truth = np.where(np.isfinite(bands).all(axis=0), np.nan_to_num(truth[0]), 0).astype(int)
        scores: dict[str, list[tuple[float, float]]] = {}
        with scratch() as folder:
            _write_image(folder / "image.tif", bands)
            for seed in range(settings.scaled(_DRAWS)):
                draw = _Draw(bands, _squares(truth, seed), folder, settings)
                for title, codes in draw.maps():
                    scores.setdefault(title, []).append(_accuracies(codes, truth))
        cells = {title: "{:.1f} ({:.1f})".format(*np.mean(own, 0)) for title, own in scores.items()}
        yield {"Scene": name, **cells}


@dataclass(frozen=True, eq=False)
class _Draw:
    """`squares` is (squares, 3): the class, and the row and column of the middle pixel."""

    bands: Array
    squares: Array
    folder: Path
    settings: Settings

    def maps(self) -> Iterator[tuple[str, Array]]:
        image, training = self.folder / "image.tif", self.folder / "squares.gpkg"
        _write_squares(training, self.squares)
        job = self.settings.job
        table = core.sample_rasters(image, training, "class", job=job)
        forest, ensemble = (
            core.train(table, name, folds=2, job=job).model
            for name in ("random_forest", "ensemble")
        )
        for title, model, smoothing in (
            ("Landlearn", forest, "edge_aware"),
            ("Without smoothing", forest, "none"),
            ("With the ensemble", ensemble, "edge_aware"),
        ):
            core.predict(model, image, self.folder / "map.tif", smoothing=smoothing, job=job)
            yield title, read_bands(self.folder / "map.tif")[0]
        yield "scikit-learn", self._scikit_learn()
        if shutil.which("otbcli_ImageClassifier"):
            yield from self._orfeo(image, training)

    def _scikit_learn(self) -> Array:
        labels = np.zeros(self.bands.shape[1:], int)
        for code, row, column in self.squares:
            labels[row - 1 : row + 2, column - 1 : column + 2] = code
        forest = RandomForestClassifier(random_state=0, n_jobs=self.settings.threads)
        forest.fit(self.bands[:, labels > 0].T, labels[labels > 0])
        pixels = np.nan_to_num(self.bands).reshape(len(self.bands), -1).T
        return np.reshape(forest.predict(pixels), labels.shape)

    def _orfeo(self, image: Path, training: Path) -> Iterator[tuple[str, Array]]:
        model, plain, filtered = (self.folder / name for name in ("otb.txt", "a.tif", "b.tif"))
        # Its defaults would keep half the pixels for validation, and cut all classes to the least.
        self._otb(
            "TrainImagesClassifier",
            *("-io.il", image, "-io.vd", training, "-io.out", model, "-sample.vfn", "class"),
            *("-classifier", "rf", "-sample.vtr", 0, "-sample.bm", 0, "-rand", 0),
        )
        self._otb("ImageClassifier", "-in", image, "-model", model, "-out", plain)
        self._otb("ClassificationMapRegularization", "-io.in", plain, "-io.out", filtered)
        yield "Orfeo ToolBox", read_bands(plain)[0]
        yield "With its majority filter", read_bands(filtered)[0]

    def _otb(self, program: str, *arguments: object) -> None:
        threads = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": self.settings.threads}
        command_cost(outside(f"otbcli_{program}", *arguments, **threads))


def _squares(truth: Array, seed: int) -> Array:
    """Squares of one class each that do not overlap; fewer where a class has no room for six."""
    rng, found = np.random.default_rng(seed), []
    for code in np.unique(truth[truth > 0]):
        is_free = ndimage.binary_erosion(truth == code, np.ones((3, 3)))
        for _ in range(_SQUARES):
            if is_free.any():
                row, column = rng.choice(np.argwhere(is_free))
                is_free[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = False
                found.append((code, row, column))
    return np.array(found)


def _accuracies(codes: Array, truth: Array) -> tuple[float, float]:
    recalls = [np.mean(codes[truth == code] == code) for code in np.unique(truth[truth > 0])]
    return 100 * float(np.mean((codes == truth)[truth > 0])), 100 * float(np.mean(recalls))


def _write_image(path: Path, bands: Array) -> None:
    """Every scene gets the same CRS, as Orfeo ToolBox needs one."""
    size = bands.shape[::-1]
    with gdal.GetDriverByName("GTiff").Create(str(path), *size, gdal.GDT_Float32) as image:
        image.SetGeoTransform((_WEST, 1, 0, _NORTH, 0, -1))
        image.SetProjection(f"EPSG:{_EPSG}")
        image.GetRasterBand(1).SetNoDataValue(_NODATA)
        image.WriteArray(np.nan_to_num(bands, nan=_NODATA))


def _write_squares(path: Path, squares: Array) -> None:
    path.unlink(missing_ok=True)
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(_EPSG)
    with gdal.GetDriverByName("GPKG").Create(str(path), 0, 0, 0, gdal.GDT_Unknown) as dataset:
        layer = dataset.CreateLayer("squares", crs, ogr.wkbPolygon)
        layer.CreateField(ogr.FieldDefn("class", ogr.OFTInteger))
        for code, row, column in squares.tolist():
            west, north = _WEST + column - 1, _NORTH - row + 1
            corners = (0, 0), (3, 0), (3, 3), (0, 3), (0, 0)
            ring = ", ".join(f"{west + x} {north - y}" for x, y in corners)
            feature = ogr.Feature(layer.GetLayerDefn())
            feature["class"] = code
            feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POLYGON (({ring}))"))
            layer.CreateFeature(feature)
