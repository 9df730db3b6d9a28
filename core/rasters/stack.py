"""Several rasters read as one stack of named bands."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from osgeo import gdal

from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_FEATURES
from ..runtime.options import DEFAULT_EXCLUDED
from ..runtime.text import Names, counted, matches, natural_key, split_names
from .alignment import common_grid, shared_part
from .band_files import share_margins
from .entries import expand
from .features import Band, Feature, read_features
from .grid import Window
from .mosaic import MOST_OPEN_FILES, Mosaic, resampler_of, tiles_of
from .naming import BandName, name_bands
from .predictions import refuse_predictions, warn_of_predictions
from .source import BandInfo, Plane, RasterLike, Source
from .tiling import join_tiles


class Stack:
    """A list of features on one grid, over the area that all the rasters cover.

    An entry of `rasters` may be a folder or a pattern. Tiles with the same bands are one mosaic.
    `grid` is a raster whose pixels to use. `exclude_bands` lists names or patterns of bands that
    are not features, and `categorical` of those that hold codes though their file does not say so.
    Landlearn's own predictions are refused as features to learn from, unless `allow_predictions`.

    >>> stack = core.Stack("sentinel2.tif", exclude_bands="B0*")
    >>> stack.names
    ['B8A', 'B11', 'B12']
    """

    def __init__(
        self,
        rasters: RasterLike | Sequence[RasterLike],
        grid: RasterLike | None = None,
        exclude_bands: Names = DEFAULT_EXCLUDED,
        categorical: Names = None,
        *,
        allow_predictions: bool = False,
    ) -> None:
        self._allow_predictions = allow_predictions
        several = isinstance(rasters, Iterable) and not isinstance(rasters, str | gdal.Dataset)
        given: Any = rasters if several else [rasters]
        self._entries = expand(given)
        self.sources = _opened(self._entries.rasters)
        if not self.sources:
            raise LandlearnError("No raster was given. Choose at least one in `rasters`.")
        share_margins(self.sources)
        self._images = images = join_tiles(self.sources)
        if (count := sum(len(image.bands) for image in images)) > MAX_FEATURES:
            raise LandlearnError(
                f"The rasters have {count:,} bands; the limit is {MAX_FEATURES:,}. Give fewer."
            )
        named = name_bands(images)
        patterns = split_names(exclude_bands, [band.name for band in named])
        is_excluded = [_matches(band, patterns) or bool(_info(band).defect) for band in named]
        coded = _categorical(categorical, named)
        template = None if grid is None else Source(grid, detect_fill=False)
        counts = Counter(b.source for b, out in zip(named, is_excluded, strict=True) if not out)
        self.grid = common_grid({image: counts[image] for image in images}, template)
        self._shared = max(shared_part(s.grid, self.grid) for s in (*images, template) if s)
        self.files = [file for s in (*self.sources, template) if s for file in s.files]
        resampler = cache(lambda image, codes: resampler_of(image, self.grid, codes=codes))
        self.bands: list[Band] = []
        self.features: list[Feature] = []
        self.excluded: list[Feature] = []
        for own, out in zip(named, is_excluded, strict=True):
            codes = _info(own).has_categories or _matches(own, coded)
            band = Band(resampler(own.source, codes), own.number, own.name, own.aliases)
            self.bands.append(band)
            (self.excluded if out else self.features).append(band)

    @property
    def names(self) -> list[str]:
        """The feature names, in the order given."""
        return [band.name for band in self.features]

    @property
    def sorted_features(self) -> list[Feature]:
        """Sorted by name, as those of samples are, so that the order of inputs changes nothing."""
        return sorted(self.features, key=lambda feature: natural_key(feature.name))

    def require_bands(self, *, for_learning: bool = True) -> None:
        """Refuse a stack whose bands are all excluded, or predictions to be learnt from."""
        if for_learning and not self._allow_predictions:
            refuse_predictions(self._feature_bands())
        if not self.features and (defects := self._defects()):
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
        for note in self._entries.notes:
            job.info(note)
        mosaics = [image for image in self._images if isinstance(image, Mosaic)]
        job.notes([_mosaic_note(mosaic) for mosaic in mosaics])
        for warning in (warning for mosaic in mosaics for warning in mosaic.warnings):
            job.warn(warning)
        if by_name := [b.name for b in self.bands if b in self.excluded and not b.info.defect]:
            job.info(f"Left out by `exclude_bands`: {listing(by_name)}.")
        for warning in (*self._entries.warnings, *self._defects()):
            job.warn(warning)
        if self._allow_predictions:
            warn_of_predictions(self._feature_bands(), job)
        unplaced = [repr(source.name) for source in self.sources if not source.grid.crs]
        if 0 < len(unplaced) < len(self.sources):
            job.warn(f"No CRS is set for {listing(unplaced)}, so that of the others is assumed.")
        job.notes([note for own in self._images for tile in tiles_of(own) for note in tile.notes])
        if self._shared < 1 / 2:
            job.warn(
                f"Only the area that all rasters cover is used: at most {self._shared:.0%} of any "
                "of them. They are stacked, so merge neighbouring scenes first."
            )

    def read(self, window: Window | None = None) -> list[Plane]:
        """One (rows, columns) plane a feature, over a window or the whole grid."""
        return read_features(self.features, window or self.grid.window)

    def _feature_bands(self) -> list[Band]:
        return [band for band in self.bands if band not in self.excluded]

    def _defects(self) -> list[str]:
        """A sentence for each reason why bands are left out."""
        names: dict[str, list[str]] = {}
        for band in self.bands:
            if band.info.defect:
                names.setdefault(band.info.defect, []).append(f"{band.name} ({band})")
        return [f"Left out, as {defect}: {listing(own)}." for defect, own in names.items()]


type StackLike = Stack | RasterLike | Sequence[RasterLike]


def as_stack(rasters: StackLike) -> Stack:
    """The stack itself, or a stack of these rasters with the default settings."""
    return rasters if isinstance(rasters, Stack) else Stack(rasters)


def _mosaic_note(mosaic: Mosaic) -> str:
    return (
        f"'{mosaic.name}' is a mosaic of {len(mosaic.tiles):,} rasters with the same bands. Where "
        "they overlap, the first with a value is used: "
        f"{listing((repr(tile.name) for tile in mosaic.tiles), 10)}."
    )


def _opened(rasters: Sequence[RasterLike]) -> list[Source]:
    sources = []
    for raster in rasters:
        checkpoint()
        sources.append(Source(raster))
        if len(rasters) > MOST_OPEN_FILES:
            sources[-1].close()
    return sources


def _categorical(names: Names, bands: Sequence[BandName]) -> list[str]:
    """The names or patterns, each of which must fit a band."""
    patterns = split_names(names, [band.name for band in bands])
    if unknown := [own for own in patterns if not any(_matches(band, [own]) for band in bands)]:
        raise LandlearnError(
            f"`categorical`: no band is named {listing(map(repr, unknown))}. Use some of: "
            f"{listing((band.name for band in bands), 40)}."
        )
    return patterns


def _info(band: BandName) -> BandInfo:
    return band.source.bands[band.number]


def _matches(band: BandName, patterns: list[str]) -> bool:
    names = _info(band).description, band.aliases[0], band.name
    return any(matches(name, pattern) for name in names if name for pattern in patterns)
