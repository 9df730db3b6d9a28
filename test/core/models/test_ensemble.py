"""The perceptron, and the ensemble of which it is a member."""

import json
import pickle
import threading
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils import estimator_checks

from landlearn import core
from landlearn.core.models.predictors.average import Average
from landlearn.core.models.predictors.linear import Linear
from landlearn.core.models.predictors.perceptron import Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"mlp": "", "ensemble": "trees=10"}
both = pytest.mark.parametrize("name", QUICK)


def rings(rows, classes=3, seed=0):
    """Rows far from the origin, a distance that no plane follows, and rings of that distance."""
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    distance = np.hypot(X[:, 0], X[:, 1])
    ring = np.digitize(distance, {2: [1.2], 3: [0.9, 1.5]}[classes])
    return (5000 + 300 * X).astype(np.float32), distance, ring


def fitted(X, y, name, settings=None, job=None):
    table = core.Table("t", {"y": y, **{f"f{index}": x for index, x in enumerate(X.T)}})
    field = {"target_field" if y.dtype.kind == "f" else "class_field": "y"}
    method = core.Method(name, QUICK[name] if settings is None else settings)
    return core.train(core.prepare_samples(table, **field), method, folds=2, job=job).model


def reloaded(model, folder):
    core.save_model(model, folder / "m.landlearn")
    return core.load_model(folder / "m.landlearn")


@pytest.mark.parametrize("layers", [(7,), (9, 4)])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_stage_gives_what_scikit_learns_perceptron_gives(classes, layers):
    X, distance, ring = rings(1000, classes or 2)
    X = StandardScaler().fit_transform(X).astype(np.float64)
    kind, y = (MLPClassifier, ring) if classes else (MLPRegressor, distance)
    network = kind(hidden_layer_sizes=layers, max_iter=5, random_state=0).fit(X, y)
    stage = Perceptron.from_layers(network.coefs_, network.intercepts_, bool(classes))
    expected = network.predict_proba(X) if classes else network.predict(X)[:, None]
    assert np.allclose(stage.apply(X.T).T, expected, atol=1e-6)


def test_the_defaults_do_as_well_as_scikit_learns_perceptron(tmp_path):
    (X, distance, ring), (new, true_distance, true_ring) = rings(400), rings(2000, seed=1)
    scaling = StandardScaler().fit(X)
    for y, true, kind in (ring, true_ring, MLPClassifier), (distance, true_distance, MLPRegressor):
        theirs = kind(random_state=0).fit(scaling.transform(X), y)
        ours = reloaded(fitted(X, y, "mlp"), tmp_path).predict(new)
        score = np.mean(ours == true) if y is ring else r2_score(true, ours)
        assert score > max(0.9, theirs.score(scaling.transform(new), true) - 0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_ensemble_is_the_mean_of_three_classifiers(classes, tmp_path):
    (X, _, y), new = rings(200, classes), rings(300, seed=1)[0]
    model = reloaded(fitted(X, y, "ensemble"), tmp_path)
    scaled, scaled_new = (model.stages[0].apply(rows.T).T for rows in (X, new))
    trees = ExtraTreesClassifier(10, random_state=0).fit(scaled, y)
    machine = SVC(C=30, decision_function_shape="ovo").fit(scaled, y)
    pairs = machine.decision_function(scaled_new).reshape(len(new), -1) * (-1) ** (classes == 2)
    table, (first, second) = (
        np.full((len(new), classes, classes), np.inf),
        np.triu_indices(classes, 1),
    )
    table[:, first, second], table[:, second, first] = pairs, -pairs
    members = [
        trees.predict_proba(scaled_new),
        softmax(2 * table.min(axis=2), axis=1),
        fitted(X, y, "mlp", "units=100").predict_proba(new),
    ]
    assert np.allclose(model.predict_proba(new), np.mean(members, axis=0), atol=2e-3)


def test_the_ensemble_is_the_mean_of_three_regressors(tmp_path):
    (X, y, _), new = rings(200), rings(300, seed=1)[0]
    model = reloaded(fitted(X, y, "ensemble"), tmp_path)
    scaled, scaled_new = (model.stages[0].apply(rows.T).T for rows in (X, new))
    theirs = ExtraTreesRegressor(10, min_samples_leaf=3, random_state=0), SVR(C=3)
    members = [
        each.fit(scaled, (y - y.mean()) / y.std()).predict(scaled_new) * y.std() + y.mean()
        for each in theirs
    ]
    members.append(fitted(X, y, "mlp", "units=100").predict(new))
    assert model.n_outputs == 1
    assert np.allclose(model.predict(new), np.mean(members, axis=0), atol=2e-3)


@both
@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e4)])
def test_a_target_may_have_any_units(name, factor, offset):
    (X, y, _), (new, true, _) = rings(150), rings(300, seed=1)
    predicted = fitted(X, factor * y + offset, name).predict(new)
    assert r2_score(true, (predicted - offset) / factor) > 0.85


