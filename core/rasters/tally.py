"""The pixels and the ground area of each code in one window.

`np.bincount` takes several times as long as decoding a class map. Comparing with one code, and
adding the answers up eight at a time by row and by column, takes a fraction of that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .grid import Window
from .ground import GroundAreas
from .source import Plane

_PROBES = 2000
_COMMON_SHARE = 0.002
_MOST_COMMON = 64
_DENSE_CODES = 1 << 16
_WORD = 8
_FULL_BYTE = 255


class Tally(NamedTuple):
    """Distinct codes, with their pixels and square metres."""

    codes: Array
    counts: Array
    areas: Array


def tally(plane: Plane, window: Window, ground: GroundAreas) -> Tally:
    """Common codes are counted one by one, and the remaining pixels from a list."""
    values, missing = plane
    done = np.zeros(window.shape, bool) if missing is None else missing.copy()
    found = []
    if profiles := ground.profiles(window):
        padded = np.zeros((window.height, -(-window.width // _WORD) * _WORD), bool)
        mask, words = padded[:, : window.width], padded.view(np.uint64)
        for code in _common(plane):
            np.equal(values, code, out=mask)
            if missing is not None:
                np.greater(mask, missing, out=mask)
            done |= mask
            count = area = 0
            for terms, add_up in zip(profiles, (_row_sums, _column_sums), strict=True):
                if terms is not None:
                    sums = add_up(words)[: len(terms)]
                    count, area = sums.sum(), area + (sums * terms).sum()
            found.append((code, count, area))
    rest = _listed(values, np.flatnonzero(np.logical_not(done, out=done)), window, ground)
    codes, counts, areas = np.vstack([np.reshape(found, (-1, 3)), np.transpose(rest)]).T
    return Tally(codes.astype(np.int64), counts.astype(np.int64), areas)


def _common(plane: Plane) -> Array:
    step = plane.values.size // _PROBES | 1
    probes = plane.values.ravel()[::step]
    valid = probes if plane.missing is None else probes[~plane.missing.ravel()[::step]]
    codes, counts = np.unique(valid, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_COMMON]
    return codes[order[counts[order] >= _COMMON_SHARE * len(probes)]]


def _row_sums(words: Array) -> Array:
    # Each byte of a word is a counter of its own, until it would carry into the next.
    starts = range(0, words.shape[1], _FULL_BYTE)
    parts = np.column_stack([np.einsum("ij->i", words[:, at : at + _FULL_BYTE]) for at in starts])
    return np.asarray(np.einsum("ij->i", parts.view(np.uint8), dtype=np.int64))


def _column_sums(words: Array) -> Array:
    parts = [words[row : row + _FULL_BYTE].sum(axis=0) for row in range(0, len(words), _FULL_BYTE)]
    return np.array(parts).view(np.uint8).sum(axis=0, dtype=np.int64)


def _listed(values: Array, offsets: Array, window: Window, ground: GroundAreas) -> Tally:
    own = values.ravel()[offsets].astype(np.int64)
    if len(own) and np.ptp(own) < _DENSE_CODES:
        codes, index = np.arange(own.min(), own.max() + 1), own - own.min()
    else:
        codes, index = np.unique(own, return_inverse=True)
    counts, areas = np.bincount(index), np.bincount(index, ground.inside(window, offsets))
    kept = np.flatnonzero(counts)
    return Tally(codes[kept], counts[kept], areas[kept])
