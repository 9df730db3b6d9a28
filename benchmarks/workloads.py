"""The four workloads: training pixels from real scenes, and those scenes repeated to any size."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from osgeo import gdal, gdal_array

from landlearn.core import Table

gdal.UseExceptions()

Array = NDArray[Any]

CHECKOUT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("LANDLEARN_DATA", CHECKOUT.parent / "shared" / "data"))
CACHE = CHECKOUT / "build" / "benchmarks"
NAMES = ("A", "B", "B-float", "C")
TREES = 500

_UNTUNED = (4, 2, 50, 25), (12, 40, 500, 2), (30, 9, 2000, 1), (150, 2, 500, 3)
"""Bands, classes, trees and million pixels."""
_TILE = 256
_NOISE = 0.02  # of a band's standard deviation, and at least one count


@dataclass(frozen=True, eq=False)
class Workload:
    """An `image` (bands, height, width) and training `samples` (rows, bands) with their `codes`."""

    name: str
    scene_name: str
    image: Array
    nodata: float | None
    samples: Array
    codes: Array
    pixels: int
    trees: int = TREES

    @property
    def features(self) -> tuple[str, ...]:
        """The band descriptions of the scene."""
        return tuple(f"b{number}" for number in range(1, len(self.image) + 1))

    @property
    def target(self) -> Array:
        """A continuous value for each sample: its code plus noise."""
        return self.codes + np.random.default_rng(0).normal(0, 0.3, len(self.codes))

    def table(self, field: str, values: Array) -> Table:
        """The samples with this label field."""
        columns = dict(zip(self.features, self.samples.T, strict=True))
        return Table(self.name, {**columns, field: values})

    def scene(self, scale: float = 1.0) -> Path:
        """A square, tiled GeoTIFF of `scale` times the full number of pixels, made once."""
        side = max(1, round((self.pixels * scale) ** 0.5))
        path = CACHE / f"{self.scene_name}_{side}.tif"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part")
            self._write(unfinished, side)
            unfinished.replace(path)
        return path

    def _write(self, path: Path, side: int) -> None:
        pixel_type = gdal_array.NumericTypeCodeToGDALTypeCode(self.image.dtype)
        options = ["TILED=YES", "COMPRESS=DEFLATE", "BIGTIFF=IF_SAFER", "NUM_THREADS=ALL_CPUS"]
        driver = gdal.GetDriverByName("GTiff")
        with driver.Create(str(path), side, side, len(self.image), pixel_type, options) as scene:
            scene.SetGeoTransform((500_000, 30, 0, 4_500_000, 0, -30))
            scene.SetProjection("EPSG:32617")
            for number, name in enumerate(self.features, 1):
                scene.GetRasterBand(number).SetDescription(name)
                if self.nodata is not None:
                    scene.GetRasterBand(number).SetNoDataValue(self.nodata)
            random = np.random.default_rng(0)
            for top in range(0, side, _TILE):
                rows = np.arange(top, min(side, top + _TILE))
                strip = self.image.take(rows, 1, mode="wrap").take(np.arange(side), 2, mode="wrap")
                scene.WriteArray(self._noisy(strip, random), 0, top)
                scene.FlushCache()

    def _noisy(self, strip: Array, random: np.random.Generator) -> Array:
        """Noise stops the repeats from compressing, or predicting, better than real pixels."""
        spread = np.maximum(1, _NOISE * self.samples.std(axis=0))[:, None, None]
        noisy = strip + spread.astype(np.float32) * random.standard_normal(strip.shape, np.float32)
        if strip.dtype.kind != "f":
            noisy = noisy.round().clip(1, np.iinfo(strip.dtype).max)
        if self.nodata is not None:
            noisy[strip == self.nodata] = self.nodata
        return np.asarray(noisy, strip.dtype)


@cache
def load(name: str) -> Workload:
    """The workload with one of `NAMES`."""
    if name in ("B", "B-float"):
        image = _read("indian_pines/indian_pines.tif")[::3][:60]
        image = image.astype(np.float32) if name == "B-float" else image
        samples, codes = _draw(image, _read("indian_pines/ground_truth.tif"), 1000)
        return Workload(name, f"pines_{image.dtype}", image, None, samples, codes, 16_000_000)
    image = _read("nc_landsat7/landsat7_2000.tif")
    valid = (image != 0).all(axis=0)
    if name == "A":
        samples, codes = _draw(image, _polygon_labels() * valid, None)
        return Workload(name, "landsat", image, 0, samples, codes, 16_000_000)
    samples, codes = _draw(image, _read("nc_landsat7/landclass_1996.tif") * valid, 30_000)
    return Workload(name, "landsat", image, 0, samples, codes, 4_000_000)


def untuned() -> Iterator[Workload]:
    """Other numbers of bands, classes and trees, from Indian Pines with its classes regrouped."""
    pines = _read("indian_pines/indian_pines.tif")
    truth = _read("indian_pines/ground_truth.tif").astype(np.int64)
    # Each field is cut into stripes, which gives enough groups for 40 classes.
    stripes = 5 * truth + np.arange(truth.shape[1]) // 4 % 5
    groups = np.searchsorted(np.unique(stripes), stripes)
    for bands, classes, trees, millions in _UNTUNED:
        image = pines[np.linspace(0, len(pines) - 1, bands).round().astype(int)]
        labels = np.where(truth > 0, 1 + (groups if classes > 16 else truth) % classes, 0)
        name = f"{bands} bands, {classes} classes, {trees:,} trees"
        drawn = _draw(image, labels, 2000)
        yield Workload(name, f"pines_{bands}", image, None, *drawn, millions * 1_000_000, trees)


def main_ones(names: Sequence[str]) -> list[Workload]:
    """A and B, if named. The others are only for the random forest."""
    return [load(name) for name in names if name in ("A", "B")]


def _read(name: str) -> Array:
    return np.asarray(gdal.Open(str(DATA / name)).ReadAsArray())


def _polygon_labels() -> Array:
    grid = gdal.Open(str(DATA / "nc_landsat7/landsat7_2000.tif"))
    labels = gdal.GetDriverByName("MEM").Create("", grid.RasterXSize, grid.RasterYSize)
    labels.SetGeoTransform(grid.GetGeoTransform())
    labels.SetProjection(grid.GetProjection())
    gdal.Rasterize(labels, str(DATA / "nc_landsat7/polygons.gpkg"), attribute="id")
    return np.asarray(labels.ReadAsArray())


def _draw(image: Array, labels: Array, count: int | None) -> tuple[Array, Array]:
    """`count` random pixels with a label other than 0, or all of them."""
    chosen = np.flatnonzero(labels)
    if count is not None:
        chosen = np.random.default_rng(0).choice(chosen, count, replace=False)
    samples = image.reshape(len(image), -1)[:, chosen].T
    return np.ascontiguousarray(samples, np.float32), labels.ravel()[chosen].astype(np.int64)
