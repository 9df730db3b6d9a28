"""k-means: Lloyd's algorithm from several greedy k-means++ starts.

scikit-learn's takes longer to import than a scene takes to map, and its sums depend on its threads.
"""

import numpy as np

from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from .predictors.centres import Centres

_STARTS, _START_ROWS, _START_VALUES = 10, 4000, 2_000_000
_ROWS_A_CLUSTER = 50
_MOST_ITERATIONS = 100
# Iterations stop when one lowers the sum of squares by less than this share.
_START_TOLERANCE, _TOLERANCE = 2e-3, 2e-4


def fit_centres(scaled: Array, count: int, seed: int) -> Array:
    """(clusters, features) for standardised float32 (features, rows), with rows in random order.

    There are fewer than `count` only if there are fewer different rows.
    """
    rng = np.random.default_rng(seed)
    few = np.ascontiguousarray(scaled[:, : max(_START_ROWS, _ROWS_A_CLUSTER * count)])
    # With many clusters, starts differ little and cost much.
    starts = int(np.clip(_START_VALUES // (few.shape[1] * count), 1, _STARTS))
    fits = [_lloyd(few, _first_centres(few, count, rng), _START_TOLERANCE) for _ in range(starts)]
    centres = min(fits, key=lambda fit: fit[1])[0]
    if len(centres) < count:
        centres = _first_centres(scaled, count, rng)
    return _lloyd(scaled, centres, _TOLERANCE)[0]


def nearest_centres(scaled: Array, centres: Array) -> Array:
    """The index of each row's centre."""
    zeros = np.zeros(len(scaled), np.float32)
    return Centres(zeros, zeros + 1, centres).nearest(scaled)


def _first_centres(scaled: Array, count: int, rng: np.random.Generator) -> Array:
    """Each is the best of a few rows, drawn by their squared distance to the centres so far."""
    values = scaled.astype(np.float64)
    norms, trials = np.square(values).sum(axis=0), 2 + int(np.log(count))
    chosen = [int(rng.integers(len(norms)))]
    gaps = _squared_distances(scaled, scaled[:, chosen])
    while len(chosen) < count and gaps.any():
        checkpoint()
        totals = gaps.cumsum()
        rows = totals.searchsorted(rng.random(trials) * totals[-1], "right")
        reached = norms[rows, None] + norms - 2 * values[:, rows].T @ values
        chosen.append(int(rows[np.minimum(reached, gaps).sum(axis=1).argmin()]))
        np.minimum(gaps, _squared_distances(scaled, scaled[:, chosen[-1:]]), out=gaps)
    return values[:, chosen].T


def _squared_distances(scaled: Array, others: Array) -> Array:
    """From differences, so that equal rows are exactly 0 apart."""
    differences = scaled - others
    return np.einsum("fr,fr->r", differences, differences).astype(np.float64)


def _lloyd(scaled: Array, centres: Array, tolerance: float) -> tuple[Array, float]:
    """The centres that these settle at, and the sum of the squared distances to them."""
    count, total = len(centres), float(np.square(scaled).sum(dtype=np.float64))
    labels, inertia = nearest_centres(scaled, centres), np.inf
    sums = _sums(scaled, labels, count)
    for _ in range(_MOST_ITERATIONS):
        sizes = sums[:, -1]
        centres = sums[:, :-1] / sizes.clip(1)[:, None]
        last, inertia = inertia, total - float(np.square(centres).sum(axis=1) @ sizes)
        if not sizes.all():
            farthest = _squared_distances(scaled, centres[labels].T).argmax()
            centres[sizes.argmin()] = scaled[:, farthest]
        elif last - inertia <= tolerance * inertia:
            break
        before, labels = labels, nearest_centres(scaled, centres)
        if not len(moved := np.flatnonzero(labels != before)):
            break
        values = scaled[:, moved]
        sums += _sums(values, labels[moved], count) - _sums(values, before[moved], count)
    return centres[sums[:, -1] > 0], inertia


def _sums(scaled: Array, labels: Array, count: int) -> Array:
    """(clusters, features + 1): the sums of each cluster's rows, and how many those are."""
    index = labels.astype(np.intp)
    return np.column_stack([np.bincount(index, row, count) for row in (*scaled, None)])
