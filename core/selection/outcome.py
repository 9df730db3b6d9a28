"""What every selection method is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..arrays import Array
from ..models.recipe import Recipe
from ..samples.dataset import Samples
from ..samples.folds import Folds


@dataclass(frozen=True, eq=False)
class Question:
    """Which of the samples' features should the recipe use? `sizes` rises."""

    samples: Samples
    folds: Folds
    recipe: Recipe
    sizes: list[int]
    tolerance: float
    rerank: bool


class Curve(NamedTuple):
    """The selection score at each size, and its standard deviation over resamples.

    These scores chose the size, so their peak overstates the accuracy.
    """

    sizes: Array
    scores: Array
    spread: Array


@dataclass(frozen=True, eq=False)
class Outcome:
    """`order` ranks all columns, best first, and `selected` holds those to keep.

    `by_fold` gives each fold the selection made without its rows. The importances and the share of
    resamples that kept a feature have one value a column.
    """

    order: Array
    selected: Array
    by_fold: list[Array]
    importance: Array
    importance_sd: Array
    kept_share: Array
    curve: Curve
