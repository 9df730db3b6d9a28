"""Decision trees, random forests and extra trees, all grown by scikit-learn.

The bagging loop is our own so that it can be cancelled, can resample whole groups, and can let go
of each tree once it is exported. With the same seed it grows scikit-learn's forest, tree for tree.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import batched
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from ..metrics.weighted import moments
from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from ..samples.dataset import TrainingSet
from .learner import Fitted, Grid, Params
from .out_of_bag import (
    OutOfBag,
    TreeEvaluation,
    evaluate_tree,
    mean_drops,
    oob_error,
    oob_predictions,
    tree_predictor,
)
from .predictors.forest import ForestVotes
from .predictors.tree_values import ForestMean, SingleTree
from .predictors.trees import Trees
from .weights import CappedSet, local_weights, sampling_weights, target_unit

type Grown = list[tuple[Any, Array]]
"""Trees, each with the indices of its out-of-bag rows."""

_TREES_A_TASK = 10


def fit_cart(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """The subtree with the least impurity plus `alpha` for each leaf."""
    return Fitted(SingleTree.from_tree(_pruned_tree(data, params)))


def cart_importance(data: TrainingSet, params: Params, job: Job) -> Array:
    """Each feature's share of the impurity decrease."""
    return data.by_feature(_pruned_tree(data, params).feature_importances_)


def _pruned_tree(data: TrainingSet, params: Params) -> Any:
    kind, y, variance, unit = DecisionTreeClassifier, data.y, 1.0, target_unit(data)
    if not data.target_type.is_classification:
        kind, y = DecisionTreeRegressor, y / unit
        # Measured against the target's variance, one range of alpha suits any units.
        variance = float(moments(y, sampling_weights(data))[1])
    tree = kind(
        ccp_alpha=params["alpha"] * variance,
        min_samples_leaf=params["min_leaf"],
        max_depth=params["max_depth"] or None,
        random_state=data.seed,
    )
    tree.fit(data.X, y, sample_weight=local_weights(data))
    tree.tree_.value[:] *= unit
    return tree


def fit_forest(data: TrainingSet, params: Params, job: Job, is_extra: bool = False) -> Fitted:
    """A forest of votes or of values and, for the final fit, its out-of-bag figures."""
    n_features, is_evaluated = data.X.shape[1], data.is_final and not is_extra

    def export(grown: Grown) -> tuple[Trees, list[TreeEvaluation]]:
        trees = [tree for tree, _ in grown]
        evaluations = [evaluate_tree(*pair, data) for pair in grown] if is_evaluated else []
        if not data.target_type.is_classification:
            return ForestMean.from_trees(trees, n_features), evaluations
        return ForestVotes.from_trees(trees, n_features, data.n_classes), evaluations

    resampled = None if is_extra else np.arange(len(data.y))
    parts, evaluations = zip(*grow(data, params, resampled, is_extra, export, job), strict=True)

    def finish() -> Fitted:
        every = [evaluation for some in evaluations for evaluation in some]
        return Fitted(_join(parts), out_of_bag=OutOfBag.of(every, data) if every else None)

    return job.call(finish)


