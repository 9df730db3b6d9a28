"""Forest votes are exactly those of the scikit-learn trees they came from."""

import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from landlearn.core import Cancelled, Job
from landlearn.core.models.predictors.forest import ForestVotes
from landlearn.core.models.predictors.jit import Jit

TYPES = ["uint8", "int8", "int16", "uint16", "int32", "uint32", "float32", "float64"]


def fit(samples, classes=4, trees=12, estimator=RandomForestClassifier, **settings):
    labels = np.random.default_rng(1).permutation(len(samples)) % classes
    fitted = estimator(trees, random_state=0, **settings).fit(samples, labels).estimators_
    return fitted, ForestVotes.from_trees(fitted, samples.shape[1], classes)


def expected(trees, columns, classes):
    rows = np.array([np.asarray(column, np.float32) for column in columns]).T
    votes = np.zeros((classes, len(rows)), np.float32)
    for tree in trees:
        votes[tree.predict(rows).astype(int), np.arange(len(rows))] += 1
    return votes / np.float32(len(trees))


@pytest.fixture(autouse=True, params=["numpy", "numba"])
def jit(request, monkeypatch):
    """Every test runs on both paths, which must therefore give identical votes."""
    if request.param == "numba":
        pytest.importorskip("numba")
    monkeypatch.delenv("LANDLEARN_NUMBA", raising=False)
    jit = Jit(is_allowed=request.param == "numba", rows=10**15)
    with jit.chosen():
        yield jit


def check(trees, forest, columns):
    """Many rows take the bitsets, and few the plain traversal."""
    wanted = expected(trees, columns, forest.n_classes)
    np.testing.assert_array_equal(forest.apply(columns), wanted, strict=True)
    labels = forest.label[forest.leaves(columns)]
    descended = [(labels == label).sum(axis=0) for label in range(forest.n_classes)]
    np.testing.assert_array_equal(descended, np.rint(wanted * len(trees)))


@pytest.fixture(scope="module")
def plain():
    random = np.random.default_rng(0)
    return *fit(random.normal(size=(300, 5))), random.normal(size=(5, 20_000))


