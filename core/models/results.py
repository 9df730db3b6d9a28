"""A trained model and the evidence about it. Parts that do not apply are None."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..metrics.scores import Confusion, Residuals
from ..metrics.weighted import weights_of
from ..runtime.arrays import Array
from ..samples.dataset import Samples
from ..samples.folds import Folds
from ..samples.groups import HELD_OUT
from .model import Model
from .out_of_bag import OutOfBag
from .recipe import Recipe
from .reduction import Projection
from .search import Search

NOT_MAP_ACCURACY = (
    "This is not the map's accuracy, which needs an independent probability sample of the map."
)
_WEIGHTED = "Each sample counts as the labelled pixels that it stands for. "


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
        """Score the held-out predictions."""
        names, scored = samples.legend.names, folds.scored
        held = [folds.split(fold)[1] for fold in range(folds.count)]

        def confusion(rows: Array) -> Confusion:
            weights = weights_of(samples.weights, rows)
            return Confusion.of(names, predicted[rows], samples.y[rows], weights)

        return cls(
            predicted=predicted,
            scored=scored,
            confusion=confusion(scored),
            fold_accuracies=np.array([confusion(rows).accuracy for rows in held if len(rows)]),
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
            + _WEIGHTED * self.confusion.is_weighted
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
    """The same for a numeric target. `residuals` holds the scored rows."""

    residuals: Residuals
    fold_rmses: Array
    held_out: str

    @classmethod
    def of(cls, samples: Samples, folds: Folds, predicted: Array) -> RegressionValidation:
        """Score the held-out predictions."""
        held = [folds.split(fold)[1] for fold in range(folds.count)]
        residuals = Residuals(predicted, samples.y, samples.weights)
        return cls(
            residuals.take(folds.scored),
            np.array([residuals.take(rows).rmse for rows in held]),
            HELD_OUT[samples.grouping],
        )

    def summary(self) -> str:
        """The headline, for the log."""
        errors = self.residuals
        return (
            f"Cross-validated, with {self.held_out}: RMSE {errors.rmse:.4g} (from "
            f"{self.fold_rmses.min():.4g} to {self.fold_rmses.max():.4g} over "
            f"{len(self.fold_rmses)} folds), MAE {errors.mae:.4g}, R² {errors.r2:.3f}. "
            f"{_WEIGHTED * (errors.weights is not None)}{NOT_MAP_ACCURACY}"
        )

    def record(self) -> dict[str, Any]:
        """What the model file keeps."""
        return {"fold_rmses": self.fold_rmses.tolist(), "held_out": self.held_out}


@dataclass(frozen=True, eq=False)
class Trained:
    """What classification and regression have in common."""

    figure_format: ClassVar[str]

    model: Model
    samples: Samples
    recipe: Recipe
    projections: tuple[Projection, ...]
    search: Search | None
    out_of_bag: OutOfBag | None
    remarks: tuple[str, ...]
    fit_seconds: float

    @property
    def inputs(self) -> list[str]:
        """What the estimator learns from: the model's features, or their components."""
        return self.projections[-1].names if self.projections else list(self.model.features)

    @property
    def n_inputs(self) -> int:
        """The columns that the estimator sees, of which a categorical feature has several."""
        return self.model.stages[-1].n_inputs

    @property
    def oob_error(self) -> float | None:
        """A share of the samples, or an RMSE."""
        return _defined(self.out_of_bag.error) if self.out_of_bag else None


@dataclass(frozen=True, eq=False)
class Training(Trained):
    """A classifier. There is no validation if too few classes have more than one group.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> training = core.train(table, "naive_bayes")
    >>> training.validation.confusion.counts.shape, training.test_accuracy
    ((6, 6), None)
    """

    figure_format = ".1%"

    validation: CrossValidation | None
    test: Confusion | None

    @property
    def cv_accuracy(self) -> float | None:
        return self.validation.accuracy if self.validation else None

    @property
    def test_accuracy(self) -> float | None:
        return self.test.accuracy if self.test else None

    @property
    def figures(self) -> dict[str, float | None]:
        """The headline figures by name."""
        return {name: getattr(self, name) for name in ("cv_accuracy", "oob_error", "test_accuracy")}


@dataclass(frozen=True, eq=False)
class Regression(Trained):
    """A regressor. There is no validation if the samples are a single group.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> regression = core.train(core.prepare_samples(table, target_field="B03"), "linear")
    >>> regression.figures["cv_r2"] > 0.9
    True
    """

    figure_format = ".4g"

    validation: RegressionValidation | None
    test: Residuals | None

    @property
    def figures(self) -> dict[str, float | None]:
        """The headline figures by name."""
        sets = {"cv": self.validation.residuals if self.validation else None, "test": self.test}
        errors = {
            f"{prefix}_{name}": _defined(getattr(residuals, name)) if residuals else None
            for prefix, residuals in sets.items()
            for name in ("rmse", "mae", "r2")
        }
        return {**errors, "oob_error": self.oob_error}


def _defined(figure: float) -> float | None:
    return None if math.isnan(figure) else figure
