"""Growing a forest from scikit-learn's trees.

The bagging loop is our own so that it can be cancelled, can resample whole groups, and can let go
of each tree once it is exported. With the same seed it grows scikit-learn's forest, tree for tree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from ..arrays import Array
from ..job import Job, checkpoint
from .learner import Fitted, Grid, Params, Problem
from .out_of_bag import OutOfBag, TreeTrial, mean_drops, try_tree
from .predictors.forest import ForestVotes
from .predictors.trees import Trees

Result = TypeVar("Result")
Grown = list[tuple[Any, Array]]
"""Trees, each with the indices of the rows that it did not see."""

_TREES_A_TASK = 10


def fit_forest(problem: Problem, params: Params, job: Job) -> Fitted:
    """A forest of votes and, for the final fit, its out-of-bag figures."""

    def export(grown: Grown) -> tuple[ForestVotes, list[TreeTrial]]:
        trees = [tree for tree, _ in grown]
        trials = [try_tree(*pair, problem) for pair in grown] if problem.is_final else []
        return ForestVotes.from_trees(trees, problem.X.shape[1], problem.n_classes), trials

    parts, trials = zip(*grow(problem, params, export, job), strict=True)
    every = [trial for some in trials for trial in some]
    return Fitted(
        _join(parts), out_of_bag=job.call(lambda: OutOfBag.of(every, problem)) if every else None
    )


def forest_importance(problem: Problem, params: Params, job: Job) -> Array:
    """Out-of-bag permutation importance, averaged over classes.

    Whole groups are resampled: otherwise a feature that merely identifies polygons ranks high.
    """

    def examine(grown: Grown) -> list[TreeTrial]:
        return [try_tree(*pair, problem) for pair in grown]

    trials = [
        trial for some in grow(problem, params, examine, job, by_group=True) for trial in some
    ]
    return np.nan_to_num(mean_drops(trials)[1]).mean(axis=0)


def mtry_grid(n_features: int, given: Params) -> Grid:
    """From half the square root of the number of features up to all of them."""
    root = np.sqrt(n_features)
    tries = [*(root * np.array([0.5, 1, 2, 4])), n_features / 2, n_features]
    return {"mtry": sorted({int(np.clip(count, 1, n_features)) for count in tries})}


def grow(
    problem: Problem,
    params: Params,
    use: Callable[[Grown], Result],
    job: Job,
    *,
    by_group: bool = False,
) -> Iterator[Result]:
    """Grow the trees a few at a time on worker threads, and yield what `use` makes of them."""
    rows, n_features = problem.X.shape
    units = np.unique(problem.groups, return_inverse=True)[1] if by_group else np.arange(rows)
    n_units = int(units.max()) + 1
    chances = None
    if problem.weights is not None:
        chances = np.bincount(units, problem.weights) / np.bincount(units)
        chances /= chances.sum()
    settings = {
        "max_features": min(params["mtry"], n_features) or "sqrt",
        "min_samples_leaf": params["min_leaf"],
        "max_depth": params["max_depth"] or None,
    }
    X = np.asfortranarray(problem.X)
    seeds = np.random.RandomState(problem.seed).randint(2**31 - 1, size=int(params["trees"]))

    def task(first: int) -> Result:
        grown, stream = [], np.random.RandomState(0)
        with config_context(skip_parameter_validation=True, assume_finite=True):
            for seed in seeds[first : first + _TREES_A_TASK].tolist():
                checkpoint()
                stream.seed(seed)  # far cheaper than a new generator
                draws = np.bincount(stream.choice(n_units, n_units, p=chances), minlength=n_units)
                weights = draws[units].astype(np.float64)
                stream.seed(seed)
                tree = DecisionTreeClassifier(**settings, random_state=stream)
                tree.fit(X, problem.y, sample_weight=weights, check_input=False)
                tree.random_state = seed
                grown.append((tree, np.flatnonzero(weights == 0)))
        return use(grown)

    return job.map(task, range(0, len(seeds), _TREES_A_TASK))


def _join(parts: Sequence[Trees]) -> Trees:
    """One forest of the trees of several."""
    starts = np.cumsum([0, *(len(part.feature) for part in parts)]).tolist()
    joined: dict[str, Any] = {}
    for name in (field.name for field in fields(parts[0])):
        arrays = [getattr(part, name) for part in parts]
        if name in ("roots", "left", "right"):
            arrays = [
                np.where(a < 0, a, a + start) for a, start in zip(arrays, starts, strict=False)
            ]
        if isinstance(arrays[0], np.ndarray):
            joined[name] = np.concatenate(arrays)
    return replace(parts[0], **joined)
