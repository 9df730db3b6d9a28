import re
from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from builders import ROOT, blobs
from landlearn.core import (
    Cancelled,
    Job,
    LandlearnError,
    Method,
    Model,
    Table,
    explain_model,
    load_model,
    prepare_samples,
    shap_values,
    train,
    write_report,
)
from landlearn.core.models.predictors.tree_values import ForestMean
from landlearn.core.rasters.legend import Legend

FOREST = Method("random_forest", "trees=12")
BOOSTED = Method("xgboost", "trees=10")


def brute_force(shap, count=8):
    """Shapley's sum over all subsets of the features, for the first rows."""
    width = shap.X.shape[1]
    subsets = np.array([*product([False, True], repeat=width)])
    expected = np.zeros((count, width))
    for row, output, values in zip(shap.X, shap.classes, expected, strict=False):
        mixed = np.where(subsets[:, None], row, shap.background).reshape(-1, width)
        worth = shap.model.predict_bands(mixed.T)[output].reshape(len(subsets), -1)
        worth = worth.mean(axis=1, dtype=float)
        for feature, has in enumerate(subsets.T):
            weights = [1 / (width * comb(width - 1, size)) for size in subsets[~has].sum(axis=1)]
            values[feature] = (worth[has] - worth[~has]) @ weights
    return expected


def assert_right(shap, is_exact):
    expected = brute_force(shap)
    tolerance = (1e-5 if is_exact else 0.05) * np.abs(expected).max()
    assert (shap.orders == 0) == is_exact
    assert np.abs(shap.values[: len(expected)] - expected).max() <= tolerance
    assert np.allclose(shap.base + shap.values.sum(axis=1), shap.prediction, atol=1e-5)


def fitted(table, method, **options):
    if method.estimator == "xgboost":
        pytest.importorskip("xgboost")
    return train(prepare_samples(table, **options), method, folds=2).model


@pytest.fixture(scope="module")
def table():
    return blobs(rows=150, gap=1.2)


@pytest.fixture(scope="module")
def forest(table):
    return fitted(table, FOREST)


@pytest.mark.parametrize(
    ("method", "is_exact"),
    [
        (FOREST, True),
        (Method("extra_trees", "trees=8"), True),
        (Method("cart", "min_leaf=5"), True),
        (BOOSTED, False),
        (Method("random_forest", "trees=12", reduction="pca"), False),
        (Method("svm", "C=1; gamma=0.2"), False),
        (Method("knn", reduction="lda"), False),
        (Method("naive_bayes"), False),
        (Method("mlp"), False),
        (Method("ensemble"), False),
    ],
)
def test_a_classifier_gets_the_shapley_values_of_its_predicted_class(table, method, is_exact):
    model = fitted(table, method)
    shap = shap_values(model, table)
    assert_right(shap, is_exact)
    assert np.array_equal(shap.prediction, model.predict_proba(table).max(axis=1))
    assert shap.table().columns["predicted"].tolist() == model.predict(table).tolist()


@pytest.mark.parametrize(
    ("method", "is_exact"),
    [(FOREST, True), (Method("cart"), True), (BOOSTED, True), (Method("svm", "C=1"), False)],
)
def test_a_regressor_gets_the_shapley_values_of_its_prediction(method, is_exact):
    X = np.random.default_rng(0).normal(size=(4, 150))
    table = Table("t", {**dict(zip("abcd", X, strict=True)), "height": X[:3].prod(axis=0) + X[0]})
    model = fitted(table, method, target_field="height")
    shap = shap_values(model, table)
    assert_right(shap, is_exact)
    assert np.array_equal(shap.table().columns["predicted"], model.predict(table))


@pytest.mark.parametrize(("method", "is_exact"), [(FOREST, True), (Method("logistic"), False)])
def test_a_categorical_feature_gets_one_value(table, method, is_exact):
    soil = (table.columns["class"] + np.random.default_rng(0).integers(0, 3, len(table))) * 10
    table = Table("t", {**table.columns, "soil": soil})
    shap = shap_values(fitted(table, method, categorical="soil"), table)
    assert shap.values.shape == (150, 6) and shap.values[:, 5].any()
    assert_right(shap, is_exact)


@pytest.mark.parametrize("name", ["forest", "cart", "regression_forest", "xgboost", "kpca_lda_knn"])
def test_models_of_the_first_format_are_explained(name):
    model = load_model(ROOT / "test" / "models" / "version1" / f"{name}.landlearn")
    X = np.random.default_rng(0).uniform(*model.ranges.T, (40, len(model.features)))
    shap = shap_values(model, Table("t", dict(zip(model.features, X.T, strict=True))))
    assert_right(shap, name in ("forest", "cart", "regression_forest"))


def test_a_path_through_more_features_than_a_word_has_bits():
    splits = np.arange(70)
    leaves = np.full(71, -1)
    stage = ForestMean(
        n_features=70,
        roots=np.array([0]),
        feature=np.r_[splits, leaves],
        threshold=np.full(141, 0.5, np.float32),
        left=np.r_[splits + 71, leaves],
        right=np.r_[splits + 1, leaves],
        value=(np.arange(141) == 70).astype(np.float32),
    )
    names = [f"f{index}" for index in splits]
    table = Table("t", {name: np.array([1.0, 0.0]) for name in names})
    shap = shap_values(Model(names, Legend(()), [stage]), table)
    assert np.allclose(shap.values, np.array([[1], [-1]]) / 140)


