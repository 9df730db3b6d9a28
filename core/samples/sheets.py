"""Reading CSV files and workbooks as people save them.

Such a sheet may have titles, blank rows, notes and any separator, which GDAL's drivers misread.
"""

import codecs
import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from osgeo import gdal

from ..rasters.datasets import file_name
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..runtime.outputs import PathLike
from ..runtime.spatial import gdal_errors
from ..runtime.text import folded, tidy
from .table import Table, require_table_size

_TEXT = (".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm", ".ods")
_SEPARATORS = ",;\t|"
_SUBSET = "Use a part of it."
# As open options, these would reach only the first sheet.
_AS_TYPED = {
    f"OGR_{driver}_{option}": value
    for driver in ("XLSX", "ODS")
    for option, value in (("HEADERS", "DISABLE"), ("FIELD_TYPES", "STRING"))
}
_LOOKAHEAD = 200
_SNIFFED = 1 << 16
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?")


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def is_sheet(path: PathLike) -> bool:
    """Whether the name is that of a text table or a workbook."""
    return Path(path).suffix.lower() in (*_TEXT, *_WORKBOOKS)


def read_sheet(path: PathLike, sheet: str | None, job: Job) -> Table:
    """The table under the header row, as text; numbers are parsed where they are needed."""
    table, skipped = job.without_progress().call(lambda: _sheet_table(path, sheet))
    if skipped:
        job.info(f"Rows of '{table.name}' taken as titles, notes or totals: {listing(skipped)}.")
    return table


def _sheet_table(path: PathLike, sheet: str | None) -> tuple[Table, list[int]]:
    """The table, and the numbers of the filled rows that are no part of it."""
    name, is_text = file_name(path), Path(path).suffix.lower() in _TEXT
    rows = _text_rows(path) if is_text else _workbook_rows(path, sheet)
    start = _header_index(rows)
    if start is None or start + 1 == len(rows):
        raise LandlearnError(
            f"'{name}' holds no table. It needs a row of column names with the samples below it."
        )
    header, body = rows[start], rows[start + 1 :]
    names = _column_names(header, name)
    if is_text and _ends_inside_a_row(path, header, body):
        raise LandlearnError(
            f"'{name}' cannot be read: it ends in the middle of row {body[-1].line}. Copy or "
            "export it again, or complete that row."
        )
    end = len(body)
    while end > 1 and _is_footer(body[end - 1], header):
        end -= 1
    kept = [row for row in body[:end] if not _is_comment_or_header(row, header)]
    skipped = sorted({row.line for row in rows} - {row.line for row in (header, *kept)})
    for row in kept:
        if any(row.cells[max(names) + 1 :]):
            raise LandlearnError(
                f"Row {row.line} of '{name}' has more cells than the header in row {header.line} "
                "has names. Name every column, and put quotes around cells that hold the separator."
            )
    cells = np.full((len(kept), max(names) + 1), None)
    for target, row in zip(cells, kept, strict=True):
        checkpoint()
        target[: len(row.cells)] = [cell or None for cell in row.cells[: len(target)]]
    columns = {column: cells[:, place] for place, column in names.items()}
    return Table(name, columns, lines=np.array([row.line for row in kept]), is_sheet=True), skipped


def _text_rows(path: PathLike) -> list[_Row]:
    name = file_name(path)
    try:
        with _opened(path) as file:
            start = file.read(_SNIFFED)
            separator = max(_SEPARATORS, key=lambda separator: _consistency(start, separator))
            file.seek(0)
            _require_text_size(file, separator, name)
            file.seek(0)
            return list(_filled(_records(file, separator, strict=True)))
    except UnicodeError:
        raise LandlearnError(f"'{name}' is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, csv.Error) as error:
        raise LandlearnError(
            f"'{name}' cannot be read: {error}. Check the path, and that its quotes are paired."
        ) from None


def _opened(path: PathLike) -> TextIO:
    """Excel's 'Unicode text' is UTF-16, and always says so."""
    with Path(path).open("rb") as file:
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return Path(path).open(encoding="utf-16" if is_wide else "utf-8-sig")


def _require_text_size(file: TextIO, separator: str, name: str) -> None:
    """Count in blocks, since a file past the limits may not fit in memory."""
    lines = separators = 0
    while block := file.read(1 << 22):
        checkpoint()
        lines, separators = lines + block.count("\n"), separators + block.count(separator)
        columns = separators // max(lines, 1) + 1
        require_table_size(lines - 1, columns, f"'{name}' has at least", _SUBSET)


def _records(file: TextIO, separator: str, strict: bool = False) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, record) for record in reader)


