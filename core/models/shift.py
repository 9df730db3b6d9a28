"""Telling imagery of another season or calibration from other ground in imagery like the samples.

Pixels are fitted as a mixture of the class signatures, in any shares: once as they are, and once
with a shift, and perhaps a gain, that is common to them all. One cover that no label has can be
shifted onto any class, so a shift counts only if it explains varied ground. The thresholds were set
on real scenes and crops of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..samples.subsampling import evenly_spaced
from .signatures import LEAST_FEATURES, Signatures

PIXELS = 500
"""How many pixels are enough to judge by."""

_LEAST_PIXELS = 100
# In pixels. The smaller an area, the likelier it is to hold only ground that no label covers.
_SMALL_AREA = 400
_LARGE_AREA = 10_000
_DEGREES_OF_FREEDOM = 4  # of Student's t, whose tails keep clouds from steering the fit
_RIDGE = 0.01
_MOST_STARTS = 12
_GAINS = (0.4, 0.5, 0.6, 0.7, 0.8, 1.25, 1.45, 1.7, 2.0, 2.5)
_FARTHEST = 1e6


class Shift(NamedTuple):
    """What the model's features `columns` have gained, the largest for its spread first.

    `is_one_band` if the others show no shift without the first, as with heights in other terrain.
    """

    columns: Array
    amounts: Array
    is_one_band: bool


class _Fit(NamedTuple):
    """A `shift`, the clusters' `shares`, and each pixel's log-likelihood and squared distances."""

    shift: Array
    shares: Array
    likelihoods: Array
    distances: Array


@dataclass(frozen=True, eq=False)
class _Mixture:
    """Signatures on standardised features. A last cluster, of all classes, takes mixed pixels."""

    centre: Array
    scale: Array
    classes: Array
    means: Array
    sample_mean: Array
    whitening: Array
    log_spreads: Array

    @classmethod
    def of(cls, signatures: Signatures, kept: Array) -> _Mixture:
        classes, counts, means = signatures.classes, signatures.counts, signatures.means[:, kept]
        covariances, width = signatures.covariances[:, kept][:, :, kept], len(kept)
        weights = counts / np.bincount(classes, counts)[classes]
        # A cluster of clouds among a class's samples would set the scale for all.
        apart = np.abs(means - np.median(means, axis=0))
        usual = np.median(apart + np.sqrt(covariances.diagonal(axis1=1, axis2=2)), axis=0)
        is_far = np.square(apart / np.where(usual > 0, usual, np.inf)).mean(axis=1) > 25
        weights = np.where(is_far & (weights < 1 / 2), 1e-12, weights)
        weights /= weights.sum()
        centre, within = weights @ means, np.tensordot(weights, covariances, 1)
        total = within + np.cov(means.T, bias=True, aweights=weights)
        scale = np.sqrt(total.diagonal())
        scale = np.where(scale > 0, scale, 1)
        # Few rows, from a polygon or two, understate how a class varies.
        pooled = ((width + 2) / (counts + width + 2)).clip(0.1)[:, None, None]
        covariances = np.vstack([(1 - pooled) * covariances + pooled * within, [total]])
        roots = np.linalg.cholesky(covariances / np.outer(scale, scale) + _RIDGE * np.eye(width))
        log_spreads = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        means = (np.vstack([means, centre]) - centre) / scale
        sample_mean = counts @ (means[:-1] * ~is_far[:, None]) / counts.sum()
        return cls(centre, scale, classes, means, sample_mean, np.linalg.inv(roots), log_spreads)

    def standardised(self, X: Array) -> Array:
        return ((X - self.centre) / self.scale).clip(-_FARTHEST, _FARTHEST)

    def residuals(self, X: Array) -> Array:
        """Whitened (clusters, pixels, features)."""
        return (self.standardised(X) - self.means[:, None]) @ self.whitening.transpose(0, 2, 1)

    def log_densities(self, distances: Array) -> Array:
        power = (_DEGREES_OF_FREEDOM + len(self.scale)) / 2
        return -self.log_spreads[:, None] - power * np.log1p(distances / _DEGREES_OF_FREEDOM)

    def fit(self, residuals: Array, start: Array | None, steps: int, gain: float = 1) -> _Fit:
        """Expectation-maximisation of the shares, and of the shift if it has a `start`.

        `gain` is what the pixels were divided by, which their likelihoods must allow for.
        """
        shift = np.zeros(len(self.scale)) if start is None else start
        shares, lengths = np.ones(len(self.means)), np.einsum("cpf,cpf->cp", residuals, residuals)
        for step in range(steps):
            moved = self.whitening @ shift
            products = (residuals @ moved[..., None])[..., 0]
            distances = (lengths - 2 * products + np.square(moved).sum(axis=1)[:, None]).clip(0)
            joint = self.log_densities(distances) + np.log(shares / shares.sum() + 1e-6)[:, None]
            top = joint.max(axis=0)
            memberships = np.exp(joint - top)
            total = memberships.sum(axis=0)
            memberships /= total
            shares = memberships.mean(axis=1)
            if start is not None and step < steps - 1:
                pull = memberships / (_DEGREES_OF_FREEDOM + distances)
                rows = self.whitening.reshape(-1, len(shift))
                precision = (rows.T * pull.sum(axis=1).repeat(len(shift))) @ rows
                shift = np.linalg.solve(precision, (pull[:, None] @ residuals).ravel() @ rows)
        return _Fit(shift, shares, top + np.log(total) - len(shift) * np.log(gain), distances)

    def nearest(self, fit: _Fit) -> Array:
        """Each pixel's squared distance to a class, a feature: about 1 for the class's own."""
        return fit.distances[:-1].min(axis=0) / len(self.scale)

    def labels(self, fit: _Fit) -> Array:
        return self.classes[self.log_densities(fit.distances)[:-1].argmax(axis=0)]


def find_shift(signatures: Signatures, X: Array, area: int) -> Shift | None:
    """The clear shift, if any, of (pixels, signatures' columns) drawn from `area` pixels."""
    if len(X) < _LEAST_PIXELS:
        return None
    is_known = np.isfinite(X)
    varies = np.ptp(signatures.means, axis=0) + signatures.covariances.max(axis=0).diagonal() > 0
    kept = np.flatnonzero(varies & (is_known.mean(axis=0) >= is_known.mean() * 0.8))
    X = X[is_known[:, kept].all(axis=1)]
    if len(X) < _LEAST_PIXELS or not (found := _clear_shift(signatures, X, kept, area)):
        return None
    amounts, sizes = found
    order = np.argsort(-sizes, kind="stable")
    others = np.delete(kept, order[0])
    stands_out = sizes[order[0]] > 2.5 * sizes[order[1]]
    is_one_band = stands_out and not _clear_shift(signatures, X, others, area)
    shown = order[: 1 if is_one_band else np.count_nonzero(sizes >= min(sizes.max() / 3, 0.5))]
    return Shift(signatures.columns[kept[shown]], amounts[shown], bool(is_one_band))


def _clear_shift(
    signatures: Signatures, X: Array, kept: Array, area: int
) -> tuple[Array, Array] | None:
    """The shift of the `kept` columns, in their units and in standard deviations."""
    if len(kept) < LEAST_FEATURES:
        return None
    mixture = _Mixture.of(signatures, kept)
    X = X[:, kept]
    residuals = mixture.residuals(X)
    plain = mixture.fit(residuals, None, 4)
    if np.mean(mixture.nearest(plain) < 1) > (0.6 if area >= _LARGE_AREA else 0.2):
        return None
    some = evenly_spaced(len(X), _LEAST_PIXELS)
    for gain, start in _candidates(mixture, X[some], plain.likelihoods[some]):
        shifted = mixture.fit(mixture.residuals(X / gain), start, 10, gain)
        corrected = mixture.standardised(X / gain) - shifted.shift
        if _is_clear(mixture, corrected, plain, shifted, area):
            sizes = np.median(mixture.standardised(X) - corrected, axis=0)
            return sizes * mixture.scale, np.abs(sizes)
    return None


def _candidates(mixture: _Mixture, X: Array, likelihoods: Array) -> list[tuple[float, Array]]:
    """Gains and shifts that are worth fitting in full, as the likelihood has several peaks.

    They are the best gain alone, the shift if classes have their shares of training, and the best.
    """
    # The commonest cover may be any class, but not the clouds among one's samples.
    means = mixture.means[np.square(mixture.means).mean(axis=1) < 16]
    median = np.median(mixture.standardised(X), axis=0)
    targets = [mixture.sample_mean, median, *means[evenly_spaced(len(means), _MOST_STARTS)]]
    residuals = mixture.residuals(X)
    shifts = [(1.0, mixture.fit(residuals, median - target, 3)) for target in targets]
    gains = [(gain, mixture.fit(mixture.residuals(X / gain), None, 1, gain)) for gain in _GAINS]
    best = [
        max(trials, key=lambda trial: trial[1].likelihoods.mean())
        for trials in (gains, shifts[:1], shifts[1:])
    ]
    return [
        (gain, fit.shift)
        for gain, fit in best
        if np.median(fit.likelihoods - likelihoods) > 0.15 * X.shape[1]
    ]


def _is_clear(mixture: _Mixture, X: Array, plain: _Fit, shifted: _Fit, area: int) -> bool:
    """Whether the shift explains nearly all pixels better, and they are not one unknown cover."""
    rises = (shifted.likelihoods - plain.likelihoods) / X.shape[1]
    rise, improved, nearest = np.median(rises), np.mean(rises > 0), mixture.nearest(shifted)
    is_explained = nearest < 3
    if rise < 0.33 or improved < 0.83 or is_explained.mean() < 1 / 2:
        return False
    if np.median(X[is_explained].std(axis=0)) < 0.28:
        return False
    shares = np.bincount(mixture.classes, shifted.shares[:-1])
    other_classes, typical = shares.sum() - shares.max(), np.median(nearest)
    fitted_before = np.mean(mixture.nearest(plain) < 1)
    were_unknown = rise > 0.45 and fitted_before < 0.2
    if area < _LARGE_AREA:
        return bool(area >= _SMALL_AREA and were_unknown and other_classes > 0.2 and typical < 1.5)
    if were_unknown and shares.max() < 0.97:
        return True
    # A shift can also put pixels on a wrong class, whose signature then fits them, but less well.
    relabelled = np.mean(mixture.labels(plain) != mixture.labels(shifted))
    fits_closely = improved > 0.9 and other_classes > 0.1 and typical < 0.75
    return bool((relabelled > 0.8 and fitted_before > 0.05) or (relabelled > 0.2 and fits_closely))
