"""What a kind of estimator has to provide."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..runtime.limits import SEARCH_ROWS
from .hyperparameters import Hyperparameter

if TYPE_CHECKING:
    from ..runtime.arrays import Array
    from ..runtime.job import Job
    from .out_of_bag import OutOfBag
    from .predictors.stage import Stage

Params = Mapping[str, Any]
Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Problem:
    """Complete float32 (rows, features) and labels in which every class from 0 up occurs.

    If `n_classes` is 0, `y` holds the values of a continuous target.
    `weights` balance the classes, if asked. `is_final` marks the fit that becomes the model,
    which alone is worth diagnosing.
    """

    X: Array
    y: Array
    n_classes: int
    groups: Array
    weights: Array | None
    seed: int
    is_final: bool = False

    @property
    def strata(self) -> Array:
        """The class of each row; all 0 for a continuous target."""
        return self.y if self.n_classes else (0 * self.y).astype(int)


class Fitted(NamedTuple):
    """An exported estimator, with what the user should know about the fit."""

    stage: Stage
    remarks: tuple[str, ...] = ()
    out_of_bag: OutOfBag | None = None


class Shortcut(NamedTuple):
    """Predictions (candidates, rows) for candidates that differ only in `key`, sharing work."""

    key: str
    predict: Callable[[Problem, Sequence[Params], Array], Array]


@dataclass(frozen=True)
class Learner:
    """One entry of the table of estimators.

    `grid` gives the values to search for a number of features and the settings that the user
    fixed; those named in `always_tuned` are searched unless fixed. `quick` caps settings during
    searches. `importance` ranks features where the estimator has its own way. `is_threaded` says
    that one fit already uses every thread. `package` has to be installed.
    """

    title: str
    fit: Callable[[Problem, Params, Job], Fitted]
    hyperparameters: Mapping[str, Hyperparameter]
    grid: Callable[[int, Params], Grid]
    always_tuned: tuple[str, ...] = ()
    quick: Params = field(default_factory=dict)
    search_rows: int = SEARCH_ROWS
    package: str = "sklearn"
    standardise: bool = False
    is_threaded: bool = False
    shortcut: Shortcut | None = None
    importance: Callable[[Problem, Params, Job], Array | None] | None = None

    def changing(self, **settings: Hyperparameter) -> Learner:
        """The same estimator with other or further settings."""
        return replace(self, hyperparameters={**self.hyperparameters, **settings})
