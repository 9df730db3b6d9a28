"""Feature names for the bands of several rasters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..runtime.errors import LandlearnError
from ..runtime.fields import is_bookkeeping
from ..runtime.text import folded, tidy
from .source import Source


@dataclass(frozen=True, eq=False)
class Band:
    """A band of a stack: its feature name, and every name it answers to, shortest first."""

    source: Source
    number: int
    name: str
    aliases: tuple[str, ...]

    def __str__(self) -> str:
        return f"band {self.number} of '{self.source.name}'"


def name_bands(sources: Sequence[Source]) -> list[Band]:
    """Give each band the shortest name that no other band has, whatever the order of sources."""
    places = [(source, number) for source in sources for number in source.bands]
    ladders = [ladder for source in sources for ladder in _ladders(source, alone=len(sources) == 1)]
    steps = [0] * len(ladders)
    while True:
        names = [ladder[step] for ladder, step in zip(ladders, steps, strict=True)]
        uses = Counter(map(folded, names))
        clashing = [index for index, name in enumerate(names) if uses[folded(name)] > 1]
        climbing = [index for index in clashing if steps[index] + 1 < len(ladders[index])]
        if not climbing:
            break
        for index in climbing:
            steps[index] += 1
    if clashing:
        source, number = places[clashing[0]]
        raise LandlearnError(
            f"Band {number} of '{source.name}' cannot be told from a band of another raster with "
            "the same name and folder. Give each raster once, and under a name of its own."
        )
    return [
        Band(source, number, name, _aliases(source, ladder))
        for (source, number), name, ladder in zip(places, names, ladders, strict=True)
    ]


def _ladders(source: Source, alone: bool) -> list[list[str]]:
    """For each band, ever longer names: its own, then with the stem and the folders in front."""
    described = _descriptions(source)
    *folders, stem = source.location
    ladders = []
    for number, description in described.items():
        if description:
            ladder = [description]
            prefixes = [stem, *reversed(folders)]
        else:
            ladder = [_safe(stem if len(described) == 1 else f"{stem}_{number}")]
            prefixes = list(reversed(folders))
        for prefix in prefixes:
            ladder.append(_safe(f"{prefix}_{ladder[-1]}"))
        ladders.append([f"band_{number}", *ladder] if alone and not description else ladder)
    return ladders


def _descriptions(source: Source) -> dict[int, str]:
    """Each band's description, followed by its number where the raster repeats it."""
    names = {number: _safe(band.description) for number, band in source.bands.items()}
    while True:
        uses = Counter(folded(name) for name in names.values() if name)
        repeats = {n: f"{name}_{n}" for n, name in names.items() if uses[folded(name)] > 1}
        if not repeats:
            return names
        names |= repeats


def _aliases(source: Source, ladder: list[str]) -> tuple[str, ...]:
    return *ladder, *(_safe(f"{folder}_{ladder[0]}") for folder in source.location[-2:-1])


def _safe(text: str) -> str:
    """A name that survives as a field and in a list, and that training takes as a feature."""
    name = tidy(text).replace(";", "_")
    return f"band_{name}" if is_bookkeeping(name) or name.startswith(tuple("=+-@")) else name
