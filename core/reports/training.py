"""The report of a trained classifier."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..text import counted
from .blocks import Cell, bars, facts, paragraph, table
from .confusion import class_cells, confusion_blocks
from .forest import forest_sections
from .formats import number, percent, quoted, setting
from .page import Block, Page, Section
from .search import search_sections, setting_title
from .summary import summary

if TYPE_CHECKING:
    from ..models.results import Training

_LIBRARIES = {
    "landlearn": "Landlearn",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "xgboost": "XGBoost",
    "gdal": "GDAL",
}
_MEANINGS = {("mtry", 0): "0 (square root of the features)", ("max_depth", 0): "0 (no limit)"}
_KERNELS_USING = {
    "gamma": ("rbf", "polynomial", "sigmoid"),
    "degree": ("polynomial",),
    "coef0": ("polynomial", "sigmoid"),
}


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
        *forest_sections(training),
        *search_sections(training),
        Section("Samples", [_samples(training)]),
        Section("Model", [_settings(training), _features(training), _versions(training)]),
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


def _settings(training: Training) -> Block:
    recipe, samples = training.recipe, training.samples
    values = {"Classifier": recipe.learner.title}
    kernel = recipe.params.get("kernel")
    for name, value in recipe.params.items():
        if kernel and kernel not in _KERNELS_USING.get(name, (kernel,)):
            continue
        searched = " (searched)" if training.search and name in training.search.grid else ""
        values[setting_title(name)] = _MEANINGS.get((name, value), setting(value)) + searched
    values |= {
        "Class field": samples.target,
        "Classes balanced": "yes" if recipe.balance else "no",
        "Features standardised": "yes" if recipe.learner.standardise else "no",
        "Missing values": "filled with medians" if samples.impute else "skipped",
        "Seed": str(recipe.seed),
    }
    return facts("Settings", values)


def _features(training: Training) -> Block:
    model = training.model
    ranges = np.full((len(model.features), 2), np.nan) if model.ranges is None else model.ranges
    return table(
        f"{counted(len(model.features), 'feature')} in the model",
        ["Feature", "Lowest value", "Highest value"],
        [[name, *map(number, ends)] for name, ends in zip(model.features, ranges, strict=True)],
        caption="Imagery to classify needs these bands, in the units of these training values.",
        fold=True,
    )


def _versions(training: Training) -> Block:
    versions = training.model.versions
    return facts("Versions", {_LIBRARIES.get(name, name): versions[name] for name in versions})
