"""Vector layers, copied out of QGIS into the core's tables."""

import os
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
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

from ...core.rasters.datasets import file_name, public_name
from ...core.rasters.legend import ClassStyle, ClassStyles, Key, label_key
from ...core.runtime.errors import listing
from ...core.runtime.job import Job
from ...core.runtime.spatial import crs_text, reference
from ...core.samples import vector_files
from ...core.samples.reading import read_table
from ...core.samples.sheets import is_sheet, read_sheet
from ...core.samples.table import Table, require_table_size

_PLAIN = {int, float, str, bool, type(None)}


class Vector:
    """The features chosen from a layer. Made on the main thread, and read on any.

    `ids` holds the feature id of each row of the table last read.
    """

    def __init__(
        self, source: QgsProcessingFeatureSource, layer: QgsVectorLayer, given: Any
    ) -> None:
        self.source = source
        self.name = public_name(layer.name(), layer.source()) or file_name(layer.source())
        self.ids: list[int] = []
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        path = parts.get("path") or ""
        self._path = path if layer.providerType() == "ogr" and os.path.exists(path) else ""
        if self._path and parts.get("vsiPrefix"):
            self._path = layer.source().partition("|")[0]
        self._layer: str | int | None = parts.get("layerName") or plain_value(parts.get("layerId"))
        self._options = parts.get("openOptions") or []
        self._is_whole = _is_whole(layer, given)
        self._is_spatial = layer.isSpatial()
        # Whoever picks a layer that is open has seen which of the file's layers it is.
        self._is_picked = layer.project() is not None or layer in listed(given)
        if isinstance(given, str) and "|layerid=0" in given:  # which QGIS drops from the source
            self._layer = self._layer or 0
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
        if not self._path:
            return self._read(job, with_geometry)
        is_whole, name = self._is_whole, file_name(self._path)
        # QGIS would take a sheet's title for its header.
        if (
            is_whole
            and is_sheet(self._path)
            and not self._is_spatial
            and os.path.isfile(self._path)
        ):
            sheet = self._layer if isinstance(self._layer, str) else None
            return replace(read_sheet(self._path, sheet, job), styles=self._styles)
        with vector_files.open_vector(self._path, self._options) as dataset:
            own = dataset.GetLayer(self._layer or 0)
            others = [] if self._layer is not None else vector_files.filled_layers(dataset)
            names = [each.GetName() for each in others]
            if names and names != [own.GetName()]:
                if is_whole and vector_files.has_folders(dataset):
                    table = read_table(self._path, job=job)
                    return replace(table, styles=self._styles, is_sheet=True)
                if not self._is_picked:
                    raise vector_files.layer_needed(name, names)
                job.warn(f"Of the layers {listing(names)} of '{name}', '{own.GetName()}' is read.")
            domains = {} if own is None else vector_files.coded_domains(dataset, own)
            if own is not None:
                own.GetSpatialRef()  # which is when a broken .prj fails
        table = self._read(job, with_geometry)
        if is_whole:
            vector_files.require_count(dataset, name, len(self.ids))
        return replace(table, domains=domains)

    def _read(self, job: Job, with_geometry: bool) -> Table:
        header, self.ids = self.source.fields().names(), []
        count = self.source.featureCount()  # -1 if the provider does not know
        with_geometry = with_geometry and self.source.wkbType() != Qgis.WkbType.NoGeometry
        rows: list[list[Any]] = []
        geometries: list[bytes | None] = []
        # Made first, as QGIS tries out a filter on GDAL and copes if that fails.
        features = self.features(with_geometry)
        with vector_files.damage_errors(file_name(self._path) or self.name):
            for feature in features:
                if len(rows) % 1000 == 0:
                    job.check()
                    size = max(count, len(rows)), len(header)
                    require_table_size(*size, f"'{self.name}' has", "Use a part of it.")
                row = feature.attributes()
                self.ids.append(feature.id())
                is_plain = _PLAIN.issuperset(map(type, row))
                rows.append(row if is_plain else list(map(plain_value, row)))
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
            ids=np.array(self.ids, np.int64),
            has_shapes=self._has_shapes(),
        )

    def _has_shapes(self) -> bool:
        """By the first geometry, since a layer may declare no type."""
        if self._is_spatial:
            for feature in islice(self.features(), 100):
                if feature.hasGeometry():
                    return bool(feature.geometry().constGet().dimension())
        return False


def crs_of(crs: QgsCoordinateReferenceSystem) -> str:
    """The core's text for a CRS."""
    return crs_text(reference(crs.toWkt(Qgis.CrsWktVariant.Preferred))) if crs.isValid() else ""


def _is_whole(layer: QgsVectorLayer, given: Any) -> bool:
    """Whether the chosen features are just those that are saved."""
    is_filtered = isinstance(given, QgsProcessingFeatureSourceDefinition) and (
        given.selectedFeaturesOnly or given.featureLimit >= 0 or given.filterExpression
    )
    is_changed = (
        layer.subsetString()
        or layer.isModified()
        or layer.fields().count() != layer.dataProvider().fields().count()
    )
    return not (is_filtered or is_changed or "|geometrytype=" in layer.source())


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
