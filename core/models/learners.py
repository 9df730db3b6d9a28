"""The tables of estimators. Adding one is an entry here, and a stage if none can hold it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from ..runtime.limits import MAX_TREES
from ..runtime.options import KERNELS
from .learner import Grid, Hyperparameter, Learner, Params, RegularisationPath


class _LazyModule:
    """A sibling module, imported on first call: dialogs read these tables when QGIS starts."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, function: str) -> Callable[..., Any]:
        return partial(
            _call, self._name, function
        )  # not a lambda, so that fitted estimators pickle


def _call(module: str, function: str, *args: Any) -> Any:
    return getattr(import_module(f".{module}", __package__), function)(*args)


def _fixed(**grid: Any) -> Callable[[int, Params], Grid]:
    return partial(_same_grid, grid)


def _same_grid(grid: Grid, n_features: int, given: Params) -> Grid:
    return grid


def _trees(default: int) -> Hyperparameter:
    return Hyperparameter(default, int, 1, MAX_TREES, aliases=("n_estimators", "ntree"))


def _min_leaf(default: int) -> Hyperparameter:
    return Hyperparameter(default, int, 1, 1e9, aliases=("min_samples_leaf",))


def _cost(default: float) -> Hyperparameter:
    return Hyperparameter(default, float, 1e-9, 1e9, aliases=("cost",))


def _units(default: int) -> Hyperparameter:
    return Hyperparameter(default, int, 1, 2048)


def _penalty(default: float) -> Hyperparameter:
    return Hyperparameter(default, float, 0, 1e6)


boosting, trees = _LazyModule("boosting"), _LazyModule("trees")
parametric, svm = _LazyModule("parametric"), _LazyModule("svm")
ensemble, perceptron = _LazyModule("ensemble"), _LazyModule("perceptron")

_FOREST = Learner(
    "Random forest",
    trees.fit_forest,
    {
        "trees": _trees(500),
        "mtry": Hyperparameter(0, int, aliases=("max_features",)),
        "min_leaf": _min_leaf(1),
        "max_depth": Hyperparameter(0, int, high=1e6),
    },
    trees.mtry_grid,
    search_caps={"trees": 100},
    is_threaded=True,
    importance=trees.forest_importance,
)
_SVM = Learner(
    "Support vector machine",
    svm.fit_svc,
    {
        "kernel": Hyperparameter("rbf", words=KERNELS),
        "C": _cost(10.0),
        "gamma": Hyperparameter("scale", float, 1e-9, 1e6, words=("scale",)),
        "degree": Hyperparameter(3, int, 1, 5),
        "coef0": Hyperparameter("auto", float, -100, 100, words=("auto",)),
    },
    svm.svm_grid,
    always_tuned=("C", "gamma"),
    standardise=True,
    rare_weight=math.inf,
    path=RegularisationPath("C", svm.predict_costs),
    importance=svm.linear_weights,
)
_XGBOOST = Learner(
    "XGBoost",
    boosting.fit_xgboost,
    {
        "trees": _trees(100),
        "learning_rate": Hyperparameter(0.1, float, 1e-4, 1, aliases=("eta",)),
        "max_depth": Hyperparameter(6, int, 1, 30),
        "subsample": Hyperparameter(0.8, float, 0.01, 1),
        "colsample_bynode": Hyperparameter(1.0, float, 0.001, 1),
        "colsample_bytree": Hyperparameter(0.8, float, 0.001, 1),
        "min_child_weight": Hyperparameter(0.5, float),
        "reg_lambda": Hyperparameter(1.0, float, aliases=("lambda",)),
        "max_bin": Hyperparameter(64, int, 2, 4096),
    },
    _fixed(max_depth=(3, 6, 9), learning_rate=(0.05, 0.1, 0.3)),
    package="xgboost",
    rare_weight=20,
    importance=boosting.total_gain,
)
_CART = Learner(
    "Decision tree (CART)",
    trees.fit_cart,
    {
        "alpha": Hyperparameter(0.001, float, aliases=("ccp_alpha",)),
        "min_leaf": _min_leaf(1),
        "max_depth": Hyperparameter(0, int, high=1e6),
    },
    # Falling, so that ties go to the simpler tree.
    _fixed(
        alpha=(0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002, 0.0001, 0.0),
        min_leaf=(20, 5, 1),
    ),
    always_tuned=("alpha",),
    search_rows=8000,
    rare_weight=math.inf,
    importance=trees.cart_importance,
)
# A comparison gives a setting to all that have its name, so these avoid CART's and XGBoost's.
_PERCEPTRON = Learner(
    "Multilayer perceptron",
    perceptron.fit_perceptron,
    {
        "units": _units(48),
        "layers": Hyperparameter(1, int, 1, 8),
        "penalty": _penalty(1.0),
        "learning_rate_init": Hyperparameter(0.01, float, 1e-6, 1),
        "steps": Hyperparameter(0, int, high=1e7),
    },
    _fixed(penalty=(30.0, 10.0, 3.0, 1.0, 0.1, 0.01)),
    standardise=True,
    rare_weight=20,
)
_ENSEMBLE = Learner(
    "Ensemble (extra trees, SVM and perceptron)",
    ensemble.fit_ensemble,
    {
        "trees": _trees(200),
        "min_leaf": _min_leaf(1),
        "C": _cost(30.0),
        "gamma": _SVM.hyperparameters["gamma"],
        **_PERCEPTRON.hyperparameters,
        "units": _units(100),  # beside the other two, a larger perceptron takes little time
    },
    _fixed(C=(3.0, 30.0), penalty=(10.0, 3.0, 1.0, 0.1)),
    standardise=True,
    rare_weight=20,
)

