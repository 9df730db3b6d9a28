"""Running a forest on many rows at once, with sets of rows held as bits, and counting its votes.

Rows are sorted into cells, and each cell runs only the splits that divide it. One NumPy call
serves a whole level of many trees: calls are then long enough for threads to share the GIL.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import DTypeLike

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .bitsets import ALL, RankSets, count, gather
from .forest_program import CompiledForest, Program
from .ranks import cell_order
from .stage import Columns

_CELL = 1 << 13  # rows; longer sets make cheaper calls, but reach more of each tree
_DEEP_CELL = 3 << 10
_DEEP_TREE = 4000  # nodes
_SET_BYTES = 32 << 20
_PART_BYTES = 112 << 20
_LONGEST_UNION = 32
_PILE = 64

Run = Iterator[tuple[Program, Array]]
"""A cell's programs in the order of the trees, each with its sets and then an empty one."""


def count_votes(forest: CompiledForest, columns: Columns) -> Array:
    """The votes as float32 (classes, rows), for at least one row."""
    dtype = np.min_scalar_type(len(forest.roots))
    work = partial(_cell_votes, forest.n_classes, dtype)
    return map_cells(forest, columns, work, forest.n_classes, dtype)


def map_cells(
    forest: CompiledForest,
    columns: Columns,
    work: Callable[[Run], Array],
    n_outputs: int,
    dtype: DTypeLike,
) -> Array:
    """Join `work(run)` (n_outputs, padded rows) over all cells, as float32 (n_outputs, rows).

    The results are held as `dtype` until they are back in order. There is at least one row.
    """
    rows, memory = len(columns[0]), _Memory()
    results = np.empty((n_outputs, rows), np.float32)
    if not forest.cuts:
        results[:] = work(_run(forest, np.zeros((0, 1), forest.rank_type), memory))[:, :1]
        return results
    # Ranks, results and orders.
    row_bytes = 2 * len(forest.cuts) + np.dtype(dtype).itemsize * n_outputs + 32
    step = ceil(rows / ceil(rows * row_bytes / _PART_BYTES))
    size = _DEEP_CELL if len(forest.test) > _DEEP_TREE * len(forest.roots) else _CELL
    for start in range(0, rows, step):
        part = slice(start, start + step)
        ranks, back = _sorted_ranks(forest, [columns[f][part] for f in forest.features], size)
        found = np.empty((n_outputs, len(back)), dtype)
        for first in range(0, len(back), size):
            cell = ranks[:, first : first + size]
            found[:, first : first + size] = work(_run(forest, cell, memory))[:, : cell.shape[1]]
        for values, out in zip(found, results[:, part], strict=True):
            out[:] = values.take(back, mode="clip")
        del ranks, cell, found
    return results


def _sorted_ranks(forest: CompiledForest, used: list[Array], size: int) -> tuple[Array, Array]:
    """The ranks (features, rows) in cells of `size`, and where each row went."""
    ranks = np.empty((len(used), len(used[0])), forest.rank_type)
    for cuts, column, rank in zip(forest.cuts, used, ranks, strict=True):
        checkpoint()
        cuts.rank(np.asarray(column), rank)
    order = cell_order(ranks, forest.splits_below, forest.first_cut, size)
    for rank in ranks:
        rank[:] = rank.take(order, mode="clip")
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return ranks, back


