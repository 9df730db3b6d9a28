"""Random pixels of each class of a map, with chances in proportion to their ground areas."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..job import Job
from ..rasters.census import MapCensus
from ..rasters.grid import Window
from ..rasters.ground import GroundAreas
from ..rasters.source import Plane


def pick_pixels(census: MapCensus, quotas: Array, seed: int, job: Job) -> tuple[Array, Array]:
    """Distinct pixels as `row * width + column`, in random order, and the index of their class."""
    rng = np.random.default_rng(seed)
    shares = np.column_stack([_by_window(census, *pair, rng) for pair in enumerate(quotas)])

    def pick(place: int) -> Array:
        window, own = census.windows[place], np.random.default_rng([seed, place + 1])
        plane, picked = census.map.read(window), []
        for index in np.flatnonzero(shares[place]):
            code, wanted = int(census.codes[index]), int(shares[place, index])
            rarity = window.size / census.window_counts[place, index]
            offsets = _by_trial(plane, code, wanted, rarity, window, census.ground, own)
            if len(offsets) < wanted:
                offsets = _from_list(plane, code, wanted, window, census.ground, own)
            rows, columns = np.divmod(offsets, window.width)
            pixels = (rows + window.row) * census.grid.width + columns + window.column
            picked.append(np.stack([pixels, np.full(wanted, index)]))
        return np.hstack(picked)

    picked = np.hstack(list(job.map(pick, np.flatnonzero(shares.any(axis=1)).tolist())))
    pixels, classes = picked[:, rng.permutation(picked.shape[1])]
    return pixels, classes


def _by_window(census: MapCensus, index: int, quota: int, rng: np.random.Generator) -> Array:
    """How many of a class's points fall in each window."""
    counts = census.window_counts[:, index]
    if census.ground.is_even:
        ranks = rng.choice(counts.sum(), quota, replace=False)
        return np.bincount(counts.cumsum().searchsorted(ranks, "right"), minlength=len(counts))
    shares = np.zeros_like(counts)
    while short := quota - shares.sum():
        left = census.window_areas[:, index] * (counts - shares) / np.maximum(counts, 1)
        shares = np.minimum(shares + rng.multinomial(short, left / left.sum()), counts)
    return shares


def _by_trial(
    plane: Plane,
    code: int,
    wanted: int,
    rarity: float,
    window: Window,
    ground: GroundAreas,
    rng: np.random.Generator,
) -> Array:
    """Try random pixels, which beats listing those of a common class. It may find too few."""
    tries = int(6 * (wanted + 3) * rarity)
    offsets = rng.integers(window.size, size=tries if 16 * tries < window.size else 0)
    offsets = offsets[plane.values.ravel()[offsets] == code]
    if plane.missing is not None:
        offsets = offsets[~plane.missing.ravel()[offsets]]
    if not ground.is_even:
        chances = ground.inside(window, offsets) / ground.largest(window)
        offsets = offsets[rng.random(len(offsets)) < chances]
    return offsets[np.sort(np.unique(offsets, return_index=True)[1])[:wanted]]


def _from_list(
    plane: Plane,
    code: int,
    wanted: int,
    window: Window,
    ground: GroundAreas,
    rng: np.random.Generator,
) -> Array:
    offsets = np.flatnonzero(plane.values == code)
    if plane.missing is not None:
        offsets = offsets[~plane.missing.ravel()[offsets]]
    if ground.is_even:
        return rng.choice(offsets, wanted, replace=False)
    areas = ground.inside(window, offsets)
    return rng.choice(offsets, wanted, replace=False, p=areas / areas.sum())
