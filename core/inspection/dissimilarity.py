"""The dissimilarity index and its threshold (Meyer and Pebesma 2021)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..models.predictors.stage import Columns
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..samples.folds import Folds
from .distances import Cloud, mean_distance

_FARTHEST = 1e12  # keeps squares within float32
_ROWS = 1 << 15
_VALUES = 1 << 21


@dataclass(frozen=True, eq=False)
class Space:
    """Where rows lie once the `used` features are centred and multiplied by `scale`."""

    used: Array
    centre: Array
    scale: Array

    def place(self, columns: Columns, part: slice = slice(None)) -> Array:
        """Float32 (rows, used features) for some of the rows."""
        with np.errstate(over="ignore"):
            values = np.array([columns[feature][part] for feature in self.used], np.float32)
            values -= self.centre[:, None]
            values *= self.scale[:, None]
        return values.clip(-_FARTHEST, _FARTHEST, out=values).T


@dataclass(frozen=True, eq=False)
class Dissimilarity:
    """The distance to the nearest training sample, over the mean distance between them.

    `training` holds each sample's own index, measured to the samples outside its fold; it is NaN
    for those that are never held out.
    """

    space: Space
    cloud: Cloud
    training: Array

    @classmethod
    def fit(cls, X: Array, weights: Array, folds: Folds, seed: int, job: Job) -> Dissimilarity:
        """Standardise and weight complete (rows, features), and measure them against each other."""
        varies = X.min(axis=0) < X.max(axis=0)
        used = np.flatnonzero(varies & (weights > 0))
        if not len(used) or not folds.count:
            raise LandlearnError(
                "`samples` has too few different rows to tell how far apart they lie. Give the "
                "samples that the model was trained on."
            )
        centre = X.mean(axis=0, dtype=np.float64)[used].astype(np.float32)
        scale = weights[used] / X[:, used].std(axis=0, dtype=np.float64)
        space = Space(used, centre, scale.astype(np.float32))
        mean = job.part(0, 0.2).call(lambda: mean_distance(space.place(X.T), seed))
        space = replace(space, scale=(scale / mean).astype(np.float32))
        points, training = np.ascontiguousarray(space.place(X.T)), np.full(len(X), np.nan)

        def measure(fold: int) -> None:
            rows, held = folds.split(fold)
            training[held] = _measure(space, Cloud(points[rows]), X[held].T)

        list(job.part(0.2, 0.9).map(measure, range(folds.count)))
        return cls(space, job.part(0.9, 1).call(lambda: Cloud(points)), training)

    @property
    def threshold(self) -> float:
        """The training indices' upper quartile plus 1.5 interquartile ranges, or their maximum."""
        low, high, most = np.nanpercentile(self.training, [25, 75, 100])
        return float(np.float32(min(high + 1.5 * (high - low), most)))

    def apply(self, columns: Columns) -> Array:
        """The float32 index (1, rows) for one complete vector a feature."""
        return _measure(self.space, self.cloud, columns)[None]


def _measure(space: Space, cloud: Cloud, columns: Columns) -> Array:
    index = np.empty(len(columns[0]), np.float32)
    step = min(_ROWS, _VALUES // len(space.used))
    for start in range(0, len(index), step):
        part = slice(start, start + step)
        index[part] = cloud.distances(space.place(columns, part))
    return index