@pytest.mark.parametrize("estimator", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("dtype", TYPES)
def test_values_on_and_next_to_thresholds(dtype, estimator):
    random = np.random.default_rng(0)
    is_real = dtype.startswith("float")
    low, high = (-1e6, 1e6) if is_real else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    samples = random.uniform(low, high, (300, 3)).astype(dtype)
    trees, forest = fit(samples, estimator=estimator)
    columns = []
    for feature in range(3):
        cuts = np.concatenate([t.tree_.threshold[t.tree_.feature == feature] for t in trees])
        near = [cuts - 1, cuts, cuts + 1, [low, high]]
        for real in cuts, cuts.astype(np.float32):
            near += real, np.nextafter(real, -np.inf), np.nextafter(real, np.inf)
        columns.append(random.choice(np.concatenate(near).clip(low, high), 6000).astype(dtype))
    check(trees, forest, columns)


def test_columns_of_mixed_types_and_thresholds_outside_their_range():
    random = np.random.default_rng(0)
    trees, forest = fit(random.normal(50, 300, (300, len(TYPES))))
    check(trees, forest, [random.integers(0, 128, 3000).astype(dtype) for dtype in TYPES])


def test_thresholds_of_very_different_sizes():
    random = np.random.default_rng(0)
    values = random.choice([-1, 1], (2, 4000)) * 10 ** random.uniform(-8, 34, (2, 4000))
    check(*fit(values[:, :400].T), values)


def test_values_beyond_float32_go_the_way_of_its_largest(plain):
    trees, forest, columns = plain
    for rows in 1, 1000:
        signs = np.sign(columns[:, :rows])
        np.testing.assert_array_equal(forest.apply(signs * 1e300), expected(trees, signs * 1e30, 4))


@pytest.mark.parametrize("rows", [0, 1, 5, 63, 64, 65, 8192, 8193, 20_000])
def test_any_number_of_rows(plain, rows):
    trees, forest, columns = plain
    wanted = expected(trees, columns, 4)[:, :rows]
    np.testing.assert_array_equal(forest.apply(columns[:, :rows]), wanted, strict=True)


@pytest.mark.parametrize(
    ("features", "classes", "trees", "settings"),
    [
        (1, 2, 1, {}),
        (2, 1, 3, {}),
        (200, 3, 20, {}),
        (4, 255, 5, {}),
        (3, 2, 255, {"max_depth": 2}),
        (3, 2, 256, {"max_depth": 2}),
        (3, 3, 10, {"min_samples_leaf": 15}),
    ],
)
def test_forests_of_many_shapes(features, classes, trees, settings):
    random = np.random.default_rng(0)
    fitted = fit(random.normal(size=(600, features)), classes, trees, **settings)
    check(*fitted, random.normal(size=(features, 2000)))


def test_more_cuts_of_one_feature_than_two_bytes_can_number():
    random = np.random.default_rng(0)
    fitted = fit(random.normal(size=(9000, 1)), estimator=ExtraTreesClassifier)
    assert len(np.unique(fitted[1].threshold)) > 1 << 16
    check(*fitted, random.normal(size=(1, 9000)))


def test_identical_rows(plain):
    trees, forest, _ = plain
    check(trees, forest, np.zeros((5, 9000)))


def test_trees_that_saw_only_some_classes():
    samples = np.arange(40.0)[:, None]
    labels = [np.repeat([0, 3], 20), np.repeat([4, 2], 20), np.full(40, 1)]
    trees = [DecisionTreeClassifier().fit(samples, label) for label in labels]
    check(trees, ForestVotes.from_trees(trees, 1, 6), samples.T)


def test_the_chosen_path_is_the_one_that_runs(plain, jit):
    _, forest, columns = plain
    modules, profiler = set(), sys.getprofile()
    forest.apply(columns)
    sys.setprofile(lambda frame, *_: modules.add(frame.f_globals["__name__"].rpartition(".")[2]))
    try:
        forest.apply(columns)
    finally:
        sys.setprofile(profiler)
    assert ("forest_numba" in modules) == jit.is_allowed != ("forest_numpy" in modules)


def test_a_forest_of_over_a_million_nodes():
    random = np.random.default_rng(0)
    trees, _ = fit(random.normal(size=(9000, 3)), trees=7, estimator=ExtraTreesClassifier)
    forest, columns = ForestVotes.from_trees(trees * 11, 3, 4), random.normal(size=(3, 4000))
    assert len(forest.feature) > 1 << 20
    np.testing.assert_array_equal(forest.apply(columns), expected(trees, columns, 4))


def test_more_values_than_are_ranked_at_once():
    random = np.random.default_rng(0)
    columns = random.integers(0, 256, (600, 1001), np.uint8)
    trees, forest = fit(columns.T, trees=4, max_features=1)
    assert len(np.unique(forest.feature)) > 550
    votes = forest.apply(np.tile(columns, 110))
    np.testing.assert_array_equal(votes, np.tile(expected(trees, columns, 4), 110))


def test_threaded_equals_serial(plain, jit):
    trees, forest, columns = plain
    uncompiled = replace(forest)

    def apply(part):
        with jit.chosen():
            return uncompiled.apply(part)

    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(apply, np.split(columns, 4, axis=1)))
    np.testing.assert_array_equal(np.hstack(parts), expected(trees, columns, 4))


def test_a_cancel_interrupts_it(plain, jit):
    _, forest, columns = plain
    forest.apply(columns)
    started, abandoned, outcome = threading.Event(), threading.Event(), Future()

    def work():
        started.set()
        abandoned.wait()
        try:
            with jit.chosen():
                outcome.set_result(forest.apply(columns))
        except Exception as error:
            outcome.set_exception(error)

    with pytest.raises(Cancelled):
        Job(is_cancelled=started.is_set).call(work)
    abandoned.set()
    with pytest.raises(Cancelled):
        outcome.result()


def first_is(value):
    return lambda array: np.concatenate([np.array([value], array.dtype), array[1:]])


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("n_features", lambda _: 2),
        ("n_features", float),
        ("n_classes", lambda _: 2),
        ("n_classes", lambda _: 10**12),
        ("roots", lambda roots: roots[:0]),
        ("roots", lambda roots: roots[1:]),
        ("roots", first_is(-1)),
        ("roots", first_is(1)),
        ("feature", first_is(-1)),
        ("feature", first_is(-2)),
        ("feature", list),
        ("threshold", first_is(np.nan)),
        ("threshold", lambda threshold: threshold.astype(np.float64)),
        ("left", first_is(0)),
        ("left", first_is(10**9)),
        ("left", lambda left: left.astype(float)),
        ("right", first_is(1)),
        ("right", lambda right: right[:-1]),
        ("label", first_is(-1)),
        ("label", lambda label: label[:, None]),
    ],
)
def test_invalid_fields_are_refused(plain, field, damage):
    forest = plain[1]
    with pytest.raises(ValueError, match="expected"):
        replace(forest, **{field: damage(getattr(forest, field))})
