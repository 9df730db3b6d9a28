"""Trees whose leaves hold numbers: a CART's class shares, and the values of regression trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...arrays import Array
from ...job import checkpoint
from .leaf_values import Batches, LeafValues, add_up
from .stage import Columns, require, require_array
from .trees import LEAF, Trees, node_arrays

_ROWS_A_NODE = 20  # with fewer, the calls made at each node cost more than they save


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
        are_many = len(columns[0]) > _ROWS_A_NODE * len(self.feature)
        leaves = self._divide(columns) if are_many else self.leaves(columns)[0]
        return self.values.T.astype(np.float32).take(leaves, axis=1, mode="clip")

    def _divide(self, columns: Columns) -> Array:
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
            add_up(sums[0], values)
            add_up(sums[1], np.square(values, out=values))
        mean, square = sums / len(self.roots)
        return np.stack([origin + mean, np.sqrt((square - mean**2).clip(0))])
