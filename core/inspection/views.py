"""The samples in one or two dimensions, three ways."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..models.model import apply_stages
from ..models.reduction import Reduction
from ..runtime.arrays import Array
from .tsne import tsne

_TSNE_COMPONENTS = 50
_LEAST_FOR_TSNE = 10


class View(NamedTuple):
    """Places (points, 1 or 2), and the share of the variance along every axis there is."""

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
        """Fit to standardised `X`, which holds these `rows` of the samples, and place `shown`."""

        def project(kind: str, count: int) -> View:
            (projection,) = Reduction(kind, count).fit(X, y, seed)
            places = apply_stages([projection.stage], X[shown].T).T
            return View(places.astype(np.float64), projection.shares)

        components, embedded = project("pca", _TSNE_COMPONENTS), None
        if components.places.shape[1] > 1 and len(shown) >= _LEAST_FOR_TSNE:
            embedded = View(tsne(components.places, seed), np.zeros(0))
        pca = components._replace(places=components.places[:, :2])
        return cls(rows[shown], len(X), pca, project("lda", 2), embedded)

    @property
    def dimensions(self) -> int:
        """How many principal components hold 99% of the variance."""
        return int(np.searchsorted(np.cumsum(self.pca.shares), 0.99)) + 1
