"""Comparing a class map with a reference map, pixel by pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import override

import numpy as np

from ..maps.change_classes import match_classes
from ..metrics.scores import Confusion
from ..rasters.alignment import covered, finer_grid, shared_part
from ..rasters.blocks import Block, Blocks
from ..rasters.classmap import ClassMap, class_profile
from ..rasters.counts import MapCounts, PixelCounts
from ..rasters.grid import Grid
from ..rasters.ground import GroundAreas
from ..rasters.legend import LandClass, Legend
from ..rasters.source import Plane, RasterLike, union
from ..rasters.writer import require_geotiff
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import PathLike, outputs
from .estimates import unweighted
from .renumbering import require_same_codes
from .results import Assessment, Losses

DISAGREEMENT = Legend((LandClass(0, "agree", "#e6e6e6"), LandClass(1, "disagree", "#d7301f")))
_BYTE, _NODATA = 256, 255
_MOST_EVIDENCE = 100_000
# A world-wide reference is not read whole just to count what is left out of it.
_LEAST_COUNTED_SHARE, _ALWAYS_COUNTED = 0.05, 1 << 27


@dataclass(frozen=True, eq=False, kw_only=True)
class Agreement(Assessment):
    """A census of the area that both maps cover. `estimates` holds shares of it, with no intervals.

    `hectares` is the error matrix in true hectares. `left_out_ha` is the area that only the map has
    and that only the reference has; NaN for one that reaches too far beyond the other to count.
    `unnamed` is the map without class names, if the other has them.
    """

    hectares: Array
    left_out_ha: tuple[float, float]
    unnamed: str = ""

    @override
    def cautions(self) -> list[str]:
        notes = [
            "These figures are agreement between two maps. They are the map's accuracy only if "
            "the reference is the truth. Every pixel is counted, so there are no intervals."
        ]
        if self.unnamed:
            notes.append(
                f"'{self.unnamed}' has no class names, or not all, so those classes are matched by "
                "code. Check that both maps number them alike."
            )
        totals = self.hectares.sum(axis=1), self.hectares.sum(axis=0)
        names = self.map_name, self.reference_name
        for name, own, other, lost in zip(
            names, totals, totals[::-1], self.left_out_ha, strict=True
        ):
            if alone := [
                repr(self.legend.names[at]) for at in np.flatnonzero((own > 0) & (other == 0))
            ]:
                notes.append(
                    f"Only '{name}' has {listing(alone)}, so all of that area disagrees. If the "
                    "other map calls it otherwise, rename it with `merge_classes()`; if it is no "
                    "class, set it as nodata."
                )
            if np.isnan(lost):
                notes.append(f"Most of '{name}' lies beyond the other map, and is left out.")
            elif lost:
                notes.append(f"Left out {lost:,.2f} ha where only '{name}' has a class.")
        return [*notes, *self._lost()]


def compare_maps(
    class_map: RasterLike,
    reference: RasterLike,
    disagreement: PathLike | None,
    check_codes: bool,
    job: Job,
) -> Agreement:
    """Count on the finer grid, so that neither map loses a class to resampling."""
    maps = ClassMap(class_map), ClassMap(reference)
    names, grid = [own.name for own in maps], _shared_grid(maps, job)
    with outputs(file for own in maps for file in own.source.files) as files:
        if disagreement:
            require_geotiff(disagreement)
        files.reserve([disagreement])
        ground = job.without_progress().call(lambda: GroundAreas(grid, names[0]))
        counts = _PairCounts([own.on(grid) for own in maps], ground, job.part(0, 0.5))
        if not len(counts.codes):
            raise _nothing_shared(names)
        legends = [_legend(own, codes, job) for own, codes in zip(maps, counts.pairs, strict=True)]
        # Its warnings speak of change, so `Agreement` gives its own.
        legend, *places, unnamed = match_classes(legends[0], legends[1], names, job.quiet())
        cells = [
            at[np.searchsorted(own.codes, codes)]
            for at, own, codes in zip(places, legends, counts.pairs, strict=True)
        ]
        pixels, hectares = (np.zeros((len(legend),) * 2, kind) for kind in (np.int64, np.float64))
        np.add.at(pixels, tuple(cells), counts.counts)
        np.add.at(hectares, tuple(cells), counts.hectares)
        if check_codes:
            evidence = pixels * min(_MOST_EVIDENCE / pixels.sum(), 1)
            require_same_codes(evidence, legend, *names, is_raster=True)
        left_out = [
            _left_out(own, grid, float(hectares.sum()), has_gaps, job.part(start, start + 0.1))
            for own, has_gaps, start in zip(maps, counts.is_alone, (0.5, 0.6), strict=True)
        ]
        if disagreement:
            counts.write(disagreement, cells[0] != cells[1], job.part(0.7, 1))
    figures = unweighted(Confusion(legend.names, hectares))
    shares = hectares / hectares.sum()
    return Agreement(
        names[0],
        names[1],
        legend,
        hectares.sum(axis=1),
        Confusion(legend.names, pixels),
        replace(figures, matrix=shares, shares=figures.shares._replace(value=shares.sum(axis=0))),
        Losses(),
        design="census",
        unit="pixel",
        has_crs=bool(grid.crs),
        hectares=hectares,
        left_out_ha=(left_out[0], left_out[1]),
        unnamed=unnamed,
    )


class _PairCounts(PixelCounts):
    """The histogram of two maps, at a byte for each. A change map has room for far fewer pairs.

    `pairs` holds each map's code for each count. `is_alone` says of each map whether it has a class
    at any pixel where the other has none.
    """

    def __init__(self, maps: Sequence[ClassMap], ground: GroundAreas, job: Job) -> None:
        self._maps, self.is_alone, self._lock = maps, [False, False], Lock()
        self._bytes: list[dict[int, int]] = [{}, {}]
        super().__init__(Blocks.fixed(maps, job), job, ground)
        self.pairs = [
            np.array([*known])[own] if known else own
            for known, own in zip(self._bytes, np.divmod(self.codes, _BYTE), strict=True)
        ]

    def write(self, path: PathLike, values: Array, job: Job) -> None:
        """A raster with one of `values` for each pair."""
        table = np.zeros(_BYTE**2, np.uint8)
        table[self.codes] = values

        def recode(block: Block) -> tuple[list[Array], None]:
            codes, missing = self._read(block)
            found = table.take(codes)
            if missing is not None:
                found[missing] = _NODATA
            return [found[None]], None

        self.blocks.write(recode, {path: class_profile(DISAGREEMENT)}, job)

    @override
    def _read(self, block: Block) -> Plane:
        first, second = planes = block.read()
        codes = self._as_bytes(0, first).astype(np.uint16)
        codes *= _BYTE
        codes += self._as_bytes(1, second)
        both = Plane(codes, union([first.missing, second.missing]))
        for index, own in enumerate(planes):
            if own.n_valid > both.n_valid:
                self.is_alone[index] = True
        return both

    def _as_bytes(self, index: int, plane: Plane) -> Array:
        """Codes that are wider than a byte are numbered as they are met."""
        if plane.values.dtype == np.uint8:
            return plane.values
        flat = plane.values.ravel() if plane.missing is None else plane.values[~plane.missing]
        if not len(flat):
            return np.zeros(plane.values.shape, np.uint8)
        codes, known = (
            np.unique(np.append(flat[0], flat[1:][flat[1:] != flat[:-1]])),
            self._bytes[index],
        )
        with self._lock:
            numbers = [known.setdefault(code, len(known)) for code in codes.tolist()]
            self._maps[index].require_few(len(known))
        return np.array(numbers, np.uint8).take(codes.searchsorted(plane.values), mode="clip")


def _shared_grid(maps: Sequence[ClassMap], job: Job) -> Grid:
    if len(unplaced := [own.name for own in maps if not own.grid.crs]) == 1:
        job.warn(f"'{unplaced[0]}' has no CRS, so that of the other map is assumed.")
    if not (grid := finer_grid(maps, job)):
        raise _nothing_shared([own.name for own in maps])
    return grid


def _legend(classes: ClassMap, codes: Array, job: Job) -> Legend:
    met = np.unique(codes).tolist()
    classes.require_few(len(met))
    classes.warn_if_continuous(len(met), job)
    return Legend.from_codes(met, classes.class_styles())


def _nothing_shared(names: Sequence[str]) -> LandlearnError:
    return LandlearnError(
        f"'{names[0]}' and '{names[1]}' have no area in common: no pixel has a class in both. "
        "Check each layer's CRS and nodata value."
    )


def _left_out(classes: ClassMap, grid: Grid, compared: float, is_alone: bool, job: Job) -> float:
    """The hectares of a map's classes that were not compared."""
    own = replace(classes.grid, crs=classes.grid.crs or grid.crs)
    if not is_alone and covered(own, grid) == own.window:
        return 0
    if shared_part(own, grid) < _LEAST_COUNTED_SHARE and own.window.size > _ALWAYS_COUNTED:
        return np.nan
    lost = MapCounts(classes.on(own), job).hectares.sum() - compared
    # Areas on two grids agree only to a few parts in a million.
    return float(lost) if is_alone or lost > 1e-5 * compared else 0
