"""The objects to describe, from a raster of ids or a layer of polygons, with their pixels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..rasters.classmap import ClassMap
from ..rasters.grid import Grid, Window
from ..rasters.runs import Spans
from ..rasters.source import RasterLike
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import SEGMENT, SOURCE_PREFIX
from ..runtime.job import Job
from ..runtime.outputs import outputs
from ..runtime.spatial import same_crs
from ..runtime.text import Names, counted, split_names
from ..samples.table import Table
from .zones import Zones

_STRIP_PIXELS = 1 << 22


@dataclass(frozen=True)
class Objects:
    """`table` has a row an object, with its id and geometry. Spans are owned by its rows.

    `pixels` lie on the rasters' grid. `cells` lie on the grid that drew the objects, if one did.
    Where the geometries are left for later, `outline` traces them.
    """

    table: Table
    pixels: Spans
    cells: Spans
    zones: Zones | None = None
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
    outline = partial(trace, source.read, own)
    corners = np.array([(0, 0), (grid.width, 0), (0, grid.height)])
    shifts = own.to_pixels(grid.to_map(corners), grid.crs) - corners
    across, down = np.nan_to_num(shifts[0]).round().astype(int).tolist()
    if not (same_crs(own.crs, grid.crs) and np.allclose(shifts, (across, down), 0, 1e-3)):
        ids, shapes = outline(job.part(0.2, 0.9))
        table = Table(source.name, {SEGMENT: ids}, shapes, own.crs)
        return Objects(table, Zones(table, grid, job.part(0.9, 1)).spans, cells)
    table = Table(source.name, {SEGMENT: cells.present}, None, own.crs)
    is_same = own.window == Window(across, down, grid.width, grid.height)
    return Objects(
        table, cells if is_same else cells.moved(grid, across, down), cells, None, outline
    )


def from_zones(layer: Table, grid: Grid, keep_fields: Names, job: Job) -> Objects:
    """An object for each feature, whose geometry stays as it is."""
    kept = [layer.require(name, "keep_fields") for name in split_names(keep_fields, layer.columns)]
    zones = Zones(layer, grid, job)
    if not zones.is_polygon.any():
        raise LandlearnError(
            f"'{layer.name}' has no polygons. Set `zones` to a layer of polygons, and check its "
            "filter and selection. Points and lines can be buffered first."
        )
    if cut := int(zones.is_cut[zones.spans.present].sum()):
        job.warn(f"Described only as far as the rasters reach: {counted(cut, 'zone')}.")
    columns = {SOURCE_PREFIX + name: layer.columns[name] for name in kept}
    table = Table(layer.name, {SEGMENT: _ids(layer), **columns}, layer.geometries, layer.crs)
    return Objects(table, zones.spans, zones.spans, zones)


def _numbered(source: ClassMap, job: Job) -> Spans:
    """The stretches of each id, owned by its rank."""
    grid = source.grid
    height = 1 << max((_STRIP_PIXELS // grid.width).bit_length() - 1, 0)

    def read(window: Window) -> tuple[Array, Array, Array]:
        return Spans.of(grid, window, *source.read(window)).columns

    strips = job.map(read, grid.window.tiles(grid.width, height), most_threads=8)
    spans = job.call(Spans.joined(grid, strips).by_owner)
    ranks = np.repeat(np.arange(len(spans.present), dtype=np.int32), np.diff(spans.firsts))
    return Spans(grid, ranks, spans.starts, spans.lengths)


def _ids(layer: Table) -> Array:
    """The layer's own ids if they are whole and distinct, so that the output joins back to it."""
    for name in filter(None, (layer.find(SEGMENT), layer.find(layer.key))):
        ids = layer.columns[name]
        if ids.dtype.kind == "i" and len(np.unique(ids)) == len(ids):
            return ids
    return np.arange(1, len(layer) + 1)
