"""A fitted model: everything that prediction needs, and nothing of scikit-learn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from ..job import checkpoint
from ..limits import MAX_FEATURES
from ..samples.legend import Legend
from .predictors.stage import Columns, Stage, require, require_array


@dataclass(frozen=True, eq=False)
class Model:
    """`stages` turn the `features` into one probability a class of the legend.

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
        for stage in self.stages:
            require(stage.n_inputs == width, "each stage to take what the last one gives")
            width = stage.n_outputs
        require(self.stages and width == len(self.legend) > 1, "one output a class")
        records = self.settings, self.validation, self.versions
        require(all(isinstance(record, Mapping) for record in records), "records of settings")

    def apply(self, columns: Columns) -> Array:
        """Float32 (classes, rows) for one complete vector a feature."""
        return apply_stages(self.stages, columns)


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


def most_probable(probabilities: Array) -> Array:
    """The row index of each column's maximum, the first of ties, as uint8.

    `argmax` along the first axis would transpose the whole array.
    """
    best, winner = probabilities[0].copy(), np.zeros(probabilities.shape[1], np.uint8)
    for index, row in enumerate(probabilities[1:], 1):
        np.maximum(winner, (row > best).view(np.uint8) * np.uint8(index), out=winner)
        np.maximum(best, row, out=best)
    return winner
