"""Objects as stretches of pixels along rows.

Unlike a raster of ids, stretches let objects overlap, have no tile edges, and take memory in
proportion to the outlines rather than to the area.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..runtime.arrays import Array, batches, ranges
from .grid import Grid, Window

_BATCH = 1 << 18


@dataclass(frozen=True, eq=False)
class Spans:
    """Stretches sorted by owner, then by start. Those of one owner neither touch nor overlap.

    A start is `row * stride + column`. The stride leaves a spare column, so that a step sideways
    never reaches another row.
    """

    grid: Grid
    owners: Array
    starts: Array
    lengths: Array

    @classmethod
    def joined(cls, grid: Grid, parts: Iterable[tuple[Array, Array, Array]]) -> Spans:
        """Pieces of (owners, starts, lengths) end to end."""
        empty = np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.int32)
        columns = zip(empty, *parts, strict=True)
        return cls(grid, *(np.concatenate(column, dtype=column[0].dtype) for column in columns))

    @classmethod
    def of(cls, grid: Grid, window: Window, owners: Array, missing: Array | None) -> Spans:
        """The stretches of a window of owners, in the order of their starts."""
        first = np.ones(window.shape, bool)
        np.not_equal(owners[:, 1:], owners[:, :-1], out=first[:, 1:])
        if missing is not None:
            first[:, 1:] |= missing[:, 1:] != missing[:, :-1]
        places = np.flatnonzero(first)
        lengths = np.diff(places, append=window.size).astype(np.int32)
        if missing is not None:
            kept = ~missing.ravel()[places]
            places, lengths = places[kept], lengths[kept]
        rows, columns = np.divmod(places, window.width)
        starts = (rows + window.row) * (grid.width + 1) + columns + window.column
        return cls(grid, owners.ravel()[places], starts, lengths)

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
        """Where each owner's stretches begin, and where the last one's end."""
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

    def take(self, index: Array | slice) -> Spans:
        return Spans(self.grid, *(column[index] for column in self.columns))

    def by_owner(self) -> Spans:
        """Sorted by owner, each keeping the order that it has."""
        return self.take(np.argsort(self.owners, kind="stable"))

    def select(self, places: Array) -> Spans:
        """The stretches of the owners at these places of `present`."""
        return self.take(ranges(self.firsts[places], self.firsts[places + 1] - self.firsts[places]))

    def pieces(self) -> list[Spans]:
        """Views of a handy size that split no owner."""
        parts = batches(np.diff(self.firsts), _BATCH)
        return [self.take(slice(self.firsts[p.start], self.firsts[p.stop])) for p in parts]

    def apart(self) -> Array:
        """The starts, moved so that each owner has a plane of its own. They rise."""
        return self.owners.astype(np.int64) * ((self.grid.height + 2) * self.stride) + self.starts

    def moved(self, grid: Grid, across: int, down: int) -> Spans:
        """The same pixels, as far as they lie on a grid whose corner is at this column and row."""

        def move(piece: Spans) -> tuple[Array, Array, Array]:
            rows, lefts = np.divmod(piece.starts, self.stride)
            lefts, rights = np.clip([lefts - across, lefts - across + piece.lengths], 0, grid.width)
            kept = (lefts < rights) & (rows >= down) & (rows < down + grid.height)
            starts = (rows - down) * (grid.width + 1) + lefts
            return piece.owners[kept], starts[kept], (rights - lefts)[kept].astype(np.int32)

        return Spans.joined(grid, map(move, self.pieces()))


def within(places: Array, lows: Array, highs: Array) -> Iterator[tuple[Array, Array]]:
    """In batches, the index of an interval and that of each of the rising `places` inside it."""
    first = places.searchsorted(lows)
    counts = places.searchsorted(highs) - first
    for some in batches(counts, 4 * _BATCH):
        own = np.repeat(np.arange(some.start, some.stop), counts[some])
        yield own, ranges(first[some], counts[some])


def meetings(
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
