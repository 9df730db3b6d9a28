"""The files of downloads, in folders and archives: listing them, and telling if they are whole."""

from __future__ import annotations

import glob
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from osgeo import gdal

from ...rasters.datasets import read_errors
from ...rasters.truncation import read_bytes, require_size
from ...runtime.errors import LandlearnError
from ...runtime.job import checkpoint
from ...runtime.spatial import gdal_text

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
IMAGES = (".tif", ".tiff", ".gtif", ".jp2")
AGAIN = "Download it again, or remove it."

_REMOTE = re.compile(r"\w{2,}://|/vsi(?!zip/|tar/|gzip/|mem/)")
_SOURCES = re.compile(r"<(?:Source(?:Filename|Dataset)|ServerUrl)[^>]*>([^<]*)", re.IGNORECASE)
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JP2 = b"\0\0\0\x0cjP  \r\n\x87\n"
_JP2_DRIVERS = ("JP2OpenJPEG", "JP2KAK", "JP2ECW", "JP2MrSID", "JP2Grok")


class Header(NamedTuple):
    """What a band file says of itself. That of a JPEG 2000 file is not read, as opening is slow."""

    size: int
    kind: int = gdal.GDT_UInt16
    n_bands: int = 0
    scale: float = 1
    offset: float = 0
    transform: tuple[float, ...] = ()


def normalised(path: str) -> str:
    """The absolute path, with forward slashes as GDAL's archives have them."""
    return path if path.startswith("/vsi") else os.path.abspath(path).replace(os.sep, "/")


def is_remote(path: str) -> bool:
    """Whether GDAL would fetch this from a server."""
    return bool(_REMOTE.search(path)) and not os.path.exists(path)


def is_pattern(path: str) -> bool:
    """Whether this has wildcards, and is no file's own name."""
    is_plain = not (path.startswith(("/vsi", "<")) or ":" in os.path.splitdrive(path)[1])
    return is_plain and any(sign in path for sign in "*?[") and not os.path.exists(path)


def size_of(path: str) -> int | None:
    """The length of a file, also in an archive; None if there is none."""
    if not path.startswith("/vsi"):
        return os.path.getsize(path) if os.path.isfile(path) else None
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        status = gdal.VSIStatL(path)
    return None if status is None or status.IsDirectory() else int(status.size)


def is_inside(path: str, folder: str) -> bool:
    """Whether a path is still in the folder once its links are followed."""
    inner = path
    while len(inner) > len(folder) and not os.path.islink(inner):
        inner = posixpath.dirname(inner)
    if inner == folder and "/.." not in path:
        return True
    real, within = os.path.realpath(path), os.path.realpath(folder)
    return real == within or real.startswith(os.path.join(within, ""))


def entries(folder: str) -> tuple[list[str], list[str], list[str]]:
    """The files, the folders and the links of a folder. Hidden ones are left out."""
    if folder.startswith("/vsi"):
        return [f"{folder}/{name}" for name in gdal.ReadDir(folder) or ()], [], []
    files, folders, links = list[str](), list[str](), list[str]()
    try:
        with os.scandir(folder) as found:
            for entry in found:
                if _is_shown(entry.name):
                    own = links if entry.is_symlink() else folders if entry.is_dir() else files
                    if own is not files or entry.is_file():
                        own.append(posixpath.join(folder, entry.name))
    except OSError as error:
        raise LandlearnError(
            f"The folder '{folder}' cannot be read: {error.strerror}. Check its permissions."
        ) from error
    return sorted(files), sorted(folders), sorted(links)


def fitting(pattern: str) -> list[str]:
    """The paths that fit a pattern. Unlike `glob`, `**` does not follow links, which may loop."""
    head, stars, tail = pattern.replace(os.sep, "/").partition("**/")
    if not stars or head[-1:] not in ("", "/"):
        return sorted(map(normalised, glob.glob(pattern)))
    folders = [normalised(path) for path in glob.glob(head or "./")]
    for folder in folders:
        checkpoint()
        folders += entries(folder)[1]
    return sorted({path for own in folders for path in fitting(f"{glob.escape(own)}/{tail}")})


def members(archive: str) -> list[str]:
    """The files in an archive, as GDAL reads them in place. Links and paths out are left out."""
    is_zip = archive.lower().endswith(".zip")
    try:
        names = list(_zipped(archive) if is_zip else _tarred(archive))
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
        raise LandlearnError(
            f"The archive '{archive}' is incomplete or damaged, as an unfinished download is. "
            f"{AGAIN}"
        ) from error
    root = f"/vsi{'zip' if is_zip else 'tar'}/{archive}"
    paths = (name.replace("\\", "/").removeprefix("./") for name in names)
    return sorted(f"{root}/{path}" for path in paths if all(map(_is_shown, path.split("/"))))


