"""Run-length coding: regions as runs of pixels along rows.

Unlike a raster of ids, runs let regions overlap, have no tile edges, and take memory in
proportion to the outlines rather than to the area.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..runtime.arrays import Array, batches, ranges
from ..runtime.job import Job
from .grid import Grid, Window

_PAIRS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs sorted by owner, then by start. Those of one owner neither touch nor overlap.

    A start is `row * stride + column`. The stride leaves a spare column, so that a step sideways
    never reaches another row.
    """

    grid: Grid
    owners: Array
    starts: Array
    lengths: Array

    @classmethod
    def joined(cls, grid: Grid, parts: Iterable[tuple[Array, Array, Array]]) -> Runs:
        """Pieces of (owners, starts, lengths) end to end."""
        empty = np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.int32)
        columns = zip(empty, *parts, strict=True)
        return cls(grid, *(np.concatenate(column, dtype=column[0].dtype) for column in columns))

    @classmethod
    def of_pixels(cls, grid: Grid, owners: Array, pixels: Array) -> Runs:
        """A run for each pixel, given as `row * width + column`."""
        return cls(grid, owners, pixels + pixels // grid.width, np.ones(len(pixels), np.int32))

    @classmethod
    def of(cls, grid: Grid, window: Window, owners: Array, missing: Array | None) -> Runs:
        """The runs of a window of owners, in the order of their starts."""
        offsets, lengths, values = run_lengths(owners, missing)
        rows, columns = window.positions(offsets)
        return cls(grid, values, rows * (grid.width + 1) + columns, lengths)

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def stride(self) -> int:
        return self.grid.width + 1

    @property
    def columns(self) -> tuple[Array, Array, Array]:
        return self.owners, self.starts, self.lengths

    @cached_property
    def firsts(self) -> Array:
        """Where each owner's runs begin, and where the last one's end."""
        changes = np.flatnonzero(self.owners[1:] != self.owners[:-1]) + 1
        return np.concatenate([[0], changes, [len(self)]]) if len(self) else np.zeros(1, np.int64)

    @property
    def present(self) -> Array:
        """The owners that have a pixel."""
        return self.owners[self.firsts[:-1]]

    @cached_property
    def sizes(self) -> Array:
        """The number of pixels of each owner that is present."""
        return np.add.reduceat(self.lengths, self.firsts[:-1], dtype=np.int64)

    def take(self, index: Array | slice) -> Runs:
        return Runs(self.grid, *(column[index] for column in self.columns))

    def by_owner(self) -> Runs:
        """Sorted by owner, each keeping the order that it has."""
        return self.take(np.argsort(self.owners, kind="stable"))

    def by_start(self) -> Runs:
        return self.take(np.argsort(self.starts, kind="stable"))

    def select(self, places: Array) -> Runs:
        """The runs of the owners at these places of `present`."""
        return self.take(ranges(self.firsts[places], self.firsts[places + 1] - self.firsts[places]))

    def pieces(self, job: Job) -> list[Runs]:
        """Views of bounded size that split no owner."""
        parts = batches(np.diff(self.firsts), job.tile_size**2 // 4)
        return [self.take(slice(self.firsts[p.start], self.firsts[p.stop])) for p in parts]

    def apart(self) -> Array:
        """The starts, moved so that each owner has a plane of its own. They rise."""
        return self.owners.astype(np.int64) * ((self.grid.height + 2) * self.stride) + self.starts

    def moved(self, grid: Grid, across: int, down: int, job: Job) -> Runs:
        """The same pixels, as far as they lie on a grid whose corner is at this column and row."""

        def move(piece: Runs) -> tuple[Array, Array, Array]:
            rows, lefts = np.divmod(piece.starts, self.stride)
            lefts, rights = np.clip([lefts - across, lefts - across + piece.lengths], 0, grid.width)
            kept = (lefts < rights) & (rows >= down) & (rows < down + grid.height)
            starts = (rows - down) * (grid.width + 1) + lefts
            return piece.owners[kept], starts[kept], (rights - lefts)[kept].astype(np.int32)

        return Runs.joined(grid, map(move, self.pieces(job)))


def run_lengths(values: Array, missing: Array | None) -> tuple[Array, Array, Array]:
    """The offset, length and value of each run along the rows of a plane, less the missing."""
    first = np.ones(values.shape, bool)
    np.not_equal(values[:, 1:], values[:, :-1], out=first[:, 1:])
    if missing is not None:
        first[:, 1:] |= missing[:, 1:] != missing[:, :-1]
    offsets = np.flatnonzero(first)
    lengths = np.diff(offsets, append=values.size).astype(np.int32)
    if missing is not None:
        kept = ~missing.take(offsets)
        offsets, lengths = offsets[kept], lengths[kept]
    return offsets, lengths, values.take(offsets)


def within(places: Array, lows: Array, highs: Array) -> Iterator[tuple[Array, Array]]:
    """In batches, the index of an interval and that of each of the rising `places` inside it."""
    first = places.searchsorted(lows)
    counts = places.searchsorted(highs) - first
    for some in batches(counts, _PAIRS_AT_ONCE):
        own = np.repeat(np.arange(some.start, some.stop), counts[some])
        yield own, ranges(first[some], counts[some])


def overlaps(
    starts: Array, lengths: Array, others: Array, other_lengths: Array
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """In batches, the overlaps between two lists of intervals with rising starts.

    Each overlap has an index into both lists, a start and a length.
    """
    ends, other_ends = starts + lengths, others + other_lengths
    for own, other in within(others, starts, ends):
        yield own, other, others[other], np.minimum(ends[own], other_ends[other]) - others[other]
    for other, own in within(starts, others + 1, other_ends):
        yield own, other, starts[own], np.minimum(ends[own], other_ends[other]) - starts[own]
