"""Estimators that are a few matrices: linear models, normal distributions and neighbours."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

from ..metrics.weighted import scaled_rows
from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from ..runtime.text import counted
from ..samples.dataset import TrainingSet
from .learner import Fitted, Params
from .predictors.gaussians import Gaussians
from .predictors.linear import INDICATOR_SCALE, Linear
from .predictors.neighbours import Neighbours
from .rare import FEW_SAMPLES
from .reduction import is_well_determined, pooled_covariance, varying_axes
from .weights import CappedSet, global_weights, relative_weights

_ITERATIONS = 500
_LEAST_VARIANCE = 1e-12
_LEAST_RIDGE = 1e-6

type _Normals = tuple[Gaussians, tuple[str, ...]]


def fit_logistic(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """Multinomial logistic regression with a ridge penalty."""
    model = LogisticRegression(max_iter=_ITERATIONS)
    # scikit-learn 1.10 replaces C with its inverse, alpha.
    model.set_params(
        **{"alpha": 1 / params["C"]} if hasattr(model, "alpha") else {"C": params["C"]}
    )
    model.fit(data.X.astype(np.float64), data.y, sample_weight=global_weights(data))
    weights, offsets = model.coef_, model.intercept_
    if data.n_classes == 2:
        weights, offsets = np.vstack([-weights, weights]) / 2, np.append(-offsets, offsets) / 2
    remark = "The logistic regression stopped at its iteration limit. A lower C would converge."
    is_cut_short = model.n_iter_.max() >= _ITERATIONS
    return Fitted(Linear(weights, offsets, is_logits=True), (remark,) if is_cut_short else ())


def logistic_weights(data: TrainingSet, params: Params, job: Job) -> Array:
    """The length of each standardised feature's weights."""
    stage = fit_logistic(data, params, job).stage
    return np.sqrt(data.by_feature(np.square(vars(stage)["weights"]).sum(axis=0)))


