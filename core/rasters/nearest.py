"""Reading many rasters of one grid on another, with the geometry worked out once for all."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.spatial import reference, same_crs
from .alignment import covered
from .grid import Grid, Window, lattice
from .resampling import LARGEST_CELL, Lookup, Read, Resampler, line_lookup
from .source import Plane, Source

_LONGEST_STEP = 64
_TOLERANCE = 1e-3  # pixels
_KEPT_LOOKUPS = 3


class Regridder:
    """Puts the rasters that lie on the grid of `source` on `grid`, and `margin` pixels beyond it.

    Finer rasters are averaged. Others give their nearest pixel, in the type that they store.
    """

    def __init__(self, source: Source, grid: Grid, margin: int = 0) -> None:
        margin += -margin % LARGEST_CELL  # so that warped cells stay in step with windows
        self._own, self._grid, self._frame = source.grid, grid, grid.window.grown(margin)
        framed = grid.crop(self._frame)
        self._resampler = Resampler(source, framed)
        self.is_finer = self._resampler.is_finer
        is_same = same_crs(self._own.crs, grid.crs)
        # Its edges may bulge between the points measured, or cover part of a coarse pixel.
        area = covered(framed, self._own)
        area = area.grown(1 if is_same else 4).overlap(framed.window) if area.size else area
        self.area = area._replace(column=area.column - margin, row=area.row - margin)
        # Longitudes jump at the edge of a map of the world, so they cannot be interpolated.
        is_smooth = not self._own.crs or not reference(self._own.crs).IsGeographic()
        self._is_warped = self.is_finer or not (is_smooth or self._resampler.is_direct)
        self._step = 0 if self._is_warped or self._resampler.is_direct else self._longest_step()

    def read(
        self, window: Window, read: Read, keys: Sequence[Any], lookups: dict[Any, Lookup]
    ) -> list[Plane]:
        """What `read` gives for these keys, over a window. `lookups` saves work between calls."""
        if not self.area.overlap(window).size:
            return _nowhere(window, keys)
        if self._is_warped:
            return self._resampler.warp(window.relative_to(self._frame), keys, read)
        if not (lookup := lookups.get((self, window))):
            if len(lookups) >= _KEPT_LOOKUPS * (1 if self._step else 4):
                lookups.popitem()
            find = self._oblique if self._step else partial(line_lookup, self._own, self._grid)
            lookup = lookups[self, window] = find(window)
        return lookup.read(read, keys) if lookup.area.size else _nowhere(window, keys)

    def _oblique(self, window: Window) -> Lookup:
        """Interpolates between nodes that are fixed on the grid, so the window changes nothing."""
        step = self._step
        (top, down), (left, across) = (
            np.divmod(np.arange(start, stop), step)
            for start, stop in ((window.row, window.bottom), (window.column, window.right))
        )
        nodes = np.meshgrid(np.arange(left[0], left[-1] + 2), np.arange(top[0], top[-1] + 2))
        exact = self._exact(np.column_stack([own.ravel() for own in nodes]) * step)
        top, left, found = top - top[0], left - left[0], []
        outside = np.zeros(window.shape, bool)
        for known, length in zip(exact.T, (self._own.width, self._own.height), strict=True):
            known = np.nan_to_num(known, nan=-1e9).reshape(nodes[0].shape) + 1e-6
            lines = known[:, left] + np.diff(known, axis=1)[:, left] * (across / step)
            places = np.diff(lines, axis=0)[top]
            places *= (down / step)[:, None]
            places += lines[top]
            outside |= (places < 0) | (places >= length)
            found.append(places.clip(0, length - 1, out=places).astype(np.intp))
        if outside.all():
            return Lookup(Window(0, 0, 0, 0), None, outside)
        columns, rows = found
        area = Window.around(rows, columns)
        take = partial(np.take, indices=area.offsets(rows, columns), mode="clip")
        return Lookup(area, take, outside if outside.any() else None)

    def _exact(self, pixels: Array) -> Array:
        return self._own.to_pixels(self._grid.to_map(pixels + 0.5), self._grid.crs)

    def _longest_step(self) -> int:
        """The spacing of nodes at which interpolating between them is as good as projecting."""
        points, step = lattice(self.area.box, 4), _LONGEST_STEP
        while step > 1:
            ends = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]) * step / 2
            exact = self._exact((ends[:, None] + points).reshape(-1, 2)).reshape(5, -1, 2)
            bends = [np.abs((exact[n] + exact[n + 1]) / 2 - exact[0]) for n in (1, 3)]
            if (bends[0] + bends[1] < _TOLERANCE).all():
                break
            step //= 2
        return step


def _nowhere(window: Window, keys: Sequence[Any]) -> list[Plane]:
    return [Plane(np.zeros(window.shape, np.uint8), np.ones(window.shape, bool))] * len(keys)
