"""Where a run's outputs go."""

import os
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import (
    QgsFeatureSink,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameters,
    QgsProcessingUtils,
    QgsProperty,
)
from qgis.PyQt import sip

from ...core.rasters.writer import require_geotiff
from ...core.runtime.errors import LandlearnError
from ...core.runtime.job import Job
from ...core.runtime.outputs import Outputs, write_errors
from . import bulk, formats, sinks
from .containers import require_no_others
from .declare import Parameter
from .geopackage import Draft, FileLayer, layer_to_add, replacing_layers, require_writable
from .labelled import require_unlabelled_file, require_unlabelled_table
from .loaded import LoadedLayers, Output
from .styling import DropDown, Styler, load_saved_style, style_on_loading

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
        self._layers: dict[str, FileLayer] = {}
        self._drafts: dict[str, Draft] = {}
        self._in_memory: set[str] = set()
        self._styles: list[Path] = []
        self._stylers: dict[str, Styler] = {}
        self.files: dict[str, str] = {}
        adders = {
            "fileDestination": self._add_file,
            "rasterDestination": self._add_raster,
            "sink": self._add_vector,
        }
        for definition in algorithm.destinationParameterDefinitions():
            adders[definition.type()](definition)
        self.results = dict(self.files)

    def reserve(self, loaded: LoadedLayers) -> None:
        """Refuse now whatever could not be replaced at the end, or only at a loss."""
        shown = [each.path for each in map(self._output, self._names()) if loaded.check(each)]
        self._outputs.allow_open(shown)
        databases, others = self._by_file(is_database=True), self._by_file(is_database=False)
        self._outputs.reserve([*self.files.values(), *self._styles, *others])
        self._outputs.reserve_shared(databases)
        for file in (self.files[name] for name in self._vectors if name in self.files):
            require_no_others(file, [formats.sink_path(Path(file)).stem])
        for path, names in others.items():
            require_no_others(str(path), [self._layers[name].name for name in names])
        for layer in self._layers.values():
            if layer.driver:
                require_writable(layer)

    def write(self, name: str, features: sinks.Features, style: Styler | None, job: Job) -> None:
        """Write a vector output, if it was asked for."""
        if name not in self._vectors:
            return
        job.check()
        if isinstance(style, DropDown):
            self._require_unlabelled(name, set(features.fields.names()) - {style.field}, job)
        if name in self.files:
            self.results[name] = self._write_file(name, features, job)
        elif name in self._layers:
            self.results[name] = self._draft_layer(name, features, job)
        else:
            self.results[name] = self._write_layer(name, features, job)
        if isinstance(style, DropDown):
            self._save_form(name, style, style.qml(features.fields), job)
        if style:
            self._stylers[name] = style
            style_on_loading(self._context, self.results[name], style)

    def finish(self, loaded: LoadedLayers, job: Job) -> None:
        """Put all the files and the layers of databases in place, or none of them."""
        written = {self.results[n]: self._output(n) for n in self._names() if n in self.results}
        with ExitStack() as stack:
            commits = []
            for path, names in self._by_file(is_database=True).items():
                drafts = [self._drafts[n] for n in names if n in self._drafts]
                if drafts and path.exists():
                    commits.append(stack.enter_context(replacing_layers(path, drafts, job)))
                elif drafts:
                    with replacing_layers(self._outputs.draft(path), drafts, job) as commit:
                        commit()
            # Files can be put back, but a commit is final, so it comes last.
            with loaded.reloading(written), self._outputs.publishing():
                for commit in commits:
                    commit()

    def _names(self) -> list[str]:
        return [*self.files, *self._layers]

    def _output(self, name: str) -> Output:
        if layer := self._layers.get(name):
            return Output(*layer, self._stylers.get(name), is_whole_file=not layer.driver)
        return Output(self.files[name], style=self._stylers.get(name))

    def _by_file(self, is_database: bool) -> dict[Path, list[str]]:
        """The outputs that are named layers, by the file that they go into."""
        names: dict[Path, list[str]] = {}
        for name, layer in self._layers.items():
            if bool(layer.driver) == is_database:
                names.setdefault(Path(os.path.realpath(layer.path)), []).append(name)
        return names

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
            self._stylers[name] = load_saved_style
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
        if not (Path(place).suffix or _PROVIDER_PREFIX.match(place) or given.useRemapping()):
            place += f".{definition.defaultFileExtension()}"
        if layer := layer_to_add(place):
            formats.require_format(layer.path)
            self._refuse_taken(layer)
            self._layers[name] = layer
            given = _with_sink(given, layer.sink)
        elif place.startswith("memory:"):
            self._in_memory.add(name)
        elif not (_PROVIDER_PREFIX.match(place) or given.useRemapping()):
            formats.require_format(place)
            given = _with_sink(given, place)
            self.files[name] = place
        self._vectors[name] = given

    def _refuse_taken(self, layer: FileLayer) -> None:
        if any(map(layer.is_same, self._layers.values())):
            raise LandlearnError(f"Two outputs are set to {layer.uri}. Give each its own layer.")
        if any(map(layer.is_same, self._inputs)):
            raise LandlearnError(
                f"The output layer '{layer.name}' of {layer.path} is also an input. Choose another."
            )

    def _require_unlabelled(self, name: str, own: set[str], job: Job) -> None:
        given = self._vectors[name]
        if layer := self._layers.get(name):
            require_unlabelled_file(layer.path, layer.name if layer.driver else "", own, job)
        elif name in self.files:
            require_unlabelled_file(self.files[name], "", own, job)
        elif not (name in self._in_memory or given.useRemapping()):
            place, _ = given.sink.valueAsString(self._context.expressionContext())
            require_unlabelled_table(place, own, job)

    def _save_form(self, name: str, form: DropDown, qml: str, job: Job) -> None:
        if drafted := self._drafts.get(name):
            self._drafts[name] = drafted._replace(qml=qml)
            if drafted.layer.driver == "GPKG":
                form.save_in_package(drafted.path, drafted.layer.path)
        elif name in self._names():
            path = self._output(name).path
            draft, style = self._outputs.draft(path), Path(path).with_suffix(".qml")
            with write_errors(style):
                if draft.suffix.lower() == ".gpkg":
                    form.save_in_package(draft, path, qml)
                elif style.is_file() and b"<rasterrenderer" in style.read_bytes():
                    job.warn(
                        f"{style} is a raster's style, so the form for labelling is not saved, and "
                        "every field will show when the file is opened. Give the output another "
                        "name, or save it as GeoPackage (.gpkg)."
                    )
                else:
                    draft.with_suffix(".qml").write_text(qml, encoding="utf-8")

    def _write_file(self, name: str, features: sinks.Features, job: Job) -> str:
        path = self.files[name]
        self._write_draft(name, self._outputs.draft(path), features, path, job)
        # Reading the parameter is what has QGIS load the file afterwards, if the user asked.
        self._algorithm.parameterAsOutputLayer({name: self._vectors[name]}, name, self._context)
        return path

    def _draft_layer(self, name: str, features: sinks.Features, job: Job) -> str:
        layer, given = self._layers[name], self._vectors[name]
        if layer.driver:
            self._drafts[name] = Draft(self._outputs.scratch(layer.path), layer)
            self._write_draft(name, self._drafts[name].path, features, layer.path, job)
        else:
            draft = self._outputs.draft(layer.path)
            # QGIS adds a layer by creating it empty, which loses the fields in some formats.
            sink = layer._replace(path=str(draft)).sink if draft.exists() else str(draft)
            place = _with_sink(given, sink)
            options = {"layerName": layer.name, "fileEncoding": "UTF-8"}
            place.createOptions = {**place.createOptions, **options}
            place.destinationProject = None
            self._fill(name, place, formats.adapted(features, layer.path, job), layer.path, job)
        if project := given.destinationProject:
            title, hint = given.destinationName or layer.name, QgsProcessingUtils.LayerHint.Vector
            details = QgsProcessingContext.LayerDetails(title, project, name, hint)
            self._context.addLayerToLoadOnCompletion(layer.uri, details)
        return layer.uri

    def _write_draft(
        self, name: str, draft: Path, features: sinks.Features, path: str, job: Job
    ) -> None:
        sink = formats.sink_path(draft)
        place = _with_sink(self._vectors[name], str(sink))
        place.destinationProject = None
        # The system's encoding, which QGIS would take, cannot spell every class name.
        place.createOptions = {**place.createOptions, "fileEncoding": "UTF-8"}
        features = formats.adapted(features, path, job)
        try:
            if features.table is not None and bulk.can_fill(draft, features.table):
                self._fill(name, place, replace(features, rows=()), path, job)
                bulk.fill(draft, features.table, path, job)
            else:
                self._fill(name, place, features, path, job)
        except QgsProcessingException as error:
            raise sinks.failure(path, str(error).replace(str(draft), path)) from None
        if sink.exists() and not draft.exists():
            sink.rename(draft)
        job.without_progress().call(lambda: formats.require_whole(draft, features.count, path))

    def _write_layer(self, name: str, features: sinks.Features, job: Job) -> str:
        place = self._vectors[name]
        # There is no draft to discard, so stopping would leave half a layer in a database.
        job = job if name in self._in_memory else _without_cancel(job)
        return self._fill(name, place, features, name, job)

    def _fill(self, name: str, place: Any, features: sinks.Features, where: str, job: Job) -> str:
        shape = features.fields, features.geometry_type, features.crs
        flags, options = QgsFeatureSink.SinkFlags(), formats.layer_options(features, where)
        sink, result = self._algorithm.parameterAsSink(
            {name: place}, name, self._context, *shape, flags, layerOptions=options
        )
        try:
            sinks.fill(sink, features, where, job)
        finally:
            gdal.ErrorReset()
            sip.delete(sink)  # closes the file, even while a traceback holds this frame
        # QGIS reports nothing if closing fails, which is when indexes and workbooks are written.
        if gdal.GetLastErrorType() >= gdal.CE_Failure:
            raise sinks.failure(where, gdal.GetLastErrorMsg())
        return str(result)


def _without_cancel(job: Job) -> Job:
    return replace(job, is_cancelled=lambda: False)


def _with_sink(given: QgsProcessingOutputLayerDefinition, place: str) -> Any:
    moved = QgsProcessingOutputLayerDefinition(given)
    moved.sink = QgsProperty.fromValue(place)
    return moved
