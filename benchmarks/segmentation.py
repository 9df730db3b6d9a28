"""Segmentation, file to file, against Orfeo ToolBox at a similar number of objects."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import workloads
from case import Row, Settings
from measure import command_cost, seconds
from osgeo import gdal

from landlearn.core import Job, segment
from landlearn.core.runtime.options import SEGMENTERS

_PIXELS = 12_000_000
_MIN_SIZE = 30
_MEAN_SHIFT = {"spatialr": 5, "ranger": 15, "minsize": 45, "tilesizex": 1024, "tilesizey": 1024}


def mean_shift(settings: Settings) -> Iterator[Row]:
    """Id rasters from 4 bands of aerial imagery. SIZE is the mean area of LargeScaleMeanShift's."""
    workload, threads = _aerial(), settings.threads
    scene = workload.scene(settings.scale)
    pixels = gdal.Open(str(scene)).RasterXSize ** 2
    with TemporaryDirectory(dir=workloads.CACHE) as name:
        output = Path(name) / "segments.tif"
        base, count = _orfeo(scene, Path(name) / "orfeo.tif", threads)
        size = round(pixels / count) if count else 120

        def against(elapsed: float) -> str:
            return f"{elapsed:.1f} s" + (f", {base / elapsed:.1f}x" if count else "")

        for method in SEGMENTERS:
            options = {"size": size, "min_size": min(_MIN_SIZE, size), "job": Job(threads=threads)}
            api = seconds(partial(segment, scene, output, method, **options))
            row = {
                "Method": method,
                "Million pixels": f"{pixels / 1e6:.1f}",
                "Orfeo ToolBox": f"{base:.1f} s, {count:,} objects" if count else "not installed",
                "Objects": f"{len(_ids(output)):,}",
                "Python API": against(api),
            }
            if settings.qgis:
                command = [
                    *("qgis_process", "run", "landlearn:segment", "--", f"OUTPUT={output}"),
                    *(f"METHOD={method}", f"SIZE={size}", f"MIN_SIZE={options['min_size']}"),
                    f"THREADS={threads}",
                ]
                elapsed, peak = command_cost([*command, f"RASTERS={scene}"])
                row["qgis_process"] = f"{against(elapsed)}, {peak:.0f} MB"
                larger = workload.scene(10 * settings.scale)
                elapsed, peak = command_cost([*command, f"RASTERS={larger}"])
                row["Ten times the pixels"] = f"{elapsed:.1f} s, {peak:.0f} MB"
            yield row


def _aerial() -> workloads.Workload:
    """The four NAIP crops, two by two."""
    paths = sorted((workloads.DATA / "naip_urban").glob("*.tif"))
    crops = [gdal.Open(str(path)).ReadAsArray() for path in paths]
    image = np.block([crops[:2], crops[2:]])
    samples = image.reshape(len(image), -1).T[::100]
    return workloads.Workload("NAIP", "naip", image, None, samples, np.zeros(0), _PIXELS)


def _orfeo(scene: Path, output: Path, threads: int) -> tuple[float, int]:
    """Its seconds and number of objects; zeros if it is not installed."""
    program = shutil.which("otbcli_LargeScaleMeanShift")
    if program is None:
        return 0, 0
    # It has its own GDAL and PROJ, which the variables of this environment would mislead.
    clean = "env", "-i", "PATH=/usr/bin:/bin", f"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS={threads}"
    options = {"in": scene, **_MEAN_SHIFT, "ram": 1024, "mode": "raster", "mode.raster.out": output}
    arguments = [text for key, value in options.items() for text in (f"-{key}", str(value))]
    elapsed, _ = command_cost([*clean, program, *arguments, "uint32"])
    return elapsed, len(_ids(output))


def _ids(path: Path) -> workloads.Array:
    return np.unique(gdal.Open(str(path)).ReadAsArray())
