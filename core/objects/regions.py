"""Connected regions of a label image: merging small ones, and joining those of neighbouring tiles.

A tile is segmented with a wide margin and keeps only its own pixels, so two tiles nearly always
agree about their common edge. Pixels that face each other across it are joined if either tile put
them in one segment: a boundary runs along a tile's edge only where both found one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..rasters.grid import Window
from ..runtime.arrays import Array, distinct
from ..runtime.job import checkpoint


def connected(labels: Array) -> Array:
    """Numbers from 1 for the 4-connected regions of each label, with 0 kept."""
    from skimage.measure import label

    return label(labels, background=0, connectivity=1).astype(np.int32)


def contacts(regions: Array, wanted: Array) -> Array:
    """Pairs (2, contacts) of regions that share a side, of which at least one is `wanted`."""
    pairs = []
    for here, there in ((regions[:, :-1], regions[:, 1:]), (regions[:-1], regions[1:])):
        differ = here != there
        first, second = here[differ], there[differ]
        kept = (first > 0) & (second > 0) & (wanted[first] | wanted[second])
        pairs.append(np.stack([first[kept], second[kept]]))
    return distinct_pairs(np.hstack(pairs))


def distinct_pairs(pairs: Array) -> Array:
    """Each unordered pair of (2, pairs) once."""
    keys = distinct(pairs.min(axis=0).astype(np.int64) << 32 | pairs.max(axis=0))
    return np.stack([keys >> 32, keys & 0xFFFFFFFF])


def joined(count: int, pairs: Array) -> Array:
    """New numbers for `count` regions, in their order, that those of each pair share."""
    ends = tuple(pairs.astype(np.int32))
    graph = sparse.coo_matrix((np.ones(pairs.shape[1], bool), ends), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def merge_small(sizes: Array, pairs: Array, least: int, totals: Array | None = None) -> Array:
    """New numbers, once each region under `least` pixels has joined a neighbour if it has one.

    `totals` (bands, regions) sums the values, and makes that the neighbour with the nearest mean.
    """
    numbers = np.arange(len(sizes), dtype=np.int32)
    sums = [] if totals is None else list(totals)
    while True:
        checkpoint()
        is_small = sizes < least
        pairs = pairs[:, (pairs[0] != pairs[1]) & (is_small[pairs[0]] | is_small[pairs[1]])]
        if not pairs.size:
            return numbers
        gaps = np.zeros(pairs.shape[1])
        for total in sums:
            means = total / np.maximum(sizes, 1)
            gaps += np.square(means[pairs[0]] - means[pairs[1]])
        own, other, gaps = pairs.ravel(), pairs[::-1].ravel(), np.tile(gaps, 2)
        nearest, choice = np.full(len(sizes), np.inf), np.full(len(sizes), len(sizes))
        np.minimum.at(nearest, own, gaps)
        best = (gaps == nearest[own]) & is_small[own]
        np.minimum.at(choice, own[best], other[best].astype(choice.dtype))
        movers = np.flatnonzero(choice < len(sizes))
        step = joined(len(sizes), np.stack([movers, choice[movers]]))
        numbers, pairs = step[numbers], distinct_pairs(step[pairs])
        sizes, sums = np.bincount(step, sizes), [np.bincount(step, total) for total in sums]


def without_small(labels: Array, image: Array, least: int) -> Array:
    """Connected regions of at least `least` pixels, from labels of (rows, columns, bands)."""
    regions = connected(labels)
    flat = regions.ravel().astype(np.intp)
    sizes = np.bincount(flat)
    totals = np.array([np.bincount(flat, band.ravel()) for band in np.moveaxis(image, 2, 0)])
    return merge_small(sizes, contacts(regions, sizes < least), least, totals)[regions]


class Side(NamedTuple):
    """The pieces along one edge of a tile, and where their segments go on beyond it."""

    pieces: Array
    continues: Array


class Tile(NamedTuple):
    """The `sizes` of pieces 1 onwards, the `contacts` of small ones, and four sides by name."""

    sizes: Array
    contacts: Array
    sides: dict[str, Side]


def cut(segments: Array, frame: Window, window: Window, least: int) -> tuple[Array, Tile]:
    """The connected pieces in `window` of the segments of a frame, and what stitching needs."""
    around = np.pad(segments, 1)[window.grown(1).slices(frame.grown(1))]
    pieces = connected(around[1:-1, 1:-1])
    sizes = np.bincount(pieces.ravel())
    sides = {
        "top": Side(pieces[0].copy(), around[0, 1:-1] == around[1, 1:-1]),
        "bottom": Side(pieces[-1].copy(), around[-1, 1:-1] == around[-2, 1:-1]),
        "left": Side(pieces[:, 0].copy(), around[1:-1, 0] == around[1:-1, 1]),
        "right": Side(pieces[:, -1].copy(), around[1:-1, -1] == around[1:-1, -2]),
    }
    return pieces, Tile(sizes[1:].astype(np.int32), contacts(pieces, sizes < least), sides)


class Stitcher:
    """Takes tiles in row-major order."""

    def __init__(self) -> None:
        self._sizes = [np.zeros(1, np.int32)]
        self._count = 0
        self._links = [np.zeros((2, 0), np.int64)]
        self._contacts: list[Array] = []
        self._open: dict[tuple[str, int, int], Side] = {}

    def add(self, window: Window, tile: Tile) -> None:
        """Number a tile's pieces after all the earlier ones, and link them to those they meet."""
        sides = {
            name: Side(np.where(pieces > 0, pieces.astype(np.int64) + self._count, 0), continues)
            for name, (pieces, continues) in tile.sides.items()
        }
        for name in ("top", "left"):
            if facing := self._open.pop((name, window.column, window.row), None):
                pairs = np.stack([facing.pieces, sides[name].pieces])
                meet = (pairs > 0).all(axis=0)
                go_on = facing.continues | sides[name].continues
                self._links.append(distinct_pairs(pairs[:, meet & go_on]))
                self._contacts.append(distinct_pairs(pairs[:, meet & ~go_on]))
        self._open["top", window.column, window.bottom] = sides["bottom"]
        self._open["left", window.right, window.row] = sides["right"]
        self._contacts.append(tile.contacts + self._count)
        self._sizes.append(tile.sizes)
        self._count += len(tile.sizes)

    @property
    def pixels(self) -> int:
        """How many pixels are in a segment."""
        return sum(int(sizes.sum()) for sizes in self._sizes)

    def ids(self, least: int) -> list[Array]:
        """For each tile, the segment of each of its pieces, after a 0 for nodata."""
        whole = joined(self._count + 1, np.hstack(self._links))
        sizes = np.bincount(whole, np.concatenate(self._sizes))
        # Where tiles disagreed, a fragment can be left that neither saw as too small.
        ids = merge_small(sizes, whole[np.hstack(self._contacts)], least)[whole]
        parts = np.split(ids, np.cumsum([len(sizes) for sizes in self._sizes[:-1]]))
        return [np.insert(part, 0, 0).astype(np.uint32) for part in parts[1:]]
