"""Dividing a band stack into segments, a tile at a time."""

from __future__ import annotations

import math
import zlib
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from ..features.stack import StackLike, as_stack
from ..rasters.blocks import Block, Blocks
from ..rasters.features import Band
from ..rasters.grid import Grid
from ..rasters.resampling import Resampler
from ..rasters.source import Source
from ..rasters.writer import Profile, require_geotiff, write_raster
from ..runtime.errors import LandlearnError, require_choice
from ..runtime.job import Job
from ..runtime.limits import MAX_SEGMENT_SIZE
from ..runtime.options import SEGMENT_COMPACTNESS, SEGMENT_SIZE, SEGMENTERS
from ..runtime.outputs import PathLike, outputs, write_errors
from ..runtime.text import counted
from ..samples.table import Table
from .polygons import trace
from .regions import Stitcher, Tile, cut
from .segmenters import ScaledImage, Segmenter, calibrated

_MARGIN_SEGMENTS = 6
_MARGIN_SEEDS = 8
_MARGINS = 48, 400
_PIXEL_BYTES = {"slic": 200, "felzenszwalb": 400}
_FAR_OFF = 2
# Shaded as relief, ids are white where they are level and dark where they change, and
# multiplying leaves just those outlines over the layers below. No palette holds a million ids.
_STYLE = """<qgis version="3.40.0" styleCategories="Symbology|Rendering">
<pipe>
<rasterrenderer type="hillshade" band="1" opacity="0.7" alphaBand="-1" angle="45" azimuth="0" \
zfactor="1000000" multidirection="1"/>
<brightnesscontrast brightness="60" contrast="20" gamma="1"/>
</pipe>
<blendMode>6</blendMode>
</qgis>
"""


@dataclass(frozen=True, eq=False)
class Segments:
    """Segments 1 to `count` cover `pixels`. `polygons` has a row for each, if it was asked for."""

    count: int
    pixels: int
    polygons: Table | None

    @property
    def mean_size(self) -> float:
        return self.pixels / self.count


def segment(
    rasters: StackLike,
    output: PathLike,
    method: str = "slic",
    *,
    size: int = SEGMENT_SIZE,
    min_size: int | None = None,
    compactness: float = SEGMENT_COMPACTNESS,
    polygons: bool = False,
    job: Job | None = None,
) -> Segments:
    """Write a raster of ids from 1, each one 4-connected region, with 0 where a band is missing.

    Segments have about `size` pixels on average, and at least `min_size` (by default a quarter of
    that) unless nodata surrounds them. A higher `compactness` makes those of "slic" squarer.

    >>> 500 < core.segment("sentinel2.tif", "segments.tif", size=400).count < 900
    True
    """
    job = job or Job()
    min_size = max(size // 4, 1) if min_size is None else min_size
    _require_settings(method, size, min_size, compactness)
    require_geotiff(output)
    import_module("skimage.segmentation")  # a missing package is reported before the work
    with outputs() as files:
        stack = as_stack(rasters)
        stack.require_bands(for_learning=False)
        files.protect(stack.files)
        files.reserve([output])
        stack.describe(job)
        image = ScaledImage.fit(stack, job.part(0, 0.05))
        segmenter = calibrated(image, method, size, min_size, compactness, job.part(0.05, 0.1))
        reach = max(_MARGIN_SEGMENTS * math.sqrt(size), _MARGIN_SEEDS * segmenter.step)
        margin = int(np.clip(reach, *_MARGINS))
        end, table = 0.85 if polygons else 1, None
        with write_errors(output):
            count, pixels = _write(
                image, segmenter, margin, files.scratch(output), output, job.part(0.1, end)
            )
        if polygons:
            table = _outlines(files.draft(output), stack.grid, job.part(end, 1))
        segments = Segments(count, pixels, table)
        _log(segments, size, stack.grid, job)
    return segments


def _require_settings(method: str, size: int, min_size: int, compactness: float) -> None:
    require_choice("method", method, SEGMENTERS)
    if not 4 <= size <= MAX_SEGMENT_SIZE:
        raise LandlearnError(
            f"`size` is {size:,}, but must be from 4 to {MAX_SEGMENT_SIZE:,} pixels. For larger "
            "objects, give a `grid` with larger pixels."
        )
    if not 1 <= min_size <= size:
        raise LandlearnError(f"`min_size` is {min_size:,}. Set it from 1 to `size` ({size:,}).")
    if not 0.001 <= compactness <= 100:
        raise LandlearnError(f"`compactness` is {compactness:g}. Set it from 0.001 to 100.")


def _write(
    image: ScaledImage, segmenter: Segmenter, margin: int, scratch: Path, output: PathLike, job: Job
) -> tuple[int, int]:
    """The numbers of segments and of their pixels. Tiles wait on disk until ids are settled."""
    grid, stitcher, lengths = image.stack.grid, Stitcher(), []
    # Squares whatever the files' layout, because where blocks disagree the result depends on their
    # edges. With their margins they are about a tile.
    side, pixel_bytes = max(3 * job.tile_size // 4, 1), _PIXEL_BYTES[segmenter.method]
    blocks = Blocks.squares(image.bands, side, margin=margin, pixel_bytes=pixel_bytes)

    def work(block: Block) -> tuple[bytes, Tile]:
        frame = segmenter.frame(block.frame)
        pieces, tile = cut(segmenter(*image.read(frame)), frame, block.window, segmenter.min_size)
        return zlib.compress(pieces.tobytes(), 1), tile

    windows, results = blocks.windows, blocks.map(work, job.part(0, 0.95))
    with scratch.open("w+b") as store, closing(results):
        for window, (packed, tile) in zip(windows, results, strict=True):
            lengths.append(store.write(packed))
            stitcher.add(window, tile)
        ids = stitcher.ids(segmenter.min_size)
        store.seek(0)
        with write_raster(output, grid, Profile(["segment_id"], np.uint32, 0, _STYLE)) as writer:
            for index, window in enumerate(windows):
                pieces = np.frombuffer(zlib.decompress(store.read(lengths[index])), np.int32)
                writer.write(window, ids[index][pieces].reshape(1, *window.shape))
                job.progress(0.95 + 0.05 * (index + 1) / len(windows))
    return max(int(own.max()) for own in ids), stitcher.pixels


def _outlines(path: Path, grid: Grid, job: Job) -> Table:
    with closing(Source(path)) as source:
        ids, shapes = trace(Band(Resampler(source, grid, codes=True), 1), job)
    return Table("segments", {"segment_id": ids}, shapes, grid.crs)


def _log(segments: Segments, size: int, grid: Grid, job: Job) -> None:
    mean = segments.mean_size
    job.info(f"{counted(segments.count, 'segment')}, of {mean:,.0f} pixels on average.")
    if left_out := grid.window.size - segments.pixels:
        job.info(f"Left out for lack of a band: {counted(left_out, 'pixel')}.")
    if mean > size * _FAR_OFF:
        job.warn(
            f"Segments are much larger than `size` ({size:,}). Lower `min_size`, or use "
            "`method='slic'`, which also divides uniform areas."
        )
    elif mean < size / _FAR_OFF:
        job.warn(
            f"Segments are much smaller than `size` ({size:,}). Raise `min_size`, and check that "
            "nodata does not break the image up."
        )
