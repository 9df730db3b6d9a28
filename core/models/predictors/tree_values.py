"""Trees whose leaves hold numbers: a CART's class shares, and the values of regression trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...arrays import Array
from .stage import Columns, require, require_array
from .trees import Trees, node_arrays


@dataclass(frozen=True, eq=False)
class SingleTree(Trees):
    """`values` (nodes, outputs) holds class shares or one mean, and `counts` the training rows."""

    kind: ClassVar[str] = "single_tree"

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
        return self.values.T.astype(np.float32).take(self.leaves(columns)[0], axis=1)


@dataclass(frozen=True, eq=False)
class ForestMean(Trees):
    """The mean of the trees' `value` (nodes,), and its standard deviation over trees."""

    kind: ClassVar[str] = "forest_mean"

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
        results = np.empty((2, len(columns[0])), np.float32)
        step = max(1, (1 << 18) // len(self.roots))
        for start in range(0, results.shape[1], step):
            some = slice(start, start + step)
            values = self.value[self.leaves([c[some] for c in columns])].astype(np.float64)
            mean = sum(values) / len(values)
            results[:, some] = mean, np.sqrt(sum(np.square(values - mean)) / len(values))
        return results
