"""Choosing colours that differ to the eye, also with deuteranopia or protanopia.

The distance between two colours is the least of those in CIELAB under the three kinds of vision.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from ..runtime.arrays import Array

# After Okabe and Ito, and Paul Tol. Blues and greens come last, as they suggest water and plants.
_PALETTE = (
    *("#e69f00", "#882255", "#cc79a7", "#f0e442", "#332288", "#d55e00"),
    *("#bbbbbb", "#aa4499", "#56b4e9", "#009e73", "#0072b2", "#333333"),
)
# On linear RGB: normal vision, then protanopia and deuteranopia after Machado et al. (2009).
_VISIONS = (
    ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    ((0.1523, 1.0526, -0.2049), (0.1145, 0.7863, 0.0992), (-0.0039, -0.0481, 1.0520)),
    ((0.3673, 0.8606, -0.2279), (0.2801, 0.6725, 0.0474), (-0.0118, 0.0429, 0.9689)),
)
_TO_XYZ = (0.4339, 0.3762, 0.1899), (0.2126, 0.7152, 0.0722), (0.0177, 0.1095, 0.8728)
_TO_LAB = (0, 116, 0), (500, -500, 0), (0, 200, -200)
_NOTICEABLE, _DISTINCT, _CLEARLY_DISTINCT = 5, 12, 22
_SHADE_HUES = np.radians(26)
_SHADE_LIGHTNESS, _SHADE_CHROMA, _GREY_CHROMA = 38, 25, 14
_MOST_CHROMA = 80
# What a shade loses for each unit that it lies from the wanted colour.
_DRIFT_COST = 0.15


def distinct_colours(wanted: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """A #rrggbb for each of the `wanted` colours, unlike the others and those that are `taken`.

    A colour that is too like an earlier one becomes a shade of itself. An empty text takes a colour
    of the palette.
    """
    names, lab = _candidates()
    gaps = np.full((len(_VISIONS), len(names)), np.inf)
    used, chosen = list[Array](), [""] * len(wanted)

    def take(colour: str) -> str:
        used.append(own := _lab([colour]))
        np.minimum(gaps, _distances(lab, own), out=gaps)
        return colour

    for colour in taken:
        take(colour)
    for place, colour in enumerate(wanted):
        if colour and (not used or _is_distinct(_distances(np.dstack(used), _lab([colour])))):
            chosen[place] = take(colour)
    for place, colour in enumerate(wanted):
        if colour and not chosen[place]:
            chosen[place] = take(names[_shade(colour, gaps)])
    for place, colour in enumerate(wanted):
        if not colour:
            least = gaps.min(axis=0)
            free = np.flatnonzero(least[: len(_PALETTE)] >= _CLEARLY_DISTINCT)
            chosen[place] = take(names[free[0] if len(free) else least.argmax()])
    return chosen


def _is_distinct(distances: Array) -> bool:
    return bool(distances.min() >= _DISTINCT and distances[0].min() >= _CLEARLY_DISTINCT)


def _shade(colour: str, gaps: Array) -> int:
    """The candidate of about this hue that is most unlike the colours in use, by their `gaps`."""
    every, own = _candidates()[1][0], _lab([colour])[0]
    tints, tint = every[1] + 1j * every[2], complex(own[1, 0], own[2, 0])
    is_shade = np.abs(every[0] - own[0]) <= _SHADE_LIGHTNESS
    if abs(tint) < _GREY_CHROMA:
        is_shade &= np.abs(tints - tint) < _GREY_CHROMA
    else:
        is_shade &= np.abs(np.angle(tints / tint)) <= _SHADE_HUES
        is_shade &= np.abs(tints) >= min(_SHADE_CHROMA, abs(tint) / 1.5)
    least = gaps.min(axis=0)
    if not (is_shade := is_shade & (least >= _NOTICEABLE)).any():
        return int(least.argmax())
    merit = least.clip(0, _CLEARLY_DISTINCT) + gaps[0].clip(0, 1.5 * _CLEARLY_DISTINCT) / 2
    merit -= _DRIFT_COST * np.linalg.norm(every - own, axis=0)
    return int(np.where(is_shade, merit, -np.inf).argmax())


@cache
def _candidates() -> tuple[list[str], Array]:
    """The palette, then a grid over all colours but garish ones and black, with their CIELAB."""
    levels = [f"{level:02x}" for level in range(17, 256, 17)]
    names = [*_PALETTE, *(f"#{r}{g}{b}" for r in levels for g in levels for b in levels)]
    lab = _lab(names)
    is_kept = (np.hypot(*lab[0, 1:]) <= _MOST_CHROMA) & (lab[0, 0] > 18) & (lab[0, 0] < 95)
    is_kept[: len(_PALETTE)] = True
    return [name for name, kept in zip(names, is_kept, strict=True) if kept], lab[..., is_kept]


def _lab(colours: Sequence[str]) -> Array:
    """(visions, 3, colours), rounded so that every machine makes the same choices."""
    digits = bytes.fromhex("".join(colour[1:] for colour in colours))
    rgb = np.frombuffer(digits, np.uint8).reshape(-1, 3).T / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = np.array(_TO_XYZ) @ (np.array(_VISIONS) @ linear).clip(0, 1)
    lab = np.array(_TO_LAB) @ np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    lab[:, 0] -= 16
    return lab.round(3)


def _distances(many: Array, one: Array) -> Array:
    """(visions, colours)."""
    return np.sqrt(np.square(many - one).sum(axis=1))
