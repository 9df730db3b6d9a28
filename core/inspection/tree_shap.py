"""Exact interventional SHAP values of a sum of trees (Lundberg et al. 2020), a leaf at a time.

A row fails a feature of a leaf if a split on that feature turns it off the leaf's path. A mixture
of a row and a background row reaches the leaf if it takes from the row the `a` features that the
background row fails, and from the background row the `b` that the row fails. If no feature is
among both, each of the first gains w / a of the leaf's value and each of the others loses w / b,
where w = 1 / C(a + b, a). Rows that fail the same features share that work.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import comb

from ..models.model import Model
from ..models.predictors.boosted import Boosted
from ..models.predictors.forest import ForestVotes
from ..models.predictors.one_hot import OneHot
from ..models.predictors.tree_values import ForestMean, SingleTree
from ..models.predictors.trees import LEAF
from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint

_ROWS_A_TASK = 1024
_PAIRS_A_TASK = 1 << 19  # of a leaf and a row
_PAIRS_AT_ONCE = 1 << 15  # more would not stay in the cache
_MOST_DENSE_FEATURES = 48


@dataclass(frozen=True, eq=False)
class TreeSum:
    """A model whose outputs are a constant plus `scale` times the sum of its trees' leaves.

    Only the trees that start at `roots` count.
    """

    trees: ForestVotes | ForestMean | SingleTree
    roots: Array
    scale: float
    encoding: OneHot

    @classmethod
    def of(cls, model: Model) -> TreeSum | None:
        """None for any other model, such as trees after a reduction or before a softmax."""
        *first, last = model.stages
        encoding = first[0] if first else OneHot.of(len(model.features), {})
        if len(first) > 1 or not isinstance(encoding, OneHot):
            return None
        if isinstance(last, Boosted) and not model.is_classifier:
            trees = last.trees
            return cls(trees, trees.roots, 1, encoding)
        if isinstance(last, ForestVotes | ForestMean | SingleTree):
            return cls(last, last.roots, 1 / len(last.roots), encoding)
        return None

    def thinned(self, share: float) -> TreeSum | None:
        """A share of a forest's trees, whose mean estimates that of all; None for other trees."""
        if self.scale == 1:
            return None
        count = math.ceil(share * len(self.roots))
        return replace(self, roots=self.roots[:count], scale=1 / count)

    def shap_values(self, X: Array, outputs: Array, background: Array, job: Job) -> Array:
        """The values (rows, features) of one of the `outputs` for each row of `X`."""
        result, done = np.zeros(X.shape), 0
        for output in np.unique(outputs).tolist():
            own, (leaves, values) = np.flatnonzero(outputs == output), self._leaves(output)
            for rows in np.array_split(own, math.ceil(len(own) / _ROWS_A_TASK)):
                part = job.part(done / len(X), (done + len(rows)) / len(X))
                result[rows] = self._sum_over_leaves(leaves, values, X[rows], background, part)
                done += len(rows)
        return result * (self.scale / len(background))

    def _sum_over_leaves(
        self, leaves: Array, values: Array, X: Array, background: Array, job: Job
    ) -> Array:
        columns = self.encoding.apply(np.vstack([X, background]).T)

        def work(some: slice) -> Array:
            features, fails = self._failures(leaves[some], columns)
            total, few = np.zeros(X.shape), _PAIRS_AT_ONCE // len(fails[0])
            for part in (slice(start, start + few) for start in range(0, len(fails), few)):
                own, others = map(_Patterns.of, np.hsplit(fails[part], [len(X)]))
                gains = _gains(own, others, features.shape[1], values[some][part])
                total += _by_row(own, gains, features[part], X.shape[1])
            return total

        step = _PAIRS_A_TASK // max(len(columns[0]), _ROWS_A_TASK // 4)
        parts = [slice(start, start + step) for start in range(0, len(leaves), step)]
        return sum(job.map(work, parts), np.zeros(X.shape))

    def count_leaves(self, output: int) -> int:
        """How many leaves of all the trees add to an output."""
        return int(np.count_nonzero((self.trees.feature == LEAF) & (self._values(output) != 0)))

    def _values(self, output: int) -> Array:
        """What each node would add to an output."""
        if isinstance(self.trees, ForestVotes):
            return np.asarray(self.trees.label == output)
        return (
            self.trees.values[:, output] if isinstance(self.trees, SingleTree) else self.trees.value
        )

    def _leaves(self, output: int) -> tuple[Array, Array]:
        """The leaves below a split that add to an output, and what they add."""
        trees, values = self.trees, self._values(output)
        leaves = np.flatnonzero((trees.feature == LEAF) & (values != 0) & (self._lineage[1] > 0))
        return leaves, values[leaves].astype(np.float64)

    @cached_property
    def _lineage(self) -> tuple[Array, Array]:
        """The parent and the depth of each node; 0 in the trees that do not count."""
        trees, nodes = self.trees, self.roots
        parent, depth = np.zeros((2, len(trees.feature)), np.int32)
        while len(splits := nodes[trees.feature[nodes] != LEAF]):
            nodes, above = np.r_[trees.left[splits], trees.right[splits]], np.tile(splits, 2)
            parent[nodes], depth[nodes] = above, depth[above] + 1
        return parent, depth

    def _failures(self, leaves: Array, columns: Array) -> tuple[Array, Array]:
        """The distinct features on each leaf's path, and a bit for each of them that a row fails.

        They are (leaves, most features), padded with -1, and (leaves, rows).
        """
        trees, (parent, depth) = self.trees, self._lineage
        ends = [np.flatnonzero(depth[leaves] == level) for level in range(depth[leaves].max() + 1)]
        levels = [leaves[ends[-1]]]
        for own in ends[-2::-1]:
            levels.append(np.union1d(leaves[own], parent[levels[-1]]))
        width = min(len(levels) - 1, self.encoding.n_features)
        kind = np.min_scalar_type((1 << width) - 1)  # Python's integers beyond 64 bits
        bits = np.array([1 << place for place in range(width)], kind)
        features, used = (np.full((len(own), width), -1) for own in (leaves, levels[-1]))
        fails, failed = (np.zeros((len(own), columns.shape[1]), kind) for own in (leaves, used))
        for earlier, nodes, own in zip(levels[::-1], levels[-2::-1], ends[1:], strict=False):
            checkpoint()
            above = parent[nodes]
            column, at = trees.feature[above], earlier.searchsorted(above)
            feature, used, failed = self.encoding.feature[column], used[at], failed[at]
            place = ((used == feature[:, None]) | (used < 0)).argmax(axis=1)
            used[np.arange(len(nodes)), place] = feature
            is_off = columns[column] <= trees.threshold[above, None]
            is_off ^= (trees.left[above] == nodes)[:, None]
            failed |= is_off * bits[place, None]
            at = nodes.searchsorted(leaves[own])
            features[own], fails[own] = used[at], failed[at]
        width = int((features >= 0).sum(axis=1).max())
        return features[:, :width], fails.astype(np.min_scalar_type((1 << width) - 1), copy=False)


