"""The summary plot of SHAP values: a panel a class, a strip a feature and a point a sample."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..inspection.shap_values import ShapValues
from ..runtime.arrays import Array
from ..runtime.text import counted
from ..samples.subsampling import evenly_spaced
from .drawing import (
    BOLD,
    INK,
    SOFT,
    add_axes,
    draw_line,
    draw_points,
    figure_block,
    new_figure,
    set_scale,
)
from .formats import number, shortened
from .page import Block, paragraph
from .tables import Cell, class_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 24
_MOST_POINTS = 1200  # samples, over all panels
_FEATURES_A_CLASS = 6
_FEATURES_OF_A_TARGET = 12
_STRIP = 24
_LEVELS = (
    Cell("Lowest fifth", "#1f5fa8"),
    Cell("Low", "#7fb0dc"),
    Cell("Middle", "#c9c3b8"),
    Cell("High", "#f0a05a"),
    Cell("Highest fifth", "#c2410c"),
    Cell("A category", "#4a4a4a"),
)


def shap_blocks(shap: ShapValues) -> Iterator[Block]:
    """The plot, and how its values were computed."""
    model, counts = shap.model, np.bincount(shap.classes)
    cells = class_cells(model.legend) if model.is_classifier else [Cell(model.target)]
    present = int(np.count_nonzero(counts))
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(present, _MOST_PANELS)]).tolist()
    strips = _FEATURES_A_CLASS if model.is_classifier else _FEATURES_OF_A_TARGET
    strips = min(strips, len(model.features))
    height, levels = _STRIP * strips + 66, _levels(shap)
    figure = new_figure(height * math.ceil(len(shown) / 2))
    for at, index in enumerate(shown):
        left, top, width = 452 * (at % 2), height * (at // 2), 280 if len(shown) > 1 else 730
        axes = add_axes(figure, left + 150, top + 28, width, _STRIP * strips, is_framed=True)
        rows = np.flatnonzero(shap.classes == index)
        leading = np.argsort(-np.abs(shap.values[rows]).mean(axis=0), kind="stable")[:strips]
        drawn = np.ix_(rows[evenly_spaced(len(rows), _MOST_POINTS // len(shown))], leading)
        _strips(axes, shap.values[drawn], levels[drawn])
        axes.set_yticks(range(strips), [shortened(model.features[f], 20) for f in leading])
        heading: dict[str, Any] = {"transform": axes.transAxes, "gid": cells[index].text}
        above, base = 1 + 9 / axes.bbox.height, shap.base[rows[0]]
        if colour := cells[index].colour:
            draw_points(
                axes, 5 / width, above + 4 / axes.bbox.height, colour, 10, marker="s", **heading
            )
        name = shortened(cells[index].text, 24)
        axes.text(16 * bool(colour) / width, above, name, color=INK, **heading, **BOLD)
        note = f"base {number(base, 2 if model.is_classifier else None)}"
        axes.text(1, above, note, color=SOFT, size=11, ha="right", transform=axes.transAxes)
    caption = (
        "A panel holds samples that are predicted as its class, and the features with the largest "
        "mean absolute value for them. A point shows how much the feature adds to one sample’s "
        "probability of that class, starting from the base."
        if model.is_classifier
        else "The features with the largest mean absolute value. A point shows how much the "
        "feature adds to one sample’s prediction, starting from the base."
    )
    caption += " Its colour tells how high the feature is, against the background samples."
    if present > len(shown):
        caption += f" Not drawn: {counted(present - len(shown), 'further panel')}."
    legend = [(_LEVELS[level], "circle") for level in range(5 + bool(model.categories))]
    yield figure_block(figure, "SHAP values" + " by class" * model.is_classifier, caption, legend)
    yield paragraph(shap.basis)


def _levels(shap: ShapValues) -> Array:
    """The index in `_LEVELS` of each value of a feature. Ties take their middle rank."""
    levels = np.full(shap.X.shape, len(_LEVELS) - 1, np.uint8)
    for index, name in enumerate(shap.model.features):
        if name not in shap.model.categories:
            ordered, own = np.sort(shap.background[:, index]), shap.X[:, index]
            ranks = ordered.searchsorted(own, "left") + ordered.searchsorted(own, "right")
            levels[:, index] = (5 * ranks // (2 * len(ordered))).clip(max=4)
    return levels


def _strips(axes: Axes, values: Array, levels: Array) -> None:
    """Points for (samples, strips), around a line at 0."""
    set_scale(axes, "x", np.append(values, 0), bins=5, margin=0.04)
    axes.set_ylim(values.shape[1] - 0.5, -0.5)
    draw_line(axes, [0, 0], axes.get_ylim(), SOFT, linewidth=1)
    # Multiples of the golden ratio jitter the points evenly, and the same way each time.
    jitter = 0.6 * ((np.arange(len(values)) * 0.618034 + 0.5) % 1 - 0.5)
    y = jitter[:, None] + np.arange(values.shape[1])
    for level in np.unique(levels).tolist():
        own = levels == level
        draw_points(axes, values[own], y[own], f"{_LEVELS[level].colour}cc", 5)
