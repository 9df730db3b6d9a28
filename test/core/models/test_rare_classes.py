"""A class of very few samples is learnt, or the log says that it is not."""

import numpy as np
import pytest

from builders import Log
from landlearn import core
from landlearn.core.models.learners import CLASSIFIERS

CENTRES = np.array([[0, 0, 0], [8, 2, 5], [3, 9, 9]])


def drawn(counts, seed, centres=CENTRES):
    y = np.repeat(np.arange(len(counts)), counts)
    X = centres[y] + np.random.default_rng(seed).normal(0, 0.5, (len(y), 3))
    return core.Table("t", {"class": y + 1, **dict(zip("abc", X.T, strict=True))})


@pytest.mark.parametrize("counts", [(20, 25, 1), (200, 1, 150), (2, 60, 60)])
@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_a_class_of_a_sample_or_two_is_predicted(estimator, counts):
    if estimator == "xgboost":
        pytest.importorskip("xgboost")
    method = core.Method(
        estimator, "trees=50" if "trees" in CLASSIFIERS[estimator].search_caps else ""
    )
    model = core.train(drawn(counts, 0), method, folds=3).model
    others = drawn((50, 50, 50), 1)
    right = (model.predict(others) == others.columns["class"]).reshape(3, 50).mean(axis=1)
    assert right.min() >= 0.8


def test_a_mislabelled_sample_takes_little_from_its_true_class():
    centres = CENTRES[[0, 1, 1]]
    model = core.train(drawn((80, 80, 1), 0, centres), "svm").model
    assert (model.predict(drawn((0, 200), 1)) == 2).mean() > 0.9


def test_a_class_that_the_model_never_gives_is_named():
    log = Log()
    training = core.train(drawn((60, 60, 8), 0), core.Method("cart", "max_depth=1"), job=log.job())
    assert "does not recognise even the training samples of: 3." in training.remarks[0]
    assert training.remarks[0] in log
