"""Styling output layers as QGIS adds them to the project."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import override

from osgeo import gdal, ogr
from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsEditorWidgetSetup,
    QgsFields,
    QgsMapLayer,
    QgsMemoryProviderUtils,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRendererCategory,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtXml import QDomDocument

from ...core.rasters.legend import Legend
from .saved_styles import save_style
from .sinks import writing_errors

type Styler = Callable[[QgsMapLayer], None]
_NO_LABEL = "(no label)"
_SHORT_LEGEND = 20

# QGIS owns a post-processor, but its Python half lives only while Python refers to it.
_post_processors: list[QgsProcessingLayerPostProcessorInterface] = []


class _PostProcessor(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Styler) -> None:
        super().__init__()
        self._style = style

    @override
    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        restyle(layer, self._style)


def restyle(layer: QgsMapLayer, style: Styler) -> None:
    """Give a layer of the project the legend of its new content, at the opacity that it had."""
    opacity = layer.opacity()
    style(layer)
    layer.setOpacity(opacity)
    layer.emitStyleChanged()
    layer.triggerRepaint()
    _show_classes(layer)


def _show_classes(layer: QgsMapLayer) -> None:
    """QGIS collapses a class map's legend, because its file has 256 colours."""
    if layer.project() and isinstance(layer.renderer(), QgsPalettedRasterRenderer):
        node = layer.project().layerTreeRoot().findLayer(layer)
        if node and len(layer.renderer().classes()) <= _SHORT_LEGEND:
            node.setExpanded(True)


def style_on_loading(context: QgsProcessingContext, layer: str, style: Styler) -> None:
    """Have `style` applied if this output is to be loaded."""
    if context.willLoadLayerOnCompletion(layer):
        _post_processors.append(_PostProcessor(style))
        context.layerToLoadOnCompletionDetails(layer).setPostProcessor(_post_processors[-1])


def stack_on_loading(context: QgsProcessingContext, layers: Sequence[str]) -> None:
    """Have the first of these outputs drawn on top. QGIS would order them by their paths."""
    for height, layer in enumerate(reversed(layers)):
        if context.willLoadLayerOnCompletion(layer):
            context.layerToLoadOnCompletionDetails(layer).layerSortKey = height


def load_saved_style(layer: QgsMapLayer) -> None:
    """Apply the .qml beside the layer's file, which Processing passes over."""
    layer.loadDefaultStyle()


def by_class(field: str, legend: Legend, all_labelled: bool = False) -> Styler:
    """A styler that colours features by the labels in `field`, and outlines those without one."""

    def style(layer: QgsVectorLayer) -> None:
        categories = []
        for label, (_, name, colour) in zip(legend.labels.tolist(), legend.classes, strict=True):
            if symbol := QgsSymbol.defaultSymbol(layer.geometryType()):
                symbol.setColor(QColor(colour))
                if hasattr(symbol.symbolLayer(0), "setStrokeStyle"):
                    symbol.symbolLayer(0).setStrokeStyle(Qt.PenStyle.NoPen)
                categories.append(QgsRendererCategory(label, symbol, name))
        if categories:
            categories += [] if all_labelled else [_unlabelled(layer)]
            layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))

    return style


def _unlabelled(layer: QgsVectorLayer) -> QgsRendererCategory:
    """The category for NULL, which QGIS also gives to any value that has no other."""
    symbol = QgsSymbol.defaultSymbol(layer.geometryType())
    symbol.setColor(QColor("#b0b0b0"))
    if layer.geometryType() == Qgis.GeometryType.Polygon:
        symbol.symbolLayer(0).setBrushStyle(Qt.BrushStyle.NoBrush)
        symbol.symbolLayer(0).setStrokeColor(symbol.color())
    return QgsRendererCategory(None, symbol, _NO_LABEL)


class DropDown:
    """A styler that makes a text field's form a list of the classes.

    It stores their codes or, `as_labelled`, their names where the samples were labelled by name.
    The fields `hidden` show in neither the form nor the attribute table, and the field `title`
    names the features in lists. It can be saved with a file, for when that is opened later.
    """

    def __init__(
        self,
        field: str,
        legend: Legend,
        as_labelled: bool = False,
        hidden: Sequence[str] = (),
        title: str = "",
    ) -> None:
        self.field, self._hidden = field, hidden
        # QGIS would take the first text field, which is the label, and list each point as NULL.
        self._title = f'"{title}"' if title else "$id"
        stored = legend.labels if as_labelled else legend.codes
        self._names = dict(zip(map(str, stored), legend.field_names, strict=True))
        # QGIS's own stand-in for NULL, without which a label could not be taken back.
        empty = {_NO_LABEL: "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"}
        self._config = {"map": [empty, *({name: code} for code, name in self._names.items())]}

    def __call__(self, layer: QgsVectorLayer) -> None:
        setup = QgsEditorWidgetSetup("ValueMap", self._config)
        layer.setEditorWidgetSetup(layer.fields().lookupField(self.field), setup)
        layer.setDisplayExpression(self._title)
        table = layer.attributeTableConfig()
        table.update(layer.fields())
        for place, column in enumerate(table.columns()):
            if column.name in self._hidden:
                table.setColumnHidden(place, True)
                index = layer.fields().lookupField(column.name)
                layer.setEditorWidgetSetup(index, QgsEditorWidgetSetup("Hidden", {}))
        layer.setAttributeTableConfig(table)

    def save_in_package(self, draft: Path, where: str, qml: str = "") -> None:
        """Give a GeoPackage's only layer a domain, which keeps the names, and any style `qml`."""
        # Domains belong to the whole package, where another sample may have another legend.
        name = f"classes_{zlib.crc32(ascii(self._names).encode()):08x}"
        with (
            writing_errors(where),
            gdal.OpenEx(str(draft), gdal.OF_VECTOR | gdal.OF_UPDATE) as dataset,
        ):
            kind = ogr.OFTString, ogr.OFSTNone
            dataset.AddFieldDomain(ogr.CreateCodedFieldDomain(name, "", *kind, self._names))
            layer, field = dataset.GetLayer(0), ogr.FieldDefn(self.field, ogr.OFTString)
            field.SetDomainName(name)
            index = layer.GetLayerDefn().GetFieldIndex(self.field)
            layer.AlterFieldDefn(index, field, ogr.ALTER_DOMAIN_FLAG)
            if qml:
                save_style(dataset, layer, qml)

    def qml(self, fields: QgsFields) -> str:
        """A style file that sets the form and the attribute table, and nothing else."""
        layer, document = QgsMemoryProviderUtils.createMemoryLayer("", fields), QDomDocument()
        self(layer)
        kinds = QgsMapLayer.StyleCategory
        saved = kinds.LayerConfiguration | kinds.Fields | kinds.Forms | kinds.AttributeTable
        layer.exportNamedStyle(document, categories=saved)
        return str(document.toString())
