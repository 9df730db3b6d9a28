"""The charts, drawn with matplotlib.

Sizes are in CSS pixels, and layouts are fixed because automatic ones draw twice. matplotlib is slow
to import, so only drawing a chart imports it. Styles are given explicitly, as the defaults are the
user's. Legends are HTML, which wraps any number of long names.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .formats import decimals_for, number, percent, shortened
from .page import Block
from .tables import Cell, diverging_colours

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTH = 904
_INK, _SOFT, _RULE, _BLUE, _ORANGE = "#1c2630", "#566370", "#dde3e8", "#175c96", "#b8500f"
_LETTER_WIDTH = 7.8
_BOLD: dict[str, Any] = {"size": 12, "weight": "bold"}
_TICKS: dict[str, Any] = {
    **dict.fromkeys(("left", "right", "top", "bottom", "labelright", "labeltop", "gridOn"), False),
    **{"labelleft": True, "labelbottom": True, "colors": _SOFT, "labelsize": 12, "pad": 4},
    **{"direction": "out", "length": 4, "width": 1},
    **{"grid_color": _RULE, "grid_linewidth": 1, "grid_linestyle": "-"},
}
_MARKERS = {"circle": ("o", 6), "triangle": ("^", 7), "square": ("s", 5.4), "diamond": ("D", 5.6)}
_DASHES = {"solid": "-", "dashed": (0, (3.5, 1.5)), "dotted": (0, (1, 1.5))}
_MOST_DOTS = 40
_MOST_WHISKERS = 100
_MOST_TICKS = 30
_LOG_RATIO = 25


class Series(NamedTuple):
    """The title of an axis and the values along it. Shares are printed as percentages."""

    title: str
    values: Array
    is_share: bool = False


class TreeNode(NamedTuple):
    """A node of a decision tree. A split has a `test` of the feature that its label names."""

    label: Cell
    test: str = ""
    children: Sequence[TreeNode] = ()
    is_truncated: bool = False


def _new_figure(height: float) -> Figure:
    """A transparent figure as wide as the page's column."""
    from matplotlib.figure import Figure

    return Figure((_WIDTH / 72, height / 72), dpi=72, frameon=False, layout="none")  # type: ignore[arg-type]


def _chart(
    figure: Figure, title: str, caption: str = "", legend: Sequence[tuple[Cell, str]] = ()
) -> Block:
    """The figure as a block. Each legend entry has a symbol: a key of `_MARKERS` or `_DASHES`."""
    from .svg import inline_svg

    svg = inline_svg(figure, title)
    return Block("chart", {"title": title, "caption": caption, "svg": svg, "legend": legend})


def _add_axes(
    figure: Figure, left: float, top: float, width: float, height: float, is_framed: bool = False
) -> Axes:
    """Axes without tick marks or grid."""
    box = np.array([left, figure.bbox.height - top - height, width, height])
    axes = figure.add_axes(tuple(box / np.tile(figure.bbox.size, 2)), axisbelow=True)
    axes.set_title("", y=1)  # A title with a position spares measuring every label.
    axes.patch.set_visible(False)
    for spine in axes.spines.values():
        spine.set(visible=is_framed, color=_RULE if is_framed else _SOFT, linewidth=1)
    axes.minorticks_off()
    axes.tick_params(**_TICKS)
    return axes


def _titles(axes: Axes, x: str, y: str = "", gap: float = 58) -> None:
    axes.set_xlabel(x, color=_SOFT, **_BOLD)
    axes.set_ylabel(y, color=_SOFT, **_BOLD)
    axes.xaxis.set_label_coords(0.5, -32 / axes.bbox.height)
    axes.yaxis.set_label_coords(-gap / axes.bbox.width, 0.5)


