"""An XGBoost model, kept in XGBoost's own JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...arrays import Array
from .stage import Columns, Stage, require, require_array


@dataclass(frozen=True, eq=False)
class Boosted(Stage):
    """`document` is the JSON as UTF-8 bytes. It gives class probabilities, or one value."""

    kind: ClassVar[str] = "xgboost"

    document: Array

    def __post_init__(self) -> None:
        require_array("document", self.document, "u", None)
        require(self.n_inputs > 0, "a feature")

    @property
    def n_inputs(self) -> int:
        return int(self._sizes["num_feature"])

    @property
    def n_outputs(self) -> int:
        return max(int(self._sizes["num_class"]), 1)

    def apply(self, columns: Columns) -> Array:
        rows = np.ascontiguousarray(np.array(columns, np.float32).T)
        return self._booster.inplace_predict(rows).reshape(len(rows), self.n_outputs).T

    @cached_property
    def _sizes(self) -> dict[str, str]:
        return dict(json.loads(self.document.tobytes())["learner"]["learner_model_param"])

    @cached_property
    def _booster(self) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.document.tobytes()))
