"""A multilayer perceptron: layers of weighted sums, with rectified linear units between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np

from ...runtime.arrays import Array
from .linear import Standardise
from .stage import Columns, Stage, map_blocks, require, require_array, softmax

_WIDTH = 192 * 3  # a layer's values stay in the cache
_MOST_LAYERS = 16


@dataclass(frozen=True, eq=False)
class Perceptron(Stage):
    """`sizes` counts the inputs, the units of each hidden layer, and the outputs.

    `weights` joins each layer's (outputs, inputs + 1), whose last column holds the offsets.
    """

    kind: ClassVar[str] = "perceptron"

    sizes: Array
    weights: Array
    is_logits: bool

    def __post_init__(self) -> None:
        require_array("sizes", self.sizes, "i", None)
        require(2 < len(self.sizes) <= _MOST_LAYERS and self.sizes.min() > 0, "a few layers")
        require_array("weights", self.weights, "f", sum(self._counts))
        require(isinstance(self.is_logits, bool), "logits or values")

    @classmethod
    def from_layers(
        cls, weights: Sequence[Array], offsets: Sequence[Array], is_logits: bool
    ) -> Perceptron:
        """Export the `coefs_` and `intercepts_` of scikit-learn's perceptron."""
        layers = [np.column_stack([w.T, b]) for w, b in zip(weights, offsets, strict=True)]
        if is_logits and len(layers[-1]) == 1:  # two classes share one logistic output
            layers[-1] = np.vstack([-layers[-1], layers[-1]]) / 2
        sizes = np.array([len(weights[0]), *map(len, layers)], np.int32)
        return cls(sizes, np.concatenate(layers, axis=None, dtype=np.float64), is_logits)

    @property
    def n_inputs(self) -> int:
        return int(self.sizes[0])

    @property
    def n_outputs(self) -> int:
        return int(self.sizes[-1])

    def apply(self, columns: Columns) -> Array:
        first, *later = self._layers
        hidden = [np.ones((layer.shape[1], _WIDTH)) for layer in later]

        def forward(block: Array) -> Array:
            layer, values = first, block
            for following, units in zip(later, hidden, strict=True):
                np.matmul(layer, values, out=units[:-1])
                layer, values = following, np.maximum(units, 0.0, out=units)
            return layer @ values

        sums = map_blocks(forward, columns, self.n_outputs, _WIDTH, norms=False, clip=False)
        return softmax(sums) if self.is_logits else sums

    def after(self, scaling: Standardise) -> list[Stage]:
        """Both stages as one, whose first layer takes raw values, if its weights stay finite."""
        count = self._counts[0]
        weights = self.weights.astype(np.float64)
        first = weights[:count].reshape(self.sizes[1], -1)
        with np.errstate(all="ignore"):
            first[:, :-1] /= scaling.scale
            first[:, -1] -= (first[:, :-1] * scaling.mean).sum(axis=1)
        return [replace(self, weights=weights)] if np.isfinite(first).all() else [scaling, self]

    @property
    def _counts(self) -> list[int]:
        return [(inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes.tolist())]

    @cached_property
    def _layers(self) -> list[Array]:
        """The matrices, of which the first passes over a block's sum of squares."""
        parts = np.split(self.weights.astype(np.float64), np.cumsum(self._counts)[:-1])
        first, *later = (p.reshape(n, -1) for p, n in zip(parts, self.sizes[1:], strict=True))
        return [np.insert(first, -1, 0.0, axis=1), *later]
