"""Styles in the table of a GeoPackage or SQLite file from which QGIS takes a layer's default."""

from osgeo import gdal, ogr

STYLE_TABLE = "layer_styles"
_NAME = "Landlearn"
_TEXTS = "f_table_catalog f_table_schema f_table_name f_geometry_column styleName styleQML styleSLD"


def save_style(database: gdal.Dataset, layer: ogr.Layer, qml: str) -> None:
    """Make this the layer's default style. The user's own styles stay, to be chosen by name."""
    styles = _style_table(database)
    for row in [row for row in styles if row["f_table_name"] == layer.GetName()]:
        if row["styleName"] == _NAME:
            styles.DeleteFeature(row.GetFID())
        else:
            row["useAsDefault"] = False
            styles.SetFeature(row)
    row = ogr.Feature(styles.GetLayerDefn())
    texts = "", "", layer.GetName(), layer.GetGeometryColumn(), _NAME, qml, ""
    for field, text in zip(_TEXTS.split(), texts, strict=True):
        row[field] = text
    row["useAsDefault"] = True
    styles.CreateFeature(row)


def has_only_own_styles(database: gdal.Dataset) -> bool:
    """Whether it has a table of styles, to which the user has added nothing."""
    rows = database.GetLayerByName(STYLE_TABLE) or ()
    return {row.items().get("styleName") for row in rows} == {_NAME}


def _style_table(database: gdal.Dataset) -> ogr.Layer:
    """The table, made or completed with the fields that QGIS gives it."""
    table = database.GetLayerByName(STYLE_TABLE)
    if table is None:
        table = database.CreateLayer(STYLE_TABLE, None, ogr.wkbNone)
    flag = ogr.FieldDefn("useAsDefault", ogr.OFTInteger)
    flag.SetSubType(ogr.OFSTBoolean)
    time = ogr.FieldDefn("update_time", ogr.OFTDateTime)
    time.SetDefault("CURRENT_TIMESTAMP")
    for field in (*_text_fields(_TEXTS), flag, *_text_fields("description owner ui"), time):
        if table.FindFieldIndex(field.GetName(), True) < 0:
            table.CreateField(field)
    return table


def _text_fields(names: str) -> list[ogr.FieldDefn]:
    return [ogr.FieldDefn(name, ogr.OFTString) for name in names.split()]
