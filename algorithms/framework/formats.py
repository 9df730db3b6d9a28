"""What each vector format can hold, and whether a file of it was written whole."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import Qgis, QgsField, QgsFields, QgsGeometry, QgsVectorFileWriter

from ...core.runtime.errors import LandlearnError, listing
from ...core.runtime.fields import PREDICTED, SOURCE_PREFIX, is_bookkeeping
from ...core.runtime.job import Job
from ...core.samples.recipes import RECIPE
from .sinks import Features, failure, writing_errors

_MOST_FIELDS = {".shp": 255, ".dbf": 255, ".gpkg": 1998, ".sqlite": 1998, ".xlsx": 2000}
_MOST_SHEET_ROWS = (1 << 20) - 1
_DBASE_NAME_BYTES = 10
_DBASE_TEXT_BYTES = 254
_TABLES = (".csv", ".xlsx", ".ods", ".dbf")
_FIXED_FIELDS = (".000", ".dgn", ".dxf", ".gpx")
# GDAL reads a row of CSV that is cut short, and does not read SQL at all.
_LAST_BYTES = {".csv": (b"\n",), ".sql": (b"COMMIT;\n", b"COMMIT;\r\n")}


def require_format(path: str) -> None:
    """Refuse an ending that names no format, for which QGIS would write to another path."""
    if not QgsVectorFileWriter.driverForExtension(Path(path).suffix):
        raise LandlearnError(
            f"{path} does not end like a vector file. End it in .gpkg, .csv or .xlsx, for example."
        )
    if Path(path).suffix.lower() in _FIXED_FIELDS:
        raise LandlearnError(
            f"{path} is of a format that cannot hold a table's fields. Save as GeoPackage (.gpkg)."
        )


def sink_path(path: Path) -> Path:
    """The path to give QGIS, so as to get a file of this format. It names the layer too."""
    if path.suffix.lower() == ".sqlite":
        # GDAL reports an error on each reading of a table whose name is not ASCII.
        return path.with_stem("".join(each if each.isascii() else "_" for each in path.stem))
    # QGIS writes dBASE only as the table of a shapefile, and adds its own ending to a .json.
    return path.with_suffix({".dbf": ".shp", ".json": ".geojson"}.get(path.suffix, path.suffix))


def layer_options(features: Features, path: str) -> list[str]:
    """GDAL's layer creation options. With none, QGIS takes its own."""
    suffix = Path(path).suffix.lower()
    if suffix == ".sqlite":
        return ["LAUNDER=NO"]  # field names in lower case would no longer match their bands
    is_table = features.geometry_type == Qgis.WkbType.NoGeometry
    return ["SPATIAL_INDEX=NO"] if suffix == ".fgb" and is_table else []


def adapted(features: Features, path: str, job: Job) -> Features:
    """The features under field names that the format takes. Losing data is refused."""
    suffix = Path(path).suffix.lower()
    _require_room(features, path, suffix)
    if suffix in _TABLES and features.geometry_type != Qgis.WkbType.NoGeometry:
        job.info(f"{path} gets no geometries. To keep them, save as GeoPackage (.gpkg).")
        features = features.without_geometry()
    if suffix == ".sqlite" and features.geometry_type == Qgis.WkbType.NoGeometry:
        # GDAL and QGIS list only the tables that have a geometry column, though it may be empty.
        features = replace(features, geometry_type=Qgis.WkbType.Unknown)
    names = {}
    if suffix in (".shp", ".dbf"):
        names = _short_names(features.fields, path)
        features = _with_whole_recipe(features, path)
    elif suffix == ".gpkg":
        names = _unreserved_names(features)
    if not names:
        return features
    job.warn(f"Renamed to suit {path}: {listing((f'{a} to {b}' for a, b in names.items()), 255)}.")
    fields = QgsFields()
    for field in map(QgsField, features.fields):
        field.setName(names.get(field.name(), field.name()))
        fields.append(field)
    return replace(features, fields=fields)


