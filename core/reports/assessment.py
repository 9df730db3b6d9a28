"""The report of a map's accuracy and areas. Weighted and unweighted figures never share a part."""

from collections.abc import Callable

import numpy as np

from ..assessment.estimates import Strata, unweighted
from ..assessment.results import Assessment
from ..runtime.arrays import Array, ratio
from ..runtime.text import counted
from ..runtime.versions import versions
from .charts import area_chart
from .formats import UNDEFINED, decimals_for, number, percent, points, quoted
from .page import Block, Headline, Page, Section, headlines, paragraph, warning
from .tables import (
    DENSE_COLUMNS,
    Cell,
    Header,
    Totals,
    bars,
    class_cells,
    error_matrix,
    share_bars,
    table,
)

_MEASURES = ["Class", "User’s accuracy", "Producer’s accuracy", "F1"]
_MEANINGS = (
    "User’s accuracy is how much of what is mapped as the class truly is that class. Producer’s "
    f"accuracy is how much of the class the map finds. A dash ({UNDEFINED}) is undefined."
)
_OLOFSSON = (
    "Olofsson, P., Foody, G. M., Herold, M., Stehman, S. V., Woodcock, C. E. and Wulder, M. A. "
    "(2014). Good practices for estimating area and assessing accuracy of land change. Remote "
    "Sensing of Environment 148, 42–57."
)
_STEHMAN = (
    "Stehman, S. V. (2014). Estimating area and map accuracy for stratified random sampling when "
    "the strata are different from the map classes. International Journal of Remote Sensing 35, "
    "4923–4939."
)
_DRAWS = {
    "area": "As pixels differ in ground area, they were drawn with probability proportional to it.",
    "pixel": "Pixels were drawn with equal probability and, as they differ in ground area, "
    "weighted by it.",
}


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
        Section("Methods", [paragraph(text) for text in _methods(result)]),
    ]
    title = "Map accuracy and area" if result.strata else "Agreement with reference data"
    return Page(
        title, f"{quoted(result.map_name)} against {quoted(result.reference_name)}", sections
    )


def _summary(result: Assessment) -> list[Block]:
    overall, total = result.estimates.overall, result.mapped_ha.sum()
    if result.strata:
        span = _span(float(overall.low), float(overall.high))
        note = "no interval" if result.overall_ci is None else f"95% interval {span}"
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
        Headline(area_text(total, total), "Hectares", counted(len(result.legend), "class")),
    ]
    return [headlines(figures), *_findings(result), *map(warning, result.cautions())]


def _findings(result: Assessment) -> list[Block]:
    area, total = result.area_ha, result.mapped_ha.sum()
    if np.isnan(area.ci).any():
        return []
    gaps = np.abs(result.mapped_ha - area.value)
    beyond = np.maximum(area.low - result.mapped_ha, result.mapped_ha - area.high)
    clear = np.flatnonzero(beyond > 1e-9 * total)
    if not len(clear):
        return [
            paragraph("The sample shows no class to be clearly over- or under-mapped.", "Areas.")
        ]
    worst = clear[gaps[clear].argmax()]
    text = (
        f"For {counted(len(clear), 'class')}, the mapped area lies outside the 95% interval of the "
        f"estimate. {'Of these, the furthest off' if len(clear) > 1 else 'That'} is "
        f"{quoted(result.legend.names[worst])}: "
        f"{area_text(result.mapped_ha[worst], total)} ha are mapped, against an estimated "
        f"{area_text(area.value[worst], total)} ha ({area_text(area.low[worst], total)} to "
        f"{area_text(area.high[worst], total)}). Quote the estimates, not the mapped areas."
    )
    return [paragraph(text, "Areas.")]


def labelled_classes(result: Assessment) -> list[Cell]:
    notes = np.where(result.confusion.support == 0, "not in the reference", "")
    notes = np.where(result.mapped_ha == 0, "not on the map", notes)
    cells = zip(class_cells(result.legend), notes.tolist(), strict=True)
    return [cell._replace(note=note) for cell, note in cells]


def _areas(result: Assessment) -> list[Block]:
    area, total = result.area_ha, result.mapped_ha.sum()
    parts = result.mapped_ha, area.value, area.low, area.high, area.ci
    columns = ([area_text(value, total) for value in part] for part in parts)
    rows = zip(labelled_classes(result), *columns, map(percent, area.value / total), strict=True)
    titles = "Mapped", "Estimated", "95% low", "95% high", "± 1.96 SE"
    header = ["Class", *(f"{title} (ha)" for title in titles), "Estimated share"]
    caption = (
        "Quote the interval from low to high. ± 1.96 standard errors (SE) is the usual figure in "
        "papers, but is too narrow for a rare class."
    )
    blocks = [table("Area by class", header, rows, caption=caption)]
    if np.isnan(area.value).any():
        return blocks
    caption = (
        "The mapped area counts pixels, and so carries the map’s errors. The estimate corrects for "
        "them; its whisker is the 95% interval, where there is one."
    )
    return [
        area_chart(result.legend.names, result.mapped_ha, area.value, area.low, area.high, caption),
        *blocks,
    ]


def _mapped(result: Assessment) -> Block:
    total = result.mapped_ha.sum()
    column = bars(result.mapped_ha, [area_text(value, total) for value in result.mapped_ha])
    rows = zip(labelled_classes(result), column, strict=True)
    caption = "These count pixels, and so carry the map’s errors."
    return table("Mapped area by class", ["Class", "Hectares"], rows, caption=caption)


