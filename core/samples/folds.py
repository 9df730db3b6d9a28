"""Stratified partitions that keep each group whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError
from ..limits import SEARCH_ROWS
from .dataset import Samples

_LEAST_PER_CLASS = 50
_LEAST_GROUPS = 20


@dataclass(frozen=True, eq=False)
class Folds:
    """`fold` (repeats, rows) holds each row's fold, or -1 for one that is always trained on.

    Only `scored` rows count: those of classes with at least two groups. Where too few classes have
    that, rows are split at random so that settings can still be chosen, and `is_honest` is False.
    """

    fold: Array
    scored: Array
    count: int
    is_honest: bool

    def split(self, fold: int, repeat: int = 0) -> tuple[Array, Array]:
        """The rows to train on and the rows to score."""
        held = self.fold[repeat] == fold
        return np.flatnonzero(~held), np.flatnonzero(held & self.scored)

    def take(self, rows: Array) -> Folds:
        """The folds of some of the rows."""
        return replace(self, fold=self.fold[:, rows], scored=self.scored[rows])


def make_folds(samples: Samples, count: int, seed: int, repeats: int = 1) -> Folds:
    """Up to `count` folds, fewer if there are fewer groups."""
    if count < 2:
        raise LandlearnError(f"FOLDS is {count}, but cross-validation needs at least 2.")
    strata, groups = samples.strata, samples.groups
    scored = assessable(strata, groups)
    is_honest = len(np.unique(strata[scored])) >= (2 if samples.legend else 1)
    if not is_honest:
        groups = np.arange(len(samples))
        scored = assessable(strata, groups)
    held = np.isin(groups, groups[scored])
    count = min(count, len(np.unique(groups[held])))
    rng = np.random.default_rng(seed)
    fold = np.full((repeats, len(samples)), -1)
    for repeat in fold if count else ():
        repeat[held] = deal(strata[held], groups[held], [1.0] * count, rng)
    return Folds(fold, scored, count, is_honest)


def assessable(strata: Array, groups: Array) -> Array:
    """Which rows belong to a class that has more than one group."""
    pairs = np.unique(groups * (strata.max() + 1) + strata)
    return np.bincount(pairs % (strata.max() + 1))[strata] > 1


def deal(strata: Array, groups: Array, shares: Sequence[float], rng: np.random.Generator) -> Array:
    """Each row's part, such that every class is divided about as `shares` says.

    Large groups of rare classes are placed first, each in the part that most lacks its class.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    n_strata = strata.max() + 1
    pairs, sizes = np.unique(groups * n_strata + strata, return_counts=True)
    pair_group, pair_class = np.divmod(pairs, n_strata)
    starts = np.searchsorted(pair_group, np.arange(groups.max() + 2))
    rarity = np.bincount(pair_class)[pair_class]
    lead = np.lexsort((rarity, pair_group))[starts[:-1]]
    # The noise lets repeats differ even where no two groups have the same size.
    weight = sizes[lead] * rng.uniform(0.5, 1.5, len(lead))
    parts = range(len(shares))
    load, total = [[0] * len(shares) for _ in range(n_strata)], [0] * len(shares)
    part_of = np.zeros(len(lead), np.int64)
    members = list(zip(pair_class.tolist(), sizes.tolist(), strict=True))
    for group in np.lexsort((-weight, rarity[lead])).tolist():
        own = load[members[lead[group]][0]]
        part = min(parts, key=lambda p: (own[p] / shares[p], total[p] / shares[p], -shares[p]))
        part_of[group] = part
        for stratum, size in members[starts[group] : starts[group + 1]]:
            load[stratum][part] += size
            total[part] += size
    return part_of[groups]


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
