"""A forest compiled to flat tables, and from those to instructions for one cell of rows.

A feature's cuts are its distinct thresholds. A value's rank is the number of cuts below it, so
`value <= cuts[k]` is `rank <= k`, and small whole numbers stand for pixels of every type. A cell is
a leaf of a k-d tree over the rows: its rows are alike, so they reach only a part of each tree.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ...runtime.arrays import Array, batches
from ...runtime.job import checkpoint
from .trees import LEAF, Trees

_BUCKETS_PER_CUT = 16
_MOST_BUCKETS = 1 << 18
_STEP = 1 << 16  # values at a time, which keeps the temporary arrays in the cache
_SAMPLE = 128
_LEFT, _RIGHT, _BOTH, _END = range(4)
_BATCH_NODES = 1 << 20  # bounds the lists of reached nodes when few can be left out


class Cuts:
    """The distinct float32 `thresholds` of one feature, in order.

    `padded` adds infinity to them, and `edges` (buckets + 1,) counts those below each bucket.
    """

    def __init__(self, thresholds: Array) -> None:
        self.values = np.unique(thresholds)
        count = len(self.values)
        self.padded = np.append(self.values, np.float32(np.inf))
        self._buckets = min(_BUCKETS_PER_CUT * count, _MOST_BUCKETS)
        low, high = np.clip(self.values[[0, -1]], -1e30, 1e30).tolist()
        self._low = np.float32(low)
        self._scale = np.float32(self._buckets / max(high - low, 1e-30))
        sizes = np.bincount(self.bucket(self.values), minlength=self._buckets + 1)
        self._collision = count + 1
        self.edges = np.concatenate([[0], np.cumsum(sizes)]).astype(np.uint32)
        below = np.where(sizes > 1, self._collision, self.edges[:-1])
        self._below = below.astype(np.min_scalar_type(self._collision))

    def rank(self, column: Array, out: Array) -> None:
        """Write the ranks of `column`, rounded to float32, to `out`; both are (rows,)."""
        is_short = column.dtype.kind in "iu" and column.itemsize <= 2
        table = self.table(column.dtype, out.dtype) if is_short else None
        for start in range(0, len(column), _STEP):
            part = slice(start, start + _STEP)
            if table is None:
                out[part] = self._rank_floats(column[part])
            else:
                table.take(column[part], out=out[part], mode="wrap")

    def table(self, dtype: np.dtype[np.integer], rank_type: DTypeLike) -> Array:
        """The rank of every value of a short type, with the negative ones at the end."""
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max + 1
        edges = (np.floor(self.values) + 1).clip(low, high).astype(np.intp)
        runs = np.diff(edges, prepend=low, append=high)
        return np.roll(np.repeat(np.arange(len(runs), dtype=rank_type), runs), low)

    def _rank_floats(self, column: Array) -> Array:
        """Several times quicker than a binary search, which only buckets with several cuts need."""
        with np.errstate(over="ignore"):
            values = column.astype(np.float32, copy=False)
        ranks: Array = self._below.take(self.bucket(values), mode="clip")
        collisions = np.flatnonzero(ranks == self._collision)
        ranks += values > self.padded.take(ranks, mode="clip")
        ranks[collisions] = np.searchsorted(self.values, values[collisions])
        return ranks

    def bucket(self, values: Array, dtype: DTypeLike = np.intp) -> Array:
        """Rounding does no harm: it is the same for cuts and values, and keeps their order."""
        with np.errstate(over="ignore"):
            position: Array = values - self._low
            position *= self._scale
        return position.clip(0, self._buckets, out=position).astype(dtype)


def cell_order(ranks: Array, splits_below: Array, first_cut: Array, size: int) -> Array:
    """An order of the rows of `ranks` (features, rows) in which each run of `size` is alike.

    The rows are halved again and again, as in a k-d tree, on the feature along which they are
    spread over the most splits. `splits_below[first_cut[feature] + rank]` measures that.
    """
    order = np.arange(ranks.shape[1])
    pending = [order]
    while pending:
        rows = pending.pop()
        if len(rows) > size and len(ranks):
            sample = ranks[:, rows[:: max(1, len(rows) // _SAMPLE)]]
            feature = splits_below[sample + first_cut[:, None]].std(axis=1).argmax()
            rows[:] = rows.take(ranks[feature].take(rows).argsort(kind="stable"))
            middle = size * (-(-len(rows) // size) // 2)
            pending += rows[:middle], rows[middle:]
    return order


@dataclass(frozen=True, eq=False)
class Program:
    """Splits and votes of `trees` trees, as operations on numbered sets of rows.

    With n splits, set 2n holds all rows. Split i divides set `source[i]` into set i, where the
    rank of `feature[i]` is at most `limit[i]`, and set n + i. The splits between two neighbouring
    `steps` need only sets from earlier steps. Then `tree[j]` gives its vote for class
    `label[j]` to the rows of set `leaf[j]`.
    """

    trees: int
    steps: list[int]
    source: Array
    feature: Array
    limit: Array
    leaf: Array
    tree: Array
    label: Array


class CompiledForest:
    """Trees whose splits compare ranks, with every subtree of one class collapsed into a leaf.

    `features` are the inputs that some split uses, and `cuts` their thresholds; cuts are numbered
    through all features, from `first_cut[f]` for the f-th. `test` (nodes,) is a split's cut, or
    for a leaf the number of cuts plus its class. `children` is (nodes, 2). `cut_feature` and
    `cut_rank` say which feature a cut belongs to, and which of its cuts it is.
    """

    def __init__(self, trees: Trees, label: Array, n_classes: int) -> None:
        self.n_classes = n_classes
        self.roots = trees.roots.astype(np.intp)
        self.children = np.stack([trees.left, trees.right], axis=1).astype(np.int32)
        self.tree, label = self._collapse(
            np.where(trees.feature == LEAF, label.astype(np.int32), -1)
        )
        self._batches = list(batches(np.bincount(self.tree), _BATCH_NODES))
        splits = np.flatnonzero(label < 0)
        feature = trees.feature[splits]
        feature = feature.astype(np.min_scalar_type(trees.n_features))  # short types sort faster
        self.features, sizes = np.unique(feature, return_counts=True)
        by_feature = np.split(splits[feature.argsort(kind="stable")], np.cumsum(sizes))[:-1]
        self.cuts = [Cuts(trees.threshold[nodes]) for nodes in by_feature]
        counts = np.array([len(cuts.values) for cuts in self.cuts], np.intp)
        self.first_cut = np.cumsum(counts) - counts
        self.rank_type = np.min_scalar_type(counts.max(initial=0))
        self.cut_feature = np.repeat(np.arange(len(counts)), counts)
        self.cut_rank = np.arange(counts.sum()) - self.first_cut[self.cut_feature]
        self._counts = counts
        self.test = label + np.int32(counts.sum())
        for nodes, cuts, first in zip(by_feature, self.cuts, self.first_cut, strict=True):
            checkpoint()
            ranks = np.empty(len(nodes), np.int32)
            cuts.rank(trees.threshold[nodes], ranks)
            self.test[nodes] = ranks + first
        uses = np.bincount(self.test[splits], minlength=counts.sum())
        self.splits_below = np.concatenate([[0], np.cumsum(uses)])

    def _collapse(self, label: Array) -> tuple[Array, Array]:
        """Each node's tree, and the class of all the leaves below it, or -1 if they differ."""
        tree = np.empty(len(label), np.int32)
        tree[self.roots] = np.arange(len(self.roots))
        levels = []
        nodes: Array = self.roots
        while len(splits := nodes[label[nodes] < 0]):
            checkpoint()
            levels.append(splits)
            nodes = self.children.take(splits, axis=0).ravel()
            tree[nodes] = tree[splits].repeat(2)
        for splits in reversed(levels):
            left, right = label[self.children.take(splits, axis=0)].T
            label[splits] = np.where(left == right, left, -1)
        return tree, label

    def programs(self, low: Array, high: Array, most_sets: int) -> Iterator[Program]:
        """Instructions for rows with ranks from `low` to `high`, both (features,).

        Splits that send all such rows one way are left out, with what lies the other way. The
        trees are shared among programs of at most `most_sets` sets, or of one tree.
        """
        runs = np.stack([low, high - low, self._counts - high], axis=1).ravel()
        directions = np.tile(np.array([_RIGHT, _BOTH, _LEFT], np.uint8), len(low)).repeat(runs)
        directions = np.concatenate([directions, np.full(self.n_classes, _END, np.uint8)])
        for trees in self._batches:
            yield from self._programs(directions, trees.start, trees.stop, most_sets)

    def _programs(
        self, directions: Array, start: int, stop: int, most_sets: int
    ) -> Iterator[Program]:
        split, source, depth, end, leaf = self._reachable(directions, self.roots[start:stop])
        split_tree, end_tree = self.tree.take(split) - start, self.tree.take(end) - start
        sets = 2 * np.bincount(split_tree, minlength=stop - start) + 2
        firsts = [trees.start for trees in batches(sets, most_sets)]
        sizes = np.diff(firsts, append=len(sets))
        group = np.repeat(np.arange(len(firsts), dtype=np.min_scalar_type(len(firsts))), sizes)
        splits = _members(group.take(split_tree), len(firsts))
        ends = _members(group.take(end_tree), len(firsts))
        slot = np.empty((len(split) + 1, 2), np.intp)
        for first, size, own_splits, own_ends in zip(firsts, sizes, splits, ends, strict=True):
            count = len(own_splits)
            slot[own_splits, 0], slot[own_splits, 1] = np.arange(2 * count).reshape(2, count)
            slot[-1] = 2 * count
            cut = self.test.take(split.take(own_splits))
            yield Program(
                trees=int(size),
                steps=[
                    *np.flatnonzero(np.diff(depth.take(own_splits), prepend=-1)).tolist(),
                    count,
                ],
                source=slot.take(source.take(own_splits)),
                feature=self.cut_feature.take(cut),
                limit=self.cut_rank.take(cut),
                leaf=slot.take(leaf.take(own_ends)),
                tree=end_tree.take(own_ends) - first,
                label=self.test.take(end.take(own_ends)) - len(self.cut_rank),
            )

    def _reachable(
        self, directions: Array, roots: Array
    ) -> tuple[Array, Array, Array, Array, Array]:
        """The splits that divide the rows, their origins and depths; the leaves and their origins.

        `directions` says where each test sends the rows. An origin is twice the position of the
        last such split above, plus 1 on its right side, or -1 if there is none.
        """
        found: list[tuple[Array, ...]] = []
        nodes, origin, sets = roots, np.full(len(roots), -1), 0
        while len(nodes):
            checkpoint()
            direction = directions.take(self.test.take(nodes))
            (one,) = (direction < _BOTH).nonzero()
            (both,) = (direction == _BOTH).nonzero()
            (end,) = (direction == _END).nonzero()
            split = nodes.take(both)
            depth = np.full(len(both), len(found))
            found.append((split, origin.take(both), depth, nodes.take(end), origin.take(end)))
            onward = self.children.take(2 * nodes.take(one) + direction.take(one))
            divided = self.children.take(split, axis=0).ravel()
            nodes = np.concatenate([onward, divided], dtype=np.intp)
            origin = np.concatenate([origin.take(one), np.arange(sets, sets + len(divided))])
            sets += len(divided)
        split, source, depth, end, leaf = map(np.concatenate, zip(*found, strict=True))
        return split, source, depth, end, leaf


def _members(group: Array, groups: int) -> list[Array]:
    """The positions in `group` of each of its values, in order."""
    if groups == 1:
        return [np.arange(len(group))]
    edges = np.cumsum(np.bincount(group, minlength=groups))[:-1]
    return np.split(group.argsort(kind="stable"), edges)
