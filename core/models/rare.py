"""Classes of very few samples, which most estimators would give up for a simpler boundary.

Cross-validation cannot object, since it cannot hold out a class's only group.
"""

from collections.abc import Sequence

import numpy as np

from ..runtime.arrays import Array
from ..samples.dataset import Samples
from ..samples.folds import assessable

FEW_SAMPLES = 5
_FEW_IN_ONE_GROUP = 20


def rare_classes(samples: Samples) -> tuple[int, ...]:
    """The classes with under 5 labelled pixels or samples, or under 20 in a single group."""
    if not samples.target_type.is_classification:
        return ()
    counts = np.bincount(samples.y, None if samples.weights is None else samples.weights.clip(1))
    least = np.full(len(counts), FEW_SAMPLES)
    least[samples.y[~assessable(samples.y, samples.groups)]] = _FEW_IN_ONE_GROUP
    return tuple(np.flatnonzero(counts < least).tolist())


def rare_weights(
    y: Array, rare: Sequence[int], most: float, base: Array | None = None
) -> Array | None:
    """Row weights under which a rare class counts as the median other one, or as `most` rows.

    None if that changes nothing. They are factors on `base`, if rows have weights already.
    """
    if not (rare and most):
        return None
    index = np.unique(y, return_inverse=True)[1]
    counts = np.bincount(index, base)
    is_rare = np.isin(y, rare)
    if is_rare.all():
        return None
    total = min(float(np.median(counts[np.unique(index[~is_rare])])), most)
    weights = np.where(is_rare, np.maximum(total / counts[index], 1), 1)
    return weights if weights.max() > 1 else None
