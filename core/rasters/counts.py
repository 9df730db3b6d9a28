"""The exact pixel count and the ground area of each class of a map, in one pass.

`np.bincount` takes several times as long as decoding a class map. Comparing with one code, and
adding the answers up eight at a time by row and by column, takes a fraction of that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.limits import MAX_CLASSES
from .classmap import ClassMap
from .grid import Window
from .ground import GroundAreas
from .legend import Legend
from .resampling import Resampler
from .source import Plane, union

HECTARE = 1e4
_CENSUS_SIDE = 1024
_PROBES = 2000
_COMMON_SHARE = 0.002
_MOST_COMMON = 64
_DENSE_CODES = 1 << 16
_WORD = 8
_FULL_BYTE = 255


class MapCensus:
    """`counts` and `hectares` go with the sorted `codes`; `window_*` are (windows, codes).

    Pixels where `within` has no value are not counted, and `left_out` says how many those are.
    `found` holds the code at each of `pixels` (`row * width + column`, or -1), NaN without one.
    """

    def __init__(
        self,
        classes: ClassMap,
        job: Job,
        pixels: Array | None = None,
        within: ClassMap | None = None,
    ) -> None:
        self.map, self.name, self.grid = classes, classes.name, classes.grid
        self.ground = job.without_progress().call(lambda: GroundAreas(self.grid, self.name))
        self.windows = _windows(classes)
        self._within = within and Resampler(within.source, self.grid, codes=True)
        pixels = np.zeros(0, np.int64) if pixels is None else pixels
        self.found = np.full(len(pixels), np.nan)
        self._order = np.argsort(pixels)
        self._rows, self._columns = np.divmod(pixels[self._order], self.grid.width)
        tallies, seen, self.left_out = [], set[int](), 0
        for own, left_out in job.map(self._visit, self.windows):
            tallies.append(own)
            seen.update(own.codes.tolist())
            self.left_out += left_out
            self._require_few(len(seen))
        self.codes = np.array(sorted(seen), np.int64)
        self.window_counts = np.zeros((len(tallies), len(seen)), np.int64)
        self.window_areas = np.zeros(self.window_counts.shape)
        for index, own in enumerate(tallies):
            at = index, self.codes.searchsorted(own.codes)
            self.window_counts[at], self.window_areas[at] = own.counts, own.areas
        self.counts = self.window_counts.sum(axis=0)
        self.hectares = self.window_areas.sum(axis=0) / HECTARE
        if not seen:
            raise LandlearnError(
                f"'{self.name}' and '{within.name}' have no pixel with a value in common. Check "
                "their CRS and nodata."
                if within
                else f"'{self.name}' holds only nodata. Check the layer's nodata settings."
            )

    def legend(self) -> Legend:
        """The classes that were counted."""
        return Legend.from_codes(self.codes.tolist(), self.map.class_styles())

    def full_legend(self) -> Legend:
        """Those, and the classes that the map names without showing them."""
        class_styles, nodata = self.map.class_styles(), self.map.source.bands[1].nodata
        named = {
            code
            for code, style in class_styles.items()
            if style.name.strip() not in ("", str(code))
        }
        codes = {*self.codes.tolist(), *(int(code) for code in named if code != nodata)}
        return (
            Legend.from_codes(codes, class_styles) if len(codes) <= MAX_CLASSES else self.legend()
        )

    def _visit(self, window: Window) -> tuple[Tally, int]:
        values, missing = self.map.read(window)
        band = np.arange(*self._rows.searchsorted([window.row, window.bottom]))
        here = band[(self._columns[band] >= window.column) & (self._columns[band] < window.right)]
        at = self._rows[here] - window.row, self._columns[here] - window.column
        gaps = None if missing is None else missing[at]
        self.found[self._order[here]] = Plane(values[at], gaps).floats()
        mapped = window.size - (0 if missing is None else np.count_nonzero(missing))
        if self._within and mapped:
            missing = union([missing, self._within.read(window, [1])[0].missing])
        own = tally(Plane(values, missing), window, self.ground)
        return own, int(mapped - own.counts.sum())

    def _require_few(self, count: int) -> None:
        if count > MAX_CLASSES:
            raise LandlearnError(
                f"'{self.name}' has more than {MAX_CLASSES} different values, so it looks like an "
                "image or a raster of ids. Choose a map of classes."
            )


def _windows(classes: ClassMap) -> list[Window]:
    whole = classes.grid.window
    if not classes.source.is_striped:
        return whole.tiles(_CENSUS_SIDE, _CENSUS_SIDE)
    return whole.tiles(whole.width, max(_CENSUS_SIDE**2 // whole.width, 1))


class Tally(NamedTuple):
    """Distinct codes, with their pixels and square metres."""

    codes: Array
    counts: Array
    areas: Array


def tally(plane: Plane, window: Window, ground: GroundAreas) -> Tally:
    """Common codes are counted one by one, and the remaining pixels from a list."""
    values, missing = plane
    done = np.zeros(window.shape, bool) if missing is None else missing.copy()
    found = []
    if profiles := ground.profiles(window):
        padded = np.zeros((window.height, -(-window.width // _WORD) * _WORD), bool)
        mask, words = padded[:, : window.width], padded.view(np.uint64)
        for code in _common(plane):
            np.equal(values, code, out=mask)
            if missing is not None:
                np.greater(mask, missing, out=mask)
            done |= mask
            count = area = 0
            for terms, add_up in zip(profiles, (_row_sums, _column_sums), strict=True):
                if terms is not None:
                    sums = add_up(words)[: len(terms)]
                    count, area = sums.sum(), area + (sums * terms).sum()
            found.append((code, count, area))
    rest = _listed(values, np.flatnonzero(np.logical_not(done, out=done)), window, ground)
    codes, counts, areas = np.vstack([np.reshape(found, (-1, 3)), np.transpose(rest)]).T
    return Tally(codes.astype(np.int64), counts.astype(np.int64), areas)


def _common(plane: Plane) -> Array:
    step = plane.values.size // _PROBES | 1
    probes = plane.values.ravel()[::step]
    valid = probes if plane.missing is None else probes[~plane.missing.ravel()[::step]]
    codes, counts = np.unique(valid, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_COMMON]
    return codes[order[counts[order] >= _COMMON_SHARE * len(probes)]]


def _row_sums(words: Array) -> Array:
    # Each byte of a word is a counter of its own, until it would carry into the next.
    starts = range(0, words.shape[1], _FULL_BYTE)
    parts = np.column_stack([np.einsum("ij->i", words[:, at : at + _FULL_BYTE]) for at in starts])
    return np.asarray(np.einsum("ij->i", parts.view(np.uint8), dtype=np.int64))


def _column_sums(words: Array) -> Array:
    parts = [words[row : row + _FULL_BYTE].sum(axis=0) for row in range(0, len(words), _FULL_BYTE)]
    return np.array(parts).view(np.uint8).sum(axis=0, dtype=np.int64)


def _listed(values: Array, offsets: Array, window: Window, ground: GroundAreas) -> Tally:
    own = values.ravel()[offsets].astype(np.int64)
    if len(own) and np.ptp(own) < _DENSE_CODES:
        codes, index = np.arange(own.min(), own.max() + 1), own - own.min()
    else:
        codes, index = np.unique(own, return_inverse=True)
    counts, areas = np.bincount(index), np.bincount(index, ground.inside(window, offsets))
    kept = np.flatnonzero(counts)
    return Tally(codes[kept], counts[kept], areas[kept])