def _weighted(result: Assessment) -> list[Block]:
    figures = result.estimates
    header, columns = _MEASURES[:1], []
    measures = figures.users, figures.producers, figures.f1
    for title, figure in zip(_MEASURES[1:], measures, strict=True):
        header += [title, "95% interval"]
        spans = map(_span, figure.low, figure.high)
        unbroken = (span.replace(" ", "\N{NO-BREAK SPACE}") for span in spans)
        columns += [map(percent, figure.value), unbroken]
    rows = zip(labelled_classes(result), *columns, strict=True)
    decimals = 1 if len(result.legend) > DENSE_COLUMNS else 2
    title = "Error matrix in percent of the area"
    return [
        table("Accuracy by class, weighted by area", header, rows, caption=_MEANINGS, kind="spans"),
        matrix_block(result, title, figures.matrix, lambda share: number(100 * share, decimals)),
    ]


def _span(low: float, high: float) -> str:
    return UNDEFINED if np.isnan(low) else f"{points(low)} to {percent(high)}"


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
    rows = zip(labelled_classes(result), *columns, strict=True)
    return [
        paragraph(text),
        matrix_block(result, f"Error matrix in {result.unit}s", counts, "{:,}".format),
        table("Agreement by class, unweighted", _MEASURES, rows, caption=_MEANINGS),
        *([_strata(result.strata)] if result.strata and result.design == "stratified" else []),
    ]


def _strata(strata: Strata) -> Block:
    total = strata.hectares.sum()
    rows = [
        (name, f"{pixels:,}", area_text(area, total), percent(area / total, 2), f"{size:,}")
        for name, pixels, area, size in zip(
            strata.names, strata.pixels, strata.hectares, strata.sizes, strict=True
        )
    ]
    return table("Strata", ["Stratum", "Pixels", "Hectares", "Share", "Labelled points"], rows)


def matrix_block(
    result: Assessment, title: str, cells: Array, text: Callable[[float], str]
) -> Block:
    classes = class_cells(result.legend)
    return error_matrix(
        title,
        Header("Map class", classes),
        Header("Reference class", classes),
        [[text(value) if value else "" for value in row] for row in cells.tolist()],
        ratio(cells, cells.sum(axis=1, keepdims=True)),
        caption="Rows are the map and columns the reference. Blue cells are right and red ones "
        "wrong; the darker, the larger their share of the row. Empty cells are zero.",
        totals=Totals.of(cells, text),
    )


def area_text(value: float, total: float) -> str:
    """An area, with the decimals that suit a map of `total` hectares."""
    return number(value, decimals_for(total / 100))


def _methods(result: Assessment) -> list[str]:
    """How the map was assessed, in words that can go into a paper, and the work cited."""
    software = f"The analysis used Landlearn {versions()['landlearn']} for QGIS."
    if result.strata is None:
        size = counted(int(result.confusion.counts.sum()), f"reference {result.unit}")
        return [
            f"The map was compared with {size}, and agreed with "
            f"{percent(result.confusion.accuracy)} of them. As they were not treated as a "
            "probability sample, the figures are unweighted, describe only those places and have "
            f"no confidence intervals. {software}"
        ]
    sentences = [
        _sample(result, result.strata),
        _DRAWS.get(result.drawn_by, ""),
        _losses(result),
        _estimators(result),
        "Areas are ground areas on the ellipsoid, from a count of all pixels."
        if result.has_crs
        else "Areas come from a count of all pixels, with map units taken as metres.",
        _outcome(result),
        software,
    ]
    return [" ".join(filter(None, sentences)), _STEHMAN if result.strata_name else _OLOFSSON]


def _sample(result: Assessment, strata: Strata) -> str:
    total, size = result.mapped_ha.sum(), counted(int(strata.sizes.sum()), "labelled point")
    start = f"The map ({area_text(total, total)} ha) was assessed with a"
    if result.design == "simple_random":
        return f"{start} simple random sample of {size}."
    source = quoted(result.strata_name) if result.strata_name else "the map"
    low, high = strata.sizes.min(), strata.sizes.max()
    each = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    return (
        f"{start} stratified random sample of {size}. The strata were the "
        f"{counted(len(strata.names), 'class')} of {source}, with {each} points each."
    )


def _losses(result: Assessment) -> str:
    lost = result.losses
    reasons = {
        "without a reference label": lost.unlabelled + lost.removed,
        "outside the mapped area": lost.off_map,
    }
    parts = [f"{counted(count, 'further point')} {why}" for why, count in reasons.items() if count]
    if lost.unstratified:
        parts.append(f"the {percent(lost.unstratified, 2)} of the map outside the strata")
    return f"The analysis excluded {' and '.join(parts)}." if parts else ""


def _estimators(result: Assessment) -> str:
    if result.strata_name:
        how = (
            "the estimators of Stehman (2014) for strata that differ from the map classes, "
            "including the finite-population correction"
        )
    elif result.design == "stratified":
        how = "the stratified estimators of Olofsson et al. (2014)"
    else:
        how = "sample proportions, without post-stratification (Olofsson et al. 2014)"
    return (
        "The error matrix in proportions of area, overall, user’s and producer’s accuracies and "
        f"class areas were estimated with {how}. The 95% intervals are quantiles of draws of each "
        "stratum’s class shares from a Dirichlet distribution, with Jeffreys’ prior shared among "
        "the strata."
    )


def _outcome(result: Assessment) -> str:
    accuracy, ci = result.overall_accuracy, result.overall_ci
    if accuracy is None:
        return "Overall accuracy and areas could not be estimated, as a stratum had no point."
    if ci is None:
        return (
            f"Overall accuracy was {percent(accuracy)}, with no interval, as a stratum had only "
            "one point."
        )
    overall = result.estimates.overall
    return (
        f"Overall accuracy was {percent(accuracy)} ± {points(ci)} percentage points (1.96 standard "
        f"errors), with a 95% interval of {_span(float(overall.low), float(overall.high))}."
    )
