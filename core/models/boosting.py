"""Gradient-boosted trees, fitted by XGBoost."""

from __future__ import annotations

from typing import Any

import numpy as np
import xgboost

from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from .learner import Fitted, Params, Problem
from .predictors.boosted import Boosted


def fit_xgboost(problem: Problem, params: Params, job: Job) -> Fitted:
    """A model of class probabilities or of one value."""
    return Fitted(Boosted(np.frombuffer(boost(problem, params).save_raw("json"), np.uint8)))


def total_gain(problem: Problem, params: Params, job: Job) -> Array:
    """Each feature's share of the gain of all splits."""
    gains = boost(problem, params).get_score(importance_type="total_gain")
    scores = np.array([gains.get(f"f{index}", 0.0) for index in range(problem.X.shape[1])])
    return scores / (scores.sum() or 1)


def boost(problem: Problem, params: Params) -> Any:
    """The booster. It uses one thread, so that the result is the same on any machine."""
    settings = {name: value for name, value in params.items() if name != "trees"}
    settings |= {"tree_method": "hist", "nthread": 1, "seed": problem.seed, "verbosity": 0}
    if problem.n_classes:
        settings |= {"objective": "multi:softprob", "num_class": problem.n_classes}
    rows = xgboost.DMatrix(problem.X, problem.y, weight=problem.weights, nthread=1)
    booster = xgboost.Booster(settings, [rows])
    for step in range(params["trees"]):
        checkpoint()
        booster.update(rows, step)
    return booster
