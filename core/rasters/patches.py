"""Connected patches of equal codes in a raster that need not fit in memory."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, sparse

from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from .blocks import Block, Blocks
from .grid import Window
from .runs import run_lengths
from .source import Plane


class Seams:
    """Joins the patches of neighbouring tiles, keeping only what lies along their edges.

    With `corners`, pixels that touch only at a corner are connected.
    """

    def __init__(self, area: Window, corners: bool) -> None:
        self._area, self._corners = area, corners
        # For either side of a seam, the patch numbers and their codes.
        self._seams: dict[tuple[int, int], Array] = {}

    def label(self, window: Window, plane: Plane) -> tuple[Array, int]:
        """A tile's patches numbered from 1, 0 where missing, and what makes them unique if added.

        Any thread may call this.
        """
        codes, missing = plane
        patches, count = np.zeros(codes.shape, np.int32), 0
        valid = plane.valid
        structure = ndimage.generate_binary_structure(2, 1 + self._corners)
        for code in np.unique(run_lengths(codes, missing)[2]):
            checkpoint()
            own = valid & (codes == code)
            labels, found = ndimage.label(own, structure)
            labels += own * np.int32(count)
            patches += labels
            count += found
        return patches, window.row * self._area.width + window.column * window.height

    def add(self, window: Window, patches: Array, offset: int, codes: Array) -> None:
        """Note the edges of a labelled tile."""
        down, across = window.slices(self._area)
        for axis, start, stop, along in (
            (0, window.row, window.bottom, across),
            (1, window.column, window.right, down),
        ):
            for seam, side, edge in ((start, 1, 0), (stop, 0, -1)):
                blank = np.zeros((2, 2, self._area.shape[1 - axis]), np.int64)
                numbers = patches.take(edge, axis).astype(np.int64)
                line = (numbers + offset) * (numbers > 0), codes.take(edge, axis)
                self._seams.setdefault((axis, seam), blank)[side, :, along] = line

    def join(self, numbers: Array) -> Array:
        """For unique patch numbers, others that are equal within a patch of the whole raster."""
        links = np.hstack([self._links(*seam) for seam in self._seams.values()])
        nodes, index = np.unique(np.append(links, numbers), return_inverse=True)
        # The graph routines of some SciPy versions take only 32-bit indices.
        ends = index[: links.size].reshape(2, -1).astype(np.int32)
        graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(nodes),) * 2)
        return sparse.csgraph.connected_components(graph, directed=False)[1][index[links.size :]]

    def _links(self, before: Array, after: Array) -> Array:
        """Pairs (2, links) of patch numbers that meet across a seam."""
        level, ahead, behind, pairs = slice(None), slice(1, None), slice(-1), []
        for here, there in [(level, level), *[(ahead, behind), (behind, ahead)] * self._corners]:
            (first, first_code), (second, second_code) = before[:, here], after[:, there]
            meet = (first > 0) & (second > 0) & (first_code == second_code)
            pairs.append(np.stack([first[meet], second[meet]]))
        return np.unique(np.hstack(pairs), axis=1)


def patch_ids(blocks: Blocks, pixels: Array, job: Job) -> Array:
    """A number for each of the sorted `pixels` that only those of its patch share.

    Pixels that touch at a corner are connected.
    """
    rows, columns = np.divmod(pixels, blocks.grid.width)
    seams, ids = Seams(blocks.grid.window, corners=True), np.zeros(len(pixels), np.int64)

    def label(block: Block) -> tuple[Window, Array, int, Array]:
        window, (plane,) = block.window, block.read()
        patches, offset = seams.label(window, plane)
        near = np.arange(*rows.searchsorted([window.row, window.bottom]))
        here = near[(columns[near] >= window.column) & (columns[near] < window.right)]
        ids[here] = patches.take(window.offsets(rows[here], columns[here])) + np.int64(offset)
        return window, patches, offset, plane.values

    for labelled in blocks.map(label, job):
        seams.add(*labelled)
    return seams.join(ids)


def largest_patch(blocks: Blocks, job: Job) -> int:
    """The number of pixels in the largest patch. Pixels connect along their edges."""
    seams = Seams(blocks.grid.window, corners=False)

    def label(block: Block) -> tuple[Window, Array, int, Array]:
        (plane,) = block.read()
        return block.window, *seams.label(block.window, plane), plane.values

    largest, pieces = 0, []
    for window, patches, offset, codes in blocks.map(label, job):
        seams.add(window, patches, offset, codes)
        sizes = np.bincount(patches.ravel())
        sizes[0] = 0
        border = np.unique(np.append(patches[[0, -1]], patches[:, [0, -1]])).astype(np.int64)
        largest = max(largest, int(sizes.max()))
        pieces.append((border + offset, sizes[border]))
    numbers, sizes = map(np.concatenate, zip(*pieces, strict=True))
    return int(max(largest, np.bincount(seams.join(numbers), sizes).max()))
