import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from builders import blobs
from landlearn.core import Method, Table, prepare_samples, select_features, train, write_report

FOREST = Method("random_forest", "trees=20")


class Page(HTMLParser):
    """A report's tags, and its text as a reader sees it."""

    def __init__(self, result, folder):
        super().__init__()
        self.tags, self.text = set(), ""
        write_report(result, folder / "report.html")
        self.html = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(re.sub(r"<style>.*?</style>", "", self.html, flags=re.S))
        self.text = " ".join(self.text.split())
        assert not re.search(r"\b(nan|inf)\b", self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f" {data}"


def test_a_forest_report_opens_with_the_honest_figure_and_needs_nothing_else(tmp_path):
    training = train(prepare_samples(blobs(gap=1), test_samples=blobs(gap=1, seed=1)), FOREST)
    page = Page(training, tmp_path)
    assert re.search(r"\d+\.\d%", page.text)[0] == f"{training.cv_accuracy:.1%}"
    for figure in (training.oob_error, training.test_accuracy, *training.validation.confusion.f1):
        assert f"{figure:.1%}" in page.text
    for words in ("not the map's accuracy", "Predicted class", "Gini importance", "settles at"):
        assert words in page.text
    assert "svg" in page.tags
    assert not page.tags & {"script", "img", "iframe"}
    assert not re.search(r'(href|src)="(?!#|data:)', page.html)


def test_an_svm_report_shows_every_score_of_the_grid(tmp_path):
    training = train(blobs(rows=60, gap=1), "svm")
    rows = [" ".join(f"{100 * score:.1f}" for score in row) for row in training.search.scores]
    assert all(row in Page(training, tmp_path).text for row in rows)


def test_a_selection_report_labels_its_curve_as_selection_scores(tmp_path):
    selection = select_features(blobs(), "rfe", FOREST, sizes="2", repeats=1, folds=2)
    text = Page(selection, tmp_path).text
    assert f"chosen: {len(selection.selected)} features" in text
    assert "These are selection scores" in text


def test_names_stay_text(tmp_path):
    table, names = blobs(), np.array(["", "<script>x</script>", "水 & $y$", '"q"'], object)
    columns = {"class": names[table.columns["class"]], "<img src=x>": table.columns["f0"]}
    page = Page(train(Table("<iframe>", columns), FOREST), tmp_path)
    assert all(name in page.text for name in [*names, "<img src=x>", "<iframe>"])
    assert not page.tags & {"script", "img", "iframe"}


@pytest.mark.parametrize("method", [FOREST, Method("svm", "C=1,10; gamma=1")])
@pytest.mark.parametrize("rows", [15, 25])
def test_classes_of_one_group_are_called_not_assessable(tmp_path, method, rows):
    assert "not assessable" in Page(train(blobs(rows=rows), method), tmp_path).text


def test_the_matrix_has_predicted_classes_as_rows(tmp_path):
    training = train(blobs(gap=1), FOREST)
    confusion = replace(
        training.validation.confusion, counts=np.array([[50, 7, 0], [2, 40, 0], [1, 3, 60]])
    )
    validation = replace(training.validation, confusion=confusion)
    text = Page(replace(training, validation=validation), tmp_path).text
    assert "True class Predicted class 1 2 3 1 50 7 2 2 40 3 1 3 60" in text
    assert "The weakest class is “2”: 80.0% of its samples" in text
    assert "“2” taken for “1” (7 samples, 54% of all errors)" in text


@pytest.mark.parametrize(
    ("grouping", "words"),
    [("groups", "Whole groups"), ("blocks", "Whole spatial blocks"), ("rows", "Single samples")],
)
def test_the_summary_says_what_was_held_out(tmp_path, grouping, words):
    text = Page(train(replace(prepare_samples(blobs()), grouping=grouping), FOREST), tmp_path).text
    assert words in text
    assert ("more optimistic than cross-validation" in text) == (grouping != "rows")


@pytest.mark.parametrize(("cost", "is_edge"), [(10.0, False), (100.0, True), (1.0, True)])
def test_a_best_value_on_the_edge_of_the_grid_is_pointed_out(tmp_path, cost, is_edge):
    training = train(blobs(rows=60), Method("svm", "C=10,100,1; gamma=1"))
    scores = np.where(np.equal(training.search.grid["C"], cost), 0.9, 0.8)
    search = replace(training.search, best={"C": cost}, scores=scores)
    text = Page(replace(training, search=search), tmp_path).text
    assert f"best: {cost:g} " in text
    assert ("edge of the grid" in text) == is_edge


def test_a_search_of_three_settings_lists_the_best(tmp_path):
    method = Method("svm", "kernel=rbf,sigmoid; C=1,10; gamma=scale,0.1")
    assert "The best 8 of 8 candidates" in Page(train(blobs(rows=60), method), tmp_path).text


def test_long_names_stay_distinct_in_a_large_matrix(tmp_path):
    y = np.repeat(np.arange(40), 4)
    names = np.array([f"Temperate broadleaf and mixed forest, type {k}" for k in range(40)], object)
    table = Table("many", {"class": names[y], "height": y + 0.1 * (np.arange(len(y)) % 4)})
    text = Page(train(table, FOREST, folds=2), tmp_path).text
    assert len(set(re.findall(r"Temperate broad…\S* ?type \d+", text))) == 40
