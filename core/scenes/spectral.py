"""The common names of spectral bands, and the indices that are computed from them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..runtime.arrays import Array
from ..runtime.text import Names, folded, split_names, tidy

WAVELENGTHS = {
    "coastal": (420, 443, 450),
    "blue": (450, 485, 515),
    "green": (520, 560, 590),
    "red": (625, 660, 690),
    "rededge1": (695, 705, 727),
    "rededge2": (730, 740, 755),
    "rededge3": (770, 783, 787),
    "nir": (788, 842, 900),
    "nir08": (850, 865, 880),
    "nir09": (930, 945, 960),
    "cirrus": (1355, 1375, 1395),
    "swir1": (1550, 1620, 1750),
    "swir2": (2080, 2200, 2350),
}
"""For each common name the lowest, the usual and the highest centre of a band, in nanometres."""

_SYNONYMS = {
    **{name: name for name in WAVELENGTHS},
    **dict.fromkeys(("aerosol", "coastalaerosol", "coastalblue"), "coastal"),
    **dict.fromkeys(("rededge", "re1"), "rededge1"),
    **{"re2": "rededge2", "re3": "rededge3"},
    **dict.fromkeys(("nearinfrared", "nearir", "nir1", "broadnir"), "nir"),
    **dict.fromkeys(("narrownir", "nirnarrow", "b8a"), "nir08"),
    **dict.fromkeys(("swir16", "shortwaveinfrared1"), "swir1"),
    # MODIS's vegetation products call their band at 2130 nm the middle infrared.
    **dict.fromkeys(("swir22", "shortwaveinfrared2", "mir"), "swir2"),
}
_VISIBLE = {1: "coastal", 2: "blue", 3: "green", 4: "red"}
_MSI = _VISIBLE | {5: "rededge1", 6: "rededge2", 7: "rededge3", 8: "nir", 9: "nir09"}
_MSI |= {10: "cirrus", 11: "swir1", 12: "swir2"}
_OLI = _VISIBLE | {5: "nir", 6: "swir1", 7: "swir2", 9: "cirrus"}
_TM = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir1", 7: "swir2"}
_SENSORS = (
    (r"s2[a-d]?|sentinel.?2[a-d]?|msil[12][ac]|hls.s30|t\d\d[a-z]{3}_\d{8}t\d{6}", _MSI),
    (r"l[co]0?[89]\d*|landsat.?[89]|hls.l30", _OLI),
    (r"lt0?[45]\d*|le0?7\d*|landsat.?[457]", _TM),
)
_NUMBERED = re.compile(r"(?:.*[_. -])?b(\d{1,3}|8a)(?:_[126]0m)?")
_CALL = re.compile(r"\bnd\s*\(([^(),;]+),([^(),;]+)\)", re.IGNORECASE)


@dataclass(frozen=True)
class Index:
    """A formula over `bands`. If it `needs_reflectance`, their values must run from 0 to 1."""

    name: str
    bands: tuple[str, ...]
    formula: Callable[..., Array]
    needs_reflectance: bool = False

    def compute(self, *bands: Array) -> Array:
        """The index of float arrays, in their type. It is NaN where one of them is."""
        with np.errstate(invalid="ignore", over="ignore"):
            return self.formula(*bands)


def normalised_difference(first: Array, second: Array) -> Array:
    """(first - second) / (first + second), from -1 to 1, and 0 where their sum is."""
    return _quotient(first - second, first + second, 1)


def _quotient(numerator: Array, denominator: Array, limit: float) -> Array:
    denominator[denominator == 0] = np.inf
    numerator /= denominator
    # Reflectances just under 0, as over water, would give indices of any size.
    return numerator.clip(-limit, limit, out=numerator)


def _evi(nir: Array, red: Array, blue: Array) -> Array:
    return _quotient(2.5 * (nir - red), nir + 6 * red - 7.5 * blue + 1, 2.5)


def _savi(nir: Array, red: Array) -> Array:
    return _quotient(1.5 * (nir - red), nir + red + 0.5, 1.5)


def _bsi(swir1: Array, red: Array, nir: Array, blue: Array) -> Array:
    return normalised_difference(swir1 + red, nir + blue)


def _weighted_sum(weights: Sequence[float], *bands: Array) -> Array:
    total = weights[0] * bands[0]
    for weight, band in zip(weights[1:], bands[1:], strict=True):
        total += weight * band
    return total


def _tasseled_cap(name: str, *weights: float) -> Index:
    """Crist's (1985) weights for reflectance."""
    return Index(name, tuple(_TM.values()), partial(_weighted_sum, weights), True)


