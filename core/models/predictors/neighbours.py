"""The classes of a row's nearest training samples."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt
from typing import ClassVar, NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .stage import Columns, Stage, require, require_array

_FARTHEST = 1e12  # keeps squares within float32
_FEW_FEATURES = 8
_SEVERAL_FEATURES = 15
_MANY_POINTS = 5000
_ROWS = 1 << 12
_BLOCK_SCORES = 1 << 18
_LEAST_WIDTH = 96
_MOST_VALUES = 1 << 18


class Found(NamedTuple):
    """Points (k, rows) from the nearest on, and their Euclidean distances as float64."""

    indices: Array
    distances: Array


class Nearest:
    """An index of (points, features). Several threads may search it at once."""

    def __init__(self, points: Array) -> None:
        points = np.asarray(points, np.float64).clip(-_FARTHEST, _FARTHEST)
        # A tree skips less the more features there are, and more the more points.
        most = _SEVERAL_FEATURES if len(points) > _MANY_POINTS else _FEW_FEATURES
        self._search = _Tree(points) if points.shape[1] <= most else _Products(points)

    def find(self, columns: Columns, k: int) -> Found:
        """The k nearest points of each row, rounded to float32. There must be as many points.

        The search is exact, and a row's result never depends on the other rows.
        """
        count = len(columns[0])
        found = Found(np.empty((k, count), np.intp), np.empty((k, count)))
        for start in range(0, count, _ROWS):
            checkpoint()
            part = slice(start, start + _ROWS)
            with np.errstate(over="ignore"):
                values = np.array([column[part] for column in columns], np.float32)
            rows = np.ascontiguousarray(values.T, np.float64).clip(-_FARTHEST, _FARTHEST)
            found.indices[:, part], found.distances[:, part] = self._search(rows, k)
        return found


class _Tree:
    def __init__(self, points: Array) -> None:
        from scipy.spatial import KDTree

        self._tree = KDTree(points, leafsize=24, balanced_tree=False)

    def __call__(self, rows: Array, k: int) -> Found:
        distances, indices = self._tree.query(rows, range(1, k + 1))
        return Found(indices.T, distances.T)


class _Products:
    """A float32 matrix product makes a shortlist, which exact distances then put in order.

    The list allows for the worst rounding of the product, so that rounding never shows. Of points
    at the same distance, the earlier comes first.
    """

    def __init__(self, points: Array) -> None:
        self._points, self._centre = points, np.median(points, axis=0)
        centred = points - self._centre
        self._factors = np.column_stack([-2 * centred, _squares(centred)]).astype(np.float32)
        self._radius = sqrt(_squares(centred).max())

    def __call__(self, rows: Array, k: int) -> Found:
        count = len(self._points)
        groups = min(count, max(ceil(sqrt(count * k)), 4 * k))
        width = min(len(rows), max(_BLOCK_SCORES // count, _LEAST_WIDTH))
        centred = rows - self._centre
        lengths = _squares(centred)
        extended = np.ones((len(rows) + -len(rows) % width, rows.shape[1] + 1), np.float32)
        extended[: len(rows), :-1], extended[len(rows) :, :-1] = centred, centred[-1]
        scores = np.full((ceil(count / groups), groups, width), np.inf, np.float32)
        parts = []
        for start in range(0, len(rows), width):
            checkpoint()
            part = slice(start, start + width)
            np.matmul(self._factors, extended[part].T, out=scores.reshape(-1, width)[:count])
            row, point = self._shortlist(scores, lengths[part], k)
            parts.append(self._best(rows[part], row, point, k))
        return Found(*map(np.hstack, zip(*parts, strict=True)))

    def _shortlist(self, scores: Array, lengths: Array, k: int) -> tuple[Array, Array]:
        """Pairs of a row and a point, by row and then by point.

        `scores` (members, groups, rows) are squared distances less the rows' squared `lengths`.
        The k-th best of the groups' best is no better than the k-th best of all.
        """
        members, groups, width = scores.shape
        best = np.ascontiguousarray(scores.min(axis=0).T[: len(lengths)])
        kth = best.min(axis=1) if k == 1 else np.sort(best)[:, k - 1]
        limit = (kth + self._allowance(kth, lengths)).astype(np.float32)
        row, group = np.divmod(np.flatnonzero(best <= limit[:, None]), groups)
        inside = scores.reshape(members, -1).take(group * width + row, axis=1) <= limit.take(row)
        member, pair = np.divmod(np.flatnonzero(inside), len(row))
        pairs = np.sort((row.take(pair) * members + member) * groups + group.take(pair))
        return np.divmod(pairs, members * groups)

    def _allowance(self, kth: Array, lengths: Array) -> Array:
        """How far rounding can put a nearer point's score above `kth`.

        A score is off by at most (terms) |point| (2 |row| + |point|) / 2^24, and a point that
        matters lies within `reach` of the centre. The exact distances round as well.
        """
        length, terms = np.sqrt(lengths), len(self._centre) + 4
        reach = np.minimum(length + np.sqrt(np.abs(lengths + kth)), self._radius)
        allowance: Array = terms * (reach * (2 * length + reach) / 2**22 + lengths / 2**50) + 1e-30
        return allowance

    def _best(self, rows: Array, row: Array, point: Array, k: int) -> Found:
        sizes = np.bincount(row)
        starts = np.cumsum(sizes) - sizes
        squares = np.empty(len(row))
        step = max(1, _MOST_VALUES // rows.shape[1])
        for start in range(0, len(row), step):
            part = slice(start, start + step)
            offsets = self._points.take(point[part], axis=0)
            offsets -= rows.take(row[part], axis=0)
            squares[part] = _squares(offsets)
        table = np.full((len(rows), sizes.max()), np.inf)
        table[row, np.arange(len(row)) - starts.take(row)] = squares
        chosen = table.argsort(kind="stable")[:, :k].T + starts
        return Found(point.take(chosen), np.sqrt(squares.take(chosen)))


def _squares(rows: Array) -> Array:
    squares: Array = np.einsum("rf,rf->r", rows, rows)
    return squares


@dataclass(frozen=True, eq=False)
class Neighbours(Stage):
    """The `k` nearest of `points` (points, features) vote for their `labels`.

    A vote counts its class's entry of `weights` (classes,).
    """

    kind: ClassVar[str] = "neighbours"

    points: Array
    labels: Array
    weights: Array
    k: int

    def __post_init__(self) -> None:
        require_array("points", self.points, "f", None, None)
        require_array("labels", self.labels, "iu", len(self.points))
        require_array("weights", self.weights, "f", None)
        require(type(self.k) is int and 0 < self.k <= min(len(self.points), 1000), "k neighbours")
        require(self.points.size and np.abs(self.points).max() < 1e12, "standardised points")
        known = self.labels.min() >= 0 and int(self.labels.max()) < len(self.weights)
        require(known, "labels of the model's classes")
        require(((self.weights > 1e-12) & (self.weights < 1e12)).all(), "positive weights")

    @property
    def n_inputs(self) -> int:
        return int(self.points.shape[1])

    @property
    def n_outputs(self) -> int:
        return len(self.weights)

    def apply(self, columns: Columns) -> Array:
        labels = self.labels[self._nearest.find(columns, self.k).indices]
        shape = self.n_outputs, labels.shape[1]
        cells = labels.astype(np.intp) * shape[1] + np.arange(shape[1])
        votes = np.bincount(cells.ravel(), minlength=shape[0] * shape[1]).reshape(shape)
        votes = votes.astype(np.float32)
        votes *= self.weights[:, None]
        return votes / sum(votes)

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.points)
