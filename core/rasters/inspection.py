"""What a raster's header gets wrong or leaves unsaid. Call these under `gdal_errors`."""

from __future__ import annotations

import numpy as np
from osgeo import gdal

from ..errors import LandlearnError, listing
from ..limits import MAX_FEATURES
from .grid import Window

_OPAQUE = (255, 32767, 65535)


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


def is_true_alpha(dataset: gdal.Dataset, number: int) -> bool:
    """Tell transparency from a near-infrared band that was merely tagged as alpha."""
    band = dataset.GetRasterBand(number)
    if band.GetColorInterpretation() != gdal.GCI_AlphaBand:
        return False
    strips = Window(0, 0, band.XSize, band.YSize).tiles(band.XSize, 64)
    shown = opaque = 0
    for strip in sorted(strips, key=lambda strip: abs(strip.row - band.YSize // 2)):
        values = band.ReadAsArray(*strip)
        shown += int(np.count_nonzero(values))
        opaque += int(np.isin(values, _OPAQUE).sum())
        if shown > 10_000:
            break
    return bool(2 * opaque >= shown)
