"""The black or white margin of an image: the pixels of that colour that connect to its edge."""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Sequence

import numpy as np

from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from .grid import Window

type Reader = Callable[[Window], Sequence[tuple[Array, Array | None]]]
"""Gives the stored values of some bands, each with where it is missing."""

_SIDE = 512


class Margin:
    """Where all bands of the `readers` hold `value`, joined to the edge of `area` by such pixels.

    A band that is missing at a pixel counts as holding it.

    It is traced once, tile by tile from the edge inwards, when a window first needs it. A pixel's
    answer therefore does not depend on the window.
    """

    def __init__(
        self, readers: Sequence[Reader], value: int, area: Window, is_striped: bool
    ) -> None:
        self.value, self._readers, self._area = value, readers, area
        self._width = area.width if is_striped else _SIDE
        self._height = max(1, _SIDE**2 // self._width)
        self._lock = threading.Lock()
        self._tiles: dict[Window, bytes] | None = None

    def __getstate__(self) -> dict[str, object]:
        """It is traced before it goes to a cluster, or every task would trace it again."""
        return {**vars(self), "_tiles": self._traced(), "_readers": (), "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def over(self, window: Window) -> Array:
        """Which pixels of the window lie in the margin."""
        return self._assemble(self._traced(), window)

    def _traced(self) -> dict[Window, bytes]:
        with self._lock:
            if self._tiles is None:
                self._tiles = self._trace()
            return self._tiles

    def _trace(self) -> dict[Window, bytes]:
        from scipy import ndimage  # SciPy is slow to load, and most images have no margin

        area = self._area
        tiles = area.tiles(self._width, self._height)
        waiting = {tile: None for tile in tiles if tile.grown(1).overlap(area) != tile.grown(1)}
        coloured: dict[Window, bytes] = {}
        reached: dict[Window, bytes] = {}
        while waiting:
            checkpoint()
            tile, _ = waiting.popitem()
            if tile not in coloured:
                coloured[tile] = _packed(self._coloured(tile))
            own = _unpacked(coloured[tile], tile)
            frame = self._assemble(reached, tile.grown(1))
            before = frame[1:-1, 1:-1]
            seeds = frame[:-2, 1:-1] | frame[2:, 1:-1] | frame[1:-1, :-2] | frame[1:-1, 2:]
            seeds &= own & ~before
            if not seeds.any():
                continue
            new = own if own.all() else ndimage.binary_propagation(seeds, mask=own)
            reached[tile] = _packed(new | before)
            for edge, beyond in (
                (new[0], tile._replace(row=tile.row - 1, height=1)),
                (new[-1], tile._replace(row=tile.bottom, height=1)),
                (new[:, 0], tile._replace(column=tile.column - 1, width=1)),
                (new[:, -1], tile._replace(column=tile.right, width=1)),
            ):
                if edge.any():
                    waiting.update(dict.fromkeys(self._tiles_under(beyond)))
        return reached

    def _coloured(self, tile: Window) -> Array:
        found = np.ones(tile.shape, bool)
        for read in self._readers:
            for values, missing in read(tile) if found.any() else ():
                found &= (
                    values == self.value if missing is None else missing | (values == self.value)
                )
        return found

    def _tiles_under(self, window: Window) -> list[Window]:
        if not (inside := window.overlap(self._area)).size:
            return []
        width, height = self._width, self._height
        return [
            Window(column, row, width, height).overlap(self._area)
            for row in range(inside.row // height * height, inside.bottom, height)
            for column in range(inside.column // width * width, inside.right, width)
        ]

    def _assemble(self, tiles: dict[Window, bytes], window: Window) -> Array:
        """The tiles over a window. What lies beyond the image counts as margin."""
        found = np.ones(window.shape, bool)
        for tile in self._tiles_under(window):
            part = tile.overlap(window)
            own = _unpacked(tiles[tile], tile)[part.slices(tile)] if tile in tiles else False
            found[part.slices(window)] = own
        return found


def _packed(mask: Array) -> bytes:
    return zlib.compress(np.packbits(mask).tobytes(), 1)


def _unpacked(packed: bytes, tile: Window) -> Array:
    bits = np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8), count=tile.size)
    return bits.view(bool).reshape(tile.shape)
