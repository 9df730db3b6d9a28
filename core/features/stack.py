"""Rasters, products, scenes and what is derived from them, as one stack of named features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from osgeo import gdal

from ..rasters.alignment import Placed, common_grid, shared_part
from ..rasters.features import Band, Feature, read_features
from ..rasters.grid import Window
from ..rasters.predictions import refuse_predictions, warn_of_predictions
from ..rasters.source import Plane, RasterLike, Source
from ..rasters.stored import StoredBands
from ..runtime.errors import Cancelled, LandlearnError, listing
from ..runtime.job import Job
from ..runtime.limits import MAX_FEATURES
from ..runtime.options import DEFAULT_EXCLUDED
from ..runtime.text import Names, counted, folded, matches, natural_key, split_names
from ..scenes.finding import find_scenes, products_among
from ..scenes.request import Scenes
from .definitions import build, define
from .recipe import METADATA_KEY, FeatureRecipe
from .scene_features import Composited, Products

type Entry = RasterLike | Scenes


class Stack:
    """A list of features on one grid, over the area that all the rasters cover.

    An entry of `rasters` may be a folder or a pattern, or `Scenes` to composite. Tiles with the
    same bands are one mosaic. A satellite product gives named, masked reflectances, unless
    `read_products` is off. `grid` is a raster whose pixels to use. `exclude_bands` lists names or
    patterns of bands that are not features, and `categorical` of those that hold codes though their
    file does not say so. `derive` and `band_roles` add features as in `derive_features`.
    Landlearn's own predictions are refused as features to learn from, unless `allow_predictions`.

    With a model's `recipe`, products and scenes are read as they were for its training.

    >>> stack = core.Stack("sentinel2.tif", exclude_bands="B0*", derive="nd(B11,B12)")
    >>> stack.names
    ['B8A', 'B11', 'B12', 'nd_B11_B12']
    """

    def __init__(
        self,
        rasters: Entry | Sequence[Entry],
        grid: RasterLike | None = None,
        exclude_bands: Names = DEFAULT_EXCLUDED,
        categorical: Names = None,
        *,
        derive: Names = None,
        band_roles: str = "",
        read_products: bool = True,
        allow_predictions: bool = False,
        recipe: FeatureRecipe | None = None,
    ) -> None:
        several = isinstance(rasters, Iterable) and not isinstance(rasters, str | gdal.Dataset)
        given: Any = rasters if several else [rasters]
        given = list(given)
        self._again = partial(Stack, given, grid, exclude_bands, categorical)
        self._allow_predictions, self._log = allow_predictions, list[tuple[bool, str]]()
        self.composited, self._products, others = _scenes(given, derive, read_products, recipe)
        self._stored = stored = StoredBands(others, exclude_bands, categorical)
        self._scenes = [own for own in (self.composited, self._products) if own]
        self.sources = stored.sources
        counts: dict[Placed, int] = {own.footprint: own.n_bands for own in self._scenes}
        counts |= stored.band_counts.items()
        if not counts:
            raise LandlearnError("No raster was given. Choose at least one in `rasters`.")
        template = None if grid is None else Source(grid, detect_fill=False)
        self.grid = common_grid(counts, template)
        self._shared = max(shared_part(s.grid, self.grid) for s in (*counts, template) if s)
        self.files = [f for s in (*self.sources, *self._scenes, template) if s for f in s.files]
        self.features: list[Feature] = []
        self.excluded: list[Feature] = []
        self._left_out: list[str] = []
        for part in self._scenes:
            self._add(*part.on(self.grid), split_names(exclude_bands))
        self.bands, unused = stored.on(self.grid)
        self.features += [band for band in self.bands if band not in unused]
        self.excluded += [band for band in self.bands if band in unused]
        self._left_out += [b.name for b in self.bands if b in unused and not b.info.defect]
        self.recipe = self._recipe()
        self._derive(self.composited.derive if self.composited else derive, band_roles)
        self._require_distinct_names()

    @property
    def names(self) -> list[str]:
        """The feature names, in the order given."""
        return [band.name for band in self.features]

    @property
    def titles(self) -> list[str]:
        """What messages call the scenes and the rasters."""
        return [part.footprint.name for part in self._scenes] + [s.name for s in self.sources]

    @property
    def sorted_features(self) -> list[Feature]:
        """Sorted by name, as those of samples are, so that the order of inputs changes nothing."""
        return sorted(self.features, key=lambda feature: natural_key(feature.name))

    def following(self, recipe: FeatureRecipe) -> Stack:
        """The same inputs as a model with this recipe reads them. It derives its own features."""
        is_alike = bool(self.recipe.products) == bool(recipe.products)
        if not is_alike or (self.composited and self.composited.compositing != recipe.compositing):
            return self._again(allow_predictions=self._allow_predictions, recipe=recipe)
        stack, derived = copy(self), {own.name for own in self.recipe.derived if recipe.derived}
        stack.features = [feature for feature in self.features if feature.name not in derived]
        return stack

    def require_bands(self, *, for_learning: bool = True) -> None:
        """Refuse a stack whose bands are all excluded, or predictions to be learnt from."""
        if for_learning and not self._allow_predictions:
            refuse_predictions(self._feature_bands())
        if not self.features and (defects := _defects(self.bands)):
            raise LandlearnError(f"No band is left. {' '.join(defects)} Add other rasters.")
        if not self.features:
            raise LandlearnError(
                f"`exclude_bands` removes every band ({listing(b.name for b in self.excluded)}). "
                "Clear it, or add other rasters."
            )

    def describe(self, job: Job) -> None:
        """Log the grid and what was assumed or left out."""
        width, height = np.hypot(self.grid.transform[1:3], self.grid.transform[4:6])
        job.info(
            f"Grid: {self.grid.width:,} x {self.grid.height:,} pixels of {width:.6g} x "
            f"{height:.6g} map units, with {counted(len(self.features), 'band')}."
        )
        for part in (*self._scenes, self._stored):
            part.describe(job)
        if self._left_out:
            job.info(f"Left out by `exclude_bands`: {listing(self._left_out)}.")
        for warning in _defects(self.bands):
            job.warn(warning)
        if self._allow_predictions:
            warn_of_predictions(self._feature_bands(), job)
        for is_warning, message in self._log:
            (job.warn if is_warning else job.info)(message)
        if self._shared < 1 / 2:
            job.warn(
                f"Only the area that all rasters cover is used: at most {self._shared:.0%} of any "
                "of them. They are stacked, so merge neighbouring scenes first."
            )

    def read(self, window: Window | None = None) -> list[Plane]:
        """One (rows, columns) plane a feature, over a window or the whole grid."""
        return read_features(self.features, window or self.grid.window)

    def _add(self, features: list[Feature], optional: list[Feature], patterns: list[str]) -> None:
        for feature in features:
            names = (feature.name, *feature.aliases)
            is_named = any(matches(name, pattern) for name in names for pattern in patterns)
            self._left_out += [feature.name] * is_named
            (self.excluded if is_named or feature in optional else self.features).append(feature)

    def _recipe(self) -> FeatureRecipe:
        recipe = FeatureRecipe()
        if own := self.composited:
            recipe = FeatureRecipe(None, own.compositing, own.cube.level, own.season, own.is_masked)
        elif len(texts := self._stored.metadata(METADATA_KEY)) == 1:
            with suppress(ValueError):  # the bands of a composite's file can do without
                recipe = replace(FeatureRecipe.from_text(*texts), derived=())
        return replace(recipe, products=self._products.cube.level if self._products else None)

    def _derive(self, derive: Names, band_roles: str) -> None:
        if not derive:
            return
        job = Job(
            info=lambda text: self._log.append((False, text)),
            warn=lambda text: self._log.append((True, text)),
        )
        derived = define(derive, self.features, band_roles, excluded=self.excluded, job=job)
        built = build(derived, {band.name: band for band in (*self.features, *self.excluded)})
        for own in derived:
            built[own.name].aliases = (own.name,)
            self.features += [] if own.is_intermediate else [built[own.name]]
        self.recipe = replace(self.recipe, derived=tuple(derived), pixel_size=self.grid.pixel_size)

    def _require_distinct_names(self) -> None:
        if (count := len(self.features)) > MAX_FEATURES:
            raise LandlearnError(
                f"There would be {count:,} features; the limit is {MAX_FEATURES:,}. Give fewer."
            )
        uses = Counter(map(folded, self.names))
        if twice := [*dict.fromkeys(name for name in self.names if uses[folded(name)] > 1)]:
            raise LandlearnError(
                f"The scenes and the other rasters both have {listing(twice, 5)}. Take those "
                "rasters out of `rasters`, or rename their bands."
            )

    def _feature_bands(self) -> list[Band]:
        return [band for band in self.bands if band not in self.excluded]


type StackLike = Stack | Entry | Sequence[Entry]


def as_stack(rasters: StackLike, recipe: FeatureRecipe | None = None) -> Stack:
    """The stack itself, or one with the default settings. It follows a model's `recipe`."""
    if not isinstance(rasters, Stack):
        return Stack(rasters, recipe=recipe)
    return rasters if recipe is None else rasters.following(recipe)


