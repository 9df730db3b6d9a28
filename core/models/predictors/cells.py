"""Sorting rows into cells of similar rows, which reach only a small part of each tree."""

from __future__ import annotations

import numpy as np

from ...arrays import Array

_SAMPLE = 128


def cell_order(ranks: Array, splits_below: Array, first_cut: Array, size: int) -> Array:
    """An order of the rows of `ranks` (features, rows) in which each run of `size` is alike.

    The rows are halved again and again, as in a k-d tree, on the feature along which they are
    spread over the most splits. `splits_below[first_cut[feature] + rank]` measures that.
    """
    order = np.arange(ranks.shape[1])
    pending = [order]
    while pending:
        rows = pending.pop()
        if len(rows) > size and len(ranks):
            sample = ranks[:, rows[:: max(1, len(rows) // _SAMPLE)]]
            feature = splits_below[sample + first_cut[:, None]].std(axis=1).argmax()
            rows[:] = rows.take(ranks[feature].take(rows).argsort(kind="stable"))
            middle = size * (-(-len(rows) // size) // 2)
            pending += rows[:middle], rows[middle:]
    return order
