"""Tiles with the same bands, read as one image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..runtime.job import checkpoint
from ..runtime.text import folded
from .alignment import covered
from .grid import Grid, Window
from .resampling import Resampler
from .source import BandInfo, Plane, Source

# With more tiles than this, each is closed after use, to stay within the limit of open files.
MOST_OPEN_FILES = 32


class Mosaic:
    """`tiles` in order of precedence, on a `grid` that covers them all.

    Its bands are numbered as those of the first tile. `warnings` are for the log.
    """

    def __init__(self, tiles: Sequence[Source], grid: Grid, location: tuple[str, ...]) -> None:
        self.tiles, self.grid, self.location, self.name = tiles, grid, location, location[-1]
        self.numbers = [dict(zip(in_order(tiles[0]), in_order(t), strict=True)) for t in tiles]
        self.bands = {number: self._describe(number) for number in tiles[0].bands}
        self.warnings: list[str] = []

    def _describe(self, number: int) -> BandInfo:
        """A band holds codes if any tile says so, and has a defect only if it has in all."""
        bands = [t.bands[own[number]] for t, own in zip(self.tiles, self.numbers, strict=True)]
        return replace(
            bands[0],
            has_categories=any(band.has_categories for band in bands),
            defect=bands[0].defect if all(band.defect for band in bands) else "",
        )


type Image = Source | Mosaic


def tiles_of(image: Image) -> Sequence[Source]:
    """The rasters that hold an image."""
    return image.tiles if isinstance(image, Mosaic) else [image]


class MosaicResampler:
    """Reads a mosaic on a grid. A pixel comes from the first tile that has a value for it."""

    def __init__(self, mosaic: Mosaic, grid: Grid, *, codes: bool = False) -> None:
        self.mosaic, self.grid, self.codes = mosaic, grid, codes
        self.source = mosaic.tiles[0]
        self._parts: list[tuple[Window, Resampler, dict[int, int]]] = []
        for tile, numbers in zip(mosaic.tiles, mosaic.numbers, strict=True):
            if (area := covered(grid, tile.grid)).size:
                if tile.grid.crs != grid.crs:  # its edges may bulge between the points measured
                    area = area.grown(1).overlap(grid.window)
                self._parts.append((area, Resampler(tile, grid.crop(area), codes=codes), numbers))
        self.is_direct = all(resampler.is_direct for _, resampler, _ in self._parts)

    def read(self, window: Window, numbers: Sequence[int]) -> list[Plane]:
        """These bands over a window of the grid. Only the tiles under it are read."""
        values = [np.zeros(window.shape, self._type(number)) for number in numbers]
        missing = np.ones((len(numbers), *window.shape), bool)
        for area, resampler, own_numbers in self._parts:
            part = window.overlap(area)
            if not (part.size and (gaps := missing[(..., *part.slices(window))]).any()):
                continue
            checkpoint()
            planes = resampler.read(part.relative_to(area), [own_numbers[n] for n in numbers])
            if len(self._parts) > MOST_OPEN_FILES:
                resampler.source.close()
            for band, gap, plane in zip(values, gaps, planes, strict=True):
                np.copyto(band[part.slices(window)], plane.values, where=gap & plane.valid)
                gap &= ~plane.valid
        return [
            Plane(v, gap if gap.any() else None) for v, gap in zip(values, missing, strict=True)
        ]

    def _type(self, number: int) -> np.dtype:
        band = self.mosaic.bands[number]
        return band.stored if self.is_direct and not band.is_scaled else np.dtype(np.float64)


def resampler_of(image: Image, grid: Grid, *, codes: bool = False) -> Resampler | MosaicResampler:
    """What reads a raster or a mosaic on a grid."""
    if isinstance(image, Mosaic):
        return MosaicResampler(image, grid, codes=codes)
    return Resampler(image, grid, codes=codes)


def in_order(tile: Source) -> list[int]:
    """Band numbers by description, so that tiles may hold their bands in any order."""
    return sorted(tile.bands, key=lambda number: folded(tile.bands[number].description))
