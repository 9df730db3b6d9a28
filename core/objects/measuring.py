"""Reading the values under objects, a batch of whole objects at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from ..rasters.blocks import Blocks
from ..rasters.features import read_features
from ..rasters.grid import Window
from ..rasters.runs import Runs
from ..runtime.arrays import Array, batches, ranges
from ..runtime.errors import LandlearnError
from ..runtime.job import Job, checkpoint
from . import texture
from .feature_request import MAJORITY, Layer
from .statistics import LargeSummary, majority, padded, summarise

_MOST_THREADS = 4
_MOST_LEVEL_PAIRS = 1 << 21

Measured = dict[tuple[str, str], Array]
"""A value an object, by the name of the layer and of the measure."""


def measure(pixels: Runs, count: int, layers: Sequence[Layer], job: Job) -> Measured:
    """What each layer asks for; NaN for an object that has no value in it."""
    results = {(each.name, name): np.full(count, np.nan) for each in layers for name in each.wanted}
    if not layers:
        return results
    reader = _Reader(layers, job)
    is_large = pixels.sizes > reader.batch

    def describe(places: Array) -> None:
        runs = pixels.select(places)
        for key, values in _describe(runs, reader):
            results[key][runs.present] = values

    done = float(pixels.sizes[~is_large].sum() / pixels.sizes.sum())
    work = _batches(pixels, np.flatnonzero(~is_large), reader, job)
    list(job.part(0, done).map(describe, work, most_threads=reader.most_threads))
    for place in np.flatnonzero(is_large):
        runs = pixels.take(slice(*pixels.firsts[place : place + 2]))
        start, done = done, done + float(pixels.sizes[place] / pixels.sizes.sum())
        groups = reader.groups(reader.batch)
        for group, shares in zip(
            groups, pairwise(np.linspace(start, done, len(groups) + 1)), strict=True
        ):
            for key, values in _describe_large(runs, reader, group, job.part(*shares)):
                results[key][runs.present] = values
    return results


class _Reader:
    """Copies the values under runs out of the rasters, in windows of about a tile.

    `batch` is the number of pixels to describe at a time.
    """

    def __init__(self, layers: Sequence[Layer], job: Job) -> None:
        self._layers, self.batch = layers, 2 * job.tile_size**2
        blocks = Blocks.fixed([layer.feature for layer in layers], job)
        self.tile, self.most_threads = blocks.windows[0], min(blocks.most_threads, _MOST_THREADS)

    def groups(self, size: int) -> list[Sequence[Layer]]:
        """The layers, so many at a time that `size` values of each fit in memory."""
        step = max(4 * self.batch // size, 1)
        return [self._layers[first : first + step] for first in range(0, len(self._layers), step)]

    def read(self, runs: Runs, places: Array, size: int, layers: Sequence[Layer]) -> list[Array]:
        """For each layer `size` values, with those of each run at its place, and else NaN."""
        found: list[Array] = []
        for window, sources, targets in self._windows(runs, places):
            checkpoint()
            for index, plane in enumerate(read_features([each.feature for each in layers], window)):
                # The smallest floats that hold the values exactly.
                values = plane.take(sources).floats(np.result_type(plane.values.dtype, np.float32))
                if index == len(found):
                    found.append(np.full(size, np.nan, values.dtype))
                found[index][targets] = values
        return found

    def _windows(self, runs: Runs, places: Array) -> Iterator[tuple[Window, Array, Array]]:
        rows, lefts = np.divmod(runs.starts, runs.stride)
        rights = lefts + runs.lengths
        around = Window.around(rows, np.array([lefts.min(), rights.max() - 1]))
        # Objects that spill over their tile are read with it, to decode few blocks twice.
        tiles = [around] if around.size <= 2 * self.tile.size else self._tiles(around)
        for tile in tiles:
            meet = (rows >= tile.row) & (rows < tile.bottom)
            own = np.flatnonzero(meet & (lefts < tile.right) & (rights > tile.column))
            if len(own):
                left, right = np.clip([lefts[own], rights[own]], tile.column, tile.right)
                window = Window.around(rows[own], np.array([left.min(), right.max() - 1]))
                starts = window.offsets(rows[own], left)
                targets = places[own] + left - lefts[own]
                yield window, ranges(starts, right - left), ranges(targets, right - left)

    def _tiles(self, around: Window) -> list[Window]:
        width, height = self.tile.width, self.tile.height
        column, row = around.column // width * width, around.row // height * height
        return Window(column, row, around.right - column, around.bottom - row).tiles(width, height)


def _batches(pixels: Runs, places: Array, reader: _Reader, job: Job) -> list[Array]:
    """Objects by the tile of their top left corner. Those wider than a tile go together."""
    boxes, tile = [], reader.tile
    for piece in pixels.pieces(job):
        (rows, lefts), firsts = np.divmod(piece.starts, piece.stride), piece.firsts
        left = np.minimum.reduceat(lefts, firsts[:-1])
        right = np.maximum.reduceat(lefts + piece.lengths, firsts[:-1])
        boxes.append([left, rows[firsts[:-1]], right, rows[firsts[1:] - 1]])
    left, top, right, bottom = np.hstack(boxes)[:, places]
    tiles = top // tile.height * pixels.stride + left // tile.width
    is_wide = (right - left > tile.width) | (bottom - top > max(tile.height, tile.width))
    order = np.lexsort([tiles, is_wide])
    cuts = np.flatnonzero(np.diff(np.where(is_wide, -1, tiles)[order])) + 1
    return [
        np.sort(near[some])
        for near in np.split(places[order], cuts)
        for some in batches(padded(pixels.sizes[near]), reader.batch)
    ]


def _describe(runs: Runs, reader: _Reader) -> Iterator[tuple[tuple[str, str], Array]]:
    """Objects of like size become the rows of one array, which NumPy sums and sorts at once."""
    widths = padded(runs.sizes)
    order = np.argsort(widths, kind="stable")
    back, bounds = np.argsort(order), np.append(0, np.cumsum(widths[order]))
    shifts = bounds[back] - (np.cumsum(runs.sizes) - runs.sizes)
    places = _end_to_end(runs) + np.repeat(shifts, np.diff(runs.firsts))
    cuts = np.flatnonzero(np.diff(widths[order], prepend=0, append=0))
    pairs = None
    for layers in reader.groups(bounds[-1]):
        for layer, values in zip(
            layers, reader.read(runs, places, bounds[-1], layers), strict=True
        ):
            checkpoint()
            found = {}
            if layer.step:
                pairs = pairs or texture.adjacent(runs, places, len(runs))
                owners = np.repeat(order.astype(np.int32), widths[order])
                has_values = np.logical_or.reduceat(~np.isnan(values), bounds[:-1])[back]
                counts = texture.count_pairs(values, owners, pairs, layer.step)
                found = texture.measures(*counts, has_values)
            rows = [values[bounds[a] : bounds[b]].reshape(b - a, -1) for a, b in pairwise(cuts)]
            if MAJORITY in layer.wanted:
                found[MAJORITY] = np.concatenate([majority(some) for some in rows])[back]
            if rest := [name for name in layer.wanted if name not in found]:
                blocks = [summarise(some, rest) for some in rows]
                found |= {name: np.concatenate([b[name] for b in blocks])[back] for name in rest}
            yield from (((layer.name, name), found[name]) for name in layer.wanted)


def _describe_large(
    runs: Runs, reader: _Reader, layers: Sequence[Layer], job: Job
) -> Iterator[tuple[tuple[str, str], Array]]:
    """One object, a piece at a time."""
    pieces, summaries = (
        list(batches(runs.lengths, reader.batch)),
        [LargeSummary() for _ in layers],
    )
    each_piece = partial(Job.map, items=pieces, most_threads=reader.most_threads)
    nothing = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def first_pass(piece: slice) -> list[tuple]:
        # Pairs of pixels reach into the next row.
        last = runs.starts[piece.stop - 1] + runs.lengths[piece.stop - 1] + runs.stride
        wider = runs.take(slice(piece.start, runs.starts.searchsorted(last, "right")))
        places, own, size = _end_to_end(wider), runs.lengths[piece].sum(), wider.lengths.sum()
        pairs = texture.adjacent(wider, places, piece.stop - piece.start)
        owners = np.zeros(size, np.int8)
        return [
            (
                LargeSummary.first_pass(values[:own]),
                texture.count_pairs(values, owners, pairs, layer.step) if layer.step else nothing,
                _code_counts(values[:own]) if MAJORITY in layer.wanted else {},
            )
            for layer, values in zip(layers, reader.read(wider, places, size, layers), strict=True)
        ]

    def second_pass(piece: slice) -> list[list[tuple[int, Array]]]:
        own = runs.take(piece)
        read = reader.read(own, _end_to_end(own), own.lengths.sum(), layers)
        return [
            summary.second_pass(values) for summary, values in zip(summaries, read, strict=True)
        ]

    histograms = [nothing] * len(layers)
    codes: list[Counter[float]] = [Counter() for _ in layers]
    for parts in each_piece(job.part(0, 0.5), first_pass):
        for index, (summary_part, counts, code_counts) in enumerate(parts):
            codes[index].update(code_counts)
            summaries[index].add(summary_part)
            histograms[index] = texture.pooled([histograms[index], counts])
            if len(histograms[index][0]) > _MOST_LEVEL_PAIRS:
                raise LandlearnError(
                    f"'{layers[index].name}' has too many grey levels for texture, at a step of "
                    f"{layers[index].step:g}. Raise `grey_step`."
                )
    found = [summary.close() for summary in summaries]
    for measured, counts, own in zip(found, histograms, codes, strict=True):
        measured[MAJORITY] = np.array([max(sorted(own), key=own.__getitem__, default=np.nan)])
        measured |= texture.measures(*counts, ~np.isnan(measured["mean"]))
    if any(name not in found[0] for layer in layers for name in layer.wanted):
        for collected in each_piece(job.part(0.5, 1), second_pass):
            for summary, part in zip(summaries, collected, strict=True):
                summary.collect(part)
        found = [own | summary.quantiles() for own, summary in zip(found, summaries, strict=True)]
    for layer, measured in zip(layers, found, strict=True):
        yield from (((layer.name, name), measured[name]) for name in layer.wanted)


def _code_counts(values: Array) -> dict[float, int]:
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return dict(zip(codes.tolist(), counts.tolist(), strict=True))


def _end_to_end(runs: Runs) -> Array:
    return np.cumsum(runs.lengths, dtype=np.int64) - runs.lengths
