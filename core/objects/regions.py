"""Connected regions of a label image, and merging those that are too small."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..runtime.arrays import Array
from ..runtime.job import checkpoint


def connected(labels: Array) -> Array:
    """Numbers from 1 for the 4-connected regions of each label, with 0 kept."""
    from skimage.measure import label

    return label(labels, background=0, connectivity=1).astype(np.int32)


def contacts(regions: Array, wanted: Array) -> Array:
    """Pairs (2, contacts) of regions that share a side, of which at least one is `wanted`."""
    pairs = []
    for here, there in ((regions[:, :-1], regions[:, 1:]), (regions[:-1], regions[1:])):
        differ = here != there
        first, second = here[differ], there[differ]
        kept = (first > 0) & (second > 0) & (wanted[first] | wanted[second])
        pairs.append(np.stack([first[kept], second[kept]]))
    return distinct(np.hstack(pairs))


def distinct(pairs: Array) -> Array:
    """Each unordered pair of (2, pairs) once."""
    keys = np.sort(pairs.min(axis=0).astype(np.int64) << 32 | pairs.max(axis=0))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.stack([keys >> 32, keys & 0xFFFFFFFF])


def joined(count: int, pairs: Array) -> Array:
    """New numbers for `count` regions, in their order, that those of each pair share."""
    ends = tuple(pairs.astype(np.int32))
    graph = sparse.coo_matrix((np.ones(pairs.shape[1], bool), ends), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def absorbed(sizes: Array, pairs: Array, least: int, totals: Array | None = None) -> Array:
    """New numbers, once each region under `least` pixels has joined a neighbour if it has one.

    `totals` (bands, regions) sums the values, and makes that the neighbour with the nearest mean.
    """
    numbers = np.arange(len(sizes), dtype=np.int32)
    sums = [] if totals is None else list(totals)
    while True:
        checkpoint()
        is_small = sizes < least
        pairs = pairs[:, (pairs[0] != pairs[1]) & (is_small[pairs[0]] | is_small[pairs[1]])]
        if not pairs.size:
            return numbers
        gaps = np.zeros(pairs.shape[1])
        for total in sums:
            means = total / np.maximum(sizes, 1)
            gaps += np.square(means[pairs[0]] - means[pairs[1]])
        own, other, gaps = pairs.ravel(), pairs[::-1].ravel(), np.tile(gaps, 2)
        nearest, choice = np.full(len(sizes), np.inf), np.full(len(sizes), len(sizes))
        np.minimum.at(nearest, own, gaps)
        best = (gaps == nearest[own]) & is_small[own]
        np.minimum.at(choice, own[best], other[best].astype(choice.dtype))
        movers = np.flatnonzero(choice < len(sizes))
        step = joined(len(sizes), np.stack([movers, choice[movers]]))
        numbers, pairs = step[numbers], distinct(step[pairs])
        sizes, sums = np.bincount(step, sizes), [np.bincount(step, total) for total in sums]


def without_small(labels: Array, image: Array, least: int) -> Array:
    """Connected regions of at least `least` pixels, from labels of (rows, columns, bands)."""
    regions = connected(labels)
    flat = regions.ravel().astype(np.intp)
    sizes = np.bincount(flat)
    totals = np.array([np.bincount(flat, band.ravel()) for band in np.moveaxis(image, 2, 0)])
    return absorbed(sizes, contacts(regions, sizes < least), least, totals)[regions]
