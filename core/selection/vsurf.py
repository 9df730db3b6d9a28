"""VSURF (Genuer, Poggi and Tuleau-Malot): threshold, interpret, predict."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor

from ..models.recipe import Method
from ..models.trees import accuracy_drops, group_oob_error
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..samples.dataset import Samples
from .ranking import Curve, Ranking, SelectionTask, Subset, descending

_FULL_EFFORT_VALUES = 30_000
_FULL_EFFORT_ROWS = 500
_EVERY_SIZE_UP_TO = 20
_MOST_SIZES = 32


class ForestCounts(NamedTuple):
    """How many forests, of how many trees, rank the features and score each subset."""

    ranking_forests: int
    ranking_trees: int
    scoring_forests: int
    scoring_trees: int


def vsurf(task: SelectionTask, job: Job) -> Ranking:
    """Choose on all the rows and, with fewer forests, on each fold's training rows.

    Five repeats on a small table are the published 20 forests of 500 trees and 10 of 100.
    """
    samples, repeats = task.samples, len(task.folds.fold)
    trees = int(np.clip(500 * _FULL_EFFORT_VALUES / samples.X.size, 50, 500))
    full = ForestCounts(
        4 * repeats, trees, max(2 * repeats, 3), 100 if len(samples) <= _FULL_EFFORT_ROWS else 40
    )
    light = full._replace(
        ranking_forests=4, scoring_forests=3, scoring_trees=full.scoring_trees // 2
    )
    final, *folds = task.parts()
    seed, step = task.recipe.seed, 0.6 / len(folds)
    subsets = [choose_by_forests(final, full, seed, job.part(0, 0.4))]
    for fold, part in enumerate(folds):
        share = job.part(0.4 + fold * step, 0.4 + (fold + 1) * step)
        subsets.append(choose_by_forests(part, light, seed, share))
    return Ranking.of(subsets)


def choose_by_forests(samples: Samples, counts: ForestCounts, seed: int, job: Job) -> Subset:
    """The features of the prediction step, and the accuracy curve of the interpretation step."""
    _, data = Method().recipe(samples, seed).prepare(samples)
    seeds = np.random.default_rng(seed).integers(2**31, size=max(counts[::2])).tolist()

    def rank(seed: int) -> Array:
        settings = _settings(counts.ranking_trees, max(data.X.shape[1] // 3, 1))
        return accuracy_drops(replace(data, seed=seed), settings, job)

    def error(item: tuple[list[int], int]) -> float:
        columns, seed = item
        settings = _settings(
            counts.scoring_trees, 0 if len(columns) <= len(samples) else len(columns) // 3
        )
        return group_oob_error(replace(data.with_features(columns), seed=seed), settings, job)

    def errors(subsets: list[list[int]], job: Job) -> Array:
        tasks = [(subset, seed) for subset in subsets for seed in seeds[: counts.scoring_forests]]
        return np.reshape(list(job.map(error, tasks)), (len(subsets), counts.scoring_forests))

    drops = np.array(list(job.part(0, 0.4).map(rank, seeds[: counts.ranking_forests])))
    importance = drops.mean(axis=0)
    order = descending(importance)
    noise = job.without_progress().call(lambda: noise_level(drops.std(axis=0, ddof=1)[order], seed))
    order = order[(importance[order] >= noise) & (importance[order] > 0)].tolist()
    if not order:
        none = np.zeros(0, np.int64)
        return Subset(none, importance, Curve(none, none, none, 0))
    sizes = _sizes(len(order))
    found = errors([order[:size] for size in sizes], job.part(0.4, 0.9))
    means, spread = found.mean(axis=1), found.std(axis=1, ddof=1)
    chosen = int(np.argmax(means <= means.min() + spread[means.argmin()]))
    kept = order[: sizes[chosen]]
    if chosen + 1 < len(sizes):
        jump, candidates = np.abs(np.diff(means[chosen:])).mean(), kept[1:]
        kept, least = kept[:1], means[0]
        for feature in candidates:
            if least - (new := errors([[*kept, feature]], job.without_progress()).mean()) > jump:
                kept, least = [*kept, feature], new
    return Subset(np.array(kept), importance, Curve(np.array(sizes), 1 - means, spread, chosen))


def noise_level(spread: Array, seed: int) -> float:
    """The least prediction of a pruned tree of the importances' standard deviation on rank."""
    ranks, unit = np.arange(len(spread))[:, None], spread.std()
    if len(spread) < 3 or not unit:
        return float(spread.min())
    alphas = DecisionTreeRegressor().cost_complexity_pruning_path(ranks, spread / unit).ccp_alphas
    search = GridSearchCV(
        DecisionTreeRegressor(),
        {"ccp_alpha": np.unique(alphas.clip(0))[:-20:-1]},
        scoring="neg_mean_squared_error",
        cv=KFold(min(10, len(spread)), shuffle=True, random_state=seed),
        n_jobs=1,
    )
    return float(search.fit(ranks, spread / unit).predict(ranks).min() * unit)


def _sizes(count: int) -> list[int]:
    """Every size, or the small ones and then ever fewer."""
    if count <= _MOST_SIZES:
        return list(range(1, count + 1))
    larger = np.geomspace(_EVERY_SIZE_UP_TO, count, _MOST_SIZES - _EVERY_SIZE_UP_TO + 1)
    return sorted({*range(1, _EVERY_SIZE_UP_TO), *larger.round().astype(int).tolist()})


def _settings(trees: int, mtry: int) -> dict[str, int]:
    return {"trees": trees, "mtry": mtry, "min_leaf": 1, "max_depth": 0}
