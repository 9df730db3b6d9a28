"""Groups of samples that are too alike to be split between training and testing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..rasters.legend import label_key
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, require_choice
from ..runtime.fields import GROUP, SOURCE_PREFIX
from ..runtime.job import Job
from ..runtime.options import VALIDATIONS
from ..runtime.spatial import geocentric, reference
from ..runtime.text import counted
from .clusters import find_clusters
from .distances import centroids, planar, sample_area
from .placing import known_positions
from .table import Table

CLUSTER = SOURCE_PREFIX + "clump"  # within the ten letters of a shapefile's field

# For each grouping, a phrase for headlines and a sentence for reports.
HELD_OUT = {
    "groups": "whole groups held out",
    "blocks": "whole spatial blocks held out",
    "clusters": "whole clusters of nearby samples held out",
    "rows": "rows split at random",
}
HOLDING_OUT = {
    "groups": (
        "Whole groups (such as polygons) were held out, so no sample was judged by a model that "
        "had seen another from its group."
    ),
    "blocks": (
        "Whole spatial blocks were held out, so no sample was judged by a model that had seen "
        "another from its block."
    ),
    "clusters": (
        "The samples lie in clumps, so whole clusters were held out: a sample was judged about as "
        "far from the training samples as the rest of the area lies."
    ),
    "rows": (
        "Single samples were held out, with rows split at random. "
        "If samples lie close together, like the pixels "
        "of one polygon, the model had seen their neighbours and the figures are too good."
    ),
}


def in_order_of_appearance(ids: Array) -> Array:
    """The same partition, numbered from 1 as the rows meet it."""
    _, first, index = np.unique(ids, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[index] + 1


def encode_groups(values: Array, fallback: Array) -> Array:
    """A number from 0 for each row's group. Rows without a value follow `fallback`."""
    numbers: dict[object, int] = {}
    cells = values.tolist()
    keys = {cell: label_key(cell) for cell in set(cells) if cell == cell}
    ids = [
        numbers.setdefault((other,) if keys.get(cell) is None else keys[cell], len(numbers))
        for cell, other in zip(cells, fallback.tolist(), strict=True)
    ]
    return np.array(ids, np.int64)


def spatial_blocks(table: Table, groups: Array, size: float) -> Array:
    """A number for the square of `size` metres that holds the middle of each row's group."""
    xy = table.positions()
    if unplaced := int(np.isnan(xy).any(axis=1).sum()):
        raise LandlearnError(
            f"`block_size` needs to know where samples lie, but {unplaced:,} of the {len(table):,} "
            f"in '{table.name}' have no geometry. Unset it, or use a layer with geometries."
        )
    groups = np.unique(groups, return_inverse=True)[1]
    middles = centroids(xy, groups)
    cells = np.floor(middles * _metres_per_unit(np.median(xy, axis=0), table.crs) / size)
    return np.unique(cells, axis=0, return_inverse=True)[1].ravel()[groups]


def _metres_per_unit(point: Array, crs: str) -> Array:
    """Ground metres in one map unit along x and along y."""
    if not crs:
        return np.ones(2)
    step = 1e-3
    ends = geocentric(point + np.array([[0, 0], [step, 0], [0, step]]), crs)
    true = np.linalg.norm(ends[1:] - ends[0], axis=1) / step
    nominal = reference(crs).GetLinearUnits()
    # Where the projection is true to scale, blocks line up with its round coordinates.
    return np.where(np.abs(true / nominal - 1) < 0.01, nominal, true)


def read_groups(table: Table, field: str | None) -> tuple[str, Array]:
    """The group field in force, empty if there is none, and each row's group."""
    found = table.require(field, "group_field") if field else table.find(GROUP)
    rows = np.arange(len(table))
    return (found, encode_groups(table.columns[found], rows)) if found else ("", rows)


def regroup(
    table: Table, groups: Array, rows: Array, validation: str, block_size: float | None
) -> Array:
    """For these rows, what is held out together, numbered from 0: groups, blocks or single rows."""
    require_choice("validation", validation, VALIDATIONS)
    if validation == "random":
        if block_size:
            raise LandlearnError("`block_size` needs `validation='groups'`. Unset one of the two.")
        return np.arange(len(rows))
    if not block_size:
        return np.unique(groups[rows], return_inverse=True)[1]
    blocks = spatial_blocks(table.take(rows), groups[rows], block_size)
    if not blocks.any():
        raise LandlearnError(
            f"All the samples of '{table.name}' lie in one block of {block_size:g} m. Lower "
            "`block_size`."
        )
    return blocks


def held_out_together(
    table: Table,
    rows: Array,
    group_field: str | None,
    validation: str,
    block_size: float | None,
    job: Job,
    target: str | None = None,
) -> tuple[Array, str]:
    """For these rows, numbers from 0 for what folds keep whole, and its key in `HELD_OUT`.

    Unless the arguments say otherwise, clumped samples are held out in clusters: those that
    `sample_rasters` found, or for single samples those that their coordinates show.
    """
    groups = regroup(table, read_groups(table, group_field)[1], rows, validation, block_size)
    if group_field or block_size or validation == "random":
        return groups, grouping_of(groups, block_size)
    if found := table.find(CLUSTER):
        # By each group's first row, so that a group that was edited since still stays whole.
        first = np.unique(groups, return_index=True)[1]
        clusters = encode_groups(table.columns[found][rows[first]], np.arange(len(first)))[groups]
    elif grouping_of(groups) == "rows":
        # A target called y is no coordinate.
        others = {name: column for name, column in table.columns.items() if name != target}
        clusters = _clusters_by_position(replace(table, columns=others).take(rows), job)
    else:
        clusters = groups
    if clusters.max() >= groups.max():
        return groups, grouping_of(groups)
    count = counted(int(clusters.max()) + 1, "cluster")
    job.info(
        f"The samples of '{table.name}' are clumped, so {count} are held out whole. "
        "`group_field` or `block_size` would take their place."
    )
    return clusters, "clusters"


def _clusters_by_position(table: Table, job: Job) -> Array:
    """A row without a position, and every row of an even spread, is a cluster by itself."""
    xy, crs = known_positions(table, job)
    clusters, is_placed = np.arange(len(table)), np.isfinite(xy).all(axis=1)
    if is_placed.any():
        xy = planar(xy[is_placed], crs)
        if (found := find_clusters(xy, sample_area(xy), job)) is not None:
            clusters[is_placed] = len(table) + found
    return in_order_of_appearance(clusters) - 1


def grouping_of(groups: Array, block_size: float | None = None) -> str:
    """What the numbers from `regroup` stand for: "blocks", "groups" or "rows"."""
    return "blocks" if block_size else "rows" if groups.max() + 1 == len(groups) else "groups"
