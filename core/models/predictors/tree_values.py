"""Trees whose leaves hold numbers: a CART's class shares, and the values of regression trees."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .compiled_forest import CompiledForest, Program
from .forest_numpy import Run, index_of_set, map_cells
from .stage import Columns, require, require_array
from .trees import LEAF, Trees, node_arrays

_TREES_AT_ONCE = 32
_LEAVES_AT_ONCE = 1 << 14
_ROWS_PER_NODE = 20  # with fewer, the calls made at each node cost more than they save

type Batches = Iterator[tuple[int, Array]]
"""A first tree's number, and float64 (1 + trees, rows): a spare row, then the trees' values."""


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
        if self._trees.is_small_batch(len(columns[0])):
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
            for leaf, label in _padded_leaves(program, len(sets) - 1):
                positions, values = index_of_set(sets.take(leaf.T, axis=0)), buffer[: 1 + len(leaf)]
                for table, position, out in zip(
                    self._values[label], positions, values[1:], strict=True
                ):
                    table.take(position, out=out, mode="clip")
                yield first, values
                first += len(leaf)


def accumulate(total: Array, values: Array) -> None:
    """Add the rows of `values` after the first, which is overwritten, to `total` in order."""
    values[0] = total
    np.add.reduce(values, axis=0, out=total)


def _padded_leaves(program: Program, empty: int) -> Iterator[tuple[Array, Array]]:
    """The sets and the labels (trees, leaves) of a few trees at a time, padded with `empty`."""
    order = program.tree.astype(np.min_scalar_type(program.trees)).argsort(kind="stable")
    sizes = np.bincount(program.tree)
    starts = np.cumsum(sizes) - sizes
    leaf, label = np.append(program.leaf[order], empty), np.append(program.label[order], 0)
    step = min(_TREES_AT_ONCE, max(1, _LEAVES_AT_ONCE // int(sizes.max())))
    for first in range(0, program.trees, step):
        size, start = sizes[first : first + step, None], starts[first : first + step, None]
        positions = np.arange(size.max())
        chosen = np.where(positions < size, start + positions, -1)
        yield leaf[chosen], label[chosen]


@dataclass(frozen=True, eq=False)
class SingleTree(Trees):
    """`values` (nodes, outputs) holds class shares or one mean, and `counts` the training rows."""

    kind: ClassVar[str] = "single_tree"
    batch: ClassVar[int] = 1 << 18

    values: Array
    counts: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        require_array("values", self.values, "f", len(self.feature), None)
        require_array("counts", self.counts, "i", len(self.feature))
        require(len(self.roots) == 1 and self.values.size, "one tree with an output")
        require(np.abs(self.values).max() < 3e38, "values within float32")
        if self.n_outputs > 1:
            are_shares = self.values.min() >= 0 and np.allclose(self.values.sum(axis=1), 1)
            require(are_shares, "class shares that add up to 1")

    @classmethod
    def from_tree(cls, tree: Any) -> SingleTree:
        """Export a fitted scikit-learn classification or regression tree."""
        values = tree.tree_.value[:, 0]
        return cls(
            n_features=int(tree.n_features_in_),
            values=(
                values / values.sum(axis=1, keepdims=True) if values.shape[1] > 1 else values
            ).astype(np.float32),
            counts=tree.tree_.n_node_samples.astype(np.int32),
            **node_arrays([tree]),
        )

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    def apply(self, columns: Columns) -> Array:
        are_many = len(columns[0]) > _ROWS_PER_NODE * len(self.feature)
        leaves = self._partition(columns) if are_many else self.leaves(columns)[0]
        return self.values.T.astype(np.float32).take(leaves, axis=1, mode="clip")

    def _partition(self, columns: Columns) -> Array:
        """Each row's leaf, found by dividing the list of a node's rows between its children."""
        leaves = np.empty(len(columns[0]), np.intp)
        used = {f: np.ascontiguousarray(columns[f]) for f in set(self.feature.tolist()) - {LEAF}}
        pending = [(self.roots[0], np.arange(len(leaves)))]
        with np.errstate(over="ignore"):
            while pending:
                checkpoint()
                node, rows = pending.pop()
                if self.feature[node] == LEAF:
                    leaves[rows] = node
                elif len(rows):
                    values = used[self.feature[node]].take(rows, mode="clip")
                    is_left = values.astype(np.float32, copy=False) <= self.threshold[node]
                    pending.append((self.left[node], rows.compress(is_left)))
                    pending.append((self.right[node], rows.compress(~is_left)))
        return leaves


@dataclass(frozen=True, eq=False)
class ForestMean(Trees):
    """The mean of the trees' `value` (nodes,), and its standard deviation over trees."""

    kind: ClassVar[str] = "forest_mean"
    batch: ClassVar[int] = 1 << 20

    value: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        require_array("value", self.value, "f", len(self.feature))
        require(np.abs(self.value).max() < 3e38, "values within float32")

    @classmethod
    def from_trees(cls, trees: Sequence[Any], n_features: int) -> ForestMean:
        """Export fitted scikit-learn regression trees."""
        value = np.concatenate([tree.tree_.value[:, 0, 0] for tree in trees]).astype(np.float32)
        return cls(n_features=int(n_features), value=value, **node_arrays(trees))

    @property
    def n_outputs(self) -> int:
        return 2

    def apply(self, columns: Columns) -> Array:
        return self._leaves.reduce(self._moments, columns, 2)

    @cached_property
    def _leaves(self) -> LeafValues:
        return LeafValues(self, self.value)

    def _moments(self, batches: Batches) -> Array:
        """Values are measured from the first tree's, so that a small spread survives rounding."""
        for first, values in batches:
            if not first:
                origin, sums = values[1].copy(), np.zeros((2, values.shape[1]))
            values[1:] -= origin
            accumulate(sums[0], values)
            accumulate(sums[1], np.square(values, out=values))
        mean, square = sums / len(self.roots)
        return np.stack([origin + mean, np.sqrt((square - mean**2).clip(0))])
