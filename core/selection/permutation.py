"""What a model says when one feature at a time takes other rows' values."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ..arrays import Array
from ..job import checkpoint
from ..models.predictors.forest import ForestVotes
from ..models.predictors.trees import LEAF

_VALUES_AT_ONCE = 1 << 22
_PAIRS_AT_ONCE = 1 << 15


def permuted(
    apply: Callable[[Array], Array], X: Array, columns: Array, donors: Array
) -> Iterator[Array]:
    """For each column in turn, `apply` of (rows, features) with that one of `donors` in its place.

    `apply` has the rows on the last axis of its result.
    """
    step = max(1, _VALUES_AT_ONCE // max(X.size, 1))
    for start in range(0, len(columns) if len(X) else 0, step):
        checkpoint()
        places = range(start, min(start + step, len(columns)))
        mixed = np.tile(X, (len(places), 1, 1))
        for copy, place in zip(mixed, places, strict=True):
            copy[:, columns[place]] = donors[:, place]
        yield from np.split(apply(mixed.reshape(-1, X.shape[1])), len(places), axis=-1)


def permuted_votes(forest: ForestVotes, X: Array, donors: Array) -> Array:
    """The same for every feature of a forest, as shares (features, classes, rows).

    A tree's vote changes only where the row's own path meets a split that the donor's value passes
    the other way. So each path is walked once, and only such detours are followed.
    """
    rows, n_features = X.shape
    walker, size = _Walker(forest, X, donors), forest.n_classes * rows
    base, changes = np.zeros(size, np.int32), np.zeros(n_features * size, np.int32)
    step, one = max(1, _PAIRS_AT_ONCE // rows), np.int32(1)
    for start in range(0, len(forest.roots), step):
        checkpoint()
        nodes = np.repeat(forest.roots[start : start + step].astype(np.intp), rows)
        row = np.arange(len(nodes)) % rows
        paths, swapped, ends = walker.descend(nodes, row)
        walker.follow(ends, row[paths], swapped)
        votes = forest.label[nodes].astype(np.intp) * rows + row
        np.add.at(base, votes, one)
        np.subtract.at(changes, swapped * size + votes[paths], one)
        np.add.at(changes, swapped * size + forest.label[ends] * np.intp(rows) + row[paths], one)
    totals = (changes.reshape(n_features, size) + base).astype(np.float32)
    return totals.reshape(n_features, forest.n_classes, rows) / np.float32(len(forest.roots))


class _Walker:
    """Moves many paths down a forest a level at a time, updating their nodes in place."""

    def __init__(self, forest: ForestVotes, X: Array, donors: Array) -> None:
        self._feature, self._threshold = forest.feature, forest.threshold
        self._children = np.column_stack([forest.left, forest.right]).ravel()
        self._values, self._donors, self._width = np.append(X, donors), X.size, X.shape[1]

    def descend(self, nodes: Array, row: Array) -> Array:
        """Take the rows to their leaves. Gives the detours: each one's path, feature and node."""
        detours, has_left = [np.zeros((3, 0), np.intp)], np.zeros(len(nodes) * self._width, bool)
        paths, first = np.flatnonzero(self._feature[nodes] != LEAF), row * self._width
        while len(paths):
            here = nodes[paths]
            asked, threshold = self._feature[here], self._threshold[here]
            cell = first[paths] + asked
            is_right = self._values[cell] > threshold
            turning = np.flatnonzero(is_right != (self._values[self._donors :][cell] > threshold))
            # Only the first turn for a feature counts: after it, the path is another.
            keys = paths[turning] * self._width + asked[turning]
            turning = turning[~has_left[keys]]
            has_left[keys] = True
            aside = self._children[2 * here[turning] + ~is_right[turning]]
            detours.append(np.stack([paths[turning], asked[turning], aside]))
            paths = self._step(nodes, paths, here, is_right)
        return np.hstack(detours)

    def follow(self, nodes: Array, row: Array, swapped: Array) -> None:
        """Take the detours to their leaves, with the donor's value for the `swapped` feature."""
        paths, first = np.flatnonzero(self._feature[nodes] != LEAF), row * self._width
        while len(paths):
            here = nodes[paths]
            asked = self._feature[here]
            values = self._values[first[paths] + asked + self._donors * (asked == swapped[paths])]
            paths = self._step(nodes, paths, here, values > self._threshold[here])

    def _step(self, nodes: Array, paths: Array, here: Array, is_right: Array) -> Array:
        nodes[paths] = below = self._children[2 * here + is_right]
        return paths[self._feature[below] != LEAF]