def require_whole(draft: Path, count: int, where: str) -> None:
    """Read the end of the file, since not every driver notices that its last bytes were lost."""
    suffix = draft.suffix.lower()
    is_whole = suffix == ".sql" or _has_features(draft, count, where)
    if is_whole and suffix in _LAST_BYTES:
        with draft.open("rb") as file:
            file.seek(max(draft.stat().st_size - 16, 0))
            is_whole = file.read().endswith(_LAST_BYTES[suffix])
    if not is_whole:
        raise failure(where, "not every feature was stored")


def _has_features(draft: Path, count: int, where: str) -> bool:
    with writing_errors(where), gdal.OpenEx(str(draft), gdal.OF_VECTOR) as dataset:
        layer = dataset.GetLayer(0)
        if layer is None or layer.GetFeatureCount() < count:
            return False
        if draft.suffix.lower() not in (".shp", ".dbf", ".fgb"):
            return True
        # A shapefile whose table cannot be read opens without fields.
        return bool(layer.schema) and (not count or layer.GetFeature(count - 1) is not None)


def _require_room(features: Features, path: str, suffix: str) -> None:
    width = len(features.fields)
    if width > _MOST_FIELDS.get(suffix, width):
        raise LandlearnError(
            f"{path} can hold {_MOST_FIELDS[suffix]:,} fields, not {width:,}. Save as "
            "FlatGeobuf (.fgb) or CSV instead."
        )
    if suffix in (".xlsx", ".ods") and features.count > _MOST_SHEET_ROWS:
        raise LandlearnError(
            f"{path} can hold {_MOST_SHEET_ROWS:,} rows, not {features.count:,}. Save as "
            "GeoPackage (.gpkg) or CSV instead."
        )
    if suffix == ".shp" and features.geometry_type == Qgis.WkbType.NoGeometry:
        raise LandlearnError(
            f"{path} is a shapefile, but these rows have no geometry. Save as GeoPackage (.gpkg), "
            "CSV or xlsx."
        )


def _with_whole_recipe(features: Features, path: str) -> Features:
    """The same features, whose rows refuse a recipe that dBASE would cut short."""
    if (index := features.fields.lookupField(RECIPE)) < 0:
        return features

    def rows() -> Iterator[tuple[QgsGeometry | None, list[Any]]]:
        for geometry, cells in features.rows:
            if isinstance(cells[index], str) and len(cells[index].encode()) > _DBASE_TEXT_BYTES:
                raise LandlearnError(
                    f"{path} is a shapefile, which would cut short the field {RECIPE}. That says "
                    "how the features were made, and a model needs it. Save as GeoPackage (.gpkg)."
                )
            yield geometry, cells

    return replace(features, rows=rows())


def _short_names(fields: QgsFields, path: str) -> dict[str, str]:
    """Names that dBASE can hold, for the long ones that no model will look for."""
    long = [field for field in fields if len(field.name().encode()) > _DBASE_NAME_BYTES]
    is_prediction = PREDICTED in fields.names()
    bands = [
        name
        for name in (field.name() for field in long if field.isNumeric())
        if not (is_bookkeeping(name) or (is_prediction and name.startswith("p_")))
    ]
    if bands:
        raise LandlearnError(
            f"{path} is a shapefile, which would cut the field names {listing(bands, 5)} to 10 "
            "characters, so that they no longer match their bands. Save as GeoPackage (.gpkg)."
        )
    names: dict[str, str] = {}
    for field in long:
        taken = [*fields.names(), *names.values()]
        names[field.name()] = _free_name(field.name(), taken, _DBASE_NAME_BYTES)
    return names


def _unreserved_names(features: Features) -> dict[str, str]:
    """Other names for fields that a GeoPackage would mistake for its key or its geometry."""
    reserved = set() if features.has_key else {"fid"}
    if features.geometry_type != Qgis.WkbType.NoGeometry:
        reserved.add("geom")
    names = features.fields.names()
    return {n: _free_name(SOURCE_PREFIX + n, names, 63) for n in names if n.lower() in reserved}


def _free_name(name: str, taken: Iterable[str], most_bytes: int) -> str:
    used = {each.lower() for each in taken}
    endings = (f"_{number}" if number > 1 else "" for number in count(1))
    names = (
        name.encode()[: most_bytes - len(ending)].decode(errors="ignore").rstrip() + ending
        for ending in endings
    )
    return next(each for each in names if each.lower() not in used)
