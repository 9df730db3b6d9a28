"""Lines and polygons as runs of pixels.

GDAL burns one number a pixel, which cannot tell overlapping polygons apart, and needs an object for
each of them. Here the edges of many polygons are intersected with the rows of a grid at once.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
from osgeo import gdal, ogr, osr

from ..runtime.arrays import Array, batches, ranges
from ..runtime.job import Job, checkpoint
from ..runtime.spatial import gdal_errors, same_crs, transformation
from .grid import Grid
from .runs import Runs

# How little-endian WKB starts.
_LINE, _POLYGON, _MULTIPOLYGON = (struct.pack("<BI", 1, kind) for kind in (2, 3, 6))
_COUNT = struct.Struct("<I").unpack_from
# Vertices are rounded to binary fractions, then nudged, so that a pixel centre on a shared edge
# belongs to just one side of it: the left, or the upper.
_STEPS = 2.0**20
_NUDGE = np.array([5, 3]) / 2.0**24


class Shapes:
    """WKB `geometries` in `crs`, on a grid. A polygon has the pixels whose centres it covers.

    `runs` holds those by row of the input and, if `lines`, all the pixels that lines touch. By row,
    `dimensions` is the highest of any part, or -1 without one; `bounds` is in `crs`; `is_near` says
    that they meet the grid, and `is_cut` that they leave it. `points` has (row, x, y) of each.
    """

    def __init__(
        self,
        name: str,
        geometries: Sequence[bytes | None],
        crs: str,
        grid: Grid,
        job: Job,
        *,
        lines: bool,
    ) -> None:
        self._name, self._geometries, self._crs, self._grid = name, geometries, crs, grid
        self._least_dimension, self._batch = 1 if lines else 2, job.tile_size**2
        self.dimensions = np.full(len(geometries), -1)
        self.bounds = np.full((len(geometries), 4), np.nan)
        self.is_near, self.is_cut = np.zeros((2, len(geometries)), bool)
        rows = np.flatnonzero([bool(wkb) for wkb in geometries])
        weights = np.array([100 + len(wkb) for wkb in geometries if wkb], np.int64)
        found = list(job.map(self._rasterize, [rows[b] for b in batches(weights, 4 * self._batch)]))
        self.runs = Runs.joined(grid, (runs.columns for runs, _ in found))
        self.points = np.reshape([point for _, points in found for point in points], (-1, 3))

    def parts(self, row: int) -> list[ogr.Geometry]:
        """Valid forms of the lines or polygons of a row, largest first."""
        with self.errors():
            own = self._parts(row)
        with _ignoring_failures():
            return sorted((part.MakeValid() or part for part in own), key=_area, reverse=True)

    def interior_pixels(self, rows: Array, most: int | None = None) -> tuple[Array, Array]:
        """Rows, and the pixel that each of their `most` largest parts lies in, if on the grid."""
        spots = []
        for row in rows.tolist():
            checkpoint()
            for part in self.parts(row)[:most]:
                with _ignoring_failures():
                    if (spot := part.PointOnSurface()) and not spot.IsEmpty():
                        spots.append((row, spot.GetX(), spot.GetY()))
        found = np.reshape(spots, (-1, 3))
        pixels = self._grid.locate(found[:, 1:], self._crs)
        return found[pixels >= 0, 0].astype(np.int32), pixels[pixels >= 0]

    def errors(self) -> AbstractContextManager[None]:
        return gdal_errors(f"A geometry of '{self._name}' cannot be used")

    def _rasterize(self, rows: Array) -> tuple[Runs, list[tuple[int, float, float]]]:
        grid, size = self._grid, np.array([self._grid.width, self._grid.height])
        points: list[tuple[int, float, float]] = []
        with self.errors():
            paths = _Paths.of(self._simple(rows.tolist(), points))
            rows, bounds = paths.bounds()
            self.bounds[rows] = bounds
            self.dimensions[paths.rows[~paths.is_line]] = 2
            paths = paths.placed(grid, self._crs)
            bounds = paths.bounds()[1]
            beyond = np.hstack([-bounds[:, :2], bounds[:, 2:] - size])
            self.is_cut[rows] = ~(beyond <= 0.5).all(axis=1)
            groups = [paths]
            # Far from the grid its CRS may fold over or end, so such shapes are clipped first.
            if not same_crs(self._crs, grid.crs) and (near := _surroundings(grid, self._crs)):
                far = rows[~_is_within(self.bounds[rows], near)]
                clipped = _Paths.of(
                    (row, _wkb(piece))
                    for row in far.tolist()
                    for part in self._parts(row)
                    for piece in _clipped(part, near)
                )
                groups = [paths.take(~np.isin(paths.rows, far)), clipped.placed(grid, self._crs)]
        found: list[tuple[Array, Array, Array]] = []
        for own in map(_Paths.finite, groups):
            rows, bounds = own.bounds()
            self.is_near[rows] = ((bounds[:, :2] < size) & (bounds[:, 2:] > 0)).all(axis=1)
            found += _scan(own, grid, self._batch)
        return Runs.joined(grid, found).by_owner(), points

    def _simple(self, rows: list[int], points: list) -> Iterator[tuple[int, bytes]]:
        """Flat, straight lines and polygons. Points go to the list."""
        for row in rows:
            if (wkb := self._geometries[row] or b"").startswith((_POLYGON, _MULTIPOLYGON)):
                yield row, wkb
                continue
            checkpoint()
            for part in single_parts(ogr.CreateGeometryFromWkb(wkb)):
                self.dimensions[row] = max(self.dimensions[row], part.GetDimension())
                if part.GetDimension() == 0:
                    points.append((row, part.GetX(), part.GetY()))
                elif part.GetDimension() >= self._least_dimension:
                    yield row, _wkb(part)

    def _parts(self, row: int) -> list[ogr.Geometry]:
        whole = single_parts(ogr.CreateGeometryFromWkb(self._geometries[row]))
        return [part for part in whole if part.GetDimension() >= self._least_dimension]


def single_parts(geometry: ogr.Geometry) -> Iterator[ogr.Geometry]:
    """Copies of the single points, lines and polygons of a geometry, flat and without curves."""
    if geometry.IsEmpty():
        return
    kind = ogr.GT_Flatten(geometry.GetGeometryType())
    if any(
        ogr.GT_IsSubClassOf(kind, k) for k in (ogr.wkbGeometryCollection, ogr.wkbPolyhedralSurface)
    ):
        for index in range(geometry.GetGeometryCount()):
            yield from single_parts(geometry.GetGeometryRef(index))
    else:
        part = geometry.GetLinearGeometry()
        part.FlattenTo2D()
        yield ogr.ForceToPolygon(part) if part.GetDimension() == 2 else part


def intersects(parts: Iterable[ogr.Geometry], x: float, y: float) -> bool:
    """Whether a point lies in or on any of these geometries."""
    spot = ogr.Geometry(ogr.wkbPoint)
    spot.AddPoint_2D(x, y)
    with _ignoring_failures():
        return any(part.Intersects(spot) for part in parts)


@dataclass(frozen=True)
class _Paths:
    """Rings and lines. `xy` holds all the vertices, and the rest an entry a path, by rising row.

    `parts` numbers the line or the polygon that each belongs to.
    """

    xy: Array
    sizes: Array
    parts: Array
    rows: Array
    is_line: Array

    @classmethod
    def of(cls, shapes: Iterable[tuple[int, bytes]]) -> _Paths:
        """From the WKB of flat lines, polygons and multipolygons."""
        bodies, part = [], 0
        paths: list[int] = []
        for row, wkb in shapes:
            is_line = wkb.startswith(_LINE)
            count, at = (_COUNT(wkb, 5)[0], 9) if wkb.startswith(_MULTIPOLYGON) else (1, 0)
            for _ in range(count):
                part, at = part + 1, at + (5 if is_line else 9)
                for _ in range(1 if is_line else _COUNT(wkb, at - 4)[0]):
                    (size,) = _COUNT(wkb, at)
                    at += 4 + 16 * size
                    if size:
                        bodies.append(wkb[at - 16 * size : at])
                        paths += size, part, row, is_line
        sizes, parts, rows, lines = np.array(paths, np.int64).reshape(-1, 4).T
        xy = np.frombuffer(b"".join(bodies), "<f8").reshape(-1, 2)
        return cls(xy, sizes, parts, rows, lines > 0)

    def bounds(self) -> tuple[Array, Array]:
        """The rows, and their bounds (rows, 4)."""
        rows, first = np.unique(self.rows, return_index=True)
        starts = (np.cumsum(self.sizes) - self.sizes)[first]
        return rows, np.hstack(
            [pick.reduceat(self.xy, starts) for pick in (np.minimum, np.maximum)]
        )

    def placed(self, grid: Grid, crs: str) -> _Paths:
        """In pixel coordinates."""
        with np.errstate(over="ignore", invalid="ignore"):
            pixels, paths = grid.paths_to_pixels(self.xy, crs, self.sizes)
            pixels = np.round(pixels * _STEPS) / _STEPS
        columns = (each[paths] for each in (self.sizes, self.parts, self.rows, self.is_line))
        return _Paths(pixels + _NUDGE, *columns)

    def take(self, kept: Array) -> _Paths:
        columns = (each[kept] for each in (self.sizes, self.parts, self.rows, self.is_line))
        return _Paths(self.xy[np.repeat(kept, self.sizes)], *columns)

    def finite(self) -> _Paths:
        """Without the parts that have a vertex with no place on the grid's plane."""
        if np.isfinite(self.xy).all():
            return self
        broken = np.repeat(self.parts, self.sizes)[~np.isfinite(self.xy).all(axis=1)]
        return self.take(~np.isin(self.parts, broken))


