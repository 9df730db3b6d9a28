"""Reading a raster on a grid that is not its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal, gdal_array

from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from ..runtime.spatial import gdal_errors, same_crs
from .grid import Grid, Window
from .source import Plane, Source, union

LARGEST_CELL = 256
_FINER = 0.95
_SOURCE_SIDE = 1024
_BANDS_AT_ONCE = 16
_EXACT_IN_FLOAT32 = 2**24

type Read = Callable[[Window, Sequence[Any]], list[Plane]]
"""Gives a plane for each key, over a window of a raster's own grid."""


class Resampler:
    """Averages a finer raster or, if it holds `codes`, takes its commonest value.

    Any other raster gives its nearest value, and so does a finer one with `nearest`.
    """

    def __init__(
        self, source: Source, grid: Grid, *, codes: bool = False, nearest: bool = False
    ) -> None:
        self.source, self.grid, self.codes = source, grid, codes
        middle = np.array([[0, 0], [1, 0], [0, 1]]) + np.array([grid.width, grid.height]) // 2
        pixels, _ = source.grid.paths_to_pixels(grid.to_map(middle), grid.crs, np.array([3]))
        corner, across, down = pixels[:3]
        steps = np.nan_to_num([across - corner, down - corner], nan=1.0)
        self._ratio = float(np.sqrt(abs(np.linalg.det(steps))))
        self.is_finer = self._ratio * _FINER > 1
        self._method = "near" if nearest or not self.is_finer else "mode" if codes else "average"
        self._same_crs = same_crs(source.grid.crs, grid.crs)
        parallel = self._same_crs and abs(steps[0, 1]) + abs(steps[1, 0]) < 1e-8
        self.is_direct = parallel and not self.is_finer

    def read(self, window: Window, numbers: Sequence[int]) -> list[Plane]:
        """These bands over a window of the grid; missing where the raster does not reach."""
        if self.is_direct:
            return self._pick(window, numbers)
        return self.warp(window, numbers, self.source.read)

    def _pick(self, window: Window, numbers: Sequence[int]) -> list[Plane]:
        """Take whole rows and columns, which keeps the stored type and costs next to nothing."""
        return line_lookup(self.source.grid, self.grid, window).read(self.source.read, numbers)

    def warp(self, window: Window, numbers: Sequence[Any], read: Read) -> list[Plane]:
        """Warp fixed cells of the grid, so that no value depends on the window asked for."""
        side = 2 ** int(np.log2(np.clip(_SOURCE_SIDE / max(self._ratio, 1e-9), 1, LARGEST_CELL)))
        column, row = window.column // side * side, window.row // side * side
        values = np.full((len(numbers), *window.shape), np.nan)
        for row_start in range(row, window.bottom, side):
            for column_start in range(column, window.right, side):
                cell = Window(column_start, row_start, side, side).overlap(self.grid.window)
                part = cell.overlap(window)
                for first in range(0, len(numbers) if part.size else 0, _BANDS_AT_ONCE):
                    checkpoint()
                    some = slice(first, first + _BANDS_AT_ONCE)
                    warped = self._warp_cell(cell, numbers[some], read)
                    values[(some, *part.slices(window))] = warped[(..., *part.slices(cell))]
        return [_plane(band, np.isnan(band)) for band in values]

    def _warp_cell(self, cell: Window, numbers: Sequence[Any], read: Read) -> Array:
        own = self.source.grid
        box = own.box_of(cell.box, self.grid)
        area = own.window_of(box and (box[0] - 2, box[1] - 2, box[2] + 2, box[3] + 2))
        blank = np.full((len(numbers), *cell.shape), np.nan)
        if not area.size:
            return blank
        values, codes = self._stored(area, numbers, read), None
        if self._method == "mode" and (np.abs(values) > _EXACT_IN_FLOAT32).any():
            # Older GDALs take the mode in float32, which would merge long codes.
            codes = np.unique(values)
            values = np.where(np.isnan(values), np.nan, codes.searchsorted(values))
        with gdal_errors(f"The raster '{self.source.name}' cannot be aligned", "Check its CRS."):
            target = in_memory(blank, self.grid.crop(cell), with_crs=not self._same_crs)
            places = own.crop(area).repeats_over(self.grid.crop(cell))
            if len(places) > 1:
                # GDAL spreads a raster's edge into the next pixel, where its other end belongs.
                values = np.pad(values, [(0, 0), (1, 1), (1, 1)], constant_values=np.nan)
                places = [place.crop(place.window.grown(1)) for place in places]
            for place in places:
                gdal.Warp(
                    target,
                    in_memory(values, place, with_crs=not self._same_crs),
                    resampleAlg=self._method,
                    srcNodata="nan",
                    dstNodata="nan",
                    errorThreshold=1e-4,
                    warpOptions=["UNIFIED_SRC_NODATA=NO"],
                )
            warped = target.ReadAsArray().reshape(blank.shape)
        if codes is not None:
            known = ~np.isnan(warped)
            warped[known] = codes[warped[known].astype(np.intp)]
        return warped

    def _stored(self, area: Window, numbers: Sequence[Any], read: Read) -> Array:
        """Float64 (bands, rows, columns) on the raster's own grid, with NaN where missing."""
        return np.stack([plane.floats() for plane in read(area, numbers)])


