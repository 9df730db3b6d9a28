"""Correlation-based feature selection (Hall), as in Weka: related to the class, not each other."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from ..rasters.missing import imputed
from ..runtime.arrays import Array, ratio
from ..runtime.job import Job, checkpoint
from ..samples.dataset import Samples
from ..samples.subsampling import weighted_draw
from .ranking import Curve, Ranking, SelectionTask, Subset, descending

_PATIENCE = 5
_LEAST_GAIN = 1e-5


class _Correlations:
    """Symmetrical uncertainties of discretised features, each row worked out when first needed."""

    def __init__(self, X: Array, y: Array, categorical: Collection[int] = ()) -> None:
        self._intervals, self._table = discretise(X, y, categorical), n_log_n(len(y))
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


def cfs(task: SelectionTask, job: Job) -> Ranking:
    """Choose on all the rows and, for validation, on each fold's training rows."""

    def choose(samples: Samples) -> Subset:
        if (weights := samples.weights) is not None:
            # The discretisation tests counts, so it gets only Kish's effective number of rows.
            count = round(weights.sum() ** 2 / np.square(weights).sum())
            samples = samples.take(weighted_draw(weights, count, task.recipe.seed))
        fill = samples.fill(np.arange(len(samples.features))) if samples.impute else None
        categorical = np.flatnonzero(samples.is_categorical).tolist()
        return choose_by_correlation(imputed(samples.X, fill), samples.y, categorical)

    return Ranking.of(list(job.map(choose, task.parts())))


def choose_by_correlation(X: Array, y: Array, categorical: Collection[int] = ()) -> Subset:
    """The subset of best merit, plus features that are predictive where those are not."""
    correlations = _Correlations(X, y, categorical)
    relevance, kept = correlations.with_class, list(_best_first(correlations))
    searched = len(kept)
    for feature in descending(relevance).tolist():
        if feature in kept or not relevance[feature]:
            continue
        if all(correlations.of(other)[feature] <= relevance[feature] for other in kept):
            kept.append(feature)
    merits = [correlations.merits_with(tuple(kept[:size]))[kept[size]] for size in range(len(kept))]
    curve = Curve(np.arange(len(kept)) + 1, np.array(merits), np.zeros(len(kept)), searched - 1)
    return Subset(np.array(kept, np.int64), relevance, curve)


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


def n_log_n(rows: int) -> Array:
    """A table of n log2 n, from which entropies of counts follow by sums alone."""
    counts = np.arange(rows + 1)
    return counts * np.log2(counts.clip(1))


def discretise(X: Array, y: Array, categorical: Collection[int] = ()) -> Array:
    """The interval (features, rows), numbered from 0, of each value of (rows, features).

    Each code of a `categorical` feature is an interval of its own.
    """
    table, n_classes = n_log_n(len(y)), int(y.max()) + 1
    intervals = np.empty(X.shape[::-1], np.int32)
    for feature, (out, column) in enumerate(zip(intervals, X.T, strict=True)):
        checkpoint()
        values, place = np.unique(column, return_inverse=True)
        if feature in categorical:
            out[:] = place
            continue
        counts = np.bincount((place + 1) * n_classes + y, minlength=(len(values) + 1) * n_classes)
        cuts = _cuts(counts.reshape(-1, n_classes).cumsum(axis=0), table)
        out[:] = np.searchsorted(np.sort(cuts), np.arange(len(values)), "right")[place]
    return intervals


def _cuts(below: Array, table: Array) -> list[int]:
    """Indices of the values that start an interval, given the class counts below each value.

    A cut is kept if it saves more bits than it takes to describe. As in Weka's CFS, describing it
    means naming one of the gaps between distinct values.
    """

    def bits(counts: Array) -> Array:
        return table[counts.sum(axis=-1)] - table[counts].sum(axis=-1)

    def code_length(counts: Array) -> float:
        return float(np.count_nonzero(counts) * bits(counts) / counts.sum())

    cuts, pending = [], [(0, len(below) - 1)]
    while pending:
        low, high = pending.pop()
        whole = below[high] - below[low]
        if high - low < 2 or np.count_nonzero(whole) < 2:
            continue
        left = below[low + 1 : high] - below[low]
        remaining = bits(left) + bits(whole - left)
        best = int(remaining.round(9).argmin())
        sides = code_length(left[best]) + code_length(whole - left[best])
        price = math.log2((high - low - 1) * (3 ** int(np.count_nonzero(whole)) - 2))
        gain = bits(whole) - remaining[best]
        if gain > max(price + sides - code_length(whole), 0):
            cuts.append(low + 1 + best)
            pending += (low, cuts[-1]), (cuts[-1], high)
    return cuts
