"""Ranking features in each resample and scoring the top ones: RFE as in R's caret, and MDA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ..inspection.importance import importance
from ..models.recipe import Method, Recipe
from ..models.search import HeldOutScores
from ..models.trees import accuracy_drops
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..samples.dataset import Samples
from .ranking import Curve, Ranking, SelectionTask, descending

_RANKING = {"trees": 200}
_SCORING = {"trees": 50}

Ranker = Callable[[Recipe, Samples, Job], Array]


def rfe(task: SelectionTask, job: Job) -> Ranking:
    """Rank by the classifier's own importance."""
    rankings = _rank(task, task.recipe, importance, job.part(0, 0.35))
    return _score(task, rankings, job.part(0.35, 1))


def mda(task: SelectionTask, job: Job) -> Ranking:
    """Rank by a forest's mean decrease in accuracy, whatever the classifier."""
    recipe, samples = task.recipe, task.samples
    forest = replace(Method().recipe(samples, recipe.seed), balance=recipe.balance)

    def drops(recipe: Recipe, samples: Samples, job: Job) -> Array:
        return accuracy_drops(recipe.prepare(samples)[1], recipe.params, job)

    rankings = recipe.cache.get_or_compute(
        ("mda", *samples.features), lambda: _rank(task, forest, drops, job.part(0, 0.35))
    )
    return _score(task, rankings, job.part(0.35, 1))


def _resamples(task: SelectionTask) -> list[tuple[int, int]]:
    """Pairs of a fold and a repeat, starting with the folds of the first repeat."""
    folds = task.folds
    return [(fold, repeat) for repeat in range(len(folds.fold)) for fold in range(folds.count)]


def _rank(
    task: SelectionTask, recipe: Recipe, ranker: Ranker, job: Job
) -> list[tuple[Array, list[Array]]]:
    """For each resample, the importances on its training rows and the best columns at each size."""
    sizes, resamples = task.sizes, _resamples(task)

    def rank(index: int) -> tuple[Array, list[Array]]:
        training = task.samples.take(task.folds.split(*resamples[index])[0])
        own = recipe.capped(_RANKING).reseeded(index)
        scores = ranker(own, training, job)
        order, subsets = descending(scores), []
        for size in reversed(sizes):
            order = order[:size]
            subsets.append(order)
            if task.rerank and sizes[0] < size < len(scores):
                order = np.sort(order)[descending(ranker(own.using(order), training, job))]
        return scores, subsets[::-1]

    return list(job.map(rank, range(len(resamples))))


def _score(task: SelectionTask, rankings: Sequence[tuple[Array, list[Array]]], job: Job) -> Ranking:
    samples, folds, sizes = task.samples, task.folds, task.sizes
    resamples, (scores, subsets) = _resamples(task), zip(*rankings, strict=True)
    held_out = HeldOutScores(len(sizes), samples, folds, task.recipe.balance)
    scorer = task.recipe.capped(_SCORING).unreduced()

    def score(item: tuple[int, int]) -> None:
        index, step = item
        rows, held = folds.split(*resamples[index])
        if len(held):
            pipeline = (
                scorer.reseeded(index).using(subsets[index][step]).fit(samples.take(rows), job)
            )
            held_out.record(step, resamples[index][1], held, pipeline.predict(samples.X[held]))

    def smallest_good(means: Array) -> int:
        return int(np.argmax(means >= means.max() * (1 - task.tolerance)))

    list(job.map(score, list(product(range(len(resamples)), range(len(sizes))))))
    best, by_fold = held_out.choose(smallest_good)
    mean = np.mean(scores, axis=0)
    order = descending(mean)
    if task.rerank:
        lasted = np.bincount(np.concatenate([part for subset in subsets for part in subset]))
        order = np.lexsort((-mean, -lasted))
    return Ranking(
        order=order,
        selected=order[: sizes[best]],
        by_fold=[subsets[fold][step] for fold, step in enumerate(by_fold)],
        importance=mean,
        importance_sd=np.std(scores, axis=0),
        kept_share=np.mean([np.isin(np.arange(len(mean)), own[best]) for own in subsets], axis=0),
        curve=Curve(np.array(sizes), held_out.means(), held_out.by_resample().std(axis=1), best),
    )
