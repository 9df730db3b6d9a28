"""The areas of classes in 10,000 zones, on a map the size of a Sentinel-2 tile."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from assessment import class_map
from case import Row, Settings, both_ways, scratch
from measure import command_cost, qgis_command
from osgeo import gdal, ogr

from landlearn.core import class_areas

_ZONES = 10_000
_VERTICES = 24


def by_zone(settings: Settings) -> Iterator[Row]:
    """QGIS's zonal histogram's time over ours (target: 3), on zones that about cover the map."""
    path, count = class_map("UTM", settings.scale), settings.scaled(_ZONES, 4)
    with scratch() as folder:
        zones, peer = _zones(folder / "zones.gpkg", path, count), None
        if settings.qgis:
            given = {"input_raster": path, "input_vector": zones, "output": folder / "qgis.gpkg"}
            peer, _ = command_cost(qgis_command("native:zonalhistogram", **given))
        parameters = {
            "map": path,
            "zones": zones,
            "threads": settings.threads,
            "output": folder / "areas.gpkg",
        }

        def api() -> None:
            class_areas(path, zones, job=settings.job).table()

        yield {"Zones": f"{count:,}", **both_ways(settings, "classareas", parameters, api, peer)}


def _zones(path: Path, classes: Path, count: int) -> Path:
    """Ragged polygons on a lattice. Neighbours overlap a little, and the outer leave the map."""
    with gdal.Open(str(classes)) as raster:
        west, size, _, north, _, _ = raster.GetGeoTransform()
        across, system = int(np.ceil(count**0.5)), raster.GetSpatialRef()
        step = size * raster.RasterXSize / across
    rows, columns = np.divmod(np.arange(count), across)
    centres = west + (columns + 0.5) * step + 1j * (north - (rows + 0.5) * step)
    radii = step * np.random.default_rng(0).uniform(0.48, 0.65, (count, _VERTICES))
    rings = centres[:, None] + radii * np.exp(2j * np.pi * np.arange(_VERTICES) / _VERTICES)
    with gdal.GetDriverByName("GPKG").Create(str(path), 0, 0, 0, gdal.GDT_Unknown) as dataset:
        layer = dataset.CreateLayer("zones", system, ogr.wkbPolygon)
        layer.StartTransaction()
        for ring in rings.tolist():
            vertices = ", ".join(f"{own.real} {own.imag}" for own in [*ring, ring[0]])
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POLYGON (({vertices}))"))
            layer.CreateFeature(feature)
        layer.CommitTransaction()
    return path
