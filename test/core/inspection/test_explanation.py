import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance

from builders import blobs
from landlearn.core import (
    LandlearnError,
    Method,
    Table,
    explain_model,
    prepare_samples,
    train,
    write_report,
)
from landlearn.core.models.permutation import permute, permute_for_forest


@pytest.fixture(scope="module")
def halves():
    table = blobs(rows=1200, gap=1.5)
    return table.take(np.arange(300)), table.take(np.arange(300, 1200))


@pytest.mark.parametrize("seed", range(3))
def test_the_fast_path_for_forests_gives_the_votes_of_predicting_again(seed):
    training = train(blobs(gap=0.7, seed=seed), Method("random_forest", "trees=15"), folds=2)
    X = training.samples.X
    donors = np.random.default_rng(seed).permuted(X, axis=0)
    (general,) = permute(lambda rows: training.model.predict_proba(rows).T, X, donors)
    (fast,) = permute_for_forest(training.model.stages[0], X, donors)
    assert all(np.array_equal(*pair) for pair in zip(fast, general, strict=True))
    for feature, outputs in enumerate(np.split(fast.outputs, 5, axis=1)):
        replaced = np.where(np.arange(5) == feature, donors, X)
        assert np.array_equal(outputs.T, training.model.predict_proba(replaced))


def test_importance_and_dependence_are_scikit_learns(halves):
    training, held = (
        train(halves[0], Method("random_forest", "trees=20"), folds=2),
        prepare_samples(halves[1]),
    )
    forest = RandomForestClassifier(20, random_state=0).fit(training.samples.X, training.samples.y)
    explanation = explain_model(training.model, halves[1], repeats=10)
    expected = permutation_importance(forest, held.X, held.y, n_repeats=10, random_state=0)
    assert np.allclose(explanation.importance, expected.importances_mean, atol=0.015)
    assert explanation.score == pytest.approx(forest.score(held.X, held.y))
    assert np.allclose(explanation.by_class.mean(axis=0), explanation.importance)
    (curve,) = explain_model(training.model, halves[0], features="F1", repeats=1).dependences
    for value, outputs in zip(curve.values, curve.outputs.T, strict=True):
        X = np.where(np.arange(5) == 1, value, training.samples.X)
        assert np.allclose(outputs, forest.predict_proba(X).mean(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    "method", [Method("svm", "C=1; gamma=0.1"), Method("knn", reduction="lda")]
)
def test_a_feature_matters_for_its_own_class_and_its_most_correlated_feature_is_named(
    tmp_path, method
):
    table = blobs(rows=600, informative=0, noise=3)
    y, columns = table.columns["class"], table.columns
    columns["noise0"][:] += 6 * (y == 1)
    columns["noise1"][:] += 6 * (y == 2)
    table = Table("t", {**columns, "<twin>": 5 - columns["noise2"] * 2})
    explanation = explain_model(train(table, method, folds=2).model, table)
    found = explanation.table().columns
    by_name = {name: dict(zip(found["feature"], found[name], strict=True)) for name in found}
    assert sorted(found["feature"][:2]) == ["noise0", "noise1"]
    assert by_name["i_1"]["noise0"] > 2 * by_name["i_1"]["noise1"]
    assert (by_name["similar_to"]["noise2"], by_name["similarity"]["noise2"]) == ("<twin>", -1)
    assert by_name["similar_to"]["noise0"] is None
    write_report(explanation, tmp_path / "r.html")
    assert "&lt;twin&gt;" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_regressor_is_explained_by_its_squared_error(tmp_path):
    table = blobs(rows=1000, informative=0, noise=3)
    table = Table(
        "t", {**table.columns, "h": 3 * table.columns["noise0"] + table.columns["noise1"]}
    )
    model = train(prepare_samples(table, target_field="h"), "linear").model
    explanation = explain_model(model, table)
    assert explanation.importance == pytest.approx([18, 2, 0], rel=0.15, abs=1e-6)
    curve = explanation.dependences[0]
    assert np.polyfit(curve.values, curve.outputs[0], 1)[0] == pytest.approx(3, rel=1e-3)
    write_report(explanation, tmp_path / "r.html")
    assert "squared error" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_other_labels_and_unknown_features_are_refused(halves):
    model = train(halves[0], "naive_bayes").model
    with pytest.raises(LandlearnError, match="`features` lists 'nir'"):
        explain_model(model, halves[1], features="nir")
    with pytest.raises(LandlearnError, match="is a class of the model"):
        explain_model(model, halves[1], "group_id")
