"""A minimum mapping unit, by GDAL's sieve: a smaller patch joins its largest neighbour."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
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

_SAME_AREA = 1.02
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


@contextmanager
def sieved(blocks: Blocks, names: list[str], hectares: float, job: Job) -> Iterator[Feature]:
    """The feature of `blocks` without patches below this ground area.

    Its values number the classes in `names` from 1, with 0 for nodata. Patches connect along pixel
    edges. A small patch that reaches no large one, such as an island in nodata, stays.
    """
    grid = blocks.grid
    with TemporaryDirectory(prefix="landlearn-", ignore_cleanup_errors=True) as folder:
        original, source, target = (_scratch(Path(folder, name), grid, job) for name in "abc")

        def store(block: Block) -> None:
            at = block.window.slices(grid.window)
            original[at] = source[at] = block.read()[0].values

        list(blocks.map(store, job.part(0, 0.3)))
        strips, changed = _strips(grid, hectares), 0
        # GDAL leaves a small patch whose neighbours are all small, until one of those has merged.
        while job.without_progress().call(partial(_sieve, source, target, strips)):
            source, target, changed = target, source, changed + 1
            job.progress(1 - 0.7**changed)
        before, after = _InMemory(original, grid), _InMemory(source, grid)
        if not changed:
            _require_large_patch(before, min(threshold for _, threshold in strips), job)
        _report(before, after, names, job.without_progress())
        yield after


def _scratch(path: Path, grid: Grid, job: Job) -> Array:
    """An array on disk. Its room is taken first, as a mapped file cannot report a full disk."""
    with write_errors(path.parent), path.open("wb") as file:
        for _ in range(grid.height):
            job.check()
            file.write(bytes(grid.width))
    return np.asarray(np.memmap(path, np.uint8, "r+", shape=grid.window.shape))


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
        if strips and strips[-1][1] == threshold:
            top = strips.pop()[0].start
        strips.append((slice(top, bottom), threshold))
    return strips


def _sieve(source: Array, target: Array, strips: list[tuple[slice, int]]) -> bool:
    """One pass over each strip; tell whether it changed anything."""
    is_changed = False
    for rows, threshold in strips:
        # A patch that reaches this many rows beyond the strip is large, however it goes on.
        top, bottom = max(rows.start - threshold, 0), rows.stop + threshold
        earlier = target[top : rows.start].copy()
        given, result = (gdal_array.OpenArray(each[top:bottom]) for each in (source, target))
        with gdal_errors("The map cannot be sieved", "Check that there is enough memory."):
            band = given.GetRasterBand(1)
            gdal.SieveFilter(band, band, result.GetRasterBand(1), threshold, 4, callback=_goes_on)
        target[top : rows.start] = earlier
        is_changed = is_changed or any(map(_differ, source[rows], target[rows]))
    return is_changed


def _differ(first: Array, second: Array) -> bool:
    return first.tobytes() != second.tobytes()


def _goes_on(*_: object) -> bool:
    try:
        checkpoint()
    except Cancelled:
        return False
    return True


def _require_large_patch(classes: Feature, threshold: int, job: Job) -> None:
    from ..rasters.patches import largest_patch  # SciPy is slow to load, and only this needs it

    if largest_patch(Blocks.of([classes], job), job.without_progress()) < threshold:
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
