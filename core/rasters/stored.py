"""The named bands of several rasters, as they are stored."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_FEATURES
from ..runtime.text import Names, matches, split_names
from .band_files import share_margins
from .entries import expand
from .features import Band
from .grid import Grid
from .mosaic import MOST_OPEN_FILES, Mosaic, resampler_of, tiles_of
from .naming import BandName, name_bands
from .source import BandInfo, RasterLike, Source
from .tiling import join_tiles


class StoredBands:
    """`band_counts` has each raster or mosaic, with the number of its bands that are features."""

    def __init__(
        self, rasters: Sequence[RasterLike], exclude_bands: Names, categorical: Names
    ) -> None:
        self._entries = expand(rasters)
        self.sources = _opened(self._entries.rasters)
        share_margins(self.sources)
        images = join_tiles(self.sources)
        if (count := sum(len(image.bands) for image in images)) > MAX_FEATURES:
            raise LandlearnError(
                f"The rasters have {count:,} bands; the limit is {MAX_FEATURES:,}. Give fewer."
            )
        self._named = named = name_bands(images)
        patterns = split_names(exclude_bands, [band.name for band in named])
        self._is_excluded = [_matches(band, patterns) or bool(_info(band).defect) for band in named]
        self._coded = _categorical(categorical, named)
        self.band_counts = dict.fromkeys(images, 0)
        for band, is_excluded in zip(named, self._is_excluded, strict=True):
            self.band_counts[band.source] += not is_excluded

    def on(self, grid: Grid) -> tuple[list[Band], set[Band]]:
        """Every band, and those of them that are no features."""
        resampler = cache(lambda image, codes: resampler_of(image, grid, codes=codes))
        bands = []
        for own in self._named:
            codes = _info(own).has_categories or _matches(own, self._coded)
            bands.append(Band(resampler(own.source, codes), own.number, own.name, own.aliases))
        return bands, {band for band, out in zip(bands, self._is_excluded, strict=True) if out}

    def metadata(self, key: str) -> set[str]:
        """The values that the rasters have for this item."""
        return {source.metadata[key] for source in self.sources if key in source.metadata}

    def describe(self, job: Job) -> None:
        """Log what was merged or assumed."""
        for note in self._entries.notes:
            job.info(note)
        mosaics = [image for image in self.band_counts if isinstance(image, Mosaic)]
        job.notes([_mosaic_note(mosaic) for mosaic in mosaics])
        for warning in (*(w for own in mosaics for w in own.warnings), *self._entries.warnings):
            job.warn(warning)
        unplaced = [repr(source.name) for source in self.sources if not source.grid.crs]
        if 0 < len(unplaced) < len(self.sources):
            job.warn(f"No CRS is set for {listing(unplaced)}, so that of the others is assumed.")
        job.notes([note for own in self.band_counts for t in tiles_of(own) for note in t.notes])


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
