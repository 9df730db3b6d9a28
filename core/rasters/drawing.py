"""Drawing random pixels from rasters of any size, in bounded memory.

`draw_pixels` takes a quota of each code that was counted before. `random_pixels` needs no counts,
and so reads imagery only once.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..runtime.arrays import Array, ranges
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from .blocks import Block, Blocks
from .counts import Matches, PixelCounts
from .features import Feature
from .grid import Window
from .ground import GroundAreas
from .runs import run_lengths
from .source import Plane, union

_FEW_CODES = 16
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_MIXING = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)

type _Picker = Callable[[Plane], Array]
"""The offsets that are drawn in a block."""


def draw_pixels(counts: PixelCounts, quotas: Array, seed: int, job: Job) -> tuple[Array, Array]:
    """Sorted pixels, as `row * width + column`, and their codes: a quota of each code counted.

    If areas were counted, and pixels differ in area, their chances are in proportion to it.
    """
    rng, ground = np.random.default_rng(seed), counts.ground
    if ground is None or ground.is_even:
        pickers = _uniform(counts, quotas, rng)
    else:
        pickers = _by_area(counts, quotas, ground, rng)

    def pick(block: Block) -> Array:
        plane = block.read()[0]
        offsets = pickers[block.window](plane)
        rows, columns = block.window.positions(offsets)
        return np.stack([rows * counts.blocks.grid.width + columns, plane.values.take(offsets)])

    found = np.hstack([np.zeros((2, 0), np.int64), *counts.blocks.only([*pickers]).map(pick, job)])
    pixels, codes = found[:, np.argsort(found[0])]
    return pixels, codes


def equal_quotas(counts: Array, total: int, rng: np.random.Generator) -> Array:
    """Quotas that add up to `total` and are as equal as `counts` allows."""
    if counts.sum() <= total:
        return counts
    rising = np.sort(counts)
    level = np.max((total - (np.cumsum(rising) - rising)) // np.arange(len(counts), 0, -1))
    quotas = np.minimum(counts, level)
    quotas[rng.choice(np.flatnonzero(counts > level), total - quotas.sum(), replace=False)] += 1
    return quotas


def _uniform(counts: PixelCounts, quotas: Array, rng: np.random.Generator) -> dict[Window, _Picker]:
    # Pixels are numbered code by code, in the order in which the blocks meet them.
    first = np.cumsum(counts.counts) - counts.counts
    whole = quotas == counts.counts
    numbers = [ranges(first[whole], counts.counts[whole])] + [
        first[code] + rng.choice(counts.counts[code], quotas[code], replace=False)
        for code in np.flatnonzero(~whole & (quotas > 0))
    ]
    chosen, pickers = np.sort(np.concatenate(numbers)), dict[Window, _Picker]()
    for window, own in zip(counts.blocks.windows, counts.by_block, strict=True):
        index = counts.codes.searchsorted(own.codes)
        low = chosen.searchsorted(first[index])
        hits = chosen.searchsorted(first[index] + own.counts) - low
        if hits.any():
            ranks = chosen[ranges(low, hits)] - np.repeat(first[index], hits)
            pickers[window] = partial(_offsets, own.codes[hits > 0], hits[hits > 0], ranks)
        first[index] += own.counts
    return pickers


def _by_area(
    counts: PixelCounts, quotas: Array, ground: GroundAreas, rng: np.random.Generator
) -> dict[Window, _Picker]:
    """Share each quota among the blocks by area, then use rejection sampling within them."""
    pixels, areas = np.zeros((2, len(counts.codes), len(counts.by_block)))
    for place, own in enumerate(counts.by_block):
        at = counts.codes.searchsorted(own.codes), place
        pixels[at], areas[at] = own.counts, own.areas
    shares = np.zeros(pixels.shape, np.int64)
    for share, quota, available, area in zip(shares, quotas, pixels, areas, strict=True):
        while short := quota - share.sum():
            left = area * (available - share) / np.maximum(available, 1)
            share[:] = np.minimum(share + rng.multinomial(short, left / left.sum()), available)

    def draw(place: int, seed: int, plane: Plane) -> Array:
        window, own, found = counts.blocks.windows[place], np.random.default_rng(seed), []
        for index in np.flatnonzero(shares[:, place]):
            wanted, available = shares[index, place], int(pixels[index, place])
            tries, code = 6 * (wanted + 3), counts.codes[[index]]
            if 16 * tries < available:
                tried = _offsets(code, [tries], own.integers(available, size=tries), plane)
                tried = tried[
                    own.random(tries) * ground.largest(window) < ground.inside(window, tried)
                ]
                if len(firsts := np.unique(tried, return_index=True)[1]) >= wanted:
                    found.append(tried[np.sort(firsts)[:wanted]])
                    continue
            every = _offsets(code, [available], np.arange(available), plane)
            chances = ground.inside(window, every)
            found.append(own.choice(every, wanted, replace=False, p=chances / chances.sum()))
        return np.concatenate(found)

    return {
        counts.blocks.windows[place]: partial(draw, place, int(rng.integers(2**63)))
        for place in np.flatnonzero(shares.any(axis=0)).tolist()
    }


def _offsets(codes: Array, sizes: Sequence[int] | Array, ranks: Array, plane: Plane) -> Array:
    """Where the pixel of each rank lies among those of its code. Each code has `sizes` ranks."""
    if len(codes) > _FEW_CODES:
        starts, lengths, values = run_lengths(*plane)
        order = np.argsort(values, kind="stable")
        starts, lengths, before = starts[order], lengths[order], np.cumsum(lengths[order])
        before -= lengths
        numbers = np.repeat(before[values[order].searchsorted(codes)], sizes) + ranks
        runs = before.searchsorted(numbers, "right") - 1
        return starts[runs] + numbers - before[runs]
    # Counting by row spares listing the pixels of the other rows.
    matches, found, width = Matches(plane), [], plane.values.shape[1]
    for code, own in zip(codes.tolist(), np.split(ranks, np.cumsum(sizes)[:-1]), strict=True):
        matches.compare(code)
        counts = matches.by_row()
        ends = counts.cumsum()
        is_used = np.bincount(rows := ends.searchsorted(own, "right"), minlength=len(ends)) > 0
        skipped = np.cumsum(counts * ~is_used)
        columns = np.flatnonzero(matches.mask[is_used])[own - skipped[rows]] % width
        found.append(rows * width + columns)
    return np.concatenate(found)


def random_keys(pixels: Array, seed: int) -> Array:
    """A uint64 that is fixed by each pixel's number and the seed: SplitMix64, so none tie."""
    start = np.random.default_rng(seed).integers(1 << 63, dtype=np.uint64)
    keys: Array = pixels.astype(np.uint64) * np.uint64(_GOLDEN_GAMMA) + start
    for shift, factor in _MIXING:
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys


