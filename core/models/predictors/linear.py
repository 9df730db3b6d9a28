"""Weighted sums of the inputs: projections, linear regression and logistic regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...metrics.weighted import moments
from ...runtime.arrays import Array
from .stage import Columns, Stage, map_blocks, require, require_array, softmax

_WIDTH = 192 * 8
_MAX_VALUE = 1e9
INDICATOR_SCALE = 0.5
"""The standard deviation of an even split. A rare category's own would put it far from all else."""


@dataclass(frozen=True, eq=False)
class Linear(Stage):
    """`weights` (outputs, inputs) times standardised inputs plus `offsets`, perhaps as logits."""

    kind: ClassVar[str] = "linear"

    weights: Array
    offsets: Array
    is_logits: bool = False

    def __post_init__(self) -> None:
        require_array("weights", self.weights, "f", None, None)
        require_array("offsets", self.offsets, "f", len(self.weights))
        require(self.weights.size and isinstance(self.is_logits, bool), "an input and an output")

    @property
    def n_inputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def n_outputs(self) -> int:
        return len(self.weights)

    def apply(self, columns: Columns) -> Array:
        sums = map_blocks(self._sums, columns, self.n_outputs, _WIDTH, norms=False)
        return softmax(sums) if self.is_logits else sums

    def _sums(self, block: Array) -> Array:
        return self.weights @ block[:-2] + self.offsets[:, None]


@dataclass(frozen=True, eq=False)
class Standardise(Stage):
    """`(value - mean) / scale`, with one mean and one scale a feature."""

    kind: ClassVar[str] = "standardise"

    mean: Array
    scale: Array

    def __post_init__(self) -> None:
        require_array("mean", self.mean, "f", None)
        require_array("scale", self.scale, "f", len(self.mean))
        require(len(self.mean) and (self.scale > 0).all(), "positive scales")

    @classmethod
    def fit(
        cls, X: Array, indicators: Array | None = None, weights: Array | None = None
    ) -> Standardise:
        """Mean 0 and variance 1 for (rows, features). A constant feature is only centred.

        The columns that `indicators` marks are only divided by `INDICATOR_SCALE`.
        """
        mean, variance = moments(X, weights)
        scale = np.sqrt(variance)
        varies = (X.max(axis=0) > X.min(axis=0)) & (scale > 1e-30)
        if indicators is not None:
            mean[indicators], scale[indicators], varies[indicators] = 0, INDICATOR_SCALE, True
        return cls(mean.astype(np.float32), np.where(varies, scale, 1).astype(np.float32))

    @property
    def n_inputs(self) -> int:
        return len(self.mean)

    @property
    def n_outputs(self) -> int:
        return len(self.mean)

    def apply(self, columns: Columns) -> Array:
        scaled = np.array(columns, np.float32, order="C")
        with np.errstate(all="ignore"):
            scaled -= self.mean[:, None]
            scaled /= self.scale[:, None]
        # An extreme value must not overflow the squares and products of later stages.
        if scaled.min(initial=0) < -_MAX_VALUE or scaled.max(initial=0) > _MAX_VALUE:
            scaled.clip(-_MAX_VALUE, _MAX_VALUE, out=scaled)
        return scaled
