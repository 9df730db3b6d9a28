"""Multilayer perceptrons, fitted by scikit-learn's Adam.

The loop over batches is our own, so that a fit can be cancelled, takes a number of steps that suits
the table, and follows weights in releases whose perceptron has no `sample_weight`.
"""

from collections.abc import Iterator

import numpy as np
from sklearn import config_context
from sklearn.neural_network import MLPClassifier, MLPRegressor

from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from ..samples.dataset import TrainingSet
from ..samples.subsampling import weighted_draw
from .learner import Fitted, Params
from .predictors.perceptron import Perceptron
from .weights import local_weights, target_scale

_BATCH = 128
_STEPS_A_CALL = 25
_STEPS_A_ROOT = 20  # for each unit of the square root of the number of rows
_LEAST_STEPS = 100
_AVERAGED_SHARE = 0.25


def fit_perceptron(data: TrainingSet, params: Params, job: Job) -> Fitted:
    """Fit on a worker thread, where BLAS has one thread and so always rounds alike."""
    return Fitted(job.without_progress().call(lambda: _fit(data, params)))


def _fit(data: TrainingSet, params: Params) -> Perceptron:
    """The mean of the weights over the last steps, which evens out the noise of the batches.

    A numeric target is standardised, so that the settings suit any units.
    """
    is_classifier = data.target_type.is_classification
    mean, scale = (0.0, 1.0) if is_classifier else target_scale(data)
    y = data.y if is_classifier else ((data.y - mean) / (scale or 1)).astype(np.float32)
    # A constant would keep its random first weights, and sway pixels that have another value.
    varies = data.X.max(axis=0) > data.X.min(axis=0)
    network = (MLPClassifier if is_classifier else MLPRegressor)(
        hidden_layer_sizes=(params["units"],) * params["layers"],
        # scikit-learn sets the penalty against one batch's loss, and we against that of all rows.
        alpha=params["penalty"] * _BATCH / len(y),
        batch_size=_BATCH,
        learning_rate_init=params["learning_rate_init"],
        shuffle=False,
        random_state=data.seed,
    )
    known = {"classes": np.arange(data.n_classes)} if is_classifier else {}
    steps = params["steps"] or max(int(_STEPS_A_ROOT * len(y) ** 0.5), _LEAST_STEPS)
    calls = -(-steps // _STEPS_A_CALL)
    averaged = max(1, int(_AVERAGED_SHARE * calls))
    means: list[Array] = []
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for call, rows in enumerate(_batches(data, steps)):
            checkpoint()
            network.partial_fit(data.X[rows] * varies, y[rows], **known)
            if call >= calls - averaged:
                arrays = [*network.coefs_, *network.intercepts_]
                means = means or [np.zeros(array.shape) for array in arrays]
                for total, array in zip(means, arrays, strict=True):
                    total += array / averaged
    weights, offsets = means[: len(means) // 2], means[len(means) // 2 :]
    weights[0][~varies] = 0
    weights[-1], offsets[-1] = weights[-1] * scale, offsets[-1] * scale + mean
    return Perceptron.from_layers(weights, offsets, is_classifier)


def _batches(data: TrainingSet, steps: int) -> Iterator[Array]:
    """The rows of a few steps at a time, shuffled. Each comes as often as its weight says."""
    rng, weights = np.random.default_rng(data.seed), local_weights(data)
    weights = np.ones(len(data.y)) if weights is None else weights
    waiting = np.zeros(0, np.intp)
    for done in range(0, steps, _STEPS_A_CALL):
        count = _BATCH * min(_STEPS_A_CALL, steps - done)
        if len(waiting) < count:
            drawn = weighted_draw(weights, max(count, len(weights)), rng)
            waiting = np.append(waiting, rng.permutation(drawn))
        yield waiting[:count]
        waiting = waiting[count:]
