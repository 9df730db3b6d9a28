"""Class signatures: the means and covariances by which a model knows imagery like its samples."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array
from .predictors.stage import require, require_array

LEAST_FEATURES = 2
MOST_FEATURES = 24
_MOST_CLUSTERS = 1024
_MOST_SPLIT_CLASSES = 20
_SPLITS = 3
_LEAST_ROWS_TO_SPLIT = 20
_LEAST_SHARE = 0.1
# Cutting a normal distribution in two explains 0.64 of its variance.
_BIMODAL = 0.72


@dataclass(frozen=True, eq=False)
class Signatures:
    """The training rows as a few clusters a class, over the model's features `columns`.

    Each cluster has its class in `classes`, and its number of rows in `counts`. `means` is
    (clusters, columns) and `covariances` is (clusters, columns, columns).
    """

    columns: Array
    classes: Array
    counts: Array
    means: Array
    covariances: Array

    def __post_init__(self) -> None:
        require_array("columns", self.columns, "i", None)
        require_array("classes", self.classes, "i", None)
        width, count = len(self.columns), len(self.classes)
        require(LEAST_FEATURES <= width <= MOST_FEATURES, "signatures of a few features")
        require(self.columns[0] >= 0 and (np.diff(self.columns) > 0).all(), "rising columns")
        require(0 < count <= _MOST_CLUSTERS, "a few signatures")
        require(0 <= self.classes.min() <= self.classes.max() < count, "numbered classes")
        require_array("counts", self.counts, "i", count)
        require((self.counts > 0).all(), "signatures of some rows")
        require_array("means", self.means, "f", count, width)
        require_array("covariances", self.covariances, "f", count, width, width)
        require(np.abs(self.means).max() < 1e39 and self.covariances.max() < 1e78, "float32 values")
        spread = np.sqrt(np.abs(self.covariances.diagonal(axis1=1, axis2=2)))
        spread[spread == 0] = 1
        correlations = self.covariances / spread[:, None] / spread[:, :, None]
        is_symmetric = np.allclose(correlations, correlations.transpose(0, 2, 1))
        require(is_symmetric and np.linalg.eigvalsh(correlations).min() > -1e-6, "covariances")

    @classmethod
    def of(cls, X: Array, classes: Array, columns: Array) -> Signatures:
        """Summarise complete rows, which hold these `columns` of the model's features."""
        X = X.astype(np.float64)
        members = [X[classes == own] for own in np.unique(classes)]
        scale = np.median([np.ptp(np.percentile(own, [16, 84], 0), 0) for own in members], axis=0)
        scale = np.where(scale > 0, scale, X.std(axis=0))
        splits = _SPLITS if len(members) <= _MOST_SPLIT_CLASSES else 0
        clusters = [
            (number, part)
            for number, rows in enumerate(members)
            for part in _clusters(rows, np.where(scale > 0, scale, 1), splits)
            if len(part) >= _LEAST_SHARE * len(rows)
        ]
        return cls(
            columns=columns.astype(np.int64),
            classes=np.array([number for number, _ in clusters], np.int64),
            counts=np.array([len(part) for _, part in clusters], np.int64),
            means=np.array([part.mean(axis=0) for _, part in clusters]),
            covariances=np.array([np.cov(part.T, bias=True) for _, part in clusters]),
        )


def _clusters(rows: Array, scale: Array, splits: int) -> list[Array]:
    """Cut along the first principal component at Otsu's threshold, while there are two modes.

    One covariance for a class of two covers, or with clouds in it, would fit almost anything.
    """
    if not splits or len(rows) < _LEAST_ROWS_TO_SPLIT:
        return [rows]
    centred = (rows - rows.mean(axis=0)) / scale
    scores = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    order, below = np.argsort(scores, kind="stable"), np.arange(1, len(rows))
    between = np.cumsum(scores[order])[:-1] ** 2 / (below * (len(rows) - below))
    if between.max() <= _BIMODAL * scores.var() or not np.ptp(scores):
        return [rows]
    halves = np.split(rows[order], [between.argmax() + 1])
    return [part for half in halves for part in _clusters(half, scale, splits - 1)]
