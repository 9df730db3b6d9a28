"""Load the example and show Landlearn in the toolbox. `make qgis` runs this inside QGIS."""

from pathlib import Path

from qgis.core import (
    QgsContrastEnhancement,
    QgsMultiBandColorRenderer,
    QgsProject,
    QgsRasterLayer,
    QgsRasterMinMaxOrigin,
    QgsVectorLayer,
)
from qgis.gui import QgsProcessingToolboxTreeView
from qgis.PyQt.QtWidgets import QDockWidget
from qgis.utils import iface

import landlearn

EXAMPLE = Path(landlearn.__file__).resolve().parent / "examples" / "virginia"


def load_example() -> None:
    """The scene in true colour, under its training polygons."""
    image = QgsRasterLayer(str(EXAMPLE / "sentinel2.tif"), "sentinel2")
    image.setRenderer(QgsMultiBandColorRenderer(image.dataProvider(), 3, 2, 1))
    image.setContrastEnhancement(
        QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum,
        QgsRasterMinMaxOrigin.Limits.CumulativeCut,
    )
    project = QgsProject.instance()
    project.addMapLayer(image)
    project.addMapLayer(QgsVectorLayer(str(EXAMPLE / "training.geojson"), "training"))
    project.setDirty(False)


def show_toolbox() -> None:
    """The toolbox, open at Landlearn."""
    toolbox = iface.mainWindow().findChild(QDockWidget, "ProcessingToolbox")
    toolbox.setUserVisible(True)
    tree = toolbox.findChild(QgsProcessingToolboxTreeView)
    for row in range(tree.model().rowCount()):
        index = tree.model().index(row, 0)
        if index.data() == "Landlearn":
            tree.expandRecursively(index)
            tree.scrollTo(index, tree.ScrollHint.PositionAtTop)


load_example()
show_toolbox()
