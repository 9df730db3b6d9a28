"""One run of an algorithm: its parameters as the core's values, its job and its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
)
from qgis.PyQt.QtCore import QCoreApplication

from ...core.features.recipe import FeatureRecipe
from ...core.features.stack import Entry, Stack
from ...core.rasters.grid import Extent
from ...core.rasters.source import Raster
from ...core.runtime.arrays import Array
from ...core.runtime.errors import LandlearnError, listing, without_credentials
from ...core.runtime.job import Job
from ...core.runtime.options import DEFAULT_EXCLUDED
from ...core.runtime.outputs import Outputs
from ...core.samples.footprints import require_mask
from ...core.samples.table import Table
from ...core.scenes.request import Scenes
from ...provider.settings import allows_numba
from . import sinks
from .destinations import Destinations
from .layers import Layers
from .messages import translated
from .styling import Styler
from .values import read_values
from .vectors import crs_of


class Run:
    """`run["NAME"]` is a plain parameter's value, or None if it is unset.

    `warnings` holds those of the run so far, in the core's words.
    """

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        layers: Layers,
        outputs: Outputs,
    ) -> None:
        self._algorithm, self._parameters, self._context = algorithm, parameters, context
        self._layers, self._outputs = layers, outputs
        self._values = read_values(algorithm, parameters, context)
        self.warnings: list[str] = []
        self.job = job_for(algorithm, feedback, self.get("THREADS") or 0, self.warnings.append)
        self._log_settings()
        # 'Classify image' would open its mask only after training.
        require_mask("MASK" in layers.rasters | layers.vectors, bool(self.get("INVERT_MASK")))
        self.destinations = Destinations(algorithm, parameters, context, outputs, layers.sources)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def get(self, name: str) -> Any:
        """The value of a parameter that not every algorithm has."""
        return self._values.get(name)

    def options(self, *names: str) -> dict[str, Any]:
        """Keyword arguments for the core, which spells in lower case those that are set."""
        return {name.lower(): self.get(name) for name in names if self.get(name) is not None}

    def has_result(self, name: str) -> bool:
        """Whether the algorithm declares this result."""
        return self._algorithm.outputDefinition(name) is not None

    def is_requested(self, name: str) -> bool:
        """Whether an optional output was asked for."""
        return bool(self._parameters.get(name))

    def raster(self, name: str) -> Raster | None:
        return next(iter(self._rasters(name)), None)

    def _rasters(self, name: str) -> list[Raster]:
        detect_fill = self.get("DETECT_FILL") is not False
        return [replace(own, detect_fill=detect_fill) for own in self._layers.rasters.get(name, [])]

    def scenes(self) -> Scenes | None:
        """SCENES, with what is asked of them."""
        settings = self.options("START", "END", "BANDS", "STATISTICS", "TARGET_DAY")
        if not (paths := self._rasters("SCENES")):
            if settings or self._rasters("CLOUD_MASKS") or self.get("PERIOD") not in (None, "all"):
                named = [*settings, "cloud_masks" if self._rasters("CLOUD_MASKS") else "period"]
                raise LandlearnError(
                    f"`{named[0]}` applies to `scenes`, but there are none. Give the dated images "
                    "in `scenes` instead of `rasters`, or unset it."
                )
            return None
        settings |= self.options("CLOUD_BUFFER", "PERIOD", "FILL_GAPS")
        return Scenes(paths, cloud_masks=self._rasters("CLOUD_MASKS"), **settings)

    def other_stack(self, name: str) -> Stack:
        """The features of a second list of rasters, on their own grid."""
        rasters, options = self._rasters(name), self.options("ALLOW_PREDICTIONS", "READ_PRODUCTS")
        stack = self.job.without_progress().call(lambda: Stack(rasters, **options))
        self._outputs.protect(stack.files)
        return stack

    def stack(self, recipe: FeatureRecipe | None = None, *, derive: bool = False) -> Stack:
        """The features of RASTERS and SCENES, on GRID, less EXCLUDE_BANDS, and perhaps DERIVE."""
        entries: list[Entry] = [*self._rasters("RASTERS")]
        if self._algorithm.parameterDefinition("SCENES"):
            entries += filter(None, [self.scenes()])
            if not entries:
                raise LandlearnError("No imagery was given. Choose `rasters`, `scenes` or both.")
        excluded = self._values.get("EXCLUDE_BANDS")
        arguments = entries, self.raster("GRID"), excluded, self.get("CATEGORICAL")
        options = self.options("ALLOW_PREDICTIONS", "READ_PRODUCTS")
        options |= self.options("DERIVE", "BAND_ROLES") if derive else {}
        stack = self.job.without_progress().call(
            lambda: Stack(*arguments, recipe=recipe, **options)
        )
        self._outputs.protect(stack.files)
        return stack

    def table(self, name: str, with_geometry: bool = True) -> Table | None:
        vector = self._layers.vectors.get(name)
        return vector.table(self.job, with_geometry) if vector else None

    def required_table(self, name: str, with_geometry: bool = True) -> Table:
        return self._layers.vectors[name].table(self.job, with_geometry)

    def input_features(
        self, name: str, table: Table, rows: Array | None = None, added: Sequence[str] = ()
    ) -> sinks.Features:
        """The features of an input that was read as `table`: these `rows`, with `added` columns."""
        rows = np.arange(len(table)) if rows is None else rows
        if table.is_sheet:
            return sinks.Features.of(self.job.without_progress().call(table.typed).take(rows))
        return sinks.Features.copied(self._layers.vectors[name], table, rows, added)

    def mask(self) -> dict[str, Any]:
        """MASK and INVERT_MASK, as keyword arguments for the core."""
        return {"mask": self.raster("MASK") or self.table("MASK"), **self.options("INVERT_MASK")}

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
        features = sinks.Features.of(layer) if isinstance(layer, Table) else layer
        self.destinations.write(name, features, style, self.job.part(0.9, 1))

    def worded(self, message: str) -> str:
        """A message of the core as the log shows it."""
        return _worded(message, self._algorithm)

    def _log_settings(self) -> None:
        """QGIS ignores a misspelt parameter without a word."""
        known = [definition.name() for definition in self._algorithm.parameterDefinitions()]
        if unknown := [name for name in self._parameters if name not in known]:
            self.job.warn(
                f"Ignored, as there is no such parameter: {listing(unknown)}. "
                f"There are: {listing(known, 50)}."
            )
        values = {name: value for name, value in self._values.items() if value is not None}
        if values.get("EXCLUDE_BANDS") == DEFAULT_EXCLUDED:
            values["EXCLUDE_BANDS"] = "(default)"
        settings = (f"{name}={value}" for name, value in values.items())
        self.job.info(f"Settings in force: {', '.join(settings)}")


def job_for(
    algorithm: QgsProcessingAlgorithm,
    feedback: QgsProcessingFeedback,
    threads: int,
    on_warning: Callable[[str], None] = lambda message: None,
) -> Job:
    """A job tied to QGIS's log, Cancel button and progress bar. Its progress never falls.

    Each message is logged once, though several steps may give it. `on_warning` takes the core's own
    text of each warning.
    """
    is_command_line = QgsApplication.platform() == "qgis_process"
    # Not `feedback.progress()`: in a model or a batch, that starts where the last run ended.
    reached = 0.0

    def on_progress(share: float) -> None:
        nonlocal reached
        reached = max(reached, share)
        feedback.setProgress(100 * reached)

    def is_cancelled() -> bool:
        if is_command_line:
            QCoreApplication.processEvents()  # Ctrl-C arrives as an event
        return bool(feedback.isCanceled())

    @cache
    def info(message: str) -> None:
        feedback.pushInfo(_worded(message, algorithm))

    @cache
    def warn(message: str) -> None:
        on_warning(message)
        feedback.pushWarning(_worded(message, algorithm))

    return Job(threads, info, warn, on_progress, is_cancelled, numba=allows_numba())


def _worded(message: str, algorithm: QgsProcessingAlgorithm) -> str:
    return translated(without_credentials(message), algorithm)
