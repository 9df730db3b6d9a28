"""The most uncertain pixel of each square of a probability raster, in one bounded pass."""

from __future__ import annotations

from contextlib import closing
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..job import Job
from ..rasters.grid import Window
from ..rasters.probabilities import Probabilities
from ..rasters.stack import Stack
from .area import Mask

_DOUBT = np.dtype(
    [("row", "i4"), ("column", "i4"), ("first", "u1"), ("second", "u1"), ("key", "u8")]
)
_STEPS = 10_000
_TIE_BITS = 48
_CERTAIN = np.uint64(2**64 - 1)


class Doubts(NamedTuple):
    """Pixels from the most uncertain on, with their two likeliest classes as legend indices.

    `valid` counts all the pixels that have probabilities.
    """

    rows: Array
    columns: Array
    first: Array
    second: Array
    margins: Array
    valid: int


def find_doubts(
    raster: Probabilities, area: Window, mask: Mask | None, most: int, seed: int, job: Job
) -> Doubts:
    """Squares start as single pixels, and double until at most `most` of them hold any doubt.

    The best of the best is the same in any order, so tiles and threads cannot change the result.
    """
    stack = Stack(raster.source.raster, exclude_bands=None)
    windows, most_threads = stack.tiling(stack.bands, area, 4 * len(stack.bands) + 60)
    found, level, valid = np.zeros(0, _DOUBT), 0, 0

    def scan(window: Window) -> tuple[Array, int]:
        shares, known = raster.read(window)
        if mask:
            known &= ~mask(window)
        return _scan(shares, known, window, level, seed), int(np.count_nonzero(known))

    with closing(job.map(scan, windows, most_threads=most_threads)) as results:
        for done, (doubts, count) in enumerate(results, 1):
            found, valid = np.concatenate([found, doubts]), valid + count
            if len(found) > 2 * most or done == len(windows):
                while len(found := found[_best(found, level)]) > most:
                    job.check()
                    level += 1
    found = found[np.lexsort((found["column"], found["row"], found["key"]))]
    margins = (found["key"] >> np.uint64(_TIE_BITS)) / _STEPS
    return Doubts(found["row"], found["column"], found["first"], found["second"], margins, valid)


def _scan(shares: Array, known: Array, window: Window, level: int, seed: int) -> Array:
    best, second = np.zeros((2, *window.shape), np.float32)
    for plane in shares:
        np.maximum(second, np.minimum(best, plane), out=second)
        np.maximum(best, plane, out=best)
    pixels = np.flatnonzero(known & (second > 0))
    found = np.zeros(len(pixels), _DOUBT)
    rows = pixels // window.width
    found["row"], found["column"] = rows + window.row, pixels - rows * window.width + window.column
    steps = np.rint((best - second).take(pixels).clip(0, 1) * _STEPS).astype(np.uint64)
    found["key"] = steps << np.uint64(_TIE_BITS) | _lots(found["row"], found["column"], seed)
    kept = _best(found, level)
    found, own = found[kept], shares.reshape(len(shares), -1)[:, pixels[kept]]
    found["first"] = own.argmax(axis=0)
    own[found["first"], np.arange(len(found))] = -1
    found["second"] = own.argmax(axis=0)
    return found


def _best(found: Array, level: int) -> Array:
    """The indices of the lowest keys in squares of 2 ** `level` pixels a side."""
    if not level or not len(found):
        return np.arange(len(found))
    down, across = (found[axis].astype(np.int64) >> level for axis in ("row", "column"))
    down, across = down - down.min(), across - across.min()
    squares = down * (across.max() + 1) + across
    if squares.max() > 4 * len(found):
        squares = np.unique(squares, return_inverse=True)[1]
    keys, lowest = found["key"].copy(), np.full(squares.max() + 1, _CERTAIN)
    np.minimum.at(lowest, squares, keys)
    return np.flatnonzero(keys == lowest.take(squares))


def _lots(rows: Array, columns: Array, seed: int) -> Array:
    """A random number fixed by each pixel's place. Whole percents tie often, and lots settle it."""
    salt, *factors = np.random.default_rng(seed).integers(0, 2**64, 4, np.uint64) | np.uint64(1)
    mixed = (rows.astype(np.uint64) << np.uint64(32) | columns.astype(np.uint64)) + salt
    for factor in factors:
        mixed ^= mixed >> np.uint64(32)
        mixed *= factor
    lots: Array = mixed >> np.uint64(64 - _TIE_BITS)
    return lots
