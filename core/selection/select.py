"""Selecting features, then validating and fitting a model on them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..errors import LandlearnError, listing, require_choice
from ..job import Job
from ..models.method import MethodLike, as_method
from ..models.model import Model
from ..models.results import Training
from ..models.search import Plan
from ..models.training import bounded_iterations, carry_out
from ..options import SELECTORS
from ..samples.dataset import SamplesLike, as_samples
from ..samples.folds import make_folds, search_subset
from ..samples.table import Table
from ..text import counted
from .outcome import Outcome, Question
from .rfe import rfe

_SELECT = {"rfe": rfe}
_MOST_REPEATS = 100
_RESAMPLED_ROWS = 2500


@dataclass(frozen=True, eq=False)
class Selection:
    """A selection made on `rows` samples, and the model trained on it."""

    selector: str
    outcome: Outcome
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
    """
    job, method = job or Job(), as_method(method)
    require_choice("METHOD", selector, SELECTORS)
    samples = as_samples(samples, job)
    if not samples.legend:
        raise LandlearnError("Features can be selected for classes, not for a continuous target.")
    recipe, subset = method.recipe(samples, seed), search_subset(samples, seed)
    if not 0 <= repeats <= _MOST_REPEATS:
        raise LandlearnError(f"REPEATS is {repeats}; use 0 to {_MOST_REPEATS}.")
    repeats = repeats or int(np.clip(-(-_RESAMPLED_ROWS // len(subset)), 2, 5))
    partition = make_folds(samples, folds, seed, repeats)
    if partition.count < 2:
        raise LandlearnError(f"'{samples.name}' has too few samples to select features. Add more.")
    if not (np.fmax.reduce(samples.X) > np.fmin.reduce(samples.X)).any():
        raise LandlearnError(
            f"No feature of '{samples.name}' informs the class: all are constant. Use other bands."
        )
    sizes = subset_sizes(sizes, len(samples.features))
    job.info(
        f"{selector.upper()} on {counted(len(subset), 'sample')}: {counted(repeats, 'repeat')} of "
        f"{partition.count} folds, at the sizes {listing(sizes, 40)}."
    )
    question = Question(
        samples.take(subset), partition.take(subset), recipe, sizes, tolerance, rerank
    )
    with bounded_iterations():
        outcome = _SELECT[selector](question, job.part(0, 0.7))
    kept = [samples.features[column] for column in outcome.selected]
    job.info(
        f"Kept {len(kept)} of {counted(len(samples.features), 'feature')}: {listing(kept, 100)}."
    )
    plan = Plan(recipe.using(outcome.selected), [recipe.using(own) for own in outcome.by_fold])
    training = carry_out(plan, method, samples, partition, job.part(0.7, 1))
    return Selection(selector, outcome, training, len(subset), partition.count, repeats)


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
                f"SIZES cannot be read at '{entry}'. List whole numbers from 1 up, or ranges, "
                "like 1-10, 15, 20."
            )
        if span:
            chosen |= set(range(int(span[1]), min(int(span[2] or span[1]), n_features) + 1))
    if not entries:
        doubling = (base << power for power in range(8) for base in (150, 200))
        chosen = {*range(1, 11), 15, 20, 25, *range(30, 101, 10), *doubling}
    return sorted({size for size in chosen if size < n_features} | {n_features})
