"""Fitting support vector machines, and searching their cost over one kernel matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC, SVR

from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from .learner import Fitted, Grid, Params, Problem
from .predictors.kernels import KernelMap, SupportVectors

DECADES = tuple(10.0**power for power in range(-3, 4))
_SEARCH_ITERATIONS = 10
_FINAL_ITERATIONS = 25
_LEAST_ITERATIONS = 20_000


def fit_svm(problem: Problem, params: Params, job: Job) -> Fitted:
    """A regressor, or a classifier whose temperature is still to be calibrated."""
    kernel = _kernel(problem.X, params)
    limit = max(_FINAL_ITERATIONS * len(problem.y), 10 * _LEAST_ITERATIONS)
    machine = _fit(problem, problem.X, params, limit, {**kernel, "kernel": _library_name(kernel)})
    remark = "The SVM stopped at its iteration limit. A lower cost would let it converge."
    remarks = (remark,) if machine.fit_status_ else ()
    if problem.n_classes:
        return Fitted(SupportVectors.from_svc(machine, machine.support_vectors_, **kernel), remarks)
    weights, offset = _in_target_units(machine, problem)
    # A flat machine has no vectors, but the stage needs one.
    vectors = machine.support_vectors_ if weights.size else np.zeros((1, problem.X.shape[1]))
    return Fitted(
        KernelMap(vectors, weights if weights.size else np.zeros((1, 1)), offset, **kernel), remarks
    )


def predict_costs(problem: Problem, candidates: Sequence[Params], X: Array) -> Array:
    """Predictions (candidates, rows) of machines that differ only in their cost."""
    kernel, train = _kernel(problem.X, candidates[0]), problem.X.astype(np.float64)
    metric = _library_name(kernel)
    gram, cross = (
        pairwise_kernels(rows, train, metric, filter_params=True, **kernel)
        for rows in (train, X.astype(np.float64))
    )
    bound = np.ones(len(gram)) if problem.weights is None else problem.weights
    limit = max(_SEARCH_ITERATIONS * len(gram), _LEAST_ITERATIONS)
    predictions, is_free = np.empty((len(candidates), len(X)), problem.y.dtype), False
    for index in sorted(range(len(candidates)), key=lambda index: candidates[index]["C"]):
        checkpoint()
        # Once no weight reaches the cost, a higher cost gives the same machine.
        if not is_free:
            machine = _fit(problem, gram, candidates[index], limit, {"kernel": "precomputed"})
            latest = _answers(machine, problem, cross[:, machine.support_])
            bounds = machine.C * bound[machine.support_]
            is_free = not machine.fit_status_ and (np.abs(machine.dual_coef_) < bounds).all()
        predictions[index] = latest
    return predictions


def svm_grid(n_features: int, given: Params) -> Grid:
    """Cost and gamma from a thousandth to a thousand. The linear kernel has no gamma."""
    return {"C": DECADES} if given["kernel"] == "linear" else {"C": DECADES, "gamma": DECADES}


def linear_weights(problem: Problem, params: Params, job: Job) -> Array | None:
    """A linear machine's squared weights, summed over its duels; None for other kernels."""
    if params["kernel"] != "linear":
        return None
    limit = max(_SEARCH_ITERATIONS * len(problem.y), _LEAST_ITERATIONS)
    return np.square(_fit(problem, problem.X, params, limit, {"kernel": "linear"}).coef_).sum(
        axis=0
    )


def _fit(problem: Problem, X: Array, params: Params, limit: int, kernel: Params) -> Any:
    """A continuous target is standardised, so that one range of costs suits any units."""
    settings = {"C": params["C"], "max_iter": limit, "cache_size": 300, **kernel}
    with config_context(skip_parameter_validation=True, assume_finite=True):
        if problem.n_classes:
            return SVC(**settings).fit(X, problem.y, sample_weight=problem.weights)
        y = (problem.y - problem.y.mean()) / (problem.y.std() or 1)
        return SVR(epsilon=params["epsilon"], **settings).fit(X, y)


def _in_target_units(machine: SVR, problem: Problem) -> tuple[Array, Array]:
    scale = problem.y.std()
    return machine.dual_coef_ * scale, machine.intercept_ * scale + problem.y.mean()


def _answers(machine: Any, problem: Problem, kernel: Array) -> Array:
    """What the exported stage would say, given the kernel values at the support vectors."""
    if problem.n_classes:
        return _margins(machine, kernel).argmax(axis=1)
    weights, offset = _in_target_units(machine, problem)
    return kernel @ weights[0] + offset


def _kernel(X: Array, params: Params) -> dict[str, Any]:
    gamma, coef0 = params["gamma"], params["coef0"]
    if gamma == "scale":
        gamma = 1 / (float(X.var(axis=0, dtype=np.float64).sum()) or 1)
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
