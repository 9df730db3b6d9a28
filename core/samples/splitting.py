"""Dividing a sample table into a training and a test part."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError, listing
from ..job import Job
from ..text import counted
from .dataset import read_classes, read_groups, regroup
from .fields import CLASS
from .folds import assessable, deal
from .reading import TableLike, read_table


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

    Groups stay whole unless `validation` is "random", and each class is divided as near to
    `test_share` as its groups allow. A class with one group goes to training, and so do rows
    without a label.
    """
    job = job or Job()
    table = read_table(table, job=job)
    if not 0 < test_share < 1:
        raise LandlearnError(f"TEST_SHARE is {test_share:g}. Use a fraction such as 0.3.")
    y, names = np.zeros(len(table), np.int64), ["all"]
    if class_field:
        y, legend = read_classes(table, table.require(class_field, "CLASS_FIELD"), None, job)
        names = legend.names
    rows = np.flatnonzero(y >= 0)
    steps = job.part(0, 0)
    groups = steps.call(
        lambda: regroup(table, read_groups(table, group_field)[1], rows, validation, block_size)
    )
    y, is_test = y[rows], np.zeros(len(table), bool)
    divisible = steps.call(lambda: assessable(y, groups)) if len(rows) else np.zeros(0, bool)
    free = ~np.isin(groups, groups[~divisible])
    if len(np.unique(groups[free])) < 2:
        raise LandlearnError(
            f"'{table.name}' cannot be split, because no class has groups to spare. Label each "
            "class in several places, or set VALIDATION=random to split single rows."
        )
    shares, rng = [1 - test_share, test_share], np.random.default_rng(seed)
    is_test[rows[free]] = job.call(lambda: deal(y[free], groups[free], shares, rng)) == 1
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
