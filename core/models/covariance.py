"""Covariances that can be inverted, however few the samples."""

from __future__ import annotations

import numpy as np

from ..runtime.arrays import Array

_WORST_CONDITION = 1e10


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


def pooled_covariance(X: Array, y: Array) -> tuple[Array, Array]:
    """The class means of float64 (rows, features), and the covariance within classes.

    If it is not well determined, it is drawn towards its diagonal, the more so the fewer the rows.
    """
    means = np.array([X[y == index].mean(axis=0) for index in range(y.max() + 1)])
    centred, spare = X - means[y], len(y) - len(means)
    pooled = centred.T @ centred / max(spare, 1)
    if is_well_determined(pooled, spare):
        return means, pooled
    share = (len(pooled) / (len(pooled) + spare)) ** 2
    total = X.var(axis=0)
    floor = 1e-6 * np.where(total > 1e-12 * total.max(), total, total.max() or 1)
    return means, (1 - share) * pooled + np.diag(share * pooled.diagonal() + floor)