def fit_extra_trees(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """Trees with random thresholds, each grown on every row."""
    return fit_forest(data, params, job, is_extra=True)


def fit_predict_forest(data: TrainingSet, params: Params, X: Array, job: Job) -> Array:
    """The classes that `fit_forest`'s forest would give to float32 (rows, features).

    Each tree votes as soon as it is grown. A forest that predicts once is not worth exporting and
    compiling, which also leaves all threads but one idle.
    """
    X, rows = X.astype(np.float32, copy=False), np.arange(len(X))

    def count(grown: Grown) -> Array:
        votes = np.zeros((len(X), data.n_classes), np.uint8)
        for tree, _ in grown:
            votes[rows, tree_predictor(tree, data.target_type)(X)] += 1
        return votes

    total = np.zeros((len(X), data.n_classes), np.int32)
    for votes in grow(data, params, np.arange(len(data.y)), False, count, job):
        total += votes
    return total.argmax(axis=1)


def forest_importance(data: TrainingSet, params: Params, job: Job, is_extra: bool = False) -> Array:
    """Out-of-bag permutation importance, averaged over classes."""
    evaluations = _by_group(data, params, evaluate_tree, job, is_extra)
    return np.nan_to_num(mean_drops(evaluations)[1]).mean(axis=0)


def accuracy_drops(data: TrainingSet, params: Params, job: Job) -> Array:
    """Out-of-bag permutation importance over all rows: the mean decrease in accuracy."""
    return mean_drops(_by_group(data, params, evaluate_tree, job))[0]


def group_oob_error(data: TrainingSet, params: Params, job: Job) -> float:
    """The out-of-bag error of a forest that resamples whole groups."""
    error = oob_error(_by_group(data, params, oob_predictions, job), data)
    return float(np.nan_to_num(error, nan=1))


def _by_group[Result](
    data: TrainingSet,
    params: Params,
    evaluate: Callable[[Any, Array, TrainingSet], Result],
    job: Job,
    is_extra: bool = False,
) -> list[Result]:
    """Evaluate each tree of a forest that is grown to select features.

    Whole groups are resampled: otherwise a feature that merely identifies polygons ranks high.
    """

    def use(grown: Grown) -> list[Result]:
        return [evaluate(*pair, data) for pair in grown]

    groups = np.unique(data.groups, return_inverse=True)[1]
    return [each for part in grow(data, params, groups, is_extra, use, job) for each in part]


def extra_trees_importance(data: TrainingSet, params: Params, job: Job) -> Array:
    """The same measure for trees with random thresholds, resampled only for this purpose."""
    return forest_importance(data, params, job, is_extra=True)


def mtry_grid(n_features: int, given: Params) -> Grid:
    """From half the square root of the number of features up to all of them."""
    root = np.sqrt(n_features)
    tries = [*(root * np.array([0.5, 1, 2, 4])), n_features / 2, n_features]
    return {"mtry": sorted({int(np.clip(count, 1, n_features)) for count in tries})}


def grow[Result](
    data: TrainingSet,
    params: Params,
    units: Array | None,
    is_extra: bool,
    use: Callable[[Grown], Result],
    job: Job,
) -> Iterator[Result]:
    """Grow the trees a few at a time on worker threads, and yield what `use` makes of them.

    `units` numbers from 0 what each row is drawn with; without it every tree takes every row.
    """
    n_features = data.X.shape[1]
    kind = ExtraTreeRegressor if is_extra else DecisionTreeRegressor
    unit = target_unit(data)
    usual, y = max(n_features // 3, 1), data.y / unit
    if data.target_type.is_classification:
        kind = ExtraTreeClassifier if is_extra else DecisionTreeClassifier
        usual, y = int(np.sqrt(n_features)), data.y.astype(np.uint8)  # each fit sorts them
    settings = {
        "max_features": min(params["mtry"], n_features) or usual,
        "min_samples_leaf": params["min_leaf"],
        "max_depth": params["max_depth"] or None,
    }
    X, draw = np.asfortranarray(data.X), _bootstrap(data, units)
    thin = _thinning(data, job)
    seeds = np.random.RandomState(data.seed).randint(2**31 - 1, size=int(params["trees"]))

    def task(batch: tuple[int, ...]) -> Result:
        rng = np.random.RandomState(0)  # reseeding it is far cheaper than making one for each tree
        # Each step runs for all the trees in turn, which keeps its code in the processor's cache.
        bags = [draw(rng, seed) for seed in batch]
        thinned = [thin(bag, rng, seed) for bag, seed in zip(bags, batch, strict=True)]
        trees = [kind(**settings, random_state=rng) for _ in batch]
        with config_context(skip_parameter_validation=True, assume_finite=True):
            for tree, weights, seed in zip(trees, thinned, batch, strict=True):
                checkpoint()
                rng.seed(seed)
                tree.fit(X, y, sample_weight=weights, check_input=False)
                tree.random_state = seed
                if unit != 1:
                    tree.tree_.value[:] *= unit
        return use([(t, np.flatnonzero(bag == 0)) for t, bag in zip(trees, bags, strict=True)])

    return job.map(task, list(batched(seeds.tolist(), _TREES_A_TASK)))


def _bootstrap(
    data: TrainingSet, units: Array | None
) -> Callable[[np.random.RandomState, int], Array]:
    """A function that gives the weight of each row in one tree."""
    if units is None:
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        return lambda rng, seed: weights
    count, chances = int(units.max()) + 1, None
    if data.weights is not None:
        # Fully grown trees all but ignore weights, so rare classes are drawn more often instead.
        chances = np.bincount(units, data.weights) / np.bincount(units)
        chances /= chances.sum()

    def draw(rng: np.random.RandomState, seed: int) -> Array:
        rng.seed(seed)
        draws = np.bincount(rng.choice(count, count, p=chances), minlength=count)
        return draws[units].astype(np.float64)

    return draw


def _thinning(data: TrainingSet, job: Job) -> Callable[[Array, np.random.RandomState, int], Array]:
    """A function that undoes a cap on sampling in one tree's weights, by setting some to 0."""
    if not isinstance(data, CappedSet):
        return lambda bag, rng, seed: bag
    chances = job.without_progress().call(lambda: data.chances)

    def thin(bag: Array, rng: np.random.RandomState, seed: int) -> Array:
        rng.seed(seed + 1)  # the seed itself has chosen the bag
        kept = bag * (rng.random_sample(len(bag)) < chances)
        return kept if kept.any() else bag

    return thin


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
