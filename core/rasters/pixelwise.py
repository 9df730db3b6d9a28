"""One streamed, threaded pass from a band stack to output rasters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..models.predictors.jit import Jit
from ..models.predictors.stage import Columns
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import PathLike, outputs
from .grid import Mask, Window
from .missing import is_usable
from .naming import Band
from .source import Plane, union
from .stack import Stack
from .writer import Profile, write_raster

FLOAT_NODATA = -9999.0


class Coverage(NamedTuple):
    """How many pixels were to be mapped, and how many of those had the values for it."""

    wanted: int
    mapped: int

    @property
    def unmapped_share(self) -> float:
        return 1 - self.mapped / self.wanted if self.wanted else 0.0


Tile = tuple[list[Array], Coverage]
"""Each product's (bands, rows, columns) in one window."""


@dataclass(frozen=True, eq=False)
class TileWork:
    """Read `bands`, fill gaps with `fill` if given, `apply` a model and derive the products."""

    stack: Stack
    bands: Sequence[Band]
    fill: Array | None
    apply: Callable[[Columns], Array]
    n_outputs: int
    products: Sequence[OutputRaster]
    mask: Mask | None = None
    jit: Jit = field(default_factory=Jit)

    @property
    def pixel_bytes(self) -> int:
        """The size of a pixel in all the products."""
        layouts = (product.profile for product in self.products)
        return sum(len(each.descriptions) * np.dtype(each.dtype).itemsize for each in layouts)

    def __call__(self, window: Window) -> Tile:
        outside = self.mask(window) if self.mask else None
        wanted = window.size - (0 if outside is None else int(np.count_nonzero(outside)))
        columns, kept = self._complete(window, outside) if wanted else ([np.zeros(0)], None)
        mapped = len(columns[0])
        with self.jit.chosen():
            results = self.apply(columns) if mapped else None
        del columns
        blocks = []
        for product in self.products:
            profile = product.profile
            if results is not None and mapped == window.size:
                block = product.compute(results)
            else:
                block = np.full(
                    (len(profile.descriptions), window.size), profile.nodata, profile.dtype
                )
                for band, values in zip(
                    block, () if results is None else product.compute(results), strict=False
                ):
                    band[kept] = values
            blocks.append(block.reshape(-1, *window.shape))
        return blocks, Coverage(wanted, mapped)

    def _complete(self, window: Window, outside: Array | None) -> tuple[list[Array], Array | None]:
        """The values of the pixels that can be mapped, and which those are if not all."""
        planes = self.stack.read(window, self.bands)
        if self.fill is None:
            skipped = union([outside, *(plane.missing for plane in planes)])
            values = [plane.values for plane in planes]
        else:
            gaps = np.zeros(window.shape, np.int16)
            for plane in planes:
                if plane.missing is not None:
                    gaps += plane.missing
            skipped = union([outside, ~is_usable(gaps, len(planes), impute=True)])
            values = list(map(_filled, planes, self.fill))
        if skipped is None or not skipped.any():
            return [band.ravel() for band in values], None
        kept = ~skipped.ravel()
        return [band.ravel()[kept] for band in values], kept


def write_tiles(
    work: TileWork, paths: Sequence[PathLike], area: Window, job: Job, scheduler: str = ""
) -> Coverage:
    """Write each product to its path. Workers read and predict while this thread compresses.

    The workers are threads, or those of the Dask cluster at `scheduler`.
    """
    threads = 1 if scheduler else job.workers
    windows, most_threads = work.stack.tiling(work.bands, area, 5 * work.n_outputs, threads)
    work = replace(work, jit=Jit(job.numba, area.size))
    grid, wanted, mapped = work.stack.grid.crop(area), 0, 0
    with outputs(work.stack.files), ExitStack() as files:
        writers = [
            files.enter_context(write_raster(path, grid, product.profile))
            for path, product in zip(paths, work.products, strict=True)
        ]
        if scheduler:
            from ..mapping.cluster import on_cluster  # Dask is optional

            results = on_cluster(scheduler, work, windows, job)
        else:
            results = job.map(work, windows, most_threads=most_threads)
        files.enter_context(closing(results))
        for window, (blocks, coverage) in zip(windows, results, strict=True):
            for writer, block in zip(writers, blocks, strict=True):
                writer.write(window.relative_to(area), block)
            wanted, mapped = wanted + coverage.wanted, mapped + coverage.mapped
            work.jit.report(job)
    return Coverage(wanted, mapped)


def _filled(plane: Plane, fill: np.float32) -> Array:
    if plane.missing is None:
        return plane.values
    with np.errstate(over="ignore"):
        return np.where(plane.missing, fill, plane.values.astype(np.float32))


@dataclass(frozen=True)
class OutputRaster:
    """An output raster, and how (bands, pixels) of it follow from a model's outputs."""

    profile: Profile
    compute: Callable[[Array], Array]


def log_coverage(coverage: Coverage, work: TileWork, job: Job) -> None:
    """Say how many pixels were mapped, and refuse a mask that leaves none."""
    if not coverage.wanted:
        raise LandlearnError("`mask` leaves no pixel of the rasters. Check it and its CRS.")
    missed = coverage.wanted - coverage.mapped
    (job.warn if 2 * missed > coverage.wanted else job.info)(
        f"Mapped {coverage.mapped:,} pixels. Unmapped for missing values: {missed:,} "
        f"({coverage.unmapped_share:.1%})."
    )
    if not coverage.mapped:
        names = listing(dict.fromkeys(repr(band.source.name) for band in work.bands), 5)
        job.warn(
            f"No pixel of {names} has the values that the model needs. Check their nodata, or "
            "train with `missing='impute'`."
        )
