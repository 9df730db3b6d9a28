import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from builders import blobs
from landlearn.core import Cancelled, Job, LandlearnError, Method, Table, prepare_samples, train
from landlearn.core.samples.folds import make_folds

FOREST = Method("random_forest", "trees=40")


def sklearn_folds(samples):
    return PredefinedSplit(make_folds(samples, 5, 0).fold[0])


def test_the_forest_and_its_figures_are_those_of_scikit_learn():
    samples = prepare_samples(blobs(gap=1))
    training = train(samples, FOREST)
    X, y = samples.X, samples.y
    forest = RandomForestClassifier(40, random_state=0, oob_score=True)
    held_out = cross_val_predict(forest, X, y, cv=sklearn_folds(samples))
    forest.fit(X, y)
    new = np.random.default_rng(1).normal(1, 2, (500, 5))
    assert np.allclose(training.model.predict_bands(new.T).T, forest.predict_proba(new))
    assert np.array_equal(training.validation.predicted, held_out)
    assert training.oob_error == pytest.approx(1 - forest.oob_score_)
    assert np.allclose(training.out_of_bag.curves[:, -1], training.oob_error)
    assert np.allclose(training.out_of_bag.gini, forest.feature_importances_)
    wrong = forest.oob_decision_function_.argmax(axis=1) != y
    assert np.allclose(training.out_of_bag.class_errors, [wrong[y == c].mean() for c in range(3)])


def test_permutation_importance_agrees_with_permuting_each_column_for_each_tree():
    samples, rng = prepare_samples(blobs(rows=400, gap=1.5)), np.random.default_rng(0)
    forest = RandomForestClassifier(60, random_state=0).fit(samples.X, samples.y)
    drops = np.zeros(5)
    for tree, bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        X, y = np.delete(samples.X, bag, axis=0), np.delete(samples.y, bag)
        for column in range(5):
            mixed = X.copy()
            mixed[:, column] = rng.permutation(X[:, column])
            drops[column] += (
                (tree.predict(X) == y).mean() - (tree.predict(mixed) == y).mean()
            ) / 60
    found = train(samples, Method("random_forest", "trees=60"), folds=2).out_of_bag.permutation
    assert np.allclose(found, drops, atol=0.02)
    assert found[:3].min() > 0.05 > found[3:].max()


