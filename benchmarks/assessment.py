"""Sample design and accuracy assessment of a map the size of a Sentinel-2 tile."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import workloads
from case import Row, Settings
from measure import command_cost, seconds
from osgeo import gdal

from landlearn.core import Job, Table, assess_accuracy, design_sample, write_report

_SIDE = 10_980
_STRIP = 1024
_REPEATS = 3
_TINY = 0.0005
# The CRS, the corner and the side of the map in its units.
_PLACES = {
    "UTM": ("EPSG:32633", 600_000, 5_000_000, 109_800),
    "degrees": ("EPSG:4326", 0, 70, 60),
}


def design_and_assess(settings: Settings) -> Iterator[Row]:
    """Time over that of reading the map twice (target: 2 at most), as the best of three runs."""
    job = Job(threads=settings.threads).quiet()
    for place in _PLACES:
        path = class_map(place, settings.scale)
        base = 2 * min(seconds(lambda: _read(path)) for _ in range(_REPEATS))  # noqa: B023
        with TemporaryDirectory(dir=workloads.CACHE) as folder:
            for name in ("designsample", "assessaccuracy"):
                api = _api(name, path, Path(folder), job)
                row = {
                    "Algorithm": name,
                    "Map": f"{place}, {settings.scale * _SIDE**2 / 1e6:.0f} million pixels",
                    "Reading twice": f"{base:.2f} s",
                    "Python API": f"{api:.2f} s, {api / base:.2f}x",
                }
                if settings.qgis:
                    (start, _), (_, small), (full, peak) = (
                        _qgis(name, class_map(place, scale), Path(folder), job)
                        for scale in (_TINY, settings.scale / 4, settings.scale)
                    )
                    row["qgis_process"] = f"{full:.2f} s"
                    row["Less a run on a tiny map"] = (
                        f"{full - start:.2f} s, {(full - start) / base:.2f}x"
                    )
                    row["Its peak at 1/4 and full size"] = f"{small:.0f} MB, {peak:.0f} MB"
                yield row


def class_map(place: str, scale: float) -> Path:
    """A real land-cover map, repeated, with the speckle of a pixel classifier."""
    side = max(round(_SIDE * scale**0.5), 64)
    path = workloads.CACHE / f"classes_{place}_{side}.tif"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    real = gdal.Open(str(workloads.DATA / "nc_landsat7/landclass_1996.tif")).ReadAsArray()
    crs, west, north, extent = _PLACES[place]
    draft, random = path.with_suffix(".part"), np.random.default_rng(0)
    options = ["TILED=YES", "COMPRESS=DEFLATE"]
    with gdal.GetDriverByName("GTiff").Create(str(draft), side, side, 1, options=options) as made:
        made.SetGeoTransform((west, extent / side, 0, north, 0, -extent / side))
        made.SetProjection(crs)
        made.GetRasterBand(1).SetNoDataValue(0)
        for row in range(0, side, _STRIP):
            rows = np.arange(row, min(row + _STRIP, side))
            strip = real[rows % len(real)][:, np.arange(side) % real.shape[1]].astype(np.uint8)
            speckle = random.integers(strip.size, size=strip.size // 20)
            strip.flat[speckle] = random.permutation(strip.flat[speckle])
            made.WriteArray(strip, 0, row)
    return draft.replace(path)


def _read(path: Path) -> None:
    with gdal.Open(str(path)) as dataset:
        for row in range(0, dataset.RasterYSize, _STRIP):
            dataset.ReadAsArray(0, row, dataset.RasterXSize, min(_STRIP, dataset.RasterYSize - row))
            dataset.FlushCache()


def _labelled(path: Path, job: Job) -> Table:
    points = design_sample(path, job=job).points
    labels = points.columns["reference"]
    labels[:] = points.columns["stratum"].tolist()
    labels[::7] = labels[0]
    return points


def _api(name: str, path: Path, folder: Path, job: Job) -> float:
    points = _labelled(path, job)

    def work() -> None:
        if name == "designsample":
            design_sample(path, job=job)
        else:
            write_report(assess_accuracy(path, points, job=job), folder / "report.html")

    return min(seconds(work) for _ in range(_REPEATS))


def _qgis(name: str, path: Path, folder: Path, job: Job) -> tuple[float, float]:
    given = [f"MAP={path}", f"THREADS={job.threads}", f"OUTPUT={folder / name}.gpkg"]
    if name == "assessaccuracy":
        columns, sheet = _labelled(path, job).columns, folder / "labelled.csv"
        rows = [columns, *zip(*columns.values(), strict=True)]
        sheet.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        given += [f"REFERENCE={sheet}", f"REPORT={folder / 'report.html'}"]
    command = ["qgis_process", "run", f"landlearn:{name}", "--", *given]
    return min(command_cost(command) for _ in range(_REPEATS))