class _Patterns(NamedTuple):
    """The distinct sets of failed features at each leaf.

    `rows`, `ordered` and `is_first` are (leaves, rows), sorted by the set. `starts` has the flat
    index at which each pattern begins, and the end; `leaf` and `bits` have an entry a pattern.
    """

    rows: Array
    ordered: Array
    is_first: Array
    starts: Array
    leaf: Array
    bits: Array

    @classmethod
    def of(cls, fails: Array) -> _Patterns:
        # NumPy's stable sort of short integers is a radix sort.
        rows = fails.argsort(axis=1, kind="stable" if fails.itemsize <= 2 else None)
        ordered = fails.ravel().take(rows + np.arange(0, fails.size, fails.shape[1])[:, None])
        is_first = np.ones(fails.shape, bool)
        np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
        starts = np.flatnonzero(is_first)
        leaf, bits = starts // fails.shape[1], ordered.take(starts)
        return cls(rows, ordered, is_first, np.append(starts, fails.size), leaf, bits)

    def unpacked(self, width: int) -> tuple[Array, Array]:
        """Zeros and ones (patterns, width), and how many ones each pattern has."""
        places = np.arange(width).astype(self.bits.dtype)[:, None]
        failed = (self.bits >> places & 1).astype(np.uint8)
        return failed.T.copy(), failed.sum(axis=0, dtype=np.int32)


def _gains(own: _Patterns, background: _Patterns, width: int, values: Array) -> Array:
    """The SHAP values (patterns, width) of leaves with these values, summed over the background."""
    (failed, b), (others_failed, a) = own.unpacked(width), background.unpacked(width)
    size = background.rows.shape[1]
    is_reached = (background.ordered.take(own.leaf, axis=0) & own.bits[:, None]) == 0
    is_reached &= background.is_first.take(own.leaf, axis=0)
    pairs = np.flatnonzero(is_reached)
    pattern = pairs // size
    pairs += ((own.leaf - np.arange(len(b))) * size).take(pattern)
    other = (background.is_first.cumsum() - 1).take(pairs)
    w = _weights(width).take(a.take(other) * (width + 1) + b.take(pattern))
    starts = np.append(0, np.bincount(pattern, minlength=len(b)).cumsum())
    matrix = csr_array((w, other, starts), (len(b), len(a)))
    repeats = np.diff(background.starts) * values.take(background.leaf)
    gains: Array = matrix @ (others_failed * (repeats / a.clip(1))[:, None])
    gains -= failed * (matrix @ repeats / b.clip(1))[:, None]
    return gains


@cache
def _weights(most: int) -> Array:
    """w for each a and b."""
    counts = np.arange(most + 1)
    return np.asarray(1 / comb(counts[:, None] + counts, counts))


def _by_row(patterns: _Patterns, gains: Array, features: Array, n_features: int) -> Array:
    """The sum (rows, features) of the gains of each row's pattern at every leaf."""
    count, rows = len(gains), patterns.rows
    members = csr_array((np.ones(rows.size), rows.ravel(), patterns.starts), (count, rows.shape[1]))
    columns = features.clip(0).take(patterns.leaf, axis=0).ravel()
    starts = np.arange(count + 1) * gains.shape[1]
    by_feature = csr_array((gains.ravel(), columns, starts), (count, n_features))
    if n_features <= _MOST_DENSE_FEATURES:
        return np.asarray(members.T @ by_feature.toarray())
    return np.asarray((members.T.tocsr() @ by_feature).toarray())
