"""A band's values at many dates, kept as stored integers wherever that loses nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..rasters.source import Plane
from ..runtime.arrays import Array
from .scene import Asset

MISSING = np.uint16(65535)
"""Among integers. It sorts last, as NaN does among floats."""


class Units(NamedTuple):
    """A value is `(number - zero) * scale + offset`.

    If they `are_stored`, numbers are the stored ones, each date's shifted by a whole number.
    """

    zero: float = 0
    scale: float = 1
    offset: float = 0
    are_stored: bool = False

    @classmethod
    def of(cls, assets: Sequence[Asset], types: Sequence[np.dtype]) -> Units:
        """Those of stored integers, if all these bands have short ones and the same scale."""
        scale, lowest = assets[0].scale, min(asset.offset for asset in assets)
        if any(kind.kind not in "iu" or kind.itemsize > 2 for kind in types) or not all(
            not asset.is_squared
            and asset.scale == scale > 0
            and _whole((asset.offset - lowest) / scale) is not None
            for asset in assets
        ):
            return cls()
        bias, steps = 32768 * any(kind.kind == "i" for kind in types), _whole(lowest / scale)
        if steps is None:
            return cls(bias, scale, lowest, True)
        return cls(bias - steps, scale, 0, True)

    def shift(self, asset: Asset) -> int:
        """What to add to the stored numbers of this band."""
        return round(self.zero + (asset.offset - self.offset) / self.scale)

    def scaled(self, numbers: Array) -> Array:
        """Turn floats that count from `zero` into values, in place."""
        numbers *= numbers.dtype.type(self.scale)
        numbers += numbers.dtype.type(self.offset)
        return numbers


class Values:
    """`numbers` (dates, pixels) in some `units`: uint16 with `MISSING`, or float32 with NaN."""

    def __init__(self, numbers: Array, units: Units) -> None:
        self.numbers, self.units = numbers, units

    @classmethod
    def empty(cls, dates: int, pixels: int, units: Units) -> Values:
        """Room for rows, each of which must be given to `put` or `clear`."""
        return cls(np.empty((dates, pixels), np.uint16 if units.are_stored else np.float32), units)

    @property
    def is_float(self) -> bool:
        return self.numbers.dtype.kind == "f"

    def valid(self) -> Array:
        return ~np.isnan(self.numbers) if self.is_float else self.numbers != MISSING

    def floats(self) -> Array:
        """The values as float32, with NaN where missing."""
        return self.units.scaled(self.centred())

    def centred(self) -> Array:
        """The numbers less `zero` as float32, with NaN where missing."""
        numbers = self.numbers.astype(np.float32)
        if not self.is_float:
            np.copyto(numbers, np.nan, where=self.numbers == MISSING)
        if self.units.zero:
            numbers -= np.float32(self.units.zero)
        return numbers

    def clear(self, row: int) -> None:
        """Make a date missing everywhere."""
        self.numbers[row] = np.nan if self.is_float else MISSING

    def put(self, row: int, asset: Asset, plane: Plane, *, is_first: bool) -> None:
        """Store a date's flat plane. Later tiles must be missing wherever earlier ones are not."""
        stored, missing = plane
        shift = self.units.shift(asset) if self.units.are_stored else 0
        if not (self.is_float or _fits(plane, shift)):
            # Float32 holds the same integers exactly, so no result depends on when this happens.
            self.numbers = np.where(self.numbers == MISSING, np.float32(np.nan), self.numbers)
        out = self.numbers[row] if is_first else np.empty_like(self.numbers[row])
        if self.is_float:
            with np.errstate(over="ignore", invalid="ignore"):
                out[:] = stored
                if self.units.are_stored:
                    out += np.float32(shift)
                elif not asset.is_squared:
                    _scale(out, asset)
            if missing is not None:
                np.copyto(out, np.nan, where=missing)
        else:
            stored = stored.astype(np.uint16, copy=False)
            stored = stored + np.uint16(shift % 65536) if shift else stored
            out[:] = False if missing is None else missing
            out *= MISSING
            out |= stored
        if not is_first:
            np.fmin(self.numbers[row], out, out=self.numbers[row])


def _whole(number: float) -> int | None:
    return round(number) if abs(number - round(number)) < 1e-4 and abs(number) < 1e6 else None


def _fits(plane: Plane, shift: int) -> bool:
    stored, limit = plane.values, int(MISSING) - shift
    if stored.dtype.kind == "f":
        return False
    return int(stored.max()) < limit or not (plane.valid & (stored >= np.int32(limit))).any()


def _scale(numbers: Array, asset: Asset) -> None:
    """An offset of whole steps is added first, so that a reflectance of 0 comes out as 0."""
    if asset.scale != 1 or asset.offset:
        steps = _whole(asset.offset / asset.scale) if asset.scale else None
        numbers += np.float32(steps or 0)
        Units(0, asset.scale, 0 if steps else asset.offset).scaled(numbers)
