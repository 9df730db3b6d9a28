"""The table of estimators. Adding one is an entry here, and a stage if none can hold it."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from ..limits import MAX_TREES
from ..options import KERNELS
from .hyperparameters import Hyperparameter
from .learner import Learner, Shortcut


class _Later:
    """A sibling module, imported on first call: dialogs read this table when QGIS starts."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, function: str) -> Callable[..., Any]:
        return lambda *args: getattr(import_module(f".{self._name}", __package__), function)(*args)


forests, svm = _Later("forests"), _Later("svm")

_FOREST = {
    "trees": Hyperparameter(500, int, 1, MAX_TREES, aliases=("n_estimators", "ntree")),
    "mtry": Hyperparameter(0, int, aliases=("max_features",)),
    "min_leaf": Hyperparameter(1, int, 1, 1e9, aliases=("min_samples_leaf",)),
    "max_depth": Hyperparameter(0, int, high=1e6),
}
_SVM = {
    "kernel": Hyperparameter("rbf", words=KERNELS),
    "C": Hyperparameter(10.0, float, 1e-9, 1e9, aliases=("cost",)),
    "gamma": Hyperparameter("scale", float, 1e-9, 1e6, words=("scale",)),
    "degree": Hyperparameter(3, int, 1, 5),
    "coef0": Hyperparameter("auto", float, -100, 100, words=("auto",)),
}

CLASSIFIERS = {
    "random_forest": Learner(
        "Random forest",
        forests.fit_forest,
        _FOREST,
        forests.mtry_grid,
        quick={"trees": 100},
        is_threaded=True,
        importance=forests.forest_importance,
    ),
    "svm": Learner(
        "Support vector machine",
        svm.fit_svm,
        _SVM,
        svm.svm_grid,
        always_tuned=("C", "gamma"),
        standardise=True,
        shortcut=Shortcut("C", svm.predict_costs),
        importance=svm.linear_weights,
    ),
}
