"""Styling output layers as QGIS adds them to the project."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRendererCategory,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor

from ...core.samples.legend import Legend

Styler = Callable[[QgsMapLayer], None]

# QGIS owns a post-processor, but its Python half lives only while Python refers to it.
_alive: list[QgsProcessingLayerPostProcessorInterface] = []


class _PostProcessor(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Styler) -> None:
        super().__init__()
        self._style = style

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        self._style(layer)
        layer.triggerRepaint()


def style_on_loading(context: QgsProcessingContext, layer: str, style: Styler) -> None:
    """Have `style` applied if this output is to be loaded."""
    if context.willLoadLayerOnCompletion(layer):
        _alive.append(_PostProcessor(style))
        context.layerToLoadOnCompletionDetails(layer).setPostProcessor(_alive[-1])


def load_saved_style(layer: QgsMapLayer) -> None:
    """Apply the .qml beside the layer's file, which Processing passes over."""
    layer.loadDefaultStyle()


def by_class(field: str, legend: Legend) -> Styler:
    """A styler that colours features by the labels in `field`."""

    def style(layer: QgsVectorLayer) -> None:
        categories = []
        for label, (_, name, colour) in zip(legend.labels.tolist(), legend.classes, strict=True):
            if symbol := QgsSymbol.defaultSymbol(layer.geometryType()):
                symbol.setColor(QColor(colour))
                if hasattr(symbol.symbolLayer(0), "setStrokeStyle"):
                    symbol.symbolLayer(0).setStrokeStyle(Qt.PenStyle.NoPen)
                categories.append(QgsRendererCategory(label, symbol, name))
        if categories:
            layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))

    return style
