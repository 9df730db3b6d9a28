"""The report of a map's accuracy and areas. Weighted and unweighted figures never share a part."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..assessment.estimates import Estimate, Strata, unweighted
from ..assessment.results import Assessment
from ..runtime.arrays import Array, ratio
from ..runtime.text import counted
from .areas import area_figure
from .assessment_methods import hectares, methods, with_interval
from .blocks import Cell, Headline, bars, headlines, paragraph, table, warning
from .confusion import class_cells, share_bars
from .formats import UNDEFINED, number, percent, points, quoted
from .matrix import DENSE_COLUMNS, Side, matrix
from .page import Block, Page, Section

_MEASURES = ["Class", "User’s accuracy", "Producer’s accuracy", "F1"]
_MEANINGS = (
    "User’s accuracy is how much of what is mapped as the class truly is that class. Producer’s "
    f"accuracy is how much of the class the map finds. A dash ({UNDEFINED}) is undefined."
)


def page(result: Assessment) -> Page:
    """The summary, the weighted estimates if there are any, the counts, and the methods."""
    sections = [Section("Summary", _summary(result))]
    if result.strata:
        sections += [
            Section("Area", _areas(result)),
            Section("Accuracy, weighted by area", _weighted(result)),
        ]
    else:
        sections.append(Section("Mapped area", [_mapped(result)]))
    sections += [
        Section("Counts, unweighted", _counts(result)),
        Section("Methods", [paragraph(text) for text in methods(result)]),
    ]
    title = "Map accuracy and area" if result.strata else "Agreement with reference data"
    return Page(
        title, f"{quoted(result.map_name)} against {quoted(result.reference_name)}", sections
    )


def _summary(result: Assessment) -> list[Block]:
    overall, total = result.estimates.overall, result.mapped_ha.sum()
    if result.strata:
        ci = result.overall_ci
        note = "no interval" if ci is None else f"± {points(ci)} points (95% interval)"
        first = Headline(percent(float(overall.value)), "Overall accuracy, weighted by area", note)
    else:
        first = Headline(percent(float(overall.value)), "Agreement, unweighted", "not map accuracy")
    design = {"stratified": "stratified random", "simple_random": "simple random"}
    figures = [
        first,
        Headline(
            f"{result.confusion.counts.sum():,}",
            f"Reference {result.unit}s",
            design.get(result.design, "no probability design"),
        ),
        Headline(hectares(total, total), "Hectares", counted(len(result.legend), "class")),
    ]
    return [headlines(figures), *_findings(result), *map(warning, result.cautions())]


def _findings(result: Assessment) -> list[Block]:
    area, total = result.area_ha, result.mapped_ha.sum()
    if np.isnan(area.ci).any():
        return []
    gaps = np.abs(result.mapped_ha - area.value)
    clear = np.flatnonzero((gaps > area.ci + 1e-9 * total) & (area.ci > 0))
    if not len(clear):
        return [
            paragraph("The sample shows no class to be clearly over- or under-mapped.", "Areas.")
        ]
    worst = clear[gaps[clear].argmax()]
    text = (
        f"For {counted(len(clear), 'class')}, the mapped area lies outside the 95% interval of the "
        f"estimate. {'Of these, the furthest off' if len(clear) > 1 else 'That'} is "
        f"{quoted(result.legend.names[worst])}: "
        f"{hectares(result.mapped_ha[worst], total)} ha are mapped, against an estimated "
        f"{hectares(area.value[worst], total)} ± {hectares(area.ci[worst], total)} ha. Quote the "
        "estimates, not the mapped areas."
    )
    return [paragraph(text, "Areas.")]


def _classes(result: Assessment) -> list[Cell]:
    notes = np.where(result.confusion.support == 0, "not in the reference", "")
    notes = np.where(result.mapped_ha == 0, "not on the map", notes)
    cells = zip(class_cells(result.legend), notes.tolist(), strict=True)
    return [cell._replace(note=note) for cell, note in cells]


def _areas(result: Assessment) -> list[Block]:
    area, total = result.area_ha, result.mapped_ha.sum()
    columns = (
        [hectares(v, total) for v in part] for part in (result.mapped_ha, area.value, area.ci)
    )
    rows = zip(_classes(result), *columns, map(percent, area.value / total), strict=True)
    header = ["Class", "Mapped (ha)", "Estimated (ha)", "± 95% (ha)", "Estimated share"]
    figure = [] if np.isnan(area.value).any() else [area_figure(result)]
    return [*figure, table("Area by class", header, rows)]


def _mapped(result: Assessment) -> Block:
    total = result.mapped_ha.sum()
    column = bars(result.mapped_ha, [hectares(value, total) for value in result.mapped_ha])
    rows = zip(_classes(result), column, strict=True)
    caption = "These count pixels, and so carry the map’s errors."
    return table("Mapped area by class", ["Class", "Hectares"], rows, caption=caption)


def _weighted(result: Assessment) -> list[Block]:
    figures = result.estimates
    columns = map(_intervals, (figures.users, figures.producers, figures.f1))
    rows = zip(_classes(result), *columns, strict=True)
    decimals = 1 if len(result.legend) > DENSE_COLUMNS else 2
    texts = [[number(100 * v, decimals) if v else "" for v in row] for row in figures.matrix]
    return [
        table(
            "Accuracy by class, weighted by area",
            _MEASURES,
            rows,
            caption=f"± gives the 95% interval, in percentage points. {_MEANINGS}",
        ),
        _matrix(result, "Error matrix in percent of the area", figures.matrix, texts),
    ]


def _intervals(estimate: Estimate) -> list[str]:
    return [with_interval(*pair) for pair in zip(estimate.value, estimate.ci, strict=True)]


def _counts(result: Assessment) -> list[Block]:
    counts, plain = result.confusion.counts, unweighted(result.confusion)
    columns = (share_bars(each.value) for each in (plain.users, plain.producers, plain.f1))
    size, share = counted(int(counts.sum()), result.unit), percent(result.confusion.accuracy)
    text = f"Map and reference agree at {counts.trace():,} of {size} ({share})."
    if result.design == "stratified":
        text += (
            " Strata are sampled at different rates, so these shares describe the sample, not the "
            "map. Publish the counts, but quote the weighted figures."
        )
    texts = [[f"{count:,}" if count else "" for count in row] for row in counts.tolist()]
    rows = zip(_classes(result), *columns, strict=True)
    return [
        paragraph(text),
        _matrix(result, f"Error matrix in {result.unit}s", counts, texts),
        table("Agreement by class, unweighted", _MEASURES, rows, caption=_MEANINGS),
        *([_strata(result.strata)] if result.strata and result.design == "stratified" else []),
    ]


def _strata(strata: Strata) -> Block:
    total = strata.hectares.sum()
    rows = [
        (name, f"{pixels:,}", hectares(area, total), percent(area / total, 2), f"{size:,}")
        for name, pixels, area, size in zip(
            strata.names, strata.pixels, strata.hectares, strata.sizes, strict=True
        )
    ]
    return table("Strata", ["Stratum", "Pixels", "Hectares", "Share", "Labelled points"], rows)


def _matrix(result: Assessment, title: str, cells: Array, texts: Sequence[Sequence[str]]) -> Block:
    classes = class_cells(result.legend)
    shares = ratio(cells, cells.sum(axis=1, keepdims=True))
    strength = np.where(cells > 0, 0.06 + 0.94 * np.sqrt(shares), 0)
    return matrix(
        title,
        Side("Map class", classes),
        Side("Reference class", classes),
        texts,
        strength * (2 * np.eye(len(cells)) - 1),
        caption="Rows are the map and columns the reference. Blue cells are right and red ones "
        "wrong; the darker, the larger their share of the row. Empty cells are zero.",
    )
