"""Several rasters read as one stack of named bands."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from osgeo import gdal

from ..arrays import Array
from ..errors import LandlearnError, listing
from ..job import Job
from ..limits import MAX_FEATURES
from ..options import DEFAULT_EXCLUDED
from ..text import Names, counted, matches, split_names
from .alignment import common_grid, shared_part
from .grid import Window
from .naming import Band, name_bands
from .resampling import Resampler
from .source import Plane, RasterLike, Source

TILE_PIXELS = 1 << 20
_TILE_BYTES = 160 << 20
_BYTES_IN_FLIGHT = 1200 << 20
_WORKING_BYTES = 48 << 20  # a thread's decoded blocks and a model's buffers
_WORKING_BYTES_A_PIXEL = 32
_SHARED_PIXELS = 1 << 18  # below this, threads lose more to the GIL than they gain
_LEAST_PIXELS = 1 << 16


class Tiling(NamedTuple):
    """Windows in row-major order, and how many threads may hold one within the memory budget."""

    windows: list[Window]
    most_threads: int


class Stack:
    """Bands on one grid, over the area that all the rasters cover.

    `grid` is a raster whose pixels to use. `exclude_bands` lists names or patterns of bands that
    are not features.
    """

    def __init__(
        self,
        rasters: RasterLike | Sequence[RasterLike],
        grid: RasterLike | None = None,
        exclude_bands: Names = DEFAULT_EXCLUDED,
    ) -> None:
        several = isinstance(rasters, Iterable) and not isinstance(rasters, str | gdal.Dataset)
        given: Any = rasters if several else [rasters]
        self.sources = [Source(raster) for raster in given]
        if not self.sources:
            raise LandlearnError("No raster was given. Choose at least one in RASTERS.")
        if (count := sum(len(source.bands) for source in self.sources)) > MAX_FEATURES:
            raise LandlearnError(
                f"The rasters have {count:,} bands; the limit is {MAX_FEATURES:,}. Give fewer."
            )
        named = name_bands(self.sources)
        patterns = split_names(exclude_bands, [band.name for band in named])
        self.excluded = [band for band in named if _is_excluded(band, patterns)]
        self.bands = [band for band in named if band not in self.excluded]
        template = None if grid is None else Source(grid)
        counts = Counter(band.source for band in self.bands)
        self.grid = common_grid({source: counts[source] for source in self.sources}, template)
        self._shared = max(shared_part(s.grid, self.grid) for s in (*self.sources, template) if s)
        self.files = [file for s in (*self.sources, template) if s for file in s.files]
        self._resamplers = {source: Resampler(source, self.grid) for source in self.sources}

    @property
    def names(self) -> list[str]:
        """The feature names, in the order given."""
        return [band.name for band in self.bands]

    def require_bands(self) -> None:
        """Refuse a stack whose bands are all excluded."""
        if not self.bands:
            raise LandlearnError(
                f"EXCLUDE_BANDS removes every band ({listing(b.name for b in self.excluded)}). "
                "Clear it, or add other rasters."
            )

    def describe(self, job: Job) -> None:
        """Log the grid and what was assumed or left out."""
        width, height = np.hypot(self.grid.transform[1:3], self.grid.transform[4:6])
        job.info(
            f"Grid: {self.grid.width:,} x {self.grid.height:,} pixels of {width:.6g} x "
            f"{height:.6g} map units, with {counted(len(self.bands), 'band')}."
        )
        if self.excluded:
            job.info(f"Left out by EXCLUDE_BANDS: {listing(b.name for b in self.excluded)}.")
        unplaced = [repr(source.name) for source in self.sources if not source.grid.crs]
        if 0 < len(unplaced) < len(self.sources):
            job.warn(f"No CRS is set for {listing(unplaced)}, so that of the others is assumed.")
        for source in self.sources:
            if source.alpha:
                job.info(f"Band {source.alpha} of '{source.name}' is transparency, not a feature.")
        if self._shared < 1 / 2:
            job.warn(
                f"Only the area that all rasters cover is used: at most {self._shared:.0%} of any "
                "of them. Bands are stacked, so merge neighbouring scenes first."
            )

    def read(self, window: Window, bands: Sequence[Band]) -> list[Plane]:
        """One (rows, columns) plane for each of `bands`."""
        planes: dict[Band, Plane] = {}
        for source in dict.fromkeys(band.source for band in bands):
            own = [band for band in bands if band.source is source]
            read = self._resamplers[source].read(window, [band.number for band in own])
            planes.update(zip(own, read, strict=True))
        return [planes[band] for band in bands]

    def tiling(
        self,
        bands: Sequence[Band],
        within: Window | None = None,
        extra_bytes: int = 0,
        threads: int = 1,
    ) -> Tiling:
        """Windows that suit the files' layout, for work that adds `extra_bytes` a pixel.

        They are made smaller if so many `threads` could not otherwise share the memory budget.
        """
        area = within or self.grid.window
        pixel_bytes = extra_bytes + sum(self._bytes(band) for band in bands)
        pixels = min(TILE_PIXELS, max(_TILE_BYTES // pixel_bytes, _LEAST_PIXELS))
        # A thread holds a tile while the writer waits with the results of its last.
        held = 2 * pixel_bytes + _WORKING_BYTES_A_PIXEL
        share = (_BYTES_IN_FLIGHT // threads - _WORKING_BYTES) // held
        pixels = min(pixels, max(share, _SHARED_PIXELS))
        striped = sum(b.source.is_striped and self._resamplers[b.source].is_direct for b in bands)
        # Powers of two keep windows in step with the blocks of inputs, outputs and overviews.
        side = _power_of_two(np.sqrt(pixels))
        if 2 * striped > len(bands) or area.width <= side:
            width, height = area.width, _power_of_two(1.4 * pixels / area.width)
        else:
            width, height = pixels // side // side * side, side
        thread_bytes = min(width * height, area.size) * held + _WORKING_BYTES
        return Tiling(area.tiles(width, height), max(2, _BYTES_IN_FLIGHT // thread_bytes))

    def values_at(self, pixels: Array, bands: Sequence[Band], job: Job) -> Array:
        """Float64 (bands, pixels), NaN where missing, for pixels as `row * width + column`."""
        windows, most_threads = self.tiling(bands)
        rows, columns = np.divmod(pixels, self.grid.width)
        # A raster of a single tile is cut into strips, or one thread would decode it all.
        height = windows[0].height if len(windows) > 1 else _power_of_two(self.grid.height / 2.01)
        tile = rows // height * len(windows) + columns // windows[0].width
        order = np.argsort(tile, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(tile[order])) + 1) if len(order) else []
        values = np.empty((len(bands), len(pixels)))

        def read(part: Array) -> None:
            window = Window.around(rows[part], columns[part])
            at = (rows[part] - window.row) * window.width + columns[part] - window.column
            for band, (plane, missing) in zip(values, self.read(window, bands), strict=True):
                band[part] = Plane(
                    plane.take(at), None if missing is None else missing.take(at)
                ).floats()

        list(job.map(read, parts, most_threads=most_threads))
        return values

    def _bytes(self, band: Band) -> int:
        info = band.source.bands[band.number]
        as_stored = self._resamplers[band.source].is_direct and not info.is_scaled
        return info.stored.itemsize if as_stored else 8


StackLike: TypeAlias = Stack | RasterLike | Sequence[RasterLike]


def as_stack(rasters: StackLike) -> Stack:
    """The stack itself, or a stack of these rasters with the default settings."""
    return rasters if isinstance(rasters, Stack) else Stack(rasters)


def _is_excluded(band: Band, patterns: list[str]) -> bool:
    names = band.source.bands[band.number].description, band.aliases[0], band.name
    return any(matches(name, pattern) for name in names if name for pattern in patterns)


def _power_of_two(limit: float) -> int:
    return 1 << max(int(limit).bit_length() - 1, 0)
