"""Lines and polygons in a grid's pixel coordinates. Call these under `gdal_errors`."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from osgeo import gdal, ogr, osr

from ..runtime.arrays import Array
from ..runtime.spatial import same_crs, transformation, vector_memory
from .grid import Box, Grid, Window
from .resampling import in_memory

# Corners are rounded to binary fractions, which shift to any window without a rounding error,
# then nudged, so that a pixel centre on a shared edge belongs to just one side of it.
_STEPS = 2.0**20
_NUDGE = np.array([5, 3]) / 2.0**24


class Placer:
    """Moves single lines and polygons from a CRS onto a grid, on one thread."""

    def __init__(self, grid: Grid, crs: str) -> None:
        self._grid = grid
        self._move = None if same_crs(crs, grid.crs) else transformation(crs, grid.crs)
        self._near = None if self._move is None else _surroundings(grid, crs)

    def place(self, part: ogr.Geometry) -> Iterator[ogr.Geometry]:
        """The pieces of `part` that have a place on the grid's plane."""
        if self._move is None:
            yield self._in_pixels(part)
            return
        with lenient():
            moved = [p for p in self._cut(part) if p.Transform(self._move) == ogr.OGRERR_NONE]
        yield from map(self._in_pixels, moved)

    def _cut(self, part: ogr.Geometry) -> list[ogr.Geometry]:
        """Drop what lies far away, where the grid's CRS may fold over or end."""
        if self._near is None:
            return [part]
        west, south, east, north = self._near
        left, right, bottom, top = part.GetEnvelope()
        if west <= left and right <= east and south <= bottom and top <= north:
            return [part]
        ring = np.array([(west, south), (east, south), (east, north), (west, north), (west, south)])
        inside = repaired(part).Intersection(_geometry([ring], is_line=False))
        if inside is None:
            return [part]
        inside.Segmentize(min(east - west, north - south) / 50)
        return [piece for piece in parts(inside) if piece.GetDimension() == part.GetDimension()]

    def _in_pixels(self, part: ogr.Geometry) -> ogr.Geometry:
        is_line = part.GetDimension() == 1
        paths = [path.GetPoints() or () for path in ([part] if is_line else part)]
        pixels = (self._grid.to_pixels(np.reshape(path, (-1, 2))) for path in paths)
        return _geometry([np.round(xy * _STEPS) / _STEPS + _NUDGE for xy in pixels], is_line)


def parts(geometry: ogr.Geometry) -> Iterator[ogr.Geometry]:
    """Copies of the single points, lines and polygons of a geometry, flat and without curves."""
    if geometry.IsEmpty():
        return
    kind = ogr.GT_Flatten(geometry.GetGeometryType())
    if any(
        ogr.GT_IsSubClassOf(kind, k) for k in (ogr.wkbGeometryCollection, ogr.wkbPolyhedralSurface)
    ):
        for index in range(geometry.GetGeometryCount()):
            yield from parts(geometry.GetGeometryRef(index))
    else:
        part = geometry.GetLinearGeometry()
        part.FlattenTo2D()
        yield part


def repaired(geometry: ogr.Geometry) -> ogr.Geometry:
    """A valid form of the geometry if there is one. Call this under `lenient`."""
    return geometry.MakeValid() or geometry


def burn(
    shapes: Sequence[tuple[int, ogr.Geometry]], window: Window, blank: int, *, touched: bool
) -> Array:
    """For each pixel, the number of the last shape over its centre, or that `touched` it."""
    plane = Grid(window.width, window.height, (window.column, 1, 0, window.row, 0, 1), "")
    canvas = in_memory(np.full((1, *window.shape), blank, np.int32), plane)
    store = vector_memory()
    layer = store.CreateLayer("shapes")
    layer.CreateField(ogr.FieldDefn("number", ogr.OFTInteger))
    for number, shape in shapes:
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetField(0, number)
        feature.SetGeometry(shape)
        layer.CreateFeature(feature)
    with gdal.quiet_errors():
        options = ["ATTRIBUTE=number", f"ALL_TOUCHED={touched}"]
        gdal.RasterizeLayer(canvas, [1], layer, options=options)
    return canvas.ReadAsArray()


@contextmanager
def lenient() -> Iterator[None]:
    """Let geometry operations fail in silence, by their return value."""
    with (
        ogr.ExceptionMgr(useExceptions=False),
        osr.ExceptionMgr(useExceptions=False),
        gdal.quiet_errors(),
    ):
        yield


def _surroundings(grid: Grid, crs: str) -> Box | None:
    """Generous bounds of the grid in `crs`; None if it has none, as across the antimeridian."""
    left, top, right, bottom = grid.window.box
    corners = grid.to_map(np.array([(left, top), (right, top), (left, bottom), (right, bottom)]))
    move = transformation(grid.crs, crs)
    with lenient():
        bounds = move.TransformBounds(*corners.min(axis=0), *corners.max(axis=0), 21)
    if not bounds or not np.isfinite(bounds).all():
        return None
    west, south, east, north = bounds
    across, up = (east - west) / 2, (north - south) / 2
    return (west - across, south - up, east + across, north + up) if min(across, up) > 0 else None


def _geometry(paths: Sequence[Array], is_line: bool) -> ogr.Geometry:
    """A line, or a polygon of these rings. WKB is far quicker than adding points one by one."""
    head = struct.pack("<BI", 1, 2) if is_line else struct.pack("<BII", 1, 3, len(paths))
    body = (struct.pack("<I", len(xy)) + xy.astype("<f8").tobytes() for xy in paths)
    return ogr.CreateGeometryFromWkb(head + b"".join(body))
