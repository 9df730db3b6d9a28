"""Scenes from rasters that are no known product, but have dates."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from ..rasters.alignment import shared_part
from ..rasters.filenames import Parts, band_numbers, parts_of
from ..rasters.fill import MASK_VALUES
from ..rasters.grid import Grid
from ..rasters.imagery import is_spectral
from ..rasters.source import Raster, Source
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import checkpoint
from ..runtime.options import DEFAULT_EXCLUDED
from ..runtime.text import folded, matches, split_names
from .landsat_exports import are_stored_numbers, as_reflectance, with_common_names
from .products.quality import QA_PIXEL, SCL
from .scene import Asset, Flags, QualityBand, Scene
from .spectral import find_index
from .timeline import DatedBand, date_bands, spread

# Parts of a name that tell the satellite, the tile, the year or the piece of an export.
_NOT_OF_THE_BAND = re.compile(
    r"s2[a-d]|sen2[a-d]|l[ceot]0[4-9]|lnd0[4-9]|t?\d\d[c-x][a-z]{2}|h\d\dv\d\d|aid\d+"
    r"|(19|20)\d\d|\d{6,}"
)
_ANY_CLOUD = Flags(above=0)
_QUALITY = {
    r"(.*_)?scl(_\d+m)?": SCL,
    r"(.*_)?qa_pixel": QA_PIXEL,
    r"(.*_)?qa60": (Flags(bits=0b11 << 10), Flags()),
    # That of Landsat Collection 1: shadow and cloud; fill.
    r"(.*_)?pixel_qa": (Flags(bits=0b101000), Flags(bits=1)),
    r"(?!(.*_)?(no|without|masked)_clouds?$)(.*_)?(clm|clouds?|cloud_?mask)": (_ANY_CLOUD, Flags()),
}
_CLEAR = re.compile(r"(.*_)?(is_?)?(clear|valid|cloud_?free)(_.*)?")
_SAME_PLACE = 0.6
# Earth Engine writes 0 under its masks, with no nodata tag. Measurements are seldom exactly 0.
_SHARE_OF_ZEROS = 0.02
_FEWEST_PIXELS = 400
_OTHER_UNITS = 30
_MOST_MASK_CLASSES = 20

type _Key = tuple[date, int, int, int]
"""The date, the place, which of its file's bands of that date it is, and which version."""


def dated_scenes(rasters: Sequence[Raster]) -> list[Scene]:
    """A scene for each date and place. Rasters with no date are skipped, unless all are."""
    bands = date_bands(_opened(rasters))
    undated = _undated(bands)
    if not (bands := [band for band in bands if band.date]):
        raise LandlearnError(
            f"No date is found for {undated}. Put dates such as 2025-06-30 in the names of the "
            "files or bands, or list one for each band in a file dates.txt beside them. Rasters "
            "with no date belong in `rasters`."
        )
    grouped = _grouped(bands)
    fills, notes = _fill_values(grouped.values())
    scenes = [_scene(key, grouped[key], fills) for key in sorted(grouped)]
    groups = [grouped[key] for key in sorted(grouped)]
    if are_stored_numbers(groups):
        scenes = [*map(as_reflectance, scenes)]
        notes.append("Landsat's SR bands hold the numbers of Collection 2, and become reflectance.")
    scenes = with_common_names(scenes, groups)
    warnings = [f"Skipped in `scenes`, as they have no date: {undated}."] * bool(undated)
    return [replace(scene, notes=notes, warnings=warnings) for scene in scenes]


def with_cloud_masks(scenes: Sequence[Scene], masks: Sequence[Raster]) -> list[Scene]:
    """The scenes, each with the mask of its date and place. Undated bands pair by their number."""
    if not masks:
        return list(scenes)
    bands = date_bands(_opened(masks))
    flags = {source: _mask_flags(own) for source, own in _by_source(bands).items()}
    by_date: dict[date | None, list[DatedBand]] = {}
    for band in bands:
        by_date.setdefault(band.date, []).append(band)
    masked, lacking = [], []
    for scene in scenes:
        if mask := _mask_of(scene, by_date):
            quality = QualityBand(mask.source.raster, mask.number, *flags[mask.source])
            scene = replace(scene, quality=(*scene.quality, quality))
        elif not scene.quality:
            lacking.append(scene.date)
        masked.append(scene)
    if lacking:
        raise LandlearnError(
            f"`cloud_masks` ({listing((repr(source.name) for source in flags), 3)}) has no mask "
            f"for {listing(dict.fromkeys(lacking), 10)}. Put each scene's date in the name of its "
            "mask, or leave those scenes out."
        )
    return masked


def _opened(rasters: Sequence[Raster]) -> list[Source]:
    sources = []
    for raster in rasters:
        checkpoint()
        sources.append(Source(raster, detect_fill=False))
        sources[-1].close()
    return sources


def _by_source(bands: Iterable[DatedBand]) -> dict[Source, list[DatedBand]]:
    found: dict[Source, list[DatedBand]] = {}
    for band in bands:
        found.setdefault(band.source, []).append(band)
    return found


