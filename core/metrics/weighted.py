"""Statistics of rows that may have weights. None stands for equal weights."""

import numpy as np

from ..runtime.arrays import Array


def weights_of(weights: Array | None, rows: Array | slice) -> Array | None:
    """The weights of some rows."""
    return None if weights is None else weights[rows]


def weighted_mean(X: Array, weights: Array | None) -> Array:
    """The float64 mean over the first axis."""
    if weights is None:
        return np.asarray(X.mean(axis=0, dtype=np.float64))
    return np.asarray(np.einsum("i,i...->...", weights, X) / weights.sum())


def moments(X: Array, weights: Array | None) -> tuple[Array, Array]:
    """The float64 mean and variance over the first axis."""
    mean = weighted_mean(X, weights)
    if weights is None:
        return mean, X.var(axis=0, dtype=np.float64)
    return mean, weighted_mean(np.square(X - mean), weights)


def scaled_rows(centred: Array, weights: Array | None) -> Array:
    """(rows, features) whose sums of squares and products are the weighted ones."""
    return centred if weights is None else centred * np.sqrt(weights)[:, None]
