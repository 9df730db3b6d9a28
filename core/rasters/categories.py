"""What a band's palette, category names and attribute table say about its codes.

Call these under `gdal_errors`.
"""

from __future__ import annotations

import re
from itertools import groupby
from typing import Any

import numpy as np
from osgeo import gdal

from ..runtime.spatial import gdal_text

type Colour = tuple[int, ...]
"""Red, green, blue and opacity, from 0 to 255."""

# A ramp has at least so many colours, and nine in ten are this close to the one before.
_RAMP_COLOURS = 16
_RAMP_STEP = 20
# A ramp in steps gives most of its colours to at least so many values in a row.
_STEP_VALUES = 4
# The codes from here on often flag clouds or gaps in a band of measurements.
_FIRST_FLAG = 250
_COLOUR_ROLES = gdal.GFU_Red, gdal.GFU_Green, gdal.GFU_Blue, gdal.GFU_Alpha
# Esri's tables, and many others, give their columns a name but no usage.
_ROLES = {
    "value": gdal.GFU_MinMax,
    "count": gdal.GFU_PixelCount,
    "histogram": gdal.GFU_PixelCount,
    "binvalues": gdal.GFU_MinMax,
    "red": gdal.GFU_Red,
    "green": gdal.GFU_Green,
    "blue": gdal.GFU_Blue,
    "alpha": gdal.GFU_Alpha,
    "opacity": gdal.GFU_Alpha,
}
_STATISTIC_COLUMN = re.compile(
    r"oid|objectid|rowid|fid|(shape_)?area(_?(ha|k?m2|sq_?k?m))?|ha|hectares|acres|percent(age)?|pct"
)
_NAME_COLUMN = re.compile("name|class|label|cover|categ|legend|descr", re.IGNORECASE)


def has_categories(band: gdal.Band) -> bool:
    """Whether the band's values are marked as codes. A ramp or a histogram is no such mark."""
    table = _AttributeTable(band)
    if table.has_attributes or any(band.GetCategoryNames() or ()):
        return True
    colours = class_colours(band)
    # Some programs fill the unused entries of a palette with a grey ramp.
    chosen = {code: colour for code, colour in colours.items() if colour[:3] != (code,) * 3}
    if len({colour for code, colour in chosen.items() if code < _FIRST_FLAG}) > 1:
        colours = chosen
    ordered = [colours[code] for code in sorted(colours)]
    return len(set(ordered)) > 1 and not (_is_ramp(ordered) or _is_stepped(ordered))


def class_names(band: gdal.Band) -> dict[int, str]:
    """The name of each code that has one."""
    listed = enumerate(map(gdal_text, band.GetCategoryNames() or ()))
    return {code: name for code, name in (*_AttributeTable(band).names(), *listed) if name.strip()}


def class_colours(band: gdal.Band) -> dict[int, Colour]:
    """The colour of each code that has one."""
    if palette := band.GetColorTable():
        return {code: palette.GetColorEntry(code) for code in range(palette.GetCount())}
    return dict(_AttributeTable(band).colours())


def _is_ramp(colours: list[Colour]) -> bool:
    steps = np.abs(np.diff(np.array(colours)[:, :3], axis=0)).max(axis=1)
    steps = steps[steps > 0]
    return len(steps) + 1 >= _RAMP_COLOURS and bool(np.mean(steps <= _RAMP_STEP) >= 0.9)


def _is_stepped(colours: list[Colour]) -> bool:
    steps = {colour for colour, run in groupby(colours) if len([*run]) >= _STEP_VALUES}
    return len(steps) >= 3 and len(steps) > len(set(colours)) / 2


class _AttributeTable:
    """A band's raster attribute table. It is empty unless each row stands for one code."""

    def __init__(self, band: gdal.Band) -> None:
        self._table = table = band.GetDefaultRAT()
        count = table.GetColumnCount() if table and table.GetRowCount() else 0
        self._titles = [gdal_text(table.GetNameOfCol(column)) for column in range(count)]
        self._roles = [
            table.GetUsageOfCol(column) or _ROLES.get(title.lower(), gdal.GFU_Generic)
            for column, title in enumerate(self._titles)
        ]
        self._codes = self._read_codes() if count else []

    @property
    def has_attributes(self) -> bool:
        """Whether it says more of its codes than their pixel count, area and colour."""
        return bool(self._codes) and any(
            role in (gdal.GFU_Name, gdal.GFU_Generic)
            and not _STATISTIC_COLUMN.fullmatch(title.lower())
            for role, title in zip(self._roles, self._titles, strict=True)
        )

    def names(self) -> list[tuple[int, str]]:
        texts = [c for c in range(len(self._roles)) if self._is(c, gdal.GFT_String)]
        if not texts:
            return []
        best = min(
            texts,
            key=lambda c: (
                self._roles[c] != gdal.GFU_Name,
                not _NAME_COLUMN.search(self._titles[c]),
            ),
        )
        return [
            (code, gdal_text(self._table.GetValueAsString(row, best)))
            for row, code in enumerate(self._codes)
        ]

    def colours(self) -> list[tuple[int, Colour]]:
        if not (self._codes and set(_COLOUR_ROLES[:3]) <= set(self._roles)):
            return []
        channels = np.full((4, len(self._codes)), 255.0)
        for channel, role in zip(channels, _COLOUR_ROLES, strict=True):
            if role in self._roles:
                channel[:] = self._numbers(role)
        # ERDAS and Esri write colours as fractions.
        for part in (slice(3), slice(3, 4)):
            channels[part] *= 255 if channels[part].max() <= 1 else 1
        rows: Any = channels.T.round().clip(0, 255).astype(int).tolist()
        return list(zip(self._codes, map(tuple, rows), strict=True))

    def _is(self, column: int, kind: int) -> bool:
        return bool(self._table.GetTypeOfCol(column) == kind)

    def _numbers(self, role: int) -> list[float]:
        column = self._roles.index(role)
        return [self._table.GetValueAsDouble(r, column) for r in range(self._table.GetRowCount())]

    def _read_codes(self) -> list[int]:
        if gdal.GFU_MinMax in self._roles:
            values = self._numbers(gdal.GFU_MinMax)
        elif {gdal.GFU_Min, gdal.GFU_Max} <= set(self._roles):
            values = self._numbers(gdal.GFU_Min)
            if values != self._numbers(gdal.GFU_Max):
                return []
        else:
            is_binned, first, step = self._table.GetLinearBinning()
            if is_binned and step != 1:
                return []
            values = [row + (first if is_binned else 0) for row in range(self._table.GetRowCount())]
        return [int(value) for value in values] if all(v % 1 == 0 for v in values) else []
