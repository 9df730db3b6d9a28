"""Opening a raster: its name, its files and whether it is whole. Call these under `gdal_errors`."""

from __future__ import annotations

import os
import re
from pathlib import PurePath

import numpy as np
from osgeo import gdal

from ..runtime.errors import LandlearnError, listing
from ..runtime.limits import MAX_FEATURES


def location_of(path: str) -> tuple[str, ...]:
    """The folders and the stem of a path. A subdataset is a stem inside its file."""
    if inside := re.fullmatch(r'\w{2,}:"(.+)":(.+)|\w{2,}:(.+):([^:]+)', path):
        file, part = (group for group in inside.groups() if group)
        return *location_of(file), part.strip("/").replace("/", "_")
    whole = PurePath(os.path.abspath(path))
    return *whole.parent.parts[1:], whole.stem


def require_usable(dataset: gdal.Dataset, name: str) -> None:
    """Refuse a raster with no bands, too many, or pixels that cannot be placed."""
    if not dataset.RasterCount:
        parts = listing((part for part, _ in dataset.GetSubDatasets()), 5)
        raise LandlearnError(f"'{name}' has no bands of its own. Give one of: {parts}.")
    if dataset.RasterCount > MAX_FEATURES:
        raise LandlearnError(
            f"'{name}' has {dataset.RasterCount:,} bands; the limit is {MAX_FEATURES:,}. "
            "Export only the bands that you need."
        )
    _, a, b, _, c, d = transform = dataset.GetGeoTransform()
    if not (np.isfinite(transform).all() and a * d - b * c):
        raise LandlearnError(
            f"The georeferencing of '{name}' gives its pixels no size or no place. Set its extent "
            "again, or run it through the Georeferencer."
        )


def require_whole(dataset: gdal.Dataset, name: str) -> None:
    """Refuse a raw file that is cut short, whose lost part GDAL may read as zeros."""
    if dataset.GetDriver().ShortName not in ("ENVI", "EHdr"):
        return
    header, band = dataset.GetMetadata("ENVI") or {}, dataset.GetRasterBand(1)
    status = gdal.VSIStatL(dataset.GetFileList()[0])
    if status is None or header.get("file_compression", "0") != "0":
        return
    bits = band.GetMetadataItem("NBITS", "IMAGE_STRUCTURE") or gdal.GetDataTypeSize(band.DataType)
    offset = header.get("header_offset", "")
    needed = band.XSize * band.YSize * dataset.RasterCount * int(bits) // 8
    needed += int(offset) if offset.isdecimal() else 0
    if status.size < needed:
        raise LandlearnError(
            f"The raster '{name}' cannot be read: it has {status.size:,} of the {needed:,} bytes "
            "that its header promises. Copy or download it again."
        )
