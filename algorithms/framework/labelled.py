"""Keeping new points to label from replacing those that have been labelled."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from osgeo import gdal
from qgis.core import QgsVectorLayer

from ...core.runtime.errors import LandlearnError, listing
from ...core.runtime.job import Job
from ...core.runtime.spatial import gdal_errors, gdal_text
from .saved_styles import STYLE_TABLE
from .vectors import plain_value

# Fields that formats add and fill by themselves.
_AUTOMATIC = ("fid", "ogc_fid", "gml_id", "tessellate", "extrude", "visibility")
_AUTOMATIC_IN = {".kml": ("id",), ".kmz": ("id",)}
_REMEDY = "Choose another file or layer, or delete this one first."

type _Rows = Iterable[Mapping[str, object]]


def require_unlabelled_file(path: str, layer: str, own: Collection[str], job: Job) -> None:
    """Refuse a file, or one `layer` of a database, with values in other fields than `own`.

    Any field may hold labels, since users add their own.
    """
    suffix = Path(path).suffix.lower()
    # The table of a shapefile holds its labels even if its other parts are lost.
    file = Path(path).with_suffix(".dbf") if suffix == ".shp" else Path(path)
    if not (file.is_file() and os.path.getsize(file)):
        return
    with gdal_errors(f"{path} is not replaced, as what it holds cannot be read", _REMEDY):
        if gdal.IdentifyDriverEx(str(file), gdal.OF_VECTOR) is None:
            return
        with gdal.OpenEx(str(file), gdal.OF_VECTOR) as dataset:
            every = map(dataset.GetLayer, range(dataset.GetLayerCount()))
            for each in [dataset.GetLayerByName(layer)] if layer else every:
                if each is not None and each.GetName() != STYLE_TABLE:
                    where = f"The layer '{layer}' of {path}" if layer else path
                    rows = (feature.items() for feature in each)
                    _require_blank(rows, where, [*own, *_AUTOMATIC_IN.get(suffix, ())], job)


def require_unlabelled_table(destination: str, own: Collection[str], job: Job) -> None:
    """The same for a table that is given as a provider's name, a colon and its source."""
    provider, _, source = destination.partition(":")
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    layer = QgsVectorLayer(source, "", provider.replace("postgis", "postgres"), options)
    if layer.isValid():
        keys = [layer.fields().at(index).name() for index in layer.primaryKeyAttributes()]
        rows = (
            {name: plain_value(value) for name, value in feature.attributeMap().items()}
            for feature in layer.getFeatures()
        )
        _require_blank(rows, "The output's table", [*own, *keys], job)


def _require_blank(rows: _Rows, where: str, own: Collection[str], job: Job) -> None:
    skipped = {name.lower() for name in (*own, *_AUTOMATIC)}
    for row in rows:
        job.check()
        if filled := [
            f"'{gdal_text(name)}'"
            for name, value in row.items()
            if name.lower() not in skipped and value is not None and str(value).strip()
        ]:
            raise LandlearnError(
                f"{where} holds labels or other values in {listing(filled, 5)}, which would be "
                f"lost. {_REMEDY}"
            )
