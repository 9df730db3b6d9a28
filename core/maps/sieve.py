"""A minimum mapping unit: patches below it are taken over by the classes around them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..rasters.grid import Grid, Window
from ..rasters.patches import Seams
from ..rasters.source import Plane
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..runtime.outputs import write_errors

REACH = 512
_SMALL = 256
_FIRST_MARGIN = 32
_AREA_STEP = 64

Classes = Callable[[Window], Array]
"""Int16 class indices of a window, -1 where there is no data."""


class _Store:
    """Tiles kept on disk between passes, and read back in any window."""

    def __init__(self, folder: str, windows: list[Window]) -> None:
        self._paths = {window: Path(folder, f"{index}.npy") for index, window in enumerate(windows)}

    def write(self, window: Window, values: Array) -> None:
        with write_errors(self._paths[window].parent):
            np.save(self._paths[window], values)

    def read(self, window: Window) -> Array:
        values = np.empty(window.shape, np.int16)
        for tile, path in self._paths.items():
            if (part := tile.overlap(window)).size:
                values[part.slices(window)] = np.load(path, mmap_mode="r")[part.slices(tile)]
        return values


@contextmanager
def sieved(
    classes: Classes,
    names: list[str],
    grid: Grid,
    windows: list[Window],
    square_metres: float,
    job: Job,
) -> Iterator[Classes]:
    """The classes without patches below this ground area. Patches connect along pixel edges.

    The larger patches grow into the small ones a pixel at a time, for up to `REACH` steps. A small
    patch that none reaches, such as an island in nodata, stays.
    """
    seams, least = Seams(grid.window, corners=False), square_metres * (1 - 1e-9)

    def measure(window: Window, values: Array) -> tuple[Array, int, Array, Array]:
        patches, offset = seams.label(window, Plane(values, values < 0))
        areas = np.bincount(patches.ravel(), _areas(grid, window).ravel())
        rim = np.unique(np.concatenate([patches[[0, -1]].ravel(), patches[:, [0, -1]].ravel()]))
        return patches, offset, areas, rim[rim > 0].astype(np.int64)

    def survey(window: Window) -> tuple[Array, Array, int, Array, Array]:
        store.write(window, values := classes(window))
        return values, *measure(window, values)

    def mark(window: Window) -> Array:
        values = store.read(window)
        patches, offset, areas, rim = measure(window, values)
        areas[rim], areas[0] = totals[numbers.searchsorted(rim + offset)], np.inf
        values += (areas < least)[patches] * np.int16(_SMALL)
        store.write(window, values)
        return np.bincount(values.ravel() + 1, minlength=2 * _SMALL + 1)[1:].reshape(2, _SMALL)

    with TemporaryDirectory(prefix="landlearn-", ignore_cleanup_errors=True) as folder:
        store, parts = _Store(folder, windows), []
        for window, found in zip(windows, job.part(0, 0.6).map(survey, windows), strict=True):
            values, patches, offset, areas, rim = found
            seams.add(window, patches, offset, values)
            parts.append((rim + offset, areas[rim]))
        numbers, pieces = map(np.concatenate, zip(*parts, strict=True))
        whole = job.without_progress().call(lambda: seams.join(numbers))
        totals = np.bincount(whole, pieces)[whole]
        kept, small = np.sum(list(job.part(0.6, 1).map(mark, windows)), axis=0)
        _report(kept, small, names, job)
        yield lambda window: _filled(store, window, grid.window)


def _report(kept: Array, small: Array, names: list[str], job: Job) -> None:
    """Say what the minimum does, given each class's pixels in large and in small patches."""
    if not kept.any():
        raise LandlearnError(
            "No patch of the map is as large as `min_area`. It is in hectares: lower it."
        )
    job.info(
        f"Patches below `min_area` hold {small.sum() / (small + kept).sum():.1%} of the pixels."
    )
    if lost := [names[index] for index in np.flatnonzero((small > 0) & (kept == 0))]:
        job.warn(f"No patch of these classes reaches `min_area`, so they go: {listing(lost)}.")


def _areas(grid: Grid, window: Window) -> Array:
    """Each pixel's ground area, taken from the middle of its square of a fixed coarse grid."""
    rows = np.arange(window.row, window.bottom) // _AREA_STEP
    columns = np.arange(window.column, window.right) // _AREA_STEP
    coarse = np.meshgrid(np.unique(rows), np.unique(columns), indexing="ij")
    middles = (
        np.minimum(cells.ravel() * _AREA_STEP + _AREA_STEP // 2, length - 1)
        for cells, length in zip(coarse, grid.window.shape, strict=True)
    )
    areas = np.nan_to_num(grid.pixel_areas(*middles)).reshape(coarse[0].shape)
    return areas.take(rows - rows[0], axis=0).take(columns - columns[0], axis=1)


def _filled(store: _Store, window: Window, whole: Window) -> Array:
    """After n steps a pixel depends only on those within n, so a margin of n leaves no seam."""
    margin = min(_FIRST_MARGIN, REACH)
    while True:
        around = window.grown(margin).overlap(whole)
        values = _grow(store.read(around), margin)
        inner = values[window.slices(around)]
        if margin == REACH or inner.max() < _SMALL:
            return np.where(inner >= _SMALL, inner - _SMALL, inner)
        margin = min(4 * margin, REACH)


def _grow(values: Array, steps: int) -> Array:
    """Each step gives a marked pixel the commonest class of its unmarked neighbours, if any."""
    padded = np.pad(values, 1, constant_values=-1)
    flat, width = padded.ravel(), padded.shape[1]
    sides = np.array([-width, -1, 1, width])[:, None]
    front = np.flatnonzero(flat >= _SMALL)
    for _ in range(steps):
        checkpoint()
        near = flat[front + sides]
        is_class = (near >= 0) & (near < _SMALL)
        reached = is_class.any(axis=0)
        if not reached.any():
            break
        front, near, is_class = front[reached], near[:, reached], is_class[:, reached]
        votes = sum((near == other).astype(np.int16) for other in near) * is_class
        best = (votes * _SMALL - near * is_class).argmax(axis=0)
        flat[front] = near[best, np.arange(len(front))]
        front = (front + sides).ravel()
        front = np.unique(front[flat[front] >= _SMALL])
    return padded[1:-1, 1:-1]
