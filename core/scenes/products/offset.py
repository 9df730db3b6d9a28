"""Whether Sentinel-2's numbers hold the 1000 that baseline 04.00 added, and their scale."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

import numpy as np

from ...runtime.errors import LandlearnError
from .files import opened
from .product import Download
from .quality import SCL

OFFSET = -1000

_QUANTIFICATION = 10000
_FIRST_BASELINE, _FIRST_DAY = 400, date(2022, 1, 25)
_VEGETATION, _BARE, _WATER, _UNCLASSIFIED = 4, 5, 6, 7
# Lossy copies have such numbers in place of nodata.
_NOISE = 10
# With the offset in, these are reflectances of -0.03, -0.01 and -0.005.
_IMPOSSIBLE, _UNLIKELY, _ZERO = 700, 900, 950
# Near infrared less red, in numbers, of vegetation so dense that its red is under 0.095.
_DENSE = 2000
_FEWEST_PIXELS = 50

type Scaling = tuple[float, dict[str, float]]
"""The scale, and each band's offset in reflectance."""


def by_baseline(download: Download) -> bool | None:
    """Whether ESA's own numbers hold the offset. Sen2Cor run by a user writes 99.99."""
    baseline = download.fields.get("baseline", "")
    if baseline.isdecimal() and baseline != "9999":
        return int(baseline) >= _FIRST_BASELINE
    return False if "old" in download.fields else None


def scaling(download: Download, declared: Scaling | None) -> Scaling:
    """That of the metadata or the names, checked against the pixels of a republished copy."""
    fields = download.fields
    if not (parts := [part for part in download.parts if not download.is_reflectance(part)]):
        return 1, dict.fromkeys(download.parts, 0.0)
    has_offset = _decided(download, parts[0], declared)
    if declared and has_offset == any(declared[1].values()):
        return declared
    scale = float(fields.get("scale") or 1 / _QUANTIFICATION)
    offset = float(fields.get("offset") or 0) or OFFSET * scale
    return scale, dict.fromkeys(download.parts, offset if has_offset else 0.0)


def _expected(download: Download, part: str, declared: Scaling | None) -> bool | None:
    fields, baseline = download.fields, by_baseline(download)
    if fields.get("offset_flag") == "removed":
        return False
    if declared:
        return any(declared[1].values())
    if "offset" in fields or download.header(part).offset:
        is_declared = bool(float(fields.get("offset", download.header(part).offset)))
        return None if is_declared and baseline is False else is_declared
    if baseline is None and "scale" in fields:
        return False
    if baseline is None and "esa" in fields and (download.date or date.min) >= _FIRST_DAY:
        return True
    return baseline


def _decided(download: Download, part: str, declared: Scaling | None) -> bool:
    expected, flag = _expected(download, part, declared), download.fields.get("offset_flag")
    is_original = not download.header(part).n_bands
    if expected is not None and (is_original or by_baseline(download) is expected is False):
        return expected
    found = _shown(download, expected)
    if expected is None:
        if found is None and _has_clear_pixels(download):
            raise LandlearnError(
                f"It is unclear whether the numbers of '{download.files[part]}' hold the offset "
                "of 1000 that Sentinel-2 has from baseline 04.00: neither its name nor its pixels "
                "tell. Put the product's MTD_MSIL*.xml or STAC item beside it."
            )
        return bool(found)
    if found is None and flag == "kept" and _has_clear_pixels(download):
        download.warnings.append(
            "The offset of 1000 is removed, as the item asks, but some such items of Earth Search "
            "have lost it already, and the pixels do not tell; check the reflectance"
        )
    if found in (None, expected):
        return expected
    if not expected or (declared and "/GRANULE/" in download.files[part]):
        download.warnings.append(
            f"The metadata say that the offset of 1000 is {'in' if expected else 'removed'}, and "
            "are followed, but the pixels suggest otherwise; check the reflectance"
        )
        return expected
    download.warnings.append(
        "The pixels show that the offset of 1000 is already removed, although the metadata or the "
        "names say otherwise, so it is not removed again"
    )
    return False


def _has_clear_pixels(download: Download) -> bool:
    """The offset of a scene that is all cloud does not matter."""
    if "SCL" not in download.files:
        return True
    with opened(download.files["SCL"]) as dataset:
        classes = dataset.GetRasterBand(1).ReadAsArray()
    return not np.all(SCL[0].where(classes) | SCL[1].where(classes))


def _evidence(download: Download) -> Iterator[bool]:
    """For each probed window that can tell, whether its numbers hold the offset.

    Dark pixels prove that it is out. Only vegetation or water can show that it is in, since desert,
    snow and cloud are bright without it.
    """
    visible = [part for part in ("B04", "B02") if part in download.files]
    visible = visible or [part for part in ("B03", "B12") if part in download.files][:1]
    parts = visible or download.parts[:1]
    guide = [part for part in ("SCL", "B08", "B8A") if part in download.files][:1]
    for planes in download.probe(*parts, *guide):
        darkest = np.minimum.reduce(planes[: len(parts)]).astype(np.float64)
        clear = land = (darkest > _NOISE) & (darkest < 2**16 - 1)
        dark = np.zeros_like(clear)
        if guide == ["SCL"]:
            land = clear & np.isin(planes[-1], (_VEGETATION, _BARE))
            dark = clear & np.isin(planes[-1], (_VEGETATION, _WATER))
            clear = clear & np.isin(planes[-1], (_VEGETATION, _BARE, _WATER, _UNCLASSIFIED))
        elif guide:
            dark = clear & (planes[-1] - darkest > _DENSE)
            land = dark
        fewest = min(_FEWEST_PIXELS, darkest.size // 8 + 1)
        if (clear.sum() >= fewest and np.mean(darkest[clear] < _IMPOSSIBLE) > 0.1) or (
            land.sum() >= fewest and np.mean(darkest[land] < _UNLIKELY) > 0.25
        ):
            yield False
        elif visible and dark.sum() >= fewest and np.mean(darkest[dark] < _ZERO) < 0.05:
            yield True


def _shown(download: Download, expected: bool | None) -> bool | None:
    """What the pixels show, if anything. Probing stops at the first window that is as expected."""
    found = None
    for found in _evidence(download):
        if not found or expected:
            break
    return found
