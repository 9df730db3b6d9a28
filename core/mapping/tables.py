"""Applying a model to the rows of a table."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..models.file import ModelLike, load_model
from ..models.model import Model
from ..models.ranges import require_table_units
from ..models.shift_check import report_shift, table_shift
from ..rasters.blocks import Block, Blocks
from ..rasters.classmap import class_profile
from ..rasters.legend import Legend
from ..rasters.missing import imputed, is_usable
from ..rasters.source import RasterLike, Source
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import PREDICTED
from ..runtime.job import Job
from ..runtime.outputs import PathLike, outputs
from ..runtime.text import counted
from ..samples.categories import count_unseen, report_unseen
from ..samples.dataset import feature_matrix
from ..samples.footprints import Footprints
from ..samples.placing import placed
from ..samples.reading import TableLike, read_table
from ..samples.table import Table
from ..samples.targets import most_probable
from .predict import value_layer

_ROWS_A_TASK = 1 << 16


def predict_features(
    model: ModelLike, table: TableLike, *, check_ranges: bool = True, job: Job | None = None
) -> Table:
    """The table with `predicted` and a probability `p_<class>` for each class.

    A regression forest gives `p_spread`, the standard deviation over its trees, in their place.
    All are NULL in a row that lacks values the model needs, and replace an earlier prediction.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> predicted = core.predict_features(core.train(table, "naive_bayes").model, table)
    >>> list(predicted.columns)[-7:-4]
    ['predicted', 'p_bare field', 'p_crop']
    """
    job, model = job or Job(), load_model(model, job)
    table = read_table(table, job=job)
    X = feature_matrix(table, list(model.features), job, model.categories)
    if check_ranges:
        require_table_units(model, X, table.name, job)
        shift = job.without_progress().call(lambda: table_shift(model, X))
        report_shift(model, shift, f"'{table.name}'", "fields", job)
    outputs = apply_to_rows(model, X, job)
    usable = ~np.isnan(outputs[0])
    if not usable.any():
        empty = [
            name for name, column in zip(model.features, X.T, strict=True) if np.isnan(column).all()
        ]
        raise LandlearnError(
            f"No row of '{table.name}' has the values that the model needs (empty fields: "
            f"{listing(empty)}). Check the layer's filter, or train with `missing='impute'`."
        )
    if not usable.all():
        job.warn(f"Left NULL, for missing values: {counted(int((~usable).sum()), 'row')}.")
    unseen = count_unseen((column[usable] for column in X.T), model.features, model.categories)
    report_unseen(unseen, model.features, "row", job)
    added = (
        _class_columns(model.legend, outputs) if model.is_classifier else _value_columns(outputs)
    )
    stale = {table.find(name) for name in added}
    if table.find(PREDICTED):
        stale |= {name for name in table.columns if name.startswith("p_")} - set(model.features)
    kept = {name: column for name, column in table.columns.items() if name not in stale}
    return replace(table, columns={**kept, **added})


def _class_columns(legend: Legend, outputs: Array) -> dict[str, Array]:
    labels = legend.labels.astype(object)[most_probable(np.nan_to_num(outputs))]
    labels[np.isnan(outputs[0])] = None
    shares = zip(legend.field_names, outputs.astype(np.float64).round(6), strict=True)
    return {PREDICTED: labels, **{f"p_{name}": column for name, column in shares}}


def _value_columns(outputs: Array) -> dict[str, Array]:
    return dict(zip((PREDICTED, "p_spread"), outputs.astype(np.float64), strict=False))


def apply_to_rows(model: Model, X: Array, job: Job) -> Array:
    """The model's (outputs, rows) for (rows, features); NaN where too many values are missing."""
    missing = np.isnan(X)
    rows = np.flatnonzero(is_usable(missing.sum(axis=1), X.shape[1], model.fill is not None))
    X = imputed(X, model.fill, missing)
    outputs = np.full((model.n_outputs, len(X)), np.nan, np.float32)
    parts = [rows[start : start + _ROWS_A_TASK] for start in range(0, len(rows), _ROWS_A_TASK)]
    for part, result in zip(
        parts, job.map(lambda part: model.predict_bands(X[part].T), parts), strict=True
    ):
        outputs[:, part] = result
    return outputs


def paint_predictions(
    model: ModelLike, table: Table, grid: RasterLike, output: PathLike, *, job: Job | None = None
) -> None:
    """Write the `predicted` column of `predict_features` on the pixels of the raster `grid`.

    The result is a map like those of `predict`. Where features overlap, the last one shows.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> model = core.train(table, "naive_bayes").model
    >>> predicted = core.predict_features(model, table)
    >>> core.paint_predictions(model, predicted, "sentinel2.tif", "painted.tif")
    """
    job = job or Job()
    model, source = load_model(model, job), Source(grid)
    table = placed(table, source.grid, job)
    if table.geometries is None:
        raise LandlearnError(
            f"'{table.name}' has no geometries to paint. Give a layer that has them."
        )
    if model.is_classifier:
        legend = model.legend
        profile, labels = class_profile(legend), table.columns[PREDICTED].tolist()
        codes = dict(zip(legend.labels.tolist(), legend.codes, strict=True))
        values = np.array([codes.get(label, np.nan) for label in labels])
    else:
        values = table.numbers(PREDICTED)
        profile = value_layer(model.target, 0, np.nanmin(values), np.nanmax(values)).profile
    footprints = Footprints(table, np.where(np.isnan(values), -1, 0), source.grid, job)
    if not footprints.is_near.any():
        raise LandlearnError(
            f"No feature of '{table.name}' lies on '{source.name}'. Check `grid` and both CRSs."
        )
    # The owner of a pixel outside every feature is -1, which picks the last entry.
    palette = np.nan_to_num(np.append(values, np.nan), nan=profile.nodata).astype(profile.dtype)

    def paint(block: Block) -> tuple[list[Array], None]:
        return [palette[block.read()[0].values][None]], None

    with outputs(source.files):
        Blocks.of([footprints], job).write(paint, {output: profile}, job)
