"""A raster of statistics over time, from the clear observations of some scenes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from ..features.recipe import METADATA_KEY
from ..features.scales import sampled, usual_range
from ..features.scene_features import Composited
from ..features.stack import Stack
from ..rasters.blocks import Block
from ..rasters.features import read_features
from ..rasters.fill import FILL_VALUES, LIKELY_FILL_VALUES
from ..rasters.grid import Box, Extent, Grid, extent_window
from ..rasters.pixelwise import Coverage
from ..rasters.source import Raster, RasterLike, union
from ..rasters.stretch import colour_style, feature_ramp_style
from ..rasters.tally import Tally, tallying
from ..rasters.writer import Profile, ramp_style, require_geotiff
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.outputs import PathLike, outputs, writing
from ..runtime.spatial import gdal_errors
from ..runtime.text import counted, split_names
from ..samples.footprints import open_mask
from ..samples.reading import TableLike
from ..scenes.composites import (
    Gaps,
    clear_shares,
    composite_features,
    count_features,
    period_gaps,
    report_gaps,
    require_bands,
)
from ..scenes.compositing import Compositing
from ..scenes.periods import period_of
from ..scenes.request import Entries, Scenes
from ..scenes.scene import Level, Scene
from ..scenes.spectral import common_name, common_names, find_index
from .scheduler import scheduled_blocks

_COUNT_KEY = "LANDLEARN_COUNT"
_STEPS = 10_000
_LARGEST = np.iinfo(np.int16).max
_STYLE_VALUES = 50_000
_TRUE_COLOUR = "red", "green", "blue"
_FALSE_COLOURS = ("nir", "red", "green"), ("swir1", "nir", "red"), ("swir2", "nir", "red")
_BEST_TO_SHOW = "median", "p50", "medoid", "best_pixel", "mean", "harmonic_mean"


class Observed(NamedTuple):
    """The `scenes` of one pass, and the share of the area that they show clearly."""

    date: date
    scenes: Sequence[Scene]
    clear_share: float


@dataclass(frozen=True, eq=False)
class Composite:
    """The `names` of the bands written. `coverage` counts the pixels that have all of them.

    `gaps` has an entry for each period. `shown` names the bands that the style shows.
    """

    names: list[str]
    compositing: Compositing
    level: Level
    grid: Grid
    observations: list[Observed]
    gaps: dict[str, Gaps]
    coverage: Coverage
    shown: list[str]


class _TooLargeError(Exception):
    """A value does not fit the integers that were chosen for the file."""


def composite(
    scenes: Scenes | Entries,
    output: PathLike,
    *,
    count: PathLike | None = None,
    grid: RasterLike | None = None,
    mask: TableLike | RasterLike | None = None,
    invert_mask: bool = False,
    extent: Extent | Box | None = None,
    scheduler: str = "",
    job: Job | None = None,
) -> Composite:
    """Write a named band for each statistic, by default the median, with a QGIS style beside it.

    The reflectances and indices of satellite products are Int16 with a scale of 0.0001, and all
    else is Float32. `count` gets the number of clear observations in each period. `grid` is a
    raster whose pixels to use, and `scheduler` the address of a Dask cluster.

    >>> from shutil import copy
    >>> paths = [copy("sentinel2.tif", f"scene_2025-{month}-15.tif") for month in ("06", "07")]
    >>> core.composite(core.Scenes(paths, bands="B11; ndvi"), "composite.tif").names
    ['B11_median', 'ndvi_median']
    """
    job = job or Job()
    request = scenes if isinstance(scenes, Scenes) else Scenes(scenes)
    request = replace(request, statistics=split_names(request.statistics) or "median")
    require_geotiff(output)
    if count:
        require_geotiff(count)
    with outputs() as files:
        stack = job.without_progress().call(lambda: Stack(request, grid, exclude_bands=None))
        files.protect(stack.files)
        files.reserve([output, count])
        if (source := stack.composited) is None:
            raise LandlearnError("No scene was given. Name a folder or files in `scenes`.")
        stack.describe(job)
        features = composite_features(source.cube, source.compositing)
        counts = count_features(source.cube, source.compositing) if count else []
        job.without_progress().call(lambda: require_bands([*features, *counts]))
        area, outside = (
            extent_window(stack.grid, extent),
            open_mask(mask, stack.grid, job, invert_mask),
        )
        names, metadata = stack.names, {METADATA_KEY: stack.recipe.to_text()}

        def write(*, as_integers: bool) -> tuple[Coverage, Tally]:
            rasters = {output: Profile(names, np.float32, np.nan, "", metadata)}
            if as_integers:
                rasters[output] = replace(rasters[output], dtype=np.int16, nodata=-_LARGEST - 1)
            if count:
                rasters[count] = _count_profile(source, [own.name for own in counts])
            profiles = [*rasters.values()]
            blocks = scheduled_blocks(
                [*features, *counts],
                profiles,
                scheduler,
                job,
                area=area,
                mask=outside,
                work_bytes=sum(profile.pixel_bytes for profile in profiles),
            )
            with tallying() as tally:
                parts = blocks.write(partial(_compute, profiles), rasters, job.part(0, 0.98))
            if as_integers:
                _set_scale(files.draft(output), output)
            return Coverage(*np.sum(parts, axis=0).tolist()), tally

        try:
            coverage, tally = write(as_integers=_is_reflectance(source))
        except _TooLargeError:
            job.info(f"Some values exceed {_LARGEST / _STEPS:g}, so Float32 is written instead.")
            coverage, tally = write(as_integers=False)
        if not coverage.wanted:
            raise LandlearnError("`mask` leaves no pixel of the scenes. Check it and its CRS.")
        shown = _shown(source)
        with writing(output) as draft:
            style = job.part(0.98, 1).call(lambda: _style(draft, shown))
            draft.with_suffix(".qml").write_text(style, encoding="utf-8")
    report_gaps(features, tally, job)
    job.info(
        f"Wrote {counted(len(names), 'band')}. Pixels that lack one or more: "
        f"{coverage.wanted - coverage.mapped:,} ({coverage.unmapped_share:.1%})."
    )
    shares = clear_shares(source.cube, tally)
    return Composite(
        names,
        source.compositing,
        source.cube.level,
        stack.grid.crop(area),
        [Observed(own.date, own.scenes, share) for own, share in shares.items()],
        period_gaps(features, tally),
        coverage,
        [names[place] for place in shown.places],
    )


def _is_reflectance(source: Composited) -> bool:
    """Whether steps of 0.0001 suit every band. Other series may hold values of any size."""
    own = source.compositing
    return (
        source.cube.level in (Level.SURFACE, Level.TOP_OF_ATMOSPHERE)
        and all(common_name(band) or find_index(band) for band in own.bands)
        and "harmonic" not in own.statistics
    )


def _count_profile(source: Composited, names: Sequence[str]) -> Profile:
    """It is tagged as predictions are, so that it is not taken for a feature or a scene."""
    most = max(_observations_by_period(source)[source.compositing.periods[0]], 1)
    style = ramp_style(0, most)
    return Profile(names, np.uint16, 65535, style, {_COUNT_KEY: "YES"}, is_prediction=True)


def _observations_by_period(source: Composited) -> dict[str, int]:
    own = source.compositing
    found = [period_of(observation.date, own.period) for observation in source.cube.observations]
    return {period: found.count(period) for period in own.periods}


def _compute(profiles: Sequence[Profile], block: Block) -> tuple[list[Array], Coverage]:
    """The composite's bands, and then any counts."""
    window, wanted = block.window, block.n_inside
    arrays = [np.empty((len(own.descriptions), *window.shape), own.dtype) for own in profiles]
    if not wanted:
        for values, profile in zip(arrays, profiles, strict=True):
            values.fill(profile.nodata)
        return arrays, Coverage(0, 0)
    # Pixels outside the mask are then neither computed nor counted as clear or missing.
    at = None if block.outside is None or wanted == window.size else np.flatnonzero(~block.outside)
    planes = read_features(block.features, window, at)
    bands = [(band, own) for values, own in zip(arrays, profiles, strict=True) for band in values]
    for (band, profile), (values, missing) in zip(bands, planes, strict=True):
        gaps = union([missing, block.outside])
        with np.errstate(invalid="ignore"):  # missing pixels hold any value
            band[:] = _in_steps(values, gaps) if profile.dtype is np.int16 else values
        if gaps is not None:
            np.copyto(band, band.dtype.type(profile.nodata), where=gaps)
    gaps = union([block.outside, *(plane.missing for plane in planes)])
    complete = window.size - (0 if gaps is None else int(np.count_nonzero(gaps)))
    return arrays, Coverage(wanted, complete)


