"""Grey-level co-occurrence (Haralick et al. 1973) between the pixels of each object.

The matrix is symmetric, and pools the pairs of adjacent pixels in all four directions. A grey level
is `floor(value / step)`: with no range to stretch over, it means the same in any image.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..rasters.runs import Runs, overlaps
from ..runtime.arrays import Array, ranges

_BITS = 20
_LEVELS = 32


def usual_step(spread: float) -> float:
    """The power of two that cuts a spread of values into about 32 levels."""
    return float(2.0 ** np.round(np.log2(spread / _LEVELS))) if spread > 0 else 1.0


def adjacent(runs: Runs, places: Array, leading: int) -> list[tuple[Array, Array, Array]]:
    """For each direction, runs of pairs: the place of one pixel, of the other, and a length.

    `places` says where each run's values begin. Only the `leading` runs start a pair.
    """
    starts, lengths = runs.apart(), runs.lengths
    pairs = [(places[:leading], places[:leading] + 1, lengths[:leading] - 1)]
    for shift in (runs.stride - 1, runs.stride, runs.stride + 1):
        moved = starts[:leading] + shift
        pairs += [
            (places[own] + start - moved[own], places[other] + start - starts[other], length)
            for own, other, start, length in overlaps(moved, lengths[:leading], starts, lengths)
        ]
    return pairs


def count_pairs(
    values: Array, owners: Array, pairs: Sequence[tuple[Array, Array, Array]], step: float
) -> tuple[Array, Array]:
    """Sorted keys of an owner, a lower level and a difference, and how often each occurs."""
    half = 1 << _BITS - 1
    levels = np.floor(values / np.float64(step)).clip(-half, half - 1) + half
    levels = np.nan_to_num(levels, copy=False, nan=-1).astype(np.int32)
    histograms = []
    for firsts, seconds, lengths in pairs:
        here = ranges(firsts, lengths)
        first, second = levels[here], levels[here + np.repeat(seconds - firsts, lengths)]
        lower = np.minimum(first, second)
        keys = np.repeat(owners[firsts].astype(np.int64) << _BITS, lengths) + lower
        keys = np.sort(((keys << _BITS) + np.abs(first - second))[lower >= 0])
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        histograms.append((keys[starts], np.diff(starts, append=len(keys))))
    return pooled(histograms)


def pooled(histograms: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Several histograms as one."""
    keys, counts = map(np.concatenate, zip(*histograms, strict=True))
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return keys[order[starts]], np.add.reduceat(counts[order], starts)


def measures(keys: Array, counts: Array, has_values: Array) -> dict[str, Array]:
    """Each owner's texture, with entropy in nats. One without a pair counts as uniform."""
    owners, differences = keys >> 2 * _BITS, keys & (1 << _BITS) - 1
    totals = np.bincount(owners, counts, len(has_values))
    shares = counts / totals[owners]

    def expected(terms: Array) -> Array:
        return np.where(has_values, np.bincount(owners, shares * terms, len(totals)), np.nan)

    return {
        "contrast": expected(differences**2),
        "homogeneity": expected(1 / (1 + differences**2)) + (totals == 0),
        # A pair of unlike levels fills two cells of the symmetric matrix.
        "entropy": expected(np.log(np.where(differences, 2, 1) / shares)),
    }
