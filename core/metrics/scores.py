"""Scores of classifiers and regressors, and a paired test. Undefined values are NaN."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from ..runtime.arrays import Array, ratio
from .weighted import weights_of

LEVEL = 0.05
_RESAMPLES = 4000
_DRAWS_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[i, j]` rows were predicted as class i and truly are class j.

    If the rows have sampling weights, `counts` holds the pixels that they stand for, rounded, on
    which every score is based, and `unweighted` the rows themselves.
    """

    names: list[str]
    counts: Array
    unweighted: Array | None = None

    @classmethod
    def of(
        cls, names: list[str], predicted: Array, true: Array, weights: Array | None = None
    ) -> Confusion:
        """Cross-tabulate two vectors of indices into `names`."""
        size = len(names)
        cells = predicted.astype(np.int64) * size + true
        rows = np.bincount(cells, minlength=size * size).reshape(size, size)
        if weights is None:
            return cls(names, rows)
        # No row may be rounded away.
        totals = np.bincount(cells, weights / weights.min(initial=1), size * size)
        return cls(names, totals.round().astype(np.int64).reshape(size, size), rows)

    @property
    def is_weighted(self) -> bool:
        return self.unweighted is not None

    @property
    def class_rows(self) -> Array:
        """How many rows truly belong to each class, whatever their weights."""
        return (self.counts if self.unweighted is None else self.unweighted).sum(axis=0)

    @property
    def support(self) -> Array:
        """How many rows, or pixels that they stand for, truly belong to each class."""
        return self.counts.sum(axis=0)

    @property
    def accuracy(self) -> float:
        return float(ratio(self.counts.trace(), self.counts.sum()))

    @property
    def recall(self) -> Array:
        """Producer's accuracy."""
        return ratio(self.counts.diagonal(), self.support)

    @property
    def precision(self) -> Array:
        """User's accuracy; undefined for a class with no true rows, which could only be wrong."""
        return ratio(self.counts.diagonal(), self.counts.sum(axis=1) * (self.support > 0))

    @property
    def f1(self) -> Array:
        both = self.support + self.counts.sum(axis=1)
        return ratio(2 * self.counts.diagonal(), both * (self.support > 0))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have true rows."""
        return float(self.recall[self.support > 0].mean())

    @property
    def macro_f1(self) -> float:
        return float(self.f1[self.support > 0].mean())

    @property
    def kappa(self) -> float:
        chance = self.counts.sum(axis=1) @ (self.support / float(self.counts.sum()) ** 2)
        return float(ratio(self.accuracy - chance, 1 - chance))


@dataclass(frozen=True, eq=False)
class Residuals:
    """Predicted beside true values of a numeric target, with the rows' sampling weights if any."""

    predicted: Array
    true: Array
    weights: Array | None = None

    def take(self, rows: Array) -> Residuals:
        """Some of the rows."""
        return Residuals(self.predicted[rows], self.true[rows], weights_of(self.weights, rows))

    def mean(self, values: Array) -> float:
        """The weighted mean of a value for each row."""
        return float(np.average(values, weights=self.weights))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.mean(np.square(self.predicted - self.true))))

    @property
    def mae(self) -> float:
        return self.mean(np.abs(self.predicted - self.true))

    @property
    def bias(self) -> float:
        """The mean of predicted less true."""
        return self.mean(self.predicted - self.true)

    @property
    def r2(self) -> float:
        """The share of variance explained: 0 for always predicting the mean, and less for worse."""
        variance = self.mean(np.square(self.true - self.mean(self.true)))
        return float(1 - ratio(self.rmse**2, variance))


def p_value(
    first: Array, second: Array, groups: Array, seed: int, weights: Array | None = None
) -> float:
    """Two-sided, given which rows each got right.

    McNemar's exact test takes rows as independent. Where they share groups it would find
    differences that are only a few polygons, so whole groups are resampled instead. So are rows
    with sampling weights.
    """
    gains = first.astype(np.int64) - second
    distinct, groups = np.unique(groups, return_inverse=True)
    if weights is not None:
        gains = gains * weights
    elif len(distinct) == len(gains):
        wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
        return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    totals, uses = np.unique(np.bincount(groups, gains), return_counts=True)
    rng, step = np.random.default_rng(seed), max(_DRAWS_AT_ONCE // len(totals), 1)
    sizes = np.diff([*range(0, _RESAMPLES, step), _RESAMPLES])
    sums = np.hstack([rng.multinomial(len(distinct), uses / uses.sum(), n) @ totals for n in sizes])
    return min(1.0, 2 * (1 + int(min((sums <= 0).sum(), (sums >= 0).sum()))) / (1 + _RESAMPLES))
