"""Landlearn's entry in the Processing toolbox."""

from typing import override

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..algorithms import ALGORITHMS
from ..algorithms.framework.algorithm import ICONS
from ..core.runtime.options import RASTER_EXTENSIONS
from .settings import add_settings, remove_settings


class LandlearnProvider(QgsProcessingProvider):
    """It loads without scikit-learn: the core is imported only when an algorithm runs."""

    @override
    def id(self) -> str:
        return "landlearn"

    @override
    def name(self) -> str:
        return "Landlearn"

    @override
    def svgIconPath(self) -> str:
        return str(ICONS / "landlearn.svg")

    @override
    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    @override
    def load(self) -> bool:
        add_settings(self)
        self.refreshAlgorithms()
        return True

    @override
    def unload(self) -> None:
        remove_settings()

    @override
    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())

    @override
    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return list(RASTER_EXTENSIONS)

    @override
    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        return [("GTiff", extension) for extension in RASTER_EXTENSIONS]
