"""How rows count in a fit when a cap on sampling has left some pixels out.

Estimators with few parameters take the sampling weights as they are. Those that follow single rows
all but ignore weights, so their rows are thinned instead, by `CappedSet.chances`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from ..metrics.weighted import moments
from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from ..samples.dataset import TrainingSet

_PARTITIONS = 5
_LEAST_SPLIT = 20
_LEAST_KEPT = 10
_LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class CappedSet(TrainingSet):
    """Rows that stand for `sampling_weights` pixels each, by which their errors count.

    `relative_weights` are the same for the fit, as the function of that name gives them.
    """

    sampling_weights: Array
    relative_weights: Array

    @cached_property
    def chances(self) -> Array:
        """Each row's weight over the largest among the rows that are near it in feature space.

        Rows kept with these chances hold the classes in their true shares wherever they overlap.
        One divisor for all rows would do that too, but would all but remove a rare class, or a
        small polygon beside a huge one, even where nothing competes with it. Rows are near if they
        share a leaf in most of a few random trees. A class keeps about 1% of the rows that are
        kept, if it has so many: a forest on all pixels would map it, and one on fewer would not.
        """
        weights, rng = self.relative_weights, np.random.RandomState(self.seed)
        tree = ExtraTreeRegressor(
            min_samples_split=_LEAST_SPLIT, max_features="sqrt", random_state=rng
        )
        largest = np.empty((_PARTITIONS, len(weights)))
        for own in largest:
            checkpoint()
            with config_context(skip_parameter_validation=True, assume_finite=True):
                leaves = tree.fit(self.X, np.log(weights)).apply(self.X)
            by_leaf = np.zeros(leaves.max() + 1)
            np.maximum.at(by_leaf, leaves, weights)
            own[:] = by_leaf[leaves]
        chances, strata = weights / np.median(largest, axis=0), self.target_type.strata(self.y)
        rows, kept = np.bincount(strata), np.bincount(strata, chances)
        least = max(_LEAST_KEPT, _LEAST_SHARE * kept.sum())
        raised: Array = np.where(rows <= least, np.inf, (least / kept).clip(1))
        return (chances * raised[strata]).clip(max=1)


def relative_weights(weights: Array, strata: Array, balance: bool) -> Array:
    """Sampling weights with the lightest row as 1, or for balancing with mean 1 in each class.

    Penalties then bear on a class that was sampled in full as they would without a cap.
    """
    if balance:
        return weights * np.bincount(strata)[strata] / np.bincount(strata, weights)[strata]
    return weights / max(weights.min(), 1)


def balancing_weights(y: Array, weights: Array | None = None) -> Array:
    """Row weights, with mean 1, under which every class present counts the same.

    Within a class, they keep the proportions of `weights`.
    """
    totals = np.bincount(y, weights)
    return len(y) * (1 if weights is None else weights) / (np.count_nonzero(totals) * totals[y])


def sampling_weights(data: TrainingSet) -> Array | None:
    """What each row's error counts; None if all count the same."""
    return data.sampling_weights if isinstance(data, CappedSet) else None


def target_scale(data: TrainingSet) -> tuple[float, float]:
    """The mean and the standard deviation of a numeric target."""
    mean, variance = moments(data.y, sampling_weights(data))
    return float(mean), float(np.sqrt(variance))


def target_unit(data: TrainingSet) -> float:
    """What trees divide the target by: a power of two, which is exact, and usually 1.

    scikit-learn and XGBoost take a small gain for none, and XGBoost squares in float32.
    """
    if data.target_type.is_classification:
        return 1.0
    exponent = int(np.frexp(target_scale(data)[1])[1])
    return 1.0 if -4 <= exponent <= 32 else 2.0**exponent


def global_weights(data: TrainingSet) -> Array | None:
    """The `sample_weight` of an estimator that fits the whole distribution."""
    return _times(data.relative_weights, data) if isinstance(data, CappedSet) else data.weights


def local_weights(data: TrainingSet) -> Array | None:
    """The `sample_weight` of an estimator that fits each part of feature space by itself."""
    return _times(data.chances, data) if isinstance(data, CappedSet) else data.weights


def _times(weights: Array, data: TrainingSet) -> Array:
    return weights if data.weights is None else weights * data.weights
