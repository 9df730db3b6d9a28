"""Labels painted as a red, green and blue picture, in which each colour is a class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn, override

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.limits import MAX_CLASSES
from .grid import Window
from .legend import ClassStyle, ClassStyles
from .source import Plane, RasterLike, Source

_BLOCK_PIXELS = 1 << 20
_NO_COLOUR = -1


def is_picture(source: Source) -> bool:
    """Whether a raster is three bands of bytes, and perhaps transparency."""
    return [*source.bands] == [1, 2, 3] and all(b.stored == np.uint8 for b in source.bands.values())


class ColourLabels(Source):
    """A picture read as one band of codes, which number its colours from 1 in sorted order."""

    def __init__(self, raster: RasterLike, job: Job) -> None:
        super().__init__(raster, detect_fill=False)
        self._picture = Source(raster, detect_fill=False)
        self.bands = {1: replace(self.bands[1], scale=1, offset=0, has_categories=True)}
        with self.dataset() as dataset:
            if "JPEG" in (dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") or "").split():
                self._refuse("is compressed as JPEG, which changes colours")
        self._colours = self._find_colours(job.without_progress())
        names = [f"#{colour:06x}" for colour in self._colours.tolist()]
        self.class_styles: ClassStyles = {
            code: ClassStyle(name, name) for code, name in enumerate(names, 1)
        }
        self.notes.append(f"Each of the {len(names)} colours of '{self.name}' is a class.")

    @override
    def close(self) -> None:
        super().close()
        self._picture.close()

    @override
    def read(self, window: Window, numbers: Sequence[int]) -> list[Plane]:
        colours = self._read_colours(window)
        codes = (self._colours.searchsorted(colours) + 1).astype(np.uint8)
        missing = colours == _NO_COLOUR
        return [Plane(codes, missing if missing.any() else None) for _ in numbers]

    def _read_colours(self, window: Window) -> Array:
        """Each pixel as 0xRRGGBB. A nodata value of 0 stands for black, not for pure red too."""
        red, green, blue = self._picture.read(window, [1, 2, 3])
        colours = (
            red.values.astype(np.int32) << 16 | green.values.astype(np.int32) << 8 | blue.values
        )
        return np.where(red.valid | green.valid | blue.valid, colours, _NO_COLOUR)

    def _find_colours(self, job: Job) -> Array:
        area = self.grid.window
        strips = area.tiles(area.width, max(16, _BLOCK_PIXELS // area.width))
        pixels: Counter[int] = Counter()
        blends: Counter[int] = Counter()
        for own, blended in job.map(self._count, strips):
            pixels.update(own)
            blends.update(blended)
            self._require_few(len(pixels))
        if mixed := [colour for colour in pixels if 2 * blends[colour] > pixels[colour]]:
            self._refuse(f"has colours that only blend their neighbours, such as #{mixed[0]:06x}")
        return np.array(sorted(pixels), np.int32)

    def _count(self, strip: Window) -> tuple[dict[int, int], dict[int, int]]:
        """How many pixels each colour has, and how many of them blend their neighbours."""
        colours = self._read_colours(strip)
        pixels = _counts(colours)
        self._require_few(len(pixels))
        return pixels, _counts(colours[_blends(colours) | _blends(colours.T).T])

    def _require_few(self, count: int) -> None:
        if count > MAX_CLASSES:
            self._refuse(f"has more than {MAX_CLASSES} colours")

    def _refuse(self, cause: str) -> NoReturn:
        raise LandlearnError(
            f"'{self.name}' {cause}, so its colours cannot be classes. Give one band of class "
            "codes, or a picture saved without antialiasing or JPEG compression."
        )


def _counts(colours: Array) -> dict[int, int]:
    found, counts = np.unique(colours[colours != _NO_COLOUR], return_counts=True)
    return dict(zip(found.tolist(), counts.tolist(), strict=True))


def _blends(colours: Array) -> Array:
    """The pixels whose colour lies between two other ones, above and below them."""
    above, own, below = colours[:-2], colours[1:-1], colours[2:]
    found = np.zeros(colours.shape, bool)
    differs = (above != own) & (own != below) & (above != _NO_COLOUR) & (below != _NO_COLOUR)
    first, middle, last = (
        (rows[differs][:, None] >> [16, 8, 0]) & 255 for rows in (above, own, below)
    )
    # A blend differs from both sides in every channel in which those differ.
    between = np.where(first == last, middle == first, (middle - first) * (last - middle) > 0)
    found[1:-1][differs] = between.all(axis=1)
    return found
