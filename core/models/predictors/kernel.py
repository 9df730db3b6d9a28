"""Class probabilities from a support vector machine's one-against-one decisions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...arrays import Array
from .kernel_sums import Kernel, KernelSums, map_blocks
from .stage import Columns, Stage, require, require_array, softmax


@dataclass(frozen=True, eq=False)
class SupportVectors(Stage):
    """A fitted classifier in libsvm's layout, for standardised inputs.

    `vectors` (vectors, features) come class by class, `counts` (classes,) of each. `weights`
    (classes - 1, vectors) gives a vector's part in its class's duels with the other classes in
    order. `intercepts` has one value a duel: (0, 1), (0, 2), ... (1, 2), ... A positive decision
    is a win for the earlier class.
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

        Only a class that wins all its duels has a positive margin, and libsvm picks that class.
        """
        duels = self._duels
        return map_blocks(duels.margins, columns, self.n_outputs, duels.width)

    def apply(self, columns: Columns) -> Array:
        """The softmax of `temperature` times the margins, as float32 (classes, rows)."""
        return softmax(self.margins(columns), self.temperature)

    @cached_property
    def _duels(self) -> _Duels:
        with np.errstate(all="ignore"):
            return _Duels(self)


class _Duels:
    """A machine's numbers as a table (classes, opponents), where positive favours the class."""

    def __init__(self, machine: SupportVectors) -> None:
        classes = machine.n_outputs
        # A multiple of every BLAS kernel's width, and narrower when there are many duels.
        self.width = 192 * min(8, max(1, (1 << 12) // classes**2))
        self._shape = classes, classes - 1, self.width
        first, second = np.triu_indices(classes, 1)
        earlier, later = first * (classes - 1) + second - 1, second * (classes - 1) + first
        self._opponent = np.empty(2 * len(first), np.intp)
        self._opponent[earlier], self._opponent[later] = later, earlier
        self._intercepts = np.empty((2 * len(first), 1))
        self._intercepts[earlier, 0] = machine.intercepts
        self._intercepts[later, 0] = -machine.intercepts
        owner = np.repeat(np.arange(classes), machine.counts)
        signed = machine.weights * np.where(np.arange(classes - 1)[:, None] < owner, -1.0, 1.0)
        edges = np.cumsum(machine.counts)[:-1]
        groups = zip(np.split(machine.vectors, edges), np.split(signed, edges, 1), strict=True)
        self._planes: Array | None = None
        if machine.kernel == "linear":
            halves = np.concatenate([weights @ vectors for vectors, weights in groups])
            self._planes = halves - halves[self._opponent]
        else:
            kernel = Kernel(machine.kernel, machine.gamma, machine.degree, machine.coef0)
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
            decisions -= decisions.take(self._opponent, axis=0)
        decisions += self._intercepts
        margins: Array = decisions.reshape(self._shape).min(axis=1)
        return margins
