"""The report of rasters reduced to components, and the explained variance of any projection."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..models.predictors.kernels import KernelMap
from ..runtime.arrays import Array
from ..runtime.text import counted
from .charts import Series, line_chart
from .formats import number, percent
from .page import Block, Headline, Page, Section, headlines, paragraph, warning
from .tables import Cell, Header, bars, matrix, share_bars, table

if TYPE_CHECKING:
    from ..mapping.components import Components
    from ..models.reduction import Projection

TITLES = {"pca": "PCA", "kpca": "Kernel PCA", "lda": "LDA"}
_VARIANCES = {
    "pca": "variance",
    "kpca": "variance in the kernel’s space",
    "lda": "variance between classes",
}
_CAPTIONS = {
    "pca": "A component with little variance can still be the one that tells two classes apart.",
    "kpca": (
        "These shares depend on the kernel’s gamma, and cannot be compared with those of plain PCA."
    ),
    "lda": "LDA has at most one component fewer than there are classes.",
}
_PURPOSES = {
    "pca": "PCA turns the bands into uncorrelated components, in falling order of variance.",
    "kpca": "Kernel PCA finds components that can follow curved patterns among the bands.",
    "lda": "LDA finds the combinations of bands that best separate the labelled classes.",
}
_MATRIX_BANDS, _MATRIX_COMPONENTS = 30, 12
_CURVES, _COLUMNS = 3, 6
_LEAST_POINTS = 20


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
        sections.append(
            Section("Reconstruction error", list(_reconstruction(result, result.errors)))
        )
    subtitle = f"{counted(len(result.features), 'band')}, fitted on {pixels}"
    return Page(f"Components: {TITLES[kind]}", subtitle, sections)


def _summary(result: Components) -> Iterator[Block]:
    projection, bands = result.projection, counted(len(result.features), "band")
    kind, kept, rmse = projection.kind, len(projection.names), result.reconstruction_rmse
    figures = [
        Headline(percent(result.explained_variance), "Explained", f"of the {_VARIANCES[kind]}"),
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
    text += "To train a model that carries over, choose a reduction when you train it instead."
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
        rows, columns = (
            Header("Band", [*map(Cell, features)]),
            Header("Component", [*map(Cell, names)]),
        )
        shades = values.T / max(np.abs(np.nan_to_num(values)).max(), 1)
        yield matrix(title, rows, columns, texts, shades, caption=caption)
        return
    for name, curve in zip(names[:_CURVES], np.nan_to_num(values), strict=False):
        strongest = int(np.abs(curve).argmax())
        yield line_chart(
            f"{measure}s along the bands: {name}",
            Series(f"Band, from {features[0]} to {features[-1]}", np.arange(1, len(features) + 1)),
            Series(measure, curve),
            annotation=(strongest, features[strongest]),
        )
    lines = [[name, *line] for name, line in zip(features, texts, strict=True)]
    yield table(title, ["Band", *names], lines, caption=caption, fold=True)


def _reconstruction(result: Components, errors: Array) -> Iterator[Block]:
    projection = result.projection
    kept = len(projection.names)
    relative_rmse = np.sqrt((1 - projection.shares.cumsum()).clip(0, 1))
    yield paragraph(
        f"Rebuilt from {counted(kept, 'component')}, the bands differ from their true values by "
        f"an RMSE of {_rmse(result)}. That figure means little if their units differ; against "
        f"each band’s standard deviation, the error is {percent(relative_rmse[kept - 1])}."
    )
    errors_by_count = Series("RMSE over standard deviation", relative_rmse, is_share=True)
    yield from _curve("Error against the number of components", projection, errors_by_count)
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


def kept_variance(projection: Projection, inputs: str) -> str:
    """A sentence on what became of the `inputs`, such as "6 bands"."""
    kept, shares = len(projection.names), projection.shares
    text = (
        f"From {inputs}, it keeps {counted(kept, 'component')} with "
        f"{percent(shares[:kept].sum())} of the {_VARIANCES[projection.kind]}."
    )
    return text + (f" The first alone has {percent(shares[0])}." if kept > 1 else "")


def _curve(title: str, projection: Projection, y: Series) -> Iterator[Block]:
    """Along enough components to show what more would bring."""
    kept = len(projection.names)
    y = y._replace(values=y.values[: max(2 * kept, _LEAST_POINTS)])
    if len(y.values) > 2:
        x = Series("Number of components", np.arange(len(y.values)) + 1)
        yield line_chart(title, x, y, (kept - 1, f"kept: {kept:,}"))


def variance_blocks(projection: Projection) -> Iterator[Block]:
    """The running total as a curve, and the share of each kept component."""
    kept = len(projection.names)
    title, totals = TITLES[projection.kind], projection.shares.cumsum().clip(0, 1)
    y = Series("Running total", totals, is_share=True)
    yield from _curve(f"{title}: explained {_VARIANCES[projection.kind]}", projection, y)
    columns = share_bars(projection.shares[:kept]), share_bars(totals[:kept])
    yield table(
        f"{title}: the kept components",
        ["Component", "Explained variance", "Running total"],
        zip(projection.names, *columns, strict=True),
        caption=_CAPTIONS[projection.kind],
        fold=True,
    )
