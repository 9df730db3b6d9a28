"""Object features against QGIS's own zonal statistics.

Run as a script, this file is that baseline: `objects.py ZONES IMAGE OUTPUT`. It takes one band
after another in a single QGIS, through layers in memory.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import workloads
from case import Row, Settings
from measure import command_cost, seconds
from osgeo import gdal, ogr
from scipy.spatial import KDTree

from landlearn.core import Job, Table, object_features, read_table

_PIXELS = 12_000_000
_OBJECT_PIXELS = 120
_BLOCK = 1000
_BANDS = "red", "green", "blue", "nir"
# QGIS has no quartiles and no cv. The numbers are its options.
_SHARED = {"sum": 1, "mean": 2, "median": 3, "stddev": 4, "min": 5, "max": 6, "range": 7}
_SHARED |= {"variance": 11}
_COMPARED = "sum", "median", "min", "max"


def features(settings: Settings) -> Iterator[Row]:
    """Eight statistics of four bands. All but the Python API start QGIS and write a GeoPackage."""
    image, segments = scene(settings.scale)
    job, plain = Job(threads=settings.threads), {"statistics": [*_SHARED], "shape": False}
    with TemporaryDirectory(dir=workloads.CACHE) as name:
        zones, theirs, ours = (Path(name, f"{stem}.gpkg") for stem in ("zones", "theirs", "ours"))
        table = object_features(image, segments, **plain, job=job)
        _write_zones(zones, table)
        base, _ = command_cost([sys.executable, __file__, str(zones), str(image), str(theirs)])
        expected = read_table(theirs).columns
        names = [f"{band}_{statistic}" for band in _BANDS for statistic in _COMPARED]
        for key, path in (("segments", segments), ("zones", zones)):
            found: list[Table] = []
            given = {key: path, **plain, "job": job}
            api = seconds(lambda: found.append(object_features(image, **given)))  # noqa: B023
            same = np.mean([np.isclose(found[0].columns[n], expected[n]) for n in names])
            row = {
                "Objects": f"{len(table):,} {key}",
                "Million pixels": f"{_PIXELS * settings.scale / 1e6:.1f}",
                "Baseline": f"{base:.1f} s",
                "Python API": f"{api:.1f} s, {base / api:.1f}x",
                "Same answer": f"{same:.2%}",
            }
            if settings.qgis:
                elapsed, peak = _qgis(f"{key.upper()}={path}", image, ours, settings.threads)
                row["qgis_process"] = f"{elapsed:.1f} s, {base / elapsed:.1f}x"
                row["Its peak"] = f"{peak:.0f} MB"
            yield row


def scene(scale: float) -> tuple[Path, Path]:
    """An aerial image repeated with noise, and ragged segments over it, made once."""
    side = max(16, round((_PIXELS * scale) ** 0.5))
    paths = image, segments = [workloads.CACHE / f"{n}_{side}.tif" for n in ("naip", "objects")]
    if not segments.exists():
        workloads.CACHE.mkdir(parents=True, exist_ok=True)
        _write_scene(image, unfinished := segments.with_suffix(".part"), side)
        unfinished.replace(segments)
    return paths[0], paths[1]


def _write_scene(image: Path, segments: Path, side: int) -> None:
    crop = gdal.Open(str(workloads.DATA / "naip_urban/claremont_2020_4.tif")).ReadAsArray()
    random, driver = np.random.default_rng(0), gdal.GetDriverByName("GTiff")
    seeds = random.uniform(0, _BLOCK, (_BLOCK**2 // _OBJECT_PIXELS, 2))
    places = np.indices((_BLOCK, _BLOCK)).reshape(2, -1).T
    block = KDTree(seeds).query(places + np.sin(places[:, ::-1] / 2))[1].reshape(_BLOCK, _BLOCK)
    options = ["TILED=YES", "COMPRESS=DEFLATE", "BIGTIFF=IF_SAFER", "PHOTOMETRIC=MINISBLACK"]
    with (
        driver.Create(str(image), side, side, len(_BANDS), gdal.GDT_Byte, options) as bands,
        driver.Create(str(segments), side, side, 1, gdal.GDT_Int32, options) as ids,
    ):
        for dataset in (bands, ids):
            dataset.SetGeoTransform((500_000, 0.5, 0, 4_500_000, 0, -0.5))
            dataset.SetProjection("EPSG:32617")
        for number, name in enumerate(_BANDS, 1):
            bands.GetRasterBand(number).SetDescription(name)
        columns = np.arange(side)
        for top in range(0, side, 256):
            rows = np.arange(top, min(side, top + 256))
            strip = crop.take(rows, 1, mode="wrap").take(columns, 2, mode="wrap")
            noisy = strip + random.integers(-2, 3, strip.shape, np.int16)
            bands.WriteArray(noisy.clip(0, 255).astype(np.uint8), 0, top)
            repeat = rows[:, None] // _BLOCK * (side // _BLOCK + 1) + columns // _BLOCK
            own = block.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
            ids.WriteArray((1 + own + repeat * len(seeds)).astype(np.int32), 0, top)
            bands.FlushCache()
            ids.FlushCache()


def _write_zones(path: Path, table: Table) -> None:
    with ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as package:
        system = ogr.osr.SpatialReference(table.crs)
        layer = package.CreateLayer("zones", system, ogr.wkbMultiPolygon)
        layer.StartTransaction()
        for wkb in table.geometries or ():
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometryDirectly(ogr.CreateGeometryFromWkb(wkb))
            layer.CreateFeature(feature)
        layer.CommitTransaction()


def _qgis(objects: str, image: Path, output: Path, threads: int) -> tuple[float, float]:
    output.unlink(missing_ok=True)
    given = [objects, f"RASTERS={image}", "SHAPE=false", f"THREADS={threads}", f"OUTPUT={output}"]
    given += [f"STATISTICS={name}" for name in _SHARED]
    return command_cost(["qgis_process", "run", "landlearn:objectfeatures", "--", *given])


def _zonal_statistics(zones: str, image: str, output: str) -> None:
    from qgis.analysis import QgsNativeAlgorithms
    from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

    application = QgsApplication([], False)
    application.initQgis()
    application.processingRegistry().addProvider(QgsNativeAlgorithms())
    algorithm = application.processingRegistry().algorithmById("native:zonalstatisticsfb")
    context = QgsProcessingContext()
    for number, band in enumerate(_BANDS, 1):
        parameters = {
            "INPUT": zones,
            "INPUT_RASTER": image,
            "RASTER_BAND": number,
            "COLUMN_PREFIX": f"{band}_",
            "STATISTICS": [*_SHARED.values()],
            "OUTPUT": output if band == _BANDS[-1] else "memory:",
        }
        zones = algorithm.run(parameters, context, QgsProcessingFeedback())[0]["OUTPUT"]
    del context
    application.exitQgis()


if __name__ == "__main__":
    _zonal_statistics(*sys.argv[1:])
