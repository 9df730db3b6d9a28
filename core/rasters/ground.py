"""The ground area of every pixel of a grid, from the true areas of a few thousand."""

from __future__ import annotations

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from .grid import Grid, Window

_FIRST_NODES = 17
_MOST_NODES = 40_000
_CURVE_TOLERANCE = 4e-6
_PROFILE_TOLERANCE = 2e-5
_PROBES = 9
_FEW = 16
_EVEN = 1.005  # a UTM zone is within this
_COARSE_SQUARE_METRES = 1e7


class GroundAreas:
    """Square metres on the ellipsoid, interpolated on a lattice as fine as the projection needs.

    `is_even` says that the pixels are alike enough to be drawn with equal chances.
    """

    def __init__(self, grid: Grid, name: str) -> None:
        sides, nodes = np.array([grid.height, grid.width]), np.full(2, _FIRST_NODES)
        while True:
            self._rows, self._columns = map(_spaced, sides, nodes)
            areas = _measure(grid, self._rows, self._columns)
            errors = np.array(
                [
                    _interpolation_error(self._rows, areas),
                    _interpolation_error(self._columns, areas.T),
                ]
            )
            finer = np.where((errors > _CURVE_TOLERANCE) & (nodes < sides), 2 * nodes - 1, nodes)
            if (finer == nodes).all() or np.minimum(finer, sides).prod() > _MOST_NODES:
                break
            nodes = finer
        if np.isnan(areas).all():
            raise LandlearnError(
                f"The pixels of '{name}' have no place on the Earth, and so no area. Check its CRS."
            )
        self._areas = _filled(_filled(areas).T).T
        self.is_even = bool(self._areas.max() <= _EVEN * self._areas.min())

    def at(self, rows: Array, columns: Array) -> Array:
        """The areas of these pixels. The two arrays broadcast."""
        (top, bottom, down), (left, right, across) = (
            _between(self._rows, rows),
            _between(self._columns, columns),
        )
        upper = self._areas[top, left] * (1 - across) + self._areas[top, right] * across
        lower = self._areas[bottom, left] * (1 - across) + self._areas[bottom, right] * across
        return upper * (1 - down) + lower * down

    def inside(self, window: Window, offsets: Array) -> Array:
        """The areas of pixels given as offsets into a flattened window."""
        if _FEW * len(offsets) < window.size:
            return self.at(*window.positions(offsets))
        top, bottom, down = _between(self._rows, np.arange(window.row, window.bottom))
        left, right, across = _between(self._columns, np.arange(window.column, window.right))
        lines = self._areas[top] * (1 - down[:, None]) + self._areas[bottom] * down[:, None]
        areas = lines.take(left, axis=1) * (1 - across) + lines.take(right, axis=1) * across
        return areas.ravel()[offsets]

    @property
    def even_length(self) -> int:
        """So many pixels along a row all have the area of their middle, within the tolerance."""
        slopes = np.abs(np.diff(np.log(self._areas), axis=1)) / np.diff(self._columns)
        width = self._columns[-1] + 1
        return int(1 + 2 * _PROFILE_TOLERANCE / slopes.max(initial=_PROFILE_TOLERANCE / width))

    def largest(self, window: Window) -> float:
        """An area that no pixel of the window exceeds."""
        top, bottom, _ = _between(self._rows, np.array([window.row, window.bottom - 1]))
        left, right, _ = _between(self._columns, np.array([window.column, window.right - 1]))
        return float(self._areas[top[0] : bottom[1] + 1, left[0] : right[1] + 1].max())

    def profiles(self, window: Window) -> tuple[Array | None, Array | None] | None:
        """Terms by row and by column whose sums are a window's areas; None if there are none.

        A term is None if the other suffices: columns are alike in degrees, and rows in UTM.
        """
        rows, columns = np.arange(window.row, window.bottom), np.arange(window.column, window.right)
        down, across = (np.linspace(each[0], each[-1], _PROBES) for each in (rows, columns))
        areas, middle = self.at(down[:, None], across), _PROBES // 2
        sideways = areas - areas[:, [middle]]
        if (np.abs(sideways - sideways[middle]) > _PROFILE_TOLERANCE * areas).any():
            return None
        if (np.abs(sideways) < _CURVE_TOLERANCE * areas).all():
            return self.at(rows, across[middle]), None
        by_column = self.at(down[middle], columns)
        if (np.abs(areas - areas[middle]) < _CURVE_TOLERANCE * areas).all():
            return None, by_column
        return self.at(rows, across[middle]) - areas[middle, middle], by_column


def _spaced(size: int, count: int) -> Array:
    return np.unique(np.linspace(0, size - 1, count).round())


def _between(nodes: Array, places: Array) -> tuple[Array, Array, Array]:
    """The node before and after each place, and how far along it lies."""
    position = np.interp(places, nodes, np.arange(len(nodes)))
    before = position.astype(np.intp)
    return before, np.minimum(before + 1, len(nodes) - 1), position - before


def _measure(grid: Grid, rows: Array, columns: Array) -> Array:
    """True areas (rows, columns), NaN off the globe."""
    down, across = (part.ravel() for part in np.meshgrid(rows, columns, indexing="ij"))
    areas = grid.pixel_areas(down, across)
    if (areas > _COARSE_SQUARE_METRES).any():
        # A flat facet misses the bulge of a large pixel, and its four quarters miss a quarter as
        # much, which tells how much that is.
        x, a, b, y, c, d = grid.transform
        halved = Grid(2 * grid.width, 2 * grid.height, (x, a / 2, b / 2, y, c / 2, d / 2), grid.crs)
        quarters = sum(
            halved.pixel_areas(2 * down + i, 2 * across + j) for i, j in np.ndindex(2, 2)
        )
        areas = (4 * quarters - areas) / 3
    return np.where(areas > 0, areas, np.nan).reshape(len(rows), len(columns))


def _interpolation_error(nodes: Array, areas: Array) -> float:
    """The largest relative error of interpolating a node from its neighbours on the first axis."""
    share = ((nodes[1:-1] - nodes[:-2]) / (nodes[2:] - nodes[:-2]))[:, None]
    guess = areas[:-2] * (1 - share) + areas[2:] * share
    return float(np.nan_to_num(np.abs(guess / areas[1:-1] - 1)).max(initial=0))


def _filled(areas: Array) -> Array:
    """Each row's gaps filled from its other values, for pixels at the edge of a world map."""
    areas, places = areas.copy(), np.arange(areas.shape[1])
    for line in areas:
        if (known := ~np.isnan(line)).any():
            line[:] = np.interp(places, places[known], line[known])
    return areas
