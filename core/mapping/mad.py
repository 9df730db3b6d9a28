"""Unchanged pixels of two images, by iteratively reweighted multivariate alteration detection.

Canty, M. J. and Nielsen, A. A. (2008). Automatic radiometric normalization of multitemporal
satellite imagery with the iteratively re-weighted MAD transformation. Remote Sensing of Environment
112, 1025-1036.

It departs from the paper in two ways. The iteration starts from the pixels near a line found by
random sample consensus, since equal weights let clouds over half a scene decide the result. And
variances are corrected for the weights, which otherwise shrink them at each step: with one or two
bands, to nothing. Arrays are (pixels, bands), with the bands of both images paired.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc

from ..runtime.arrays import Array
from ..runtime.job import checkpoint

GOOD_CORRELATION = 0.7
_SIGNIFICANCE = 0.05
_NARROW_RANGE, _FEWEST_OTHERS = 0.1, 200
_MOST_ITERATIONS, _TOLERANCE = 30, 1e-3
_TRIALS, _TRIAL_PIXELS, _CONSENSUS = 400, 2000, 0.25
# As shares of a band's variance. They are above the rounding of float32, and below any noise.
_LEAST_VARIANCE, _RANK_TOLERANCE = 1e-8, 1e-9


class Lines(NamedTuple):
    """For each band, reference = `gains` * image + `offsets`."""

    gains: Array
    offsets: Array

    def apply(self, X: Array) -> Array:
        return np.asarray(X * self.gains + self.offsets)


class Mad(NamedTuple):
    """MAD variates of unit variance: both images side by side, less `mean`, times `vectors`."""

    mean: Array
    vectors: Array

    def no_change_probability(self, X: Array, Y: Array) -> Array:
        variates = (np.hstack([X, Y]) - self.mean) @ self.vectors
        return np.asarray(chdtrc(self.vectors.shape[1], np.square(variates).sum(axis=1)))

    def is_unchanged(self, X: Array, Y: Array) -> Array:
        return self.no_change_probability(X, Y) > _SIGNIFICANCE


def orthogonal_regression(X: Array, Y: Array) -> Lines:
    """On standardised bands (the reduced major axis), so that neither image's units matter.

    Gains are positive. A band that does not vary gets only an offset.
    """
    spreads = X.std(axis=0), Y.std(axis=0)
    varies = (np.ptp(X, axis=0) > 0) & (np.ptp(Y, axis=0) > 0)
    gains = np.divide(spreads[1], spreads[0], out=np.ones(X.shape[1]), where=varies)
    return Lines(gains, Y.mean(axis=0) - gains * X.mean(axis=0))


def correlations(X: Array, Y: Array) -> Array:
    """Pearson's, by band; 0 where a band does not vary."""
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    scale = np.sqrt(np.square(X).sum(axis=0) * np.square(Y).sum(axis=0))
    return np.asarray(((X * Y).sum(axis=0) / np.where(scale > 0, scale, np.inf)).clip(-1, 1))


def unchanged_pixels(X: Array, Y: Array, is_fitted: Array, seed: int) -> Array:
    """Which of some pixels in random order are unchanged, learnt from those that are fitted."""

    def among(rows: Array) -> Array:
        mad = _fit_mad(X[rows & is_fitted], Y[rows & is_fitted], seed)
        return rows & (mad.is_unchanged(X, Y) if mad else False)

    def correlation(rows: Array) -> float:
        return float(np.median(correlations(X[rows & is_fitted], Y[rows & is_fitted])))

    found = among(np.ones(len(X), bool))
    # One uniform cover, such as a wide sea, can take all the weight, yet says little of a gain.
    if found.any() and (~found).sum() >= _FEWEST_OTHERS and _is_narrow(X, Y, found):
        others = among(~found)
        is_wide = others.sum() >= _FEWEST_OTHERS and not _is_narrow(X, Y, others)
        if is_wide and correlation(others) > max(correlation(found), GOOD_CORRELATION):
            return others
    return found


