import re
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
