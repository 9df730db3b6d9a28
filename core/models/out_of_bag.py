"""What a forest's trees reveal on the rows that they did not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..metrics.scores import row_scores
from ..runtime.arrays import Array, ratio
from ..runtime.job import checkpoint
from .learner import Problem

_PERMUTED_ROWS = 2000
_PERMUTED_VALUES = 1 << 21
_CURVE_ROWS = 20_000
_CURVE_POINTS = 60
_ORDERINGS = 10
_TREES_AT_ONCE = 20
_SETTLED = 0.005


class TreeTrial(NamedTuple):
    """One tree's votes on its unseen rows, and its reliance on each feature.

    `lost` (classes, used features) counts the right answers that permuting a feature costs, among
    `tested` (classes,) rows. A continuous target is one class, and loses squared error.
    """

    unseen: Array
    votes: Array
    gini: Array
    used: Array
    lost: Array
    tested: Array


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Errors are shares of rows, or the RMSE of a continuous target. Importances are by feature.

    `curves` (orderings, points) holds the error after `curve_trees` trees, with the trees taken in
    several orders. From `settles_at` trees on, their mean stays close to its end: within a tenth of
    it and within half a point, or within 1% of an RMSE.
    """

    error: float
    class_errors: Array
    curve_trees: Array
    curves: Array
    settles_at: int
    gini: Array
    permutation: Array

    @classmethod
    def of(cls, trials: Sequence[TreeTrial], problem: Problem) -> OutOfBag:
        """Sum up the trials of all the trees."""
        tally = Tally(problem.y, problem.n_classes)
        for start in range(0, len(trials), _TREES_AT_ONCE):
            checkpoint()
            tally.add([trial[:2] for trial in trials[start : start + _TREES_AT_ONCE]])
        counts, curves = _curves(trials, problem)
        mean = np.nan_to_num(curves).mean(axis=0)
        close = min(_SETTLED, max(mean[-1] / 10, 0.5 / len(problem.y)))
        tolerance = close if problem.n_classes else mean[-1] / 100
        unsettled = np.flatnonzero(np.abs(mean - mean[-1]) > tolerance)
        gini = np.sum([trial.gini for trial in trials], axis=0)
        return cls(
            error=tally.error(),
            class_errors=tally.errors(problem.strata),
            curve_trees=counts,
            curves=curves,
            settles_at=int(counts[unsettled[-1] + 1 if len(unsettled) else 0]),
            gini=np.nan_to_num(ratio(gini, gini.sum())),
            permutation=mean_drops(trials)[0],
        )


def oob_predictions(tree: Any, unseen: Array, problem: Problem) -> tuple[Array, Array]:
    """A fitted scikit-learn tree's unseen rows, and its answers for them."""
    leaves = tree.tree_.apply(np.ascontiguousarray(problem.X[unseen]))
    return unseen, node_predictions(tree, problem)[leaves]


def try_tree(tree: Any, unseen: Array, problem: Problem) -> TreeTrial:
    """Predict a fitted scikit-learn tree's unseen rows, as they are and with features permuted."""
    nodes, n_features = tree.tree_, problem.X.shape[1]
    n_classes, answers = problem.n_classes, node_predictions(tree, problem)
    X = np.ascontiguousarray(problem.X[unseen])
    votes = answers[nodes.apply(X)]
    rng = np.random.default_rng(tree.random_state)
    some = rng.permutation(len(unseen))[:_PERMUTED_ROWS]
    X, y, strata = X[some], problem.y[unseen[some]], problem.strata[unseen[some]]
    # Permuting a feature can only change the rows whose path asks about it.
    path = nodes.decision_path(X)
    asked = np.zeros((len(X), n_features + 2), bool)  # a leaf's feature is -2
    asked[np.repeat(np.arange(len(X)), np.diff(path.indptr)), nodes.feature[path.indices]] = True
    rows, features = np.nonzero(asked[:, :n_features])
    # The rows are in random order, so a shift of them is a permutation.
    shifts = (rng.random((int(n_features),)) * len(X)).astype(np.int64)
    donors = (rows + shifts[features]) % max(len(X), 1)
    change = row_scores(votes[some], y, n_classes)[rows]
    step = _PERMUTED_VALUES // n_features
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        mixed = X[rows[part]]
        mixed[np.arange(len(mixed)), features[part]] = X[donors[part], features[part]]
        change[part] -= row_scores(answers[nodes.apply(mixed)], y[rows[part]], n_classes)
    used = np.flatnonzero(np.bincount(features))
    cells = strata[rows] * len(used) + used.searchsorted(features)
    lost = np.bincount(cells, change, (n_classes or 1) * len(used))
    return TreeTrial(
        unseen=unseen.astype(np.int32),
        votes=votes,
        gini=nodes.compute_feature_importances(),
        used=used,
        lost=lost.reshape(n_classes or 1, len(used)).astype(np.float32),
        tested=np.bincount(strata, minlength=n_classes or 1),
    )


