"""How a user finds a polygon again: by its id, and by where it lies."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..samples.legend import label_key
from ..samples.table import Table


class Place(NamedTuple):
    """`xy` is the sample nearest the polygon's middle, so it lies inside even a bent one."""

    name: str
    xy: tuple[float, float] | None


def locate(table: Table, group_field: str, rows: Array) -> Place:
    """The place of these rows of one group. Without a group, a row goes by its key or number."""
    xy = table.take(rows).positions()
    xy = xy[~np.isnan(xy).any(axis=1)]
    middle = xy[np.square(xy - xy.mean(axis=0)).sum(axis=1).argmin()] if len(xy) else None
    return Place(
        _name(table, group_field, int(rows[0])),
        None if middle is None else (float(middle[0]), float(middle[1])),
    )


def _name(table: Table, group_field: str, row: int) -> str:
    if group_field:
        (value,) = table.columns[group_field][row : row + 1].tolist()
        if (key := label_key(value)) is not None:
            return str(value if isinstance(value, str) else key)
    if table.key in table.columns:
        return f"{table.key} {table.columns[table.key][row]}"
    return f"row {row + 1 if table.lines is None else table.lines[row]}"
