"""Drawing random pixels from regions of any size: count in one pass, pick in a second."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from .counts import MapCensus
from .grid import Mask, Window
from .ground import GroundAreas
from .naming import Band
from .source import Plane, union
from .stack import Stack

TILE = 1024
"""The side of a census's windows. It is fixed, as their order decides what a seed draws."""
_MIXING = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


class Runs(NamedTuple):
    """Stretches of pixels with one owner, as offsets into a flattened window."""

    starts: Array
    lengths: Array
    owners: Array

    @classmethod
    def of(cls, owners: Array, missing: Array | None = None) -> Runs:
        """The runs of a (rows, columns) array of whole numbers, less the `missing` pixels."""
        flat = owners.ravel()
        first = np.append(True, flat[1:] != flat[:-1])
        if missing is not None:
            first[1:] |= np.diff(missing.ravel())
        starts = np.flatnonzero(first)
        lengths = np.diff(starts, append=len(flat))
        kept = slice(None) if missing is None else ~missing.ravel()[starts]
        return cls(starts[kept], lengths[kept], flat[starts[kept]].astype(np.int64))


class Census:
    """How many pixels each owner has: `counts` goes with the sorted `owners`."""

    def __init__(self, runs: Callable[[Window], Runs], windows: Sequence[Window], job: Job) -> None:
        self._runs, self._windows = runs, windows
        self._tallies = list(job.map(self._tally, windows))
        nothing = np.zeros(0, np.int64)
        self.owners = np.unique(np.concatenate([nothing, *(own for own, _ in self._tallies)]))
        self.counts = np.zeros(len(self.owners), np.int64)
        for owners, counts in self._tallies:
            self.counts[np.searchsorted(self.owners, owners)] += counts

    def draw(self, quotas: Array, width: int, seed: int, job: Job) -> tuple[Array, Array]:
        """Sorted pixels, as `row * width + column`, and their owners: a quota from each owner."""
        # Pixels are numbered owner by owner, in the order in which the windows meet them.
        first = np.cumsum(self.counts) - self.counts
        whole = quotas == self.counts
        rng = np.random.default_rng(seed)
        numbers = [_ranges(first[whole], self.counts[whole])] + [
            first[owner] + rng.choice(self.counts[owner], quotas[owner], replace=False)
            for owner in np.flatnonzero(~whole & (quotas > 0))
        ]
        chosen = np.sort(np.concatenate(numbers))
        visits = []
        for window, (owners, counts) in zip(self._windows, self._tallies, strict=True):
            index = np.searchsorted(self.owners, owners)
            if (
                chosen.searchsorted(first[index] + counts) > chosen.searchsorted(first[index])
            ).any():
                visits.append((window, owners, first[index] - (np.cumsum(counts) - counts)))
            first[index] += counts

        def pick(visit: tuple[Window, Array, Array]) -> Array:
            window, owners, shifts = visit
            runs = self._runs(window)
            order = np.argsort(runs.owners, kind="stable")
            starts, lengths, owner = (part[order] for part in runs)
            number = np.cumsum(lengths) - lengths + shifts[owners.searchsorted(owner)]
            low = chosen.searchsorted(number)
            hits = chosen.searchsorted(number + lengths) - low
            offsets = chosen[_ranges(low, hits)] + np.repeat(starts - number, hits)
            rows, columns = np.divmod(offsets, window.width)
            pixels = (rows + window.row) * width + columns + window.column
            return np.stack([pixels, np.repeat(owner, hits)])

        picked = np.hstack([np.zeros((2, 0), np.int64), *job.map(pick, visits)])
        pixels, owners = picked[:, np.argsort(picked[0])]
        return pixels, owners

    def _tally(self, window: Window) -> tuple[Array, Array]:
        runs = self._runs(window)
        owners, index = np.unique(runs.owners, return_inverse=True)
        return owners, np.bincount(index, runs.lengths, len(owners)).astype(np.int64)


