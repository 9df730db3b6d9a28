"""QGIS styles for rasters of features: a ramp, or three bands as red, green and blue."""

from collections.abc import Sequence

from .writer import ramp_style

_COLOURS = "red", "green", "blue"


def feature_ramp_style(low: float, high: float) -> str:
    """Without a document type, one Float32 band with a ramp is taken for a regressor's map."""
    return f"<!DOCTYPE qgis>\n{ramp_style(low, high)}"


def colour_style(numbers: Sequence[int], ends: Sequence[Sequence[float]]) -> str:
    """The bands with these numbers, each stretched between its two `ends`."""
    bands = " ".join(f'{own}Band="{n}"' for own, n in zip(_COLOURS, numbers, strict=True))
    stretches = "".join(
        f"<{colour}ContrastEnhancement><minValue>{low}</minValue><maxValue>{high}</maxValue>"
        f"<algorithm>StretchToMinimumMaximum</algorithm></{colour}ContrastEnhancement>\n"
        for colour, (low, high) in zip(_COLOURS, ends, strict=True)
    )
    return (
        '<qgis version="3.40.0" styleCategories="Symbology">\n<pipe>\n'
        f'<rasterrenderer type="multibandcolor" {bands} opacity="1" alphaBand="-1">\n'
        f"{stretches}</rasterrenderer>\n</pipe>\n</qgis>\n"
    )
