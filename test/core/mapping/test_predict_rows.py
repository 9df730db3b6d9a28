from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from builders import blobs
from landlearn.core import LandlearnError, Method, Table, predict_features, prepare_samples, train


@pytest.fixture(scope="module")
def training():
    return train(blobs(gap=1), Method("random_forest", "trees=20"), folds=2)


def test_rows_get_the_classes_and_probabilities_of_scikit_learn(training):
    table = blobs(seed=1)
    forest = RandomForestClassifier(20, random_state=0).fit(training.samples.X, training.samples.y)
    expected = forest.predict_proba(prepare_samples(table).X)
    turned = Table("t", {name.upper(): table.columns[name] for name in reversed(table.columns)})
    columns = predict_features(training.model, turned).columns
    assert list(columns) == [*turned.columns, "predicted", "p_1", "p_2", "p_3"]
    assert np.allclose([columns[f"p_{code}"] for code in (1, 2, 3)], expected.T)
    assert columns["predicted"].tolist() == (expected.round(6).argmax(axis=1) + 1).tolist()


def test_incomplete_rows_are_null_unless_the_model_imputes(training):
    table = blobs(seed=1)
    table.columns["f1"][0] = np.nan
    columns = predict_features(training.model, table).columns
    assert columns["predicted"][0] is None
    assert np.isnan(columns["p_1"]).tolist() == [True] + [False] * 149
    filled = predict_features(replace(training.model, fill=np.ones(5, np.float32)), table).columns
    table.columns["f1"][0] = 1
    assert filled["p_1"][0] == predict_features(training.model, table).columns["p_1"][0]


def test_a_prediction_replaces_an_earlier_one_and_is_never_a_feature(training):
    once = predict_features(training.model, blobs())
    assert list(predict_features(training.model, once).columns) == list(once.columns)
    assert prepare_samples(once).features == training.model.features


def test_absent_fields_and_other_units_are_refused(training):
    with pytest.raises(LandlearnError, match="lacks the features f2"):
        predict_features(training.model, blobs(informative=2))
    scaled = Table("t", {name: column * 1e4 for name, column in blobs().columns.items()})
    with pytest.raises(LandlearnError, match="other units"):
        predict_features(training.model, scaled)
    assert len(predict_features(training.model, scaled, check_ranges=False)) == 150
