"""Counting the pixels of each code of a raster, and their ground area, in one pass.

`np.bincount` takes several times as long as decoding a class map. Comparing with one code, and
adding the matches up eight at a time by row and by column, takes a fraction of that.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, override

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.limits import MAX_CLASSES
from .blocks import Block, Blocks
from .classmap import ClassMap, stored_legend
from .features import Band
from .grid import Window
from .ground import GroundAreas
from .legend import Legend
from .resampling import Resampler
from .source import Plane, union

HECTARE = 1e4

_PROBES = 2000
_COMMON_SHARE = 0.002
_MOST_COMMON = 64
_DENSE_CODES = 1 << 16
_WORD = 8
_FULL_BYTE = 255


class Histogram(NamedTuple):
    """Sorted codes, with their pixels and square metres."""

    codes: Array
    counts: Array
    areas: Array


class PixelCounts:
    """The histogram of the first feature of `blocks`, in all and `by_block`.

    Areas are 0 without `ground`. `require_few` may refuse the number of codes met so far.
    """

    def __init__(
        self,
        blocks: Blocks,
        job: Job,
        ground: GroundAreas | None = None,
        require_few: Callable[[int], None] | None = None,
    ) -> None:
        self.blocks, self.ground = blocks, ground
        self.by_block: list[Histogram] = []
        seen = np.zeros(0, np.int64)
        for own in blocks.map(
            lambda block: _histogram(self._read(block), block.window, ground), job
        ):
            self.by_block.append(own)
            if require_few:
                require_few(len(seen := np.union1d(seen, own.codes)))
        nothing = Histogram(seen[:0], seen[:0], seen[:0])
        codes, counts, areas = map(np.concatenate, zip(nothing, *self.by_block, strict=True))
        self.codes, index = np.unique(codes, return_inverse=True)
        self.counts = np.bincount(index, counts).astype(np.int64)
        self.hectares = np.bincount(index, areas) / HECTARE

    def _read(self, block: Block) -> Plane:
        return block.read()[0]


class MapCounts(PixelCounts):
    """The classes of a map, with their true areas.

    Pixels where `within` has no value are not counted, and `left_out` says how many those are.
    `found` holds the code at each of `pixels` (`row * width + column`, or -1), NaN without one.
    """

    ground: GroundAreas

    def __init__(
        self,
        classes: ClassMap,
        job: Job,
        pixels: Array | None = None,
        within: ClassMap | None = None,
    ) -> None:
        self.map, self.name, self.grid = classes, classes.name, classes.grid
        self._within = within and Band(
            Resampler(within.source, self.grid, codes=True, nearest=True), 1
        )
        self._rows, self._columns = np.divmod([] if pixels is None else pixels, self.grid.width)
        self._left_out: list[int] = []
        self.found = np.full(len(self._rows), np.nan)
        self._order = np.argsort(self._rows)
        self._sorted_rows = self._rows[self._order]
        ground = job.without_progress().call(lambda: GroundAreas(self.grid, self.name))
        super().__init__(Blocks.fixed([classes], job), job, ground, classes.require_few)
        self.left_out = sum(self._left_out)
        if not len(self.codes):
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
        return with_named({*self.codes.tolist()}, self.map)

    @override
    def _read(self, block: Block) -> Plane:
        window, (plane,) = block.window, block.read()
        near = self._order[slice(*self._sorted_rows.searchsorted([window.row, window.bottom]))]
        here = near[(self._columns[near] >= window.column) & (self._columns[near] < window.right)]
        if len(here):
            offsets = window.offsets(self._rows[here], self._columns[here])
            self.found[here] = plane.take(offsets).floats()
        if not (self._within and plane.n_valid):
            return plane
        shared = Plane(plane.values, union([plane.missing, self._within.read(window).missing]))
        self._left_out.append(plane.n_valid - shared.n_valid)
        return shared


class RasterCounts(MapCounts):
    """The classes of a map, and the area of its nodata."""

    def __init__(self, classes: ClassMap, job: Job) -> None:
        self._nodata: list[float] = []
        super().__init__(classes, job)
        self.nodata_hectares = math.fsum(self._nodata) / HECTARE

    @override
    def _read(self, block: Block) -> Plane:
        (plane,) = block.read()
        if plane.missing is not None:
            gaps = Plane(plane.missing.view(np.uint8), ~plane.missing)
            self._nodata.append(_histogram(gaps, block.window, self.ground).areas.sum())
        return plane


def map_legend(classes: ClassMap, job: Job) -> Legend:
    """The classes of a map's pixels and of its stored legend, and others that it names."""
    counts = PixelCounts(Blocks.of([classes], job), job, require_few=classes.require_few)
    if not len(counts.codes):
        raise LandlearnError(f"'{classes.name}' holds only nodata. Check its nodata value.")
    stored = stored_legend(classes.source) or Legend(())
    classes.require_few(len(codes := {*stored.codes, *counts.codes.tolist()}))
    return replace(with_named(codes, classes), is_text=stored.is_text)


