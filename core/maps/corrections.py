"""Polygons that set the class of a map by hand."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..rasters.grid import Grid
from ..rasters.legend import Key, LandClass, Legend, label_key, require_few_classes
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.text import counted, from_text_cell, tidy
from ..samples.footprints import CONTESTED, Footprints
from ..samples.misspellings import is_near_miss
from ..samples.placing import placed
from ..samples.reading import TableLike, read_table
from .rules import DROP_WORDS, Merge, find_classes, with_classes


class Corrections(NamedTuple):
    """`numbers` gives each row of `footprints` its class in `legend`, from 1, or 0 for nodata."""

    legend: Legend
    footprints: Footprints
    numbers: Array


def read_corrections(
    corrections: TableLike, class_field: str, old: Legend, merge: Merge, grid: Grid, job: Job
) -> Corrections:
    """A label is a class after the rules, else one before them, which they apply to, else new."""
    table = placed(read_table(corrections, job=job), grid, job)
    class_field = table.require(class_field, "class_field")
    where = f"the field '{class_field}' of '{table.name}'"
    cells, domain = table.columns[class_field].tolist(), table.domains.get(class_field, {})
    keys = [label_key(cell) for cell in cells]
    labels: dict[Key, str] = {}
    for key, cell in zip(keys, cells, strict=True):
        if key is not None and key not in labels:
            text = str(key) if isinstance(key, int) else tidy(from_text_cell(str(cell)))
            labels[key] = domain.get(key, text)
    require_few_classes(len(labels), where)
    codes: dict[Key | None, int | None] = {}
    new: dict[Key, str] = {}
    for key, written in labels.items():
        is_quoted = len(written) > 2 and written[0] == written[-1] == '"'
        labels[key] = label = written[1:-1] if is_quoted else written
        if found := _one_class(merge.legend, label, where):
            codes[key] = found.code
        elif found := _one_class(old, label, where):
            codes[key] = merge.codes[found.code]
        elif label_key(label) in DROP_WORDS:
            codes[key] = None
        else:
            if not is_quoted:
                _require_distinct(label, [*merge.legend.names, *old.names], where)
            new.setdefault(label_key(label) or key, label)
    legend = with_classes(merge.legend, new, old.codes)
    for key in labels.keys() - codes.keys():
        codes[key] = find_classes(legend, labels[key], where)[0].code
    number = {
        key: 0 if code is None else legend.codes.index(code) + 1 for key, code in codes.items()
    }
    numbers = np.array([number.get(key, -1) for key in keys], np.int64)
    footprints = Footprints(table, numbers, grid, job, rescue=True)
    _report_unused(footprints, numbers, where, job)
    if new:
        job.warn(
            f"New to the map, and added to its legend from {where}: "
            f"{listing(map(repr, new.values()))}. Correct any that is mistyped. "
            f"The other classes are: {listing(merge.legend.names)}."
        )
    return Corrections(legend, footprints, numbers)


def _require_distinct(label: str, names: list[str], where: str) -> None:
    if near := [name for name in names if is_near_miss(label, name)]:
        raise LandlearnError(
            f"In {where}, '{label}' is not a class, but is nearly '{near[0]}'. Correct it. To add "
            f'a class of that name, write the label in double quotes: "{label}".'
        )


def _one_class(legend: Legend, label: str, where: str) -> LandClass | None:
    if len(found := find_classes(legend, label, where)) > 1:
        raise LandlearnError(
            f"In {where}, '{label}' is the name of the classes {listing(c.code for c in found)}. "
            "Give one of those codes, or merge them in `rules`."
        )
    return next(iter(found), None)


def _report_unused(footprints: Footprints, numbers: Array, where: str, job: Job) -> None:
    runs, is_labelled = footprints.runs, numbers >= 0
    has_shape = is_labelled & (footprints.dimensions >= 0)
    losses = (
        ((~is_labelled).sum(), "feature", f"without a label in {where}"),
        ((is_labelled & ~has_shape).sum(), "feature", "without a geometry"),
        ((has_shape & ~footprints.is_near).sum(), "feature", "off the map"),
        (runs.lengths[runs.owners == CONTESTED].sum(), "pixel", "claimed by two classes"),
    )
    skipped = [f"{counted(int(count), noun)} {why}" for count, noun, why in losses if count]
    if not (pixels := int(runs.lengths[runs.owners >= 0].sum())):
        raise LandlearnError(
            f"'{footprints.name}' corrects no pixel: {'; '.join(skipped) or 'none is covered'}. "
            "Check its labels, filter and selection, and that it lies on the map with the right "
            "CRS set on each."
        )
    for loss in skipped:
        job.warn(f"Skipped in '{footprints.name}': {loss}.")
    job.info(f"'{footprints.name}' sets the class of {counted(pixels, 'pixel')}.")
