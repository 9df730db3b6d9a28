"""The files of many scenes, of which only some are open at a time."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import override
from weakref import WeakKeyDictionary

import numpy as np
from osgeo import gdal

from ..rasters.datasets import identify, open_raster, read_errors, require_usable
from ..rasters.fill import can_hold
from ..rasters.georeferencing import grid_of
from ..rasters.grid import Grid, Window
from ..rasters.source import Plane, Raster, Source, union
from .scene import Asset, Flags

# macOS allows a process 256 open files. A handle may have a second one open, and buffers a block.
_MOST_HANDLES = 96
_STALE_AFTER_READS = 5000
_COUNT_EVERY = 16

_lock = threading.Lock()
_reads = count()
_last_read: WeakKeyDictionary[SceneFile, int] = WeakKeyDictionary()


class SceneFile(Source):
    """A raster of a scene. The scene knows its fill, so none is searched for."""

    # With many dates, the windows that fit in memory are smaller than the tiles of a COG.
    keeps_geotiff_tiles = True

    def __init__(self, raster: Raster) -> None:
        super().__init__(raster, detect_fill=False)

    @override
    @contextmanager
    def dataset(self) -> Iterator[gdal.Dataset]:
        was_idle = bool(self._idle)
        with super().dataset() as dataset:
            yield dataset
        with _lock:
            _last_read.pop(self, None)
            _last_read[self] = now = next(_reads)
            if was_idle and now % _COUNT_EVERY:
                return
            while sum(len(file._idle) for file in _last_read) > _MOST_HANDLES:
                # Each block reads the files in the same order. Closing the one that has waited
                # longest would always close the next that is needed.
                oldest, then = next(iter(_last_read.items()))
                file = oldest if now - then > _STALE_AFTER_READS or self not in _last_read else self
                with file._lock:
                    del file._idle[:1]
                if not file._idle:
                    del _last_read[file]

    def read_assets(self, window: Window, assets: Sequence[Asset]) -> list[Plane]:
        """The stored numbers of these bands, less their fill. Squared ones come as values."""
        planes = self.read_stored(window, [asset.number for asset in assets])
        return [self._without_fill(*pair) for pair in zip(assets, planes, strict=True)]

    def read_flags(self, window: Window, wanted: Sequence[tuple[int, Flags]]) -> list[Plane]:
        """Where each band has its flags."""
        numbers = [*dict.fromkeys(number for number, _ in wanted)]
        planes = dict(zip(numbers, self.read_stored(window, numbers), strict=True))
        return [Plane(flags.where(planes[number].values), None) for number, flags in wanted]

    def _without_fill(self, asset: Asset, stored: Plane) -> Plane:
        values, band = stored.values, self.bands[asset.number]
        gaps = [
            values == values.dtype.type(fill)
            for fill in asset.fill
            if fill != band.nodata and can_hold(values.dtype, fill)
        ]
        if asset.number in self.raster.nodata_ranges:
            gaps.append(self._plane(asset.number, stored, []).missing)
        if asset.is_squared:
            values = values.astype(np.float32) * np.float32(asset.scale) + np.float32(asset.offset)
            values *= np.abs(values)
        return Plane(values, union([stored.missing, *gaps]))


def read_grid(raster: Raster) -> Grid:
    """Where the pixels of a raster lie, at a fraction of the cost of checking its files."""
    if isinstance(raster.source, gdal.Dataset):
        return Source(raster, detect_fill=False).grid
    _, name = identify(path := os.fspath(raster.source), raster.name)
    with read_errors(name):
        require_usable(dataset := open_raster(path, raster.open_options), name)
        return grid_of(dataset, raster.crs)
