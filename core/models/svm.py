"""Fitting support vector machines, and searching their cost over one kernel matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from ..arrays import Array
from ..job import Job, checkpoint
from .learner import Fitted, Grid, Params, Problem
from .predictors.kernel import SupportVectors

DECADES = tuple(10.0**power for power in range(-3, 4))
_SEARCH_ITERATIONS = 10
_FINAL_ITERATIONS = 25
_LEAST_ITERATIONS = 20_000


def fit_svm(problem: Problem, params: Params, job: Job) -> Fitted:
    """A machine whose temperature is still to be calibrated."""
    kernel = _kernel(problem.X, params)
    machine = SVC(
        C=params["C"],
        **{**kernel, "kernel": _library_name(kernel)},
        max_iter=max(_FINAL_ITERATIONS * len(problem.y), 10 * _LEAST_ITERATIONS),
        cache_size=300,
    )
    machine.fit(problem.X, problem.y, sample_weight=problem.weights)
    remark = "The SVM stopped at its iteration limit. A lower cost would let it converge."
    return Fitted(
        SupportVectors.from_svc(machine, machine.support_vectors_, **kernel),
        (remark,) if machine.fit_status_ else (),
    )


def predict_costs(problem: Problem, candidates: Sequence[Params], X: Array) -> Array:
    """Predictions (candidates, rows) of machines that differ only in their cost."""
    kernel, train = _kernel(problem.X, candidates[0]), problem.X.astype(np.float64)
    metric = _library_name(kernel)
    gram, cross = (
        pairwise_kernels(rows, train, metric, filter_params=True, **kernel)
        for rows in (train, X.astype(np.float64))
    )
    bound = 1.0 if problem.weights is None else problem.weights
    predictions, is_free = np.empty((len(candidates), len(X)), np.int64), False
    order = sorted(range(len(candidates)), key=lambda index: candidates[index]["C"])
    for index in order:
        checkpoint()
        # Once no weight reaches the cost, a higher cost gives the same machine.
        if not is_free:
            cost = candidates[index]["C"]
            limit = max(_SEARCH_ITERATIONS * len(gram), _LEAST_ITERATIONS)
            machine = SVC(C=cost, kernel="precomputed", max_iter=limit)
            machine.fit(gram, problem.y, sample_weight=problem.weights)
            latest = _margins(machine, cross[:, machine.support_]).argmax(axis=1)
            bounds = cost * np.broadcast_to(bound, len(gram))[machine.support_]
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
    machine = SVC(C=params["C"], kernel="linear", max_iter=limit)
    return np.square(machine.fit(problem.X, problem.y, problem.weights).coef_).sum(axis=0)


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
