"""`Classifier` and `Regressor` against scikit-learn's conventions, and against `train`."""

import pickle
import re
import runpy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from builders import ROOT, blobs, read_raster, write_raster
from landlearn import core
from landlearn.core.models.learners import CLASSIFIERS, REGRESSORS

TABLE = blobs(gap=1)
FRAME = pd.DataFrame(dict(TABLE.columns))[["noise1", "f2", "f0", "noise0", "f1"]]
Y, GROUPS = TABLE.columns["class"], TABLE.columns["group_id"]
QUICK = {"random_forest": "trees=5", "extra_trees": "trees=5", "xgboost": "trees=5"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        core.Classifier("random_forest", "trees=10", folds=2),
        core.Classifier("logistic", folds=2, impute=True),
        core.Regressor("random_forest", "trees=10", folds=2),
        core.Regressor("linear", folds=2, impute=True),
    ],
    ids=repr,
)
def test_scikit_learns_estimator_checks_pass_with_no_exception(estimator):
    estimator_checks.check_estimator(estimator)


@pytest.mark.parametrize("kind", [core.Classifier, core.Regressor])
def test_the_column_names_of_a_data_frame_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind("cart", folds=2))


@pytest.mark.parametrize(
    ("kind", "name"),
    [*((core.Classifier, n) for n in CLASSIFIERS), *((core.Regressor, n) for n in REGRESSORS)],
)
def test_the_model_is_the_one_that_train_gives_and_survives_pickling(kind, name):
    settings = {**QUICK, "svm": "C=1,10; gamma=0.1"}.get(name)
    target = "class" if kind is core.Classifier else None
    samples = core.prepare_samples(TABLE, target_field=None if target else "class")
    expected = core.train(samples, core.Method(name, settings), folds=3, seed=4)
    fitted = kind(name, settings, folds=3, random_state=4).fit(FRAME, Y, groups=GROUPS)
    assert fitted.training_.figures == expected.figures
    assert fitted.model_.sampled == list(fitted.feature_names_in_) == list(FRAME)
    assert np.array_equal(fitted.predict(FRAME), expected.model.predict(TABLE))
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(FRAME), fitted.predict(FRAME))


@pytest.mark.parametrize(
    "labels",
    [
        ["Water", "crop", "Forest"],
        ["oak", "Oak", " oak"],
        ["NA", "", "10"],
        ["10", "9", "007"],
        [-1, 0, 2**40],
        [30.0, 1.0, 2.0],
        np.array([200, 3, 7], np.uint8),
        [True, False, True],
    ],
    ids=str,
)
def test_labels_come_back_exactly_and_probabilities_follow_classes(labels):
    y = np.array(labels)[Y - 1]
    found, expected = core.Classifier("naive_bayes").fit(FRAME, y), GaussianNB().fit(FRAME, y)
    assert np.array_equal(found.classes_, expected.classes_)
    assert found.predict(FRAME).dtype == y.dtype
    assert np.array_equal(found.predict(FRAME), expected.predict(FRAME))
    assert np.allclose(found.predict_proba(FRAME), expected.predict_proba(FRAME), atol=1e-4)
    assert log_loss(y, found.predict_proba(FRAME)) < 1


def test_unnamed_columns_are_the_bands_of_a_raster_in_order(tmp_path):
    X = np.random.default_rng(0).normal(size=(150, 12)).astype(np.float32)
    X[:, 10] += 3 * Y
    fitted = core.Classifier("knn").fit(X, 10 * Y)
    core.save_model(fitted.model_, tmp_path / "m.landlearn")
    image = write_raster(tmp_path / "image.tif", X.T.reshape(12, 10, 15))
    core.predict(tmp_path / "m.landlearn", image, tmp_path / "map.tif")
    assert np.array_equal(read_raster(tmp_path / "map.tif").ravel(), fitted.predict(X))
    core.write_report(fitted.training_, tmp_path / "report.html")
    assert "band_11" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_grid_search_over_a_pipeline_scores_as_scikit_learns_own_estimator():
    pipeline = make_pipeline(FunctionTransformer(np.tanh), core.Classifier("naive_bayes"))
    grid = {"classifier__hyperparameters": ["smoothing=1e-9", {"smoothing": 10}]}
    search = GridSearchCV(clone(pipeline), grid, cv=GroupKFold(3))
    search.fit(FRAME, Y, groups=GROUPS, classifier__groups=GROUPS)
    expected = [
        cross_val_score(
            GaussianNB(var_smoothing=value), np.tanh(FRAME), Y, groups=GROUPS, cv=GroupKFold(3)
        ).mean()
        for value in (1e-9, 10)
    ]
    assert search.cv_results_["mean_test_score"] == pytest.approx(expected)
    assert search.best_estimator_[-1].training_.samples.grouping == "groups"


def test_imputing_drops_a_class_without_values_but_keeps_its_column():
    X = FRAME.mask(np.outer(Y == 1, np.ones(5, bool)))
    fitted = core.Classifier("naive_bayes", impute=True).fit(X, Y)
    assert (fitted.classes_.tolist(), fitted.model_.legend.codes) == ([1, 2, 3], [2, 3])
    assert not fitted.predict_proba(X)[:, 0].any()


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (core.Classifier("forest"), Y, "`estimator` cannot be 'forest'"),
        (core.Classifier(hyperparameters="depth=2"), Y, "no setting 'depth'"),
        (core.Classifier(folds=1), Y, "`folds` is 1"),
        (core.Classifier(), 0 * Y, "only one class"),
        (core.Regressor("linear", reduction="lda"), Y, "LDA needs classes"),
    ],
)
def test_a_mistake_is_both_a_landlearn_error_and_a_value_error(estimator, y, message):
    with pytest.raises(core.LandlearnError, match=message) as raised:
        estimator.fit(FRAME, y)
    assert isinstance(raised.value, ValueError)


def test_the_example_of_the_manual_runs(tmp_path, monkeypatch):
    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    (tmp_path / "example.py").write_text(re.findall(r"```python\n(.*?)```", manual, re.S)[1])
    folder = ROOT / "examples" / "virginia"
    image = folder / "sentinel2.tif"
    table = core.sample_rasters(image, folder / "training.geojson", "class")
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path("example.py", {"core": core, "image": image, "table": table})
    assert names["classifier"].training_.cv_accuracy > 0.9
    assert np.unique(read_raster("map.tif")).tolist() == [1, 2, 3, 4, 5, 6]


def test_a_model_refuses_what_it_would_misread(tmp_path):
    table = blobs()
    frame = pd.DataFrame({name: table.columns[name] for name in ("f2", "f0", "f1")})
    settings = {"reduction": "pca", "components": np.int64(2)}
    fitted = core.Classifier("naive_bayes", **settings).fit(frame, table.columns["class"])
    core.save_model(fitted.model_, tmp_path / "m.landlearn")
    model = core.load_model(tmp_path / "m.landlearn")
    assert (model.predict(frame) == fitted.predict(frame)).all()
    with pytest.raises(core.LandlearnError, match="could be f2, f0, f1"):
        model.predict(frame.to_numpy())
    with pytest.raises(core.LandlearnError, match="missing or infinite values of f1"):
        model = core.train(table, "naive_bayes").model
        model.predict(np.ma.masked_equal([[0, -9999, 0, 0, 0]], -9999))
