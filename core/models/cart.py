"""One decision tree, pruned by weakest link."""

from __future__ import annotations

from typing import Any

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from ..runtime.arrays import Array
from ..runtime.job import Job
from .learner import Fitted, Params, Problem
from .predictors.tree_values import SingleTree


def fit_cart(problem: Problem, params: Params, job: Job) -> Fitted:
    """The subtree with the least impurity plus `alpha` for each leaf."""
    return Fitted(SingleTree.from_tree(_grow(problem, params)))


def cart_importance(problem: Problem, params: Params, job: Job) -> Array:
    """Each feature's share of the impurity decrease."""
    return _grow(problem, params).feature_importances_


def _grow(problem: Problem, params: Params) -> Any:
    kind = DecisionTreeClassifier if problem.n_classes else DecisionTreeRegressor
    # Measured against the target's variance, one range of alpha suits any units.
    unit = 1.0 if problem.n_classes else float(problem.y.var())
    tree = kind(
        ccp_alpha=params["alpha"] * unit,
        min_samples_leaf=params["min_leaf"],
        max_depth=params["max_depth"] or None,
        random_state=problem.seed,
    )
    return tree.fit(problem.X, problem.y, sample_weight=problem.weights)