def _in_steps(values: Array, gaps: Array | None) -> Array:
    steps = values * np.float32(_STEPS)
    np.rint(steps, out=steps)
    low, high = float(np.fmin.reduce(steps, None)), float(np.fmax.reduce(steps, None))
    if max(-low, high) > _LARGEST and (gaps is None or (np.abs(steps[~gaps]) > _LARGEST).any()):
        raise _TooLargeError
    # Numbers such as -9999 would be read back as fill, so they move a step towards 0.
    for fill in (*FILL_VALUES, *LIKELY_FILL_VALUES):
        if low <= fill <= high:
            steps[steps == fill] -= np.sign(fill)
    return steps


def _set_scale(draft: Path, path: PathLike) -> None:
    with (
        gdal_errors(f"{path} cannot be written", "Check that the disk has room."),
        gdal.Open(str(draft), gdal.GA_Update) as dataset,
    ):
        for number in range(1, dataset.RasterCount + 1):
            dataset.GetRasterBand(number).SetScale(1 / _STEPS)


class _Shown(NamedTuple):
    places: list[int]
    shares_stretch: bool = False


def _shown(source: Composited) -> _Shown:
    """Three bands of the period with the most observations, or else the first band."""
    own, observations = source.compositing, _observations_by_period(source)
    names = common_names(own.bands, source.found.scenes[0].name)
    ranks = {name: rank for rank, name in enumerate(_BEST_TO_SHOW)}
    layer = min(
        own.layers, key=lambda key: (ranks.get(key[0], len(ranks)), -observations.get(key[1], 0))
    )
    start = own.layers.index(layer) * len(own.bands)
    for colours in _TRUE_COLOUR, *_FALSE_COLOURS:
        if {*colours} <= {*names}:
            # One stretch for all keeps true hues, but above the atmosphere those are blue haze.
            is_true = colours == _TRUE_COLOUR and source.cube.level == Level.SURFACE
            return _Shown([start + names.index(own) for own in colours], is_true)
    return _Shown([0])


def _style(path: Path, shown: _Shown) -> str:
    """Stretched to a few windows of the written file, so no scene is read again."""
    written = Stack(Raster(path, detect_fill=False), exclude_bands=None, read_products=False)
    try:
        samples = sampled([written.bands[place] for place in shown.places], _STYLE_VALUES)
    finally:
        written.sources[0].close()
    ends = [*map(usual_range, samples)]
    if len(ends) == 1:
        return feature_ramp_style(*ends[0])
    if shown.shares_stretch:
        ends = [(min(low for low, _ in ends), max(high for _, high in ends))] * 3
    return colour_style([place + 1 for place in shown.places], ends)
