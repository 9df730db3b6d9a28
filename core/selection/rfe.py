"""Ranking features in each resample and scoring the top ones: RFE as in R's caret, and MDA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ..inspection.importance import importance
from ..models.forests import accuracy_drops
from ..models.recipe import Method, Recipe
from ..models.search import Scoreboard
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..samples.dataset import Samples
from .outcome import Curve, Outcome, Question, descending

_RANKING = {"trees": 200}
_SCORING = {"trees": 50}

Ranker = Callable[[Recipe, Samples, Job], Array]


def rfe(question: Question, job: Job) -> Outcome:
    """Rank by the classifier's own importance."""
    rankings = _rank(question, question.recipe, importance, job.part(0, 0.35))
    return _score(question, rankings, job.part(0.35, 1))


def mda(question: Question, job: Job) -> Outcome:
    """Rank by a forest's mean decrease in accuracy, whatever the classifier."""
    recipe, samples = question.recipe, question.samples
    forest = replace(Method().recipe(samples, recipe.seed), balance=recipe.balance)

    def drops(recipe: Recipe, samples: Samples, job: Job) -> Array:
        return accuracy_drops(recipe.prepare(samples)[1], recipe.params, job)

    rankings = recipe.shared.once(
        ("mda", *samples.features), lambda: _rank(question, forest, drops, job.part(0, 0.35))
    )
    return _score(question, rankings, job.part(0.35, 1))


def _resamples(question: Question) -> list[tuple[int, int]]:
    """Pairs of a fold and a repeat, starting with the folds of the first repeat."""
    folds = question.folds
    return [(fold, repeat) for repeat in range(len(folds.fold)) for fold in range(folds.count)]


def _rank(
    question: Question, recipe: Recipe, ranker: Ranker, job: Job
) -> list[tuple[Array, list[Array]]]:
    """For each resample, the importances on its training rows and the best columns at each size."""
    sizes, resamples = question.sizes, _resamples(question)

    def rank(index: int) -> tuple[Array, list[Array]]:
        training = question.samples.take(question.folds.split(*resamples[index])[0])
        own = recipe.capped(_RANKING).reseeded(index)
        scores = ranker(own, training, job)
        order, subsets = descending(scores), []
        for size in reversed(sizes):
            order = order[:size]
            subsets.append(order)
            if question.rerank and sizes[0] < size < len(scores):
                order = np.sort(order)[descending(ranker(own.using(order), training, job))]
        return scores, subsets[::-1]

    return list(job.map(rank, range(len(resamples))))


def _score(question: Question, rankings: Sequence[tuple[Array, list[Array]]], job: Job) -> Outcome:
    samples, folds, sizes = question.samples, question.folds, question.sizes
    resamples, (scores, subsets) = _resamples(question), zip(*rankings, strict=True)
    board = Scoreboard(len(sizes), samples, folds, question.recipe.balance)
    scorer = question.recipe.capped(_SCORING).unreduced()

    def score(task: tuple[int, int]) -> None:
        index, step = task
        rows, held = folds.split(*resamples[index])
        if len(held):
            pipeline = (
                scorer.reseeded(index).using(subsets[index][step]).fit(samples.take(rows), job)
            )
            board.record(step, resamples[index][1], held, pipeline.predict(samples.X[held]))

    def smallest_good(means: Array) -> int:
        return int(np.argmax(means >= means.max() * (1 - question.tolerance)))

    list(job.map(score, list(product(range(len(resamples)), range(len(sizes))))))
    best, by_fold = board.choose(smallest_good)
    mean = np.mean(scores, axis=0)
    order = descending(mean)
    if question.rerank:
        lasted = np.bincount(np.concatenate([part for subset in subsets for part in subset]))
        order = np.lexsort((-mean, -lasted))
    return Outcome(
        order=order,
        selected=order[: sizes[best]],
        by_fold=[subsets[fold][step] for fold, step in enumerate(by_fold)],
        importance=mean,
        importance_sd=np.std(scores, axis=0),
        kept_share=np.mean([np.isin(np.arange(len(mean)), own[best]) for own in subsets], axis=0),
        curve=Curve(np.array(sizes), board.means(), board.by_resample().std(axis=1), best),
    )
