"""Which scenes to use, and how to composite them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from ..rasters.source import Raster
from ..runtime.outputs import PathLike
from ..runtime.text import Names

type Entries = PathLike | Raster | Sequence[PathLike | Raster]


@dataclass(frozen=True)
class Scenes:
    """Downloads and dated rasters, and the composite to make of them. It can stand among rasters.

    `paths` are product folders, archives, metadata files, STAC items and dated rasters, or folders
    and patterns of those. `start` and `end` are inclusive. `cloud_buffer` is in metres.
    `cloud_masks` are dated rasters that are not 0 under cloud, for scenes with no quality band.
    `bands` lists common names and indices; by default, the bands that all scenes share.
    """

    paths: Entries
    start: date | str | None = None
    end: date | str | None = None
    cloud_buffer: float = 0
    cloud_masks: Entries = ()
    bands: Names = None
    statistics: Names = None
    period: str = "all"
    target_day: date | str | None = None
    fill_gaps: bool = True
