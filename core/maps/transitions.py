"""The pair of classes that each pixel has on two dates: counted, and kept at a byte a pixel.

The codes of a change map depend on the classes of the whole of both maps. Keeping each block under
codes of its own spares decoding the maps a second time once those are known.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from ..rasters.blocks import Block, Blocks
from ..rasters.counts import HECTARE, Histogram
from ..rasters.grid import Grid, Window
from ..rasters.ground import GroundAreas
from ..rasters.source import Plane, union
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.limits import MAX_FROM_TO_CLASSES
from .sieve import scratch_array

# The first codes of a block say on which date a pixel is mapped: neither, before, or after.
_GAPS = 3
_BYTE = 256
_SMALL_CODES = 15  # every pair of them fits a byte
_SAME_AREA = 2e-5
_LEAST_CELL = 2048
_MOST_IN_MEMORY = 1 << 27


def byte_plane(grid: Grid, job: Job) -> Array:
    """Room for a byte a pixel, in a file if the grid is larger than a Sentinel-2 tile."""
    is_small = grid.window.size <= _MOST_IN_MEMORY
    return np.empty(grid.window.shape, np.uint8) if is_small else scratch_array(grid, job)


class Transitions:
    """The `pairs` (pairs, 2) of codes that `read` gives, with their `pixels` and `hectares`.

    `gap_pixels` and `gap_hectares` are of what is mapped on neither date, only before, and only
    after. `names` are those of the two dates, for messages.
    """

    def __init__(
        self,
        blocks: Blocks,
        read: Callable[[Block], Sequence[Plane]],
        ground: GroundAreas,
        names: Sequence[str],
        job: Job,
    ) -> None:
        self.blocks, self._names = blocks, names
        self._stored = byte_plane(blocks.grid, job).ravel()

        def store(block: Block) -> tuple[list[tuple[int, ...]], Histogram]:
            pairs = self._encode(block.window, *read(block))
            own = _histogram(self._part(block.window), block.window, ground)
            return [*map(tuple, pairs[own.codes[own.codes >= _GAPS] - _GAPS].tolist())], own

        by_block, met = [], set[tuple[int, ...]]()
        with closing(blocks.map(store, job)) as results:
            for found, own in results:
                by_block.append((found, own))
                met.update(found)
                self._require_few(len(met))
        places = {pair: place for place, pair in enumerate(sorted(met), _GAPS)}
        pixels, areas = np.zeros(_GAPS + len(met), np.int64), np.zeros(_GAPS + len(met))
        self._places: dict[Window, Array] = {}
        for window, (found, own) in zip(blocks.windows, by_block, strict=True):
            at = [*own.codes[own.codes < _GAPS], *(places[pair] for pair in found)]
            self._places[window] = np.zeros(_BYTE, np.uint8)
            self._places[window][own.codes] = at
            pixels[at] += own.counts
            areas[at] += own.areas
        self.pairs = np.array([*places], np.int64).reshape(-1, 2)
        self.gap_pixels, self.pixels = np.split(pixels, [_GAPS])
        self.gap_hectares, self.hectares = np.split(areas / HECTARE, [_GAPS])

    def recoded(self, window: Window, values: Array, gaps: int | Sequence[int]) -> Array:
        """One of the blocks, with a byte of `values` for each pair and of `gaps` for each gap."""
        table = np.append(np.broadcast_to(gaps, _GAPS), values).astype(np.uint8)
        # Quicker than `take`, which first widens every index.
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

    def _encode(self, window: Window, before: Plane, after: Plane) -> Array:
        """Store a block. Gives the pair that each of its codes from `_GAPS` on stands for."""
        (starts, rows), (ends, columns) = self._levels(before), self._levels(after)
        size, codes = len(starts) * len(ends), self._part(window)
        missing = union([before.missing, after.missing])
        valid = None if missing is None else ~missing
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
            for gap, plane in enumerate((before, after), 1):
                if plane.missing is not missing:
                    codes += (plane.valid ^ valid).view(np.uint8) * np.uint8(gap)
        return np.column_stack([starts[used // len(ends)], ends[used % len(ends)]])

    def _levels(self, plane: Plane) -> tuple[Array, Array]:
        """At most 256 codes that include those of a plane, and each pixel's index into them."""
        values = plane.values
        if values.dtype == np.uint8:
            known = values if plane.missing is None else values * plane.valid.view(np.uint8)
            if (high := int(known.max())) < _SMALL_CODES:
                return np.arange(high + 1), known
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


def _histogram(codes: Array, window: Window, ground: GroundAreas) -> Histogram:
    """Counted in cells whose pixels have one area, which is quicker than weighing each pixel."""
    rows, columns = (
        np.linspace(start, stop - 1, 3)
        for start, stop in ((window.row, window.bottom), (window.column, window.right))
    )
    logs = np.log(ground.at(rows[:, None], columns))
    down, across = (int(2 * np.abs(np.diff(logs, axis=a)).max() / _SAME_AREA) + 1 for a in (0, 1))
    if down * across * _LEAST_CELL > window.size:
        counts = _counts(codes)
        areas = np.bincount(codes.ravel(), ground.inside(window, np.arange(window.size)), _BYTE)
    else:
        cells = window.tiles(2 * -(-window.width // (2 * across)), -(-window.height // down))
        by_cell = np.array([_counts(codes[cell.slices(window)]) for cell in cells])
        left, top, width, height = np.transpose(cells)
        counts = by_cell.sum(axis=0)
        areas = ground.at(top + (height - 1) / 2, left + (width - 1) / 2) @ by_cell
    used = np.flatnonzero(counts)
    return Histogram(used, counts[used], areas[used])


def _counts(codes: Array) -> Array:
    """How often each byte occurs. Many are counted two at a time, in half the time."""
    if codes.size < _BYTE**2 or codes.shape[1] % 2:
        return np.bincount(codes.ravel(), minlength=_BYTE)
    twos = codes.ravel().view(np.uint16)
    size = int(twos.max()) // _BYTE + 1
    both = np.bincount(twos, minlength=size * _BYTE).reshape(size, _BYTE)
    counts = both.sum(axis=0)
    counts[:size] += both.sum(axis=1)
    return np.asarray(counts)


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
