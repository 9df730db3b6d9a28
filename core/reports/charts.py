"""Charts of curves, estimates, signatures and trees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .drawing import (
    BLUE,
    BOLD,
    DASHES,
    INK,
    LETTER_WIDTH,
    ORANGE,
    SOFT,
    WIDTH,
    add_axes,
    draw_line,
    draw_points,
    figure_block,
    name_ticks,
    new_figure,
    set_scale,
    set_titles,
    slanted,
    tick_labels,
)
from .formats import percent, shortened
from .page import Block
from .tables import Cell

if TYPE_CHECKING:
    pass

_MOST_DOTS = 40
_MOST_WHISKERS = 100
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
    axes = add_axes(figure := new_figure(336), 80, 30, 810, 252)
    is_log = is_search and 0 < _LOG_RATIO * x.values[0] <= x.values[-1]
    xs = np.log(x.values) if is_log else x.values
    axes.spines["bottom"].set_visible(True)
    axes.tick_params(bottom=True)
    set_titles(axes, f"{x.title} (logarithmic scale)" if is_log else x.title, y.title)
    set_scale(axes, "y", np.hstack([y.values, *(band or ())]), is_share=y.is_share)
    set_scale(axes, "x", xs, bins=8, margin=0.02, grid=False)
    if is_search or len(xs) <= 10:
        ticked, gap = [0], np.ptp(xs) / 23
        for at in range(1, len(xs)):
            if at == len(xs) - 1 or min(xs[at] - xs[ticked[-1]], xs[-1] - xs[at]) >= gap:
                ticked.append(at)
        axes.set_xticks(xs[ticked], tick_labels(x.values[ticked]))
    if band:
        axes.fill_between(xs, *band, color=BLUE, alpha=0.16, linewidth=0)
    draw_line(axes, xs, y.values, BLUE)
    if len(xs) <= _MOST_DOTS:
        draw_points(axes, xs, y.values, BLUE)
    at, text = annotation
    above = axes.get_xaxis_transform()
    draw_line(
        axes, [xs[at]] * 2, [0, 1.03], ORANGE, linewidth=1, linestyle=(0, (4, 3)), transform=above
    )
    draw_points(axes, xs[at], y.values[at], ORANGE, 11, mec="white", mew=1.5)
    across, half = axes.transData.transform((xs[at], 0))[0], LETTER_WIDTH * len(text) / 2
    side = "right" if across + half > WIDTH else "left" if across < half else "center"
    axes.text(xs[at], 1.055, text, transform=above, ha=side, color=ORANGE, **BOLD)
    return figure_block(figure, title, caption)


def prediction_error_chart(observed: Array, predicted: Array, target: str, caption: str) -> Block:
    """Observed against predicted values, with the same scale on both axes."""
    axes = add_axes(figure := new_figure(506), 240, 12, 440, 440)
    set_titles(axes, f"Predicted {shortened(target, 55)}", f"Observed {shortened(target, 55)}", 66)
    for name in "x", "y":
        set_scale(axes, name, np.r_[observed, predicted], bins=8)
    alpha = round(255 * np.clip(10 / np.sqrt(len(observed)), 0.2, 0.8))
    draw_points(axes, predicted, observed, f"{BLUE}{alpha:02x}", 5.2)
    draw_line(axes, axes.get_xlim(), axes.get_ylim(), ORANGE, linewidth=1, linestyle=(0, (4, 3)))
    return figure_block(figure, "Observed against predicted", caption)


def area_chart(
    names: Sequence[str], mapped: Array, area: Array, low: Array, high: Array, caption: str
) -> Block:
    """Two bars a class, with the confidence interval on the estimated area."""
    rows, height = np.arange(len(names)), 34 * len(names)
    axes = add_axes(figure := new_figure(height + 56), 210, 4, 660, height)
    set_titles(axes, "Area (hectares)")
    set_scale(axes, "x", np.r_[0, mapped, np.fmax(area, high)], bins=7)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks(rows, [shortened(name, 28) for name in names])
    legend = Cell("Mapped", "#b4bfc9"), Cell("Estimated", "#5b9bd0")
    for cell, values, offset in zip(legend, (mapped, area), (-0.18, 0.18), strict=True):
        axes.hlines(rows + offset, 0, values, cell.colour, "solid", linewidth=11.5)
    ends = np.c_[low, high, np.full(len(low), np.nan)][low < high].ravel()
    whiskers = {"linewidth": 1.4, "marker": "|", "markersize": 8, "mew": 1.4, "mec": INK}
    draw_line(axes, ends, rows[low < high].repeat(3) + 0.18, INK, **whiskers)
    return figure_block(
        figure, "Mapped against estimated area", caption, [(c, "square") for c in legend]
    )


def ranking_chart(
    title: str, names: Sequence[str], scores: Series, spreads: Array, tests: Array, caption: str
) -> Block:
    """A row a model, with the winner first: its score, whiskers, and its test score unless NaN."""
    rows, height, shares = np.arange(len(names)), 26 * len(names), scores.values
    left = 16 + 6.8 * max(map(len, labels := [shortened(name, 52) for name in names]))
    axes = add_axes(figure := new_figure(height + 56), left, 4, 880 - left, height, is_framed=True)
    low, high = (shares - spreads).clip(0, 1), (shares + spreads).clip(0, 1)
    set_titles(axes, scores.title)
    set_scale(axes, "x", np.r_[shares, low, high, tests], margin=0.04, is_share=True)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks(rows, labels)
    for at, colour in enumerate([ORANGE] + [BLUE] * (len(names) - 1)):
        draw_line(axes, [low[at], high[at]], [at, at], colour, linewidth=1.5)
        draw_points(axes, shares[at], at, colour, 9, gid=f"{names[at]}: {percent(shares[at])}")
    legend = [(Cell("Winner", ORANGE), "circle"), (Cell("Others", BLUE), "circle")][: len(names)]
    if np.isfinite(tests).any():
        draw_points(axes, tests, rows, INK, 6, marker="D")
        legend.append((Cell("On the test samples", INK), "diamond"))
    return figure_block(figure, title, caption, legend)


def signature_chart(
    title: str, unit: str, names: Sequence[str], classes: Sequence[Cell], means: Array, sds: Array
) -> Block:
    """A line for each class along the features, with whiskers if there is room for them."""
    has_whiskers, (ticks, labels) = means.size <= _MOST_WHISKERS, name_ticks(names)
    is_slanted = LETTER_WIDTH * max(map(len, labels)) * len(labels) > 790
    foot, style = slanted(labels) if is_slanted else (28, {})
    axes = add_axes(figure := new_figure(310 + foot), 100, 10, 790, 300)
    axes.spines["bottom"].set_visible(True)
    axes.tick_params(bottom=True)
    set_titles(axes, "", unit)
    sds = sds * has_whiskers
    set_scale(axes, "y", np.r_[means - sds, means + sds], bins=7, margin=0.03)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.set_xticks(ticks, labels, **style)
    dodge = min(0.5 / len(classes), len(names) / 200 if len(names) > 1 else 0.08) * has_whiskers
    symbols = [[*DASHES][at % 3 if len(classes) > 8 else 0] for at in range(len(classes))]
    for at, (cell, mean, sd) in enumerate(zip(classes, means, sds, strict=True)):
        xs = np.arange(len(names)) + dodge * (at - (len(classes) - 1) / 2)
        draw_line(axes, xs, mean, cell.colour, linestyle=DASHES[symbols[at]], gid=cell.text)
        if has_whiskers:
            ends = np.c_[mean - sd, mean + sd, np.full(len(sd), np.nan)].ravel()
            draw_line(axes, xs.repeat(3), ends, cell.colour, linewidth=1)
            draw_points(axes, xs, mean, cell.colour)
    caption = "Whiskers reach one standard deviation each way." * has_whiskers
    return figure_block(figure, title, caption, list(zip(classes, symbols, strict=True)))


def signature_panels(
    names: Sequence[str], classes: Sequence[Cell], means: Array, sds: Array, caption: str
) -> Block:
    """A small chart for each class: its mean along the features, and a band around that."""
    figure, xs = new_figure(170 * math.ceil(len(classes) / 4)), np.arange(len(names))
    for at, (cell, mean, sd) in enumerate(zip(classes, means, sds, strict=True)):
        axes = add_axes(figure, 52 + 215 * (at % 4), 26 + 170 * (at // 4), 198, 112)
        axes.tick_params(labelsize=10, pad=1, labelleft=at % 4 == 0)
        set_scale(axes, "y", np.r_[means - sds, means + sds], bins=5, margin=0)
        axes.set_xlim(0, xs[-1])
        axes.set_xticks(xs[[0, -1]], [shortened(names[end], 16) for end in (0, -1)])
        for label, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
            label.set(ha=side)
        axes.fill_between(xs, mean - sd, mean + sd, color=cell.colour, alpha=0.3, linewidth=0)
        draw_line(axes, xs, mean, cell.colour, linewidth=1.5)
        heading: dict[str, Any] = {"transform": axes.transAxes, "gid": cell.text}
        draw_points(axes, 0.025, 1.125, cell.colour, 10, marker="s", **heading)
        axes.text(0.08, 1.085, shortened(cell.text, 24), color=INK, size=12.5, **heading)
    return figure_block(figure, "Spread of each class", caption)


def dependence_panels(
    curves: Sequence[tuple[str, Array, Array]], y: Series, classes: Sequence[Cell], caption: str
) -> Block:
    """A chart for each (feature, values, outputs), with a line a class or one for a target."""
    figure = new_figure(252 * math.ceil(len(curves) / 2))
    for at, (feature, values, outputs) in enumerate(curves):
        axes = add_axes(figure, 60 + 458 * (at % 2), 10 + 252 * (at // 2), 370, 188)
        axes.spines["bottom"].set_visible(True)
        set_titles(axes, shortened(feature, 52))
        set_scale(axes, "y", y.values, bins=5, is_share=y.is_share)
        set_scale(axes, "x", values, bins=5, margin=0.02, grid=False)
        rug = {"marker": 3, "mec": SOFT, "mew": 1, "transform": axes.get_xaxis_transform()}
        draw_points(axes, values, np.zeros(len(values)), SOFT, 4, **rug)
        for cell, output in zip(classes or [Cell("", BLUE)], outputs, strict=True):
            draw_line(axes, values, output, cell.colour, gid=cell.text)
    return figure_block(
        figure, f"{y.title} against each feature", caption, [(c, "solid") for c in classes]
    )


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
            draw_line(
                axes, x + width + np.array([0, 8, 8, gap]), [y, y, end, end], "#93a0ac", linewidth=1
            )
            figure.text(x + width + 12, end - 4, answer, size=10.5, color=SOFT, **text)
        head = tooltip = f"{node.label.text} {node.test}".strip()
        note, indent = node.label.note, 15 * bool(node.label.colour)
        if node.test and len(head) > letters:
            head, note = node.label.text, node.test
        face, edge = ("#e6eff7", BLUE) if ends else ("white", SOFT)
        box = FancyBboxPatch((x + 4, y - 16), width - 8, 32, "round,pad=4", gid=tooltip)
        box.set(fc=face, ec=edge, lw=1, ls=(0, (4, 3)) if node.is_truncated else "-")
        axes.add_artist(box)
        head = shortened(head, letters - 2 * bool(indent))
        figure.text(x + 8 + indent, y - 3, head, gid=tooltip, color=INK, **text, **BOLD)
        figure.text(x + 8, y + 12, note, size=11, color=SOFT, **text)
        if indent:
            draw_points(axes, x + 13, y - 7, node.label.colour, 10)
        return y

    gap, size = 36, height(root)
    width = min((WIDTH - 2 + gap) // (depth + 1) - gap, 240)
    axes = add_axes(figure := new_figure(size), 0, 0, WIDTH, size)
    axes.set(xlim=(0, WIDTH), ylim=(size, 0), xticks=[], yticks=[])
    text: dict[str, Any] = {"transform": axes.transData}
    letters = int((width - 16) / LETTER_WIDTH)
    draw(root, 1, 0)
    return figure_block(figure, title, caption)
