"""Counting a forest's votes with numba: the cells and bitsets of `forest_numpy`, in the cache.

Importing this imports numba and compiles the main loop. Nothing is cached on disk, as numba's cache
fails once a plugin's folder is renamed. The compiled loops check no index: `BlockForest` describes
the arrays and sizes them.
"""

import operator
from math import ceil
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uint64
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .compiled_forest import CompiledForest, Cuts, cell_order
from .stage import Columns

WORDS = 64
ROWS = 64 * WORDS

_PART_BYTES = 32 << 20
_LEAST_PART = 16 * ROWS
_CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.IntType(64), WORDS)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class BlockForest:
    """A compiled forest laid out for the

    A rank is two digits, the low one of `shift` bits. `layout` (features, 4) holds that shift and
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
        self.layout = np.stack([shift, low, high, end], axis=1)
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
            inverse = self._sort(used, size, ranks)
            self._count(ranks, size, counts)
            for values, out in zip(counts, votes, strict=True):
                _look_up(values, inverse, out[start : start + size])
        return votes

    def _sort(self, used: list[Array], size: int, ranks: Array) -> Array:
        """Write `size` rows' ranks by cell, padded to whole blocks. Give the inverse order."""
        forest = self._forest
        for cuts, column, rank in zip(forest.cuts, used, ranks, strict=True):
            checkpoint()
            _rank(cuts, np.reshape(column, size), rank)
        order = cell_order(ranks[:, :size], forest.splits_below, forest.first_cut, ROWS)
        padded = np.pad(order.astype(np.uint32), (0, -size % ROWS), "edge")
        for rank in ranks:
            _look_up(rank[:size].copy(), padded, rank)
        inverse = np.empty(size, np.uint32)
        inverse[order] = np.arange(size, dtype=np.uint32)
        return inverse

    def _count(self, ranks: Array, size: int, counts: Array) -> None:
        classes, digits = len(counts), len(self.roots).bit_length()
        tables, sets = _aligned_sets(self._tables), _aligned_sets(self._most_leaves + 1)
        tables[:WORDS] = ~np.uint64(0)
        # A class has the current tree's votes, then for each power of 2 a waiting set and a digit.
        counters = _aligned_sets(classes * (1 + 2 * digits))
        queue = np.empty((2 * self._most_leaves + 2, 2), np.int32)
        counts[:] = 0
        for first in range(0, size, ROWS):
            checkpoint()
            _tabulate(ranks, first, self.layout, tables)
            _traverse(self.roots, self.splits, tables, sets, queue, counters, classes)
            _unpack_counts(counters, digits, first, counts)


def _rank(cuts: Cuts, column: Array, ranks: Array) -> None:
    """`cuts.rank`, with the columns brought to two types so that few loops are compiled."""
    if column.dtype.kind in "iu" and column.itemsize <= 2:
        short = np.require(column, f"{column.dtype.kind}2", ["C", "A", "W"])
        _look_up(cuts.table(short.dtype, ranks.dtype), short.view(np.uint16), ranks)
        return
    with np.errstate(over="ignore"):
        values = np.require(column, np.float32, ["C", "A", "W"])
    _search(values, cuts.bucket(values, np.int32), cuts.edges, cuts.padded, ranks)


