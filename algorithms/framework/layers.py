"""Input layers, copied out of QGIS into the core's plain values."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime, QVariant

from ...core.rasters.legend import ClassStyle, ClassStyles, Key, label_key
from ...core.rasters.source import Raster
from ...core.runtime.errors import LandlearnError
from ...core.runtime.job import Job
from ...core.runtime.spatial import crs_text, reference
from ...core.samples.reading import is_sheet, read_sheet
from ...core.samples.table import Table, require_table_size
from .geopackage import FileLayer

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
            rows.append(row if _PLAIN.issuperset(map(type, row)) else list(map(_plain, row)))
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


class Layers:
    """Every layer given to one run, by parameter, and the files that the run reads."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
    ) -> None:
        self.rasters: dict[str, list[Raster]] = {}
        self.vectors: dict[str, Vector] = {}
        self.files: list[str] = []
        self.sources: list[FileLayer] = []
        for definition in algorithm.parameterDefinitions():
            name, kind = definition.name(), definition.type()
            given = parameters.get(name)
            if kind == "file" and given:
                self.files.append(algorithm.parameterAsFile(parameters, name, context))
            for layer in _resolve(algorithm, kind, name, parameters, context) if given else ():
                self._add_files(layer, given)
                if isinstance(layer, QgsRasterLayer):
                    self.rasters.setdefault(name, []).append(_raster(layer))
                else:
                    source = algorithm.parameterAsSource(parameters, name, context)
                    self.vectors[name] = Vector(source, layer, given)

    def _add_files(self, layer: QgsMapLayer, given: Any) -> None:
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        if not (path := parts.get("path")):
            return
        self.files += [path, *_style_files(layer, path)]
        self.sources.append(FileLayer(path, parts.get("layerName") or ""))
        # Processing opens a path without its saved style, which holds names and colours.
        was_opened = layer.project() is None and layer not in _listed(given)
        if was_opened and (isinstance(layer, QgsVectorLayer) or _style_files(layer, path)):
            layer.loadDefaultStyle()


def crs_of(crs: QgsCoordinateReferenceSystem) -> str:
    """The core's text for a CRS."""
    return crs_text(reference(crs.toWkt(Qgis.CrsWktVariant.Preferred))) if crs.isValid() else ""


def _resolve(
    algorithm: QgsProcessingAlgorithm,
    kind: str,
    name: str,
    parameters: dict[str, Any],
    context: QgsProcessingContext,
) -> list[QgsMapLayer]:
    if kind == "multilayer":
        items = [_layer_id(item, kind, name, context) for item in _listed(parameters[name])]
        return list(algorithm.parameterAsLayerList({name: items}, name, context))
    readers = {
        "raster": algorithm.parameterAsRasterLayer,
        "source": algorithm.parameterAsVectorLayer,
        "layer": algorithm.parameterAsLayer,
    }
    if kind not in readers:
        return []
    given = parameters[name]
    source = given.source if isinstance(given, QgsProcessingFeatureSourceDefinition) else given
    layer = readers[kind]({name: _layer_id(source, kind, name, context)}, name, context)
    if layer is None or not layer.isValid():
        raise LandlearnError(f"{name}: '{given}' is not a layer that can be used here.")
    return [layer]


def _layer_id(given: Any, kind: str, name: str, context: QgsProcessingContext) -> Any:
    """The id for a layer's name. Of several layers that share one, QGIS would pick any."""
    text = given.staticValue() if isinstance(given, QgsProperty) else given
    if not (isinstance(text, str) and (project := context.project())):
        return given
    wanted = {"source": QgsVectorLayer, "layer": QgsMapLayer}.get(kind, QgsRasterLayer)
    found = [layer for layer in project.mapLayersByName(text) if isinstance(layer, wanted)]
    if len(found) > 1:
        raise LandlearnError(
            f"{name}: the project has {len(found)} layers named '{text}'. Rename one, or give "
            "the layer's id or path."
        )
    return found[0].id() if found else given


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


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _style_files(layer: QgsMapLayer, path: str) -> list[str]:
    """The layer's .qml, unless that belongs to a raster of the same name."""
    style = Path(os.path.splitext(path)[0] + ".qml")
    if not (os.path.isfile(style) and os.access(style, os.R_OK)):
        return []
    is_for_rasters = b"<rasterrenderer" in style.read_bytes()
    return [] if is_for_rasters and isinstance(layer, QgsVectorLayer) else [str(style)]


def _raster(layer: QgsRasterLayer) -> Raster:
    if layer.providerType() != "gdal" or not layer.isValid():
        raise LandlearnError(
            f"The layer '{layer.name()}' is not a raster file that can be read (its provider is "
            f"'{layer.providerType()}'). Web and virtual layers hold pictures or formulas, not "
            "band values: export it as a GeoTIFF first."
        )
    provider, numbers = layer.dataProvider(), range(1, layer.bandCount() + 1)
    renderer = layer.renderer()
    palette = renderer.classes() if isinstance(renderer, QgsPalettedRasterRenderer) else []
    path, *settings = layer.source().split("|")
    return Raster(
        path,
        layer.name(),
        crs=crs_of(layer.crs()) if layer.crs() != provider.crs() else "",
        nodata_ranges={n: list(map(_closed, provider.userNoDataValues(n))) for n in numbers},
        ignore_nodata=frozenset(
            n
            for n in numbers
            if provider.sourceHasNoDataValue(n) and not provider.useSourceNoDataValue(n)
        ),
        class_styles={
            int(entry.value): ClassStyle(entry.label, entry.color.name()) for entry in palette
        },
        open_options=[s.removeprefix("option:") for s in settings if s.startswith("option:")],
    )


def _closed(values: QgsRasterRange) -> tuple[float, float]:
    low, high, bounds = values.min(), values.max(), QgsRasterRange.BoundsType
    if values.bounds() in (bounds.IncludeMax, bounds.Exclusive):
        low = math.nextafter(low, math.inf)
    if values.bounds() in (bounds.IncludeMin, bounds.Exclusive):
        high = math.nextafter(high, -math.inf)
    return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high


def _categories(layer: QgsVectorLayer) -> dict[str, ClassStyles]:
    renderer = layer.renderer()
    if not isinstance(renderer, QgsCategorizedSymbolRenderer):
        return {}
    styles: dict[Key, ClassStyle] = {}
    for category in renderer.categories():
        values = _listed(category.value())
        for key in (label_key(_plain(value)) for value in values):
            if key is not None and category.symbol():
                name = category.label() if len(values) == 1 else ""
                styles[key] = ClassStyle(name, category.symbol().color().name())
    return {renderer.classAttribute().strip('"'): styles}


def _plain(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, QVariant):
        return None if value.isNull() else _plain(value.value())
    if isinstance(value, QDate | QDateTime | QTime):
        return value.toString(Qt.DateFormat.ISODate) or None
    return str(value)
