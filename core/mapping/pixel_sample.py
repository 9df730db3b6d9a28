"""Random pixels to learn from before the same rasters are mapped, with the least reading.

Decoding takes most of the time. So an area that fits in memory is read once and kept for the map,
and a larger one gives its pixels from tiles that are spread over it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..rasters.blocks import Block, Blocks, values_at
from ..rasters.drawing import random_pixels
from ..rasters.grid import Window
from ..rasters.source import Plane
from ..rasters.tally import tallying
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..scenes.composites import report_gaps

_KEPT_BYTES = 400 << 20
_TILE, _FEWEST_TILES, _ONE_TILE_IN = 256, 32, 16
# So many times the wanted pixels are looked at, as some are masked or missing.
_SURPLUS = 2


@dataclass(frozen=True)
class _KeptBlock(Block):
    planes: Sequence[Plane]

    def read(self) -> list[Plane]:
        return list(self.planes)


def sample_pixels(
    blocks: Blocks, area: Window, count: int, seed: int, job: Job
) -> tuple[Array, dict[Window, Block]]:
    """Float32 (pixels, features) in random order, and any blocks that need not be read again.

    The pixels are `count` complete ones of the `area` that `blocks` cover, or all if it has fewer.
    They are the same however it is cut into blocks.
    """
    rng, kept = np.random.default_rng(seed), dict[Window, Block]()
    if area.size * sum(feature.itemsize + 1 for feature in blocks.features) <= _KEPT_BYTES:
        offsets = rng.choice(area.size, min(_SURPLUS * count, area.size), replace=False)
        X, kept = _read_all(blocks, *area.positions(offsets), job.part(0, 0.8))
    else:
        X = _read_tiles(blocks, area, _SURPLUS * count, rng, job.part(0, 0.8))
    complete = np.flatnonzero(np.isfinite(X).all(axis=1))[:count]
    if len(complete) == count or (len(complete) and len(X) == area.size):
        return X[complete], kept
    rest = job.part(0.8, 1)
    return random_pixels(blocks.features, count, seed, rest, area=area, mask=blocks.mask), kept


def _read_all(
    blocks: Blocks, rows: Array, columns: Array, job: Job
) -> tuple[Array, dict[Window, Block]]:
    """The values of these pixels, NaN where missing or masked, and every block."""
    X = np.full((len(blocks.features), len(rows)), np.nan, np.float32)

    def read(block: Block) -> Block:
        if not block.n_inside:
            return block
        window, planes = block.window, block.read()
        own = np.flatnonzero((window.row <= rows) & (rows < window.bottom))
        own = own[(window.column <= columns[own]) & (columns[own] < window.right)]
        at = window.offsets(rows[own], columns[own])
        with np.errstate(over="ignore"):
            for values, plane in zip(X, planes, strict=True):
                values[own] = plane.take(at).floats()
        if block.outside is not None:
            X[:, own[block.outside.take(at)]] = np.nan
        return _KeptBlock(window, block.frame, block.outside, block.features, planes)

    with tallying() as tally:
        kept = {block.window: block for block in blocks.map(read, job)}
    report_gaps(blocks.features, tally, job)
    return X.T, kept


def _read_tiles(
    blocks: Blocks, area: Window, count: int, rng: np.random.Generator, job: Job
) -> Array:
    """The values of random pixels in one random tile from each run of tiles."""
    left, top = area.column - area.column % _TILE, area.row - area.row % _TILE
    cover = Window(left, top, area.right - left, area.bottom - top)
    tiles = [tile.overlap(area) for tile in cover.tiles(_TILE, _TILE)]
    n_runs = min(max(_FEWEST_TILES, len(tiles) // _ONE_TILE_IN), len(tiles))
    runs = np.array_split(np.arange(len(tiles)), n_runs)
    chosen = [(tiles[rng.choice(run)], len(run)) for run in runs]
    density, parts = count / sum(tile.size * weight for tile, weight in chosen), []
    for tile, weight in chosen:
        quota = min(round(density * weight * tile.size), tile.size)
        rows, columns = tile.positions(rng.choice(tile.size, quota, replace=False))
        parts.append(rows * blocks.grid.width + columns)
    pixels, job = rng.permutation(np.concatenate(parts)), replace(job, tile_size=_TILE)
    if blocks.mask:
        pixels = pixels[values_at([blocks.mask], pixels, job.part(0, 0.1))[0] == 0]
    with np.errstate(over="ignore"):
        return values_at(blocks.features, pixels, job.part(0.1, 1)).T.astype(np.float32)
