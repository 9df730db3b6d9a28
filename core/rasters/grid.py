"""Pixel grids and rectangles of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array, ranges
from ..runtime.errors import LandlearnError
from ..runtime.spatial import geocentric, reference, reproject, same_crs

Box = tuple[float, float, float, float]
"""Lowest x, lowest y, highest x, highest y."""

UNPLACED = (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)
"""The transform of an image with no georeferencing, which QGIS draws below the x axis."""


class Window(NamedTuple):
    """A rectangle of pixels, in the order of GDAL's arguments."""

    column: int
    row: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.column + self.width

    @property
    def bottom(self) -> int:
        return self.row + self.height

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def size(self) -> int:
        return self.height * self.width

    @property
    def box(self) -> Box:
        return self.column, self.row, self.right, self.bottom

    @classmethod
    def around(cls, rows: Array, columns: Array) -> Window:
        """The smallest window that holds these pixels."""
        column, row = int(columns.min()), int(rows.min())
        return cls(column, row, int(columns.max()) + 1 - column, int(rows.max()) + 1 - row)

    def overlap(self, other: Window) -> Window:
        """The pixels in both; of size 0 if there are none."""
        column, row = max(self.column, other.column), max(self.row, other.row)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Window(column, row, max(right - column, 0), max(bottom - row, 0))

    def grown(self, margin: int) -> Window:
        """This window with a margin on every side."""
        column, row, width, height = self
        return Window(column - margin, row - margin, width + 2 * margin, height + 2 * margin)

    def relative_to(self, outer: Window) -> Window:
        """The same pixels, counted from the corner of `outer`."""
        return self._replace(column=self.column - outer.column, row=self.row - outer.row)

    def slices(self, outer: Window) -> tuple[slice, slice]:
        """The index of this window in an array that covers `outer`."""
        inner = self.relative_to(outer)
        return slice(inner.row, inner.bottom), slice(inner.column, inner.right)

    def offsets(self, rows: Array, columns: Array) -> Array:
        """Where these pixels of the grid lie in the flattened window."""
        return (rows - self.row) * self.width + columns - self.column

    def positions(self, offsets: Array) -> tuple[Array, Array]:
        """The inverse of `offsets`: rows and columns."""
        rows, columns = np.divmod(offsets, self.width)
        return rows + self.row, columns + self.column

    def tiles(self, width: int, height: int) -> list[Window]:
        """Pieces of at most this size, row by row."""
        return [
            Window(column, row, width, height).overlap(self)
            for row in range(self.row, self.bottom, height)
            for column in range(self.column, self.right, width)
        ]


