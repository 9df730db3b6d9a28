"""Input layers, copied out of QGIS into the core's plain values."""

import math
import os
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)

from ...core.rasters.legend import ClassStyle
from ...core.rasters.source import Raster
from ...core.runtime.errors import LandlearnError
from .geopackage import FileLayer
from .vectors import Vector, crs_of, listed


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
                    self.rasters.setdefault(name, []).append(raster_of(layer))
                else:
                    source = algorithm.parameterAsSource(parameters, name, context)
                    self.vectors[name] = Vector(source, layer, given)

    def _add_files(self, layer: QgsMapLayer, given: Any) -> None:
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        if not (path := parts.get("path")):
            return
        self.files += [path, *style_files(layer, path)]
        self.sources.append(FileLayer(path, parts.get("layerName") or ""))
        # Processing opens a path without its saved style, which holds names and colours.
        was_opened = layer.project() is None and layer not in listed(given)
        if was_opened and (isinstance(layer, QgsVectorLayer) or style_files(layer, path)):
            layer.loadDefaultStyle()


def _resolve(
    algorithm: QgsProcessingAlgorithm,
    kind: str,
    name: str,
    parameters: dict[str, Any],
    context: QgsProcessingContext,
) -> list[QgsMapLayer]:
    if kind == "multilayer":
        items = [_layer_id(item, kind, name, context) for item in listed(parameters[name])]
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


def style_files(layer: QgsMapLayer, path: str) -> list[str]:
    """The layer's .qml, unless that belongs to a raster of the same name."""
    style = Path(os.path.splitext(path)[0] + ".qml")
    if not (os.path.isfile(style) and os.access(style, os.R_OK)):
        return []
    is_for_rasters = b"<rasterrenderer" in style.read_bytes()
    return [] if is_for_rasters and isinstance(layer, QgsVectorLayer) else [str(style)]


def raster_of(layer: QgsRasterLayer) -> Raster:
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
