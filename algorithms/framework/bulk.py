"""Filling the draft of a large GeoPackage straight from a table's columns.

A sink creates the layer, but adding the rows through it takes twice as long as through SQLite.
GDAL's batch writer needs pyarrow, which QGIS does not ship.
"""

import sqlite3
import struct
from contextlib import closing
from pathlib import Path

from osgeo import gdal

from ...core.runtime.job import Job
from ...core.samples.table import Table
from .sinks import failure, writing_errors

_MIN_ROWS = 2000
_CHUNK_CELLS = 200_000
# Little-endian WKB of a 2D point, polygon and multipolygon.
_PLAIN_HEADERS = {struct.pack("<BI", 1, kind) for kind in (1, 3, 6)}


def can_fill(draft: Path, table: Table) -> bool:
    """Whether it is large, and needs none of a sink's conversions of geometries and keys."""
    # GDAL's index functions do not find a layer whose name is not ASCII.
    is_package = draft.suffix.lower() == ".gpkg" and draft.stem.isascii()
    if not (is_package and table.geometries) or len(table) < _MIN_ROWS or table.find("fid"):
        return False
    headers = {wkb[:5] if wkb and len(wkb) > 9 else None for wkb in table.geometries}
    return len(headers) == 1 and headers <= _PLAIN_HEADERS


def fill(draft: Path, table: Table, where: str, job: Job) -> None:
    """Add the rows to the one, empty, layer of `draft`, whose fields are the table's columns."""
    # The index's triggers need GDAL, and building it afterwards is quicker anyway.
    _on_index(draft, "DisableSpatialIndex", where)
    try:
        with closing(sqlite3.connect(draft)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            _insert(database, table, job)
    except sqlite3.Error as error:
        raise failure(where, str(error)) from error
    _on_index(draft, "CreateSpatialIndex", where)


def _insert(database: sqlite3.Connection, table: Table, job: Job) -> None:
    name, crs = database.execute("SELECT table_name, srs_id FROM gpkg_geometry_columns").fetchone()
    header, geometries = struct.pack("<2sBBi", b"GP", 0, 1, crs), table.geometries or ()
    places = ", ".join("?" * (1 + len(table.columns)))
    statement = " ".join(["INSERT INTO", _quoted(name, '"'), f"VALUES (NULL, {places})"])
    step = _CHUNK_CELLS // (len(table.columns) + 10) + 1
    for start in range(0, len(table), step):
        job.progress(start / len(table))
        part = slice(start, start + step)
        blobs = [header + wkb for wkb in geometries[part] if wkb]
        # SQLite stores NaN as NULL.
        cells = (column[part].tolist() for column in table.columns.values())
        database.executemany(statement, zip(blobs, *cells, strict=True))


def _on_index(draft: Path, function: str, where: str) -> None:
    with writing_errors(where), gdal.OpenEx(str(draft), gdal.OF_VECTOR | gdal.OF_UPDATE) as dataset:
        layer = dataset.GetLayer(0)
        names = (_quoted(name, "'") for name in (layer.GetName(), layer.GetGeometryColumn()))
        dataset.ReleaseResultSet(dataset.ExecuteSQL(f"SELECT {function}({', '.join(names)})"))
        if layer.GetFeatureCount():
            layer.GetExtent()  # GDAL stores it for later readers


def _quoted(name: str, mark: str) -> str:
    return mark + name.replace(mark, 2 * mark) + mark
