"""Which feature of a layer each pixel of a grid belongs to."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from operator import itemgetter

import numpy as np
from osgeo import gdal, ogr

from ..rasters.drawing import TILE
from ..rasters.grid import Grid, Mask, Window
from ..rasters.rasterize import Placer, burn, lenient, parts, repaired
from ..rasters.resampling import Resampler
from ..rasters.source import Raster, RasterLike, Source
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..runtime.outputs import outputs
from ..runtime.spatial import gdal_errors
from .reading import TableLike, read_table
from .table import Table

NOBODY, CONTESTED = -1, -2
_NO_RANK = np.iinfo(np.int32).max


class Footprints:
    """A polygon owns the pixels whose centres it covers, a line all that it touches.

    `classes` gives each row's class, or -1 to leave the row out. A pixel claimed by two classes is
    contested; among features of one class the last owns it.
    """

    def __init__(self, table: Table, classes: Array, grid: Grid, job: Job) -> None:
        self.grid, self._table, self._classes = grid, table, classes
        # With features ranked by class, a pixel's lowest and highest rank reveal any conflict.
        self._by_rank = np.argsort(classes, kind="stable")
        self._rank = np.argsort(self._by_rank).astype(np.int32)
        self._shapes: list[tuple[int, ogr.Geometry]] = []
        self._point_rows = self._point_pixels = np.zeros(0, np.int64)
        self.is_point = np.zeros(len(table), bool)
        self.is_empty = classes >= 0
        rows, xy = table.plain_points()
        self.is_point[rows] = True
        with self._errors():
            extra = self._parse(np.flatnonzero(~self.is_point & (classes >= 0)), job)
        self._add_points(np.append(rows, extra[:, 0]), np.vstack([xy, extra[:, 1:]]), table.crs)
        self.is_empty[rows[np.isfinite(xy).all(axis=1)]] = False
        self._boxes = self._bounds()

    def windows(self) -> list[Window]:
        """Windows that together hold every claimed pixel, and little else."""
        rows, columns = np.divmod(self._point_pixels, self.grid.width)
        points = np.column_stack([columns, rows, columns + 1, rows + 1])
        boxes = np.vstack([self._boxes, points]).astype(np.int64)
        windows = []
        for strip in self.grid.window.tiles(self.grid.width, TILE):
            near = boxes[_touch(boxes, strip)]
            for tile in strip.tiles(TILE, TILE) if len(near) else ():
                if len(inside := near[_touch(near, tile)]):
                    around = Window.around(inside[:, 1::2] - [0, 1], inside[:, ::2] - [0, 1])
                    windows.append(around.overlap(tile))
        return windows

    def owners(self, window: Window) -> Array:
        """For each pixel of the window, a row of the table, `NOBODY` or `CONTESTED`."""
        low = np.full(window.shape, _NO_RANK, np.int32)
        high = np.full(window.shape, -1, np.int32)
        near = [self._shapes[index] for index in np.flatnonzero(_touch(self._boxes, window))]
        ranked = sorted(((int(self._rank[row]), shape) for row, shape in near), key=itemgetter(0))
        with self._errors():
            for is_line in (False, True):
                if shapes := [pair for pair in ranked if (pair[1].GetDimension() == 1) == is_line]:
                    np.maximum(high, burn(shapes, window, -1, touched=is_line), out=high)
                    np.minimum(low, burn(shapes[::-1], window, _NO_RANK, touched=is_line), out=low)
        width = self.grid.width
        band = slice(*self._point_pixels.searchsorted([window.row * width, window.bottom * width]))
        rows, columns = np.divmod(self._point_pixels[band], width)
        inside = (columns >= window.column) & (columns < window.right)
        at = rows[inside] - window.row, columns[inside] - window.column
        np.maximum.at(high, at, self._rank[self._point_rows[band][inside]])
        np.minimum.at(low, at, self._rank[self._point_rows[band][inside]])
        owners = np.append(self._by_rank, NOBODY).astype(np.int32)[high]
        shared = low < high
        differ = self._classes[self._by_rank[low[shared]]] != self._classes[owners[shared]]
        owners[shared] = np.where(differ, CONTESTED, owners[shared])
        return owners

    def rescue(self, owning: Array) -> bool:
        """Give each polygon that is not among `owning` the pixel it lies in; tell if any did."""
        spots = []
        lost = ~np.isin([row for row, _ in self._shapes], owning)
        with self._errors():
            for index in np.flatnonzero(lost & _touch(self._boxes, self.grid.window)):
                row, shape = self._shapes[index]
                with lenient():
                    spot = repaired(shape).PointOnSurface()
                if spot and not spot.IsEmpty():
                    spots.append((row, spot.GetX(), spot.GetY()))
        found = np.reshape(spots, (-1, 3))
        self._add_points(found[:, 0], self.grid.to_map(found[:, 1:]), self.grid.crs)
        return bool(spots)

    def reaches_grid(self) -> Array:
        """For each row, whether its geometry's bounds meet the grid."""
        reaches = np.zeros(len(self._table), bool)
        reaches[self._point_rows] = True
        rows = np.array([row for row, _ in self._shapes], np.int64)
        reaches[rows[_touch(self._boxes, self.grid.window.grown(-1))]] = True
        return reaches

    def _parse(self, rows: Array, job: Job) -> Array:
        """Keep lines and polygons, in pixel coordinates; return points as (row, x, y)."""
        table, points = self._table, []
        placer = Placer(self.grid, table.crs)
        for done, row in enumerate(rows.tolist()):
            if done % 1000 == 0:
                job.check()
            wkb = table.geometries[row] if table.geometries else None
            singles = list(parts(ogr.CreateGeometryFromWkb(wkb))) if wkb else []
            self.is_empty[row] = not singles
            self.is_point[row] = all(part.GetDimension() == 0 for part in singles)
            for part in singles:
                if part.GetDimension() == 0:
                    points.append((row, part.GetX(), part.GetY()))
                else:
                    self._shapes += [(row, shape) for shape in placer.place(part)]
        return np.reshape(points, (-1, 3))

    def _add_points(self, rows: Array, xy: Array, crs: str) -> None:
        rows, pixels = rows.astype(np.int64), self.grid.locate(xy, crs)
        kept = (pixels >= 0) & (self._classes[rows] >= 0)
        rows, pixels = (
            np.append(self._point_rows, rows[kept]),
            np.append(self._point_pixels, pixels[kept]),
        )
        order = np.argsort(pixels, kind="stable")
        self._point_rows, self._point_pixels = rows[order], pixels[order]

    def _bounds(self) -> Array:
        """Each shape's box (shapes, 4), with a margin of one, held to just outside the grid."""
        envelopes = np.reshape([shape.GetEnvelope() for _, shape in self._shapes], (-1, 4))
        boxes = np.floor(envelopes[:, [0, 2, 1, 3]]) + np.array([-1, -1, 2, 2])
        limits = [self.grid.width + 9, self.grid.height + 9] * 2
        return np.nan_to_num(boxes, nan=-9).clip(-9, limits)

    def _errors(self) -> AbstractContextManager[None]:
        return gdal_errors(f"A geometry of '{self._table.name}' cannot be used")


def _touch(boxes: Array, window: Window) -> Array:
    left, top, right, bottom = boxes.T
    return (
        (left < window.right)
        & (right > window.column)
        & (top < window.bottom)
        & (bottom > window.row)
    )


def open_mask(mask: TableLike | RasterLike, grid: Grid, job: Job) -> Mask:
    """Map only inside a layer's polygons, or where a raster is neither 0 nor nodata."""
    if not isinstance(mask, Raster) and _is_vector(mask):
        table = read_table(mask)
        footprints = Footprints(table, np.zeros(len(table), np.int64), grid, job)
        return lambda window: footprints.owners(window) == NOBODY
    source = Source(mask)
    with outputs(source.files):
        reader = Resampler(source, grid, codes=True)

    def outside(window: Window) -> Array:
        ((values, missing),) = reader.read(window, [1])
        return values == 0 if missing is None else missing | (values == 0)

    return outside


def _is_vector(mask: TableLike | RasterLike) -> bool:
    if not isinstance(mask, str | os.PathLike):
        return isinstance(mask, Table | ogr.Layer)
    with gdal_errors("`mask` cannot be read", "Give a layer of polygons or a raster."):
        return bool(gdal.OpenEx(os.fspath(mask)).GetLayerCount())
