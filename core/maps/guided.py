"""Edge-aware smoothing of a finished map, by imagery on any grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import isqrt
from typing import override

import numpy as np

from ..features.stack import Stack
from ..mapping.diffusion import REACH, diffuse
from ..mapping.edge_aware import describe
from ..mapping.measuring import Sample, measure, sample_windows
from ..models.smoothing import Smoothing
from ..rasters.alignment import covered
from ..rasters.blocks import Block, Blocks
from ..rasters.features import Feature, Kind, SharedFeature, read_features, sources
from ..rasters.grid import Grid, Window
from ..rasters.pixelwise import complete_pixels
from ..rasters.source import Plane, Source
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..samples.targets import most_probable

type Shares = Callable[[Sequence[Plane]], tuple[Array, Array]]
"""For a map's planes, float32 (classes, rows, columns) and which pixels are valid."""

_BLOCK_BYTES = 160 << 20
_LEAST_SIDE = 64


def guided_blocks(
    inputs: Sequence[Feature], shares: Shares, n_classes: int, stack: Stack, job: Job
) -> Blocks:
    """Blocks of the number, from 1, of each pixel's class after smoothing; 0 for nodata."""
    grid = inputs[0].grid
    stack.require_bands(for_learning=False)
    stack.describe(job)
    pixel_bytes = 20 * n_classes + 16 * len(stack.features) + 128
    side = min(job.tile_size, max(isqrt(_BLOCK_BYTES // pixel_bytes), _LEAST_SIDE))
    reader = _Nearest(grid, stack.grid, max(side, _LEAST_SIDE))
    bands = [_Resampled(reader, feature) for feature in stack.sorted_features]
    features, split = [*inputs, *bands], partial(_split, shares, len(inputs))
    sample = sample_windows(features, partial(_vectors, split), job.part(0, 0.5))
    if not sample.places:
        raise LandlearnError(
            f"No pixel of the map has a value in every band of {listing(map(repr, stack.titles))}. "
            "Check the CRS of `rasters`, or list bands with gaps in `exclude_bands`."
        )
    is_coded = np.array([band.kind == Kind.CATEGORICAL for band in bands])
    imagery = Sample(sample.values[n_classes:], sample.places)
    smoothing = job.part(0.5, 1).call(lambda: measure(imagery, sample.values[:n_classes], is_coded))
    job.info(describe(smoothing))
    return Blocks.squares([_Guided(features, split, smoothing)], side, pixel_bytes=2 * pixel_bytes)


type _Split = Callable[[Sequence[Plane]], tuple[Array, Array, list[Array], Array]]


def _split(
    shares: Shares, count: int, planes: Sequence[Plane]
) -> tuple[Array, Array, list[Array], Array]:
    """The shares and where they are valid; then the imagery there, and where it is complete."""
    own, mapped = shares(planes[:count])
    return own.clip(0, 1, out=own), mapped, *complete_pixels(planes[count:], None, ~mapped)


def _vectors(split: _Split, block: Block) -> tuple[list[Array], Array]:
    shares, _, columns, valid = split(block.read())
    return [*shares[:, valid], *columns], valid


class _Guided(Feature):
    """The class numbers. A pixel with no imagery keeps its class."""

    name, kind, itemsize, margin = "class", Kind.CATEGORICAL, 1, REACH

    def __init__(self, inputs: Sequence[Feature], split: _Split, smoothing: Smoothing) -> None:
        self.grid, self.inputs = inputs[0].grid, inputs
        self._split, self._smoothing = split, smoothing

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        shares, mapped, columns, valid = self._split(inputs)
        frame = window.grown(REACH)
        at = window.slices(frame)
        own = shares[:, *at]
        if self._smoothing.strength and valid.any():
            known = shares.reshape(len(shares), -1).compress(valid.ravel(), axis=1)
            smoothed = diffuse(self._smoothing, known, columns, valid, window.relative_to(frame))
            np.copyto(own, smoothed, where=valid[at])
        numbers = most_probable(own.reshape(len(own), -1)).reshape(window.shape) + np.uint8(1)
        return Plane(numbers * mapped[at], ~mapped[at])


class _Nearest:
    """Reads features of another grid at the centres of this one's pixels."""

    def __init__(self, grid: Grid, other: Grid, side: int) -> None:
        self.grid, self._other = grid, other
        # Under finer imagery a piece is smaller, so that it reads no more than a block's pixels.
        finer = covered(other, grid).size / max(covered(grid, other).size, 1)
        self._side = max(int((side + 2 * REACH) / max(finer, 1) ** 0.5), 1)

    def read(self, window: Window, keys: Sequence[Feature], /) -> list[Plane]:
        values = np.full((len(keys), *window.shape), np.nan, np.float32)
        for piece in window.tiles(self._side, self._side):
            checkpoint()
            centres = self.grid.centres(*piece.positions(np.arange(piece.size)))
            pixels = self._other.locate(centres, self.grid.crs).reshape(piece.shape)
            if (inside := pixels >= 0).any():
                rows, columns = np.divmod(pixels[inside], self._other.width)
                area = Window.around(rows, columns)
                at = area.offsets(rows, columns)
                for own, plane in zip(values, read_features(keys, area), strict=True):
                    with np.errstate(over="ignore"):
                        own[piece.slices(window)][inside] = plane.take(at).floats(np.float32)
        return [Plane(own, ~np.isfinite(own)) for own in values]


class _Resampled(SharedFeature):
    """A feature of the imagery, on the grid of the map."""

    def __init__(self, reader: _Nearest, feature: Feature) -> None:
        self.reader, self.key, self.grid = reader, feature, reader.grid
        self.name, self.kind = feature.name, feature.kind

    @property
    @override
    def sources(self) -> Sequence[Source]:
        return sources([self.key])
