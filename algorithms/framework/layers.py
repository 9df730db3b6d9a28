"""Input layers, copied out of QGIS into the core's plain values."""

import math
import os
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsMeshLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)

from ...core.rasters.datasets import dependencies, identify, public_name
from ...core.rasters.legend import ClassStyle
from ...core.rasters.source import Raster
from ...core.runtime.errors import LandlearnError, without_credentials
from .geopackage import FileLayer
from .values import bypasses_qgis, is_file_list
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
                if isinstance(layer, Raster):
                    self.rasters.setdefault(name, []).append(layer)
                    continue
                self._add_files(layer, given)
                if isinstance(layer, QgsRasterLayer):
                    self.rasters.setdefault(name, []).append(raster_of(layer))
                else:
                    source = algorithm.parameterAsSource(parameters, name, context)
                    self.vectors[name] = Vector(source, layer, given)

    def _add_files(self, layer: QgsMapLayer, given: Any) -> None:
        was_opened = layer.project() is None and layer not in listed(given)
        if was_opened and not public_name(layer.name(), layer.source()):
            layer.setName(identify(layer.source().partition("|")[0], "")[1])
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        if not (path := parts.get("path")):
            return
        self.files += [path, *dependencies(path), *style_files(layer, path)]
        self.sources.append(FileLayer(path, parts.get("layerName") or ""))
        # Processing opens a path without its saved style, which holds names and colours.
        if was_opened and (isinstance(layer, QgsVectorLayer) or style_files(layer, path)):
            layer.loadDefaultStyle()


def _resolve(
    algorithm: QgsProcessingAlgorithm,
    kind: str,
    name: str,
    parameters: dict[str, Any],
    context: QgsProcessingContext,
) -> list[QgsMapLayer | Raster]:
    if is_file_list(algorithm.parameterDefinition(name)):
        return [_file_entry(item, context) for item in listed(parameters[name]) if item]
    if kind == "multilayer":
        items = [_layer_id(item, kind, name, context) for item in listed(parameters[name])]
        return [raster for item in items for raster in _rasters(algorithm, name, item, context)]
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
        raise _unusable(name, given)
    if kind == "layer" and not isinstance(layer, QgsRasterLayer | QgsVectorLayer):
        return [_as_raster(layer, name)]
    return [layer]


def _file_entry(given: Any, context: QgsProcessingContext) -> QgsMapLayer | Raster:
    """A path, which only the core opens, or else a raster layer or its name."""
    if isinstance(given, QgsProperty):
        given = given.valueAsString(context.expressionContext())[0]
    if isinstance(given, QgsMapLayer):
        return given if isinstance(given, QgsRasterLayer) else _as_raster(given, "SCENES")
    path, hint = os.fspath(given), QgsProcessingUtils.LayerHint.Raster
    is_name = not os.path.exists(path)
    layer = is_name and QgsProcessingUtils.mapLayerFromString(path, context, False, hint)
    return layer or Raster(path)


def _rasters(
    algorithm: QgsProcessingAlgorithm, name: str, given: Any, context: QgsProcessingContext
) -> list[QgsMapLayer | Raster]:
    """One entry of a list. QGIS would drop some, and open others as meshes or vectors."""
    if bypasses_qgis(given):
        return [Raster(given)]
    hint = QgsProcessingUtils.LayerHint.Raster
    if isinstance(given, str) and (
        layer := QgsProcessingUtils.mapLayerFromString(given, context, True, hint)
    ):
        return [layer]
    layers = algorithm.parameterAsLayerList({name: [given]}, name, context)
    if not layers:
        raise _unusable(name, given)
    return [own if isinstance(own, QgsRasterLayer) else _as_raster(own, name) for own in layers]


def _as_raster(layer: QgsMapLayer, name: str) -> Raster:
    """The file of a mesh layer, which GDAL reads as a raster if it is a grid."""
    if not isinstance(layer, QgsMeshLayer):
        shown = public_name(layer.name(), layer.source()) or without_credentials(layer.source())
        raise LandlearnError(
            f"{name}: '{shown}' is not a raster. Remove it, or convert it with Rasterize."
        )
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    return Raster(parts.get("path") or layer.source(), layer.name())


def _unusable(name: str, given: Any) -> LandlearnError:
    shown = without_credentials(str(given))
    return LandlearnError(f"{name}: '{shown}' is not a layer that can be used here.")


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
