"""The core's job, tied to QGIS's log, progress bar and Cancel button."""

from __future__ import annotations

from qgis.core import QgsApplication, QgsProcessingAlgorithm, QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication

from ...core.runtime.job import Job
from ...provider.settings import allows_numba
from .messages import translated


def job_for(
    algorithm: QgsProcessingAlgorithm, feedback: QgsProcessingFeedback, threads: int
) -> Job:
    """A job whose progress never falls."""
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

    def info(message: str) -> None:
        feedback.pushInfo(translated(message, algorithm))

    def warn(message: str) -> None:
        feedback.pushWarning(translated(message, algorithm))

    return Job(threads, info, warn, on_progress, is_cancelled, numba=allows_numba())
