"""Catching rasters that are in other units than the model was trained on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError, listing
from ..job import Job, checkpoint
from ..models.model import Model
from ..rasters.grid import Window
from ..rasters.naming import Band
from ..rasters.stack import Stack

_PROBE_SIDE = 256
_ENOUGH_PROBES = 5
_MOST_PROBES = 40
# How many times larger or smaller than in training the values must be. Water is some fifty times
# darker than leaves in the infrared, so one band alone is given far more room than most together.
_ONE_BAND = 500
_MOST_BANDS = 15
_MOST_BANDS_APART = 4


def require_training_units(
    model: Model, stack: Stack, bands: Sequence[Band], area: Window, job: Job
) -> None:
    """Refuse bands whose values, in a few windows, are on another scale than the training ones."""
    if model.ranges is None:
        return
    given = job.call(lambda: _probe(stack, bands, area))
    trained = model.ranges.astype(np.float64)
    sizes = np.abs([given, trained]).max(axis=2)
    comparable = (sizes > 0).all(axis=0)
    times = np.ones(len(bands))
    times[comparable] = sizes.max(axis=0)[comparable] / sizes.min(axis=0)[comparable]
    apart = (given[:, 1] < trained[:, 0]) | (given[:, 0] > trained[:, 1])
    # A patch of one value (flat ground, a zero count) says little about units unless it is apart.
    telling = apart | (given[:, 1] > given[:, 0])
    odd = telling & (times > np.where(apart, _MOST_BANDS_APART, _MOST_BANDS))
    if not (telling & (times > _ONE_BAND)).any() and 3 * odd.sum() <= 2 * len(bands):
        return
    shown = (
        f"{model.features[index]} was {trained[index, 0]:.4g} to {trained[index, 1]:.4g} in "
        f"training, but {bands[index]} is about {given[index, 0]:.4g} to {given[index, 1]:.4g}"
        for index in np.argsort(-times * odd, kind="stable")[: odd.sum()]
    )
    raise LandlearnError(
        f"The rasters seem to be in other units than the model's samples: {listing(shown, 3)}. "
        "Rescale them, or train on these rasters. To go ahead anyway, switch CHECK_RANGES off."
    )


def _probe(stack: Stack, bands: Sequence[Band], area: Window) -> Array:
    """The 1st and 99th percentiles (bands, 2) in some windows with data; NaN if none is found."""
    side, rng = _PROBE_SIDE, np.random.default_rng(0)
    found: list[list[Array]] = [[] for _ in bands]
    for _ in range(_MOST_PROBES if max(area.shape) > side else 1):
        checkpoint()
        row, column = (int(rng.integers(-(-length // side))) * side for length in area.shape)
        window = Window(area.column + column, area.row + row, side, side).overlap(area)
        for parts, (values, missing) in zip(found, stack.read(window, bands), strict=True):
            known = values.ravel() if missing is None else values[~missing]
            if len(known):
                parts.append(known[:: len(known) // 4000 + 1 | 1])
        if min(map(len, found)) >= _ENOUGH_PROBES:
            break
    return np.array(
        [
            np.percentile(np.concatenate(parts), [1, 99]) if parts else [np.nan] * 2
            for parts in found
        ]
    )
