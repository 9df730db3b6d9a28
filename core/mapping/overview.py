"""A small picture of a map and its imagery, and its areas, gathered while the map is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..features.roles import BandFinder
from ..models.model import Model
from ..models.predictors.linear import Standardise
from ..rasters.features import Feature
from ..rasters.grid import Grid, Window
from ..rasters.ground import GroundAreas
from ..rasters.legend import Legend
from ..rasters.pixelwise import Computed
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.spatial import reference
from ..samples.targets import most_probable
from .measuring import principal_axes

MOST_PIXELS_A_SIDE = 800
_MOST_VALUES = 1 << 23
_COLOURS = {
    "true colour": [("red", "green", "blue")],
    "false colour": [("nir", "red", "green"), ("swir16", "nir", "red"), ("nir", "red", "blue")],
}


@dataclass(frozen=True, eq=False)
class Overview:
    """Every `step`-th pixel of a map on `grid`, as (rows, columns), and counts of all its pixels.

    `classes` holds places in the `legend`, and -1 where nothing was mapped. `margin` is the lead of
    the best class over the second. `imagery` is (3, rows, columns) for red, green and blue, not yet
    stretched; `imagery_kind` is 'true colour', 'false colour', 'principal components' or 'grey',
    and `imagery_bands` names the three. Pictures of numbers are NaN where nothing was mapped.

    `pixels` and `hectares` follow the legend. Hectares are on the ellipsoid, and None if the grid
    has no place on it. A regressor has an empty legend and no margin, but `values` and perhaps
    their `spread`.
    """

    grid: Grid
    step: int
    legend: Legend
    classes: Array
    margin: Array | None
    imagery: Array
    imagery_kind: str
    imagery_bands: Sequence[str]
    pixels: Array
    hectares: Array | None
    is_smoothed: bool
    values: Array | None = None
    spread: Array | None = None


class _Part(NamedTuple):
    """A block's share: places in the flattened picture, (bands, places), and sums by class."""

    places: Array
    outputs: Array
    imagery: Array
    pixels: Array
    square_metres: Array


class OverviewBuilder:
    """Takes a `part` of each block, on any thread or worker, and joins them."""

    def __init__(self, model: Model, features: Sequence[Feature], area: Window) -> None:
        self._grid, self._area, self._legend = features[0].grid, area, model.legend
        self._is_classifier, self._n_outputs = model.is_classifier, model.n_outputs
        self._step = -(-max(area.shape) // MOST_PIXELS_A_SIDE)
        self._shape = -(-area.height // self._step), -(-area.width // self._step)
        self._kind, self._shown = _shown(model, features, self._shape[0] * self._shape[1])
        self._names = [model.features[index] for index in self._shown]
        self._ground = _ground(self._grid) if model.is_classifier else None

    def part(self, block: Computed, classes: Array | None = None) -> _Part:
        """What the overview needs of a block that has mapped pixels.

        Outputs other than probabilities need `classes`, as places in the legend, and get no margin.
        """
        window, kept = block.window.relative_to(self._area), block.kept
        offsets = np.arange(window.size) if kept is None else np.flatnonzero(kept)
        rows = np.arange(-window.row % self._step, window.height, self._step)
        columns = np.arange(-window.column % self._step, window.width, self._step)
        thinned = (rows[:, None] * window.width + columns).ravel()
        thinned = thinned if kept is None else thinned[kept[thinned]]
        at = np.searchsorted(offsets, thinned)
        down, across = (each // self._step for each in window.positions(thinned))
        with np.errstate(over="ignore"):
            imagery = np.array([block.feature(index)[at] for index in self._shown], np.float32)
        outputs, count = block.outputs[:, at], len(self._legend.classes)
        pixels: Array = np.zeros(count)
        square_metres: Array = np.zeros(count)
        if self._is_classifier:
            margin = np.full(len(at), np.nan)
            if classes is None:
                classes, ranked = most_probable(block.outputs), np.sort(outputs, axis=0)
                margin = ranked[-1] - (ranked[-2] if count > 1 else 0)
            pixels = np.bincount(classes, minlength=count)
            if self._ground:
                areas = self._ground.inside(block.window, offsets)
                square_metres = np.bincount(classes, areas, count)
            outputs = np.array([classes[at], margin], np.float32)
        return _Part(down * self._shape[1] + across, outputs, imagery, pixels, square_metres)

    def join(self, parts: Sequence[_Part], is_smoothed: bool) -> Overview:
        """The overview of all the blocks."""
        outputs = np.full((2, *self._shape), np.nan, np.float32)
        imagery = np.full((len(self._shown), *self._shape), np.nan, np.float32)
        pixels, square_metres = np.zeros((2, len(self._legend.classes)))
        for part in parts:
            outputs.reshape(2, -1)[: len(part.outputs), part.places] = part.outputs
            imagery.reshape(len(imagery), -1)[:, part.places] = part.imagery
            pixels += part.pixels
            square_metres += part.square_metres
        names, is_classifier = self._names, self._is_classifier
        if self._kind == "principal components":
            imagery, names = _components(imagery), ["PC1", "PC2", "PC3"]
        classes = np.nan_to_num(outputs[0], nan=-1) if is_classifier else np.full(self._shape, -1)
        return Overview(
            grid=self._grid.crop(self._area),
            step=self._step,
            legend=self._legend,
            classes=classes.astype(np.int16),
            margin=outputs[1] if is_classifier else None,
            imagery=imagery,
            imagery_kind=self._kind,
            imagery_bands=names,
            pixels=pixels.astype(np.int64),
            hectares=square_metres / 10_000 if self._ground else None,
            is_smoothed=is_smoothed,
            values=None if is_classifier else outputs[0],
            spread=outputs[1] if not is_classifier and self._n_outputs > 1 else None,
        )


def _shown(model: Model, features: Sequence[Feature], size: int) -> tuple[str, list[int]]:
    """The kind of picture, and the features that it is made from."""
    finder = BandFinder(features, (), "")
    for kind, choices in _COLOURS.items():
        for roles in choices:
            if all(found := [finder.with_role(role) for role in roles]):
                return kind, [features.index(bands[0]) for bands in found]
    measured = [n for n, name in enumerate(model.features) if name not in model.categories] or [0]
    if len(measured) < 3:
        return "grey", measured[:1] * 3
    return "principal components", measured[:: -(-len(measured) * size // _MOST_VALUES)]


def _ground(grid: Grid) -> GroundAreas | None:
    if not grid.crs or reference(grid.crs).IsLocal():
        return None
    try:
        return GroundAreas(grid, "")
    except LandlearnError:  # a map needs no areas, so a wrong CRS must not stop it
        return None


def _components(bands: Array) -> Array:
    """The first three principal components of (bands, rows, columns); 0 for any that is lacking."""
    valid = np.isfinite(bands).all(axis=0)
    components = np.full((3, *valid.shape), np.nan, np.float32)
    if valid.any():
        values = bands[:, valid]
        scaled = Standardise.fit(values.T).apply(values)
        axes = principal_axes(scaled.astype(np.float64))[:3]
        components[:, valid] = 0
        components[: len(axes), valid] = axes @ scaled
    return components
