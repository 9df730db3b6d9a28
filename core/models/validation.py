"""The accuracy of a way of training, on rows that each fit did not see."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..accuracy.metrics import Confusion, Residuals
from ..arrays import Array
from ..samples.dataset import Samples
from ..samples.folds import Folds

NOT_MAP_ACCURACY = (
    "This is not the map's accuracy, which needs an independent probability sample of the map."
)
HELD_OUT = {
    "groups": "whole groups held out",
    "blocks": "whole spatial blocks held out",
    "rows": "single samples held out",
}


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """`predicted` has an entry for every sample, which counts only where `scored`.

    `unassessed` names the classes that have a single group, and so are only trained on.
    """

    predicted: Array
    scored: Array
    confusion: Confusion
    fold_accuracies: Array
    unassessed: list[str]
    held_out: str

    @classmethod
    def of(cls, samples: Samples, folds: Folds, predicted: Array) -> CrossValidation:
        """Tally the held-out predictions."""
        names, scored = samples.legend.names, folds.scored
        right = predicted == samples.y
        held = [folds.split(fold)[1] for fold in range(folds.count)]
        return cls(
            predicted=predicted,
            scored=scored,
            confusion=Confusion.of(names, predicted[scored], samples.y[scored]),
            fold_accuracies=np.array([right[rows].mean() for rows in held if len(rows)]),
            unassessed=[names[index] for index in np.unique(samples.y[~scored])],
            held_out=HELD_OUT[samples.grouping],
        )

    @property
    def accuracy(self) -> float:
        return self.confusion.accuracy

    @property
    def spread(self) -> float:
        """The standard deviation of the folds' accuracies."""
        return float(self.fold_accuracies.std(ddof=1)) if len(self.fold_accuracies) > 1 else 0.0

    def summary(self) -> str:
        """The headline, for the log."""
        return (
            f"Cross-validated accuracy, with {self.held_out}: {self.accuracy:.1%} (balanced "
            f"{self.confusion.balanced_accuracy:.1%}; from {self.fold_accuracies.min():.1%} to "
            f"{self.fold_accuracies.max():.1%} over {len(self.fold_accuracies)} folds). "
            + NOT_MAP_ACCURACY
        )

    def record(self) -> dict[str, Any]:
        """What the model file keeps."""
        return {
            "cv_balanced_accuracy": self.confusion.balanced_accuracy,
            "fold_accuracies": self.fold_accuracies.tolist(),
            "confusion_predicted_by_true": self.confusion.counts.tolist(),
            "unassessed": self.unassessed,
            "held_out": self.held_out,
        }


@dataclass(frozen=True, eq=False)
class RegressionValidation:
    """The same for a continuous target. `residuals` holds the scored rows."""

    residuals: Residuals
    fold_rmses: Array
    held_out: str

    @classmethod
    def of(cls, samples: Samples, folds: Folds, predicted: Array) -> RegressionValidation:
        """Tally the held-out predictions."""
        held = [folds.split(fold)[1] for fold in range(folds.count)]
        return cls(
            Residuals(predicted[folds.scored], samples.y[folds.scored]),
            np.array([Residuals(predicted[rows], samples.y[rows]).rmse for rows in held]),
            HELD_OUT[samples.grouping],
        )

    def summary(self) -> str:
        """The headline, for the log."""
        errors = self.residuals
        return (
            f"Cross-validated, with {self.held_out}: RMSE {errors.rmse:.4g} (from "
            f"{self.fold_rmses.min():.4g} to {self.fold_rmses.max():.4g} over "
            f"{len(self.fold_rmses)} folds), MAE {errors.mae:.4g}, R² {errors.r2:.3f}. "
            f"{NOT_MAP_ACCURACY}"
        )

    def record(self) -> dict[str, Any]:
        """What the model file keeps."""
        return {"fold_rmses": self.fold_rmses.tolist(), "held_out": self.held_out}
