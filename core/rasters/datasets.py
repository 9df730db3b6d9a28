"""Opening a raster: its name, its files and whether it is whole."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import numpy as np
from osgeo import gdal

from ..runtime.errors import LandlearnError, listing, without_credentials
from ..runtime.limits import MAX_FEATURES
from ..runtime.outputs import PathLike
from ..runtime.spatial import gdal_errors, gdal_text
from .georeferencing import on_grid, warped_from
from .truncation import read_bytes, require_size, require_whole

_SUBDATASET = re.compile(r'\w{2,}:"(.+)":(.+)|\w{2,}:(?!//)(.+):([^:]+)')
_ARCHIVE = re.compile(r"(?:/vsi(?:zip|tar|gzip|7z|rar)/\{?)+")
_VECTORS_OF_SEVERAL_FILES = ["OGR_VRT", "ESRI Shapefile", "MapInfo File", "OpenFileGDB"]
_CURL_OPTIONS = re.compile(r'/vsicurl\w*\?(?:[^"}]*&)?url=([^&"}]*)[^"}]*')
_QUERY = re.compile(
    r'((?:://|^/vsi(?!mem|zip|tar))[^?"}]*)\?(?:[^"}]*\.zip(/[^"}?&=]+)(?![^"}])|[^"}]*)'
)
_SOURCE_ELEMENTS = ("sourcefilename", "sourcedataset", "srcdatasource")

type _Node = list[Any]
"""Of GDAL's XML tree: its type, its name or text, and its children."""


def read_errors(name: str) -> AbstractContextManager[None]:
    """Explain GDAL's failure to read a raster."""
    remedy = "Check that the file is there and whole, or export it as a GeoTIFF."
    return gdal_errors(f"The raster '{name}' cannot be read", remedy)


def open_raster(path: str, options: Sequence[str] = ()) -> gdal.Dataset:
    """The raster, on a grid. Call it under `read_errors`."""
    flags = gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR
    return on_grid(gdal.OpenEx(path, flags, open_options=[*options]), is_lent=False)


def identify(path: str, name: str) -> tuple[tuple[str, ...], str]:
    """The location of a raster, and what messages call it: `name`, or else its stem."""
    name = public_name(name, path)
    location = location_of(path) if path else (name or "raster",)
    return location, name or location[-1]


def public_name(name: str, path: str) -> str:
    """A layer's name; empty if QGIS cut it from the credentials or the prefix of its path."""
    public = _public_path(path)
    is_secret = any(name in form(path) and name not in form(public) for form in (str, unquote))
    is_prefix = ':"' in name and path.startswith(name)  # as in NETCDF:"rain
    return "" if is_secret or is_prefix else without_credentials(name)


def file_name(path: PathLike) -> str:
    """The last part of a path, without a URL's query."""
    return PurePath(_public_path(os.fspath(path))).name


def _public_path(path: str) -> str:
    """Unlike in a message, a query in a path runs to the end, or to a closing quote or brace."""
    # The options of `/vsicurl?name=value&url=...` can hold cookies and headers.
    path = _CURL_OPTIONS.sub(lambda found: f"/vsicurl/{unquote(found[1])}", path)
    return without_credentials(_QUERY.sub(r"\1\2", path))


def location_of(path: str) -> tuple[str, ...]:
    """The folders and the stem of a path. A subdataset is a stem inside its file."""
    path = _public_path(path)
    if inside := _SUBDATASET.fullmatch(path):
        file, part = (group for group in inside.groups() if group)
        return *location_of(file), part.strip("/").replace("/", "_")
    whole = PurePath(os.path.abspath(path))
    return *whole.parent.parts[1:], whole.stem


