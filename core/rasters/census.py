"""The exact pixel count and the ground area of each class of a map, in one pass."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError
from ..job import Job
from ..limits import MAX_CLASSES
from ..samples.legend import Legend
from .classmap import ClassMap
from .grid import Window
from .ground import GroundAreas
from .resampling import Resampler
from .source import Plane, union
from .tally import Tally, tally

HECTARE = 1e4
_SIDE = 1024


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
        self.ground = job.part(0, 0).call(lambda: GroundAreas(self.grid, self.name))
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
        return Legend.from_codes(self.codes.tolist(), self.map.looks())

    def full_legend(self) -> Legend:
        """Those, and the classes that the map names without showing them."""
        looks, nodata = self.map.looks(), self.map.source.bands[1].nodata
        named = {code for code, look in looks.items() if look.name.strip() not in ("", str(code))}
        codes = {*self.codes.tolist(), *(int(code) for code in named if code != nodata)}
        return Legend.from_codes(codes, looks) if len(codes) <= MAX_CLASSES else self.legend()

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
        return whole.tiles(_SIDE, _SIDE)
    return whole.tiles(whole.width, max(_SIDE**2 // whole.width, 1))
