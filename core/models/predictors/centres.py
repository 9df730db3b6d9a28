"""The nearest of some cluster centres."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from ...runtime.limits import MAX_CLASSES
from .linear import Linear, Standardise
from .stage import Columns, Stage, require, require_array, softmax

_CACHED_VALUES = 1 << 18
_FEWEST_ROWS = 1024
_ROUNDING = float(np.finfo(np.float32).eps)


@dataclass(frozen=True, eq=False)
class Centres(Stage):
    """`centres` (clusters, inputs) of the inputs when standardised with `mean` and `scale`.

    The probabilities are those of equally common, spherical Gaussians with this `variance`.
    """

    kind: ClassVar[str] = "centres"

    mean: Array
    scale: Array
    centres: Array
    variance: float = 1.0

    def __post_init__(self) -> None:
        require_array("centres", self.centres, "f", None, self._scaling.n_inputs)
        require(0 < len(self.centres) <= MAX_CLASSES, "a possible number of centres")
        require(np.abs(self.centres).max() < 1e6, "standardised centres")
        require(isinstance(self.variance, float) and 1e-9 < self.variance < 1e9, "a variance")

    @property
    def n_inputs(self) -> int:
        return len(self.mean)

    @property
    def n_outputs(self) -> int:
        return len(self.centres)

    def apply(self, columns: Columns) -> Array:
        scores = self._linear.apply(self._scaling.apply(columns))
        nearest = scores.argmax(axis=0), np.arange(scores.shape[1])
        shares = softmax(scores, 1 / self.variance)
        # Rounding can give a second centre the same probability.
        shares[nearest] = np.nextafter(shares[nearest], np.float32(1))
        return shares

    def nearest(self, columns: Columns) -> Array:
        """The uint8 index of the most probable centre of `apply`, in a fraction of its time."""
        rows = len(columns[0])
        step = max(_CACHED_VALUES // (self.n_inputs + self.n_outputs), _FEWEST_ROWS)
        found, is_close = np.empty(rows, np.uint8), np.empty(rows, bool)
        block = np.ones((self.n_inputs + 1, min(step, rows)), np.float32)
        with np.errstate(all="ignore"):
            for start in range(0, rows, step):
                checkpoint()
                some, part = slice(start, start + step), block[:, : rows - start]
                for row, column in zip(part, columns, strict=False):
                    row[:] = column[some]
                found[some], is_close[some] = self._roughly(part)
        close = np.flatnonzero(is_close)
        for start in range(0, len(close), self.batch):
            again = close[start : start + self.batch]
            scaled = self._scaling.apply([column[again] for column in columns])
            found[again] = self._linear.apply(scaled).argmax(axis=0)
        return found

    def _roughly(self, block: Array) -> tuple[Array, Array]:
        """The nearest centres by one float32 product, and where its rounding may have decided."""
        weights, sizes, limits = self._folded
        largest = np.maximum(block.max(axis=1), -block.min(axis=1))
        scores = weights @ block
        error = (len(block) + 8) * _ROUNDING * (sizes @ largest).max()
        is_best = (scores >= scores.max(axis=0) - np.float32(error)).view(np.uint8)
        is_close = is_best.sum(axis=0, dtype=np.uint8) != 1
        is_best *= np.arange(len(scores), dtype=np.uint8)[:, None]
        return is_best.max(axis=0), is_close | (largest[:-1] > limits).any()

    @cached_property
    def _scaling(self) -> Standardise:
        return Standardise(self.mean, self.scale)

    @cached_property
    def _linear(self) -> Linear:
        """Minus half the squared distances, less the part that all centres share."""
        centres = self.centres.astype(np.float64)
        return Linear(centres, -np.square(centres).sum(axis=1) / 2)

    @cached_property
    def _folded(self) -> tuple[Array, Array, Array]:
        """The same as weights of raw values and of 1, and a bound on the size of each term.

        Last comes the size of value up to which `apply` clips nothing.
        """
        weights, offsets = self._linear.weights / self.scale, self._linear.offsets
        sizes = np.c_[np.abs(weights), np.abs(offsets) + np.abs(weights) @ np.abs(self.mean)]
        limits = 9e5 * self.scale.astype(np.float64) - np.abs(self.mean)
        limits[~weights.any(axis=0)] = np.inf
        return np.c_[weights, offsets - weights @ self.mean].astype(np.float32), sizes, limits