CLASSIFIERS = {
    "random_forest": replace(_FOREST, fit_predict=trees.fit_predict_forest),
    "svm": _SVM,
    "xgboost": _XGBOOST,
    "extra_trees": replace(
        _FOREST,
        title="Extra trees",
        fit=trees.fit_extra_trees,
        importance=trees.extra_trees_importance,
    ),
    "cart": _CART,
    "knn": Learner(
        "k nearest neighbours",
        parametric.fit_neighbours,
        {"k": Hyperparameter(5, int, 1, 1000, aliases=("n_neighbors",))},
        _fixed(k=(1, 3, 5, 9, 15, 25)),
        standardise=True,
        rare_weight=5,
    ),
    "maximum_likelihood": Learner(
        "Gaussian maximum likelihood",
        parametric.fit_maximum_likelihood,
        {
            "shrinkage": Hyperparameter(0.0, float, 0, 1, aliases=("reg_param",)),
            "priors": Hyperparameter("equal", words=("equal", "proportional")),
        },
        _fixed(shrinkage=(0.0, 0.01, 0.1, 0.3, 0.6, 1.0)),
        standardise=True,
    ),
    "logistic": Learner(
        "Logistic regression",
        parametric.fit_logistic,
        {"C": _cost(1.0)},
        _fixed(C=(0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)),
        standardise=True,
        rare_weight=20,
        importance=parametric.logistic_weights,
    ),
    "naive_bayes": Learner(
        "Gaussian naive Bayes",
        parametric.fit_naive_bayes,
        {"smoothing": Hyperparameter(1e-9, float, aliases=("var_smoothing",))},
        _fixed(smoothing=(1e-9, 1e-6, 1e-4, 1e-2, 1e-1)),
        standardise=True,
    ),
    "mlp": _PERCEPTRON,
    "ensemble": _ENSEMBLE,
}

REGRESSORS = {
    "random_forest": _FOREST.changing(min_leaf=_min_leaf(5)),
    "cart": _CART.changing(min_leaf=_min_leaf(5)),
    "svm": replace(_SVM, fit=svm.fit_svr).changing(epsilon=Hyperparameter(0.1, float, 0, 10)),
    "xgboost": _XGBOOST,
    "linear": Learner(
        "Linear regression",
        parametric.fit_linear,
        {"alpha": Hyperparameter(0.0, float)},
        _fixed(alpha=(1000.0, 100.0, 10.0, 1.0, 0.1, 0.0)),
        standardise=True,
    ),
    # Least squares follows noise further than a log loss does, so the penalties are stronger.
    "mlp": _PERCEPTRON.changing(penalty=_penalty(3.0)),
    "ensemble": _ENSEMBLE.changing(penalty=_penalty(3.0), C=_cost(3.0), min_leaf=_min_leaf(3)),
}
