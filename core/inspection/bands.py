"""Each feature by class, and the features against each other. Missing values are left out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array
from ..runtime.job import Job

_VALUES_AT_ONCE = 1 << 21
_OTHER_UNITS = 50


@dataclass(frozen=True, eq=False)
class Signatures:
    """Arrays of (classes, features); NaN where a class has no value of a feature.

    `deviations` are standard deviations, and `counts` the numbers of known values.
    """

    counts: Array
    means: Array
    deviations: Array

    @classmethod
    def of(cls, X: Array, y: Array, columns: Array, job: Job) -> Signatures:
        """The signatures over these columns of all the rows."""
        order = np.argsort(y, kind="stable")
        sizes = np.bincount(y)
        starts = np.cumsum(sizes) - sizes

        def measure(some: Array) -> Array:
            values = X[np.ix_(order, some)].astype(np.float64)
            counts = np.add.reduceat(~np.isnan(values), starts, dtype=np.int64)
            with np.errstate(invalid="ignore"):
                means = np.add.reduceat(np.nan_to_num(values), starts) / counts
                squares = np.nan_to_num(values - np.repeat(means, sizes, axis=0)) ** 2
                return np.array([counts, means, np.sqrt(np.add.reduceat(squares, starts) / counts)])

        step = max(_VALUES_AT_ONCE // len(y), 1)
        parts = [columns[start : start + step] for start in range(0, len(columns), step)]
        return cls(*np.concatenate(list(job.map(measure, parts, most_threads=4)), axis=2))

    @property
    def centre(self) -> Array:
        """The mean of each feature over all samples."""
        return self._pooled(self.means)

    @property
    def scale(self) -> Array:
        """The standard deviation of each feature over all samples; 0 for a constant one."""
        scale = np.sqrt(self._pooled((self.means - self.centre) ** 2 + self.deviations**2))
        return np.where(scale > 1e-12 * np.abs(self.centre), scale, 0)

    @property
    def eta_squared(self) -> Array:
        """The share of each feature's variance that lies between the classes (eta squared)."""
        return self._pooled(self.standardised().means ** 2)

    @property
    def share_units(self) -> bool:
        """Whether the features are alike enough in size to be drawn on one axis."""
        sizes = np.hypot(self.centre, self.scale)[self.scale > 0]
        return not len(sizes) or bool(sizes.max() <= _OTHER_UNITS * sizes.min())

    def standardised(self) -> Signatures:
        """The same in standard deviations from the mean of all samples."""
        scale = np.where(self.scale > 0, self.scale, np.inf)
        return Signatures(self.counts, (self.means - self.centre) / scale, self.deviations / scale)

    def _pooled(self, values: Array) -> Array:
        return np.nansum(values * self.counts, axis=0) / self.counts.sum(axis=0).clip(1)


def correlations(X: Array) -> Array:
    """Pearson's r of each pair of standardised columns, over the rows where both are known."""
    known, values = (~np.isnan(X)).astype(np.float64), np.nan_to_num(X).astype(np.float64)
    counts, sums, squares = known.T @ known, values.T @ known, (values**2).T @ known
    spread = counts * squares - sums**2
    spread[(spread <= 1e-10 * counts * squares) | (counts < 3)] = np.nan
    return ((counts * (values.T @ values) - sums * sums.T) / np.sqrt(spread * spread.T)).clip(-1, 1)
