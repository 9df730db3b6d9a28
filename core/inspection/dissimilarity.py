"""The dissimilarity index and its threshold (Meyer and Pebesma 2021)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..models.predictors.neighbours import MAX_COORDINATE, NearestNeighbours, squared_norms
from ..models.predictors.stage import Columns
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job, checkpoint
from ..samples.folds import Folds

_ROWS = 1 << 15
_VALUES = 1 << 21
_ALL_PAIRS_UP_TO = 4000
_PAIRS = 1 << 21


@dataclass(frozen=True, eq=False)
class WeightedScaler:
    """Centres the `used` features and multiplies them by `scale`, which includes their weights."""

    used: Array
    centre: Array
    scale: Array

    def transform(self, columns: Columns, part: slice = slice(None)) -> Array:
        """Float32 (used features, rows) for some of the rows."""
        with np.errstate(over="ignore"):
            values = np.array([columns[feature][part] for feature in self.used], np.float32)
            values -= self.centre[:, None]
            values *= self.scale[:, None]
        return values.clip(-MAX_COORDINATE, MAX_COORDINATE, out=values)


@dataclass(frozen=True, eq=False)
class Dissimilarity:
    """The distance to the nearest training sample, over the mean distance between them.

    `training` holds each sample's own index, measured to the samples outside its fold; it is NaN
    for those that are never held out.
    """

    scaler: WeightedScaler
    neighbours: NearestNeighbours
    training: Array

    @classmethod
    def fit(
        cls,
        X: Array,
        weights: Array,
        folds: Folds,
        seed: int,
        job: Job,
        indicators: Array | None = None,
    ) -> Dissimilarity:
        """Standardise and weight complete (rows, features), and measure them against each other.

        The columns that `indicators` marks are only weighted. Any two categories are then as far
        apart as two values of a standardised feature are on average.
        """
        varies = X.min(axis=0) < X.max(axis=0)
        used = np.flatnonzero(varies & (weights > 0))
        if not len(used) or not folds.count:
            raise LandlearnError(
                "`samples` has too few different rows to tell how far apart they lie. Give the "
                "samples that the model was trained on."
            )
        centre = X.mean(axis=0, dtype=np.float64)[used].astype(np.float32)
        deviations = X[:, used].std(axis=0, dtype=np.float64)
        if indicators is not None:
            deviations[indicators[used]] = 1
        scale = weights[used] / deviations
        scaler = WeightedScaler(used, centre, scale.astype(np.float32))
        mean = job.part(0, 0.2).call(lambda: mean_distance(scaler.transform(X.T).T, seed))
        scaler = replace(scaler, scale=(scale / mean).astype(np.float32))
        points, training = np.ascontiguousarray(scaler.transform(X.T).T), np.full(len(X), np.nan)

        def measure(fold: int) -> None:
            rows, held = folds.split(fold)
            training[held] = _nearest_distances(scaler, NearestNeighbours(points[rows]), X[held].T)

        list(job.part(0.2, 1).map(measure, range(folds.count)))
        return cls(scaler, NearestNeighbours(points), training)

    @property
    def threshold(self) -> float:
        """The training indices' upper quartile plus 1.5 interquartile ranges, or their maximum."""
        low, high, most = np.nanpercentile(self.training, [25, 75, 100])
        return float(np.float32(min(high + 1.5 * (high - low), most)))

    def apply(self, columns: Columns) -> Array:
        """The float32 index (1, rows) for one complete vector a feature."""
        return _nearest_distances(self.scaler, self.neighbours, columns)[None]


def mean_distance(points: Array, seed: int) -> float:
    """The mean over all pairs of points or, for many, over two million: within about 0.1%."""
    count = len(points)
    if count <= _ALL_PAIRS_UP_TO:
        from scipy.spatial.distance import pdist

        return float(pdist(points).mean())
    # Every point is in as many pairs as any other, so a few outliers count as they should.
    rng, means = np.random.default_rng(seed), []
    for _ in range(-(-_PAIRS // count)):
        checkpoint()
        shuffled = points.take(rng.permutation(count), axis=0)
        offsets = shuffled - np.roll(shuffled, 1, axis=0)
        means.append(np.sqrt(squared_norms(offsets)).mean(dtype=np.float64))
    return float(np.mean(means))


def _nearest_distances(
    scaler: WeightedScaler, neighbours: NearestNeighbours, columns: Columns
) -> Array:
    index = np.empty(len(columns[0]), np.float32)
    step = min(_ROWS, _VALUES // len(scaler.used))
    for start in range(0, len(index), step):
        part = slice(start, start + step)
        index[part] = neighbours.distances(scaler.transform(columns, part))
    return index
