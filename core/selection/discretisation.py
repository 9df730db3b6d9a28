"""Cutting a feature into the intervals that its classes justify (Fayyad and Irani)."""

from __future__ import annotations

import math

import numpy as np

from ..arrays import Array
from ..job import checkpoint


def n_log_n(rows: int) -> Array:
    """A table of n log2 n, from which entropies of counts follow by sums alone."""
    counts = np.arange(rows + 1)
    return counts * np.log2(counts.clip(1))


def discretise(X: Array, y: Array) -> Array:
    """The interval (features, rows), numbered from 0, of each value of (rows, features)."""
    table, n_classes = n_log_n(len(y)), int(y.max()) + 1
    intervals = np.empty(X.shape[::-1], np.int32)
    for out, column in zip(intervals, X.T, strict=True):
        checkpoint()
        values, place = np.unique(column, return_inverse=True)
        counts = np.bincount((place + 1) * n_classes + y, minlength=(len(values) + 1) * n_classes)
        cuts = _cuts(counts.reshape(-1, n_classes).cumsum(axis=0), table)
        out[:] = np.searchsorted(np.sort(cuts), np.arange(len(values)), "right")[place]
    return intervals


def _cuts(below: Array, table: Array) -> list[int]:
    """Indices of the values that start an interval, given the class counts below each value.

    A cut is kept if it saves more bits than it takes to describe. As in Weka's CFS, describing it
    means naming one of the gaps between distinct values.
    """

    def bits(counts: Array) -> Array:
        return table[counts.sum(axis=-1)] - table[counts].sum(axis=-1)

    def code_length(counts: Array) -> float:
        return float(np.count_nonzero(counts) * bits(counts) / counts.sum())

    cuts, pending = [], [(0, len(below) - 1)]
    while pending:
        low, high = pending.pop()
        whole = below[high] - below[low]
        if high - low < 2 or np.count_nonzero(whole) < 2:
            continue
        left = below[low + 1 : high] - below[low]
        remaining = bits(left) + bits(whole - left)
        best = int(remaining.round(9).argmin())
        sides = code_length(left[best]) + code_length(whole - left[best])
        price = math.log2((high - low - 1) * (3 ** int(np.count_nonzero(whole)) - 2))
        gain = bits(whole) - remaining[best]
        if gain > max(price + sides - code_length(whole), 0):
            cuts.append(low + 1 + best)
            pending += (low, cuts[-1]), (cuts[-1], high)
    return cuts
