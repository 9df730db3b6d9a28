"""Which band of a reference image each band of another image stands for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from os.path import commonprefix

from ..features.stack import Stack
from ..models.matching import renamed
from ..models.pairing import pair_files
from ..rasters.features import Band, Feature
from ..rasters.filenames import parts_of, sensor
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.job import Job
from ..runtime.options import BAND_MATCHINGS
from ..runtime.text import folded
from ..scenes.dates import read_dates

type Pairs = dict[Feature, Feature]


def pair_bands(image: Stack, reference: Stack, matching: str, rename: str, job: Job) -> Pairs:
    """The reference's band for each of the image's that has one, in the image's order.

    `rename` changes the reference's names, as it does those of a model.
    """
    require_choice("band_matching", matching, BAND_MATCHINGS)
    is_even = len(image.features) == len(reference.features)
    # Files may have been listed in any order, and descriptions that differ may mean other bands.
    is_plain = all(len(own.titles) == 1 for own in (image, reference)) and any(
        all(map(_is_unnamed, own.features)) for own in (image, reference)
    )
    if is_even and (matching == "position" or (is_plain and not rename)):
        job.info("Bands are paired by position.")
        return dict(zip(image.features, reference.features, strict=True))
    pairs = _by_name(image, reference, rename, is_even) if matching == "name" else {}
    if not pairs:
        raise LandlearnError(
            f"The bands of {listing(map(repr, image.titles), 3)} ({listing(image.names, 20)}) "
            f"cannot be paired by {matching} with those of "
            f"{listing(map(repr, reference.titles), 3)} ({listing(reference.names, 20)}). Set "
            "`rename` to turn the reference's names into the image's (such as 2023=2024), or give "
            "as many bands in the same order and set `band_matching='position'`."
        )
    return {band: pairs[band] for band in image.features if band in pairs}


def _by_name(image: Stack, reference: Stack, rename: str, is_even: bool) -> Pairs:
    wanted = dict(zip(reference.features, renamed(reference.names, rename), strict=True))
    changed = {band: name for band, name in wanted.items() if name != band.name}
    # A number means the same band only among as many bands.
    wanted = {b: n for b, n in wanted.items() if is_even or b in changed or not _is_numbered(b)}
    # In a file that holds both dates, the renamed bands take the place of the other date's.
    replaced = {*map(folded, changed.values())}
    wanted = {b: n for b, n in wanted.items() if b in changed or folded(n) not in replaced}
    pairs: Pairs = {}

    def add(others: dict[Feature, str], key: Callable[[str], object]) -> None:
        taken = set(pairs.values())
        own = _unique({band: key(band.name) for band in image.features if band not in pairs})
        other = _unique({band: key(name) for band, name in others.items() if band not in taken})
        pairs.update({own[name]: other[name] for name in own if name in other})

    add(wanted, folded)
    names = {name: band for band, name in wanted.items() if band not in pairs.values()}
    files = {band: band.name for band in image.features if _is_unnamed(band) and band not in pairs}
    if names and files:
        found = pair_files([*names], [], reference.names, files)
        pairs |= {band: names[name] for name, band in found.items()}
    add(wanted, _undated)
    return pairs


def _unique(keys: dict[Feature, object]) -> dict[object, Feature]:
    uses = Counter(keys.values())
    return {key: band for band, key in keys.items() if uses[key] == 1}


def _undated(name: str) -> object:
    try:
        (dated,) = read_dates([name], [name])
    except LandlearnError:  # a date that reads in two ways
        dated = None
    return sensor(name), parts_of(folded(dated.rest if dated else name))


def _is_unnamed(band: Feature) -> bool:
    return isinstance(band, Band) and not band.info.description


def _is_numbered(band: Feature) -> bool:
    return _is_unnamed(band) and bool(re.fullmatch(r"band_\d+", band.name))


def rename_text(old: Sequence[str], new: Sequence[str]) -> str:
    """The `rename` that turns these names into those, as one replacement if that will do."""
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if folded(a) != folded(b)]
    if len(pairs) > 1:
        first, second = (name.split("_") for name in pairs[0])
        end = len(commonprefix([first[::-1], second[::-1]]))
        short = "=".join("_".join(parts[: len(parts) - end]) for parts in (first, second))
        if not short.startswith("=") and renamed(old, short) == list(new):
            return short
    return "; ".join(map("=".join, pairs))
