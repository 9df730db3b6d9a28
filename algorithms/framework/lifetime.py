"""Ending the runs before the plugin is unloaded.

QGIS then deletes the provider, to which every copy of an algorithm points, and forgets the
plugin's modules, so that a run would import a second copy of each.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

from qgis.core import QgsProcessingAlgorithm, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QCoreApplication, QEventLoop

UNLOADED = "The Landlearn plugin was unloaded. Enable it, and open the algorithm again."
_POLL_SECONDS = 0.02
_usable: WeakSet[QgsProcessingAlgorithm] = WeakSet()
_runs: list[tuple[int, QgsProcessingFeedback]] = []
_lock = threading.Lock()


def register(algorithm: QgsProcessingAlgorithm) -> None:
    """Let this copy of an algorithm run until the plugin is unloaded."""
    with _lock:
        _usable.add(algorithm)


def is_usable(algorithm: QgsProcessingAlgorithm) -> bool:
    """False for a copy that a dialog, a model or a waiting task has kept past the unloading."""
    return algorithm in _usable


@contextmanager
def running(algorithm: QgsProcessingAlgorithm, feedback: QgsProcessingFeedback) -> Iterator[None]:
    """A step of a run, which `end_runs` cancels and waits for."""
    run = threading.get_ident(), feedback
    with _lock:
        if not is_usable(algorithm):
            raise QgsProcessingException(UNLOADED)
        _runs.append(run)
    try:
        yield
    finally:
        with _lock:
            _runs.remove(run)


def end_runs(provider: object) -> None:
    """Cancel the provider's runs, wait for them, and part its algorithms from it."""
    with _lock:
        own = [each for each in _usable if not sip.isdeleted(each) and each.provider() is provider]
        _usable.difference_update(own)
        runs = list(_runs)
    for _, feedback in runs:
        feedback.cancel()
    # A run on this thread is further up the stack, and ends only after the unloading.
    others = [run for run in runs if run[0] != threading.get_ident()]
    while others:
        time.sleep(_POLL_SECONDS)
        others = [run for run in others if run in _runs]
        # A run that is replacing its files needs this thread to close and reopen their layers.
        QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    for algorithm in own:
        if not sip.isdeleted(algorithm):
            algorithm.setProvider(None)