def test_a_feature_that_was_constant_does_not_sway_the_perceptron():
    X, _, y = rings(100)
    X[:, 2] = 7
    model = fitted(X, y, "mlp")
    assert np.array_equal(model.predict_proba(X * [1, 1, 500]), model.predict_proba(X))


@both
def test_a_pixels_result_depends_on_nothing_but_its_values(name):
    X, _, y = rings(100)
    model, columns = fitted(X, y, name), rings(20_000, seed=1)[0].T.astype(np.uint16)
    whole = model.predict_bands(columns)
    for some in slice(3, 4), slice(5, 700), slice(None, None, -1):
        assert np.array_equal(model.predict_bands(columns[:, some]), whole[:, some])
    assert np.array_equal(model.predict_bands(list(columns.astype(np.float64))), whole)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_bands(columns), whole)
    extreme = model.predict_proba([[3e38, -3e38, 0], [-3e38, -3e38, 3e38]])
    assert np.allclose(extreme.sum(axis=1), 1)


@both
def test_the_model_is_the_same_on_any_number_of_threads(name):
    X, _, y = rings(100)
    one, three = (fitted(X, y, name, job=core.Job(threads=count)) for count in (1, 3))
    assert np.array_equal(one.predict_proba(X), three.predict_proba(X))


@both
def test_a_long_fit_can_be_cancelled(name):
    X, _, y = rings(100)
    cancelled = threading.Event()
    threading.Timer(1, cancelled.set).start()
    with pytest.raises(core.Cancelled):
        fitted(X, y, name, "steps=10000000", core.Job(is_cancelled=cancelled.is_set))


def test_a_large_table_gives_the_svm_some_rows_of_every_class():
    X = np.random.default_rng(0).normal(size=(9000, 2)).astype(np.float32)
    y = np.arange(9000) % 2  # noise, so that every row would be a support vector
    X[0], y[0] = 8, 2
    model = fitted(X, y, "ensemble", "trees=3; steps=200; C=1")
    machine = model.stages[-1].members[1]
    assert len(machine.vectors) < 4100
    assert machine.counts[2] == 1
    assert model.predict(X[:1]) == 2


@both
def test_a_file_with_nothing_else_of_the_third_format_still_says_so(name, tmp_path):
    X, _, y = rings(60)
    model = fitted(X, y, name)
    reloaded(core.Model(model.features, model.legend, model.stages), tmp_path)
    with zipfile.ZipFile(tmp_path / "m.landlearn") as archive:
        assert json.loads(archive.read("model.json"))["version"] == 3


def test_stages_that_could_not_run_are_refused():
    network = Perceptron(np.array([2, 3, 1]), np.ones(13), False)
    for sizes in [2, 3, 2], [12, 1], [2, 0, 13]:
        with pytest.raises(ValueError, match="expected"):
            replace(network, sizes=np.array(sizes))
    wider, longer = Linear(np.ones((1, 3)), np.ones(1)), Linear(np.ones((3, 2)), np.ones(3))
    for members in (), (network, wider), (network, longer), (Average((network,)),):
        with pytest.raises(ValueError, match="members"):
            Average(members)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [core.Classifier, core.Regressor])
@both
def test_scikit_learns_estimator_checks_pass(kind, name):
    estimator_checks.check_estimator(kind(name, f"steps=25; {QUICK[name]}", folds=2))
