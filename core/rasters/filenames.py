"""The parts of file names such as `LC08_L2SP_190028_20230612_SR_B3`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..runtime.text import folded

# What ERDAS, ENVI and ArcGIS call a band that has no name.
DEFAULT_DESCRIPTION = re.compile(r"((band|layer)[ _]?\d+)?", re.IGNORECASE)
_BAND = re.compile(r"b\d{1,2}a?")
# Sensors that give one band number to different wavelengths.
_SENSORS = {
    "OLI": re.compile(r"l[co]0?[89](\d{13}.*)?|l30"),
    "TM": re.compile(r"l[te]0?[457](\d{13}.*)?"),
    "MSS": re.compile(r"lm0?[1-5](\d{13}.*)?"),
}

type Parts = tuple[str, ...]


def parts_of(name: str) -> Parts:
    """The runs of letters and digits in a name."""
    return tuple(re.findall(r"[^\W_]+", name))


def shared_ends(names: Sequence[Parts]) -> tuple[int, int]:
    """How many parts all the names start with, and end with. Each keeps at least one."""
    room = min(map(len, names)) - 1
    start = end = 0
    while start < room and len({name[start] for name in names}) == 1:
        start += 1
    while start + end < room and len({name[-1 - end] for name in names}) == 1:
        end += 1
    return start, end


def band_numbers(name: str) -> Parts:
    """The parts such as B3 or B8A."""
    return tuple(filter(_BAND.fullmatch, parts_of(folded(name))))


def sensor(name: str) -> str:
    """The Landsat sensor that a product's name gives, if it gives one."""
    parts = parts_of(folded(name))
    return next((own for own, code in _SENSORS.items() if any(map(code.fullmatch, parts))), "")
