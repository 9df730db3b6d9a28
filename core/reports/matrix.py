"""A grid of values, shaded by size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .blocks import Cell
from .page import Block

DENSE_COLUMNS = 18
_LEVEL_LETTERS = 90
_HEAD, _TAIL = 15, 10
_BLUE, _RED = (23, 92, 150), (186, 62, 22)
_DARK = 0.72


class Side(NamedTuple):
    """The name of an axis, and the labels along it."""

    title: str
    labels: Sequence[Cell]


def matrix(
    title: str,
    rows: Side,
    columns: Side,
    texts: Sequence[Sequence[str]],
    shades: Array,
    *,
    caption: str = "",
    marked: tuple[int, int] | None = None,
) -> Block:
    """`shades` (rows, columns) runs from -1 (red) through 0 (white) to 1 (blue)."""
    shades = np.nan_to_num(shades).clip(-1, 1)
    cells = [
        [(text, _style(shade)) for text, shade in zip(*row, strict=True)]
        for row in zip(texts, shades.tolist(), strict=True)
    ]
    count, longest = len(columns.labels), max(len(label.text) for label in columns.labels)
    values = {
        "title": title,
        "caption": caption,
        "rows": rows,
        "columns": columns,
        "cells": cells,
        "marked": marked,
        "shortened": _shortened,
        "is_dense": count > DENSE_COLUMNS,
        "is_upright": count > 4 and count * longest > _LEVEL_LETTERS,
    }
    return Block("matrix", values)


def _shortened(label: Cell) -> Cell:
    """Cut in the middle, because long names tend to differ at their ends."""
    if len(label.text) <= _HEAD + _TAIL + 1:
        return label
    return label._replace(text=f"{label.text[:_HEAD]}…{label.text[-_TAIL:]}")


def _style(shade: float) -> str:
    if not shade:
        return ""
    channels = (round(255 + (full - 255) * abs(shade)) for full in (_BLUE if shade > 0 else _RED))
    colour = "".join(f"{channel:02x}" for channel in channels)
    return f"background:#{colour}" + (";color:#fff" if abs(shade) > _DARK else "")
