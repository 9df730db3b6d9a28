"""Features that hold codes or names, not measurements, and how a table says which they are."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..rasters.legend import label_key
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import SOURCE_PREFIX, is_bookkeeping
from ..runtime.job import Job
from ..runtime.limits import MAX_CATEGORIES, MAX_FEATURES
from ..runtime.text import Names, counted, matches, split_names
from .table import Table

CODED_FIELDS = f"{SOURCE_PREFIX}coded"
"""The field of a sample table that lists its categorical fields. Every format can hold a field."""

type Categories = Mapping[str, Sequence[float] | Sequence[str]]
"""For each categorical feature, its codes or its names.

Arrays of features hold a code as it is, and a name as its index in this list, or -1.
"""


def coded_fields_column(names: Sequence[str], rows: int) -> dict[str, Array]:
    """The column that marks these fields as categorical, if there are any."""
    return {CODED_FIELDS: np.full(rows, "; ".join(names), object)} if names else {}


def categorical_fields(table: Table, wanted: Names, taken: Collection[str]) -> list[str]:
    """The fields that `wanted` names or matches, and those that the table marks, in its order."""
    free = [name for name in table.columns if name not in taken]
    found: set[str | None] = set()
    if marker := table.find(CODED_FIELDS):
        lists = {cell for cell in table.columns[marker].tolist() if isinstance(cell, str)}
        found.update(map(table.find, split_names(lists, table.columns)))
    for entry in split_names(wanted, table.columns):
        fitting = [n for n in free if matches(n, entry) and not is_bookkeeping(n)]
        if table.find(entry) or not fitting:
            fitting = [table.require(entry, "categorical")]
        if fitting[0] in taken:
            raise LandlearnError(
                f"The field '{fitting[0]}' of '{table.name}' holds the labels or the groups, so it "
                "cannot be a feature too. Take it out of `categorical`."
            )
        found.update(fitting)
    return [name for name in free if name in found]


def with_numbered_names(table: Table, fields: Iterable[str]) -> tuple[Table, dict[str, list[str]]]:
    """The table with indices in those of these fields that hold text, and the names they index."""
    columns, names = dict(table.columns), {}
    for field in fields:
        column = table.columns[field]
        cells = dict.fromkeys(column.tolist() if column.dtype == object else ())
        keys = {key: cell for cell in reversed(cells) if (key := _key(cell)) is not None}
        if not _are_numbers(keys):
            names[field] = sorted(str(cell).strip() for cell in keys.values())
            columns[field] = name_indices(column, names[field])
    return (replace(table, columns=columns) if names else table), names


def name_indices(column: Array, names: Sequence[object]) -> Array:
    """Each cell's index into `names`, compared as labels are; -1 for others, and NaN if empty."""
    places = {None: np.nan, **{_key(name): float(place) for place, name in enumerate(names)}}
    cells = [None if _is_nan(cell) else cell for cell in column.tolist()]
    found = {cell: places.get(_key(cell), -1.0) for cell in set(cells)}
    return np.array([found[cell] for cell in cells])


def categories_of(
    columns: Mapping[str, Array], names: Mapping[str, list[str]], where: str
) -> Categories:
    """The categories in the training rows of these columns, within the limits."""
    categories: dict[str, Sequence[float] | Sequence[str]] = {}
    for field, column in columns.items():
        codes = np.unique(column[~np.isnan(column)])
        if (count := len(codes)) > MAX_CATEGORIES:
            raise LandlearnError(
                f"The categorical feature '{field}' of '{where}' has {count:,} different values; "
                f"the limit is {MAX_CATEGORIES}. Merge its categories or leave it out. If it is a "
                "measurement, take it out of `categorical`, or remove the band's palette."
            )
        if len(np.unique(codes.astype(np.float32))) < len(codes):
            raise LandlearnError(
                f"The codes of '{field}' in '{where}', such as {codes[-1]:.15g}, have too many "
                "digits to be kept apart. Renumber them below 16,777,216."
            )
        if field in names:
            categories[field] = [names[field][int(code)] for code in codes]
        else:
            categories[field] = [int(code) if code % 1 == 0 else code for code in codes.tolist()]
    if (count := sum(map(len, categories.values()))) > MAX_FEATURES:
        raise LandlearnError(
            f"The categorical features of '{where}' have {count:,} categories in all; the limit is "
            f"{MAX_FEATURES:,}. Leave some out with `features`."
        )
    return categories


def has_names(categories: Sequence[object]) -> bool:
    """Whether a feature's categories are text."""
    return any(isinstance(category, str) for category in categories)


def stored_codes(categories: Sequence[object]) -> Array:
    """The float32 value that stands for each of a feature's categories."""
    return np.array(range(len(categories)) if has_names(categories) else categories, np.float32)


def category_name(categories: Sequence[object], code: float) -> str:
    """What to call a value of a feature that has these categories."""
    places = np.flatnonzero(stored_codes(categories) == np.float32(code))
    return str(categories[places[0]]) if len(places) else f"{code:.10g}"


def by_frequency(column: Array) -> Array:
    """The codes in a column, commonest first.

    Ties go by first appearance, so that renumbering the codes cannot change a model.
    """
    known = column[~np.isnan(column)]
    codes, first, counts = np.unique(known, return_index=True, return_counts=True)
    return codes[np.lexsort((first, -counts))]


def count_unseen(columns: Iterable[Array], features: Sequence[str], known: Categories) -> Array:
    """For one vector a feature, how many values of each are none of its `known` categories."""
    counts = np.zeros(len(features), np.int64)
    for index, (name, column) in enumerate(zip(features, columns, strict=True)):
        if name in known:
            counts[index] = np.count_nonzero(is_unseen(column, known[name]))
    return counts


def is_unseen(column: Array, categories: Sequence[object]) -> Array:
    """Which values are neither missing nor among these categories."""
    values = np.asarray(column, np.float32)
    return ~(np.isin(values, stored_codes(categories)) | np.isnan(values))


def report_unseen(counts: Array, features: Sequence[str], noun: str, job: Job) -> None:
    """Warn of the `count_unseen` pixels or rows."""
    pairs = zip(features, counts.tolist(), strict=True)
    if found := [f"{name} ({counted(count, noun)})" for name, count in pairs if count]:
        job.warn(
            f"Categories that training never saw, in: {listing(found)}. They are taken as none of "
            "the known ones. Add samples that have them."
        )


def _key(cell: object) -> object:
    return None if _is_nan(cell) else label_key(cell)


def _is_nan(cell: object) -> bool:
    return isinstance(cell, float) and cell != cell


def _are_numbers(keys: Collection[object]) -> bool:
    """Whether the cells are numbers, and stay apart as such: 1.1 and 1.10 do not."""
    try:
        return len({float(str(key)) for key in keys}) == len(keys)
    except ValueError:
        return False
