"""Sorting the files under some paths into downloads, plain rasters and everything else."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

from ...rasters.source import Raster
from ...runtime.errors import LandlearnError
from ...runtime.job import checkpoint
from . import sentinel2
from .catalogue import Member, date_in_name, is_mask, is_named_as_product, recognise
from .files import AGAIN, ARCHIVES, IMAGES, checked_header, entries, is_inside, members, size_of
from .product import Download
from .stac import read_items

RASTERS = (
    *IMAGES,
    *(".vrt", ".img", ".pix", ".bsq", ".bil", ".bip", ".asc", ".nc", ".nc4", ".hdf", ".h5"),
)
_UNFINISHED = re.compile(
    r"(.*)\.(part|partial|crdownload|download|opdownload|incomplete|filepart|aria2)", re.IGNORECASE
)
_INNER = re.compile(r"GRANULE|IMG_DATA|R\d0m")
_SIDECARS = (
    *(".aux.xml", ".aux", ".ovr", ".msk", ".hdr", ".prj", ".qml", ".qmd", ".tfw", ".j2w"),
    "gz.properties",  # where GDAL notes the length of a tar.gz
)
_NO_SCENES = (
    *_SIDECARS,
    *(".xml", ".html", ".pdf", ".txt", ".md", ".csv", ".xlsx", "timeline", ".landlearn", ".qgz"),
    *(".shp", ".gpkg", ".geojson", ".kml"),
)
_AUXILIARY = re.compile(
    r"\.SAFE/(\w+/|[^/]+\.(xml|safe|html|jpg|png)$)|/GRANULE/[^/]+/"
    r"|_(ANG|MD5|thumb_[a-z]+)\.(txt|jpeg)$"
)


class Problem(NamedTuple):
    """Why a download cannot be used. It does no harm if its date is not wanted."""

    date: date | None
    message: str


@dataclass
class Search:
    """Add paths, then `finish`. Nothing but archives and STAC items is opened.

    `rasters` are the files of no product. `links` lead out of the folders, and are not followed.
    `named` are the paths that the user typed.
    """

    left_out: Collection[str] = ()
    downloads: list[Download] = field(default_factory=list)
    named: set[str] = field(default_factory=set)
    rasters: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    _members: dict[str, Member] = field(default_factory=dict)
    _items: list[Download] = field(default_factory=list)
    _expected: list[str] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)

    def add(self, path: str, *, is_given: bool, is_deep: bool = True) -> bool:
        """A folder or a file. True for a raster or an MTL file, which is left to the caller."""
        name = posixpath.basename(path)
        if is_given:
            self.named.add(path)
        if os.path.isdir(path):
            self.add_folder(path, is_deep=is_deep)
        elif sentinel2.METADATA_NAME.fullmatch(name) and not path.startswith("/vsi"):
            self._add_safe(posixpath.dirname(path))
        elif recognise(path) or is_raster(path):
            return is_given or not _is_auxiliary(path) or bool(recognise(path))
        elif is_given and not (
            name.lower().endswith((*ARCHIVES, "json")) or _UNFINISHED.fullmatch(name)
        ):
            return True
        else:
            self.add_file(path, is_given=is_given)
        return False

    def add_folder(self, top: str, *, is_deep: bool = True) -> None:
        """All that is in a folder; unless `is_deep`, only in folders and archives of products."""
        folders = [top]
        for folder in folders:
            checkpoint()
            files, below, links = entries(folder)
            for link in links:
                if os.path.isfile(link) and (is_inside(link, top) or _has_product_name(link)):
                    files.append(link)
                elif not is_inside(link, top):
                    self.links.append(link)
            if is_named_as_product(folder):
                self._expected.append(folder)
            is_all = is_deep or "/GRANULE" in folder[len(top) :]
            folders += [own for own in below if is_all or _is_of_product(own)]
            for path in files:
                if is_deep or not path.lower().endswith(ARCHIVES) or is_named_as_product(path):
                    self.add_file(path)

    def add_file(self, path: str, *, is_given: bool = False) -> None:
        """A file; an archive stands for those in it. One that `is_given` must be of use."""
        if path in self._seen or path in self.left_out:
            return
        self._seen.add(path)
        name = posixpath.basename(path)
        try:
            if member := recognise(path):
                self._members[path] = member
            elif unfinished := _UNFINISHED.fullmatch(path):
                self._add_unfinished(path, unfinished[1], is_given)
            elif name.lower().endswith(ARCHIVES) and not path.startswith("/vsi"):
                self._add_archive(path)
            elif sentinel2.METADATA_NAME.fullmatch(name):
                self._expected.append(posixpath.dirname(path))
            elif name.lower().endswith((".json", ".geojson")):
                self._add_json(path, is_given)
            elif is_raster(path) and not _is_auxiliary(path):
                self.rasters.append(path)
            elif not (name.lower().endswith(_SIDECARS) or _is_auxiliary(path)):
                self.others.append(path)
        except LandlearnError as error:
            self.problems.append(Problem(date_in_name(path), str(error)))

    def finish(self) -> Search:
        """Group the files into downloads."""
        items = self._items_to_read()
        claimed = {path: item for item in items for path in item.files.values()}
        grouped: dict[object, list[str]] = {}
        for path, member in self._members.items():
            grouped.setdefault(member.key, []).append(path)
        self.rasters = [path for path in self.rasters if path not in claimed]
        named = []
        for paths in grouped.values():
            member = self._members[paths[0]]
            files = finest((self._members[path], path) for path in paths)
            if item := next((claimed[path] for path in paths if path in claimed), None):
                if item.product is sentinel2.SENTINEL2:
                    item.files = files | item.files
            elif member.is_renamed and not _is_scene(member, files):
                self.rasters += paths
            else:
                named.append(replace(member.download(), files=files))
        with_bands = {own.fields.get("id") for own in named if own.parts}
        self.downloads = items + [
            own for own in named if own.parts or own.fields.get("id") not in with_bands
        ]
        for download in self.downloads:
            for part, places in download.product.companions(download).items():
                if found := next((own for own in places if size_of(own) is not None), None):
                    download.files[part] = found
        self._require_expected()
        return self

    @property
    def claimed(self) -> set[str]:
        """The files of the downloads."""
        return {path for download in self.downloads for path in download.files.values()}

    def _add_safe(self, folder: str) -> None:
        """The images that a Sentinel-2 metadata file describes."""
        self._expected.append(folder)
        files, below, links = entries(folder)
        for path in filter(recognise, files + links):
            self.add_file(path)
        for inner in below:
            if _INNER.fullmatch(posixpath.basename(inner)):
                self.add_folder(inner)

    def _add_unfinished(self, path: str, target: str, is_given: bool) -> None:
        ending = posixpath.splitext(target)[1].lower()
        is_other = ending and not target.lower().endswith((*RASTERS, *ARCHIVES, ".safe"))
        # aria2 writes into the file itself, and keeps its state beside it.
        is_done = size_of(target) and not path.endswith(".aria2")
        if is_given or not (is_other or is_done):
            raise LandlearnError(
                f"'{path}' is an unfinished download. Let it finish, or remove it."
            )
        self.others.append(path)

    def _add_archive(self, path: str) -> None:
        inner = members(path)
        if is_named_as_product(path) and not any(map(recognise, inner)):
            raise LandlearnError(f"The archive '{path}' holds no band file. {AGAIN}")
        for member in inner:
            self.add_file(member)

    def _add_json(self, path: str, is_given: bool) -> None:
        items = read_items(path, is_given=is_given or is_named_as_product(path))
        self._items += items
        if not items:
            self.others.append(path)

    def _items_to_read(self) -> list[Download]:
        """Files that are known by their own names need no item, except for Sentinel-2's offset."""
        known = {own.folder for own in self._members.values() if not own.is_renamed}
        owners: dict[str, Download] = {}
        items = []
        for item in self._items:
            paths = [item.files[part] for part in item.parts]
            if item.product is not sentinel2.SENTINEL2:
                if paths and all(map(_has_product_name, paths)):
                    for path in item.files.values():
                        self.add_file(path)
                    continue
                if not paths and item.folder in known:
                    continue
            if paths and (owner := owners.setdefault(paths[0], item)).name != item.name:
                item.problem = (
                    f"The STAC items '{owner.name}' and '{item.name}' both name '{paths[0]}'. "
                    "Put each item and its assets in a folder of their own."
                )
            items.append(item)
        return items

    def _require_expected(self) -> None:
        filled = set()
        for folder in {download.folder for download in self.downloads} | {
            posixpath.dirname(path) for path in self.rasters
        }:
            while folder not in filled:
                filled.add(folder)
                folder = posixpath.dirname(folder)
        archived = {posixpath.dirname(p) for p in self._seen if p.lower().endswith(ARCHIVES)}
        for folder in dict.fromkeys(self._expected):
            if folder not in filled and folder not in archived and "/GRANULE/" not in folder:
                message = f"The product '{folder}' has no band files: its download is unfinished."
                self.problems.append(Problem(date_in_name(folder), f"{message} {AGAIN}"))


