"""Taking the speckle out of a map."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import override

import numpy as np

from ..features.stack import StackLike, as_stack
from ..rasters.blocks import Blocks
from ..rasters.classmap import (
    ClassMap,
    Probabilities,
    class_profile,
    is_smoothed,
    marked_smoothed,
    stored_legend,
)
from ..rasters.counts import PixelCounts
from ..rasters.features import Feature, Kind
from ..rasters.grid import Window
from ..rasters.legend import Legend
from ..rasters.source import Plane, RasterLike
from ..rasters.writer import Profile, require_geotiff
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_RADIUS
from ..runtime.outputs import PathLike, outputs
from .guided import Shares, guided_blocks
from .sieve import sieved

_LEVELS = 50_000

type _Scores = Callable[[Sequence[Plane], int], tuple[Iterator[Array], Array]]
"""For planes and a radius, a plane of scores for each class, and which pixels are valid."""


def smooth_map(
    output: PathLike,
    *,
    class_map: RasterLike | None = None,
    probability: RasterLike | None = None,
    rasters: StackLike | None = None,
    radius: int = 1,
    min_area: float = 0,
    job: Job | None = None,
) -> None:
    """Write a class map from the mean probabilities, or the majority of classes, around each pixel.

    The square reaches `radius` pixels each way. Patches below `min_area` hectares then go. With
    `rasters`, smoothing is edge-aware instead, as in `predict`, for any `radius` but 0. That is not
    repeated on a map that has had it.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> _ = core.predict(core.train(table, "naive_bayes").model, "sentinel2.tif", "map.tif")
    >>> core.smooth_map("smooth.tif", class_map="map.tif", radius=2, min_area=0.5)
    >>> core.smooth_map("edge_aware.tif", class_map="map.tif", rasters="sentinel2.tif")
    """
    job = job or Job()
    if not 0 <= radius <= MAX_RADIUS or not min_area >= 0:
        raise LandlearnError(f"Use a `radius` of 0 to {MAX_RADIUS}, and a `min_area` of 0 or more.")
    if class_map is not None and probability is None:
        codes = ClassMap(class_map)
        source, legend = codes.source, _legend(codes, job.part(0, 0.1))
        profile = _like(codes, legend)
        inputs: Sequence[Feature] = [codes]
        scores: _Scores = partial(_votes, legend)
        fractions: Shares = partial(_one_hot, legend)
    elif probability is not None and class_map is None:
        shares = Probabilities(probability)
        source, legend = shares.source, shares.legend
        profile = class_profile(legend)
        inputs, scores = shares.features, partial(_summed_shares, shares)
        fractions = shares.shares
    else:
        raise LandlearnError("Give exactly one of `probability` and `class_map`.")
    if rasters is not None and radius and is_smoothed(source):
        job.warn(
            f"'{source.name}' has had edge-aware smoothing, which is not repeated: a second time "
            "erases rare classes. To smooth by `rasters`, make the map with `smoothing='none'`."
        )
        radius = 0
    if is_smoothed(source) or (rasters is not None and radius):
        profile = marked_smoothed(profile)
    smoothed = _Filter(inputs, radius, scores)
    blocks = Blocks.squares([smoothed], job.tile_size, pixel_bytes=16 + 8 * len(inputs))
    job = job.part(0.1, 1)
    palette = np.array([profile.nodata, *legend.codes]).astype(profile.dtype)
    require_geotiff(output)
    with outputs(source.files) as files:
        if rasters is not None and radius:
            stack = job.without_progress().call(lambda: as_stack(rasters))
            files.protect(stack.files)
            count, measuring = len(legend.codes), job.part(0, 0.1)
            blocks = guided_blocks(inputs, fractions, count, stack, measuring)
            job = job.part(0.1, 1)
        files.reserve([output])
        if min_area:
            large = sieved(blocks, legend.names, min_area, job.part(0, 0.8))
            blocks, job = replace(blocks, features=[large]), job.part(0.8, 1)
        blocks.write(
            lambda b: ([palette.take(b.read()[0].values)[None]], None), {output: profile}, job
        )


class _Filter(Feature):
    """The number, from 1, of the class with the highest score around each pixel; 0 for nodata."""

    name, kind, itemsize = "class", Kind.CATEGORICAL, 1

    def __init__(self, inputs: Sequence[Feature], radius: int, scores: _Scores) -> None:
        self.grid, self.inputs, self.margin, self._scores = inputs[0].grid, inputs, radius, scores

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        scores, valid = self._scores(inputs, self.margin)
        winner, best = valid.astype(np.uint8), next(scores)
        for number, score in enumerate(scores, 2):
            checkpoint()
            np.maximum(winner, (score > best).view(np.uint8) * np.uint8(number), out=winner)
            np.maximum(best, score, out=best)
        winner *= valid
        inner = window.slices(window.grown(self.margin))
        return Plane(winner[inner], ~valid[inner])


def _legend(codes: ClassMap, job: Job) -> Legend:
    """The classes of the stored legend and of the pixels."""
    stored = stored_legend(codes.source) or Legend(())
    counts = PixelCounts(Blocks.of([codes], job), job, require_few=codes.require_few)
    codes.require_few(len(found := {*stored.codes, *counts.codes.tolist()}))
    if not found:
        raise LandlearnError(f"'{codes.name}' holds only nodata. Check its nodata value.")
    return replace(Legend.from_codes(found, codes.class_styles()), is_text=stored.is_text)


def _like(codes: ClassMap, legend: Legend) -> Profile:
    """The layout of a class map, with the type and the nodata value of this one if it has any."""
    profile, band = class_profile(legend), codes.source.bands[1]
    if band.nodata is None or band.is_scaled or band.nodata in legend.codes:
        return profile
    is_byte = band.stored == np.uint8
    colours = {entry.code: entry.colour for entry in legend.classes if is_byte}
    return replace(profile, dtype=band.stored.type, nodata=band.nodata, colours=colours)


def _votes(legend: Legend, planes: Sequence[Plane], radius: int) -> tuple[Iterator[Array], Array]:
    """A tie leaves a pixel its own class if that is among the tied, and else takes the lowest."""
    values, valid = planes[0].values, planes[0].valid
    # Up to a radius of 5, twice the votes fit a byte.
    kind = np.min_scalar_type(2 * (2 * radius + 1) ** 2 + 1)
    members = (((values == code) & valid).astype(kind) for code in legend.codes)
    return (2 * _box_sums(own, radius) + own for own in members), valid


def _one_hot(legend: Legend, planes: Sequence[Plane]) -> tuple[Array, Array]:
    values, valid = planes[0].values, planes[0].valid
    return np.array([(values == code) & valid for code in legend.codes], np.float32), valid


def _summed_shares(
    raster: Probabilities, planes: Sequence[Plane], radius: int
) -> tuple[Iterator[Array], Array]:
    shares, valid = raster.shares(planes)
    # Sums of whole numbers come out the same wherever a block starts.
    levels = (np.rint(band.clip(0, 1) * _LEVELS).astype(np.uint32) for band in shares)
    return (_box_sums(band, radius) for band in levels), valid


def _box_sums(values: Array, radius: int) -> Array:
    for _ in range(2):
        sums = values.copy(order="K")
        for shift in range(1, radius + 1):
            sums[shift:] += values[:-shift]
            sums[:-shift] += values[shift:]
        values = sums.T
    return values
