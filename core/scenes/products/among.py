"""The products among rasters, which are otherwise read as they are stored."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from osgeo import gdal

from ...rasters.source import Raster, RasterLike
from ...runtime.errors import LandlearnError
from ..scene import Level
from .catalogue import is_named_as_product, recognise
from .files import ARCHIVES, fitting, is_pattern, normalised, opened
from .product import Download
from .reading import Found, read_downloads, require_one_level
from .search import Search, downloads_of, is_raster
from .stacks import embeddings

_MASKS = ("MSK_CLASSI_B00", "MSK_CLOUDS_B00")


def products_among(
    rasters: Sequence[RasterLike], *, require: bool = False
) -> tuple[Found, list[RasterLike]]:
    """The scenes among the entries, and the entries that are left, in order.

    Band files count only together with their quality band; with `require`, also without it. A
    folder or a pattern that holds products gives way to the other rasters that it holds.
    """
    listed = [_listed(entry) for entry in rasters]
    files = {str(file.source): file for _, own in listed for file in own}
    downloads = [own for search, _ in listed for own in search.downloads]
    whole = {(own.folder, own.name) for own in downloads}
    members = {path: member for path in files if (member := recognise(path))}
    masked = {own.key for own in members.values() if own.part in own.product.quality}
    has_mask = any(posixpath.basename(path).startswith(_MASKS) for path in files)
    keys = {own.key for own in members.values() if own.part in own.product.bands}
    keys = keys if require or has_mask else keys & masked
    keys |= {own.key for own in members.values() if own.part in own.product.metadata}
    used = set()
    for download in downloads_of(files[path] for path in members if members[path].key in keys)[0]:
        own = download.given.keys() | download.files.values()
        parts = (*download.product.quality, *download.product.metadata)
        if require or any(download.files.get(part) in files for part in parts):
            downloads += [download] * ((download.folder, download.name) not in whole)
            used |= own
    for path in files.keys() - members.keys():
        if (embedded := _embeddings(files[path])) and (require or "quantised" in embedded.fields):
            downloads.append(embedded)
            used.add(path)
    left: list[RasterLike] = []
    for entry, (search, own_files) in zip(rasters, listed, strict=True):
        paths = {str(file.source) for file in own_files}
        if search.downloads or paths & used:
            left += [file for file in own_files if file.source not in used]
        else:
            left.append(entry)
    if not downloads:
        return Found(), left
    found = read_downloads(downloads, () if require else None)
    require_one_level(scene for scene in found.scenes if scene.level is not Level.EMBEDDING)
    return found, left


def is_product(path: str) -> bool:
    """Whether this is a product's folder, archive or metadata file, even a damaged one."""
    if is_pattern(path) or is_raster(path):
        return False
    try:
        search, files = _listed(path)
    except LandlearnError:
        return True
    members = [own for file in files if (own := recognise(str(file.source)))]
    return bool(search.downloads) or any(own.part in own.product.metadata for own in members)


def _listed(entry: RasterLike) -> tuple[Search, list[Raster]]:
    """The whole products that an entry stands for, and its other files."""
    raster, search = entry if isinstance(entry, Raster) else Raster(entry), Search()
    if isinstance(raster.source, gdal.Dataset):
        return search, []
    text = os.fspath(raster.source)
    if is_pattern(text):
        paths = [
            path for path in fitting(text) if not os.path.isdir(path) or is_named_as_product(path)
        ]
    elif os.path.exists(text) or text.startswith(("/vsizip/", "/vsitar/")):
        paths = [normalised(text)]
    else:
        return search, []
    is_given = not is_pattern(text)
    files = [path for path in paths if search.add(path, is_given=is_given, is_deep=False)]
    search.finish()
    search.downloads, loose = _split(search.downloads)
    for _, message in search.problems if _is_of_products(search, text) else ():
        raise LandlearnError(message)
    files += [path for path in (*search.rasters, *loose) if not path.startswith("/vsi")]
    name = raster.name if files == [normalised(text)] else ""
    return search, [replace(raster, source=path, name=name) for path in files]


def _split(downloads: Sequence[Download]) -> tuple[list[Download], list[str]]:
    """The products; and the band files that have neither quality band nor metadata."""
    products, loose = [], []
    for own in downloads:
        has_metadata = any(part in own.files for part in own.product.metadata)
        if own.has_quality or has_metadata or own.folder.startswith("/vsi") or own.problem:
            products.append(own)
        else:
            loose += own.files.values()
    return products, loose


def _is_of_products(search: Search, path: str) -> bool:
    """A folder of ordinary rasters may hold any damaged archive or unfinished download."""
    has_rasters = search.rasters and not search.downloads
    return path.lower().endswith(ARCHIVES) or not (
        has_rasters or (is_pattern(path) and not search.downloads)
    )


def _embeddings(raster: Raster) -> Download | None:
    path = str(raster.source)
    if path.lower().endswith((".tif", ".tiff", ".vrt")):
        # Whatever reads it next explains why it cannot be opened.
        with suppress(LandlearnError), gdal.quiet_errors(), opened(path) as dataset:
            return embeddings(dataset, raster)
    return None
