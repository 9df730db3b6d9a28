"""Stratified estimates of accuracy and area, with their standard errors.

Each is a ratio of two weighted sums over the points, with a linearised variance (Stehman 2014).
Where the strata are the map's classes, that reduces to the formulas of Olofsson et al. (2014).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..metrics.scores import Confusion
from ..rasters.counts import HECTARE, MapCounts
from ..runtime.arrays import Array, ratio
from ..runtime.job import Job
from .intervals import Posterior

Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Strata:
    """`hectares` and `pixels` are by stratum.

    By point, `index` gives its stratum, `places` its pixel and `areas` that pixel's square metres,
    or None if pixels are alike.
    """

    names: list[str]
    hectares: Array
    pixels: Array
    index: Array
    places: Array
    areas: Array | None

    @classmethod
    def of(cls, counts: MapCounts, index: Array, places: Array) -> Strata:
        """The classes of a map as strata."""
        ground = counts.ground
        areas = None if ground.is_even else ground.at(*np.divmod(places, counts.grid.width))
        return cls(counts.legend().names, counts.hectares, counts.counts, index, places, areas)

    def merged(self) -> Strata:
        """One stratum of everything, as in a simple random sample."""
        totals = self.hectares.sum(keepdims=True), self.pixels.sum(keepdims=True)
        return Strata(["the whole map"], *totals, 0 * self.index, self.places, self.areas)

    @cached_property
    def sizes(self) -> Array:
        """The points in each stratum."""
        return np.bincount(self.index, minlength=len(self.names))

    @cached_property
    def fractions(self) -> Array:
        """The share of each stratum's pixels that have a point."""
        distinct = np.unique(self.places, return_index=True)[1]
        return np.minimum(np.bincount(self.index[distinct], None, len(self.names)) / self.pixels, 1)

    def likely_draw(self) -> str:
        """Whether the points lie as if drawn by `area` or by `pixel`, by their likelihood ratio.

        The more that the choice matters, the more surely the points tell.
        """
        return "area" if np.log(self._relative_areas()).sum() >= 0 else "pixel"

    def weights(self, drawn_by: str) -> Array:
        """Hectares a point: its pixel's area over its chance, scaled to its stratum's area."""
        relative = self._relative_areas()
        if drawn_by == "area":
            # Chances follow the areas, but level off as a small stratum runs out of pixels.
            relative = relative / (1 - (1 - self.fractions[self.index]) ** relative)
        scale = ratio(self.hectares, np.bincount(self.index, relative, len(self.names)))
        return relative * scale[self.index]

    def _relative_areas(self) -> Array:
        if self.areas is None:
            return np.ones(len(self.index))
        return self.areas / (HECTARE * self.hectares / self.pixels)[self.index]


class Estimate(NamedTuple):
    """A value, or one a class, its standard error and the bounds of its 95% interval.

    What is undefined is NaN.
    """

    value: Array
    se: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, value: Array, se: Array, low: Array, high: Array) -> Estimate:
        """With bounds that hold the value, and none where there is no standard error."""
        bounds = np.fmin(low, value), np.fmax(high, value)
        return cls(value, se, *np.where(np.isnan(se), np.nan, bounds))

    @property
    def ci(self) -> Array:
        """1.96 standard errors, as the papers give. For a rare class that is too narrow."""
        return Z_95 * self.se


@dataclass(frozen=True, eq=False)
class Estimates:
    """`matrix[i, j]` is the share of the area mapped as class i whose reference class is j."""

    matrix: Array
    overall: Estimate
    users: Estimate
    producers: Estimate
    f1: Estimate
    shares: Estimate


def unweighted(confusion: Confusion) -> Estimates:
    """Plain shares of the counts, which have no standard errors and say nothing of areas."""
    counts = confusion.counts
    right, mapped, true = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    values = (
        np.array(confusion.accuracy),
        ratio(right, mapped),
        ratio(right, true),
        ratio(2 * right, mapped + true),
        right * np.nan,
    )
    return Estimates(counts * np.nan, *(Estimate(value, *[value * np.nan] * 3) for value in values))


def estimate(
    mapped: Array,
    true: Array,
    strata: Strata,
    weights: Array,
    job: Job,
    *,
    mapped_shares: Array,
    class_of_stratum: Array | None = None,
    is_finite: bool = False,
) -> Estimates:
    """`mapped` and `true` give each point's index among the classes of `mapped_shares`.

    `class_of_stratum` is given if the strata are the map's classes, so that a user's accuracy
    depends on one stratum only. `is_finite` applies the finite-population correction.
    """
    sums, right = _Sums(strata, weights, is_finite), mapped == true
    posterior = Posterior(strata.index, weights, strata.fractions[strata.index])
    size, everything, rows, bounds = len(mapped_shares), np.ones(len(true)), [], []
    for index in range(size):
        job.progress(index / size)
        is_mapped, is_true = mapped == index, true == index
        hits = right & is_true
        own = None if class_of_stratum is None else class_of_stratum == index
        rows.append(
            [
                sums.ratio(hits, is_mapped, own),
                sums.ratio(hits, is_true),
                sums.ratio(2.0 * hits, 1.0 * is_mapped + is_true),
                sums.ratio(is_true, everything),
            ]
        )
        chances = 1.0 * is_mapped
        if own is None:
            chances = _chances(strata, is_mapped, mapped_shares[index])
        bounds.append(posterior.of_class(is_mapped, is_true, chances))
    matrix = np.bincount(mapped * size + true, weights, size * size).reshape(size, size)
    matrix /= strata.hectares.sum()
    if not strata.sizes.all():
        unknown = slice(None) if class_of_stratum is None else class_of_stratum[strata.sizes == 0]
        matrix[unknown] = np.nan
    overall = Estimate.of(*np.array(sums.ratio(right, everything)), *posterior.overall(right))
    figures = np.hstack([np.transpose(rows, (1, 2, 0)), np.transpose(bounds, (2, 1, 0))])
    return Estimates(matrix, overall, *(Estimate.of(*figure) for figure in figures))


def _chances(strata: Strata, is_mapped: Array, share: float) -> Array:
    """For each point, how much of its stratum is mapped as a class that has `share` of the map.

    The class may lie in a stratum where no point has met it, so one more point stands for the map.
    """
    seen = np.bincount(strata.index, is_mapped, len(strata.names))
    return ((seen + share) / (strata.sizes + 1))[strata.index]


class _Sums:
    def __init__(self, strata: Strata, weights: Array, is_finite: bool) -> None:
        self._strata, self._weights = strata, weights
        factors = ratio(strata.sizes, np.maximum(strata.sizes - 1, 0))
        factors *= 1 - strata.fractions if is_finite else 1
        # A stratum with a point in every pixel is known, however few those are.
        self._factors = np.where(strata.fractions == 1, 0, factors)

    def ratio(self, above: Array, below: Array, among: Array | None = None) -> tuple[float, float]:
        """The estimate and its standard error. Only the strata `among` can add to the sums."""
        strata, weights = self._strata, self._weights
        used = slice(None) if among is None else among
        total = (weights * below).sum()
        if not (total and strata.sizes[used].all()):
            return np.nan, np.nan
        value = (weights * above).sum() / total
        residuals = above - value * below
        means = np.bincount(strata.index, weights * residuals, len(strata.names)) / strata.hectares
        spread = np.square(weights * (residuals - means[strata.index]))
        variances = self._factors * np.bincount(strata.index, spread, len(strata.names))
        return value, np.round(np.sqrt(variances[used].sum()) / total, 14)
