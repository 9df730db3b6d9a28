"""Saying why QGIS rejects a parameter's value; its own message names only the parameter."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingUtils

from ...core.runtime.errors import LandlearnError, listing
from .declare import Parameter

_HINTS = {
    "raster": QgsProcessingUtils.LayerHint.Raster,
    "multilayer": QgsProcessingUtils.LayerHint.Raster,
    "source": QgsProcessingUtils.LayerHint.Vector,
    "layer": QgsProcessingUtils.LayerHint.UnknownType,
}


def rejection(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
) -> str | None:
    """The cause and the remedy for the first value that cannot be used, if they are known."""
    for definition in algorithm.parameterDefinitions():
        given = parameters.get(definition.name())
        if given is None or definition.isDestination():
            continue
        if definition.type() in _HINTS:
            reason = _unreadable(definition.type(), given, context)
        else:
            is_sound = definition.checkValueIsAcceptable(given, context)
            reason = None if is_sound else _unacceptable(definition, given)
        if reason:
            return f"{definition.name()}: {reason}"
    return None


def _unacceptable(definition: Parameter, given: Any) -> str | None:
    match definition.type():
        case "enum":
            several = given if isinstance(given, list) and definition.allowMultiple() else []
            given = next((each for each in several if each not in definition.options()), given)
            return f"'{given}' is not an option. Use one of: {listing(definition.options())}."
        case "number":
            low, high = definition.minimum(), definition.maximum()
            return f"'{given}' is not a number from {low:.10g} to {high:.10g}."
        case "file":
            return f"'{given}' is not one of: {definition.fileFilter()}. Choose such a file."
    return None


def _unreadable(kind: str, given: Any, context: QgsProcessingContext) -> str | None:
    hint = _HINTS[kind]
    for text in given if isinstance(given, list) else [given]:
        is_text = isinstance(text, str) and text
        if is_text and QgsProcessingUtils.mapLayerFromString(text, context, True, hint) is None:
            return _cause(text, is_raster=hint == QgsProcessingUtils.LayerHint.Raster)
    return None


def _cause(text: str, is_raster: bool) -> str:
    from osgeo import gdal

    path = text.partition("|")[0]
    problem = f"'{text}' cannot be opened as a {'raster' if is_raster else 'vector layer or table'}"
    try:
        from ...core.runtime.spatial import gdal_errors  # which refuses an old GDAL

        with gdal_errors(problem, "Check the path, and that the file is whole."):
            gdal.OpenEx(path, gdal.OF_RASTER if is_raster else gdal.OF_VECTOR)
    except LandlearnError as error:
        return str(error)
    return f"{problem}. If the file holds several layers, name one that it has."
