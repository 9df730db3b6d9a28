"""The scenes that some paths stand for."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from osgeo import gdal

from ..rasters.datasets import dependencies
from ..rasters.entries import expand
from ..rasters.source import Raster, Source
from ..runtime.errors import LandlearnError, listing, without_credentials
from ..runtime.job import checkpoint
from ..runtime.spatial import gdal_text
from .dates import has_date, parse_date
from .products.among import is_product, products_among
from .products.catalogue import date_in_path, is_named_as_product
from .products.files import (
    IMAGES,
    checked_header,
    fitting,
    is_pattern,
    is_remote,
    normalised,
    opened,
    require_local,
    size_of,
)
from .products.product import Download
from .products.reading import Found, read_downloads, require_one_level
from .products.search import Search, downloads_of, is_no_scene, merged
from .products.stacks import embeddings
from .request import Entries, Scenes
from .scene import Scene
from .series import dated_scenes, with_cloud_masks
from .spectral import common_name, find_index, split_with_indices
from .timeline import date_bands

__all__ = ["Found", "find_scenes", "is_product", "products_among"]

_YEAR_FIRST = re.compile(r"(?<!\d)(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?!\d)")
_OWN_METADATA = "LANDLEARN"


@dataclass
class _Period:
    """The dates that are wanted, and those that were `passed` over."""

    start: date
    end: date
    passed: set[date] = field(default_factory=set)

    def holds(self, day: date | None, *, is_annual: bool = False) -> bool:
        if day is None or (self.start.year <= day.year <= self.end.year and is_annual):
            return True
        if not (is_inside := self.start <= day <= self.end):
            self.passed.add(day)
        return is_inside


def find_scenes(request: Scenes) -> Found:
    """The products and dated rasters of a request, between its dates and with its cloud masks."""
    period = _period(request)
    masks = [_raster(own) for own in expand(_entries(request.cloud_masks)).rasters]
    entries = _entries(request.paths)
    search, files, direct = _search(entries, masks)
    downloads, given = downloads_of(files)
    downloads = merged(search.downloads, downloads)
    for day, message in search.problems:
        if period.holds(day):
            raise LandlearnError(message)
    # Band files that a user has named can be dated as any series is.
    unnamed = [own for own in downloads if own.date is None and "id" not in own.fields]
    downloads = [own for own in downloads if own not in unnamed]
    given += [
        own.given.get(path) or Raster(path)
        for own in unnamed
        for path in (own.files[part] for part in (*own.parts, "SCL"))
    ]
    log = Found()
    rasters, embedded = _rasters(search, given, period, log)
    downloads += embedded
    for download in downloads:
        _require_date(download)
        download.needs_mask = not masks
    wanted = [own for own in downloads if period.holds(own.date, is_annual=own.product.is_annual)]
    found = read_downloads(wanted, _needed(request))
    rasters += direct
    if rasters and (downloads or period.passed) and not any(map(_has_dates, rasters)):
        skipped = _names(own.name or str(own.source) for own in rasters)
        log.warnings.append(f"Skipped in `scenes`, as they have no date: {skipped}.")
    elif rasters:
        for scene in dated_scenes(rasters):
            log.files += {str(asset.raster.source) for asset in scene.bands.values()}
            if period.holds(scene.date):
                found.scenes.append(replace(scene, notes=(), warnings=()))
                log.notes += scene.notes
                log.warnings += scene.warnings
    if search.others:
        log.notes.append(f"Skipped, as they are no scenes: {_names(search.others)}.")
    if search.links:
        log.warnings.append(
            f"Skipped, as they are links out of the folder: {_names(search.links)}. To use them, "
            "give their own paths or a pattern."
        )
    if not found.scenes:
        raise _nothing_found(entries, period, log)
    require_one_level(found.scenes)
    return Found(
        _masked(sorted(found.scenes, key=lambda scene: scene.date), masks),
        list(dict.fromkeys(found.notes + log.notes)),
        list(dict.fromkeys(found.warnings + log.warnings)),
        [path for own in downloads for path in own.files.values()] + log.files,
    )


def _period(request: Scenes) -> _Period:
    start = parse_date(request.start, "start") if request.start else date.min
    end = parse_date(request.end, "end") if request.end else date.max
    if start > end:
        raise LandlearnError(f"`start` ({start}) is after `end` ({end}). Swap them.")
    return _Period(start, end)


def _raster(entry: object) -> Raster:
    return entry if isinstance(entry, Raster) else Raster(entry)


def _entries(given: Entries) -> list[Raster]:
    """Each path, also of a text that holds several with semicolons."""
    several = isinstance(given, Iterable) and not isinstance(given, str | gdal.Dataset)
    entries = []
    for entry in given if several else [given]:  # type: ignore[union-attr]
        if isinstance(entry, str) and not os.path.exists(entry) and not is_remote(entry):
            entries += [Raster(part.strip()) for part in entry.split(";") if part.strip()]
        else:
            entries.append(_raster(entry))
    return entries


def _search(
    entries: Sequence[Raster], masks: Sequence[Raster]
) -> tuple[Search, list[Raster], list[Raster]]:
    """What the folders and archives hold, the files that are named, and what only GDAL can name."""
    if not entries:
        raise LandlearnError("No scene was given. Name a folder, a pattern or files in `scenes`.")
    left_out = {normalised(os.fspath(m.source)) for m in masks if not _is_dataset(m)}
    search, files, direct = Search(left_out=left_out), {}, []
    is_listing = _is_listing(entries)
    for entry in entries:
        if _is_dataset(entry):
            direct.append(entry)
            continue
        text = os.fspath(entry.source)
        if is_remote(text):
            raise LandlearnError(
                f"'{without_credentials(text)}' is remote, and nothing is fetched for `scenes`. "
                "Download it, and give its path."
            )
        if is_pattern(text):
            for path in _fitting(text):
                if search.add(path, is_given=False) and path not in left_out:
                    files[path] = replace(entry, source=path, name="")
        elif os.path.exists(text) or size_of(text) is not None:
            path = normalised(text)
            if search.add(path, is_given=not is_listing) and path not in left_out:
                files[path] = replace(entry, source=path)
        elif re.match(r"\w{2,}:|<|/vsi", text):
            direct.append(entry)
        else:
            raise LandlearnError(f"'{text}' does not exist. Check the path in `scenes`.")
    search.finish()
    claimed = search.claimed
    return search, [file for path, file in files.items() if path not in claimed], direct


def _is_listing(entries: Sequence[Raster]) -> bool:
    """Whether these are a folder's files, scenes or not, as a shell or QGIS's dialog lists them."""
    texts = (os.fspath(own.source) for own in entries if not _is_dataset(own))
    paths = [normalised(text) for text in texts if os.path.exists(text)]
    return 0 < sum(map(is_no_scene, paths)) < len(paths)


def _is_dataset(raster: Raster) -> bool:
    return isinstance(raster.source, gdal.Dataset)


def _fitting(pattern: str) -> list[str]:
    if not (paths := fitting(pattern)):
        raise LandlearnError(f"No file fits '{pattern}'. Check the pattern in `scenes`.")
    return paths


def _rasters(
    search: Search, given: Sequence[Raster], period: _Period, log: Found
) -> tuple[list[Raster], list[Download]]:
    """The plain rasters that may be scenes, and the embeddings that are among them."""
    homes = {
        own.folder
        for own in search.downloads
        if "item" in own.files or is_named_as_product(own.folder)
    }
    files = {str(own.source): own for own in (*map(Raster, search.rasters), *given)}
    behind = set()
    for path in (path for path in files if not path.lower().endswith(IMAGES)):
        require_local(path)
        for source in dependencies(path):
            require_local(source)
            behind |= {normalised(source)} - {path}
    found: list[Raster | Download] = []
    skipped: dict[str, list[str]] = {}
    for path, raster in files.items():
        checkpoint()
        is_named = path in search.named
        if not is_named and (path in behind or posixpath.dirname(path) in homes):
            reason = (
                "another raster reads them"
                if path in behind
                else "they are no band of their product"
            )
            skipped.setdefault(reason, []).append(path)
        elif (looked := _look_at(raster, period, is_named=is_named)) is None:
            skipped.setdefault("they are Landlearn's own outputs", []).append(path)
        else:
            found += looked
            log.files += [] if looked else [path]
    log.notes += [f"Skipped, as {reason}: {_names(paths)}." for reason, paths in skipped.items()]
    rasters = [own for own in found if isinstance(own, Raster)]
    return rasters, [own for own in found if isinstance(own, Download)]


def _look_at(raster: Raster, period: _Period, *, is_named: bool) -> list[Raster | Download] | None:
    """What a file gives within the period, as far as its header tells; None if it is our output."""
    path = str(raster.source)
    name = posixpath.basename(path)
    if not name.lower().endswith((*IMAGES, ".vrt")):
        return [_raster(own) for own in expand([raster]).rasters]
    is_single = False
    try:
        # A JPEG 2000 file is slow to open, and is neither of ours nor of AlphaEarth's.
        if name.lower().endswith(".vrt") or checked_header(path).n_bands:
            with opened(path) as dataset:
                if not is_named and _is_output(dataset):
                    return None
                if download := embeddings(dataset, raster):
                    return [download]
                description = gdal_text(dataset.GetRasterBand(1).GetDescription())
                is_single = dataset.RasterCount == 1 and not has_date(description)
    except LandlearnError:
        if period.holds(date_in_path(path)):
            raise
        return []
    is_dated = is_single and len(_YEAR_FIRST.findall(name)) == 1
    return [raster] if not is_dated or period.holds(date_in_path(name)) else []


def _is_output(dataset: gdal.Dataset) -> bool:
    keys = (*dataset.GetMetadata(), *dataset.GetRasterBand(1).GetMetadata())
    return any(gdal_text(key).startswith(_OWN_METADATA) for key in keys)


def _has_dates(raster: Raster) -> bool:
    if has_date(posixpath.basename(str(raster.source))):
        return True
    source = Source(raster, detect_fill=False)
    try:
        return any(band.date for band in date_bands([source]))
    finally:
        source.close()


def _require_date(download: Download) -> None:
    if download.date is None:
        raise LandlearnError(
            f"No date is found for '{download.name}' ({download.product.name}). Put its "
            f"{'year' if download.product.is_annual else 'date'} in the name of its file or "
            "folder, or give it in `rasters`."
        )


def _needed(request: Scenes) -> set[str] | None:
    """The common names of the bands that were asked for, and of those behind their indices."""
    needed: set[str] = set()
    for name in (names := split_with_indices(request.bands)):
        index = find_index(name)
        needed.update(index.bands if index else [common_name(name) or name])
    return needed if names else None


def _masked(scenes: list[Scene], masks: Sequence[Raster]) -> list[Scene]:
    scenes = with_cloud_masks(scenes, masks)
    if masks and (bare := [s.name for s in scenes if not any(own.cloud for own in s.quality)]):
        raise LandlearnError(
            f"`cloud_masks` has no mask for {_names(bare)}. Put each scene's date in the name of "
            "its mask, or leave those scenes out."
        )
    return scenes


def _nothing_found(entries: Sequence[Raster], period: _Period, log: Found) -> LandlearnError:
    where = listing((f"'{own.name or own.source}'" for own in entries), 3)
    if days := sorted(period.passed):
        limits = [f"from {period.start}"] * (period.start > date.min)
        limits += [f"up to {period.end}"] * (period.end < date.max)
        return LandlearnError(
            f"No scene of {where} is dated {' '.join(limits)}. They run from {days[0]} to "
            f"{days[-1]}: {listing(days, 12)}. Change `start` and `end`."
        )
    held = "".join(f" {line}" for line in (*log.notes, *log.warnings))
    return LandlearnError(
        f"No scene is found in {where}.{held} Give Sentinel-2, Landsat or HLS products, STAC "
        "items, or rasters with dates in their names."
    )


def _names(paths: Iterable[str]) -> str:
    return listing((repr(posixpath.basename(path)) for path in paths), 8)
