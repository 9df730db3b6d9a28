"""Scores of classifiers and regressors, and a paired test. Undefined values are NaN."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from ..runtime.arrays import Array, ratio

LEVEL = 0.05
_RESAMPLES = 4000


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[i, j]` rows were predicted as class i and truly are class j."""

    names: list[str]
    counts: Array

    @classmethod
    def of(cls, names: list[str], predicted: Array, true: Array) -> Confusion:
        """Cross-tabulate two vectors of indices into `names`."""
        size = len(names)
        cells = np.bincount(predicted.astype(np.int64) * size + true, minlength=size * size)
        return cls(names, cells.reshape(size, size))

    @property
    def support(self) -> Array:
        """How many rows truly belong to each class."""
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
    """Predicted beside true values of a numeric target."""

    predicted: Array
    true: Array

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(np.square(self.predicted - self.true))))

    @property
    def mae(self) -> float:
        return float(np.mean(np.abs(self.predicted - self.true)))

    @property
    def bias(self) -> float:
        """The mean of predicted less true."""
        return float(np.mean(self.predicted - self.true))

    @property
    def r2(self) -> float:
        """The share of variance explained: 0 for always predicting the mean, and less for worse."""
        return float(1 - ratio(self.rmse**2, self.true.var()))


def p_value(first: Array, second: Array, groups: Array, seed: int) -> float:
    """Two-sided, given which rows each got right.

    McNemar's exact test takes rows as independent. Where they share groups it would find
    differences that are only a few polygons, so whole groups are resampled instead.
    """
    gains = first.astype(np.int64) - second
    distinct, groups = np.unique(groups, return_inverse=True)
    if len(distinct) == len(gains):
        wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
        return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    totals, uses = np.unique(np.bincount(groups, gains), return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(distinct), uses / len(distinct), _RESAMPLES)
    sums = draws @ totals
    return min(1.0, 2 * (1 + int(min((sums <= 0).sum(), (sums >= 0).sum()))) / (1 + _RESAMPLES))
