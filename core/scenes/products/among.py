"""The products among rasters, which are otherwise read as they are stored."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from osgeo import gdal

from ...rasters.entries import expand, stands_for_several
from ...rasters.source import Raster, RasterLike
from ...runtime.errors import LandlearnError, listing
from ..scene import Level
from .catalogue import is_mask, is_named_as_product, recognise
from .files import ARCHIVES, fitting, is_pattern, is_remote, normalised, opened
from .product import Download
from .reading import Found, read_downloads, require_one_level
from .search import Search, downloads_of, is_raster, merged
from .stacks import embeddings


class _Entry(NamedTuple):
    """The whole products that an entry stands for, and its other files."""

    downloads: list[Download]
    files: list[Raster]


def products_among(
    rasters: Sequence[RasterLike], *, require: bool = False
) -> tuple[Found, list[RasterLike]]:
    """The scenes among the entries, and the entries that are left, in order.

    Band files count only together with their quality band; with `require`, also without it. A
    folder or a pattern that holds products gives way to the other rasters that it holds.
    """
    entries = [_listed(entry) for entry in rasters]
    files = {str(file.source): file for entry in entries for file in entry.files}
    of_files = _of_files(files, require=require)
    downloads = merged([own for entry in entries for own in entry.downloads], of_files)
    named = {entry.files[0].source for entry in entries if len(entry.files) == 1}
    for own in of_files:
        own.requested = frozenset(own.product.bands[p] for p in own.parts if own.files[p] in named)
    if not downloads:
        return Found(), list(rasters)
    found = read_downloads(downloads, () if require else None)
    require_one_level(scene for scene in found.scenes if scene.level is not Level.EMBEDDING)
    used = {path for own in (*downloads, *of_files) for path in own.files.values()}
    taken = used | {path for own in of_files for path in own.given}
    unused = [
        path
        for own in of_files
        for part, path in own.files.items()
        if path in own.given
        and part not in (*own.product.bands, *own.product.quality, *own.product.metadata)
    ]
    left: list[RasterLike] = []
    for given, entry in zip(rasters, entries, strict=True):
        others = [file for file in entry.files if file.source not in taken]
        if entry.downloads or len(others) < len(entry.files):
            kept = _other_rasters(given, others)
            left += kept
            if kept:
                names = listing((repr(posixpath.basename(str(own.source))) for own in kept), 8)
                found.warnings.append(
                    f"The other rasters beside the products are features too: {names}. If they "
                    "hold labels or maps, give the products by their own paths."
                )
            unused += [str(file.source) for file in others if file not in kept]
        else:
            left.append(given)
    if unused:
        names = listing((repr(posixpath.basename(path)) for path in unused), 8)
        found.notes.append(f"Left out, as they are no bands of the product: {names}.")
    return found, left


def is_product(path: str) -> bool:
    """Whether this is a product's folder, archive or metadata file, even a damaged one."""
    if is_pattern(path) or is_raster(path):
        return False
    try:
        downloads, files = _listed(path)
    except LandlearnError:
        return True
    members = [own for file in files if (own := recognise(str(file.source)))]
    return bool(downloads) or any(own.part in own.product.metadata for own in members)


def _of_files(files: Mapping[str, Raster], *, require: bool) -> list[Download]:
    """The scenes that single files make. A folder is listed only if names promise one."""
    members = {path: member for path in files if (member := recognise(path))}
    keys = {own.key for own in members.values() if own.part in own.product.bands}
    if not (require or any(is_mask(posixpath.basename(path)) for path in files)):
        keys &= {own.key for own in members.values() if own.part in own.product.quality}
    keys |= {own.key for own in members.values() if own.part in own.product.metadata}
    downloads = [
        own
        for own in downloads_of(files[path] for path in members if members[path].key in keys)[0]
        if require
        or any(own.files.get(p) in files for p in (*own.product.quality, *own.product.metadata))
    ]
    embedded = (_embeddings(file) for path, file in files.items() if path not in members)
    return downloads + [own for own in embedded if own and (require or "quantised" in own.fields)]


def _listed(entry: RasterLike) -> _Entry:
    raster, search = entry if isinstance(entry, Raster) else Raster(entry), Search()
    text = "" if isinstance(raster.source, gdal.Dataset) else os.fspath(raster.source)
    if is_listed := is_pattern(text):
        paths = [
            path
            for path in fitting(text)
            if is_named_as_product(path) or not (os.path.isdir(path) or path.endswith(ARCHIVES))
        ]
    elif os.path.exists(text) or (
        text.startswith(("/vsizip/", "/vsitar/")) and not is_remote(text)
    ):
        paths = [normalised(text)]
    else:
        return _Entry([], [])
    files = [path for path in paths if search.add(path, is_given=not is_listed, is_deep=False)]
    downloads = search.finish().downloads
    files += [path for path in search.rasters if not path.startswith("/vsi")]
    if not any(map(_is_whole, downloads)):
        files, downloads = [*files, *sorted(search.claimed)], []
    # Beside ordinary rasters there may be any damaged archive or unfinished download.
    if search.problems and (downloads or not files):
        raise LandlearnError(search.problems[0].message)
    name = raster.name if files == [normalised(text)] else ""
    return _Entry(downloads, [replace(raster, source=path, name=name) for path in files])


def _is_whole(download: Download) -> bool:
    """Whether it is more than band files."""
    product = download.product
    has_more = any(part in download.files for part in (*product.quality, *product.metadata))
    return has_more or download.folder.startswith("/vsi")


def _other_rasters(entry: RasterLike, files: Sequence[Raster]) -> list[Raster]:
    """Those that a folder or a pattern would give as features, unless they lie in a product."""
    files = [own for own in files if not is_named_as_product(posixpath.dirname(str(own.source)))]
    with suppress(LandlearnError):
        rasters = expand([entry] * bool(files)).rasters
        paths = {normalised(str(own.source if isinstance(own, Raster) else own)) for own in rasters}
        # The variables of a netCDF file are listed in its place.
        return [own for own in files if own.source in paths or stands_for_several(str(own.source))]
    return []


def _embeddings(raster: Raster) -> Download | None:
    path = str(raster.source)
    if path.lower().endswith((".tif", ".tiff", ".vrt")):
        # Whatever reads it next explains why it cannot be opened.
        with suppress(LandlearnError), gdal.quiet_errors(), opened(path) as dataset:
            return embeddings(dataset, raster)
    return None
