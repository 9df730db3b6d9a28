"""Writing the core's tables through QGIS's feature sinks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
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
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType

from ...core.arrays import Array
from ...core.errors import LandlearnError, listing
from ...core.job import Job
from ...core.samples.cells import as_text_cell
from ...core.samples.table import Table
from .layers import Vector

_CHUNK = 2000
_MOST_FIELDS = {".shp": 255, ".dbf": 255, ".gpkg": 1998, ".sqlite": 1998, ".xlsx": 2000}


@dataclass(frozen=True)
class Features:
    """A layer to be written. `rows` gives each feature's geometry and attributes, once."""

    fields: QgsFields
    geometry_type: Qgis.WkbType
    crs: QgsCoordinateReferenceSystem
    count: int
    rows: Iterable[tuple[QgsGeometry | None, list[Any]]]

    @classmethod
    def of(cls, table: Table) -> Features:
        """The features of one of the core's tables, whose geometries are all of one type."""
        first = _geometry(table.geometries[0]) if table.geometries else None
        geometries = map(_geometry, table.geometries or [None] * len(table))
        return cls(
            _fields(table.columns),
            first.wkbType() if first else Qgis.WkbType.NoGeometry,
            QgsCoordinateReferenceSystem.fromWkt(table.crs),
            len(table),
            zip(geometries, _rows(table.columns, len(table)), strict=True),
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
        extras = dict(zip(np.take(vector.ids, rows).tolist(), _rows(new, len(rows)), strict=True))

        def copies() -> Iterator[tuple[QgsGeometry | None, list[Any]]]:
            for feature in vector.features():
                if (extra := extras.get(feature.id())) is not None:
                    own = feature.attributes()
                    yield feature.geometry(), [own[index] for index, _ in kept] + extra

        return cls(fields, source.wkbType(), source.sourceCrs(), len(rows), copies())


def require_format(path: str) -> None:
    """Refuse an ending that names no format, for which QGIS would write to another path."""
    if not QgsVectorFileWriter.driverForExtension(Path(path).suffix):
        raise LandlearnError(
            f"{path} does not end like a vector file. End it in .gpkg, .csv or .xlsx, for example."
        )


def require_fit(names: list[str], path: str) -> None:
    """Refuse a format that would lose fields or cut their names."""
    suffix = Path(path).suffix.lower()
    if len(names) > _MOST_FIELDS.get(suffix, len(names)):
        raise LandlearnError(
            f"{path} can hold {_MOST_FIELDS[suffix]:,} fields, not {len(names):,}. Save as "
            "FlatGeobuf (.fgb) or CSV instead."
        )
    if suffix in (".shp", ".dbf") and (long := [n for n in names if len(n.encode()) > 10]):
        raise LandlearnError(
            f"{path} is a shapefile, which would cut the field names {listing(long, 5)} to 10 "
            "characters, so that they no longer match their bands. Save as GeoPackage (.gpkg)."
        )


def fill(sink: QgsFeatureSink, features: Features, where: str, job: Job) -> None:
    """Add all the features to a sink."""
    rows, done, is_csv = iter(features.rows), 0, where.lower().endswith(".csv")
    while chunk := list(islice(rows, _CHUNK)):
        batch = []
        for geometry, attributes in chunk:
            feature = QgsFeature()
            feature.setAttributes(list(map(as_text_cell, attributes)) if is_csv else attributes)
            if geometry:
                feature.setGeometry(geometry)
            batch.append(feature)
        if not sink.addFeatures(batch, QgsFeatureSink.Flag.FastInsert):
            raise _failure(where, sink.lastError())
        done += len(chunk)
        job.progress(min(done / max(features.count, 1), 1))
    if not sink.flushBuffer():
        raise _failure(where, sink.lastError())


def require_whole(draft: str, count: int, where: str) -> None:
    """Count what was written, since QGIS reports nothing if closing a file fails."""
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    if QgsVectorLayer(draft, "", "ogr", options).featureCount() < count:
        raise _failure(where, "not every feature was stored")


def _failure(where: str, cause: str) -> LandlearnError:
    return LandlearnError(f"{where} cannot be written: {cause}. Check that the disk has room.")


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
    for start in range(0, count, _CHUNK):
        block = np.empty((min(_CHUNK, count - start), len(columns)), object)
        for cells, column in zip(block.T, columns.values(), strict=True):
            cells[:] = part = column[start : start + _CHUNK]
            if part.dtype.kind == "f":
                cells[np.isnan(part)] = None
        yield from block.tolist()
