"""Joining the segments of tiles.

A tile is segmented with a wide margin and keeps only its own pixels, so two tiles nearly always
agree about their common edge. Pixels that face each other across it are joined if either tile put
them in one segment: a boundary runs along a tile's edge only where both found one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..rasters.grid import Window
from ..runtime.arrays import Array
from .regions import absorbed, connected, contacts, distinct, joined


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
                self._links.append(distinct(pairs[:, meet & go_on]))
                self._contacts.append(distinct(pairs[:, meet & ~go_on]))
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
        # Where tiles disagreed, a scrap can be left that neither saw as too small.
        ids = absorbed(sizes, whole[np.hstack(self._contacts)], least)[whole]
        parts = np.split(ids, np.cumsum([len(sizes) for sizes in self._sizes[:-1]]))
        return [np.insert(part, 0, 0).astype(np.uint32) for part in parts[1:]]
