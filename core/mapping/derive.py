"""A raster of derived features: indices, window statistics, texture and terrain."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..features.definitions import Definition, build, define
from ..features.scales import sampled, usual_range
from ..features.stack import StackLike, as_stack
from ..rasters.blocks import Block, Blocks
from ..rasters.features import Feature, margins
from ..rasters.grid import Box, Extent, Window, extent_window
from ..rasters.pixelwise import Coverage
from ..rasters.source import RasterLike, fill_note, union
from ..rasters.stretch import feature_ramp_style
from ..rasters.writer import Profile, require_geotiff
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.outputs import PathLike, outputs
from ..runtime.text import Names, counted
from ..samples.footprints import open_mask
from ..samples.reading import TableLike

_STYLE_VALUES = 10_000


@dataclass(frozen=True)
class DerivedFeatures:
    """The `names` of the bands written. `coverage` counts the pixels that have all of them."""

    names: list[str]
    definitions: list[Definition]
    coverage: Coverage


def derive_features(
    rasters: StackLike,
    output: PathLike,
    derive: Names,
    *,
    band_roles: str = "",
    mask: TableLike | RasterLike | None = None,
    invert_mask: bool = False,
    extent: Extent | Box | None = None,
    job: Job | None = None,
) -> DerivedFeatures:
    """Write a named Float32 band for each feature in `derive`, with a QGIS style beside the file.

    `band_roles`, such as "red=3; nir=4", names the bands that the files do not. A feature is NaN
    only where one of its own bands is missing. Windows reach beyond `mask` and `extent`.

    >>> core.derive_features("sentinel2.tif", "derived.tif", "ndvi; B1*_mean5; red_entropy7").names
    ['ndvi', 'B11_mean5', 'B12_mean5', 'red_entropy7']
    """
    job = job or Job()
    require_geotiff(output)
    with outputs() as files:
        stack = as_stack(rasters)
        files.protect(stack.files)
        files.reserve([output])
        area = extent_window(stack.grid, extent)
        outside = open_mask(mask, stack.grid, job, invert_mask)
        stack.describe(job)
        definitions = define(derive, stack.features, band_roles, excluded=stack.excluded, job=job)
        if not definitions:
            raise LandlearnError(
                "`derive` is empty. List the features to make, such as ndvi; nir_mean5; dem_slope."
            )
        built = build(definitions, {band.name: band for band in (*stack.features, *stack.excluded)})
        names = [own.name for own in definitions if not own.is_intermediate]
        features = [built[name] for name in names]
        (shown,) = job.part(0, 0.05).call(lambda: sampled(features[:1], _STYLE_VALUES))
        style = feature_ramp_style(*usual_range(shown))
        # Deflate saves under a quarter of such floats, and takes longer than all the other work.
        profile = Profile(names, np.float32, np.nan, style, is_compressed=outside is not None)
        blocks = _blocks(features, area, outside, job)
        counts = blocks.write(_compute, {output: profile}, job.part(0.05, 1))
        coverage = Coverage(*np.sum(counts, axis=0).tolist())
        if not coverage.wanted:
            raise LandlearnError("`mask` leaves no pixel of the rasters. Check it and its CRS.")
    for source in blocks.sources:
        if source.fill_met:
            job.info(fill_note(source.name, source.fill_met))
    lacking = coverage.wanted - coverage.mapped
    (job.warn if 2 * lacking > coverage.wanted else job.info)(
        f"Wrote {counted(len(names), 'band')}. Pixels that lack one or more for missing values: "
        f"{lacking:,} ({coverage.unmapped_share:.1%})."
    )
    return DerivedFeatures(names, definitions, coverage)


def _blocks(features: list[Feature], area: Window, mask: Feature | None, job: Job) -> Blocks:
    needed = margins(features)
    # A margin decodes the ring of a file's tiles around a block again, so large blocks waste less.
    if any(needed.values()) and area.size >= 2 * job.workers * (2 * job.tile_size) ** 2:
        job = replace(job, tile_size=2 * job.tile_size)
    between = sum(own.itemsize for own in needed.keys() - features if own.inputs)
    return Blocks.of(features, job, area=area, mask=mask, work_bytes=4 * len(features) + between)


def _compute(block: Block) -> tuple[list[Array], Coverage]:
    values = np.empty((len(block.features), *block.window.shape), np.float32)
    if not block.n_inside:
        values.fill(np.nan)
        return [values], Coverage(0, 0)
    planes = block.read()
    for band, plane in zip(values, planes, strict=True):
        with np.errstate(over="ignore"):  # missing pixels hold any value
            band[:] = plane.values
        if (gaps := union([block.outside, plane.missing])) is not None:
            band[gaps] = np.nan
    gaps = union([block.outside, *(plane.missing for plane in planes)])
    complete = block.window.size - (0 if gaps is None else int(np.count_nonzero(gaps)))
    return [values], Coverage(block.n_inside, complete)
