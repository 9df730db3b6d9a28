"""The sections that the reports of classifiers and regressors share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.text import counted
from .blocks import facts, paragraph, table
from .forest import forest_sections
from .formats import number
from .page import Block, Section
from .search import search_sections
from .settings import settings
from .tree import tree_sections
from .variance import TITLES, kept_variance, variance_blocks

if TYPE_CHECKING:
    from ..models.results import Regression, Trained, Training

_LIBRARIES = {
    "landlearn": "Landlearn",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "xgboost": "XGBoost",
    "gdal": "GDAL",
}


def estimator_sections(training: Training | Regression) -> list[Section]:
    """The reduction, the tree, the forest and the search, for a model that has them."""
    return [
        *([Section("Reduction", list(_reduction(training)))] if training.projections else []),
        *tree_sections(training),
        *forest_sections(training),
        *search_sections(training),
    ]


def model_section(training: Trained) -> Section:
    """What it takes to use the model, or to make it again."""
    versions = {_LIBRARIES.get(name, name): v for name, v in training.model.versions.items()}
    return Section("Model", [settings(training), _features(training), facts("Versions", versions)])


def _reduction(training: Trained) -> Iterator[Block]:
    yield paragraph(
        "The features are standardised and projected onto components, from which the model "
        "learns. Each fold fitted its own projection, and the final one is stored in the model, "
        "so prediction takes the raw bands."
    )
    inputs = counted(len(training.model.features), "feature")
    for step in training.projections:
        yield paragraph(kept_variance(step, inputs), f"{TITLES[step.kind]}.")
        yield from variance_blocks(step)
        inputs = counted(len(step.names), "component")


def _features(training: Trained) -> Block:
    model = training.model
    ranges = np.full((len(model.features), 2), np.nan) if model.ranges is None else model.ranges
    return table(
        f"{counted(len(model.features), 'feature')} in the model",
        ["Feature", "Lowest value", "Highest value"],
        [[name, *map(number, ends)] for name, ends in zip(model.features, ranges, strict=True)],
        caption="Imagery to map needs these bands, in the units of these training values.",
        fold=True,
    )
