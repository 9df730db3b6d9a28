"""Exact forest votes for many rows at once, with sets of rows held as bits.

Rows are sorted into cells, and each cell runs only the splits that divide it. One NumPy call
serves a whole level of many trees: calls are then long enough for threads to share the GIL.
"""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from ...job import checkpoint
from .bitsets import ALL, RankSets, count, gather
from .cells import cell_order
from .forest_program import CompiledForest, Program
from .stage import Columns

_CELL = 1 << 13
_SET_BYTES = 32 << 20
_RANK_BYTES = 64 << 20


def count_votes(forest: CompiledForest, columns: Columns) -> Array:
    """The votes as float32 (classes, rows), for at least one row."""
    rows = len(columns[0])
    votes = np.zeros((forest.n_classes, rows), np.float32)
    parts = max(1, -(-rows * len(forest.cuts) * forest.rank_type.itemsize // _RANK_BYTES))
    step = -(-rows // parts)
    memory = _Memory()
    for start in range(0, rows, step):
        part = votes[:, start : start + step]
        ranks = np.empty((len(forest.cuts), part.shape[1]), forest.rank_type)
        for feature, cuts, out in zip(forest.features, forest.cuts, ranks, strict=True):
            checkpoint()
            cuts.rank(np.asarray(columns[feature][start : start + step]), out)
        order = cell_order(ranks, forest.splits_below, forest.first_cut, _CELL)
        for rank in ranks:
            rank[:] = rank.take(order)
        for first in range(0, len(order), _CELL):
            cell = slice(first, first + _CELL)
            counted = _cell_votes(forest, ranks[:, cell], memory)
            for label in np.flatnonzero(counted.any(axis=1)):
                part[label][order[cell]] = counted[label]
    return votes


class _Memory:
    """One buffer for the sets of all programs, as fresh pages cost more than the work on them."""

    def __init__(self) -> None:
        self._words = np.empty(0, np.uint64)

    def sets(self, number: int, words: int) -> Array:
        if len(self._words) < number * words:
            self._words = np.empty(max(number * words, _SET_BYTES // 4), np.uint64)
        return self._words[: number * words].reshape(number, words)


def _cell_votes(forest: CompiledForest, ranks: Array, memory: _Memory) -> Array:
    """The votes (classes, rows) for `ranks` (features, rows)."""
    rows = ranks.shape[1]
    words = -(-rows // 64)
    low, high = ranks.min(axis=1), ranks.max(axis=1)
    padded = np.zeros((len(ranks), 64 * words), ranks.dtype)
    np.subtract(ranks, low[:, None], out=padded[:, :rows])
    rank_sets = RankSets(padded, int((high - low).max()))
    votes = np.zeros((forest.n_classes, 64 * words), np.min_scalar_type(len(forest.roots)))
    for program in forest.programs(low, high, _SET_BYTES // (8 * words)):
        checkpoint()
        addresses = rank_sets.addresses(program.feature, program.limit - low.take(program.feature))
        splits = len(program.source)
        widest = int(np.diff(program.steps).max(initial=0))
        sets, scratch = np.split(memory.sets(2 * splits + 1 + widest, words), [2 * splits + 1])
        sets[-1] = ALL
        for start, stop in zip(program.steps, program.steps[1:], strict=False):
            left, right = sets[start:stop], sets[splits + start : splits + stop]
            rank_sets.fetch(addresses[:, start:stop], left, right)
            parent = gather(sets, program.source[start:stop], scratch[: stop - start])
            left &= parent
            np.bitwise_xor(parent, left, out=right)
        _add_votes(program, sets, votes)
    return votes[:, :rows]


def _add_votes(program: Program, sets: Array, votes: Array) -> None:
    """Add the votes of a program's leaves. The class with most leaves gets what the rest leave."""
    leaves = np.bincount(program.label)
    commonest = leaves.argmax()
    leaves[commonest] = 0
    votes[commonest] += program.trees
    labels = np.flatnonzero(leaves)
    if not len(labels):
        return
    counted = np.flatnonzero(program.label != commonest)
    place = np.cumsum(leaves > 0) - 1
    ballot = program.voter.take(counted) * len(labels) + place.take(program.label.take(counted))
    voters = 1 << (program.trees - 1).bit_length()
    ballots = _unions(sets, program.leaf.take(counted), ballot, voters * len(labels))
    totals = count(ballots.reshape(voters, len(labels), -1))
    votes[labels] += totals
    votes[commonest] -= totals.sum(axis=0, dtype=votes.dtype)


def _unions(sets: Array, members: Array, union: Array, unions: int) -> Array:
    """(unions, words), where `sets[members[i]]` has gone into the row `union[i]`.

    With the largest unions first, the k-th members of all of them are added by one slice.
    """
    sizes = np.bincount(union, minlength=unions)
    members = members.take(union.astype(np.min_scalar_type(unions)).argsort(kind="stable"))
    by_size = np.argsort(-sizes)
    starts = (np.cumsum(sizes) - sizes).take(by_size)
    widths = unions - np.cumsum(np.bincount(sizes))[:-1]
    merged = np.zeros((widths[0] + 1, sets.shape[1]), np.uint64)
    scratch = np.empty_like(merged)
    for k, width in enumerate(widths.tolist()):
        merged[:width] |= gather(sets, members[k:].take(starts[:width]), scratch[:width])
    return merged.take(np.argsort(by_size), axis=0, mode="clip")
