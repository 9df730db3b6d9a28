"""The samples in one or two dimensions: by PCA, by LDA and by t-SNE."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..models.model import apply_stages
from ..models.reduction import Reduction
from ..runtime.arrays import Array
from ..runtime.job import checkpoint

_TSNE_COMPONENTS = 50
_LEAST_FOR_TSNE = 10
_PERPLEXITY = 30
_STEPS, _EARLY_STEPS, _EXAGGERATION = 450, 125, 12


class View(NamedTuple):
    """Coordinates (points, 1 or 2), and the share of the variance along every axis there is."""

    places: Array
    shares: Array


@dataclass(frozen=True, eq=False)
class Views:
    """The same points in each view. `rows` indexes the samples; `fitted` counts those fitted on."""

    rows: Array
    fitted: int
    pca: View
    lda: View
    tsne: View | None

    @classmethod
    def of(cls, X: Array, y: Array, rows: Array, shown: Array, seed: int) -> Views:
        """Fit to standardised `X`, which holds these `rows` of the samples, and project `shown`."""

        def project(kind: str, count: int) -> View:
            (projection,) = Reduction(kind, count).fit(X, y, seed)
            scores = apply_stages([projection.stage], X[shown].T).T
            return View(scores.astype(np.float64), projection.shares)

        components, embedded = project("pca", _TSNE_COMPONENTS), None
        if components.places.shape[1] > 1 and len(shown) >= _LEAST_FOR_TSNE:
            embedded = View(tsne(components.places, seed), np.zeros(0))
        pca = components._replace(places=components.places[:, :2])
        return cls(rows[shown], len(X), pca, project("lda", 2), embedded)

    @property
    def dimensions(self) -> int:
        """How many principal components hold 99% of the variance."""
        return int(np.searchsorted(np.cumsum(self.pca.shares), 0.99)) + 1


def joint_probabilities(X: Array, perplexity: float) -> Array:
    """The joint probabilities (rows, rows) of being neighbours, at this perplexity."""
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
    """Exact t-SNE (van der Maaten and Hinton, 2008) of about a thousand rows, as (rows, 2).

    `X` holds principal components, of which the first two are the start. Unlike scikit-learn's,
    this stops on a cancel and uses no threads that could change its rounding.
    """
    joint = joint_probabilities(X, min(_PERPLEXITY, max((len(X) - 1) / 3, 1))).astype(np.float32)
    embedding = np.random.default_rng(seed).normal(0, 1e-6, (len(X), 2))
    embedding[:, : X.shape[1]] += 1e-4 * X[:, :2] / (X[:, 0].std() or 1)
    velocity, gains = np.zeros_like(embedding), np.ones_like(embedding)
    early = _EXAGGERATION * joint
    for step in range(_STEPS):
        checkpoint()
        is_early = step < _EARLY_STEPS
        gradient = _gradient(embedding.astype(np.float32), early if is_early else joint)
        gains = np.where(gradient * velocity < 0, gains + 0.2, gains * 0.8).clip(0.01)
        rate = len(X) / (_EXAGGERATION if is_early else 2)
        velocity = (0.5 if is_early else 0.8) * velocity - rate * gains * gradient
        embedding += velocity
    return embedding


def _gradient(embedding: Array, joint: Array) -> Array:
    """A quarter of the gradient of the Kullback-Leibler divergence."""
    squares, ones = np.square(embedding).sum(axis=1), np.ones(len(embedding), np.float32)
    # One product gives 1 plus each squared distance.
    kernel = np.c_[-2 * embedding, squares + 1, ones] @ np.c_[embedding, ones, squares].T
    np.reciprocal(kernel, out=kernel)
    np.fill_diagonal(kernel, 0)
    forces = kernel * (-1 / (kernel @ ones).sum())
    forces += joint
    forces *= kernel
    sums = forces @ np.c_[embedding, ones]
    return sums[:, 2:] * embedding - sums[:, :2]
