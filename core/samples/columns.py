"""Which columns of a table are features."""

from collections.abc import Collection

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import PREDICTED, is_bookkeeping
from ..runtime.job import Job
from ..runtime.limits import MAX_FEATURES
from ..runtime.text import Names, matches, split_names
from .table import Table


def choose_features(
    table: Table, wanted: Names, taken: Collection[str], labels: Array, job: Job
) -> tuple[dict[str, Array], list[str]]:
    """The features' values by name, and all that could have been features, in table order.

    `taken` holds the label and group fields, and `labels` each row's class or -1, or as floats the
    target's values.
    """
    offered = [name for name in table.columns if name not in taken and _is_measurement(table, name)]
    entries = split_names(wanted, table.columns)
    named = {name for entry in entries for name in _resolve(table, entry, offered, taken)}
    if (count := len({*named, *offered})) > MAX_FEATURES:
        raise LandlearnError(
            f"'{table.name}' has {count:,} numeric columns; the limit is {MAX_FEATURES:,} "
            "features. Remove some."
        )
    values = {}
    for name in table.columns:
        if name in (named if entries else offered):
            job.check()
            values[name] = table.numbers(name)
    if entries:
        return values, [name for name in table.columns if name in named or name in offered]
    texts = [
        n
        for n in table.columns
        if n not in taken and not (is_bookkeeping(n) or table.is_numeric(n))
    ]
    if texts:
        job.info(f"Not features, as they are empty or hold text: {listing(texts)}.")
    leaks = [name for name in values if _leaks_target(table, name, values[name], labels)]
    if leaks:
        job.warn(f"Not features, as they recode the label or count rows: {listing(leaks)}.")
    values = {name: column for name, column in values.items() if name not in leaks}
    if not values:
        raise LandlearnError(
            f"'{table.name}' has no numeric column to learn from; its fields are "
            f"{listing(table.columns)}. Run `sample_rasters()` first, or name columns in "
            "`features`."
        )
    return values, [*values]


def _is_measurement(table: Table, name: str) -> bool:
    if is_bookkeeping(name) or name == table.key:
        return False
    return not (name.startswith("p_") and table.find(PREDICTED)) and table.is_numeric(name)


def _resolve(table: Table, entry: str, offered: list[str], taken: Collection[str]) -> list[str]:
    if not table.find(entry) and (fitting := [name for name in offered if matches(name, entry)]):
        return fitting
    name = table.require(entry, "features")
    if name in taken:
        raise LandlearnError(
            f"The field '{name}' of '{table.name}' holds the labels or the groups, so it cannot "
            "be a feature too. Take it out of `features`."
        )
    return [name]


def _leaks_target(table: Table, name: str, values: Array, classes: Array) -> bool:
    """Whether a column maps one to one onto the classes or the target, or is a row number."""
    leads = name == next(iter(table.columns)) and len(values) > 9
    if leads and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return True
    if classes.dtype.kind == "f":
        known = ~np.isnan(classes + values)
        varies = known.sum() > 3 and np.ptp(values[known]) and np.ptp(classes[known])
        return bool(varies and abs(np.corrcoef(values[known], classes[known])[0, 1]) > 1 - 1e-12)
    known = (classes >= 0) & ~np.isnan(values)
    values, classes = values[known], classes[known]
    present, first, index = np.unique(classes, return_index=True, return_inverse=True)
    distinct = len(np.unique(values[first])) == len(present) > 1
    return distinct and len(values) > len(present) and bool((values == values[first][index]).all())
