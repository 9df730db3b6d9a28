"""Files that are shorter than their headers say, in formats whose lost part GDAL reads as zeros."""

from __future__ import annotations

import math
from collections.abc import Callable

from osgeo import gdal

from ..runtime.errors import LandlearnError

_PCIDSK_BLOCK = 512
_NETCDF_VALUE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8}


def require_whole(dataset: gdal.Dataset, name: str) -> None:
    """Refuse a raster that is cut short. Call it under `gdal_errors`."""
    promised = _PROMISED_BYTES.get(dataset.GetDriver().ShortName)
    if promised and dataset.RasterCount and (files := dataset.GetFileList()):
        require_size(files[0], promised(dataset, files[0]), name)


def require_size(path: str, needed: int, name: str) -> None:
    """Refuse a file of fewer bytes than are needed."""
    status = gdal.VSIStatL(path)
    if status is not None and status.size < needed:
        raise LandlearnError(
            f"The raster '{name}' cannot be read: it has {status.size:,} of the {needed:,} bytes "
            "that its header promises. Copy or download it again."
        )


def read_bytes(path: str, start: int, count: int) -> bytes:
    """Part of a file on any of GDAL's file systems."""
    file = gdal.VSIFOpenL(path, "rb")
    if file is None:
        return b""
    try:
        gdal.VSIFSeekL(file, start, 0)
        return bytes(gdal.VSIFReadL(1, count, file) or b"")
    finally:
        gdal.VSIFCloseL(file)


def _raw(dataset: gdal.Dataset, path: str) -> int:
    header, band = dataset.GetMetadata("ENVI") or {}, dataset.GetRasterBand(1)
    if header.get("file_compression", "0") != "0":
        return 0
    bits = band.GetMetadataItem("NBITS", "IMAGE_STRUCTURE") or gdal.GetDataTypeSize(band.DataType)
    offset = header.get("header_offset", "")
    pixels = int(band.XSize * band.YSize * dataset.RasterCount)
    return pixels * int(bits) // 8 + (int(offset) if offset.isdecimal() else 0)


def _pcidsk(dataset: gdal.Dataset, path: str) -> int:
    """The end of the image and of the segments. That of tiles has room that is not yet written."""

    def number(field: bytes) -> int:
        return int(field) if field.strip().isdigit() else 0

    header = read_bytes(path, 0, _PCIDSK_BLOCK)
    start, count = max(number(header[440:456]) - 1, 0), number(header[456:464])
    table = read_bytes(path, start * _PCIDSK_BLOCK, count * _PCIDSK_BLOCK)
    ends = [number(header[304:320]) + number(header[320:336])]
    for entry in (table[at : at + 32] for at in range(0, len(table), 32)):
        if entry[:1] in (b"A", b"L"):
            is_tiles = entry[4:12] in (b"SysBData", b"TileData")
            ends.append(number(entry[12:23]) + (0 if is_tiles else number(entry[23:32])))
    return (max(ends) - 1) * _PCIDSK_BLOCK


def _sqlite(dataset: gdal.Dataset, path: str) -> int:
    """SQLite misses the loss of part of its last page."""
    header = read_bytes(path, 0, 100)
    is_current = header[24:28] == header[92:96] and gdal.VSIStatL(f"{path}-wal") is None
    if not (header.startswith(b"SQLite") and is_current):
        return 0
    page = int.from_bytes(header[16:18])
    return (65536 if page == 1 else page) * int.from_bytes(header[28:32])


def _netcdf(dataset: gdal.Dataset, path: str) -> int:
    """The end of the last variable of a classic file. The library checks netCDF-4 itself."""
    if read_bytes(path, 0, 4) not in (b"CDF\x01", b"CDF\x02"):
        return 0
    header, at = read_bytes(path, 0, 1 << 20), 4

    def take(size: int = 4) -> int:
        nonlocal at
        at += size
        return int.from_bytes(header[at - size : at])

    def skip(size: int) -> None:
        nonlocal at
        at += size + -size % 4

    def entries() -> range:
        skip(4)
        return range(take())

    def skip_attributes() -> None:
        for _ in entries():
            skip(take())
            skip(_NETCDF_VALUE_BYTES.get(take(), 0) * take())

    records, lengths = take(), []
    for _ in entries():
        skip(take())
        lengths.append(take())
    skip_attributes()
    ends, record_ends, record_bytes = [0], [], 0
    for _ in entries():
        skip(take())
        shape = [lengths[take()] for _ in range(take())]
        skip_attributes()
        size = _NETCDF_VALUE_BYTES.get(take(), 0) * math.prod(filter(None, shape))
        skip(4)
        end = take(4 * header[3]) + size
        if all(shape):
            ends.append(end)
        else:
            record_ends.append(end)
            record_bytes += size
    if 0 < records < 0xFFFFFFFF:
        ends += [end + (records - 1) * record_bytes for end in record_ends]
    return max(ends)


_PROMISED_BYTES: dict[str, Callable[[gdal.Dataset, str], int]] = {
    "ENVI": _raw,
    "EHdr": _raw,
    "PCIDSK": _pcidsk,
    "GPKG": _sqlite,
    "netCDF": _netcdf,
}
