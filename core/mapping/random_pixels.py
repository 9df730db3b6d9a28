"""A random draw of the pixels that have every band, in one pass and in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError, listing
from ..job import Job
from ..rasters.grid import Window
from ..rasters.naming import Band
from ..rasters.source import union
from ..rasters.stack import Stack
from .area import Mask

_MIXING = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)
_STEP = 0x9E3779B97F4A7C15


def random_pixels(
    stack: Stack,
    bands: Sequence[Band],
    area: Window,
    mask: Mask | None,
    count: int,
    seed: int,
    job: Job,
) -> Array:
    """Float32 (pixels, bands) of at most `count` pixels.

    Each pixel gets a lot from its place and the seed, and the lowest lots win. So the draw is the
    same for any tiles, and is full however few of the pixels are valid.
    """
    windows, most_threads = stack.tiling(bands, area, extra_bytes=32)
    start = np.random.default_rng(seed).integers(1 << 63, dtype=np.uint64)
    lots, values = np.zeros(0, np.uint64), np.zeros((0, len(bands)), np.float32)
    # Only a short cut: a worker that sees an older, higher bar hands in some losers too.
    bar = np.uint64(2**64 - 1)

    def candidates(window: Window) -> tuple[Array, Array, Array]:
        outside = mask(window) if mask else np.zeros(window.shape, bool)
        if outside.all():
            return np.zeros(0, np.uint64), values[:0], np.zeros(len(bands) + 1, np.int64)
        planes = stack.read(window, bands)
        own = _lots(window, stack.grid.width, start)
        missing = union([plane.missing for plane in planes])
        skipped = outside if missing is None else outside | missing
        places = np.flatnonzero((own <= bar) & ~skipped.ravel())
        if len(places) > count:
            places = places[own[places].argpartition(count)[:count]]
        with np.errstate(over="ignore"):
            found = np.array([plane.values.ravel()[places] for plane in planes], np.float32).T
        is_sound, inside = np.isfinite(found).all(axis=1), ~outside
        gaps = [0 if p.missing is None else np.count_nonzero(p.missing & inside) for p in planes]
        return own[places][is_sound], found[is_sound], np.array([inside.sum(), *gaps])

    tally = np.zeros(len(bands) + 1, np.int64)
    for more_lots, more_values, counts in job.map(candidates, windows, most_threads=most_threads):
        tally += counts
        lots = np.concatenate([lots, more_lots])
        winners = np.argsort(lots, kind="stable")[:count]
        lots, values = lots[winners], np.concatenate([values, more_values])[winners]
        if len(lots) == count:
            bar = lots[-1]
    if not len(values):
        raise _nothing_to_draw(bands, int(tally[0]), tally[1:])
    return values


def _lots(window: Window, width: int, start: np.uint64) -> Array:
    """SplitMix64 of each pixel's number. It is one to one, so no lots tie."""
    rows = np.arange(window.row, window.bottom, dtype=np.uint64)[:, None] * np.uint64(width)
    lots: Array = (rows + np.arange(window.column, window.right, dtype=np.uint64)).ravel()
    lots = lots * np.uint64(_STEP) + start
    for shift, factor in _MIXING:
        lots ^= lots >> np.uint64(shift)
        lots *= np.uint64(factor)
    return lots


def _nothing_to_draw(bands: Sequence[Band], wanted: int, gaps: Array) -> LandlearnError:
    if not wanted:
        return LandlearnError("MASK leaves no pixel of the rasters. Check it and its CRS.")
    order = np.argsort(-gaps, kind="stable")
    worst = [f"{bands[at].name} ({gaps[at] / wanted:.0%})" for at in order if gaps[at]]
    return LandlearnError(
        f"No pixel of RASTERS has a value in every band. Most are missing in {listing(worst, 10)}. "
        "Leave such bands out with EXCLUDE_BANDS, or check their nodata."
    )
