"""The result of comparing ways of training on the same folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from ..accuracy.metrics import ratio
from ..accuracy.significance import LEVEL
from ..arrays import Array
from ..models.model import Model
from ..models.results import Training
from ..samples.table import Table, column_of
from .feature_sets import FeatureSet


@dataclass(frozen=True)
class Row:
    """One model. Accuracies are cross-validated unless they say otherwise.

    `fit_s` is the time of the final fit, and `predict_us` the microseconds a row on one thread.
    `p_best` tests the row against the most accurate, and `p_all` against its classifier on all
    features; they are None where there is nothing to test.
    """

    classifier: str
    method: str
    reduction: str
    feature_set: str
    n_features: int
    accuracy: float
    accuracy_sd: float
    balanced_accuracy: float
    kappa: float
    macro_f1: float
    oob_error: float | None
    test_accuracy: float | None
    fit_s: float
    predict_us: float
    features: str
    cos: float = 0.0
    p_best: float | None = None
    p_all: float | None = None


@dataclass(frozen=True, eq=False)
class Comparison:
    """`rows[winner]` is the best by `criterion`, and `training` its model and evidence.

    The best of many scores is partly luck. `cv_accuracy` is free of that: each fold is scored with
    the winner of the other folds.
    """

    rows: Sequence[Row]
    sets: Sequence[FeatureSet]
    winner: int
    criterion: str
    cos_weight: float
    cv_accuracy: float
    training: Training

    @property
    def model(self) -> Model:
        return self.training.model

    def table(self) -> Table:
        """A row a model, in the order in which they were tried."""
        records = [asdict(row) for row in self.rows]
        for index, record in enumerate(records):
            for name in ("best", "all"):
                p = record[f"p_{name}"]
                record[f"differs_{name}"] = None if p is None else int(p < LEVEL)
            record |= {"winner": int(index == self.winner), "features": record.pop("features")}
        columns = {name: column_of(record[name] for record in records) for name in records[0]}
        for name in ("oob_error", "test_accuracy", "p_best", "p_all"):
            columns[name] = columns[name].astype(np.float64)
        return Table("comparison", columns)


def optimisation_score(accuracies: Array, used: Array, available: int, weight: float) -> Array:
    """The Classification Optimization Score, after Georganos et al. 2018.

    It is a harmonic mean of the share of features saved and the accuracy relative to the best,
    in which accuracy counts `weight` squared times as much.
    """
    saved, relative = 1 - used / available, np.nan_to_num(ratio(accuracies, accuracies.max()))
    return np.nan_to_num(ratio((1 + weight**2) * saved * relative, weight**2 * saved + relative))
