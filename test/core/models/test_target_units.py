"""A regressor learns the same in any units of its target."""

import numpy as np
import pytest

from landlearn import core
from landlearn.core.models.learners import REGRESSORS

X = np.random.default_rng(0).normal(size=(200, 3))
Y = 5 + 2 * X[:, 0] + np.sin(2 * X[:, 1])
SMALL = {"random_forest": "trees=10", "xgboost": "trees=40", "ensemble": "trees=10; steps=50"}


@pytest.mark.parametrize("exponent", [-30, -13, 55])
@pytest.mark.parametrize("name", REGRESSORS)
def test_predictions_follow_the_units_of_the_target(name, exponent):
    if name == "xgboost":
        pytest.importorskip("xgboost")
    plain, scaled = (
        core.Regressor(name, SMALL.get(name), folds=2, n_jobs=1).fit(X, Y * factor).predict(X)
        / factor
        for factor in (1, 2.0**exponent)
    )
    assert np.abs(plain - Y).mean() < 0.8
    np.testing.assert_allclose(scaled, plain, atol=0.01)
