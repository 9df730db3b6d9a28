"""The script to beat: GDAL windows, scikit-learn on all threads, and the same outputs."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal, gdal_array
from sklearn.base import is_classifier
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits
from workloads import Array

_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "INTERLEAVE=BAND", "BIGTIFF=IF_SAFER"]
_BLOCK = 256
_OVERVIEWS_FROM = 2048


def outputs(estimator: Any, rows: Array) -> list[Array]:
    """(bands, rows) of each file: classes and percents, or values and a forest's spread."""
    if is_classifier(estimator):
        shares = estimator.predict_proba(rows)
        return [estimator.classes_[shares.argmax(axis=1)][None], np.rint(100 * shares).T]
    if not isinstance(estimator, RandomForestRegressor):
        return [estimator.predict(rows)[None]]
    sums = np.zeros((2, 1, len(rows)))
    for tree in estimator.estimators_:
        values = tree.predict(rows, check_input=False)
        sums[0] += values
        sums[1] += values * values
    mean, square = sums / len(estimator.estimators_)
    return [mean, np.sqrt((square - mean**2).clip(0))]


def predict(estimator: Any, scene: Path, paths: Sequence[Path], threads: int) -> None:
    """Write the `outputs` of a single-threaded estimator, as Byte for classes or as Float32.

    Each thread takes whole windows. That is quicker than a forest's own `n_jobs`, which leaves
    cores idle while a window is read and written.
    """
    source = gdal.Open(str(scene))
    width, height = source.RasterXSize, source.RasterYSize
    nodata = source.GetRasterBand(1).GetNoDataValue()
    if is_classifier(estimator):
        counts, blank = [1, len(estimator.classes_)], np.uint8(255)
    else:
        counts, blank = [1] * len(paths), np.float32("nan")
    local = threading.local()

    def work(left: int, top: int) -> tuple[int, int, list[Array]]:
        if not hasattr(local, "source"):
            local.source = gdal.Open(str(scene))
        shape = min(_BLOCK, height - top), min(_BLOCK, width - left)
        bands = local.source.ReadAsArray(left, top, *shape[::-1]).reshape(-1, np.prod(shape))
        valid = slice(None) if nodata is None else (bands != nodata).all(axis=0)
        rows = np.ascontiguousarray(bands[:, valid].T, np.float32)
        blocks = [np.full((count, bands.shape[1]), blank) for count in counts]
        if len(rows):
            for block, values in zip(blocks, outputs(estimator, rows), strict=True):
                block[:, valid] = values
        return left, top, [block.reshape(-1, *shape) for block in blocks]

    with ExitStack() as stack, threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        files = [
            stack.enter_context(create_raster(path, source, count, blank))
            for path, count in zip(paths, counts, strict=True)
        ]

        def write(done: Future[tuple[int, int, list[Array]]]) -> None:
            left, top, blocks = done.result()
            for file, block in zip(files, blocks, strict=True):
                write_block(file, block, left, top)

        waiting: deque[Future[tuple[int, int, list[Array]]]] = deque()
        for top in range(0, height, _BLOCK):
            for left in range(0, width, _BLOCK):
                waiting.append(pool.submit(work, left, top))
                if len(waiting) > 2 * threads:
                    write(waiting.popleft())
        while waiting:
            write(waiting.popleft())


def create_raster(path: Path, like: gdal.Dataset, bands: int, nodata: np.generic) -> gdal.Dataset:
    size = like.RasterXSize, like.RasterYSize
    options = [*_OPTIONS, "PHOTOMETRIC=MINISBLACK"]
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(nodata.dtype)
    dataset = gdal.GetDriverByName("GTiff").Create(str(path), *size, bands, kind, options)
    dataset.SetGeoTransform(like.GetGeoTransform())
    dataset.SetProjection(like.GetProjection())
    for number in range(1, bands + 1):
        dataset.GetRasterBand(number).SetNoDataValue(float(nodata))
    if max(size) > _OVERVIEWS_FROM:
        levels = range(2, (max(size) // _BLOCK).bit_length())
        dataset.BuildOverviews("NONE", [2**level for level in levels])
    return dataset


def write_block(dataset: gdal.Dataset, layers: Array, left: int, top: int) -> None:
    """Store a window and its share of the nearest-neighbour overviews."""
    for number, layer in enumerate(layers, 1):
        band = dataset.GetRasterBand(number)
        band.WriteArray(layer, left, top)
        band.FlushCache()
        for level in range(band.GetOverviewCount()):
            factor = 4 << level
            thinned = layer[::factor, ::factor]
            band.GetOverview(level).WriteArray(thinned, left // factor, top // factor)