INDICES = {
    index.name: index
    for index in (
        Index("ndvi", ("nir", "red"), normalised_difference),
        Index("evi", ("nir", "red", "blue"), _evi, True),
        Index("savi", ("nir", "red"), _savi, True),
        Index("ndwi", ("green", "nir"), normalised_difference),
        Index("mndwi", ("green", "swir1"), normalised_difference),
        Index("ndmi", ("nir", "swir1"), normalised_difference),
        Index("nbr", ("nir", "swir2"), normalised_difference),
        Index("ndbi", ("swir1", "nir"), normalised_difference),
        Index("ndre", ("nir", "rededge1"), normalised_difference),
        Index("bsi", ("swir1", "red", "nir", "blue"), _bsi),
        _tasseled_cap("brightness", 0.2043, 0.4158, 0.5524, 0.5741, 0.3124, 0.2303),
        _tasseled_cap("greenness", -0.1603, -0.2819, -0.4934, 0.7940, -0.0002, -0.1446),
        _tasseled_cap("wetness", 0.0315, 0.2021, 0.3102, 0.1594, -0.6806, -0.6109),
    )
}
_SHORT = {"tcb": "brightness", "tcg": "greenness", "tcw": "wetness"}


def find_index(name: str) -> Index | None:
    """The index of this name. `nd_a_b`, or `nd(a,b)`, is the normalised difference of two bands.

    Its bands go by their common names if they have any, and else as they are spelt.
    """
    if index := INDICES.get(_SHORT.get(folded(name), folded(name))):
        return index
    if found := _CALL.fullmatch(tidy(name)):
        pairs = [(found[1].strip(), found[2].strip())]
    else:
        pairs = difference_pairs(name)
        pairs = pairs if len(pairs) == 1 else [p for p in pairs if all(map(common_name, p))]
    if len(pairs) != 1:
        return None
    bands = tuple(common_name(band) or band for band in pairs[0])
    return Index("_".join(("nd", *pairs[0])), bands, normalised_difference)


def difference_pairs(name: str) -> list[tuple[str, str]]:
    """Each way to read `nd_a_b` as two names, which may hold underscores themselves."""
    start, *words = tidy(name).split("_")
    cuts = range(1, len(words)) if folded(start) == "nd" and all(words) else ()
    return [("_".join(words[:cut]), "_".join(words[cut:])) for cut in cuts]


def difference_operands(text: str) -> list[str]:
    """The names inside each `nd(a,b)` of a text."""
    return [name.strip() for pair in _CALL.findall(text) for name in pair]


def split_with_indices(names: Names, known: Iterable[str] = ()) -> list[str]:
    """`split_names`, with each `nd(a,b)` kept whole as `nd_a_b`."""
    items = [names] if isinstance(names, str) else () if names is None else names
    joined = (_CALL.sub(lambda m: f"nd_{m[1].strip()}_{m[2].strip()}", str(i)) for i in items)
    return split_names(joined, known)


def common_name(name: str) -> str | None:
    """The common name that this name tells by itself, as NIR, swir16 and B04 do and B4 does not.

    Where the names of the other bands are known, `common_names` is safer.
    """
    return common_names([name])[0]


def common_names(names: Sequence[str], file_name: str = "") -> list[str | None]:
    """The common name of each band of an image, or None.

    A number such as B4 counts only if the set of numbers, or else `file_name`, tells the sensor.
    """
    keys = [folded(name) for name in names]
    numbers = {key: found[1] for key in keys if (found := _NUMBERED.fullmatch(key))}
    sensor = _sensor(numbers, folded(file_name))

    def tell(key: str) -> str | None:
        if word := _SYNONYMS.get(re.sub(r"[\W_]", "", key)):
            return word
        if key not in numbers:
            return None
        return "nir08" if numbers[key] == "8a" else sensor.get(int(numbers[key]))

    return [tell(key) for key in keys]


def _sensor(written: dict[str, str], file_name: str) -> dict[int, str]:
    """The common names by number, for bands whose names hold these numbers."""
    numbers = {int(number) for number in written.values() if number != "8a"}
    if "8a" in written.values():
        return _MSI
    if not numbers or max(numbers) > 12 or min(numbers) < 1:
        return {}
    text = " ".join((file_name, *written))
    named = [own for p, own in _SENSORS if re.search(rf"(?<![a-z\d])({p})(?![a-z\d])", text)]
    # Bands that count up from 1 may be numbered by their place in the file.
    is_count = len(numbers) > 1 and numbers == set(range(1, len(numbers) + 1))
    if len(named) == 1:
        is_whole = len(numbers) >= 7 and named[0] is not _MSI
        is_native = all(re.search(r"\d{7}|sr_b", key) for key in written)
        return named[0] if not is_count or is_whole or is_native else {}
    if named or any("refl_b" in key for key in written):  # MODIS has its own order
        return {}
    if any(key.endswith(("sr_b6", "st_b10")) for key in written):
        return _OLI
    if any(key.endswith("st_b6") for key in written):
        return _TM
    if is_count:
        return {}
    if 12 in numbers or (8 in numbers and len(numbers) > 1 and not numbers & {1, 5}):
        return _MSI
    return _MSI if set(written.values()) <= {"02", "03", "04", "08"} else {}
