"""The part of a grid that is to be mapped."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from osgeo import gdal, ogr

from ..arrays import Array
from ..errors import LandlearnError
from ..job import Job
from ..outputs import outputs
from ..rasters.grid import Box, Grid, Window, lattice
from ..rasters.resampling import Resampler
from ..rasters.source import Raster, RasterLike, Source
from ..samples.footprints import NOBODY, Footprints
from ..samples.reading import TableLike, read_table
from ..samples.table import Table
from ..spatial import gdal_errors


class Extent(NamedTuple):
    """A rectangle in map coordinates; those of the rasters unless `crs` is given."""

    west: float
    south: float
    east: float
    north: float
    crs: str = ""


Mask = Callable[[Window], Array]
"""Which pixels of a window are to be left out."""


def extent_window(grid: Grid, extent: Extent | Box | None) -> Window:
    """The pixels whose centres lie in the extent."""
    if extent is None:
        return grid.window
    extent = Extent(*extent)
    window = grid.window_of(grid.box_around(lattice(extent[:4]), extent.crs))
    if not window.size:
        raise LandlearnError("EXTENT holds no pixel of the rasters. Check it and its CRS.")
    return window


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
    with gdal_errors("MASK cannot be read", "Give a layer of polygons or a raster."):
        return bool(gdal.OpenEx(os.fspath(mask)).GetLayerCount())
