"""Class, probability and uncertainty rasters from a model and imagery."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..features.stack import StackLike, as_stack
from ..models.bands import model_bands, report_unseen_pixels
from ..models.conditions import require_training_conditions
from ..models.file import ModelLike, load_model
from ..models.model import Model
from ..models.predictors.jit import Jit
from ..models.ranges import require_training_units
from ..models.smoothing import Smoothing
from ..rasters.blocks import Blocks
from ..rasters.classmap import class_profile, marked_smoothed
from ..rasters.features import Feature
from ..rasters.grid import Box, Extent, extent_window
from ..rasters.legend import METADATA_KEY, Legend
from ..rasters.pixelwise import (
    FLOAT_NODATA,
    Coverage,
    OutputRaster,
    pixel_by_pixel,
    write_computed,
)
from ..rasters.source import RasterLike
from ..rasters.tally import tallying
from ..rasters.writer import Profile, ramp_style
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, require_choice
from ..runtime.job import Job
from ..runtime.options import PROBABILITY_TYPES, SMOOTHINGS
from ..runtime.outputs import PathLike, outputs
from ..samples.footprints import open_mask
from ..samples.reading import TableLike
from ..samples.targets import most_probable
from ..scenes.composites import report_gaps
from .edge_aware import describe, measure_model, smoothed, smoothing_blocks
from .overview import Overview, OverviewBuilder
from .scheduler import scheduled_blocks

_TOLERATED_UNMAPPED = 0.01
_prediction = partial(Profile, is_prediction=True)


class Prediction(Coverage):
    """The coverage of a map, which unpacks as two numbers, and its `overview` if that was asked."""

    overview: Overview | None = None


def predict(
    model: ModelLike,
    rasters: StackLike,
    output: PathLike | None = None,
    *,
    probability: PathLike | None = None,
    uncertainty: PathLike | None = None,
    probability_type: str = "byte",
    mask: TableLike | RasterLike | None = None,
    invert_mask: bool = False,
    extent: Extent | Box | None = None,
    band_matching: str = "name",
    rename: str = "",
    check_ranges: bool = True,
    scheduler: str = "",
    smoothing: str | None = None,
    overview: bool = False,
    job: Job | None = None,
) -> Prediction:
    """Write the outputs that have a path, in one pass, each with a QGIS style beside it.

    A regressor writes its values to `output` and, if it is a forest, their spread to `uncertainty`.
    `mask` is polygons, or a raster that is 0 outside; `invert_mask` maps all but that area.
    `rename` is text like `2023=2024`. `scheduler` is the address of a Dask cluster to run the
    blocks on. `smoothing` is 'edge_aware' or 'none'; by default a map is smoothed if the model says
    so. `overview` adds a small picture of the map and its areas to the result.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> model = core.train(table, "naive_bayes").model
    >>> core.predict(model, "sentinel2.tif", "map.tif", probability="probability.tif")
    Prediction(wanted=276000, mapped=276000)
    """
    job = job or Job()
    require_choice("probability_type", probability_type, PROBABILITY_TYPES)
    if smoothing is not None:
        require_choice("smoothing", smoothing, SMOOTHINGS)
    with outputs() as files:
        model = load_model(model, job)
        stack = job.without_progress().call(lambda: as_stack(rasters, model.recipe))
        files.protect(stack.files)
        files.reserve([output, probability, uncertainty])
        offered = _outputs(model, output, probability, uncertainty, probability_type, job)
        if not (wanted := {path: raster for path, raster in offered.items() if path}):
            raise LandlearnError("Nothing to write. Set `output`, `probability` or `uncertainty`.")
        stack.describe(job)
        features = model_bands(model, stack, band_matching, rename, job)
        area = extent_window(stack.grid, extent)
        if check_ranges:
            require_training_conditions(model.recipe, stack, features, job)
            require_training_units(model, features, area, job.part(0, 0.02))
        chosen = _smoothing(model, smoothing, features, job.part(0.02, 0.04))
        if chosen:
            wanted = {
                path: replace(raster, profile=marked_smoothed(raster.profile))
                for path, raster in wanted.items()
            }
        blocks = scheduled_blocks(
            features,
            [raster.profile for raster in wanted.values()],
            scheduler,
            job,
            of=smoothing_blocks if chosen else Blocks.of,
            area=area,
            mask=open_mask(mask, stack.grid, job, invert_mask),
            work_bytes=(13 if chosen else 5) * model.n_outputs
            + sum(map(len, model.categories.values())),
        )
        jit = Jit(job.numba, area.size)

        def on_progress(share: float) -> None:
            jit.report(job)
            job.on_progress(share)

        end = 0.95 if model.categories else 1
        watched = replace(job, on_progress=on_progress).part(0.04, end)
        apply = partial(_predict, model, jit)
        compute = partial(smoothed, chosen) if chosen else pixel_by_pixel
        builder = OverviewBuilder(model, features, area) if overview else None
        with tallying() as tally:
            coverage, parts = write_computed(
                blocks,
                partial(compute, apply, model.fill),
                wanted,
                watched,
                _TOLERATED_UNMAPPED,
                builder.part if builder else None,
                is_smoothed=bool(chosen),
            )
        report_gaps(features, tally, job)
        report_unseen_pixels(model, replace(blocks, margin=0), job.part(end, 1))
        prediction = Prediction(*coverage)
        prediction.overview = builder.join(parts, bool(chosen)) if builder else None
        return prediction


def with_smoothing(
    model: ModelLike,
    rasters: StackLike,
    *,
    band_matching: str = "name",
    rename: str = "",
    job: Job | None = None,
) -> Model:
    """The classifier with edge-aware smoothing, as measured on these rasters.

    `predict` then smooths its maps, and `save_model` keeps what was measured.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> model = core.with_smoothing(core.train(table, "naive_bayes").model, "sentinel2.tif")
    >>> model.smoothing.strength
    1.0
    """
    job = job or Job()
    model = load_model(model, job)
    if not model.is_classifier:
        raise LandlearnError("`model` is a regressor, and only classes are smoothed. Use it as is.")
    stack = job.without_progress().call(lambda: as_stack(rasters, model.recipe))
    features = model_bands(model, stack, band_matching, rename, job)
    return replace(model, smoothing=measure_model(model, features, job))


def _smoothing(
    model: Model, asked: str | None, features: list[Feature], job: Job
) -> Smoothing | None:
    """How to smooth, if at all."""
    if asked == "none" or not (asked or model.smoothing):
        return None
    if not model.is_classifier:
        job.warn("`smoothing` is not applied: a regressor has no class probabilities to smooth.")
        return None
    smoothing = model.smoothing or measure_model(model, features, job)
    job.info(describe(smoothing))
    if not smoothing.strength:
        return None
    job.info(
        "Cross-validation describes the classifier before smoothing. For the map of single "
        "pixels, set `smoothing='none'`."
    )
    return smoothing


def _predict(model: Model, jit: Jit, columns: list[Array]) -> Array:
    with jit.chosen():
        return model.predict_bands(columns)


def _outputs(
    model: Model,
    output: PathLike | None,
    probability: PathLike | None,
    uncertainty: PathLike | None,
    probability_type: str,
    job: Job,
) -> dict[PathLike | None, OutputRaster]:
    if model.is_classifier:
        return {
            output: class_map(model.legend),
            probability: probability_layers(model.legend, probability_type),
            uncertainty: uncertainty_layers(),
        }
    low, high = model.target_range if model.target_range is not None else (0, 1)
    rasters = {output: value_layer(model.target, 0, low, high)}
    if model.n_outputs > 1:
        rasters[uncertainty] = value_layer("spread", 1, 0, (high - low) / 3)
    elif uncertainty:
        job.warn("`uncertainty` is not written: of the regressors, only a forest has a spread.")
    if probability:
        job.info("`probability` is not written: a regressor has no classes.")
    return rasters


def class_map(legend: Legend) -> OutputRaster:
    """The code of the most probable class."""
    profile = class_profile(legend)
    return OutputRaster(profile, partial(_codes, np.array(legend.codes, profile.dtype)), legend)


def probability_layers(legend: Legend, kind: str) -> OutputRaster:
    """A band a class, as whole percent or as a fraction."""
    names, metadata = [f"p_{name}" for name in legend.names], {METADATA_KEY: legend.to_json()}
    if kind == "byte":
        return OutputRaster(
            _prediction(names, np.uint8, 255, ramp_style(0, 100, " %"), metadata), _percent
        )
    return OutputRaster(
        _prediction(names, np.float32, FLOAT_NODATA, ramp_style(0, 1), metadata), np.asarray
    )


def uncertainty_layers() -> OutputRaster:
    """The lead of the best class over the second, and the entropy as a share of its maximum."""
    style = ramp_style(0, 1, colours=("#7f0000", "#d7301f", "#fc8d59", "#fdd49e", "#fff7ec"))
    return OutputRaster(
        _prediction(["margin", "entropy"], np.float32, FLOAT_NODATA, style), _uncertainty
    )


def value_layer(name: str, index: int, low: float, high: float) -> OutputRaster:
    """One of a regressor's outputs, styled from `low` to `high`."""
    profile = _prediction([name], np.float32, np.nan, ramp_style(low, high))
    return OutputRaster(profile, partial(np.take, indices=[index], axis=0))


def _codes(codes: Array, probabilities: Array) -> Array:
    return codes.take(most_probable(probabilities))[None]


def _percent(probabilities: Array) -> Array:
    percent = np.empty(probabilities.shape, np.uint8)
    for out, row in zip(percent, probabilities, strict=True):
        out[:] = np.rint(row * np.float32(100))
    return percent


def _uncertainty(probabilities: Array) -> Array:
    best, second, entropy = np.zeros((3, probabilities.shape[1]), np.float32)
    for row in probabilities:
        np.maximum(second, np.minimum(best, row), out=second)
        np.maximum(best, row, out=best)
        entropy -= row * np.log(np.maximum(row, np.float32(1e-30)))
    entropy /= np.float32(np.log(len(probabilities)))
    return np.stack([best - second, entropy.clip(0, 1)])
