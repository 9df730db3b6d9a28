"""The one way to walk a raster: block by block, on threads, within a memory budget."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from ..runtime.outputs import PathLike, outputs
from .features import Band, Feature, SharedFeature, margins, read_features, reading_bytes, sources
from .grid import Grid, Window
from .source import Plane, Source
from .tally import add_tallies, current_tally, with_tally
from .writer import BLOCK, Profile, write_raster

MEMORY_BUDGET = 1200 << 20
"""The bytes that the blocks of all threads may take together."""

_BLOCK_BYTES = 160 << 20
_THREAD_BYTES = 48 << 20  # decoded blocks of files, and a model's buffers
# With scenes, open files keep buffers, and decoded blocks wait for the next window.
_SCENE_FILE_BYTES = 5 << 20
_MOST_SCENE_FILES_BYTES = 560 << 20
_TEMPORARY_BYTES_A_PIXEL = 32
_PROBE_SIDE = 128
_MOST_PROBES = 64
_MOST_COSTLY_PROBES = 8  # each decodes a block of every date
_SEARCH_SIDE = 1024
_ENOUGH_VALUES = 100


@dataclass(frozen=True)
class Block:
    """A `window` to work on, the `frame` of it and its margin, and where the mask excludes it.

    The frame stops at the edges of the grid. `outside` covers the window, or is None.
    """

    window: Window
    frame: Window
    outside: Array | None
    features: Sequence[Feature]

    @property
    def n_inside(self) -> int:
        """How many pixels the mask leaves."""
        return self.window.size - (
            0 if self.outside is None else int(np.count_nonzero(self.outside))
        )

    def read(self) -> list[Plane]:
        """A plane over the frame for each feature. Nothing is read until this is called."""
        return read_features(self.features, self.frame)


class Executor(Protocol):
    """Runs work somewhere else than on the job's threads."""

    def __call__(
        self, work: Callable[[Window], Any], blocks: Blocks, job: Job, /
    ) -> Generator[Any]: ...


