"""Spectral indices."""

from collections.abc import Sequence
from typing import override

import numpy as np

from ..rasters.features import Feature
from ..rasters.grid import Window
from ..rasters.source import Plane, union


class NormalisedDifference(Feature):
    """(first - second) / (first + second), from -1 to 1, and 0 where their sum is."""

    def __init__(self, name: str, first: Feature, second: Feature) -> None:
        self.name, self.grid, self.inputs = name, first.grid, (first, second)

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        first, second = (plane.values for plane in inputs)
        with np.errstate(invalid="ignore", over="ignore"):  # missing pixels hold any value
            total = np.add(first, second, dtype=np.float64)
            index = np.subtract(first, second, dtype=np.float64)
            total[total == 0] = np.inf
            index /= total
        # Reflectances just under 0, as over water, would give indices of any size.
        return Plane(index.clip(-1, 1, out=index), union([plane.missing for plane in inputs]))
