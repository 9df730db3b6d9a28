"""Where the rows of a table lie: geometries from its fields, and a CRS that it lacks."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
from osgeo import ogr

from ..rasters.grid import Grid, lattice
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.spatial import crs_text, gdal_errors, reference, reproject
from ..runtime.text import folded
from . import cells
from .table import Table, point_geometries

_WGS84 = "EPSG:4326"
# Names without their punctuation and unit. Of several pairs in one table, the first that
# lies on the rasters is used: x and y may be in any CRS, or be places within a plot.
_MAP_AXES = (
    ("x", "y"),
    *((f"{word}x", f"{word}y") for word in ("point", "coord", "utm")),
    *((f"x{word}", f"y{word}") for word in ("coord", "coordinate", "utm")),
)
_DEGREE_AXES = (
    *((name, "lat") for name in ("lon", "long", "lng")),
    *((f"{word}longitude", f"{word}latitude") for word in ("", "decimal", "gps")),
    ("gpslon", "gpslat"),
)
_AXES = (*_MAP_AXES, *_DEGREE_AXES, ("easting", "northing"), ("east", "north"))
_GEOMETRIES = ("wkt", "wktgeom", "geometry", "geom", "thegeom", "geo")
_DECORATION = re.compile(r"[(\[].*|[\W_](dd|deg|m|wgs84)$|[\W_]")


def placed(table: Table, grid: Grid, job: Job) -> Table:
    """The table with the geometries that its fields give, and in a CRS that fits its coordinates.

    A layer without a CRS shares that of the grid, unless it lies on the grid only as degrees.
    """
    if not any(table.geometries or ()):
        table = _with_geometries(table, grid, job)
    if not any(table.geometries or ()):
        return table
    if table.crs and grid.crs:
        return _in_degrees_or_not(table, grid, job) if _is_geographic(table.crs) else table
    if grid.crs:
        bounds = table.bounds()
        if (
            not _meets(bounds, grid, grid.crs)
            and _are_degrees(bounds)
            and _meets(bounds, grid, _WGS84)
        ):
            job.warn(
                f"'{table.name}' has no CRS, and lies on the rasters only as longitude and "
                "latitude, so it is taken to be in WGS 84. Set its CRS if that is wrong."
            )
            return replace(table, crs=crs_text(reference(_WGS84)))
    if table.crs or grid.crs:
        unplaced = "the rasters have" if table.crs else f"'{table.name}' has"
        job.warn(f"As {unplaced} no CRS, features and rasters are taken to share one.")
    return table


def _in_degrees_or_not(table: Table, grid: Grid, job: Job) -> Table:
    """GeoJSON that names no CRS is in degrees by its standard, but is often written in metres."""
    if _are_degrees(table.take(np.arange(0, len(table), len(table) // 200 + 1)).bounds()):
        return table
    problem = f"The coordinates of '{table.name}' cannot be degrees, as its CRS or format implies"
    if not _meets(table.bounds(), grid, grid.crs):
        raise LandlearnError(
            f"{problem}, and lie outside the rasters in their CRS too. Set the layer's CRS, and "
            "check that longitude comes before latitude."
        )
    job.warn(
        f"{problem}, so they are taken in the CRS of the rasters. Set its CRS if that is wrong."
    )
    return replace(table, crs=grid.crs)


def _is_geographic(crs: str) -> bool:
    return bool(reference(crs).IsGeographic())


def _are_degrees(bounds: Array) -> bool:
    """Whether most features could be in degrees. One mistyped point does not decide it."""
    sizes = np.abs(bounds[np.isfinite(bounds).all(axis=(1, 2))]).min(axis=2)
    return bool(2 * (sizes > (360, 90)).any(axis=1).sum() <= len(sizes))


def _meets(bounds: Array, grid: Grid, crs: str) -> bool:
    """Whether any of the (rows, axes, 2) bounds, taken in this CRS, meets the grid."""
    bounds = bounds[np.isfinite(bounds).all(axis=(1, 2))]
    area = reproject(grid.to_map(lattice(grid.window.box)), grid.crs, crs)[:, None]
    covers = (bounds[:, :, 0] <= np.fmax.reduce(area)) & (bounds[:, :, 1] >= np.fmin.reduce(area))
    return bool(covers.all(axis=1).any() or (grid.locate(bounds.mean(axis=2), crs) >= 0).any())


def _by_plain_name(table: Table) -> dict[str, str]:
    return {_DECORATION.sub("", folded(name)): name for name in reversed([*table.columns])}


def _axis_pairs(fields: dict[str, str]) -> list[tuple[str, str, str]]:
    """The fields of each pair of coordinates, and the CRS that their names imply."""
    return [
        (fields[x], fields[y], _WGS84 if (x, y) in _DEGREE_AXES else "")
        for x, y in _AXES
        if x in fields and y in fields
    ]


def coordinate_fields(table: Table) -> list[str]:
    """The fields of every pair that is named like coordinates."""
    return [name for pair in _axis_pairs(_by_plain_name(table)) for name in pair[:2]]


def known_positions(table: Table, job: Job) -> tuple[Array, str]:
    """Where the rows lie (rows, 2), NaN if nothing says, and the CRS, without rasters to ask.

    Fields that only look like coordinates are passed over, since nobody has asked for them.
    """
    if any(table.geometries or ()):
        return table.positions(), table.crs
    fields = _by_plain_name(table)
    for name in (fields[each] for each in _GEOMETRIES if each in fields):
        with suppress(LandlearnError):
            if (shapes := _parsed(table, name, job)) is not None:
                return replace(table, geometries=shapes).positions(), ""
    # Beside other coordinates, x and y may be places within a plot.
    for across, up, crs in sorted(_axis_pairs(fields), key=lambda pair: pair[0] == fields.get("x")):
        with suppress(LandlearnError):
            xy = np.column_stack([table.numbers(across), table.numbers(up)])
            if 2 * np.isfinite(xy).all(axis=1).sum() > len(xy):
                return xy, crs
    return np.full((len(table), 2), np.nan), ""


def _with_geometries(table: Table, grid: Grid, job: Job) -> Table:
    fields = _by_plain_name(table)
    for name in (fields[each] for each in _GEOMETRIES if each in fields):
        if (shapes := _parsed(table, name, job)) is not None:
            job.info(f"Geometries of '{table.name}': the field {name}.")
            return replace(table, geometries=shapes, crs="")
    if not (pairs := _axis_pairs(fields)):
        return table

    def coordinates(across: str, up: str) -> Array:
        return np.column_stack([table.stored_numbers(across), table.stored_numbers(up)])

    fitting = (p for p in pairs if (grid.locate(coordinates(*p[:2]), p[2]) >= 0).any())
    across, up, crs = next(fitting, pairs[0]) if len(pairs) > 1 else pairs[0]
    job.info(f"Coordinates of '{table.name}': the fields {across} and {up}{crs and f', in {crs}'}.")
    xy = coordinates(across, up)
    points = zip(point_geometries(xy), np.isfinite(xy).all(axis=1), strict=True)
    geometries = [wkb if is_known else None for wkb, is_known in points]
    return replace(table, geometries=geometries, crs=crs and crs_text(reference(crs)))


def _parsed(table: Table, name: str, job: Job) -> list[bytes | None] | None:
    """WKB for a column of WKT, or of GeoJSON as Earth Engine exports it. None if it holds other."""
    column = table.columns[name]
    if not any(isinstance(cell, str) and re.match(r"[a-zA-Z ]+\(|\{", cell) for cell in column):
        return None
    shapes: list[bytes | None] = [None] * len(table)
    for row, cell in enumerate(column):
        job.check()
        if not cells.is_blank(column[row : row + 1]):
            problem = (
                f"The field '{name}' of '{table.name}' is no geometry in {table.row_name(row)}"
            )
            with gdal_errors(problem, "Correct that cell."):
                parse = ogr.CreateGeometryFromJson if cell[0] == "{" else ogr.CreateGeometryFromWkt
                shape = parse(cell)
                shapes[row] = None if shape.IsEmpty() else bytes(shape.ExportToIsoWkb(ogr.wkbNDR))
    return shapes if any(shapes) else None
