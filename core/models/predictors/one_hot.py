"""One-hot encoding: an indicator for each category of a categorical feature."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...runtime.arrays import Array
from ...runtime.limits import MAX_FEATURES
from .stage import Columns, Stage, require, require_array


@dataclass(frozen=True, eq=False)
class OneHot(Stage):
    """Each output is its input `feature` or, if `is_indicator`, whether that equals its `code`.

    A code that has no indicator gives 0 in all those of its feature.
    """

    kind: ClassVar[str] = "one_hot"

    n_features: int
    feature: Array
    is_indicator: Array
    code: Array

    def __post_init__(self) -> None:
        require(type(self.n_features) is int, "a number of features")
        require_array("feature", self.feature, "iu", None)
        require_array("is_indicator", self.is_indicator, "b", len(self.feature))
        require_array("code", self.code, "f", len(self.feature))
        require(0 < len(self.feature) <= 2 * MAX_FEATURES, "a possible number of indicators")
        require(0 <= self.feature.min() <= self.feature.max() < self.n_features, "known features")

    @classmethod
    def of(cls, n_features: int, codes: Mapping[int, Array]) -> OneHot:
        """The stage for the `codes` of some features, given by index. The rest pass through."""
        parts = [codes.get(index, np.zeros(1)) for index in range(n_features)]
        feature = np.repeat(np.arange(n_features), [len(part) for part in parts])
        code = np.concatenate(parts).astype(np.float32)
        return cls(n_features, feature, np.isin(feature, list(codes)), code)

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.feature)

    def apply(self, columns: Columns) -> Array:
        return np.array(self.feed(columns), np.float32)

    def feed(self, columns: Columns) -> Columns:
        """An indicator takes a byte a row, and a measurement is not copied."""
        coded = np.unique(self.feature[self.is_indicator]).tolist()
        values = {index: np.asarray(columns[index], np.float32) for index in coded}
        outputs = zip(self.feature.tolist(), self.is_indicator, self.code, strict=True)
        return [
            (values[index] == code).view(np.uint8) if is_indicator else columns[index]
            for index, is_indicator, code in outputs
        ]
