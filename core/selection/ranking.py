"""The input and the result that all methods of feature selection share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..models.recipe import Recipe
from ..runtime.arrays import Array
from ..samples.dataset import Samples
from ..samples.folds import Folds


@dataclass(frozen=True, eq=False)
class SelectionTask:
    """The samples, folds and recipe to select features for, and the rising `sizes` to try."""

    samples: Samples
    folds: Folds
    recipe: Recipe
    sizes: list[int]
    tolerance: float
    rerank: bool

    def parts(self) -> list[Samples]:
        """All the rows, then each fold's training rows."""
        rows = (self.folds.split(fold)[0] for fold in range(self.folds.count))
        return [self.samples, *map(self.samples.take, rows)]


class Curve(NamedTuple):
    """The selection score at each size, its standard deviation, and the index of the chosen one.

    These scores chose the size, so their peak overstates the accuracy.
    """

    sizes: Array
    scores: Array
    spread: Array
    chosen: int


class Subset(NamedTuple):
    """The features that CFS or VSURF selects on one set of rows."""

    selected: Array
    importance: Array
    curve: Curve


@dataclass(frozen=True, eq=False)
class Ranking:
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

    @classmethod
    def of(cls, subsets: Sequence[Subset]) -> Ranking:
        """From the subset found on each of `Question.parts`. Selected features rank first."""
        final, *folds = subsets
        columns = np.arange(len(final.importance))
        order = np.lexsort((-final.importance, ~np.isin(columns, final.selected)))
        return cls(
            order=order,
            selected=order[: len(final.selected)],
            # A fold that finds nothing still has to be predicted, or the accuracy would be biased.
            by_fold=[
                c.selected if len(c.selected) else descending(c.importance)[:1] for c in folds
            ],
            importance=final.importance,
            importance_sd=np.std([subset.importance for subset in folds], axis=0),
            kept_share=np.mean([np.isin(columns, subset.selected) for subset in folds], axis=0),
            curve=final.curve,
        )


def descending(scores: Array) -> Array:
    """Indices from the highest score down; ties keep their order."""
    return np.argsort(-scores, kind="stable")
