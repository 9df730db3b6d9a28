"""Where the pixels of an open raster lie. Call these under `gdal_errors`."""

from __future__ import annotations

from osgeo import gdal

from ..runtime.spatial import crs_text, reference
from .grid import Grid

_DOMAIN = "LANDLEARN"


def on_grid(dataset: gdal.Dataset) -> gdal.Dataset:
    """The dataset itself or, if only control points or RPCs place it, a warped view of it."""
    is_placed = dataset.GetGeoTransform(can_return_null=True) is not None
    if is_placed or not dataset.RasterCount:
        return dataset
    if not (dataset.GetGCPCount() or dataset.GetMetadata("RPC")):
        return dataset
    warped = gdal.Warp("", dataset, format="VRT", dstAlpha=True, errorThreshold=0)
    warped.SetMetadataItem(
        "PLACED_BY", "control points" if dataset.GetGCPCount() else "RPCs", _DOMAIN
    )
    return warped


def grid_of(dataset: gdal.Dataset, crs: str) -> Grid:
    """The dataset's grid. `crs` overrides its own."""
    system = reference(crs) if crs else dataset.GetSpatialRef()
    # QGIS draws an image with no georeferencing below the x axis.
    transform = dataset.GetGeoTransform(can_return_null=True) or (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)
    return Grid(dataset.RasterXSize, dataset.RasterYSize, transform, crs_text(system))


def assumptions(dataset: gdal.Dataset, name: str, crs: str) -> list[str]:
    """What the log should say about how the raster was placed."""
    if placed_by := dataset.GetMetadataItem("PLACED_BY", _DOMAIN):
        return [f"'{name}' is placed by {placed_by}, so it is warped to a grid as it is read."]
    return []
