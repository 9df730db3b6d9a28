"""Giving objects the class of the training features that they overlap."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..rasters.runs import Runs, overlaps
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import GROUP
from ..runtime.job import Job
from ..runtime.spatial import reproject
from ..runtime.text import Names, counted
from ..samples.footprints import CONTESTED, Footprints
from ..samples.groups import in_order_of_appearance
from ..samples.labels import class_columns, read_labels, user_groups
from ..samples.table import Table
from .members import Objects, points_in

_MOST_OTHER_SHARE = 0.25


def label_objects(
    objects: Objects,
    training: Table,
    class_field: str,
    group_field: str | None,
    ignore_classes: Names,
    min_overlap: float,
    job: Job,
) -> dict[str, Array]:
    """The class and group columns, with None for an object that has no class or is contested.

    A class claims an object with a point or a line in it, with polygons that cover `min_overlap`
    of it, or with a polygon that has that share inside it. An object is contested if two classes
    claim it, or if over a quarter of its labelled pixels are not of the class that does.
    """
    count = len(objects.table)
    group_field = group_field and training.require(group_field, "group_field")
    classes, legend, class_styles = read_labels(training, class_field, ignore_classes, job)
    owners, rows, shared, sizes, dimensions = _shared_pixels(objects, training, classes, job)
    is_mixed = rows == CONTESTED
    labelled = np.bincount(owners, shared, count)
    is_touched_by_two = np.bincount(owners[is_mixed], minlength=count) > 0
    owners, rows, shared = owners[~is_mixed], rows[~is_mixed], shared[~is_mixed]
    area, dimensions = np.ones(count), dimensions[rows]
    area[objects.cells.present] = objects.cells.sizes

    keys, index = np.unique(owners * len(legend) + classes[rows], return_inverse=True)
    claimed = keys // max(len(legend), 1)
    covered = np.bincount(index, shared)
    holds = np.bincount(index, (dimensions < 2) | (shared >= min_overlap * sizes[rows])) > 0
    is_claim = holds | (covered >= min_overlap * area[claimed])
    claims = np.bincount(claimed[is_claim], minlength=count)
    wins = (
        is_claim & (claims[claimed] == 1) & (covered >= (1 - _MOST_OTHER_SHARE) * labelled[claimed])
    )

    # Of the winning class, the feature with the most pixels in the object gives its group.
    best = np.flatnonzero(wins[index])
    best = best[np.lexsort([rows[best], -shared[best], owners[best]])]
    best = best[np.diff(owners[best], prepend=-1) > 0]
    is_contested = (
        (claims > 0) | is_touched_by_two | (labelled >= min_overlap * area) & (labelled > 0)
    )
    is_contested[owners[best]] = False
    _report(training.name, legend.names, classes[rows[best]], int(is_contested.sum()), count, job)
    is_point = dimensions[best] == 0
    groups = in_order_of_appearance(np.where(is_point, -1 - owners[best], rows[best]))
    if group_field:
        groups = user_groups(training.columns[group_field][rows[best]], groups)
    columns = {}
    for name, values in {
        **class_columns(legend, class_styles, classes[rows[best]]),
        GROUP: groups,
    }.items():
        columns[name] = np.full(count, np.nan if values.dtype.kind == "f" else None)
        columns[name][owners[best]] = values
    return columns


def _shared_pixels(
    objects: Objects, training: Table, classes: Array, job: Job
) -> tuple[Array, ...]:
    """Objects, training rows (or `CONTESTED`) and their shared pixels.

    Then, for each training row, its pixels and the dimension of its geometry.
    """
    cells, found = objects.cells, []
    width = len(training) - CONTESTED
    if objects.zones:
        # Near a zone's edge, a point's pixel may belong to the zone next door.
        rows, xy = training.plain_points()
        rows, xy = rows[classes[rows] >= 0], xy[classes[rows] >= 0]
        zones, points = points_in(
            objects.zones, reproject(xy, training.crs, objects.table.crs), job
        )
        found.append((zones * width + rows[points] - CONTESTED, np.ones(len(zones))))
        classes = classes.copy()
        classes[rows] = -1
    footprints = Footprints(training, classes, cells.grid, job, rescue=True)
    labelled, dimensions = footprints.runs, footprints.dimensions
    sizes = np.bincount(
        labelled.owners[labelled.owners >= 0], labelled.lengths[labelled.owners >= 0], len(training)
    )

    def meet(piece: Runs) -> Iterator[tuple[Array, Array]]:
        piece = piece.by_start()
        for own, other, _, shared in overlaps(*piece.columns[1:], *labelled.columns[1:]):
            keys = piece.owners[own].astype(np.int64) * width + labelled.owners[other] - CONTESTED
            yield _summed(keys, shared)

    for totals in job.map(lambda piece: list(meet(piece)), cells.pieces(job)):
        found += totals
    nothing = np.zeros(0, np.int64), np.zeros(0)
    keys, shared = _summed(*map(np.concatenate, zip(nothing, *found, strict=True)))
    return keys // width, keys % width + CONTESTED, shared, sizes, dimensions


def _summed(keys: Array, weights: Array) -> tuple[Array, Array]:
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(index, weights)


def _report(
    layer: str, names: list[str], classes: Array, contested: int, count: int, job: Job
) -> None:
    if not len(classes):
        cause = f"{counted(contested, 'object')} would have two classes. " if contested else ""
        raise LandlearnError(
            f"'{layer}' labels no object. {cause}Check its labels, that it lies on the objects "
            "with the right CRS set on each, and `min_overlap`."
        )
    job.info(f"'{layer}' labels {len(classes):,} of the {counted(count, 'object')}.")
    if contested:
        job.warn(f"Left unlabelled, as classes contest them: {counted(contested, 'object')}.")
    sizes = [*zip(names, np.bincount(classes, minlength=len(names)).tolist(), strict=True)]
    shown = (f"'{name}' ({own:,})" for name, own in sizes)
    job.info(f"Objects by class: {listing(shown, 30)}.")
    for name, own in sizes:
        if not own:
            job.warn(f"The class '{name}' is left without objects.")
