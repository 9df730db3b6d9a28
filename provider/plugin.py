"""The object through which QGIS starts and stops the plugin."""

from qgis.core import QgsApplication

from ..algorithms.framework.lifetime import end_runs
from .provider import LandlearnProvider


class LandlearnPlugin:
    """Adds the provider to the Processing registry, in the desktop and in `qgis_process`."""

    def __init__(self) -> None:
        self._provider: LandlearnProvider | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = LandlearnProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self._provider is not None:
            end_runs(self._provider)
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._provider = None
