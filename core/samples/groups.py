"""Groups of samples that are too alike to be split between training and testing."""

from __future__ import annotations

import numpy as np

from ..rasters.legend import label_key
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, require_choice
from ..runtime.fields import GROUP
from ..runtime.options import VALIDATIONS
from ..runtime.spatial import geocentric, reference
from .table import Table

# For each grouping, a phrase for headlines and a sentence for reports.
HELD_OUT = {
    "groups": "whole groups held out",
    "blocks": "whole spatial blocks held out",
    "rows": "single samples held out",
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
    "rows": (
        "Single samples were held out at random. If samples lie close together, like the pixels "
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
    middles = np.column_stack([np.bincount(groups, axis) / np.bincount(groups) for axis in xy.T])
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


def grouping_of(groups: Array, block_size: float | None = None) -> str:
    """What the numbers from `regroup` stand for: "blocks", "groups" or "rows"."""
    return "blocks" if block_size else "rows" if groups.max() + 1 == len(groups) else "groups"
