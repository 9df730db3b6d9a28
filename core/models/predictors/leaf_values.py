"""Sums of the values that trees give to rows, with the leaves told apart in bit planes.

Each row's terms are added tree by tree, whatever the cells and programs: its sum is then always
rounded in the same way.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator

import numpy as np

from ...arrays import Array
from .bitsets import place_of
from .forest_program import CompiledForest, Program
from .forest_runner import Run, map_cells
from .stage import Columns
from .trees import LEAF, Trees

Batches = Iterator[tuple[int, Array]]
"""A first tree's number, and float64 (1 + trees, rows): a spare row, then the trees' values."""

_TREES_AT_ONCE = 32
_MOST_PILED = 1 << 14  # sets


class LeafValues:
    """The `value` (nodes,) of the leaves at which rows end."""

    def __init__(self, trees: Trees, value: Array) -> None:
        self._trees = trees
        self._values, self._label = np.unique(
            np.where(trees.feature == LEAF, value, 0).astype(np.float64), return_inverse=True
        )
        self._compiled: CompiledForest | None = None
        self._compiling = threading.Lock()

    def reduce(self, work: Callable[[Batches], Array], columns: Columns, n_outputs: int) -> Array:
        """Join what `work` makes of all trees' values, as float32 (n_outputs, rows)."""
        if self._trees.are_few(len(columns[0])):
            parts = [np.empty((n_outputs, 0))]
            for leaves in self._trees.leaves_in_parts(columns):
                # NumPy would add up a lone column in another order.
                values = self._values[self._label[np.pad(leaves, ((1, 0), (0, 1)))]]
                parts.append(work(iter([(0, values)]))[:, :-1])
            return np.hstack(parts).astype(np.float32)
        with self._compiling:
            if self._compiled is None:
                self._compiled = CompiledForest(self._trees, self._label, len(self._values))
        return map_cells(
            self._compiled, columns, lambda run: work(self._batches(run)), n_outputs, np.float32
        )

    def _batches(self, run: Run) -> Batches:
        first, buffer = 0, np.empty((0, 0))
        for program, sets in run:
            if not buffer.size:
                buffer = np.empty((1 + _TREES_AT_ONCE, 64 * sets.shape[1]))
            for leaf, label in _piles(program, len(sets) - 1):
                places, values = place_of(sets.take(leaf.T, axis=0)), buffer[: 1 + len(leaf)]
                for table, place, out in zip(self._values[label], places, values[1:], strict=True):
                    table.take(place, out=out, mode="clip")
                yield first, values
                first += len(leaf)


def add_up(total: Array, values: Array) -> None:
    """Add the rows of `values` after the first, which is overwritten, to `total` in order."""
    values[0] = total
    np.add.reduce(values, axis=0, out=total)


def _piles(program: Program, empty: int) -> Iterator[tuple[Array, Array]]:
    """The sets and the labels (trees, leaves) of a few trees at a time, padded with `empty`."""
    order = program.voter.astype(np.min_scalar_type(program.trees)).argsort(kind="stable")
    sizes = np.bincount(program.voter)
    starts = np.cumsum(sizes) - sizes
    leaf, label = np.append(program.leaf[order], empty), np.append(program.label[order], 0)
    step = min(_TREES_AT_ONCE, max(1, _MOST_PILED // int(sizes.max())))
    for first in range(0, program.trees, step):
        size, start = sizes[first : first + step, None], starts[first : first + step, None]
        places = np.arange(size.max())
        chosen = np.where(places < size, start + places, -1)
        yield leaf[chosen], label[chosen]
