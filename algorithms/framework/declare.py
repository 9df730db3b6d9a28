"""Short ways to declare a parameter, none of which can leave out its help."""

from collections.abc import Iterable
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

type Parameter = QgsProcessingParameterDefinition
_Source = Qgis.ProcessingSourceType
_Number = Qgis.ProcessingNumberParameterType


def with_help(parameter: Parameter, help: str) -> Parameter:
    parameter.setHelp(help)
    return parameter


def advanced(*parameters: Parameter) -> list[Parameter]:
    return [_flagged(parameter, Qgis.ProcessingParameterFlag.Advanced) for parameter in parameters]


def optional(parameter: Parameter) -> Parameter:
    return _flagged(parameter, Qgis.ProcessingParameterFlag.Optional)


def on_request(parameter: Parameter) -> Parameter:
    """An output that the dialog leaves out until it is given a place."""
    parameter.setCreateByDefault(False)
    return optional(parameter)


def prefilled(parameter: Parameter, value: Any) -> Parameter:
    """A parameter whose dialog starts with this value, which scripts do not get as a default."""
    parameter.setGuiDefaultValueOverride(value)
    return parameter


def precise(parameter: Parameter) -> Parameter:
    """A number that may be tiny. The dialog would round it to six decimals."""
    parameter.setMetadata({"widget_wrapper": {"decimals": 10}})
    return parameter


def raster(name: str, label: str, help: str) -> Parameter:
    return with_help(QgsProcessingParameterRasterLayer(name, label), help)


def features(name: str, label: str, help: str, kind: Any = _Source.VectorAnyGeometry) -> Parameter:
    return with_help(QgsProcessingParameterFeatureSource(name, label, [kind]), help)


def table(name: str, label: str, help: str) -> Parameter:
    """Features with or without geometries."""
    return features(name, label, help, _Source.Vector)


def field(
    name: str, label: str, help: str, of: str, default: str | None = None, several: bool = False
) -> Parameter:
    return with_help(
        QgsProcessingParameterField(name, label, default, of, allowMultiple=several), help
    )


def choice(
    name: str,
    label: str,
    help: str,
    options: Iterable[str],
    default: Any = 0,
    several: bool = False,
) -> Parameter:
    """`default` is an option, several, None, or 0 for the first."""
    options = list(options)
    default = options[0] if default == 0 else default
    parameter = QgsProcessingParameterEnum(name, label, options, several, default, False, True)
    return with_help(parameter, help)


def integer(
    name: str, label: str, help: str, default: int | None, low: int = 0, high: int = 2**31 - 1
) -> Parameter:
    parameter = QgsProcessingParameterNumber(
        name, label, _Number.Integer, default, False, low, high
    )
    return with_help(optional(parameter) if default is None else parameter, help)


def number(
    name: str, label: str, help: str, default: float | None, low: float = 0, high: float = 1e9
) -> Parameter:
    parameter = QgsProcessingParameterNumber(name, label, _Number.Double, default, False, low, high)
    return with_help(optional(parameter) if default is None else parameter, help)


def boolean(name: str, label: str, help: str, default: bool = False) -> Parameter:
    return with_help(QgsProcessingParameterBoolean(name, label, default), help)


def text(name: str, label: str, help: str, default: str | None = None) -> Parameter:
    return with_help(QgsProcessingParameterString(name, label, default, optional=True), help)


def raster_output(name: str, label: str, help: str) -> Parameter:
    return with_help(QgsProcessingParameterRasterDestination(name, label), help)


def vector_output(name: str, label: str, help: str, kind: Any = _Source.Vector) -> Parameter:
    return with_help(QgsProcessingParameterFeatureSink(name, label, kind), help)


def file_output(name: str, label: str, help: str, file_filter: str) -> Parameter:
    return with_help(QgsProcessingParameterFileDestination(name, label, file_filter), help)


def _flagged(parameter: Parameter, flag: Any) -> Parameter:
    parameter.setFlags(parameter.flags() | flag)
    return parameter
