"""Doing the work of a model's stages with less arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .kernels import KernelMap
from .linear import Linear
from .stage import Stage


def shorten(stages: Sequence[Stage]) -> list[Stage]:
    """Stages that give the same but for rounding.

    Weighted sums of kernel components are weighted sums of kernel values, so hundreds of
    components need never be made if LDA or a linear model reduces them to a few.
    """
    short = list(stages[:1])
    for stage in stages[1:]:
        last = short[-1]
        if isinstance(last, KernelMap) and isinstance(stage, Linear):
            short[-1:] = _merged(last, stage)
        else:
            short.append(stage)
    return short


def _merged(kernel: KernelMap, linear: Linear) -> list[Stage]:
    factors, count = linear.weights.astype(np.float64), linear.n_outputs
    if count >= kernel.n_outputs:
        return [kernel, linear]
    with np.errstate(all="ignore"):
        weights, offsets = factors @ kernel.weights, factors @ kernel.offsets + linear.offsets
    if not (np.isfinite(weights).all() and np.isfinite(offsets).all()):
        return [kernel, linear]
    merged = replace(kernel, weights=weights, offsets=offsets)
    if linear.is_logits:
        return [merged, Linear(np.eye(count), np.zeros(count), is_logits=True)]
    return [merged]
