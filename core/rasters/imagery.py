"""What the names of bands and files say about whether they are imagery."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..runtime.options import DEFAULT_EXCLUDED
from ..runtime.text import folded, matches, split_names
from .filenames import band_numbers

_QUALITY = split_names(DEFAULT_EXCLUDED)
_SPECTRAL = re.compile(r"red|green|blue|nir|swir|rededge|rgbn?|ortho(photo)?|image(ry)?")
_OTHER_QUANTITY = re.compile(
    r"elev(ation)?|dem|n?dsm|dtm|chm|srtm|altitude|height|depth|slope|aspect|terrain|curvature"
    r"|(tree|f)?cover|canopy|frac(tions?)?|percent(age)?|pct|imperv(ious(ness)?)?|abundance"
    r"|occurrence|seasonality|prob(ability)?|density|count|dist(ance)?|population"
    r"|precip(itation)?|rain(fall)?|bio(clim|mass)?"
)


def image_bands(name: str, descriptions: Mapping[int, str]) -> list[int]:
    """The bands that may be imagery. In the others, such as heights, 0 is an ordinary value."""
    names = {number: own or name for number, own in descriptions.items()}
    for number, own in descriptions.items():
        if (own or len(descriptions) == 1) and any(matches(names[number], p) for p in _QUALITY):
            del names[number]
    found = [n for n, own in names.items() if is_spectral(own) or not _has(_OTHER_QUANTITY, own)]
    is_image = 2 * len(found) > len(names) or any(is_spectral(names[n]) for n in found)
    return found if is_image else []


def is_spectral(name: str) -> bool:
    """Whether a name such as B4 or nir says that this is imagery."""
    return bool(band_numbers(name)) or _has(_SPECTRAL, name)


def _has(word: re.Pattern[str], name: str) -> bool:
    # An image is often named after the land cover that is to be mapped from it.
    words = re.findall(r"[a-z]+", re.sub(r"land.?cover", "", folded(name)))
    return any(map(word.fullmatch, words))