@dataclass(frozen=True, eq=False)
class Blocks:
    """`windows` of some features, in row-major order. `mask` is true where pixels are left out.

    `most_threads` may hold a block at once; 0 means any number.
    """

    features: Sequence[Feature]
    windows: Sequence[Window]
    margin: int = 0
    mask: Feature | None = None
    most_threads: int = 0
    executor: Executor | None = None

    @classmethod
    def of(
        cls,
        features: Sequence[Feature],
        job: Job,
        *,
        area: Window | None = None,
        margin: int = 0,
        mask: Feature | None = None,
        work_bytes: int = 0,
    ) -> Self:
        """Blocks that suit the files' layout and the memory, where work adds `work_bytes` a pixel.

        Use them for results that do not depend on where blocks end.
        """
        area, most = area or features[0].grid.window, job.tile_size**2
        shared = [f for f in margins(features) if isinstance(f, SharedFeature)]
        pixel_bytes = work_bytes + sum(f.itemsize for f in {*shared, *features})
        pixels = min(most, max(_BLOCK_BYTES // pixel_bytes, most // 16))
        # A thread holds a block while the writer waits with the results of its last.
        reading, budget = reading_bytes(features), MEMORY_BUDGET
        held = 2 * pixel_bytes + reading + _TEMPORARY_BYTES_A_PIXEL
        if reading:
            budget -= min(len(sources(features)) * _SCENE_FILE_BYTES, _MOST_SCENE_FILES_BYTES)
            held += pixel_bytes
            pixels = min(pixels, max((budget // 2 - _THREAD_BYTES) // held, 1))
        # With under a quarter of the usual pixels, threads lose more to the GIL than they gain.
        if min(pixels, area.size) > most // 4:
            pixels = min(pixels, max((budget // job.workers - _THREAD_BYTES) // held, most // 4))
        are_striped = [
            f.source.is_striped and f.resampler.is_direct
            if isinstance(f, Band)
            else any(source.is_striped for source in f.sources[:1])
            for f in shared
        ]
        # Powers of two keep windows in step with the blocks of inputs, outputs and overviews.
        side = _power_of_two(np.sqrt(pixels))
        if 2 * sum(are_striped) > len(shared) or area.width <= side:
            width, height = area.width, _power_of_two((1 if reading else 1.4) * pixels / area.width)
        else:
            width, height = pixels // side // side * side, side
        # The writer holds each of its blocks until it is full, which for low windows is a row.
        if reading and height < BLOCK and area.width * BLOCK * pixel_bytes > _BLOCK_BYTES:
            width, height = _power_of_two(pixels / BLOCK), BLOCK
        thread_bytes = min(width * height, area.size) * held + _THREAD_BYTES
        threads = max(2, budget // thread_bytes)
        return cls(features, area.tiles(width, height), margin, mask, threads)

    @classmethod
    def fixed(cls, features: Sequence[Feature], job: Job) -> Self:
        """Blocks that are the same on any number of threads, as seeded draws need."""
        return cls.of(features, replace(job, threads=1))

    @classmethod
    def squares(
        cls, features: Sequence[Feature], side: int, *, margin: int = 0, pixel_bytes: int = 8
    ) -> Self:
        """Squares over the whole grid, which are the same however the files are laid out.

        `pixel_bytes` is all the memory that the work takes for a pixel.
        """
        threads = max(MEMORY_BUDGET // (pixel_bytes * (side + 2 * margin) ** 2), 1)
        return cls(features, features[0].grid.window.tiles(side, side), margin, None, threads)

    @property
    def grid(self) -> Grid:
        return self.features[0].grid

    @property
    def sources(self) -> list[Source]:
        """The rasters that are read."""
        return sources([*self.features, *filter(None, [self.mask])])

    def only(self, windows: Sequence[Window]) -> Self:
        """The same features over other windows."""
        return replace(self, windows=windows)

    def map[Result](self, work: Callable[[Block], Result], job: Job) -> Generator[Result]:
        """Yield the result of each block in order, with progress, until the job is cancelled."""
        run = partial(_run, work, self.features, self.margin, self.mask)
        if (total := current_tally()) is not None:
            return add_tallies(self._each(partial(with_tally, run), job), total)
        return self._each(run, job)

    def _each[Result](self, run: Callable[[Window], Result], job: Job) -> Generator[Result]:
        if self.executor:
            return self.executor(run, self, job)
        return job.map(run, self.windows, most_threads=self.most_threads)

    def reduce[Result, Total](
        self,
        work: Callable[[Block], Result],
        combine: Callable[[Total, Result], Total],
        total: Total,
        job: Job,
    ) -> Total:
        """Combine the results in order, on the calling thread."""
        with closing(self.map(work, job)) as results:
            for result in results:
                total = combine(total, result)
        return total

    def write[Result](
        self,
        work: Callable[[Block], tuple[Sequence[Array], Result]],
        rasters: Mapping[PathLike, Profile],
        job: Job,
    ) -> list[Result]:
        """Write rasters over all the windows. Workers compute while this thread compresses.

        `work` gives (bands, rows, columns) for each raster, and a result that is passed on.
        """
        first, last = self.windows[0], self.windows[-1]
        area = first._replace(width=last.right - first.column, height=last.bottom - first.row)
        grid, rest = self.grid.crop(area), []
        with outputs(file for s in self.sources for file in s.files), ExitStack() as files:
            writers = [files.enter_context(write_raster(p, grid, rasters[p])) for p in rasters]
            results = files.enter_context(closing(self.map(work, job)))
            for window, (arrays, result) in zip(self.windows, results, strict=True):
                for writer, values in zip(writers, arrays, strict=True):
                    writer.write(window.relative_to(area), values)
                rest.append(result)
        return rest


def values_at(features: Sequence[Feature], pixels: Array, job: Job) -> Array:
    """Float64 (features, pixels), NaN where missing, for pixels as `row * width + column`."""
    blocks = Blocks.fixed(features, job)
    grid, windows = blocks.grid, blocks.windows
    rows, columns = np.divmod(pixels, grid.width)
    # A raster of a single block is cut into strips, or one thread would decode it all.
    height = windows[0].height if len(windows) > 1 else _power_of_two(grid.height / 2.01)
    tile = rows // height * len(windows) + columns // windows[0].width
    order = np.argsort(tile, kind="stable")
    split = np.split(order, np.flatnonzero(np.diff(tile[order])) + 1) if len(order) else []
    parts = {Window.around(rows[part], columns[part]): part for part in split}
    values = np.empty((len(features), len(pixels)))

    def pick(block: Block) -> None:
        window, part = block.window, parts[block.window]
        at = window.offsets(rows[part], columns[part])
        for row, plane in zip(values, read_features(features, window, at), strict=True):
            row[part] = plane.take(at).floats()

    list(blocks.only([*parts]).map(pick, job))
    return values


def probes(features: Sequence[Feature], area: Window) -> Iterator[list[Array]]:
    """Each feature's values that are not missing, in a few small windows, the same on every run.

    For features that have next to none there, as in a mosaic that is mostly nodata, whole blocks
    are then searched until they do.
    """
    down, across = (-(-length // _PROBE_SIDE) for length in area.shape)
    most = _MOST_COSTLY_PROBES if reading_bytes(features) else _MOST_PROBES
    count, rng = min(most, down * across), np.random.default_rng(0)
    found = dict.fromkeys(features, 0)

    def probe(wanted: Sequence[Feature], window: Window) -> list[Array]:
        checkpoint()
        known = {}
        for feature, (values, gaps) in zip(wanted, read_features(wanted, window), strict=True):
            known[feature] = values.ravel() if gaps is None else values[~gaps]
            found[feature] += len(known[feature])
        return [known.get(feature, np.zeros(0)) for feature in features]

    for place in rng.choice(down * across, count, replace=False).tolist():
        row, column = (_PROBE_SIDE * index for index in divmod(place, across))
        window = Window(area.column + column, area.row + row, _PROBE_SIDE, _PROBE_SIDE)
        yield probe(features, window.overlap(area))
    if count < down * across:
        blocks = Blocks.of(features, Job(threads=1, tile_size=_SEARCH_SIDE), area=area).windows
        for place in rng.permutation(len(blocks)).tolist():
            if not (lacking := [feature for feature in found if found[feature] < _ENOUGH_VALUES]):
                return
            yield probe(lacking, blocks[place])


def _run[Result](
    work: Callable[[Block], Result],
    features: Sequence[Feature],
    margin: int,
    mask: Feature | None,
    window: Window,
) -> Result:
    frame = window.grown(margin).overlap(features[0].grid.window)
    return work(Block(window, frame, mask.read(window).values if mask else None, features))


def _power_of_two(limit: float) -> int:
    return 1 << max(int(limit).bit_length() - 1, 0)
