"""Parameters that are neither layers nor outputs, as plain Python values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import Qgis, QgsProcessingAlgorithm, QgsProcessingContext
from qgis.PyQt.QtCore import QVariant

from ...core.runtime.text import split_names
from .declare import Parameter


def read_values(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
) -> dict[str, Any]:
    """Each one's value by name. Unset is None, where QGIS would give 0 or the first option."""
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
    return parameters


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
