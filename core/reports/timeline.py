"""The chart of how clear each date is."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import cycle

import numpy as np

from ..runtime.arrays import Array
from .drawing import (
    add_axes,
    draw_points,
    figure_block,
    new_figure,
    set_scale,
    set_titles,
)
from .formats import percent
from .page import Block
from .tables import Cell

_COLOURS = "#175c96", "#b8500f", "#2f8a4c", "#7b4ea3", "#566370"
_MOST_TICKS = 12
_MOST_TOOLTIPS = 200


def timeline_chart(
    title: str, dates: Sequence[date], shares: Array, kinds: Sequence[str], caption: str
) -> Block:
    """A stem at each of the rising dates, as high as its share, in the colour of its kind."""
    axes = add_axes(figure := new_figure(260), 80, 14, 790, 210)
    days = np.array([day.toordinal() for day in dates])
    margin = max(0.02 * np.ptp(days), 1)
    axes.spines["bottom"].set_visible(True)
    axes.tick_params(bottom=True)
    set_titles(axes, "", "Clear share")
    set_scale(axes, "y", np.array([0.0, 1.0]), bins=5, is_share=True)
    axes.set_xlim(days[0] - margin, days[-1] + margin)
    ticks = _ticks(dates[0], dates[-1])
    axes.set_xticks([day.toordinal() for day in ticks], [*ticks.values()])
    colours = dict(zip(dict.fromkeys(kinds), cycle(_COLOURS), strict=False))
    is_few = len(days) <= _MOST_TOOLTIPS
    for kind, colour in colours.items():
        own = np.flatnonzero([other == kind for other in kinds])
        axes.vlines(days[own], 0, shares[own], colour, "solid", linewidth=2 if is_few else 0.6)
        if is_few:
            for at in own.tolist():
                tooltip = f"{dates[at]}: {percent(shares[at])}"
                draw_points(axes, days[at], shares[at], colour, 7, gid=tooltip)
    legend = [(Cell(kind, colour), "circle") for kind, colour in colours.items()]
    return figure_block(figure, title, caption, legend if len(legend) > 1 else ())


def _ticks(first: date, last: date) -> dict[date, str]:
    """Days, or the first days of months or years: the closest that fit, with their labels."""
    days = [first + timedelta(n) for n in range((last - first).days + 1)]
    if len(days) <= 7 * _MOST_TICKS:
        return {day: f"{day.day} {day:%b}" for day in days[:: -(-len(days) // _MOST_TICKS)]}
    months = [day for day in days if day.day == 1]
    for step in 1, 2, 3, 6:
        if len(ticks := [day for day in months if (day.month - 1) % step == 0]) <= _MOST_TICKS:
            with_year = {ticks[0], *(day for day in ticks if day.month == 1)}
            return {day: f"{day:%b %Y}" if day in with_year else f"{day:%b}" for day in ticks}
    years = [day for day in months if day.month == 1]
    return {day: str(day.year) for day in years[:: -(-len(years) // _MOST_TICKS)]}
