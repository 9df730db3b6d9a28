"""The share of a forest's trees that vote for each class."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ...runtime.arrays import Array
from .compiled_forest import CompiledForest
from .forest_numpy import count_votes
from .jit import can_use_numba
from .stage import Columns, require, require_array
from .trees import Trees, node_arrays

if TYPE_CHECKING:
    from .forest_numba import BlockForest

_MOST_CLASSES = 1 << 16
_compiling = threading.Lock()


@dataclass(frozen=True, eq=False)
class ForestVotes(Trees):
    """Trees whose leaves each name a class. `label` is (nodes,), and means nothing at a split."""

    kind: ClassVar[str] = "forest_votes"
    batch: ClassVar[int] = 1 << 20  # more rows make tighter cells

    n_classes: int
    label: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        possible = isinstance(self.n_classes, int) and 0 < self.n_classes <= _MOST_CLASSES
        require(possible, f"1 to {_MOST_CLASSES} classes")
        require_array("label", self.label, "iu", len(self.feature))
        known = self.label.min() >= 0 and int(self.label.max()) < self.n_classes
        require(known, "votes for the model's classes")

    @classmethod
    def from_trees(cls, trees: Sequence[Any], n_features: int, n_classes: int) -> ForestVotes:
        """Export fitted scikit-learn trees whose `classes_` are among 0 to `n_classes` - 1."""
        nodes = node_arrays(trees)
        label = np.concatenate([t.classes_[t.tree_.value[:, 0].argmax(axis=1)] for t in trees])
        label = np.where(nodes["feature"] < 0, label, 0).astype(np.int32)
        return cls(n_features=int(n_features), n_classes=int(n_classes), label=label, **nodes)

    @property
    def n_outputs(self) -> int:
        """The number of classes."""
        return self.n_classes

    def apply(self, columns: Columns) -> Array:
        """Votes over trees, as float32 (classes, rows)."""
        if self.is_small_batch(len(columns[0])):
            shares = self._traverse(columns)
        elif can_use_numba(sqrt(len(self.roots) * len(self.feature))):
            with _compiling:
                blocks = self._blocks
            shares = blocks.count_votes(columns)
        else:
            with _compiling:
                compiled = self._compiled
            shares = count_votes(compiled, columns)
        shares /= np.float32(len(self.roots))
        return shares

    @cached_property
    def _compiled(self) -> CompiledForest:
        return CompiledForest(self, self.label, self.n_classes)

    @cached_property
    def _blocks(self) -> BlockForest:
        from .forest_numba import BlockForest

        return BlockForest(self._compiled)

    def _traverse(self, columns: Columns) -> Array:
        votes = np.empty((self.n_classes, len(columns[0])), np.float32)
        start = 0
        for leaves in self.leaves_in_parts(columns, self.n_classes):
            part, label = votes[:, start : start + leaves.shape[1]], self.label[leaves]
            start += leaves.shape[1]
            cells = label.astype(np.intp) * part.shape[1] + np.arange(part.shape[1])
            part[:] = np.bincount(cells.ravel(), minlength=part.size).reshape(part.shape)
        return votes
