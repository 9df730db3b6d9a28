"""On the samples that a model was trained on, importance comes from held-out groups."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from builders import Log
from landlearn.core import Method, Table, explain_model, prepare_samples, train, write_report
from landlearn.core.runtime.fields import WEIGHT

FOREST = Method("random_forest", "trees=20")


def polygons(seed=0, count=60, group="group_id"):
    """`signal` tells the classes apart in part, and `stand` only tells the polygons apart."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), 15)
    columns = {
        "signal": groups % 2 * 1.5 + rng.normal(size=len(groups)),
        "stand": rng.uniform(0, 100, count)[groups] + rng.normal(0, 0.01, len(groups)),
        "noise": rng.normal(size=len(groups)),
    }
    return Table("polygons", {**columns, "class": groups % 2 + 1, group: groups + 1000 * seed})


def joined(*tables):
    columns = {name: np.hstack([t.columns[name] for t in tables]) for name in tables[0].columns}
    return Table("joined", columns)


def older(model):
    return replace(model, signatures=None, row_hashes=None, row_groups=None)


def first(explanation):
    return explanation.table().columns["feature"][0]


@pytest.fixture(scope="module")
def model():
    return train(polygons(), FOREST, folds=2).model


TABLES = {
    "same": polygons,
    "shuffled": lambda: polygons().take(np.random.default_rng(0).permutation(900)),
    "subset": lambda: polygons().take(np.arange(0, 900, 2)),
    "superset": lambda: joined(polygons(), polygons(1, 20)),
}


@pytest.mark.parametrize("age", [lambda model: model, older], ids=["current", "older"])
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_feature_that_only_tells_polygons_apart_does_not_rank_first(model, table, age):
    explanation = explain_model(age(model), table())
    assert explanation.held_out == "whole groups held out"
    assert first(explanation) == "signal"
    assert explanation.importance[model.features.index("stand")] < 0.06
    assert explanation.score < 0.8


@pytest.mark.parametrize("age", [lambda model: model, older], ids=["current", "older"])
def test_other_samples_are_judged_by_the_model_itself(model, age):
    table = polygons(1)
    explanation = explain_model(age(model), table)
    assert not explanation.is_seen
    assert explanation.score == pytest.approx(
        np.mean(model.predict(table) == table.columns["class"])
    )


def test_a_table_saved_with_six_digits_is_recognised_and_the_report_says_so(model, tmp_path):
    columns, log = polygons().columns, Log()
    with (tmp_path / "samples.csv").open("w", newline="") as file:
        rows = ([f"{cell:g}" for cell in row] for row in zip(*columns.values(), strict=True))
        csv.writer(file).writerows([list(columns), *rows])
    explanation = explain_model(model, tmp_path / "samples.csv", job=log.job())
    assert first(explanation) == "signal"
    write_report(explanation, tmp_path / "r.html")
    for text in (str(log), (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert "importance was measured with whole groups held out" in text


def test_the_groups_of_training_need_not_be_named_again():
    table = polygons(group="parcel")
    model = train(prepare_samples(table, group_field="parcel"), FOREST, folds=2).model
    assert first(explain_model(model, table)) == "signal"
    assert first(explain_model(older(model), table, group_field="parcel")) == "signal"


def test_a_few_seen_groups_are_left_out(model):
    new, log = polygons(1), Log()
    explanation = explain_model(model, joined(new, polygons().take(np.arange(30))), job=log.job())
    assert "Left out 30 of the 930" in str(log)
    assert explanation.score == pytest.approx(np.mean(model.predict(new) == new.columns["class"]))


@pytest.mark.parametrize("rows", [15, 30], ids=["one class", "a group a class"])
def test_too_few_groups_to_hold_out_are_warned_of(model, rows):
    log = Log()
    explanation = explain_model(model, polygons().take(np.arange(rows)), job=log.job())
    assert explanation.is_seen and not explanation.held_out
    assert "could not be trained again" in str(log)


@pytest.mark.parametrize("bands", [1, 2, 3])
def test_pixels_that_are_equal_by_chance_are_not_taken_for_seen(bands):
    def table(seed):
        rng, y = np.random.default_rng(seed), np.arange(3000) % 2
        columns = {f"b{n}": rng.normal(60 + 8 * y, 6).round() for n in range(bands)}
        return Table("bytes", {**columns, "class": y})

    model = train(table(0), "naive_bayes", folds=2).model
    assert explain_model(model, table(0)).is_seen
    assert not any(explain_model(model, table(seed)).is_seen for seed in range(1, 6))


@pytest.mark.parametrize("method", [Method("svm", "C=1; gamma=1"), Method("knn", reduction="pca")])
def test_other_estimators_are_trained_again_even_with_a_class_of_one_group(method):
    table = polygons()
    table.columns["class"][:15] = 0
    explanation = explain_model(train(table, method, folds=2).model, table)
    assert explanation.held_out and first(explanation) == "signal"
    assert np.isnan(explanation.by_class[:, 0]).tolist() == [True, False, False]


def test_a_regressor_is_trained_again():
    table = polygons()
    table.columns["height"] = 10.0 * table.columns.pop("class")
    model = train(prepare_samples(table, target_field="height"), FOREST, folds=2).model
    assert first(explain_model(model, table)) == "signal"


def test_sampling_weights_weight_the_scores(model):
    table = polygons(1)
    weights = np.where(table.columns["class"] == 1, 9.0, 1) * np.where(
        table.columns["signal"] > 1, 4, 1
    )
    weighted = Table("capped", {**table.columns, WEIGHT: weights})
    right = model.predict(table) == table.columns["class"]
    expected = np.average(right, weights=weights)
    assert abs(expected - right.mean()) > 0.05
    assert explain_model(model, weighted).score == pytest.approx(expected, abs=0.02)