def _undated(bands: Sequence[DatedBand]) -> str:
    names = [
        repr(source.name)
        if len(own) == len(source.bands)
        else f"band {listing((band.number for band in own), 3)} of '{source.name}'"
        for source, own in _by_source(band for band in bands if not band.date).items()
    ]
    return listing(names, 5) if names else ""


def _places(grids: Iterable[Grid]) -> dict[Grid, int]:
    """A number for each grid, which those that mostly cover each other share."""
    firsts: list[Grid] = []
    places = {}
    for grid in dict.fromkeys(grids):
        checkpoint()
        same = (n for n, first in enumerate(firsts) if _shared(grid, first) > _SAME_PLACE)
        places[grid] = next(same, len(firsts))
        firsts += [grid] * (places[grid] == len(firsts))
    return places


def _shared(one: Grid, other: Grid) -> float:
    return 1 if one == other else min(shared_part(one, other), shared_part(other, one))


def _grouped(bands: Sequence[DatedBand]) -> dict[_Key, dict[str, DatedBand]]:
    places = _places(band.source.grid for band in bands)
    scenes: dict[_Key, dict[str, DatedBand]] = {}
    repeats: Counter[Hashable] = Counter()
    for band, name in zip(bands, _names(bands, places), strict=True):
        day, place, version = band.date or date.min, places[band.source.grid], 0
        repeat = repeats[band.source, day, name]
        repeats[band.source, day, name] += 1
        while other := scenes.get((day, place, repeat, version), {}).get(name):
            if _kept(other.stem) != _kept(band.stem):
                raise LandlearnError(
                    f"'{other.source.name}' and '{band.source.name}' both have a band {name} of "
                    f"{day}, for the same place. Give only one of them, or rename their bands."
                )
            version += 1
        scenes.setdefault((day, place, repeat, version), {})[name] = band
    return scenes


def _kept(name: str) -> Parts:
    return tuple(part for part in parts_of(name) if not _NOT_OF_THE_BAND.fullmatch(folded(part)))


def _names(bands: Sequence[DatedBand], places: dict[Grid, int]) -> list[str]:
    """What is left of each band's name without its date, its tile and any running number."""
    at_once = Counter((band.source, band.date) for band in bands)
    are_in_folders = len({_kept(band.folder) for band in bands}) > 1
    are_alike = len({_kept(band.stem) for band in bands}) == 1
    names, numbers = [], []
    for band in bands:
        name = _kept(band.description)
        is_numbered = not name and at_once[band.source, band.date] == len(band.source.bands) > 1
        if not (name or (is_numbered and are_alike)):
            name = _kept(band.stem) or (_kept(band.folder) if are_in_folders else ())
        names.append(name)
        numbers.append((str(band.number),) * is_numbered)
    dates: dict[str, set[date | None]] = {}
    where: dict[str, set[int]] = {}
    for band, name in zip(bands, names, strict=True):
        for part in map(folded, name):
            dates.setdefault(part, set()).add(band.date)
            where.setdefault(part, set()).add(places[band.source.grid])
    n_dates, n_places = len({band.date for band in bands}), len(set(places.values()))
    dropped = {
        part
        for part in dates
        if (part.isdecimal() and 2 * len(dates[part]) <= n_dates)
        or (len(where[part]) < n_places and not (band_numbers(part) or _is_imagery(part)))
    }
    spellings: dict[str, str] = {}
    kept = ([part for part in name if folded(part) not in dropped] or ["band"] for name in names)
    joined = ("_".join([*name, *number]) for name, number in zip(kept, numbers, strict=True))
    return [spellings.setdefault(folded(name), name) for name in joined]


def _is_imagery(name: str) -> bool:
    return is_spectral(name) or any(map(find_index, parts_of(name)))


def _fill_values(
    scenes: Iterable[dict[str, DatedBand]],
) -> tuple[dict[str, tuple[float, ...]], list[str]]:
    """The untagged fill of each band, judged from a few of its dates, and a note on it."""
    series: dict[str, list[DatedBand]] = {}
    for scene in scenes:
        for name, band in scene.items():
            series.setdefault(name, []).append(band)
    fills, seen = {}, set()
    for name, bands in series.items():
        if (flags := _quality(name)) and flags[0] == _ANY_CLOUD:
            _require_no_probability(name, bands)
        if flags or not bands[0].source.raster.detect_fill:
            continue
        surveyed = {band: band.survey() for band in spread(bands)}
        _require_same_units(name, bands)
        found = [survey.fill_values(0, False) for survey in surveyed.values()]
        found += [
            {0: True}
            for band, survey in surveyed.items()
            if _is_imagery(name)
            and band.source.bands[band.number].nodata is None
            and band.source.grid.window.size >= _FEWEST_PIXELS
            and survey.share_of(0, 0) > _SHARE_OF_ZEROS
        ]
        fills[name] = tuple({value for own in found for value in own})
        seen |= {value for own in found for value in own if own[value]}
    note = (
        f"The scenes hold {listing(f'{value:.10g}' for value in sorted(seen))} with no nodata tag, "
        "which is taken as missing. If that is data, switch `detect_fill` off."
    )
    return fills, [note] * bool(seen)


