"""Dimension reduction by PCA, kernel PCA and LDA, and the regularised covariances behind LDA."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..metrics.weighted import scaled_rows, weighted_mean, weights_of
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, require_choice
from ..runtime.options import REDUCTIONS
from ..samples.subsampling import random_draw, weighted_draw
from .model import apply_stages
from .predictors.kernels import KernelMap
from .predictors.linear import Linear
from .predictors.stage import Stage

LANDMARKS = 2000
_USUAL_SHARE = 0.99
_MOST_KERNEL_COMPONENTS = 200
_ROWS_AT_ONCE = 1 << 14
_WORST_CONDITION = 1e10


class Projection(NamedTuple):
    """A fitted step, "pca", "kpca" or "lda".

    `shares` holds the share of the variance along every axis, falling, of which the stage keeps the
    first. For LDA it is the variance between classes.
    """

    kind: str
    stage: Stage
    shares: Array

    @property
    def names(self) -> list[str]:
        """What the components are called."""
        prefix = {"pca": "PC", "kpca": "KPC", "lda": "LD"}[self.kind]
        return [f"{prefix}{number}" for number in range(1, self.stage.n_outputs + 1)]


@dataclass(frozen=True)
class Reduction:
    """`components` is a count, a share of the variance if below 1, or 0 for the default.

    It applies to the first step. The default keeps 99% for PCA, the same but at most 200 for kernel
    PCA, and every axis of LDA. `gamma` is the RBF kernel's, or 0 for 1 over the number of features.
    """

    kind: str = "none"
    components: float = 0
    gamma: float = 0

    def __post_init__(self) -> None:
        require_choice("reduction", self.kind, REDUCTIONS)
        if self.components < 0 or (self.components > 1 and self.components % 1):
            raise LandlearnError(
                f"`components` is {self.components:g}. Give a whole number of components, or a "
                "share of the variance such as 0.95."
            )

    @property
    def steps(self) -> list[str]:
        return [] if self.kind == "none" else self.kind.split("_")

    def fit(
        self, X: Array, y: Array | None, seed: int, weights: Array | None = None
    ) -> list[Projection]:
        """The steps for standardised (rows, features). Only LDA looks at the class indices `y`."""
        projections: list[Projection] = []
        for kind in self.steps:
            projections.append(self.fit_step(kind, projections, X, y, seed, weights))
        return projections

    def fit_step(
        self,
        kind: str,
        earlier: Sequence[Projection],
        X: Array,
        y: Array | None,
        seed: int,
        weights: Array | None = None,
    ) -> Projection:
        """One step, on what the `earlier` ones make of the rows."""
        wanted = 0 if earlier else self.components
        X = apply_stages([step.stage for step in earlier], X.T).T if earlier else X
        if kind == "pca":
            return _pca(X, wanted or _USUAL_SHARE, weights)
        if kind == "kpca":
            return _kernel_pca(X, wanted, self.gamma or 1 / X.shape[1], seed, weights)
        if y is None:
            raise LandlearnError("LDA needs classes. Give labels, or use pca or kpca.")
        return _lda(X.astype(np.float64), y, wanted or X.shape[1], weights)


def _pca(X: Array, wanted: float, row_weights: Array | None) -> Projection:
    mean = weighted_mean(X, row_weights)

    def centred(rows: slice) -> Array:
        return scaled_rows(X[rows] - mean, weights_of(row_weights, rows))

    if len(X) > X.shape[1]:
        blocks = (centred(slice(at, at + _ROWS_AT_ONCE)) for at in range(0, len(X), _ROWS_AT_ONCE))
        variances, axes = _descending(*np.linalg.eigh(sum(block.T @ block for block in blocks)))
    else:
        axes, lengths, _ = np.linalg.svd(centred(slice(None)).T, full_matrices=False)
        variances = lengths**2
    shares, count = _keep(variances, wanted)
    weights = _oriented(axes[:, :count])
    return Projection("pca", Linear(weights, -weights @ mean), shares)


def _kernel_pca(
    X: Array, wanted: float, gamma: float, seed: int, row_weights: Array | None
) -> Projection:
    """Exact on up to `LANDMARKS` random rows, which bounds memory and prediction time."""
    if row_weights is None:
        rows = random_draw(len(X), LANDMARKS, seed)
    else:
        rows = weighted_draw(row_weights, min(len(X), LANDMARKS), seed)
    landmarks = X[rows].astype(np.float64)
    squares = np.square(landmarks).sum(axis=1)
    kernel = np.exp(-gamma * (squares[:, None] + squares - 2 * landmarks @ landmarks.T).clip(0))
    means = kernel.mean(axis=0)
    kernel += means.mean() - means - means[:, None]
    variances, axes = _descending(*np.linalg.eigh(kernel))
    shares, count = _keep(variances, wanted or _USUAL_SHARE)
    count = count if wanted else min(count, _MOST_KERNEL_COMPONENTS)
    weights = _oriented(axes[:, :count]) / np.sqrt(variances[:count, None].clip(1e-12))
    weights -= weights.mean(axis=1, keepdims=True)
    stage = KernelMap(landmarks, weights, -weights @ means, "rbf", float(gamma))
    return Projection("kpca", stage, shares)


def _lda(X: Array, y: Array, wanted: float, row_weights: Array | None) -> Projection:
    """The axes that best separate the class means, scaled to unit variance within classes."""
    means, within = pooled_covariance(X, y, row_weights)
    centre, totals = weighted_mean(X, row_weights), np.bincount(y, row_weights)
    between = (means - centre).T * (totals / totals.sum()) @ (means - centre)
    variances, axes = _descending(*linalg.eigh(between, within))
    shares, count = _keep(variances[: max(len(means) - 1, 1)], wanted)
    axes = _oriented(axes[:, :count])
    return Projection("lda", Linear(axes, -axes @ centre), shares)


def _descending(variances: Array, axes: Array) -> tuple[Array, Array]:
    return variances[::-1].clip(0), axes[:, ::-1]


def _keep(variances: Array, wanted: float) -> tuple[Array, int]:
    """The shares, and how many axes to keep: at least one, and none that is only rounding."""
    shares = variances / (variances.sum() or 1)
    count = wanted if wanted >= 1 else np.searchsorted(np.cumsum(shares), wanted) + 1
    return shares, max(min(int(count), int((shares > 1e-11).sum())), 1)


def _oriented(axes: Array) -> Array:
    """The columns as rows, each with its largest entry positive: a solver's signs vary."""
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]
    return np.ascontiguousarray((axes * np.where(largest < 0, -1, 1)).T)


