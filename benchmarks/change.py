"""Change between two maps the size of a Sentinel-2 tile, and planted change in probabilities."""

from __future__ import annotations

import shlex
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from runpy import run_path

import numpy as np
import planted
import workloads
from assessment import class_map
from case import Row, Settings, scratch
from measure import command_cost, outside, qgis_command, seconds
from osgeo import gdal

from landlearn.core import detect_change

_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1"]
_REPEATS = 3
_STRIP, _PATCH = 1024, 32
_NUMPY = f"""
import sys
import numpy as np
from osgeo import gdal

def compare(before, after, output):
    first, second = gdal.Open(str(before)), gdal.Open(str(after))
    a, b = first.ReadAsArray(), second.ReadAsArray()
    pairs = a * (max(a.max(), b.max()) + 1) + b
    pairs[(a == 0) | (b == 0)] = 0
    driver = gdal.GetDriverByName("GTiff")
    with driver.Create(str(output), *pairs.shape[::-1], 1, gdal.GDT_Byte, {_OPTIONS}) as result:
        result.SetGeoTransform(first.GetGeoTransform())
        result.SetProjection(first.GetProjection())
        result.WriteArray(pairs)
    return np.bincount(pairs.ravel())

if __name__ == "__main__":
    compare(*sys.argv[1:])
"""


def two_maps(settings: Settings) -> Iterator[Row]:
    """A from-to map and its counts, file to file. Calls take the best of three runs.

    NumPy and GRASS write a tiled GeoTIFF compressed as ours is, without overviews, and QGIS an
    uncompressed one. None of them measures true areas. Commands include their program's start.
    """
    before = class_map("UTM", settings.scale)
    after = later_map(before)
    with scratch() as folder:
        output, script = folder / "change.tif", folder / "compare.py"
        script.write_text(_NUMPY)
        call = partial(detect_change, before, after, output, job=settings.job)
        theirs = partial(run_path(str(script))["compare"], before, after, folder / "numpy.tif")
        ours, numpy = (min(seconds(own) for _ in range(_REPEATS)) for own in (call, theirs))
        if sorted(filter(None, call().pixels.flat)) != sorted(filter(None, theirs()[1:])):
            raise SystemExit("Landlearn and NumPy count different transitions.")
        paths = [str(path) for path in (before, after, output)]
        api = "import sys, landlearn.core as c; c.detect_change(*sys.argv[1:])"
        costs = {
            "Python API": (ours, command_cost([sys.executable, "-P", "-c", api, *paths])[1]),
            "NumPy script": (numpy, command_cost([sys.executable, str(script), *paths])[1]),
        }
        if settings.qgis:
            given = {"before": before, "after": after, "output": output}
            given["matrix"] = folder / "matrix.csv"
            command = qgis_command("detectchange", **given, threads=settings.threads)
            costs["qgis_process"] = command_cost(command)
            costs["QGIS's calculator and unique values"] = _qgis(before, after, folder)
        if shutil.which("grass"):
            costs["GRASS"] = _grass(before, after, folder)
    for program, (elapsed, peak) in costs.items():
        yield {
            "Program": program,
            "Time": f"{elapsed:.2f} s",
            "Over the Python API": f"{elapsed / ours:.1f}x",
            "Peak": f"{peak:.0f} MB",
        }


def later_map(before: Path) -> Path:
    """The map with another class in a twentieth of its squares, and some speckle of its own."""
    path = before.with_name(f"later_{before.name}")
    if path.exists():
        return path
    draft, rng = path.with_suffix(".part"), np.random.default_rng(1)
    options = ["TILED=YES", "COMPRESS=DEFLATE"]
    with (
        gdal.Open(str(before)) as source,
        gdal.GetDriverByName("GTiff").Create(
            str(draft), source.RasterXSize, source.RasterYSize, 1, options=options
        ) as made,
    ):
        made.SetGeoTransform(source.GetGeoTransform())
        made.SetProjection(source.GetProjection())
        made.GetRasterBand(1).SetNoDataValue(0)
        for row in range(0, source.RasterYSize, _STRIP):
            strip = source.ReadAsArray(0, row, None, min(_STRIP, source.RasterYSize - row))
            for top, left in rng.integers(strip.shape, size=(strip.size // 20 // _PATCH**2, 2)):
                strip[top : top + _PATCH, left : left + _PATCH] = rng.integers(1, 8)
            speckle = rng.integers(strip.size, size=strip.size // 50)
            strip.flat[speckle] = rng.permutation(strip.flat[speckle])
            made.WriteArray(strip, 0, row)
    return draft.replace(path)


def _qgis(before: Path, after: Path, folder: Path) -> tuple[float, float]:
    pairs, expression = folder / "qgis.tif", f'"{before.stem}@1" * 8 + "{after.stem}@1"'
    calculate = qgis_command(
        "native:rastercalc", layers=before, expression=expression, output=pairs
    )
    count = qgis_command(
        "native:rasterlayeruniquevaluesreport", input=pairs, band=1, output_table=folder / "q.csv"
    )
    times, peaks = zip(*map(command_cost, ([*calculate, f"LAYERS={after}"], count)), strict=True)
    return sum(times), max(peaks)


def _grass(before: Path, after: Path, folder: Path) -> tuple[float, float]:
    first, second, output = (shlex.quote(str(p)) for p in (before, after, folder / "grass.tif"))
    lines = [
        *("set -e", f"r.external input={first} output=a", f"r.external input={second} output=b"),
        *("g.region raster=a", "r.mapcalc 'pairs = a * 8 + b'", "r.stats -cn pairs"),
        f"r.out.gdal -fc input=pairs output={output} type=Byte createopt={','.join(_OPTIONS)}",
    ]
    (script := folder / "grass.sh").write_text("\n".join(lines))
    return command_cost(outside("grass", "-c", before, folder / "project", "--exec", "sh", script))


def planted_change(settings: Settings) -> Iterator[Row]:
    """The share of stable pixels called changed, and of changed pixels found, with no `min_area`.

    Each date has a forest of its own, from 800 random points. Probabilities are whole percent. The
    method's constants were chosen on other seeds.
    """
    pairs = [
        ("Simulated", planted.simulated_pair(0, 10)),
        ("Simulated, with drift", planted.simulated_pair(0.7, 11)),
        *planted.real_pairs(workloads.DATA, 10),
    ]
    for (name, pair), smoothing in product(pairs, ("none", "edge_aware")):
        with scratch() as folder:
            (false, found), (joint_false, joint_found) = planted.both_rates(
                pair, folder, settings.job, smoothing
            )
        yield {
            "Pair": name,
            "Smoothing": smoothing,
            "Maps: false": f"{false:.1%}",
            "Maps: found": f"{found:.0%}",
            "Joint: false": f"{joint_false:.2%}",
            "Joint: found": f"{joint_found:.0%}",
            "Joint over maps, false": f"{joint_false / false:.2f}",
        }
