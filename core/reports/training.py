"""The report of a trained classifier."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.text import counted
from .blocks import Cell, bars, paragraph, table
from .confusion import class_cells, confusion_blocks
from .formats import percent, quoted
from .model import estimator_sections, model_section
from .page import Block, Page, Section
from .summary import summary

if TYPE_CHECKING:
    from ..models.results import Training


def page(training: Training) -> Page:
    """The summary and the evidence behind it."""
    sections = [Section("Summary", summary(training)), *model_sections(training)]
    return Page(training.recipe.learner.title, subtitle(training), sections)


def subtitle(training: Training) -> str:
    """What was learnt from."""
    samples = training.samples
    return (
        f"{counted(samples.n_classes, 'class')}, {counted(len(samples.features), 'feature')} and "
        f"{counted(len(samples), 'sample')} from {quoted(samples.name)}"
    )


def model_sections(training: Training) -> list[Section]:
    """Everything after the summary, for any report that ends in a model."""
    return [
        *_accuracy(training),
        *estimator_sections(training),
        Section("Samples", [_samples(training)]),
        model_section(training),
    ]


def _accuracy(training: Training) -> Iterator[Section]:
    legend = training.model.legend
    if validation := training.validation:
        text = (
            f"{counted(int(validation.scored.sum()), 'sample')} were each predicted once, with "
            f"{validation.held_out}. The folds scored "
            f"{', '.join(map(percent, validation.fold_accuracies))}."
        )
        blocks = confusion_blocks(validation.confusion, legend, "not assessable")
        yield Section("Cross-validation", [paragraph(text), *blocks])
    if test := training.test:
        text = (
            f"On the test samples, the final model’s accuracy is {percent(test.accuracy)} and its "
            f"balanced accuracy {percent(test.balanced_accuracy)}."
        )
        blocks = confusion_blocks(test, legend, "no test samples")
        yield Section("Test samples", [paragraph(text), *blocks])


def _samples(training: Training) -> Block:
    samples, legend = training.samples, training.model.legend
    counts = np.bincount(samples.y, minlength=len(legend))
    columns: dict[str, list[Cell] | list[str]] = {
        "Class": class_cells(legend),
        "Map code": [str(code) for code in legend.codes],
        "Samples": bars(counts, [f"{count:,}" for count in counts]),
    }
    caption = f"{counted(len(samples), 'sample')}, each treated as independent of the others."
    if samples.grouping != "rows":
        pairs = np.unique(samples.groups * len(legend) + samples.y)
        groups = np.bincount(pairs % len(legend), minlength=len(legend))
        columns[samples.grouping.capitalize()] = bars(groups, [f"{n:,}" for n in groups])
        unit = samples.grouping[:-1]
        caption = (
            f"{counted(len(samples), 'sample')} in {counted(len(np.unique(samples.groups)), unit)}"
            f". Samples of one {unit} are much alike, so more {unit}s help more than larger ones. "
            "A class needs at least two to be assessed."
        )
    rows = zip(*columns.values(), strict=True)
    return table("Training samples by class", list(columns), rows, caption=caption)
