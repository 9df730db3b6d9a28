"""The loops that numba compiles to count a forest's votes, a block of `ROWS` rows at a time.

They check no index: `forest_blocks` describes the arrays and sizes them. Nothing is cached on
disk, as numba's cache fails once a plugin's folder is renamed.
"""

from __future__ import annotations

from numba import njit, uint64

from ...runtime.arrays import Array
from .wide_sets import ROWS, WORDS, has_rows, load, no_rows, store

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@njit(**_OPTIONS)
def look_up(table: Array, indices: Array, out: Array) -> None:
    """`out[:] = table[indices]`, without the wide copy of `indices` that NumPy makes."""
    for row in range(len(indices)):
        out[row] = table[indices[row]]


@njit(**_OPTIONS)
def search(column: Array, buckets: Array, below: Array, cuts: Array, ranks: Array) -> None:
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
def tabulate(ranks: Array, first: int, places: Array, tables: Array) -> None:
    """Fill each feature's two tables for the block that starts at row `first`."""
    for feature in range(len(places)):
        shift, low = places[feature, 0], places[feature, 1]
        high, end = places[feature, 2], places[feature, 3]
        for index in range(low, end):
            store(tables, index, no_rows())
        for row in range(ROWS):
            # Neighbours go to different words, so that no write waits for the one before.
            rank = ranks[feature, uint64(first + row)]
            word, bit = row % WORDS, uint64(1 << row // WORDS)
            tables[uint64((low + (rank & (1 << shift) - 1)) * WORDS + word)] |= bit
            tables[uint64((high + 1 + (rank >> shift)) * WORDS + word)] |= bit
        below = no_rows()
        for index in range(low, end):
            below = no_rows() if index == high else below | load(tables, index)
            store(tables, index, below)


@njit("void(i4[::1], i4[:, ::1], u8[::1], u8[::1], i4[:, ::1], u8[::1], i8)", **_OPTIONS)
def descend(
    roots: Array, splits: Array, tables: Array, sets: Array, met: Array, tally: Array, classes: int
) -> None:
    """Take a block down every tree, and add the votes to `tally`.

    `met` lists nodes, each with the slot in `sets` of its rows: splits from the start, and leaves
    from the middle. A child is always written there, but only kept if a row reaches it, because
    the processor could not foresee a branch on that.

    Votes are added with carry-save: one waits at a power of 2 until a second comes, so a tree costs
    one addition a class on average.
    """
    middle = uint64(len(met) // 2)
    for tree in range(len(roots)):
        root, head, free = roots[tree], uint64(0), 1
        store(sets, 0, load(tables, 0))
        met[0, 0], met[0, 1], met[middle, 0], met[middle, 1] = root, 0, root, 0
        tail, last = uint64(root >= 0), middle + uint64(root < 0)
        while head < tail:
            split, slot = uint64(met[head, 0]), met[head, 1]
            head += uint64(1)
            low, high, rows = splits[split, 0], splits[split, 1], load(sets, slot)
            left = rows & (load(tables, high) | load(tables, high + 1) & load(tables, low))
            right = rows ^ left
            store(sets, slot, left)
            store(sets, free, right)
            node, is_reached = splits[split, 2], has_rows(left)
            met[tail, 0], met[tail, 1], met[last, 0], met[last, 1] = node, slot, node, slot
            tail += uint64(is_reached & (node >= 0))
            last += uint64(is_reached & (node < 0))
            node, is_reached = splits[split, 3], has_rows(right)
            met[tail, 0], met[tail, 1], met[last, 0], met[last, 1] = node, free, node, free
            tail += uint64(is_reached & (node >= 0))
            last += uint64(is_reached & (node < 0))
            free += is_reached
        for leaf in range(middle, last):
            label = ~met[leaf, 0]
            store(tally, label, load(tally, label) | load(sets, met[leaf, 1]))
        for label in range(classes):
            carry, place, earlier = load(tally, label), label + classes, tree
            store(tally, label, no_rows())
            while earlier & 1:
                waiting, digit = load(tally, place), load(tally, place + classes)
                store(tally, place, no_rows())
                store(tally, place + classes, waiting ^ digit ^ carry)
                carry = waiting & digit | (waiting ^ digit) & carry
                place, earlier = place + 2 * classes, earlier >> 1
            store(tally, place, carry)


@njit(**_OPTIONS)
def hand_out(tally: Array, digits: int, first: int, counts: Array) -> None:
    """Move the numbers in `tally` to the zeros of `counts` (classes, rows), from row `first`."""
    classes = len(counts)
    for label in range(classes):
        carry = no_rows()
        for power in range(digits):
            place = label + (2 * power + 1) * classes
            waiting, digit = load(tally, place), load(tally, place + classes)
            store(tally, place + classes, no_rows())
            store(tally, place, waiting ^ digit ^ carry)
            carry = waiting & digit | (waiting ^ digit) & carry
            for bit in range(64):
                for word in range(WORDS):
                    one = tally[uint64(place * WORDS + word)] >> uint64(bit) & uint64(1)
                    counts[label, uint64(first + bit * WORDS + word)] |= one << uint64(power)
            store(tally, place, no_rows())
