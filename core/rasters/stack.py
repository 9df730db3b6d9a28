"""Several rasters read as one stack of named bands."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from osgeo import gdal

from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.limits import MAX_FEATURES
from ..runtime.options import DEFAULT_EXCLUDED
from ..runtime.spatial import same_crs
from ..runtime.text import Names, counted, matches, natural_key, split_names
from .features import Band, Feature, read_features
from .grid import Grid, Window
from .naming import BandName, name_bands
from .resampling import Resampler
from .source import BandInfo, Plane, RasterLike, Source

_SAME_SIZE = 1.02


class Stack:
    """A list of features on one grid, over the area that all the rasters cover.

    `grid` is a raster whose pixels to use. `exclude_bands` lists names or patterns of bands that
    are not features, and `categorical` of those that hold codes though their file does not say so.

    >>> stack = core.Stack("sentinel2.tif", exclude_bands="B0*")
    >>> stack.names
    ['B8A', 'B11', 'B12']
    """

    def __init__(
        self,
        rasters: RasterLike | Sequence[RasterLike],
        grid: RasterLike | None = None,
        exclude_bands: Names = DEFAULT_EXCLUDED,
        categorical: Names = None,
    ) -> None:
        several = isinstance(rasters, Iterable) and not isinstance(rasters, str | gdal.Dataset)
        given: Any = rasters if several else [rasters]
        self.sources = [Source(raster) for raster in given]
        if not self.sources:
            raise LandlearnError("No raster was given. Choose at least one in `rasters`.")
        if (count := sum(len(source.bands) for source in self.sources)) > MAX_FEATURES:
            raise LandlearnError(
                f"The rasters have {count:,} bands; the limit is {MAX_FEATURES:,}. Give fewer."
            )
        named = name_bands(self.sources)
        patterns = split_names(exclude_bands, [band.name for band in named])
        is_excluded = [_matches(band, patterns) or bool(_info(band).defect) for band in named]
        coded = split_names(categorical, [band.name for band in named])
        template = None if grid is None else Source(grid)
        counts = Counter(b.source for b, out in zip(named, is_excluded, strict=True) if not out)
        self.grid = common_grid({source: counts[source] for source in self.sources}, template)
        self._shared = max(shared_part(s.grid, self.grid) for s in (*self.sources, template) if s)
        self.files = [file for s in (*self.sources, template) if s for file in s.files]
        resampler = cache(lambda source, codes: Resampler(source, self.grid, codes=codes))
        self.features: list[Feature] = []
        self.excluded: list[Feature] = []
        for own, out in zip(named, is_excluded, strict=True):
            codes = _info(own).has_categories or _matches(own, coded)
            band = Band(resampler(own.source, codes), own.number, own.name, own.aliases)
            (self.excluded if out else self.features).append(band)

    @property
    def names(self) -> list[str]:
        """The feature names, in the order given."""
        return [band.name for band in self.features]

    @property
    def sorted_features(self) -> list[Feature]:
        """Sorted by name, as those of samples are, so that the order of inputs changes nothing."""
        return sorted(self.features, key=lambda feature: natural_key(feature.name))

    def require_bands(self) -> None:
        """Refuse a stack whose bands are all excluded."""
        if not self.features:
            raise LandlearnError(
                f"`exclude_bands` removes every band ({listing(b.name for b in self.excluded)}). "
                "Clear it, or add other rasters."
            )

    def describe(self, job: Job) -> None:
        """Log the grid and what was assumed or left out."""
        width, height = np.hypot(self.grid.transform[1:3], self.grid.transform[4:6])
        job.info(
            f"Grid: {self.grid.width:,} x {self.grid.height:,} pixels of {width:.6g} x "
            f"{height:.6g} map units, with {counted(len(self.features), 'band')}."
        )
        if self.excluded:
            job.info(f"Left out by `exclude_bands`: {listing(b.name for b in self.excluded)}.")
        unplaced = [repr(source.name) for source in self.sources if not source.grid.crs]
        if 0 < len(unplaced) < len(self.sources):
            job.warn(f"No CRS is set for {listing(unplaced)}, so that of the others is assumed.")
        for source in self.sources:
            for note in source.notes:
                job.info(note)
        if self._shared < 1 / 2:
            job.warn(
                f"Only the area that all rasters cover is used: at most {self._shared:.0%} of any "
                "of them. Bands are stacked, so merge neighbouring scenes first."
            )

    def read(self, window: Window | None = None) -> list[Plane]:
        """One (rows, columns) plane a feature, over a window or the whole grid."""
        return read_features(self.features, window or self.grid.window)


type StackLike = Stack | RasterLike | Sequence[RasterLike]


def as_stack(rasters: StackLike) -> Stack:
    """The stack itself, or a stack of these rasters with the default settings."""
    return rasters if isinstance(rasters, Stack) else Stack(rasters)


def _info(band: BandName) -> BandInfo:
    return band.source.bands[band.number]


def _matches(band: BandName, patterns: list[str]) -> bool:
    names = _info(band).description, band.aliases[0], band.name
    return any(matches(name, pattern) for name in names if name for pattern in patterns)


def common_grid(band_counts: Mapping[Source, int], template: Source | None) -> Grid:
    """The grid of the template, or else of the reference raster, over the area that all cover."""
    reference = template or _reference(band_counts)
    placed = [source.grid.crs for source in band_counts if source.grid.crs]
    grid = replace(reference.grid, crs=reference.grid.crs or min(placed, default=""))
    window = grid.window
    for source in band_counts:
        window = window.overlap(_covered(grid, source.grid))
        if not window.size:
            others = [other for other in (reference, *band_counts) if other is not source]
            raise LandlearnError(
                f"The raster '{source.name}' has no area in common with "
                f"{listing(dict.fromkeys(repr(other.name) for other in others), 5)}. Check each "
                "layer's CRS. Bands are stacked, so merge neighbouring scenes first."
            )
    return grid.crop(window)


def shared_part(own: Grid, common: Grid) -> float:
    """Roughly what share of a raster's pixels lie on the common grid."""
    return own.window_of(own.box_of(common.window.box, common)).size / own.window.size


