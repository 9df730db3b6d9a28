"""The sample table: a point for each labelled pixel, with the value of every band."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..features.stack import Stack, StackLike, as_stack
from ..rasters.blocks import Blocks, values_at
from ..rasters.classmap import ClassMap
from ..rasters.counts import PixelCounts
from ..rasters.features import Kind, sources
from ..rasters.legend import (
    ClassStyles,
    Legend,
    ignored_keys,
    require_few_classes,
)
from ..rasters.majority import MajorityClass
from ..rasters.resampling import Resampler
from ..rasters.source import RasterLike
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import GROUP, SOURCE_PREFIX, WEIGHT
from ..runtime.job import Job
from ..runtime.text import Names, counted, split_names
from ..scenes.composites import require_bands
from .cap import Cap, read_weights
from .categories import coded_fields_column
from .footprints import CONTESTED, Footprints
from .groups import in_order_of_appearance
from .labels import class_columns, read_labels, read_training, report_unused, user_groups
from .layout import given_group_columns, group_columns
from .reading import TableLike
from .recipes import recipe_column
from .table import Table, point_geometries


@dataclass(frozen=True)
class _Request:
    stack: Stack
    ignore_classes: Names
    cap: Cap


@dataclass(frozen=True)
class _Picks:
    """Sampled pixels, with each one's index into the legend, its group and other attributes."""

    name: str
    pixels: Array
    classes: Array
    groups: Array
    legend: Legend
    class_styles: ClassStyles
    weights: Array | None
    attributes: dict[str, Array] = field(default_factory=dict)


def sample_rasters(
    rasters: StackLike,
    training: TableLike | None = None,
    class_field: str | None = None,
    *,
    label_raster: RasterLike | None = None,
    group_field: str | None = None,
    keep_fields: Names = None,
    ignore_classes: Names = None,
    max_per_class: int = 5000,
    seed: int = 0,
    job: Job | None = None,
) -> Table:
    """Sample rasters under points, lines or polygons, or under a raster of class codes.

    A class with more than `max_per_class` pixels (0 for no cap) gives a random draw, spread as
    evenly as possible over its features. Missing band values are NaN. If any bands hold codes, a
    field `src_coded` lists them. `src_recipe` says how any features were made from products,
    scenes or other bands, so that a model can make them again.

    `group_id` numbers the features or patches, or square tiles where labels cover an area. If the
    groups lie in clumps, `src_clump` numbers those, and cross-validation holds them out whole.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> len(table), list(table.columns)[:4]
    (300, ['class', 'group_id', 'cap_weight', 'B02'])
    """
    job, stack = job or Job(), as_stack(rasters)
    stack.require_bands()
    stack.describe(job)
    require_bands(stack.features)
    request = _Request(stack, ignore_classes, Cap(max_per_class, seed, len(stack.features)))
    if training is not None and label_raster is None:
        table = read_training(training, stack.grid, job)
        picks = _pick_features(
            request, table, class_field, group_field, keep_fields, job.part(0, 0.4)
        )
    elif label_raster is not None and training is None:
        picks = _pick_labels(request, label_raster, job.part(0, 0.4))
    else:
        raise LandlearnError("Give the labels in exactly one of `training` and `label_raster`.")
    values = values_at(stack.features, picks.pixels, job.part(0.4, 1))
    missing = np.isnan(values)
    if group_field and training is not None:
        groups = given_group_columns(picks.groups)
    else:
        groups = group_columns(
            picks.pixels,
            picks.groups,
            picks.classes,
            picks.weights,
            stack.features[missing.sum(axis=1).argmin()],
            job.without_progress(),
            are_drawn=training is not None,
        )
    _report(replace(picks, groups=groups[GROUP]), stack, missing, job)
    coded = [band.name for band in stack.features if band.kind == Kind.CATEGORICAL]
    columns = {
        **class_columns(picks.legend, picks.class_styles, picks.classes),
        **groups,
        **({} if picks.weights is None else {WEIGHT: picks.weights}),
        **picks.attributes,
        **dict(zip(stack.names, values, strict=True)),
        **coded_fields_column(coded, len(picks.pixels)),
        **recipe_column(stack.recipe, picks.classes),
    }
    centres = stack.grid.centres(*np.divmod(picks.pixels, stack.grid.width))
    return Table(picks.name, columns, point_geometries(centres), stack.grid.crs)


