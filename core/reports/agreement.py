"""Observed against predicted values, as inline SVG of bounded size."""

from __future__ import annotations

import numpy as np

from ..metrics.scores import Residuals
from ..runtime.arrays import Array
from .lines import Axis, round_steps, scale, tick_labels
from .page import Block

_LEFT, _TOP, _SIDE = 240, 12, 440
_MOST_DOTS = 2000
_WORST_DOTS = 20


def agreement_figure(residuals: Residuals, target: str) -> Block:
    """A square plot, with the same scale on both axes."""
    rows = _shown(residuals)
    observed, predicted = residuals.true[rows], residuals.predicted[rows]
    both = np.r_[observed, predicted]
    ticks = round_steps(both.min(), both.max(), 8)
    across = scale(ticks[0], ticks[-1], _LEFT, _LEFT + _SIDE)
    up = scale(ticks[0], ticks[-1], _TOP + _SIDE, _TOP)
    caption = "Each dot is a sample. On the dashed line it is right, and above it underestimated."
    if len(rows) < len(residuals.true):
        caption += (
            f" Of the {len(residuals.true):,} samples, the plot shows the {_WORST_DOTS} with the "
            f"largest errors and a random {len(rows) - _WORST_DOTS:,}."
        )
    labels = tick_labels(ticks, Axis(target, ticks))
    values = {
        "title": "Observed against predicted",
        "caption": caption,
        "frame": (_LEFT, _LEFT + _SIDE, _TOP, _TOP + _SIDE),
        "target": target,
        "ticks": list(zip(across(ticks), up(ticks), labels, strict=True)),
        "dots": list(zip(across(predicted), up(observed), strict=True)),
        "opacity": round(float(np.clip(10 / np.sqrt(len(rows)), 0.2, 0.8)), 2),
    }
    return Block("agreement", values)


def _shown(residuals: Residuals) -> Array:
    order = np.argsort(-np.abs(residuals.predicted - residuals.true), kind="stable")
    others = np.random.default_rng(0).permutation(order[_WORST_DOTS:])
    return np.r_[order[:_WORST_DOTS], others[: _MOST_DOTS - _WORST_DOTS]]
