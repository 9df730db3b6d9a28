"""Correlation-based feature selection (Hall), as in Weka: related to the class, not each other."""

from __future__ import annotations

import numpy as np

from ..accuracy.metrics import ratio
from ..arrays import Array
from ..job import Job, checkpoint
from ..models.recipe import filled
from ..samples.dataset import Samples
from .discretisation import discretise, n_log_n
from .outcome import Choice, Curve, Outcome, Question, descending

_PATIENCE = 5
_LEAST_GAIN = 1e-5


class _Correlations:
    """Symmetrical uncertainties of discretised features, each row worked out when first needed."""

    def __init__(self, X: Array, y: Array) -> None:
        self._intervals, self._table = discretise(X, y), n_log_n(len(y))
        self._width = int(self._intervals.max()) + 1
        self._cells = self._intervals + self._width * np.arange(X.shape[1])[:, None]
        self._entropies = self._joint_entropies(np.zeros(len(y), np.int64))
        self._rows: dict[int, Array] = {}
        self.with_class = self._with(y)

    def of(self, feature: int) -> Array:
        """One feature's correlation with each of them."""
        if feature not in self._rows:
            checkpoint()
            row = self._with(self._intervals[feature])
            # Weka counts a pair with no relation at all as redundant, which bars constant features.
            self._rows[feature] = np.where(row < 1e-6, 1, row)
        return self._rows[feature]

    def merits_with(self, subset: tuple[int, ...]) -> Array:
        """The merit of the subset with each feature added to it."""
        rows = np.reshape([self.of(feature) for feature in subset], (len(subset), len(self._cells)))
        inner = np.triu(rows[:, list(subset)], 1).sum()
        relevance = self.with_class[list(subset)].sum() + self.with_class
        return relevance / np.sqrt(len(subset) + 1 + 2 * (inner + rows.sum(axis=0)))

    def _with(self, labels: Array) -> Array:
        own = (self._table[-1] - self._table[np.bincount(labels)].sum()) / len(labels)
        both = self._entropies + own
        shared = 2 * (both - self._joint_entropies(labels))
        return np.nan_to_num(ratio(shared, np.where(both > 1e-12, both, 0))).round(12).clip(0)

    def _joint_entropies(self, labels: Array) -> Array:
        size = len(self._cells) * self._width
        cells = (self._cells + size * labels.astype(np.int64)).ravel()
        counts = np.bincount(cells, minlength=size * (int(labels.max()) + 1))
        sums = self._table[counts].reshape(-1, len(self._cells), self._width).sum(axis=(0, 2))
        return (self._table[-1] - sums) / len(labels)


def cfs(question: Question, job: Job) -> Outcome:
    """Choose on all the rows and, for validation, on each fold's training rows."""

    def choose(samples: Samples) -> Choice:
        return choose_by_correlation(filled(samples.X), samples.y)

    return Outcome.of(list(job.map(choose, question.parts())))


def choose_by_correlation(X: Array, y: Array) -> Choice:
    """The subset of best merit, plus features that are predictive where those are not."""
    correlations = _Correlations(X, y)
    relevance, kept = correlations.with_class, list(_best_first(correlations))
    searched = len(kept)
    for feature in descending(relevance).tolist():
        if feature in kept or not relevance[feature]:
            continue
        if all(correlations.of(other)[feature] <= relevance[feature] for other in kept):
            kept.append(feature)
    merits = [correlations.merits_with(tuple(kept[:size]))[kept[size]] for size in range(len(kept))]
    curve = Curve(np.arange(len(kept)) + 1, np.array(merits), np.zeros(len(kept)), searched - 1)
    return Choice(np.array(kept, np.int64), relevance, curve)


def _best_first(correlations: _Correlations) -> tuple[int, ...]:
    """Grow the most promising subset so far, until several in a row bring no gain."""
    best: tuple[int, ...] = ()
    best_merit, stale, waiting = 0.0, 0, [(0.0, best)]
    while waiting and stale < _PATIENCE:
        checkpoint()
        _, subset = waiting.pop(0)
        stale += 1
        for feature, merit in enumerate(correlations.merits_with(subset).tolist()):
            if feature in subset:
                continue
            waiting.append((merit, (*subset, feature)))
            if merit > best_merit + _LEAST_GAIN:
                best, best_merit, stale = (*subset, feature), merit, 0
        waiting = sorted(waiting, key=lambda entry: -entry[0])[:_PATIENCE]
    return best
