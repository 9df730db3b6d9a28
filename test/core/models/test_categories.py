"""Codes reach every estimator as categories."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from builders import Log
from landlearn import core
from landlearn.core import LandlearnError, Method, Table
from landlearn.core.models.learners import CLASSIFIERS

CODES = np.arange(1, 13) * 10
SETTINGS = {"random_forest": "trees=30", "extra_trees": "trees=30", "svm": "C=10; gamma=0.1"}


def soils(codes=CODES, rows=360):
    """The class alternates along the codes, so no threshold on them helps."""
    rng = np.random.default_rng(0)
    kind = rng.integers(len(codes), size=rows)
    noise = {f"noise{n}": rng.normal(size=rows) for n in range(2)}
    return Table("soils", {"class": kind % 3 + 1, **noise, "soil": np.asarray(codes)[kind]})


def changed(table, **columns):
    return replace(table, columns={**table.columns, **columns})


def trained(table, estimator="random_forest", **options):
    if estimator == "xgboost":
        pytest.importorskip("xgboost")
    samples = core.prepare_samples(table, categorical="soil", **options)
    return core.train(samples, Method(estimator, SETTINGS.get(estimator)), folds=3)


def text_of(result, folder):
    core.write_report(result, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_renumbering_the_codes_changes_nothing(estimator):
    first, second = soils(), soils(np.random.default_rng(1).permutation(CODES) * 7 - 300)
    one, other = trained(first, estimator), trained(second, estimator)
    assert one.cv_accuracy == other.cv_accuracy > 0.97
    assert np.array_equal(one.model.predict_proba(first), other.model.predict_proba(second))


@pytest.mark.parametrize("estimator", ["maximum_likelihood", "naive_bayes"])
@pytest.mark.parametrize("features", ["soil", "soil; noise0"])
def test_normal_distributions_take_a_category_by_its_frequency(estimator, features):
    table = Table(
        "t",
        {
            "class": np.repeat([1, 2], 8),
            "soil": np.repeat([5, 9, 5, 9], [6, 2, 2, 6]),
            "noise0": np.tile([-1.0, 1.0], 8),
        },
    )
    model = trained(table, estimator, features=features).model
    asked = Table("t", {"soil": np.array([5, 9, 7]), "noise0": np.zeros(3)})
    assert np.allclose(model.predict_proba(asked)[:, 0], [6.5 / 9, 2.5 / 9, 0.5], atol=1e-5)


@pytest.mark.parametrize("reduction", ["pca", "lda", "kpca"])
def test_a_reduction_takes_the_indicators(reduction):
    samples = core.prepare_samples(soils(), categorical="soil")
    assert core.train(samples, Method("logistic", reduction=reduction)).cv_accuracy > 0.95


def test_linear_regression_learns_a_value_a_category_and_stays_between_them():
    table = soils()
    table = changed(table, height=table.columns["class"] * 10.0)
    model = trained(table, "linear", target_field="height").model
    assert np.allclose(model.predict([[0, 0, 10], [0, 0, 20], [0, 0, 25]]), [10, 20, 20], atol=0.1)


def test_text_is_learnt_saved_and_found_again(tmp_path):
    table = soils(np.array([f"type {letter}" for letter in "abcdefghijkl"], object))
    core.save_model(trained(table).model, tmp_path / "m.landlearn")
    asked = changed(
        table.take(np.arange(4)), soil=np.array(["Type C ", "type b", "peat", None], object)
    )
    log = Log()
    found = core.predict_features(tmp_path / "m.landlearn", asked, job=log.job())
    first, second, unseen, empty = found.columns["predicted"]
    assert (first, second, empty) == (3, 2, None)
    assert unseen in (1, 2, 3)
    assert "never saw, in: soil (1 row)" in str(log)


def test_gaps_take_the_commonest_code():
    soil = np.repeat([10, 50, 90, np.nan], [12, 10, 11, 3])
    table = changed(soils(rows=36), soil=soil)
    assert trained(table, "cart", missing="impute").model.fill[-1] == 10


def test_only_a_model_with_categories_needs_the_second_format(tmp_path):
    def header(model):
        model = replace(model, signatures=None, row_hashes=None, row_groups=None)
        core.save_model(model, tmp_path / "m.landlearn")
        with zipfile.ZipFile(tmp_path / "m.landlearn") as archive:
            return json.loads(archive.read("model.json"))

    coded, plain = header(trained(soils(), "cart").model), header(core.train(soils(), "cart").model)
    assert (coded["version"], coded["categories"]) == (2, {"soil": CODES.tolist()})
    assert plain["version"] == 1
    assert "categories" not in plain


@pytest.mark.parametrize(
    ("soil", "message"),
    [(np.arange(360), "360 different values"), (np.arange(360) % 4 + 10**9, "too many digits")],
)
def test_codes_that_cannot_be_categories_are_refused(soil, message):
    with pytest.raises(LandlearnError, match=message):
        core.prepare_samples(changed(soils(), soil=soil), categorical="soil")


@pytest.mark.parametrize(("name", "message"), [("sol", "no field 'sol'"), ("class", "the labels")])
def test_a_wrong_name_is_refused(name, message):
    with pytest.raises(LandlearnError, match=message):
        core.prepare_samples(soils(), categorical=name)


def test_out_of_bag_importance_has_one_value_a_feature(tmp_path):
    training = trained(soils())
    oob = training.out_of_bag
    assert training.inputs == ["noise0", "noise1", "soil"]
    assert oob.permutation[2] > 0.5 > 0.05 > abs(oob.permutation[:2]).max()
    assert (oob.gini.shape, oob.gini.argmax()) == ((3,), 2)
    assert "one-hot" in text_of(training, tmp_path)


def test_the_rules_of_a_tree_name_categories(tmp_path):
    text = text_of(trained(soils(), "cart"), tmp_path)
    assert "soil = " in text
    assert "soil ≤" not in text


@pytest.mark.parametrize(
    ("selector", "estimator"),
    [("cfs", "cart"), ("mda", "cart"), ("vsurf", "cart"), ("rfe", "cart"), ("rfe", "logistic")],
)
def test_selection_keeps_or_drops_the_feature_whole(selector, estimator):
    samples = core.prepare_samples(soils(rows=150), categorical="soil")
    selection = core.select_features(samples, selector, estimator, repeats=1, folds=2)
    assert selection.selected == ["soil"]
    assert len(selection.ranking()) == 3


def test_partial_dependence_is_a_table_of_categories(tmp_path):
    explanation = core.explain_model(trained(soils()).model, soils())
    feature, values, outputs = explanation.dependences[0]
    assert (feature, values.tolist()) == ("soil", CODES.tolist())
    assert outputs.argmax(axis=0).tolist() == [0, 1, 2] * 4
    assert explanation.correlation[2] == 0
    assert "for each category of" in text_of(explanation, tmp_path)


def test_exploration_takes_no_mean_of_codes(tmp_path):
    exploration = core.explore_samples(soils(), categorical="soil")
    assert exploration.features == ["noise0", "noise1"]
    assert exploration.screening.accuracy > 0.9
    assert "Categorical features" in text_of(exploration, tmp_path)


@pytest.mark.parametrize("dtype", ["category", "object", "string"])
def test_a_data_frame_brings_its_categories(dtype):
    pandas = pytest.importorskip("pandas")
    table = soils(np.array(list("abcdefghijkl"), object))
    X = pandas.DataFrame(dict(table.columns)).astype({"soil": dtype})
    y = X.pop("class")
    classifier = core.Classifier("logistic").fit(X, y)
    assert classifier.model_.categories == {"soil": list("abcdefghijkl")}
    some = X["soil"] > "f" if dtype != "category" else X["soil"].isin(["g", "k"])
    assert classifier.score(X[some], y[some]) == 1
