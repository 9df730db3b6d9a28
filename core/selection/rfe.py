"""Recursive feature elimination, as in R's caret."""

from __future__ import annotations

from itertools import product

import numpy as np

from ..arrays import Array
from ..job import Job
from ..models.search import Scoreboard
from .importance import importance
from .outcome import Curve, Outcome, Question

_RANKING = {"trees": 200}
_SCORING = {"trees": 50}


def rfe(question: Question, job: Job) -> Outcome:
    """Rank features in each resample, and score the top ones on its held-out rows."""
    samples, folds, recipe, sizes = (
        question.samples,
        question.folds,
        question.recipe,
        question.sizes,
    )
    resamples = list(product(range(len(folds.fold)), range(folds.count)))
    board = Scoreboard(len(sizes), samples, folds, recipe.balance)

    def rank(resample: tuple[int, int]) -> tuple[Array, list[Array]]:
        repeat, fold = resample
        training = samples.take(folds.split(fold, repeat)[0])
        ranker = recipe.capped(_RANKING).reseeded(repeat * folds.count + fold)
        scores = importance(ranker, training, job)
        order, subsets = descending(scores), []
        for size in reversed(sizes):
            order = order[:size]
            subsets.append(order)
            if question.rerank and sizes[0] < size < len(scores):
                order = np.sort(order)[descending(importance(ranker.using(order), training, job))]
        return scores, subsets[::-1]

    scores, subsets = zip(*job.part(0, 0.35).map(rank, resamples), strict=True)

    def score(task: tuple[int, int]) -> None:
        index, step = task
        repeat, fold = resamples[index]
        rows, held = folds.split(fold, repeat)
        scorer = recipe.capped(_SCORING).reseeded(index).using(subsets[index][step])
        board.record(
            step, repeat, held, scorer.fit(samples.take(rows), job).predict(samples.X[held])
        )

    list(job.part(0.35, 1).map(score, list(product(range(len(resamples)), range(len(sizes))))))

    def smallest_good(means: Array) -> int:
        return int(np.argmax(means >= means.max() - abs(means.max()) * question.tolerance))

    best, by_fold = board.choose(smallest_good)
    mean = np.mean(scores, axis=0)
    kept = [np.isin(np.arange(len(mean)), subset[best]) for subset in subsets]
    order = descending(mean)
    if question.rerank:
        lasted = np.bincount(np.concatenate([part for subset in subsets for part in subset]))
        order = np.lexsort((-mean, -np.pad(lasted, (0, len(mean) - len(lasted)))))
    return Outcome(
        order=order,
        selected=order[: sizes[best]],
        by_fold=[subsets[fold][step] for fold, step in enumerate(by_fold)],
        importance=mean,
        importance_sd=np.std(scores, axis=0),
        kept_share=np.mean(kept, axis=0),
        curve=Curve(np.array(sizes), board.means(), board.by_resample().std(axis=1)),
    )


def descending(scores: Array) -> Array:
    """Indices from the highest score down; ties keep their order."""
    return np.argsort(-scores, kind="stable")