def is_well_determined(covariance: Array, rows: int) -> bool:
    """Whether there were enough rows, and no feature is constant or a sum of others."""
    if rows < 2 * len(covariance) + 1:
        return False
    variances = np.linalg.eigvalsh(covariance)
    return bool(variances[0] > max(variances[-1] / _WORST_CONDITION, 1e-14))


def varying_axes(X: Array) -> Array:
    """Orthonormal (features, axes) that span what varies among the rows; the features if all do."""
    centred = X - X.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    varies = variances >= variances[-1] / _WORST_CONDITION
    return np.eye(len(axes)) if varies.all() else axes[:, varies]


def pooled_covariance(X: Array, y: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The class means of float64 (rows, features), and the covariance within classes.

    If it is not well determined, it is drawn towards its diagonal, the more so the fewer the rows.
    """
    classes = (y == index for index in range(y.max() + 1))
    means = np.array([weighted_mean(X[own], weights_of(weights, own)) for own in classes])
    centred = scaled_rows(X - means[y], None if weights is None else weights / weights.mean())
    spare = len(y) - len(means)
    pooled = centred.T @ centred / max(spare, 1)
    if is_well_determined(pooled, spare):
        return means, pooled
    share = (len(pooled) / (len(pooled) + spare)) ** 2
    total = X.var(axis=0)
    floor = 1e-6 * np.where(total > 1e-12 * total.max(), total, total.max() or 1)
    return means, (1 - share) * pooled + np.diag(share * pooled.diagonal() + floor)
