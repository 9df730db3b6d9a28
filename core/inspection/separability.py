"""The Jeffries-Matusita distance between classes, from 0 (alike) to 2 (no overlap).

The usual formula fits a Gaussian to each class. With p features and n samples a class, chance alone
adds about p (p + 3) / 8n to its Bhattacharyya distance, so with 200 bands every pair would score 2.
Such pairs are measured along one axis instead, on samples that played no part in finding it.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..models.reduction import is_well_determined, pooled_covariance
from ..runtime.arrays import Array
from ..runtime.job import checkpoint

GOOD, POOR = 1.8, 1.4
LEAST_SAMPLES = 5
_MOST_BY_CHANCE = 0.1
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Separability:
    """(classes, classes) distances; NaN on the diagonal and for classes of very few samples.

    `is_held_out` marks those measured along the linear discriminant, not over all the features.
    """

    distances: Array
    is_held_out: Array

    @classmethod
    def of(cls, X: Array, y: Array, seed: int) -> Separability:
        """The distances for standardised float64 (rows, features) without missing values."""
        sizes, n_features = np.bincount(y), X.shape[1]
        distances = np.full((len(sizes), len(sizes)), np.nan)
        gaussians = {}
        for index, size in enumerate(sizes.tolist()):
            if (
                size >= LEAST_SAMPLES
                and n_features * (n_features + 3) <= 8 * size * _MOST_BY_CHANCE
            ):
                covariance = np.atleast_2d(np.cov(X[y == index].T))
                if is_well_determined(covariance, size):
                    gaussians[index] = X[y == index].mean(axis=0), covariance
        for a, b in combinations(gaussians, 2):
            distances[a, b] = distances[b, a] = _bhattacharyya(*gaussians[a], *gaussians[b])
        enough = sizes >= LEAST_SAMPLES
        is_held_out = np.isnan(distances) & np.outer(enough, enough)
        np.fill_diagonal(is_held_out, False)
        if is_held_out.any():
            rows, pairs = enough[y], np.ix_(enough, enough)
            classes = np.unique(y[rows], return_inverse=True)[1]
            along = _along_discriminants(X[rows], classes, seed)
            distances[pairs] = np.where(is_held_out[pairs], along, distances[pairs])
        return cls(2 * (1 - np.exp(-distances.clip(0))), is_held_out)

    def pairs(self) -> list[tuple[int, int, float]]:
        """The pairs of classes that could be measured, with their distances, closest first."""
        first, second = np.nonzero(np.triu(~np.isnan(self.distances)))
        values = self.distances[first, second]
        return [(first[at], second[at], values[at]) for at in np.argsort(values, kind="stable")]


def _bhattacharyya(mean: Array, covariance: Array, other_mean: Array, other: Array) -> float:
    gap, middle = mean - other_mean, (covariance + other) / 2
    volumes = np.linalg.slogdet(np.array([middle, covariance, other]))[1]
    return float(gap @ np.linalg.solve(middle, gap) / 8 + volumes @ [0.5, -0.25, -0.25])


def _along_discriminants(X: Array, y: Array, seed: int) -> Array:
    """Each pair's Bhattacharyya distance along its discriminant, fitted without the rows scored."""
    fold, classes = _folds(y, seed), range(y.max() + 1)
    # How far each row lies on its own side of the boundary with each other class.
    margins = np.zeros((len(y), len(classes)))
    for held in (fold == index for index in np.unique(fold)):
        checkpoint()
        means, within = pooled_covariance(X[~held], y[~held])
        weights = np.linalg.solve(within, means.T)
        products = means @ weights
        own = products.diagonal()
        lengths = np.sqrt((own[:, None] + own - 2 * products).clip(1e-12))
        scores = X[held] @ weights - own / 2
        lead = np.take_along_axis(scores, y[held, None], axis=1) - scores
        margins[held] = lead / lengths[y[held]]
    mean = np.array([margins[y == index].mean(axis=0) for index in classes])
    variance = np.array([margins[y == index].var(axis=0, ddof=1) for index in classes]) + 1e-6
    gap, both = mean + mean.T, variance + variance.T
    distances = gap**2 / (4 * both) + np.log(both / (2 * np.sqrt(variance * variance.T))) / 2
    # Classes that land on each other's side have not been told apart.
    return np.where(gap > 0, distances, 0)


def _folds(y: Array, seed: int) -> Array:
    """Stratified folds of single rows.

    Like the usual formula, this describes the samples at hand. With whole polygons held out, one
    under a cloud would make plainly different classes look alike.
    """
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), y))
    return np.argsort(order) % _FOLDS
