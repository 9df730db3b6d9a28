"""Tables, with columns of bars, and shaded matrices, as plain HTML."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..rasters.legend import Legend
from ..runtime.arrays import Array
from .formats import decimals_for, number, percent, shortened
from .page import Block

DENSE_COLUMNS = 18
_HEADER_LETTERS = 90
_OPEN_ROWS = 20
_RED_WHITE_BLUE = (186, 62, 22), (255, 255, 255), (23, 92, 150)
_DARK = 0.72


class Cell(NamedTuple):
    """`colour` puts a swatch before the text, and `bar` a bar of that share of the full length."""

    text: str
    colour: str = ""
    bar: float | None = None
    note: str = ""


class Header(NamedTuple):
    """The title and the labels of a matrix's rows or columns."""

    title: str
    labels: Sequence[Cell]


class Totals(NamedTuple):
    """The sums of a matrix's rows, of its columns and of all its cells, as texts."""

    rows: Sequence[str]
    columns: Sequence[str]
    overall: str

    @classmethod
    def of(cls, cells: Array, text: Callable[[Any], str] = "{:,}".format) -> Self:
        """The sums of cells that are not yet rounded."""
        rows, columns = ([text(total) for total in cells.sum(axis=axis)] for axis in (1, 0))
        return cls(rows, columns, text(cells.sum()))


def table(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[Cell | str]],
    *,
    caption: str = "",
    marked: Iterable[int] = (),
    fold: bool = False,
    ranked: bool = False,
    kind: str = "",
) -> Block:
    """The first cell names each row. `fold` collapses a long table, and `kind` is a CSS class."""
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    shown = _OPEN_ROWS if fold and len(cells) > 1.5 * _OPEN_ROWS else len(cells)
    values = {
        "title": title,
        "caption": caption,
        "kind": kind,
        "header": header,
        "rows": cells,
        "shown": shown,
        "barred": [any(row[at].bar is not None for row in cells) for at in range(len(header))],
        "marked": set(marked),
        "ranked": ranked,
    }
    return Block("table", values)


def column_table(title: str, columns: Mapping[str, Iterable[Cell | str]], **options: Any) -> Block:
    """A `table` given as columns under their headings."""
    return table(title, list(columns), zip(*columns.values(), strict=True), **options)


def bars(values: Array, texts: Sequence[str] | None = None, full: float = 0.0) -> list[Cell]:
    """A column of bars from zero to `full`, or to the largest value. Negative values have none."""
    lengths = np.nan_to_num(values)
    decimals = decimals_for(np.abs(lengths).max())
    shares = (lengths / (full or max(lengths.max(), 0) or 1)).clip(0, 1)
    texts = texts or [number(value, decimals) for value in values]
    return [
        Cell(text, bar=None if np.isnan(value) else share)
        for text, value, share in zip(texts, values, shares.tolist(), strict=True)
    ]


def share_bars(shares: Array) -> list[Cell]:
    """A column of percentages, with bars that are full at 100%."""
    return bars(shares, [percent(share) for share in shares], full=1)


def count_bars(counts: Array) -> list[Cell]:
    """A column of whole numbers with bars."""
    return bars(counts, [f"{count:,}" for count in counts])


def class_cells(legend: Legend) -> list[Cell]:
    """Each class's name with its colour."""
    return [Cell(entry.name, entry.colour) for entry in legend.classes]


def matrix(
    title: str,
    rows: Header,
    columns: Header,
    texts: Sequence[Sequence[str]],
    shades: Array,
    *,
    caption: str = "",
    marked: tuple[int, int] | None = None,
    totals: Totals | None = None,
) -> Block:
    """`shades` (rows, columns) runs from -1 (red) through 0 (white) to 1 (blue)."""
    shades = np.nan_to_num(shades).clip(-1, 1)
    cells = [
        [(text, _shading(shade, rgb)) for text, shade, rgb in zip(*row, strict=True)]
        for row in zip(texts, shades.tolist(), diverging_colours(shades).tolist(), strict=True)
    ]
    count, longest = len(columns.labels), max(len(label.text) for label in columns.labels)
    values = {
        "title": title,
        "caption": caption,
        "rows": rows,
        "columns": columns,
        "cells": cells,
        "marked": marked,
        "totals": totals,
        "shortened": lambda cell: cell._replace(text=shortened(cell.text, 26)),
        "is_dense": count > DENSE_COLUMNS,
        "is_upright": count > 4 and count * longest > _HEADER_LETTERS,
    }
    return Block("matrix", values)


def error_matrix(
    title: str,
    rows: Header,
    columns: Header,
    texts: Sequence[Sequence[str]],
    shares: Array,
    caption: str,
    totals: Totals | None = None,
) -> Block:
    """A `matrix` shaded by `shares`: blue on the diagonal and red off it."""
    # The root, and the floor under it, keep rare errors visible beside the diagonal.
    shades = np.where(shares > 0, 0.06 + 0.94 * np.sqrt(shares), 0) * (2 * np.eye(len(shares)) - 1)
    return matrix(title, rows, columns, texts, shades, caption=caption, totals=totals)


def diverging_colours(values: Array) -> Array:
    """RGB bytes (..., 3) from red at -1 through white to blue at 1, and grey for NaN."""
    channels = [np.interp(values, (-1, 0, 1), ends) for ends in zip(*_RED_WHITE_BLUE, strict=True)]
    return np.nan_to_num(np.stack(channels, axis=-1), nan=200).round().astype(np.uint8)


def _shading(shade: float, rgb: list[int]) -> str:
    return f"background:#{bytes(rgb).hex()}" + ";color:#fff" * (abs(shade) > _DARK) if shade else ""
