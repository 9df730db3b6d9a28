"""A minimum mapping unit, by GDAL's sieve: a smaller patch joins its largest neighbour."""

from collections.abc import Sequence
from functools import partial
from itertools import count, groupby, pairwise
from tempfile import TemporaryFile, gettempdir
from typing import override

import numpy as np
from osgeo import gdal, gdal_array

from ..rasters.blocks import Block, Blocks
from ..rasters.counts import HECTARE, PixelCounts
from ..rasters.features import Feature, Kind
from ..rasters.grid import Grid, Window
from ..rasters.source import Plane
from ..runtime.arrays import Array
from ..runtime.errors import Cancelled, LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..runtime.outputs import write_errors
from ..runtime.spatial import gdal_errors

_PLAIN_PASSES = 4
_SAME_AREA = 1.05
_MEASURED_ROWS = 500
_MOST_PIXELS = 2**31 - 1


class _InMemory(Feature):
    """Class numbers in an array, with 0 for nodata."""

    name, kind, itemsize = "class", Kind.CATEGORICAL, 1

    def __init__(self, values: Array, grid: Grid) -> None:
        self.values, self.grid = values, grid

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        values = self.values[window.slices(self.grid.window)].copy()
        return Plane(values, values == 0)


def sieved(blocks: Blocks, names: list[str], hectares: float, job: Job) -> Feature:
    """The feature of `blocks` without patches below this ground area.

    Its values number the classes in `names` from 1, with 0 for nodata. Patches connect along pixel
    edges. A small patch that reaches no large one, such as an island in nodata, remains.
    """
    grid = blocks.grid
    original, source, target = (scratch_array(grid, job) for _ in range(3))

    def store(block: Block) -> None:
        at = block.window.slices(grid.window)
        original[at] = source[at] = block.read()[0].values

    list(blocks.map(store, job.part(0, 0.3)))
    strips, limit, before = _strips(grid, hectares), _MOST_PIXELS, _InMemory(original, grid)
    changed = np.ones(grid.height, bool)
    # GDAL leaves a small patch whose neighbours are all small, until one of those has merged. So
    # wide speckle would take a pass for each ring of patches, and is sieved at rising sizes.
    for done in count():
        if done == _PLAIN_PASSES:
            limit = 2
        is_partial = limit < max(threshold for _, threshold in strips)
        for rows, threshold in strips:
            changed[rows] |= limit < 2 * threshold
        work = partial(_sieve, source, target, strips, limit, changed)
        changed, source, target = job.without_progress().call(work), target, source
        job.progress(1 - 0.7 ** (done + 1))
        if not (is_partial or changed.any()):
            break
        limit = 2 * limit if is_partial else _MOST_PIXELS
    if not done:
        _require_large_patch(before, min(threshold for _, threshold in strips), job)
    after = _InMemory(source, grid)
    _report(before, after, names, job.without_progress())
    return after


def scratch_array(grid: Grid, job: Job) -> Array:
    """An array in a file that goes with it.

    Its room is taken first, because a mapped file cannot report a full disk.
    """
    with write_errors(gettempdir()), TemporaryFile(prefix="landlearn-") as file:
        for _ in range(grid.height):
            job.check()
            file.write(bytes(grid.width))
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r+", shape=grid.window.shape))


def _strips(grid: Grid, hectares: float) -> list[tuple[slice, int]]:
    """Rows whose pixels have about the same ground area, and how many of those are needed."""
    rows = np.unique(np.linspace(0, grid.height - 1, _MEASURED_ROWS).round())
    areas = grid.pixel_areas(rows, np.full(len(rows), grid.width // 2))
    if not (is_known := areas > 0).any():
        raise LandlearnError("The pixels of the map have no place on the Earth. Check its CRS.")
    areas = np.interp(np.arange(grid.height), rows[is_known], areas[is_known])
    levels = np.round(np.log(areas / areas[grid.height // 2]) / np.log(_SAME_AREA))
    strips: list[tuple[slice, int]] = []
    for top, bottom in pairwise([0, *(np.flatnonzero(np.diff(levels)) + 1), grid.height]):
        pixels = hectares * HECTARE / areas[top:bottom].mean() * (1 - 1e-9)
        threshold = int(min(np.ceil(pixels), _MOST_PIXELS))
        strips.append((slice(top, bottom), threshold))
    return strips


def _sieve(
    source: Array, target: Array, strips: list[tuple[slice, int]], limit: int, changed: Array
) -> Array:
    """One pass at thresholds up to `limit`, near the `changed` rows. Gives those it changed."""
    changes = np.zeros(len(source), bool)
    for threshold, group in groupby(strips, lambda strip: min(strip[1], limit)):
        alike = [rows for rows, _ in group]
        rows = slice(alike[0].start, alike[-1].stop)
        # A patch that reaches this many rows beyond the strip is large, however it goes on.
        top, bottom = max(rows.start - threshold, 0), rows.stop + threshold
        if not changed[top:bottom].any():
            target[rows] = source[rows]
            continue
        earlier = target[top : rows.start].copy()
        given, result = (gdal_array.OpenArray(each[top:bottom]) for each in (source, target))
        with gdal_errors("The map cannot be sieved", "Check that there is enough memory."):
            band = given.GetRasterBand(1)
            gdal.SieveFilter(band, band, result.GetRasterBand(1), threshold, 4, callback=_callback)
        target[top : rows.start] = earlier
        pairs = zip(source[rows], target[rows], strict=True)
        changes[rows] = [old.tobytes() != new.tobytes() for old, new in pairs]
    return changes


def _callback(*_: object) -> bool:
    """Whether GDAL is to go on."""
    try:
        checkpoint()
    except Cancelled:
        return False
    return True


def _require_large_patch(classes: Feature, threshold: int, job: Job) -> None:
    from ..rasters.patches import largest_patch  # SciPy is slow to load, and only this needs it

    if largest_patch(Blocks.squares([classes], job.tile_size), job.without_progress()) < threshold:
        raise LandlearnError(
            "No patch of the map is as large as `min_area`. It is in hectares: lower it."
        )


def _report(before: Feature, after: Feature, names: list[str], job: Job) -> None:
    def compare(block: Block) -> int:
        old, new = block.read()
        return int(np.count_nonzero(old.values != new.values))

    changed = sum(Blocks.of([before, after], job).map(compare, job))
    old, new = (PixelCounts(Blocks.of([each], job), job) for each in (before, after))
    job.info(f"`min_area` changes the class of {changed / old.counts.sum():.1%} of the pixels.")
    if lost := [names[number - 1] for number in np.setdiff1d(old.codes, new.codes)]:
        job.warn(f"No patch of these classes reaches `min_area`, so they go: {listing(lost)}.")
