"""Parsing text cells as numbers in any locale, and escaping those that look like formulas."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np

from ..runtime.arrays import Array
from ..runtime.text import FORMULA_START

_MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "nodata", "<na>", "?", "-", "."}
    | {
        "#div/0!",
        "#num!",
        "#value!",
        "#ref!",
        "inf",
        "-inf",
        "infinity",
        "-infinity",
        "\N{EN DASH}",
        "\N{EM DASH}",
    }
)
# Each fill value, and how near to it, as a share of its size, another value shows it to be data.
# Those that measurements often pass through must stand further apart.
_FILLS = {
    **dict.fromkeys((-9999, -9999.9, -9999.99, -99999, -999999, -32767, -32768), 0.1),
    **dict.fromkeys(
        (-(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1, float(np.float32(9.96921e36))), 0.1
    ),
    **dict.fromkeys((-999, -999.9, -999.99, 9999, 99999, 32767, 65535), 0.5),
}
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
# A number with a unit or an accountant's sign. Its column is a measurement to be corrected, which
# must not pass for a column of text and be left out.
_WITH_UNIT = re.compile(
    r"[($€£<>~]? ?-?\d[\d.,]*( ?[)%°€$£-]| [^\d\s]\S{0,6}|(?<=[.,]\d)[^\d\s]{1,4})?"
)
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class CellError(ValueError):
    """A cell that is no number. `reason` ends a sentence and gives the remedy."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row, self.reason = row, reason


def mostly_numbers(column: Array) -> bool:
    """Whether most filled cells are numbers, judged on up to a few hundred of them."""
    filled = [cell for cell in column if cell is not None and cell != ""]
    texts = [_clean(cell) for cell in filled[:: len(filled) // 200 + 1]]
    texts = [text for text in texts if text not in _MISSING]
    return 2 * sum(bool(_marks(text) or _WITH_UNIT.fullmatch(text)) for text in texts) > len(texts)


def is_blank(column: Array) -> bool:
    """Whether no cell of a column of objects has a value."""
    return all(cell is None or _clean(cell) in _MISSING for cell in column)


def is_fill(values: Array) -> Array:
    """Where a column has -9999 or the like, well beyond all its other values.

    >>> is_fill(np.array([12, -9999, 340.0])).tolist(), is_fill(np.array([-9999, -9950.0])).tolist()
    ([False, True, False], [False, False])
    """
    found = np.zeros(len(values), bool)
    rows = np.flatnonzero(np.abs(values) >= 999)
    # A fill value may have passed through float32.
    large, fills = values[rows].astype(np.float32), np.array([*_FILLS], np.float32)
    suspect = np.isin(large, fills)
    if suspect.any():
        others = np.delete(values, rows[suspect])
        for fill, margin in zip(fills, _FILLS.values(), strict=True):
            if (hits := large == fill).any() and not (others / fill > 1 - margin).any():
                found[rows[hits]] = True
    return found


def has_leading_zeros(column: Array) -> bool:
    """Whether some cell is a code such as 007, which would change as a number."""
    return any(cell and cell[0] == "0" and cell[1:2].isdigit() for cell in column)


def decimal_mark(columns: Iterable[Array]) -> str | None:
    """The decimal mark of a table's text, if its cells allow only one."""
    marks: set[str] = set()
    for column in columns:
        if column.dtype == object and mostly_numbers(column):
            marks |= _unambiguous_marks(column[:: len(column) // 200 + 1])
    return marks.pop() if len(marks) == 1 else None


def numbers(column: Array, table_mark: Callable[[], str | None]) -> Array:
    """A column as float64. Where only `table_mark` can settle `1,234`, it is asked."""
    texts = [cell for cell in column if isinstance(cell, str)] if column.dtype == object else []
    if not texts:
        return column.astype(np.float64)
    marks = _unambiguous_marks(texts[:: len(texts) // 200 + 1])
    mark = marks.pop() if len(marks) == 1 else table_mark()
    return np.array([_number(row, cell, mark) for row, cell in enumerate(column)], np.float64)


def _number(row: int, cell: object, mark: str | None) -> float | None:
    if not isinstance(cell, str):
        return cell  # type: ignore[return-value]
    if mark != "," and cell.replace(".", "", 1).isdecimal():
        return float(cell)
    text = _clean(cell)
    if text in _MISSING:
        return None
    fitting = _marks(text)
    if not fitting:
        raise CellError(
            row, "which is not a plain number. Correct that cell, or choose the `features`."
        )
    if len(fitting) == 2 and "," in text and mark is None:
        raise CellError(
            row,
            "where the comma could mark decimals or thousands. Save the table with decimal "
            "points and no thousands separator.",
        )
    mark = mark if mark in fitting else fitting[0]
    return float(text.replace("," if mark == "." else ".", "").replace(",", "."))


def _unambiguous_marks(cells: Iterable[object]) -> set[str]:
    fitting = (_marks(_clean(cell)) for cell in cells if isinstance(cell, str))
    return {marks[0] for marks in fitting if len(marks) == 1}


def _marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    return [mark for mark, form in _FORMS.items() if form.fullmatch(text)]


def _clean(cell: object) -> str:
    text = unicodedata.normalize("NFKC", str(cell)).strip().lower()
    return _THOUSANDS_SPACE.sub("", text.replace("\N{MINUS SIGN}", "-"))


def as_text_cell(value: object) -> object:
    """A value for a CSV file, where a spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and FORMULA_START.match(value) and not _marks(_clean(value))
    return f"'{value}" if is_formula else value
