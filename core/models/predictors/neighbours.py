"""Nearest-neighbour search, and the k-nearest-neighbours classifier that votes with it."""

import threading
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil, sqrt
from typing import ClassVar

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .stage import Columns, Stage, require, require_array

MAX_COORDINATE = 1e12  # keeps squares within float32

_QUERY_ROWS = 1 << 12
_BLOCK_SCORES = 1 << 18
_LEAST_WIDTH = 96
_MOST_VALUES = 1 << 18

_SLAB_POINTS = 160
_MOST_SLABS = 64
_SLAB_SCORES = 1 << 14
_LEAST_BLOCK = 64
_BLOCKS_AT_ONCE = 32
_POWER_ITERATIONS = 20


class NearestNeighbours:
    """A Euclidean index of (points, features), which several threads may search at once.

    A row's result never depends on the other rows. A k-d tree prunes less the more features there
    are, and more the more points, so it is used only where it beats a matrix product.
    """

    def __init__(self, points: Array) -> None:
        self._points = points
        self._building = threading.Lock()

    def query(self, columns: Columns, k: int) -> tuple[Array, Array]:
        """The indices and float64 distances (k, rows) of the k nearest points, nearest first.

        The search is exact for the rows rounded to float32. There must be at least k points.
        """
        count = len(columns[0])
        indices, distances = np.empty((k, count), np.intp), np.empty((k, count))
        with self._building:
            search = self._exact
        for start in range(0, count, _QUERY_ROWS):
            checkpoint()
            part = slice(start, start + _QUERY_ROWS)
            with np.errstate(over="ignore"):
                values = np.array([column[part] for column in columns], np.float32)
            indices[:, part], distances[:, part] = search.query(_clipped(values.T), k)
        return indices, distances

    def distances(self, columns: Array) -> Array:
        """The float32 distance to the nearest point, for centred float32 points and columns.

        This takes half to a third of the time of `query`, because it breaks no ties: it may confuse
        points whose squared distances differ by a millionth of the row's squared norm.
        """
        count, features = self._points.shape
        if count > 10_000 and features <= 8:
            return self.query(columns, 1)[1][0].astype(np.float32)
        with self._building:
            slabs = self._slabs
        return slabs.distances(columns.T)

    @cached_property
    def _exact(self) -> "_KDTree | _BruteForce":
        count, features = self._points.shape
        suits_tree = features <= (15 if count > 5000 else 8)
        return (_KDTree if suits_tree else _BruteForce)(_clipped(self._points))

    @cached_property
    def _slabs(self) -> "_Slabs":
        return _Slabs(self._points)


def squared_norms(rows: Array) -> Array:
    """The sum of squares of each of (rows, features)."""
    squares: Array = np.einsum("rf,rf->r", rows, rows)
    return squares


def _clipped(rows: Array) -> Array:
    return np.ascontiguousarray(rows, np.float64).clip(-MAX_COORDINATE, MAX_COORDINATE)


def _score_factors(points: Array) -> Array:
    """Times `[row, 1]`, they give scores: squared distances less the row's squared norm."""
    return np.column_stack([-2 * points, squared_norms(points)]).astype(np.float32)


class _KDTree:
    def __init__(self, points: Array) -> None:
        from scipy.spatial import KDTree

        self._tree = KDTree(points, leafsize=24, balanced_tree=False)

    def query(self, rows: Array, k: int) -> tuple[Array, Array]:
        distances, indices = self._tree.query(rows, range(1, k + 1))
        return indices.T, distances.T


