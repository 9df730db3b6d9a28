"""Weighted sums of the inputs: projections, linear regression and logistic regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from ...arrays import Array
from .kernel_sums import map_blocks
from .stage import Columns, Stage, require, require_array, softmax

_WIDTH = 192 * 8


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
        sums = map_blocks(self._sums, columns, self.n_outputs, _WIDTH, lengths=False)
        return softmax(sums) if self.is_logits else sums

    def _sums(self, block: Array) -> Array:
        return self.weights @ block[:-2] + self.offsets[:, None]
