"""Class probabilities from one normal distribution a class."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ...runtime.arrays import Array
from .stage import Columns, Stage, map_blocks, require, require_array, softmax

_BLOCK_VALUES = 1 << 17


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
        # A multiple of every BLAS kernel's width, and narrow enough to stay in the cache.
        width = 192 * min(16, max(1, _BLOCK_VALUES // (192 * (3 * self.n_inputs + self.n_outputs))))
        return softmax(map_blocks(self._logits, columns, self.n_outputs, width, norms=False))

    def _logits(self, block: Array) -> Array:
        if self.whiteners.ndim == 2:
            linear, quadratic = self._polynomials
            logits = linear @ block
            logits += quadratic @ np.square(block[:-2])
        else:
            logits = np.empty((self.n_outputs, block.shape[1]))
            whitened = np.empty_like(block[:-2])
            for out, factors in zip(logits, self._factors, strict=True):
                np.matmul(factors, block, out=whitened)
                np.einsum("fr,fr->r", whitened, whitened, out=out)
            np.subtract(self.offsets[:, None], logits, out=logits)
        # Far from every class, the differences would be lost in rounding to float32.
        logits -= logits.max(axis=0)
        return logits

    @cached_property
    def _factors(self) -> Array:
        """For each class, what turns a block into `W (x - mean)` over the root of 2."""
        whiteners = self.whiteners.astype(np.float64) / np.sqrt(2)
        shifts = -whiteners @ self.means[:, :, None]
        return np.concatenate([whiteners, np.zeros_like(shifts), shifts], axis=2)

    @cached_property
    def _polynomials(self) -> tuple[Array, Array]:
        """With diagonal W, the factors of a block and those of its squared values."""
        quadratic = -np.square(self.whiteners, dtype=np.float64) / 2
        constant = self.offsets + (quadratic * self.means * self.means).sum(axis=1)
        linear = np.column_stack([-2 * quadratic * self.means, np.zeros_like(constant), constant])
        return linear, quadratic
