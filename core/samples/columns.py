"""Which columns of a table are features."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import GROUP, PREDICTED, SEGMENT, WEIGHT, is_bookkeeping
from ..runtime.job import Job
from ..runtime.limits import MAX_FEATURES
from ..runtime.text import Names, folded, matches, split_names
from . import cells
from .placing import coordinate_fields
from .table import Table

# As Earth Engine, a shapefile of its export, and pandas call them.
_ROW_NUMBERS = ("system:index", "system_index", "system_ind", "unnamed: 0")


def choose_features(
    table: Table,
    wanted: Names,
    taken: Collection[str],
    labels: Array,
    job: Job,
    *,
    allow_none: bool = False,
) -> tuple[dict[str, Array], list[str]]:
    """The features' values by name, and all that could have been features, in table order.

    `taken` holds the label and group fields, and `labels` each row's class or -1, or as floats the
    target's values. With `allow_none`, a table need not have a numeric feature.
    """
    offered = [name for name in table.columns if name not in taken and _is_measurement(table, name)]
    entries = split_names(wanted, table.columns)
    if not entries:
        _require_samples(table)
    named = {name for entry in entries for name in _resolve(table, entry, offered, taken)}
    if (count := len({*named, *offered})) > MAX_FEATURES:
        raise LandlearnError(
            f"'{table.name}' has {count:,} numeric columns; the limit is {MAX_FEATURES:,} "
            "features. Remove some."
        )
    # A band that was sampled without a value still counts when bands are matched by position.
    blank = [name for name in table.columns if name not in taken and _is_blank_band(table, name)]
    chosen = named if entries else {*offered, *blank}
    values = _read_numbers(table, [name for name in table.columns if name in chosen], job)
    if entries:
        left_out, offered = [], [*named, *offered]
    else:
        left_out = _not_default(table, values, taken, labels, job)
        values = {name: column for name, column in values.items() if name not in left_out}
    labelled = ~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0
    empty = [name for name, column in values.items() if np.isnan(column[labelled]).all()]
    # If all are empty, the refusal for missing values names the likelier causes.
    if empty and (allow_none or len(empty) < len(values)):
        job.warn(f"Left out, as no sample of '{table.name}' has a value in them: {listing(empty)}.")
        values = {name: column for name, column in values.items() if name not in empty}
    if not (values or allow_none):
        raise LandlearnError(
            f"'{table.name}' has no numeric column to learn from; its fields are "
            f"{listing(table.columns)}. Run `sample_rasters()` first, or name columns in "
            "`features`."
        )
    sampled = {*offered, *blank}.difference(left_out)
    return values, [name for name in table.columns if name in sampled]


def _read_numbers(table: Table, names: list[str], job: Job) -> dict[str, Array]:
    values, fills = {}, []
    for name in names:
        job.check()
        stored = table.stored_numbers(name)
        is_fill = cells.is_fill(stored)
        if is_fill.any():
            found = listing(f"{fill:.10g}" for fill in np.unique(stored[is_fill]))
            fills.append(f"{name} ({is_fill.sum():,} of {found})")
        values[name] = np.where(is_fill, np.nan, stored)
    if fills:
        job.warn(f"Fill values in '{table.name}' are taken as missing: {listing(fills)}.")
    return values


def _not_default(
    table: Table, values: dict[str, Array], taken: Collection[str], labels: Array, job: Job
) -> list[str]:
    """The numeric columns that are no features unless they are named."""
    others = [name for name in table.columns if name not in taken and name not in values]
    if texts := [name for name in others if not (is_bookkeeping(name) or table.is_numeric(name))]:
        job.info(f"Not features, as they are empty or hold text: {listing(texts)}.")
    leaks = [
        name
        for name, column in values.items()
        if _counts_rows(table, name, column) or _leaks_target(column, labels)
    ]
    if leaks:
        job.warn(f"Not features, as they recode the label or count rows: {listing(leaks)}.")
    places = _coordinates(table, values, taken)
    # Where x and y are all there is, they are what the table is about.
    if not (places and values.keys() - {*leaks, *places}):
        return leaks
    job.warn(
        f"Not features, as they are coordinates: {listing(places)}. To learn from them too, name "
        "them and the others in `features`."
    )
    return [*leaks, *places]


def _coordinates(table: Table, values: dict[str, Array], taken: Collection[str]) -> list[str]:
    """The columns that place the rows, from which a model would learn where its samples lie."""
    names = [*table.columns]
    # In a sample table, what follows the groups was read from the rasters that the user chose.
    if GROUP in names:
        names = names[: names.index(GROUP)]
    others = {name: table.columns[name] for name in names if name not in taken}
    return [name for name in coordinate_fields(replace(table, columns=others)) if name in values]


def _require_samples(table: Table) -> None:
    if table.holds_shapes() and not table.find(SEGMENT):
        raise LandlearnError(
            f"'{table.name}' holds polygons or lines, not samples of rasters, so a model would "
            "learn from its attributes. Run `sample_rasters()` or `object_features()` on it first. "
            "If its fields are the measurements to learn from, name them in `features`."
        )


def _is_blank_band(table: Table, name: str) -> bool:
    column = table.columns[name]
    is_sampled = GROUP in table.columns and not is_bookkeeping(name)
    return is_sampled and column.dtype == object and cells.is_blank(column)


def _is_measurement(table: Table, name: str) -> bool:
    if is_bookkeeping(name) or name == table.key:
        return False
    return not (name.startswith("p_") and table.find(PREDICTED)) and table.is_numeric(name)


def _resolve(table: Table, entry: str, offered: list[str], taken: Collection[str]) -> list[str]:
    if not table.find(entry) and (fitting := [name for name in offered if matches(name, entry)]):
        return fitting
    name = table.require(entry, "features")
    if name in taken or folded(name) == WEIGHT:
        held = "the labels or the groups" if name in taken else "the sampling weights"
        raise LandlearnError(
            f"The field '{name}' of '{table.name}' holds {held}, so it cannot "
            "be a feature too. Take it out of `features`."
        )
    return [name]


def _counts_rows(table: Table, name: str, values: Array) -> bool:
    """Whether a column numbers the rows, which may have been sorted or thinned since."""
    if folded(name) in _ROW_NUMBERS:
        return True
    rows = np.flatnonzero(~np.isnan(values))
    values, count = values[rows], len(rows)
    if count < 10 or (values != np.round(values)).any():
        return False
    steps, span = np.diff(values), np.ptp(values) + 1
    if GROUP in table.columns:  # a band may rise from each sampled pixel to the next
        return bool(values[0] in (0, 1) and (steps == np.diff(rows)).all())
    if (steps > 0).all():
        return bool(span <= 5 * count)
    # So many measurements in so small a range would repeat a value.
    return bool(span <= (2 if count >= 30 else 1) * count and len(np.unique(values)) == count)


def _leaks_target(values: Array, classes: Array) -> bool:
    """Whether a column maps one to one onto the classes or the target."""
    if classes.dtype.kind == "f":
        known = ~np.isnan(classes + values)
        varies = known.sum() > 3 and np.ptp(values[known]) and np.ptp(classes[known])
        return bool(varies and abs(np.corrcoef(values[known], classes[known])[0, 1]) > 1 - 1e-12)
    known = (classes >= 0) & ~np.isnan(values)
    values, classes = values[known], classes[known]
    present, first, index = np.unique(classes, return_index=True, return_inverse=True)
    distinct = len(np.unique(values[first])) == len(present) > 1
    return distinct and len(values) > len(present) and bool((values == values[first][index]).all())
