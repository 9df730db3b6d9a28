"""Running a forest on many rows at once with NumPy, on bitsets of 64 rows to a word.

Rows are sorted into cells, and each cell runs only the splits that divide it. One NumPy call
serves a whole level of many trees: calls are then long enough for threads to share the GIL.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import DTypeLike

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .compiled_forest import CompiledForest, Program, cell_order
from .stage import Columns

_CELL_ROWS = 1 << 13  # longer sets make cheaper calls, but reach more of each tree
_DEEP_CELL_ROWS = 3 << 10
_DEEP_TREE_NODES = 4000
_SET_BYTES = 32 << 20
_PART_BYTES = 112 << 20
_LONGEST_UNION = 32
_SETS_PER_COUNT = 64
_ONE_TABLE_ROWS = 1 << 12
_ALL_ROWS = ~np.uint64(0)

type Run = Iterator[tuple[Program, Array]]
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
    rows, buffer = len(columns[0]), _Buffer()
    results = np.empty((n_outputs, rows), np.float32)
    if not forest.cuts:
        results[:] = work(_run(forest, np.zeros((0, 1), forest.rank_type), buffer))[:, :1]
        return results
    # Ranks, results and orders.
    row_bytes = 2 * len(forest.cuts) + np.dtype(dtype).itemsize * n_outputs + 32
    step = ceil(rows / ceil(rows * row_bytes / _PART_BYTES))
    size = (
        _DEEP_CELL_ROWS if len(forest.test) > _DEEP_TREE_NODES * len(forest.roots) else _CELL_ROWS
    )
    for start in range(0, rows, step):
        part = slice(start, start + step)
        ranks, inverse = _sorted_ranks(forest, [columns[f][part] for f in forest.features], size)
        found = np.empty((n_outputs, len(inverse)), dtype)
        for first in range(0, len(inverse), size):
            cell = ranks[:, first : first + size]
            found[:, first : first + size] = work(_run(forest, cell, buffer))[:, : cell.shape[1]]
        for values, out in zip(found, results[:, part], strict=True):
            out[:] = values.take(inverse, mode="clip")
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
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return ranks, inverse


class _Buffer:
    """One buffer for the sets of all programs, as fresh pages cost more than the work on them."""

    def __init__(self) -> None:
        self._words = np.empty(0, np.uint64)

    def sets(self, number: int, words: int) -> Array:
        if len(self._words) < number * words:
            self._words = np.empty(max(number * words, _SET_BYTES // 4), np.uint64)
        return self._words[: number * words].reshape(number, words)


def _run(forest: CompiledForest, ranks: Array, buffer: _Buffer) -> Run:
    """Evaluate the splits for `ranks` (features, rows)."""
    rows = ranks.shape[1]
    words = -(-rows // 64)
    low, high = ranks.min(axis=1), ranks.max(axis=1)
    padded = np.zeros((len(ranks), 64 * words), ranks.dtype)
    np.subtract(ranks, low[:, None], out=padded[:, :rows])
    rank_sets = _RankSets(padded, int((high - low).max(initial=0)))
    for program in forest.programs(low, high, _SET_BYTES // (8 * words)):
        checkpoint()
        addresses = rank_sets.addresses(program.feature, program.limit - low.take(program.feature))
        splits = len(program.source)
        widest = int(np.diff(program.steps).max(initial=0))
        sets, scratch = np.split(buffer.sets(2 * splits + 2 + widest, words), [2 * splits + 2])
        sets[-2], sets[-1] = _ALL_ROWS, 0
        for start, stop in pairwise(program.steps):
            left, right = sets[start:stop], sets[splits + start : splits + stop]
            rank_sets.fetch(addresses[:, start:stop], left, right)
            parent = _gather(sets, program.source[start:stop], scratch[: stop - start])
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
    than counting. The unions of each class are then counted in batches of equal size.
    """
    commonest = np.bincount(program.label).argmax()
    votes[commonest] += program.trees
    (counted,) = (program.label != commonest).nonzero()
    if not len(counted):
        return
    key = (program.label.astype(np.intp) * program.trees + program.tree).take(counted)
    order = key.astype(np.min_scalar_type(key.max())).argsort(kind="stable")
    key = key.take(order)
    begins = np.diff(key, prepend=-1) != 0
    begins[::_LONGEST_UNION] = True
    (starts,) = begins.nonzero()
    unions, row = _unions(sets, program.leaf.take(counted.take(order)), starts)
    label = key.take(starts) // program.trees
    sizes = np.bincount(label)
    gaps = -sizes % _SETS_PER_COUNT
    padded = np.full(len(row) + gaps.sum(), len(row))
    padded[np.arange(len(row)) + (np.cumsum(gaps) - gaps).take(label)] = row
    totals = _count(unions.take(padded.reshape(-1, _SETS_PER_COUNT).T, axis=0))
    edges = np.cumsum(sizes + gaps)[:-1] // _SETS_PER_COUNT
    for class_votes, class_totals in zip(votes, np.split(totals, edges), strict=False):
        if len(class_totals):
            total = class_totals.sum(axis=0, dtype=votes.dtype)
            class_votes += total
            votes[commonest] -= total


