"""k-means, file to file, against a scikit-learn script."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import baseline
import numpy as np
import workloads
from case import Row, Settings, both_ways, scratch
from measure import seconds
from osgeo import gdal
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from landlearn.core import cluster_image

_CLUSTERS, _PIXELS, _STARTS, _ROWS = 10, 50_000, 10, 256


def kmeans(settings: Settings) -> Iterator[Row]:
    """Ten clusters, fitted to 50,000 pixels from ten starts, and the map of them.

    The script draws its pixels a strip at a time, and predicts windows on all threads. The sums of
    squares are over the script's pixels.
    """
    for workload in workloads.main_ones(settings.workloads):
        scene = workload.scene(settings.scale)
        with scratch() as folder:
            output, found = folder / "clusters.tif", dict[str, Any]()
            peer = seconds(partial(_script, scene, folder / "peer.tif", settings.threads, found))

            def ours(scene: Path = scene, output: Path = output, found: Any = found) -> None:
                found["ours"] = cluster_image(scene, output, _CLUSTERS, job=settings.job)

            given = {"rasters": scene, "output": output, "threads": settings.threads}
            row = both_ways(settings, "clusterimage", {**given, "clusters": _CLUSTERS}, ours, peer)
        scaler, fitted = found["pipeline"]
        centres = scaler.transform(found["ours"].means)
        gaps = [np.square(scaler.transform(found["rows"]) - own).sum(axis=1) for own in centres]
        inertia = np.min(gaps, axis=0).sum() / fitted.inertia_
        yield {"Workload": workload.name, **row, "Sum of squares over the peer's": f"{inertia:.3f}"}


def _script(scene: Path, output: Path, threads: int, found: dict[str, Any]) -> None:
    rng, source, parts = np.random.default_rng(0), gdal.Open(str(scene)), []
    width, height = source.RasterXSize, source.RasterYSize
    nodata = source.GetRasterBand(1).GetNoDataValue()
    for top in range(0, height, _ROWS):
        strip = source.ReadAsArray(0, top, width, min(_ROWS, height - top))
        strip = strip.reshape(len(strip), -1)
        drawn = strip[:, rng.integers(strip.shape[1], size=2 * _PIXELS * _ROWS // height)].T
        parts.append(drawn[(drawn != nodata).all(axis=1)])
    rows = rng.permutation(np.concatenate(parts))[:_PIXELS].astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), KMeans(_CLUSTERS, n_init=_STARTS, random_state=0))
    with threadpool_limits(threads):
        pipeline.fit(rows)
    _map(pipeline, scene, output, threads)
    found |= {"pipeline": pipeline, "rows": rows}


def _map(pipeline: Any, scene: Path, output: Path, threads: int) -> None:
    source, local = gdal.Open(str(scene)), threading.local()
    width, height = source.RasterXSize, source.RasterYSize
    nodata = source.GetRasterBand(1).GetNoDataValue()

    def work(corner: tuple[int, int]) -> workloads.Array:
        if not hasattr(local, "source"):
            local.source = gdal.Open(str(scene))
        top, left = corner
        size = min(_ROWS, width - left), min(_ROWS, height - top)
        bands = local.source.ReadAsArray(left, top, *size).reshape(-1, size[0] * size[1])
        valid = slice(None) if nodata is None else (bands != nodata).all(axis=0)
        codes = np.full(bands.shape[1], 255, np.uint8)
        if len(rows := np.ascontiguousarray(bands[:, valid].T, np.float32)):
            codes[valid] = pipeline.predict(rows) + 1
        return codes.reshape(1, *size[::-1])

    corners = list(product(range(0, height, _ROWS), range(0, width, _ROWS)))
    with (
        baseline.create_raster(output, source, 1, np.uint8(255)) as file,
        threadpool_limits(1),
        ThreadPoolExecutor(threads, initializer=threadpool_limits, initargs=(1, "openmp")) as pool,
    ):
        for (top, left), codes in zip(corners, pool.map(work, corners), strict=True):
            baseline.write_block(file, codes, left, top)
