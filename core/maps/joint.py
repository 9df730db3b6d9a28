"""Deciding the classes of two dates together, from their probabilities.

A pixel takes the pair (i, j) with the highest p1(i) p2(j) T(i, j). T is 1 for staying and 0 for a
forbidden transition. For any other it is 1 in and beside places where the probabilities of the two
dates differ widely over many pixels, and 0 elsewhere. All of it is float32 arithmetic on single
elements in a fixed order, so no pixel depends on where a block ends.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

import numpy as np

from ..features.windows import window_sums
from ..rasters.blocks import Block, Blocks
from ..rasters.classmap import Probabilities
from ..rasters.features import Band
from ..rasters.grid import Grid
from ..rasters.resampling import Resampler
from ..rasters.source import Plane
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job, checkpoint
from .change_classes import MatchedClasses

_OWN_WEIGHT = 0.3  # enough for a certain road one pixel wide to keep its class
_FLOOR = 0.02  # a probability of 0, often a rounded one, must not overrule the other date
_CORE_RADIUS = 2
_GROWTH = 6
_MARGIN = 2 + _CORE_RADIUS + _GROWTH
_NEIGHBOURS = 3
# In thresholds: the most that one pixel adds to a core, and the least that joins one.
_CAP, _LEAST = 1.5, 0.15
# The threshold at some mean leads, as it did best on planted change, and its bound for a distance.
_LEADS, _THRESHOLDS = (0.04, 0.23, 0.72), (0.05, 0.26, 0.6)
_BASE, _OF_DISTANCE = 0.25, 2.0
_SECOND_CHOICE_ODDS = 3
_PROBE_SIDE, _PROBES, _ENOUGH_PIXELS = 128, 64, 200_000
_SUM_TOLERANCE = 0.06


class JointDecision:
    """`blocks` are what `decide` takes. `threshold` is the distance that makes a core of change.

    The distance between two dates is the share of probability that moves to other classes.
    """

    def __init__(
        self,
        dates: Sequence[Probabilities],
        classes: MatchedClasses,
        forbidden: Array,
        grid: Grid,
        job: Job,
    ) -> None:
        self._dates, self._classes, self._forbidden = dates, classes, forbidden
        resamplers = [Resampler(own.source, grid) for own in dates]
        self._bands = [
            [Band(resampler, band.number) for band in own.features]
            for own, resampler in zip(dates, resamplers, strict=True)
        ]
        size = len(classes.legend)
        self.blocks = Blocks.squares(
            [*self._bands[0], *self._bands[1]],
            min(job.tile_size, 512 if size <= 32 else 256),
            margin=_MARGIN,
            pixel_bytes=200 + 60 * size,
        )
        self.threshold = self._find_threshold(job)

    def decide(self, block: Block) -> tuple[Plane, Plane, Array]:
        """The index of each pixel's class before and after, and of the likeliest if it stays."""
        shares, (mapped_before, mapped_after) = self._read(block)
        valid = mapped_before & mapped_after
        distance = _pool(shares, valid)
        shares += np.float32(_FLOOR)
        start, end = (_likeliest(own) for own in shares)
        stable = _likeliest(shares[0] * shares[1])
        self._avoid_forbidden(shares, start, end, stable)
        changed = _grown_cores(distance / np.float32(self.threshold), valid & (start != end), valid)
        at = block.window.slices(block.frame)
        before, after = (np.where(changed, own, stable)[at] for own in (start, end))
        return Plane(before, ~mapped_before[at]), Plane(after, ~mapped_after[at]), stable[at]

    def _read(self, block: Block) -> tuple[Array, list[Array]]:
        """Fractions (dates, classes, rows, columns), and where each date is mapped."""
        planes, mapped = iter(block.read()), []
        shares = np.zeros((2, len(self._classes.legend), *block.frame.shape), np.float32)
        for date, places in enumerate((self._classes.before, self._classes.after)):
            own = [next(planes) for _ in places]
            raster, band = self._dates[date], self._bands[date][0]
            nodata = band.info.nodata
            if (nodata == 0 or raster.is_certainty_nodata) and not band.resampler.is_direct:
                # Warping makes NaN of nodata, which here is also a probability.
                own = [Plane(np.nan_to_num(values, nan=nodata or 0), gaps) for values, gaps in own]
            fractions, valid = raster.shares(own)
            for place, plane in zip(places, fractions, strict=True):
                shares[date, place] += plane
            mapped.append(valid)
        return shares, mapped

    def _avoid_forbidden(self, shares: Array, start: Array, end: Array, stable: Array) -> None:
        """Replace each forbidden pair by the likeliest that is allowed."""
        if not self._forbidden.any():
            return
        at = np.nonzero(self._forbidden[start, end])
        first, second = shares[:, :, at[0], at[1]]
        # Two errors are less likely than one, and small probabilities say little.
        best = _SECOND_CHOICE_ODDS * (first * second).max(axis=0)
        starts, ends = stable[at], stable[at]
        for index, is_forbidden in enumerate(self._forbidden):
            checkpoint()
            scores = first[index] * second * ~is_forbidden[:, None]
            is_better = (score := scores.max(axis=0)) > best
            starts[is_better], ends[is_better] = index, scores[:, is_better].argmax(axis=0)
            np.maximum(best, score, out=best)
        start[at], end[at] = starts, ends

    def _find_threshold(self, job: Job) -> float:
        """From fixed squares of the grid, as classifiers differ in how sharp probabilities are.

        True change moves about as much probability as the likeliest class leads by. Where the dates
        hardly differ otherwise, less will do, which finds smaller patches.
        """
        squares = self.blocks.grid.window.tiles(_PROBE_SIDE, _PROBE_SIDE)
        order = np.random.default_rng(0).permutation(len(squares)).tolist()
        totals = np.zeros(5)
        for batch in batched(order, _PROBES):
            probes = replace(self.blocks, windows=[squares[at] for at in batch], margin=0)
            totals = sum(probes.map(self._measure, job.without_progress()), totals)
            if totals[0] >= _ENOUGH_PIXELS:
                break
        lead, distance, *astray = totals[1:] / max(totals[0], 1)
        for own, share in zip(self._dates, astray, strict=True):
            if share > 0.5:
                raise LandlearnError(
                    f"The bands of '{own.source.name}' do not add up to the same total in each "
                    "pixel, so they are not the probabilities of all classes. Give a class map, or "
                    "the `probability` output of `predict()`."
                )
        return float(min(np.interp(lead, _LEADS, _THRESHOLDS), _BASE + _OF_DISTANCE * distance))

    def _measure(self, block: Block) -> Array:
        """Valid pixels, their summed lead and distance, and each date's that do not add up to 1."""
        shares, mapped = self._read(block)
        valid = mapped[0] & mapped[1]
        astray = (np.abs(shares.sum(axis=1)[:, valid] - 1) > _SUM_TOLERANCE).sum(axis=1)
        distance = _pool(shares, valid)[valid].sum(dtype=float)
        ranked = np.sort(shares[:, :, valid], axis=1)[:, -2:]
        lead = (ranked[:, -1] - ranked[:, 0]).sum(dtype=float) / 2
        return np.array([valid.sum(), lead, distance, *astray])


