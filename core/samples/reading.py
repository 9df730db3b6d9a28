"""Tables from files and OGR layers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import PathLike
from ..runtime.spatial import crs_text, gdal_errors
from .sheets import is_sheet, read_sheet
from .table import Table, column_of, require_table_size

type TableLike = Table | PathLike | ogr.Layer
type _Contents = tuple[Mapping[str, Array], list[bytes | None]]

_BATCH_CELLS = 1 << 19
_PLAIN_TYPES = (ogr.OFTInteger, ogr.OFTInteger64, ogr.OFTReal, ogr.OFTString)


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
    name, fields = layer.GetName(), layer.schema
    count = layer.GetFeatureCount()
    require_table_size(count, len(fields), f"'{name}' has", "Use a subset.")
    layer.ResetReading()
    columns, geometries = (_by_batch if count > 0 and _is_plain(layer) else _by_feature)(layer, job)
    return Table(
        name,
        columns,
        geometries=None if layer.GetGeomType() == ogr.wkbNone else geometries,
        crs=crs_text(layer.GetSpatialRef()),
        key=layer.GetFIDColumn(),
    )


def _by_feature(layer: ogr.Layer, job: Job) -> _Contents:
    header = [field.GetName() for field in layer.schema]
    rows, geometries = [], []
    for place, feature in enumerate(layer):
        if place % 1000 == 0:
            job.check()
        rows.append([feature.GetField(index) for index in range(len(header))])
        geometry = feature.GetGeometryRef()
        geometries.append(None if geometry is None else bytes(geometry.ExportToIsoWkb(ogr.wkbNDR)))
    return Table.from_rows("", header, rows, job).columns, geometries


def _is_plain(layer: ogr.Layer) -> bool:
    """Whether batches hold the same values as features. They recode dates, domains and subtypes."""
    definition = layer.GetLayerDefn()
    names = [*(field.GetName() for field in layer.schema), _geometry_name(layer)]
    return (
        len(set(names)) == len(names) > 1
        and definition.GetGeomFieldCount() < 2
        and not definition.IsGeometryIgnored()
        and all(
            field.GetType() in _PLAIN_TYPES
            and not (field.GetSubType() or field.GetDomainName() or field.IsIgnored())
            for field in layer.schema
        )
    )


def _by_batch(layer: ogr.Layer, job: Job) -> _Contents:
    """Whole columns at a time, which spares several Python calls for every cell."""
    parts: dict[str, list[Array]] = {field.GetName(): [] for field in layer.schema}
    geometries: list[bytes | None] = []
    options = ["INCLUDE_FID=NO", f"MAX_FEATURES_IN_BATCH={_BATCH_CELLS // len(parts) + 1}"]
    with layer.GetArrowStreamAsNumPy(options) as stream:
        for batch in stream:
            job.check()
            for name, arrays in parts.items():
                arrays.append(batch[name].copy())  # the stream reuses its memory
            if (shapes := batch.get(_geometry_name(layer))) is not None:
                geometries += [bytes(wkb) if wkb else None for wkb in shapes.tolist()]
    return {name: _joined(arrays) for name, arrays in parts.items()}, geometries


def _joined(arrays: list[Array]) -> Array:
    """The column that `column_of` would make of these batches."""
    if all(each.dtype.kind in "if" and not np.ma.is_masked(each) for each in arrays) and arrays:
        values = np.concatenate([np.asarray(each) for each in arrays])
        return values.astype(np.int64) if values.dtype.kind == "i" else values
    cells = (cell for each in arrays for cell in each.tolist())
    return column_of(
        cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else cell for cell in cells
    )


def _geometry_name(layer: ogr.Layer) -> str:
    return str(layer.GetGeometryColumn() or "wkb_geometry")
