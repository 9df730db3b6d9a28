"""Connected patches of equal codes in a raster that need not fit in memory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import ndimage, sparse

from ..arrays import Array
from ..job import Job, checkpoint
from .grid import Window
from .source import Plane

_TILE = 1024


def patch_ids(read: Callable[[Window], Plane], area: Window, pixels: Array, job: Job) -> Array:
    """A number for each of the sorted `pixels` that only those of its patch share.

    Pixels that touch at a corner are connected.
    """
    rows, columns = np.divmod(pixels, area.width)
    # Row 0 holds the patch numbers on either side of a seam between tiles; row 1 their codes.
    seams: dict[tuple[int, int], Array] = {}
    ids = np.zeros(len(pixels), np.int64)

    def label(window: Window) -> Array:
        codes, missing = read(window)
        patches = _label(codes, missing)
        patches[patches > 0] += window.row * area.width + window.column * window.height
        band = slice(*rows.searchsorted([window.row, window.bottom]))
        inside = band.start + np.flatnonzero(columns[band] // _TILE == window.column // _TILE)
        ids[inside] = patches[rows[inside] - window.row, columns[inside] - window.column]
        return np.stack([patches, np.where(patches > 0, codes, 0).astype(np.int64)])

    windows = area.tiles(_TILE, _TILE)
    for window, both in zip(windows, job.map(label, windows), strict=True):
        down, across = window.slices(area)
        for axis, start, stop, along, edges in (
            (0, window.row, window.bottom, across, both),
            (1, window.column, window.right, down, both.swapaxes(1, 2)),
        ):
            for seam, side, edge in ((start, 1, edges[:, 0]), (stop, 0, edges[:, -1])):
                shape = 2, 2, area.shape[1 - axis]
                seams.setdefault((axis, seam), np.zeros(shape, np.int64))[side, :, along] = edge
    links = np.hstack([_links(*seam) for seam in seams.values()])
    nodes, index = np.unique(np.append(links, ids), return_inverse=True)
    # The graph routines of some SciPy versions take only 32-bit indices.
    ends = index[: links.size].reshape(2, -1).astype(np.int32)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(nodes),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1][index[links.size :]]


def _label(codes: Array, missing: Array | None) -> Array:
    patches, count = np.zeros(codes.shape, np.int64), 0
    valid = np.ones(codes.shape, bool) if missing is None else ~missing
    for code in np.unique(codes[valid]):
        checkpoint()
        own = valid & (codes == code)
        labels, found = ndimage.label(own, np.ones((3, 3)))
        np.add(labels, count, out=patches, where=own)
        count += found
    return patches


def _links(before: Array, after: Array) -> Array:
    """Pairs (2, links) of patch numbers that meet across a seam."""
    pairs = []
    for here, there in (
        (slice(None),) * 2,
        (slice(1, None), slice(-1)),
        (slice(-1), slice(1, None)),
    ):
        (first, first_code), (second, second_code) = before[:, here], after[:, there]
        meet = (first > 0) & (second > 0) & (first_code == second_code)
        pairs.append(np.stack([first[meet], second[meet]]))
    return np.unique(np.hstack(pairs), axis=1)
