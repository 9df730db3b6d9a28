"""Measuring what edge-aware smoothing needs, in small windows that only the grid decides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..models.predictors.linear import Standardise
from ..models.smoothing import MOST_COMPONENTS, MOST_DISAGREEMENT, Smoothing
from ..rasters.blocks import Block, Blocks
from ..rasters.features import Feature, reading_bytes
from ..rasters.grid import Window
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..samples.targets import most_probable
from .diffusion import DIRECTIONS, disagreements

type Reading = Callable[[Block], tuple[Sequence[Array], Array]]
"""Gives vectors of the valid pixels of a block, and a plane that says which those are."""

_PIXELS = 1 << 16
_VALUES = 1 << 23
_SIDE = 32
_COSTLY_SIDE = 64  # each window of a composite decodes a block of every date
_SEARCH_SIDE = 8  # windows
_LAGS = 1, 2, 3
_LEAST_PAIRS = 30
_PRIOR_PAIRS = 5
_MOST_STRETCH = 10
_LEAST_DISAGREEMENT = 8
_KAPPA_RANGE = 0.04, 0.12  # from no smoothing to all of it
_CONTRAST_RANGE = 0.82, 0.89  # from all of it to none


class Sample(NamedTuple):
    """Float32 (vectors, pixels), and for each window a plane of where its pixels are; -1 if not."""

    values: Array
    places: Sequence[Array]

    def pairs(
        self, lag: int, directions: Sequence[tuple[int, int]] = DIRECTIONS
    ) -> tuple[Array, Array]:
        """The pixels that lie `lag` steps apart."""
        found = [np.zeros((2, 0), np.intp)]
        for plane in self.places:
            padded, (height, width) = np.pad(plane, lag, constant_values=-1), plane.shape
            for down, across in directions:
                other = padded[lag + lag * down :, lag + lag * across :][:height, :width]
                both = (plane >= 0) & (other >= 0)
                found.append(np.array([plane[both], other[both]]))
        first, second = np.concatenate(found, axis=1)
        return first, second


def sample_windows(features: Sequence[Feature], read: Reading, job: Job) -> Sample:
    """The valid pixels of seeded windows over the whole grid, or of all of a small one."""
    area = features[0].grid.window
    side = _COSTLY_SIDE if reading_bytes(features) else _SIDE
    most = max(min(_PIXELS, _VALUES // len(features)), _SIDE**2)
    side = side if most >= 4 * side**2 else _SIDE // 2
    blocks = Blocks.squares(features, max(area.shape), pixel_bytes=1)
    down, across = (-(-length // side) for length in area.shape)
    rng = np.random.default_rng(0)
    chosen = np.sort(rng.choice(down * across, min(most // side**2, down * across), replace=False))
    windows = [
        Window(place % across * side, place // across * side, side, side).overlap(area)
        for place in chosen.tolist()
    ]
    found = [own for own in blocks.only(windows).map(partial(_read, read), job) if own[1].any()]
    count = sum(values.shape[1] for values, _ in found)
    if len(windows) < down * across and count < most // 8:
        # Most of the grid is nodata. Larger windows find the rest with fewer requests.
        larger = area.tiles(_SEARCH_SIDE * side, _SEARCH_SIDE * side)
        larger = [larger[place] for place in rng.permutation(len(larger)).tolist()]
        search = replace(blocks, windows=larger, most_threads=2)
        fullest = partial(_fullest, read, 2 * side)
        with closing(search.map(fullest, job.without_progress())) as squares:
            for own in squares:
                found += [own] * bool(own[1].any())
                if (count := count + own[0].shape[1]) >= most // 4:
                    break
    places, start = [], 0
    for values, valid in found:
        places.append(np.where(valid, start + valid.cumsum().reshape(valid.shape) - 1, -1))
        start += values.shape[1]
    return Sample(np.hstack([own for own, _ in found]) if found else np.zeros((0, 0)), places)


def _read(read: Reading, block: Block) -> tuple[Array, Array]:
    columns, valid = read(block)
    with np.errstate(over="ignore"):
        return np.nan_to_num(np.array(columns, np.float32)), valid


def _fullest(read: Reading, side: int, block: Block) -> tuple[Array, Array]:
    """The square of a block that has the most valid pixels."""
    values, valid = _read(read, block)
    parts = [own.slices(block.window) for own in block.window.tiles(side, side)]
    best, kept = max(parts, key=lambda at: np.count_nonzero(valid[at])), np.zeros_like(valid)
    kept[best] = True
    return values[:, kept[valid]], valid[best]


def measure(sample: Sample, probabilities: Array, is_coded: Array) -> Smoothing:
    """From the features of a sample and its (classes, pixels). `is_coded` marks categories."""
    count, (first, second) = len(is_coded), sample.pairs(1)
    if not len(first):
        ones, none = np.ones(count), np.zeros((len(probabilities),) * 2)
        return Smoothing(np.zeros(count), ones, np.eye(1, count), ones, none, 0, 0)
    values = sample.values
    standard = Standardise.fit(values.T)
    scaled = standard.apply(values).astype(np.float64)
    scaled[is_coded] = 0
    code_weights = np.ones(count)
    for index in np.flatnonzero(is_coded):
        # A code that seldom changes marks an edge where it does.
        code_weights[index] = min(2 * np.mean(values[index, first] != values[index, second]), 1)
    axes, classes = principal_axes(scaled), most_probable(probabilities)
    guide = axes @ scaled
    # Each component counts by how much it usually changes between neighbours.
    noise = np.abs(guide[:, first] - guide[:, second]).mean(axis=1, keepdims=True)
    noise = noise.clip(max(noise.max() / _MOST_STRETCH, 1e-9))
    axes, guide = axes * (noise.min() / noise), guide * (noise.min() / noise)
    same = classes[first] == classes[second]
    distances = np.square(guide[:, first[same]] - guide[:, second[same]]).sum(axis=0)
    contrasts = _contrasts(guide, classes, len(probabilities), first[~same], second[~same])
    np.fill_diagonal(contrasts, 0)
    strengths = np.interp(contrasts, _CONTRAST_RANGE, (1, 0))
    strengths *= _strength(sample, classes, len(probabilities))
    distance = _typical(distances, classes[first[same]])
    is_error = ~same & (strengths[classes[first], classes[second]] > 0)
    disagreement = _disagreement(probabilities, first[is_error], second[is_error])
    mean, scale = standard.mean, standard.scale
    return Smoothing(mean, scale, axes, code_weights, strengths.round(2), distance, disagreement)


def principal_axes(scaled: Array) -> Array:
    """The first principal axes of (features, pixels), of those along which the pixels vary."""
    if len(scaled) <= scaled.shape[1]:
        variances, axes = np.linalg.eigh(scaled @ scaled.T)
        variances, axes = variances[::-1], axes[:, ::-1]
    else:
        axes, variances, _ = np.linalg.svd(scaled, full_matrices=False)
    count = np.count_nonzero(variances[:MOST_COMPONENTS] > 1e-9 * variances[0])
    if not count:
        return np.zeros((1, len(scaled)))
    return np.ascontiguousarray((axes * np.where(axes.sum(axis=0) < 0, -1, 1))[:, :count].T)


def _typical(distances: Array, classes: Array) -> float:
    """The median of each class's median, so that a calm sea does not speak for the land."""
    # Neighbours are equal where coarse pixels were repeated, which says nothing about the noise.
    if np.count_nonzero(distances) > len(distances) / 10:
        distances, classes = distances[distances > 0], classes[distances > 0]
    common = np.flatnonzero(np.bincount(classes) >= _LEAST_PAIRS)
    medians = [np.median(distances[classes == own]) for own in common] or distances
    return float(np.median(medians)) if len(medians) else 0.0


