"""The table of objects: a polygon for each, with the statistics of the rasters under it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..features.indices import IndexFeature
from ..features.stack import Stack, StackLike, as_stack
from ..models.file import ModelLike, load_model
from ..rasters.blocks import probes
from ..rasters.features import Feature, Kind
from ..rasters.source import RasterLike
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import SEGMENT
from ..runtime.job import Job
from ..runtime.options import OBJECT_STATISTICS
from ..runtime.text import Names, counted, split_names
from ..samples.categories import coded_fields_column
from ..samples.labels import read_training
from ..samples.placing import placed
from ..samples.reading import TableLike, read_table
from ..samples.recipes import recipe_column
from ..samples.table import Table, require_table_size
from . import feature_request
from .feature_request import MAJORITY, NEIGHBOURS, SHAPES, Layer, ObjectFeature, Sources
from .labels import label_objects
from .measuring import measure
from .members import Objects, from_segments, from_zones
from .shape import Neighbours, shape_features
from .texture import usual_step


def object_features(
    rasters: StackLike,
    segments: RasterLike | None = None,
    *,
    zones: TableLike | None = None,
    statistics: Names = OBJECT_STATISTICS,
    red: str | int | None = None,
    green: str | int | None = None,
    nir: str | int | None = None,
    shape: bool = True,
    texture: bool = False,
    grey_step: float | None = None,
    context: bool = False,
    keep_fields: Names = None,
    model: ModelLike | None = None,
    band_matching: str = "name",
    rename: str = "",
    training: TableLike | None = None,
    class_field: str | None = None,
    group_field: str | None = None,
    ignore_classes: Names = None,
    min_overlap: float = 0.5,
    job: Job | None = None,
) -> Table:
    """Describe each id of the raster `segments`, or each polygon of `zones`.

    `red`, `green` and `nir` name or number the bands of NDVI and NDWI. A `model` decides the
    features by itself. `training` adds `class` and `group_id`. Values are NaN only for an object
    that has no pixel with data. A band of codes gives only its majority, as a categorical field.

    >>> segments = core.segment("sentinel2.tif", "segments.tif", size=400)
    >>> table = core.object_features("sentinel2.tif", "segments.tif", red="B04", nir="B08")
    >>> len(table) == segments.count and "ndvi_median" in table.columns
    True
    """
    job = job or Job()
    model = None if model is None else load_model(model, job)
    stack = as_stack(rasters, None if model is None else model.recipe)
    if (segments is None) == (zones is None):
        raise LandlearnError("Give the objects in exactly one of `segments` and `zones`.")
    if training is not None and not class_field:
        raise LandlearnError("`training` needs `class_field`. Set it to the field of the classes.")
    if not 0 <= min_overlap <= 1 or not 0 <= (grey_step or 0) < np.inf:
        raise LandlearnError(
            "`min_overlap` must lie from 0 to 1, and `grey_step` must be positive."
        )
    if segments is not None and split_names(keep_fields):
        raise LandlearnError("`keep_fields` copies fields of `zones`. Unset it for `segments`.")
    stack.require_bands(for_learning=model is None)
    stack.describe(job)
    roles = {"red": red, "green": green, "nir": nir}
    if model is None:
        sources = feature_request.chosen_sources(stack, roles, job)
        steps = _grey_steps(sources, grey_step, job) if texture else {}
        features = feature_request.chosen_features(
            sources, split_names(statistics), shape, steps, context
        )
    else:
        features = feature_request.model_features(model, job)
        sources = feature_request.model_sources(model, stack, roles, (band_matching, rename), job)

    def require_room(count: int) -> None:
        remedy = "Choose fewer `statistics` or bands, give a `model`, or use larger objects."
        require_table_size(count, len(features), "The objects would give", remedy)

    if segments is not None:
        objects = from_segments(segments, stack.grid, require_room, job.part(0, 0.3))
    elif zones is not None:
        layer = placed(read_table(zones, job=job), stack.grid, job)
        require_room(len(layer))
        objects = from_zones(layer, stack.grid, keep_fields, job.part(0, 0.3))
    _require_overlap(objects, stack, job)
    labels = {}
    if training is not None and class_field:
        labelling = class_field, group_field, ignore_classes, min_overlap
        labels = label_objects(
            objects,
            read_training(training, objects.cells.grid, job),
            *labelling,
            job.part(0.3, 0.4),
        )
    columns = _compute(objects, sources, features, job.part(0.4, 0.8))
    job.info(f"Described {counted(len(objects.table), 'object')} by: {listing(columns, 100)}.")
    table, outline = objects.table, objects.outline
    del objects  # its pixels take as much memory as the polygons will
    if outline:
        ids, shapes = outline(job.part(0.8, 1))
        table = replace(table, columns={SEGMENT: ids}, geometries=shapes)
    coded = [feature.name for feature in features if feature.measure == MAJORITY]
    columns |= coded_fields_column(coded, len(table))
    columns |= recipe_column(replace(stack.recipe, derived=()), np.zeros(len(table)))
    return replace(table, columns={**table.columns, **labels, **columns})


def _compute(
    objects: Objects, sources: Sources, features: Sequence[ObjectFeature], job: Job
) -> dict[str, Array]:
    count, measures = len(objects.table), {feature.measure for feature in features}
    needs = {f: f._replace(measure="mean") if f.measure == NEIGHBOURS else f for f in features}
    layers = _layers(sources, [need for need in needs.values() if need.layer])
    found = measure(objects.pixels, count, layers, job.part(0, 0.8))
    gaps = {layer.name: np.isnan(found[layer.name, layer.wanted[0]]) for layer in layers}
    if counts := [f"{n} ({c:,})" for n in gaps if (c := gaps[n][objects.pixels.present].sum())]:
        job.warn(f"Objects with no data, written as NULL, in: {listing(counts)}.")
    if measures.intersection(SHAPES):
        shapes = shape_features(objects.cells, count, job.part(0.8, 0.9))
        found |= {("", name): values for name, values in shapes.items()}
    if NEIGHBOURS in measures:
        neighbours = Neighbours(objects.cells, count, job.part(0.9, 1))
        found["", NEIGHBOURS] = neighbours.counts
        for layer, name, _ in features:
            if layer and name == NEIGHBOURS:
                found[layer, name] = neighbours.average(found[layer, "mean"])
    return {feature.name: found[feature.layer, feature.measure] for feature in features}


def _layers(sources: Sources, features: Sequence[ObjectFeature]) -> list[Layer]:
    layers = {name: Layer(name, source) for name, source in sources.items()}
    for name, what, step in dict.fromkeys(features):
        layer = layers[name]
        if step and layer.step not in (0, step):
            raise LandlearnError(
                f"`model` uses the texture of '{name}' at two steps, {layer.step:g} and {step:g}. "
                "Train it on the output of a single run."
            )
        layers[name] = replace(layer, wanted=(*layer.wanted, what), step=step or layer.step)
    return [layer for layer in layers.values() if layer.wanted]


def _require_overlap(objects: Objects, stack: Stack, job: Job) -> None:
    table, inside = objects.table, len(objects.pixels.present)
    if bool(table.crs) != bool(stack.grid.crs):
        unplaced = "the rasters have" if table.crs else f"'{table.name}' has"
        job.warn(f"As {unplaced} no CRS, objects and rasters are taken to share one.")
    if not inside:
        raise LandlearnError(
            f"No object of '{table.name}' lies on the rasters. Check the CRS of each layer."
        )
    if outside := len(table) - inside:
        job.warn(f"Left NULL, with no polygon on the rasters: {counted(outside, 'object')}.")


def _grey_steps(sources: Sources, given: float | None, job: Job) -> dict[str, float]:
    """32 levels over the whole range of bytes and indices, and over the usual one of the rest."""
    steps = {}
    for name, source in sources.items():
        if source.kind == Kind.CATEGORICAL:
            continue
        is_index = isinstance(source, IndexFeature)
        steps[name] = usual_step(2) if is_index else given or usual_step(256) * source.is_byte
    unknown = [name for name, step in steps.items() if not step]
    spreads = job.call(lambda: _spreads([sources[name] for name in unknown])) if unknown else []
    steps |= {name: usual_step(spread) for name, spread in zip(unknown, spreads, strict=True)}
    job.info(f"Width of a grey level: {listing(f'{n} {step:g}' for n, step in steps.items())}.")
    return steps


def _spreads(bands: Sequence[Feature]) -> list[float]:
    """From the 2nd to the 98th percentile of each band, in the same few windows on every run."""
    thinned = (
        [own[::7].astype(float) for own in probe] for probe in probes(bands, bands[0].grid.window)
    )
    found = zip(*thinned, strict=True)
    spreads = []
    for values in map(np.concatenate, found):
        lowest, low, high, highest = np.percentile(values if len(values) else 0, [0, 2, 98, 100])
        spreads.append(float(high - low or highest - lowest))
    return spreads
