"""The classes of a row's nearest training samples."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ...arrays import Array
from .nearest import Nearest
from .stage import Columns, Stage, require, require_array


@dataclass(frozen=True, eq=False)
class Neighbours(Stage):
    """The `k` nearest of `points` (points, features) vote for their `labels`.

    A vote counts its class's entry of `weights` (classes,).
    """

    kind: ClassVar[str] = "neighbours"

    points: Array
    labels: Array
    weights: Array
    k: int

    def __post_init__(self) -> None:
        require_array("points", self.points, "f", None, None)
        require_array("labels", self.labels, "iu", len(self.points))
        require_array("weights", self.weights, "f", None)
        require(type(self.k) is int and 0 < self.k <= min(len(self.points), 1000), "k neighbours")
        require(self.points.size and np.abs(self.points).max() < 1e12, "standardised points")
        known = self.labels.min() >= 0 and int(self.labels.max()) < len(self.weights)
        require(known, "labels of the model's classes")
        require(((self.weights > 1e-12) & (self.weights < 1e12)).all(), "positive weights")

    @property
    def n_inputs(self) -> int:
        return int(self.points.shape[1])

    @property
    def n_outputs(self) -> int:
        return len(self.weights)

    def apply(self, columns: Columns) -> Array:
        labels = self.labels[self._nearest.find(columns, self.k).indices]
        shape = self.n_outputs, labels.shape[1]
        cells = labels.astype(np.intp) * shape[1] + np.arange(shape[1])
        votes = np.bincount(cells.ravel(), minlength=shape[0] * shape[1]).reshape(shape)
        votes = votes.astype(np.float32)
        votes *= self.weights[:, None]
        return votes / sum(votes)

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.points)
