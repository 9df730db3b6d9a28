"""The report of a map: its picture beside the imagery, its areas, and where it is uncertain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ..rasters.writer import VIRIDIS
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError
from ..runtime.text import counted
from .drawing import tick_labels
from .formats import UNDEFINED, decimals_for, number, percent, quoted
from .page import Block, Headline, Page, Section, headlines, paragraph
from .pictures import Placement, class_picture, colour_picture, pictures
from .tables import Cell, bars, class_cells, column_table

if TYPE_CHECKING:
    from ..mapping.overview import Overview
    from ..mapping.predict import Prediction

_CLOSE_MARGIN = 0.2
_MARGIN_EDGES = 0.1, _CLOSE_MARGIN, 0.4, 0.6
_DARK_TO_LIGHT = "#7f0000", "#d7301f", "#fc8d59", "#fdd49e", "#fff7ec"
_SMOOTHED = (
    "Neighbours that look alike shared their probabilities. Cross-validation describes the "
    "classifier before smoothing, as do test and out-of-bag figures. The pictures and areas of the "
    "map are those after smoothing."
)
_TRUE_AREAS = (
    "These areas are pixel counts, so they carry the map’s errors: a class that is mapped too "
    "often comes out too large. For true areas with confidence intervals, run “Design sample” on "
    "the map, label its points, then run “Assess accuracy”."
)


def page(prediction: Prediction) -> Page:
    """What was mapped, and how surely."""
    overview = _overview(prediction)
    summary = [headlines(list(_headlines(prediction, overview))), *_smoothing_note(overview)]
    text = (
        "This page shows what the model predicts, not how often it is right. That needs an "
        "independent probability sample of the map."
    )
    summary.append(paragraph(text, "Before you quote it."))
    subtitle = f"{overview.grid.width:,} × {overview.grid.height:,} pixels"
    if overview.values is None:
        subtitle = f"{counted(len(overview.legend), 'class')} on {subtitle}"
    return Page("Predicted map", subtitle, [Section("Summary", summary), *_sections(overview)])


def with_map(report: Page, prediction: Prediction) -> Page:
    """The report of a model, with the map that it made after the summary."""
    overview, (summary, *others) = _overview(prediction), report.sections
    figures, *findings = summary.blocks
    summary = summary._replace(blocks=[figures, *_smoothing_note(overview), *findings])
    return report._replace(sections=[summary, *_sections(overview), *others])


def map_block(overview: Overview, title: str = "Map") -> Block:
    """The imagery and the map beside it, with its legend, for any report."""
    if not (placement := _placement(overview)):
        return paragraph(
            "No picture: too little of the raster was mapped to show at this scale. Map a smaller "
            "extent to see it."
        )
    if overview.values is None:
        classes, legend = overview.classes, class_cells(overview.legend)
    else:
        classes, legend = _graded(overview.values, VIRIDIS)
    mapped = _mapped(overview)
    kind, bands = overview.imagery_kind, [*map(quoted, overview.imagery_bands)]
    caption = "The imagery shows {}, {} and {} as red, green and blue.".format(*bands)
    if kind == "grey":
        caption = f"The imagery shows {bands[0]}."
    elif kind == "principal components":
        caption = "The imagery shows the features’ first three components as red, green and blue."
    if overview.step > 1:
        caption += f" One row and column in {overview.step:,} is drawn, so thin lines may break up."
    if not all(edge.any() for edge in (mapped[0], mapped[-1], mapped[:, 0], mapped[:, -1])):
        caption += " Blank borders are left out."
    if placement.is_widened:
        caption += " The raster is too narrow to see at its true shape, and is drawn wider."
    if not placement.place(mapped, False).all():
        caption += " Hatched parts were not mapped."
    items = [
        colour_picture(f"Imagery ({kind})", placement, overview.imagery),
        class_picture(title, placement, classes, legend),
    ]
    return pictures(placement, items, legend, caption)


def _overview(prediction: Prediction) -> Overview:
    if prediction.overview is None:
        raise LandlearnError(
            "The prediction holds no picture to report. Call `predict()` with `overview=True`."
        )
    return prediction.overview


def _mapped(overview: Overview) -> Array:
    return overview.classes >= 0 if overview.values is None else np.isfinite(overview.values)


def _placement(overview: Overview) -> Placement | None:
    mapped = _mapped(overview)
    return Placement.of(overview.grid, overview.step, mapped) if mapped.any() else None


def _smoothing_note(overview: Overview) -> list[Block]:
    return [paragraph(_SMOOTHED, "The map was smoothed.")] * overview.is_smoothed


def _headlines(prediction: Prediction, overview: Overview) -> Iterator[Headline]:
    if overview.hectares is None:
        yield Headline(f"{prediction.mapped:,}", "Mapped pixels")
    else:
        total = overview.hectares.sum()
        area = f"{number(total, decimals_for(total))} ha"
        yield Headline(area, "Mapped area", counted(prediction.mapped, "pixel"))
    blank = counted(prediction.wanted - prediction.mapped, "pixel")
    yield Headline(percent(prediction.unmapped_share), "Left blank", f"{blank} with missing values")
    if overview.margin is not None and (mapped := _mapped(overview)).any():
        share = percent(_is_close(overview.margin[mapped]).mean())
        yield Headline(share, "Uncertain", f"of the pixels have a margin under {_CLOSE_MARGIN}")


def _sections(overview: Overview) -> Iterator[Section]:
    is_classifier = overview.values is None
    yield Section("Map", [map_block(overview, "Classes" if is_classifier else "Predicted value")])
    if is_classifier:
        yield Section("Mapped area", [paragraph(_TRUE_AREAS), _areas(overview)])
    if placement := _placement(overview):
        yield Section("Uncertainty", list(_uncertainty(overview, placement)))


def _areas(overview: Overview) -> Block:
    sizes = overview.pixels if overview.hectares is None else overview.hectares
    shares = sizes / (sizes.sum() or 1)
    columns: dict[str, Iterable[Cell | str]] = {
        "Class": class_cells(overview.legend),
        "Map code": map(str, overview.legend.codes),
        "Pixels": (f"{count:,}" for count in overview.pixels),
    }
    caption = "The raster has no CRS that places it on the Earth, so its area is unknown."
    if overview.hectares is not None:
        decimals = decimals_for(sizes.sum() / 100)
        columns["Hectares"] = (number(area, decimals) for area in sizes)
        caption = "Every mapped pixel is counted, with its area on the ellipsoid."
    columns["Share"] = bars(shares, [*map(percent, shares)])
    title = "Mapped area by class (pixel counts)"
    return column_table(title, columns, caption=caption, fold=True, kind="areas")


def _is_close(margins: Array) -> Array:
    return _levels(margins, _MARGIN_EDGES) <= _MARGIN_EDGES.index(_CLOSE_MARGIN)


def _uncertainty(overview: Overview, placement: Placement) -> Iterator[Block]:
    if overview.margin is not None:
        title, levels = "Margin", _levels(overview.margin, _MARGIN_EDGES)
        legend = _ranges([*map(str, (0, *_MARGIN_EDGES, 1))], _DARK_TO_LIGHT)
        text = (
            "The margin is the probability of the best class minus that of the second. More "
            "training samples help most where it is small. A large margin is no proof: a model "
            "can be sure and wrong, above all on a cover that it was never shown."
        )
    elif overview.spread is not None:
        title, (levels, legend) = "Spread", _graded(overview.spread, _DARK_TO_LIGHT[::-1])
        text = (
            "The spread tells how much the model’s members, such as a forest’s trees, disagree, in "
            "the units of the target. It is not a prediction interval."
        )
    else:
        yield paragraph("This regressor gives no measure of its uncertainty. A forest does.")
        return
    yield paragraph(text)
    picture = class_picture(title, placement, levels, legend)
    yield pictures(placement, [picture], legend, "The darker, the less certain.")
    if overview.margin is not None:
        yield _close_by_class(overview, overview.margin)


def _close_by_class(overview: Overview, margins: Array) -> Block:
    mapped, count = _mapped(overview), len(overview.legend)
    classes = overview.classes[mapped]
    close = np.bincount(classes, _is_close(margins[mapped]), count)
    shares = ratio(close, np.bincount(classes, minlength=count))
    caption = f"The share of each class’s pixels with a margin under {_CLOSE_MARGIN}."
    if overview.step > 1:
        caption += f" It is estimated from the {counted(len(classes), 'pixel')} of the picture."
    if np.isnan(shares).any():
        caption += f" A dash ({UNDEFINED}) marks a class with no pixel in the picture."
    columns = {
        "Class": class_cells(overview.legend),
        "Uncertain": bars(shares, [*map(percent, shares)], full=1),
    }
    return column_table("Uncertain pixels by class", columns, caption=caption, fold=True)


def _levels(values: Array, edges: Iterable[float]) -> Array:
    """The index of the range that holds each value, and -1 for NaN."""
    # In float32, 0.6 - 0.4 and 0.5 - 0.3 fall on either side of 0.2.
    nudged = np.array([*edges]) - 1e-6 * np.abs([*edges])
    return np.where(np.isfinite(values), np.digitize(values, nudged), -1)


def _ranges(edges: list[str], colours: Iterable[str]) -> list[Cell]:
    texts = (f"{low} to {high}" for low, high in pairwise(edges))
    return [Cell(text, colour) for text, colour in zip(texts, colours, strict=True)]


def _graded(values: Array, ramp: tuple[str, ...]) -> tuple[Array, list[Cell]]:
    """Values as places in a legend of round ranges. The outer ones take in the extremes."""
    from matplotlib.colors import LinearSegmentedColormap, to_hex
    from matplotlib.ticker import MaxNLocator

    known = values[np.isfinite(values)].astype(float)
    if not known.size or not np.ptp(known):
        return _levels(values, ()), [Cell(number(known[0]) if known.size else UNDEFINED, ramp[0])]
    low, high = np.percentile(known, (1, 99))
    ticks = np.asarray(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(low, high))
    if low == high:
        ticks = np.linspace(known.min(), known.max(), 6)
    inner = ticks[(ticks > known.min()) & (ticks < known.max())]
    edges = np.r_[known.min(), inner, known.max()]
    colours = LinearSegmentedColormap.from_list("", ramp)(np.linspace(0, 1, len(inner) + 1))
    return _levels(values, inner), _ranges(tick_labels(edges), map(to_hex, colours))