def archive_of(path: str) -> str | None:
    """The archive on disk that holds this file, if one does."""
    if path.startswith(("/vsizip/", "/vsitar/")):
        outer = path[len("/vsizip/") :]
        while outer != (parent := posixpath.dirname(outer)):
            if parent.lower().endswith(ARCHIVES) and os.path.isfile(parent):
                return parent
            outer = parent
    return None


def checked_header(path: str) -> Header:
    """The header of a whole GeoTIFF or JPEG 2000 file. Other formats could name further files."""
    size, start = size_of(path) or 0, read_bytes(path, 0, len(_JP2))
    if not start.startswith((*_TIFF, _JP2)):
        cause = "is no GeoTIFF or JPEG 2000 file" if size else "is empty"
        raise LandlearnError(f"'{path}' {cause}: its download may have failed. {AGAIN}")
    for sidecar in (f"{path}.msk", f"{path}.ovr"):
        if size_of(sidecar) and not read_bytes(sidecar, 0, 4).startswith(_TIFF):
            raise LandlearnError(f"'{sidecar}' is no TIFF file, and is not followed. Remove it.")
    if start == _JP2:
        if not any(map(gdal.GetDriverByName, _JP2_DRIVERS)):
            raise LandlearnError(
                f"'{path}' is JPEG 2000, which this GDAL cannot read. Install its JP2OpenJPEG "
                "driver (libgdal-jp2openjpeg on conda-forge), or download GeoTIFFs."
            )
        # An archive that could be listed is whole, and seeking in it would inflate the file.
        if not path.startswith("/vsizip/") and not _is_whole_jp2(path, size):
            raise LandlearnError(f"'{path}' is cut short, as an unfinished download is. {AGAIN}")
        return Header(size)
    with opened(path) as dataset:
        band = dataset.GetRasterBand(dataset.RasterCount)
        width, height = band.GetBlockSize()
        last = f"{(band.XSize - 1) // width}_{(band.YSize - 1) // height}"
        end = (band.GetMetadataItem(f"BLOCK_{own}_{last}", "TIFF") for own in ("OFFSET", "SIZE"))
        require_size(path, sum(int(number or 0) for number in end), path)
        scaling = band.GetScale() or 1, band.GetOffset() or 0
        return Header(size, band.DataType, dataset.RasterCount, *scaling, dataset.GetGeoTransform())


def require_local(path: str) -> None:
    """Refuse a virtual raster that reads from a server."""
    if read_bytes(path, 0, 1024).lstrip().startswith(b"<"):
        text = gdal_text(read_bytes(path, 0, size_of(path) or 0))
        if any(map(is_remote, _SOURCES.findall(text))):
            raise LandlearnError(
                f"'{path}' reads from a server, and nothing is fetched for `scenes`. Download "
                "what it reads, and give that instead."
            )


@contextmanager
def opened(path: str) -> Iterator[gdal.Dataset]:
    """A raster, opened without a look at the other files of its folder, which may be thousands."""
    with read_errors(path):
        flags, name = gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR, posixpath.basename(path)
        with gdal.OpenEx(path, flags, sibling_files=[name]) as dataset:
            yield dataset


def _is_shown(name: str) -> bool:
    return bool(name) and not name.startswith(".") and name != "__MACOSX"


def _zipped(archive: str) -> Iterator[str]:
    with zipfile.ZipFile(archive) as file:
        yield from (member.filename for member in file.infolist() if not member.is_dir())


def _tarred(archive: str) -> Iterator[str]:
    with tarfile.open(archive) as file:
        for member in file:
            checkpoint()
            if member.isfile():
                yield member.name
        # A cut between two members ends the listing without an error.
        if file.fileobj is not None and file.fileobj.tell() != file.offset + tarfile.BLOCKSIZE:
            raise EOFError


def _is_whole_jp2(path: str, size: int) -> bool:
    """Whether the boxes fit in the file, and the codestream has its end marker."""
    at = 0
    while len(box := read_bytes(path, at, 16)) == 16:
        length = int.from_bytes(box[:4])
        at += max(int.from_bytes(box[8:]) if length == 1 else length or size - at, 8)
        if box[4:8] == b"jp2c":
            return at <= size and (length > 0 or read_bytes(path, at - 2, 2) == b"\xff\xd9")
    return False