def _require_no_probability(name: str, bands: Sequence[DatedBand]) -> None:
    """Refuse a cloud band with more values than a mask has classes: all above 0 would be cloud."""
    for band in spread(bands):
        if len(values := np.unique(band.survey().values(0))) > _MOST_MASK_CLASSES:
            raise LandlearnError(
                f"{name} of '{band.source.name}' runs from {values[0]:.5g} to {values[-1]:.5g}, "
                "but a cloud mask has 1 under cloud and 0 elsewhere. Convert it with the raster "
                "calculator, or rename it if it is no mask."
            )


def _require_same_units(name: str, bands: Sequence[DatedBand]) -> None:
    """Refuse dates in whole numbers beside dates in fractions, as 0 to 10,000 beside 0 to 1."""
    kinds = {}
    for band in bands:
        info = band.source.bands[band.number]
        kinds[info.stored.kind == "f" or info.is_scaled, info.stored.itemsize == 1] = band
    sizes = {}
    for band in kinds.values() if len(kinds) > 1 else ():
        if len(values := (known := band.survey().values(0))[known != 0]):
            sizes[band] = np.median(np.abs(values * band.source.bands[band.number].scale))
    if sizes and max(sizes.values()) > _OTHER_UNITS * min(sizes.values()):
        low, high = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
        raise LandlearnError(
            f"{name} is about {sizes[low]:.3g} in '{low.source.name}', but {sizes[high]:.3g} in "
            f"'{high.source.name}'. Convert all dates to the same units and data type."
        )


def _quality(name: str) -> tuple[Flags, Flags] | None:
    """The cloud and the invalid pixels of a quality band that is known by its name."""
    return next((_QUALITY[known] for known in _QUALITY if re.fullmatch(known, folded(name))), None)


def _scene(key: _Key, bands: dict[str, DatedBand], fills: dict[str, tuple[float, ...]]) -> Scene:
    assets, quality = {}, []
    for name, (source, number, *_) in bands.items():
        if flags := _quality(name):
            quality.append(QualityBand(source.raster, number, *flags))
        else:
            info, parts = source.bands[number], parts_of(name)
            aliases = tuple("_".join(parts[start:]) for start in range(1, len(parts)))
            fill = fills.get(name, ())
            assets[name] = Asset(
                source.raster, number, info.scale, info.offset, fill, False, aliases
            )
    patterns = split_names(DEFAULT_EXCLUDED)
    optional = frozenset(name for name in assets if any(matches(name, p) for p in patterns))
    source = next(iter(bands.values())).source
    if not assets:
        raise LandlearnError(
            f"'{source.name}' is a cloud mask of {key[0]}, but `scenes` has no image of that date "
            "and place. Add the image, or give the masks in `cloud_masks`."
        )
    return Scene(
        source.name,
        "dated rasters",
        key[0],
        assets,
        quality,
        overpass=str(key[2] or ""),
        optional=optional,
    )


def _mask_flags(bands: Sequence[DatedBand]) -> tuple[Flags, Flags]:
    source = bands[0].source
    names = ["_".join(_kept(name)).lower() for name in (bands[0].description, bands[0].stem)]
    known = [flags for name in names if (flags := _quality(name))]
    if known and known[0][0] != _ANY_CLOUD:
        return known[0]
    nodata = source.bands[bands[0].number].nodata
    for band in spread(bands):
        if len(odd := np.setdiff1d(band.survey().values(0), MASK_VALUES)):
            raise LandlearnError(
                f"'{source.name}' holds values such as {odd[-1]:.5g}, but a raster of "
                "`cloud_masks` has 1 under cloud and 0 elsewhere. Convert it with the raster "
                "calculator. Bands named SCL, QA_PIXEL or QA60 are understood as they are."
            )
    invalid = Flags((int(nodata),)) if nodata and nodata != 1 else Flags()
    if any(map(_CLEAR.fullmatch, names)):
        return Flags((0,)), invalid
    return Flags(tuple({1, 255} - {*invalid.values})), invalid


def _mask_of(scene: Scene, by_date: dict[date | None, list[DatedBand]]) -> DatedBand | None:
    asset = next(iter(scene.bands.values()))
    masks = by_date.get(scene.date, [])
    if len(masks) == 1:
        return masks[0]
    source = Source(asset.raster, detect_fill=False)
    source.close()
    masks = masks or [
        mask
        for mask in by_date.get(None, [])
        if mask.number == asset.number and len(mask.source.bands) == len(source.bands) > 1
    ]
    shares = [shared_part(source.grid, mask.source.grid) for mask in masks]
    best = [mask for mask, share in zip(masks, shares, strict=True) if share == max(shares) > 0]
    repeat = int(scene.overpass) if scene.overpass.isdecimal() else 0
    return best[min(repeat, len(best) - 1)] if best else None
