"""Any features on a grid that is not their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast, override

from .features import Feature, SharedFeature, read_features, sources
from .grid import Grid, Window
from .resampling import Resampler
from .source import Plane, Source


class _AsRaster:
    """As much of a `Source` as a `Resampler` needs. Bands are indices into `features`."""

    def __init__(self, features: Sequence[Feature], name: str) -> None:
        self.features, self.name, self.grid = features, name, features[0].grid

    def read(self, window: Window, numbers: Sequence[int]) -> list[Plane]:
        return read_features([self.features[number] for number in numbers], window)


class _Regridded(SharedFeature):
    def __init__(self, feature: Feature, resampler: Resampler, index: int) -> None:
        self.name, self.grid, self._feature = feature.name, resampler.grid, feature
        self.reader, self.key = resampler, index

    @property
    @override
    def sources(self) -> Sequence[Source]:
        return sources([self._feature])


def regridded(features: Sequence[Feature], grid: Grid, name: str) -> list[Feature]:
    """Measurements of one grid on another, as a `Resampler` reads a raster called `name`."""
    if features[0].grid == grid:
        return list(features)
    resampler = Resampler(cast(Source, _AsRaster(features, name)), grid)
    return [_Regridded(feature, resampler, index) for index, feature in enumerate(features)]
