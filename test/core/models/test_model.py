"""A model applied to arrays, data frames and tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

from builders import blobs
from landlearn.core import LandlearnError, Table, prepare_samples, train

LABELS = np.array(["", "oak", "pine", "yew"], object)[blobs().columns["class"]]
TABLE = Table("t", {**blobs(gap=1).columns, "class": LABELS})
X = prepare_samples(TABLE).X
FRAME = pd.DataFrame(dict(reversed(TABLE.columns.items())))


@pytest.fixture(scope="module")
def model():
    return train(TABLE, "naive_bayes").model


@pytest.mark.parametrize(
    "given", [X, X.tolist(), TABLE, FRAME, FRAME.convert_dtypes(), pd.DataFrame(X)], ids=type
)
def test_rows_are_taken_by_position_or_by_name(model, given):
    expected = GaussianNB().fit(X, LABELS)
    assert np.array_equal(model.predict(given), expected.predict(X))
    assert np.allclose(model.predict_proba(given), expected.predict_proba(X), atol=1e-4)


def test_no_rows_give_no_predictions(model):
    assert (model.predict(X[:0]).shape, model.predict_proba(X[:0]).shape) == ((0,), (0, 3))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X.T, r"shape \(5, 150\), but the model takes \(rows, 5\).*Transpose"),
        (X[0], r"shape \(5,\)"),
        (X[:, :4], r"shape \(150, 4\)"),
        (X[:, :, None], r"shape \(150, 5, 1\)"),
        ([["a"] * 5], "table of numbers"),
        (FRAME.drop(columns="f1"), "lacks the features f1"),
        (pd.concat([FRAME, FRAME["f0"]], axis=1), "two columns of one name"),
        (FRAME.assign(f2=np.nan), "missing or infinite values of f2"),
        (np.full((1, 5), 1e300), "missing or infinite"),
    ],
)
def test_other_input_is_refused(model, given, message):
    with pytest.raises(LandlearnError, match=message):
        model.predict(given)


def test_the_fast_path_refuses_rows(model):
    with pytest.raises(LandlearnError, match=r"150 vectors.* 5 features"):
        model.predict_bands(X)


def test_a_model_that_imputes_fills_gaps_with_the_training_medians():
    model = train(prepare_samples(TABLE, missing="impute"), "naive_bayes").model
    gaps = np.random.default_rng(0).random(X.shape) < 0.2
    expected = model.predict_proba(np.where(gaps, np.median(X, axis=0), X))
    assert np.array_equal(model.predict_proba(np.where(gaps, np.nan, X)), expected)


def test_a_regressor_gives_values_and_no_probabilities():
    samples = prepare_samples(TABLE, target_field="f0")
    model = train(samples, "linear").model
    expected = LinearRegression().fit(samples.X, samples.y).predict(samples.X)
    assert np.allclose(model.predict(FRAME), expected, atol=1e-4)
    with pytest.raises(LandlearnError, match="no class probabilities"):
        model.predict_proba(FRAME)
