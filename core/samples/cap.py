"""Drawing at most so many labelled pixels of each class, and the weights that undo that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..rasters.counts import PixelCounts
from ..rasters.drawing import draw_pixels, equal_quotas
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import WEIGHT
from ..runtime.job import Job
from ..runtime.text import counted
from .table import Table, require_table_size

_LEAST_WEIGHT, _MOST_WEIGHT = 1e-3, 1e12
WEIGHT_RANGE = f"from {_LEAST_WEIGHT:g} to {_MOST_WEIGHT:g}"


class Drawn(NamedTuple):
    """Pixels, the code that each was counted under, and its weight: None if all were taken."""

    pixels: Array
    owners: Array
    weights: Array | None


@dataclass(frozen=True)
class Cap:
    """`max_per_class` is 0 for none. `n_features` is the width of the table to come."""

    max_per_class: int
    seed: int
    n_features: int

    def draw(self, counts: PixelCounts, owner_classes: Array, capped: bool, job: Job) -> Drawn:
        """`owner_classes` has the class of each counted code, or -1 to leave it out."""
        quotas = np.where(owner_classes >= 0, counts.counts, 0)
        available = int(quotas.sum())
        if capped and self.max_per_class > 0:
            rng = np.random.default_rng(self.seed)
            for index in np.unique(owner_classes[owner_classes >= 0]):
                own = owner_classes == index
                quotas[own] = equal_quotas(quotas[own], self.max_per_class, rng)
        drawn = int(quotas.sum())
        require_table_size(drawn, self.n_features, "Sampling would give", "Lower `max_per_class`.")
        pixels, owners = draw_pixels(counts, quotas, self.seed, job)
        if drawn == available:
            return Drawn(pixels, owners, None)
        job.info(
            f"`max_per_class` keeps {drawn:,} of the {available:,} labelled pixels. The field "
            f"'{WEIGHT}' gives the pixels that each stands for, so classes keep their shares."
        )
        weights = _pixels_per_row(counts.counts, quotas, owner_classes)
        return Drawn(pixels, owners, weights[counts.codes.searchsorted(owners)])


def _pixels_per_row(counts: Array, quotas: Array, classes: Array) -> Array:
    """For each code, the pixels that one of its rows stands for. A class's add up to its pixels.

    Where a class has more features than rows, those that were drawn stand for the others too.
    """
    index = classes + 1
    whole, drawn = np.bincount(index, counts), np.bincount(index, counts * (quotas > 0))
    return counts / quotas.clip(1) * (whole / drawn.clip(1))[index]


def is_out_of_range(weights: Array) -> Array:
    """Which numbers cannot be sampling weights. NaN is not among them."""
    return (weights < _LEAST_WEIGHT) | (weights > _MOST_WEIGHT)


def read_weights(table: Table, rows: Array, job: Job) -> Array | None:
    """The sampling weights of these rows; None if the table has none, or all are 1.

    An empty cell counts as 1: merging in a table that no cap has cut leaves such cells.
    """
    if not (found := table.find(WEIGHT)):
        return None
    weights = table.stored_numbers(found)[rows]
    if len(wrong := np.flatnonzero(is_out_of_range(weights))):
        raise LandlearnError(
            f"The field '{found}' of '{table.name}' is {weights[wrong[0]]:g} in "
            f"{table.row_name(rows[wrong[0]])}. It is the number of pixels that a sample stands "
            f"for, {WEIGHT_RANGE}. Correct it, delete the row, or "
            "delete the field to count all samples the same."
        )
    if (is_empty := np.isnan(weights)).any():
        job.warn(
            f"'{found}' is empty in {counted(int(is_empty.sum()), 'sample')} of '{table.name}'. "
            "Each counts as one pixel."
        )
        weights = np.where(is_empty, 1.0, weights)
    return None if (weights == 1).all() else weights
