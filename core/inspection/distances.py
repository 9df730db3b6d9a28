"""Distances within and to a cloud of points, quick enough to take for every pixel.

The index of the neighbours classifier ranks k points, down to their ties. Here only the distance to
one is wanted, which lets most of the points go unvisited.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ..models.predictors.neighbours import Nearest
from ..runtime.arrays import Array
from ..runtime.job import checkpoint

_SLAB_POINTS = 160
_MOST_SLABS = 64
_BLOCK_SCORES = 1 << 14
_BLOCKS_AT_ONCE = 32
_LEAST_BLOCK = 64
_AXIS_STEPS = 20
_FEW_FEATURES = 8
_MANY_POINTS = 10_000
_ALL_PAIRS_UP_TO = 4000
_PAIRS = 1 << 21


class Cloud:
    """Float32 (points, features) around the origin. Several threads may search it at once.

    The points are cut into slabs across their longest axis. A row visits its own slab, and then the
    next ones for as long as they begin nearer than its best point.
    """

    def __init__(self, points: Array) -> None:
        self._axis = _longest_axis(points)
        places = self._places(points)
        order = np.argsort(places, kind="stable")
        self._points, places = points[order], places[order]
        count = int(np.clip(len(points) // _SLAB_POINTS, 1, _MOST_SLABS))
        self._starts = np.arange(count + 1) * len(points) // count
        self._cuts = places[self._starts[1:-1]]
        factors = np.column_stack([-2 * self._points, _squares(self._points)])
        self._factors = [factors[a:b].T.copy() for a, b in pairwise(self._starts)]
        suits_tree = len(points) > _MANY_POINTS and points.shape[1] <= _FEW_FEATURES
        self._tree = Nearest(points) if suits_tree else None

    def distances(self, rows: Array) -> Array:
        """From each of float32 (rows, features) to its nearest point, whatever the other rows.

        Rounding can confuse points whose squared distances differ by a millionth of the row's
        squared length. The distance to the chosen one is then taken afresh.
        """
        if self._tree:
            return self._tree.find(rows.T, 1).distances[0].astype(np.float32)
        extended = np.ones((len(rows), rows.shape[1] + 1), np.float32)
        extended[:, :-1] = rows
        rows = extended[:, :-1]
        places, lengths = self._places(rows), _squares(rows)
        home = np.zeros(len(rows), np.uint8)
        for cut in self._cuts:
            home += places >= cut
        sizes = np.bincount(home, minlength=len(self._factors))
        members = np.split(np.argsort(home, kind="stable"), np.cumsum(sizes)[:-1])
        best, nearest = np.empty(len(rows), np.float32), np.empty(len(rows), np.intp)
        for slab, own in enumerate(members):
            best[own], nearest[own] = self._visit(slab, extended, own)
        for step in (1, -1):
            going = members[0][:0]
            for left, slab in pairwise(range(len(members))[::step]):
                going = np.concatenate([going, members[left]])
                gaps = places.take(going) - self._cuts[min(left, slab)]
                so_far = best.take(going)
                within = np.flatnonzero(gaps * gaps < so_far + lengths.take(going))
                going = going.take(within)
                scores, points = self._visit(slab, extended, going)
                better = np.flatnonzero(scores < so_far.take(within))
                improved = going.take(better)
                best[improved], nearest[improved] = scores.take(better), points.take(better)
        offsets = self._points.take(nearest, axis=0)
        offsets -= rows
        return np.sqrt(_squares(offsets))

    def _places(self, rows: Array) -> Array:
        places: Array = np.einsum("rf,f->r", rows, self._axis)
        return places

    def _visit(self, slab: int, extended: Array, chosen: Array) -> tuple[Array, Array]:
        """The chosen rows' least squared distance less their squared length, and its point."""
        factors = self._factors[slab]
        width = factors.shape[1]
        # Float32 products round by the shape of the block, so all blocks are padded to one shape.
        block = max(_BLOCK_SCORES // width, _LEAST_BLOCK)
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


def mean_distance(points: Array, seed: int) -> float:
    """The mean over all pairs of points or, for many, over two million: within about 0.1%."""
    count = len(points)
    if count <= _ALL_PAIRS_UP_TO:
        from scipy.spatial.distance import pdist

        return float(pdist(points).mean())
    # Every point is in as many pairs as any other, so a few outliers count as they should.
    rng, means = np.random.default_rng(seed), []
    for _ in range(-(-_PAIRS // count)):
        checkpoint()
        ring = points.take(rng.permutation(count), axis=0)
        means.append(np.sqrt(_squares(ring - np.roll(ring, 1, axis=0))).mean(dtype=np.float64))
    return float(np.mean(means))


def _longest_axis(points: Array) -> Array:
    """About the first principal axis. Any unit vector gives the same distances, only later."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    axis = np.eye(1, points.shape[1], int(centred.var(axis=0).argmax()))[0]
    for _ in range(_AXIS_STEPS if centred.any() else 0):
        axis = centred @ axis @ centred
        axis /= np.linalg.norm(axis)
    return axis.astype(np.float32)


def _squares(rows: Array) -> Array:
    squares: Array = np.einsum("rf,rf->r", rows, rows)
    return squares
