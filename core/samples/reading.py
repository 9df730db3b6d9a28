"""Reading tables from vector files, OGR layers and sheets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from osgeo import ogr

from ..rasters.datasets import dependencies, file_name
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..runtime.outputs import PathLike, outputs
from ..runtime.spatial import crs_text
from .sheets import is_sheet, read_sheet
from .table import Table, column_of, require_table_size
from .vector_files import chosen_layers, coded_domains, damage_errors, open_vector, require_count

type TableLike = Table | PathLike | ogr.Layer
type _Contents = tuple[Mapping[str, Array], list[bytes | None], list[int]]

_BATCH_CELLS = 1 << 19
_PLAIN_TYPES = (ogr.OFTInteger, ogr.OFTInteger64, ogr.OFTReal, ogr.OFTString)
_SUBSET = "Use a part of it."
_FOLDER = "folder"


def read_table(source: TableLike, layer: str | None = None, *, job: Job | None = None) -> Table:
    """Read a vector file, CSV or workbook, one `layer` of it, or an OGR layer with its filters.

    A path may end in `|layername=...`, as in QGIS. Without a layer, all the folders of a KML or
    KMZ are read.

    >>> polygons = core.read_table("training.geojson")
    >>> "marsh" in polygons.columns["class"], len(polygons.geometries) == len(polygons)
    (True, True)
    """
    job = job or Job()
    if isinstance(source, Table):
        table = source
    elif isinstance(source, ogr.Layer):
        # Before GDAL 3.9, a layer does not know its dataset.
        dataset = source.GetDataset() if hasattr(source, "GetDataset") else None
        with damage_errors(source.GetName()):
            table = _read_layer(source, job)
        if dataset is not None:
            files = dependencies(dataset.GetDescription())
            table = replace(table, domains=coded_domains(dataset, source), files=files)
    else:
        path, _, named = os.fspath(source).partition("|layername=")
        read = read_sheet if is_sheet(path) else _read_file
        table = replace(read(path, layer or named or None, job), files=dependencies(path))
    with outputs(table.files):
        return table


def _read_file(path: str, layer: str | None, job: Job) -> Table:
    name = file_name(path)
    with open_vector(path) as dataset:
        layers = chosen_layers(dataset, name, layer)
        tables = [_read_layer(each, job) for each in layers]
        if len(tables) > 1:
            job.info(f"Read all {len(tables):,} folders of '{name}'.")
            return _joined(name, tables)
        require_count(dataset, name, len(tables[0]))
        return replace(tables[0], domains=coded_domains(dataset, layers[0]))


def _joined(name: str, folders: Sequence[Table]) -> Table:
    """The rows of all folders, with their names. Each may have its own fields, in its own types."""
    cells: dict[str, list[object]] = {column: [] for each in folders for column in each.columns}
    require_table_size(sum(map(len, folders)), len(cells), f"'{name}' has", _SUBSET)
    for column, values in cells.items():
        for each in folders:
            values += (
                each.columns[column].tolist() if column in each.columns else [None] * len(each)
            )
        if str in map(type, values):
            values[:] = [None if cell is None or cell != cell else str(cell) for cell in values]
    if _FOLDER not in map(str.lower, cells):
        cells[_FOLDER] = [each.name for each in folders for _ in range(len(each))]
    return Table(
        name,
        {column: column_of(values) for column, values in cells.items()},
        [wkb for each in folders for wkb in each.geometries or [None] * len(each)],
        folders[0].crs,
        is_sheet=True,
    )


def _read_layer(layer: ogr.Layer, job: Job) -> Table:
    name, fields = layer.GetName(), layer.schema
    count = layer.GetFeatureCount()
    require_table_size(count, len(fields), f"'{name}' has", _SUBSET)
    layer.ResetReading()
    read = _by_batch if count > 0 and _is_plain(layer) else _by_feature
    columns, geometries, ids = read(layer, job)
    return Table(
        name,
        columns,
        geometries=None if layer.GetGeomType() == ogr.wkbNone else geometries,
        crs=crs_text(layer.GetSpatialRef()),
        key=layer.GetFIDColumn(),
        ids=np.array(ids, np.int64),
    )


def _by_feature(layer: ogr.Layer, job: Job) -> _Contents:
    header = [field.GetName() for field in layer.schema]
    rows, geometries, ids = [], [], []
    for place, feature in enumerate(layer):
        if place % 1000 == 0:
            job.check()
        rows.append([feature.GetField(index) for index in range(len(header))])
        ids.append(feature.GetFID())
        geometry = feature.GetGeometryRef()
        geometries.append(None if geometry is None else bytes(geometry.ExportToIsoWkb(ogr.wkbNDR)))
    return Table.from_rows("", header, rows, job).columns, geometries, ids


def _is_plain(layer: ogr.Layer) -> bool:
    """Whether batches hold the same values as features. They recode dates, domains and subtypes."""
    definition = layer.GetLayerDefn()
    names = [*(field.GetName() for field in layer.schema), _geometry_name(layer), _id_name(layer)]
    return (
        len(set(names)) == len(names) > 2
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
    ids: list[int] = []
    options = [f"MAX_FEATURES_IN_BATCH={_BATCH_CELLS // len(parts) + 1}"]
    with layer.GetArrowStreamAsNumPy(options) as stream:
        for batch in stream:
            job.check()
            for name, arrays in parts.items():
                arrays.append(batch[name].copy())  # the stream reuses its memory
            ids += batch[_id_name(layer)].tolist()
            if (shapes := batch.get(_geometry_name(layer))) is not None:
                geometries += [bytes(wkb) if wkb else None for wkb in shapes.tolist()]
    return {name: _concatenated(arrays) for name, arrays in parts.items()}, geometries, ids


def _concatenated(arrays: list[Array]) -> Array:
    """The column that `column_of` would make of these batches."""
    if all(each.dtype.kind in "if" and not np.ma.is_masked(each) for each in arrays) and arrays:
        values = np.concatenate([np.asarray(each) for each in arrays])
        return values.astype(np.int64) if values.dtype.kind == "i" else values
    cells = (cell for each in arrays for cell in each.tolist())
    return column_of(
        cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else cell for cell in cells
    )


def _id_name(layer: ogr.Layer) -> str:
    return str(layer.GetFIDColumn() or "OGC_FID")


def _geometry_name(layer: ogr.Layer) -> str:
    return str(layer.GetGeometryColumn() or "wkb_geometry")
