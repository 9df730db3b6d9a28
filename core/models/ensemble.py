"""The mean of extra trees, an SVM and a perceptron, whose errors differ enough to cancel."""

from dataclasses import replace

import numpy as np

from ..runtime.job import Job
from ..samples.dataset import TrainingSet
from ..samples.subsampling import quota_draw
from .learner import Fitted, Params
from .perceptron import fit_perceptron
from .predictors.average import Average
from .svm import fit_svc, fit_svr
from .trees import fit_extra_trees
from .weights import local_weights, target_scale

_SVM = {"kernel": "rbf", "degree": 3, "coef0": "auto", "epsilon": 0.1}
_SVM_ROWS = 4000
_LEAST_PER_CLASS = 50
_LEAST_TRIED = 10
# Margins have the same unit in any fit, so one factor makes the SVM about as sure as the others.
_TEMPERATURE = 2.0


def fit_ensemble(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """All three on the same standardised rows."""
    members = (fit(data, params, job) for fit in (_trees, _machine, fit_perceptron))
    stages, remarks, _ = zip(*members, strict=True)
    return Fitted(Average(stages), sum(remarks, ()))


def _trees(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """A numeric target is standardised: scikit-learn takes a tiny variance for none."""
    params = {**params, "mtry": 0, "max_depth": 0}
    if data.target_type.is_classification:
        return fit_extra_trees(data, params, job)
    mean, scale = target_scale(data)
    params["mtry"] = max(data.X.shape[1] // 3, _LEAST_TRIED)
    forest = fit_extra_trees(replace(data, y=(data.y - mean) / (scale or 1)), params, job).stage
    value = vars(forest)["value"].astype(np.float64) * scale + mean
    return Fitted(replace(forest, value=value.astype(np.float32)))


def _machine(data: TrainingSet, params: Params, job: Job) -> Fitted:
    data, params = _bounded(data), {**_SVM, **params}
    if not data.target_type.is_classification:
        return fit_svr(data, params, job)
    fitted = fit_svc(data, params, job)
    return fitted._replace(stage=replace(fitted.stage, temperature=_TEMPERATURE))


def _bounded(data: TrainingSet) -> TrainingSet:
    """Few enough rows for an SVM to fit and to map with. Weights keep each class's share."""
    if len(data.y) <= _SVM_ROWS:
        return data
    strata, share = data.target_type.strata(data.y), _SVM_ROWS / len(data.y)
    counts, weights = np.bincount(strata), local_weights(data)
    quotas = np.ceil(share * counts).clip(_LEAST_PER_CLASS).clip(max=counts)
    rows = np.sort(quota_draw(strata, quotas, data.seed))
    weights = (share * counts / quotas)[strata] * (1 if weights is None else weights)
    X, y, groups = data.X[rows], data.y[rows], data.groups[rows]
    return TrainingSet(X, y, data.target_type, groups, weights[rows], data.seed)
