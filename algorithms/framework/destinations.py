"""Where a run's outputs go."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameters,
    QgsProperty,
)
from qgis.PyQt import sip

from ...core.errors import LandlearnError
from ...core.job import Job
from ...core.outputs import Outputs
from ...core.rasters.writer import require_geotiff
from . import sinks
from .declare import Parameter
from .geopackage import FileLayer, layer_to_add
from .styling import Styler, load_saved_style, style_on_loading

# Such as memory: or postgres:, but not a Windows drive.
_PROVIDER_PREFIX = re.compile(r"\w{2,}:")


class Destinations:
    """Resolves every output before the work starts, so that a bad one fails at once.

    `files` holds the outputs that are whole files. A vector output that is not among them is a
    layer in memory, in a database or in a GeoPackage. `results` is what QGIS is told of them all.
    """

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        outputs: Outputs,
        inputs: list[FileLayer],
    ) -> None:
        self._algorithm, self._parameters, self._context = algorithm, parameters, context
        self._outputs, self._inputs = outputs, inputs
        self._vectors: dict[str, QgsProcessingOutputLayerDefinition] = {}
        self._styles: list[Path] = []
        self.files: dict[str, str] = {}
        adders = {
            "fileDestination": self._add_file,
            "rasterDestination": self._add_raster,
            "sink": self._add_vector,
        }
        for definition in algorithm.destinationParameterDefinitions():
            adders[definition.type()](definition)
        outputs.reserve([*self.files.values(), *self._styles])
        self.results = dict(self.files)

    def write(self, name: str, features: sinks.Features, style: Styler | None, job: Job) -> None:
        """Write a vector output, if it was asked for."""
        if name not in self._vectors:
            return
        job.check()
        write = self._write_file if name in self.files else self._write_layer
        self.results[name] = write(name, features, job)
        if style:
            style_on_loading(self._context, self.results[name], style)

    def _add_file(self, definition: Parameter) -> None:
        name = definition.name()
        if path := self._algorithm.parameterAsFileOutput(self._parameters, name, self._context):
            suffixes = re.findall(r"\*(\.\w+)", definition.fileFilter())
            self.files[name] = path if Path(path).suffix.lower() in suffixes else path + suffixes[0]

    def _add_raster(self, definition: Parameter) -> None:
        name = definition.name()
        if path := self._algorithm.parameterAsOutputLayer(self._parameters, name, self._context):
            require_geotiff(path)
            self.files[name] = path
            self._styles.append(Path(path).with_suffix(".qml"))
            style_on_loading(self._context, path, load_saved_style)

    def _add_vector(self, definition: Parameter) -> None:
        name = definition.name()
        given = self._parameters.get(name)
        # The last argument keeps QGIS from planning to load the layer under this spelling.
        place = given and QgsProcessingParameters.parameterAsOutputLayer(
            definition, given, self._context, True
        )
        if not place:
            return
        if not isinstance(given, QgsProcessingOutputLayerDefinition):
            given = QgsProcessingOutputLayerDefinition(place)
        if layer := layer_to_add(place):
            self._refuse_input(layer)
            given = _moved(given, layer.sink)
        elif not (_PROVIDER_PREFIX.match(place) or given.useRemapping()):
            place += "" if Path(place).suffix else f".{definition.defaultFileExtension()}"
            sinks.require_format(place)
            given = _moved(given, place)
            self.files[name] = place
        self._vectors[name] = given

    def _refuse_input(self, layer: FileLayer) -> None:
        if any(map(layer.is_same, self._inputs)):
            raise LandlearnError(
                f"The output layer '{layer.name}' of {layer.path} is also an input. Choose another."
            )

    def _write_file(self, name: str, features: sinks.Features, job: Job) -> str:
        path, given = self.files[name], self._vectors[name]
        sinks.require_fit(features.fields.names(), path)
        draft = _moved(given, str(self._outputs.draft(path)))
        draft.destinationProject = None
        # The system's encoding, which QGIS would take, cannot spell every class name.
        draft.createOptions = {**given.createOptions, "fileEncoding": "UTF-8"}
        sinks.require_whole(self._fill(name, draft, features, path, job), features.count, path)
        # Reading the parameter is what has QGIS load the file afterwards, if the user asked.
        self._algorithm.parameterAsOutputLayer({name: given}, name, self._context)
        return path

    def _write_layer(self, name: str, features: sinks.Features, job: Job) -> str:
        # There is no draft to discard, so stopping would leave half a layer in a database.
        unstoppable = replace(job, is_cancelled=lambda: False)
        return self._fill(name, self._vectors[name], features, name, unstoppable)

    def _fill(self, name: str, place: Any, features: sinks.Features, where: str, job: Job) -> str:
        shape = features.fields, features.geometry_type, features.crs
        sink, result = self._algorithm.parameterAsSink({name: place}, name, self._context, *shape)
        try:
            sinks.fill(sink, features, where, job)
        finally:
            sip.delete(sink)  # closes the file, even while a traceback holds this frame
        return str(result)


def _moved(given: QgsProcessingOutputLayerDefinition, place: str) -> Any:
    moved = QgsProcessingOutputLayerDefinition(given)
    moved.sink = QgsProperty.fromValue(place)
    return moved
