"""The values given for parameters: read as plain Python values, or rejected with a reason."""

import os
from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingUtils,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QVariant

from ...core.runtime.errors import LandlearnError, listing, without_credentials
from ...core.runtime.text import split_names
from .declare import Parameter

_HINTS = {
    "raster": QgsProcessingUtils.LayerHint.Raster,
    "multilayer": QgsProcessingUtils.LayerHint.Raster,
    "source": QgsProcessingUtils.LayerHint.Vector,
    "layer": QgsProcessingUtils.LayerHint.UnknownType,
}


def read_values(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
) -> dict[str, Any]:
    """The values of all but layers and outputs. Unset is None, not QGIS's 0 or first option."""
    values = {}
    for definition in algorithm.parameterDefinitions():
        if read := _reader(algorithm, definition):
            name = definition.name()
            is_unset = _is_empty(parameters.get(name)) and _is_empty(definition.defaultValue())
            value = None if is_unset else read(parameters, name, context)
            values[name] = None if _is_empty(value) else value
    return values


def normalised(algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters with several values spelt as QGIS expects, however they were given.

    It would read a repeated key of a text as no text at all, and splits choices only at commas.
    """
    parameters = dict(parameters)
    for definition in algorithm.parameterDefinitions():
        name, kind = definition.name(), definition.type()
        given = parameters.get(name)
        if kind == "enum" and definition.allowMultiple() and isinstance(given, str | list):
            parameters[name] = split_names(given)
        elif isinstance(given, list) and (
            kind == "string" or (kind == "field" and not definition.allowMultiple())
        ):
            parameters[name] = ";".join(map(str, given))
        elif is_file_list(definition) and given:
            items = given if isinstance(given, list) else [given]
            parameters[name] = [os.fspath(i) if isinstance(i, os.PathLike) else i for i in items]
        elif kind == "multilayer" and given:
            # QGIS rejects a folder but takes any layer object. `Layers` reads what was given.
            items = given if isinstance(given, list) else [given]
            if any(bypassing := [*map(bypasses_qgis, items)]):
                parameters[name] = [
                    QgsRasterLayer() if hidden else item
                    for item, hidden in zip(items, bypassing, strict=True)
                ]
    return parameters


def is_file_list(definition: Parameter) -> bool:
    """Whether a parameter takes several files or folders, as SCENES does."""
    kind = definition.layerType() if definition.type() == "multilayer" else None
    return kind == Qgis.ProcessingSourceType.File


def bypasses_qgis(given: Any) -> bool:
    """Whether only the core should open this entry of a list of rasters.

    QGIS cannot open a folder, a pattern, a product or a file of several variables, and it prints a
    signed URL.
    """
    if not isinstance(given, str):
        return False
    if "|" not in given and without_credentials(given) != given:
        return True
    try:
        from ...core.rasters.entries import stands_for_several
        from ...core.scenes.finding import is_product

        return is_product(given) or stands_for_several(given)
    except (ImportError, LandlearnError):  # the run explains these
        return False


def _reader(algorithm: QgsProcessingAlgorithm, definition: Parameter) -> Callable[..., Any] | None:
    match definition.type():
        case "number" if definition.dataType() == Qgis.ProcessingNumberParameterType.Integer:
            return algorithm.parameterAsInt
        case "number":
            return algorithm.parameterAsDouble
        case "boolean":
            return algorithm.parameterAsBoolean
        case "enum" if definition.allowMultiple():
            return algorithm.parameterAsEnumStrings
        case "enum":
            return algorithm.parameterAsEnumString
        case "field" if definition.allowMultiple():
            return algorithm.parameterAsStrings
        case "field" | "string":
            return algorithm.parameterAsString
        case "file":
            return algorithm.parameterAsFile
    return None


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, QVariant) and value.isNull()) or value in ("", [])


def rejection(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
) -> str | None:
    """The cause and the remedy for the first value that QGIS rejects; it gives neither."""
    for definition in algorithm.parameterDefinitions():
        given = parameters.get(definition.name())
        if given is None or definition.isDestination() or is_file_list(definition):
            continue
        if definition.type() in _HINTS:
            reason = _unreadable(definition.type(), given, context)
        else:
            is_valid = definition.checkValueIsAcceptable(given, context)
            reason = None if is_valid else _unacceptable(definition, given)
        if reason:
            return without_credentials(f"{definition.name()}: {reason}")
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
            dataset = gdal.OpenEx(path, gdal.OF_RASTER if is_raster else gdal.OF_VECTOR)
            parts = [part for part, _ in dataset.GetSubDatasets()] if is_raster else []
    except LandlearnError as error:
        return str(error)
    if parts:
        return f"{problem}. It holds several; give one of: {listing(parts, 10)}."
    return f"{problem}. If the file holds several layers, name one that it has."