class Lookup(NamedTuple):
    """The `area` of a raster under a window, and how to `take` the window from it."""

    area: Window
    take: Callable[[Array], Array] | None
    outside: Array | None

    def read(self, read: Read, keys: Sequence[Any]) -> list[Plane]:
        """What `read` gives for these keys, over the window."""
        if (take := self.take) is None:
            return read(self.area, keys)
        planes = [
            Plane(take(values), union([self.outside, None if missing is None else take(missing)]))
            for values, missing in read(self.area, keys)
        ]
        return [_plane(values, missing) for values, missing in planes]


def line_lookup(own: Grid, grid: Grid, window: Window) -> Lookup:
    """The nearest rows and columns of `own`, whose axes are those of `grid`."""
    across, down = np.arange(window.column, window.right), np.arange(window.row, window.bottom)
    columns = _nearest(own.to_pixels(grid.centres(0 * across, across))[:, 0])
    rows = _nearest(own.to_pixels(grid.centres(down, 0 * down))[:, 1])
    near_rows, near_columns = rows.clip(0, own.height - 1), columns.clip(0, own.width - 1)
    area, outside = Window.around(near_rows, near_columns), None
    if area.shape == window.shape and _counts_up(rows, area.row, columns, area.column):
        return Lookup(area, None, None)
    if (rows != near_rows).any() or (columns != near_columns).any():
        outside = (rows != near_rows)[:, None] | (columns != near_columns)

    def take(array: Array) -> Array:
        return array.take(near_columns - area.column, axis=1).take(near_rows - area.row, axis=0)

    return Lookup(area, take, outside)


def in_memory(values: Array, grid: Grid, *, with_crs: bool = False) -> gdal.Dataset:
    """A GDAL dataset holding a copy of (bands, rows, columns)."""
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(values.dtype)
    dataset = gdal.GetDriverByName("MEM").Create("", grid.width, grid.height, len(values), kind)
    dataset.SetGeoTransform(grid.transform)
    if with_crs:
        dataset.SetProjection(grid.crs)
    dataset.WriteRaster(0, 0, grid.width, grid.height, values.tobytes())
    return dataset


def _nearest(coordinates: Array) -> Array:
    # The nudge sends every centre that lies exactly on an edge the same way.
    return np.floor(coordinates + 1e-6).astype(np.int64)


def _counts_up(rows: Array, first_row: int, columns: Array, first_column: int) -> bool:
    return np.array_equal(rows - first_row, np.arange(len(rows))) and np.array_equal(
        columns - first_column, np.arange(len(columns))
    )


def _plane(values: Array, missing: Array | None) -> Plane:
    return Plane(values, missing if missing is not None and missing.any() else None)
