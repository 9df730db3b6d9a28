"""Whether Sentinel-2's numbers still hold the 1000 that baseline 04.00 added, by their pixels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .product import Download

_VEGETATION, _BARE, _WATER, _UNCLASSIFIED = 4, 5, 6, 7
# Lossy copies have such numbers in place of nodata.
_NOISE = 10
# With the offset in, these are reflectances of -0.03, -0.01 and -0.005.
_IMPOSSIBLE, _UNLIKELY, _ZERO = 700, 900, 950
# Near infrared less red, in numbers, of vegetation so dense that its red is under 0.095.
_DENSE = 2000
_FEWEST_PIXELS = 50


def evidence(download: Download) -> Iterator[bool]:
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


def holds_offset(download: Download, expected: bool | None) -> bool | None:
    """What the pixels show, if anything. Probing stops at the first window that is as expected."""
    found = None
    for found in evidence(download):
        if not found or expected:
            break
    return found
