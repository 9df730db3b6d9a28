"""How much a way of training relies on each feature."""

from __future__ import annotations

import numpy as np

from ..accuracy.metrics import ratio
from ..arrays import Array
from ..job import Job
from ..models.recipe import Recipe
from ..samples.dataset import Samples
from ..samples.folds import make_folds
from .permutation import permuted

_INNER_FOLDS = 3


def importance(recipe: Recipe, samples: Samples, job: Job) -> Array:
    """A score for each of the recipe's columns, from these rows alone.

    It is the estimator's own measure if it has one, and else held-out permutation importance.
    """
    recipe = recipe.unreduced()
    _, problem = recipe.prepare(samples)
    if problem.n_classes == 1:
        return np.zeros(len(recipe.columns))
    own = recipe.learner.importance and recipe.learner.importance(problem, recipe.params, job)
    if own is not None:
        return own
    folds, rng = make_folds(samples, _INNER_FOLDS, recipe.seed), np.random.default_rng(recipe.seed)
    lost = np.zeros((samples.n_classes, len(recipe.columns)))
    for rows, held in map(folds.split, range(folds.count)):
        pipeline, test = recipe.fit(samples.take(rows), job), samples.take(held)
        donors = rng.permuted(samples.X[:, recipe.columns], axis=0)[: len(test)]
        right = pipeline.predict(test.X) == test.y
        for place, answers in enumerate(permuted(pipeline.predict, test.X, recipe.columns, donors)):
            lost[:, place] += np.bincount(test.y, 1.0 * right - (answers == test.y), len(lost))
    tested = np.bincount(samples.y[folds.scored], minlength=samples.n_classes)
    return np.nan_to_num(ratio(lost, tested[:, None])).mean(axis=0)
