"""The pair of classes that each pixel has on two dates: counted, and kept at a byte a pixel.

The codes of a change map depend on the classes of the whole of both maps. Keeping each block under
codes of its own spares decoding the maps a second time once those are known.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import override

import numpy as np

from ..rasters.blocks import Block, Blocks
from ..rasters.counts import HECTARE, PixelCounts
from ..rasters.grid import Grid, Window
from ..rasters.ground import GroundAreas
from ..rasters.source import Plane
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.limits import MAX_FROM_TO_CLASSES
from .sieve import scratch_array

# The first codes of a block say on which date a pixel is mapped: neither, before, or after.
_GAPS = 3
_BYTE = 256
_MOST_IN_MEMORY = 1 << 27


def byte_plane(grid: Grid, job: Job) -> Array:
    """Room for a byte a pixel, in a file if the grid is larger than a Sentinel-2 tile."""
    is_small = grid.window.size <= _MOST_IN_MEMORY
    return np.empty(grid.window.shape, np.uint8) if is_small else scratch_array(grid, job)


class Transitions(PixelCounts):
    """`pairs` (pairs, 2) holds the codes that `read` gives together, and goes with `pair_pixels`
    and `pair_hectares`. `gap_pixels` and `gap_hectares` are of what is mapped on neither date, only
    before, and only after.
    """

    def __init__(
        self,
        blocks: Blocks,
        read: Callable[[Block], Sequence[Plane]],
        ground: GroundAreas,
        names: Sequence[str],
        job: Job,
    ) -> None:
        self._read_dates, self._names = read, names
        self._stored = byte_plane(blocks.grid, job).ravel()
        self._own_pairs: dict[Window, Array] = {}
        super().__init__(blocks, job, ground)
        met = [
            self._own_pairs[window][own.codes[own.codes >= _GAPS] - _GAPS].tolist()
            for window, own in zip(blocks.windows, self.by_block, strict=True)
        ]
        pairs = sorted({tuple(pair) for own in met for pair in own})
        self._require_few(len(pairs))
        places = {pair: place for place, pair in enumerate(pairs, _GAPS)}
        pixels, areas = np.zeros(_GAPS + len(pairs), np.int64), np.zeros(_GAPS + len(pairs))
        self._places: dict[Window, Array] = {}
        for window, own, found in zip(blocks.windows, self.by_block, met, strict=True):
            at = [*own.codes[own.codes < _GAPS], *(places[tuple(pair)] for pair in found)]
            self._places[window] = np.zeros(_BYTE, np.uint8)
            self._places[window][own.codes] = at
            pixels[at] += own.counts
            areas[at] += own.areas
        self.pairs = np.array(pairs, np.int64).reshape(-1, 2)
        self.gap_pixels, self.pair_pixels = np.split(pixels, [_GAPS])
        self.gap_hectares, self.pair_hectares = np.split(areas / HECTARE, [_GAPS])

    def recoded(self, window: Window, values: Array, gaps: int | Sequence[int]) -> Array:
        """One of the blocks, with a byte of `values` for each pair and of `gaps` for each gap."""
        table = np.append(np.broadcast_to(gaps, _GAPS), values).astype(np.uint8)
        # This takes a third of the time of `take`, which first widens every index.
        block = bytearray(self._part(window)).translate(table[self._places[window]].tobytes())
        return np.frombuffer(block, np.uint8).reshape(window.shape)

    def _part(self, window: Window) -> Array:
        start = window.row * self.blocks.grid.width + window.column * window.height
        return self._stored[start : start + window.size].reshape(window.shape)

    def _require_few(self, count: int) -> None:
        if count > MAX_FROM_TO_CLASSES:
            raise LandlearnError(
                f"'{self._names[0]}' and '{self._names[1]}' give more than {MAX_FROM_TO_CLASSES} "
                "from-to classes, too many to read or to sample. Merge similar classes first with "
                "`merge_classes()`. If either raster is an image or holds continuous values, "
                "classify it first."
            )

    @override
    def _read(self, block: Block) -> Plane:
        before, after = self._read_dates(block)
        (starts, rows), (ends, columns) = self._levels(before), self._levels(after)
        size, codes = len(starts) * len(ends), self._part(block.window)
        is_gap = before.missing is not None or after.missing is not None
        valid = before.valid & after.valid if is_gap else None
        if size <= _BYTE - _GAPS:
            used = np.arange(size)
            np.multiply(rows, np.uint8(len(ends)), out=codes)
            codes += columns
        else:
            wide = rows * np.uint16(len(ends)).reshape(1) + columns
            used = np.flatnonzero(np.bincount(wide.ravel() if valid is None else wide[valid]))
            self._require_few(len(used))
            table = np.zeros(size, np.uint8)
            table[used] = np.arange(len(used))
            table.take(wide, out=codes, mode="clip")
        codes += _GAPS
        if valid is not None:
            codes *= valid
            codes += before.valid > valid
            codes += (after.valid > valid).view(np.uint8) * np.uint8(2)
        pairs = np.column_stack([starts[used // len(ends)], ends[used % len(ends)]])
        self._own_pairs[block.window] = pairs
        return Plane(codes, None)

    def _levels(self, plane: Plane) -> tuple[Array, Array]:
        """At most 256 codes that include those of a plane, and each pixel's index into them."""
        values = plane.values
        if plane.missing is not None:
            values = np.where(plane.missing, values.flat[plane.missing.argmin()], values)
        low, high = int(values.min()), int(values.max())
        if high - low < _BYTE:
            return np.arange(low, high + 1), (values - values.dtype.type(low)).astype(np.uint8)
        # Only the first pixel of each run is sorted.
        flat = values.ravel()
        codes = np.unique(np.append(flat[0], flat[1:][flat[1:] != flat[:-1]]))
        self._require_few(len(codes))
        return codes.astype(np.int64), codes.searchsorted(values).astype(np.uint8)


