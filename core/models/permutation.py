"""Permutation importance (Breiman 2001): the score lost when a feature takes other rows' values.

`score_drops` is the measure. The predictions that it compares come from `permute`, which suits any
model, or from the fast paths for a tree and for a forest.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from ..samples.targets import TargetType
from .predictors.forest import ForestVotes
from .predictors.trees import LEAF

_VALUES_AT_ONCE = 1 << 22
_PAIRS_AT_ONCE = 1 << 15

type Predict = Callable[[Array], Array]
"""From (rows, features) to outputs that have the rows on their last axis."""

type Scorer = Callable[[Array, Array], Array]
"""From such outputs and the true targets to a score for each row, higher for better."""


class Permuted(NamedTuple):
    """The outputs for some `rows`, each with one of `features` permuted."""

    rows: Array
    features: Array
    outputs: Array


def score_drops(
    baseline: Array,
    permuted: Iterable[Permuted],
    scorers: Sequence[Scorer],
    y: Array,
    target_type: TargetType,
    n_features: int,
) -> Array:
    """The score lost against the `baseline` outputs, summed over rows: (scorers, strata, features).

    `permuted` may leave out the pairs of a row and a feature whose outputs cannot change.
    """
    strata, scores = target_type.strata(y), [score(baseline, y) for score in scorers]
    drops = np.zeros((len(scorers), target_type.n_strata * n_features))
    for rows, features, outputs in permuted:
        cells, true = strata[rows] * n_features + features, y[rows]
        for total, score, before in zip(drops, scorers, scores, strict=True):
            total += np.bincount(cells, before[rows] - score(outputs, true), len(total))
    return drops.reshape(len(scorers), -1, n_features)


def permute(predict: Predict, X: Array, donors: Array) -> Iterator[Permuted]:
    """Predict the rows once for each feature, with that column taken from `donors`."""
    step = max(1, _VALUES_AT_ONCE // max(X.size, 1))
    for start in range(0, X.shape[1] if len(X) else 0, step):
        rows, features = _pairs(len(X), range(X.shape[1])[start : start + step])
        yield from predict_replaced(predict, X, rows, features, donors[rows, features])


def predict_replaced(
    predict: Predict, X: Array, rows: Array, features: Array, values: Array
) -> Iterator[Permuted]:
    """Predict each of `rows` with the matching one of `features` set to that of `values`."""
    step = max(_VALUES_AT_ONCE // X.shape[1], len(X))
    for start in range(0, len(rows), step):
        checkpoint()
        part = slice(start, start + step)
        replaced = X.take(rows[part], axis=0)
        replaced[np.arange(len(replaced)), features[part]] = values[part]
        yield Permuted(rows[part], features[part], predict(replaced))


def permute_for_tree(
    tree: Any, predict: Predict, X: Array, rng: np.random.Generator, origins: Array | None = None
) -> Iterator[Permuted]:
    """The fast path for a scikit-learn tree: a row is predicted only for the features on its path.

    The rows must be in random order, so that a cyclic shift of a column permutes it. Columns
    that have the same feature in `origins` are permuted together.
    """
    nodes, n_features = tree.tree_, X.shape[1]
    path = nodes.decision_path(X)
    tested = nodes.feature[path.indices]
    if origins is not None:
        tested, n_features = np.append(origins, [-2, -1])[tested], int(origins.max()) + 1
    on_path = np.zeros((len(X), n_features + 2), bool)  # a leaf's feature is -2
    on_path[np.repeat(np.arange(len(X)), np.diff(path.indptr)), tested] = True
    rows, features = np.nonzero(on_path[:, :n_features])
    shifts = (rng.random((int(n_features),)) * len(X)).astype(np.int64)
    donors = (rows + shifts[features]) % max(len(X), 1)
    if origins is None:
        yield from predict_replaced(predict, X, rows, features, X[donors, features])
        return
    step = max(1, _VALUES_AT_ONCE // X.shape[1])
    for part in (slice(start, start + step) for start in range(0, len(rows), step)):
        checkpoint()
        replaced = np.where(origins == features[part, None], X[donors[part]], X[rows[part]])
        yield Permuted(rows[part], features[part], predict(replaced))


def permute_for_forest(forest: ForestVotes, X: Array, donors: Array) -> Iterator[Permuted]:
    """The fast path for a forest, with the same outputs as `permute`.

    A tree's vote changes only where the row's own path meets a split that the donor's value passes
    the other way. So each path is traversed once, and only such divergences are followed.
    """
    rows, n_features = X.shape
    traversal, size = _Traversal(forest, X, donors), forest.n_classes * rows
    base, changes = np.zeros(size, np.int32), np.zeros(n_features * size, np.int32)
    step, one = max(1, _PAIRS_AT_ONCE // rows), np.int32(1)
    for start in range(0, len(forest.roots), step):
        checkpoint()
        nodes = np.repeat(forest.roots[start : start + step].astype(np.intp), rows)
        row = np.arange(len(nodes)) % rows
        paths, swapped, ends = traversal.descend(nodes, row)
        traversal.follow(ends, row[paths], swapped)
        votes = forest.label[nodes].astype(np.intp) * rows + row
        np.add.at(base, votes, one)
        np.subtract.at(changes, swapped * size + votes[paths], one)
        np.add.at(changes, swapped * size + forest.label[ends] * np.intp(rows) + row[paths], one)
    totals = (changes.reshape(n_features, size) + base).astype(np.float32)
    shares = np.hstack(list(totals.reshape(n_features, forest.n_classes, rows)))
    yield Permuted(*_pairs(rows, range(n_features)), shares / np.float32(len(forest.roots)))


def _pairs(n_rows: int, features: range) -> tuple[Array, Array]:
    """Every row with each feature, one feature after another."""
    return np.tile(np.arange(n_rows), len(features)), np.repeat(features, n_rows)


class _Traversal:
    """Moves many paths down a forest a level at a time, updating their nodes in place."""

    def __init__(self, forest: ForestVotes, X: Array, donors: Array) -> None:
        self._feature, self._threshold = forest.feature, forest.threshold
        self._children = np.column_stack([forest.left, forest.right]).ravel()
        self._values, self._donors, self._width = np.append(X, donors), X.size, X.shape[1]

    def descend(self, nodes: Array, row: Array) -> Array:
        """Take the rows to their leaves. Gives each divergence's path, feature and node."""
        divergences, has_diverged = (
            [np.zeros((3, 0), np.intp)],
            np.zeros(len(nodes) * self._width, bool),
        )
        paths, first = np.flatnonzero(self._feature[nodes] != LEAF), row * self._width
        while len(paths):
            here = nodes[paths]
            feature, threshold = self._feature[here], self._threshold[here]
            cell = first[paths] + feature
            is_right = self._values[cell] > threshold
            differing = np.flatnonzero(is_right != (self._values[self._donors :][cell] > threshold))
            # Only the first divergence for a feature counts: below it, the path is another.
            keys = paths[differing] * self._width + feature[differing]
            differing = differing[~has_diverged[keys]]
            has_diverged[keys] = True
            sibling = self._children[2 * here[differing] + ~is_right[differing]]
            divergences.append(np.stack([paths[differing], feature[differing], sibling]))
            paths = self._step(nodes, paths, here, is_right)
        return np.hstack(divergences)

    def follow(self, nodes: Array, row: Array, swapped: Array) -> None:
        """Take diverged paths to their leaves, with the donor's value for the `swapped` feature."""
        paths, first = np.flatnonzero(self._feature[nodes] != LEAF), row * self._width
        while len(paths):
            here = nodes[paths]
            feature = self._feature[here]
            values = self._values[
                first[paths] + feature + self._donors * (feature == swapped[paths])
            ]
            paths = self._step(nodes, paths, here, values > self._threshold[here])

    def _step(self, nodes: Array, paths: Array, here: Array, is_right: Array) -> Array:
        nodes[paths] = below = self._children[2 * here + is_right]
        return paths[self._feature[below] != LEAF]
