"""The report of an exploration."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..inspection.exploration import Exploration
from ..inspection.views import View
from ..runtime.fields import GROUP
from ..runtime.spatial import reference
from ..runtime.text import counted
from .blocks import Cell, bars, paragraph, table
from .confusion import class_cells
from .exploration_features import feature_blocks
from .exploration_separability import separability_blocks
from .exploration_signatures import signature_blocks
from .exploration_summary import FEW_POLYGONS, FEW_SAMPLES, some, summary, unit
from .formats import UNDEFINED, percent, quoted
from .lines import Axis
from .page import Block, Page, Section
from .scatter import class_scatter


def page(exploration: Exploration) -> Page:
    """The summary, then what calls for action, then the figures to browse."""
    samples = exploration.samples
    subtitle = (
        f"{quoted(samples.name)}: {counted(len(samples), 'sample')}, "
        f"{counted(samples.n_classes, 'class')}, {counted(len(samples.features), 'feature')}"
    )
    sections = [
        Section("Summary", [Block("exploration_style", {}), *summary(exploration)]),
        Section("Classes", [_classes(exploration)]),
        Section("Labels to check", list(_suspects(exploration))),
        Section("Separability", list(separability_blocks(exploration))),
        Section("Spectral signatures", list(signature_blocks(exploration))),
        Section("Features", list(feature_blocks(exploration))),
        Section("Scatter plots", list(_scatters(exploration))),
    ]
    return Page("Exploration of samples", subtitle, [part for part in sections if part.blocks])


def _classes(exploration: Exploration) -> Block:
    samples, counts, polygons = exploration.samples, exploration.counts, exploration.polygons
    is_few = (counts < FEW_SAMPLES) | (polygons < FEW_POLYGONS)
    names = [
        cell._replace(note="few" if few else "")
        for cell, few in zip(class_cells(samples.legend), is_few, strict=True)
    ]
    columns = {"Class": names, "Samples": bars(counts, [f"{count:,}" for count in counts])}
    columns["Share"] = [Cell(percent(count / len(samples))) for count in counts]
    caption = ""
    if exploration.is_grouped:
        columns["Polygons"] = bars(polygons, [f"{count:,}" for count in polygons])
        caption = (
            f"A polygon here is the samples of a class that share a value of "
            f"{quoted(exploration.group_field)}. They look alike, so the number of polygons says "
            "more than the number of samples."
        )
    if samples.test:
        tested = np.bincount(samples.test.y, minlength=len(counts))[: len(counts)]
        columns["Test samples"] = [Cell(f"{count:,}") for count in tested]
        caption += " The test samples are only counted."
    rows = zip(*columns.values(), strict=True)
    return table("Samples by class", [*columns], rows, caption=caption, fold=len(counts) > 40)


def _suspects(exploration: Exploration) -> Iterator[Block]:
    screening, noun = exploration.screening, unit(exploration)
    if not screening.judged.any():
        return
    held = "its spatial block" if exploration.samples.grouping == "blocks" else "it"
    text = (
        f"Each {noun} was classified by a forest trained without {held}, and is listed if one "
        f"other class won most of the votes. These quick forests recognised "
        f"{percent(screening.recognised, 0)} of the samples."
    )
    classes = class_cells(exploration.samples.legend)
    if unjudged := [quoted(classes[at].text) for at in np.flatnonzero(screening.judged == 0)]:
        text += f" There was nothing else of the class to learn from for {some(unjudged)}."
    if (exploration.polygons > screening.judged)[screening.judged > 0].any():
        text += f" A random {screening.judged.sum():,} of the {noun}s were examined."
    yield paragraph(text if screening.suspects else f"{text} No {noun} is in doubt.")
    if not screening.suspects:
        return
    system = reference(exploration.crs) if exploration.crs else None
    decimals = 6 if system and system.IsGeographic() else 1
    listed = list(zip(screening.suspects, exploration.places, strict=False))
    is_placed = any(place.xy for _, place in listed)
    rows = []
    for suspect, place in listed:
        row: list[Cell | str] = [place.name, classes[suspect.label], classes[suspect.likely]]
        if exploration.is_grouped:
            row.append(f"{percent(suspect.share, 0)} of {len(suspect.rows):,}")
        row += [percent(suspect.votes, 0), percent(suspect.peers, 0)]
        where = ", ".join(f"{value:.{decimals}f}" for value in place.xy or ()) or UNDEFINED
        rows.append(row + [where] * is_placed)
    header = [exploration.group_field or "Sample", "Labelled", "Looks like"]
    header += ["Share of samples"] * exploration.is_grouped + ["Votes", "Rest of class"]
    header += ["Location (x, y)"] * is_placed
    caption = (
        f"Votes go to the class that it looks like. Rest of class is how well the other {noun}s "
        "with its label were recognised: where that is high (shaded rows), this one is the odd one "
        "out. Clouds, shadows, change since labelling and a rare kind of the class show up too."
    )
    if exploration.group_field == GROUP:
        caption += f" The {GROUP} is that of the samples, not the training layer’s feature id."
    if is_placed:
        crs = f"the layer’s CRS ({system.GetName()})" if system else "the layer’s coordinates"
        caption += f" Locations are in {crs}; paste one into QGIS’s Coordinate box to go there."
    if len(listed) < len(screening.suspects):
        caption += f" Only the clearest {len(listed)} are listed."
    marked = [at for at, (suspect, _) in enumerate(listed) if suspect.stands_out]
    title = f"{noun.capitalize()}s that look like another class"
    block = table(title, header, rows, caption=caption, marked=marked, fold=True)
    yield Block("exploration_table", {**block.values, "kind": "suspects"})


def _scatters(exploration: Exploration) -> Iterator[Block]:
    samples, views = exploration.samples, exploration.views
    doubted = [suspect.rows for suspect in exploration.screening.suspects if suspect.stands_out]
    ringed = np.isin(views.rows, np.concatenate([[-1], *doubted]))
    text = "Each point is a sample, placed by its standardised features."
    if len(views.rows) < len(samples):
        text += f" A random {len(views.rows):,} are drawn, shared evenly among the classes."
    yield paragraph(text + " Rings mark the clearest of the labels to check." * bool(ringed.any()))

    def plot(title: str, view: View, axis: str, caption: str) -> Block:
        axes = [
            Axis(axis.format(at + 1, *map(percent, view.shares[at : at + 1])), values)
            for at, values in enumerate(view.places.T)
        ]
        y, classes = samples.y[views.rows], class_cells(samples.legend)
        has_ticks = view is not views.tsne
        return class_scatter(
            title, axes, y, classes, ringed=ringed, caption=caption, has_ticks=has_ticks
        )

    caption = (
        "The directions in which the samples vary most, found without the labels. Classes that "
        "overlap here may still differ in other directions."
    )
    yield plot("Principal components (PCA)", views.pca, "PC{} ({} of the variance)", caption)
    if len(exploration.compared) > 1:
        caption = "The directions that best separate the classes, found with the labels."
        if views.fitted < 10 * len(exploration.compared):
            caption += (
                " With so few samples for so many features, even random labels would look "
                "separate here: trust the separability figures instead."
            )
        axis = "LD{} ({} of the variance between classes)"
        yield plot("Linear discriminants (LDA)", views.lda, axis, caption)
    if views.tsne:
        caption = (
            "Similar samples lie together, without regard to their labels. Look for points amid "
            "another class, and for classes in several clumps. The sizes of clumps and the "
            "distances between them mean nothing."
        )
        yield plot("Neighbourhoods (t-SNE)", views.tsne, "t-SNE {}", caption)
