"""Weighted sums of kernel values, by matrix products on blocks of one shape.

BLAS rounds differently for different shapes, so the last block is padded: a row's result then
depends neither on its position nor on the number of rows. That takes float64, as OpenBLAS's
float32 product rounds differently from column to column of a block. It also keeps the answer
when large weights cancel or a large gamma magnifies rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...job import checkpoint
from .stage import Columns, require

KERNELS = ("rbf", "linear", "polynomial", "sigmoid")

_FARTHEST = 1e6  # in standard deviations; keeps infinities out of the products
_LOWEST_EXPONENT = -600.0  # far enough from denormal numbers, which are many times slower
_SLAB = 192  # vectors at a time, so that their kernel values stay in the cache


@dataclass(frozen=True)
class Kernel:
    """A kernel function, with scikit-learn's parameters."""

    name: str
    gamma: float
    degree: int
    coef0: float

    def __post_init__(self) -> None:
        require(isinstance(self.name, str) and self.name in KERNELS, "a known kernel")
        for number in self.gamma, self.coef0:
            require(isinstance(number, int | float) and abs(number) < 1e30, "finite kernel terms")
        require(self.gamma >= 0, "a gamma of at least 0")
        require(isinstance(self.degree, int) and 0 <= self.degree <= 100, "a degree of 0 to 100")

    def factors(self, vectors: Array) -> Array:
        """(vectors, features + 2), whose product with a block is the argument of `finish`."""
        factors = np.zeros((len(vectors), vectors.shape[1] + 2))
        if self.name == "rbf":
            factors[:, :-2] = 2 * self.gamma * vectors
            factors[:, -2] = -self.gamma
            factors[:, -1] = -self.gamma * np.square(vectors).sum(axis=1)
        elif self.name == "linear":
            factors[:, :-2] = vectors
        else:
            factors[:, :-2] = self.gamma * vectors
            factors[:, -1] = self.coef0
        return factors

    def finish(self, products: Array) -> Array:
        """The kernel values, which may overwrite `products`."""
        if self.name == "rbf":
            if products.min(initial=0.0) < _LOWEST_EXPONENT:
                products.clip(_LOWEST_EXPONENT, np.inf, out=products)
            np.exp(products, out=products)
        elif self.name == "sigmoid":
            np.tanh(products, out=products)
        elif self.name == "polynomial":
            power = np.ones_like(products)
            for _ in range(self.degree):  # np.power is far slower
                power *= products
            return power
        return products


class KernelSums:
    """`weights` (sums, vectors) times the kernel of `vectors` (vectors, features) and rows."""

    def __init__(self, kernel: Kernel, vectors: Array, weights: Array) -> None:
        factors = kernel.factors(vectors.astype(np.float64))
        parts = max(1, -(-len(vectors) // _SLAB))
        self._kernel = kernel
        self._slabs = [
            (slab, np.ascontiguousarray(share, np.float64))
            for slab, share in zip(
                np.array_split(factors, parts), np.array_split(weights, parts, axis=1), strict=True
            )
        ]

    def __call__(self, block: Array, out: Array) -> None:
        """Write the sums (sums, width) for a block from `map_blocks` to `out`."""
        for index, (factors, weights) in enumerate(self._slabs):
            values = self._kernel.finish(factors @ block)
            if index:
                out += weights @ values
            else:
                np.matmul(weights, values, out=out)


def map_blocks(
    work: Callable[[Array], Array],
    columns: Columns,
    n_outputs: int,
    width: int,
    *,
    lengths: bool = True,
) -> Array:
    """Join `work(block)` (n_outputs, width) over all rows, as finite float32 (n_outputs, rows).

    A block is (features + 2, width): the values, their sum of squares if `lengths`, and 1.
    """
    rows = len(columns[0])
    result = np.empty((n_outputs, rows), np.float32)
    block = np.ones((len(columns) + 2, width))
    values = block[:-2]
    with np.errstate(all="ignore"):
        for start in range(0, rows, width):
            checkpoint()
            count = min(width, rows - start)
            part = _float32_rows(columns, slice(start, start + count))
            if part.min() < -_FARTHEST or part.max() > _FARTHEST:
                part = part.clip(-_FARTHEST, _FARTHEST)
            values[:, :count] = part
            values[:, count:] = 0
            if lengths:
                np.einsum("fr,fr->r", values, values, out=block[-2])
            result[:, start : start + count] = work(block)[:, :count]
    if not np.isfinite(result).all():
        np.nan_to_num(result, copy=False)
    return result


def _float32_rows(columns: Columns, rows: slice) -> Array:
    if isinstance(columns, np.ndarray):
        return columns[:, rows].astype(np.float32, copy=False)
    return np.array([column[rows] for column in columns], np.float32)