def _pick_features(
    request: _Request,
    table: Table,
    class_field: str | None,
    group_field: str | None,
    keep_fields: Names,
    job: Job,
) -> _Picks:
    grid = request.stack.grid
    classes, legend, class_styles = read_labels(table, class_field, request.ignore_classes, job)
    kept = [table.require(name, "keep_fields") for name in split_names(keep_fields, table.columns)]
    group_field = group_field and table.require(group_field, "group_field")
    footprints = Footprints(table, classes, grid, job, rescue=True)
    counts = PixelCounts(footprints.blocks(job), job.part(0, 0.6))
    report_unused(table, classes, footprints, counts, job)
    owner_classes = np.where(counts.codes == CONTESTED, -1, classes[counts.codes.clip(0)])
    # Unlabelled points have no class to cap, and whoever samples them wants them all.
    capped = bool(class_field or (footprints.dimensions > 0).any())
    pixels, rows, weights = request.cap.draw(counts, owner_classes, capped, job.part(0.6, 1))
    if (own := read_weights(table, rows, job)) is not None:  # a sample table, sampled again
        weights = own if weights is None else weights * own
    groups = in_order_of_appearance(np.where(footprints.dimensions[rows] == 0, -1 - pixels, rows))
    if group_field:
        groups = user_groups(table.columns[group_field][rows], groups)
    attributes = {SOURCE_PREFIX + name: table.columns[name][rows] for name in kept}
    return _Picks(
        table.name, pixels, classes[rows], groups, legend, class_styles, weights, attributes
    )


def _pick_labels(request: _Request, raster: RasterLike, job: Job) -> _Picks:
    from ..rasters.patches import patch_ids  # SciPy is slow to load, and only this needs it

    grid = request.stack.grid
    labels = ClassMap(raster, grid, job.without_progress())
    if os.path.exists(path := labels.source.path) and any(
        os.path.exists(source.path) and os.path.samefile(source.path, path)
        for source in sources(request.stack.features)
    ):
        raise LandlearnError(
            f"'{labels.name}' is both `label_raster` and one of `rasters`, so the model would be "
            "given its answers. Take it out of `rasters`, or out of that folder."
        )
    classes = MajorityClass(labels) if Resampler(labels.source, grid).is_finer else labels
    for note in labels.source.notes:
        job.info(note)
    blocks, where = Blocks.squares([classes], job.tile_size), f"the raster '{labels.name}'"
    counts = PixelCounts(blocks, job.part(0, 0.3), None, partial(require_few_classes, where=where))
    class_styles = labels.class_styles()
    ignored = ignored_keys(request.ignore_classes, counts.codes.tolist(), class_styles, job)
    legend = Legend.from_codes(set(counts.codes.tolist()) - ignored, class_styles)
    if not len(legend):
        raise LandlearnError(
            f"'{labels.name}' has no labelled pixel on the rasters. Check its CRS, its nodata "
            "value and `ignore_classes`."
        )
    labels.require_clear_background(legend.codes)
    wanted = np.isin(counts.codes, legend.codes)
    owner_classes = np.where(wanted, np.searchsorted(legend.codes, counts.codes), -1)
    pixels, codes, weights = request.cap.draw(counts, owner_classes, True, job.part(0.3, 0.6))
    groups = in_order_of_appearance(patch_ids(blocks, pixels, job.part(0.6, 1)))
    return _Picks(
        labels.name,
        pixels,
        np.searchsorted(legend.codes, codes),
        groups,
        legend,
        class_styles,
        weights,
    )


def _report(picks: _Picks, stack: Stack, missing: Array, job: Job) -> None:
    job.info(
        f"Sampled {counted(len(picks.pixels), 'pixel')} in "
        f"{counted(len(set(picks.groups.tolist())), 'group')}."
    )
    incomplete = missing.any(axis=0)
    if incomplete.any():
        gaps = zip(stack.names, missing.sum(axis=1), strict=True)
        job.warn(
            f"Missing values in {counted(int(incomplete.sum()), 'sample')}: "
            f"{listing(f'{name} ({count:,})' for name, count in gaps if count)}."
        )
    sizes = []
    for index, name in enumerate(picks.legend.names):
        own = picks.classes == index
        sizes.append(f"'{name}' ({own.sum():,})")
        if not (own & ~incomplete).any():
            job.warn(f"The class '{name}' is left without {'complete ' * bool(own.any())}samples.")
    job.info(f"Samples by class: {listing(sizes, 30)}.")
