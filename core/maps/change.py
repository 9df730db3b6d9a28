"""Mapping change between two dates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import override

import numpy as np
from osgeo import gdal

from ..rasters.alignment import covered, finer_grid, shared_part
from ..rasters.blocks import Block, Blocks
from ..rasters.classmap import ClassMap, Probabilities, class_profile
from ..rasters.counts import PixelCounts, with_named
from ..rasters.features import Band
from ..rasters.grid import Grid
from ..rasters.ground import GroundAreas
from ..rasters.legend import Legend
from ..rasters.resampling import Resampler
from ..rasters.source import Plane, RasterLike, Source
from ..rasters.writer import class_style, require_geotiff
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import PathLike, outputs
from ..runtime.text import counted
from ..samples.table import Table, column_of
from .change_classes import CHANGED_LEGEND, Forbidden, change_legend, forbidden_pairs, match_classes
from .joint import JointDecision
from .transitions import SmallPatches, Transitions, byte_plane

_NODATA = 255
_MANY_STRATA = 25
_MOST = 0.7
_LEAST_COUNTED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Change:
    """`pixels`, `hectares` and the change map's `codes` are (from, to), in the order of `classes`.

    `legend` is that of the change map. What is mapped on only one date, or on neither, is left out.
    `threshold` is None unless probabilities were compared.
    """

    names: tuple[str, str]
    classes: Legend
    legend: Legend
    codes: Array
    pixels: Array
    hectares: Array
    only_before_ha: float
    only_after_ha: float
    neither_ha: float
    forbidden: Array
    min_area: float
    threshold: float | None

    @property
    def compared_ha(self) -> float:
        return float(self.hectares.sum())

    @property
    def changed_ha(self) -> float:
        return float(self.gains.sum())

    @property
    def unmapped_ha(self) -> float:
        return self.only_before_ha + self.only_after_ha + self.neither_ha

    @property
    def changes(self) -> Array:
        """`hectares` without the diagonal."""
        return np.where(np.eye(len(self.classes), dtype=bool), 0, self.hectares)

    @property
    def gains(self) -> Array:
        """The hectares that each class took from others."""
        return np.asarray(self.changes.sum(axis=0))

    @property
    def losses(self) -> Array:
        """The hectares that each class gave to others."""
        return np.asarray(self.changes.sum(axis=1))

    def matrix_table(self) -> Table:
        """A row for each pair of classes that occurs."""
        starts, ends = at = np.nonzero(self.pixels)
        codes, names = np.array(self.classes.codes, np.int64), column_of(self.classes.names)
        columns = {
            "from_class": codes[starts],
            "from_name": names[starts],
            "to_class": codes[ends],
            "to_name": names[ends],
            "mapped_ha": self.hectares[at],
            "pixels": self.pixels[at],
            "change_class": self.codes[at].astype(np.int64),
        }
        return Table("transitions", columns)


@dataclass(frozen=True, eq=False)
class _Compared:
    """`pairs` (2, pairs) holds those of `transitions` as indices into `classes`.

    `stable` has each pixel's class if it did not change; None stands for its earlier class.
    """

    transitions: Transitions
    classes: Legend
    pairs: Array
    forbidden: Array
    stable: Array | None = None
    threshold: float | None = None

    @property
    def is_change(self) -> Array:
        return np.asarray(self.pairs[0] != self.pairs[1])

    def matrix(self, values: Array) -> Array:
        total = np.zeros((len(self.classes),) * 2, values.dtype)
        np.add.at(total, tuple(self.pairs), values)
        return total


def detect_change(
    before: RasterLike,
    after: RasterLike,
    output: PathLike | None = None,
    *,
    changed: PathLike | None = None,
    forbidden: Forbidden = None,
    min_area: float = 0,
    max_transitions: int | None = None,
    job: Job | None = None,
) -> Change:
    """Compare two class maps, or decide both dates together from two rasters of probabilities.

    `output` takes the from-to classes, and `changed` 1 or 0. `forbidden` lists transitions that
    cannot happen, as in `water > forest; sand > *`. Patches of change below `min_area` hectares
    count as stable. Beyond the `max_transitions` largest, changes share one class of the map.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> _ = core.predict(core.train(table, "naive_bayes").model, "sentinel2.tif", "map.tif")
    >>> core.smooth_map("later.tif", class_map="map.tif")
    >>> change = core.detect_change("map.tif", "later.tif", "change.tif")
    >>> change.legend.names[5:7], round(change.compared_ha)
    (['stable water', 'bare field → crop'], 2762)
    """
    job = job or Job()
    if not 0 <= min_area < np.inf:
        raise LandlearnError(f"`min_area` cannot be {min_area:g}. Give hectares, 0 or more.")
    if max_transitions is not None and max_transitions < 1:
        raise LandlearnError("`max_transitions` must be 1 or more. Leave it out to keep all.")
    sources = [Source(raster, detect_fill=False) for raster in (before, after)]
    names = sources[0].name, sources[1].name
    are_maps = _are_maps(sources)
    grid = _common_grid(sources, job)
    ground = job.without_progress().call(lambda: GroundAreas(grid, names[0]))
    with outputs(file for source in sources for file in source.files) as files:
        for path in (output, changed):
            if path:
                require_geotiff(path)
        files.reserve([output, changed])
        compare, share = _compare_maps if are_maps else _decide_jointly, 0.4 if min_area else 0.7
        found = compare((before, after), forbidden, grid, ground, job.part(0, share))
        if min_area:
            found = _without_small_patches(found, min_area, ground, names, job.part(share, 0.7))
        counts = found.transitions
        hectares = found.matrix(counts.hectares)
        neither, *alone = counts.gap_hectares.tolist()
        for date, source in enumerate(sources):
            alone[date] += _beyond(source, grid, hectares.sum() + alone[date], job)
        result = Change(
            names,
            found.classes,
            *change_legend(found.classes, hectares, max_transitions),
            found.matrix(counts.pixels),
            hectares,
            only_before_ha=alone[0],
            only_after_ha=alone[1],
            neither_ha=neither,
            forbidden=found.forbidden,
            min_area=min_area,
            threshold=found.threshold,
        )
        _write(found, result, output, changed, job.part(0.7, 1))
    _describe(result, int(counts.gap_pixels.sum()), job)
    return result


def _are_maps(sources: Sequence[Source]) -> bool:
    single, several = sorted(sources, key=lambda source: len(source.bands))
    if len(single.bands) == 1 < len(several.bands):
        raise LandlearnError(
            f"'{single.name}' has one band, like a class map, but '{several.name}' has "
            f"{len(several.bands)}, like probabilities or an image. Give two class maps, or two "
            "rasters of class probabilities. `smooth_map()` makes a map from probabilities."
        )
    return len(single.bands) == 1


def _common_grid(sources: Sequence[Source], job: Job) -> Grid:
    first, second = sources
    if unplaced := [source.name for source in sources if not source.grid.crs]:
        assumed = "map units are taken as metres" if unplaced[1:] else "the other date's is assumed"
        job.warn(f"'{unplaced[0]}' has no CRS, so {assumed}.")
    if not (grid := finer_grid(sources, job)):
        raise LandlearnError(
            f"'{first.name}' and '{second.name}' have no area in common. Check each layer's CRS, "
            "and give two dates of one place."
        )
    return grid


def _compare_maps(
    rasters: Sequence[RasterLike], rules: Forbidden, grid: Grid, ground: GroundAreas, job: Job
) -> _Compared:
    maps = [ClassMap(raster) for raster in rasters]
    names, aligned = [own.name for own in maps], [own.on(grid) for own in maps]
    counts = Transitions(Blocks.fixed(aligned, job), Block.read, ground, names, job)
    _require_pixels(counts, names)
    for own, codes in zip(maps, counts.pairs.T, strict=True):
        own.warn_if_continuous(len(set(codes)), job)
    first, second = map(with_named, map(set, counts.pairs.T.tolist()), maps)
    classes, *places, _ = match_classes(first, second, names, job)
    starts, ends = (
        own[np.searchsorted(legend.codes, codes)]
        for own, legend, codes in zip(places, (first, second), counts.pairs.T, strict=True)
    )
    forbidden = forbidden_pairs(rules, classes)
    if (is_forbidden := forbidden[starts, ends]).any():
        job.warn(
            f"{counts.hectares[is_forbidden].sum():,.2f} ha show a transition in `forbidden`, "
            "and keep their earlier class. Class maps cannot tell which date is wrong; "
            "probabilities can."
        )
    pairs = np.array([starts, np.where(is_forbidden, starts, ends)])
    return _Compared(counts, classes, pairs, forbidden)


def _decide_jointly(
    rasters: Sequence[RasterLike], rules: Forbidden, grid: Grid, ground: GroundAreas, job: Job
) -> _Compared:
    dates = job.without_progress().call(lambda: [Probabilities(raster) for raster in rasters])
    names = [own.source.name for own in dates]
    matched = match_classes(dates[0].legend, dates[1].legend, names, job)
    forbidden = forbidden_pairs(rules, matched.legend)
    decision, stable = JointDecision(dates, matched, forbidden, grid, job), byte_plane(grid, job)

    def read(block: Block) -> Sequence[Plane]:
        before, after, stable[block.window.slices(grid.window)] = decision.decide(block)
        return before, after

    counts = Transitions(decision.blocks, read, ground, names, job)
    _require_pixels(counts, names)
    return _Compared(counts, matched.legend, counts.pairs.T, forbidden, stable, decision.threshold)


def _require_pixels(counts: Transitions, names: Sequence[str]) -> None:
    if not len(counts.pairs):
        raise LandlearnError(
            f"'{names[0]}' and '{names[1]}' have no area in common: no pixel is mapped on both "
            "dates. Check each layer's CRS and nodata value."
        )


def _without_small_patches(
    found: _Compared, hectares: float, ground: GroundAreas, names: Sequence[str], job: Job
) -> _Compared:
    old = found.transitions
    small = SmallPatches(old, found.is_change, hectares, ground, job.part(0, 0.4))

    def read(block: Block) -> Sequence[Plane]:
        window = block.window
        before = old.recoded(window, found.pairs[0], (_NODATA, 0, _NODATA))
        after = old.recoded(window, found.pairs[1], (_NODATA, _NODATA, 0))
        at = window.slices(old.blocks.grid.window)
        stable, is_small = before if found.stable is None else found.stable[at], small.over(window)
        return [Plane(np.where(is_small, stable, own), own == _NODATA) for own in (before, after)]

    new = Transitions(old.blocks, read, ground, names, job.part(0.4, 1))
    kept = replace(found, transitions=new, pairs=new.pairs.T)
    was, left = (own.transitions.hectares[own.is_change].sum() for own in (found, kept))
    job.info(f"`min_area` takes {max(was - left, 0):,.2f} of {was:,.2f} ha of change as stable.")
    if was and not left:
        job.warn("No patch of change is as large as `min_area`, which is in hectares.")
    return kept


def _beyond(source: Source, grid: Grid, inside: float, job: Job) -> float:
    """The hectares that a raster maps outside the grid, on which it maps `inside`."""
    own = replace(source.grid, crs=source.grid.crs or grid.crs)
    if covered(own, grid) == own.window:
        return 0
    if shared_part(own, grid) < _LEAST_COUNTED_SHARE:
        job.warn(
            f"Only a small part of '{source.name}' lies under the other date. The rest is left "
            "out, and is not in the count of unmapped area."
        )
        return 0
    job = job.without_progress()
    ground = job.call(lambda: GroundAreas(own, source.name))
    return max(float(_Mapped(source, ground, job).hectares.sum()) - inside, 0)


class _Mapped(PixelCounts):
    """Counts the pixels that have a class or probabilities, as one code."""

    def __init__(self, source: Source, ground: GroundAreas, job: Job) -> None:
        self._shares = Probabilities(source.raster) if len(source.bands) > 1 else None
        bands = self._shares.features if self._shares else [Band(Resampler(source, source.grid), 1)]
        super().__init__(Blocks.of(bands, job, work_bytes=4 * len(bands)), job, ground)

    @override
    def _read(self, block: Block) -> Plane:
        planes = block.read()
        missing = ~self._shares.shares(planes)[1] if self._shares else planes[0].missing
        return Plane(np.zeros(block.window.shape, np.uint8), missing)


def _write(
    found: _Compared, result: Change, output: PathLike | None, changed: PathLike | None, job: Job
) -> None:
    codes, rasters, values = result.codes[*found.pairs], {}, []
    if output:
        shown = result.legend.subset(np.unique(codes) - 1)
        rasters[output] = replace(class_profile(result.legend), style=class_style(shown))
        values.append(codes)
    if changed:
        rasters[changed] = class_profile(CHANGED_LEGEND)
        values.append(found.is_change)

    def recode(block: Block) -> tuple[list[Array], None]:
        return [found.transitions.recoded(block.window, own, _NODATA)[None] for own in values], None

    if rasters:
        # Compressing is nearly all of this step, and would otherwise be left to one thread.
        with gdal.config_option("GDAL_NUM_THREADS", str(job.workers), thread_local=True):
            found.transitions.blocks.write(recode, rasters, job)


def _renumbered(result: Change) -> list[str]:
    """The changes that are most of both their classes, as those of exchanged codes are."""
    before, after = result.hectares.sum(axis=1), result.hectares.sum(axis=0)
    pairs = np.argwhere(result.changes > _MOST * np.maximum.outer(before, after))
    names = result.classes.names
    return [f"{names[start]} → {names[end]}" for start, end in pairs if before[end]]


def _describe(result: Change, unmapped: int, job: Job) -> None:
    share = result.changed_ha / result.compared_ha
    job.info(
        f"{result.changed_ha:,.2f} of {result.compared_ha:,.2f} ha are mapped as change "
        f"({share:.1%}). For areas that can be defended, use `design_sample()` and "
        "`assess_accuracy()` on the change map."
    )
    if result.unmapped_ha:
        job.info(
            f"Left out as unmapped on either date: {counted(unmapped, 'pixel')} of the change map. "
            f"{result.only_before_ha:,.2f} ha are mapped only in '{result.names[0]}', "
            f"{result.only_after_ha:,.2f} ha only in '{result.names[1]}', and "
            f"{result.neither_ha:,.2f} ha in neither."
        )
    if share > 0.5:
        job.warn(
            f"{share:.0%} of the area changes class. Check that both dates use the same classes, "
            "under the same names or codes, and that they line up."
        )
    elif len(moved := _renumbered(result)) > 1:
        job.warn(
            f"These changes take most of both their classes: {listing(moved)}. Check that "
            "both dates number their classes, or order their bands, alike."
        )
    if (strata := len(np.unique(result.codes[result.pixels > 0]))) > _MANY_STRATA:
        job.info(
            f"The change map has {strata} classes, and a sample needs points in each. "
            "`max_transitions` pools the small ones."
        )
