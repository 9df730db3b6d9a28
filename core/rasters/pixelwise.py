"""Output rasters whose pixels each follow from that pixel's features alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import PathLike
from .blocks import Block, Blocks
from .features import sources
from .legend import Legend
from .missing import imputed, is_usable
from .source import fill_note, union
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
    work = partial(_compute, apply, [*rasters.values()], fill)
    parts = blocks.write(work, {path: raster.profile for path, raster in rasters.items()}, job)
    coverage = Coverage(*np.sum([counts for counts, _ in parts], axis=0).tolist())
    if not coverage.wanted:
        raise LandlearnError("`mask` leaves no pixel of the rasters. Check it and its CRS.")
    job.notes([fill_note(s.name, s.fill_met) for s in sources(blocks.features) if s.fill_met])
    _log_coverage(coverage, tolerated, job)
    found = {code for _, codes in parts for code in codes}
    classes = [own for raster in rasters.values() if raster.legend for own in raster.legend.classes]
    if coverage.mapped and (absent := [repr(own.name) for own in classes if own.code not in found]):
        job.warn(
            f"Trained, but nowhere on the map: {listing(absent)}. Add samples of any of these "
            "that does occur in the area."
        )
    if not coverage.mapped:
        names = listing((repr(source.name) for source in sources(blocks.features)), 5)
        job.warn(
            f"No pixel of {names} has the values that the model needs. Check their nodata, or "
            "train with `missing='impute'`."
        )
    return coverage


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
    apply: Callable[[list[Array]], Array],
    rasters: Sequence[OutputRaster],
    fill: Array | None,
    block: Block,
) -> tuple[list[Array], tuple[Coverage, list[int]]]:
    """The block of each raster, with its coverage and the class codes that occur in it."""
    window, wanted = block.window, block.n_inside
    columns, kept = _complete(block, fill) if wanted else ([np.zeros(0)], None)
    mapped = len(columns[0])
    results = apply(columns) if mapped else None
    del columns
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
    return arrays, (Coverage(wanted, mapped), codes)


def _complete(block: Block, fill: Array | None) -> tuple[list[Array], Array | None]:
    """The values of the pixels that can be mapped, and which those are if not all."""
    planes = block.read()
    values = [plane.values for plane in planes]
    if fill is None:
        skipped = union([block.outside, *(plane.missing for plane in planes)])
    else:
        gaps = np.zeros(block.window.shape, np.int16)
        for index, (band, missing) in enumerate(planes):
            if missing is not None:
                gaps += missing
                values[index] = imputed(band, fill[index], missing)
        skipped = union([block.outside, ~is_usable(gaps, len(planes), impute=True)])
    if skipped is None or not skipped.any():
        return [band.ravel() for band in values], None
    kept = ~skipped.ravel()
    return [band.ravel()[kept] for band in values], kept
