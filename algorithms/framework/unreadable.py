"""Saying which layer QGIS could not load, and why; its own message names only the parameter."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingUtils

from ...core.errors import LandlearnError

_RASTERS = ("raster", "multilayer")
_LAYERS = (*_RASTERS, "source", "layer")


def unreadable_layer(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
) -> str | None:
    """The message for the first input layer that does not load, if there is one."""
    for definition in algorithm.parameterDefinitions():
        given = parameters.get(definition.name()) if definition.type() in _LAYERS else None
        is_raster = definition.type() in _RASTERS
        hints = QgsProcessingUtils.LayerHint
        for text in given if isinstance(given, list) else [given]:
            if not (isinstance(text, str) and text):
                continue
            hint = hints.Raster if is_raster else hints.UnknownType
            if QgsProcessingUtils.mapLayerFromString(text, context, True, hint) is None:
                return f"{definition.name()}: {_cause(text, is_raster)}"
    return None


def _cause(text: str, is_raster: bool) -> str:
    from osgeo import gdal

    from ...core.spatial import gdal_errors

    path = text.partition("|")[0]
    problem = f"'{text}' cannot be opened as a {'raster' if is_raster else 'layer'}"
    try:
        with gdal_errors(problem, "Check the path, and that the file is whole."):
            gdal.OpenEx(path, gdal.OF_RASTER if is_raster else gdal.OF_VECTOR)
    except LandlearnError as error:
        return str(error)
    return f"{problem}. If the file holds several layers, name one that it has."
