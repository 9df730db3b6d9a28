"""Slope, aspect and topographic position, from distances on the ground and true north."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import override

import numpy as np

from ..rasters.features import Band, Feature
from ..rasters.grid import UNPLACED, Grid, Window
from ..rasters.mosaic import resampler_of
from ..rasters.source import Plane, union
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.spatial import gdal_text, geocentric, reference, same_crs
from ..runtime.text import folded
from .windows import WindowStatistic, centre_gaps, strips

TERRAIN = ("slope", "northness", "eastness", "tpi")
_UNITS = {
    r"(us.?(survey)?.?|international.)?(ft|foot|feet)(.?us)?": 0.3048,
    r"dm|decimet(re|er)s?": 0.1,
    r"cm|centimet(re|er)s?": 0.01,
    r"mm|millimet(re|er)s?": 0.001,
    r"km|kilomet(re|er)s?": 1000,
    r"m|met(re|er)s?": 1,
}
_NODE_METRES = 5000
_LONGEST_STEP = 256
_WARP_STEP = 16
_FINER = 0.95
_SMALLEST_METRES = 0.005


def terrain(
    name: str, dem: Feature, measure: str, size: int, shared: dict[object, Feature]
) -> Feature:
    """One of `TERRAIN`. `shared` keeps what other measures of the same heights can use again."""
    key = dem, size if measure == "tpi" else "gradient"
    if key not in shared:
        own = _on_own_grid(dem)
        found = WindowStatistic(name, own, "tpi", size) if measure == "tpi" else _Gradient(own)
        shared[key] = found if own is dem else _Interpolated(found, dem)
    return _Terrain(name, shared[key], measure, height_unit(dem) or 1)


def height_unit(dem: Feature) -> float | None:
    """The metres in a unit of height, if the file says."""
    if not isinstance(dem, Band):
        return None
    with dem.source.dataset() as dataset:
        unit = folded(gdal_text(dataset.GetRasterBand(dem.number).GetUnitType() or ""))
        system = dataset.GetSpatialRef()
        if not unit and system is not None and system.IsCompound():
            return float(system.GetTargetLinearUnits("VERT_CS"))
    return next((metres for p, metres in _UNITS.items() if re.fullmatch(p, unit)), None)


def doubt(dem: Feature) -> str:
    """A warning about units that the file leaves open, or nothing. A real doubt is refused."""
    crs = dem.image.grid.crs if isinstance(dem, Band) else dem.grid.crs
    if not (crs := crs or dem.grid.crs):
        return f"{dem.name} has no CRS, so its pixel size and heights are taken to be in metres."
    system = reference(crs)
    if system.IsProjected() and system.GetLinearUnits() != 1 and not height_unit(dem):
        raise LandlearnError(
            f"The CRS of {dem.name} is not in metres, and its heights have no unit, so they could "
            "be feet or metres. Set the band's unit with gdal_edit -units ft, or -units m."
        )
    return ""


def _on_own_grid(dem: Feature) -> Feature:
    """The heights as stored, unless they are averaged to the grid or match it pixel for pixel.

    Heights that are read by nearest neighbour form steps, which would pass for slopes.
    """
    if not isinstance(dem, Band):
        return dem
    own, grid = dem.image.grid, dem.grid
    middle = np.array([[0, 0], [1, 0], [0, 1]]) + np.array([grid.width, grid.height]) // 2
    pixels, _ = own.paths_to_pixels(grid.to_map(middle), grid.crs, np.array([3]))
    steps = np.nan_to_num(pixels[1:3] - pixels[0])
    is_alike = same_crs(own.crs, grid.crs) and np.allclose(np.abs(steps), np.eye(2), atol=1e-9)
    if is_alike or np.hypot(*steps.T).min() * _FINER > 1:
        return dem
    placed = Grid(own.width, own.height, own.transform, own.crs or grid.crs)
    return Band(resampler_of(dem.image, placed), dem.number, dem.name)


class _Terrain(Feature):
    """Slope in degrees, the cosine or sine of aspect (0 on flat ground), or position in metres."""

    def __init__(self, name: str, source: Feature, measure: str, unit: float) -> None:
        self.name, self.grid, self.inputs = name, source.grid, (source,)
        self.measure, self.unit = measure, unit

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        (plane,), result = inputs, np.empty(window.shape, np.float32)
        for rows, _ in strips(window):
            result[rows] = self._measure(plane.values[rows])
        return Plane(result, plane.missing)

    def _measure(self, values: Array) -> Array:
        if self.measure == "tpi":
            return values * self.unit
        east, north = values.real, values.imag
        rise = np.sqrt(east * east + north * north)
        if self.measure == "slope":
            return np.degrees(np.arctan(rise * self.unit))
        uphill = north if self.measure == "northness" else east
        return np.divide(0 - uphill, rise, out=np.zeros_like(rise), where=rise > 0)


class _Gradient(Feature):
    """The rise over a metre to the east and to the north, as one complex number (Horn 1981).

    Beside a gap or an edge it averages the differences that remain, which is exact for a plane.
    """

    margin = 1

    def __init__(self, dem: Feature) -> None:
        self.name, self.grid, self.inputs = f"{dem.name}_gradient", dem.grid, (dem,)
        grid = self.grid
        middle = np.array([grid.height // 2]), np.array([grid.width // 2])
        side = float(np.sqrt(np.nan_to_num(grid.pixel_areas(*middle)[0])))
        if not grid.crs and (grid.transform == UNPLACED or side < _SMALLEST_METRES):
            raise LandlearnError(
                f"{dem.name} has no CRS, so its pixels have no size in metres and it has no slope. "
                "Set its CRS, or take its slope and aspect out of `derive`."
            )
        self._step = int(np.clip(_NODE_METRES // (side or _NODE_METRES), 1, _LONGEST_STEP))

    @property
    @override
    def itemsize(self) -> int:
        return 16

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        (plane,), result = inputs, np.empty(window.shape, np.complex128)
        lattice = _Lattice(partial(_pixels_a_metre, self.grid), self.grid, window, self._step)
        for rows, frame in strips(window, 1):
            gaps = None if plane.missing is None else plane.missing[frame]
            heights = Plane(plane.values[frame], gaps).floats()
            across, down = _rise(heights), _rise(heights.T).T
            a, b, c, d = lattice.over(rows)
            result.real[rows], result.imag[rows] = a * across + b * down, c * across + d * down
        unplaced = np.isnan(result)
        return Plane(result, union([centre_gaps(plane, 1), unplaced if unplaced.any() else None]))


def _rise(heights: Array) -> Array:
    """The rise from one column to the next, inside a margin of one pixel."""

    def weighted(values: Array) -> Array:
        pairs = values[:, :-1] + values[:, 1:]
        return pairs[:-2] + 2 * pairs[1:-1] + pairs[2:]

    steps = heights[:, 1:] - heights[:, :-1]
    if not (gaps := np.isnan(steps)).any():
        return weighted(steps) / 8
    steps[gaps] = 0
    return weighted(steps) / weighted((~gaps).astype(np.int8)).clip(1)


def _pixels_a_metre(grid: Grid, centres: Array) -> Array:
    """Columns and rows a metre to the east, then a metre to the north: (4, points)."""
    ends = centres[:, None] + np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])
    places = geocentric(grid.to_map(ends.reshape(-1, 2)), grid.crs).reshape(-1, 4, 3)
    across, down = places[:, 0] - places[:, 1], places[:, 2] - places[:, 3]
    east, north = np.eye(3)[:2]
    with np.errstate(invalid="ignore", divide="ignore"):  # off the globe
        if grid.crs:
            middle, up = places.sum(axis=1), np.cross(across, down)
            up /= (np.linalg.norm(up, axis=1) * np.sign((up * middle).sum(axis=1)))[:, None]
            longitude = np.arctan2(middle[:, 1], middle[:, 0])
            east = np.column_stack([-np.sin(longitude), np.cos(longitude), 0 * longitude])
            north = np.cross(up, east)
        a, b, c, d = ((step * way).sum(axis=1) for step in (across, down) for way in (east, north))
        return np.array([d, -b, -c, a]) / (a * d - b * c)


class _Lattice:
    """A smooth function of pixel centres, interpolated between every `step`th pixel of a grid."""

    def __init__(
        self, function: Callable[[Array], Array], grid: Grid, window: Window, step: int
    ) -> None:
        rows, self._top, self._down = _nodes(window.row, window.bottom, grid.height, step)
        columns, left, across = _nodes(window.column, window.right, grid.width, step)
        centres = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2) + 0.5
        nodes = function(centres).reshape(-1, len(rows), len(columns))
        self._lines = nodes[..., left] + np.diff(nodes)[..., left] * across
        self._changes = np.diff(self._lines, axis=1)
        # How far each value moves along the edges of the cell that a pixel lies in.
        sideways, downward = np.abs(np.diff(nodes)), np.abs(np.diff(nodes, axis=1))
        edges = sideways[:, 1:], sideways[:, :-1], downward[..., 1:], downward[..., :-1]
        self._spans, self._left = np.max(edges, axis=(0, 1)), left

    def over(self, rows: slice) -> Array:
        """(values, rows, columns) for some rows of the window."""
        top = self._top[rows]
        return self._lines[:, top] + self._changes[:, top] * self._down[rows, None]

    def jumps(self, rows: slice, limit: float) -> Array:
        """Where the function is undefined nearby, or changes by more than `limit` between nodes."""
        return ~(self._spans <= limit)[self._top[rows]][:, self._left]


def _nodes(first: int, stop: int, size: int, step: int) -> tuple[Array, Array, Array]:
    """The nodes around a range of pixels, and for each pixel the node before and the way along."""
    nodes = np.minimum(np.arange(first // step, (stop - 1) // step + 2) * step, size - 1)
    places = np.arange(first, stop)
    before = places // step - first // step
    return nodes, before, (places - nodes[before]) / np.diff(nodes).clip(1)[before]


class _Interpolated(Feature):
    """A feature of another grid, interpolated bilinearly to that of `band`, and missing with it."""

    def __init__(self, feature: Feature, band: Feature) -> None:
        self.name, self.grid, self.inputs = feature.name, band.grid, (band,)
        self._feature = feature

    def _places(self, centres: Array) -> Array:
        return self._feature.grid.to_pixels(self.grid.to_map(centres), self.grid.crs).T - 0.5

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        own, whole = self._feature.grid, slice(None)
        lattice = _Lattice(self._places, self.grid, window, _WARP_STEP)
        places = lattice.over(whole)
        # Longitudes jump at the edge of a map of the world.
        if (torn := lattice.jumps(whole, 8 * _WARP_STEP)).any():
            places[:, torn] = self._places(np.argwhere(torn)[:, ::-1] + window[:2] + 0.5)
        known = inputs[0].valid & np.isfinite(places).all(axis=0)
        if not known.any():
            return Plane(np.zeros(window.shape), ~known)
        x, y = places[0][known].clip(0, own.width - 1), places[1][known].clip(0, own.height - 1)
        area = Window.around(y, x).grown(1)
        plane = self._feature.read(area)
        weights = plane.valid.ravel()
        values = np.where(weights, plane.values.ravel(), 0)
        found = np.empty(len(x), np.result_type(values, np.float64))
        for some, _ in strips(Window(0, 0, 1, len(x))):
            found[some] = _bilinear(values, weights, area, x[some], y[some])
        result = np.zeros(window.shape, found.dtype)
        result[known] = found
        missing = ~known | np.isnan(result)
        return Plane(result, missing if missing.any() else None)


def _bilinear(values: Array, valid: Array, area: Window, x: Array, y: Array) -> Array:
    """The weighted mean of those of the four pixels around each place that are valid, or NaN."""
    column, row = x.astype(np.intp), y.astype(np.intp)
    at, across, down = area.offsets(row, column), x - column, y - row
    total, weights = np.zeros(len(x), np.result_type(values, np.float64)), np.zeros(len(x))
    for below, share in enumerate((1 - down, down)):
        for right, part in enumerate((1 - across, across)):
            corner = at + (below * area.width + right)
            weight = share * part * valid.take(corner)
            total += values.take(corner) * weight
            weights += weight
    return total * (1 / np.where(weights > 0, weights, np.nan))
