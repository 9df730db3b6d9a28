"""An XGBoost model, kept in XGBoost's own JSON.

Its trees are checked and run like any others. The document is never handed to XGBoost, whose
native code trusts the indices in it.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from ...runtime.arrays import Array
from .stage import Columns, Stage, require, require_array, softmax
from .tree_values import Batches, ForestMean, LeafValues, accumulate
from .trees import LEAF

_MOST_CLASSES = 1 << 16
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Boosted(Stage):
    """`document` is the JSON as UTF-8 bytes. It gives class probabilities, or one value."""

    kind: ClassVar[str] = "xgboost"
    batch: ClassVar[int] = 1 << 20

    document: Array

    def __post_init__(self) -> None:
        require_array("document", self.document, "u", None)
        require(self.n_inputs > 0, "a feature")

    @property
    def n_inputs(self) -> int:
        return self._ensemble.n_features

    @property
    def n_outputs(self) -> int:
        return len(self._ensemble.base)

    @property
    def trees(self) -> ForestMean:
        """The trees of all outputs, whose leaves add up to the margins."""
        return self._ensemble.forest

    def apply(self, columns: Columns) -> Array:
        sums = self._ensemble.leaves.reduce(self._ensemble.sums, columns, self.n_outputs)
        return softmax(sums) if self.n_outputs > 1 else sums

    @cached_property
    def _ensemble(self) -> _Ensemble:
        try:
            return _Ensemble(json.loads(self.document.tobytes())["learner"])
        except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise ValueError(f"expected XGBoost's JSON, but met {error!r}") from error


class _Ensemble:
    """The trees in the order of the outputs to which they add, and each output's `base`."""

    def __init__(self, learner: dict[str, Any]) -> None:
        sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
        classes, self.n_features = int(sizes["num_class"]), int(sizes["num_feature"])
        require(classes == 0 or 1 < classes <= _MOST_CLASSES, "several classes or none")
        objective = "multi:softprob" if classes else "reg:squarederror"
        require(learner["objective"]["name"] == objective, f"the objective {objective}")
        require(booster["name"] == "gbtree", "boosted trees")
        require(int(sizes.get("num_target", 1)) == 1, "one target")
        # Before XGBoost 3.1 this is one number for all classes, without brackets.
        base = np.array(sizes["base_score"].strip("[]").split(","), np.float64)
        require((np.abs(base) < _LARGEST).all(), "a base score within float32")
        self.base = np.broadcast_to(base, max(classes, 1))
        trees, output = booster["model"]["trees"], np.array(booster["model"]["tree_info"])
        require_array("tree_info", output, "i", len(trees))
        require(output.min() >= 0 and output.max() < len(self.base), "trees of known classes")
        self._output = np.sort(output)
        self.forest = _forest([trees[i] for i in output.argsort(kind="stable")], self.n_features)
        self.leaves = LeafValues(self.forest, self.forest.value)

    def sums(self, batches: Batches) -> Array:
        """The margins (outputs, rows)."""
        for first, values in batches:
            if not first:
                totals = np.repeat(self.base[:, None], values.shape[1], axis=1)
            output = self._output[first : first + len(values) - 1]
            for start, stop in pairwise(
                [*np.flatnonzero(np.diff(output, prepend=-1)), len(output)]
            ):
                accumulate(totals[output[start]], values[start : stop + 1])
        return totals.clip(-_LARGEST, _LARGEST, out=totals)


def _forest(trees: list[dict[str, Any]], n_features: int) -> ForestMean:
    """The same nodes as a stage, which checks that they form trees."""
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def joined(name: str, kinds: str) -> Array:
        require([len(tree[name]) for tree in trees] == sizes, f"{name} for every node")
        values = np.array([value for tree in trees for value in tree[name]])
        require_array(name, values, kinds, sum(sizes))
        return values

    require(not joined("split_type", "i").any(), "splits on numbers")
    plain = all(int(tree["tree_param"]["size_leaf_vector"]) <= 1 for tree in trees)
    require(plain, "one value a leaf")
    left, right = joined("left_children", "i"), joined("right_children", "i")
    require((np.maximum(left, right) < np.repeat(sizes, sizes)).all(), "children in their tree")
    numbers, offset = joined("split_conditions", "if"), np.repeat(roots, sizes)
    require((np.abs(numbers) < _LARGEST).all(), "numbers within float32")
    numbers = numbers.astype(np.float32)
    return ForestMean(
        n_features=n_features,
        roots=roots,
        feature=np.where(left == LEAF, LEAF, joined("split_indices", "i")),
        # XGBoost sends a row to the left if its value is strictly below the number.
        threshold=np.nextafter(numbers, np.float32(-_LARGEST)),
        left=np.where(left == LEAF, LEAF, left + offset),
        right=np.where(right == LEAF, LEAF, right + offset),
        value=np.where(left == LEAF, numbers, 0),
    )
