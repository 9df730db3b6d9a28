"""The report of the mapped area of each class, in all and by zone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.arrays import Array, ratio
from ..runtime.text import counted
from .formats import UNDEFINED, decimals_for, number, percent, quoted
from .page import Block, Headline, Page, Section, headlines, paragraph, warning
from .tables import Cell, Header, class_cells, column_table, matrix, share_bars

if TYPE_CHECKING:
    from ..maps.areas import ClassAreas

_MOST_ZONES, _MOST_MATRIX_ZONES, _MOST_MATRIX_CLASSES = 200, 40, 12


def page(result: ClassAreas) -> Page:
    """Hectares and shares by class, and how much of each zone they account for."""
    totals = np.bincount(result.class_index, result.hectares)
    sections = [
        Section("Summary", list(_summary(result))),
        Section("Classes", [_classes(result, totals)]),
        Section("Zones", [_zones(result), _composition(result, totals)] if result.layer else []),
    ]
    subtitle = quoted(result.name)
    if result.layer:
        subtitle += f" in {counted(len(result.zones), 'zone')} of {quoted(result.layer)}"
    return Page("Mapped areas", subtitle, sections)


def _hectares(values: Array) -> list[str]:
    """With the decimals that the smallest needs, within reason."""
    positive = values[values > 0]
    decimals = min(decimals_for(positive.min()), 2) if len(positive) else 0
    return [
        number(value) if 0 < value < 0.01 else number(value, decimals) for value in values.tolist()
    ]


def _summary(result: ClassAreas) -> Iterator[Block]:
    parts = {"Mapped": result.mapped_ha, "Unmapped": result.unmapped_ha}
    if result.layer:
        parts["Off the map"] = result.outside_ha
    sums = np.array([np.nansum(part) for part in parts.values()])
    whole = "the zones" if result.layer else "the raster"
    yield headlines(
        [
            Headline(f"{_hectares(area[None])[0]} ha", label, f"{percent(share)} of {whole}")
            for label, area, share in zip(parts, sums, sums / (sums.sum() or 1), strict=True)
        ]
    )
    yield warning(
        "Every error of the map is in them, so a class may be much larger or smaller on the "
        "ground, a rare one most of all. Only a probability sample gives defensible areas, with "
        "confidence intervals: draw one with Design sample, label it, and run Assess accuracy.",
        "Mapped hectares are pixel counts.",
    )
    text = "Each pixel counts with its true area on the ellipsoid, whatever the projection."
    if result.layer:
        text += " A zone has the pixels whose centres it covers."
    if result.overlap:
        text += " Zones overlap, so the sums on this page count some ground more than once."
    yield paragraph(text, "How?")


def _classes(result: ClassAreas, totals: Array) -> Block:
    pixels = np.bincount(result.class_index, result.pixels)
    return column_table(
        "Area of each class" + ", summed over the zones" * bool(result.layer),
        {
            "Class": class_cells(result.legend),
            "Share": share_bars(ratio(totals, totals.sum())),
            "Hectares": _hectares(totals),
            "Pixels": [number(count, 0) for count in pixels],
            "Code": [*map(str, result.legend.codes)],
        },
        caption="Shares are of the mapped area.",
        fold=True,
    )


def _largest(areas: Array, most: int) -> Array:
    return np.sort(np.argsort(-areas, kind="stable")[:most])


def _shares(result: ClassAreas, zones: Array) -> Array:
    """The share (zones, classes) of each whole zone, for rising `zones`."""
    areas, kept = np.zeros((len(zones), len(result.legend))), np.isin(result.zone_index, zones)
    rows = zones.searchsorted(result.zone_index[kept])
    areas[rows, result.class_index[kept]] = result.hectares[kept]
    return ratio(areas, result.zone_ha[zones, None])


def _zones(result: ClassAreas) -> Block:
    zones, cells = _largest(result.zone_ha, _MOST_ZONES), class_cells(result.legend)
    caption = "Unmapped is on the map’s nodata."
    if len(zones) < len(result.zones):
        caption += f" These are the {len(zones)} largest zones; the output table has them all."
    return column_table(
        "How much of each zone is mapped",
        {
            "Zone": [*map(Cell, result.zone_names[zones])],
            "Mapped": share_bars(ratio(result.mapped_ha, result.zone_ha)[zones]),
            "Area (ha)": _hectares(result.zone_ha[zones]),
            "Unmapped (ha)": _hectares(result.unmapped_ha[zones]),
            "Off the map (ha)": _hectares(result.outside_ha[zones]),
            "Largest class": [
                cells[own.argmax()] if own.max() > 0 else UNDEFINED
                for own in _shares(result, zones)
            ],
        },
        caption=caption,
        fold=True,
    )


def _composition(result: ClassAreas, totals: Array) -> Block:
    zones = _largest(result.mapped_ha, _MOST_MATRIX_ZONES)
    classes = _largest(totals, _MOST_MATRIX_CLASSES)
    every, cells = _shares(result, zones), class_cells(result.legend)
    columns = [(cells[at], every[:, at]) for at in classes]
    if len(classes) < len(cells):
        columns.append((Cell("Other classes"), np.delete(every, classes, axis=1).sum(axis=1)))
    if (rest := ratio(result.unmapped_ha + result.outside_ha, result.zone_ha)[zones]).any():
        columns.append((Cell("No class"), rest))
    shares = np.column_stack([share for _, share in columns])
    caption = "Shares are of the whole zone, with what is unmapped or off the map as no class."
    if len(zones) < len(result.zones):
        caption += f" These are the {len(zones)} zones with the most mapped area."
    return matrix(
        "Share of each class in each zone",
        Header("Zone", [*map(Cell, result.zone_names[zones])]),
        Header("Class", [cell for cell, _ in columns]),
        [[*map(percent, own)] for own in shares.tolist()],
        shares,
        caption=caption,
    )
