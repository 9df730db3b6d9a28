"""The array type of the core, and arithmetic on arrays of indices."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """The quotient, NaN where the denominator is 0."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))


def ranges(starts: Array, lengths: Array) -> Array:
    """The ranges that these starts and lengths describe, end to end."""
    places = np.repeat(starts - (np.cumsum(lengths, dtype=np.int64) - lengths), lengths)
    places += np.arange(len(places))
    return places


def batches(weights: Array, most: int) -> Iterator[slice]:
    """Consecutive slices that weigh at most so much, unless they hold a single item."""
    totals, start = np.cumsum(weights, dtype=np.int64), 0
    while start < len(totals):
        limit = totals[start] - weights[start] + most
        stop = max(int(totals.searchsorted(limit, "right")), start + 1)
        yield slice(start, stop)
        start = stop


def distinct(keys: Array) -> Array:
    """Sorted numbers from 0 up, each once. `np.unique` is slower in the versions that hash."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]
