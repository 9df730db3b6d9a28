"""The report of a map of clusters."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.text import counted
from ..samples.subsampling import evenly_spaced
from .charts import signature_chart, signature_panels
from .formats import number, percent
from .page import Block, Headline, Page, Section, headlines, paragraph
from .prediction import map_block
from .tables import Cell, Header, bars, class_cells, column_table, matrix

if TYPE_CHECKING:
    from ..mapping.unsupervised import Clustering

_MOST_CLUSTERS, _MOST_FEATURES, _MOST_LISTED = 24, 250, 12
# Features whose standard deviations differ by more than this factor cannot share an axis.
_SAME_UNITS = 20


def page(result: Clustering) -> Page:
    """How much of the map each cluster takes, and what sets it apart."""
    features = counted(len(result.model.features), "feature")
    sections = [
        Section("Summary", list(_summary(result))),
        Section("Shares", [_shares(result)]),
        Section("Signatures", list(_signatures(result))),
    ]
    if result.overview:
        sections.insert(1, Section("Map", [map_block(result.overview, "Clusters")]))
    subtitle = f"{features}, fitted on {counted(result.rows, 'pixel')}"
    return Page("Clusters: k-means", subtitle, sections)


def _summary(result: Clustering) -> Iterator[Block]:
    mapped = counted(result.coverage.mapped, "pixel")
    yield headlines(
        [
            Headline(f"{len(result.pixels):,}", "Clusters", f"over {mapped}"),
            Headline(percent(result.explained_variance), "Explained", "of the variance"),
        ]
    )
    text = (
        "Each pixel joins the cluster whose centre is nearest. The features were first "
        "standardised, so that all count the same. Clusters are numbered by the mean of those: for "
        "imagery, from dark to bright. "
    )
    if result.shown:
        text += "Their colours follow {}, {} and {} as red, green and blue.".format(*result.shown)
    yield paragraph(text, "How?")
    yield paragraph(
        "A cluster is not a land cover: one cover may fill several clusters, and one cluster may "
        "mix covers that look alike. Draw training polygons in every cluster, then classify.",
        "What next?",
    )


def _shares(result: Clustering) -> Block:
    names, scale = result.model.features, result.scaling.scale
    offsets = (result.means - result.scaling.mean) / scale
    spreads = np.sqrt(np.square(result.deviations / scale).mean(axis=1))
    return column_table(
        "Share of each cluster",
        {
            "Cluster": class_cells(result.model.legend),
            "Share": bars(result.shares, [*map(percent, result.shares)]),
            "Pixels": [f"{count:,}" for count in result.pixels],
            "Spread": [number(spread, 2) for spread in spreads],
            "Stands out most in": [
                f"{names[at]}, {'high' if own[at] > 0 else 'low'}"
                for own, at in zip(offsets, np.abs(offsets).argmax(axis=1), strict=True)
            ],
        },
        caption=(
            "Shares are of the mapped pixels. The spread is the RMS distance from the centre, in "
            "standard deviations a feature: a wide cluster may mix several covers."
        ),
        fold=True,
    )


def _signatures(result: Clustering) -> Iterator[Block]:
    features, cells = result.model.features, class_cells(result.model.legend)
    mean, scale = result.scaling.mean, result.scaling.scale
    offsets = (result.means - mean) / scale
    rows = np.sort(np.argsort(-result.pixels, kind="stable")[:_MOST_CLUSTERS])
    columns = evenly_spaced(len(features), _MOST_FEATURES)
    text = "The mean of each cluster, over the pixels that the centres were fitted on."
    if len(rows) < len(cells):
        text += f" Only the {len(rows)} largest clusters are drawn."
    if len(columns) < len(features):
        text += f" Only {len(columns)} evenly spaced features are drawn."
    yield paragraph(text)
    names, drawn = [features[at] for at in columns], [cells[at] for at in rows]
    if scale.max() <= _SAME_UNITS * scale.min():
        unit, values = "Value", (result.means, result.deviations)
    else:
        unit, values = "Standard deviations from the mean", (offsets, result.deviations / scale)
    means, deviations = (own[np.ix_(rows, columns)] for own in values)
    yield signature_chart("Mean of each cluster", unit, names, drawn, means, deviations)
    if len(names) > 1:
        caption = "The shading reaches one standard deviation each way, on the same axes for all."
        panels = signature_panels(names, drawn, means, deviations, caption)
        yield panels._replace(values={**panels.values, "title": "Spread of each cluster"})
    listed = evenly_spaced(len(features), _MOST_LISTED)
    caption = "In the features’ units. Blue is above the mean of the image, and red below."
    if len(listed) < len(features):
        caption += f" These are {len(listed)} evenly spaced features of {len(features):,}."
    yield matrix(
        "Means by feature",
        Header("Cluster", cells),
        Header("Feature", [Cell(features[at]) for at in listed]),
        [[*map(number, own)] for own in result.means[:, listed]],
        offsets[:, listed] / 3,
        caption=caption,
    )