def _unions(sets: Array, members: Array, starts: Array) -> tuple[Array, Array]:
    """The unions of the runs of `sets[members]` from `starts`, then an empty set; each run's row.

    With the longest runs first, the k-th members of all runs are added by one slice.
    """
    lengths = np.diff(starts, append=len(members))
    order = (_LONGEST_UNION - lengths).astype(np.uint8).argsort(kind="stable")
    starts = starts.take(order)
    runs, *longer = (len(starts) - np.cumsum(np.bincount(lengths))[:-1]).tolist()
    unions = np.empty((runs + 1, sets.shape[1]), np.uint64)
    scratch = np.empty_like(unions[: max(longer, default=0)])
    _gather(sets, members.take(starts), unions[:-1])
    unions[-1] = 0
    for k, width in enumerate(longer, 1):
        unions[:width] |= _gather(sets, members[k:].take(starts[:width]), scratch[:width])
    row = np.empty_like(order)
    row[order] = np.arange(runs)
    return unions, row


class _RankSets:
    """The sets `ranks[feature] <= limit`, for ranks (features, rows) with rows a multiple of 64.

    A table of every such set can be too large for the cache. The ranks are then compared as two
    digits, each with a table about the square root of that size.
    """

    def __init__(self, ranks: Array, highest: int) -> None:
        bits = [_pack(ranks & (1 << bit)) for bit in range(max(1, highest.bit_length()))]
        self._shift = len(bits) // 2 if len(ranks) << len(bits) > _ONE_TABLE_ROWS else 0
        self._features = len(ranks)
        self._high = _below_table(bits[self._shift :])
        self._low = _below_table(bits[: self._shift]) if self._shift else None

    def addresses(self, feature: Array, limit: Array) -> Array:
        """Where `fetch` finds these sets: (1 or 3, sets)."""
        high = (limit >> self._shift) * self._features + feature
        if self._low is None:
            return (high + self._features)[None]
        low = ((limit & (1 << self._shift) - 1) + 1) * self._features + feature
        return np.stack([high + self._features, low, high])

    def fetch(self, addresses: Array, out: Array, scratch: Array) -> None:
        """Write the sets to `out` (sets, words), overwriting `scratch` of the same shape."""
        _gather(self._high, addresses[0], out)
        if self._low is not None:
            out &= _gather(self._low, addresses[1], scratch)
            out |= _gather(self._high, addresses[2], scratch)


def _gather(sets: Array, indices: Array, out: Array) -> Array:
    """`sets[indices]` without the extra copy that NumPy makes when it checks the indices."""
    return sets.take(indices, axis=0, out=out, mode="clip")


def _count(sets: Array) -> Array:
    """How many of `sets` (a power of two, ..., words) hold each row: (..., rows).

    One half is added to the other as binary numbers until one is left. `sets` is overwritten.
    """
    dtype = np.min_scalar_type(len(sets))
    digits = [sets]
    while half := len(digits[0]) // 2:
        sums = [digits[0][:half] ^ digits[0][half:]]
        carry = digits[0][:half] & digits[0][half:]
        for digit in digits[1:]:
            first, second = digit[:half], digit[half:]
            second ^= first
            first ^= carry
            carry ^= second
            first |= second
            first ^= carry
            sums.append(carry)  # the parity of the three
            carry = first  # their majority
        digits = [*sums, carry]
    total = np.zeros((*sets.shape[1:-1], 64 * sets.shape[-1]), dtype)
    for digit in reversed(digits):
        total += total
        total += np.unpackbits(digit[0].view(np.uint8), axis=-1)
    return total


def index_of_set(sets: Array) -> Array:
    """Which of `sets` (sets, ..., words) holds each row, if one alone does: (..., rows).

    The union of the upper half is the highest binary digit. That half is then laid over the lower
    one, and so on. `sets` is overwritten.
    """
    indices = np.zeros((*sets.shape[1:-1], 64 * sets.shape[-1]), np.min_scalar_type(len(sets) - 1))
    for bit in reversed(range((len(sets) - 1).bit_length())):
        sets, upper = sets[: 1 << bit], sets[1 << bit :]
        indices += indices
        indices += np.unpackbits(np.bitwise_or.reduce(upper).view(np.uint8), axis=-1)
        sets[: len(upper)] |= upper
    return indices


def _pack(flags: Array) -> Array:
    return np.packbits(flags != 0, axis=-1).view(np.uint64)


def _below_table(bits: list[Array]) -> Array:
    """Row `k * features + f` is the set whose number in `bits`, lowest first, is below k."""
    table = np.empty(((1 << len(bits)) + 1, *bits[0].shape), np.uint64)
    table[0], table[1] = 0, _ALL_ROWS
    for power, bit in enumerate(bits):
        known, clear = table[1 : (1 << power) + 1], ~bit
        np.bitwise_or(known, clear, out=table[len(known) + 1 : 2 * len(known) + 1])
        known &= clear
    return table.reshape(-1, table.shape[-1])
