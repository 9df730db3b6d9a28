"""Output rasters whose pixels each follow from a model's outputs at that pixel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import PathLike
from .blocks import Block, Blocks
from .features import sources
from .grid import Window
from .legend import Legend
from .missing import imputed, is_usable
from .source import Plane, fill_note, union
from .writer import Profile

FLOAT_NODATA = -9999.0


class Coverage(NamedTuple):
    """How many pixels were to be mapped, and how many of those had the values for it."""

    wanted: int
    mapped: int

    @property
    def unmapped_share(self) -> float:
        return 1 - self.mapped / self.wanted if self.wanted else 0.0


@dataclass(frozen=True)
class OutputRaster:
    """An output raster, and how (bands, pixels) of it follow from a model's outputs.

    A class map has a `legend`, whose classes are all expected to occur.
    """

    profile: Profile
    compute: Callable[[Array], Array]
    legend: Legend | None = None


class Computed(NamedTuple):
    """(outputs, pixels) of a window's mapped pixels, which `kept` marks unless they are all.

    `feature` gives the values of those pixels for a feature's index.
    """

    window: Window
    kept: Array | None
    outputs: Array
    feature: Callable[[int], Array]


def write_pixels(
    blocks: Blocks,
    apply: Callable[[list[Array]], Array],
    rasters: Mapping[PathLike, OutputRaster],
    job: Job,
    fill: Array | None = None,
    tolerated: float = 0.5,
) -> Coverage:
    """Write rasters of `apply`, which maps one complete vector a feature to (outputs, pixels).

    Gaps are imputed with `fill`, if there is one. Other incomplete pixels become nodata, with a
    warning if they are more than the `tolerated` share.
    """
    return write_computed(blocks, partial(pixel_by_pixel, apply, fill), rasters, job, tolerated)[0]


def write_computed[Summary](
    blocks: Blocks,
    compute: Callable[[Block], Computed | None],
    rasters: Mapping[PathLike, OutputRaster],
    job: Job,
    tolerated: float,
    summarise: Callable[[Computed], Summary] | None = None,
    is_smoothed: bool = False,
) -> tuple[Coverage, list[Summary]]:
    """Write rasters of what is computed, and give the summary of each block that has any."""
    work = partial(_compute, compute, [*rasters.values()], summarise)
    parts = blocks.write(work, {path: raster.profile for path, raster in rasters.items()}, job)
    coverage = Coverage(*np.sum([counts for counts, _, _ in parts], axis=0).tolist())
    if not coverage.wanted:
        raise LandlearnError("`mask` leaves no pixel of the rasters. Check it and its CRS.")
    job.notes([fill_note(s.name, s.fill_met) for s in sources(blocks.features) if s.fill_met])
    _log_coverage(coverage, tolerated, job)
    found = {code for _, codes, _ in parts for code in codes}
    classes = [own for raster in rasters.values() if raster.legend for own in raster.legend.classes]
    if coverage.mapped and (absent := [repr(own.name) for own in classes if own.code not in found]):
        cause = " Smoothing can remove scattered pixels, which `smoothing='none'` keeps."
        job.warn(
            f"Trained, but nowhere on the map: {listing(absent)}. Add samples of any of these "
            f"that does occur in the area.{cause if is_smoothed else ''}"
        )
    if not coverage.mapped:
        names = listing((repr(source.name) for source in sources(blocks.features)), 5)
        job.warn(
            f"No pixel of {names} has the values that the model needs. Check their nodata, or "
            "train with `missing='impute'`."
        )
    return coverage, [summary for _, _, summary in parts if summary is not None]


def _log_coverage(coverage: Coverage, tolerated: float, job: Job) -> None:
    counts = (
        f"Mapped {coverage.mapped:,} pixels. Unmapped for missing values: "
        f"{coverage.wanted - coverage.mapped:,} ({coverage.unmapped_share:.1%})."
    )
    if coverage.mapped and coverage.unmapped_share > tolerated:
        job.warn(
            f"{coverage.unmapped_share:.0%} of the area is left blank. {counts} Where only some "
            "bands have gaps, train without those (`exclude_bands`) or with `missing='impute'`."
        )
    else:
        job.info(counts)


def _compute(
    compute: Callable[[Block], Computed | None],
    rasters: Sequence[OutputRaster],
    summarise: Callable[[Computed], Any] | None,
    block: Block,
) -> tuple[list[Array], tuple[Coverage, list[int], Any]]:
    """The block of each raster, with its coverage, the class codes in it and its summary."""
    window, wanted = block.window, block.n_inside
    computed = compute(block) if wanted else None
    summary = summarise(computed) if summarise and computed else None
    results, kept = (computed.outputs, computed.kept) if computed else (None, None)
    del computed  # it holds the features
    mapped = 0 if results is None else results.shape[1]
    arrays, codes = [], []
    for raster in rasters:
        profile, values = raster.profile, () if results is None else raster.compute(results)
        if raster.legend and mapped:
            codes += [code for code in raster.legend.codes if np.equal(values, code).any()]
        if mapped < window.size:
            whole = np.full((len(profile.descriptions), window.size), profile.nodata, profile.dtype)
            for band, own in zip(whole, values, strict=False):
                band[kept] = own
            values = whole
        arrays.append(np.reshape(values, (-1, *window.shape)))
    return arrays, (Coverage(wanted, mapped), codes, summary)


def pixel_by_pixel(
    apply: Callable[[list[Array]], Array], fill: Array | None, block: Block
) -> Computed | None:
    """Apply a function to the complete pixels of a block that has no margin."""
    columns, valid = complete_pixels(block.read(), fill, block.outside)
    if not len(columns[0]):
        return None
    kept = None if valid.all() else valid.ravel()
    return Computed(block.window, kept, apply(columns), columns.__getitem__)


def complete_pixels(
    planes: Sequence[Plane], fill: Array | None, outside: Array | None = None
) -> tuple[list[Array], Array]:
    """The values of the pixels that can be mapped, and a plane of which those are."""
    values = [plane.values for plane in planes]
    shape = values[0].shape
    if fill is None:
        skipped = union([outside, *(plane.missing for plane in planes)])
    else:
        gaps = np.zeros(shape, np.int16)
        for index, (band, missing) in enumerate(planes):
            if missing is not None:
                gaps += missing
                values[index] = imputed(band, fill[index], missing)
        skipped = union([outside, ~is_usable(gaps, len(planes), impute=True)])
    if skipped is None or not skipped.any():
        return [band.ravel() for band in values], np.ones(shape, bool)
    valid = ~skipped
    return [band.ravel()[valid.ravel()] for band in values], valid
