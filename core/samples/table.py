"""A layer or a sheet, held in memory as columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from osgeo import ogr

from ..rasters.legend import ClassStyle, ClassStyles, Key, label_key
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import CLASS_COLOUR, CLASS_NAME, GROUP
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_SAMPLE_VALUES, MAX_SAMPLES
from ..runtime.spatial import gdal_errors
from ..runtime.text import folded, from_text_cell
from . import cells

_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])
_POINT_HEADER = b"\x01\x01\x00\x00\x00"
# In place of bytes that it cannot decode, GDAL gives surrogates and QGIS a replacement character.
_SURROGATE = re.compile("[\udc80-\udcff]")
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are int64, float64 with NaN for NULL, or objects with None for NULL.

    `geometries` holds WKB. `key` names the primary key. `styles` gives, by field, the names and
    colours of the layer's categories. `lines` gives each row's number in its file. `is_sheet` says
    that the file had no types, so that numbers may be text. `ids` gives each row's feature id,
    `domains` the names in each field's coded domain, and `files` what the table was read from.
    `has_shapes` says that the layer is of lines or polygons, where its geometries were not read.

    >>> plots = core.Table.from_rows("plots", ["class", "NDVI"], [["oak", 0.8], ["sand", None]])
    >>> len(plots), plots.find("ndvi"), plots.numbers("NDVI").tolist()
    (2, 'NDVI', [0.8, nan])
    """

    name: str
    columns: Mapping[str, Array]
    geometries: Sequence[bytes | None] | None = None
    crs: str = ""
    key: str = ""
    styles: Mapping[str, ClassStyles] = field(default_factory=dict)
    lines: Array | None = None
    is_sheet: bool = False
    ids: Array | None = None
    domains: Mapping[str, Mapping[Key, str]] = field(default_factory=dict)
    files: Sequence[str] = ()
    has_shapes: bool = False

    @classmethod
    def from_rows(
        cls,
        name: str,
        header: Sequence[str],
        rows: Sequence[Sequence[Any]],
        job: Job | None = None,
        **rest: Any,
    ) -> Table:
        """Build a table from rows of Python values, with None for NULL."""
        columns = {}
        for place, title in enumerate(header):
            (job or Job()).check()
            columns[title] = column_of(map(itemgetter(place), rows))
        return cls(name, columns, **rest)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), self.geometries or ()))

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and padding."""
        return name if name in self.columns else self._by_folded_name.get(folded(name))

    def require(self, name: str, argument: str) -> str:
        """Like `find`, but a missing or undecodable column is an error that names `argument`."""
        found = self.find(name)
        if found is None:
            raise LandlearnError(
                f"'{self.name}' has no field '{name}'. Set `{argument}` to one of its fields: "
                f"{listing(self.columns)}."
            )
        self._require_decoded(found, argument)
        return found

    def row_name(self, row: int) -> str:
        """How the user finds a row: by its number in a sheet, or by its feature id."""
        if self.lines is not None:
            return f"row {self.lines[row]}"
        return f"row {row + 1}" if self.ids is None else f"feature id {self.ids[row]}"

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers, perhaps as text and with a few mistyped cells."""
        column = self.columns[name]
        return column.dtype != object or cells.mostly_numbers(column)

    def numbers(self, name: str) -> Array:
        """A column as float64, with NaN where a value is missing, infinite or a fill value."""
        values = self.stored_numbers(name)
        return np.where(cells.is_fill(values), np.nan, values)

    def stored_numbers(self, name: str) -> Array:
        """Like `numbers`, but fill values such as -9999 stay."""
        column = self.columns[name]
        try:
            values = cells.numbers(column, lambda: self._decimal_mark)
        except cells.CellError as error:
            line = error.row + 1 if self.lines is None else self.lines[error.row]
            raise LandlearnError(
                f"Row {line} of '{self.name}' has '{column[error.row]}' in the column '{name}', "
                f"{error.reason}"
            ) from None
        return np.where(np.abs(values) < 3e38, values, np.nan)

    def typed(self) -> Table:
        """The table with a sheet's columns of numbers as numbers. Codes like 007 stay text."""
        columns = dict(self.columns)
        for name, column in self.columns.items() if self.is_sheet else ():
            checkpoint()
            if column.dtype != object or str not in set(map(type, column)):
                continue
            if self.is_numeric(name) and not cells.has_leading_zeros(column):
                with suppress(LandlearnError):
                    columns[name] = _as_integers(self.stored_numbers(name), column)
            else:
                columns[name] = column_of(cell and from_text_cell(cell) for cell in column)
        return replace(self, columns=columns, is_sheet=False)

    def class_styles(self, name: str) -> ClassStyles:
        """Names and colours for the labels in a column: by style, own fields, or domain."""
        styles = {}
        named, coloured = self.find(CLASS_NAME), self.find(CLASS_COLOUR)
        if named or coloured:
            blank = np.full(len(self), None)
            columns = [self.columns[own] if own else blank for own in (name, named, coloured)]
            rows = set(zip(*(column.astype(object).tolist() for column in columns), strict=True))
            keyed = [
                (key, _class_style(*style))
                for label, *style in rows
                if (key := label_key(label)) is not None
            ]
            styles = dict(keyed) if len(dict(keyed)) == len(set(keyed)) else {}
        styles |= self.styles.get(name, {})
        for key, title in self.domains.get(name, {}).items():
            style = styles.get(key, ClassStyle("", ""))
            if label_key(style.name) in (None, key):
                styles[key] = style._replace(name=title)
        return styles

    def take(self, rows: Array) -> Table:
        """The table of these row indices."""
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            geometries=self.geometries and [self.geometries[row] for row in rows],
            lines=None if self.lines is None else self.lines[rows],
            ids=None if self.ids is None else self.ids[rows],
        )

    def plain_points(self) -> tuple[Array, Array]:
        """The rows that are simple 2D points, and their (points, 2) coordinates."""
        found = {
            row: wkb
            for row, wkb in enumerate(self.geometries or ())
            if wkb and wkb.startswith(_POINT_HEADER)
        }
        return np.array([*found], np.int64), np.frombuffer(b"".join(found.values()), _POINT)["xy"]

    def positions(self) -> Array:
        """The middle (rows, 2) of each geometry's bounds; NaN without one."""
        return self.bounds().mean(axis=2)

    def bounds(self) -> Array:
        """The lowest and highest x and y of each geometry, (rows, axes, 2); NaN without one."""
        xy = np.full((len(self), 2, 2), np.nan)
        rows, points = self.plain_points()
        xy[rows] = points[:, :, None]
        with gdal_errors(f"A geometry of '{self.name}' cannot be read"):
            for row in np.setdiff1d(np.arange(len(self)), rows):
                wkb = self.geometries[row] if self.geometries else None
                if wkb and not (geometry := ogr.CreateGeometryFromWkb(wkb)).IsEmpty():
                    xy[row] = np.reshape(geometry.GetEnvelope(), (2, 2))
        return xy

    def holds_shapes(self) -> bool:
        """Whether the rows are lines or polygons, judged by the first that has a geometry."""
        if (wkb := next(filter(None, self.geometries or ()), None)) is None:
            return self.has_shapes
        with gdal_errors(f"A geometry of '{self.name}' cannot be read"):
            return bool(ogr.CreateGeometryFromWkb(wkb).GetDimension())

    def _require_decoded(self, name: str, argument: str) -> None:
        """Refuse text whose lost letters could make two labels one."""
        column = self.columns[name]
        distinct = (
            {cell for cell in column if isinstance(cell, str)} if column.dtype == object else ()
        )
        # Sample tables in these formats are UTF-8, so the character is a part of the class's name.
        is_samples = GROUP in self.columns and bool(self.key or self.is_sheet)
        if lost := [
            cell
            for cell in distinct
            if _SURROGATE.search(cell) or (_REPLACEMENT in cell and not is_samples)
        ]:
            example = _SURROGATE.sub(_REPLACEMENT, min(lost))
            raise LandlearnError(
                f"The field '{name}' of '{self.name}', given in `{argument}`, has text that the "
                f"layer's encoding cannot decode, such as '{example}'. "
                "Set the encoding that it was written in: under Layer Properties > Source in QGIS, "
                "or in a .cpg file beside a shapefile, which holds a name such as CP1251."
            )

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {folded(name): name for name in reversed([*self.columns])}

    @cached_property
    def _decimal_mark(self) -> str | None:
        return cells.decimal_mark(self.columns.values())


