"""A cap on the samples leaves the model and its stated accuracy as they are without one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from builders import DATA, box, needs_data, write_raster, write_vector
from landlearn import core
from landlearn.core.models.learners import CLASSIFIERS, REGRESSORS

CENTRES = np.array([[0, 0], [1.2, 0], [0, 1.2], [9, 9]])
PIXELS = np.array([16_000, 2400, 1570, 30])
"""Three classes that overlap, and a rare one that stands apart."""


def drawn(counts, seed, weights=None, centres=CENTRES):
    y = np.repeat(np.arange(len(counts)), counts)
    a, b = (centres[y] + np.random.default_rng(seed).normal(size=(len(y), 2))).T
    own = {} if weights is None else {"cap_weight": weights[y]}
    return core.Table("t", {"class": y + 1, "a": a, "b": b, **own})


def capped(most, seed):
    counts = PIXELS.clip(max=most)
    return drawn(counts, seed, PIXELS / counts)


def method(estimator, **options):
    pytest.importorskip((REGRESSORS | CLASSIFIERS)[estimator].package)
    settings = dict.fromkeys(("random_forest", "extra_trees", "xgboost"), "trees=30")
    settings |= {"svm": "C=1,10; gamma=0.1", "maximum_likelihood": "priors=proportional"}
    return core.Method(estimator, settings.get(estimator), **options)


AREA = drawn(PIXELS, 1)
TRUTH = AREA.columns["class"]


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_every_classifier_keeps_the_class_shares_and_states_its_accuracy(estimator):
    samples = core.prepare_samples(capped(600, 0), test_samples=capped(600, 2))
    training = core.train(samples, method(estimator), folds=3)
    right = training.model.predict(AREA) == TRUTH
    assert right.mean() > 0.775  # 0.82 is the best possible, and even classes give 0.6
    assert right[TRUTH == 4].mean() > 0.9
    stated = [training.cv_accuracy, training.test_accuracy]
    stated += [1 - training.oob_error] if training.out_of_bag else []
    assert_allclose(stated, right.mean(), atol=0.03)
    assert_allclose(training.validation.confusion.support, PIXELS, atol=2)


@pytest.mark.parametrize("estimator", ["random_forest", "knn", "logistic", "svm"])
def test_balance_evens_out_the_classes_as_without_weights(estimator):
    tables = capped(300, 0), drawn(PIXELS.clip(max=300), 0)
    first, second = (core.train(t, method(estimator, balance=True), folds=2) for t in tables)
    predicted = first.model.predict(AREA)
    assert (predicted == second.model.predict(AREA)).mean() > 0.99
    assert first.cv_accuracy == pytest.approx((predicted == TRUTH).mean(), abs=0.06)


def test_the_probabilities_of_an_svm_are_calibrated_for_the_area():
    model = core.train(capped(600, 0), method("svm"), folds=3).model
    accuracy = (model.predict(AREA) == TRUTH).mean()
    assert model.predict_proba(AREA).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize("reduction", ["pca", "lda"])
def test_a_reduction_follows_the_weights(reduction):
    settings = core.Method("naive_bayes", reduction=reduction, components=2)
    whole, part = (core.train(t, settings, folds=2) for t in (AREA, capped(1500, 0)))
    assert_allclose(part.projections[0].shares, whole.projections[0].shares, atol=0.06)


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_every_regressor_follows_the_weights(estimator):
    rng, is_heavy = np.random.default_rng(0), np.arange(1200) % 2 == 0
    a = rng.random(1200)
    columns = {"a": a, "y": a + 10 * ~is_heavy, "cap_weight": np.where(is_heavy, 9.0, 1.0)}
    samples = core.prepare_samples(core.Table("t", columns), target_field="y")
    regression = core.train(samples, method(estimator), folds=3)
    excess = regression.model.predict(core.Table("t", {"a": a})) - a
    # The weighted mean is 1 and the plain one 5. An SVM estimates a median, which is 0.
    assert excess.mean() == pytest.approx(0.5 if estimator == "svm" else 1, abs=0.7)
    assert regression.figures["cv_rmse"] == pytest.approx(3.2, abs=0.6)


@pytest.mark.parametrize("estimator", ["random_forest", "extra_trees", "knn", "xgboost"])
def test_small_polygons_beside_a_huge_one_are_still_learnt(estimator, tmp_path):
    kinds = np.zeros((120, 120), int)
    kinds[:6, :36] = np.arange(36) // 6 + 1
    centres = np.array([[0, 0], [6, 0], [0, 6], [-6, 0], [6, 6], [-6, 6], [0, -6]])
    bands = centres[kinds].transpose(2, 0, 1) + np.random.default_rng(0).normal(size=(2, 120, 120))
    image = write_raster(tmp_path / "image.tif", bands.astype(np.float32), ["a", "b"])
    shapes = [box(0, 6, 120, 114), *(box(6 * n, 0, 6, 6) for n in range(6))]
    classes = np.array([1, 1, 1, 1, 2, 2, 2])
    layer = write_vector(tmp_path / "labels.gpkg", shapes, kind=classes.tolist())
    others = drawn([100] * 7, 1, centres=centres)

    def accuracy(most):
        table = core.sample_rasters(image, layer, "kind", max_per_class=most)
        model = core.train(table, method(estimator), folds=2).model
        return (model.predict(others) == classes.repeat(100)).mean()

    assert accuracy(500) > accuracy(0) - 0.02


def telling_different_classes():
    """`a` tells apart the two classes that cover the area, and `b` the four small ones."""
    centres = np.array([[0, 0], [6, 0], [3, 6], [3, 12], [3, 18], [3, 24]])
    return drawn([80] * 6, 0, np.array([500.0, 500, 1, 1, 1, 1]), centres)


def test_a_comparison_is_won_on_the_area():
    comparison = core.compare_classifiers(
        telling_different_classes(), "naive_bayes", feature_sets="a=a; b=b"
    )
    accuracy = {row.feature_set: row.accuracy for row in comparison.rows}
    assert accuracy["a"] > 0.97
    assert accuracy["b"] < 0.6
    assert comparison.cv_accuracy == pytest.approx(accuracy["all"], abs=0.02)


@pytest.mark.parametrize("selector", ["rfe", "mda", "cfs"])
def test_a_selection_ranks_by_the_area(selector):
    table = telling_different_classes()
    selection = core.select_features(table, selector, "naive_bayes", repeats=1, folds=2)
    assert "a" in selection.selected
    assert selection.training.cv_accuracy > 0.97
    if selector != "rfe":  # which averages importance over classes
        assert selection.selected[0] == "a"


def test_the_scikit_learn_interface_takes_the_weights():
    samples = core.prepare_samples(capped(200, 0))
    fitted = core.Classifier("logistic").fit(samples.X, samples.y + 1, weights=samples.weights)
    X = np.column_stack([AREA.columns["a"], AREA.columns["b"]])
    assert_array_equal(fitted.predict(X), core.train(samples, "logistic").model.predict(AREA))
    with pytest.raises(ValueError, match="`weights` needs a number"):
        core.Classifier().fit(samples.X, samples.y, weights=-samples.weights)


@needs_data
def test_north_carolina_is_mapped_as_well_as_with_its_true_shares():
    folder = DATA / "nc_landsat7"
    image, labels = folder / "landsat7_2000.tif", folder / "landclass_1996.tif"
    area = core.prepare_samples(core.sample_rasters(image, label_raster=labels, max_per_class=0))
    table = core.sample_rasters(image, label_raster=labels)
    predicted = core.train(table, method("random_forest"), folds=2).model.predict(area.X)
    assert (predicted == area.legend.labels[area.y]).mean() > 0.65
    assert len(np.unique(predicted)) == 7