def test_grouped_validation_is_not_fooled_by_features_that_only_identify_groups():
    rng, groups = np.random.default_rng(0), np.arange(400) // 10
    values = rng.normal(size=(3, 40))[:, groups] + rng.normal(0, 0.01, (3, 400))
    columns = {"class": groups % 2, "group_id": groups, **dict(zip("abc", values, strict=True))}
    grouped = train(Table("t", columns), FOREST)
    assert grouped.cv_accuracy < 0.65
    assert grouped.oob_error < 0.02
    assert (
        train(prepare_samples(Table("t", columns), validation="random"), FOREST).cv_accuracy > 0.98
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear", "polynomial", "sigmoid"])
def test_the_svm_grid_has_the_scores_of_grid_search(kernel):
    samples = prepare_samples(blobs(rows=200, classes=2, gap=1))
    grid = {"C": [0.01, 1, 30], "gamma": [0.003, 0.1]}
    training = train(samples, Method("svm", {"kernel": kernel, **grid}))
    machine = SVC(kernel=kernel.removesuffix("nomial"), coef0=float(kernel == "polynomial"))
    search = GridSearchCV(
        make_pipeline(StandardScaler(), machine),
        {f"svc__{name}": values for name, values in grid.items()},
        cv=sklearn_folds(samples),
    ).fit(samples.X, samples.y)
    assert np.allclose(
        training.search.scores.ravel(), search.cv_results_["mean_test_score"], 0, 0.006
    )


def test_each_fold_is_scored_at_the_choice_of_the_other_folds():
    samples = prepare_samples(blobs(rows=100, classes=2, informative=0, noise=4, seed=2))
    gammas, fold = [0.01, 0.1, 1, 10], make_folds(samples, 5, 0).fold[0]
    training = train(samples, Method("svm", {"C": 10, "gamma": gammas}))
    machines = [make_pipeline(StandardScaler(), SVC(C=10, gamma=gamma)) for gamma in gammas]
    cv = sklearn_folds(samples)
    right = (
        np.array([cross_val_predict(m, samples.X, samples.y, cv=cv) for m in machines]) == samples.y
    )
    expected = [right[right[:, fold != f].sum(axis=1).argmax(), fold == f].mean() for f in range(5)]
    assert np.allclose(training.validation.fold_accuracies, expected)
    assert training.cv_accuracy < training.search.scores.max()


def test_svm_probabilities_are_calibrated():
    table = blobs(rows=6000, classes=4, gap=0.8)
    model = train(table.take(np.arange(600)), Method("svm", "C=1; gamma=0.1")).model
    rest = prepare_samples(table.take(np.arange(600, 6000)))
    shares = model.predict_bands(rest.X.T)
    sure, right = shares.max(axis=0), shares.argmax(axis=0) == rest.y
    for rows in np.array_split(np.argsort(sure), 4):
        assert sure[rows].mean() == pytest.approx(right[rows].mean(), abs=0.07)
    assert log_loss(rest.y, shares.T) < 0.8 * np.log(4)


def test_by_default_the_svm_searches_seven_decades_of_what_is_not_set():
    decades = [0.001, 0.01, 0.1, 1, 10, 100, 1000]
    grid = train(blobs(rows=60), "svm").search.grid
    assert np.allclose([grid["C"], grid["gamma"]], [decades, decades])
    assert list(train(blobs(rows=60), Method("svm", "cost=2")).search.grid) == ["gamma"]
    assert train(blobs(rows=60), Method("svm", "C=2; kernel=linear")).search is None


def test_tuning_a_forest_raises_mtry_where_one_feature_in_many_matters():
    table = blobs(rows=120, informative=1, noise=29, gap=6)
    training = train(table, Method("random_forest", "trees=10", tune=True), folds=3)
    assert training.recipe.params["mtry"] >= 10
    assert training.cv_accuracy > 0.9


@pytest.mark.parametrize("method", [FOREST, Method("svm", "C=1,10")])
def test_neither_threads_nor_column_order_nor_test_samples_change_the_model(method):
    table = blobs(gap=1)
    turned = Table("t", dict(reversed(table.columns.items())))
    first = train(table, method, job=Job(threads=1))
    second = train(prepare_samples(turned, test_samples=blobs(seed=1)), method, job=Job(threads=4))
    X, test = first.samples.X.T, second.samples.test
    assert np.array_equal(first.model.predict_bands(X), second.model.predict_bands(X))
    assert first.cv_accuracy == second.cv_accuracy
    assert (
        second.test_accuracy
        == (first.model.predict_bands(test.X.T).argmax(axis=0) == test.y).mean()
    )


@pytest.mark.parametrize("method", [FOREST, Method("svm")])
@pytest.mark.parametrize(
    ("y", "groups", "is_assessed"),
    [
        ([1] * 10 + [2] * 10 + [3], range(21), True),
        ([1] * 10 + [2], range(11), False),
        ([1] * 10 + [2] * 10, [0] * 10 + [1] * 10, False),
        ([1, 1, 2], range(3), False),
        ([1, 2, 3] * 6 + [1, 2] * 3, [0] * 18 + [1] * 6, True),
    ],
)
def test_scarce_classes_still_train_and_are_not_given_a_false_figure(
    method, y, groups, is_assessed
):
    values = np.array(y) * 10 + np.random.default_rng(0).random(len(y))
    table = Table("t", {"class": np.array(y), "group_id": np.array(groups), "f": values})
    training = train(table, method)
    assert training.model.legend.codes == sorted(set(y))
    assert training.cv_accuracy == (1 if is_assessed else None)
    assert "assess" in training.remarks[-1]
    assert training.model.predict_bands([values[:1]]).argmax() == 0


def test_imputing_stores_the_training_medians():
    table = blobs()
    table.columns["f0"][::3] = np.nan
    training = train(prepare_samples(table, missing="impute"), FOREST)
    assert training.model.fill[0] == pytest.approx(np.nanmedian(table.columns["f0"]))
    assert training.model.ranges[0, 1] == np.float32(np.nanmax(table.columns["f0"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("depth=3", "no setting 'depth'.*trees, mtry"),
        ("trees=__import__('os')", "whole number from 1"),
        ("trees=2.5", "whole number"),
        ("trees", "cannot be read at 'trees'"),
        ("trees=5, mtry=2", "semicolons"),
        ("trees=5; n_estimators=6", "twice"),
        ("mtry=6", "only 5 features"),
        ("trees=" + ",".join(map(str, range(1, 1002))), "1,001 combinations"),
    ],
)
def test_bad_settings_are_explained(text, message):
    with pytest.raises(LandlearnError, match=message):
        train(blobs(), Method("random_forest", text))


@pytest.mark.parametrize("method", ["random_forest", "svm"])
def test_training_stops_at_the_first_progress_after_a_cancel(method):
    shares = []
    job = Job(on_progress=shares.append, is_cancelled=lambda: len(shares) >= 3)
    with pytest.raises(Cancelled):
        train(blobs(), method, job=job)
    assert len(shares) == 3


def test_test_samples_that_were_trained_on_are_pointed_out():
    same, other = (prepare_samples(blobs(), test_samples=blobs(seed=seed)) for seed in (0, 1))
    assert "100% of the test samples equal a training sample" in train(same, "knn").remarks[0]
    assert not train(other, "knn").remarks


@pytest.mark.parametrize("options", [{}, {"balance": True}, {"reduction": "pca"}])
def test_held_out_predictions_are_those_of_the_exported_forest(options):
    random = np.random.default_rng(0)
    labels = random.choice([2, 5, 9], 150, p=[0.6, 0.3, 0.1])
    bands = {f"b{index}": random.normal(labels / 5) for index in range(4)}
    samples = prepare_samples(Table("rows", {"class": labels, **bands}))
    method = Method("random_forest", "trees=12", **options)

    predicted = train(samples, method).validation.predicted

    for rows, held in map(make_folds(samples, 5, 0).split, range(5)):
        forest = method.recipe(samples, 0).fit(samples.take(rows), Job())
        np.testing.assert_array_equal(predicted[held], forest.predict(samples.X[held]))
