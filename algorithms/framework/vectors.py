"""Vector layers, copied out of QGIS into the core's tables."""

import os
from dataclasses import replace
from typing import Any

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProviderRegistry,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime, QVariant

from ...core.rasters.legend import ClassStyle, ClassStyles, Key, label_key
from ...core.runtime.job import Job
from ...core.runtime.spatial import crs_text, reference
from ...core.samples.reading import is_sheet, read_sheet
from ...core.samples.table import Table, require_table_size

_PLAIN = {int, float, str, bool, type(None)}


class Vector:
    """The features chosen from a layer. Made on the main thread, and read on any.

    `ids` holds the feature id of each row of the table last read.
    """

    def __init__(
        self, source: QgsProcessingFeatureSource, layer: QgsVectorLayer, given: Any
    ) -> None:
        self.source, self.name = source, layer.name()
        self.ids: list[int] = []
        self._sheet = _whole_sheet(layer, given)
        keys = layer.primaryKeyAttributes()
        self._key = layer.fields().at(keys[0]).name() if len(keys) == 1 else ""
        self._styles = _categories(layer)

    def features(self, with_geometry: bool = True) -> Any:
        """An iterator over them. Invalid geometries pass: the core copes with them."""
        request = QgsFeatureRequest()
        if not with_geometry:
            request.setFlags(Qgis.FeatureRequestFlag.NoGeometry)
        unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        return self.source.getFeatures(request, unchecked)

    def table(self, job: Job, with_geometry: bool = True) -> Table:
        """All of them as a table."""
        if self._sheet:
            return replace(read_sheet(*self._sheet, job), styles=self._styles)
        header, self.ids = self.source.fields().names(), []
        count = self.source.featureCount()  # -1 if the provider does not know
        with_geometry = with_geometry and self.source.wkbType() != Qgis.WkbType.NoGeometry
        rows: list[list[Any]] = []
        geometries: list[bytes | None] = []
        for feature in self.features(with_geometry):
            if len(rows) % 1000 == 0:
                job.check()
                size = max(count, len(rows)), len(header)
                require_table_size(*size, f"'{self.name}' has", "Use a part of it.")
            row = feature.attributes()
            self.ids.append(feature.id())
            rows.append(row if _PLAIN.issuperset(map(type, row)) else list(map(plain_value, row)))
            if with_geometry:
                geometries.append(bytes(feature.geometry().asWkb()) or None)
        return Table.from_rows(
            self.name,
            header,
            rows,
            job,
            geometries=geometries if with_geometry else None,
            crs=crs_of(self.source.sourceCrs()),
            key=self._key,
            styles=self._styles,
        )


def crs_of(crs: QgsCoordinateReferenceSystem) -> str:
    """The core's text for a CRS."""
    return crs_text(reference(crs.toWkt(Qgis.CrsWktVariant.Preferred))) if crs.isValid() else ""


def _whole_sheet(layer: QgsVectorLayer, given: Any) -> tuple[str, str | None] | None:
    """The file and the sheet, if the layer is just that: QGIS takes a title for the header."""
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    is_filtered = isinstance(given, QgsProcessingFeatureSourceDefinition) and (
        given.selectedFeaturesOnly or given.featureLimit >= 0 or given.filterExpression
    )
    is_changed = (
        layer.subsetString()
        or layer.isModified()
        or layer.fields().count() != layer.dataProvider().fields().count()
    )
    if layer.providerType() != "ogr" or layer.isSpatial() or is_filtered or is_changed:
        return None
    path = parts.get("path") or ""
    return (
        (path, parts.get("layerName") or None) if is_sheet(path) and os.path.isfile(path) else None
    )


def listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _categories(layer: QgsVectorLayer) -> dict[str, ClassStyles]:
    renderer = layer.renderer()
    if not isinstance(renderer, QgsCategorizedSymbolRenderer):
        return {}
    styles: dict[Key, ClassStyle] = {}
    for category in renderer.categories():
        values = listed(category.value())
        for key in (label_key(plain_value(value)) for value in values):
            if key is not None and category.symbol():
                name = category.label() if len(values) == 1 else ""
                styles[key] = ClassStyle(name, category.symbol().color().name())
    return {renderer.classAttribute().strip('"'): styles}


def plain_value(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, QVariant):
        return None if value.isNull() else plain_value(value.value())
    if isinstance(value, QDate | QDateTime | QTime):
        return value.toString(Qt.DateFormat.ISODate) or None
    return str(value)
