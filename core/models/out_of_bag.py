"""What a forest's trees reveal on the rows that they did not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..accuracy.metrics import ratio
from ..arrays import Array
from ..job import checkpoint
from .learner import Problem

_PERMUTED_ROWS = 2000
_PERMUTED_VALUES = 1 << 21
_CURVE_ROWS = 20_000
_CURVE_POINTS = 60
_ORDERINGS = 10
_SETTLED = 0.005


class TreeTrial(NamedTuple):
    """One tree's votes on its unseen rows, and its reliance on each feature.

    `lost` (classes, used features) counts the right answers that permuting a feature costs, among
    `tested` (classes,) rows.
    """

    unseen: Array
    votes: Array
    gini: Array
    used: Array
    lost: Array
    tested: Array


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Errors are shares of rows; importances have one value a feature.

    `curves` (orderings, points) holds the error after `curve_trees` trees, with the trees taken in
    several orders. From `settles_at` trees on, their mean stays within half a point of its end.
    """

    error: float
    class_errors: Array
    curve_trees: Array
    curves: Array
    settles_at: int
    gini: Array
    permutation: Array
    class_permutation: Array

    @classmethod
    def of(cls, trials: Sequence[TreeTrial], problem: Problem) -> OutOfBag:
        """Sum up the trials of all the trees."""
        y, n_classes = problem.y, problem.n_classes
        votes = np.zeros((len(y), n_classes), np.uint16)
        for trial in trials:
            votes[trial.unseen, trial.votes] += 1
        voted, wrong = _verdicts(votes, y)
        counts, curves = _curves(trials, problem)
        mean = np.nan_to_num(curves).mean(axis=0)
        unsettled = np.flatnonzero(np.abs(mean - mean[-1]) > _SETTLED)
        gini = np.sum([trial.gini for trial in trials], axis=0)
        overall, by_class = mean_drops(trials)
        return cls(
            error=float(ratio(wrong.sum(), voted.sum())),
            class_errors=ratio(np.bincount(y, wrong), np.bincount(y, voted)),
            curve_trees=counts,
            curves=curves,
            settles_at=int(counts[unsettled[-1] + 1 if len(unsettled) else 0]),
            gini=np.nan_to_num(ratio(gini, gini.sum())),
            permutation=overall,
            class_permutation=by_class,
        )


def try_tree(tree: Any, unseen: Array, problem: Problem) -> TreeTrial:
    """Predict a fitted scikit-learn tree's unseen rows, as they are and with features permuted."""
    nodes, n_features = tree.tree_, problem.X.shape[1]
    answers = nodes.value[:, 0].argmax(axis=1).astype(np.uint8)
    X = np.ascontiguousarray(problem.X[unseen])
    votes = answers[nodes.apply(X)]
    rng = np.random.default_rng(tree.random_state)
    some = rng.permutation(len(unseen))[:_PERMUTED_ROWS]
    X, y = X[some], problem.y[unseen[some]]
    # Permuting a feature can only change the rows whose path asks about it.
    path = nodes.decision_path(X)
    asked = np.zeros((len(X), n_features + 2), bool)  # a leaf's feature is -2
    asked[np.repeat(np.arange(len(X)), np.diff(path.indptr)), nodes.feature[path.indices]] = True
    rows, features = np.nonzero(asked[:, :n_features])
    # The rows are in random order, so a shift of them is a permutation.
    shifts = (rng.random((int(n_features),)) * len(X)).astype(np.int64)
    donors = (rows + shifts[features]) % max(len(X), 1)
    change = (votes[some] == y)[rows].astype(np.float64)
    step = _PERMUTED_VALUES // n_features
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        mixed = X[rows[part]]
        mixed[np.arange(len(mixed)), features[part]] = X[donors[part], features[part]]
        change[part] -= answers[nodes.apply(mixed)] == y[rows[part]]
    used = np.flatnonzero(np.bincount(features))
    cells = y[rows] * len(used) + used.searchsorted(features)
    lost = np.bincount(cells, change, problem.n_classes * len(used))
    return TreeTrial(
        unseen=unseen.astype(np.int32),
        votes=votes,
        gini=nodes.compute_feature_importances(),
        used=used,
        lost=lost.reshape(problem.n_classes, len(used)).astype(np.float32),
        tested=np.bincount(y, minlength=problem.n_classes),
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


def _verdicts(votes: Array, y: Array) -> tuple[Array, Array]:
    """Which rows have any vote, and which of those are decided wrongly."""
    winner = votes.argmax(axis=1)
    voted = votes[np.arange(len(y)), winner] > 0
    return voted, voted & (winner != y)


def _curves(trials: Sequence[TreeTrial], problem: Problem) -> tuple[Array, Array]:
    rng = np.random.default_rng(problem.seed)
    step = -(-len(problem.y) // _CURVE_ROWS)
    y, cells = problem.y[::step], []
    for trial in trials:
        kept = trial.unseen % step == 0
        cells.append(trial.unseen[kept] // step * problem.n_classes + trial.votes[kept])
    counts = np.unique(np.ceil(np.linspace(0, 1, _CURVE_POINTS + 1)[1:] ** 1.5 * len(trials)))
    counts = counts.astype(np.int64)
    curves = np.empty((_ORDERINGS, len(counts)))
    for curve in curves:
        checkpoint()
        votes = np.zeros((len(y), problem.n_classes), np.int64)
        for point, added in enumerate(np.split(rng.permutation(len(trials)), counts[:-1])):
            new = np.concatenate([cells[tree] for tree in added])
            votes += np.bincount(new, minlength=votes.size).reshape(votes.shape)
            voted, wrong = _verdicts(votes, y)
            curve[point] = ratio(wrong.sum(), voted.sum())
    return counts, curves
