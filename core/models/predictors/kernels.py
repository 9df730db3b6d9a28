"""Weighted sums of kernel values: kernel PCA, and support vector machines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...runtime.arrays import Array
from ...runtime.options import KERNELS
from .linear import Linear, Standardise
from .perceptron import Perceptron
from .stage import Columns, Stage, map_blocks, require, require_array, softmax

_LOWEST_EXPONENT = -600.0  # far enough from denormal numbers, which are many times slower
_CHUNK = 192  # vectors at a time, so that their kernel values stay in the cache
_WIDTH = 192 * 3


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
        parts = max(1, -(-len(vectors) // _CHUNK))
        self._kernel = kernel
        self._chunks = [
            (chunk, np.ascontiguousarray(share, np.float64))
            for chunk, share in zip(
                np.array_split(factors, parts), np.array_split(weights, parts, axis=1), strict=True
            )
        ]

    def __call__(self, block: Array, out: Array) -> None:
        """Write the sums (sums, width) for a block from `map_blocks` to `out`."""
        for index, (factors, weights) in enumerate(self._chunks):
            values = self._kernel.finish(factors @ block)
            if index:
                out += weights @ values
            else:
                np.matmul(weights, values, out=out)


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


@dataclass(frozen=True, eq=False)
class SupportVectors(Stage):
    """A fitted classifier in libsvm's layout, for standardised inputs.

    `vectors` (vectors, features) come class by class, `counts` (classes,) of each. `weights`
    (classes - 1, vectors) gives a vector's dual coefficients against the other classes in
    order. `intercepts` has one value for each one-vs-one pair: (0, 1), (0, 2), ... (1, 2), ... A
    positive decision value favours the earlier class.
    """

    kind: ClassVar[str] = "support_vectors"
    batch: ClassVar[int] = 3 << 14

    vectors: Array
    counts: Array
    weights: Array
    intercepts: Array
    kernel: str
    gamma: float
    degree: int
    coef0: float
    temperature: float = 1.0

    def __post_init__(self) -> None:
        Kernel(self.kernel, self.gamma, self.degree, self.coef0)
        require_array("vectors", self.vectors, "f", None, None)
        require_array("counts", self.counts, "i", None)
        classes, count = len(self.counts), len(self.vectors)
        require(classes >= 2 and self.vectors.size, "two classes, a vector and a feature")
        adds_up = self.counts.min() >= 0 and sum(self.counts.tolist()) == count
        require(adds_up, "counts that add up to the vectors")
        require_array("weights", self.weights, "f", classes - 1, count)
        require_array("intercepts", self.intercepts, "f", classes * (classes - 1) // 2)
        usable = isinstance(self.temperature, int | float) and 0 < self.temperature < 1e30
        require(usable, "a positive temperature")

    @classmethod
    def from_svc(
        cls, svc: Any, vectors: Array, kernel: str, gamma: float, degree: int, coef0: float
    ) -> SupportVectors:
        """Export a fitted `SVC`, whose support vectors (vectors, features) are `vectors`."""
        sign = -1.0 if len(svc.n_support_) == 2 else 1.0  # scikit-learn flips libsvm's for two
        return cls(
            vectors=np.array(vectors, np.float64, order="C"),
            counts=np.array(svc.n_support_, np.int32),
            weights=sign * np.array(svc.dual_coef_, np.float64),
            intercepts=sign * np.array(svc.intercept_, np.float64),
            kernel=kernel,
            gamma=float(gamma),
            degree=int(degree),
            coef0=float(coef0),
        )

    @property
    def n_inputs(self) -> int:
        """The number of features."""
        return int(self.vectors.shape[1])

    @property
    def n_outputs(self) -> int:
        """The number of classes."""
        return len(self.counts)

    def margins(self, columns: Columns) -> Array:
        """Each class's worst decision value, as float32 (classes, rows).

        Only a class that wins all its pairs has a positive margin, and libsvm picks that class.
        """
        return map_blocks(self._pairs.margins, columns, self.n_outputs, self._pairs.width)

    def apply(self, columns: Columns) -> Array:
        """The softmax of `temperature` times the margins, as float32 (classes, rows)."""
        return softmax(self.margins(columns), self.temperature)

    @cached_property
    def _pairs(self) -> _OneVsOne:
        with np.errstate(all="ignore"):
            return _OneVsOne(self)


class _OneVsOne:
    """The decision functions as a table (classes, other classes); positive favours the class."""

    def __init__(self, svm: SupportVectors) -> None:
        classes = svm.n_outputs
        # A multiple of every BLAS kernel's width, and narrower when there are many pairs.
        self.width = 192 * min(8, max(1, (1 << 12) // classes**2))
        self._shape = classes, classes - 1, self.width
        first, second = np.triu_indices(classes, 1)
        earlier, later = first * (classes - 1) + second - 1, second * (classes - 1) + first
        self._reverse = np.empty(2 * len(first), np.intp)
        self._reverse[earlier], self._reverse[later] = later, earlier
        self._intercepts = np.empty((2 * len(first), 1))
        self._intercepts[earlier, 0] = svm.intercepts
        self._intercepts[later, 0] = -svm.intercepts
        owner = np.repeat(np.arange(classes), svm.counts)
        signed = svm.weights * np.where(np.arange(classes - 1)[:, None] < owner, -1.0, 1.0)
        edges = np.cumsum(svm.counts)[:-1]
        groups = zip(np.split(svm.vectors, edges), np.split(signed, edges, 1), strict=True)
        self._planes: Array | None = None
        if svm.kernel == "linear":
            halves = np.concatenate([weights @ vectors for vectors, weights in groups])
            self._planes = halves - halves[self._reverse]
        else:
            kernel = Kernel(svm.kernel, svm.gamma, svm.degree, svm.coef0)
            self._sums = [KernelSums(kernel, vectors, weights) for vectors, weights in groups]

    def margins(self, block: Array) -> Array:
        """The margins (classes, width) for a block from `map_blocks`."""
        if self._planes is not None:
            decisions = self._planes @ block[:-2]
        else:
            halves = np.empty(self._shape)
            for sums, out in zip(self._sums, halves, strict=True):
                sums(block, out)
            decisions = halves.reshape(-1, self.width)
            decisions -= decisions.take(self._reverse, axis=0)
        decisions += self._intercepts
        margins: Array = decisions.reshape(self._shape).min(axis=1)
        return margins


def fuse_stages(stages: Sequence[Stage]) -> list[Stage]:
    """Stages that give the same but for rounding, with less arithmetic.

    Weighted sums of kernel components are weighted sums of kernel values, so hundreds of
    components need never be made if LDA or a linear model reduces them to a few. A perceptron's
    first layer can standardise its inputs at no cost.
    """
    fused = list(stages[:1])
    for stage in stages[1:]:
        last = fused[-1]
        if isinstance(last, KernelMap) and isinstance(stage, Linear):
            fused[-1:] = _fuse(last, stage)
        elif isinstance(last, Standardise) and isinstance(stage, Perceptron):
            fused[-1:] = stage.after(last)
        else:
            fused.append(stage)
    return fused


def _fuse(kernel: KernelMap, linear: Linear) -> list[Stage]:
    factors, count = linear.weights.astype(np.float64), linear.n_outputs
    if count >= kernel.n_outputs:
        return [kernel, linear]
    with np.errstate(all="ignore"):
        weights, offsets = factors @ kernel.weights, factors @ kernel.offsets + linear.offsets
    if not (np.isfinite(weights).all() and np.isfinite(offsets).all()):
        return [kernel, linear]
    merged = replace(kernel, weights=weights, offsets=offsets)
    if linear.is_logits:
        return [merged, Linear(np.eye(count), np.zeros(count), is_logits=True)]
    return [merged]