def spread(counts: Array, total: int, rng: np.random.Generator) -> Array:
    """Quotas that add up to `total` and are as equal as `counts` allows."""
    if counts.sum() <= total:
        return counts
    rising = np.sort(counts)
    level = np.max((total - (np.cumsum(rising) - rising)) // np.arange(len(counts), 0, -1))
    quotas = np.minimum(counts, level)
    quotas[rng.choice(np.flatnonzero(counts > level), total - quotas.sum(), replace=False)] += 1
    return quotas


def _ranges(starts: Array, lengths: Array) -> Array:
    """The ranges that these starts and lengths describe, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def pick_pixels(census: MapCensus, quotas: Array, seed: int, job: Job) -> tuple[Array, Array]:
    """Distinct pixels as `row * width + column`, in random order, and the index of their class."""
    rng = np.random.default_rng(seed)
    shares = np.column_stack([_by_window(census, *pair, rng) for pair in enumerate(quotas)])

    def pick(place: int) -> Array:
        window, own = census.windows[place], np.random.default_rng([seed, place + 1])
        plane, picked = census.map.read(window), []
        for index in np.flatnonzero(shares[place]):
            code, wanted = int(census.codes[index]), int(shares[place, index])
            rarity = window.size / census.window_counts[place, index]
            offsets = _by_trial(plane, code, wanted, rarity, window, census.ground, own)
            if len(offsets) < wanted:
                offsets = _from_list(plane, code, wanted, window, census.ground, own)
            rows, columns = np.divmod(offsets, window.width)
            pixels = (rows + window.row) * census.grid.width + columns + window.column
            picked.append(np.stack([pixels, np.full(wanted, index)]))
        return np.hstack(picked)

    picked = np.hstack(list(job.map(pick, np.flatnonzero(shares.any(axis=1)).tolist())))
    pixels, classes = picked[:, rng.permutation(picked.shape[1])]
    return pixels, classes


def _by_window(census: MapCensus, index: int, quota: int, rng: np.random.Generator) -> Array:
    """How many of a class's points fall in each window."""
    counts = census.window_counts[:, index]
    if census.ground.is_even:
        ranks = rng.choice(counts.sum(), quota, replace=False)
        return np.bincount(counts.cumsum().searchsorted(ranks, "right"), minlength=len(counts))
    shares = np.zeros_like(counts)
    while short := quota - shares.sum():
        left = census.window_areas[:, index] * (counts - shares) / np.maximum(counts, 1)
        shares = np.minimum(shares + rng.multinomial(short, left / left.sum()), counts)
    return shares


def _by_trial(
    plane: Plane,
    code: int,
    wanted: int,
    rarity: float,
    window: Window,
    ground: GroundAreas,
    rng: np.random.Generator,
) -> Array:
    """Try random pixels, which beats listing those of a common class. It may find too few."""
    tries = int(6 * (wanted + 3) * rarity)
    offsets = rng.integers(window.size, size=tries if 16 * tries < window.size else 0)
    offsets = offsets[plane.values.ravel()[offsets] == code]
    if plane.missing is not None:
        offsets = offsets[~plane.missing.ravel()[offsets]]
    if not ground.is_even:
        chances = ground.inside(window, offsets) / ground.largest(window)
        offsets = offsets[rng.random(len(offsets)) < chances]
    return offsets[np.sort(np.unique(offsets, return_index=True)[1])[:wanted]]


def _from_list(
    plane: Plane,
    code: int,
    wanted: int,
    window: Window,
    ground: GroundAreas,
    rng: np.random.Generator,
) -> Array:
    offsets = np.flatnonzero(plane.values == code)
    if plane.missing is not None:
        offsets = offsets[~plane.missing.ravel()[offsets]]
    if ground.is_even:
        return rng.choice(offsets, wanted, replace=False)
    areas = ground.inside(window, offsets)
    return rng.choice(offsets, wanted, replace=False, p=areas / areas.sum())


def random_pixels(
    stack: Stack,
    bands: Sequence[Band],
    area: Window,
    mask: Mask | None,
    count: int,
    seed: int,
    job: Job,
) -> Array:
    """Float32 (pixels, bands) of at most `count` pixels.

    Each pixel gets a lot from its place and the seed, and the lowest lots win. So the draw is the
    same for any tiles, and is full however few of the pixels are valid.
    """
    windows, most_threads = stack.tiling(bands, area, extra_bytes=32)
    start = np.random.default_rng(seed).integers(1 << 63, dtype=np.uint64)
    lots, values = np.zeros(0, np.uint64), np.zeros((0, len(bands)), np.float32)
    # Only a short cut: a worker that sees an older, higher bar hands in some losers too.
    bar = np.uint64(2**64 - 1)

    def candidates(window: Window) -> tuple[Array, Array, Array]:
        outside = mask(window) if mask else np.zeros(window.shape, bool)
        if outside.all():
            return np.zeros(0, np.uint64), values[:0], np.zeros(len(bands) + 1, np.int64)
        planes = stack.read(window, bands)
        own = _lots(window, stack.grid.width, start)
        missing = union([plane.missing for plane in planes])
        skipped = outside if missing is None else outside | missing
        places = np.flatnonzero((own <= bar) & ~skipped.ravel())
        if len(places) > count:
            places = places[own[places].argpartition(count)[:count]]
        with np.errstate(over="ignore"):
            found = np.array([plane.values.ravel()[places] for plane in planes], np.float32).T
        is_sound, inside = np.isfinite(found).all(axis=1), ~outside
        gaps = [0 if p.missing is None else np.count_nonzero(p.missing & inside) for p in planes]
        return own[places][is_sound], found[is_sound], np.array([inside.sum(), *gaps])

    tally = np.zeros(len(bands) + 1, np.int64)
    for more_lots, more_values, counts in job.map(candidates, windows, most_threads=most_threads):
        tally += counts
        lots = np.concatenate([lots, more_lots])
        winners = np.argsort(lots, kind="stable")[:count]
        lots, values = lots[winners], np.concatenate([values, more_values])[winners]
        if len(lots) == count:
            bar = lots[-1]
    if not len(values):
        raise _nothing_to_draw(bands, int(tally[0]), tally[1:])
    return values


def _lots(window: Window, width: int, start: np.uint64) -> Array:
    """SplitMix64 of each pixel's number. It is one to one, so no lots tie."""
    rows = np.arange(window.row, window.bottom, dtype=np.uint64)[:, None] * np.uint64(width)
    lots: Array = (rows + np.arange(window.column, window.right, dtype=np.uint64)).ravel()
    lots = lots * np.uint64(_GOLDEN_GAMMA) + start
    for shift, factor in _MIXING:
        lots ^= lots >> np.uint64(shift)
        lots *= np.uint64(factor)
    return lots


def _nothing_to_draw(bands: Sequence[Band], wanted: int, gaps: Array) -> LandlearnError:
    if not wanted:
        return LandlearnError("`mask` leaves no pixel of the rasters. Check it and its CRS.")
    order = np.argsort(-gaps, kind="stable")
    worst = [f"{bands[at].name} ({gaps[at] / wanted:.0%})" for at in order if gaps[at]]
    return LandlearnError(
        "No pixel of `rasters` has a value in every band. Most are missing in "
        f"{listing(worst, 10)}. Leave such bands out with `exclude_bands`, or check their nodata."
    )
