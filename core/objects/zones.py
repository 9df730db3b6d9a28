"""The pixels whose centres polygons cover, and the points that they hold.

GDAL burns one number a pixel, which cannot tell overlapping zones apart, and needs an object for
each polygon. Here all the edges of many polygons are cut with the rows of pixel centres at once.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
from osgeo import ogr

from ..rasters.grid import Grid
from ..rasters.rasterize import Placer, lenient, parts, repaired
from ..rasters.runs import Spans, within
from ..runtime.arrays import Array, batches, ranges
from ..runtime.job import Job
from ..runtime.spatial import gdal_errors, same_crs
from ..samples.table import Table

_POLYGON, _MULTIPOLYGON = b"\x01\x03\0\0\0", b"\x01\x06\0\0\0"
_COUNT = struct.Struct("<I").unpack_from
_BATCH_BYTES = 4 << 20
_BATCH_CROSSINGS = 1 << 20
# As in sampling, a pixel centre on an edge goes to the zone on its left, or above it.
_NUDGE = 3e-7


@dataclass(frozen=True)
class _Rings:
    """`xy` holds all the vertices. The rest have an entry a ring, in the order of the zones."""

    xy: Array
    sizes: Array
    polygons: Array
    zones: Array

    @classmethod
    def of(cls, shapes: Iterable[tuple[int, bytes]]) -> _Rings:
        """From plain, little-endian polygons and multipolygons."""
        bodies, polygon = [], 0
        rings: list[int] = []
        for zone, wkb in shapes:
            count, at = (_COUNT(wkb, 5)[0], 9) if wkb.startswith(_MULTIPOLYGON) else (1, 0)
            for _ in range(count):
                polygon, at = polygon + 1, at + 9
                for _ in range(_COUNT(wkb, at - 4)[0]):
                    (size,) = _COUNT(wkb, at)
                    at += 4 + 16 * size
                    if size:
                        bodies.append(wkb[at - 16 * size : at])
                        rings += size, polygon, zone
        xy = np.frombuffer(b"".join(bodies), "<f8").reshape(-1, 2)
        return cls(xy, *np.array(rings, np.int64).reshape(-1, 3).T)

    def boxes(self) -> tuple[Array, Array]:
        """The zones, and their bounds (zones, 4)."""
        zones, first = np.unique(self.zones, return_index=True)
        starts = (np.cumsum(self.sizes) - self.sizes)[first]
        ends = (pick.reduceat(self.xy, starts) for pick in (np.minimum, np.maximum))
        return zones, np.hstack([*ends])


class Zones:
    """A table's polygons on a grid. One that covers no pixel centre takes the pixel it lies in.

    `is_polygon` and `is_cut` tell, for each row, whether it has any and whether it leaves the grid.
    """

    def __init__(self, table: Table, grid: Grid, job: Job) -> None:
        self._table, self._grid = table, grid
        self._shapes = table.geometries or []
        self._boxes = np.full((len(table), 4), np.nan)
        self.is_cut = np.zeros(len(table), bool)
        weights = np.array([100 + len(wkb or b"") for wkb in self._shapes], np.int64)
        found = job.map(self._cover, list(batches(weights, _BATCH_BYTES)))
        self.spans = Spans.joined(grid, (spans.columns for spans in found))
        self.is_polygon = ~np.isnan(self._boxes[:, 0])

    def holding(self, xy: Array, job: Job) -> Array:
        """Pairs (2, pairs) of a zone and one of these points, given in the zones' CRS, in it."""
        order = np.argsort(xy[:, 0])
        west, south, east, north = np.nan_to_num(self._boxes, nan=-np.inf).T
        pairs, last, shape = [], -1, None
        with self._errors():
            for zones, places in within(xy[order, 0], west, np.nextafter(east, np.inf)):
                points = order[places]
                near = (xy[points, 1] >= south[zones]) & (xy[points, 1] <= north[zones])
                for zone, point in zip(zones[near].tolist(), points[near].tolist(), strict=True):
                    job.check()
                    if zone != last:
                        last, shape = zone, self._whole(zone)
                    spot = ogr.Geometry(ogr.wkbPoint)
                    spot.AddPoint_2D(*xy[point])
                    with lenient():
                        if any(part.Intersects(spot) for part in shape or ()):
                            pairs.append((zone, point))
        return np.array(pairs, np.int64).reshape(-1, 2).T

    def _cover(self, some: slice) -> Spans:
        grid, crs = self._grid, self._table.crs
        with self._errors():
            rings = _Rings.of(self._plain(range(some.start, some.stop)))
            zones, boxes = rings.boxes()
            self._boxes[zones] = boxes
            rings = replace(rings, xy=grid.to_pixels(rings.xy, crs))
            boxes, size = rings.boxes()[1], np.array([grid.width, grid.height])
            beyond = np.hstack([-boxes[:, :2], boxes[:, 2:] - size])
            self.is_cut[zones] = ~(beyond <= 0.5).all(axis=1)
            # Far from the grid its CRS may fold over or end, so such zones are cut down first.
            reach = np.inf if same_crs(crs, grid.crs) else np.tile(size, 2)
            far = zones[~(beyond < reach).all(axis=1)]
            found = list(_scan(rings, np.isin(rings.zones, far), grid))
            if len(far):
                placer = Placer(grid, crs)
                cut = _Rings.of(
                    (zone, _wkb(piece))
                    for zone in far.tolist()
                    for part in self._polygons(zone)
                    for piece in placer.place(part)
                )
                found += _scan(cut, np.zeros(len(cut.zones), bool), grid)
            near = zones[(beyond < np.inf).all(axis=1) & (boxes[:, :2] < size).all(axis=1)]
            near = np.intersect1d(near, zones[(boxes[:, 2:] > 0).all(axis=1)])
            covering = Spans.joined(grid, found).present
            found.append(self._spots(np.setdiff1d(near, covering)))
        return Spans.joined(grid, found).by_owner()

    def _spots(self, zones: Array) -> tuple[Array, Array, Array]:
        """A single pixel for each of these zones."""
        xy = np.full((len(zones), 2), np.nan)
        for place, zone in enumerate(zones.tolist()):
            with lenient():
                largest = max(self._whole(zone), key=_area)
                if (spot := largest.PointOnSurface()) and not spot.IsEmpty():
                    xy[place] = spot.GetX(), spot.GetY()
        pixels = self._grid.locate(xy, self._table.crs)
        zones, pixels = zones[pixels >= 0], pixels[pixels >= 0]
        return zones, pixels + pixels // self._grid.width, np.ones(len(zones), np.int32)

    def _plain(self, zones: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        for zone in zones:
            if (wkb := self._shapes[zone]) and wkb.startswith((_POLYGON, _MULTIPOLYGON)):
                yield zone, wkb
            elif wkb:
                yield from ((zone, _wkb(part)) for part in self._polygons(zone))

    def _polygons(self, zone: int) -> list[ogr.Geometry]:
        whole = ogr.CreateGeometryFromWkb(self._shapes[zone])
        return [ogr.ForceToPolygon(part) for part in parts(whole) if part.GetDimension() == 2]

    def _whole(self, zone: int) -> list[ogr.Geometry]:
        polygons = self._polygons(zone)
        with lenient():
            return list(map(repaired, polygons))

    def _errors(self) -> AbstractContextManager[None]:
        return gdal_errors(f"A geometry of '{self._table.name}' cannot be used")


def _scan(rings: _Rings, left_out: Array, grid: Grid) -> Iterator[tuple[Array, Array, Array]]:
    """The stretches inside rings in pixel coordinates, by the even-odd rule within a polygon."""
    x, y = np.nan_to_num(rings.xy.T + _NUDGE - 0.5, posinf=0, neginf=0)
    ends = np.cumsum(rings.sizes)
    following = np.arange(1, len(x) + 1)
    following[ends - 1] = ends - rings.sizes
    rows = np.ceil(y).clip(0, grid.height).astype(np.int64)
    edges = np.flatnonzero((rows != rows[following]) & np.repeat(~left_out, rings.sizes))
    ring = np.repeat(np.arange(len(ends)), rings.sizes)[edges]
    # Taken from the top, an edge that two zones share gives both the same crossings.
    is_down = rows[edges] < rows[following[edges]]
    top, foot = np.where(is_down, [edges, following[edges]], [following[edges], edges])
    counts, slopes = rows[foot] - rows[top], (x[foot] - x[top]) / (y[foot] - y[top])
    firsts = np.flatnonzero(np.diff(rings.zones[ring], prepend=-1, append=-1))
    stride = grid.width + 1
    plane = grid.height * stride
    zone_of = np.zeros(rings.polygons.max(initial=0) + 1, np.int64)
    zone_of[rings.polygons] = rings.zones
    for zones in batches(np.add.reduceat(counts, firsts[:-1]), _BATCH_CROSSINGS):
        some = slice(firsts[zones.start], firsts[zones.stop])
        edge = np.repeat(np.arange(some.start, some.stop), counts[some])
        row, origin = ranges(rows[top[some]], counts[some]), top[edge]
        column = np.ceil(x[origin] + (row - y[origin]) * slopes[edge]).clip(0, grid.width)
        keys = rings.polygons[ring[edge]] * plane + row * stride + column.astype(np.int64)
        starts, stops = np.sort(keys).reshape(-1, 2).T
        lengths, (polygons, starts) = stops - starts, np.divmod(starts, plane)
        starts, lengths = _merged((zone_of[polygons] * plane + starts), lengths)
        yield *np.divmod(starts, plane), lengths


def _merged(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """The union of intervals, since the parts of a zone may touch or overlap."""
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    order = np.argsort(starts, kind="stable")
    starts, stops = starts[order], np.maximum.accumulate((starts + lengths)[order])
    is_first = starts > np.append(-1, stops[:-1])
    return starts[is_first], stops[np.roll(is_first, -1)] - starts[is_first]


def _wkb(polygon: ogr.Geometry) -> bytes:
    return bytes(polygon.ExportToIsoWkb(ogr.wkbNDR))


def _area(shape: ogr.Geometry) -> float:
    return float(shape.GetArea()) if shape.GetDimension() == 2 else 0.0
