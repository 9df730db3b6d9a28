"""Choosing the one grid on which several rasters are read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import LandlearnError, listing
from ..spatial import same_crs
from .grid import Grid, Window
from .source import Source

_SAME_SIZE = 1.02


def common_grid(band_counts: Mapping[Source, int], template: Source | None) -> Grid:
    """The grid of the template, or else of the leading raster, over the area that all cover."""
    leader = template or _leader(band_counts)
    placed = [source.grid.crs for source in band_counts if source.grid.crs]
    grid = replace(leader.grid, crs=leader.grid.crs or min(placed, default=""))
    window = grid.window
    for source in band_counts:
        window = window.overlap(_covered(grid, source.grid))
        if not window.size:
            others = [other for other in (leader, *band_counts) if other is not source]
            raise LandlearnError(
                f"The raster '{source.name}' has no area in common with "
                f"{listing(dict.fromkeys(repr(other.name) for other in others), 5)}. Check each "
                "layer's CRS. Bands are stacked, so merge neighbouring scenes first."
            )
    return grid.crop(window)


def shared_part(own: Grid, common: Grid) -> float:
    """Roughly what share of a raster's pixels lie on the common grid."""
    return own.window_of(own.box_of(common.window.box, common)).size / own.window.size


def _leader(band_counts: Mapping[Source, int]) -> Source:
    """The raster with the finest pixel size that at least a quarter of the bands have."""
    tiers = _tiers([source for source, count in band_counts.items() if count] or [*band_counts])
    counts = np.array([sum(band_counts[source] for source in tier) for tier in tiers])
    enough = 4 * counts >= counts.sum()
    tier = tiers[np.argmax(enough if enough.any() else 4 * counts.cumsum() >= counts.sum())]
    votes: Counter[Grid] = Counter()
    for source in tier:
        votes[source.grid] += band_counts[source]
    # Ties are settled by the grids themselves, never by the order in which they were given.
    return min(
        tier,
        key=lambda source: (
            -votes[source.grid],
            not source.grid.crs,
            source.grid.is_rotated or source.grid.transform[5] > 0,
            source.grid.crs,
            source.grid.transform,
        ),
    )


def _tiers(sources: Sequence[Source]) -> list[list[Source]]:
    """Rasters grouped by pixel size, finest first."""
    placed = [source.grid.crs for source in sources if source.grid.crs]
    crs = min(placed) if not all(same_crs(placed[0], other) for other in placed) else ""
    sizes = {source: _pixel_size(source.grid, crs) for source in sources}
    tiers: list[list[Source]] = []
    for source in sorted(sources, key=sizes.__getitem__):
        if not tiers or sizes[source] > _SAME_SIZE * sizes[tiers[-1][0]]:
            tiers.append([])
        tiers[-1].append(source)
    return tiers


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
