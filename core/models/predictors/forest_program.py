"""A forest compiled to flat tables, and from those to instructions for one cell of rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .ranks import Cuts
from .trees import LEAF, Trees

_LEFT, _RIGHT, _BOTH, _END = range(4)
_BATCH_NODES = 1 << 20  # bounds the lists of reached nodes when few can be left out


@dataclass(frozen=True, eq=False)
class Program:
    """Splits and votes of `trees` trees, as operations on numbered sets of rows.

    With n splits, set 2n holds all rows. Split i divides set `source[i]` into set i, where the
    rank of `feature[i]` is at most `limit[i]`, and set n + i. The splits between two neighbouring
    `steps` need only sets from earlier steps. Then tree `voter[j]` gives its vote for class
    `label[j]` to the rows of set `leaf[j]`.
    """

    trees: int
    steps: list[int]
    source: Array
    feature: Array
    limit: Array
    leaf: Array
    voter: Array
    label: Array


class CompiledForest:
    """Trees whose splits compare ranks, with every subtree of one class folded into a leaf.

    `features` are the inputs that some split uses, and `cuts` their thresholds; cuts are numbered
    through all features, from `first_cut[f]` for the f-th. `test` (nodes,) is a split's cut, or
    for a leaf the number of cuts plus its class. `children` is (nodes, 2). `cut_feature` and
    `cut_rank` say which feature a cut belongs to, and which of its cuts it is.
    """

    def __init__(self, trees: Trees, label: Array, n_classes: int) -> None:
        self.n_classes = n_classes
        self.roots = trees.roots.astype(np.intp)
        self.children = np.stack([trees.left, trees.right], axis=1).astype(np.int32)
        self.tree, label = self._fold(np.where(trees.feature == LEAF, label.astype(np.int32), -1))
        self._batches = _share_out(np.bincount(self.tree), _BATCH_NODES)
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

    def _fold(self, label: Array) -> tuple[Array, Array]:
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
        trees are shared among programs that need about `most_sets` sets each.
        """
        runs = np.stack([low, high - low, self._counts - high], axis=1).ravel()
        ways = np.tile(np.array([_RIGHT, _BOTH, _LEFT], np.uint8), len(low)).repeat(runs)
        ways = np.concatenate([ways, np.full(self.n_classes, _END, np.uint8)])
        for start, stop in pairwise(self._batches):
            yield from self._programs(ways, start, stop, most_sets)

    def _programs(self, ways: Array, start: int, stop: int, most_sets: int) -> Iterator[Program]:
        split, source, depth, end, leaf = self._reach(ways, self.roots[start:stop])
        split_tree, end_tree = self.tree.take(split) - start, self.tree.take(end) - start
        edges = _share_out(2 * np.bincount(split_tree, minlength=stop - start) + 2, most_sets)
        firsts, sizes = edges[:-1], np.diff(edges)
        group = np.repeat(np.arange(len(firsts), dtype=np.min_scalar_type(len(firsts))), sizes)
        splits = _members(group.take(split_tree), len(firsts))
        ends = _members(group.take(end_tree), len(firsts))
        slot = np.empty((len(split) + 1, 2), np.intp)
        for first, size, mine, my_ends in zip(firsts, sizes, splits, ends, strict=True):
            count = len(mine)
            slot[mine, 0], slot[mine, 1] = np.arange(2 * count).reshape(2, count)
            slot[-1] = 2 * count
            cut = self.test.take(split.take(mine))
            yield Program(
                trees=int(size),
                steps=[*np.flatnonzero(np.diff(depth.take(mine), prepend=-1)).tolist(), count],
                source=slot.take(source.take(mine)),
                feature=self.cut_feature.take(cut),
                limit=self.cut_rank.take(cut),
                leaf=slot.take(leaf.take(my_ends)),
                voter=end_tree.take(my_ends) - first,
                label=self.test.take(end.take(my_ends)) - len(self.cut_rank),
            )

    def _reach(self, ways: Array, roots: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The splits that divide the rows, their origins and depths; the leaves and their origins.

        `ways` says where each test sends the rows. An origin is twice the position of the last
        such split above, plus 1 on its right side, or -1 if there is none.
        """
        found: list[tuple[Array, ...]] = []
        nodes, origin, sets = roots, np.full(len(roots), -1), 0
        while len(nodes):
            checkpoint()
            way = ways.take(self.test.take(nodes))
            (one,) = (way < _BOTH).nonzero()
            (both,) = (way == _BOTH).nonzero()
            (end,) = (way == _END).nonzero()
            split = nodes.take(both)
            depth = np.full(len(both), len(found))
            found.append((split, origin.take(both), depth, nodes.take(end), origin.take(end)))
            onward = self.children.take(2 * nodes.take(one) + way.take(one))
            divided = self.children.take(split, axis=0).ravel()
            nodes = np.concatenate([onward, divided], dtype=np.intp)
            origin = np.concatenate([origin.take(one), np.arange(sets, sets + len(divided))])
            sets += len(divided)
        split, source, depth, end, leaf = map(np.concatenate, zip(*found, strict=True))
        return split, source, depth, end, leaf


def _share_out(costs: Array, budget: int) -> list[int]:
    """The edges of runs of `costs` that each exceed `budget` by less than their last item."""
    firsts = np.unique((np.cumsum(costs) - costs) // budget, return_index=True)[1]
    return [*firsts.tolist(), len(costs)]


def _members(group: Array, groups: int) -> list[Array]:
    """The positions in `group` of each of its values, in order."""
    if groups == 1:
        return [np.arange(len(group))]
    edges = np.cumsum(np.bincount(group, minlength=groups))[:-1]
    return np.split(group.argsort(kind="stable"), edges)
