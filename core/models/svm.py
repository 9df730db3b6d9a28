"""Support vector machines: fitting, searching the cost over one kernel matrix, and calibrating."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn import config_context
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC, SVR

from ..metrics.weighted import moments, weights_of
from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from ..samples.dataset import TrainingSet
from .learner import Fitted, Grid, Params
from .predictors.kernels import KernelMap, SupportVectors
from .weights import local_weights, sampling_weights, target_scale

DECADES = tuple(10.0**power for power in range(-3, 4))
_SEARCH_ITERATIONS = 10
_FINAL_ITERATIONS = 25
_LEAST_ITERATIONS = 20_000
_UNCALIBRATED = 2.0
_ABSENT = -1e6


def fit_svc(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """A classifier whose temperature is still to be calibrated."""
    machine, kernel, remarks = _fit_final(data, params)
    return Fitted(SupportVectors.from_svc(machine, machine.support_vectors_, **kernel), remarks)


def fit_svr(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """A regressor, in the units of the target."""
    machine, kernel, remarks = _fit_final(data, params)
    vectors, (weights, offset) = machine.support_vectors_, _in_target_units(machine, data)
    if not weights.size:  # a constant function has no vectors, but the stage needs one
        vectors, weights = np.zeros((1, data.X.shape[1])), np.zeros((1, 1))
    return Fitted(KernelMap(vectors, weights, offset, **kernel), remarks)


def _fit_final(data: TrainingSet, params: Params) -> tuple[Any, dict[str, Any], tuple[str, ...]]:
    kernel = _kernel(data, params)
    limit = max(_FINAL_ITERATIONS * len(data.y), 10 * _LEAST_ITERATIONS)
    machine = _fit(data, data.X, params, limit, {**kernel, "kernel": _library_name(kernel)})
    remark = "The SVM stopped at its iteration limit. A lower cost would let it converge."
    return machine, kernel, (remark,) if machine.fit_status_ else ()


def predict_costs(data: TrainingSet, candidates: Sequence[Params], X: Array) -> Array:
    """Predictions (candidates, rows) of machines that differ only in their cost."""
    kernel, train = _kernel(data, candidates[0]), data.X.astype(np.float64)
    metric = _library_name(kernel)
    gram, cross = (
        pairwise_kernels(rows, train, metric, filter_params=True, **kernel)
        for rows in (train, X.astype(np.float64))
    )
    weights = local_weights(data)
    bound = np.ones(len(gram)) if weights is None else weights
    limit = max(_SEARCH_ITERATIONS * len(gram), _LEAST_ITERATIONS)
    predictions, is_free = np.empty((len(candidates), len(X)), data.y.dtype), False
    for index in sorted(range(len(candidates)), key=lambda index: candidates[index]["C"]):
        checkpoint()
        # Once no weight reaches the cost, a higher cost gives the same machine.
        if not is_free:
            machine = _fit(data, gram, candidates[index], limit, {"kernel": "precomputed"})
            latest = _predict(machine, data, cross[:, machine.support_])
            bounds = machine.C * bound[machine.support_]
            is_free = not machine.fit_status_ and (np.abs(machine.dual_coef_) < bounds).all()
        predictions[index] = latest
    return predictions


def svm_grid(n_features: int, given: Params) -> Grid:
    """Cost and gamma from a thousandth to a thousand. The linear kernel has no gamma."""
    return {"C": DECADES} if given["kernel"] == "linear" else {"C": DECADES, "gamma": DECADES}


def linear_weights(data: TrainingSet, params: Params, job: Job) -> Array | None:
    """A linear machine's squared weights, summed over pairs of classes; None for other kernels."""
    if params["kernel"] != "linear":
        return None
    limit = max(_SEARCH_ITERATIONS * len(data.y), _LEAST_ITERATIONS)
    weights = _fit(data, data.X, params, limit, {"kernel": "linear"}).coef_
    return data.by_feature(np.square(weights).sum(axis=0))


