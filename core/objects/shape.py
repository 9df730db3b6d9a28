"""The shape of objects, counted in cells as by GRASS's r.object.geometry, and their neighbours."""

from __future__ import annotations

import numpy as np

from ..rasters.runs import Runs, overlaps
from ..runtime.arrays import Array, distinct
from ..runtime.job import Job, checkpoint

# A single cell would have 2,774. Nothing larger reaches 6, even if all its cells lie apart.
_HIGHEST_DIMENSION = 6.0


def shape_features(cells: Runs, count: int, job: Job) -> dict[str, Array]:
    """The five measures for each of `count` objects; NaN for one without a cell."""
    area, perimeter = np.full((2, count), np.nan)
    area[cells.present] = cells.sizes
    for owners, lengths in job.map(_perimeters, cells.pieces(job)):
        perimeter[owners] = lengths
    dimension = 2 * np.log(perimeter) / np.log(area + 0.001)
    return {
        "area": area,
        "perimeter": perimeter,
        "compact_circle": perimeter / (2 * np.sqrt(np.pi * area)),
        "compact_square": 4 * np.sqrt(area) / perimeter,
        "fractal_dimension": np.minimum(dimension, _HIGHEST_DIMENSION),
    }


def _perimeters(cells: Runs) -> tuple[Array, Array]:
    """A run has two ends and two sides, less what it shares with the rows next to it."""
    starts, edges = cells.apart(), 2.0 + 2 * cells.lengths
    for own, _, _, shared in overlaps(starts + cells.stride, cells.lengths, starts, cells.lengths):
        edges -= 2 * np.bincount(own, shared, len(edges))
    return cells.present, np.add.reduceat(edges, cells.firsts[:-1])


class Neighbours:
    """Which objects share a cell or the edge of one."""

    def __init__(self, cells: Runs, count: int, job: Job) -> None:
        stride, height = cells.stride, cells.grid.height
        step = max(height * job.tile_size**2 // 2 // max(len(cells), 1), 1)

        def pairs(row: int) -> Array:
            low, high = row * stride, (row + step + 1) * stride
            strip = cells.take(np.flatnonzero((cells.starts >= low) & (cells.starts < high)))
            owners, starts, lengths = strip.by_start().columns
            found = np.zeros(0, np.int64)
            for reach in ((starts, lengths + 1), (starts + stride, lengths)):
                for own, other, _, _ in overlaps(*reach, starts, lengths):
                    checkpoint()
                    low, high = np.sort([owners[own], owners[other]], axis=0).astype(np.int64)
                    found = distinct(np.append(found, (low * count + high)[low < high]))
            return found

        found = distinct(np.concatenate(list(job.map(pairs, range(0, height, step)))))
        self._pairs = np.array(np.divmod(found, count), np.int32)
        self.counts = np.full(count, np.nan)
        self.counts[cells.present] = self._total(np.ones(count))[cells.present]

    def average(self, values: Array) -> Array:
        """The mean over each object's neighbours that have a value; without any, its own."""
        is_known = ~np.isnan(values)
        totals, counts = self._total(np.where(is_known, values, 0)), self._total(is_known)
        return np.divide(totals, counts, out=values.copy(), where=counts > 0)

    def _total(self, values: Array) -> Array:
        (low, high), count = self._pairs, len(values)
        return np.bincount(low, values[high], count) + np.bincount(high, values[low], count)
