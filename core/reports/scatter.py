"""Points in the colours of their classes, as inline SVG."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .blocks import Cell
from .lines import Axis, round_steps, scale, tick_labels
from .page import Block

_LEFT, _RIGHT, _TOP = 64, 850, 10
_HEIGHT, _STRIP, _MARGIN = 440, 44, 14
_LETTER = 6.6
_SHAPES = (
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m0-4l3.6 6.6h-7.2z",
    "m-2.7-2.7h5.4v5.4h-5.4z",
    "m0-4l4 4l-4 4l-4-4z",
)


class Scale(NamedTuple):
    """Values from `low` to `high`, drawn from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    def place(self, values: Array) -> Array:
        return scale(*self)(values)

    def ticks(self, most: int = 7) -> list[tuple[float, str]]:
        """The places and labels of round values within the range."""
        values = round_steps(self.low, self.high, most)
        values = values[(values >= self.low) & (values <= self.high)]
        texts = tick_labels(values, Axis("", values))
        return list(zip(self.place(values).tolist(), texts, strict=True))


def shortened(name: str, most: int) -> str:
    """A name cut in the middle, as those of a series differ at their ends."""
    half = (most - 1) // 2
    return name if len(name) <= most else f"{name[:half]}…{name[-half:]}"


def class_scatter(
    title: str,
    axes: Sequence[Axis],
    y: Array,
    classes: Sequence[Cell],
    *,
    ringed: Array,
    caption: str = "",
    has_ticks: bool = True,
) -> Block:
    """Points of the class indices `y` along two axes, or along one with a strip for each class."""
    is_strips = len(axes) == 1
    bottom = _TOP + (min(_STRIP * len(classes), 640) if is_strips else _HEIGHT)
    left = 150 if is_strips else _LEFT
    across = Scale(axes[0].values.min(), axes[0].values.max(), left + _MARGIN, _RIGHT - _MARGIN)
    if is_strips:
        up = Scale(-0.5, len(classes) - 0.5, _TOP, bottom)
        heights = y + 0.6 * (np.arange(len(y)) * 0.618034 % 1 - 0.5)
        named = range(0, len(classes), -(-len(classes) // 45))
        y_ticks = [
            (place, shortened(classes[at].text, 21))
            for at, place in zip(named, up.place(np.array(named)), strict=True)
        ]
    else:
        heights = axes[1].values
        up = Scale(heights.min(), heights.max(), bottom - _MARGIN, _TOP + _MARGIN)
        y_ticks = up.ticks()
    xy = np.column_stack([across.place(axes[0].values), up.place(heights)])
    shapes = [_SHAPES[at % len(_SHAPES) if len(classes) > 6 else 0] for at in range(len(classes))]
    # Large classes go underneath, where they cannot hide small ones.
    order = np.argsort(-np.bincount(y), kind="stable").tolist()
    values = {
        "title": title,
        "caption": caption,
        "frame": (left, _RIGHT, _TOP, bottom),
        "x_title": axes[0].title,
        "y_title": "" if is_strips else axes[1].title,
        "x_ticks": across.ticks(10) if has_ticks else [],
        "y_ticks": y_ticks if has_ticks else [],
        "clouds": [
            (classes[at], "".join(f"M{a:g} {b:g}{shapes[at]}" for a, b in xy[y == at].tolist()))
            for at in order
        ],
        "rings": xy[ringed].tolist(),
        "names": [] if is_strips else _names(xy, y, classes, bottom),
        "key": [] if is_strips else list(zip(classes, shapes, strict=True)),
    }
    return Block("exploration_scatter", values)


def _names(
    xy: Array, y: Array, classes: Sequence[Cell], bottom: float
) -> list[tuple[float, float, str]]:
    """Each class's name at its most central point, where that leaves the others readable."""
    placed: list[tuple[float, float, str]] = []
    for index in np.unique(y):
        own, text = xy[y == index], shortened(classes[index].text, 25)
        across, up = own[np.abs(own[:, None] - own).sum(axis=(1, 2)).argmin()].tolist()
        half = _LETTER * len(text) / 2
        across = min(max(across, _LEFT + half + 4), _RIGHT - half - 4)
        up = min(max(up - 10, _TOP + 14), bottom)
        if all(
            abs(up - b) > 15 or abs(across - a) > half + _LETTER * len(other) / 2 + 6
            for a, b, other in placed
        ):
            placed.append((round(across, 1), round(up, 1), text))
    return placed
