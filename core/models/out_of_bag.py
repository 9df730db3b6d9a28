"""Out-of-bag errors and importances: each tree of a forest on the rows that it did not see."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, override

import numpy as np

from ..metrics.weighted import weights_of
from ..runtime.arrays import Array, ratio
from ..runtime.job import checkpoint
from ..samples.dataset import TrainingSet
from ..samples.subsampling import weighted_draw
from ..samples.targets import TargetType
from .permutation import Predict, permute_for_tree, score_drops
from .weights import sampling_weights

_PERMUTED_ROWS = 2000
_CURVE_ROWS = 20_000
_CURVE_POINTS = 60
_ORDERINGS = 10
_TREES_AT_ONCE = 20
_SETTLED = 0.005


class TreeEvaluation(NamedTuple):
    """One tree's predictions for its out-of-bag `rows`, and its importances.

    `drops` (strata, used features) sums the score lost by permuting a feature, over `tested`
    (strata,) rows.
    """

    rows: Array
    predicted: Array
    gini: Array
    used: Array
    drops: Array
    tested: Array


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Errors are shares of rows, or the RMSE of a numeric target. Importances are by feature.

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
    def of(cls, evaluations: Sequence[TreeEvaluation], data: TrainingSet) -> Self:
        """Sum up the evaluations of all the trees."""
        ensemble = _ensemble(data)
        for start in range(0, len(evaluations), _TREES_AT_ONCE):
            checkpoint()
            ensemble.add([each[:2] for each in evaluations[start : start + _TREES_AT_ONCE]])
        counts, curves = _curves(evaluations, data)
        mean = np.nan_to_num(curves).mean(axis=0)
        tolerance = ensemble.tolerance(mean[-1])
        unsettled = np.flatnonzero(np.abs(mean - mean[-1]) > tolerance)
        gini = np.sum([evaluation.gini for evaluation in evaluations], axis=0)
        return cls(
            error=ensemble.error(),
            class_errors=ensemble.errors(data.target_type.strata(data.y)),
            curve_trees=counts,
            curves=curves,
            settles_at=int(counts[unsettled[-1] + 1 if len(unsettled) else 0]),
            gini=np.nan_to_num(ratio(gini, gini.sum())),
            permutation=mean_drops(evaluations)[0],
        )


def tree_predictor(tree: Any, target_type: TargetType) -> Predict:
    """A fitted scikit-learn tree's `predict` without its checks, for contiguous float32 rows."""
    values = tree.tree_.value[:, 0]
    by_node = (
        values.argmax(axis=1).astype(np.uint8) if target_type.is_classification else values[:, 0]
    )
    return lambda X: by_node[tree.tree_.apply(X)]


def oob_predictions(tree: Any, rows: Array, data: TrainingSet) -> tuple[Array, Array]:
    """A tree's out-of-bag rows, and its predictions for them."""
    return rows, tree_predictor(tree, data.target_type)(np.ascontiguousarray(data.X[rows]))


def oob_error(predictions: Sequence[tuple[Array, Array]], data: TrainingSet) -> float:
    """The error of a forest, from the `oob_predictions` of its trees."""
    ensemble = _ensemble(data)
    ensemble.add(predictions)
    return ensemble.error()


def evaluate_tree(tree: Any, rows: Array, data: TrainingSet) -> TreeEvaluation:
    """Predict a tree's out-of-bag rows, as they are and with each feature permuted."""
    target_type, X = data.target_type, np.ascontiguousarray(data.X[rows])
    predict = tree_predictor(tree, target_type)
    predicted, rng = predict(X), np.random.default_rng(tree.random_state)
    some = rng.permutation(len(rows))[:_PERMUTED_ROWS]
    if len(rows) and (weights := sampling_weights(data)) is not None:
        some = rng.permutation(weighted_draw(weights[rows], len(some), rng))
    y, permuted = data.y[rows[some]], permute_for_tree(tree, predict, X[some], rng, data.origins)
    (drops,) = score_drops(
        predicted[some], permuted, [target_type.scores], y, target_type, data.n_features
    )
    used = np.flatnonzero(drops.any(axis=0))
    return TreeEvaluation(
        rows=rows.astype(np.int32),
        predicted=predicted,
        gini=data.by_feature(tree.tree_.compute_feature_importances()),
        used=used,
        drops=drops[:, used].astype(np.float32),
        tested=np.bincount(target_type.strata(y), minlength=target_type.n_strata),
    )