def test_a_tree_without_a_split_credits_no_feature(table):
    shap = shap_values(fitted(table, Method("cart", "min_leaf=100")), table)
    assert not shap.values.any() and np.allclose(shap.base, shap.prediction)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("noise", [2, 60])
def test_values_are_those_of_the_shap_package(noise):
    package = pytest.importorskip("shap")
    table = blobs(rows=200, gap=1.2, noise=noise)
    training = train(table, FOREST, folds=2)
    theirs = RandomForestClassifier(12, random_state=0).fit(training.samples.X, training.samples.y)
    shap = shap_values(training.model, table)
    explainer = package.TreeExplainer(theirs, shap.background)
    expected = explainer.shap_values(shap.X)[np.arange(200), :, shap.classes]
    assert np.allclose(shap.values, expected, atol=1e-6)
    assert np.allclose(shap.base, explainer.expected_value[shap.classes], atol=1e-6)


@pytest.mark.parametrize("method", [FOREST, Method("naive_bayes")])
def test_values_follow_the_seed_and_not_the_threads(table, method):
    model = fitted(table, method)
    one, three = (shap_values(model, table, job=Job(threads)).values for threads in (1, 3))
    assert np.array_equal(one, three)
    assert not np.array_equal(one, shap_values(model, table, seed=1).values)
    with pytest.raises(Cancelled):
        shares = []
        shap_values(model, table, job=Job(on_progress=shares.append, is_cancelled=shares.__len__))


def test_a_large_table_gets_a_stated_subset_with_the_same_values(table, forest):
    warnings = []
    some = shap_values(forest, table, shap_rows=20, job=Job(warn=warnings.append))
    assert "20 of the 150 samples" in warnings[0]
    assert np.allclose(some.values, shap_values(forest, table, shap_rows=0).values[some.rows])
    columns = some.table().columns
    assert np.array_equal(columns["class"], table.columns["class"][columns["sample"] - 1])


def test_samples_need_no_labels_and_incomplete_ones_are_null(table, forest):
    columns = {name: table.columns[name].copy() for name in forest.features}
    columns["f1"][3] = np.nan
    found = shap_values(forest, Table("t", columns)).table().columns
    total = found["base"] + sum(found[f"shap_{name}"] for name in forest.features)
    assert np.flatnonzero(np.isnan(total)).tolist() == [3] and found["predicted"][3] is None
    assert np.allclose(total, found["probability"], atol=1e-6, equal_nan=True)
    columns["f1"][:] = np.nan
    with pytest.raises(LandlearnError, match="No row of 't'"):
        shap_values(forest, Table("t", columns))


def test_the_background_has_the_shares_that_sampling_weights_give(table, forest):
    label = forest.legend.labels[0]
    weights = np.where(forest.predict(table) == label, 8.0, 1.0)
    shap = shap_values(forest, replace(table, columns={**table.columns, "cap_weight": weights}))
    share = (forest.predict(shap.background) == label).mean()
    assert share == pytest.approx(weights[weights > 1].sum() / weights.sum(), abs=0.01)


def test_the_report_draws_a_few_samples_of_each_class(tmp_path):
    table = blobs(rows=900, informative=0, noise=3)
    y = table.columns["class"]
    for index, label in enumerate(np.unique(y)):
        table.columns[f"noise{index}"][:] += 6 * (y == label)
    model = fitted(table, FOREST)
    explanation = explain_model(model, table, repeats=1)
    shap = explanation.shap
    assert np.bincount(shap.classes).tolist() == [60, 60, 60]
    assert [shap.values[shap.classes == c].mean(axis=0).argmax() for c in range(3)] == [0, 1, 2]
    write_report(explanation, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    (chart,) = re.findall('aria-label="SHAP values by class".*?</svg>', html, re.DOTALL)
    assert re.findall(r">(noise\d)</text>", chart)[::3] == ["noise0", "noise1", "noise2"]
    assert "180 samples are exact" in html
    assert explain_model(model, table, repeats=1, shap="none").shap is None


def test_the_report_of_a_regressor_has_one_panel_with_literal_names(tmp_path):
    X = np.random.default_rng(0).normal(size=(2, 100))
    table = Table("t", {"<a>": X[0], "soil": np.sign(X[1]), "height": X[0] + 4 * np.sign(X[1])})
    model = fitted(table, FOREST, target_field="height", categorical="soil")
    write_report(explain_model(model, table, repeats=1), tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    (chart,) = re.findall('aria-label="SHAP values".*?</svg>', html, re.DOTALL)
    assert re.findall(r">(soil|&lt;a&gt;|height)</text>", chart) == ["soil", "&lt;a&gt;", "height"]


def test_the_summary_of_a_very_large_forest_is_estimated_from_some_trees():
    X = np.random.default_rng(0).normal(size=(3, 2, 900))
    seen, new = (
        Table("t", {"a": a, "b": b, "c": c, "height": 3 * a + b}) for a, b, c in X.swapaxes(0, 1)
    )
    model = fitted(seen, Method("random_forest", "trees=150; min_leaf=1"), target_field="height")
    shap = explain_model(model, new, features="a", repeats=1).shap
    assert 0 < shap.trees < 150 and f"estimated from {shap.trees} of" in shap.basis
    assert np.allclose(shap.base + shap.values.sum(axis=1), shap.prediction)
    assert np.abs(shap.values[:8] - brute_force(shap)).max() < 0.15
