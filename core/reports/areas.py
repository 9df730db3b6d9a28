"""Mapped against estimated area, as inline SVG with a row a class."""

from __future__ import annotations

import numpy as np

from ..assessment.results import Assessment
from .lines import Axis, round_steps, scale, tick_labels
from .page import Block

_LEFT, _RIGHT, _TOP, _ROW = 210, 870, 34, 34
_LETTERS = 28


def area_figure(result: Assessment) -> Block:
    """Two bars a class, with the 95% interval on the estimate."""
    value, ci = result.area_ha.value, result.area_ha.ci
    high = value + np.nan_to_num(ci)
    ticks = round_steps(0, max(high.max(), result.mapped_ha.max()), 7)
    across = scale(0, ticks[-1], _LEFT, _RIGHT)
    rows = zip(
        _TOP + _ROW * (np.arange(len(value)) + 0.5),
        (n if len(n) <= _LETTERS else f"{n[:16]}…{n[-11:]}" for n in result.legend.names),
        across(result.mapped_ha),
        across(value),
        across(np.maximum(2 * value - high, 0)),
        across(high),
        strict=True,
    )
    values = {
        "title": "Mapped against estimated area",
        "caption": "The mapped area counts pixels, and so carries the map’s errors. The estimate "
        "corrects for them; its whisker is the 95% interval, where there is one.",
        "frame": (_LEFT, _RIGHT, _TOP, _TOP + _ROW * len(value)),
        "ticks": list(zip(across(ticks), tick_labels(ticks, Axis("", ticks)), strict=True)),
        "rows": list(rows),
    }
    return Block("areas", values)
