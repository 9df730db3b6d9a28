"""Scenes whose truth is known, and ways to label them. The tests use these too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr
from scipy import ndimage

from landlearn import core
from landlearn.core.runtime.arrays import Array
from landlearn.core.runtime.spatial import gdal_errors
from landlearn.core.samples.table import point_geometries

_FOREST = "trees=30"
_POINTS = 800
_CLUMPS = 40
_POLYGONS = 80
_CAP = 500
_MOST_BANDS = 40


@dataclass(frozen=True, eq=False)
class Scene:
    """`bands` is (bands, rows, columns). `truth` is 0 where it or a band is unknown."""

    bands: Array
    truth: Array


@dataclass(frozen=True, eq=False)
class Labels:
    """A layer, or else a raster of classes."""

    layer: core.Table | None = None
    raster: Array | None = None


type Design = Callable[[Array, np.random.Generator], Labels]


def accuracies(
    scene: Scene, design: Design, seed: int, folder: Path, job: core.Job
) -> tuple[float, float, float]:
    """The map's true accuracy, the stated one, and the one that random folds would state."""
    rng = np.random.default_rng(seed)
    labels = design(scene.truth, rng)
    image = written(folder / f"image{seed}.tif", scene.bands)
    if labels.raster is None:
        table = core.sample_rasters(image, labels.layer, "class", seed=seed, job=job)
    else:
        raster = written(folder / f"labels{seed}.tif", labels.raster[None], 0)
        table = core.sample_rasters(
            image, label_raster=raster, max_per_class=_CAP, seed=seed, job=job
        )
    usual, at_random = (
        core.train(
            core.prepare_samples(table, validation=validation, job=job),
            core.Method("random_forest", _FOREST),
            seed=seed,
            job=job,
        )
        for validation in ("groups", "random")
    )
    core.predict(usual.model, image, mapped := folder / f"map{seed}.tif", job=job)
    right = (read_bands(mapped)[0] == scene.truth)[scene.truth > 0]
    return float(right.mean()), usual.cv_accuracy, at_random.cv_accuracy