def _is_narrow(X: Array, Y: Array, rows: Array) -> bool:
    """Whether these pixels span a small part of most bands, in both images."""
    ends = (np.percentile(own, [1, 99], axis=0) for own in (X[rows], X, Y[rows], Y))
    x, whole_x, y, whole_y = (high - low for low, high in ends)
    return bool(np.mean((x < _NARROW_RANGE * whole_x) & (y < _NARROW_RANGE * whole_y)) > 1 / 2)


def _fit_mad(X: Array, Y: Array, seed: int) -> Mad | None:
    """None if next to none of the pixels agree."""
    mad, weights = None, _consensus(X, Y, np.random.default_rng(seed))
    for _ in range(_MOST_ITERATIONS):
        checkpoint()
        if weights.sum() <= 4 * X.shape[1] or not (mad := _transformation(X, Y, weights)):
            return None
        before, weights = weights, mad.no_change_probability(X, Y)
        if np.abs(weights - before).sum() < _TOLERANCE * weights.sum():
            break
    return mad


def _transformation(X: Array, Y: Array, weights: Array) -> Mad | None:
    """One weighted canonical correlation analysis; None if an image does not vary."""
    both, n = np.hstack([X, Y]), X.shape[1]
    # Taking one pixel off first leaves exact zeros in a band that is constant under the weights.
    origin = both[weights.argmax()].copy()
    both -= origin
    mean = np.average(both, axis=0, weights=weights)
    covariance = np.cov(both, rowvar=False, aweights=weights, ddof=0)
    first, second = _whitening(covariance[:n, :n]), _whitening(covariance[n:, n:])
    if not (first.size and second.size):
        return None
    left, rho, right = np.linalg.svd(first.T @ covariance[:n, n:] @ second, full_matrices=False)
    # The share of a normal variable's variance that is left under these weights.
    left_over = 2 * betainc(len(rho) / 2 + 1, len(rho) / 2, 0.5)
    variances = np.maximum(2 * (1 - rho) / left_over, _LEAST_VARIANCE)
    return Mad(origin + mean, np.vstack([first @ left, -second @ right.T]) / np.sqrt(variances))


def _whitening(covariance: Array) -> Array:
    """(bands, components) of unit variance. Constant and duplicated bands add no component."""
    spreads = np.sqrt(covariance.diagonal())
    spreads = np.where(spreads > 0, spreads, np.inf)
    values, vectors = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    kept = values > _RANK_TOLERANCE
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]) / spreads[:, None])


def _consensus(X: Array, Y: Array, rng: np.random.Generator) -> Array:
    """Weights of 1 near the lines, through two pixels, along which the bands correlate best.

    Nearness alone would favour whatever is uniform, such as cloud or sea. The correlation is
    of ranks, since any two uniform covers lie on a line.
    """
    low, high = np.percentile(Y, [10, 90], axis=0)
    scale = np.where(high > low, high - low, np.where(np.ptp(Y, axis=0) > 0, Y.std(axis=0), 1))

    def is_near(lines: Lines, rows: slice) -> Array:
        distances = np.square((lines.apply(X[rows]) - Y[rows]) / scale).sum(axis=1)
        return np.asarray(distances <= np.quantile(distances, _CONSENSUS))

    some, best, lowest = slice(_TRIAL_PIXELS), orthogonal_regression(X, Y), np.inf
    # Ranks in random order among equal values, which would otherwise seem to agree.
    x, y = (_ranks(own[some], rng) for own in (X, Y))
    for pair in rng.integers(len(X), size=(_TRIALS, 2)):
        checkpoint()
        near = is_near(orthogonal_regression(X[pair], Y[pair]), some)
        near = is_near(lines := orthogonal_regression(X[some][near], Y[some][near]), some)
        found = correlations(*(own[near].argsort(axis=0).argsort(axis=0) for own in (x, y))).clip(0)
        if (score := np.log(1 - found**2 + _LEAST_VARIANCE).sum()) < lowest:
            best, lowest = lines, score
    return is_near(best, slice(None)).astype(np.float64)


def _ranks(values: Array, rng: np.random.Generator) -> Array:
    return np.lexsort([rng.random(values.shape), values], axis=0).argsort(axis=0)
