"""Which feature of a layer each pixel of a grid belongs to, and masks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import override

import numpy as np
from osgeo import gdal, ogr

from ..rasters.alignment import covered
from ..rasters.blocks import Blocks
from ..rasters.features import Band, Feature, Kind
from ..rasters.grid import Grid, Window
from ..rasters.rasterize import Shapes
from ..rasters.resampling import Resampler
from ..rasters.runs import Runs
from ..rasters.source import Plane, Raster, RasterLike, Source
from ..runtime.arrays import Array, batches, distinct, ranges
from ..runtime.errors import LandlearnError
from ..runtime.job import Job, checkpoint
from ..runtime.outputs import outputs
from ..runtime.spatial import gdal_errors
from .placing import placed
from .reading import TableLike, read_table
from .table import Table

NOBODY, CONTESTED = -1, -2
_PIECES_AT_ONCE = 1 << 22


class Footprints(Feature):
    """For each pixel, the row of the table that owns it, `NOBODY` or `CONTESTED`.

    A polygon owns the pixels whose centres it covers, and a line all that it touches. `classes`
    gives each row's class, or -1 to leave the row out. A pixel claimed by two classes is contested;
    among features of one class the last owns it. With `rescue`, a feature that owns no pixel then
    claims the one that it lies in.

    `runs` holds the owned and contested pixels by rising start. By row, `dimensions` is that of the
    geometry, or -1 for none, and `is_near` says that its bounds meet the grid.
    """

    kind, itemsize = Kind.CATEGORICAL, 4

    def __init__(
        self, table: Table, classes: Array, grid: Grid, job: Job, *, rescue: bool = False
    ) -> None:
        self.name, self.grid, job = table.name, grid, job.without_progress()
        rows, xy = table.plain_points()
        geometries = np.array(table.geometries or [None] * len(table), object)
        geometries[rows] = geometries[classes < 0] = None
        shapes = Shapes(table.name, geometries.tolist(), table.crs, grid, job, lines=True)
        self.dimensions, self.is_near = shapes.dimensions, shapes.is_near
        self.dimensions[rows[np.isfinite(xy).all(axis=1)]] = 0
        rows = np.append(rows, shapes.points[:, 0]).astype(np.int32)
        pixels = grid.locate(np.vstack([xy, shapes.points[:, 1:]]), table.crs)
        kept = (pixels >= 0) & (classes[rows] >= 0)
        claims = [shapes.runs, Runs.of_pixels(grid, rows[kept], pixels[kept])]
        self.runs = job.call(lambda: _resolved(claims, classes))
        if rescue and len(lost := np.setdiff1d(np.flatnonzero(self.is_near), self.runs.owners)):
            claims.append(Runs.of_pixels(grid, *job.call(lambda: shapes.interior_pixels(lost))))
            self.runs = job.call(lambda: _resolved(claims, classes))
        self.is_near[rows[kept]] = True

    def blocks(self, job: Job, *others: Feature) -> Blocks:
        """Blocks that hold every claimed pixel and little else, with any `others` features."""
        windows = []
        for strip in self.grid.window.tiles(self.grid.width, job.tile_size):
            runs = self._in_rows(strip)
            for tile in strip.tiles(job.tile_size, job.tile_size) if len(runs) else ():
                _, rows, lefts, rights = _clipped(runs, tile)
                if len(rows):
                    windows.append(Window.around(rows, np.append(lefts, rights - 1)))
        return Blocks([self, *others], windows)

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        owners, rows, lefts, rights = _clipped(self._in_rows(window), window)
        ends = np.column_stack([window.offsets(rows, lefts), window.offsets(rows, rights)])
        values = np.full(ends.size + 1, NOBODY, np.int32)
        values[1::2] = owners
        values = values.repeat(np.diff(ends.ravel(), prepend=0, append=window.size))
        return Plane(values.reshape(window.shape), values.reshape(window.shape) == NOBODY)

    def _in_rows(self, window: Window) -> Runs:
        limits = np.array([window.row, window.bottom]) * self.runs.stride
        return self.runs.take(slice(*self.runs.starts.searchsorted(limits)))


def _resolved(claims: list[Runs], classes: Array) -> Runs:
    """Runs that do not overlap, cut wherever a claim starts or ends."""
    grid = claims[0].grid
    owners, starts, lengths = Runs.joined(grid, (runs.columns for runs in claims)).columns
    cuts = distinct(np.append(starts, starts + lengths))
    first = cuts.searchsorted(starts)
    counts = cuts.searchsorted(starts + lengths) - first
    # With features ranked by class, a pixel's lowest and highest rank reveal any conflict.
    by_rank = np.argsort(classes, kind="stable").astype(np.int32)
    ranks = np.argsort(by_rank)[owners]
    low, high = np.full(len(cuts), len(classes)), np.full(len(cuts), -1)
    for some in batches(counts, _PIECES_AT_ONCE):
        checkpoint()
        pieces, rank = ranges(first[some], counts[some]), ranks[some].repeat(counts[some])
        np.minimum.at(low, pieces, rank)
        np.maximum.at(high, pieces, rank)
    claimed = np.flatnonzero(high >= 0)
    lowest, owners = by_rank[low[claimed]], by_rank[high[claimed]]
    owners[classes[lowest] != classes[owners]] = CONTESTED
    return Runs(grid, owners, cuts[claimed], np.diff(cuts)[claimed].astype(np.int32))


def _clipped(runs: Runs, window: Window) -> tuple[Array, Array, Array, Array]:
    """The owner, row, first column and end of each run, as far as it is in the window's columns."""
    rows, lefts = np.divmod(runs.starts, runs.stride)
    lefts, rights = np.clip([lefts, lefts + runs.lengths], window.column, window.right)
    kept = lefts < rights
    return runs.owners[kept], rows[kept], lefts[kept], rights[kept]


