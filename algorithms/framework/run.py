"""One run of an algorithm: its parameters as the core's values, and its outputs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QCoreApplication, QVariant

from ...core.errors import listing
from ...core.job import Job
from ...core.mapping.area import Extent
from ...core.outputs import Outputs
from ...core.rasters.source import Raster
from ...core.rasters.stack import Stack
from ...core.samples.table import Table
from . import sinks
from .destinations import Destinations
from .layers import Layers, crs_of
from .styling import Styler, style_on_loading


class Run:
    """`run["NAME"]` is a plain parameter's value, or None if it is unset."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback | None,
        layers: Layers,
        outputs: Outputs,
    ) -> None:
        self._algorithm, self._parameters, self._context = algorithm, parameters, context
        self.layers = layers
        self._values = dict(self._read())
        self.job = _job(feedback or QgsProcessingFeedback(), self._values.get("THREADS") or 0)
        self.destinations = Destinations(algorithm, parameters, context, outputs, layers.sources)
        self._log()

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def get(self, name: str, default: Any = None) -> Any:
        """The value of a parameter that not every algorithm has."""
        return self._values.get(name, default)

    def options(self, *names: str) -> dict[str, Any]:
        """Keyword arguments for the core, which spells in lower case those that are set."""
        return {name.lower(): self.get(name) for name in names if self.get(name) is not None}

    def gives(self, name: str) -> bool:
        """Whether the algorithm declares this result."""
        return self._algorithm.outputDefinition(name) is not None

    def raster(self, name: str) -> Raster | None:
        return self.layers.rasters.get(name, [None])[0]

    def stack(self) -> Stack:
        """The bands of RASTERS, on GRID, less EXCLUDE_BANDS."""
        rasters = self.layers.rasters.get("RASTERS", [])
        stack = Stack(rasters, self.raster("GRID"), self["EXCLUDE_BANDS"])
        self.destinations.outputs.protect(stack.files)
        return stack

    def table(self, name: str, with_geometry: bool = True) -> Table | None:
        vector = self.layers.vectors.get(name)
        return vector.table(self.job, with_geometry) if vector else None

    def extent(self, name: str) -> Extent | None:
        arguments = self._parameters, name, self._context
        box = self._algorithm.parameterAsExtent(*arguments)
        if box.isNull():
            return None
        crs = crs_of(self._algorithm.parameterAsExtentCrs(*arguments))
        return Extent(box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum(), crs)

    def path(self, name: str) -> str | None:
        """Where a file or raster output goes; None if it was not asked for."""
        return self.destinations.files.get(name)

    def write(self, name: str, layer: Table | sinks.Features, style: Styler | None = None) -> None:
        """Write a vector output, if it was asked for. Do so last: a database keeps no draft."""
        if name not in self.destinations.layers:
            return
        features = sinks.Features.of(layer) if isinstance(layer, Table) else layer
        given, path = {name: self.destinations.layers[name]}, self.path(name)
        sinks.require_fit(features.fields.names(), path or "")
        draft = path and str(self.destinations.outputs.draft(path))
        job = self.job.part(0.9, 1)
        job.check()
        sink, result = self._algorithm.parameterAsSink(
            {name: draft} if draft else given,
            name,
            self._context,
            features.fields,
            features.geometry_type,
            features.crs,
        )
        if not draft and not self._context.getMapLayer(result):
            # Stopping half-way would leave half a layer in the user's database.
            job = replace(job, is_cancelled=lambda: False)
        try:
            sinks.fill(sink, features, path or result, job)
        finally:
            sip.delete(sink)
        if draft and path:
            sinks.require_whole(draft, features.count, path)
            result = self._algorithm.parameterAsOutputLayer(given, name, self._context) and path
        self.destinations.results[name] = result
        if style:
            style_on_loading(self._context, result, style)

    def _read(self) -> Any:
        algorithm = self._algorithm
        for definition in algorithm.parameterDefinitions():
            name, kind = definition.name(), definition.type()
            read = {
                "boolean": algorithm.parameterAsBoolean,
                "number": algorithm.parameterAsDouble,
                "string": algorithm.parameterAsString,
                "file": algorithm.parameterAsFile,
                "enum": algorithm.parameterAsEnumString,
                "field": algorithm.parameterAsString,
            }.get(kind)
            if kind in ("enum", "field") and definition.allowMultiple():
                is_enum = kind == "enum"
                read = algorithm.parameterAsEnumStrings if is_enum else algorithm.parameterAsStrings
            given = self._parameters.get(name)
            if read is None:
                continue
            if _is_unset(given) and _is_unset(definition.defaultValue()):
                yield name, None
                continue
            value = read(self._parameters, name, self._context)
            if (
                kind == "number"
                and definition.dataType() == Qgis.ProcessingNumberParameterType.Integer
            ):
                value = int(value)
            yield name, None if value in ("", []) else value

    def _log(self) -> None:
        """QGIS ignores a misspelt parameter without a word."""
        known = [definition.name() for definition in self._algorithm.parameterDefinitions()]
        if unknown := [name for name in self._parameters if name not in known]:
            self.job.warn(
                f"Ignored, as there is no such parameter: {listing(unknown)}. "
                f"There are: {listing(known, 50)}."
            )
        settings = (f"{name}={value}" for name, value in self._values.items() if value is not None)
        self.job.info(f"Settings in force: {', '.join(settings)}")


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, QVariant) and value.isNull()) or value in ("", [])


def _job(feedback: QgsProcessingFeedback, threads: int) -> Job:
    is_command_line = QgsApplication.platform() == "qgis_process"

    def is_cancelled() -> bool:
        if is_command_line:
            QCoreApplication.processEvents()  # Ctrl-C arrives as an event
        return bool(feedback.isCanceled())

    def on_progress(share: float) -> None:
        feedback.setProgress(max(100 * share, feedback.progress()))

    return Job(threads, feedback.pushInfo, feedback.pushWarning, on_progress, is_cancelled)
