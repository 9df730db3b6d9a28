"""The groups of sampled pixels, decided while the rasters' area is known."""

import numpy as np

from ..rasters.features import Feature
from ..runtime.arrays import Array
from ..runtime.fields import GROUP
from ..runtime.job import Job
from ..runtime.text import counted
from .clusters import CLUMPED_POINTS, CLUMPED_SHAPES, find_clusters
from .distances import centroids, pixel_positions, raster_area, sample_area
from .groups import CLUSTER, in_order_of_appearance
from .tiles import Patches


def group_columns(
    pixels: Array,
    groups: Array,
    classes: Array,
    weights: Array | None,
    band: Feature,
    job: Job,
    *,
    are_drawn: bool,
) -> dict[str, Array]:
    """The group of each pixel, and its cluster if the groups lie in clumps.

    `groups` numbers the features or patches from 1, and `band` has values where the map will.
    """
    xy, ids = pixel_positions(band.grid, pixels), groups - 1
    area = raster_area(band, xy, job)
    patches = Patches(xy, ids, classes, np.ones(len(xy)) if weights is None else weights)
    are_points = groups.max() == len(groups)
    if (
        not (are_points and are_drawn)
        and job.call(lambda: patches.need_tiles(are_drawn=are_drawn))
        and (tiled := patches.tiled(area, job))
    ):
        tiles, side = tiled
        job.info(f"The labels cover an area, so the groups are tiles of {side} by {side} pixels.")
        return {GROUP: in_order_of_appearance(tiles)}
    ratio = CLUMPED_POINTS if 2 * groups.max() > len(groups) else CLUMPED_SHAPES
    if (clusters := find_clusters(centroids(xy, ids), area, job, ratio)) is not None:
        job.info(f"The labels are clumped, in {counted(int(clusters.max()) + 1, 'cluster')}.")
        return {GROUP: groups, CLUSTER: in_order_of_appearance(clusters[ids])}
    # Training knows only the samples' hull, and would see clumps where the rasters have gaps.
    if are_points and find_clusters(xy, sample_area(xy), job) is not None:
        return {GROUP: groups, CLUSTER: groups}
    return {GROUP: groups}


def given_group_columns(groups: Array) -> dict[str, Array]:
    """A user's own groups. Single samples are marked, or training would look for clusters."""
    if len(set(groups.tolist())) < len(groups):
        return {GROUP: groups}
    return {GROUP: groups, CLUSTER: np.arange(1, len(groups) + 1)}