def _pool(shares: Array, valid: Array) -> Array:
    """Mix each pixel's shares with its neighbours', in place. Gives the distance of wider means."""
    weights = valid / np.maximum(_square_sums(valid.astype(np.float32), 1), 1)
    distance = np.zeros(valid.shape, np.float32)
    for pair in shares.swapaxes(0, 1):
        checkpoint()
        pair *= valid
        means = [_square_sums(own, 1) * weights for own in pair]
        distance += np.abs(_square_sums(means[0] - means[1], 1))
        for own, mean in zip(pair, means, strict=True):
            own *= np.float32(_OWN_WEIGHT)
            own += np.float32(1 - _OWN_WEIGHT) * mean
    return np.asarray(distance * weights / 2)


def _grown_cores(distance: Array, differs: Array, valid: Array) -> Array:
    """Pixels whose classes differ, where the distance exceeds 1 on average or next to such."""
    sums = _square_sums(np.minimum(distance, np.float32(_CAP)), _CORE_RADIUS)
    changed = differs & (sums > _square_sums(valid.view(np.uint8), _CORE_RADIUS))
    may_join = differs & (distance > _LEAST)
    for _ in range(_GROWTH):
        changed |= may_join & (_square_sums(changed.view(np.uint8), 1) >= _NEIGHBOURS)
    return np.asarray(changed)


def _likeliest(scores: Array) -> Array:
    """`argmax` over the first axis as bytes, in a fraction of its time."""
    winner, best = np.zeros(scores.shape[1:], np.uint8), scores[0].copy()
    for index, score in enumerate(scores[1:], 1):
        np.maximum(winner, (score > best).view(np.uint8) * np.uint8(index), out=winner)
        np.maximum(best, score, out=best)
    return winner


def _square_sums(values: Array, radius: int) -> Array:
    return window_sums(np.pad(values, radius), 2 * radius + 1, 2 * radius + 1)
