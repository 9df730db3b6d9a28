"""What a model says when one feature at a time takes other rows' values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..models.forests import accuracy_drops
from ..models.model import Model, apply_stages
from ..models.predictors.forest import ForestVotes
from ..models.predictors.trees import LEAF
from ..models.recipe import Method, Recipe
from ..models.reduction import Reduction
from ..models.training import bounded_iterations
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError
from ..runtime.job import Job, checkpoint
from ..samples.dataset import Samples
from ..samples.folds import make_folds
from ..samples.subsampling import search_subset

_VALUES_AT_ONCE = 1 << 22
_PAIRS_AT_ONCE = 1 << 15
_INNER_FOLDS = 3
_WEIGHT_FOLDS = 3
_PERMUTED_VALUES = 1 << 26
_LEAST_ROWS = 30


def permuted(
    apply: Callable[[Array], Array], X: Array, columns: Array, donors: Array
) -> Iterator[Array]:
    """For each column in turn, `apply` of (rows, features) with that one of `donors` in its place.

    `apply` has the rows on the last axis of its result.
    """
    step = max(1, _VALUES_AT_ONCE // max(X.size, 1))
    for start in range(0, len(columns) if len(X) else 0, step):
        checkpoint()
        places = range(start, min(start + step, len(columns)))
        mixed = np.tile(X, (len(places), 1, 1))
        for copy, place in zip(mixed, places, strict=True):
            copy[:, columns[place]] = donors[:, place]
        yield from np.split(apply(mixed.reshape(-1, X.shape[1])), len(places), axis=-1)


def permuted_votes(forest: ForestVotes, X: Array, donors: Array) -> Array:
    """The same for every feature of a forest, as shares (features, classes, rows).

    A tree's vote changes only where the row's own path meets a split that the donor's value passes
    the other way. So each path is walked once, and only such detours are followed.
    """
    rows, n_features = X.shape
    walker, size = _Walker(forest, X, donors), forest.n_classes * rows
    base, changes = np.zeros(size, np.int32), np.zeros(n_features * size, np.int32)
    step, one = max(1, _PAIRS_AT_ONCE // rows), np.int32(1)
    for start in range(0, len(forest.roots), step):
        checkpoint()
        nodes = np.repeat(forest.roots[start : start + step].astype(np.intp), rows)
        row = np.arange(len(nodes)) % rows
        paths, swapped, ends = walker.descend(nodes, row)
        walker.follow(ends, row[paths], swapped)
        votes = forest.label[nodes].astype(np.intp) * rows + row
        np.add.at(base, votes, one)
        np.subtract.at(changes, swapped * size + votes[paths], one)
        np.add.at(changes, swapped * size + forest.label[ends] * np.intp(rows) + row[paths], one)
    totals = (changes.reshape(n_features, size) + base).astype(np.float32)
    return totals.reshape(n_features, forest.n_classes, rows) / np.float32(len(forest.roots))


class _Walker:
    """Moves many paths down a forest a level at a time, updating their nodes in place."""

    def __init__(self, forest: ForestVotes, X: Array, donors: Array) -> None:
        self._feature, self._threshold = forest.feature, forest.threshold
        self._children = np.column_stack([forest.left, forest.right]).ravel()
        self._values, self._donors, self._width = np.append(X, donors), X.size, X.shape[1]

    def descend(self, nodes: Array, row: Array) -> Array:
        """Take the rows to their leaves. Gives the detours: each one's path, feature and node."""
        detours, has_left = [np.zeros((3, 0), np.intp)], np.zeros(len(nodes) * self._width, bool)
        paths, first = np.flatnonzero(self._feature[nodes] != LEAF), row * self._width
        while len(paths):
            here = nodes[paths]
            asked, threshold = self._feature[here], self._threshold[here]
            cell = first[paths] + asked
            is_right = self._values[cell] > threshold
            turning = np.flatnonzero(is_right != (self._values[self._donors :][cell] > threshold))
            # Only the first turn for a feature counts: after it, the path is another.
            keys = paths[turning] * self._width + asked[turning]
            turning = turning[~has_left[keys]]
            has_left[keys] = True
            aside = self._children[2 * here[turning] + ~is_right[turning]]
            detours.append(np.stack([paths[turning], asked[turning], aside]))
            paths = self._step(nodes, paths, here, is_right)
        return np.hstack(detours)

    def follow(self, nodes: Array, row: Array, swapped: Array) -> None:
        """Take the detours to their leaves, with the donor's value for the `swapped` feature."""
        paths, first = np.flatnonzero(self._feature[nodes] != LEAF), row * self._width
        while len(paths):
            here = nodes[paths]
            asked = self._feature[here]
            values = self._values[first[paths] + asked + self._donors * (asked == swapped[paths])]
            paths = self._step(nodes, paths, here, values > self._threshold[here])

    def _step(self, nodes: Array, paths: Array, here: Array, is_right: Array) -> Array:
        nodes[paths] = below = self._children[2 * here + is_right]
        return paths[self._feature[below] != LEAF]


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


def feature_weights(model: Model, samples: Samples, seed: int, job: Job) -> Array:
    """Permutation importance, scaled to at most 1, with 0 for features that do not help.

    A model fits its own rows too well to miss a feature there, so it is trained again, as its
    settings record, and judged on groups that it has not seen.
    """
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
    if not make_folds(samples, _WEIGHT_FOLDS, recipe.seed).is_honest:
        samples = replace(samples, groups=np.arange(len(samples)))
    return accuracy_drops(recipe.prepare(samples)[1], recipe.params, job)


def _held_out(recipe: Recipe, samples: Samples, job: Job) -> Array:
    """The rise in squared error, of values or of probabilities: it shows where no answer flips."""
    folds, width = make_folds(samples, _WEIGHT_FOLDS, recipe.seed), len(recipe.columns)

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
