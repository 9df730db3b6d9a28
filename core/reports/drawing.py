"""The figures, axes and marks that all charts are made of, drawn with matplotlib.

Sizes are in CSS pixels, and layouts are fixed because automatic ones draw twice. matplotlib is slow
to import, so only drawing a chart imports it. Styles are given explicitly, as the defaults are the
user's. Legends are HTML, which wraps any number of long names.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..runtime.arrays import Array
from .formats import decimals_for, number, percent, shortened
from .page import Block
from .tables import Cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 904
INK, SOFT, RULE, BLUE, ORANGE = "#1c2630", "#566370", "#dde3e8", "#175c96", "#b8500f"
LETTER_WIDTH = 7.8
BOLD: dict[str, Any] = {"size": 12, "weight": "bold"}
_TICKS: dict[str, Any] = {
    **dict.fromkeys(("left", "right", "top", "bottom", "labelright", "labeltop", "gridOn"), False),
    **{"labelleft": True, "labelbottom": True, "colors": SOFT, "labelsize": 12, "pad": 4},
    **{"direction": "out", "length": 4, "width": 1},
    **{"grid_color": RULE, "grid_linewidth": 1, "grid_linestyle": "-"},
}
MARKERS = {"circle": ("o", 6), "triangle": ("^", 7), "square": ("s", 5.4), "diamond": ("D", 5.6)}
DASHES = {"solid": "-", "dashed": (0, (3.5, 1.5)), "dotted": (0, (1, 1.5))}
_MOST_TICKS = 30


def new_figure(height: float) -> Figure:
    """A transparent figure as wide as the page's column."""
    from matplotlib.figure import Figure

    return Figure((WIDTH / 72, height / 72), dpi=72, frameon=False, layout="none")  # type: ignore[arg-type]


def figure_block(
    figure: Figure, title: str, caption: str = "", legend: Sequence[tuple[Cell, str]] = ()
) -> Block:
    """The figure as a block. Each legend entry has a symbol: a key of `MARKERS` or `DASHES`."""
    from .svg import inline_svg

    svg = inline_svg(figure, title)
    return Block("chart", {"title": title, "caption": caption, "svg": svg, "legend": legend})


def add_axes(
    figure: Figure, left: float, top: float, width: float, height: float, is_framed: bool = False
) -> Axes:
    """Axes without tick marks or grid."""
    box = np.array([left, figure.bbox.height - top - height, width, height])
    axes = figure.add_axes(tuple(box / np.tile(figure.bbox.size, 2)), axisbelow=True)
    axes.set_title("", y=1)  # A title with a position spares measuring every label.
    axes.patch.set_visible(False)
    for spine in axes.spines.values():
        spine.set(visible=is_framed, color=RULE if is_framed else SOFT, linewidth=1)
    axes.minorticks_off()
    axes.tick_params(**_TICKS)
    return axes


def set_titles(axes: Axes, x: str, y: str = "", gap: float = 58) -> None:
    axes.set_xlabel(x, color=SOFT, **BOLD)
    axes.set_ylabel(y, color=SOFT, **BOLD)
    axes.xaxis.set_label_coords(0.5, -32 / axes.bbox.height)
    axes.yaxis.set_label_coords(-gap / axes.bbox.width, 0.5)


def set_scale(
    axes: Axes,
    name: Literal["x", "y"],
    values: Array,
    *,
    bins: int = 6,
    margin: float | None = None,
    is_share: bool = False,
    grid: bool = True,
) -> None:
    """Span the values with round ticks. The limits are ticks, unless there is a `margin`."""
    from matplotlib.ticker import MaxNLocator

    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0, 0)
    if high - low <= 1e-9 * abs(high):
        low, high = np.array([low, high]) + np.array([-1, 1]) * max(0.01, 1e-6 * abs(high))
    ticks = np.asarray(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high))
    if margin is None:
        ticks = ticks[(ticks > -1e-9) & (ticks < 1 + 1e-9)] if is_share else ticks
        low, high = ticks[0], ticks[-1]
    else:
        low, high = low - margin * (high - low), high + margin * (high - low)
        ticks = ticks[(ticks >= low) & (ticks <= high)]
    axes.set(**{f"{name}lim": (low, high)})
    axes.tick_params(name, gridOn=grid)
    getattr(axes, f"{name}axis").set_ticks(ticks, tick_labels(ticks, is_share))


def tick_labels(ticks: Array, is_share: bool = False) -> list[str]:
    """Texts with enough digits to tell the ticks apart."""
    if is_share:
        decimals = next((d for d in range(4) if np.allclose(ticks, ticks.round(d + 2), 0, 1e-9)), 4)
        return [percent(tick, decimals) for tick in ticks]
    texts = [number(tick) for tick in ticks]
    if len(set(texts)) == len(texts):
        return texts
    return [number(tick, max(decimals_for(np.diff(ticks).min()) - 2, 0)) for tick in ticks]


def name_ticks(names: Sequence[str], most: int = _MOST_TICKS) -> tuple[range, list[str]]:
    """The positions and labels of as many names as fit along an axis."""
    positions = range(0, len(names), math.ceil(len(names) / most))
    return positions, [shortened(names[at], 21) for at in positions]


def slanted(labels: Sequence[str]) -> tuple[float, dict[str, Any]]:
    """The height that slanted tick labels need, and their style."""
    style = {"rotation": 50, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    return 24 + 5.4 * max(map(len, labels)), style


def draw_line(axes: Axes, x: Any, y: Any, colour: str, **style: Any) -> None:
    style = {"linewidth": 2, "linestyle": "-", "marker": "", "solid_capstyle": "butt", **style}
    axes.plot(x, y, color=colour, **style)


def draw_points(axes: Axes, x: Any, y: Any, colour: Any, size: float = 6, **style: Any) -> None:
    plain = {"linestyle": "", "marker": "o", "mfc": colour, "mew": 0, "markersize": size}
    draw_line(axes, x, y, INK, **plain | style)
