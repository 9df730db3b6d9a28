"""Recognising the rows that a model was trained on, from hashes of their values alone."""

from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array

_MOST_COLUMNS = 24
# A float32 without these bits keeps four digits, which survive a table's being saved as text.
_DROPPED_BITS = 10
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Matches(NamedTuple):
    """Of so many distinct `rows`, those `found` in training, and those that `chance` would find.

    With a few bands of whole numbers, unrelated pixels are often equal.
    """

    rows: int
    found: int
    chance: int

    @property
    def is_beyond_chance(self) -> bool:
        """Whether some of the rows are training rows."""
        is_large = self.found > 1.5 * self.chance or self.found == self.rows
        variance = self.chance * (1 - self.chance / max(self.rows, 1))
        margin = min(2, self.rows - 1) + 4 * variance**0.5
        return bool(is_large and self.found - self.chance > margin)


def hashed_columns(count: int) -> list[int]:
    """Which of so many features are hashed. Saved models depend on it, as on the hash itself."""
    taken = min(count, _MOST_COLUMNS)
    return [index * count // taken for index in range(taken)]


def row_hashes(X: Array) -> Array:
    """A uint32 hash for each of (rows, hashed columns)."""
    return _hashes(_rounded(X))


def find_rows(hashes: Array, X: Array) -> Array:
    """The place of each row among the sorted hashes of the training rows, or -1."""
    given = row_hashes(X)
    places = np.searchsorted(hashes, given).clip(max=len(hashes) - 1)
    return np.where(hashes[places] == given, places, -1)


def count_matches(hashes: Array, X: Array) -> Matches:
    """Look for (rows, hashed columns) among the `row_hashes` of the training rows.

    Chance is measured by giving each row the next value that occurs in one of its columns.
    """
    columns = _rounded(X)
    given = np.unique(_hashes(columns))
    finest = max(columns, key=lambda column: len(np.unique(column[:: len(X) // 2000 | 1])))
    values, index = np.unique(finest, return_inverse=True)
    finest[:] = np.append(values[1:], values[-1:] + 1)[index]
    altered = np.unique(_hashes(columns))
    found, chance = (int(np.isin(own, hashes).sum()) for own in (given, altered))
    return Matches(len(given), found, chance)


def _rounded(X: Array) -> Array:
    """The leading bits of each value as (columns, rows), with one zero and one NaN."""
    columns = np.array(X.T, np.float32, order="C") + np.float32(0)
    columns[~np.isfinite(columns)] = np.inf
    return (columns.view(np.uint32) + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS


def _hashes(columns: Array) -> Array:
    state = np.ones(columns.shape[1], np.uint64)
    for column in columns:
        state = (state ^ column) * _MULTIPLIER
        state ^= state >> np.uint64(29)
    return (state * _MULTIPLIER >> np.uint64(32)).astype(np.uint32)
