"""A fitted model: everything that prediction needs, and nothing of scikit-learn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..rasters.legend import Legend
from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from ..runtime.limits import MAX_FEATURES
from .predictors.shortening import shorten
from .predictors.stage import Columns, Stage, require, require_array


@dataclass(frozen=True, eq=False)
class Model:
    """`stages` turn the `features` into one probability a class of the legend.

    With an empty legend they give the value of `target`, and perhaps its spread;
    `target_range` then holds its lowest and highest training values.

    `sampled` names every feature of the training table in its order, before any selection.
    `ranges` is (features, 2): the lowest and highest training values. `fill` holds the training
    medians if missing values are imputed. The last three fields are a record for people.
    """

    features: Sequence[str]
    legend: Legend
    stages: Sequence[Stage]
    sampled: Sequence[str] = ()
    ranges: Array | None = None
    fill: Array | None = None
    target: str = ""
    target_range: Array | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    validation: Mapping[str, Any] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "sampled", self.sampled or self.features)
        for names in (self.features, self.sampled):
            texts = isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)
            require(texts and 0 < len(set(names)) == len(names) <= MAX_FEATURES, "distinct names")
        require(set(self.features) <= set(self.sampled), "features among those sampled")
        width = len(self.features)
        if self.ranges is not None:
            require_array("ranges", self.ranges, "f", width, 2)
        if self.fill is not None:
            require_array("fill", self.fill, "f", width)
        if self.target_range is not None:
            require_array("target_range", self.target_range, "f", 2)
        for stage in self.stages:
            require(stage.n_inputs == width, "each stage to take what the last one gives")
            width = stage.n_outputs
        fits = width == len(self.legend) > 1 if self.legend else width <= 2
        require(self.stages and fits, "one output a class, or a value and its spread")
        require(isinstance(self.target, str), "the name of the target")
        records = self.settings, self.validation, self.versions
        require(all(isinstance(record, Mapping) for record in records), "records of settings")

    @property
    def is_classifier(self) -> bool:
        return bool(self.legend)

    @property
    def n_outputs(self) -> int:
        return self.stages[-1].n_outputs

    def predict_bands(self, columns: Columns) -> Array:
        """Float32 (outputs, rows) for one complete vector a feature."""
        return apply_stages(self._shortened, columns)

    @cached_property
    def _shortened(self) -> list[Stage]:
        return shorten(self.stages)


def apply_stages(stages: Sequence[Stage], columns: Columns) -> Array:
    """Run stages end to end, in batches, so that what passes between them stays small."""
    rows, batch = len(columns[0]), max(stage.batch for stage in stages)
    results = np.empty((stages[-1].n_outputs, rows), np.float32)
    for start in range(0, rows, batch):
        checkpoint()
        some = slice(start, start + batch)
        part = columns[:, some] if isinstance(columns, np.ndarray) else [c[some] for c in columns]
        for stage in stages[:-1]:
            part = stage.apply(part)
        if rows <= batch:
            return stages[-1].apply(part)
        results[:, some] = stages[-1].apply(part)
    return results


def answers(outputs: Array, n_classes: int) -> Array:
    """Each row's most probable class or, with no classes, its value."""
    return most_probable(outputs) if n_classes else outputs[0].astype(np.float64)


def most_probable(probabilities: Array) -> Array:
    """The row index of each column's maximum, the first of ties, as uint8.

    `argmax` along the first axis would transpose the whole array.
    """
    best, winner = probabilities[0].copy(), np.zeros(probabilities.shape[1], np.uint8)
    for index, row in enumerate(probabilities[1:], 1):
        np.maximum(winner, (row > best).view(np.uint8) * np.uint8(index), out=winner)
        np.maximum(best, row, out=best)
    return winner
