"""95% intervals that hold for rare classes, where the normal approximation does not.

Each stratum's shares are drawn from a Dirichlet distribution of its points, the strata are added
up by area, and the bounds are quantiles of each figure. Jeffreys' prior, half a point of each
outcome, allows for what the sample has missed. The strata share that half point, as one in each
of many strata would outweigh the sample.
"""

from __future__ import annotations

import numpy as np

from ..runtime.arrays import Array, ratio

_DRAWS = 4000
_PRIOR = 0.5
_QUANTILES = 0.025, 0.975


class Posterior:
    """By point: its `stratum`, its weight, and the `fraction` of its stratum that has a point."""

    def __init__(self, stratum: Array, weights: Array, fraction: Array) -> None:
        self._stratum, self._weights = stratum, weights
        # The finite-population correction: only this part of a point's weight is uncertain.
        self._uncertain = weights * np.sqrt(1 - fraction)
        self._rng = np.random.default_rng(0)

    def overall(self, right: Array) -> Array:
        """The lower and upper bound of overall accuracy."""
        hits, errors = self._totals(1 * ~right, np.ones((2, len(right))), self._stratum)
        return np.quantile(hits / (hits + errors), _QUANTILES)

    def of_class(self, is_mapped: Array, is_true: Array, chances: Array) -> Array:
        """Bounds (2, 4) of a class's user's and producer's accuracy, F1 and share of the area.

        `chances` says how likely each point was to be mapped as the class, given its stratum.
        """
        # Strata with no point of the class are drawn as one, to save time with many classes.
        is_apart = np.isin(self._stratum, self._stratum[is_mapped | is_true])
        hits, committed, omitted, rest = self._totals(
            2 * ~is_mapped + ~is_true,
            np.array([chances, chances, 1 - chances, 1 - chances]),
            np.where(is_apart, self._stratum + 1, 0),
        )
        figures = (
            ratio(hits, hits + committed),
            ratio(hits, hits + omitted),
            ratio(2 * hits, 2 * hits + committed + omitted),
            (hits + omitted) / (hits + committed + omitted + rest),
        )
        return np.quantile(figures, _QUANTILES, axis=1)

    def _totals(self, outcome: Array, chances: Array, stratum: Array) -> Array:
        """Draws (outcomes, draws) of each outcome's area. `chances` is (outcomes, points)."""
        known = np.bincount(outcome, self._weights - self._uncertain, len(chances))
        totals = np.repeat(known[:, None], _DRAWS, axis=1)
        # An outcome's prior goes to the strata in proportion to what they add to its variance.
        variances = chances * self._uncertain**2
        priors = np.nan_to_num(ratio(variances, variances.sum(axis=1, keepdims=True)))
        order = np.argsort(stratum, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
            if (weights := self._uncertain[own]).any():
                totals += weights.sum() * self._shares(outcome[own], weights, priors[:, own])
        return totals

    def _shares(self, outcome: Array, weights: Array, priors: Array) -> Array:
        """Draws (outcomes, draws) of one stratum's shares."""
        # A Dirichlet of n points has the variance of n + 1, where n - 1 is unbiased. Over many
        # small strata that adds up, unless the prior makes up for it.
        size = len(weights)
        kept = max(size - 2 + 2 * priors.sum(axis=1).max(), 0.5) / size
        # Gamma variables with the mean and variance of each outcome's sum of unequal weights.
        mean, variance = (
            kept * np.bincount(outcome, each, len(priors)) + _PRIOR * (priors * each).sum(axis=1)
            for each in (weights, weights**2)
        )
        draws = np.zeros((len(priors), _DRAWS))
        for at in np.flatnonzero(variance):
            scale = variance[at] / mean[at]
            draws[at] = self._rng.gamma(mean[at] / scale, scale, _DRAWS)
        return draws / draws.sum(axis=0)
