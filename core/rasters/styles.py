"""QGIS style files (.qml) for output rasters."""

from __future__ import annotations

from collections.abc import Sequence

from jinja2 import Environment

from ..samples.legend import Legend

VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")

_TEMPLATES = Environment(autoescape=True, trim_blocks=True, keep_trailing_newline=True)
_PAGE = """<qgis version="3.40.0" styleCategories="Symbology">
<pipe>
%s
</pipe>
</qgis>
"""
_CLASSES = """<rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
<colorPalette>
{% for entry in classes %}
<paletteEntry value="{{ entry.code }}" color="{{ entry.colour }}" label="{{ entry.name }}" \
alpha="255"/>
{% endfor %}
</colorPalette>
</rasterrenderer>"""
_RAMP = """<rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" \
classificationMin="{{ low }}" classificationMax="{{ high }}">
<rastershader>
<colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0" \
minimumValue="{{ low }}" maximumValue="{{ high }}">
{% for colour in colours %}
{% set value = low + (high - low) * loop.index0 / (loop.length - 1) %}
<item value="{{ value }}" color="{{ colour }}" label="{{ '%.4g' % value }}" alpha="255"/>
{% endfor %}
<rampLegendSettings useContinuousLegend="1" orientation="1" direction="0" suffix="{{ unit }}"/>
</colorrampshader>
</rastershader>
</rasterrenderer>"""


def class_style(legend: Legend) -> str:
    """One named colour a class."""
    return _TEMPLATES.from_string(_PAGE % _CLASSES).render(classes=legend.classes)


def ramp_style(low: float, high: float, unit: str = "", colours: Sequence[str] = VIRIDIS) -> str:
    """The first band as a gradient from `low` to `high`."""
    template = _TEMPLATES.from_string(_PAGE % _RAMP)
    return template.render(low=float(low), high=float(high), unit=unit, colours=colours)
