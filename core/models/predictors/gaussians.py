"""Class probabilities from one normal distribution a class."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array
from .kernel_sums import map_blocks
from .stage import Columns, Stage, require, require_array, softmax

_WIDTH = 192 * 4


@dataclass(frozen=True, eq=False)
class Gaussians(Stage):
    """A class's log density is its offset less half the squared length of `W (x - mean)`.

    `means` is (classes, features). `whiteners` holds each class's W: (classes, features, features),
    or (classes, features) for the diagonal ones of naive Bayes.
    """

    kind: ClassVar[str] = "gaussians"

    means: Array
    whiteners: Array
    offsets: Array

    def __post_init__(self) -> None:
        require_array("means", self.means, "f", None, None)
        require(self.means.size, "a class and a feature")
        square = (self.n_inputs,) * (np.ndim(self.whiteners) == 3)
        require_array("whiteners", self.whiteners, "f", *self.means.shape, *square)
        require_array("offsets", self.offsets, "f", len(self.means))

    @property
    def n_inputs(self) -> int:
        return int(self.means.shape[1])

    @property
    def n_outputs(self) -> int:
        return len(self.means)

    def apply(self, columns: Columns) -> Array:
        return softmax(map_blocks(self._logits, columns, self.n_outputs, _WIDTH))

    def _logits(self, block: Array) -> Array:
        lengths = np.empty((self.n_outputs, block.shape[1]))
        for out, mean, whitener in zip(lengths, self.means, self.whiteners, strict=True):
            centred = block[:-2] - mean[:, None]
            white = whitener @ centred if whitener.ndim == 2 else whitener[:, None] * centred
            np.einsum("fr,fr->r", white, white, out=out)
        logits = self.offsets[:, None] - lengths / 2
        # Far from every class, the differences would be lost in rounding to float32.
        return logits - logits.max(axis=0)
