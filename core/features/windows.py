"""Statistics of the square window around each pixel.

Only the pixels of a window that have a value count, so gaps and edges do not spread.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import override

import numpy as np

from ..rasters.features import Feature
from ..rasters.grid import Window
from ..rasters.source import Plane
from ..runtime.arrays import Array
from ..runtime.job import checkpoint

STATISTICS = ("mean", "stddev")
_STRIP_PIXELS = 1 << 16
_ROUNDING = 16 * np.finfo(np.float64).eps


class WindowFeature(Feature):
    """A float32 `measure` of the `size` x `size` pixels of a band around each pixel."""

    def __init__(self, name: str, band: Feature, measure: str, size: int) -> None:
        self.name, self.grid, self.inputs = name, band.grid, (band,)
        self.measure, self.size, self.margin = measure, size, size // 2

    @property
    @override
    def itemsize(self) -> int:
        return 4


class WindowStatistic(WindowFeature):
    """The mean, the deviation (over n, not n - 1) or `tpi`: a pixel less the mean of the others."""

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        (plane,), result = inputs, np.empty(window.shape, np.float32)
        is_short = plane.values.dtype.kind in "iu" and plane.values.itemsize <= 2
        for rows, frame in strips(window, self.margin):
            values = plane.values[frame].astype(np.int32 if is_short else np.float64)
            count: Array | int = self.size**2
            if plane.missing is not None and (gaps := plane.missing[frame]).any():
                np.copyto(values, 0, where=gaps)
                count = window_sums((~gaps).astype(np.int16), self.size, self.size)
                np.maximum(count, 1, out=count)
            self._measure(values, count, result[rows])
        return Plane(result, centre_gaps(plane, self.margin))

    def _measure(self, values: Array, count: Array | int, out: Array) -> None:
        sums = window_sums(values, self.size, self.size)
        if self.measure == "mean":
            np.divide(sums, count, out=out)
        elif self.measure == "tpi":
            centres = inner(values, self.margin).astype(np.float64)
            np.divide(centres * count - sums, np.maximum(count - 1, 1), out=out)
        else:
            spread = window_sums(np.square(values, dtype=np.float64), self.size, self.size) * count
            squared = np.square(sums, dtype=np.float64)
            spread -= squared
            # What rounding leaves in an even window would otherwise pass for a deviation.
            squared *= _ROUNDING
            np.copyto(spread, 0, where=spread <= squared)
            np.divide(np.sqrt(spread, out=spread), count, out=out)


def strips(window: Window, margin: int = 0) -> Iterator[tuple[slice, slice]]:
    """Rows of a window, few enough to stay in the cache, and those of its frame that they need."""
    step = max(_STRIP_PIXELS // max(window.width, 1), 4 * margin, 1)
    for first in range(0, window.height, step):
        checkpoint()
        last = min(first + step, window.height)
        yield slice(first, last), slice(first, last + 2 * margin)


def inner(values: Array, margin: int) -> Array:
    """An array less its margin."""
    return values[margin : values.shape[0] - margin, margin : values.shape[1] - margin]


def centre_gaps(plane: Plane, margin: int) -> Array | None:
    """Where a plane is missing inside its margin."""
    if plane.missing is None or not (gaps := inner(plane.missing, margin)).any():
        return None
    return gaps


def window_sums(values: Array, height: int, width: int) -> Array:
    """The sum of each `height` x `width` rectangle that fits in the array, in the array's type.

    Every sum adds its terms in the same order. A running sum would round by where it began.
    """
    return _run_sums(_run_sums(values, height).T, width).T


def _run_sums(values: Array, length: int) -> Array:
    """Sums along the first axis, put together from runs of 1, 2, 4 and so on."""
    count, parts, start, run = len(values) - length + 1, [], 0, 1
    while run <= length:
        if length & run:
            parts.append(values[start : start + count])
            start += run
        if 2 * run <= length:
            values = values[:-run] + values[run:]
        run *= 2
    total = parts[0] + parts[1] if len(parts) > 1 else parts[0]
    for part in parts[2:]:
        total += part
    return total
