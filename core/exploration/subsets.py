"""Seeded subsets that bound the work, whatever the size of the table."""

from __future__ import annotations

import numpy as np

from ..arrays import Array


def even_draw(total: int, seed: int, *levels: Array) -> Array:
    """At most `total` sorted rows, shared as equally as they can be among the first level's values.

    Within each of those, the share is divided in the same way among the next level's values.
    """
    if len(levels[0]) <= total:
        return np.arange(len(levels[0]))
    order = np.random.default_rng(seed).permutation(len(levels[0]))
    for level in reversed(levels):
        order = order[np.argsort(_turns(level[order]), kind="stable")]
    return np.sort(order[:total])


def evenly_spaced(count: int, most: int) -> Array:
    """At most `most` of the indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _turns(values: Array) -> Array:
    """How many earlier entries have the same value."""
    order = np.argsort(values, kind="stable")
    turns = np.empty(len(values), np.int64)
    turns[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return turns