def _aligned_sets(number: int) -> Array:
    """Empty sets, end to end. A vector that straddles two lines of the cache is slow to move."""
    words = np.zeros(number * WORDS + _CACHE_LINE // 8, np.uint64)
    return words[-words.ctypes.data % _CACHE_LINE // 8 :][: number * WORDS]


class _SetType(types.Type):
    """A bitset of `ROWS` rows, which the processor holds in its vector registers.

    LLVM turns `&`, `|` and `^` on it into whatever vector instructions there are. Loops over words
    would compile more slowly, and test for overlapping arrays at every split.
    """


_SET = _SetType(f"{__name__}.set")
register_model(_SetType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    words = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(words, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, sets: Any, index: Any) -> Any:
    """`sets[index]` of contiguous uint64 (sets, WORDS). The index is not checked."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _SET(sets, types.intp), build


@intrinsic
def store(_: Any, sets: Any, index: Any, rows: Any) -> Any:
    """`sets[index] = rows`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.void(sets, types.intp, _SET), build


@intrinsic
def empty_set(_: Any) -> Any:
    """The empty set."""
    return _SET(), lambda *_: _VECTOR(None)


@intrinsic
def has_rows(_: Any, rows: Any) -> Any:
    """Whether a set holds a row."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.icmp_unsigned("!=", arguments[0], _VECTOR(None))
        number = ir.IntType(WORDS)
        return builder.icmp_unsigned("!=", builder.bitcast(flags, number), number(0))

    return types.boolean(_SET), build


def _define(operation: Any, instruction: str) -> None:
    @lower_builtin(operation, _SetType, _SetType)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    @type_callable(operation)
    def result(context: Any) -> Any:
        return lambda first, second: _SET if first == second == _SET else None


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")


@njit(**_OPTIONS)
def _look_up(table: Array, indices: Array, out: Array) -> None:
    """`out[:] = table[indices]`, without the wide copy of `indices` that NumPy makes."""
    for row in range(len(indices)):
        out[row] = table[indices[row]]


@njit(**_OPTIONS)
def _search(column: Array, buckets: Array, below: Array, cuts: Array, ranks: Array) -> None:
    """Rank values, given each one's bucket and the number of cuts `below` each bucket."""
    for row in range(len(column)):
        # The limit keeps a NaN, whose bucket is any number, inside the table.
        value, bucket = column[row], min(uint64(buckets[row]), uint64(len(below) - 2))
        rank, most = uint64(below[bucket]), uint64(below[bucket + uint64(1)])
        while most - rank > 1:
            middle = rank + most >> uint64(1)
            rank, most = (middle, most) if value > cuts[middle] else (rank, middle)
        ranks[row] = rank + uint64(value > cuts[rank])


@njit(**_OPTIONS)
def _tabulate(ranks: Array, first: int, layout: Array, tables: Array) -> None:
    """Fill each feature's two tables for the block that starts at row `first`."""
    for feature in range(len(layout)):
        shift, low = layout[feature, 0], layout[feature, 1]
        high, end = layout[feature, 2], layout[feature, 3]
        for index in range(low, end):
            store(tables, index, empty_set())
        for row in range(ROWS):
            # Neighbours go to different words, so that no write waits for the one before.
            rank = ranks[feature, uint64(first + row)]
            word, bit = row % WORDS, uint64(1 << row // WORDS)
            tables[uint64((low + (rank & (1 << shift) - 1)) * WORDS + word)] |= bit
            tables[uint64((high + 1 + (rank >> shift)) * WORDS + word)] |= bit
        below = empty_set()
        for index in range(low, end):
            below = empty_set() if index == high else below | load(tables, index)
            store(tables, index, below)


@njit("void(i4[::1], i4[:, ::1], u8[::1], u8[::1], i4[:, ::1], u8[::1], i8)", **_OPTIONS)
def _traverse(
    roots: Array,
    splits: Array,
    tables: Array,
    sets: Array,
    queue: Array,
    counters: Array,
    classes: int,
) -> None:
    """Take a block down every tree, and add the votes to `counters`.

    `queue` lists nodes, each with the slot in `sets` of its rows: splits from the start, and leaves
    from the middle. A child is always written there, but only kept if a row reaches it, because
    the processor could not predict a branch on that.

    Votes are added with carry-save: one waits at a power of 2 until a second comes, so a tree costs
    one addition a class on average.
    """
    middle = uint64(len(queue) // 2)
    for tree in range(len(roots)):
        root, head, free = roots[tree], uint64(0), 1
        store(sets, 0, load(tables, 0))
        queue[0, 0], queue[0, 1], queue[middle, 0], queue[middle, 1] = root, 0, root, 0
        tail, last = uint64(root >= 0), middle + uint64(root < 0)
        while head < tail:
            split, slot = uint64(queue[head, 0]), queue[head, 1]
            head += uint64(1)
            low, high, rows = splits[split, 0], splits[split, 1], load(sets, slot)
            left = rows & (load(tables, high) | load(tables, high + 1) & load(tables, low))
            right = rows ^ left
            store(sets, slot, left)
            store(sets, free, right)
            node, is_reached = splits[split, 2], has_rows(left)
            queue[tail, 0], queue[tail, 1], queue[last, 0], queue[last, 1] = node, slot, node, slot
            tail += uint64(is_reached & (node >= 0))
            last += uint64(is_reached & (node < 0))
            node, is_reached = splits[split, 3], has_rows(right)
            queue[tail, 0], queue[tail, 1], queue[last, 0], queue[last, 1] = node, free, node, free
            tail += uint64(is_reached & (node >= 0))
            last += uint64(is_reached & (node < 0))
            free += is_reached
        for leaf in range(middle, last):
            label = ~queue[leaf, 0]
            store(counters, label, load(counters, label) | load(sets, queue[leaf, 1]))
        for label in range(classes):
            carry, index, earlier = load(counters, label), label + classes, tree
            store(counters, label, empty_set())
            while earlier & 1:
                waiting, digit = load(counters, index), load(counters, index + classes)
                store(counters, index, empty_set())
                store(counters, index + classes, waiting ^ digit ^ carry)
                carry = waiting & digit | (waiting ^ digit) & carry
                index, earlier = index + 2 * classes, earlier >> 1
            store(counters, index, carry)


@njit(**_OPTIONS)
def _unpack_counts(counters: Array, digits: int, first: int, counts: Array) -> None:
    """Move the numbers in `counters` to the zeros of `counts` (classes, rows), from row `first`."""
    classes = len(counts)
    for label in range(classes):
        carry = empty_set()
        for power in range(digits):
            index = label + (2 * power + 1) * classes
            waiting, digit = load(counters, index), load(counters, index + classes)
            store(counters, index + classes, empty_set())
            store(counters, index, waiting ^ digit ^ carry)
            carry = waiting & digit | (waiting ^ digit) & carry
            for bit in range(64):
                for word in range(WORDS):
                    one = counters[uint64(index * WORDS + word)] >> uint64(bit) & uint64(1)
                    counts[label, uint64(first + bit * WORDS + word)] |= one << uint64(power)
            store(counters, index, empty_set())
