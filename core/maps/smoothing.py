"""Taking the speckle out of a map."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from ..rasters.classmap import ClassMap, Probabilities, class_profile, stored_legend
from ..rasters.drawing import Runs
from ..rasters.grid import Window
from ..rasters.legend import Legend, require_few_classes
from ..rasters.source import RasterLike
from ..rasters.writer import Profile, write_raster
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_RADIUS
from ..runtime.outputs import PathLike, outputs
from .sieve import Classes, sieved

_TILE = 1024
_LEVELS = 50_000


def smooth_map(
    output: PathLike,
    *,
    class_map: RasterLike | None = None,
    probability: RasterLike | None = None,
    radius: int = 1,
    min_area: float = 0,
    job: Job | None = None,
) -> None:
    """Write a class map from the mean probabilities, or the majority of classes, around each pixel.

    The square reaches `radius` pixels each way. Patches below `min_area` hectares then go.
    """
    job = job or Job()
    if not 0 <= radius <= MAX_RADIUS or min_area < 0:
        raise LandlearnError(f"Use a `radius` of 0 to {MAX_RADIUS}, and a `min_area` of 0 or more.")
    if class_map is not None and probability is None:
        codes = ClassMap(class_map)
        source, legend = codes.source, _legend(codes, job.part(0, 0.1))
        profile, classes = _like(codes, legend), _majority(codes, legend, radius)
    elif probability is not None and class_map is None:
        shares = Probabilities(probability)
        source, legend = shares.source, shares.legend
        profile, classes = class_profile(legend), _most_probable(shares, radius)
    else:
        raise LandlearnError("Give exactly one of `probability` and `class_map`.")
    grid, job = source.grid, job.part(0.1, 1)
    windows = grid.window.tiles(_TILE, _TILE)
    palette = np.array([*legend.codes, profile.nodata]).astype(profile.dtype)
    with outputs(source.files), ExitStack() as stack:
        writer = stack.enter_context(write_raster(output, grid, profile))
        if min_area:
            sieve = sieved(
                classes, legend.names, grid, windows, 10_000 * min_area, job.part(0, 0.7)
            )
            classes, job = stack.enter_context(sieve), job.part(0.7, 1)
        blocks = job.map(lambda window: palette[classes(window)][None], windows)
        for window, block in zip(windows, stack.enter_context(closing(blocks)), strict=True):
            writer.write(window, block)


def _legend(codes: ClassMap, job: Job) -> Legend:
    """The classes of the stored legend and of the pixels."""

    def present(window: Window) -> list[int]:
        return list(np.unique(Runs.of(*codes.read(window)).owners).tolist())

    stored = stored_legend(codes.source) or Legend(())
    found = set(stored.codes)
    for some in job.map(present, codes.grid.window.tiles(_TILE, _TILE)):
        found.update(some)
        require_few_classes(len(found), f"the raster '{codes.name}'")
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


def _majority(codes: ClassMap, legend: Legend, radius: int) -> Classes:
    """A tie leaves a pixel its own class if that is among the tied, and else takes the lowest."""

    def classes(window: Window) -> Array:
        around = window.grown(radius).overlap(codes.grid.window)
        values, missing = codes.read(around)
        valid = np.ones(around.shape, bool) if missing is None else ~missing

        def votes(code: int) -> Array:
            own = ((values == code) & valid).astype(np.uint16)
            return 2 * _box_sums(own, radius) + own

        return _winners(map(votes, legend.codes), valid)[window.slices(around)]

    return classes


def _most_probable(shares: Probabilities, radius: int) -> Classes:
    def classes(window: Window) -> Array:
        around = window.grown(radius).overlap(shares.source.grid.window)
        values, valid = shares.read(around)
        # Sums of whole numbers come out the same wherever a tile starts.
        levels = (np.rint(band.clip(0, 1) * _LEVELS).astype(np.uint32) for band in values)
        return _winners((_box_sums(band, radius) for band in levels), valid)[window.slices(around)]

    return classes


def _winners(scores: Iterable[Array], valid: Array) -> Array:
    winner, best = np.zeros(valid.shape, np.int16), None
    for index, score in enumerate(scores):
        checkpoint()
        if best is None:
            best = score
        np.maximum(winner, (score > best) * np.int16(index), out=winner)
        np.maximum(best, score, out=best)
    winner[~valid] = -1
    return winner


def _box_sums(values: Array, radius: int) -> Array:
    for _ in range(2):
        sums = values.copy(order="K")
        for shift in range(1, radius + 1):
            sums[shift:] += values[:-shift]
            sums[:-shift] += values[shift:]
        values = sums.T
    return values