def finest(found: Iterable[tuple[Member, str]]) -> dict[str, str]:
    """The file of each part that has the smallest pixels."""
    ordered = sorted(found, key=lambda own: (own[0].fields.get("metres", ""), own[1]), reverse=True)
    return {member.part: path for member, path in ordered}


def downloads_of(rasters: Iterable[Raster]) -> tuple[list[Download], list[Raster]]:
    """The products that these files belong to, each with only the bands given; and the rest.

    Quality and metadata files are taken from beside them.
    """
    owners: dict[str, dict[object, Download]] = {}
    found: dict[Download, list[tuple[Member, str]]] = {}
    rest = []
    for raster in rasters:
        path, download = str(raster.source), None
        if member := recognise(path):
            if member.folder not in owners:
                owners[member.folder] = _owners(member.folder)
            download = owners[member.folder].get(path) or owners[member.folder].get(member.key)
        if member and download:
            download.given[path] = raster
            found.setdefault(download, []).append((member, path))
        else:
            rest.append(raster)
    for download, given in found.items():
        parts = {path: part for part, path in download.files.items()}
        files = finest((own._replace(part=parts.get(path, own.part)), path) for own, path in given)
        download.files |= files
        if not files.keys() & download.product.metadata:
            download.chosen = frozenset(files.keys() & download.product.bands) or None
    return list(found), rest


