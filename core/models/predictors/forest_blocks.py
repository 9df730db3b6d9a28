"""Counting a forest's votes with numba: the cells and sets of `forest_runner`, in the cache.

Importing this imports numba and compiles the main loop.
"""

from __future__ import annotations

from math import ceil

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from . import forest_kernels as kernels
from .forest_program import CompiledForest
from .ranks import Cuts, cell_order
from .stage import Columns
from .wide_sets import ROWS, WORDS

_PART_BYTES = 32 << 20
_LEAST_PART = 16 * ROWS
_CACHE_LINE = 64


class BlockForest:
    """A compiled forest laid out for the kernels.

    A rank is two digits, the low one of `shift` bits. `places` (features, 4) holds that shift and
    where, among a block's tables, the feature's sets `low digit <= k` begin, where its sets
    `high digit < k` begin, and where they end. Set 0 holds all rows. `splits` (splits, 4) holds the
    two sets for a split's cut, then its children: other splits, or `~class` for a leaf.
    """

    def __init__(self, forest: CompiledForest) -> None:
        self._forest = forest
        counts = np.array([len(cuts.values) for cuts in forest.cuts], np.int64)
        shift = np.frexp(counts)[1].astype(np.int64) // 2
        sizes = (1 << shift) + (counts >> shift) + 2
        end = 1 + np.cumsum(sizes)
        low, high = end - sizes, end - sizes + (1 << shift)
        self.places = np.stack([shift, low, high, end], axis=1)
        is_split = forest.test < counts.sum()
        node = np.where(is_split, np.cumsum(is_split) - 1, ~(forest.test - counts.sum()))
        node, cut = node.astype(np.int32), forest.test[is_split]
        upper, lower = np.divmod(forest.cut_rank, 1 << shift[forest.cut_feature])
        self.splits = np.empty((len(cut), 4), np.int32)
        self.splits[:, 0] = (low[forest.cut_feature] + lower).take(cut)
        self.splits[:, 1] = (high[forest.cut_feature] + upper).take(cut)
        self.splits[:, 2:] = node.take(forest.children[is_split])
        self.roots = node.take(forest.roots)
        self._tables = 1 + int(sizes.sum())
        self._most_leaves = 1 + int(np.bincount(forest.tree[is_split]).max(initial=0))
        # One type for ranks and counts, as each further type is compiled anew.
        self._type = np.min_scalar_type(max(int(counts.max(initial=0)), len(self.roots), 1 << 8))

    def count_votes(self, columns: Columns) -> Array:
        """The votes as float32 (classes, rows), for at least one row."""
        forest, rows = self._forest, len(columns[0])
        votes = np.empty((forest.n_classes, rows), np.float32)
        row_bytes = self._type.itemsize * (len(forest.cuts) + forest.n_classes) + 32
        parts = ceil(rows / max(_PART_BYTES // row_bytes, _LEAST_PART))
        step = ROWS * ceil(rows / parts / ROWS)
        ranks = np.empty((len(forest.cuts), step), self._type)
        counts = np.empty((forest.n_classes, step), self._type)
        for start in range(0, rows, step):
            size = min(step, rows - start)
            used = [columns[feature][start : start + size] for feature in forest.features]
            back = self._sort(used, size, ranks)
            self._count(ranks, size, counts)
            for values, out in zip(counts, votes, strict=True):
                kernels.look_up(values, back, out[start : start + size])
        return votes

    def _sort(self, used: list[Array], size: int, ranks: Array) -> Array:
        """Write the ranks of `size` rows in cells, padded to whole blocks. Say where each went."""
        forest = self._forest
        for cuts, column, rank in zip(forest.cuts, used, ranks, strict=True):
            checkpoint()
            _rank(cuts, np.reshape(column, size), rank)
        order = cell_order(ranks[:, :size], forest.splits_below, forest.first_cut, ROWS)
        padded = np.pad(order.astype(np.uint32), (0, -size % ROWS), "edge")
        for rank in ranks:
            kernels.look_up(rank[:size].copy(), padded, rank)
        back = np.empty(size, np.uint32)
        back[order] = np.arange(size, dtype=np.uint32)
        return back

    def _count(self, ranks: Array, size: int, counts: Array) -> None:
        classes, digits = len(counts), len(self.roots).bit_length()
        tables, sets = _sets(self._tables), _sets(self._most_leaves + 1)
        tables[:WORDS] = ~np.uint64(0)
        # A class has the current tree's votes, then for each power of 2 a waiting set and a digit.
        tally = _sets(classes * (1 + 2 * digits))
        met = np.empty((2 * self._most_leaves + 2, 2), np.int32)
        counts[:] = 0
        for first in range(0, size, ROWS):
            checkpoint()
            kernels.tabulate(ranks, first, self.places, tables)
            kernels.descend(self.roots, self.splits, tables, sets, met, tally, classes)
            kernels.hand_out(tally, digits, first, counts)


def _rank(cuts: Cuts, column: Array, ranks: Array) -> None:
    """`cuts.rank`, with the columns brought to two types so that few loops are compiled."""
    if column.dtype.kind in "iu" and column.itemsize <= 2:
        short = np.require(column, f"{column.dtype.kind}2", ["C", "A", "W"])
        kernels.look_up(cuts.table(short.dtype, ranks.dtype), short.view(np.uint16), ranks)
        return
    with np.errstate(over="ignore"):
        values = np.require(column, np.float32, ["C", "A", "W"])
    kernels.search(values, cuts.bucket(values, np.int32), cuts.edges, cuts.padded, ranks)


def _sets(number: int) -> Array:
    """Empty sets, end to end. A vector that straddles two lines of the cache is slow to move."""
    words = np.zeros(number * WORDS + _CACHE_LINE // 8, np.uint64)
    return words[-words.ctypes.data % _CACHE_LINE // 8 :][: number * WORDS]
