"""Target types: all that depends on whether a model predicts classes or a numeric value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self, override

import numpy as np

from ..rasters.legend import Legend
from ..runtime.arrays import Array


class TargetType(ABC):
    """How to read a target vector `y` and a model's `outputs`, which are (outputs, rows).

    Strata are what folds and subsets keep in balance: the classes, or one for a numeric target.
    """

    is_classification: ClassVar[bool]
    argument: ClassVar[str]
    """The argument that names a field of this type."""

    legend: Legend

    @property
    @abstractmethod
    def n_strata(self) -> int:
        """The number of strata, and of the outputs that estimate the target."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """The stratum of each row."""

    @abstractmethod
    def is_labelled(self, y: Array) -> Array:
        """Which rows have a target."""

    @abstractmethod
    def compact(self, y: Array) -> tuple[Self, Array, Array]:
        """The type with only the strata that occur, their indices, and `y` in its terms."""

    @abstractmethod
    def expand(self, y: Array, present: Array) -> Array:
        """The inverse of `compact`."""

    @abstractmethod
    def accepts(self, n_outputs: int) -> bool:
        """Whether a model of this target can have so many outputs."""

    @abstractmethod
    def predictions(self, outputs: Array) -> Array:
        """The `y` that the outputs predict."""

    @abstractmethod
    def ideal_outputs(self, y: Array) -> Array:
        """The (strata, rows) that a perfect model would give."""

    @abstractmethod
    def scores(self, predicted: Array, y: Array) -> Array:
        """A score for each prediction, higher for better."""

    @abstractmethod
    def labels(self, y: Array) -> Array:
        """`y` as the samples were labelled."""

    def value_range(self, y: Array) -> Array | None:
        """The lowest and the highest value, if values have an order."""
        return None


@dataclass(frozen=True)
class Classes(TargetType):
    """`y` indexes the legend, with -1 for no label. Outputs are probabilities, scores 0 or 1."""

    is_classification = True
    argument = "class_field"

    legend: Legend

    @property
    @override
    def n_strata(self) -> int:
        return len(self.legend)

    @override
    def strata(self, y: Array) -> Array:
        return y

    @override
    def is_labelled(self, y: Array) -> Array:
        return y >= 0

    @override
    def compact(self, y: Array) -> tuple[Self, Array, Array]:
        present, y = np.unique(y, return_inverse=True)
        return type(self)(self.legend.subset(present)), present, y

    @override
    def expand(self, y: Array, present: Array) -> Array:
        return present[y]

    @override
    def accepts(self, n_outputs: int) -> bool:
        return n_outputs == len(self.legend) > 1

    @override
    def predictions(self, outputs: Array) -> Array:
        return most_probable(outputs)

    @override
    def ideal_outputs(self, y: Array) -> Array:
        return np.arange(len(self.legend))[:, None] == y

    @override
    def scores(self, predicted: Array, y: Array) -> Array:
        return (predicted == y).astype(np.float64)

    @override
    def labels(self, y: Array) -> Array:
        return self.legend.labels[y]


@dataclass(frozen=True)
class Numeric(TargetType):
    """`y` holds values, with NaN for none. Scores are negative squared errors.

    The outputs are the value and perhaps its spread. The legend is empty, as model files store it.
    """

    is_classification = False
    argument = "target_field"
    legend = Legend(())

    @property
    @override
    def n_strata(self) -> int:
        return 1

    @override
    def strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.int64)

    @override
    def is_labelled(self, y: Array) -> Array:
        return ~np.isnan(y)

    @override
    def compact(self, y: Array) -> tuple[Self, Array, Array]:
        return self, np.zeros(1, np.int64), y

    @override
    def expand(self, y: Array, present: Array) -> Array:
        return y

    @override
    def accepts(self, n_outputs: int) -> bool:
        return n_outputs <= 2

    @override
    def predictions(self, outputs: Array) -> Array:
        return outputs[0].astype(np.float64)

    @override
    def ideal_outputs(self, y: Array) -> Array:
        return y[None]

    @override
    def scores(self, predicted: Array, y: Array) -> Array:
        return -np.square(predicted - y)

    @override
    def labels(self, y: Array) -> Array:
        return y

    @override
    def value_range(self, y: Array) -> Array:
        return np.array([y.min(), y.max()])


def as_target_type(given: TargetType | Legend) -> TargetType:
    """The type itself, or the one that a legend stands for in a model file."""
    if isinstance(given, Legend):
        return Classes(given) if given else Numeric()
    return given


def most_probable(probabilities: Array) -> Array:
    """The row index of each column's maximum, the first of ties, as uint8.

    `argmax` along the first axis would transpose the whole array.
    """
    best, winner = probabilities[0].copy(), np.zeros(probabilities.shape[1], np.uint8)
    for index, row in enumerate(probabilities[1:], 1):
        np.maximum(winner, (row > best).view(np.uint8) * np.uint8(index), out=winner)
        np.maximum(best, row, out=best)
    return winner
