"""Edge-aware smoothing of a model's probabilities, in the pass that predicts them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..models.model import Model
from ..models.smoothing import MOST_COMPONENTS, Smoothing
from ..rasters.blocks import Block, Blocks
from ..rasters.features import Feature
from ..rasters.grid import Window
from ..rasters.pixelwise import Computed, complete_pixels
from ..runtime.arrays import Array
from ..runtime.job import Job
from .diffusion import REACH, diffuse
from .measuring import measure, sample_windows

_GUIDE_BYTES = 8 * MOST_COMPONENTS
_LEAST_ROWS = 128


def measure_model(model: Model, features: Sequence[Feature], job: Job) -> Smoothing:
    """What smoothing this model's map needs, from the whole of its features' grid."""
    sample = sample_windows(features, partial(_complete, model.fill), job.part(0, 0.5))
    is_coded = np.array([name in model.categories for name in model.features])

    def work() -> Smoothing:
        nothing = np.zeros((model.n_outputs, 0))
        shares = model.predict_bands(sample.values) if sample.places else nothing
        return measure(sample, shares, is_coded)

    return job.part(0.5, 1).call(work)


def _complete(fill: Array | None, block: Block) -> tuple[list[Array], Array]:
    return complete_pixels(block.read(), fill)


def describe(smoothing: Smoothing) -> str:
    """A sentence for the log."""
    if not smoothing.strength:
        return "Not smoothed: no patches of classes were found, so neighbours say too little."
    return f"Edge-aware smoothing, at a strength of {smoothing.strength:.0%}."


def smoothing_blocks(
    features: Sequence[Feature], job: Job, *, area: Window, work_bytes: int, **options: Any
) -> Blocks:
    """As `Blocks.of`, with the margin that smoothing needs."""
    work_bytes += _GUIDE_BYTES
    blocks = Blocks.of(features, job, area=area, margin=REACH, work_bytes=work_bytes, **options)
    first = blocks.windows[0]
    if first.height >= min(_LEAST_ROWS, area.height) or first.width < 2 * _LEAST_ROWS:
        return blocks
    # The margins of thin strips would take more time and memory than the strips.
    width = 1 << (max(first.size // _LEAST_ROWS, _LEAST_ROWS).bit_length() - 1)
    return replace(blocks, windows=area.tiles(width, _LEAST_ROWS))


def smoothed(
    smoothing: Smoothing, apply: Callable[[list[Array]], Array], fill: Array | None, block: Block
) -> Computed | None:
    """The smoothed probabilities of a block. Its margin, and what is masked, are neighbours."""
    window = block.window.relative_to(block.frame)
    at = block.window.slices(block.frame)
    columns, valid = complete_pixels(block.read(), fill, _out_of_reach(block))
    kept = valid[at] if block.outside is None else valid[at] & ~block.outside
    if not kept.any():
        return None
    shares = diffuse(smoothing, apply(columns), columns, valid, window).reshape(-1, window.size)

    def feature(index: int) -> Array:
        plane = np.zeros(valid.shape, columns[index].dtype)
        plane[valid] = columns[index]
        return plane[at][kept]

    if kept.all():
        return Computed(block.window, None, shares, feature)
    return Computed(block.window, kept.ravel(), shares.compress(kept.ravel(), axis=1), feature)


def _out_of_reach(block: Block) -> Array | None:
    """The pixels of the frame that cannot change any that the mask leaves."""
    if block.outside is None:
        return None
    far = np.ones(block.frame.shape, bool)
    far[block.window.slices(block.frame)] = block.outside
    for lines in far, far.T:
        for _ in range(REACH):
            lines[1:] &= lines[:-1]
            lines[:-1] &= lines[1:]
    return far
