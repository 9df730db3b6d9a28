"""Calling GDAL safely inside QGIS, and moving coordinates between reference systems."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
from osgeo import gdal, ogr, osr

from .arrays import Array
from .errors import LandlearnError, without_credentials
from .versions import require_supported

require_supported(gdal)


@contextmanager
def gdal_errors(problem: str, remedy: str = "") -> Iterator[None]:
    """Turn GDAL's failures on this thread into a `LandlearnError` that starts with `problem`.

    `gdal.UseExceptions()` would change how all of QGIS and its other plugins behave.
    """
    # GDAL 3.8 raises an earlier error again from calls to `osr`, and on leaving `ExceptionMgr`.
    gdal.ErrorReset()
    try:
        with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
            try:
                yield
            finally:
                gdal.ErrorReset()
    except RuntimeError as error:
        cause = str(error).splitlines()[0].rstrip(". ") if str(error) else "no reason given"
        message = f"{problem}: {cause}. {remedy}".strip()
        safe = without_credentials(message)
        # A traceback prints GDAL's own error too.
        raise LandlearnError(safe) from (error if safe == message else None)


def gdal_text(text: str | bytes) -> str:
    """Text from a raster's header. What is not UTF-8 shows as escapes, so names stay distinct."""
    raw = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    return raw.decode(errors="backslashreplace")


def reference(crs: str) -> osr.SpatialReference:
    """The reference system for WKT or a code such as EPSG:4326, with x before y."""
    with gdal_errors(f"'{crs[:60]}' is not a coordinate reference system"):
        system = osr.SpatialReference()
        system.SetFromUserInput(crs)
        system.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return system


def crs_text(system: osr.SpatialReference | None) -> str:
    """WKT for a system that is tied to the Earth; empty for none, a local or an undefined one."""
    if system is None or system.IsLocal() or (system.GetName() or "").startswith("Undefined"):
        return ""
    return str(system.ExportToWkt(["FORMAT=WKT2_2018"]))


@lru_cache(maxsize=64)
def same_crs(first: str, second: str) -> bool:
    """Whether coordinates carry over unchanged. Without a CRS they do, as on QGIS's canvas."""
    if not first or not second or first == second:
        return True
    return bool(reference(first).IsSame(reference(second)))


def transformation(source: str, target: str) -> osr.CoordinateTransformation:
    """A transformation for use on one thread."""
    with gdal_errors("Coordinates cannot be transformed", "Check the CRS of each layer."):
        return osr.CoordinateTransformation(reference(source), reference(target))


def reproject(xy: Array, source: str, target: str) -> Array:
    """Move (points, 2) coordinates; those with no place in the target become NaN."""
    if same_crs(source, target) or not len(xy):
        return xy
    transform = transformation(source, target)
    with osr.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        moved = np.array(transform.TransformPoints(xy.tolist()))[:, :2]
    gdal.ErrorReset()  # of those points, and not of whatever is called next
    return np.where(np.isfinite(moved), moved, np.nan)


def geocentric(xy: Array, crs: str) -> Array:
    """Positions (points, 3) in metres from the Earth's centre; flat map units without a CRS."""
    if not crs:
        return np.column_stack([xy, np.zeros(len(xy))])
    system = reference(crs)
    geographic = system.CloneGeogCS()
    lon, lat = reproject(xy, crs, crs_text(geographic)).T * geographic.GetAngularUnits()
    major, minor = system.GetSemiMajor(), system.GetSemiMinor()
    normal = major**2 / np.hypot(major * np.cos(lat), minor * np.sin(lat))
    ring = normal * np.cos(lat)
    height = normal * (minor / major) ** 2 * np.sin(lat)
    return np.column_stack([ring * np.cos(lon), ring * np.sin(lon), height])