def _consistency(text: str, separator: str) -> tuple[int, int]:
    """The most rows that this separator splits into equally many cells, and that many cells.

    `csv.Sniffer` takes decimal commas for the separator in a file with notes above its header.
    """
    records = islice(_records(io.StringIO(text), separator), _LOOKAHEAD)
    widths = Counter(len(record) for _, record in records if len(record) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _workbook_rows(path: PathLike, sheet: str | None) -> list[_Row]:
    name = file_name(path)
    errors = gdal_errors(f"'{name}' cannot be read", "Check that it is a whole workbook.")
    with errors, gdal.config_options(_AS_TYPED):
        book = gdal.OpenEx(os.fspath(path), gdal.OF_VECTOR)
        sheets = [book.GetLayer(index).GetName() for index in range(book.GetLayerCount())]
        if sheet and sheet not in sheets:
            raise LandlearnError(f"'{name}' has no sheet '{sheet}'. It has: {listing(sheets)}.")
        tables: dict[str, list[_Row]] = {}
        short: dict[str, list[_Row]] = {}
        for title in [sheet] if sheet else sheets:
            layer = book.GetLayerByName(title)
            width = layer.GetLayerDefn().GetFieldCount()
            require_table_size(layer.GetFeatureCount(), width, f"'{name}' has", _SUBSET)
            records = ((row.GetFID(), [*map(row.GetFieldAsString, range(width))]) for row in layer)
            rows = list(_filled(records))
            # Two rows are more likely a note than a table, unless there is nothing else.
            if (height := sum(row.filled > 1 for row in rows)) > 1:
                (tables if height > 2 else short)[title] = rows
    tables = tables or short
    if len(tables) > 1:
        raise LandlearnError(
            f"'{name}' has several sheets with a table: {listing(tables)}. Name the one to use, "
            f"as in {name}|layername={next(iter(tables))}."
        )
    return next(iter(tables.values()), [])


def _filled(records: Iterable[tuple[int, list[str]]]) -> Iterable[_Row]:
    for line, record in records:
        checkpoint()
        if any(cells := [cell.strip() for cell in record]):
            yield _Row(line, cells)


def _header_index(rows: list[_Row]) -> int | None:
    """The first row that is as full as those below it, but for an unnamed row number."""
    counts = [row.filled for row in rows[:_LOOKAHEAD]]
    usual = max(Counter(counts).items(), key=lambda pair: pair[0] * pair[1], default=(0, 0))[0]
    for index, row in enumerate(rows[:_LOOKAHEAD]):
        if row.filled + (not row.cells[0]) >= max(usual, 2) and not row.cells[0].startswith("# "):
            return index
    return None


def _column_names(header: _Row, name: str) -> dict[int, str]:
    names = {place: tidy(cell) for place, cell in enumerate(header.cells) if cell}
    # GDAL exports the geometry as X and Y, beside any fields x and y.
    keys = (text if text in ("X", "Y") else folded(text) for text in names.values())
    repeated = [text for text, uses in Counter(keys).items() if uses > 1]
    if repeated:
        raise LandlearnError(
            f"Row {header.line} of '{name}' is taken as the header, but it repeats "
            f"{listing(repeated, 5)}. Give the table one row of names, a different one a column."
        )
    return names


def _ends_inside_a_row(path: PathLike, header: _Row, body: list[_Row]) -> bool:
    """Whether the last row alone lacks cells and a line end, and is no note or total."""
    *others, last = body
    width = len(header.cells)
    if len(last.cells) >= width or not others or any(len(row.cells) < width for row in others):
        return False
    starts_alike = any(row.cells[0].startswith(last.cells[0]) for row in others)
    if not last.cells[0] or not (starts_alike or re.fullmatch(r"[-+\d.,]+", last.cells[0])):
        return False
    with Path(path).open("rb") as file:
        file.seek(-2, os.SEEK_END)
        return not file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def _is_comment_or_header(row: _Row, header: _Row) -> bool:
    """A comment, or the header again where two files were joined."""
    return row.cells == header.cells or row.cells[0].startswith("# ")


def _is_footer(row: _Row, header: _Row) -> bool:
    first = next(cell for cell in row.cells if cell)
    return bool(_SUMMARY.fullmatch(first.lower())) or (row.filled == 1 and header.filled > 2)