def real_scene(image: Path, classes: Path, most_bands: int = _MOST_BANDS) -> Scene:
    """Imagery with a raster of its true classes, on the same grid. Many bands are thinned."""
    bands, truth = read_bands(image), read_bands(classes)
    bands = bands[:: -(-len(bands) // most_bands)]
    is_known = np.isfinite(bands).all(axis=0) & np.isfinite(truth[0])
    return Scene(bands, np.where(is_known, truth[0], 0).astype(np.uint8))


def simulated_scene(drift: float, seed: int, side: int = 160) -> Scene:
    """Four unequal classes in patches, whose six bands have noise and drift from place to place."""
    rng = np.random.default_rng([seed, side])

    def fields(count: int, scale: float) -> Array:
        smooth = ndimage.gaussian_filter(rng.normal(size=(count, side, side)), (0, scale, scale))
        return smooth / smooth.std()

    classes = (fields(4, 6) + np.array([0.8, 0.3, 0, -0.3])[:, None, None]).argmax(axis=0)
    means = 3 * np.eye(6)[:, :4]
    bands = means[:, classes] + drift * fields(6, 7) + rng.normal(size=(6, side, side))
    return Scene(bands.astype(np.float32), (classes + 1).astype(np.uint8))


def spread_points(truth: Array, rng: np.random.Generator) -> Labels:
    """A simple random sample."""
    return _points(truth, rng.choice(np.flatnonzero(truth), _POINTS, replace=False))


def clumped_points(truth: Array, rng: np.random.Generator) -> Labels:
    """Points within three pixels of a few random places, as on a field campaign."""
    known = np.argwhere(truth)
    clumps = [
        rng.permutation(known[np.abs(known - middle).max(axis=1) <= 3])[: _POINTS // _CLUMPS]
        for middle in rng.choice(known, _CLUMPS, replace=False)
    ]
    return _points(truth, np.unique(np.vstack(clumps) @ (truth.shape[1], 1)))


def polygons(truth: Array, rng: np.random.Generator) -> Labels:
    """The pixels of one class in each of some squares of 5 by 5, at random places."""
    shapes, classes = [], []
    for row, column in rng.choice(np.argwhere(truth), _POLYGONS, replace=False):
        top, left = max(row - 2, 0), max(column - 2, 0)
        own = np.argwhere(truth[top : row + 3, left : column + 3] == truth[row, column])
        shapes.append(_polygon(own + np.array([top, left])))
        classes.append(truth[row, column])
    return Labels(core.Table("polygons", {"class": np.array(classes, np.int64)}, shapes))


def easy_points(truth: Array, rng: np.random.Generator) -> Labels:
    """Points only in the quarter of each class that lies farthest from any other class."""
    easy = []
    for code in np.unique(truth[truth > 0]):
        own = np.flatnonzero(truth == code)
        depth = ndimage.distance_transform_edt(truth == code).flat[own]
        easy.append(own[depth >= np.quantile(depth, 0.75)])
    return _points(truth, rng.permutation(np.concatenate(easy))[: _POINTS // 4])


def label_raster(truth: Array, rng: np.random.Generator) -> Labels:
    """The whole truth, of which the cap takes a part."""
    return Labels(raster=truth)


def half_label_raster(truth: Array, rng: np.random.Generator) -> Labels:
    """The truth of one half of the scene: north, south, east or west."""
    position = np.indices(truth.shape)[rng.integers(2)] * rng.choice([-1, 1])
    return Labels(raster=truth * (position < np.median(position[truth > 0])))


DESIGNS: dict[str, Design] = {
    "polygons": polygons,
    "spread points": spread_points,
    "clumped points": clumped_points,
    "label raster": label_raster,
    "label raster of one half": half_label_raster,
    "points in easy places": easy_points,
}


def _points(truth: Array, pixels: Array) -> Labels:
    rows, columns = np.divmod(pixels, truth.shape[1])
    geometries = point_geometries(np.column_stack([columns + 0.5, -rows - 0.5]))
    return Labels(core.Table("points", {"class": truth.flat[pixels].astype(np.int64)}, geometries))


def _polygon(pixels: Array) -> bytes:
    rings = (
        f"(({x} {-y}, {x + 1} {-y}, {x + 1} {-y - 1}, {x} {-y - 1}, {x} {-y}))" for y, x in pixels
    )
    with gdal_errors("A polygon cannot be made"):
        parts = ogr.CreateGeometryFromWkt(f"MULTIPOLYGON ({', '.join(rings)})")
        return bytes(parts.UnionCascaded().ExportToIsoWkb(ogr.wkbNDR))


def read_bands(path: Path) -> Array:
    """Float32 (bands, rows, columns), with NaN for nodata."""
    with gdal_errors(f"{path} cannot be read"), gdal.Open(str(path)) as dataset:
        values = dataset.ReadAsArray().reshape(-1, dataset.RasterYSize, dataset.RasterXSize)
        nodata = dataset.GetRasterBand(1).GetNoDataValue()
    return np.where(values == nodata, np.nan, values).astype(np.float32)


def written(path: Path, values: Array, nodata: float = np.nan) -> Path:
    """A GeoTIFF of (bands, rows, columns), with pixels of one unit and no CRS."""
    count, height, width = values.shape
    kind = gdal.GDT_Byte if values.dtype == np.uint8 else gdal.GDT_Float32
    with (
        gdal_errors(f"{path} cannot be written"),
        gdal.GetDriverByName("GTiff").Create(str(path), width, height, count, kind) as made,
    ):
        made.SetGeoTransform((0, 1, 0, 0, 0, -1))
        made.GetRasterBand(1).SetNoDataValue(nodata)
        made.WriteArray(values)
    return path