def mean_drops(evaluations: Sequence[TreeEvaluation]) -> tuple[Array, Array]:
    """The mean decrease in accuracy over trees: (features,) overall, and (classes, features)."""
    overall = np.zeros(len(evaluations[0].gini))
    by_class = np.zeros((len(evaluations[0].tested), len(overall)))
    for evaluation in evaluations:
        overall[evaluation.used] += evaluation.drops.sum(axis=0) / max(evaluation.tested.sum(), 1)
        by_class[:, evaluation.used] += evaluation.drops / evaluation.tested.clip(1)[:, None]
    seen = np.array([evaluation.tested > 0 for evaluation in evaluations])
    return overall / max(int(seen.any(axis=1).sum()), 1), ratio(by_class, seen.sum(axis=0)[:, None])


class _Ensemble(ABC):
    """The out-of-bag prediction of each row by the trees added so far."""

    def __init__(self, y: Array, n_strata: int, weights: Array | None) -> None:
        self._weights = 1 if weights is None else weights
        self._y, self._counts = y, np.zeros((len(y), n_strata), np.int32)

    def add(self, predictions: Sequence[tuple[Array, ...]]) -> None:
        """Add trees, each as its rows and its predictions for them."""
        self._add(*(np.concatenate(part) for part in zip(*predictions, strict=True)))

    def error(self) -> float:
        return float(self.errors(np.zeros(len(self._y), np.int64))[0])

    @abstractmethod
    def errors(self, strata: Array) -> Array:
        """The error within each stratum, over the rows that have a prediction."""

    @abstractmethod
    def tolerance(self, error: float) -> float:
        """How near to this final error a curve counts as converged."""

    @abstractmethod
    def _add(self, rows: Array, predicted: Array) -> None: ...

    def _means(self, losses: Array, counted: Array, strata: Array) -> Array:
        weights = counted * self._weights
        return ratio(np.bincount(strata, losses * weights), np.bincount(strata, weights))


class _MajorityVote(_Ensemble):
    @override
    def errors(self, strata: Array) -> Array:
        winner = self._counts.argmax(axis=1)
        return self._means(
            winner != self._y, self._counts[np.arange(len(winner)), winner] > 0, strata
        )

    @override
    def tolerance(self, error: float) -> float:
        return min(_SETTLED, max(error / 10, 0.5 / len(self._y)))

    @override
    def _add(self, rows: Array, predicted: Array) -> None:
        cells = rows.astype(np.int64) * self._counts.shape[1] + predicted
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(len(self._y), -1)


class _Average(_Ensemble):
    _sums: Array | float = 0.0

    @override
    def errors(self, strata: Array) -> Array:
        counts = self._counts[:, 0]
        return np.sqrt(
            self._means((self._sums / counts.clip(1) - self._y) ** 2, counts > 0, strata)
        )

    @override
    def tolerance(self, error: float) -> float:
        return error / 100

    @override
    def _add(self, rows: Array, predicted: Array) -> None:
        self._counts[:, 0] += np.bincount(rows, minlength=len(self._y))
        self._sums = self._sums + np.bincount(rows, predicted, len(self._y))


def _ensemble(data: TrainingSet, rows: slice = slice(None)) -> _Ensemble:
    kind = _MajorityVote if data.target_type.is_classification else _Average
    return kind(data.y[rows], data.target_type.n_strata, weights_of(sampling_weights(data), rows))


def _curves(evaluations: Sequence[TreeEvaluation], data: TrainingSet) -> tuple[Array, Array]:
    rng = np.random.default_rng(data.seed)
    step, predictions = -(-len(data.y) // _CURVE_ROWS), []
    for evaluation in evaluations:
        kept = evaluation.rows % step == 0
        predictions.append((evaluation.rows[kept] // step, evaluation.predicted[kept]))
    counts = np.unique(np.ceil(np.linspace(0, 1, _CURVE_POINTS + 1)[1:] ** 1.5 * len(evaluations)))
    counts = counts.astype(np.int64)
    curves = np.empty((_ORDERINGS, len(counts)))
    for curve in curves:
        checkpoint()
        ensemble = _ensemble(data, slice(None, None, step))
        for point, added in enumerate(np.split(rng.permutation(len(evaluations)), counts[:-1])):
            ensemble.add([predictions[tree] for tree in added])
            curve[point] = ensemble.error()
    return counts, curves
