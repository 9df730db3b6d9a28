"""The nodes of decision trees, whatever their leaves hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .stage import Columns, Stage, require, require_array

LEAF = -1

_TRAVERSAL_PAIRS = 1 << 18
_NODES_PER_TRAVERSAL = 8  # taking a row down a tree costs as much as compiling so many nodes


@dataclass(frozen=True, eq=False)
class Trees(Stage):
    """The nodes of all trees in one sequence. A subclass adds what the leaves predict.

    `roots` is (trees,) and the other arrays are (nodes,). A row goes to the node `left` if its
    `feature`, rounded to float32, is at most `threshold`, and otherwise to `right`. At a leaf,
    `feature`, `left` and `right` are -1.
    """

    n_features: int
    roots: Array
    feature: Array
    threshold: Array
    left: Array
    right: Array

    def __post_init__(self) -> None:
        possible = isinstance(self.n_features, int) and 0 < self.n_features < 1 << 31
        require(possible, "at least one feature")
        require_array("roots", self.roots, "i", None)
        require_array("feature", self.feature, "i", None)
        count = len(self.feature)
        require_array("threshold", self.threshold, "f", count)
        require_array("left", self.left, "i", count)
        require_array("right", self.right, "i", count)
        require(self.threshold.itemsize == 4, "float32 thresholds")
        require(len(self.roots) and count, "at least one tree")
        known = int(self.feature.min()) >= LEAF and int(self.feature.max()) < self.n_features
        require(known, "splits on the model's features")
        is_leaf = self.feature == LEAF
        splits = np.flatnonzero(~is_leaf)
        for children in self.left, self.right:
            require((children[is_leaf] == LEAF).all(), "leaves without children")
            require((children[splits] > splits).all(), "children after their parents")
        reached = np.concatenate([self.roots, self.left[splits], self.right[splits]])
        in_range = reached.min() >= 0 and int(reached.max()) < count
        require(in_range, "roots and children among the nodes")
        require((np.bincount(reached, minlength=count) == 1).all(), "one way to each node")

    @property
    def n_inputs(self) -> int:
        """The number of features, whether or not a tree splits on them."""
        return self.n_features

    def is_small_batch(self, rows: int) -> bool:
        """Whether `leaves` is quicker for so many rows than compiling the trees."""
        return rows * len(self.roots) * _NODES_PER_TRAVERSAL <= len(self.feature)

    def leaves_in_parts(self, columns: Columns, row_cost: int = 1) -> Iterator[Array]:
        """`leaves` in bounded memory, for a caller that needs `row_cost` numbers a row."""
        step = max(1, _TRAVERSAL_PAIRS // max(len(self.roots), row_cost))
        for start in range(0, len(columns[0]), step):
            yield self.leaves([column[start : start + step] for column in columns])

    def leaves(self, columns: Columns) -> Array:
        """The node (trees, rows) at which each row ends, found a level at a time.

        It needs no preparation, but some 50 bytes for each pair of a tree and a row.
        """
        rows = len(columns[0])
        with np.errstate(over="ignore"):
            values = np.array([np.asarray(column, np.float32) for column in columns]).ravel()
        ends = np.repeat(self.roots.astype(np.intp), rows)
        moving = np.flatnonzero(self.feature[ends] != LEAF)
        while len(moving):
            checkpoint()
            nodes = ends[moving]
            value = values[self.feature[nodes].astype(np.intp) * rows + moving % rows]
            nodes = np.where(value <= self.threshold[nodes], self.left[nodes], self.right[nodes])
            ends[moving] = nodes
            moving = moving[self.feature[nodes] != LEAF]
        return ends.reshape(len(self.roots), rows)


def node_arrays(trees: Sequence[Any]) -> dict[str, Array]:
    """The array fields of `Trees` for fitted scikit-learn trees, whose node order is kept."""
    parts = [tree.tree_ for tree in trees]
    sizes = [part.node_count for part in parts]
    roots = np.cumsum([0, *sizes[:-1]])
    offset = np.repeat(roots, sizes)
    is_split = np.concatenate([part.children_left for part in parts]) >= 0

    def joined(name: str, shift: Array | int, at_leaves: int) -> Array:
        values = np.concatenate([getattr(part, name) for part in parts])
        return np.where(is_split, values + shift, at_leaves)

    return {
        "roots": roots.astype(np.int32),
        "feature": joined("feature", 0, LEAF).astype(np.int32),
        "threshold": _round_down(joined("threshold", 0, 0)),
        "left": joined("children_left", offset, LEAF).astype(np.int32),
        "right": joined("children_right", offset, LEAF).astype(np.int32),
    }


def _round_down(thresholds: Array) -> Array:
    """The float32 thresholds that split float32 values exactly as these float64 ones do."""
    largest = np.finfo(np.float32).max
    nearest: Array = np.clip(thresholds, -largest, largest).astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -largest), nearest)
