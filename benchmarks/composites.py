"""Composites against a NumPy script, SciPy and QGIS's cell statistics, file to file."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from case import Row, Settings, scratch
from measure import command_cost, qgis_command
from osgeo import gdal
from scipy.ndimage import zoom
from scipy.spatial.distance import cdist

from landlearn.core import Job, Scenes, composite
from landlearn.core.runtime.arrays import Array

_PIXELS = 4096**2
_DATES = 36
_BANDS = "red", "nir", "green", "blue"
_PERCENTS = 10, 25, 50, 75, 90
_SIDE = 512
_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "INTERLEAVE=BAND"]

type _Files = list[list[Path]]
"""By band, then by date."""


def statistics(settings: Settings) -> Iterator[Row]:
    """36 dates of UInt16 GeoTIFFs, with a third of the pixels under cloud, to Float32 GeoTIFF.

    The scripts work on windows on all threads. QGIS computes one percentile a run, less the time
    that it takes to start.
    """
    side = max(_SIDE, round((_PIXELS * settings.scale) ** 0.5))
    with scratch() as folder:
        ours, theirs = folder / "ours.tif", folder / "theirs.tif"
        names = [f"p{percent}" for percent in _PERCENTS]
        for task, files, wanted, peer, compute in (
            ("Five percentiles of a band", series(side, 1), names, "np.sort", _percentiles),
            (
                "Medoid of four bands",
                series(max(side // 4, _SIDE), 4),
                ["medoid"],
                "cdist",
                _medoid,
            ),
        ):
            own = _cost(partial(_composite, files, wanted, ours, settings.job))
            other = _cost(partial(_script, files, compute, theirs, settings.threads))
            pair = [gdal.Open(str(path)).ReadAsArray() for path in (ours, theirs)]
            same = np.isclose(*pair, atol=1e-3, equal_nan=True).mean()
            row = {"Task": task, "Million pixels": f"{pair[0][0].size / 1e6:.1f}"}
            row["Landlearn"] = f"{own[0]:.2f} s (CPU {own[1]:.2f} s)"
            ratios = f"{other[0] / own[0]:.1f}x (CPU {other[1] / own[1]:.1f}x)"
            yield row | {
                "Peer": f"{peer}: {other[0]:.2f} s",
                "Ratio": ratios,
                "Same": f"{same:.3%}",
            }
            if settings.qgis and len(files) == 1:
                elapsed = _cell_statistics(files[0], theirs)
                peer = f"QGIS: {elapsed:.2f} s"
                yield row | {"Peer": peer, "Ratio": f"{elapsed / own[0]:.1f}x", "Same": ""}


def series(side: int, count: int) -> _Files:
    """The Virginia scene with noise and clouds, which are nodata. It is made once."""
    folder = workloads.CACHE / f"series_{side}"
    files = [[folder / f"{band}_{day}.tif" for day in _dates()] for band in _BANDS[:count]]
    if not files[-1][-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        source = gdal.Open(str(next((workloads.DATA / "virginia_sentinel2_large").glob("*.tif"))))
        image, rng = source.ReadAsArray(band_list=[3, 7, 2, 1]), np.random.default_rng(0)
        image = image[:count].take(range(side), 1, mode="wrap").take(range(side), 2, mode="wrap")
        for paths in zip(*files, strict=True):
            is_clear = zoom(rng.normal(size=(16, 16)), side / 16, order=1) < 0.3
            for path, band in zip(paths, image, strict=True):
                noisy = band * rng.uniform(0.8, 1.2) + rng.normal(0, 30, band.shape)
                with _create(path, source, side, 1, gdal.GDT_UInt16, 0) as written:
                    written.WriteArray(noisy.clip(1).astype(np.uint16) * is_clear)
    return files


def _dates() -> list[date]:
    return [date(2025, 1, 5) + timedelta(10 * n) for n in range(_DATES)]


def _create(
    path: Path, like: gdal.Dataset, side: int, count: int, kind: int, nodata: float
) -> gdal.Dataset:
    made = gdal.GetDriverByName("GTiff").Create(str(path), side, side, count, kind, _OPTIONS)
    made.SetGeoTransform(like.GetGeoTransform())
    made.SetProjection(like.GetProjection())
    for number in range(count):
        made.GetRasterBand(number + 1).SetNoDataValue(nodata)
    return made


def _cost(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU time."""
    start, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - start, time.process_time() - cpu


def _composite(files: _Files, wanted: Sequence[str], output: Path, job: Job) -> None:
    paths = [path for own in files for path in own]
    composite(Scenes(paths, bands=_BANDS[: len(files)], statistics=wanted), output, job=job)


def _script(files: _Files, compute: Callable[[Array], Array], output: Path, threads: int) -> None:
    like = gdal.Open(str(files[0][0]))
    side = like.RasterXSize
    corners = [(x, y) for y in range(0, side, _SIDE) for x in range(0, side, _SIDE)]

    def work(corner: tuple[int, int]) -> Array:
        window = *corner, *(min(_SIDE, side - start) for start in corner)
        stored = np.array([[gdal.Open(str(p)).ReadAsArray(*window) for p in own] for own in files])
        values = stored.astype(np.float32)
        values[stored == 0] = np.nan
        return compute(values)

    count = len(_PERCENTS) if compute is _percentiles else len(files)
    with (
        _create(output, like, side, count, gdal.GDT_Float32, np.nan) as written,
        ThreadPoolExecutor(threads) as pool,
    ):
        for corner, values in zip(corners, pool.map(work, corners), strict=True):
            written.WriteArray(values, *corner)


def _percentiles(values: Array) -> Array:
    ordered = np.sort(values[0], axis=0)
    last = (np.isfinite(ordered).sum(axis=0) - 1).clip(0)
    ranks = np.multiply.outer(np.array(_PERCENTS) / 100, last)
    low, high = (np.take_along_axis(ordered, f(ranks).astype(int), 0) for f in (np.floor, np.ceil))
    return (low + (high - low) * (ranks - np.floor(ranks))).astype(np.float32)


def _medoid(values: Array) -> Array:
    by_pixel = np.ascontiguousarray(values.reshape(*values.shape[:2], -1).T)
    found = np.full((len(by_pixel), len(values)), np.nan, np.float32)
    for out, points, valid in zip(found, by_pixel, np.isfinite(by_pixel).all(axis=2), strict=True):
        if len(points := points[valid]):
            out[:] = points[cdist(points, points).sum(axis=1).argmin()]
    return found.T.reshape(-1, *values.shape[2:])


def _cell_statistics(paths: Sequence[Path], output: Path) -> float:
    """Five times the seconds that its median takes."""
    command = qgis_command("native:cellstatistics", statistic=3, reference_layer=paths[0])
    command = ["env", "GDAL_PAM_ENABLED=NO", *command]  # or it leaves files beside the series
    elapsed, _ = command_cost([*command, f"OUTPUT={output}", *(f"INPUT={path}" for path in paths)])
    start, _ = command_cost(["qgis_process", "help", "native:cellstatistics"])
    return len(_PERCENTS) * (elapsed - start)
