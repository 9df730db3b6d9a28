"""The rows of a table that a finished model has learnt from."""

from __future__ import annotations

import numpy as np

from ..errors import LandlearnError, listing
from ..job import Job
from ..models.model import Model
from ..models.validation import HELD_OUT
from ..samples.dataset import Samples, feature_matrix, is_usable, read_classes, read_groups, regroup
from ..samples.fields import CLASS
from ..samples.table import Table
from ..text import counted
from .ranges import require_table_units


def known_samples(
    model: Model,
    table: Table,
    group_field: str | None,
    validation: str,
    block_size: float | None,
    job: Job,
) -> Samples:
    """The model's features, gaps filled as it fills them, without the classes that it ignored."""
    features, legend = list(model.features), model.legend
    if not (field := table.find(model.target or CLASS)):
        raise LandlearnError(
            f"'{table.name}' has no field '{model.target or CLASS}'. Give the SAMPLES that the "
            "model was trained on."
        )
    if legend:
        labels, own = read_classes(table, field, None, job.quiet())
        y = np.array([*map(legend.find, own.labels), -1])[labels]
    else:
        y = table.numbers(field)
    X = feature_matrix(table, features, job)
    usable = is_usable(np.isnan(X).sum(axis=1), len(features), model.fill is not None)
    rows = np.flatnonzero(usable & (y >= 0 if legend else ~np.isnan(y)))
    if len(np.unique(y[rows])) < 2:
        wanted = f"two of the model's classes ({listing(legend.names)})" if legend else "two values"
        raise LandlearnError(
            f"The complete rows of '{table.name}' do not have even {wanted} in '{field}'. Give the "
            "SAMPLES that the model was trained on."
        )
    X, y = X[rows], y[rows]
    require_table_units(model, X, table.name, job)
    if legend:
        present, y = np.unique(y, return_inverse=True)
        legend = legend.subset(present)
    groups = regroup(table, read_groups(table, group_field)[1], rows, validation, block_size)
    grouping = "blocks" if block_size else "rows" if groups.max() + 1 == len(rows) else "groups"
    _compare(model, table.name, len(rows), HELD_OUT[grouping], job)
    X = X if model.fill is None else np.where(np.isnan(X), model.fill, X)
    return Samples(table.name, field, features, features, X, y, legend, groups, grouping, rows)


def _compare(model: Model, name: str, count: int, held_out: str, job: Job) -> None:
    job.info(f"{counted(count, 'sample')} of '{name}', with {held_out}.")
    if (trained := model.settings.get("samples", count)) != count:
        job.warn(
            f"The model was trained on {trained} samples, but '{name}' gives {count}. The area "
            "holds only if SAMPLES is what the model has seen."
        )
    if (validated := model.validation.get("held_out", held_out)) != held_out:
        job.warn(
            f"The model was validated with {validated}, so its accuracy does not speak for this "
            "area. Set GROUP_FIELD, BLOCK_SIZE and VALIDATION as in training."
        )