def mean_drops(trials: Sequence[TreeTrial]) -> tuple[Array, Array]:
    """The mean decrease in accuracy over trees: (features,) overall, and (classes, features)."""
    overall = np.zeros(len(trials[0].gini))
    by_class = np.zeros((len(trials[0].tested), len(overall)))
    for trial in trials:
        overall[trial.used] += trial.lost.sum(axis=0) / max(trial.tested.sum(), 1)
        by_class[:, trial.used] += trial.lost / trial.tested.clip(1)[:, None]
    seen = np.array([trial.tested > 0 for trial in trials])
    return overall / max(int(seen.any(axis=1).sum()), 1), ratio(by_class, seen.sum(axis=0)[:, None])


class Tally:
    """The votes that each row has had: a count a class, or a count and a sum of values."""

    def __init__(self, y: Array, n_classes: int) -> None:
        self._y, self._n_classes = y, n_classes
        self._counts = np.zeros((len(y), n_classes or 1), np.int32)
        self._sums = np.zeros(len(y))

    def add(self, ballots: Sequence[tuple[Array, ...]]) -> None:
        """Count pairs of rows and their votes."""
        rows, votes = (np.concatenate(part) for part in zip(*ballots, strict=True))
        cells = rows.astype(np.int64) * self._n_classes + votes if self._n_classes else rows
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(len(self._y), -1)
        if not self._n_classes:
            self._sums += np.bincount(rows, votes, len(self._y))

    def error(self) -> float:
        return float(self.errors(np.zeros(len(self._y), np.int64))[0])

    def errors(self, strata: Array) -> Array:
        """The error within each stratum, over the rows that have any vote."""
        winner = self._counts.argmax(axis=1)
        most = self._counts[np.arange(len(winner)), winner]
        losses = (
            winner != self._y if self._n_classes else (self._sums / most.clip(1) - self._y) ** 2
        )
        means = ratio(np.bincount(strata, losses * (most > 0)), np.bincount(strata, most > 0))
        return means if self._n_classes else np.sqrt(means)


def node_predictions(tree: Any, problem: Problem) -> Array:
    """What each node says."""
    values = tree.tree_.value[:, 0]
    return values.argmax(axis=1).astype(np.uint8) if problem.n_classes else values[:, 0]


def _curves(trials: Sequence[TreeTrial], problem: Problem) -> tuple[Array, Array]:
    rng = np.random.default_rng(problem.seed)
    step, ballots = -(-len(problem.y) // _CURVE_ROWS), []
    for trial in trials:
        kept = trial.unseen % step == 0
        ballots.append((trial.unseen[kept] // step, trial.votes[kept]))
    counts = np.unique(np.ceil(np.linspace(0, 1, _CURVE_POINTS + 1)[1:] ** 1.5 * len(trials)))
    counts = counts.astype(np.int64)
    curves = np.empty((_ORDERINGS, len(counts)))
    for curve in curves:
        checkpoint()
        tally = Tally(problem.y[::step], problem.n_classes)
        for point, added in enumerate(np.split(rng.permutation(len(trials)), counts[:-1])):
            tally.add([ballots[tree] for tree in added])
            curve[point] = tally.error()
    return counts, curves
