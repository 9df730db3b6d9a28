"""Seeded subsets of rows that bound the work, whatever the size of the table.

Every stratified draw shuffles the rows, ranks them within their stratum, and keeps the low ranks.
"""

from dataclasses import replace

import numpy as np

from ..runtime.arrays import Array
from ..runtime.limits import SEARCH_ROWS
from .dataset import Samples

_LEAST_PER_CLASS = 50
_LEAST_GROUPS = 20

type Seed = int | np.random.Generator


def random_draw(count: int, most: int, seed: Seed) -> Array:
    """A simple random sample of at most `most` of `count` rows, sorted."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def weighted_draw(weights: Array, count: int, seed: Seed) -> Array:
    """A systematic sample of `count` sorted rows, in proportion to weight. Heavy rows repeat."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(weights))
    edges = np.cumsum(weights[rows])
    return np.sort(rows[edges.searchsorted((np.arange(count) + rng.random()) / count * edges[-1])])


def quota_draw(strata: Array, quotas: Array, seed: Seed) -> Array:
    """A quota for each class, drawn at random: at most `quotas[c]` rows where `strata` is c.

    The rows come class by class, shuffled within each. Classes beyond `quotas` are left out.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(strata < len(quotas)))
    rows = rows[np.argsort(strata[rows], kind="stable")]
    return _first_of_each(rows, strata[rows], quotas)


def even_draw(total: int, seed: Seed, *levels: Array) -> Array:
    """At most `total` sorted rows, in equal allocation among the first level's values.

    Within each of those, the share is divided in the same way among the next level's values.
    """
    if len(levels[0]) <= total:
        return np.arange(len(levels[0]))
    rows = np.random.default_rng(seed).permutation(len(levels[0]))
    for level in reversed(levels):
        rows = rows[np.argsort(_rank_in_stratum(level[rows]), kind="stable")]
    return np.sort(rows[:total])


def search_subset(samples: Samples, seed: int, target: int = SEARCH_ROWS) -> Array:
    """About `target` sorted rows for a search: whole groups, with classes in proportion.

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
        chosen.append(_first_of_each(rows, groups, _group_quotas(sizes, quota, rng)))
    return np.sort(np.concatenate(chosen))


def standing_for_all(samples: Samples, rows: Array) -> Samples:
    """Some rows, whose sampling weights, if any, give each class the share that it has in all."""
    part = samples.take(rows)
    if samples.weights is None or part.weights is None:
        return part
    whole, own = (np.bincount(s.strata, s.weights)[part.strata] for s in (samples, part))
    return replace(part, weights=part.weights * whole / own)


def evenly_spaced(count: int, most: int) -> Array:
    """At most `most` of the indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _group_quotas(sizes: Array, quota: int, rng: np.random.Generator) -> Array:
    """The rows to take from each group: groups are taken at random until `quota` is reached."""
    order = rng.permutation(len(sizes))
    typical = sizes.mean() * min(len(sizes), _LEAST_GROUPS)
    quotas: Array = np.ceil(sizes * min(quota / typical, 1)).clip(max=quota).astype(np.int64)
    quotas[order[np.cumsum(quotas[order]) - quotas[order] >= quota]] = 0
    return quotas


def _first_of_each(rows: Array, strata: Array, quotas: Array) -> Array:
    """The first `quotas[s]` of the `rows` in each stratum s. `strata` has an entry for each row."""
    return rows[_rank_in_stratum(strata) < quotas[strata]]


def _rank_in_stratum(strata: Array) -> Array:
    """How many earlier entries have the same value."""
    order = np.argsort(strata, kind="stable")
    ranks = np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return ranks
