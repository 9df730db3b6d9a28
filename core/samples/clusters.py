"""Clusters of nearby samples, held out together so that folds follow the map's distances.

After kNNDM (Linnenbrink et al. 2024): of ever coarser clusterings, that one is kept whose held-out
samples lie about as far from the training samples as the places to be mapped do.
"""

from collections.abc import Iterator

import numpy as np

from ..runtime.arrays import Array
from ..runtime.job import Job
from .distances import Area, centroids, held_out_distances, mismatch, nearest, squares

# Samples are clumped if the map lies this many times as far from them as they do from each other.
# Random points give about 1, and up to 2 where a part of the area cannot be labelled.
CLUMPED_POINTS = 2.25
CLUMPED_SHAPES = 3.0
_LEAST_SAMPLES = 20
_MEASURED = 1000
_FEW_CLUSTERS = 10
_LARGEST_SHARE = 0.6
_GROWTH = 1.3
# A coarser clustering leaves less to train on, so it has to match clearly better.
_GAIN = 0.95


def find_clusters(xy: Array, area: Area, job: Job, ratio: float = CLUMPED_POINTS) -> Array | None:
    """A number from 0 for each point's cluster; None if the points are spread evenly."""
    extent = float(np.ptp(xy, axis=0).max()) if len(xy) >= _LEAST_SAMPLES else 0
    if not extent:
        return None
    # Points at one position would make the search for neighbours quadratic.
    xy = xy + np.random.default_rng(0).uniform(0, 1e-9 * extent, xy.shape)
    some = np.random.default_rng(0).permutation(len(xy))[:_MEASURED]
    two = nearest(xy, np.vstack([xy[some], area.places]), 2)[0]
    limit = ratio * np.median(two[: len(some), 1])
    if np.median(two[len(some) :, 0]) <= limit:
        return None
    wanted = nearest(xy, area.with_data())[0]
    if (typical := float(np.median(wanted))) <= limit:
        return None
    best, least = None, np.inf
    for clusters, radius in _coarser(xy, min(typical / 4, extent / 50)):
        job.check()
        sizes = np.bincount(clusters)
        if sizes.max() > _LARGEST_SHARE * len(xy):
            break
        distances = held_out_distances(xy, clusters)
        is_few = len(sizes) < _FEW_CLUSTERS
        # Separate clumps are taken whole, even where cutting some would match a little better.
        if distances.min() > radius and (is_few or np.median(distances) > typical / 2):
            return clusters
        if not is_few and (error := mismatch(distances, wanted, typical / 50)) < _GAIN * least:
            best, least = clusters, error
        if best is not None and np.quantile(distances, 0.02) > typical:
            break
    return best


def _coarser(xy: Array, radius: float) -> Iterator[tuple[Array, float]]:
    """Nested clusterings: each cluster joins its nearest, if that is within a growing radius."""
    from scipy.sparse import coo_array, csgraph

    clusters = squares(xy, radius)
    while (count := int(clusters.max()) + 1) > 1:
        yield clusters, radius
        middles = centroids(xy, clusters)
        distances, index = (found[:, 1] for found in nearest(middles, middles, 2))
        radius = max(radius * _GROWTH, float(distances.min()))
        near = np.flatnonzero(distances <= radius)
        # The graph routines of some SciPy versions take only 32-bit indices.
        ends = near.astype(np.int32), index[near].astype(np.int32)
        links = coo_array((np.ones(len(near), bool), ends), (count, count))
        clusters = csgraph.connected_components(links, directed=False)[1][clusters]
