"""The objects to describe, from a raster of ids or a layer of polygons, with their pixels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from ..rasters.blocks import Blocks
from ..rasters.classmap import ClassMap
from ..rasters.grid import Grid, Window
from ..rasters.rasterize import Shapes, intersects
from ..rasters.runs import Runs, within
from ..rasters.source import RasterLike
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import SEGMENT, SOURCE_PREFIX
from ..runtime.job import Job
from ..runtime.outputs import outputs
from ..runtime.spatial import same_crs
from ..runtime.text import Names, counted, split_names
from ..samples.table import Table


@dataclass(frozen=True)
class Objects:
    """`table` has a row an object, with its id and geometry. Runs are owned by its rows.

    `pixels` lie on the rasters' grid. `cells` lie on the grid that drew the objects, if one did.
    Where the geometries are left for later, `outline` traces them.
    """

    table: Table
    pixels: Runs
    cells: Runs
    zones: Shapes | None = None
    outline: Callable[[Job], tuple[Array, list[bytes]]] | None = None


def from_segments(
    segments: RasterLike, grid: Grid, require_room: Callable[[int], None], job: Job
) -> Objects:
    """An object for each id. `require_room` may refuse their number before they are traced."""
    from .polygons import trace  # SciPy is slow to load, and only this needs it

    source = ClassMap(segments)
    with outputs(source.source.files):
        own = source.grid
    cells = _numbered(source, job.part(0, 0.2))
    if not len(cells):
        raise LandlearnError(f"'{source.name}' holds nothing but nodata. Check `segments`.")
    require_room(len(cells.present))
    outline = partial(trace, source)
    corners = np.array([(0, 0), (grid.width, 0), (0, grid.height)])
    shifts = own.to_pixels(grid.to_map(corners), grid.crs) - corners
    across, down = np.nan_to_num(shifts[0]).round().astype(int).tolist()
    if not (same_crs(own.crs, grid.crs) and np.allclose(shifts, (across, down), 0, 1e-3)):
        ids, shapes = outline(job.part(0.2, 0.9))
        table = Table(source.name, {SEGMENT: ids}, shapes, own.crs)
        return Objects(table, _rasterized(table, grid, job.part(0.9, 1))[1], cells)
    table = Table(source.name, {SEGMENT: cells.present}, None, own.crs)
    is_same = own.window == Window(across, down, grid.width, grid.height)
    return Objects(
        table, cells if is_same else cells.moved(grid, across, down, job), cells, None, outline
    )


def from_zones(layer: Table, grid: Grid, keep_fields: Names, job: Job) -> Objects:
    """An object for each feature, whose geometry stays as it is."""
    kept = [layer.require(name, "keep_fields") for name in split_names(keep_fields, layer.columns)]
    zones, runs = _rasterized(layer, grid, job)
    if not (zones.dimensions == 2).any():
        raise LandlearnError(
            f"'{layer.name}' has no polygons. Set `zones` to a layer of polygons, and check its "
            "filter and selection. Points and lines can be buffered first."
        )
    if cut := int(zones.is_cut[runs.present].sum()):
        job.warn(f"Described only as far as the rasters reach: {counted(cut, 'zone')}.")
    columns = {SOURCE_PREFIX + name: layer.columns[name] for name in kept}
    table = Table(layer.name, {SEGMENT: _ids(layer), **columns}, layer.geometries, layer.crs)
    return Objects(table, runs, runs, zones)


def points_in(zones: Shapes, xy: Array, job: Job) -> Array:
    """Pairs (2, pairs) of a zone and one of these points, given in the zones' CRS, in it."""
    order = np.argsort(xy[:, 0])
    west, south, east, north = np.nan_to_num(zones.bounds, nan=-np.inf).T
    pairs, parts = [], lru_cache(1)(zones.parts)
    for rows, places in within(xy[order, 0], west, np.nextafter(east, np.inf)):
        points = order[places]
        near = (xy[points, 1] >= south[rows]) & (xy[points, 1] <= north[rows])
        for row, point in zip(rows[near].tolist(), points[near].tolist(), strict=True):
            job.check()
            if intersects(parts(row), *xy[point]):
                pairs.append((row, point))
    return np.array(pairs, np.int64).reshape(-1, 2).T


def _rasterized(table: Table, grid: Grid, job: Job) -> tuple[Shapes, Runs]:
    """The polygons and their pixels. One that covers no pixel centre takes the pixel it lies in."""
    geometries = table.geometries or [None] * len(table)
    zones = Shapes(table.name, geometries, table.crs, grid, job, lines=False)
    small = np.setdiff1d(np.flatnonzero(zones.is_near), zones.runs.present)
    if not len(small):
        return zones, zones.runs
    spots = Runs.of_pixels(grid, *job.call(lambda: zones.interior_pixels(small, most=1)))
    return zones, Runs.joined(grid, [zones.runs.columns, spots.columns]).by_owner()


def _numbered(source: ClassMap, job: Job) -> Runs:
    """The runs of each id, owned by its rank."""
    grid = source.grid
    # Whole rows, so that no run is cut.
    height = 1 << max((4 * job.tile_size**2 // grid.width).bit_length() - 1, 0)
    strips = Blocks([source], grid.window.tiles(grid.width, height), most_threads=8)
    found = strips.map(lambda block: Runs.of(grid, block.window, *block.read()[0]).columns, job)
    runs = job.call(Runs.joined(grid, found).by_owner)
    ranks = np.repeat(np.arange(len(runs.present), dtype=np.int32), np.diff(runs.firsts))
    return Runs(grid, ranks, runs.starts, runs.lengths)


def _ids(layer: Table) -> Array:
    """The layer's own ids if they are whole and distinct, so that the output joins back to it."""
    for name in filter(None, (layer.find(SEGMENT), layer.find(layer.key))):
        ids = layer.columns[name]
        if ids.dtype.kind == "i" and len(np.unique(ids)) == len(ids):
            return ids
    return np.arange(1, len(layer) + 1)
