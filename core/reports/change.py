"""The report of change between two dates."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.arrays import Array, ratio
from .drawing import BOLD, INK, SOFT, WIDTH, add_axes, figure_block, new_figure
from .formats import UNDEFINED, decimals_for, number, percent, quoted, shortened
from .page import Block, Headline, Page, Section, facts, headlines, names, paragraph, warning
from .tables import Cell, Header, bars, class_cells, column_table, matrix

if TYPE_CHECKING:
    from ..maps.change import Change

_MOST_FLOWS, _MOST_IN_MATRIX = 40, 40
_LABEL_WIDTH, _NODE_WIDTH, _FLOW_HEIGHT, _GAP, _TOP = 250, 14, 280, 18, 34


def page(result: Change) -> Page:
    """How much changed, which classes gained and lost, and from what to what."""
    sections = [
        Section("Summary", list(_summary(result))),
        Section("Gains and losses", [_balance(result)]),
        Section("Transitions", list(_transitions(result))),
        Section("Method", list(_method(result))),
    ]
    return Page("Change", "From {} to {}".format(*map(quoted, result.names)), sections)


def _hectares(values: Array, scale: float = 0) -> list[str]:
    """With the decimals that suit `scale`, or the largest. No area is rounded to nothing."""
    scale = scale or float(values.max())
    decimals = 0 if scale >= 1000 else min(decimals_for(scale) + 1, 4)
    least = 10.0**-decimals
    return [
        f"< {number(least, decimals)}" if 0 < value < least / 2 else number(value, decimals)
        for value in values.tolist()
    ]


def _area(hectares: float) -> str:
    return f"{_hectares(np.array([hectares]))[0] if hectares else 0} ha"


def _summary(result: Change) -> Iterator[Block]:
    share = percent(result.changed_ha / result.compared_ha)
    yield headlines(
        [
            Headline(_area(result.changed_ha), "Mapped as change", f"{share} of the area compared"),
            Headline(_area(result.compared_ha), "Compared", "mapped on both dates"),
            Headline(_area(result.unmapped_ha), "Left out", "unmapped on either date"),
        ]
    )
    text, changes, classes = "No pixel is mapped as change.", result.changes, result.classes.names
    if changes.any():
        start, end = np.unravel_index(changes.argmax(), changes.shape)
        text = (
            f"The largest change is from {quoted(classes[start])} to {quoted(classes[end])}: "
            f"{_area(changes.max())}, or {percent(changes.max() / changes.sum(), 0)} of all change."
        )
    yield paragraph(text, "What changed?")
    cause = "Every error of either map counts as change here. " * (result.threshold is None)
    yield warning(
        f"{cause}Counting pixels gives biased areas, most of all for change, which is rare. Only a "
        "labelled random sample gives defensible areas, with intervals: give the change map to "
        "Design sample (designsample), label the points, and run Assess accuracy (assessaccuracy).",
        "These are mapped areas, not estimates.",
    )


def _balance(result: Change) -> Block:
    before, after = result.hectares.sum(axis=1), result.hectares.sum(axis=0)
    gains, losses = result.gains, result.losses
    net, full = gains - losses, max(gains.max(), losses.max())
    texts = np.reshape(_hectares(np.concatenate([losses, gains, np.abs(net)])), (3, -1)).tolist()
    areas = np.reshape(_hectares(np.append(before, after)), (2, -1)).tolist()
    signs = ["" if abs(own) < 1e-9 else "+" if own > 0 else "−" for own in net]
    return column_table(
        "Hectares by class",
        {
            "Class": class_cells(result.classes),
            "Before": areas[0],
            "Loss": bars(losses, texts[0], full),
            "Gain": bars(gains, texts[1], full),
            "After": areas[1],
            "Net change": [sign + text for sign, text in zip(signs, texts[2], strict=True)],
            "Of its earlier area": [percent(share) for share in ratio(net, before)],
        },
        caption="Net change is gain less loss. It hides change that goes both ways.",
        fold=True,
    )


def _transitions(result: Change) -> Iterator[Block]:
    changes, cells = result.changes, class_cells(result.classes)
    ranked = np.argsort(-changes, axis=None, kind="stable")[: np.count_nonzero(changes)]
    starts, ends = np.unravel_index(ranked, changes.shape)
    if len(ranked):
        yield _flow_diagram(result, starts[:_MOST_FLOWS], ends[:_MOST_FLOWS])
        codes, areas = result.codes[starts, ends].tolist(), changes[starts, ends]
        yield column_table(
            "Changes, from the largest",
            {
                "Change": [
                    Cell(f"{cells[i].text} → {cells[j].text}", result.legend.classes[c - 1].colour)
                    for i, j, c in zip(starts, ends, codes, strict=True)
                ],
                "Hectares": bars(areas, _hectares(areas)),
                "Of all change": [percent(share) for share in areas / areas.sum()],
                "Code in the map": [*map(str, codes)],
            },
            fold=True,
        )
    if len(cells) <= _MOST_IN_MATRIX:
        texts = np.reshape(_hectares(result.hectares.ravel(), changes.max()), changes.shape)
        yield matrix(
            "Transition matrix",
            Header("Before", cells),
            Header("After", cells),
            np.where(result.pixels > 0, texts, UNDEFINED).tolist(),
            0.15 * np.eye(len(cells)) - np.sqrt(changes / (changes.max() or 1)),
            caption="Hectares, with the earlier date in rows. The diagonal did not change.",
        )


def _flow_diagram(result: Change, starts: Array, ends: Array) -> Block:
    """Bands from each class's loss on the left to each class's gain on the right."""
    classes, drawn = result.classes.classes, np.zeros_like(result.hectares)
    drawn[starts, ends] = result.hectares[starts, ends]
    widths = drawn * _FLOW_HEIGHT / drawn.sum()
    height = _TOP + _FLOW_HEIGHT + _GAP * max(len(set(starts)), len(set(ends)))
    axes = add_axes(figure := new_figure(height), 0, 0, WIDTH, height)
    axes.set(xlim=(0, WIDTH), ylim=(height, 0), xticks=[], yticks=[])
    left, right, tops = _LABEL_WIDTH, WIDTH - _LABEL_WIDTH, []
    for title, edge, side, sizes, totals in (
        ("Lost by", left, -1, widths.sum(axis=1), result.losses),
        ("Gained by", right, 1, widths.sum(axis=0), result.gains),
    ):
        steps = sizes + _GAP * (sizes > 0)
        tops.append(top := _TOP + np.cumsum(steps) - steps)
        x, align = edge + side * (_NODE_WIDTH + 8), "left" if side > 0 else "right"
        axes.text(x, 12, title, ha=align, va="center", color=SOFT, **BOLD)
        for at in np.flatnonzero(sizes):
            span, bottom = [edge, edge + side * _NODE_WIDTH], top[at] + max(sizes[at], 1)
            axes.fill_between(span, top[at], bottom, color=classes[at].colour, linewidth=0)
            label = f"{shortened(classes[at].name, 18)}, {_area(totals[at])}"
            axes.text(x, top[at] + sizes[at] / 2, label, ha=align, va="center", color=INK, size=13)
    leaving = tops[0][:, None] + widths.cumsum(axis=1) - widths
    arriving = tops[1] + widths.cumsum(axis=0) - widths
    along = np.linspace(0, 1, 33)
    for i, j in zip(starts, ends, strict=True):
        upper = leaving[i, j] + (arriving[i, j] - leaving[i, j]) * along**2 * (3 - 2 * along)
        axes.fill_between(
            left + (right - left) * along,
            upper,
            upper + max(widths[i, j], 0.5),
            color=classes[i].colour,
            alpha=0.55,
            linewidth=0,
            gid=f"{classes[i].name} → {classes[j].name}: {_area(drawn[i, j])}",
        )
    caption = "Each band is as wide as the area that changed. What stayed is not drawn."
    if len(starts) < np.count_nonzero(result.changes):
        caption += f" These are the {len(starts)} largest changes."
    return figure_block(figure, "Flow between classes", caption)


def _method(result: Change) -> Iterator[Block]:
    if result.threshold is None:
        yield paragraph(
            "The two class maps were compared pixel by pixel. Two rasters of class probabilities "
            "would give far less false change."
        )
    else:
        yield paragraph(
            "Both dates were decided together from their class probabilities. A pixel changes only "
            f"in or beside a place where, on average, over {percent(result.threshold, 0)} of the "
            "probability moves to other classes. Patches under about four pixels across are missed."
        )
    values = {
        f"Mapped only in {quoted(result.names[0])}, before": _area(result.only_before_ha),
        f"Mapped only in {quoted(result.names[1])}, after": _area(result.only_after_ha),
        "Mapped on neither date": _area(result.neither_ha),
    }
    if result.min_area:
        values["Smallest patch of change"] = f"{result.min_area:g} ha"
    yield facts("Left out", values)
    if result.forbidden.any():
        classes = result.classes.names
        pairs = [f"{classes[i]} → {classes[j]}" for i, j in np.argwhere(result.forbidden)]
        yield names("Forbidden transitions", pairs)
