"""Exact t-SNE (van der Maaten and Hinton, 2008) for about a thousand rows.

Unlike scikit-learn's, it stops on a cancel and uses no threads that could change its rounding.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from ..runtime.arrays import Array
from ..runtime.job import checkpoint

_PERPLEXITY = 30
_STEPS, _EARLY_STEPS, _EXAGGERATION = 450, 125, 12


def affinities(X: Array, perplexity: float) -> Array:
    """The joint chances (rows, rows) of being neighbours, each row having about that many."""
    squares = cdist(X, X, "sqeuclidean")
    np.fill_diagonal(squares, np.inf)
    squares -= squares.min(axis=1, keepdims=True)
    np.fill_diagonal(squares, 0)
    squares /= squares.mean(axis=1, keepdims=True).clip(1e-30)
    log_precision = np.zeros((len(X), 1))
    for step in 16 * 0.5 ** np.arange(20):
        checkpoint()
        exponents = (squares * np.exp(log_precision)).clip(max=60)
        weights = np.exp(-exponents)
        np.fill_diagonal(weights, 0)
        totals = weights.sum(axis=1, keepdims=True)
        entropy = np.log(totals) + (weights * exponents).sum(axis=1, keepdims=True) / totals
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    weights /= totals
    return (weights + weights.T) / (2 * len(X))


def tsne(X: Array, seed: int) -> Array:
    """Places (rows, 2) for principal components (rows, axes), starting from the first two."""
    wanted = affinities(X, min(_PERPLEXITY, max((len(X) - 1) / 3, 1))).astype(np.float32)
    places = np.random.default_rng(seed).normal(0, 1e-6, (len(X), 2))
    places[:, : X.shape[1]] += 1e-4 * X[:, :2] / (X[:, 0].std() or 1)
    velocity, gains = np.zeros_like(places), np.ones_like(places)
    early = _EXAGGERATION * wanted
    for step in range(_STEPS):
        checkpoint()
        is_early = step < _EARLY_STEPS
        slope = _gradient(places.astype(np.float32), early if is_early else wanted)
        gains = np.where(slope * velocity < 0, gains + 0.2, gains * 0.8).clip(0.01)
        rate = len(X) / (_EXAGGERATION if is_early else 2)
        velocity = (0.5 if is_early else 0.8) * velocity - rate * gains * slope
        places += velocity
    return places


def _gradient(places: Array, wanted: Array) -> Array:
    """A quarter of the gradient of the Kullback-Leibler divergence."""
    squares, ones = np.square(places).sum(axis=1), np.ones(len(places), np.float32)
    # One product gives 1 plus each squared distance.
    near = np.c_[-2 * places, squares + 1, ones] @ np.c_[places, ones, squares].T
    np.reciprocal(near, out=near)
    np.fill_diagonal(near, 0)
    forces = near * (-1 / (near @ ones).sum())
    forces += wanted
    forces *= near
    sums = forces @ np.c_[places, ones]
    return sums[:, 2:] * places - sums[:, :2]
