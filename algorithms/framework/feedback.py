"""The core's job, tied to QGIS's log, progress bar and Cancel button."""

from __future__ import annotations

from qgis.core import QgsApplication, QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication

from ...core.job import Job
from ...provider.settings import allows_numba


def job_for(feedback: QgsProcessingFeedback, threads: int) -> Job:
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

    info, warn = feedback.pushInfo, feedback.pushWarning
    return Job(threads, info, warn, on_progress, is_cancelled, numba=allows_numba())