class _BruteForce:
    """A float32 matrix product makes a shortlist, which exact distances then put in order.

    The list allows for the worst rounding of the product, so that rounding never shows. Of points
    at the same distance, the earlier comes first.
    """

    def __init__(self, points: Array) -> None:
        self._points, self._centre = points, np.median(points, axis=0)
        centred = points - self._centre
        self._factors = _score_factors(centred)
        self._radius = sqrt(squared_norms(centred).max())

    def query(self, rows: Array, k: int) -> tuple[Array, Array]:
        count = len(self._points)
        groups = min(count, max(ceil(sqrt(count * k)), 4 * k))
        width = min(len(rows), max(_BLOCK_SCORES // count, _LEAST_WIDTH))
        centred = rows - self._centre
        norms = squared_norms(centred)
        extended = np.ones((len(rows) + -len(rows) % width, rows.shape[1] + 1), np.float32)
        extended[: len(rows), :-1], extended[len(rows) :, :-1] = centred, centred[-1]
        scores = np.full((ceil(count / groups), groups, width), np.inf, np.float32)
        parts = []
        for start in range(0, len(rows), width):
            checkpoint()
            part = slice(start, start + width)
            np.matmul(self._factors, extended[part].T, out=scores.reshape(-1, width)[:count])
            row, point = self._shortlist(scores, norms[part], k)
            parts.append(self._best(rows[part], row, point, k))
        indices, distances = map(np.hstack, zip(*parts, strict=True))
        return indices, distances

    def _shortlist(self, scores: Array, norms: Array, k: int) -> tuple[Array, Array]:
        """Pairs of a row and a point, by row and then by point.

        `scores` (members, groups, rows) leave out the rows' squared `norms`.
        The k-th best of the groups' best is no better than the k-th best of all.
        """
        members, groups, width = scores.shape
        best = np.ascontiguousarray(scores.min(axis=0).T[: len(norms)])
        kth = best.min(axis=1) if k == 1 else np.sort(best)[:, k - 1]
        limit = (kth + self._tolerance(kth, norms)).astype(np.float32)
        row, group = np.divmod(np.flatnonzero(best <= limit[:, None]), groups)
        inside = scores.reshape(members, -1).take(group * width + row, axis=1) <= limit.take(row)
        member, pair = np.divmod(np.flatnonzero(inside), len(row))
        pairs = np.sort((row.take(pair) * members + member) * groups + group.take(pair))
        return np.divmod(pairs, members * groups)

    def _tolerance(self, kth: Array, norms: Array) -> Array:
        """How far rounding can put a nearer point's score above `kth`.

        A score is off by at most (terms) |point| (2 |row| + |point|) / 2^24, and a point that
        matters lies within `reach` of the centre. The exact distances round as well.
        """
        length, terms = np.sqrt(norms), len(self._centre) + 4
        reach = np.minimum(length + np.sqrt(np.abs(norms + kth)), self._radius)
        tolerance: Array = terms * (reach * (2 * length + reach) / 2**22 + norms / 2**50) + 1e-30
        return tolerance

    def _best(self, rows: Array, row: Array, point: Array, k: int) -> tuple[Array, Array]:
        sizes = np.bincount(row)
        starts = np.cumsum(sizes) - sizes
        squares = np.empty(len(row))
        step = max(1, _MOST_VALUES // rows.shape[1])
        for start in range(0, len(row), step):
            part = slice(start, start + step)
            offsets = self._points.take(point[part], axis=0)
            offsets -= rows.take(row[part], axis=0)
            squares[part] = squared_norms(offsets)
        table = np.full((len(rows), sizes.max()), np.inf)
        table[row, np.arange(len(row)) - starts.take(row)] = squares
        chosen = table.argsort(kind="stable")[:, :k].T + starts
        return point.take(chosen), np.sqrt(squares.take(chosen))


class _Slabs:
    """Projection search: the points are cut into slabs across their first principal axis.

    A row searches its own slab, and then the next ones for as long as they begin nearer than its
    best point so far.
    """

    def __init__(self, points: Array) -> None:
        self._axis = _principal_axis(points)
        projections = self._project(points)
        order = np.argsort(projections, kind="stable")
        self._points, projections = points[order], projections[order]
        count = int(np.clip(len(points) // _SLAB_POINTS, 1, _MOST_SLABS))
        self._starts = np.arange(count + 1) * len(points) // count
        self._cuts = projections[self._starts[1:-1]]
        factors = _score_factors(self._points)
        self._factors = [factors[a:b].T.copy() for a, b in pairwise(self._starts)]

    def distances(self, rows: Array) -> Array:
        """The scores choose each row's point, and the distance to it is then computed directly."""
        extended = np.ones((len(rows), rows.shape[1] + 1), np.float32)
        extended[:, :-1] = rows
        rows = extended[:, :-1]
        projections, norms = self._project(rows), squared_norms(rows)
        home = np.zeros(len(rows), np.uint8)
        for cut in self._cuts:
            home += projections >= cut
        sizes = np.bincount(home, minlength=len(self._factors))
        members = np.split(np.argsort(home, kind="stable"), np.cumsum(sizes)[:-1])
        best, nearest = np.empty(len(rows), np.float32), np.empty(len(rows), np.intp)
        for slab, own in enumerate(members):
            best[own], nearest[own] = self._search(slab, extended, own)
        for step in (1, -1):
            active = members[0][:0]
            for left, slab in pairwise(range(len(members))[::step]):
                active = np.concatenate([active, members[left]])
                gaps = projections.take(active) - self._cuts[min(left, slab)]
                so_far = best.take(active)
                within = np.flatnonzero(gaps * gaps < so_far + norms.take(active))
                active = active.take(within)
                scores, points = self._search(slab, extended, active)
                better = np.flatnonzero(scores < so_far.take(within))
                improved = active.take(better)
                best[improved], nearest[improved] = scores.take(better), points.take(better)
        offsets = self._points.take(nearest, axis=0)
        offsets -= rows
        return np.sqrt(squared_norms(offsets))

    def _project(self, rows: Array) -> Array:
        projections: Array = np.einsum("rf,f->r", rows, self._axis)
        return projections

    def _search(self, slab: int, extended: Array, chosen: Array) -> tuple[Array, Array]:
        """The chosen rows' least score in a slab, and its point."""
        factors = self._factors[slab]
        width = factors.shape[1]
        # Float32 products round by the shape of the block, so all blocks are padded to one shape.
        block = max(_SLAB_SCORES // width, _LEAST_BLOCK)
        padded = np.concatenate([chosen, np.zeros(-len(chosen) % block, np.intp)])
        best, points = np.empty(len(padded), np.float32), np.empty(len(padded), np.intp)
        step = _BLOCKS_AT_ONCE * block
        firsts = np.arange(step) * width
        for start in range(0, len(padded), step):
            checkpoint()
            part = slice(start, start + step)
            blocks = extended.take(padded[part], axis=0).reshape(-1, block, len(factors))
            scores = (blocks @ factors).reshape(-1, width)
            scores.argmin(axis=1, out=points[part])
            best[part] = scores.take(firsts[: len(scores)] + points[part])
        return best[: len(chosen)], points[: len(chosen)] + self._starts[slab]


def _principal_axis(points: Array) -> Array:
    """By power iteration. A rough axis costs only time: any unit vector gives the distances."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    axis = np.eye(1, points.shape[1], int(centred.var(axis=0).argmax()))[0]
    for _ in range(_POWER_ITERATIONS if centred.any() else 0):
        axis = centred @ axis @ centred
        axis /= np.linalg.norm(axis)
    return axis.astype(np.float32)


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
        is_bounded = self.points.size and np.abs(self.points).max() < MAX_COORDINATE
        require(is_bounded, "standardised points")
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
        labels = self.labels[self._index.query(columns, self.k)[0]]
        shape = self.n_outputs, labels.shape[1]
        cells = labels.astype(np.intp) * shape[1] + np.arange(shape[1])
        votes = np.bincount(cells.ravel(), minlength=shape[0] * shape[1]).reshape(shape)
        votes = votes.astype(np.float32)
        votes *= self.weights[:, None]
        return votes / sum(votes)

    @cached_property
    def _index(self) -> NearestNeighbours:
        return NearestNeighbours(self.points)