def with_named(codes: set[int], classes: ClassMap) -> Legend:
    """The legend of these codes and, if there is room, of all that the map names."""
    styles, nodata = classes.class_styles(), classes.source.bands[1].nodata
    named = {code for code, style in styles.items() if style.name.strip() not in ("", str(code))}
    every = {*codes, *(int(code) for code in named if code != nodata)}
    return Legend.from_codes(every if len(every) <= MAX_CLASSES else codes, styles)


class Matches:
    """Where a plane has one code at a time, as a `mask` that is quick to add up."""

    def __init__(self, plane: Plane) -> None:
        height, width = plane.values.shape
        padded = np.zeros((height, -(-width // _WORD) * _WORD), bool)
        self._plane, self._words, self.mask = plane, padded.view(np.uint64), padded[:, :width]

    def compare(self, code: int) -> None:
        np.equal(self._plane.values, code, out=self.mask)
        if self._plane.missing is not None:
            np.greater(self.mask, self._plane.missing, out=self.mask)

    def by_row(self) -> Array:
        # Each byte of a word is a counter of its own, until it would carry into the next.
        words, starts = self._words, range(0, self._words.shape[1], _FULL_BYTE)
        parts = np.column_stack(
            [np.einsum("ij->i", words[:, at : at + _FULL_BYTE]) for at in starts]
        )
        return np.asarray(np.einsum("ij->i", parts.view(np.uint8), dtype=np.int64))

    def by_column(self) -> Array:
        words, starts = self._words, range(0, len(self._words), _FULL_BYTE)
        parts = np.array([words[row : row + _FULL_BYTE].sum(axis=0) for row in starts])
        return parts.view(np.uint8).sum(axis=0, dtype=np.int64)[: self.mask.shape[1]]


def _histogram(plane: Plane, window: Window, ground: GroundAreas | None) -> Histogram:
    """Common codes are counted one by one, and the remaining pixels from a list."""
    done = np.zeros(window.shape, bool) if plane.missing is None else plane.missing.copy()
    found = []
    if profiles := ground.profiles(window) if ground else (np.zeros(window.height), None):
        matches = Matches(plane)
        for code in _common(plane):
            matches.compare(code)
            done |= matches.mask
            count = area = 0
            for terms, add_up in zip(profiles, (matches.by_row, matches.by_column), strict=True):
                if terms is not None:
                    sums = add_up()
                    count, area = sums.sum(), area + (sums * terms).sum()
            found.append((code, count, area))
    offsets = np.flatnonzero(np.logical_not(done, out=done))
    areas = ground.inside(window, offsets) if ground else None
    rest = _listed(plane.values.ravel()[offsets].astype(np.int64), areas)
    rows = np.vstack([np.reshape(found, (-1, 3)), np.transpose(rest)])
    codes, counts, areas = rows[np.argsort(rows[:, 0])].T
    return Histogram(codes.astype(np.int64), counts.astype(np.int64), areas)


def _common(plane: Plane) -> Array:
    step = plane.values.size // _PROBES | 1
    probes = plane.values.ravel()[::step]
    valid = probes if plane.missing is None else probes[~plane.missing.ravel()[::step]]
    codes, counts = np.unique(valid, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_COMMON]
    return codes[order[counts[order] >= _COMMON_SHARE * len(probes)]]


def _listed(values: Array, areas: Array | None) -> Histogram:
    if len(values) and np.ptp(values) < max(_DENSE_CODES, 4 * len(values)):
        codes, index = np.arange(values.min(), values.max() + 1), values - values.min()
    else:
        codes, index = np.unique(values, return_inverse=True)
    counts = np.bincount(index)
    kept = np.flatnonzero(counts)
    return Histogram(
        codes[kept], counts[kept], 0 * kept if areas is None else np.bincount(index, areas)[kept]
    )
