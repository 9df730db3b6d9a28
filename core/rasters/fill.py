"""Fill that has no nodata tag: values such as -9999, and black or white margins.

What counts as fill in a file is decided once, from a few fixed windows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..runtime.arrays import Array
from .grid import Window
from .margin import Reader

FILL_VALUES = (
    *(-9999, -32767, -32768, -99_999, -999_999, -(2**31) + 1, -(2**31)),
    *(-1e20, 1e20, -1e30, 1e30, 9.969209968386869e36),
)
"""Fill wherever they occur, unless the band has other values near them."""

LIKELY_FILL_VALUES = (-999, 32767, 65535)
"""Fill if the windows show them far from all other values."""

MASK_VALUES = (0, 1, 255)

# Black, and white at each usual bit depth.
_MARGIN_VALUES = (0, 255, 1023, 2047, 4095, 16383, 32767, 65535)
_PROBED_VALUES = 1 << 20
_LARGEST_SIDE = 128
_WINDOW_SPACING = 4096
# A margin takes this share of the edge pixels that were read, or so many. A roof takes fewer.
_EDGE_SHARE = 0.1
_EDGE_PIXELS = 100


class Survey:
    """The stored values of some bands at the corners, along the edges and in the middle."""

    def __init__(self, read: Reader, area: Window, n_bands: int) -> None:
        windows = _windows(area, n_bands)
        planes = [read(window) for window in windows]
        self._is_edge = np.hstack([_on_edge(window, area).ravel() for window in windows])
        self._values, self._valid = [], []
        for band in zip(*planes, strict=True):
            self._values.append(np.hstack([values.ravel() for values, _ in band]))
            gaps = [np.zeros(v.shape, bool) if gap is None else gap for v, gap in band]
            self._valid.append(~np.hstack([gap.ravel() for gap in gaps]))

    def fill_values(self, index: int, is_colour: bool) -> dict[float, bool]:
        """The values that are fill in a band, each with whether it was seen.

        The highest value of a red, green or blue band is white, not fill.
        """
        values = self._values[index]
        if values.itemsize == 1:
            return {}
        values, kind = values[self._valid[index]], values.dtype
        top = None if kind.kind == "f" else np.iinfo(kind).max
        listed = (*FILL_VALUES, *LIKELY_FILL_VALUES, *([] if top is None else [top]))
        candidates = {
            value: kind.type(value)
            for value in listed
            if can_hold(kind, value) and not (is_colour and value == top)
        }
        low, high = (values.min(), values.max()) if len(values) else (0, 0)
        hits = {v: values == own for v, own in candidates.items() if low <= own <= high}
        others = values[~np.any([*hits.values()], axis=0)] if hits else values
        low, high = (float(others.min()), float(others.max())) if len(others) else (0, 0)
        found = {}
        for value in candidates:
            count = int(np.count_nonzero(hits.get(value, False)))
            is_far = low > value / 2 if value < 0 else high < value / 2
            if value in FILL_VALUES:
                # Depths, and indices times 10,000, pass through -9999 without piling up on it.
                is_fill = is_far or np.sum(np.abs(others / np.float64(value) - 1) < 0.1) <= count
            elif value == top:
                is_fill = is_far and len(others) > 0
            else:
                is_fill = is_far and count > 0
            if is_fill:
                found[value] = count > 0
        return found

    def edge_of(self, value: int, indices: Sequence[int]) -> Array:
        """Which of the edge pixels have this value in all of these bands that are not missing."""
        edge = self._is_edge
        return holding(value, [(self._values[i][edge], ~self._valid[i][edge]) for i in indices])

    def share_of(self, value: int, index: int) -> float:
        """The share of all surveyed pixels that have this value in a band."""
        return float(holding(value, [(self._values[index], ~self._valid[index])]).mean())

    def values(self, index: int) -> Array:
        """The surveyed values of a band that are not missing."""
        return self._values[index][self._valid[index]]

    def holds_only(self, value: int, indices: Sequence[int]) -> bool:
        """Whether no other value was seen in these bands."""
        return all((self._values[index][self._valid[index]] == value).all() for index in indices)

    def margins(self, indices: Sequence[int]) -> dict[int, Array]:
        """The values that these bands have along enough of the edge, each with its `edge_of`."""
        found = {}
        for value in _MARGIN_VALUES:
            edge = self.edge_of(value, indices)
            is_long = edge.sum() >= min(max(_EDGE_SHARE * len(edge), 3), _EDGE_PIXELS)
            if is_long and self._could_frame(value, indices):
                found[value] = edge
        return found

    def _could_frame(self, value: int, indices: Sequence[int]) -> bool:
        """Whether the bands are imagery, not masks, in which the value is black or white."""
        bands = [self._values[index][self._valid[index]] for index in indices]
        if value and any((band > value).any() for band in bands):
            return False
        if self.holds_only(value, indices):
            return bands[0].itemsize > 1 or len(bands) == 3
        return not all(np.isin(band, MASK_VALUES).all() for band in bands)


def holding(value: int, planes: Sequence[tuple[Array, Array | None]]) -> Array:
    """Where some band has the value, and every other band has it too or is missing."""
    some, every = np.zeros(planes[0][0].shape, bool), np.ones(planes[0][0].shape, bool)
    for values, missing in planes:
        gaps = np.False_ if missing is None else missing
        equal = values.astype(np.float64) == value
        some |= equal & ~gaps
        every &= equal | gaps
        if not every.any():
            break
    return some & every


def can_hold(stored: np.dtype, value: float) -> bool:
    """Whether a band of this type can store the value."""
    if stored.kind == "f":
        return abs(value) <= float(np.finfo(stored).max)
    return np.iinfo(stored).min <= value <= np.iinfo(stored).max and value == int(value)


def _windows(area: Window, n_bands: int) -> list[Window]:
    if area.size * n_bands <= _PROBED_VALUES:
        return [area]
    side = int(np.clip(np.sqrt(_PROBED_VALUES / 5 / n_bands), 16, _LARGEST_SIDE))
    columns, rows = (
        np.linspace(0, max(length - side, 0), min(2 + length // _WINDOW_SPACING, 5), dtype=int)
        for length in (area.width, area.height)
    )
    places = {(c, r) for c in columns for r in rows[[0, -1]]}
    places |= {(c, r) for c in columns[[0, -1]] for r in rows}
    places.add((columns[-1] // 2, rows[-1] // 2))
    return [
        Window(int(column), int(row), side, side).overlap(area)
        for column, row in sorted(places, key=lambda place: place[::-1])
    ]


def _on_edge(window: Window, area: Window) -> Array:
    rows, columns = np.ogrid[window.row : window.bottom, window.column : window.right]
    return (rows == 0) | (rows == area.height - 1) | (columns == 0) | (columns == area.width - 1)