def _scenes(
    given: Sequence[Entry], derive: Names, read_products: bool, recipe: FeatureRecipe | None
) -> tuple[Composited | None, Products | None, list[RasterLike]]:
    """The composite and the products among the entries, and the other rasters."""
    requests = [entry for entry in given if isinstance(entry, Scenes)]
    others = [entry for entry in given if not isinstance(entry, Scenes)]
    if len(requests) > 1:
        raise LandlearnError("Give all the scenes together: a stack has one composite.")
    if requests and recipe is not None and not recipe.compositing:
        if not recipe.products:
            raise LandlearnError(
                "`model` was not trained on `scenes`, so it cannot tell what to make of them. Give "
                "it `rasters` like those of its training, or train one on scenes."
            )
        return None, Products(find_scenes(requests[0])), others
    composited = Composited(requests[0], derive, recipe) if requests else None
    if read_products if recipe is None else recipe.products:
        try:
            found, others = products_among(others, require=recipe is not None)
        except LandlearnError as error:
            if recipe is not None or isinstance(error, Cancelled):
                raise
            remedy = "To take band files as they are stored, switch `read_products` off."
            raise LandlearnError(f"{error} {remedy}") from error
        return composited, Products(found) if found.scenes else None, others
    return composited, None, others


def _defects(bands: Sequence[Band]) -> list[str]:
    """A sentence for each reason why bands are left out."""
    names: dict[str, list[str]] = {}
    for band in bands:
        if band.info.defect:
            names.setdefault(band.info.defect, []).append(f"{band.name} ({band})")
    return [f"Left out, as {defect}: {listing(own)}." for defect, own in names.items()]
