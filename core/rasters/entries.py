"""The rasters that a folder, a pattern or a file of several variables stands for."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from osgeo import gdal

from ..runtime.errors import LandlearnError, listing, without_credentials
from ..runtime.text import counted, natural_key
from .datasets import dependencies, identify, read_errors
from .predictions import marked_bands
from .source import Raster, RasterLike

_SIDECARS = (
    *(".aux.xml", ".aux", ".ovr", ".rrd", ".msk", ".hdr", ".prj", ".qml", ".qmd", ".vat.dbf"),
    *(".tfw", ".jgw", ".pgw", ".j2w", ".wld"),
)
# A file with one of these endings that does not open is damaged, rather than no raster.
_RASTERS = (
    *(".tif", ".tiff", ".vrt", ".jp2", ".img", ".pix", ".bsq", ".bil", ".bip", ".hgt", ".asc"),
    *(".nc", ".hdf", ".h5", ".png", ".jpg", ".jpeg", ".ecw", ".sid"),
)
# GDAL can read these as rasters, but beside images they are points or documents.
_NOT_IMAGES = (".csv", ".pdf", ".kml", ".kmz", ".json", ".xml")
_CONTAINERS = (".nc", ".nc4", ".h5", ".he5", ".hdf", ".hdf5", ".zarr")


class _File(NamedTuple):
    is_placed: bool
    is_virtual: bool
    is_output: bool
    files: list[str]


@dataclass
class Entries:
    """The `rasters` to open, and what the log should say of how they were found."""

    rasters: list[RasterLike] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def expand(given: Iterable[RasterLike]) -> Entries:
    """Each entry as it is, or else the rasters that it stands for."""
    found = Entries()
    for entry in given:
        raster = entry if isinstance(entry, Raster) else Raster(entry)
        if isinstance(raster.source, gdal.Dataset):
            found.rasters.append(entry)
            continue
        text = os.fspath(raster.source)
        for path in _listed(text, found) if _is_list(text) else [text]:
            parts = _variables(path) or [path]
            found.rasters += [
                entry if part == text else replace(raster, source=part, name="") for part in parts
            ]
    return found


def stands_for_several(path: str) -> bool:
    """Whether this is a folder, a pattern or a file of several variables."""
    return _is_list(path) or bool(_variables(path))


def _is_list(path: str) -> bool:
    if os.path.isdir(path):
        return _look_at(path) is None
    is_plain = not (path.startswith(("/vsi", "<")) or ":" in os.path.splitdrive(path)[1])
    return is_plain and not os.path.exists(path) and any(sign in path for sign in "*?[")


def _listed(entry: str, found: Entries) -> list[str]:
    """The rasters in a folder or that fit a pattern, by name."""
    pattern = os.path.join(glob.escape(entry), "*") if os.path.isdir(entry) else entry
    paths = sorted(glob.glob(pattern, recursive=True), key=natural_key)
    paths = [path for path in paths if not path.lower().endswith(_SIDECARS)]
    rasters = {path: file for path in paths if (file := _look_at(path))}
    parts = {
        os.path.realpath(part): path
        for path, file in rasters.items()
        for part in (dependencies(path) if file.is_virtual else file.files)
        if os.path.realpath(part) != os.path.realpath(path)
    }
    is_placed = any(file.is_placed and not file.is_output for file in rasters.values())
    used, others, folders, unplaced, behind, outputs = (list[str]() for _ in range(6))
    for path in paths:
        if owner := parts.get(os.path.realpath(path)):
            behind += [path] * (rasters[owner].is_virtual and path in rasters)
        elif path in rasters and rasters[path].is_output:
            outputs.append(path)
        elif path in rasters:
            (used if rasters[path].is_placed or not is_placed else unplaced).append(path)
        elif os.path.isdir(path):
            folders += [path] * ("**" not in pattern)
        else:
            (used if path.lower().endswith(_RASTERS) else others).append(path)
    inside = "Give a pattern such as folder/**/*.tif for the rasters in folders."
    by_name = "To use one as a feature, give its own path and set `allow_predictions=True`."
    if outputs and not used:
        raise LandlearnError(
            f"'{entry}' gives only Landlearn's own outputs: {_names(outputs)}. {by_name}"
        )
    if not used:
        remedy = inside if folders else "Check the path."
        raise LandlearnError(f"No raster is found at '{entry}'. {remedy}")
    found.notes.append(f"'{entry}' gives {counted(len(used), 'raster')}: {_names(used)}.")
    for log, skipped, reason in (
        (found.notes, others, "as they are no rasters"),
        (found.notes, behind, "as a virtual raster there reads them"),
        (found.warnings, unplaced, "as they have no georeferencing"),
        (found.warnings, outputs, "as they are Landlearn's own outputs"),
        (found.warnings, folders, "as they are folders"),
    ):
        if skipped:
            remedy = f" {inside}" if skipped is folders else f" {by_name}" * (skipped is outputs)
            log.append(f"Skipped in '{entry}', {reason}: {_names(skipped)}.{remedy}")
    return used


def _look_at(path: str) -> _File | None:
    if path.lower().endswith(_NOT_IMAGES) or (dataset := _open(path)) is None:
        return None
    with read_errors(os.path.basename(path)):
        driver = dataset.GetDriver().ShortName
        if driver == "XYZ" and not path.lower().endswith(".xyz"):
            return None
        is_placed = bool(
            not dataset.RasterCount
            or dataset.GetGeoTransform(can_return_null=True)
            or dataset.GetGCPCount()
            or dataset.GetMetadata("RPC")
        )
        is_output = 0 < len(marked_bands(dataset)) == dataset.RasterCount
        return _File(is_placed, driver == "VRT", is_output, dataset.GetFileList() or [])


def _variables(path: str) -> list[str]:
    """The variables of a container, if they have one size. Of others, a refusal lists them."""
    if (
        not without_credentials(path).lower().rstrip("/").endswith(_CONTAINERS)
        or (dataset := _open(path)) is None
    ):
        return []
    with read_errors(identify(path, "")[1]):
        names = [] if dataset.RasterCount else [name for name, _ in dataset.GetSubDatasets()]
        sizes = {part and (part.RasterXSize, part.RasterYSize) for part in map(_open, names)}
    return names if len(sizes) == 1 else []


def _open(path: str) -> gdal.Dataset | None:
    with suppress(LandlearnError), read_errors(""), gdal.quiet_errors():
        return gdal.OpenEx(path, gdal.OF_RASTER)
    return None


def _names(paths: list[str]) -> str:
    return listing(map(os.path.basename, paths))