class SmallPatches:
    """The patches of changed pixels below an area. Pixels connect along their edges.

    `changed` says which of the pairs of `transitions` are change.
    """

    def __init__(
        self,
        transitions: Transitions,
        changed: Array,
        hectares: float,
        ground: GroundAreas,
        job: Job,
    ) -> None:
        from ..rasters.patches import Seams  # SciPy is slow to load, and only this needs it

        self._transitions, self._changed, self._ground = transitions, changed, ground
        self._least = hectares * HECTARE * (1 - 1e-9)
        self._seams = Seams(transitions.blocks.grid.window, corners=False)
        blocks, pieces = transitions.blocks, []
        labelled = blocks.map(lambda block: self._label(block.window), job)
        for window, (patches, offset, areas) in zip(blocks.windows, labelled, strict=True):
            self._seams.add(window, patches, offset, patches > 0)
            border = np.setdiff1d(np.append(patches[[0, -1]], patches[:, [0, -1]]), 0)
            pieces.append((border, border + np.int64(offset), areas[border]))
        borders, numbers, parts = zip(*pieces, strict=True)
        joined = self._seams.join(np.concatenate(numbers))
        whole = np.bincount(joined, np.concatenate(parts))[joined]
        wholes = np.split(whole, np.cumsum([*map(len, borders)])[:-1])
        self._at_seams = dict(zip(blocks.windows, zip(borders, wholes, strict=True), strict=True))

    def over(self, window: Window) -> Array:
        """Where one of the blocks has such a patch."""
        patches, _, areas = self._label(window)
        border, whole = self._at_seams[window]
        areas[border], areas[0] = whole, np.inf
        return np.asarray(areas < self._least).take(patches)

    def _label(self, window: Window) -> tuple[Array, int, Array]:
        changed = self._transitions.recoded(window, self._changed, 0)
        patches, offset = self._seams.label(window, Plane(changed, changed == 0))
        at = np.flatnonzero(changed)
        areas = np.bincount(patches.take(at), self._ground.inside(window, at), minlength=1)
        return patches, offset, areas.astype(np.float64)
