"""The script to beat: GDAL windows, scikit-learn on all threads, and the same outputs."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal
from threadpoolctl import threadpool_limits
from workloads import Array

_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "INTERLEAVE=BAND", "BIGTIFF=IF_SAFER"]
_BLOCK = 256
_OVERVIEWS_FROM = 2048
_NODATA = 255


def predict(estimator: Any, scene: Path, output: Path, probability: Path, threads: int) -> None:
    """Write the class map and Byte percent probabilities of a single-threaded estimator.

    Each thread takes whole windows. That is quicker than a forest's own `n_jobs`, which leaves
    cores idle while a window is read and written.
    """
    source = gdal.Open(str(scene))
    width, height = source.RasterXSize, source.RasterYSize
    nodata = source.GetRasterBand(1).GetNoDataValue()
    codes = estimator.classes_.astype(np.uint8)
    local = threading.local()

    def classify(left: int, top: int) -> tuple[int, int, Array]:
        if not hasattr(local, "source"):
            local.source = gdal.Open(str(scene))
        shape = min(_BLOCK, height - top), min(_BLOCK, width - left)
        bands = local.source.ReadAsArray(left, top, *shape[::-1]).reshape(-1, np.prod(shape))
        valid = slice(None) if nodata is None else (bands != nodata).all(axis=0)
        rows = np.ascontiguousarray(bands[:, valid].T, np.float32)
        layers = np.full((1 + len(codes), bands.shape[1]), _NODATA, np.uint8)
        if len(rows):
            shares = estimator.predict_proba(rows)
            layers[0, valid] = codes[shares.argmax(axis=1)]
            layers[1:, valid] = np.rint(100 * shares).T
        return left, top, layers.reshape(-1, *shape)

    with (
        _create(output, source, 1) as classes,
        _create(probability, source, len(codes)) as percents,
        threadpool_limits(1),
        ThreadPoolExecutor(threads) as pool,
    ):

        def write(done: Future[tuple[int, int, Array]]) -> None:
            left, top, layers = done.result()
            _write(classes, layers[:1], left, top)
            _write(percents, layers[1:], left, top)

        waiting: deque[Future[tuple[int, int, Array]]] = deque()
        for top in range(0, height, _BLOCK):
            for left in range(0, width, _BLOCK):
                waiting.append(pool.submit(classify, left, top))
                if len(waiting) > 2 * threads:
                    write(waiting.popleft())
        while waiting:
            write(waiting.popleft())


def _create(path: Path, like: gdal.Dataset, bands: int) -> gdal.Dataset:
    size = like.RasterXSize, like.RasterYSize
    options = [*_OPTIONS, "PHOTOMETRIC=MINISBLACK"]
    dataset = gdal.GetDriverByName("GTiff").Create(str(path), *size, bands, gdal.GDT_Byte, options)
    dataset.SetGeoTransform(like.GetGeoTransform())
    dataset.SetProjection(like.GetProjection())
    for number in range(1, bands + 1):
        dataset.GetRasterBand(number).SetNoDataValue(_NODATA)
    if max(size) > _OVERVIEWS_FROM:
        levels = range(2, (max(size) // _BLOCK).bit_length())
        dataset.BuildOverviews("NONE", [2**level for level in levels])
    return dataset


def _write(dataset: gdal.Dataset, layers: Array, left: int, top: int) -> None:
    """Store a window and its share of the nearest-neighbour overviews."""
    for number, layer in enumerate(layers, 1):
        band = dataset.GetRasterBand(number)
        band.WriteArray(layer, left, top)
        band.FlushCache()
        for level in range(band.GetOverviewCount()):
            factor = 4 << level
            thinned = layer[::factor, ::factor]
            band.GetOverview(level).WriteArray(thinned, left // factor, top // factor)
