"""A line with its spread, as inline SVG: sharp in print, and without matplotlib's load time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .formats import decimals_for, number, percent
from .page import Block

_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 850, 30, 270
_LABEL_GAP = 34
_MOST_DOTS = 40
_WIDE_RANGE = 25


class Axis(NamedTuple):
    """A title and the values along it. Shares are printed as percentages."""

    title: str
    values: Array
    is_share: bool = False


class Mark(NamedTuple):
    """A note at one of a line's points."""

    point: int
    text: str


def line_figure(
    title: str,
    x: Axis,
    y: Axis,
    *,
    band: tuple[Array, Array] | None = None,
    mark: Mark | None = None,
    may_be_log: bool = False,
    caption: str = "",
) -> Block:
    """`x` rises and every value is finite. `band` holds the lower and upper edges of the spread.

    With `may_be_log`, an `x` that spans a wide range gets a logarithmic scale.
    """
    low, high = band or (y.values, y.values)
    is_log = may_be_log and 0 < _WIDE_RANGE * x.values[0] <= x.values[-1]
    across = scale(x.values[0], x.values[-1], _LEFT + 14, _RIGHT - 14, is_log)
    levels = round_steps(min(low.min(), y.values.min()), max(high.max(), y.values.max()))
    if y.is_share:
        levels = levels[(levels >= 0) & (levels <= 1)]
    up = scale(levels[0], levels[-1], _BOTTOM, _TOP)
    xs, ys = across(x.values), up(y.values)
    ticks = x.values if may_be_log or len(xs) <= 10 else round_steps(x.values[0], x.values[-1], 8)
    ticks = ticks[(across(ticks) >= _LEFT) & (across(ticks) <= _RIGHT)]
    values = {
        "title": title,
        "caption": caption,
        "frame": (_LEFT, _RIGHT, _TOP, _BOTTOM),
        "x_title": x.title + (" (logarithmic scale)" if is_log else ""),
        "y_title": y.title,
        "x_ticks": _spaced(list(zip(across(ticks), tick_labels(ticks, x), strict=True))),
        "y_ticks": list(zip(up(levels), tick_labels(levels, y), strict=True)),
        "line": _path(xs, ys),
        "band": band and _path(np.r_[xs, xs[::-1]], up(np.r_[low, high[::-1]])),
        "dots": list(zip(xs, ys, strict=True)) if len(xs) <= _MOST_DOTS else [],
        "mark": mark and (xs[mark.point], ys[mark.point], mark.text),
    }
    return Block("line", values)


def scale(
    low: float, high: float, start: float, stop: float, is_log: bool = False
) -> Callable[[Array], Array]:
    """A function from values to places on the page."""

    def place(values: Array) -> Array:
        if low == high:
            return np.full(len(values), (start + stop) / 2)
        share = (
            np.log(values / low) / np.log(high / low) if is_log else (values - low) / (high - low)
        )
        return (start + share * (stop - start)).round(1)

    return place


def round_steps(low: float, high: float, most: int = 6) -> Array:
    """Round numbers, evenly spaced, from at or below `low` to at or above `high`."""
    if high - low < 1e-9:
        low, high = low - 0.01, high + 0.01
    rough = (high - low) / most
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(decade * factor for factor in (1, 2, 5, 10, 20) if decade * factor >= rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return (np.arange(first, last + 1) * step).round(12)


def tick_labels(ticks: Array, axis: Axis) -> list[str]:
    """Texts with enough digits to tell the ticks apart."""
    if not axis.is_share:
        texts = [number(tick) for tick in ticks]
        if len(set(texts)) == len(texts):
            return texts
        return [number(tick, max(decimals_for(np.diff(ticks).min()) - 2, 0)) for tick in ticks]
    decimals = next((d for d in range(4) if np.allclose(ticks, ticks.round(d + 2), 0, 1e-9)), 4)
    return [percent(tick, decimals) for tick in ticks]


def _spaced(ticks: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """Those whose labels do not collide, always with the last."""
    kept = [ticks[0]]
    for tick in ticks[1:-1]:
        if min(tick[0] - kept[-1][0], ticks[-1][0] - tick[0]) >= _LABEL_GAP:
            kept.append(tick)
    return kept + ticks[1:][-1:]


def _path(xs: Array, ys: Array) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in zip(xs, ys, strict=True))
