"""The report of rasters reduced to components."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..models.predictors.kernels import KernelMap
from ..runtime.arrays import Array
from ..runtime.text import counted
from .blocks import Cell, Headline, bars, headlines, paragraph, table, warning
from .confusion import share_bars
from .formats import number, percent
from .lines import Axis, Mark, line_figure
from .matrix import Side, matrix
from .page import Block, Page, Section
from .variance import TITLES, VARIANCES, kept_variance, shown_axes, variance_blocks

if TYPE_CHECKING:
    from ..mapping.components import Components

_PURPOSES = {
    "pca": "PCA turns the bands into uncorrelated components, in falling order of variance.",
    "kpca": "Kernel PCA finds components that can follow curved patterns among the bands.",
    "lda": "LDA finds the combinations of bands that best separate the labelled classes.",
}
_MATRIX_BANDS, _MATRIX_COMPONENTS = 30, 12
_CURVES, _COLUMNS = 3, 6


def page(result: Components) -> Page:
    """What was kept, what the components are made of, and what is lost."""
    kind = result.projection.kind
    pixels = counted(result.rows, "labelled pixel" if kind == "lda" else "pixel")
    sections = [
        Section("Summary", list(_summary(result))),
        Section("Explained variance", list(variance_blocks(result.projection))),
        Section("Loadings", list(_loadings(result))),
    ]
    if result.errors is not None:
        sections.append(Section("Reconstruction error", list(_lost(result, result.errors))))
    subtitle = f"{counted(len(result.features), 'band')}, fitted on {pixels}"
    return Page(f"Components: {TITLES[kind]}", subtitle, sections)


def _summary(result: Components) -> Iterator[Block]:
    projection, bands = result.projection, counted(len(result.features), "band")
    kind, kept, rmse = projection.kind, len(projection.names), result.reconstruction_rmse
    figures = [
        Headline(percent(result.explained_variance), "Explained", f"of the {VARIANCES[kind]}"),
        Headline(f"{kept:,}", "Components", f"from {bands}"),
    ]
    if rmse is not None:
        figures.append(Headline(_rmse(result), "Reconstruction error", "RMSE, in the bands’ units"))
    yield headlines(figures)
    yield paragraph(f"{_PURPOSES[kind]} {kept_variance(projection, bands)}", "What was kept?")
    text = "Each band was first standardised, so that all count the same whatever their units."
    if isinstance(stage := projection.stage, KernelMap):
        text += (
            f" The RBF kernel has a gamma of {number(stage.gamma)}, and compares each pixel with "
            f"{len(stage.vectors):,} random ones."
        )
    text += " The style shows " + (
        "the first three components as red, green and blue." if kept > 2 else "the first component."
    )
    yield paragraph(text, "How?")
    if (share := result.coverage.unmapped_share) > 0:
        missed = counted(result.coverage.wanted - result.coverage.mapped, "pixel")
        yield warning(f"A missing band leaves {missed} ({percent(share)}) without components.")
    text = "These components belong to this image: another gets other axes. "
    if kind == "lda":
        text += "They have also seen the labels, which flatters any accuracy measured on those. "
    text += "To train a model that carries over, set REDUCTION in “Train classifier” instead."
    yield paragraph(text, "Before you train on them.")


def _loadings(result: Components) -> Iterator[Block]:
    weights = result.loadings
    if weights is None:
        yield paragraph("A kernel gives the bands no weights, so correlations take their place.")
    else:
        caption = "A component is the sum of the standardised bands times these weights."
        if result.projection.kind == "lda":
            caption += " Where bands are much alike, the correlations are easier to read."
        yield from _by_band(result, "Weight", weights, caption)
    if result.projection.kind != "pca":
        caption = "How closely a component follows a band, from −1 to 1."
        yield from _by_band(result, "Correlation", result.correlations, caption)


def _by_band(result: Components, measure: str, values: Array, caption: str) -> Iterator[Block]:
    """A matrix or, for more bands than fit one, curves along the bands and a folded table."""
    features, is_small = result.features, len(result.features) <= _MATRIX_BANDS
    names = result.projection.names[: _MATRIX_COMPONENTS if is_small else _COLUMNS]
    caption += " The sign of a whole component is arbitrary."
    if len(names) < len(values):
        caption += f" These are the first {len(names)} of {len(values):,} components."
    title, values = f"{measure} of each band", values[: len(names)]
    texts = [[number(value, 2 if is_small else 3) for value in band] for band in values.T]
    if is_small:
        rows, columns = Side("Band", [*map(Cell, features)]), Side("Component", [*map(Cell, names)])
        shades = values.T / max(np.abs(np.nan_to_num(values)).max(), 1)
        yield matrix(title, rows, columns, texts, shades, caption=caption)
        return
    for name, curve in zip(names[:_CURVES], np.nan_to_num(values), strict=False):
        strongest = int(np.abs(curve).argmax())
        yield line_figure(
            f"{measure}s along the bands: {name}",
            Axis(f"Band, from {features[0]} to {features[-1]}", np.arange(1, len(features) + 1)),
            Axis(measure, curve),
            mark=Mark(strongest, features[strongest]),
        )
    lines = [[name, *line] for name, line in zip(features, texts, strict=True)]
    yield table(title, ["Band", *names], lines, caption=caption, fold=True)


def _lost(result: Components, errors: Array) -> Iterator[Block]:
    projection = result.projection
    kept, shown = len(projection.names), shown_axes(projection)
    left = np.sqrt((1 - projection.shares.cumsum()).clip(0, 1))
    yield paragraph(
        f"Rebuilt from {counted(kept, 'component')}, the bands differ from their true values by "
        f"an RMSE of {_rmse(result)}. That figure means little if their units differ; against "
        f"each band’s standard deviation, the error is {percent(left[kept - 1])}."
    )
    if shown > 2:
        yield line_figure(
            "Error against the number of components",
            Axis("Number of components", np.arange(1, shown + 1)),
            Axis("RMSE over standard deviation", left[:shown], is_share=True),
            mark=Mark(kept - 1, f"kept: {kept:,}"),
        )
    if _is_exact(result):
        return
    relative = errors / result.scaling.scale
    order = np.argsort(-relative, kind="stable")
    yield table(
        "Error by band, the worst first",
        ["Band", "RMSE over standard deviation", "RMSE in its own units"],
        zip(
            (result.features[at] for at in order),
            share_bars(relative[order]),
            bars(errors[order], [*map(number, errors[order])]),
            strict=True,
        ),
        caption="A band that is rebuilt badly holds something that the others lack, or noise.",
        fold=True,
        ranked=True,
    )


def _is_exact(result: Components) -> bool:
    """Whether all that is lost is rounding."""
    return result.explained_variance > 1 - 1e-10


def _rmse(result: Components) -> str:
    return number(0 if _is_exact(result) else result.reconstruction_rmse or 0)
