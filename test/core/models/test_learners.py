"""Each exported model against the estimator that it comes from, after a trip through a file."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from scipy.stats import multivariate_normal
from sklearn import ensemble, linear_model, metrics, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from builders import blobs
from landlearn.core import (
    LandlearnError,
    Method,
    Table,
    load_model,
    prepare_samples,
    save_model,
    select_features,
    train,
)
from landlearn.core.models.learners import CLASSIFIERS, REGRESSORS
from landlearn.core.models.model import apply_stages
from landlearn.core.models.reduction import LANDMARKS, Reduction
from landlearn.core.samples.folds import make_folds

NEW = np.random.default_rng(1).normal(1, 1.5, (400, 5)).astype(np.float32)
QUICK = {"random_forest": "trees=10", "extra_trees": "trees=10", "xgboost": "trees=10"}
QUICK |= {"mlp": "steps=100", "ensemble": "trees=10; steps=100"}
BOOSTING = {
    "n_estimators": 10,
    "learning_rate": 0.1,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "min_child_weight": 0.5,
    "max_bin": 64,
    "n_jobs": 1,
    "random_state": 0,
}
PENALTY = {"alpha": 1 / 3} if hasattr(linear_model.LogisticRegression(), "alpha") else {"C": 3}


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def outputs(training, folder):
    save_model(training.model, folder / "m.landlearn")
    return load_model(folder / "m.landlearn").predict_bands(NEW.T).T


def measurements(rows=150, seed=0):
    table = blobs(rows=rows, seed=seed)
    f0, f1, noise = (table.columns[name] for name in ("f0", "f1", "noise0"))
    height = 100 + 40 * f0 + 10 * f1 + f1**2 + np.random.default_rng(seed).normal(size=len(noise))
    return Table("plots", {**table.columns, "height": height})


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("name", "settings", "estimator"),
    [
        ("extra_trees", "trees=10", ensemble.ExtraTreesClassifier(10, random_state=0)),
        ("xgboost", "trees=10", xgboost.XGBClassifier(**BOOSTING)),
        ("cart", "alpha=0.01", tree.DecisionTreeClassifier(ccp_alpha=0.01, random_state=0)),
        ("knn", "k=7", scaled(KNeighborsClassifier(7))),
        ("logistic", "C=3", scaled(linear_model.LogisticRegression(**PENALTY))),
        ("naive_bayes", "", GaussianNB()),
    ],
)
def test_a_classifier_gives_its_estimators_probabilities(
    tmp_path, name, settings, estimator, classes
):
    samples = prepare_samples(blobs(rows=210, classes=classes, gap=1))
    if name == "xgboost":
        estimator = xgboost.XGBClassifier(**BOOSTING, objective="multi:softprob", num_class=classes)
    expected = estimator.fit(samples.X, samples.y).predict_proba(NEW)
    found = outputs(train(samples, Method(name, settings), folds=2), tmp_path)
    assert np.allclose(found, expected, atol=2e-3 if name == "logistic" else 1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_maximum_likelihood_gives_the_posteriors_of_normal_distributions(tmp_path, classes):
    samples = prepare_samples(blobs(rows=210, classes=classes, gap=1))
    densities = [
        len(X) * multivariate_normal(X.mean(axis=0), np.cov(X.T, bias=True)).pdf(NEW)
        for X in (samples.X[samples.y == index] for index in range(classes))
    ]
    training = train(samples, Method("maximum_likelihood", "priors=proportional"), folds=2)
    assert np.allclose(outputs(training, tmp_path).T, densities / sum(densities), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "estimator"),
    [
        (
            "random_forest",
            "trees=10",
            ensemble.RandomForestRegressor(10, max_features=1, min_samples_leaf=5, random_state=0),
        ),
        ("cart", "alpha=0", tree.DecisionTreeRegressor(min_samples_leaf=5, random_state=0)),
        (
            "svm",
            "C=3; gamma=0.1",
            TransformedTargetRegressor(scaled(SVR(C=3, gamma=0.1)), transformer=StandardScaler()),
        ),
        ("xgboost", "trees=10", xgboost.XGBRegressor(**BOOSTING)),
        ("linear", "", linear_model.LinearRegression()),
    ],
)
def test_a_regressor_gives_its_estimators_values_and_errors(tmp_path, name, settings, estimator):
    samples = prepare_samples(
        measurements(), target_field="height", test_samples=measurements(seed=1)
    )
    result = train(samples, Method(name, settings))
    folds = PredefinedSplit(make_folds(samples, 5, 0).fold[0])
    held_out = cross_val_predict(estimator, samples.X, samples.y, cv=folds)
    estimator.fit(samples.X, samples.y)
    assert np.allclose(outputs(result, tmp_path)[:, 0], estimator.predict(NEW), rtol=2e-3)
    expected = {
        "cv_rmse": metrics.mean_squared_error(samples.y, held_out) ** 0.5,
        "cv_mae": metrics.mean_absolute_error(samples.y, held_out),
        "cv_r2": metrics.r2_score(samples.y, held_out),
        "test_r2": estimator.score(samples.test.X, samples.test.y),
    }
    assert {key: result.figures[key] for key in expected} == pytest.approx(expected, rel=5e-3)


def test_a_regression_forest_gives_its_spread_and_out_of_bag_error(tmp_path):
    samples = prepare_samples(measurements(), target_field="height")
    result = train(samples, Method("random_forest", "trees=40; mtry=3"), folds=2)
    forest = ensemble.RandomForestRegressor(
        40, max_features=3, min_samples_leaf=5, oob_score=True, random_state=0
    ).fit(samples.X, samples.y)
    spread = np.std([each.predict(NEW) for each in forest.estimators_], axis=0)
    assert np.allclose(outputs(result, tmp_path)[:, 1], spread, rtol=1e-3)
    error = metrics.mean_squared_error(samples.y, forest.oob_prediction_) ** 0.5
    assert result.oob_error == pytest.approx(error)
    assert result.out_of_bag.permutation[:2].min() > result.out_of_bag.permutation[3:].max()


def test_a_target_is_never_its_own_feature_and_must_be_a_varying_number():
    table = measurements()
    extra = {
        "feet": table.columns["height"] * 3.28,
        "one": np.ones(150),
        "who": np.full(150, "a", object),
    }
    table = replace(table, columns={**table.columns, **extra})
    assert "feet" not in prepare_samples(table, target_field="height").features
    for field, message in (("one", "Every sample has 1"), ("who", "holds no numbers")):
        with pytest.raises(LandlearnError, match=message):
            prepare_samples(table, target_field=field)


@pytest.mark.parametrize("name", REGRESSORS)
def test_every_regressor_tunes_to_the_least_error(name):
    samples = prepare_samples(measurements(rows=100), target_field="height")
    settings = {**QUICK, "xgboost": "trees=30; max_depth=3"}.get(name)
    result = train(samples, Method(name, settings, tune=True), folds=3)
    assert result.figures["cv_r2"] > 0.6
    assert (-result.search.scores.max()) ** 0.5 <= result.figures["cv_rmse"] * 1.001


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_tunes_selects_and_takes_any_codes(name):
    table = blobs(rows=90, gap=4)
    table.columns["class"][:] = np.array([0, -1, 0, 300])[table.columns["class"]]
    method = Method(name, QUICK.get(name), tune=True)
    selection = select_features(table, "rfe", method, sizes="2", repeats=1, folds=3)
    assert selection.selected[0].startswith("f")
    assert selection.model.legend.codes == [-1, 0, 300]
    assert selection.training.cv_accuracy > 0.85
    assert selection.training.search.scores.size > 1


@pytest.mark.parametrize("reduction", ["none", "pca_lda", "kpca", "lda"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_takes_constant_repeated_and_too_many_features(name, reduction):
    table = blobs(rows=24, informative=30, gap=6, group_size=1)
    odd = {"flat": np.full(24, 7.0), "again": table.columns["f0"]}
    method = Method(name, QUICK.get(name), reduction=reduction, components=2)
    training = train(Table("t", {**table.columns, **odd}), method, folds=2)
    assert training.cv_accuracy > 0.75
    if (name, reduction) == ("maximum_likelihood", "none"):
        assert "regularised for 3 classes" in training.remarks[0]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_balancing_finds_more_of_a_rare_class(name):
    table = blobs(rows=1600, classes=2, informative=2, noise=0, gap=1, group_size=1)
    rare = table.take(np.flatnonzero((table.columns["class"] == 1) | (np.arange(1600) < 80)))
    settings = {
        "svm": "C=1; gamma=0.1",
        "cart": "alpha=0.01",
        "knn": "k=25",
        "maximum_likelihood": "priors=proportional",
        "extra_trees": "trees=10; min_leaf=10",
        "random_forest": "trees=30; min_leaf=5",
    }.get(name, QUICK.get(name))
    plain, balanced = (
        train(rare, Method(name, settings, balance=balance), folds=3).validation.confusion.recall[1]
        for balance in (False, True)
    )
    assert balanced > plain + 0.15


def test_cart_is_pruned_by_cross_validation():
    table = blobs(rows=600, classes=2, informative=1, noise=4, gap=2)
    pruned, whole = (train(table, Method("cart", text)) for text in ("", "alpha=0"))
    assert len(pruned.model.stages[0].feature) <= 7 < len(whole.model.stages[0].feature)
    assert pruned.cv_accuracy > whole.cv_accuracy


@pytest.mark.parametrize(
    ("kind", "components", "steps"),
    [
        ("pca", 3, [PCA(3)]),
        ("pca", 0.8, [PCA(0.8)]),
        ("kpca", 6, [KernelPCA(6, kernel="rbf", eigen_solver="dense")]),
        ("lda", 0, [LinearDiscriminantAnalysis()]),
        ("pca_lda", 4, [PCA(4), LinearDiscriminantAnalysis()]),
        (
            "kpca_lda",
            9,
            [KernelPCA(9, kernel="rbf", eigen_solver="dense"), LinearDiscriminantAnalysis()],
        ),
    ],
)
def test_a_reduction_is_scikit_learns_and_is_fitted_inside_each_fold(
    tmp_path, kind, components, steps
):
    samples = prepare_samples(blobs(classes=4, gap=1))
    training = train(samples, Method("knn", reduction=kind, components=components))
    X, pipeline = samples.X.astype(np.float64), scaled(*steps, KNeighborsClassifier())
    folds = PredefinedSplit(make_folds(samples, 5, 0).fold[0])
    assert np.array_equal(
        training.validation.predicted, cross_val_predict(pipeline, X, samples.y, cv=folds)
    )
    assert np.allclose(outputs(training, tmp_path), pipeline.fit(X, samples.y).predict_proba(NEW))
    found, expected = (
        apply_stages(training.model.stages[:-1], NEW.T).T,
        pipeline[:-1].transform(NEW),
    )
    # Libraries differ in whether LDA's variance within classes is divided by n or by n - classes.
    assert np.allclose(np.abs(found), np.abs(expected), atol=1e-4, rtol=0.02 * ("lda" in kind))


def test_kernel_pca_keeps_only_landmarks():
    X = np.random.default_rng(0).normal(size=(100_000, 4)).astype(np.float32)
    (projection,) = Reduction("kpca", 3).fit(X, None, 0)
    assert projection.stage.vectors.shape == (LANDMARKS, 4)
    assert np.allclose(np.corrcoef(projection.stage.apply(X[:20_000].T)), np.eye(3), atol=0.1)


def test_a_band_that_was_constant_in_training_does_not_sway_maximum_likelihood():
    table = blobs(rows=300).take(np.r_[np.arange(30), np.flatnonzero(np.arange(300) // 5 % 3)])
    plain = train(table, "maximum_likelihood").model
    flagged = train(Table("t", {**table.columns, "z": np.zeros(len(table))}), "maximum_likelihood")
    shares = flagged.model.predict_bands([*NEW.T, np.full(len(NEW), 4)])
    assert np.allclose(shares, plain.predict_bands(NEW.T), atol=0.05)
    assert "1 direction" in flagged.remarks[-1]


def test_mtry_is_searched_among_the_components():
    method = Method("random_forest", "trees=5", tune=True, reduction="lda")
    assert train(blobs(noise=20), method, folds=2).search.grid == {"mtry": [1, 2]}
