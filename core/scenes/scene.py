"""One acquisition of one tile, as plain data: where its bands are stored and what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum

import numpy as np

from ..rasters.source import Raster
from ..runtime.arrays import Array


class Level(StrEnum):
    """What the values of a scene are. Scenes of two levels are never mixed."""

    SURFACE = "surface reflectance"
    TOP_OF_ATMOSPHERE = "top-of-atmosphere reflectance"
    EMBEDDING = "embeddings"
    UNKNOWN = "values as stored"


@dataclass(frozen=True)
class Asset:
    """A band of a file, whose value is `stored * scale + offset`.

    The stored numbers in `fill` are missing, and so is the file's nodata. If `is_squared`, the
    value is then multiplied by its own magnitude. `aliases` are its native names, such as B04.
    """

    raster: Raster
    number: int = 1
    scale: float = 1
    offset: float = 0
    fill: tuple[float, ...] = ()
    is_squared: bool = False
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Flags:
    """Some stored numbers of a quality band: those in `values`, and those with any of `bits` set.

    With `above`, also every number that is greater.
    """

    values: tuple[int, ...] = ()
    bits: int = 0
    above: float | None = None

    def __bool__(self) -> bool:
        return bool(self.values or self.bits) or self.above is not None

    def where(self, stored: Array) -> Array:
        """Which of the stored numbers are flagged."""
        found = np.zeros(stored.shape, bool) if self.above is None else stored > self.above
        for value in self.values:
            found |= stored == value
        if self.bits:
            whole = stored if stored.dtype.kind in "iu" else np.nan_to_num(stored).astype(np.int64)
            found |= (whole & np.int64(self.bits).astype(whole.dtype)) != 0
        return found


@dataclass(frozen=True)
class QualityBand:
    """A band of flags, which is read as stored, whatever its nodata value.

    `cloud` marks cloud and its shadow, which a buffer widens. `invalid` marks fill and defects.
    `saturated` marks pixels that are missing in one band only.
    """

    raster: Raster
    number: int = 1
    cloud: Flags = Flags()
    invalid: Flags = Flags()
    saturated: Mapping[str, Flags] = field(default_factory=dict)


@dataclass(frozen=True)
class Scene:
    """`name` is what messages call it, and `product` its kind, such as "Sentinel-2 L2A".

    Scenes with the same `date` and `overpass` are tiles or versions of one observation; where they
    overlap, the first that is clear gives the pixel. `bands` go by common name. `optional` names
    those that are used only on request, such as thermal and 60 m bands. `files` lists the metadata
    files and archives, which no output may replace. `notes` and `warnings` are for the log.
    """

    name: str
    product: str
    date: date
    bands: Mapping[str, Asset]
    quality: Sequence[QualityBand] = ()
    level: Level = Level.UNKNOWN
    overpass: str = ""
    optional: frozenset[str] = frozenset()
    files: Sequence[str] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