def checked_files(dataset: gdal.Dataset, name: str, *, is_lent: bool) -> list[str]:
    """The files that a raster is read from, unless it is unusable or one of them is cut short.

    A dataset that the caller has lent may hold pixels that are not on the disk yet.
    """
    require_usable(dataset, name)
    if not is_lent:
        require_whole(dataset, name)
    _require_whole_raw_bands(dataset)
    files = _own_files(dataset)
    for path, behind in _behind(dataset, set()):
        files += _local_files(path)
        if behind is not None:
            files += _own_files(behind)
            require_whole(behind, os.path.basename(_public_path(path)))
            _require_whole_raw_bands(behind)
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
    if original := warped_from(dataset):
        return [original]
    nodes = _elements(_xml(dataset))
    return [_named(node, dataset) for node in nodes if node[1].lower() in _SOURCE_ELEMENTS]


def band_sources(dataset: gdal.Dataset) -> Iterator[tuple[int, str, int]]:
    """For a VRT: each band's number, with each raster that it reads and the band of that."""
    root = _xml(dataset) or []
    for number, band in enumerate((node for node in root[2:] if node[1] == "VRTRasterBand"), 1):
        for source in band[2:]:
            fields = _fields(source)
            name, read = fields.get("sourcefilename"), _text(fields.get("sourceband"))
            if name and source[1] != "Overview" and read.isdigit():
                yield number, _named(name, dataset), int(read)
    warping = _fields(root).get("gdalwarpoptions", [])
    if warped := _fields(warping).get("sourcedataset"):
        for pair in (_fields(node) for node in _elements(warping) if node[1] == "BandMapping"):
            yield int(_text(pair["dst"])), _named(warped, dataset), int(_text(pair["src"]))


def _require_whole_raw_bands(dataset: gdal.Dataset) -> None:
    """A VRT can itself be the header of a raw file."""
    for node in _elements(_xml(dataset)):
        fields = _fields(node)
        if _text(fields.get("subclass")) == "VRTRawRasterBand":
            start, across, down = (
                int(_text(fields.get(f"{part}offset")) or 0) for part in ("image", "pixel", "line")
            )
            last = start + max(across * (dataset.RasterXSize - 1), 0)
            last += max(down * (dataset.RasterYSize - 1), 0)
            bits = gdal.GetDataTypeSize(gdal.GetDataTypeByName(_text(fields["datatype"])))
            path = _named(fields["sourcefilename"], dataset)
            require_size(path, last + bits // 8, os.path.basename(_public_path(path)))


def _xml(dataset: gdal.Dataset) -> _Node | None:
    """The definition of a raster or vector VRT."""
    driver, path, text = dataset.GetDriver().ShortName, dataset.GetDescription(), ""
    if driver == "VRT" and not warped_from(dataset):
        text = (dataset.GetMetadata("xml:VRT") or [""])[0]
    elif driver == "OGR_VRT" and path.lstrip().startswith("<"):
        text = path
    elif driver == "OGR_VRT":
        text = read_bytes(path, 0, gdal.VSIStatL(path).size).decode(errors="replace")
    return gdal.ParseXMLString(gdal_text(text)) if text else None


def _elements(node: _Node | None) -> Iterator[_Node]:
    if node and node[0] == gdal.CXT_Element:
        yield node
        for child in node[2:]:
            yield from _elements(child)


def _fields(node: _Node) -> dict[str, _Node]:
    """The attributes and elements of a node. GDAL reads their names in any letter case."""
    return {child[1].lower(): child for child in node[2:] if child[0] != gdal.CXT_Text}


def _text(node: _Node | None) -> str:
    return "".join(child[1] for child in (node or [])[2:] if child[0] == gdal.CXT_Text)


def _named(node: _Node, vrt: gdal.Dataset) -> str:
    """The source that an element names, as it can be opened from the current folder."""
    name, path = _text(node), vrt.GetDescription()
    if _text(_fields(node).get("relativetovrt")).lower() in ("", "0", "no", "false", "off"):
        return name
    folder = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path)
    start, stop = _file_span(name)
    return name[:start] + os.path.join(folder, name[start:stop]) + name[stop:]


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
        parts = listing((_public_path(part) for part, _ in dataset.GetSubDatasets()), 10)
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
