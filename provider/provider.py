"""Landlearn's entry in the Processing toolbox."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..algorithms import ALGORITHMS
from ..algorithms.framework.algorithm import ICONS
from ..core.runtime.options import RASTER_EXTENSIONS
from .settings import add_settings, remove_settings


class LandlearnProvider(QgsProcessingProvider):
    """It loads without scikit-learn: the core is imported only when an algorithm runs."""

    def id(self) -> str:
        return "landlearn"

    def name(self) -> str:
        return "Landlearn"

    def svgIconPath(self) -> str:
        return str(ICONS / "landlearn.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def load(self) -> bool:
        add_settings(self)
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        remove_settings()

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return list(RASTER_EXTENSIONS)

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        return [("GTiff", extension) for extension in RASTER_EXTENSIONS]
