"""A trained model and the evidence about it. Parts that do not apply are None."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..accuracy.metrics import Confusion, Residuals
from ..samples.dataset import Samples
from .model import Model
from .out_of_bag import OutOfBag
from .recipe import Recipe
from .reduction import Projection
from .search import Search
from .validation import CrossValidation, RegressionValidation


@dataclass(frozen=True, eq=False)
class Trained:
    """What classification and regression have in common."""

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
        """What the estimator sees: the model's features, or their components."""
        return self.projections[-1].names if self.projections else list(self.model.features)

    @property
    def oob_error(self) -> float | None:
        """A share of the samples, or an RMSE."""
        return _defined(self.out_of_bag.error) if self.out_of_bag else None


@dataclass(frozen=True, eq=False)
class Training(Trained):
    """A classifier. There is no validation if too few classes have more than one group."""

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
    """A regressor. There is no validation if the samples are a single group."""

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
