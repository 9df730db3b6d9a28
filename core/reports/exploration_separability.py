"""How far apart the classes lie, pair by pair."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..inspection.exploration import Exploration
from ..inspection.separability import GOOD, LEAST_SAMPLES, POOR
from ..runtime.text import counted
from .blocks import bars, paragraph, table
from .confusion import class_cells
from .exploration_signatures import largest_classes
from .formats import number
from .matrix import DENSE_COLUMNS, Side, matrix
from .page import Block

_CLOSEST_PAIRS = 10


def separability_blocks(exploration: Exploration) -> Iterator[Block]:
    """What the distance means, the closest pairs, and all pairs."""
    separability, classes = exploration.separability, class_cells(exploration.samples.legend)
    pairs = separability.pairs()[:_CLOSEST_PAIRS]
    if not pairs:
        return
    text = (
        "The Jeffries-Matusita distance runs from 0 for classes that are alike to 2 for classes "
        f"that never overlap. From {GOOD} it is good here, and below {POOR} poor. It takes each "
        "class for one bell-shaped cloud, so a forest may do better on a class of several kinds. "
        "It describes these samples: only training tells how well new places are recognised."
    )
    yield paragraph(text)
    is_all = (separability.is_held_out == ~np.isnan(separability.distances)).all()
    if separability.is_held_out.any():
        text = (
            f"With {counted(len(exploration.compared), 'feature')}, "
            f"{'these classes' if is_all else 'the pairs marked *'} have too few or too uniform "
            "samples for the usual formula, which would flatter them. They are measured along the "
            "linear discriminant of each pair, on samples held out from finding it. That is a more "
            "cautious figure."
        )
        yield paragraph(text)
    stars = np.where(separability.is_held_out & ~is_all, "*", "")
    distances = np.array([distance for *_, distance in pairs])
    texts = [number(distance, 2) + stars[a, b] for a, b, distance in pairs]
    rows = [
        (classes[a], classes[b], bar, "good" if d >= GOOD else "fair" if d >= POOR else "poor")
        for (a, b, d), bar in zip(pairs, bars(distances, texts, 2), strict=True)
    ]
    block = table("The closest pairs", ["Class", "Other class", "Distance", "Separation"], rows)
    yield Block("exploration_table", {**block.values, "kind": "pairs"})
    if len(classes) == 2:
        return
    kept = largest_classes(exploration)
    values, decimals = separability.distances, 2 if len(kept) <= DENSE_COLUMNS else 1
    cells = [
        ["" if a == b else number(values[a, b], decimals) + stars[a, b] for b in kept] for a in kept
    ]
    values = values[np.ix_(kept, kept)]
    caption = "The redder a pair, the more it overlaps; pale blue pairs are well separated."
    if exploration.counts[kept].min() < LEAST_SAMPLES:
        caption += f" A dash marks a class of fewer than {LEAST_SAMPLES} samples."
    if len(kept) < len(classes):
        caption += f" Only the {len(kept)} largest classes are shown."
    side = Side("", [classes[at] for at in kept])
    shades = np.where(values >= GOOD, 0.12, -0.08 - 0.92 * (1 - values / GOOD))
    yield matrix("Every pair", side, side, cells, shades, caption=caption)
