"""Interventional SHAP values of any model, from random orders of its features.

A background row becomes the explained row one feature at a time, and each feature is credited with
the change in the output (Štrumbelj and Kononenko 2010). Each order is also run in reverse, which
makes the estimate exact where features interact only in pairs. Every background row is used equally
often, so the values add up exactly.
"""

import numpy as np

from ..models.model import Model
from ..models.predictors.jit import Jit
from ..runtime.arrays import Array
from ..runtime.job import Job

_ROWS_AT_ONCE = 1 << 15
_VALUES_AT_ONCE = 1 << 21


def sampled_shap_values(
    model: Model, X: Array, outputs: Array, background: Array, rounds: int, seed: int, job: Job
) -> Array:
    """The values (rows, features) of one of the `outputs` for each row of `X`.

    Each background row takes `rounds` orders and their reverses, the same for all rows of `X`.
    """
    width, starts = X.shape[1], np.tile(background, (2 * rounds, 1))
    orders = np.random.default_rng(seed).random((len(starts) // 2, width)).argsort(axis=1)
    orders, chains = np.vstack([orders, orders[:, ::-1]]), np.arange(len(starts))
    jit = Jit(job.numba, X.size * len(starts))

    def work(part: slice) -> Array:
        own, rows = X[part], np.arange(len(X[part]))
        mixed, values = np.repeat(starts.T[:, None], len(own), axis=1), np.zeros(own.shape)
        before = at_start[outputs[part]]
        for features in orders.T:
            mixed[features, :, chains] = own.T[features]
            with jit.chosen():
                predicted = model.predict_bands(mixed.reshape(width, -1))
            after = predicted.reshape(-1, len(own), len(starts))[outputs[part], rows].astype(float)
            np.add.at(values.T, features, (after - before).T)
            before = after
        return values / len(starts)

    at_start = job.without_progress().call(lambda: model.predict_bands(starts.T))
    step = max(min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // width) // len(starts), 1)
    return np.vstack(list(job.map(work, [slice(s, s + step) for s in range(0, len(X), step)])))
