"""Missing values: which rows can be used, and filling their gaps with training medians."""

import numpy as np

from ..runtime.arrays import Array


def is_usable(gaps: Array, n_features: int, impute: bool) -> Array:
    """Which rows can be used, given how many of their features are missing."""
    return 2 * gaps <= n_features if impute else gaps == 0


def medians(X: Array) -> Array:
    """The float32 median of each column of (rows, features), or 0 if it has no value."""
    known = [column[~np.isnan(column)] for column in X.T]
    return np.array([np.median(values) if len(values) else 0 for values in known], np.float32)


def imputed(values: Array, fill: Array | None, missing: Array | None = None) -> Array:
    """The values as float32 with `fill` where they are `missing`, by default where they are NaN.

    Without a `fill`, or without a gap, they are returned as they are.
    """
    if fill is None:
        return values
    missing = np.isnan(values) if missing is None else missing
    if not missing.any():
        return values
    with np.errstate(over="ignore"):
        return np.where(missing, fill, values.astype(np.float32, copy=False))


def filled(X: Array) -> Array:
    """The (rows, features) with their own medians in any gaps."""
    return imputed(X, medians(X)) if np.isnan(X).any() else X
