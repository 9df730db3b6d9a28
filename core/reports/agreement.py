"""The report of a map's agreement with another map."""

import numpy as np

from ..assessment.agreement import Agreement
from ..runtime.text import counted
from ..runtime.versions import versions
from .assessment import area_text, labelled_classes, matrix_block
from .formats import UNDEFINED, percent, quoted
from .page import Block, Headline, Page, Section, headlines, paragraph, warning
from .tables import column_table, share_bars


def page(result: Agreement) -> Page:
    """Agreement in all and by class, and the matrix in hectares."""
    total = result.hectares.sum()
    title = "Error matrix in hectares"
    matrix = matrix_block(result, title, result.hectares, lambda area: area_text(area, total))
    sections = [
        Section("Summary", _summary(result)),
        Section("Agreement by class", [_classes(result), matrix]),
        Section("Methods", [paragraph(_methods(result))]),
    ]
    subtitle = f"{quoted(result.map_name)} against {quoted(result.reference_name)}"
    return Page("Agreement with a reference map", subtitle, sections)


def _summary(result: Agreement) -> list[Block]:
    total, names = result.hectares.sum(), result.legend.names
    wrong = np.where(np.eye(len(names), dtype=bool), 0, result.hectares)
    pixels = counted(int(result.confusion.counts.sum()), "pixel")
    figures = [
        Headline(percent(1 - wrong.sum() / total), "Agreement, by area", "not map accuracy"),
        Headline(area_text(total, total), "Hectares compared", pixels),
        Headline(area_text(wrong.sum(), total), "Hectares that disagree"),
    ]
    mapped, true = divmod(int(wrong.argmax()), len(names))
    largest = (
        f"{area_text(wrong.max(), total)} ha are {quoted(names[mapped])} on the map and "
        f"{quoted(names[true])} in the reference."
    )
    findings = [paragraph(largest, "Largest disagreement.")] if wrong.any() else []
    return [headlines(figures), *findings, *map(warning, result.cautions())]


def _classes(result: Agreement) -> Block:
    total, figures = result.hectares.sum(), result.estimates
    return column_table(
        "Area and agreement by class",
        {
            "Class": labelled_classes(result),
            "Map (ha)": [area_text(area, total) for area in result.mapped_ha],
            "Reference (ha)": [area_text(area, total) for area in result.area_ha.value],
            "User’s": share_bars(figures.users.value),
            "Producer’s": share_bars(figures.producers.value),
            "F1": share_bars(figures.f1.value),
        },
        caption="User’s agreement is how much of the map’s class the reference confirms. "
        "Producer’s is how much of the reference’s class the map has. "
        f"A dash ({UNDEFINED}) is undefined.",
    )


def _methods(result: Agreement) -> str:
    total = result.hectares.sum()
    areas = "on the ellipsoid" if result.has_crs else "with map units taken as metres"
    return (
        f"The map was compared with {quoted(result.reference_name)} at every pixel where both have "
        f"a class ({area_text(total, total)} ha), on the finer of their grids. Pixels were "
        f"weighted by their ground areas, {areas}. The maps agreed on "
        f"{percent(result.hectares.trace() / total)} of that area. This is a census, with no "
        "sampling error, but it carries the errors of the reference. The analysis used Landlearn "
        f"{versions()['landlearn']} for QGIS."
    )
