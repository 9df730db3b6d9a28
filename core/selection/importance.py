"""How much a way of training relies on each feature."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..accuracy.metrics import ratio
from ..arrays import Array
from ..job import Job, checkpoint
from ..models.recipe import Recipe
from ..models.reduction import Reduction
from ..samples.dataset import Samples
from ..samples.folds import make_folds

_INNER_FOLDS = 3
_VALUES_AT_ONCE = 1 << 22


def importance(recipe: Recipe, samples: Samples, job: Job) -> Array:
    """A score for each of the recipe's columns, from these rows alone.

    It is the estimator's own measure if it has one, and else held-out permutation importance.
    """
    # Components mix the features, so the features are ranked without the reduction.
    recipe = replace(recipe, reduction=Reduction())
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
        lost += permutation_losses(pipeline.predict, test, recipe.columns, samples.X, rng)
    tested = np.bincount(samples.y[folds.scored], minlength=samples.n_classes)
    return np.nan_to_num(ratio(lost, tested[:, None])).mean(axis=0)


def permutation_losses(
    predict: Callable[[Array], Array],
    samples: Samples,
    columns: Array,
    donors: Array,
    rng: np.random.Generator,
) -> Array:
    """The right answers (classes, columns) lost when a column takes random `donors`' values."""
    X, y = samples.X, samples.y
    lost = np.zeros((samples.n_classes, len(columns)))
    right = (predict(X) == y).astype(np.float64)
    step = max(1, _VALUES_AT_ONCE // max(X.size, 1))
    for start in range(0, len(columns) if len(y) else 0, step):
        checkpoint()
        some = columns[start : start + step]
        mixed = np.tile(X, (len(some), 1, 1))
        for copy, column in zip(mixed, some, strict=True):
            copy[:, column] = rng.choice(donors[:, column], len(y), replace=False)
        answers = predict(mixed.reshape(-1, X.shape[1])).reshape(len(some), -1)
        for place, answer in enumerate(answers, start):
            lost[:, place] = np.bincount(y, right - (answer == y), samples.n_classes)
    return lost