@dataclass(frozen=True)
class Grid:
    """Where pixels lie. Pixel coordinates are (column, row), with centres at the halves."""

    width: int
    height: int
    transform: tuple[float, ...]
    crs: str

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform[2] or self.transform[4])

    @property
    def pixel_size(self) -> float:
        """The side of a square with the area of the middle pixel, in metres or else map units."""
        middle = np.array([self.height // 2]), np.array([self.width // 2])
        return float(np.sqrt(self.pixel_areas(*middle)[0]))

    @property
    def _axes(self) -> Array:
        _, a, b, _, c, d = self.transform
        return np.array([[a, c], [b, d]])

    def to_map(self, pixels: Array) -> Array:
        """Map coordinates of (points, 2) pixel coordinates."""
        return pixels[:, :1] * self._axes[0] + pixels[:, 1:] * self._axes[1] + self.transform[::3]

    def to_pixels(self, xy: Array, crs: str = "") -> Array:
        """Pixel coordinates of (points, 2) map coordinates in `crs`.

        Each longitude is counted as the grid counts it: -170 is 190 on a grid that passes 180.
        """
        xy = reproject(xy, crs, self.crs)
        if turn := _full_turn(self.crs):
            x, (west, east) = xy[:, 0], self._x_range
            middle = (west + east) / 2 if self._passes_180 else 0
            is_kept = (x >= west) & (x < east) | ~(np.abs(x) <= 2 * turn)
            xy = _shifted(xy, turn * np.where(is_kept, 0, np.round((middle - x) / turn)))
        return self._pixels(xy)

    def paths_to_pixels(self, xy: Array, crs: str, sizes: Array) -> tuple[Array, Array]:
        """Pixel coordinates of lines or rings of `sizes` vertices, none torn at a meridian.

        Also gives the index of each path. One that meets the grid at both its ends, as across the
        edge of a map of the world, comes twice.
        """
        xy, turn = reproject(xy, crs, self.crs), _full_turn(self.crs)
        if not (turn and len(xy)):
            return self._pixels(xy), np.arange(len(sizes))
        starts = np.cumsum(sizes) - sizes
        steps = np.nan_to_num(np.diff(xy[:, 0], prepend=xy[0, 0]), posinf=0, neginf=0) / turn
        # An edge given in degrees can truly be long, as in a box around most of the world.
        shortest = 0.5 if not _full_turn(crs or self.crs) else 0.97 if self._passes_180 else 1
        jumps = np.cumsum(np.sign(steps) * ((abs(steps) > shortest) & (abs(steps) < 1 - 1e-9)))
        xy = _shifted(xy, turn * (np.repeat(jumps[starts], sizes) - jumps))
        low, high = (pick.reduceat(xy[:, 0], starts) for pick in (np.minimum, np.maximum))
        first, counts = self._turns(low, high)
        paths = np.repeat(np.arange(len(sizes)), counts)
        shifts = np.repeat(turn * ranges(first, counts), sizes[paths])
        return self._pixels(_shifted(xy[ranges(starts[paths], sizes[paths])], shifts)), paths

    def repeats_over(self, other: Grid) -> list[Grid]:
        """This grid, moved by each whole turn of longitude that brings it onto another one."""
        if not (_full_turn(other.crs) and same_crs(self.crs, other.crs)):
            return [self]
        (first,), (count,) = other._turns(*np.reshape(self._x_range, (2, 1)))
        x, *rest = self.transform
        shifts = _full_turn(other.crs) * np.arange(first, first + count)
        return [replace(self, transform=(x + shift, *rest)) for shift in shifts.tolist()]

    def _pixels(self, xy: Array) -> Array:
        (a, c), (b, d) = self._axes
        x, y = (xy - self.transform[::3]).T
        return np.column_stack([x * d - y * b, y * a - x * c]) / (a * d - b * c)

    @property
    def _x_range(self) -> tuple[float, float]:
        x = self.to_map(lattice(self.window.box, 2))[:, 0]
        return x.min(), x.max()

    @property
    def _passes_180(self) -> bool:
        return max(map(abs, self._x_range)) > _full_turn(self.crs) / 2 * (1 + 1e-9)

    def _turns(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The whole turns that bring ranges of longitude onto the grid: the first, and how many.

        A range that misses the grid gets the one that brings it nearest.
        """
        turn, (west, east) = _full_turn(self.crs), self._x_range
        is_longitude = (low >= -2 * turn) & (high <= 2 * turn)
        low, high = np.where(is_longitude, [low, high], (west + east) / 2)
        first = np.floor((west - high) / turn + 1e-9) + 1
        counts = np.ceil((east - low) / turn - 1e-9) - first
        nearest = np.round((west + east - low - high) / 2 / turn)
        return np.where(counts > 0, first, nearest).astype(int), counts.clip(1).astype(int)

    def centres(self, rows: Array, columns: Array) -> Array:
        """Map coordinates (points, 2) of these pixels' centres."""
        return self.to_map(np.column_stack([columns, rows]) + 0.5)

    def locate(self, xy: Array, crs: str = "") -> Array:
        """The pixel under each point, as `row * width + column`; -1 outside the grid."""
        # The nudge keeps a point exactly on an edge from falling back a pixel by rounding.
        column, row = np.floor(self.to_pixels(xy, crs) + 1e-7).T
        inside = (column >= 0) & (column < self.width) & (row >= 0) & (row < self.height)
        return np.where(inside, row * self.width + column, -1).astype(np.int64)

    def crop(self, window: Window) -> Grid:
        """The grid of one window."""
        x, y = self.to_map(np.array([window[:2]], float))[0].tolist()
        _, a, b, _, c, d = self.transform
        return Grid(window.width, window.height, (x, a, b, y, c, d), self.crs)

    def pixel_areas(self, rows: Array, columns: Array) -> Array:
        """Ground areas on the ellipsoid, in square metres (square map units without a CRS)."""
        corners = np.array([[0, 0], [1, 1], [1, 0], [0, 1]])
        pixels = (np.column_stack([columns, rows])[:, None] + corners).reshape(-1, 2)
        ends = geocentric(self.to_map(pixels), self.crs).reshape(-1, 4, 3)
        diagonals = np.cross(ends[:, 1] - ends[:, 0], ends[:, 3] - ends[:, 2])
        return np.linalg.norm(diagonals, axis=1) / 2

    def box_of(self, box: Box, other: Grid) -> Box | None:
        """The bounds, in this grid's pixels, of a box of another grid's pixels."""
        return self.box_around(other.to_map(lattice(box)), other.crs)

    def box_around(self, xy: Array, crs: str) -> Box | None:
        """The bounds in pixels of those points that have a place in this grid's CRS."""
        xy = reproject(xy, crs, self.crs)
        xy = xy[np.isfinite(xy).all(axis=1)]
        if not len(xy):
            return None
        if turn := _full_turn(self.crs):
            xy = xy if same_crs(crs, self.crs) else _gathered(xy, turn)
            (first,), (count,) = self._turns(xy[:, :1].min(axis=0), xy[:, :1].max(axis=0))
            xy = np.vstack([_shifted(xy, turn * n) for n in (first, first + count - 1)])
        pixels = self._pixels(xy)
        (left, top), (right, bottom) = pixels.min(axis=0), pixels.max(axis=0)
        return left, top, right, bottom

    def window_of(self, box: Box | None) -> Window:
        """The pixels of this grid whose centres lie in a box of pixel coordinates."""
        if box is None:
            return Window(0, 0, 0, 0)
        edges = np.clip(np.ceil(np.array(box) - 0.5 - 1e-7), 0, [self.width, self.height] * 2)
        column, row, right, bottom = edges.astype(int).tolist()
        return Window(column, row, max(right - column, 0), max(bottom - row, 0))


@lru_cache(maxsize=64)
def _full_turn(crs: str) -> float:
    """360 for a CRS in degrees, and 0 for one that is not geographic."""
    if not crs or not (system := reference(crs)).IsGeographic():
        return 0
    return round(2 * np.pi / float(system.GetAngularUnits()), 6)


def _shifted(xy: Array, east: Array | float) -> Array:
    return np.column_stack([xy[:, 0] + east, xy[:, 1]])


def _gathered(xy: Array, turn: float) -> Array:
    """The points of one area, with longitudes that run on where PROJ has cut them at 180."""
    x = np.sort(xy[:, 0])
    gaps = np.diff(x, append=x[0] + turn)
    if gaps.max() < turn / 8:  # they go round the world, or a pole
        return np.vstack([xy, [[-turn / 2, xy[0, 1]], [turn / 2, xy[0, 1]]]])
    cut = gaps.argmax()
    return xy if cut == len(x) - 1 else _shifted(xy, turn * (xy[:, 0] <= x[cut]))


def lattice(box: Box, steps: int = 21) -> Array:
    """Points (steps², 2) over a box, enough to follow its shape through a projection."""
    x, y = np.meshgrid(np.linspace(box[0], box[2], steps), np.linspace(box[1], box[3], steps))
    return np.column_stack([x.ravel(), y.ravel()])


class Extent(NamedTuple):
    """A rectangle in map coordinates; those of the rasters unless `crs` is given.

    >>> extent = core.Extent(-180, 0, 0, 80, "EPSG:4326")
    >>> core.reduce_dimensions("sentinel2.tif", "components.tif", extent=extent).coverage.mapped
    276000
    """

    west: float
    south: float
    east: float
    north: float
    crs: str = ""


def extent_window(grid: Grid, extent: Extent | Box | None) -> Window:
    """The pixels whose centres lie in the extent."""
    if extent is None:
        return grid.window
    extent = Extent(*extent)
    window = grid.window_of(grid.box_around(lattice(extent[:4]), extent.crs))
    if not window.size:
        raise LandlearnError("`extent` holds no pixel of the rasters. Check it and its CRS.")
    return window