class Outside(Feature):
    """True outside a layer's polygons, or where a raster is 0, is nodata or does not reach.

    With `invert` it is true at all other pixels, so that a mask and its inverse split the grid.
    """

    name, kind = "mask", Kind.CATEGORICAL

    def __init__(
        self, mask: TableLike | RasterLike, grid: Grid, job: Job, invert: bool = False
    ) -> None:
        self.grid, self._invert = grid, invert
        if not isinstance(mask, Raster) and _is_vector(mask):
            table = placed(read_table(mask, job=job), grid, job)
            if table.geometries is None:
                raise LandlearnError(
                    f"'{table.name}' has no geometries. Set `mask` to polygons or a raster."
                )
            footprints = Footprints(table, np.zeros(len(table), np.int64), grid, job)
            self.inputs, name, is_apart = [footprints], table.name, not len(footprints.runs)
        else:
            source = Source(mask)
            with outputs(source.files):
                self.inputs = [Band(Resampler(source, grid, codes=True, nearest=True), 1)]
            name, is_apart = source.name, invert and not covered(grid, source.grid).size
        if invert and is_apart:
            job.warn(
                f"The mask '{name}' covers no pixel, so with `invert_mask` nothing is left out. "
                "Check it and its CRS."
            )

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        ((values, missing),) = inputs
        if isinstance(self.inputs[0], Footprints):
            outside = values == NOBODY
        else:
            outside = values == 0 if missing is None else missing | (values == 0)
        return Plane(~outside if self._invert else outside, None)


def open_mask(
    mask: TableLike | RasterLike | None, grid: Grid, job: Job, invert: bool = False
) -> Feature | None:
    """The mask of `Blocks`, if one is given."""
    require_mask(mask is not None, invert)
    return None if mask is None else Outside(mask, grid, job, invert)


def require_mask(is_given: bool, invert: bool) -> None:
    """Refuse to invert a mask that is not there."""
    if invert and not is_given:
        raise LandlearnError(
            "`invert_mask` is set, but there is no `mask`. Give polygons or a raster of the area "
            "to leave out, or switch `invert_mask` off."
        )


def _is_vector(mask: TableLike | RasterLike) -> bool:
    if not isinstance(mask, str | os.PathLike):
        return isinstance(mask, Table | ogr.Layer)
    if "|layername=" in os.fspath(mask):
        return True
    with gdal_errors("`mask` cannot be read", "Give a layer of polygons or a raster."):
        return bool(gdal.OpenEx(os.fspath(mask)).GetLayerCount())