def _scan(paths: _Paths, grid: Grid, batch: int) -> Iterator[tuple[Array, Array, Array]]:
    """Runs as owners, starts and lengths: along lines, and in polygons by the even-odd rule."""
    (x, y), ends = paths.xy.T, np.cumsum(paths.sizes)
    following = np.arange(1, len(x) + 1)
    following[ends - 1] = np.where(paths.is_line, ends - 1, ends - paths.sizes)
    # Taken from the top, an edge that two polygons share gives both the same crossings.
    top, foot = np.arange(len(x)), following
    top, foot = np.where(y[top] <= y[foot], [top, foot], [foot, top])
    # A ring's edge meets the rows whose centres it passes, and a line's all that it enters.
    is_line = np.repeat(paths.is_line, paths.sizes)
    first, stop = (
        np.ceil(y[end] - np.where(is_line, shift, 0.5)).clip(0, grid.height).astype(np.int64)
        for end, shift in ((top, 1), (foot, 0))
    )
    edges = np.flatnonzero(first < stop)
    path = np.repeat(np.arange(len(ends)), paths.sizes)[edges]
    top, foot, first, counts = top[edges], foot[edges], first[edges], (stop - first)[edges]
    stride = grid.width + 1
    plane = grid.height * stride
    row_of = np.zeros(paths.parts.max(initial=0) + 1, np.int64)
    row_of[paths.parts] = paths.rows

    def crossing(edge: Array, level: Array, if_flat: float) -> Array:
        upper, lower = top[edge], foot[edge]
        rise = y[lower] - y[upper]
        share = np.divide(level - y[upper], rise, out=np.full(len(edge), if_flat), where=rise > 0)
        return x[upper] + share.clip(0, 1) * (x[lower] - x[upper])

    firsts = np.flatnonzero(np.diff(paths.rows[path], prepend=-1, append=-1))
    for rows in batches(np.add.reduceat(counts, firsts[:-1]), batch):
        checkpoint()
        some = slice(firsts[rows.start], firsts[rows.stop])
        edge = np.repeat(np.arange(some.start, some.stop), counts[some])
        row = ranges(first[some], counts[some])
        keys, on_line = paths.parts[path[edge]] * plane + row * stride, paths.is_line[path[edge]]
        columns = np.ceil(crossing(edge, row + 0.5, 0.0) - 0.5).clip(0, grid.width)
        spans = np.sort((keys + columns.astype(np.int64))[~on_line]).reshape(-1, 2).T
        if on_line.any():
            sides = [crossing(edge[on_line], row[on_line] + end, end) for end in (0.0, 1.0)]
            columns = (np.floor(np.sort(sides, axis=0)) + np.array([[0], [1]])).clip(0, grid.width)
            spans = np.hstack([spans, keys[on_line] + columns.astype(np.int64)])
        parts, starts = np.divmod(spans[0], plane)
        starts, lengths = _merged(row_of[parts] * plane + starts, spans[1] - spans[0])
        yield *np.divmod(starts, plane), lengths


