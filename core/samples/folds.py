"""Stratified partitions that keep each group whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import CLASS
from ..runtime.job import Job
from ..runtime.text import counted
from .dataset import Samples, read_classes
from .groups import held_out_together
from .reading import TableLike, read_table


@dataclass(frozen=True, eq=False)
class Folds:
    """`fold` (repeats, rows) holds each row's fold, or -1 for one that is always trained on.

    Only `scored` rows count: those of classes with at least two groups. Where too few classes have
    that, rows are split at random so that settings can still be chosen, and `is_assessable` is
    False: such folds give no accuracy.
    """

    fold: Array
    scored: Array
    count: int
    is_assessable: bool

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
        raise LandlearnError(f"`folds` is {count}, but cross-validation needs at least 2.")
    strata, groups = samples.strata, samples.groups
    scored = assessable(strata, groups)
    is_assessable = len(np.unique(strata[scored])) >= min(samples.target_type.n_strata, 2)
    if not is_assessable:
        groups = np.arange(len(samples))
        scored = assessable(strata, groups)
    held = np.isin(groups, groups[scored])
    count = min(count, len(np.unique(groups[held])))
    rng = np.random.default_rng(seed)
    fold = np.full((repeats, len(samples)), -1)
    for repeat in fold if count else ():
        repeat[held] = partition_groups(strata[held], groups[held], [1.0] * count, rng)
    return Folds(fold, scored, count, is_assessable)


def assessable(strata: Array, groups: Array) -> Array:
    """Which rows belong to a class that has more than one group."""
    pairs = np.unique(groups * (strata.max() + 1) + strata)
    return np.bincount(pairs % (strata.max() + 1))[strata] > 1


def partition_groups(
    strata: Array, groups: Array, shares: Sequence[float], rng: np.random.Generator
) -> Array:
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


def split_samples(
    table: TableLike,
    class_field: str | None = CLASS,
    *,
    group_field: str | None = None,
    test_share: float = 0.3,
    validation: str = "groups",
    block_size: float | None = None,
    seed: int = 0,
    job: Job | None = None,
) -> tuple[Array, Array]:
    """The row indices to train on and to test on, for `Table.take`.

    Groups, and clusters of clumped samples, stay whole unless `validation` is "random". Each class
    is divided as near to `test_share` as they allow. A class with one group goes to training, and
    so do rows without a label.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> train_rows, test_rows = core.split_samples(table, test_share=0.3)
    >>> groups = table.columns["group_id"]
    >>> set(groups[train_rows]) & set(groups[test_rows])
    set()
    """
    job = job or Job()
    table = read_table(table, job=job)
    if not 0 < test_share < 1:
        raise LandlearnError(f"`test_share` is {test_share:g}. Use a fraction such as 0.3.")
    y, names = np.zeros(len(table), np.int64), ["all"]
    if class_field:
        y, legend = read_classes(table, table.require(class_field, "class_field"), None, job)
        names = legend.names
    rows = np.flatnonzero(y >= 0)
    steps = job.without_progress()
    groups, _ = steps.call(
        lambda: held_out_together(table, rows, group_field, validation, block_size, steps)
    )
    y, is_test = y[rows], np.zeros(len(table), bool)
    divisible = steps.call(lambda: assessable(y, groups)) if len(rows) else np.zeros(0, bool)
    free = ~np.isin(groups, groups[~divisible])
    if len(np.unique(groups[free])) < 2:
        raise LandlearnError(
            f"'{table.name}' cannot be split, because no class has groups to spare. Label each "
            "class in several places, or set `validation='random'` to split single rows."
        )
    shares, rng = [1 - test_share, test_share], np.random.default_rng(seed)
    is_test[rows[free]] = (
        job.call(lambda: partition_groups(y[free], groups[free], shares, rng)) == 1
    )
    tested = np.bincount(y, is_test[rows], len(names)).astype(np.int64)
    totals = np.bincount(y, minlength=len(names))
    job.info(
        f"Test part: {counted(int(is_test.sum()), 'row')} ({is_test.mean():.1%}); by class: "
        + listing(
            (f"{n} {t:,} of {all_:,}" for n, t, all_ in zip(names, tested, totals, strict=True)), 50
        )
    )
    if untested := [name for name, count in zip(names, tested, strict=True) if not count]:
        job.warn(f"Only in the training part, for want of groups: {listing(untested)}.")
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)
