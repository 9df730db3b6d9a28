"""Seeded subsets that bound the work, whatever the size of the table."""

from __future__ import annotations

import numpy as np

from ..runtime.arrays import Array
from ..runtime.limits import SEARCH_ROWS
from .dataset import Samples

_LEAST_PER_CLASS = 50
_LEAST_GROUPS = 20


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


def search_subset(samples: Samples, seed: int, target: int = SEARCH_ROWS) -> Array:
    """About `target` rows for a search: whole groups, with classes in proportion.

    Groups so large that a class would be left with only a few are first thinned, all alike.
    """
    if len(samples) <= 1.25 * target:
        return np.arange(len(samples))
    rng, strata, chosen = np.random.default_rng(seed), samples.strata, []
    least = min(_LEAST_PER_CLASS, target // (strata.max() + 1))
    for stratum in np.unique(strata):
        rows = rng.permutation(np.flatnonzero(strata == stratum))
        quota = max(round(target * len(rows) / len(samples)), least)
        _, groups, sizes = np.unique(samples.groups[rows], return_inverse=True, return_counts=True)
        order = rng.permutation(len(sizes))
        typical = sizes.mean() * min(len(sizes), _LEAST_GROUPS)
        sizes = np.ceil(sizes * min(quota / typical, 1)).clip(max=quota).astype(np.int64)
        sizes[order[np.cumsum(sizes[order]) - sizes[order] >= quota]] = 0
        by_group = np.argsort(groups, kind="stable")
        place = np.arange(len(rows)) - np.searchsorted(groups[by_group], groups[by_group])
        chosen.append(rows[by_group][place < sizes[groups[by_group]]])
    return np.sort(np.concatenate(chosen))