def _reference(band_counts: Mapping[Source, int]) -> Source:
    """The raster with the finest pixel size that at least a quarter of the bands have."""
    groups = _by_resolution(
        [source for source, count in band_counts.items() if count] or [*band_counts]
    )
    counts = np.array([sum(band_counts[source] for source in group) for group in groups])
    enough = 4 * counts >= counts.sum()
    group = groups[np.argmax(enough if enough.any() else 4 * counts.cumsum() >= counts.sum())]
    votes: Counter[Grid] = Counter()
    for source in group:
        votes[source.grid] += band_counts[source]
    # Ties are settled by the grids themselves, never by the order in which they were given.
    return min(
        group,
        key=lambda source: (
            -votes[source.grid],
            not source.grid.crs,
            source.grid.is_rotated or source.grid.transform[5] > 0,
            source.grid.crs,
            source.grid.transform,
        ),
    )


def _by_resolution(sources: Sequence[Source]) -> list[list[Source]]:
    """Rasters grouped by pixel size, finest first."""
    placed = [source.grid.crs for source in sources if source.grid.crs]
    crs = min(placed) if not all(same_crs(placed[0], other) for other in placed) else ""
    sizes = {source: _pixel_size(source.grid, crs) for source in sources}
    groups: list[list[Source]] = []
    for source in sorted(sources, key=sizes.__getitem__):
        if not groups or sizes[source] > _SAME_SIZE * sizes[groups[-1][0]]:
            groups.append([])
        groups[-1].append(source)
    return groups


def _pixel_size(grid: Grid, assumed_crs: str) -> float:
    """In map units if all rasters share them (no `assumed_crs`), otherwise on the ground."""
    crs = assumed_crs and (grid.crs or assumed_crs)
    middle = np.array([grid.height // 2]), np.array([grid.width // 2])
    return float(np.sqrt(replace(grid, crs=crs).pixel_areas(*middle)[0]))


def _covered(grid: Grid, other: Grid) -> Window:
    """The part of `grid` under `other`."""
    # A world-wide raster has no sensible outline in a local CRS, so cut it down first.
    near = other.box_of(grid.window.box, grid)
    if near is None:
        return grid.window_of(None)
    left, top = max(near[0], 0), max(near[1], 0)
    right, bottom = min(near[2], other.width), min(near[3], other.height)
    if left >= right or top >= bottom:
        return grid.window_of(None)
    return grid.window_of(grid.box_of((left, top, right, bottom), other))
