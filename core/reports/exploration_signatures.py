"""The mean and the spread of each class along the features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..inspection.bands import Signatures
from ..inspection.exploration import Exploration
from ..runtime.arrays import Array
from ..samples.subsampling import evenly_spaced
from .blocks import Cell, paragraph
from .confusion import class_cells
from .page import Block
from .scatter import Scale, shortened

MOST_CLASSES = 40
_MOST_DRAWN = 250
_MOST_WHISKERS = 100
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 850, 10, 300
_DASHES = ("", "7 3", "2 3")


def largest_classes(exploration: Exploration) -> Array:
    """The indices of as many classes as a figure can hold, in the legend's order."""
    return np.sort(np.argsort(-exploration.counts, kind="stable")[:MOST_CLASSES])


def feature_ticks(names: Sequence[str], places: Array) -> list[tuple[float, str]]:
    """As many of the names as fit along an axis."""
    step = -(-len(names) // 30)
    return [(places[at], shortened(names[at], 21)) for at in range(0, len(names), step)]


def signature_blocks(exploration: Exploration) -> Iterator[Block]:
    """All classes together, and then each alone."""
    kept = largest_classes(exploration)
    drawn = evenly_spaced(len(exploration.features), _MOST_DRAWN)
    cells = class_cells(exploration.samples.legend)
    classes, names = [cells[at] for at in kept], [exploration.features[at] for at in drawn]

    def cut(whole: Signatures) -> tuple[Array, Array]:
        return whole.means[np.ix_(kept, drawn)], whole.deviations[np.ix_(kept, drawn)]

    signatures = exploration.signatures
    raw, scaled = cut(signatures), cut(signatures.standardised())
    text = "Classes can be told apart where their lines lie further apart than their spreads."
    if not signatures.share_units:
        text += (
            " The features differ too much in size to share an axis, as they do when their units "
            "differ, so they are drawn standardised."
        )
    if len(kept) < len(cells):
        text += f" Only the {len(kept)} largest classes are drawn."
    if len(drawn) < len(exploration.features):
        text += f" Only {len(drawn)} evenly spaced features are drawn."
    yield paragraph(text)
    if signatures.share_units:
        yield _together("Mean of each class", "Value", names, classes, *raw)
    if len(names) > 1:
        unit = "Standard deviations from the mean"
        yield _together("Mean of each class, standardised", unit, names, classes, *scaled)
        yield _apart(names, classes, *(raw if signatures.share_units else scaled))


def _together(
    title: str, unit: str, names: list[str], classes: list[Cell], means: Array, spreads: Array
) -> Block:
    has_whiskers = means.size <= _MOST_WHISKERS
    up = _vertical(means, spreads * has_whiskers, _BOTTOM - 8, _TOP + 8)
    xs = Scale(-0.5, len(names) - 0.5, _LEFT, _RIGHT).place(np.arange(len(names)))
    step = min(0.5 * (_RIGHT - _LEFT) / means.size, 4 if len(names) > 1 else 60) * has_whiskers
    lines = []
    for at, (cell, mean, spread) in enumerate(zip(classes, means, spreads, strict=True)):
        own = (xs + step * (at - (len(classes) - 1) / 2)).round(1)
        marks = np.column_stack([own, *(up.place(mean + side * spread) for side in (0, -1, 1))])
        marks = marks[~np.isnan(mean) & has_whiskers]
        dashes = _DASHES[at % len(_DASHES)] if len(classes) > 8 else ""
        lines.append((cell, dashes, _path(own, up.place(mean)), marks.tolist()))
    ticks = feature_ticks(names, xs)
    longest = max(len(text) for _, text in ticks)
    is_slanted = 7.5 * longest * len(ticks) > _RIGHT - _LEFT
    values = {
        "title": title,
        "caption": "Whiskers reach one standard deviation each way." if has_whiskers else "",
        "frame": (_LEFT, _RIGHT, _TOP, _BOTTOM),
        "foot": 24 + 5.4 * longest * is_slanted,
        "is_slanted": is_slanted,
        "y_title": unit,
        "x_ticks": ticks,
        "y_ticks": up.ticks(),
        "lines": lines,
    }
    return Block("exploration_signatures", values)


def _apart(names: list[str], classes: list[Cell], means: Array, spreads: Array) -> Block:
    up = _vertical(means, spreads, 112, 6)
    xs = Scale(0, len(names) - 1, 46, 216).place(np.arange(len(names)))
    panels = []
    for cell, mean, spread in zip(classes, means, spreads, strict=True):
        known = ~np.isnan(mean)
        edges = np.r_[(mean - spread)[known], (mean + spread)[known][::-1]]
        band = _path(np.r_[xs[known], xs[known][::-1]], up.place(edges))
        panels.append((cell, _path(xs, up.place(mean)), band))
    values = {
        "title": "Spread of each class",
        "caption": (
            "The shading reaches one standard deviation each way, on the same axes for all. A wide "
            "band suggests a class that mixes several covers, or clouds and shadows among its "
            "samples."
        ),
        "y_ticks": up.ticks(5),
        "ends": (shortened(names[0], 13), shortened(names[-1], 13)),
        "panels": panels,
    }
    return Block("exploration_panels", values)


def _vertical(means: Array, spreads: Array, bottom: float, top: float) -> Scale:
    known = ~np.isnan(means)
    if not known.any():
        return Scale(0, 0, bottom, top)
    return Scale((means - spreads)[known].min(), (means + spreads)[known].max(), bottom, top)


def _path(xs: Array, ys: Array) -> str:
    """A line that breaks where a value is missing."""
    starts = np.r_[True, np.isnan(ys)][: len(ys)]
    return "".join(
        f"{'M' if is_start else 'L'}{x:g} {y:g}"
        for x, y, is_start in zip(xs.tolist(), ys.tolist(), starts, strict=True)
        if y == y
    )