def _scale(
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
    getattr(axes, f"{name}axis").set_ticks(ticks, _tick_labels(ticks, is_share))


def _tick_labels(ticks: Array, is_share: bool = False) -> list[str]:
    """Texts with enough digits to tell the ticks apart."""
    if is_share:
        decimals = next((d for d in range(4) if np.allclose(ticks, ticks.round(d + 2), 0, 1e-9)), 4)
        return [percent(tick, decimals) for tick in ticks]
    texts = [number(tick) for tick in ticks]
    if len(set(texts)) == len(texts):
        return texts
    return [number(tick, max(decimals_for(np.diff(ticks).min()) - 2, 0)) for tick in ticks]


def _name_ticks(names: Sequence[str], most: int = _MOST_TICKS) -> tuple[range, list[str]]:
    """The positions and labels of as many names as fit along an axis."""
    positions = range(0, len(names), math.ceil(len(names) / most))
    return positions, [shortened(names[at], 21) for at in positions]


def _slanted(labels: Sequence[str]) -> tuple[float, dict[str, Any]]:
    """The height that slanted tick labels need, and their style."""
    style = {"rotation": 50, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    return 24 + 5.4 * max(map(len, labels)), style


def _line(axes: Axes, x: Any, y: Any, colour: str, **style: Any) -> None:
    style = {"linewidth": 2, "linestyle": "-", "marker": "", "solid_capstyle": "butt", **style}
    axes.plot(x, y, color=colour, **style)


def _points(axes: Axes, x: Any, y: Any, colour: Any, size: float = 6, **style: Any) -> None:
    plain = {"linestyle": "", "marker": "o", "mfc": colour, "mew": 0, "markersize": size}
    _line(axes, x, y, _INK, **plain | style)


def line_chart(
    title: str,
    x: Series,
    y: Series,
    annotation: tuple[int, str],
    *,
    band: tuple[Array, Array] | None = None,
    is_search: bool = False,
    caption: str = "",
) -> Block:
    """A line along a rising `x`, with a text at one index and perhaps a band around it.

    The `x` of a search is ticked at the values tried, on a logarithmic scale if they range widely.
    """
    axes = _add_axes(figure := _new_figure(336), 80, 30, 810, 252)
    is_log = is_search and 0 < _LOG_RATIO * x.values[0] <= x.values[-1]
    xs = np.log(x.values) if is_log else x.values
    axes.spines["bottom"].set_visible(True)
    axes.tick_params(bottom=True)
    _titles(axes, f"{x.title} (logarithmic scale)" if is_log else x.title, y.title)
    _scale(axes, "y", np.hstack([y.values, *(band or ())]), is_share=y.is_share)
    _scale(axes, "x", xs, bins=8, margin=0.02, grid=False)
    if is_search or len(xs) <= 10:
        ticked, gap = [0], np.ptp(xs) / 23
        for at in range(1, len(xs)):
            if at == len(xs) - 1 or min(xs[at] - xs[ticked[-1]], xs[-1] - xs[at]) >= gap:
                ticked.append(at)
        axes.set_xticks(xs[ticked], _tick_labels(x.values[ticked]))
    if band:
        axes.fill_between(xs, *band, color=_BLUE, alpha=0.16, linewidth=0)
    _line(axes, xs, y.values, _BLUE)
    if len(xs) <= _MOST_DOTS:
        _points(axes, xs, y.values, _BLUE)
    at, text = annotation
    above = axes.get_xaxis_transform()
    _line(
        axes, [xs[at]] * 2, [0, 1.03], _ORANGE, linewidth=1, linestyle=(0, (4, 3)), transform=above
    )
    _points(axes, xs[at], y.values[at], _ORANGE, 11, mec="white", mew=1.5)
    across, half = axes.transData.transform((xs[at], 0))[0], _LETTER_WIDTH * len(text) / 2
    side = "right" if across + half > _WIDTH else "left" if across < half else "center"
    axes.text(xs[at], 1.055, text, transform=above, ha=side, color=_ORANGE, **_BOLD)
    return _chart(figure, title, caption)


def prediction_error_chart(observed: Array, predicted: Array, target: str, caption: str) -> Block:
    """Observed against predicted values, with the same scale on both axes."""
    axes = _add_axes(figure := _new_figure(506), 240, 12, 440, 440)
    _titles(axes, f"Predicted {shortened(target, 55)}", f"Observed {shortened(target, 55)}", 66)
    for name in "x", "y":
        _scale(axes, name, np.r_[observed, predicted], bins=8)
    alpha = round(255 * np.clip(10 / np.sqrt(len(observed)), 0.2, 0.8))
    _points(axes, predicted, observed, f"{_BLUE}{alpha:02x}", 5.2)
    _line(axes, axes.get_xlim(), axes.get_ylim(), _ORANGE, linewidth=1, linestyle=(0, (4, 3)))
    return _chart(figure, "Observed against predicted", caption)


def area_chart(
    names: Sequence[str], mapped: Array, area: Array, low: Array, high: Array, caption: str
) -> Block:
    """Two bars a class, with the confidence interval on the estimated area."""
    rows, height = np.arange(len(names)), 34 * len(names)
    axes = _add_axes(figure := _new_figure(height + 56), 210, 4, 660, height)
    _titles(axes, "Area (hectares)")
    _scale(axes, "x", np.r_[0, mapped, np.fmax(area, high)], bins=7)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks(rows, [shortened(name, 28) for name in names])
    legend = Cell("Mapped", "#b4bfc9"), Cell("Estimated", "#5b9bd0")
    for cell, values, offset in zip(legend, (mapped, area), (-0.18, 0.18), strict=True):
        axes.hlines(rows + offset, 0, values, cell.colour, "solid", linewidth=11.5)
    ends = np.c_[low, high, np.full(len(low), np.nan)][low < high].ravel()
    whiskers = {"linewidth": 1.4, "marker": "|", "markersize": 8, "mew": 1.4, "mec": _INK}
    _line(axes, ends, rows[low < high].repeat(3) + 0.18, _INK, **whiskers)
    return _chart(figure, "Mapped against estimated area", caption, [(c, "square") for c in legend])


def scatter_chart(
    title: str,
    coordinates: Sequence[Series],
    y: Array,
    classes: Sequence[Cell],
    ringed: Array,
    caption: str,
    has_ticks: bool = True,
) -> Block:
    """Points of the class indices `y` along two axes, or along one with a strip for each class."""
    is_strips = len(coordinates) == 1
    left, height = (160, min(44 * len(classes), 640)) if is_strips else (70, 460)
    axes = _add_axes(
        figure := _new_figure(height + 62), left, 10, 890 - left, height, is_framed=True
    )
    _titles(axes, coordinates[0].title, "" if is_strips else coordinates[1].title, gap=50)
    xy = np.column_stack([coordinates[0].values, coordinates[-1].values])
    _scale(axes, "x", xy[:, 0], bins=10, margin=0.02)
    if is_strips:
        # Multiples of the golden ratio jitter the points evenly, and the same way each time.
        xy[:, 1] = y + 0.6 * (np.arange(len(y)) * 0.618034 % 1 - 0.5)
        axes.set_ylim(len(classes) - 0.5, -0.5)
        axes.set_yticks(*_name_ticks([cell.text for cell in classes], 45))
    else:
        _scale(axes, "y", xy[:, 1], bins=7, margin=0.035)
    if not has_ticks:
        axes.set(xticks=[], yticks=[])
    symbols = [[*_MARKERS][at % 4 if len(classes) > 6 else 0] for at in range(len(classes))]
    # Large classes go underneath, where they cannot hide small ones.
    for at in np.argsort(-np.bincount(y), kind="stable").tolist():
        (marker, size), cell = _MARKERS[symbols[at]], classes[at]
        edge = {"mec": f"{_INK}4d", "mew": 0.5, "marker": marker}
        _points(
            axes, xy[y == at, 0], xy[y == at, 1], f"{cell.colour}cc", size, gid=cell.text, **edge
        )
    _points(axes, xy[ringed, 0], xy[ringed, 1], "none", 11, mec=_INK, mew=1)
    if is_strips:
        return _chart(figure, title, caption)
    _label_classes(axes, axes.transData.transform(xy), y, classes)
    return _chart(figure, title, caption, list(zip(classes, symbols, strict=True)))


def _label_classes(axes: Axes, xy: Array, y: Array, classes: Sequence[Cell]) -> None:
    """Write each class's name above its medoid, unless it would overlap another name."""
    box, placed = axes.bbox, np.empty((0, 3))
    for index in np.unique(y):
        own, text = xy[y == index], shortened(classes[index].text, 25)
        across, up = own[np.abs(own[:, None] - own).sum(axis=(1, 2)).argmin()]
        half = _LETTER_WIDTH * len(text) / 2 + 3
        across, up = np.clip(across, box.x0 + half, box.x1 - half), min(up + 10, box.y1 - 14)
        gaps = np.abs(placed[:, :2] - (across, up))
        if ((gaps[:, 0] > placed[:, 2] + half) | (gaps[:, 1] > 15)).all():
            placed = np.vstack([placed, (across, up, half)])
            axes.text(across, up, text, transform=None, ha="center", color=_INK, **_BOLD)


def signature_chart(
    title: str, unit: str, names: Sequence[str], classes: Sequence[Cell], means: Array, sds: Array
) -> Block:
    """A line for each class along the features, with whiskers if there is room for them."""
    has_whiskers, (ticks, labels) = means.size <= _MOST_WHISKERS, _name_ticks(names)
    is_slanted = _LETTER_WIDTH * max(map(len, labels)) * len(labels) > 790
    foot, style = _slanted(labels) if is_slanted else (28, {})
    axes = _add_axes(figure := _new_figure(310 + foot), 100, 10, 790, 300)
    axes.spines["bottom"].set_visible(True)
    axes.tick_params(bottom=True)
    _titles(axes, "", unit)
    sds = sds * has_whiskers
    _scale(axes, "y", np.r_[means - sds, means + sds], bins=7, margin=0.03)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.set_xticks(ticks, labels, **style)
    dodge = min(0.5 / len(classes), len(names) / 200 if len(names) > 1 else 0.08) * has_whiskers
    symbols = [[*_DASHES][at % 3 if len(classes) > 8 else 0] for at in range(len(classes))]
    for at, (cell, mean, sd) in enumerate(zip(classes, means, sds, strict=True)):
        xs = np.arange(len(names)) + dodge * (at - (len(classes) - 1) / 2)
        _line(axes, xs, mean, cell.colour, linestyle=_DASHES[symbols[at]], gid=cell.text)
        if has_whiskers:
            ends = np.c_[mean - sd, mean + sd, np.full(len(sd), np.nan)].ravel()
            _line(axes, xs.repeat(3), ends, cell.colour, linewidth=1)
            _points(axes, xs, mean, cell.colour)
    caption = "Whiskers reach one standard deviation each way." * has_whiskers
    return _chart(figure, title, caption, list(zip(classes, symbols, strict=True)))


def signature_panels(
    names: Sequence[str], classes: Sequence[Cell], means: Array, sds: Array, caption: str
) -> Block:
    """A small chart for each class: its mean along the features, and a band around that."""
    figure, xs = _new_figure(170 * math.ceil(len(classes) / 4)), np.arange(len(names))
    for at, (cell, mean, sd) in enumerate(zip(classes, means, sds, strict=True)):
        axes = _add_axes(figure, 52 + 215 * (at % 4), 26 + 170 * (at // 4), 198, 112)
        axes.tick_params(labelsize=10, pad=1, labelleft=at % 4 == 0)
        _scale(axes, "y", np.r_[means - sds, means + sds], bins=5, margin=0)
        axes.set_xlim(0, xs[-1])
        axes.set_xticks(xs[[0, -1]], [shortened(names[end], 16) for end in (0, -1)])
        for label, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
            label.set(ha=side)
        axes.fill_between(xs, mean - sd, mean + sd, color=cell.colour, alpha=0.3, linewidth=0)
        _line(axes, xs, mean, cell.colour, linewidth=1.5)
        heading: dict[str, Any] = {"transform": axes.transAxes, "gid": cell.text}
        _points(axes, 0.025, 1.125, cell.colour, 10, marker="s", **heading)
        axes.text(0.08, 1.085, shortened(cell.text, 24), color=_INK, size=12.5, **heading)
    return _chart(figure, "Spread of each class", caption)


def dependence_panels(
    curves: Sequence[tuple[str, Array, Array]], y: Series, classes: Sequence[Cell], caption: str
) -> Block:
    """A chart for each (feature, values, outputs), with a line a class or one for a target."""
    figure = _new_figure(252 * math.ceil(len(curves) / 2))
    for at, (feature, values, outputs) in enumerate(curves):
        axes = _add_axes(figure, 60 + 458 * (at % 2), 10 + 252 * (at // 2), 370, 188)
        axes.spines["bottom"].set_visible(True)
        _titles(axes, shortened(feature, 52))
        _scale(axes, "y", y.values, bins=5, is_share=y.is_share)
        _scale(axes, "x", values, bins=5, margin=0.02, grid=False)
        rug = {"marker": 3, "mec": _SOFT, "mew": 1, "transform": axes.get_xaxis_transform()}
        _points(axes, values, np.zeros(len(values)), _SOFT, 4, **rug)
        for cell, output in zip(classes or [Cell("", _BLUE)], outputs, strict=True):
            _line(axes, values, output, cell.colour, gid=cell.text)
    return _chart(
        figure, f"{y.title} against each feature", caption, [(c, "solid") for c in classes]
    )


def correlation_chart(title: str, names: Sequence[str], r: Array, caption: str) -> Block:
    """A heat map as an image: as table cells, 500 features would take megabytes."""
    ticks, labels = _name_ticks(names)
    foot, style = _slanted(labels)
    axes = _add_axes(figure := _new_figure(608 + foot), 170, 8, 600, 600, is_framed=True)
    colour_bar = _add_axes(figure, 794, 8, 14, 200)
    image: dict[str, Any] = {"interpolation": "none", "origin": "upper", "aspect": "auto"}
    # A hundred levels are as many as the eye tells apart, and compress well.
    axes.imshow(diverging_colours((r * 50).round() / 50), **image)
    axes.tick_params(left=True, bottom=True)
    axes.set_xticks(ticks, labels, **style)
    axes.set_yticks(ticks, labels)
    colour_bar.imshow(diverging_colours(np.linspace(1, -1, 101)[:, None]), **image)
    colour_bar.tick_params(labelleft=False, labelright=True)
    colour_bar.set(xticks=[], yticks=[0, 50, 100], yticklabels=["1", "0", "−1"])
    return _chart(figure, title, caption)


def tree_chart(title: str, root: TreeNode, depth: int, caption: str) -> Block:
    """Boxes from left to right, with a row for each leaf."""
    from matplotlib.patches import FancyBboxPatch

    def height(node: TreeNode) -> int:
        return sum(map(height, node.children)) or 47

    def draw(node: TreeNode, x: float, top: float) -> float:
        """Draw a subtree below `top`, and return the y of its root."""
        ends = []
        for child in node.children:
            ends.append(draw(child, x + width + gap, top))
            top += height(child)
        y = sum(ends) / 2 if ends else top + 22
        for end, answer in zip(ends, ("yes", "no"), strict=False):
            _line(
                axes, x + width + np.array([0, 8, 8, gap]), [y, y, end, end], "#93a0ac", linewidth=1
            )
            figure.text(x + width + 12, end - 4, answer, size=10.5, color=_SOFT, **text)
        head = tooltip = f"{node.label.text} {node.test}".strip()
        note, indent = node.label.note, 15 * bool(node.label.colour)
        if node.test and len(head) > letters:
            head, note = node.label.text, node.test
        face, edge = ("#e6eff7", _BLUE) if ends else ("white", _SOFT)
        box = FancyBboxPatch((x + 4, y - 16), width - 8, 32, "round,pad=4", gid=tooltip)
        box.set(fc=face, ec=edge, lw=1, ls=(0, (4, 3)) if node.is_truncated else "-")
        axes.add_artist(box)
        head = shortened(head, letters - 2 * bool(indent))
        figure.text(x + 8 + indent, y - 3, head, gid=tooltip, color=_INK, **text, **_BOLD)
        figure.text(x + 8, y + 12, note, size=11, color=_SOFT, **text)
        if indent:
            _points(axes, x + 13, y - 7, node.label.colour, 10)
        return y

    gap, size = 36, height(root)
    width = min((_WIDTH - 2 + gap) // (depth + 1) - gap, 240)
    axes = _add_axes(figure := _new_figure(size), 0, 0, _WIDTH, size)
    axes.set(xlim=(0, _WIDTH), ylim=(size, 0), xticks=[], yticks=[])
    text: dict[str, Any] = {"transform": axes.transData}
    letters = int((width - 16) / _LETTER_WIDTH)
    draw(root, 1, 0)
    return _chart(figure, title, caption)
