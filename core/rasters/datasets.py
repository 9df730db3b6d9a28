"""Opening a raster: its name, its files and whether it is whole."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import Any

import numpy as np
from osgeo import gdal

from ..runtime.credentials import without_credentials
from ..runtime.errors import LandlearnError, listing
from ..runtime.limits import MAX_FEATURES
from ..runtime.spatial import gdal_errors
from .georeferencing import on_grid

_SUBDATASET = re.compile(r'\w{2,}:"(.+)":(.+)|\w{2,}:(?!//)(.+):([^:]+)')
_ARCHIVE = re.compile(r"(?:/vsi(?:zip|tar|gzip|7z|rar)/\{?)+")
_VECTORS_OF_SEVERAL_FILES = ["OGR_VRT", "ESRI Shapefile", "MapInfo File", "OpenFileGDB"]
_SOURCE_ELEMENTS = ("sourcefilename", "sourcedataset", "srcdatasource")


@contextmanager
def read_errors(name: str) -> Iterator[None]:
    """Explain GDAL's failure to read a raster, without the credentials that GDAL quotes."""
    remedy = "Check that the file is there and whole, or export it as a GeoTIFF."
    try:
        with gdal_errors(f"The raster '{name}' cannot be read", remedy):
            yield
    except LandlearnError as error:
        if (message := without_credentials(str(error))) == str(error):
            raise
        raise LandlearnError(message) from None


def open_raster(path: str, options: Sequence[str] = ()) -> gdal.Dataset:
    """The raster, on a grid. Call it under `read_errors`."""
    flags = gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR
    return on_grid(gdal.OpenEx(path, flags, open_options=[*options]))


def identify(path: str, name: str) -> tuple[tuple[str, ...], str]:
    """The location of a raster, and what messages call it: `name`, or else its stem."""
    name = without_credentials(name)
    location = location_of(path) if path else (name or "raster",)
    return location, name or location[-1]


def location_of(path: str) -> tuple[str, ...]:
    """The folders and the stem of a path. A subdataset is a stem inside its file."""
    if inside := _SUBDATASET.fullmatch(path):
        file, part = (group for group in inside.groups() if group)
        return *location_of(file), part.strip("/").replace("/", "_")
    whole = PurePath(os.path.abspath(without_credentials(path)))
    return *whole.parent.parts[1:], whole.stem


def checked_files(dataset: gdal.Dataset, name: str, *, is_lent: bool) -> list[str]:
    """The files that a raster is read from, unless it is unusable or one of them is cut short.

    A dataset that the caller has lent may hold pixels that are not on the disk yet.
    """
    require_usable(dataset, name)
    if not is_lent:
        require_whole(dataset, name)
    files = _own_files(dataset)
    for path, behind in _behind(dataset, set()):
        files += _local_files(path)
        if behind is not None:
            files += _own_files(behind)
            if behind.RasterCount:
                require_whole(behind, os.path.basename(without_credentials(path)))
    return list(dict.fromkeys(files))


def dependencies(path: str) -> list[str]:
    """The files on disk that a raster or vector source is read from, through any chain of VRTs.

    What cannot be opened is listed too, and left to whatever reads it to refuse.
    """
    with gdal_errors(f"'{without_credentials(path)}' cannot be read"):
        files = _local_files(path)
        if (dataset := _try_open(path)) is not None:
            files += _own_files(dataset)
            for source, behind in _behind(dataset, set()):
                files += _local_files(source) + ([] if behind is None else _own_files(behind))
    return list(dict.fromkeys(files))


def _behind(dataset: gdal.Dataset, seen: set[str]) -> Iterator[tuple[str, gdal.Dataset | None]]:
    """Every source behind a dataset, once, and opened if it can be."""
    for path in _sources(dataset):
        if (key := os.path.realpath(path)) not in seen:
            seen.add(key)
            source = _try_open(path)
            yield path, source
            if source is not None:
                yield from _behind(source, seen)


def _try_open(path: str) -> gdal.Dataset | None:
    """None also for a server, which is slow to open, and for a vector format of one file."""
    if _local_files(path) or "/vsimem/" in path or path.lstrip().startswith("<"):
        for kind, drivers in (gdal.OF_RASTER, []), (gdal.OF_VECTOR, _VECTORS_OF_SEVERAL_FILES):
            with suppress(RuntimeError), gdal.quiet_errors():
                if (dataset := gdal.OpenEx(path, kind, allowed_drivers=drivers)) is not None:
                    return dataset
    return None


def _sources(dataset: gdal.Dataset) -> list[str]:
    """What a VRT names. GDAL's own list lacks masks, subdatasets and the layers of a union."""
    driver, path = dataset.GetDriver().ShortName, dataset.GetDescription()
    if driver == "VRT":
        text = (dataset.GetMetadata("xml:VRT") or [""])[0]
    elif driver == "OGR_VRT":
        text = path if path.lstrip().startswith("<") else _text_of(path)
    else:
        return []
    folder = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path)
    return list(_named_in(gdal.ParseXMLString(text), folder)) if text else []


def _text_of(path: str) -> str:
    file = gdal.VSIFOpenL(path, "rb")
    try:
        return bytes(gdal.VSIFReadL(1, gdal.VSIStatL(path).size, file)).decode(errors="replace")
    finally:
        gdal.VSIFCloseL(file)


def _named_in(node: list[Any], folder: str) -> Iterator[str]:
    """The sources under a node of GDAL's XML tree, which is [type, name, *children]."""
    _, tag, *children = node
    if tag.lower() not in _SOURCE_ELEMENTS:
        for child in children:
            yield from _named_in(child, folder)
        return
    flags = {c[1].lower(): c[2][1] for c in children if c[0] == gdal.CXT_Attribute and c[2:]}
    is_relative = flags.get("relativetovrt", "0").lower() not in ("0", "no", "false", "off")
    for name in (child[1] for child in children if child[0] == gdal.CXT_Text):
        start, stop = _file_span(name)
        file = os.path.join(folder, name[start:stop]) if is_relative else name[start:stop]
        yield name[:start] + file + name[stop:]


def _file_span(name: str) -> tuple[int, int]:
    """Where the file stands in a name such as `NETCDF:"rain.nc":rain` or `CSV:points.txt`."""
    if inside := _SUBDATASET.fullmatch(name):
        return inside.span(1 if inside[1] else 3)
    inside = re.fullmatch(r"vrt://([^?]+).*|\w{2,}:(?!//)(.+)", name)
    return inside.span(1 if inside[1] else 2) if inside else (0, len(name))


def _own_files(dataset: gdal.Dataset) -> list[str]:
    if dataset.GetDriver().ShortName == "OGR_VRT":
        return []  # GDAL would open every layer's source to list them
    return [file for path in dataset.GetFileList() or [] for file in _local_files(path)]


def _local_files(name: str) -> list[str]:
    """The file, folder or archive on disk that holds this source, if there is one."""
    if os.path.exists(name):
        return [name]
    path = name[slice(*_file_span(name))]
    if archive := _ARCHIVE.match(path):
        inner = PurePath(path[archive.end() :].replace("}", ""))
        return [str(part) for part in (inner, *inner.parents) if os.path.isfile(part)]
    return [path] if os.path.exists(path) else []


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
