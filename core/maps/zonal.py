"""The pixels and ground area of each class in zones that may overlap."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..rasters.blocks import Block, Blocks
from ..rasters.classmap import ClassMap
from ..rasters.ground import GroundAreas
from ..rasters.runs import Runs
from ..rasters.source import Plane
from ..runtime.arrays import Array, batches, ranges
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_CLASSES

UNMAPPED = 2**31
"""The code of nodata, above that of any class."""

_BATCH_PIXELS = 1 << 16  # the arrays of a batch stay in the processor's cache


class ZonalHistogram(NamedTuple):
    """An entry for each zone and code that occur together, sorted by both."""

    zones: Array
    codes: Array
    pixels: Array
    square_metres: Array


def zonal_histogram(classes: ClassMap, runs: Runs, job: Job) -> ZonalHistogram:
    """Count under runs that are sorted by start and owned by zones. Other blocks are not read."""
    ground = job.without_progress().call(lambda: GroundAreas(classes.grid, classes.name))
    seen = np.zeros(0, np.int64)
    parts = [ZonalHistogram(seen, seen, seen, np.zeros(0))]
    count = partial(_count, classes, runs, ground, job)
    for own in Blocks.fixed([classes], job).map(count, job):
        parts += own
        seen = np.unique(np.concatenate([seen, *(part.codes for part in own)]))
        classes.require_few(int((seen != UNMAPPED).sum()))
    zones, codes, pixels, areas = map(np.concatenate, zip(*parts, strict=True))
    keys, index = np.unique(zones * len(seen) + seen.searchsorted(codes), return_inverse=True)
    zones, places = np.divmod(keys, max(len(seen), 1))
    pixels = np.bincount(index, pixels).astype(np.int64)
    return ZonalHistogram(zones, seen[places], pixels, np.bincount(index, areas).astype(float))


def _count(
    classes: ClassMap, runs: Runs, ground: GroundAreas, job: Job, block: Block
) -> list[ZonalHistogram]:
    window = block.window
    limits = np.array([window.row, window.bottom]) * runs.stride
    runs = runs.take(slice(*runs.starts.searchsorted(limits)))
    runs = runs.moved(runs.grid.crop(window), window.column, window.row, job).by_owner()
    if not len(runs):
        return []
    codes, index = _indexed(block.read()[0])
    classes.require_few(len(codes) - 1)
    runs = _split(runs, ground.even_length)
    rows, columns = np.divmod(runs.starts, runs.stride)
    areas = ground.at(window.row + rows, window.column + columns + (runs.lengths - 1) / 2)
    offsets = runs.starts - rows
    is_first = np.diff(runs.owners, prepend=-1) != 0
    ranks, zones, found = np.cumsum(is_first) - 1, runs.present.astype(np.int64), []
    # A zone also weighs as much as its row of bins.
    for some in batches(runs.lengths + len(codes) * is_first, _BATCH_PIXELS):
        checkpoint()
        lengths, first = runs.lengths[some], ranks[some.start]
        bins = np.repeat((ranks[some] - first) * len(codes), lengths)
        bins += index.take(ranges(offsets[some], lengths))
        pixels, sums = np.bincount(bins), np.bincount(bins, areas[some].repeat(lengths))
        filled = np.flatnonzero(pixels)
        rank, place = np.divmod(filled, len(codes))
        found.append(
            ZonalHistogram(zones[first + rank], codes[place], pixels[filled], sums[filled])
        )
    return found


def _split(runs: Runs, most: int) -> Runs:
    """The same pixels in pieces of at most this length."""
    counts = -(-runs.lengths // most)
    whole, skipped = np.arange(len(runs)).repeat(counts), most * ranges(0 * runs.starts, counts)
    owners, starts, lengths = runs.take(whole).columns
    return Runs(runs.grid, owners, starts + skipped, np.minimum(lengths - skipped, most))


def _indexed(plane: Plane) -> tuple[Array, Array]:
    """Codes that end with `UNMAPPED`, and each pixel's index into them, flattened."""
    values, missing = plane.values.ravel(), plane.missing
    if missing is not None:
        # A value that some pixel has keeps nodata from widening the range of codes.
        values = np.where(missing.ravel(), values[missing.argmin()], values)
    low, high = int(values.min()), int(values.max())
    if high - low < MAX_CLASSES:
        codes, index = np.arange(low, high + 1), (values - values.dtype.type(low)).astype(np.uint8)
    else:
        codes = np.unique(values)
        index = codes.searchsorted(values)
    if missing is not None:
        np.putmask(index, missing, len(codes))
    return np.append(codes.astype(np.int64), UNMAPPED), index