class _Memory:
    """One buffer for the sets of all programs, as fresh pages cost more than the work on them."""

    def __init__(self) -> None:
        self._words = np.empty(0, np.uint64)

    def sets(self, number: int, words: int) -> Array:
        if len(self._words) < number * words:
            self._words = np.empty(max(number * words, _SET_BYTES // 4), np.uint64)
        return self._words[: number * words].reshape(number, words)


def _run(forest: CompiledForest, ranks: Array, memory: _Memory) -> Run:
    """Carry out the splits for `ranks` (features, rows)."""
    rows = ranks.shape[1]
    words = -(-rows // 64)
    low, high = ranks.min(axis=1), ranks.max(axis=1)
    padded = np.zeros((len(ranks), 64 * words), ranks.dtype)
    np.subtract(ranks, low[:, None], out=padded[:, :rows])
    rank_sets = RankSets(padded, int((high - low).max(initial=0)))
    for program in forest.programs(low, high, _SET_BYTES // (8 * words)):
        checkpoint()
        addresses = rank_sets.addresses(program.feature, program.limit - low.take(program.feature))
        splits = len(program.source)
        widest = int(np.diff(program.steps).max(initial=0))
        sets, scratch = np.split(memory.sets(2 * splits + 2 + widest, words), [2 * splits + 2])
        sets[-2], sets[-1] = ALL, 0
        for start, stop in pairwise(program.steps):
            left, right = sets[start:stop], sets[splits + start : splits + stop]
            rank_sets.fetch(addresses[:, start:stop], left, right)
            parent = gather(sets, program.source[start:stop], scratch[: stop - start])
            left &= parent
            np.bitwise_xor(parent, left, out=right)
        yield program, sets


def _cell_votes(n_classes: int, dtype: DTypeLike, run: Run) -> Array:
    votes = np.empty(0)
    for program, sets in run:
        if not votes.size:
            votes = np.zeros((n_classes, 64 * sets.shape[1]), dtype)
        _add_votes(program, sets, votes)
    return votes


def _add_votes(program: Program, sets: Array, votes: Array) -> None:
    """Add the votes of a program's leaves. The class with most leaves gets what the rest leave.

    One tree's leaves share no row, so those of a class are united first, which is much cheaper
    than counting. The unions of each class are then counted in piles of equal height.
    """
    commonest = np.bincount(program.label).argmax()
    votes[commonest] += program.trees
    (counted,) = (program.label != commonest).nonzero()
    if not len(counted):
        return
    key = (program.label.astype(np.intp) * program.trees + program.voter).take(counted)
    order = key.astype(np.min_scalar_type(key.max())).argsort(kind="stable")
    key = key.take(order)
    begins = np.diff(key, prepend=-1) != 0
    begins[::_LONGEST_UNION] = True
    (starts,) = begins.nonzero()
    unions, row = _unite(sets, program.leaf.take(counted.take(order)), starts)
    label = key.take(starts) // program.trees
    sizes = np.bincount(label)
    gaps = -sizes % _PILE
    piles = np.full(len(row) + gaps.sum(), len(row))
    piles[np.arange(len(row)) + (np.cumsum(gaps) - gaps).take(label)] = row
    totals = count(unions.take(piles.reshape(-1, _PILE).T, axis=0))
    edges = np.cumsum(sizes + gaps)[:-1] // _PILE
    for class_votes, class_totals in zip(votes, np.split(totals, edges), strict=False):
        if len(class_totals):
            total = class_totals.sum(axis=0, dtype=votes.dtype)
            class_votes += total
            votes[commonest] -= total


def _unite(sets: Array, members: Array, starts: Array) -> tuple[Array, Array]:
    """The unions of the runs of `sets[members]` from `starts`, then an empty set; each run's row.

    With the longest runs first, the k-th members of all runs are added by one slice.
    """
    lengths = np.diff(starts, append=len(members))
    order = (_LONGEST_UNION - lengths).astype(np.uint8).argsort(kind="stable")
    starts = starts.take(order)
    runs, *longer = (len(starts) - np.cumsum(np.bincount(lengths))[:-1]).tolist()
    unions = np.empty((runs + 1, sets.shape[1]), np.uint64)
    scratch = np.empty_like(unions[: max(longer, default=0)])
    gather(sets, members.take(starts), unions[:-1])
    unions[-1] = 0
    for k, width in enumerate(longer, 1):
        unions[:width] |= gather(sets, members[k:].take(starts[:width]), scratch[:width])
    row = np.empty_like(order)
    row[order] = np.arange(runs)
    return unions, row
