"""What edge-aware smoothing has measured of an image, as a model keeps it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..runtime.arrays import Array
from .predictors.linear import Linear, Standardise
from .predictors.stage import Stage, require, require_array

MOST_COMPONENTS = 6
MOST_DISAGREEMENT = 256.0


@dataclass(frozen=True, eq=False)
class Smoothing:
    """How to tell which neighbours are alike, and how far to even out their probabilities.

    `components` is (components, features): the principal axes of the features, less `mean` and over
    `scale`, each shortened by how noisy it is. `distance` is the typical squared distance along
    them between neighbours of one class. `code_weights` multiplies the weight of neighbours whose
    codes differ in a categorical feature, and is 1 for the other features. `strengths` is (classes,
    classes), for neighbours that were predicted as those two: from 0, where they exchange nothing,
    to 1. A distance counts 1 + `disagreement` times where the two pixels are sure of different
    classes.
    """

    mean: Array
    scale: Array
    components: Array
    code_weights: Array
    strengths: Array
    distance: float
    disagreement: float

    def __post_init__(self) -> None:
        count = self.stages[0].n_inputs
        require_array("components", self.components, "f", None, count)
        require(len(self.components) <= MOST_COMPONENTS, f"at most {MOST_COMPONENTS} components")
        require((np.abs(self.components) <= 1.001).all(), "components of at most unit length")
        require_array("code_weights", self.code_weights, "f", count)
        require_array("strengths", self.strengths, "f", *[len(self.strengths)] * 2)
        for shares in self.code_weights, self.strengths:
            require(((shares >= 0) & (shares <= 1)).all(), "weights and strengths of 0 to 1")
        for number in self.distance, self.disagreement:
            require(type(number) in (int, float), "a number")
        require(0 <= self.distance < 1e30, "a distance of 0 or more")
        require(0 <= self.disagreement <= MOST_DISAGREEMENT, "a disagreement within its limits")

    @property
    def strength(self) -> float:
        """The strength of the map as a whole, which some classes may lack. 0 changes nothing."""
        return float(self.strengths.max())

    @cached_property
    def stages(self) -> tuple[Stage, Stage]:
        """They turn the features into the components."""
        offsets = np.zeros(len(self.components))
        return Standardise(self.mean, self.scale), Linear(self.components, offsets)
