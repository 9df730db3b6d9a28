"""Choosing among candidates by cross-validation, without biasing the accuracy reported."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array, ratio
from ..runtime.job import Job
from ..samples.dataset import Samples
from ..samples.folds import Folds
from ..samples.subsampling import search_subset, standing_for_all
from .learner import Grid, Params
from .recipe import Recipe
from .weights import balancing_weights


class Plan(NamedTuple):
    """The recipe of the model, and for each fold the one chosen without its rows."""

    final: Recipe
    by_fold: list[Recipe]

    @classmethod
    def fixed(cls, recipe: Recipe, folds: Folds) -> Plan:
        """A plan with nothing to choose."""
        return cls(recipe, [recipe] * folds.count)


class HeldOutScores:
    """The score of each candidate on each held-out row."""

    def __init__(self, candidates: int, samples: Samples, folds: Folds, balance: bool) -> None:
        self._samples, self._folds = samples, folds
        self._scores = np.zeros((candidates, *folds.fold.shape))
        weights = balancing_weights(samples.y, samples.weights) if balance else samples.weights
        self._weights = folds.scored * (1.0 if weights is None else weights)

    def record(self, candidate: int, repeat: int, rows: Array, predicted: Array) -> None:
        """Note a candidate's predictions for rows that it was not trained on."""
        self._scores[candidate, repeat, rows] = self._samples.target_type.scores(
            predicted, self._samples.y[rows]
        )

    def means(self, without_fold: int | None = None) -> Array:
        """Each candidate's mean score, perhaps leaving out the rows of one fold."""
        weights = self._weights * (self._folds.fold[0] != without_fold)
        totals = (self._scores.sum(axis=1, dtype=np.float64) * weights).sum(axis=1)
        means = np.nan_to_num(ratio(totals, weights.sum() * self._scores.shape[1]))
        # Rounding lets equal accuracies tie, whatever the order in which they were added.
        return means.round(12) if self._samples.target_type.is_classification else means

    def by_resample(self) -> Array:
        """Scores (candidates, resamples), for the folds that have rows to score."""
        scores = []
        for repeat, fold in product(range(self._scores.shape[1]), range(self._folds.count)):
            if len(rows := self._folds.split(fold, repeat)[1]):
                scores.append(np.average(self._scores[:, repeat, rows], 1, self._weights[rows]))
        return np.transpose(scores)

    def choose(self, rule: Callable[[Array], int]) -> tuple[int, list[int]]:
        """The candidate that `rule` picks from all rows, and for each fold from the others."""
        return rule(self.means()), [rule(self.means(fold)) for fold in range(self._folds.count)]


@dataclass(frozen=True, eq=False)
class Search:
    """A grid search on `rows` samples. `scores` has one axis for each setting of the grid.

    A score is an accuracy, or minus the mean squared error of a numeric target.
    """

    grid: Grid
    scores: Array
    best: Params
    rows: int


def tune(samples: Samples, folds: Folds, plan: Plan, grid: Grid, job: Job) -> tuple[Plan, Search]:
    """Score every point of the grid on a subset of the samples, and set the best in the plan."""
    subset = search_subset(samples, plan.final.seed, plan.final.learner.search_rows)
    samples, folds = standing_for_all(samples, subset), folds.take(subset)
    learner = plan.final.learner
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    job.info(f"Searching {len(points)} settings of {' and '.join(grid)} on {len(subset):,} rows.")
    for name, values in grid.items():
        job.info(f"Values of {name}: {'; '.join(map(_text, values))}.")
    splits = {fold: folds.split(fold) for fold in range(folds.count)}
    usable = [fold for fold, split in splits.items() if all(map(len, split))]

    def prepare(fold: int) -> tuple:
        preparation, data = plan.by_fold[fold].prepare(samples.take(splits[fold][0]))
        return preparation, data, preparation.transform(samples.X[splits[fold][1]])

    prepared = dict(zip(usable, job.part(0, 0.05).map(prepare, usable), strict=True))
    held_out = HeldOutScores(len(points), samples, folds, plan.final.balance)

    def score(task: tuple[int, list[int]]) -> None:
        fold, batch = task
        (preparation, data, X), held = prepared[fold], splits[fold][1]
        recipes = [plan.by_fold[fold].set(points[index]) for index in batch]
        recipes = [
            recipe.capped({k: v for k, v in learner.search_caps.items() if k not in grid})
            for recipe in recipes
        ]
        if learner.path and data.n_classes != 1:
            found = learner.path.predict(data, [recipe.params for recipe in recipes], X)
            predictions = list(preparation.decode(found))
        else:
            pipelines = (recipe.finish(preparation, data, job) for recipe in recipes)
            predictions = [pipeline.predict_prepared(X) for pipeline in pipelines]
        for index, predicted in zip(batch, predictions, strict=True):
            held_out.record(index, 0, held, predicted)

    batches = _batches(points, learner.path.key if learner.path else None)
    list(job.part(0.05, 1).map(score, list(product(usable, batches))))
    best, by_fold = held_out.choose(lambda means: int(means.argmax()))
    job.info(f"Best: {describe(points[best])}.")
    chosen = [recipe.set(points[i]) for recipe, i in zip(plan.by_fold, by_fold, strict=True)]
    scores = held_out.means().reshape([len(values) for values in grid.values()])
    return Plan(plan.final.set(points[best]), chosen), Search(
        grid, scores, points[best], len(subset)
    )


def describe(params: Params) -> str:
    """Settings in the form in which they are typed."""
    return "; ".join(f"{name}={_text(value)}" for name, value in params.items())


def _text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _batches(points: Sequence[Params], shared: str | None) -> list[list[int]]:
    """Indices of the points, grouped where they differ only in the `shared` setting."""
    batches: dict[tuple, list[int]] = {}
    for index, point in enumerate(points):
        batches.setdefault(tuple(v for k, v in point.items() if k != shared), []).append(index)
    return list(batches.values())
