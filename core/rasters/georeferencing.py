"""Where the pixels of an open raster lie. Call these under `gdal_errors`."""

from __future__ import annotations

import re

import numpy as np
from osgeo import gdal

from ..runtime.spatial import crs_text, gdal_text, reference
from .grid import UNPLACED, Grid

_DOMAIN = "LANDLEARN"
# The spellings that the CF conventions allow.
_DEGREES = re.compile(r"degrees?_?(e|n)(?:ast|orth)?", re.IGNORECASE)


def on_grid(dataset: gdal.Dataset, *, is_lent: bool = True) -> gdal.Dataset:
    """The dataset itself or, if only control points or the like place it, a warped view of it.

    One that `is_lent` is copied first: if its owner closed it under the view, GDAL would crash.
    """
    if not dataset.RasterCount or dataset.GetGeoTransform(can_return_null=True) is not None:
        return dataset
    # Without these, GDAL takes near infrared that is tagged as alpha for transparency, and a
    # band's nodata for a value wherever another band has one.
    options = ["-of", "VRT", "-et", "0", "-dstalpha", "-nosrcalpha", "-wo", "UNIFIED_SRC_NODATA=NO"]
    if dataset.GetGCPCount():
        placed_by = "control points"
    elif rpc := dataset.GetMetadata("RPC"):
        height = float(rpc.get("HEIGHT_OFF", "0").split()[0])
        placed_by = f"RPCs, for flat ground at a height of {height:g} m"
        options += ["-rpc", "-to", f"RPC_HEIGHT={height}"]
    elif dataset.GetMetadata("GEOLOCATION"):
        placed_by = "arrays of coordinates"
    else:
        return dataset
    count = dataset.RasterCount
    own = gdal.GetDriverByName("MEM").CreateCopy("", dataset) if is_lent else dataset
    warped = gdal.Warp("", own, options=[*options, "-tr", *map(str, _pixel_size(dataset))])
    view = gdal.Translate(
        "", warped, format="VRT", bandList=range(1, count + 1), maskBand=count + 1
    )
    for number in range(1, count + 1):
        _copy_meaning(dataset.GetRasterBand(number), view.GetRasterBand(number))
    view.SetMetadata(dataset.GetMetadata("ENVI") or {}, "ENVI")
    view.SetMetadata({"PLACED_BY": placed_by, "SOURCE": dataset.GetDescription()}, _DOMAIN)
    return view


def _pixel_size(dataset: gdal.Dataset) -> tuple[float, float]:
    """That of the middle pixel. GDAL would choose a square, which in degrees drops rows."""
    transformer = gdal.Transformer(dataset, None, [])
    column, row = dataset.RasterXSize / 2, dataset.RasterYSize / 2
    corners = [(column, row), (column + 1, row), (column, row + 1)]
    points = np.array(transformer.TransformPoints(0, corners)[0])[:, :2]
    width, height = np.hypot(*(points[1:] - points[0])).tolist()
    return width, height


def _copy_meaning(band: gdal.Band, copy: gdal.Band) -> None:
    """What a warp may drop: the band's name, its scale and its classes."""
    copy.SetDescription(gdal_text(band.GetDescription()))
    copy.SetScale(band.GetScale() or 1.0)
    copy.SetOffset(band.GetOffset() or 0.0)
    copy.SetColorInterpretation(band.GetColorInterpretation())
    if names := band.GetCategoryNames():
        copy.SetCategoryNames([*map(gdal_text, names)])
    if (table := band.GetDefaultRAT()) is not None:
        copy.SetDefaultRAT(table)


def warped_from(dataset: gdal.Dataset) -> str | None:
    """The path of the raster that `on_grid` made this view of."""
    return dataset.GetMetadataItem("SOURCE", _DOMAIN) or None


def grid_of(dataset: gdal.Dataset, crs: str) -> Grid:
    """The dataset's grid. `crs` overrides its own."""
    crs = crs or ("EPSG:4326" if _is_in_unnamed_degrees(dataset) else "")
    system = reference(crs) if crs else dataset.GetSpatialRef()
    transform = dataset.GetGeoTransform(can_return_null=True) or UNPLACED
    return Grid(dataset.RasterXSize, dataset.RasterYSize, transform, crs_text(system))


def assumptions(dataset: gdal.Dataset, name: str, crs: str) -> list[str]:
    """What the log should say about how the raster was placed."""
    if placed_by := dataset.GetMetadataItem("PLACED_BY", _DOMAIN):
        return [f"'{name}' is warped to a grid as it is read. It is placed by {placed_by}."]
    if not crs and _is_in_unnamed_degrees(dataset):
        return [f"'{name}' has axes in degrees and names no CRS, so WGS 84 is assumed."]
    return []


def _is_in_unnamed_degrees(dataset: gdal.Dataset) -> bool:
    """Whether the axes are degrees east and north, and not just some other variables."""
    transform = dataset.GetGeoTransform(can_return_null=True)
    if transform is None or crs_text(dataset.GetSpatialRef()):
        return False
    units = (text for key, text in (dataset.GetMetadata() or {}).items() if key.endswith("#units"))
    directions = {found[1].lower() for found in map(_DEGREES.fullmatch, units) if found}
    x, y = gdal.ApplyGeoTransform(transform, dataset.RasterXSize / 2, dataset.RasterYSize / 2)
    is_on_earth = abs(x) <= 360 and abs(y) <= 90
    return len(directions) == 2 and is_on_earth and not dataset.GetMetadata("GEOLOCATION")
