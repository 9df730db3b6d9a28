"""Drawing random pixels from regions of any size: count in one pass, pick in a second."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..job import Job
from ..rasters.grid import Window

TILE = 1024
"""The side of a census's windows. It is fixed, as their order decides what a seed draws."""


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
