"""Writing the core's tables through QGIS's feature sinks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QMetaType

from ...core.runtime.arrays import Array
from ...core.runtime.errors import LandlearnError
from ...core.runtime.job import Job
from ...core.runtime.spatial import gdal_errors
from ...core.samples.cells import as_text_cell
from ...core.samples.table import Table
from .vectors import Vector

_CHUNK_CELLS = 50_000
_REMEDY = "Check that the disk has room."


@dataclass(frozen=True)
class Features:
    """A layer to be written. `rows` gives each feature's geometry and attributes, once.

    `has_key` says that its field `fid` could be a primary key. `table` holds the same rows, if
    they come from one.
    """

    fields: QgsFields
    geometry_type: Qgis.WkbType
    crs: QgsCoordinateReferenceSystem
    count: int
    rows: Iterable[tuple[QgsGeometry | None, list[Any]]]
    has_key: bool = False
    table: Table | None = None

    @classmethod
    def of(cls, table: Table) -> Features:
        """The features of one of the core's tables."""
        kind, geometries = _geometries(table)
        return cls(
            _fields(table.columns),
            kind,
            QgsCoordinateReferenceSystem.fromWkt(table.crs),
            len(table),
            zip(geometries, _rows(table.columns, len(table)), strict=True),
            _has_key(table),
            table,
        )

    @classmethod
    def copied(cls, vector: Vector, table: Table, rows: Array, added: Sequence[str]) -> Features:
        """Some of a layer's features, read again so that every attribute keeps its type."""
        source, new = vector.source, {name: table.columns[name][rows] for name in added}
        kept = [
            (index, field)
            for index, field in enumerate(source.fields())
            if field.name() in table.columns and field.name() not in new
        ]
        fields = QgsFields()
        for field in (*(field for _, field in kept), *_fields(new)):
            fields.append(field)
        places = dict(zip(np.take(vector.ids, rows).tolist(), range(len(rows)), strict=True))

        def copies() -> Iterator[tuple[QgsGeometry | None, list[Any]]]:
            for feature in vector.features():
                if (place := places.get(feature.id())) is not None:
                    own = feature.attributes()
                    extra = [_cell(column.item(place)) for column in new.values()]
                    yield feature.geometry(), [own[index] for index, _ in kept] + extra

        shape = fields, source.wkbType(), source.sourceCrs()
        return cls(*shape, len(rows), copies(), _has_key(table))

    def without_geometry(self) -> Features:
        rows = ((None, attributes) for _, attributes in self.rows)
        return replace(self, geometry_type=Qgis.WkbType.NoGeometry, rows=rows)


def fill(sink: QgsFeatureSink, features: Features, where: str, job: Job) -> None:
    """Add all the features to a sink."""
    done, is_csv = 0, where.lower().endswith(".csv")
    for chunk in batched(features.rows, _chunk_rows(len(features.fields))):
        job.progress(min(done / max(features.count, 1), 1))
        batch = []
        for geometry, attributes in chunk:
            feature = QgsFeature()
            feature.setAttributes(list(map(as_text_cell, attributes)) if is_csv else attributes)
            if geometry is not None:
                feature.setGeometry(geometry)
            batch.append(feature)
        if not sink.addFeatures(batch, QgsFeatureSink.Flag.FastInsert):
            raise failure(where, sink.lastError())
        done += len(chunk)
    if not sink.flushBuffer():
        raise failure(where, sink.lastError())


def failure(where: str, cause: str) -> LandlearnError:
    """The error for an output that cannot be written."""
    return LandlearnError(f"{where} cannot be written: {cause}. {_REMEDY}")


def writing_errors(where: str) -> AbstractContextManager[None]:
    """Turn GDAL's failures into that error."""
    return gdal_errors(f"{where} cannot be written", _REMEDY)


def _has_key(table: Table) -> bool:
    ids = table.columns.get(table.find("fid") or "")
    return ids is not None and ids.dtype.kind == "i" and len(np.unique(ids[ids >= 0])) == len(ids)


def _chunk_rows(width: int) -> int:
    return _CHUNK_CELLS // (width + 10) + 1


def _cell(value: Any) -> Any:
    return value if value == value else None


def _geometries(table: Table) -> tuple[Qgis.WkbType, Iterator[QgsGeometry | None]]:
    """A type that holds them all, and each geometry. Layers mix single and multiple parts."""
    geometries = map(_geometry, table.geometries or [None] * len(table))
    examples = {wkb[:5]: wkb for wkb in table.geometries or () if wkb}
    kinds = {each.wkbType() for each in map(_geometry, examples.values()) if each is not None}
    if len(kinds) < 2:
        return next(iter(kinds), Qgis.WkbType.NoGeometry), geometries
    multiple = set(map(QgsWkbTypes.multiType, kinds))
    if any(map(QgsWkbTypes.isCurvedType, kinds)):
        multiple = set(map(QgsWkbTypes.curveType, multiple))
    if len(flat := set(map(QgsWkbTypes.flatType, multiple))) > 1:
        return Qgis.WkbType.Unknown, geometries
    has = (any(map(test, kinds)) for test in (QgsWkbTypes.hasZ, QgsWkbTypes.hasM))
    kind = QgsWkbTypes.zmType(flat.pop(), *has)
    return kind, (each and next(iter(each.coerceToType(kind)), None) for each in geometries)


def _geometry(wkb: bytes | None) -> QgsGeometry | None:
    if wkb is None:
        return None
    geometry = QgsGeometry()
    geometry.fromWkb(wkb)
    return geometry


def _fields(columns: Mapping[str, Array]) -> QgsFields:
    fields = QgsFields()
    for name, column in columns.items():
        fields.append(QgsField(name, _type(column)))
    return fields


def _type(column: Array) -> QMetaType.Type:
    if column.dtype.kind == "f":
        return QMetaType.Type.Double
    values = column if column.dtype != object else [cell for cell in column if cell is not None]
    if column.dtype == object and not (values and all(isinstance(v, int) for v in values)):
        return QMetaType.Type.QString
    is_small = np.abs(values).max(initial=0) < 2**31
    return QMetaType.Type.Int if is_small else QMetaType.Type.LongLong


def _rows(columns: Mapping[str, Array], count: int) -> Iterator[list[Any]]:
    size = _chunk_rows(len(columns))
    for start in range(0, count, size):
        block = np.empty((min(size, count - start), len(columns)), object)
        for cells, column in zip(block.T, columns.values(), strict=True):
            cells[:] = part = column[start : start + size]
            if part.dtype.kind == "f":
                cells[np.isnan(part)] = None
        yield from block.tolist()
