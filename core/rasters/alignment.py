"""Choosing the grid that several rasters are read on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.spatial import same_crs
from .grid import Grid, Window

_SAME_SIZE = 1.02


class Placed(Protocol):
    """A raster or a mosaic."""

    name: str
    grid: Grid


def common_grid[Own: Placed](band_counts: Mapping[Own, int], template: Placed | None) -> Grid:
    """The grid of the template, or else of the reference raster, over the area that all cover."""
    reference: Placed = template or reference_raster(band_counts)
    placed = [source.grid.crs for source in band_counts if source.grid.crs]
    grid = replace(reference.grid, crs=reference.grid.crs or min(placed, default=""))
    window = grid.window
    for source in band_counts:
        window = window.overlap(covered(grid, source.grid))
        if not window.size:
            rasters: list[Placed] = [reference, *band_counts]
            others = [other for other in rasters if other is not source]
            raise LandlearnError(
                f"The raster '{source.name}' has no area in common with "
                f"{listing(dict.fromkeys(repr(other.name) for other in others), 5)}. Check each "
                "layer's CRS. Rasters are merged only if they have the same bands and lie side by "
                "side; merge neighbouring scenes of any other kind first."
            )
    return grid.crop(window)


def covering_grid(grid: Grid, others: Sequence[Grid]) -> Grid | None:
    """`grid`, cut or extended to the bounds of the others. None if one has no place in its CRS."""
    boxes = np.array([grid.box_of(other.window.box, other) or [np.nan] * 4 for other in others])
    if not np.isfinite(boxes).all():
        return None
    edges = np.ceil(np.append(boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)) - 0.5 - 1e-7)
    left, top, right, bottom = edges.astype(int).tolist()
    return grid.crop(Window(left, top, right - left, bottom - top))


def finer_grid(pair: Sequence[Placed], job: Job) -> Grid | None:
    """The finer of two grids, or else the first, over the area that both cover, if there is any."""
    own, other = pair if pair[0] in by_resolution(pair)[0] else pair[::-1]
    grid = replace(own.grid, crs=own.grid.crs or other.grid.crs)
    if not (window := covered(grid, other.grid)).size:
        return None
    if own.grid.transform != other.grid.transform:
        job.info(f"'{other.name}' is read on the grid of '{own.name}', by nearest neighbour.")
    return grid.crop(window)


def shared_part(own: Grid, common: Grid) -> float:
    """Roughly what share of a raster's pixels lie on the common grid."""
    return own.window_of(own.box_of(common.window.box, common)).size / own.window.size


def reference_raster[Own: Placed](band_counts: Mapping[Own, int]) -> Own:
    """The raster with the finest pixel size that at least a quarter of the bands have."""
    groups = by_resolution(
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


def by_resolution[Own: Placed](sources: Sequence[Own]) -> list[list[Own]]:
    """Rasters grouped by pixel size, finest first."""
    placed = [source.grid.crs for source in sources if source.grid.crs]
    crs = min(placed) if not all(same_crs(placed[0], other) for other in set(placed)) else ""
    sizes = {source: _pixel_size(source.grid, crs) for source in sources}
    groups: list[list[Own]] = []
    for source in sorted(sources, key=sizes.__getitem__):
        if not groups or sizes[source] > _SAME_SIZE * sizes[groups[-1][0]]:
            groups.append([])
        groups[-1].append(source)
    return groups


def _pixel_size(grid: Grid, assumed_crs: str) -> float:
    """In map units if all rasters share them (no `assumed_crs`), otherwise on the ground."""
    crs = assumed_crs and (grid.crs or assumed_crs)
    return replace(grid, crs=crs).pixel_size


def covered(grid: Grid, other: Grid) -> Window:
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