def random_pixels(
    features: Sequence[Feature],
    count: int,
    seed: int,
    job: Job,
    *,
    area: Window | None = None,
    mask: Feature | None = None,
) -> Array:
    """Float32 (pixels, features) of at most `count` pixels that have every feature.

    They are those with the lowest random keys. So the draw is the same for any blocks, and is full
    however few of the pixels are valid.
    """
    blocks = Blocks.of(features, job, area=area, mask=mask, work_bytes=32)
    keys, values = np.zeros(0, np.uint64), np.zeros((0, len(features)), np.float32)
    # Only a short cut: a worker that sees an older, higher limit hands in more candidates.
    limit = np.uint64(2**64 - 1)

    def candidates(block: Block) -> tuple[Array, Array, Array]:
        if not block.n_inside:
            return keys[:0], values[:0], np.zeros(len(features) + 1, np.int64)
        window, planes = block.window, block.read()
        rows, columns = np.ogrid[window.row : window.bottom, window.column : window.right]
        own = random_keys((rows * blocks.grid.width + columns).ravel(), seed)
        skipped = union([block.outside, *(plane.missing for plane in planes)])
        places = np.flatnonzero(
            own <= limit if skipped is None else (own <= limit) & ~skipped.ravel()
        )
        if len(places) > count:
            places = places[own[places].argpartition(count)[:count]]
        with np.errstate(over="ignore"):
            found = np.array([plane.values.take(places) for plane in planes], np.float32).T
        is_sound, inside = (
            np.isfinite(found).all(axis=1),
            True if block.outside is None else ~block.outside,
        )
        gaps = [0 if p.missing is None else np.count_nonzero(p.missing & inside) for p in planes]
        return own[places][is_sound], found[is_sound], np.array([block.n_inside, *gaps])

    totals = np.zeros(len(features) + 1, np.int64)
    for more_keys, more_values, counts in blocks.map(candidates, job):
        totals += counts
        keys = np.concatenate([keys, more_keys])
        lowest = np.argsort(keys, kind="stable")[:count]
        keys, values = keys[lowest], np.concatenate([values, more_values])[lowest]
        if len(keys) == count:
            limit = keys[-1]
    if not len(values):
        raise _nothing_to_draw(features, int(totals[0]), totals[1:])
    return values


def _nothing_to_draw(features: Sequence[Feature], wanted: int, gaps: Array) -> LandlearnError:
    if not wanted:
        return LandlearnError("`mask` leaves no pixel of the rasters. Check it and its CRS.")
    order = np.argsort(-gaps, kind="stable")
    worst = [f"{features[at].name} ({gaps[at] / wanted:.0%})" for at in order if gaps[at]]
    return LandlearnError(
        f"No pixel of `rasters` has a value in every band. Most are missing in "
        f"{listing(worst, 10)}. Leave such bands out with `exclude_bands`, or check their nodata."
    )
