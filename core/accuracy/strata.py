"""The strata of a probability sample, and the ground that each of its points stands for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..rasters.census import HECTARE, MapCensus
from .metrics import ratio


@dataclass(frozen=True, eq=False)
class Strata:
    """`hectares` and `pixels` are by stratum.

    By point, `index` gives its stratum, `places` its pixel and `areas` that pixel's square metres,
    or None if pixels are alike.
    """

    names: list[str]
    hectares: Array
    pixels: Array
    index: Array
    places: Array
    areas: Array | None

    @classmethod
    def of(cls, census: MapCensus, index: Array, places: Array) -> Strata:
        """The classes of a map as strata."""
        ground = census.ground
        areas = None if ground.is_even else ground.at(*np.divmod(places, census.grid.width))
        return cls(census.legend().names, census.hectares, census.counts, index, places, areas)

    def merged(self) -> Strata:
        """One stratum of everything, as in a simple random sample."""
        totals = self.hectares.sum(keepdims=True), self.pixels.sum(keepdims=True)
        return Strata(["the whole map"], *totals, 0 * self.index, self.places, self.areas)

    @cached_property
    def sizes(self) -> Array:
        """The points in each stratum."""
        return np.bincount(self.index, minlength=len(self.names))

    @cached_property
    def fractions(self) -> Array:
        """The share of each stratum's pixels that have a point."""
        distinct = np.unique(self.places, return_index=True)[1]
        return np.minimum(np.bincount(self.index[distinct], None, len(self.names)) / self.pixels, 1)

    def likely_draw(self) -> str:
        """Whether the points lie as if drawn by `area` or by `pixel`, by their likelihood ratio.

        The more that the choice matters, the more surely the points tell.
        """
        return "area" if np.log(self._relative_areas()).sum() >= 0 else "pixel"

    def weights(self, drawn_by: str) -> Array:
        """Hectares a point: its pixel's area over its chance, scaled to its stratum's area."""
        claims = self._relative_areas()
        if drawn_by == "area":
            # Chances follow the areas, but level off as a small stratum runs out of pixels.
            claims = claims / (1 - (1 - self.fractions[self.index]) ** claims)
        scale = ratio(self.hectares, np.bincount(self.index, claims, len(self.names)))
        return claims * scale[self.index]

    def _relative_areas(self) -> Array:
        if self.areas is None:
            return np.ones(len(self.index))
        return self.areas / (HECTARE * self.hectares / self.pixels)[self.index]
