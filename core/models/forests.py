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
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from .learner import Fitted, Grid, Params, Problem
from .out_of_bag import (
    OutOfBag,
    Tally,
    TreeTrial,
    mean_drops,
    node_predictions,
    oob_predictions,
    try_tree,
)
from .predictors.forest import ForestVotes
from .predictors.tree_values import ForestMean
from .predictors.trees import Trees

Result = TypeVar("Result")
Grown = list[tuple[Any, Array]]
"""Trees, each with the indices of the rows that it did not see."""

_TREES_A_TASK = 10


def fit_forest(problem: Problem, params: Params, job: Job, is_extra: bool = False) -> Fitted:
    """A forest of votes or of values and, for the final fit, its out-of-bag figures."""
    n_features, is_examined = problem.X.shape[1], problem.is_final and not is_extra

    def export(grown: Grown) -> tuple[Trees, list[TreeTrial]]:
        trees = [tree for tree, _ in grown]
        trials = [try_tree(*pair, problem) for pair in grown] if is_examined else []
        if not problem.n_classes:
            return ForestMean.from_trees(trees, n_features), trials
        return ForestVotes.from_trees(trees, n_features, problem.n_classes), trials

    resampled = None if is_extra else np.arange(len(problem.y))
    parts, trials = zip(*grow(problem, params, resampled, is_extra, export, job), strict=True)

    def finish() -> Fitted:
        every = [trial for some in trials for trial in some]
        return Fitted(_join(parts), out_of_bag=OutOfBag.of(every, problem) if every else None)

    return job.call(finish)


def fit_extra_trees(problem: Problem, params: Params, job: Job) -> Fitted:
    """Trees with random thresholds, each grown on every row."""
    return fit_forest(problem, params, job, is_extra=True)


def vote_on(problem: Problem, params: Params, X: Array, job: Job) -> Array:
    """The classes that `fit_forest`'s forest would give to float32 (rows, features).

    Each tree votes as soon as it is grown. A forest that is asked once is not worth exporting and
    compiling, which also leaves all threads but one idle.
    """
    rows = np.arange(len(X))

    def count(grown: Grown) -> Array:
        votes = np.zeros((len(X), problem.n_classes), np.uint8)
        for tree, _ in grown:
            votes[rows, node_predictions(tree, problem)[tree.tree_.apply(X)]] += 1
        return votes

    total = np.zeros((len(X), problem.n_classes), np.int32)
    for votes in grow(problem, params, np.arange(len(problem.y)), False, count, job):
        total += votes
    return total.argmax(axis=1)


def forest_importance(problem: Problem, params: Params, job: Job, is_extra: bool = False) -> Array:
    """Out-of-bag permutation importance, averaged over classes."""
    trials = _by_group(problem, params, try_tree, job, is_extra)
    return np.nan_to_num(mean_drops(trials)[1]).mean(axis=0)


def accuracy_drops(problem: Problem, params: Params, job: Job) -> Array:
    """Out-of-bag permutation importance over all rows: the mean decrease in accuracy."""
    return mean_drops(_by_group(problem, params, try_tree, job))[0]


def group_oob_error(problem: Problem, params: Params, job: Job) -> float:
    """The out-of-bag error of a forest that resamples whole groups."""
    tally = Tally(problem.y, problem.n_classes)
    tally.add(_by_group(problem, params, oob_predictions, job))
    return float(np.nan_to_num(tally.error(), nan=1))


def _by_group[Result](
    problem: Problem,
    params: Params,
    examine: Callable[[Any, Array, Problem], Result],
    job: Job,
    is_extra: bool = False,
) -> list[Result]:
    """Examine each tree of a forest that steers a selection.

    Whole groups are resampled: otherwise a feature that merely identifies polygons ranks high.
    """

    def use(grown: Grown) -> list[Result]:
        return [examine(*pair, problem) for pair in grown]

    groups = np.unique(problem.groups, return_inverse=True)[1]
    return [each for part in grow(problem, params, groups, is_extra, use, job) for each in part]


def extra_trees_importance(problem: Problem, params: Params, job: Job) -> Array:
    """The same measure for trees with random thresholds, resampled only for this purpose."""
    return forest_importance(problem, params, job, is_extra=True)


def mtry_grid(n_features: int, given: Params) -> Grid:
    """From half the square root of the number of features up to all of them."""
    root = np.sqrt(n_features)
    tries = [*(root * np.array([0.5, 1, 2, 4])), n_features / 2, n_features]
    return {"mtry": sorted({int(np.clip(count, 1, n_features)) for count in tries})}


def grow[Result](
    problem: Problem,
    params: Params,
    units: Array | None,
    is_extra: bool,
    use: Callable[[Grown], Result],
    job: Job,
) -> Iterator[Result]:
    """Grow the trees a few at a time on worker threads, and yield what `use` makes of them.

    `units` numbers from 0 what each row is drawn with; without it every tree takes every row.
    """
    n_features = problem.X.shape[1]
    usual = int(np.sqrt(n_features)) if problem.n_classes else max(n_features // 3, 1)
    settings = {
        "max_features": min(params["mtry"], n_features) or usual,
        "min_samples_leaf": params["min_leaf"],
        "max_depth": params["max_depth"] or None,
    }
    classifier = ExtraTreeClassifier if is_extra else DecisionTreeClassifier
    kind = classifier if problem.n_classes else DecisionTreeRegressor
    X, draw = np.asfortranarray(problem.X), _bootstrap(problem, units)
    seeds = np.random.RandomState(problem.seed).randint(2**31 - 1, size=int(params["trees"]))

    def task(first: int) -> Result:
        grown, stream = [], np.random.RandomState(0)
        with config_context(skip_parameter_validation=True, assume_finite=True):
            for seed in seeds[first : first + _TREES_A_TASK].tolist():
                checkpoint()
                stream.seed(seed)  # far cheaper than a new generator
                weights = draw(stream)
                stream.seed(seed)
                tree = kind(**settings, random_state=stream)
                tree.fit(X, problem.y, sample_weight=weights, check_input=False)
                tree.random_state = seed
                grown.append((tree, np.flatnonzero(weights == 0)))
        return use(grown)

    return job.map(task, range(0, len(seeds), _TREES_A_TASK))


def _bootstrap(problem: Problem, units: Array | None) -> Callable[[np.random.RandomState], Array]:
    """A function that gives the weight of each row in one tree."""
    if units is None:
        weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
        return lambda stream: weights
    count, chances = int(units.max()) + 1, None
    if problem.weights is not None:
        # Fully grown trees all but ignore weights, so rare classes are drawn more often instead.
        chances = np.bincount(units, problem.weights) / np.bincount(units)
        chances /= chances.sum()

    def draw(stream: np.random.RandomState) -> Array:
        draws = np.bincount(stream.choice(count, count, p=chances), minlength=count)
        return draws[units].astype(np.float64)

    return draw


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