def fit_linear(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """Least squares, with a ridge penalty if `alpha` is above 0."""
    # The indicators of a feature sum to a constant, which leaves plain least squares undetermined.
    alpha = params["alpha"] or (0 if data.indicators is None else _LEAST_RIDGE)
    model = Ridge(alpha) if alpha else LinearRegression()
    model.fit(data.X.astype(np.float64), data.y, sample_weight=global_weights(data))
    return Fitted(Linear(model.coef_[None], np.array([model.intercept_], np.float64)))


def fit_naive_bayes(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """Independent normal distributions of the features within each class."""
    return _with_categories(_independent_normals, data, params)


def fit_maximum_likelihood(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """One normal distribution a class."""
    return _with_categories(_joint_normals, data, params)


def _with_categories(
    fit: Callable[[TrainingSet, Params], _Normals], data: TrainingSet, params: Params
) -> Fitted:
    """Normal distributions of the measurements, times each category's frequency in the class.

    An indicator takes just two values, 0 and `step`, so a normal distribution of unit variance can
    add any log frequency for the second, and nothing for the first. A category that training never
    saw therefore favours no class.
    """
    if data.indicators is None or data.origins is None:
        return Fitted(*fit(data, params))
    coded, measured = np.flatnonzero(data.indicators), np.flatnonzero(~data.indicators)
    # Without a measurement, a constant gives the priors.
    X = data.X[:, measured] if len(measured) else np.zeros((len(data.y), 1), np.float32)
    normals, remarks = fit(replace(data, X=X), params)
    weights, is_present = _within_classes(data), data.X[:, coded] > 0
    counts = np.array([np.bincount(data.y, weights * own) for own in is_present.T]).T
    # Perks's prior spreads one more sample over a feature's categories.
    prior = 1 / np.bincount(data.origins)[data.origins[coded]]
    log_shares = np.log((counts + prior) / (np.bincount(data.y)[:, None] + 1))
    step, width, kept = 1 / INDICATOR_SCALE, data.X.shape[1], slice(len(measured))
    means = np.zeros((data.n_classes, width))
    means[:, measured], means[:, coded] = normals.means[:, kept], log_shares / step + step / 2
    if normals.whiteners.ndim == 2:
        whiteners = np.ones_like(means)
        whiteners[:, measured] = normals.whiteners[:, kept]
    else:
        whiteners = np.tile(np.eye(width), (data.n_classes, 1, 1))
        whiteners[:, measured[:, None], measured] = normals.whiteners[:, kept, kept]
    offsets = normals.offsets + np.square(means[:, coded]).sum(axis=1) / 2
    return Fitted(Gaussians(means, whiteners, offsets), remarks if len(measured) else ())


def _within_classes(data: TrainingSet) -> Array:
    """The sampling weights, with mean 1 in each class."""
    if isinstance(data, CappedSet):
        return relative_weights(data.sampling_weights, data.y, balance=True)
    return np.ones(len(data.y))


def _independent_normals(data: TrainingSet, params: Params) -> _Normals:
    model = GaussianNB(var_smoothing=params["smoothing"])
    model.fit(data.X.astype(np.float64), data.y, sample_weight=global_weights(data))
    variances, counts = np.fmax(model.var_, _LEAST_VARIANCE), np.bincount(data.y)
    if (few := counts < FEW_SAMPLES).any() and counts.max() > 1:
        # A few samples may show next to no spread, which would leave their class no other pixel.
        variances[few] = variances[few].clip(np.average(variances, axis=0, weights=counts - 1))
    offsets = np.log(model.class_prior_) - np.log(variances).sum(axis=1) / 2
    return Gaussians(model.theta_, variances**-0.5, offsets), ()


def _joint_normals(data: TrainingSet, params: Params) -> _Normals:
    """A covariance that its samples cannot determine is blended with that of all the classes.

    Directions in which no sample varies say nothing about any class, and are left out.
    """
    whole, y = data.X.astype(np.float64), data.y
    basis = varying_axes(whole)
    X = whole @ basis
    counts, n_features = np.bincount(y), X.shape[1]
    weights = data.relative_weights if isinstance(data, CappedSet) else None
    means, pooled = pooled_covariance(X, y, weights)
    totals, within = np.bincount(y, weights), _within_classes(data)
    is_equal = params["priors"] == "equal" or data.weights is not None
    offsets = np.zeros(len(counts)) if is_equal else np.log(totals / totals.sum())
    whiteners, blended = np.zeros((len(counts), len(basis), len(basis))), 0
    for index, count in enumerate(counts.tolist()):
        checkpoint()
        centred = scaled_rows(X[y == index] - means[index], within[y == index])
        own, share = centred.T @ centred / count, params["shrinkage"]
        if not share and not is_well_determined(own, count):
            share, blended = n_features / (n_features + count), blended + 1
        variances, axes = np.linalg.eigh((1 - share) * own + share * pooled)
        variances = np.maximum(variances, _LEAST_VARIANCE)
        whiteners[index, :n_features] = (basis @ axes / np.sqrt(variances)).T
        offsets[index] -= np.log(variances).sum() / 2
    remarks = []
    if blended:
        remarks.append(
            f"Maximum likelihood was regularised for {counted(blended, 'class')} whose samples "
            f"cannot determine a covariance of {counted(len(basis), 'input')}: it is blended with "
            "that of all classes. Fewer features or components would avoid that."
        )
    if n_features < len(basis):
        remarks.append(
            "Maximum likelihood was regularised by leaving out "
            f"{counted(len(basis) - n_features, 'direction')} in which the samples do not vary, as "
            "with constant or duplicated features."
        )
    return Gaussians(means @ basis.T, whiteners, offsets), tuple(remarks)


def fit_neighbours(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """The samples themselves. Weighted votes of so few would not undo a cap, so thinning does."""
    X, y = data.X, data.y
    if isinstance(data, CappedSet):
        kept = np.random.default_rng(data.seed).random(len(y)) < data.chances
        X, y = X[kept], y[kept]
    weights = np.ones(data.n_classes, np.float32)
    if data.weights is not None:
        weights[data.y] = data.weights
    k = min(params["k"], len(y))
    return Fitted(Neighbours(X, y.astype(np.uint8), weights, k))