def _merged(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """The union of intervals, since the parts of a geometry may touch or overlap."""
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    order = np.argsort(starts, kind="stable")
    starts, stops = starts[order], np.maximum.accumulate((starts + lengths)[order])
    is_first = starts > np.append(-1, stops[:-1])
    return starts[is_first], stops[np.roll(is_first, -1)] - starts[is_first]


def _surroundings(grid: Grid, crs: str) -> ogr.Geometry | None:
    """A generous box around the grid, in `crs`; None if it has none, as across the antimeridian."""
    left, top, right, bottom = grid.window.box
    corners = grid.to_map(np.array([(left, top), (right, top), (left, bottom), (right, bottom)]))
    move = transformation(grid.crs, crs)
    with _ignoring_failures():
        bounds = move.TransformBounds(*corners.min(axis=0), *corners.max(axis=0), 21)
    low, high = np.reshape(bounds or [np.nan] * 4, (2, 2))
    if not (np.isfinite([low, high]).all() and (low < high).all()):
        return None
    (west, south), (east, north) = low - (high - low) / 2, high + (high - low) / 2
    ring = f"{west} {south}, {east} {south}, {east} {north}, {west} {north}, {west} {south}"
    return ogr.CreateGeometryFromWkt(f"POLYGON (({ring}))")


def _is_within(bounds: Array, box: ogr.Geometry) -> Array:
    low, high = np.reshape(box.GetEnvelope(), (2, 2)).T
    return ((bounds[..., :2] >= low) & (bounds[..., 2:] <= high)).all(axis=-1)


def _clipped(part: ogr.Geometry, box: ogr.Geometry) -> list[ogr.Geometry]:
    """What lies in the box, with vertices along its edges; the part itself if it all does."""
    if _is_within(np.take(part.GetEnvelope(), [0, 2, 1, 3]), box):
        return [part]
    with _ignoring_failures():
        inside = (part.MakeValid() or part).Intersection(box)
    if inside is None:
        return [part]
    west, east, south, north = box.GetEnvelope()
    inside.Segmentize(min(east - west, north - south) / 50)
    return [piece for piece in single_parts(inside) if piece.GetDimension() == part.GetDimension()]


@contextmanager
def _ignoring_failures() -> Iterator[None]:
    """Let geometry operations fail in silence, by their return value."""
    with (
        ogr.ExceptionMgr(useExceptions=False),
        osr.ExceptionMgr(useExceptions=False),
        gdal.quiet_errors(),
    ):
        yield


def _wkb(part: ogr.Geometry) -> bytes:
    return bytes(part.ExportToIsoWkb(ogr.wkbNDR))


def _area(shape: ogr.Geometry) -> float:
    return float(shape.GetArea()) if shape.GetDimension() == 2 else 0.0
