"""Spectral indices as features."""

from collections.abc import Sequence
from typing import override

import numpy as np

from ..rasters.features import Feature
from ..rasters.grid import Window
from ..rasters.source import Plane, union
from ..scenes.spectral import Index, normalised_difference
from .windows import strips


class IndexFeature(Feature):
    """An index of some bands, whose reflectance is `value * scale + offset`."""

    def __init__(
        self, name: str, index: Index, bands: Sequence[Feature], scale: float = 1, offset: float = 0
    ) -> None:
        self.name, self.grid, self.inputs = name, bands[0].grid, tuple(bands)
        self.index, self.scale, self.offset = index, scale, offset

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        values = np.empty(window.shape)
        with np.errstate(invalid="ignore", over="ignore"):  # missing pixels hold any value
            for rows, _ in strips(window):
                bands = [plane.values[rows].astype(np.float64) for plane in inputs]
                if (self.scale, self.offset) != (1, 0):
                    bands = [band * self.scale + self.offset for band in bands]
                values[rows] = self.index.compute(*bands)
        return Plane(values, union([plane.missing for plane in inputs]))


class NormalisedDifference(IndexFeature):
    """(first - second) / (first + second) of any two features."""

    def __init__(
        self, name: str, first: Feature, second: Feature, scale: float = 1, offset: float = 0
    ) -> None:
        index = Index(name, (first.name, second.name), normalised_difference)
        super().__init__(name, index, (first, second), scale, offset)
