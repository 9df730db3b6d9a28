"""Feature importance from training rows alone: to rank features, and to weight distances."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..models.model import Model, apply_stages
from ..models.permutation import permute, score_drops
from ..models.recipe import Method, Preparation, Recipe
from ..models.reduction import Reduction
from ..models.training import bounded_iterations
from ..models.trees import accuracy_drops
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..samples.dataset import Samples
from ..samples.folds import make_folds
from ..samples.subsampling import search_subset

_FOLDS = 3
_PERMUTED_VALUES = 1 << 26
_LEAST_ROWS = 30


def importance(recipe: Recipe, samples: Samples, job: Job) -> Array:
    """A score for each of the recipe's columns, from these rows alone.

    It is the estimator's own measure if it has one, and else held-out permutation importance.
    """
    recipe = recipe.unreduced()
    _, data = recipe.prepare(samples)
    if data.n_classes == 1:
        return np.zeros(len(recipe.columns))
    own = recipe.learner.importance and recipe.learner.importance(data, recipe.params, job)
    if own is not None:
        return own
    folds, rng = make_folds(samples, _FOLDS, recipe.seed), np.random.default_rng(recipe.seed)
    lost = np.zeros((samples.n_classes, len(recipe.columns)))
    for rows, held in map(folds.split, range(folds.count)):
        donors = rng.permuted(samples.X[:, recipe.columns], axis=0)[: len(held)]
        lost += _fold_drops(recipe, samples.take(rows), samples.take(held), donors, _accuracy, job)
    tested = np.bincount(samples.y[folds.scored], minlength=samples.n_classes)
    return np.nan_to_num(ratio(lost, tested[:, None])).mean(axis=0)


def feature_weights(model: Model, samples: Samples, seed: int, job: Job) -> Array:
    """Permutation importance, scaled to at most 1, with 0 for features that do not help.

    A model fits its own rows too well to miss a feature there, so it is trained again, as its
    settings record, and scored on groups that it has not seen.
    """
    samples = samples.take(search_subset(samples, seed))
    if not (recipe := recorded_recipe(model, samples, seed)):
        job.warn("The model does not record how it was trained, so all features count the same.")
        return np.ones(len(model.features))
    is_forest = model.settings["estimator"] == "random_forest" and not recipe.reduction.steps
    with bounded_iterations():
        losses = (_out_of_bag if is_forest else _held_out)(recipe, samples, job)
    if not losses.max() > 0:
        job.warn("No single feature helps on held-out samples, so all of them count the same.")
        return np.ones(len(model.features))
    weights: Array = losses.clip(0) / losses.max()
    return weights


def recorded_recipe(model: Model, samples: Samples, seed: int) -> Recipe | None:
    """How to train the model again, capped as in a search; None if its settings do not say."""
    settings = model.settings
    try:
        method = Method(settings["estimator"], balance=bool(settings["balance"]))
        recipe = method.recipe(samples, seed).set(settings["hyperparameters"])
        recipe = replace(recipe, reduction=Reduction(**settings["reduction"]))
        return recipe.capped(recipe.learner.search_caps)
    except (KeyError, TypeError, LandlearnError):
        return None


def _out_of_bag(recipe: Recipe, samples: Samples, job: Job) -> Array:
    """Tree by tree, which also credits a feature that others could stand in for."""
    if not make_folds(samples, _FOLDS, recipe.seed).is_assessable:
        samples = replace(samples, groups=np.arange(len(samples)))
    return accuracy_drops(recipe.prepare(samples)[1], recipe.params, job)


def _held_out(recipe: Recipe, samples: Samples, job: Job) -> Array:
    """The rise in squared error of values or probabilities, which shows if no class changes too."""
    folds, width = make_folds(samples, _FOLDS, recipe.seed), len(recipe.columns)

    def losses(fold: int) -> Array:
        rng, (rows, held) = np.random.default_rng([recipe.seed, fold]), folds.split(fold)
        held = rng.permutation(held)[: max(_PERMUTED_VALUES // width**2, _LEAST_ROWS)]
        donors = samples.X[rng.permutation(len(samples))[: len(held)]][:, recipe.columns]
        train, test = samples.take(rows), samples.take(held)
        return _fold_drops(recipe, train, test, donors, _neg_squared_error, job).sum(axis=0)

    return sum(job.map(losses, range(folds.count)), np.zeros(width))


def _fold_drops(
    recipe: Recipe,
    train: Samples,
    test: Samples,
    donors: Array,
    score: Callable[[Preparation, Array, Array], Array],
    job: Job,
) -> Array:
    """Fit on `train`, and sum the score that permuting loses on `test`: (strata, columns)."""
    pipeline, X = recipe.fit(train, job), test.X[:, recipe.columns]
    if pipeline.fitted is None or not len(X):
        return np.zeros((test.target_type.n_strata, X.shape[1]))
    preparation = replace(pipeline.preparation, columns=np.arange(X.shape[1]))
    stages, scorers = [pipeline.fitted.stage], [partial(score, preparation)]

    def predict(rows: Array) -> Array:
        return apply_stages(stages, preparation.transform(rows).T)

    permuted = permute(predict, X, donors)
    return score_drops(predict(X), permuted, scorers, test.y, test.target_type, X.shape[1])[0]


def _accuracy(preparation: Preparation, outputs: Array, y: Array) -> Array:
    target_type = preparation.target_type
    return target_type.scores(preparation.decode(target_type.predictions(outputs)), y)


def _neg_squared_error(preparation: Preparation, outputs: Array, y: Array) -> Array:
    ideal = preparation.target_type.ideal_outputs(y)[preparation.classes]
    return -np.square(outputs[: len(ideal)].astype(np.float64) - ideal).sum(axis=0)
