"""Files that can hold several layers or sheets, of which an output may replace only its own."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from osgeo import gdal

from ...core.runtime.errors import LandlearnError, listing
from ...core.runtime.outputs import write_errors
from ...core.runtime.spatial import gdal_errors, gdal_text
from .saved_styles import STYLE_TABLE, has_only_own_styles

DATABASES = {".gpkg": "GPKG", ".sqlite": "SQLite"}
"""The driver of each format whose layers can be replaced in a transaction."""

_ONE_LAYER = re.compile(r"\.(csv|shp|dbf|tab|mif|fgb|(geo)?json[ls]?|parquet|arrows?|feather|ipc)")
# Zip, SQLite, XML, and the container of a workbook that has a password.
_SIGNATURES = (b"PK", b"SQLite", b"<", b"\xef\xbb\xbf<", b"\xd0\xcf\x11\xe0")
_SYSTEM_TABLE = re.compile(r"(gpkg|rtree|sqlite)_.*|geometry_columns|spatial_ref_sys")


def names_in(path: str) -> list[str]:
    """The layers or sheets of a file. Those of a database include rasters and the user's styles."""
    if not os.path.isfile(path) or _ONE_LAYER.fullmatch(Path(path).suffix.lower()):
        return []
    with write_errors(path), open(path, "rb") as file:
        if not file.read(8).startswith(_SIGNATURES):
            return []
    with (
        gdal_errors(
            f"{path} is not replaced, as what it holds cannot be read",
            "Choose another file, or delete this one.",
        ),
        gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_RASTER) as dataset,
    ):
        if dataset.GetDriver().ShortName not in DATABASES.values():
            layers = map(dataset.GetLayer, range(dataset.GetLayerCount()))
            return [gdal_text(layer.GetName()) for layer in layers]
        query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        with dataset.ExecuteSQL(query) as rows:
            names = [gdal_text(row.GetField(0)) for row in rows]
        if STYLE_TABLE in names and has_only_own_styles(dataset):
            names.remove(STYLE_TABLE)
    return [name for name in names if not _SYSTEM_TABLE.fullmatch(name)]


def require_no_others(path: str, own: Collection[str]) -> None:
    """Refuse to replace a file that holds more than the layers which the run writes."""
    others = names_in(path)
    for name in own:
        if earlier := [other for other in others if _letters(other) == _letters(name)]:
            others.remove(earlier[0])
    if others:
        raise LandlearnError(
            f"{path} holds other layers or sheets, which would be lost: {listing(others)}. "
            "Choose a new file, or a GeoPackage (.gpkg), which keeps its other layers."
        )


def _letters(name: str) -> str:
    """Drivers change the case and the punctuation of a layer's name."""
    return re.sub(r"[\W_]", "", name.lower())
