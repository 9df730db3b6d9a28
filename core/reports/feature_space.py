"""Charts of features against each other: scatter plots and correlations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..runtime.arrays import Array
from .charts import Series
from .drawing import (
    BOLD,
    INK,
    LETTER_WIDTH,
    MARKERS,
    add_axes,
    draw_points,
    figure_block,
    name_ticks,
    new_figure,
    set_scale,
    set_titles,
    slanted,
)
from .formats import shortened
from .page import Block
from .tables import Cell, diverging_colours

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    axes = add_axes(figure := new_figure(height + 62), left, 10, 890 - left, height, is_framed=True)
    set_titles(axes, coordinates[0].title, "" if is_strips else coordinates[1].title, gap=50)
    xy = np.column_stack([coordinates[0].values, coordinates[-1].values])
    set_scale(axes, "x", xy[:, 0], bins=10, margin=0.02)
    if is_strips:
        # Multiples of the golden ratio jitter the points evenly, and the same way each time.
        xy[:, 1] = y + 0.6 * (np.arange(len(y)) * 0.618034 % 1 - 0.5)
        axes.set_ylim(len(classes) - 0.5, -0.5)
        axes.set_yticks(*name_ticks([cell.text for cell in classes], 45))
    else:
        set_scale(axes, "y", xy[:, 1], bins=7, margin=0.035)
    if not has_ticks:
        axes.set(xticks=[], yticks=[])
    symbols = [[*MARKERS][at % 4 if len(classes) > 6 else 0] for at in range(len(classes))]
    # Large classes go underneath, where they cannot hide small ones.
    for at in np.argsort(-np.bincount(y), kind="stable").tolist():
        (marker, size), cell = MARKERS[symbols[at]], classes[at]
        edge = {"mec": f"{INK}4d", "mew": 0.5, "marker": marker}
        draw_points(
            axes, xy[y == at, 0], xy[y == at, 1], f"{cell.colour}cc", size, gid=cell.text, **edge
        )
    draw_points(axes, xy[ringed, 0], xy[ringed, 1], "none", 11, mec=INK, mew=1)
    if is_strips:
        return figure_block(figure, title, caption)
    _label_classes(axes, axes.transData.transform(xy), y, classes)
    return figure_block(figure, title, caption, list(zip(classes, symbols, strict=True)))


def _label_classes(axes: Axes, xy: Array, y: Array, classes: Sequence[Cell]) -> None:
    """Write each class's name above its medoid, unless it would overlap another name."""
    box, placed = axes.bbox, np.empty((0, 3))
    for index in np.unique(y):
        own, text = xy[y == index], shortened(classes[index].text, 25)
        across, up = own[np.abs(own[:, None] - own).sum(axis=(1, 2)).argmin()]
        half = LETTER_WIDTH * len(text) / 2 + 3
        across, up = np.clip(across, box.x0 + half, box.x1 - half), min(up + 10, box.y1 - 14)
        gaps = np.abs(placed[:, :2] - (across, up))
        if ((gaps[:, 0] > placed[:, 2] + half) | (gaps[:, 1] > 15)).all():
            placed = np.vstack([placed, (across, up, half)])
            axes.text(across, up, text, transform=None, ha="center", color=INK, **BOLD)


def correlation_chart(title: str, names: Sequence[str], r: Array, caption: str) -> Block:
    """A heat map as an image: as table cells, 500 features would take megabytes."""
    ticks, labels = name_ticks(names)
    foot, style = slanted(labels)
    axes = add_axes(figure := new_figure(608 + foot), 170, 8, 600, 600, is_framed=True)
    colour_bar = add_axes(figure, 794, 8, 14, 200)
    image: dict[str, Any] = {"interpolation": "none", "origin": "upper", "aspect": "auto"}
    # A hundred levels are as many as the eye tells apart, and compress well.
    axes.imshow(diverging_colours((r * 50).round() / 50), **image)
    axes.tick_params(left=True, bottom=True)
    axes.set_xticks(ticks, labels, **style)
    axes.set_yticks(ticks, labels)
    colour_bar.imshow(diverging_colours(np.linspace(1, -1, 101)[:, None]), **image)
    colour_bar.tick_params(labelleft=False, labelright=True)
    colour_bar.set(xticks=[], yticks=[0, 50, 100], yticklabels=["1", "0", "−1"])
    return figure_block(figure, title, caption)
