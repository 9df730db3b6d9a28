"""Text, headline figures, tables and bar lists."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .formats import decimals_for, number
from .page import Block

_OPEN_ROWS = 20


class Headline(NamedTuple):
    """A large figure, with what it is and a few words about it."""

    value: str
    label: str
    note: str = ""


class Cell(NamedTuple):
    """`colour` puts a swatch before the text, and `bar` a bar of that share of the full length."""

    text: str
    colour: str = ""
    bar: float | None = None
    note: str = ""


Row = Sequence[Cell | str]


def paragraph(text: str, lead: str = "") -> Block:
    """Running text, perhaps after a few words in bold."""
    return Block("paragraph", {"text": text, "lead": lead, "kind": "text"})


def warning(text: str, lead: str = "") -> Block:
    """Something that the reader should act on."""
    return Block("paragraph", {"text": text, "lead": lead, "kind": "warning"})


def headlines(figures: Sequence[Headline]) -> Block:
    """A row of large figures, of which the first stands out."""
    return Block("headlines", {"figures": figures})


def facts(title: str, values: Mapping[str, str]) -> Block:
    """Labelled values."""
    return Block("facts", {"title": title, "facts": values})


def names(title: str, items: Sequence[str]) -> Block:
    """Names that run on as tags, so that hundreds fit."""
    return Block("names", {"title": title, "names": items})


def table(
    title: str,
    header: Sequence[str],
    rows: Iterable[Row],
    *,
    caption: str = "",
    marked: Iterable[int] = (),
    fold: bool = False,
    ranked: bool = False,
) -> Block:
    """The first cell names each row. `fold` tucks the rest of a long table away until clicked."""
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    shown = _OPEN_ROWS if fold and len(cells) > 1.5 * _OPEN_ROWS else len(cells)
    values = {
        "title": title,
        "caption": caption,
        "header": header,
        "rows": cells,
        "shown": shown,
        "barred": [any(row[at].bar is not None for row in cells) for at in range(len(header))],
        "marked": set(marked),
        "ranked": ranked,
    }
    return Block("table", values)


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


def bar_list(
    title: str, noun: str, labels: Sequence[str], columns: Mapping[str, Array], caption: str = ""
) -> Block:
    """Things ranked by the first of their measures, with a bar for each measure."""
    rows = list(zip(labels, *map(bars, columns.values()), strict=True))
    order = np.argsort(-next(iter(columns.values())), kind="stable")
    ranked = [rows[index] for index in order]
    return table(title, [noun, *columns], ranked, caption=caption, fold=True, ranked=True)
