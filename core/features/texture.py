"""Grey-level co-occurrence (Haralick et al. 1973) in the square window around each pixel.

As for objects, the matrix is symmetric, and pools the pairs of adjacent pixels in all four
directions. A pair counts if both its pixels have a value and lie in the window. Entropy is in nats,
and a window with no pair counts as uniform.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import override

import numpy as np

from ..rasters.features import Feature
from ..rasters.grid import Window
from ..rasters.source import Plane
from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from .windows import WindowFeature, centre_gaps, inner, strips, window_sums

TEXTURES = (
    *("contrast", "dissimilarity", "homogeneity", "entropy", "asm", "energy", "correlation"),
    *("glcmmean", "glcmvariance"),
)
LEVELS = 32
MOST_LEVELS = 64
_HISTOGRAMS = 8192
_FIXED_POINT = 2.0**32

type _Term = Callable[[Array, Array], Array]


class GreyLevels(Feature):
    """A band cut into `levels` equal steps from `low` to `high`. The end steps take the rest."""

    def __init__(self, band: Feature, low: float, high: float, levels: int) -> None:
        self.name, self.grid, self.inputs = f"{band.name}_levels", band.grid, (band,)
        self.low, self.high, self.levels = low, high, levels

    @property
    @override
    def itemsize(self) -> int:
        return 1

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        (plane,), result = inputs, np.empty(window.shape, np.uint8)
        with np.errstate(invalid="ignore", over="ignore"):  # missing pixels hold any value
            for rows, _ in strips(window):
                steps = np.subtract(plane.values[rows], self.low, dtype=np.float64)
                steps *= self.levels
                steps /= self.high - self.low
                result[rows] = steps.clip(0, self.levels - 1, out=steps)
        if plane.missing is not None:
            result[plane.missing] = 0
        return Plane(result, plane.missing)


class Texture(WindowFeature):
    """One of `TEXTURES`."""

    def __init__(self, name: str, grey: GreyLevels, measure: str, size: int) -> None:
        super().__init__(name, grey, measure, size)
        self.levels = grey.levels

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        (plane,), result = inputs, np.empty(window.shape, np.float32)
        by_cell = self.measure in ("entropy", "asm", "energy")
        cells = self._cell_sums(plane) if by_cell else None
        for rows, frame in strips(window, self.margin):
            gaps = None if plane.missing is None else plane.missing[frame]
            pairs = _Pairs(plane.values[frame], gaps, self.size)
            result[rows] = self._of_pairs(pairs) if cells is None else self._of(cells[rows], pairs)
        return Plane(result, centre_gaps(plane, self.margin))

    def _of_pairs(self, pairs: _Pairs) -> Array:
        """The measures that are means over the pairs, and so need no matrix."""
        if self.measure == "contrast":
            return pairs.sums(lambda a, b: np.square(a - b)) / pairs.count
        if self.measure == "dissimilarity":
            return pairs.sums(lambda a, b: np.abs(a - b)) / pairs.count
        if self.measure == "homogeneity":
            near = pairs.sums(lambda a, b: 1 / (np.square(a - b) + 1).astype(np.float32))
            return near / np.float32(pairs.count) + pairs.is_empty
        total, ends = pairs.sums(np.add).astype(np.float64), 2.0 * pairs.count
        if self.measure == "glcmmean":
            return np.where(pairs.is_empty, inner(pairs.levels, self.margin), total / ends)
        spread = ends * pairs.sums(lambda a, b: a * a + b * b) - total * total
        if self.measure == "glcmvariance":
            return spread / (ends * ends)
        joint = 2 * ends * pairs.sums(np.multiply) - total * total
        return np.divide(joint, spread, out=np.ones_like(spread), where=spread > 0)

    def _of(self, cells: Array, pairs: _Pairs) -> Array:
        """The measures that follow from a sum over the cells of the matrix."""
        ends = 2 * pairs.count
        if self.measure == "entropy":
            uniform = _cell_terms("entropy", 2 * _pair_count(self.size))[ends]
            return np.where(pairs.is_empty, 0, (uniform - cells) / (ends * _FIXED_POINT))
        moment = cells / np.square(ends, dtype=np.float64) + pairs.is_empty
        return moment if self.measure == "asm" else np.sqrt(moment)

    def _cell_sums(self, plane: Plane) -> Array:
        """The sum of `_cell_terms` over each window's matrix.

        The plane is cut into strips that are laid side by side, so that every step down a row
        updates thousands of windows at once.
        """
        extra, (height, width) = self.size - 1, plane.values.shape
        count = max(min(_HISTOGRAMS // width, (height - extra) // (2 * self.size)), 1)
        step = -(-(height - extra) // count)
        rows = np.minimum(np.arange(step + extra)[:, None] + step * np.arange(count), height - 1)
        # One more level stands for a missing pixel.
        levels = plane.values
        if plane.missing is not None:
            levels = np.where(plane.missing, np.uint8(self.levels), levels)
        sums = np.empty((step, count * width), np.int64)
        side_by_side = levels[rows].reshape(len(rows), -1)
        for first in range(0, count * width - extra, _HISTOGRAMS):
            part = side_by_side[:, first : first + _HISTOGRAMS + extra]
            out = sums[:, first : first + part.shape[1] - extra]
            _slide(part, self.levels, self.size, self.measure, out)
        stacked = sums.reshape(step, count, width).swapaxes(0, 1).reshape(-1, width)
        return stacked[: height - extra, : width - extra]


class _Pairs:
    """The pairs of adjacent pixels in each window. `count` is 1 where it `is_empty`."""

    def __init__(self, levels: Array, gaps: Array | None, size: int) -> None:
        self.levels, self._size = levels.astype(np.int16), size
        self._valid: list[Array] = []
        self.count: Array | np.int32 = np.int32(_pair_count(size))
        self.is_empty: Array | bool = False
        if gaps is not None and gaps.any():
            self._valid = [a & b for a, b in _directions(~gaps)]
            count = self._sums(self._valid)
            self.count, self.is_empty = np.maximum(count, 1), count == 0

    def sums(self, term: _Term) -> Array:
        """The sum of a term of the two levels, over the pairs of each window."""
        terms = [term(a, b) for a, b in _directions(self.levels)]
        for own, valid in zip(terms, self._valid, strict=False):
            own *= valid
        return self._sums(terms)

    def _sums(self, terms: Sequence[Array]) -> Array:
        kind, size = np.float32 if terms[0].dtype.kind == "f" else np.int32, self._size
        across, down, falling, rising = (own.astype(kind, copy=False) for own in terms)
        total = window_sums(across, size, size - 1) + window_sums(down, size - 1, size)
        total += window_sums(falling + rising, size - 1, size - 1)
        return total


def _directions(values: Array) -> list[tuple[Array, Array]]:
    """The two ends of all pairs: across, down and on each diagonal."""
    return [
        (values[:, :-1], values[:, 1:]),
        (values[:-1], values[1:]),
        (values[:-1, :-1], values[1:, 1:]),
        (values[1:, :-1], values[:-1, 1:]),
    ]


def _pair_count(size: int) -> int:
    return 2 * (size - 1) * (2 * size - 1)


def _cell_terms(measure: str, most: int) -> Array:
    """What a cell adds for each count up to `most`: n ln n or n squared.

    They are whole numbers, so that a running sum of them does not depend on where it began.
    """
    counts = np.arange(most + 1, dtype=np.int64)
    if measure != "entropy":
        return counts * counts
    return np.rint(counts * np.log(counts.clip(1)) * _FIXED_POINT).astype(np.int64)


def _slide(grey: Array, levels: int, size: int, measure: str, out: Array) -> None:
    """Move a row of windows down the array, each with a histogram of its pairs (Huang 1979)."""
    width, lanes, most = grey.shape[1], out.shape[1], _pair_count(size)
    low, high = np.triu_indices(levels)
    bins = np.full((levels + 1, levels + 1), len(low))
    bins[low, high] = bins[high, low] = np.arange(len(low))
    # A bin's count starts at the part of `gains` for its kind. Unlike levels fill two cells of the
    # matrix, like ones fill one cell twice, and a pair with a missing pixel fills none.
    terms = _cell_terms(measure, 2 * most)
    gains = np.concatenate([2 * np.diff(terms[: most + 1]), np.diff(terms[::2]), [0] * most])
    starts = np.append(np.where(low == high, most, 0), 2 * most).astype(np.uint16)
    counts = np.concatenate([np.zeros(size, np.uint16), np.repeat(starts, width)])
    # Through these views a pair's place finds its bin in the window so many columns to its left.
    views = [counts[size - shift :] for shift in range(size)]
    offsets, columns = (bins * width).ravel(), np.arange(width)
    directions = _directions(grey.astype(np.uint16))
    total, seen = np.zeros(lanes, np.int64), np.empty(lanes, np.uint16)

    def update(direction: int, row: int, is_entering: bool) -> None:
        first, second = (ends[row] for ends in directions[direction])
        places = offsets.take(first * np.uint16(levels + 1) + second) + columns[: len(first)]
        for shift in range(size if direction == 1 else size - 1):
            view, at = views[shift], places[shift : shift + lanes]
            view.take(at, out=seen, mode="wrap")
            if is_entering:
                view[at] = seen + 1
                np.add(total, gains.take(seen), out=total)
            else:
                view[at] = np.subtract(seen, 1, out=seen)
                np.subtract(total, gains.take(seen), out=total)

    for row in range(len(grey)):
        checkpoint()
        for direction in range(4):
            if row >= size:
                update(direction, row - size, False)
            if (entering := row - (direction > 0)) >= 0:
                update(direction, entering, True)
        if row >= size - 1:
            out[row - size + 1] = total
