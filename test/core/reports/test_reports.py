import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn import metrics
from sklearn.tree import DecisionTreeClassifier

from builders import blobs, write_raster
from landlearn.core import (
    Method,
    Table,
    prepare_samples,
    reduce_dimensions,
    select_features,
    train,
    write_report,
)
from landlearn.core.models.learners import CLASSIFIERS, REGRESSORS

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
    assert "True class Predicted class 1 2 3 Total 1 50 7 57 2 2 40 42 3 1 3 60 64" in text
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
    assert len(set(re.findall(r"Temperate br…\S* type \d+", text))) == 40


def quick(estimator):
    if estimator == "xgboost":
        pytest.importorskip("xgboost")
    settings = {"svm": "C=1,10", "xgboost": "trees=5; max_depth=2"}
    is_forest = estimator in ("random_forest", "extra_trees")
    return Method(estimator, "trees=5" if is_forest else settings.get(estimator), tune=True)


def measured(rows=100, seed=0):
    """A table whose target `height` follows the feature `a`."""
    a, b, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return Table("plots", {"a": a, "b": b, "height": 20 + 5 * a + noise})


def regress(method, table=None, **options):
    return train(prepare_samples(table or measured(), target_field="height", **options), method)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_every_classifier_reports_its_search(tmp_path, estimator):
    training = train(blobs(rows=60, gap=1), quick(estimator), folds=2)
    text = Page(training, tmp_path).text
    assert f"selection score of {training.search.scores.max():.1%}" in text
    assert text.count("(searched)") == len(training.search.grid)
    assert ("Rules" in text) == (estimator == "cart")


@pytest.mark.parametrize(
    ("estimator", "grid", "scores", "is_edge"),
    [
        ("knn", {"k": (1, 3)}, (0.9, 0.8), False),
        ("knn", {"k": (1, 3)}, (0.8, 0.9), True),
        ("logistic", {"C": (0.1, 1.0)}, (0.9, 0.9), False),
        ("logistic", {"C": (0.1, 1.0)}, (0.9, 1.0), False),
        ("naive_bayes", {"smoothing": (1e-9, 0.1)}, (0.9, 0.8), False),
        ("maximum_likelihood", {"shrinkage": (0.0, 1.0)}, (0.8, 0.9), False),
        ("cart", {"alpha": (0.1, 0.0)}, (0.8, 0.9), False),
        ("cart", {"max_depth": (0, 2, 5)}, (0.8, 0.7, 0.9), False),
        ("cart", {"max_depth": (0, 2, 5)}, (0.8, 0.9, 0.7), True),
        ("extra_trees", {"mtry": (2, 5)}, (0.8, 0.9), False),
    ],
)
def test_a_natural_end_or_a_tie_is_no_edge(tmp_path, estimator, grid, scores, is_edge):
    training = train(blobs(rows=30), quick(estimator), folds=2)
    best = {name: values[np.argmax(scores)] for name, values in grid.items()}
    search = replace(training.search, grid=grid, scores=np.array(scores), best=best)
    assert ("edge of the grid" in Page(replace(training, search=search), tmp_path).text) == is_edge


def test_each_step_of_a_reduction_shows_its_variance(tmp_path):
    training = train(blobs(), Method("cart", reduction="pca_lda", components=3))
    text, X = Page(training, tmp_path).text, training.samples.X
    share = np.linalg.eigvalsh(np.corrcoef(X.T))[-3:].sum() / 5
    assert f"From 5 features, it keeps 3 components with {share:.1%} of the variance" in text
    assert "From 3 components, it keeps 2 components with 100.0% of the variance between" in text
    assert "IF LD1" in text and "Features standardised yes" in text


