"""Feature names for the bands of several rasters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..runtime.errors import LandlearnError
from ..runtime.fields import is_bookkeeping
from ..runtime.text import folded, tidy
from .mosaic import Image


class BandName(NamedTuple):
    """A band's feature name, and every name that it is known by, shortest first."""

    source: Image
    number: int
    name: str
    aliases: tuple[str, ...]


def name_bands(sources: Sequence[Image]) -> list[BandName]:
    """Give each band the shortest name that no other band has, whatever the order of sources."""
    places = [(source, number) for source in sources for number in source.bands]
    candidates = [own for source in sources for own in _candidates(source, alone=len(sources) == 1)]
    steps = [0] * len(candidates)
    while True:
        names = [own[step] for own, step in zip(candidates, steps, strict=True)]
        uses = Counter(map(folded, names))
        clashing = [index for index, name in enumerate(names) if uses[folded(name)] > 1]
        longer = [index for index in clashing if steps[index] + 1 < len(candidates[index])]
        if not longer:
            break
        for index in longer:
            steps[index] += 1
    if clashing:
        source, number = places[clashing[0]]
        raise LandlearnError(
            f"Band {number} of '{source.name}' cannot be told from a band of another raster with "
            "the same name and folder. Give each raster once, and under a name of its own."
        )
    return [
        BandName(source, number, name, _aliases(source, own))
        for (source, number), name, own in zip(places, names, candidates, strict=True)
    ]


def _candidates(source: Image, alone: bool) -> list[list[str]]:
    """For each band, ever longer names: its own, then with the stem and the folders in front."""
    described = _descriptions(source)
    *folders, stem = source.location
    candidates = []
    for number, description in described.items():
        if description:
            own = [description]
            prefixes = [stem, *reversed(folders)]
        else:
            own = [_safe(stem if len(described) == 1 else f"{stem}_{number}")]
            prefixes = list(reversed(folders))
        for prefix in prefixes:
            own.append(_safe(f"{prefix}_{own[-1]}"))
        candidates.append([f"band_{number}", *own] if alone and not description else own)
    return candidates


def _descriptions(source: Image) -> dict[int, str]:
    """Each band's description, followed by its number where the raster repeats it."""
    names = {number: _safe(band.description) for number, band in source.bands.items()}
    while True:
        uses = Counter(folded(name) for name in names.values() if name)
        repeats = {n: f"{name}_{n}" for n, name in names.items() if uses[folded(name)] > 1}
        if not repeats:
            return names
        names |= repeats


def _aliases(source: Image, own: list[str]) -> tuple[str, ...]:
    return *own, *(_safe(f"{folder}_{own[0]}") for folder in source.location[-2:-1])


def _safe(text: str) -> str:
    """A name that survives as a field and in a list, and that training takes as a feature."""
    name = tidy(text).replace(";", "_")
    return f"band_{name}" if is_bookkeeping(name) or name.startswith(tuple("=+-@")) else name
