"""Tables from files and OGR layers."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeAlias

from osgeo import gdal, ogr

from ..errors import LandlearnError, listing
from ..job import Job
from ..outputs import PathLike
from ..spatial import crs_text, gdal_errors
from .sheets import is_sheet, read_sheet
from .table import Table, require_table_size

TableLike: TypeAlias = Table | PathLike | ogr.Layer


def read_table(source: TableLike, layer: str | None = None, *, job: Job | None = None) -> Table:
    """Read a vector file, CSV or workbook, one `layer` of it, or an OGR layer with its filters."""
    if isinstance(source, Table):
        return source
    if not isinstance(source, ogr.Layer) and is_sheet(source):
        return read_sheet(source, layer, job or Job())
    name = source.GetName() if isinstance(source, ogr.Layer) else Path(source).name
    with gdal_errors(f"'{name}' cannot be read", "Check that it is a whole vector file or table."):
        if isinstance(source, ogr.Layer):
            return _read_layer(source, job or Job())
        dataset = gdal.OpenEx(os.fspath(source), gdal.OF_VECTOR)
        layers = [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]
        names = [each.GetName() for each in layers if each.GetName() != "layer_styles"]
        if layer not in names and (layer or len(names) != 1):
            raise LandlearnError(f"Name the layer of '{name}' to read, one of: {listing(names)}.")
        return _read_layer(dataset.GetLayerByName(layer or names[0]), job or Job())


def _read_layer(layer: ogr.Layer, job: Job) -> Table:
    name, header = layer.GetName(), [field.GetName() for field in layer.schema]
    require_table_size(layer.GetFeatureCount(), len(header), f"'{name}' has", "Use a subset.")
    rows, geometries = [], []
    layer.ResetReading()
    for place, feature in enumerate(layer):
        if place % 1000 == 0:
            job.check()
        rows.append([feature.GetField(index) for index in range(len(header))])
        geometry = feature.GetGeometryRef()
        geometries.append(None if geometry is None else bytes(geometry.ExportToIsoWkb(ogr.wkbNDR)))
    return Table.from_rows(
        name,
        header,
        rows,
        job,
        geometries=None if layer.GetGeomType() == ogr.wkbNone else geometries,
        crs=crs_text(layer.GetSpatialRef()),
        key=layer.GetFIDColumn(),
    )
