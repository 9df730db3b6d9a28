"""Finding the band for each of a model's features."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ..features.stack import Stack
from ..rasters.features import Band, Feature, stored_bands
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.job import Job
from ..runtime.options import BAND_MATCHINGS, DEFAULT_EXCLUDED
from ..runtime.text import counted, folded, matches, split_names
from .pairing import pair_files

_NUMBERED = re.compile(r"band_\d+")


class FeatureNames(Protocol):
    """What a model needs, and all that was sampled for it."""

    @property
    def features(self) -> Sequence[str]: ...

    @property
    def sampled(self) -> Sequence[str]: ...


class BandNames(NamedTuple):
    """The bands behind a model's features, and behind all that were sampled for it."""

    features: Sequence[str]
    sampled: Sequence[str]


def match_bands(
    model: FeatureNames, stack: Stack, matching: str, rename: str, job: Job
) -> list[Feature]:
    """One band a feature, in the model's order. `rename` is text like `2023=2024; red=B04`."""
    require_choice("band_matching", matching, BAND_MATCHINGS)
    by_name = matching == "name"
    bands = _by_name(model, stack, rename, job) if by_name else _by_position(model, stack)
    _log_matches(model.features, bands, job)
    return bands


def _log_matches(features: Sequence[str], bands: Sequence[Feature], job: Job) -> None:
    """Where the features are read from, and the first of those whose band has another name."""
    rasters = [*dict.fromkeys(repr(band.image.name) for band in stored_bands(bands))]
    rasters += ["the scenes"] * any(not isinstance(band, Band) for band in bands)
    job.info(f"Reading the model's {counted(len(bands), 'band')} from {listing(rasters, 5)}.")
    pairs = zip(features, bands, strict=True)
    if others := [f"{n} = {b.name} ({b})" for n, b in pairs if folded(n) != folded(b.name)]:
        job.info(f"Check the features whose bands have other names: {listing(others, 12)}.")


def _by_position(model: FeatureNames, stack: Stack) -> list[Feature]:
    bands = _as_sampled(model, stack)
    if len(bands) != len(model.sampled):
        raise LandlearnError(
            f"Matching by position needs the {len(model.sampled)} bands that were sampled "
            f"({listing(model.sampled)}), but the rasters have {len(stack.features)} "
            f"({listing(stack.names)}). Give the same bands in the same order, or match by name."
        )
    by_name = dict(zip(model.sampled, bands, strict=True))
    # Derived features may need a band that was not sampled, which only its name can find.
    by_name = {band.name: band for band in stack.excluded} | by_name
    if absent := [name for name in model.features if name not in by_name]:
        raise LandlearnError(f"No band is named {listing(absent)}. Add it to `rasters`.")
    return [by_name[feature] for feature in model.features]


def _as_sampled(model: FeatureNames, stack: Stack) -> Sequence[Feature]:
    """The stack's features or, if that gives the model's number, also bands that it left out.

    Those are bands with a defect, and quality bands of a kind that the model was trained on.
    """
    if len(stack.features) == len(model.sampled):
        return stack.features
    kinds = [p for p in split_names(DEFAULT_EXCLUDED) if any(matches(n, p) for n in model.sampled)]
    quality = {b for b in stack.bands if any(matches(n, p) for n in b.aliases for p in kinds)}
    defective = {band for band in stack.bands if band.info.defect}
    for added in quality, defective, quality | defective:
        wanted = {*stack.features, *added}
        if len(wanted) == len(model.sampled):
            return [band for band in stack.bands if band in wanted]
    return stack.features


def _by_name(model: FeatureNames, stack: Stack, rename: str, job: Job) -> list[Feature]:
    by_alias: dict[str, list[Feature]] = {}
    for band in (*stack.features, *stack.excluded):
        for alias in set(map(folded, band.aliases)):
            by_alias.setdefault(alias, []).append(band)
    pieces = _replacements(rename)
    wanted = _renamed(model.features, pieces)
    found = [_closest(name, by_alias.get(folded(name), [])) for name in wanted]
    if not pieces and not all(found) and (pairs := _paired(model, stack, found)):
        job.info("The files have other names, so they are paired by the part that differs.")
        found = [bands or [pairs[name]] for name, bands in zip(wanted, found, strict=True)]
    problems = []
    if absent := [name for name, bands in zip(wanted, found, strict=True) if not bands]:
        problems.append(f"No band is named {listing(absent)}")
    problems += [
        f"{name} could be {' or '.join(map(str, bands[:3]))}"
        for name, bands in zip(wanted, found, strict=True)
        if len(bands) > 1
    ]
    if not problems and len({bands[0] for bands in found}) < len(found):
        problems.append("Two features would read the same band")
    unchanged = (old for old, new in zip(model.features, wanted, strict=True) if old == new)
    numbered = any(_NUMBERED.fullmatch(name) and name not in pieces for name in unchanged)
    if not problems and numbered and len(_as_sampled(model, stack)) != len(model.sampled):
        problems.append(
            f"The model knows its bands only by number, and was trained on {len(model.sampled)} of "
            f"them, not {len(stack.features)} (those in `exclude_bands` do not count). `rename` "
            "can pair each with a band, as in band_4=band_2"
        )
    if problems:
        raise LandlearnError(
            f"{'. '.join(problems[:5])}. The model needs: {listing(model.features, 40)}. The "
            f"rasters ({listing(map(repr, stack.titles), 5)}) have: "
            f"{listing(stack.names, 40)}. Give the rasters that have those bands, set `rename` "
            "(such as 2023=2024), or set `band_matching='position'` if the bands are in the "
            "sampled order."
        )
    return [bands[0] for bands in found]


def _paired(model: FeatureNames, stack: Stack, found: list[list[Feature]]) -> dict[str, Feature]:
    """Bands for the features that have none, among those that are named after their file."""
    taken = {band for bands in found for band in bands}
    files: dict[Feature, str] = {
        band: band.name for band in stack.bands if not band.info.description and band not in taken
    }
    names = dict(zip(model.features, map(bool, found), strict=True))
    absent = [name for name in names if not names[name]]
    return pair_files(absent, [name for name in names if names[name]], model.sampled, files)


def _closest(name: str, bands: list[Feature]) -> list[Feature]:
    """The band whose own name this is, if one is; else all that have it as an alias."""
    return [band for band in bands if folded(band.name) == folded(name)] or bands


def renamed(names: Sequence[str], rename: str) -> list[str]:
    """The names after the replacements in `rename`."""
    return _renamed(names, _replacements(rename))


def _replacements(rename: str) -> dict[str, str]:
    pieces = {}
    for entry in split_names(rename):
        old, equals, new = (part.strip() for part in entry.partition("="))
        if not (old and equals):
            raise LandlearnError(f"`rename` cannot be read at '{entry}'. Write it like 2023=2024.")
        pieces[old.lower()] = new
    return pieces


def _renamed(features: Sequence[str], pieces: dict[str, str]) -> list[str]:
    """Replace all the pieces at once, so that `2022=2023; 2023=2024` shifts both years.

    A piece that is a whole feature name renames only that one: `B1=B01` leaves B11 alone.
    """
    if not pieces:
        return list(features)
    whole = {feature.lower() for feature in features}
    choices = (
        f"^{re.escape(old)}$" if old in whole else re.escape(old)
        for old in sorted(pieces, key=len, reverse=True)
    )
    pattern = re.compile("|".join(choices), re.I)
    return [pattern.sub(lambda found: pieces.get(found[0].lower(), found[0]), f) for f in features]
