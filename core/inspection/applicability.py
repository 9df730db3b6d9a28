"""The area of applicability: where a model has seen samples like the pixel."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..features.stack import StackLike, as_stack
from ..models.bands import model_bands, report_unseen_pixels
from ..models.conditions import require_training_conditions
from ..models.file import ModelLike, load_model
from ..models.model import Model
from ..models.predictors.stage import Columns
from ..models.ranges import require_table_units, require_training_units
from ..models.recipe import one_hot
from ..rasters.blocks import Blocks
from ..rasters.classmap import class_profile
from ..rasters.grid import Box, Extent, extent_window
from ..rasters.legend import LandClass, Legend
from ..rasters.missing import imputed, is_usable
from ..rasters.pixelwise import (
    FLOAT_NODATA,
    Coverage,
    OutputRaster,
    write_pixels,
)
from ..rasters.source import RasterLike
from ..rasters.writer import Profile, ramp_style
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.fields import CLASS
from ..runtime.job import Job
from ..runtime.options import WEIGHTINGS
from ..runtime.outputs import PathLike, outputs
from ..runtime.text import counted
from ..samples.categories import is_unseen
from ..samples.dataset import Samples, feature_matrix, read_classes
from ..samples.folds import make_folds
from ..samples.footprints import open_mask
from ..samples.groups import HELD_OUT, held_out_together
from ..samples.reading import TableLike, read_table
from ..samples.table import Table
from .dissimilarity import Dissimilarity
from .importance import feature_weights

_ROWS_IN_OLDER_MODELS = "single samples held out"
_LEGEND = Legend((LandClass(0, "outside", "#b2338f"), LandClass(1, "inside", "#e4eedc")))
_RAMP = ("#1b7837", "#a6dba0", "#f7f7f7", "#de8cc4", "#8e0152")


@dataclass(frozen=True, eq=False)
class Applicability:
    """`inside` counts the pixels whose index is at most `threshold`.

    `training` holds the index of each sample that was held out.
    """

    threshold: float
    weights: dict[str, float]
    training: Array
    inside: int
    coverage: Coverage

    @property
    def inside_share(self) -> float:
        """Of the mapped pixels."""
        return self.inside / max(self.coverage.mapped, 1)


def applicability(
    model: ModelLike,
    samples: TableLike,
    rasters: StackLike,
    output: PathLike | None = None,
    *,
    dissimilarity: PathLike | None = None,
    weighting: str = "importance",
    group_field: str | None = None,
    folds: int = 5,
    block_size: float | None = None,
    validation: str = "groups",
    mask: TableLike | RasterLike | None = None,
    invert_mask: bool = False,
    extent: Extent | Box | None = None,
    band_matching: str = "name",
    rename: str = "",
    check_ranges: bool = True,
    seed: int = 0,
    job: Job | None = None,
) -> Applicability:
    """Write the area (1 inside, 0 outside) and the index, for the pixels that `predict` maps.

    `samples` is the table that the model was trained on. The threshold comes from its folds, so
    give the options that the model was validated with: its accuracy then speaks for the inside.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> model = core.train(table, "naive_bayes").model
    >>> core.applicability(model, table, "sentinel2.tif", "area.tif").inside_share > 0.5
    True
    """
    job = job or Job()
    require_choice("weighting", weighting, WEIGHTINGS)
    if not (output or dissimilarity):
        raise LandlearnError("Nothing to write. Set `output` or `dissimilarity`.")
    with outputs() as files:
        model = load_model(model, job)
        model.require_supervised()
        stack = job.without_progress().call(lambda: as_stack(rasters, model.recipe))
        files.protect(stack.files)
        files.reserve([output, dissimilarity])
        stack.describe(job)
        bands = model_bands(model, stack, band_matching, rename, job)
        area = extent_window(stack.grid, extent)
        outside = open_mask(mask, stack.grid, job, invert_mask)
        if check_ranges:
            require_training_conditions(model.recipe, stack, bands, job)
            require_training_units(model, bands, area, job.part(0, 0.02))
        table = read_table(samples, job=job)
        known = known_samples(model, table, group_field, validation, block_size, job)
        partition = make_folds(known, folds, seed)
        if not partition.is_assessable:
            job.warn(
                f"'{table.name}' has too few groups to hold any out, so samples are measured to "
                "their neighbours and the area is too small. Label several places for each class."
            )
        weights = np.ones(len(model.features))
        if weighting == "importance":
            weights = feature_weights(model, known, seed, job.part(0.02, 0.15))
        fitting = partition, seed, job.part(0.15, 0.2)
        if encoding := one_hot(known, np.arange(len(weights))):
            X, indicators = encoding.apply(known.X.T).T, encoding.is_indicator
            index = Dissimilarity.fit(X, weights[encoding.feature], *fitting, indicators)
        else:
            index = Dissimilarity.fit(known.X, weights, *fitting)
        threshold, inside = index.threshold, []
        by_name = dict(zip(model.features, weights.tolist(), strict=True))
        ranked = sorted(by_name.items(), key=lambda item: -item[1])
        job.info(f"Weights: {listing((f'{name} {weight:.2f}' for name, weight in ranked), 40)}.")

        def apply(columns: Columns) -> Array:
            values = index.apply(encoding.feed(columns) if encoding else columns)
            for name, column in zip(model.features, columns, strict=True):
                if name in model.categories:
                    # No sample is like a category that training never saw.
                    unseen = is_unseen(column, model.categories[name])
                    values[0, unseen] = values[0, unseen].clip(2 * threshold or 1)
            inside.append(int(np.count_nonzero(values <= threshold)))
            return values

        offered = {output: _area(threshold), dissimilarity: _index(threshold)}
        wanted = {path: raster for path, raster in offered.items() if path}
        work_bytes = 5 + sum(map(len, model.categories.values()))
        blocks = Blocks.of(bands, job, area=area, mask=outside, work_bytes=work_bytes)
        coverage = write_pixels(blocks, apply, wanted, job.part(0.2, 1), model.fill)
        report_unseen_pixels(model, blocks, job.without_progress())
        held_out = index.training[~np.isnan(index.training)]
        result = Applicability(threshold, by_name, held_out, sum(inside), coverage)
        job.info(
            f"Inside the area of applicability, with a dissimilarity of at most {threshold:.4g}: "
            f"{result.inside_share:.1%} of the mapped pixels."
        )
    return result


def _area(threshold: float) -> OutputRaster:
    return OutputRaster(class_profile(_LEGEND), lambda index: (index <= threshold).view(np.uint8))


def _index(threshold: float) -> OutputRaster:
    """The ramp turns from green to purple at the threshold."""
    style = ramp_style(0, 2 * threshold or 1, colours=_RAMP)
    metadata = {"THRESHOLD": repr(threshold)}
    profile = Profile(
        ["dissimilarity"], np.float32, FLOAT_NODATA, style, metadata, is_prediction=True
    )
    return OutputRaster(profile, np.asarray)


def known_samples(
    model: Model,
    table: Table,
    group_field: str | None,
    validation: str,
    block_size: float | None,
    job: Job,
) -> Samples:
    """The model's features, gaps filled as it fills them, without the classes that it ignored."""
    features, target = list(model.features), model.target_type
    if not (field := table.find(model.target or CLASS)):
        raise LandlearnError(
            f"'{table.name}' has no field '{model.target or CLASS}'. Give the `samples` that the "
            "model was trained on."
        )
    if model.is_classifier:
        labels, own = read_classes(table, field, None, job.quiet())
        y = np.array([*map(model.legend.find, own.labels), -1])[labels]
        wanted = f"two of the model's classes ({listing(model.legend.names)})"
    else:
        y, wanted = table.numbers(field), "two values"
    X = feature_matrix(table, features, job, model.categories)
    usable = is_usable(np.isnan(X).sum(axis=1), len(features), model.fill is not None)
    rows = np.flatnonzero(usable & target.is_labelled(y))
    if len(np.unique(y[rows])) < 2:
        raise LandlearnError(
            f"The complete rows of '{table.name}' do not have even {wanted} in '{field}'. Give the "
            "`samples` that the model was trained on."
        )
    X, y = X[rows], y[rows]
    require_table_units(model, X, table.name, job)
    target, _, y = target.compact(y)
    groups, grouping = held_out_together(
        table, rows, group_field, validation, block_size, job, field
    )
    _compare(model, table.name, len(rows), HELD_OUT[grouping], job)
    X = imputed(X, model.fill)
    known = Samples(table.name, field, features, features, X, y, target, groups, grouping, rows)
    return replace(known, categories=model.categories)


def _compare(model: Model, name: str, count: int, held_out: str, job: Job) -> None:
    job.info(f"{counted(count, 'sample')} of '{name}', with {held_out}.")
    if (trained := model.settings.get("samples", count)) != count:
        job.warn(
            f"The model was trained on {trained} samples, but '{name}' gives {count}. The area "
            "holds only if `samples` is what the model has seen."
        )
    validated = model.validation.get("held_out", held_out)
    if (HELD_OUT["rows"] if validated == _ROWS_IN_OLDER_MODELS else validated) != held_out:
        job.warn(
            f"The model was validated with {validated}, so its accuracy does not speak for this "
            "area. Set `group_field`, `block_size` and `validation` as in training."
        )