def column_of(values: Iterable[Any]) -> Array:
    """Python values as a column. Whole numbers among NULLs stay objects, and so stay whole."""
    values = list(values)
    kinds = set(map(type, values))
    if kinds and kinds <= {int, bool}:
        return np.array(values, np.int64)
    if float in kinds and kinds <= {int, float, type(None)}:
        return np.array(values, np.float64)
    column = np.empty(len(values), object)
    column[:] = values
    return column


def point_geometries(xy: Array) -> list[bytes | None]:
    """WKB for (points, 2) coordinates."""
    points = np.ones(len(xy), _POINT)
    points["xy"] = xy
    return list(points.view(f"V{_POINT.itemsize}").tolist())


def require_table_size(rows: int, columns: int, what: str, remedy: str) -> None:
    """Refuse a table past the limits before it is built."""
    if rows > MAX_SAMPLES or rows * columns > MAX_SAMPLE_VALUES:
        raise LandlearnError(
            f"{what} {rows:,} rows of {columns:,} columns; the limits are {MAX_SAMPLES:,} rows "
            f"and {MAX_SAMPLE_VALUES:,} values. {remedy}"
        )


def _as_integers(numbers: Array, texts: Array) -> Array:
    """Whole numbers as integers; the text itself if floats have lost digits of long ones."""
    known = numbers[~np.isnan(numbers)]
    if (known != np.round(known)).any():
        return numbers
    if np.abs(known).max(initial=0) >= 2**53:
        return texts
    return column_of(None if np.isnan(number) else int(number) for number in numbers)


def _class_style(name: object, colour: object) -> ClassStyle:
    return ClassStyle(*(text if isinstance(text, str) else "" for text in (name, colour)))
