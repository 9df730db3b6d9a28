"""Spectral indices as features."""

from collections.abc import Sequence
from typing import override

import numpy as np

from ..rasters.features import Feature
from ..rasters.grid import Window
from ..rasters.source import Plane, union
from ..scenes.spectral import Index


class IndexFeature(Feature):
    """An index of some bands, whose values times `scale` are reflectance. It is float64."""

    def __init__(self, name: str, index: Index, bands: Sequence[Feature], scale: float = 1) -> None:
        self.name, self.grid, self.inputs = name, bands[0].grid, tuple(bands)
        self.index, self.scale = index, scale

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        with np.errstate(invalid="ignore", over="ignore"):  # missing pixels hold any value
            bands = [np.multiply(plane.values, self.scale, dtype=np.float64) for plane in inputs]
        return Plane(self.index.compute(*bands), union([plane.missing for plane in inputs]))
