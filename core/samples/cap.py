"""Drawing at most so many labelled pixels of each class, and the weights that undo that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..rasters.counts import PixelCounts
from ..rasters.drawing import draw_pixels, equal_quotas
from ..runtime.arrays import Array
from ..runtime.fields import WEIGHT
from ..runtime.job import Job
from .table import Table, require_table_size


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
        if drawn < available:
            job.info(f"`max_per_class` keeps {drawn:,} of the {available:,} labelled pixels.")
        return Drawn(*draw_pixels(counts, quotas, self.seed, job), None)


def read_weights(table: Table, rows: Array, job: Job) -> Array | None:
    """The sampling weights of these rows; None if the table has none."""
    return table.numbers(found)[rows] if (found := table.find(WEIGHT)) else None