def test_the_printed_rules_classify_as_scikit_learns_tree_does(tmp_path):
    columns = dict(blobs(gap=1).columns)
    columns |= {"f0": (columns["f0"] * 1000 + 20_000).round(), "f1": columns["f1"] / 1e4}
    training = train(Table("units", columns), Method("cart", "alpha=0.005"))
    samples = training.samples
    tree = DecisionTreeClassifier(ccp_alpha=0.005, random_state=0).fit(samples.X, samples.y + 1)
    text = Page(training, tmp_path).text.replace("−", "-")
    rules = re.findall(r"IF (.*?) THEN (\d) \((\d+) sample", text)
    assert len(rules) == tree.get_n_leaves() > 10
    values = dict(zip(samples.features, samples.X.T, strict=True))
    answers = np.zeros(len(samples), int)
    for conditions, label, count in rules:
        meets = np.ones(len(samples), bool)
        for condition in conditions.split(" AND "):
            parts = re.fullmatch(r"(?:(\S+) < )?(\w+) ([≤>]) (\S+)", condition)
            low, name, sign, limit = parts.groups()
            meets &= values[name] > float(low or "-inf")
            meets &= (values[name] <= float(limit)) == (sign == "≤")
        assert meets.sum() == int(count)
        answers += meets * int(label)
    assert (answers == tree.predict(samples.X)).all()


def test_a_large_tree_is_cut_short_and_a_bare_one_is_explained(tmp_path):
    page = Page(train(blobs(rows=3000, gap=0), Method("cart", "alpha=0"), folds=2), tmp_path)
    assert 16 < page.html.count('<g class="patch"><title>') <= 31 and page.text.count("THEN") == 200
    assert "These are the largest 200 of" in page.text
    assert "has no split" in Page(train(blobs(), Method("cart", "alpha=1")), tmp_path).text


def test_a_regression_report_opens_with_the_honest_errors(tmp_path):
    regression = regress(FOREST, test_samples=measured(seed=1))
    page, errors = Page(regression, tmp_path), regression.validation.residuals
    text, pair = page.text.replace("−", "-"), (errors.true, errors.predicted)
    assert f"Cross-validated RMSE {metrics.mean_squared_error(*pair) ** 0.5:.4g} " in text
    assert f"MAE {metrics.mean_absolute_error(*pair):.4g} " in text
    assert f"R² {metrics.r2_score(*pair):.3f} " in text
    assert f"Bias {errors.predicted.mean() - errors.true.mean():+.2f} " in text
    assert f"Test RMSE {regression.test.rmse:.4g} " in text
    assert f"an RMSE of {regression.oob_error:.4g}" in text
    assert text.count("Observed against predicted") == 2
    assert re.search(r"Impurity importance \(%\) 1 a ", text)


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_every_regressor_reports_its_search_as_rmse(tmp_path, estimator):
    regression = regress(quick(estimator))
    text = Page(regression, tmp_path).text
    assert f"selection RMSE of {np.sqrt(-regression.search.scores.max()):.4g}." in text
    assert ("THEN height =" in text) == (estimator == "cart")


def test_the_plot_of_many_samples_is_bounded_and_keeps_the_worst(tmp_path):
    table = measured(20_000)
    table.columns["height"][123] = 1000
    html = Page(regress("linear", table), tmp_path).html
    heights = sorted(map(float, re.findall(r'<use \S+ x="\S+" y="(\S+)"', html)))
    assert len(heights) == 2000 and heights[1] - heights[0] > 300


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"group_id": np.zeros(100, int)}, "not assessable"),
        ({"a": np.zeros(100), "b": np.arange(100) % 2}, "no better than the mean on samples"),
    ],
)
def test_a_regression_without_evidence_says_so(tmp_path, columns, words):
    table = Table("plots", {**measured().columns, **columns})
    assert words in Page(regress(FOREST, table), tmp_path).text


@pytest.mark.parametrize("bands", [2, 6, 40])
@pytest.mark.parametrize("method", ["pca", "kpca", "lda"])
def test_a_components_report_gives_variance_loadings_and_error(tmp_path, method, bands):
    values = np.random.default_rng(0).normal(size=(bands, 12, 12))
    values[0] = 1
    labels = write_raster(tmp_path / "labels.tif", (values[1] > 0).astype(np.uint8))
    image = write_raster(tmp_path / "image.tif", values)
    result = reduce_dimensions(
        image, tmp_path / "out.tif", method, components=2, label_raster=labels
    )
    text = Page(result, tmp_path).text.replace("−", "-")
    assert f"Explained {result.explained_variance:.1%}" in text
    shown = result.correlations if method == "kpca" else result.loadings
    assert f"band_2 {shown[0, 1]:.{3 if bands > 30 else 2}f}" in text
    assert ("Reconstruction error" in text) == (method == "pca")
