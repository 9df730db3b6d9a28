"""The report of radiometric matching: the fit of each band, on pixels that it has not seen."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.text import counted
from .drawing import (
    BLUE,
    BOLD,
    INK,
    ORANGE,
    add_axes,
    draw_line,
    draw_points,
    figure_block,
    new_figure,
    set_scale,
)
from .formats import number, percent, quoted, shortened
from .page import Block, Headline, Page, Section, headlines, names, paragraph, warning
from .tables import Cell, bars, column_table

if TYPE_CHECKING:
    from ..mapping.radiometry import Radiometry

_MOST_PANELS, _MOST_DOTS = 15, 300
_METHOD = (
    "Unchanged pixels were found by iteratively reweighted multivariate alteration detection "
    "(IR-MAD; Canty and Nielsen 2008, Remote Sensing of Environment 112, 1025–1036), started from "
    "a random sample consensus, with variances corrected for the weights. A pixel is unchanged "
    "unless its chi-square statistic is significant at 5%. Each band was fitted by orthogonal "
    "regression on standardised values (the reduced major axis). A third of the sample was held "
    "out of both steps, and gives the correlations and errors."
)


def page(fit: Radiometry) -> Page:
    """How much is unchanged, and each band's line with its error before and after."""
    figures = [
        Headline(number(fit.correlation, 3), "Correlation", "median band, held-out pixels"),
        Headline(percent(fit.unchanged_share), "Unchanged", f"of {fit.n_sampled:,} sampled pixels"),
        Headline(f"{len(fit.names):,}", "Bands matched"),
    ]
    copied = (
        [names("Copied as they are: constant, codes, or the same in both", fit.copied)]
        if fit.copied
        else []
    )
    sections = [
        Section("Summary", [headlines(figures), *map(warning, fit.cautions())]),
        Section("Fit by band", [_table(fit), _panels(fit), *copied]),
        Section("Methods", [paragraph(_METHOD)]),
    ]
    subtitle = f"{quoted(fit.image_name)} matched to {quoted(fit.reference_name)}"
    return Page("Radiometric matching", subtitle, sections)


def _table(fit: Radiometry) -> Block:
    found, pairs = fit.correlations, zip(fit.names, fit.reference_names, strict=True)
    return column_table(
        "Gain, offset and error",
        {
            "Band": [Cell(name, note=f"to {other}" * (name != other)) for name, other in pairs],
            "Gain": map(number, fit.gains),
            "Offset": map(number, fit.offsets),
            "RMSE before": map(number, fit.rmse_before),
            "RMSE after": map(number, fit.rmse_after),
            "Correlation": bars(found, [number(own, 3) for own in found], full=1),
        },
        caption="The output is gain × image + offset. RMSE is the root mean square difference from "
        f"the reference, in its units, at {counted(len(fit.image), 'held-out unchanged pixel')}.",
        fold=True,
    )


def _panels(fit: Radiometry) -> Block:
    shown = np.sort(np.argsort(fit.correlations, kind="stable")[:_MOST_PANELS])
    figure = new_figure(250 * math.ceil(len(shown) / 3))
    for place, at in enumerate(shown):
        axes = add_axes(figure, 60 + 300 * (place % 3), 28 + 250 * (place // 3), 220, 190)
        x, y = fit.image[:_MOST_DOTS, at], fit.reference[:_MOST_DOTS, at]
        ends = np.array([x.min(), x.max()])
        line = ends * fit.gains[at] + fit.offsets[at]
        set_scale(axes, "x", x, bins=4, margin=0.04)
        set_scale(axes, "y", np.r_[y, line], bins=5, margin=0.04)
        draw_points(axes, x, y, f"{BLUE}66", 4)
        draw_line(axes, ends, line, ORANGE, linewidth=1.5)
        title = shortened(fit.names[at], 28)
        axes.text(0, 1.06, title, transform=axes.transAxes, color=INK, **BOLD)
    caption = "Held-out unchanged pixels: the image across, the reference up, and the fitted line."
    caption += f" These are the {len(shown)} weakest bands." * (len(shown) < len(fit.names))
    return figure_block(figure, "Reference against image", caption)
