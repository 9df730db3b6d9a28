"""A forest's distinct thresholds, and the ranks of values among them.

A value's rank is the number of its feature's cuts below it, so `value <= cuts[k]` is `rank <= k`.
Small whole numbers then stand for pixels of every type.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from ...runtime.arrays import Array

_BUCKETS_A_CUT = 16
_MOST_BUCKETS = 1 << 18
_STEP = 1 << 16  # values at a time, which keeps the temporary arrays in the cache
_SAMPLE = 128


class Cuts:
    """The distinct float32 `thresholds` of one feature, in order.

    `padded` adds infinity to them, and `edges` (buckets + 1,) counts those below each bucket.
    """

    def __init__(self, thresholds: Array) -> None:
        self.values = np.unique(thresholds)
        count = len(self.values)
        self.padded = np.append(self.values, np.float32(np.inf))
        self._buckets = min(_BUCKETS_A_CUT * count, _MOST_BUCKETS)
        low, high = np.clip(self.values[[0, -1]], -1e30, 1e30).tolist()
        self._low = np.float32(low)
        self._scale = np.float32(self._buckets / max(high - low, 1e-30))
        held = np.bincount(self.bucket(self.values), minlength=self._buckets + 1)
        self._crowded = count + 1
        self.edges = np.concatenate([[0], np.cumsum(held)]).astype(np.uint32)
        below = np.where(held > 1, self._crowded, self.edges[:-1])
        self._below = below.astype(np.min_scalar_type(self._crowded))

    def rank(self, column: Array, out: Array) -> None:
        """Write the ranks of `column`, rounded to float32, to `out`; both are (rows,)."""
        is_short = column.dtype.kind in "iu" and column.itemsize <= 2
        table = self.table(column.dtype, out.dtype) if is_short else None
        for start in range(0, len(column), _STEP):
            part = slice(start, start + _STEP)
            if table is None:
                out[part] = self._rank_reals(column[part])
            else:
                table.take(column[part], out=out[part], mode="wrap")

    def table(self, dtype: np.dtype[np.integer], rank_type: DTypeLike) -> Array:
        """The rank of every value of a short type, with the negative ones at the end."""
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max + 1
        edges = (np.floor(self.values) + 1).clip(low, high).astype(np.intp)
        runs = np.diff(edges, prepend=low, append=high)
        return np.roll(np.repeat(np.arange(len(runs), dtype=rank_type), runs), low)

    def _rank_reals(self, column: Array) -> Array:
        """Several times quicker than a binary search, which only crowded buckets need."""
        with np.errstate(over="ignore"):
            values = column.astype(np.float32, copy=False)
        ranks: Array = self._below.take(self.bucket(values), mode="clip")
        crowded = np.flatnonzero(ranks == self._crowded)
        ranks += values > self.padded.take(ranks, mode="clip")
        ranks[crowded] = np.searchsorted(self.values, values[crowded])
        return ranks

    def bucket(self, values: Array, dtype: DTypeLike = np.intp) -> Array:
        """Rounding does no harm: it is the same for cuts and values, and keeps their order."""
        with np.errstate(over="ignore"):
            position: Array = values - self._low
            position *= self._scale
        return position.clip(0, self._buckets, out=position).astype(dtype)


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