def merged(whole: Sequence[Download], of_files: Iterable[Download]) -> list[Download]:
    """Each product once, though it was given both as a whole and by its files."""
    downloads = {(own.folder, own.name): own for own in whole}
    others = []
    for own in of_files:
        if same := downloads.get((own.folder, own.name)):
            same.files = own.files | same.files
        else:
            others.append(own)
    return [*whole, *others]


def _owners(folder: str) -> dict[object, Download]:
    """The downloads of a folder, by their files and by the keys of those."""
    search = Search()
    files, below, links = entries(folder)
    for path in (*files, *links):
        if not path.lower().endswith(ARCHIVES):
            search.add_file(path)
    for inner in below:
        if _INNER.fullmatch(posixpath.basename(inner)):
            search.add_folder(inner)
    owners: dict[object, Download] = {}
    for download in search.finish().downloads:
        for path in download.files.values():
            if member := recognise(path):
                owners[path] = owners[member.key] = download
    return owners


def _is_scene(member: Member, files: dict[str, str]) -> bool:
    """Whether files that a user has named are bands with their quality band, and of one date."""
    quality = [files[part] for part in member.product.quality if part in files]
    if not (quality and files.keys() & member.product.bands):
        return False
    with suppress(LandlearnError):
        return checked_header(quality[0]).n_bands <= 1
    return True


def _is_auxiliary(path: str) -> bool:
    return is_mask(posixpath.basename(path)) or bool(_AUXILIARY.search(path))


def _has_product_name(path: str) -> bool:
    return (member := recognise(path)) is not None and not member.is_renamed


def _is_of_product(folder: str) -> bool:
    name = posixpath.basename(folder)
    return is_named_as_product(folder) or bool(_INNER.fullmatch(name))


def is_no_scene(path: str) -> bool:
    """Whether a file is named as sidecars, documents and vector layers are."""
    name = posixpath.basename(path)
    is_metadata = sentinel2.METADATA_NAME.fullmatch(name) or recognise(path)
    return not (is_metadata or os.path.isdir(path)) and name.lower().endswith(_NO_SCENES)


def is_raster(path: str) -> bool:
    """Whether a file is named as rasters are."""
    if path.startswith("/vsi"):
        return path.lower().endswith(IMAGES)
    stem, ending = posixpath.splitext(path)
    is_raw = ending.lower() in ("", ".dat", ".bin", ".raw") and os.path.exists(f"{stem}.hdr")
    return is_raw or ending.lower() in RASTERS
