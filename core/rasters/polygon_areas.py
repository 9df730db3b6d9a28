"""The ground area of polygons. GDAL has its own only from version 3.9."""

from collections.abc import Iterable, Iterator

import numpy as np
from osgeo import ogr

from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from ..runtime.spatial import crs_text, reference, reproject
from .rasterize import Shapes, single_parts

_STEP_METRES = 1000
_MOST_STEPS = 1000
_LEAST_ECCENTRICITY = 1e-9  # stands in for a sphere's 0, by which the formula would divide


def polygon_areas(shapes: Shapes, rows: Array, crs: str) -> Array:
    """Square metres on the ellipsoid that each row's polygons cover; square units without a CRS.

    NaN where a vertex has no place on the Earth.
    """
    step = np.inf
    if crs:
        system = reference(crs)
        radian = system.GetAngularUnits() * system.GetSemiMajor()
        step = _STEP_METRES / (radian if system.IsGeographic() else system.GetLinearUnits())
    rings, owners, signs = [], [], []
    with shapes.errors():
        for place, row in enumerate(rows.tolist()):
            checkpoint()
            for polygon in _dissolved(shapes.parts(row)):
                # Edges are straight in their own CRS, and curved in longitude and latitude.
                if crs:
                    west, east, south, north = polygon.GetEnvelope()
                    polygon.Segmentize(max(step, (east - west + north - south) / _MOST_STEPS))
                for number in range(polygon.GetGeometryCount()):
                    if points := polygon.GetGeometryRef(number).GetPoints():
                        rings.append(np.array(points))
                        owners.append(place)
                        signs.append(-1 if number else 1)
    if not rings:
        return np.zeros(len(rows))
    return np.bincount(owners, _ring_areas(rings, crs) * signs, len(rows))


def _dissolved(parts: Iterable[ogr.Geometry]) -> Iterator[ogr.Geometry]:
    """Polygons that do not overlap."""
    polygons = []
    for part in parts:
        part.CloseRings()  # GEOS cannot repair a polygon with an open ring
        polygons += [own for own in single_parts(part.MakeValid()) if own.GetDimension() == 2]
    if len(polygons) < 2:
        return iter(polygons)
    together = ogr.Geometry(ogr.wkbMultiPolygon)
    for polygon in polygons:
        together.AddGeometry(polygon)
    return single_parts(together.UnionCascaded())


def _ring_areas(rings: list[Array], crs: str) -> Array:
    """By the trapezoid rule, on the cylindrical equal-area projection of the ellipsoid."""
    xy, sizes = np.vstack(rings), np.array([len(ring) for ring in rings])
    starts = np.cumsum(sizes) - sizes
    (x, y), pole = xy.T, 0.0
    steps = np.diff(x, prepend=0)
    if crs:
        system = reference(crs)
        geographic = system.CloneGeogCS()
        x, y = reproject(xy, crs, crs_text(geographic)).T * geographic.GetAngularUnits()
        steps = np.diff(x, prepend=0)
        steps -= 2 * np.pi * np.round(steps / (2 * np.pi))
        axes = system.GetSemiMajor(), system.GetSemiMinor()
        y, pole = _area_to_equator(np.sin(y), *axes), float(_area_to_equator(np.ones(1), *axes)[0])
    heights = (y + np.roll(y, 1)) / 2
    steps[starts] = heights[starts] = 0
    areas, turn = np.abs(np.add.reduceat([steps * heights, steps], starts, axis=1))
    # A ring that goes round the Earth encloses the nearer pole.
    return np.asarray(np.abs(areas - np.where(turn > np.pi, turn * pole, 0)))


def _area_to_equator(sines: Array, major: float, minor: float) -> Array:
    """For a radian of longitude, from the latitudes with these sines."""
    e = max(np.sqrt(1 - (minor / major) ** 2), _LEAST_ECCENTRICITY)
    return np.asarray(minor**2 / 2 * (sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e))