def _fit(data: TrainingSet, X: Array, params: Params, limit: int, kernel: Params) -> Any:
    """A numeric target is standardised, so that one range of costs suits any units."""
    settings = {"C": params["C"], "max_iter": limit, "cache_size": 300, **kernel}
    with config_context(skip_parameter_validation=True, assume_finite=True):
        if data.target_type.is_classification:
            return SVC(**settings).fit(X, data.y, sample_weight=local_weights(data))
        mean, scale = target_scale(data)
        machine = SVR(epsilon=params["epsilon"], **settings)
        return machine.fit(X, (data.y - mean) / (scale or 1), sample_weight=local_weights(data))


def _in_target_units(machine: SVR, data: TrainingSet) -> tuple[Array, Array]:
    mean, scale = target_scale(data)
    return machine.dual_coef_ * scale, machine.intercept_ * scale + mean


def _predict(machine: Any, data: TrainingSet, kernel: Array) -> Array:
    """What the exported stage would predict, given the kernel values at the support vectors."""
    if isinstance(machine, SVC):
        return _margins(machine, kernel).argmax(axis=1)
    weights, offset = _in_target_units(machine, data)
    return kernel @ weights[0] + offset


def _kernel(data: TrainingSet, params: Params) -> dict[str, Any]:
    gamma, coef0 = params["gamma"], params["coef0"]
    if gamma == "scale":
        gamma = 1 / (float(moments(data.X, sampling_weights(data))[1].sum()) or 1)
    if coef0 == "auto":
        # Without a constant, a polynomial kernel lacks every term below its degree.
        coef0 = float(params["kernel"] == "polynomial")
    return {"kernel": params["kernel"], "gamma": gamma, "degree": params["degree"], "coef0": coef0}


def _library_name(kernel: Params) -> str:
    return "poly" if kernel["kernel"] == "polynomial" else str(kernel["kernel"])


def _margins(machine: SVC, kernel: Array) -> Array:
    """`SupportVectors.margins`, as (rows, classes), from kernel values at the support vectors."""
    edges, count = np.cumsum(machine.n_support_)[:-1], len(machine.n_support_)
    sign = -1.0 if count == 2 else 1.0
    blocks = zip(np.split(kernel, edges, 1), np.split(machine.dual_coef_, edges, 1), strict=True)
    halves = [values @ weights.T for values, weights in blocks]
    margins = np.full((count, len(kernel)), np.inf)
    for first, second, intercept in zip(
        *np.triu_indices(count, 1), machine.intercept_, strict=True
    ):
        decision = sign * (halves[first][:, second - 1] + halves[second][:, first] + intercept)
        np.minimum(margins[first], decision, out=margins[first])
        np.minimum(margins[second], -decision, out=margins[second])
    return margins.T


def fit_temperature(margins: Array, y: Array, weights: Array | None = None) -> float:
    """The factor on held-out (classes, rows) margins whose softmax has the least log loss.

    One factor for all classes cannot change which class wins. As in Platt's method the targets
    stop short of certainty, so that separable samples give a finite factor.
    """
    rows = np.arange(len(y))
    possible = np.isfinite(margins[y, rows]) & (np.isfinite(margins).sum(axis=0) > 1)
    if not possible.any():
        return _UNCALIBRATED
    margins, y = margins[:, possible].astype(np.float64), y[possible]
    weights = weights_of(weights, possible)
    rows, known = np.arange(len(y)), np.isfinite(margins)
    unit = float(np.median(np.abs(margins[known]))) or 1.0
    margins = np.where(known, margins / unit, _ABSENT)
    others = margins.copy()
    others[y, rows] = -np.inf
    runner_up, smoothing = others.argmax(axis=0), 1 / (np.bincount(y)[y] + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(margins * np.exp(log_temperature), axis=0)
        fits = (1 - smoothing) * logs[y, rows] + smoothing * logs[runner_up, rows]
        return float(-np.average(fits, weights=weights))

    # The lower bound keeps classes apart in float32 even if held-out rows are mostly wrong.
    return float(np.exp(minimize_scalar(loss, bounds=(-3, 9), method="bounded").x) / unit)
