"""Telling reflectance that carries Sentinel-2's offset from a scene that is merely different.

From processing baseline 04.00 on, Sentinel-2 adds 1000 to every band, which is 0.1 in reflectance.
All that is known of the training values is each band's lowest and highest. Ground cover moves bands
by different amounts, so the sign of an offset is that their darkest values moved by the same.
The thresholds are in units of the offset, and were set on real scenes and crops of them.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array

PERCENTILES = (0.3, 75, 99)
_OFFSETS = (1000.0, 0.1)
_BAND = re.compile(
    r"(?<![a-z])(b(and)?[ _]?\d+a?|blue|green|red(.?edge)?\d?|nir\d*|swir\d*)(?![a-z])"
)
# With fewer than three bands, one must be visible: in the infrared alone, forest looks offset.
_VISIBLE_SENTINEL_BAND = re.compile(r"(?<![a-z\d])b0[234](?![a-z\d])")
_INDEX = re.compile(r"nd[a-z]{1,2}i|evi|savi|nbr")


class Offset(NamedTuple):
    """What values have gained since training, or lost if negative, and the bands that show it."""

    amount: float
    bands: Array


class _Bands(NamedTuple):
    """The `PERCENTILES` of the given values, and the ends of the training ones."""

    low: Array
    bulk: Array
    high: Array
    lowest: Array
    highest: Array

    def fit_after(self, shift: float) -> bool:
        """Whether the bulk of most bands, so shifted, lies within the training range."""
        bulk = self.bulk + shift
        return bool(np.mean((bulk >= self.lowest - 0.2) & (bulk <= self.highest + 0.1)) >= 3 / 4)


def find_offset(
    given: Array, trained: Array, names: Sequence[str], files: Sequence[Hashable]
) -> Offset | None:
    """The offset between (bands, 3) `PERCENTILES` and (bands, 2) training ranges, if there is one.

    `files` tells which bands are stored together.
    """
    names = [name.lower() for name in names]
    known = np.isfinite(given[:, 0]) & [not _INDEX.search(name) for name in names]
    is_visible = np.array([bool(_VISIBLE_SENTINEL_BAND.search(name)) for name in names])
    for offset in _OFFSETS:
        values = np.hstack([given, trained]) / offset
        # Reflectance reaches from about 0 to 10, and clouds to 20.
        plausible = known & (values[:, 3] > -1) & (values[:, 4] > 0.002) & (values[:, 4] < 30)
        for scene in _scenes(names, files):
            own = np.flatnonzero(scene & plausible)
            is_enough = len(own) >= 3 or is_visible[own].any()
            if is_enough and np.median(values[own, 4]) > 0.6:
                bands = _Bands(*values[own].T)
                if sign := _has_gained(bands) - _has_lost(bands):
                    return Offset(sign * offset, own)
        for sign in (1, -1):
            # Where both ends of the range moved, three bands in a row are enough.
            ends = values[:, [0, 2]] - values[:, 3:] - sign
            moved = plausible & (np.abs(ends).max(axis=1) < 0.15)
            run = min(3, max(2, len(moved)))
            if moved.mean() >= 1 / 10 and (np.convolve(moved, np.ones(run)) == run).any():
                return Offset(sign * offset, np.flatnonzero(moved))
    return None


def _scenes(names: Sequence[str], files: Sequence[Hashable]) -> list[Array]:
    """Sets of bands that may be one scene: all, a file's, or those named alike but for the band."""
    scenes = [np.ones(len(names), bool)]
    for keys in (files, [_BAND.sub("", name) for name in names]):
        numbers = {key: number for number, key in enumerate(keys)}
        owners = np.array([numbers[key] for key in keys])
        scenes += [owners == number for number in np.flatnonzero(np.bincount(owners) >= 3)]
    return scenes


def _has_gained(bands: _Bands) -> bool:
    low, bulk, high, lowest, highest = bands
    if low.min() < 0.85 or lowest.min() > 0.85 or not bands.fit_after(-1):
        return False
    rise = low - lowest
    share = np.mean((rise > 0.8) & (rise < 1.3))
    # A scene of many covers has dark ones, whereas a crop of sand or roofs is bright throughout.
    is_varied = (high - low).max() > 1.5
    if is_varied and np.median(bulk - low) < 0.7:
        has_risen = share >= 1 / 2
    elif not is_varied and (high <= highest + 0.2).all():
        has_risen = np.abs(rise - 1).max() < 0.12
    else:
        has_risen = share >= 0.7 and np.median(rise) > 0.92
    # Samples from a black margin hide how dark the ground was.
    if has_risen and lowest.any():
        return True
    is_inside = (low - 1 >= lowest - 0.2) & (high - 1 <= highest + 0.2)
    return bool(is_inside.all() and np.mean(bulk > highest + 0.1) >= 1 / 4)


def _has_lost(bands: _Bands) -> bool:
    low, _, _, lowest, _ = bands
    had_offset = lowest.min() >= 0.85 > low.min()
    is_negative = np.mean((low < -0.3) & (lowest > -0.1)) >= 1 / 4
    if not ((had_offset or is_negative) and bands.fit_after(1)):
        return False
    fall = lowest - low
    darker = np.argsort(low)[: max(2, len(low) // 2)]
    return bool(np.mean((fall > 0.6) & (fall < 1.3)) >= 1 / 2 and np.median(fall[darker]) > 0.8)
