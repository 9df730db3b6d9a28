"""How much a finished model's way of training relies on each feature.

A model fits its own rows too well to miss a feature there, so it is trained again, as its settings
record, and judged on groups that it has not seen.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError
from ..job import Job
from ..models.forests import accuracy_drops
from ..models.method import Method
from ..models.model import Model, apply_stages
from ..models.recipe import Recipe
from ..models.reduction import Reduction
from ..models.training import bounded_iterations
from ..samples.dataset import Samples
from ..samples.folds import make_folds, search_subset
from ..selection.permutation import permuted

_FOLDS = 3
_PERMUTED_VALUES = 1 << 26
_LEAST_ROWS = 30


def feature_weights(model: Model, samples: Samples, seed: int, job: Job) -> Array:
    """Permutation importance, scaled to at most 1, with 0 for features that do not help."""
    samples = samples.take(search_subset(samples, seed))
    if not (recipe := _recipe(model, samples, seed)):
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


def _recipe(model: Model, samples: Samples, seed: int) -> Recipe | None:
    settings = model.settings
    try:
        method = Method(settings["estimator"], balance=bool(settings["balance"]))
        recipe = method.recipe(samples, seed).set(settings["hyperparameters"])
        recipe = replace(recipe, reduction=Reduction(**settings["reduction"]))
        return recipe.capped(recipe.learner.quick)
    except (KeyError, TypeError, LandlearnError):
        return None


def _out_of_bag(recipe: Recipe, samples: Samples, job: Job) -> Array:
    """Tree by tree, which also credits a feature that others could stand in for."""
    if not make_folds(samples, _FOLDS, recipe.seed).is_honest:
        samples = replace(samples, groups=np.arange(len(samples)))
    return accuracy_drops(recipe.prepare(samples)[1], recipe.params, job)


def _held_out(recipe: Recipe, samples: Samples, job: Job) -> Array:
    """The rise in squared error, of values or of probabilities: it shows where no answer flips."""
    folds, width = make_folds(samples, _FOLDS, recipe.seed), len(recipe.columns)

    def losses(fold: int) -> Array:
        rng, (rows, held) = np.random.default_rng([recipe.seed, fold]), folds.split(fold)
        pipeline = recipe.fit(samples.take(rows), job)
        preparation, fitted = pipeline.preparation, pipeline.fitted
        if fitted is None or not len(held):
            return np.zeros(width)
        held = rng.permutation(held)[: max(_PERMUTED_VALUES // width**2, _LEAST_ROWS)]
        X, y = samples.X[held], samples.y[held]
        truth = preparation.classes[:, None] == y if samples.legend else y[None]

        def apply(rows: Array) -> Array:
            return apply_stages([fitted.stage], preparation.transform(rows).T)

        def error(outputs: Array) -> float:
            return float(np.square(outputs[: len(truth)].astype(np.float64) - truth).sum())

        donors = samples.X[rng.permutation(len(samples))[: len(held)]]
        mixed = permuted(apply, X, recipe.columns, donors)
        return np.array([error(outputs) for outputs in mixed]) - error(apply(X))

    return sum(job.map(losses, range(folds.count)), np.zeros(width))
