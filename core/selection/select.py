"""Selecting features, then validating and fitting a model on them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..models.model import Model
from ..models.recipe import MethodLike, Recipe, as_method
from ..models.results import Training
from ..models.search import Plan
from ..models.training import bounded_iterations, fit_plan
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.job import Job
from ..runtime.limits import SEARCH_ROWS
from ..runtime.options import SELECTORS
from ..runtime.text import counted
from ..samples.dataset import Samples, SamplesLike, as_samples
from ..samples.folds import make_folds
from ..samples.subsampling import search_subset, standing_for_all
from ..samples.table import Table
from .cfs import cfs
from .ranking import Ranking, SelectionTask
from .rfe import mda, rfe
from .vsurf import vsurf

_MOST_REPEATS = 100
_RESAMPLED_ROWS = 2500


class _Selector(NamedTuple):
    """A method, the rows that it looks at, and whether its result depends on the classifier."""

    run: Callable[[SelectionTask, Job], Ranking]
    rows: int
    is_wrapper: bool


_SELECTORS = {
    "rfe": _Selector(rfe, SEARCH_ROWS, is_wrapper=True),
    "mda": _Selector(mda, SEARCH_ROWS, is_wrapper=True),
    "cfs": _Selector(cfs, 10 * SEARCH_ROWS, is_wrapper=False),
    "vsurf": _Selector(vsurf, SEARCH_ROWS // 2, is_wrapper=False),
}


class NothingSelected(LandlearnError):
    """A selection kept no feature."""

    def __init__(self, table: str, selector: str) -> None:
        super().__init__(
            f"No feature of '{table}' informs the class, according to {selector}. Check the "
            "labels, or add samples or other bands."
        )


class SelectionSettings(NamedTuple):
    """The options of `select_features` of the same names, for `compare_classifiers`.

    >>> core.SelectionSettings(sizes="1-5, 10", tolerance=0.01).repeats
    0
    """

    sizes: str | Iterable[int] | None = None
    repeats: int = 0
    tolerance: float = 0.0
    rerank: bool = False


class Selected(NamedTuple):
    """A task, the ranking that is its outcome, and the plan of training that follows."""

    task: SelectionTask
    outcome: Ranking
    plan: Plan


@dataclass(frozen=True, eq=False)
class Selection:
    """A selection made on `rows` samples, and the model trained on it.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> ranking = core.select_features(table, "cfs", "naive_bayes").ranking()
    >>> list(ranking.columns)
    ['rank', 'feature', 'importance', 'sd', 'kept_share', 'selected']
    """

    selector: str
    outcome: Ranking
    training: Training
    rows: int
    folds: int
    repeats: int

    @property
    def model(self) -> Model:
        return self.training.model

    @property
    def selected(self) -> list[str]:
        """The names of the features kept, most important first."""
        return [self.training.samples.features[column] for column in self.outcome.selected]

    def ranking(self) -> Table:
        """A row a feature, most important first."""
        outcome, order = self.outcome, self.outcome.order
        columns = {
            "rank": np.arange(1, len(order) + 1),
            "feature": np.array(self.training.samples.features, object)[order],
            "importance": outcome.importance[order],
            "sd": outcome.importance_sd[order],
            "kept_share": outcome.kept_share[order],
            "selected": np.isin(order, outcome.selected).astype(np.int64),
        }
        return Table("ranking", columns)


def select_features(
    samples: SamplesLike,
    selector: str = "rfe",
    method: MethodLike = "random_forest",
    *,
    sizes: str | Iterable[int] | None = None,
    repeats: int = 0,
    tolerance: float = 0.0,
    rerank: bool = False,
    folds: int = 5,
    seed: int = 0,
    job: Job | None = None,
) -> Selection:
    """Choose features for `method`, and train it on them.

    `tolerance` takes the smallest size whose score is within that fraction of the best. `rerank`
    ranks again after each cut. `repeats=0` means 5 on small tables and fewer on large ones.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> selection = core.select_features(table, "rfe", "naive_bayes", sizes="3, 5", repeats=1)
    >>> set(selection.selected) == set(selection.model.features)
    True
    """
    job, method = job or Job(), as_method(method)
    samples = as_samples(samples, job)
    settings = SelectionSettings(sizes, repeats, tolerance, rerank)
    recipe = method.recipe(samples, seed)
    task, outcome, plan = select_with(selector, recipe, samples, settings, folds, job.part(0, 0.7))
    training = fit_plan(plan, method, samples, make_folds(samples, folds, seed), job.part(0.7, 1))
    counts = len(task.samples), task.folds.count, len(task.folds.fold)
    return Selection(selector, outcome, training, *counts)


def select_with(
    selector: str,
    recipe: Recipe,
    samples: Samples,
    settings: SelectionSettings,
    folds: int,
    job: Job,
) -> Selected:
    """Run one method. The first repeat of its folds is what `make_folds` gives for the seed."""
    require_choice("selector", selector, SELECTORS)
    if not samples.target_type.is_classification:
        raise LandlearnError("Features can be selected for classes, not for a numeric target.")
    if not 0 <= settings.repeats <= _MOST_REPEATS:
        raise LandlearnError(f"`repeats` is {settings.repeats}; use 0 to {_MOST_REPEATS}.")
    run, most_rows, is_wrapper = _SELECTORS[selector]
    subset = search_subset(samples, recipe.seed, most_rows)
    repeats = settings.repeats or int(np.clip(-(-_RESAMPLED_ROWS // len(subset)), 2, 5))
    partition = make_folds(samples, folds, recipe.seed, repeats)
    if partition.count < 2:
        raise LandlearnError(f"'{samples.name}' has too few samples to select features. Add more.")
    if not (np.fmax.reduce(samples.X) > np.fmin.reduce(samples.X)).any():
        raise NothingSelected(samples.name, selector.upper())
    sizes = subset_sizes(settings.sizes, len(samples.features))
    job.info(f"{selector.upper()} on {counted(len(subset), 'sample')}.")
    if is_wrapper:
        job.info(
            f"{counted(repeats, 'repeat')} of {partition.count} folds, at the sizes "
            f"{listing(sizes, 40)}."
        )
    task = SelectionTask(
        standing_for_all(samples, subset),
        partition.take(subset),
        recipe,
        sizes,
        settings.tolerance,
        settings.rerank,
    )
    key = selector, recipe.learner.title * is_wrapper, *samples.features
    with bounded_iterations():
        outcome = recipe.cache.get_or_compute(key, lambda: run(task, job))
    if not (kept := [samples.features[column] for column in outcome.selected]):
        raise NothingSelected(samples.name, selector.upper())
    job.info(
        f"Kept {len(kept)} of {counted(len(samples.features), 'feature')}: {listing(kept, 100)}."
    )
    plan = Plan(recipe.using(outcome.selected), [recipe.using(own) for own in outcome.by_fold])
    return Selected(task, outcome, plan)


def subset_sizes(sizes: str | Iterable[int] | None, n_features: int) -> list[int]:
    """The sizes to try, rising, from a list or from text such as `1-10, 15, 20`.

    All the features are always tried too, so that no selection loses to making none.
    """
    entries = (
        re.findall(r"[^,;\s]+", re.sub(r"\s*([-:])\s*", r"\1", sizes))
        if isinstance(sizes, str)
        else list(map(str, () if sizes is None else sizes))
    )
    chosen = set()
    for entry in entries:
        span = re.fullmatch(r"0*([1-9]\d{0,8})(?:[-:](\d{1,9}))?", entry)
        if entry.lower() != "all" and not (span and int(span[1]) <= int(span[2] or span[1])):
            raise LandlearnError(
                f"`sizes` cannot be read at '{entry}'. List whole numbers from 1 up, or ranges, "
                "like 1-10, 15, 20."
            )
        if span:
            chosen |= set(range(int(span[1]), min(int(span[2] or span[1]), n_features) + 1))
    if not entries:
        doubling = (base << power for power in range(8) for base in (150, 200))
        chosen = {*range(1, 11), 15, 20, 25, *range(30, 101, 10), *doubling}
    return sorted({size for size in chosen if size < n_features} | {n_features})