def _disagreement(probabilities: Array, first: Array, second: Array) -> float:
    """How much being sure counts: little for a single tree, which is sure of its errors too."""
    distances = np.zeros(len(first))
    for own in probabilities:
        distances += np.square(own[first] - own[second])
    usual = float(np.quantile(disagreements(distances), 0.25)) if len(first) else 0.0
    return min(_LEAST_DISAGREEMENT / max(usual, 1e-9), MOST_DISAGREEMENT)


def _strength(sample: Sample, classes: Array, count: int) -> float:
    """How far classes come in patches, from how often pixels a few steps apart agree.

    The worst distance and direction counts, as a regular pattern agrees with itself at some.
    """
    tables = (_table(sample.pairs(n, [own]), classes, count) for n in _LAGS for own in DIRECTIONS)
    kappas = [_kappa(table) for table in tables if table.sum() >= 2 * _LEAST_PAIRS]
    return float(np.interp(min(kappas, default=0), _KAPPA_RANGE, (0, 1)))


def _contrasts(guide: Array, classes: Array, count: int, first: Array, second: Array) -> Array:
    """For each two classes, how much such neighbours differ, over how much the classes do.

    A wrongly classified pixel looks like its neighbours. One that looks like its class is right.
    """
    sizes = np.bincount(classes, minlength=count).clip(1)
    means = np.array([np.bincount(classes, own, count) / sizes for own in guide])
    expected = means[:, classes[first]] - means[:, classes[second]]
    found = (expected * (guide[:, first] - guide[:, second])).sum(axis=0)
    ratios = (found / np.square(expected).sum(axis=0).clip(1e-12)).clip(-1, 3)
    sums, counts = (_table((first, second), classes, count, own) for own in (ratios, None))
    # Classes that seldom meet are taken to be like the others.
    usual = sums.sum() / max(counts.sum(), 1)
    return (sums + _PRIOR_PAIRS * usual) / (counts + _PRIOR_PAIRS)


def _table(
    pairs: tuple[Array, Array], classes: Array, count: int, weights: Array | None = None
) -> Array:
    """The symmetric table of how often two classes are the ends of a pair."""
    cells = classes[pairs[0]].astype(np.intp) * count + classes[pairs[1]]
    table = np.bincount(cells, weights, count**2).reshape(count, count).astype(np.float64)
    return table + table.T


def _kappa(table: Array) -> float:
    """How much more often than by chance the ends agree; 1 if there is only one class."""
    chance = np.square(table.sum(axis=0) / table.sum()).sum()
    return float((table.trace() / table.sum() - chance) / (1 - chance)) if chance < 1 else 1.0
