"""The base of every toolbox entry."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from inspect import cleandoc
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, override

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
)
from qgis.PyQt.QtGui import QIcon

from ...core.runtime.errors import LandlearnError
from ...provider.packages import advice
from . import lifetime, shared
from .messages import translated
from .values import normalised, rejection

if TYPE_CHECKING:
    from .run import Run

ICONS = Path(__file__).parents[2] / "icons"
type Results = dict[str, Any]


class Group(StrEnum):
    """Folders of the toolbox. The numbers keep them in the order of the work."""

    NONE = ""
    SAMPLES = "1. Samples"
    MODELS = "2. Models"
    MAPS = "3. Maps"
    OBJECTS = "4. Objects"
    ACCURACY = "5. Accuracy and area"


class Algorithm(QgsProcessingAlgorithm):
    """A subclass names itself, declares and runs. Its docstring is the dialog's help."""

    title: ClassVar[str]
    folder: ClassVar[Group]
    keywords: ClassVar[str]

    def __init__(self, is_usable: bool = True) -> None:
        super().__init__()
        if is_usable:
            lifetime.register(self)

    def declare(self) -> list[Any]:
        """The parameters and the results that are not files or layers."""
        raise NotImplementedError

    def work(self, run: Run) -> Results:
        """Call the core. Destinations are added to the results."""
        raise NotImplementedError

    @override
    def name(self) -> str:
        return type(self).__name__.lower()

    @override
    def displayName(self) -> str:
        return self.title

    @override
    def group(self) -> str:
        return self.folder.value

    @override
    def groupId(self) -> str:
        return self.folder.name.lower() if self.folder else ""

    @override
    def tags(self) -> list[str]:
        return self.keywords.split(", ")

    @override
    def shortDescription(self) -> str:
        return self._paragraphs()[0]

    @override
    def shortHelpString(self) -> str:
        return "\n".join(self._paragraphs())

    @override
    def svgIconPath(self) -> str:
        return str(ICONS / f"{self.name()}.svg")

    @override
    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    @override
    def createInstance(self) -> Algorithm:
        return type(self)(lifetime.is_usable(self))

    @override
    def initAlgorithm(self, configuration: Any = None) -> None:
        for definition in self.declare():
            is_result = isinstance(definition, QgsProcessingOutputDefinition)
            (self.addOutput if is_result else self.addParameter)(definition)

    @override
    def checkParameterValues(
        self, parameters: Results, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        if not lifetime.is_usable(self):
            return False, lifetime.UNLOADED
        parameters = normalised(self, parameters)
        is_valid, message = super().checkParameterValues(parameters, context)
        return is_valid, message and (rejection(self, parameters, context) or message)

    @override
    def prepareAlgorithm(
        self, parameters: Results, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        # Models and tasks skip this check, and QGIS would read a bad value as the default.
        is_valid, message = self.checkParameterValues(parameters, context)
        if not is_valid:
            raise QgsProcessingException(message)
        _spare_garbage_collector()
        # Layers belong to the main thread, and `processAlgorithm` runs on another.
        with lifetime.running(self, feedback or QgsProcessingFeedback()), _processing_errors(self):
            from .layers import Layers
            from .loaded import LoadedLayers

            self._layers = Layers(self, parameters, context)
            self._loaded = LoadedLayers(context)
        return True

    @override
    def processAlgorithm(
        self, parameters: Results, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Results:
        feedback = feedback or QgsProcessingFeedback()
        with lifetime.running(self, feedback), _processing_errors(self):
            from ...core.runtime.outputs import outputs
            from .run import Run
            from .styling import stack_on_loading

            parameters = {
                name: None if _is_blank(given) else given
                for name, given in normalised(self, parameters).items()
            }
            with outputs(self._layers.files) as files:
                run = Run(self, parameters, context, feedback, self._layers, files)
                run.destinations.reserve(self._loaded)
                results = self.work(run)
                run.destinations.finish(self._loaded, run.job)
        written = run.destinations.results
        names = [definition.name() for definition in self.destinationParameterDefinitions()]
        stack_on_loading(context, [written[name] for name in names if name in written])
        if "MODEL" in written:
            shared.remember_model(written["MODEL"])
        feedback.setProgress(100)
        return {**written, **{key: _plain(results[key]) for key in results}}

    @override
    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Results:
        self._loaded.finish(context)
        return {}

    def _paragraphs(self) -> list[str]:
        return [" ".join(text.split()) for text in cleandoc(self.__doc__ or "").split("\n\n")]


@cache
def _spare_garbage_collector() -> None:
    """In `qgis_process`, whose process is this run's alone, skip full collections.

    They find nothing among the objects of imported libraries, yet take a tenth of a short run.
    """
    if QgsApplication.platform() == "qgis_process":
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
        atexit.register(gc.freeze)


def _is_blank(given: Any) -> bool:
    """The batch dialog gives a skipped output as a layer with no path, then fails to load it."""
    is_layer = isinstance(given, QgsProcessingOutputLayerDefinition)
    return is_layer and given.sink == QgsProperty.fromValue("")


def _plain(result: Any) -> Any:
    """QGIS turns a NumPy number into empty text."""
    return result.item() if hasattr(result, "item") else result


@contextmanager
def _processing_errors(algorithm: Algorithm) -> Iterator[None]:
    """Only this exception gives a plain message and a failing exit code."""
    try:
        yield
    except LandlearnError as error:
        raise QgsProcessingException(translated(str(error), algorithm)) from None
    except ModuleNotFoundError as error:
        if remedy := advice(error.name):
            raise QgsProcessingException(remedy) from None
        raise
    except MemoryError:
        raise QgsProcessingException(
            "The computer ran out of memory. Use fewer samples, trees or THREADS."
        ) from None
