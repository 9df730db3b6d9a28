"""Layers of the project whose files a run replaces. They are touched only on the main thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from qgis import utils
from qgis.core import (
    QgsDataProvider,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProject,
    QgsProviderRegistry,
)
from qgis.PyQt.QtCore import QCoreApplication, QObject, pyqtSignal, pyqtSlot

from ...core.runtime.errors import LandlearnError
from .geopackage import FileLayer, is_same_file
from .styling import Styler, restyle

# A script may keep the main thread waiting for the run, which must not wait for it in turn.
_PATIENCE_SECONDS = 10


class Output(NamedTuple):
    """A file or, with a `name`, one layer of it, and how to style it."""

    path: str
    name: str = ""
    style: Styler | None = None
    is_whole_file: bool = True

    def replaces(self, source: FileLayer) -> bool:
        if self.name:
            return FileLayer(self.path, self.name).is_same(source)
        return is_same_file(self.path, source.path)


class _MainThread(QObject):
    """Runs a function on the main thread: at once if called there, and otherwise in its turn."""

    _submitted = pyqtSignal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QCoreApplication.instance().thread())
        self._submitted.connect(self._run)

    def submit(self, work: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        self._submitted.emit(work, future)
        return future

    @pyqtSlot(object, object)
    def _run(self, work: Callable[[], None], future: Future[None]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                work()
                future.set_result(None)
            except Exception as error:
                future.set_exception(error)


@cache
def _main_thread() -> _MainThread:
    """Not made on import, when there may be no application yet."""
    return _MainThread()


class LoadedLayers:
    """Make it on the main thread. `check` and `reloading` are for the thread of the run."""

    def __init__(self, context: QgsProcessingContext) -> None:
        self._main_thread = _main_thread()
        self._project = context.project() or QgsProject.instance()
        self._at_start = [(source, layer.isEditable()) for layer, source in self._layers()]
        self._closed: dict[str, str] = {}
        self._reopened: set[str] = set()
        self._results: dict[str, Output] = {}

    def check(self, output: Output) -> bool:
        """Whether the project shows this output's earlier file. Edits are not thrown away."""
        edited = [is_edited for source, is_edited in self._at_start if output.replaces(source)]
        if any(edited):
            raise _being_edited(output)
        return bool(edited)

    @contextmanager
    def reloading(self, results: Mapping[str, Output]) -> Iterator[None]:
        """Close the layers of these outputs for the block, and then show what it has written.

        Windows does not replace an open file, and elsewhere QGIS would go on reading the old one.
        """
        try:
            if any(map(self.check, results.values())):
                closing = self._main_thread.submit(lambda: self._close(results))
                if wait([closing], _PATIENCE_SECONDS).done or not closing.cancel():
                    closing.result()
            yield
            self._results = dict(results)
        finally:
            self._main_thread.submit(self._reopen)

    def finish(self, context: QgsProcessingContext) -> None:
        """Style the new results in the layers that show them, and have no second copy loaded."""
        self._reopen()
        shown = set()
        for result, output in self._results.items():
            for layer in self._showing(output):
                shown.add(result)
                if layer.id() not in self._reopened:
                    # Layers of one database share a connection, which remembers the old fields.
                    layer.reload()
                    _set_source(layer, layer.source())
                if output.style and layer.isValid():
                    restyle(layer, output.style)
        if shown:
            planned = context.layersToLoadOnCompletion()
            context.setLayersToLoadOnCompletion(
                {
                    result: details
                    for result, details in planned.items()
                    if result not in shown or details.project is not self._project
                }
            )

    def _close(self, results: Mapping[str, Output]) -> None:
        found = [(layer, output) for output in results.values() for layer in self._showing(output)]
        for layer, output in found:
            if layer.isEditable():
                raise _being_edited(output)
        for canvas in utils.iface.mapCanvases() if utils.iface else ():
            canvas.stopRendering()
        for layer, output in found:
            if output.is_whole_file:
                self._closed[layer.id()] = layer.source()
                _set_source(layer, "")

    def _reopen(self) -> None:
        while self._closed:
            layer_id, source = self._closed.popitem()
            if layer := self._project.mapLayer(layer_id):
                _set_source(layer, source)
                self._reopened.add(layer_id)

    def _showing(self, output: Output) -> list[QgsMapLayer]:
        return [layer for layer, source in self._layers() if output.replaces(source)]

    def _layers(self) -> Iterator[tuple[QgsMapLayer, FileLayer]]:
        for layer in self._project.mapLayers().values():
            parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
            if path := parts.get("path"):
                yield layer, FileLayer(path, parts.get("layerName") or "")


def _set_source(layer: QgsMapLayer, source: str) -> None:
    """Unlike `reload`, this reads the size, the type and the fields anew. The style stays."""
    options = QgsDataProvider.ProviderOptions()
    options.transformContext = layer.transformContext()
    layer.setDataSource(source, layer.name(), layer.providerType(), options)


def _being_edited(output: Output) -> LandlearnError:
    return LandlearnError(
        f"The output {output.path} is being edited in QGIS. Save or discard the edits and stop "
        "editing, or choose another file."
    )
