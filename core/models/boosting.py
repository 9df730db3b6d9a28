"""Gradient-boosted trees, fitted by XGBoost."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import xgboost

from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from ..samples.dataset import TrainingSet
from .learner import Fitted, Params
from .predictors.boosted import Boosted
from .rare import FEW_SAMPLES
from .weights import local_weights, target_unit

_MOST_EXACT_VALUES = 200_000


def fit_xgboost(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """A model of class probabilities or of one value."""
    document = boost(data, params).save_raw("json")
    if (unit := target_unit(data)) != 1:
        document = _times(document, unit)
    return Fitted(Boosted(np.frombuffer(document, np.uint8)))


def _times(document: bytes, factor: float) -> bytes:
    """The JSON of a regressor whose values are `factor` times as large."""
    model = json.loads(document)
    sizes = model["learner"]["learner_model_param"]
    sizes["base_score"] = repr(float(sizes["base_score"].strip("[]")) * factor)
    for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
        tree["base_weights"] = [weight * factor for weight in tree["base_weights"]]
        for node, child in enumerate(tree["left_children"]):
            if child < 0:
                tree["split_conditions"][node] *= factor
    return json.dumps(model).encode()


def total_gain(data: TrainingSet, params: Params, job: Job) -> Array:
    """Each feature's share of the gain of all splits."""
    gains = boost(data, params).get_score(importance_type="total_gain")
    scores = np.array([gains.get(f"f{index}", 0.0) for index in range(data.X.shape[1])])
    return data.by_feature(scores / (scores.sum() or 1))


def boost(data: TrainingSet, params: Params) -> Any:
    """The booster, in `target_unit`s. One thread gives the same result on any machine."""
    settings = {name: value for name, value in params.items() if name != "trees"}
    settings |= {"tree_method": "hist", "nthread": 1, "seed": data.seed, "verbosity": 0}
    if data.target_type.is_classification:
        settings |= {"objective": "multi:softprob", "num_class": data.n_classes}
        has_rare = np.bincount(data.y).min() < FEW_SAMPLES
        if has_rare and data.X.size <= _MOST_EXACT_VALUES and params["colsample_bynode"] == 1:
            # A histogram cuts at a lone sample's own value, not halfway to the next class.
            settings["tree_method"] = "exact"
    y = data.y / target_unit(data)
    rows = xgboost.DMatrix(data.X, y, weight=local_weights(data), nthread=1)
    booster = xgboost.Booster(settings, [rows])
    for step in range(params["trees"]):
        checkpoint()
        booster.update(rows, step)
    return booster
