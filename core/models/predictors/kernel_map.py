"""Weighted sums of kernel values: kernel PCA, and support vector regression."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ...arrays import Array
from .kernel_sums import Kernel, KernelSums, map_blocks
from .stage import Columns, Stage, require, require_array

_WIDTH = 192 * 3


@dataclass(frozen=True, eq=False)
class KernelMap(Stage):
    """`weights` (outputs, vectors) times the kernel of `vectors` and a row, plus `offsets`."""

    kind: ClassVar[str] = "kernel_map"

    vectors: Array
    weights: Array
    offsets: Array
    kernel: str
    gamma: float
    degree: int = 3
    coef0: float = 0.0

    def __post_init__(self) -> None:
        Kernel(self.kernel, self.gamma, self.degree, self.coef0)
        require_array("vectors", self.vectors, "f", None, None)
        require_array("weights", self.weights, "f", None, len(self.vectors))
        require_array("offsets", self.offsets, "f", len(self.weights))
        require(self.vectors.size and self.weights.size, "a vector, an input and an output")

    @property
    def n_inputs(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def n_outputs(self) -> int:
        return len(self.weights)

    def apply(self, columns: Columns) -> Array:
        return map_blocks(self._outputs, columns, self.n_outputs, _WIDTH)

    def _outputs(self, block: Array) -> Array:
        out = np.empty((self.n_outputs, _WIDTH))
        self._sums(block, out)
        return out + self.offsets[:, None]

    @cached_property
    def _sums(self) -> KernelSums:
        kernel = Kernel(self.kernel, self.gamma, self.degree, self.coef0)
        return KernelSums(kernel, self.vectors, self.weights)
