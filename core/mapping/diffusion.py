"""Edge-aware smoothing of probabilities: diffusion between neighbours that are alike.

Each pair of neighbours exchanges a share of the difference in their probabilities, one direction at
a time. That spreads three times as far in a round as a mean of 3 x 3 pixels, for the same work. All
of it is float32 arithmetic on single elements, so no pixel depends on where a block ends.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..models.model import apply_stages
from ..models.smoothing import Smoothing
from ..rasters.grid import Window
from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from ..samples.targets import most_probable

DIRECTIONS = (0, 1), (1, 0), (1, 1), (1, -1)
"""Rows and columns from a pixel to half of its neighbours."""

ROUNDS = 7
REACH = 3 * ROUNDS
"""The farthest pixel that can change another: three directions of a round move along each axis."""

_EXCHANGE = 0.48  # above a half, a pixel would give away more than it has
_CUTOFF = 96.0  # in typical distances
_OWN_SHARE = 0.1  # of its probabilities that a pixel keeps, which spares small patches of a class
_LEAST_DISTANCE = 1e-12
_TILE = 342, 256  # the planes of a tile stay in the processor's cache


def diffuse(
    smoothing: Smoothing,
    probabilities: Array,
    columns: Sequence[Array],
    valid: Array,
    window: Window,
) -> Array:
    """Smoothed (classes, rows, columns) over a `window` of the frame that `valid` covers.

    `probabilities` (classes, pixels) and the features' `columns` hold the valid pixels alone.
    """
    frame = Window(0, 0, valid.shape[1], valid.shape[0])
    guide = _planes(apply_stages(smoothing.stages, columns), valid)
    coded = np.flatnonzero(smoothing.code_weights < 1).tolist()
    codes = [_planes(columns[index][None], valid)[0] for index in coded]
    shares = _planes(probabilities, valid)
    smoothed = np.zeros((len(shares), *window.shape), np.float32)
    for tile in window.tiles(*_TILE):
        if not valid[tile.slices(frame)].any():
            continue
        around = tile.grown(REACH).overlap(frame)
        at, width = around.slices(frame), around.width + 1
        own = _flat(shares[:, *at])
        steps = [down * width + across for down, across in DIRECTIONS]
        own_codes = [
            (_flat(plane[at]), smoothing.code_weights[index])
            for plane, index in zip(codes, coded, strict=True)
        ]
        weights = _weights(smoothing, own, _flat(guide[:, *at]), own_codes, _flat(valid[at]), steps)
        for plane in own:
            checkpoint()
            _exchange(plane, weights, steps)
        done = own.reshape(len(own), -1, width)
        before, after = shares[:, *tile.slices(frame)], done[:, *tile.slices(around)]
        result = np.subtract(before, after, out=smoothed[:, *tile.slices(window)])
        result *= np.float32(_OWN_SHARE)
        result += after
    return smoothed


def disagreements(distances: Array) -> Array:
    """Squared distances between probabilities, in place, as 0 to 1: near 0 unless both are sure."""
    distances *= 0.5
    distances *= distances
    return distances


def _planes(values: Array, valid: Array) -> Array:
    """(bands, rows, columns) from the values of the valid pixels, and 0 elsewhere."""
    if values.shape[1] == valid.size:
        return values.reshape(-1, *valid.shape)
    planes = np.zeros((len(values), *valid.shape), values.dtype)
    for plane, own in zip(planes, values, strict=True):
        plane[valid] = own
    return planes


def _flat(planes: Array) -> Array:
    """Each plane as a vector, in which a row and a column of zeros keep its edges apart."""
    *bands, height, width = planes.shape
    padded = np.zeros((*bands, height + 1, width + 1), planes.dtype)
    padded[..., :-1, :-1] = planes
    return padded.reshape(*bands, -1)


def _weights(
    smoothing: Smoothing,
    shares: Array,
    guide: Array,
    codes: Sequence[tuple[Array, float]],
    valid: Array,
    steps: Sequence[int],
) -> list[Array]:
    """For each direction, the share of their difference that a pixel and its neighbour exchange."""
    inverse = np.float32(1 / max(_CUTOFF * smoothing.distance, _LEAST_DISTANCE))
    exchanges = (_EXCHANGE * smoothing.strengths).astype(np.float32)
    classes = most_probable(shares) if np.ptp(exchanges) else None
    weights = []
    for step in steps:
        # An edge in the imagery counts for far more where the classifier is sure of it too.
        weight = disagreements(_squared_distances(shares, step))
        weight *= np.float32(smoothing.disagreement) * inverse
        weight += inverse
        with np.errstate(over="ignore"):
            weight *= _squared_distances(guide, step)
        # Tukey's biweight is exactly 0 across a clear edge, and cheaper than an exponential.
        np.subtract(1, weight.clip(0, 1, out=weight), out=weight)
        weight *= weight
        if classes is None:
            weight *= exchanges[0, 0]
        else:
            weight *= exchanges.take(classes[:-step] * np.uint16(len(shares)) + classes[step:])
        weight *= valid[step:] & valid[:-step]
        for own, factor in codes:
            weight[own[step:] != own[:-step]] *= np.float32(factor)
        weights.append(weight)
    return weights


def _squared_distances(planes: Array, step: int) -> Array:
    total, part = np.zeros((2, planes.shape[1] - step), np.float32)
    for plane in planes:
        np.subtract(plane[step:], plane[:-step], out=part)
        part *= part
        total += part
    return total


def _exchange(plane: Array, weights: Sequence[Array], steps: Sequence[int]) -> None:
    room = np.empty_like(plane)
    pairs = [(plane[:-step], plane[step:], room[step:]) for step in steps]
    for _ in range(ROUNDS):
        for (first, second, flow), weight in zip(pairs, weights, strict=True):
            np.subtract(second, first, out=flow)
            flow *= weight
            first += flow
            second -= flow
