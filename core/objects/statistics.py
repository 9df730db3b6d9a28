"""Exact statistics: of many objects at once, and of one that is too large for memory."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from ..runtime.arrays import Array

_QUANTILES = {"min": 0.0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1.0}
_SPREADS = {"stddev", "variance", "cv"}
_STEP = 256


def padded(sizes: Array) -> Array:
    """Sizes rounded up by at most a quarter, so that few different ones remain."""
    step = 1 << np.maximum(np.frexp(sizes)[1].astype(np.int64) - 3, 2)
    return -(-sizes // step) * step


def summarise(values: Array, wanted: Collection[str]) -> dict[str, Array]:
    """At least the `wanted` statistics of each row, leaving out NaN. It may sort the rows."""
    gaps = np.isnan(values)
    counts = values.shape[1] - gaps.sum(axis=1)
    known = np.where(counts > 0, counts, np.nan)
    deviations = values.astype(np.float64)
    np.copyto(deviations, 0, where=gaps)
    totals, squares = deviations.sum(axis=1), np.zeros(len(values))
    if _SPREADS.intersection(wanted):
        deviations -= (totals / known)[:, None]
        np.copyto(deviations, 0, where=gaps)
        squares = np.square(deviations, out=deviations).sum(axis=1)
    if not {"range", *_QUANTILES}.intersection(wanted):
        return _moments(known, totals, squares)
    values.sort(axis=1)
    ranks, shares = _ranks(counts)
    ranked = values[np.arange(len(values)), ranks].astype(np.float64)
    return _moments(known, totals, squares) | _quantiles(ranked, shares)


def majority(values: Array) -> Array:
    """The commonest value of each row, leaving out NaN; the lowest of equals. It sorts the rows."""
    values.sort(axis=1)
    places = np.arange(values.shape[1])
    is_first = np.diff(values, axis=1, prepend=np.nan) != 0
    lengths = places - np.maximum.accumulate(places * is_first, axis=1)
    return values[np.arange(len(values)), lengths.argmax(axis=1)].astype(np.float64)


class LargeSummary:
    """The same statistics from two passes over an object's pieces (Munro and Paterson 1980).

    The first keeps every 256th of each piece's sorted values, which brackets any rank closely. The
    second counts the values up to each bracket and collects those inside it.
    """

    def __init__(self) -> None:
        self._moments: list[tuple[int, float, float]] = []
        self._marks: list[Array] = []

    @staticmethod
    def first_pass(values: Array) -> tuple[tuple[int, float, float], Array]:
        """What `add` needs of a piece."""
        known = np.sort(values[~np.isnan(values)]).astype(np.float64)
        squares = np.square(known - known.mean()).sum() if len(known) else 0.0
        return (len(known), known.sum(), squares), known[_STEP - 1 :: _STEP].copy()

    def add(self, piece: tuple[tuple[int, float, float], Array]) -> None:
        if piece[0][0]:
            self._moments.append(piece[0])
            self._marks.append(piece[1])

    def close(self) -> dict[str, Array]:
        """End the first pass, and give the statistics that need no second."""
        counts, totals, squares = np.reshape(self._moments, (-1, 3)).T
        count, total = counts.sum(keepdims=True), np.array([math.fsum(totals)])
        known = np.where(count > 0, count, np.nan)
        between = counts * (totals / counts - total / known) ** 2
        self._ranks, self._shares = _ranks(count.astype(np.int64))
        marks = np.sort(np.concatenate([[-np.inf, np.inf], *self._marks]))
        places = self._ranks.ravel() // _STEP + 1
        self._brackets = marks.take([places - len(counts), places], mode="clip").T
        self._below = np.zeros(len(places), np.int64)
        self._inside: list[list[Array]] = [[] for _ in places]
        return _moments(known, total, (squares + between).sum(keepdims=True))

    def second_pass(self, values: Array) -> list[tuple[int, Array]]:
        """What `collect` needs of a piece."""
        known = np.sort(values).astype(np.float64)
        lows = known.searchsorted(self._brackets[:, 0], "right")
        highs = known.searchsorted(self._brackets[:, 1])
        return [(low, known[low:high].copy()) for low, high in zip(lows, highs, strict=True)]

    def collect(self, piece: list[tuple[int, Array]]) -> None:
        for place, (below, inside) in enumerate(piece):
            self._below[place] += below
            self._inside[place].append(inside)

    def quantiles(self) -> dict[str, Array]:
        """The other statistics, after the second pass."""
        ranked = np.full(len(self._below), np.nan)
        for place, rank in enumerate(self._ranks.ravel() if self._moments else ()):
            ordered = np.sort(np.concatenate([self._brackets[place], *self._inside[place]]))
            ranked[place] = ordered.take(rank - self._below[place] + 1, mode="clip")
        return _quantiles(ranked.reshape(self._ranks.shape), self._shares)


def _ranks(counts: Array) -> tuple[Array, Array]:
    """The ranks (2, quantiles, objects) around each quantile, and how far between it lies."""
    places = np.outer([*_QUANTILES.values()], np.maximum(counts - 1, 0))
    return np.array([np.floor(places), np.ceil(places)], np.int64), places % 1


def _quantiles(ranked: Array, shares: Array) -> dict[str, Array]:
    found = dict(zip(_QUANTILES, ranked[0] + (ranked[1] - ranked[0]) * shares, strict=True))
    return {**found, "range": found["max"] - found["min"]}


def _moments(counts: Array, totals: Array, squares: Array) -> dict[str, Array]:
    mean, variance = totals / counts, squares / counts
    stddev = np.sqrt(variance)
    # A mean that misses 0 by a rounding would otherwise give a cv of 1e16.
    cv = np.divide(stddev, np.abs(mean), out=0 * stddev, where=np.abs(mean) > 1e-9 * stddev)
    total = np.where(np.isnan(counts), np.nan, totals)
    return {"mean": mean, "sum": total, "variance": variance, "stddev": stddev, "cv": cv}
