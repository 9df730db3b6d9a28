"""The labels of a training layer, and which of its features give no samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..rasters.counts import PixelCounts
from ..rasters.grid import Grid
from ..rasters.legend import (
    ClassStyles,
    Key,
    Legend,
    encode_labels,
    label_key,
)
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import CLASS, CLASS_COLOUR, CLASS_NAME
from ..runtime.job import Job
from ..runtime.text import Names, counted
from .footprints import CONTESTED, Footprints
from .groups import encode_groups, in_order_of_appearance
from .misspellings import report_misspellings
from .placing import placed
from .reading import TableLike, read_table
from .table import Table


def read_training(training: TableLike, grid: Grid, job: Job) -> Table:
    """A layer whose features can be placed on the grid."""
    table = placed(read_table(training, job=job), grid, job)
    if not len(table) or table.geometries is None:
        raise LandlearnError(
            f"'{table.name}' has no features with a geometry. Choose a layer of points, lines or "
            "polygons, or a table with the fields x and y, lon and lat, or WKT, and check its "
            "filter and selection."
        )
    return table


def read_labels(
    table: Table, class_field: str | None, ignore_classes: Names, job: Job
) -> tuple[Array, Legend, ClassStyles]:
    """Each training feature's index into the legend or -1, that legend, and the layer's style.

    Without a class field all are of one class, and the legend is empty.
    """
    if not class_field:
        return np.zeros(len(table), np.int64), Legend(()), {}
    class_field = table.require(class_field, "class_field")
    where, class_styles = (
        f"the field '{class_field}' of '{table.name}'",
        table.class_styles(class_field),
    )
    if class_field == table.key:
        job.warn(f"Each feature is a class, as {where} is the layer's own id.")
    column = table.columns[class_field]
    classes, legend = encode_labels(column, where, job, ignore_classes, class_styles)
    report_misspellings(table, class_field, classes, legend, job)
    if legend.is_text:
        legend = named_by_domain(legend, table.domains.get(class_field, {}))
    return classes, legend, class_styles


def named_by_domain(legend: Legend, domain: Mapping[Key, str]) -> Legend:
    """The legend with the names of a coded domain, unless those would join two classes."""
    names = [domain.get(label_key(name) or 0, name) for name in legend.names]
    if len({label_key(name) for name in names} - {None}) < len(names):
        return legend
    pairs = zip(legend.classes, names, strict=True)
    return replace(legend, classes=tuple(entry._replace(name=name) for entry, name in pairs))


def user_groups(values: Array, fallback: Array) -> Array:
    """The values of a group field, or new numbers if some rows have to follow `fallback`."""
    complete = all(label_key(value) is not None for value in set(values.tolist()))
    return values if complete else in_order_of_appearance(encode_groups(values, fallback))


def report_unused(
    table: Table, classes: Array, footprints: Footprints, counts: PixelCounts, job: Job
) -> None:
    is_empty = (classes >= 0) & (footprints.dimensions < 0)
    unused = (classes >= 0) & ~is_empty
    unused[counts.codes[counts.codes >= 0]] = False
    outside = unused & ~footprints.is_near
    contested = int(counts.counts[counts.codes == CONTESTED].sum())
    losses = (
        (is_empty.sum(), "feature", "without a geometry"),
        (outside.sum(), "feature", "outside the rasters"),
        ((unused & ~outside).sum(), "feature", "with no pixel of their own"),
        (contested, "pixel", "claimed by two classes"),
    )
    skipped = [f"{counted(int(count), noun)} {why}" for count, noun, why in losses if count]
    if not (counts.codes >= 0).any():
        cause = "; ".join(skipped) or "no feature has a usable label"
        raise LandlearnError(
            f"'{table.name}' gives no samples: {cause}. "
            "Check its labels, and that it lies on the rasters with the right CRS set on each."
        )
    for loss in skipped:
        job.warn(f"Skipped in '{table.name}': {loss}.")


def class_columns(legend: Legend, class_styles: ClassStyles, classes: Array) -> dict[str, Array]:
    """The labels, and the names and colours of a style, which no table format would keep."""
    if not legend:
        return {}
    columns = {CLASS: legend.labels}
    if not legend.is_text and legend.names != [str(code) for code in legend.codes]:
        columns[CLASS_NAME] = np.array(legend.names, object)
    if any(style.colour for style in class_styles.values()):
        columns[CLASS_COLOUR] = np.array([entry.colour for entry in legend.classes], object)
    return {name: column[classes] for name, column in columns.items()}
