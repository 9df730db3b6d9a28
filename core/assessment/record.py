"""What a design writes into its points, and whether they are still the points that were drawn."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..rasters.counts import MapCounts
from ..rasters.grid import Grid
from ..rasters.legend import label_key
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.text import counted
from ..samples.table import Table, column_of

POINT, STRATUM, WEIGHT, DESIGN = "point", "stratum", "weight", "design"
MAP_CLASS_FIELDS = STRATUM, WEIGHT, DESIGN
"""The fields from which a point's class on the map can be told."""

# Plain text in a field with a short name survives every format, unlike a layer's metadata. It
# repeats x and y, as editing those is how a point of a sheet is moved.
_RECORD = "stratified random: {} of {} pixels{}"
_PLACE = " at ({} {})"
_COUNT, _NUMBER = r"(\d{1,18})", r"(-?\d+\.\d+(?:e[-+]\d+)?|-?\de[-+]\d+)"
_PATTERN = re.compile(_RECORD.format(_COUNT, _COUNT, rf"(?: at \({_NUMBER} {_NUMBER}\))?"))
_COUNTS_ONLY = "or set `design='none'` for counts only"


class DesignRecord(NamedTuple):
    """What each row of `table` records.

    That is its stratum's code, the points and pixels that the stratum had, and where the point was
    drawn. `xy` is NaN in designs that hold that only in their fields x and y.
    """

    table: Table
    codes: Array
    points: Array
    pixels: Array
    xy: Array

    @property
    def removed(self) -> int:
        """How many of the points that were drawn are gone."""
        _, first, present = np.unique(self.codes, return_index=True, return_counts=True)
        return int(np.maximum(self.points[first] - present, 0).sum())

    def require_as_drawn(self, frame: MapCounts, rows: Array, places: Array) -> None:
        """Refuse other strata than those drawn from, and points that were moved or copied.

        `rows` gives the row of each point, and `places` its pixel of `frame`.
        """
        self._require_same_sizes(frame)
        name, drawn = self.table.name, self._drawn_pixels(frame.grid)
        is_moved = (drawn[rows] >= 0) & (places != drawn[rows])
        now = np.full(len(drawn), -1)
        now[rows] = places
        is_copy = _repeats(np.where(drawn >= 0, drawn, now)) | _repeats(_numbers(self.table))
        is_copy |= np.bincount(rows) > 1
        home = "their x and y" if np.isnan(self.xy).all() else f"the place in the field '{DESIGN}'"
        faults = {
            "Copied": np.flatnonzero(is_copy),
            "Moved off their pixel": np.unique(rows[is_moved]),
        }
        if named := [f"{why}: {_named(self.table, at)}." for why, at in faults.items() if len(at)]:
            raise LandlearnError(
                f"'{name}' is not the sample that was drawn from '{frame.name}', so its weights "
                f"would be false. {' '.join(named)} Delete the copies, and label moved points "
                f"back at {home}; {_COUNTS_ONLY}."
            )
        if len(strayed := rows[(frame.found != self.codes[rows]) & ~np.isnan(frame.found)]):
            raise LandlearnError(
                f"On '{frame.name}', {counted(len(strayed), 'point')} of '{name}' would be in "
                f"another stratum than when drawn: {_named(self.table, strayed)}. Set `strata` to "
                "the map that was given to `design_sample()`, or put moved points back."
            )
        self._require_no_excess()

    def _require_same_sizes(self, frame: MapCounts) -> None:
        sizes = dict(zip(frame.codes.tolist(), frame.counts.tolist(), strict=True))
        now = np.array([sizes.get(code, 0) for code in self.codes.tolist()])
        # Under another map, only a part of the strata may have been counted.
        if (now > self.pixels if frame.left_out else now != self.pixels).any():
            raise LandlearnError(
                f"'{self.table.name}' was not drawn from '{frame.name}': its strata had other "
                "numbers of pixels. Set `strata` to the map that was given to `design_sample()`, "
                "unchanged."
            )

    def _require_no_excess(self) -> None:
        _, index, present = np.unique(self.codes, return_inverse=True, return_counts=True)
        if len(codes := np.unique(self.codes[present[index] > self.points])):
            raise LandlearnError(
                f"'{self.table.name}' has more points than were drawn in the stratum "
                f"{listing(codes)}. Remove those that were added, {_COUNTS_ONLY}."
            )

    def _drawn_pixels(self, grid: Grid) -> Array:
        """The pixel at which each row was drawn; -1 where that is not known."""
        xy, fields = self.xy, [self.table.find(axis) or "" for axis in "xy"]
        if np.isnan(xy).all() and all(fields):
            xy = np.column_stack([self.table.stored_numbers(field) for field in fields])
            # Fields that were calculated anew, in another CRS, do not hold the centres of pixels.
            offsets = np.abs(grid.to_pixels(xy) % 1 - 0.5).max(axis=1)
            if (offsets < 0.1).mean() < 0.5:
                return np.full(len(xy), -1)
        return grid.locate(xy)


def record_column(points: Array, pixels: Array, xy: Array) -> Array:
    """The text for points at `xy`, whose strata have so many `points` and `pixels`."""
    places = (_PLACE.format(*pair) for pair in xy.tolist())
    return column_of(map(_RECORD.format, points, pixels, places))


def read_record(table: Table) -> DesignRecord | None:
    """What `design_sample` wrote into its points; None if these are not its points."""
    cells = table.columns.get(table.find(DESIGN) or "", ())
    found = [_PATTERN.fullmatch(str(cell).strip()) for cell in cells]
    if not any(found):
        return None
    codes = list(map(label_key, table.columns.get(table.find(STRATUM) or "", [None] * len(table))))
    if added := [at for at, match in enumerate(found) if not match or type(codes[at]) is not int]:
        raise LandlearnError(
            f"'{table.name}' comes from `design_sample()`, but has {counted(len(added), 'row')} "
            f"without its '{STRATUM}' or '{DESIGN}': {_named(table, added)}. Points added by hand "
            f"are not random: remove them, {_COUNTS_ONLY}."
        )
    parts = np.array([match.groups("nan") for match in found if match])
    points, pixels = parts[:, :2].astype(np.int64).T
    return DesignRecord(table, np.array(codes), points, pixels, parts[:, 2:].astype(float))


def _numbers(table: Table) -> Array:
    """Each row's number in the order of labelling; -1 without one."""
    keys = map(label_key, table.columns.get(table.find(POINT) or "", [None] * len(table)))
    return np.array([key if isinstance(key, int) else -1 for key in keys])


def _repeats(values: Array) -> Array:
    """Whether each value occurs more than once. Those below zero are unknown."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts[index] > 1) & (values >= 0)


def _named(table: Table, rows: Iterable[int]) -> str:
    numbers = _numbers(table)
    return listing(
        table.row_name(row) if numbers[row] < 0 else f"point {numbers[row]} ({table.row_name(row)})"
        for row in sorted(rows, key=lambda row: numbers[row])
    )
