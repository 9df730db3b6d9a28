"""Trees with numbers in their leaves, normal distributions, and fused stages."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xgboost
from scipy import special, stats
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from landlearn.core.models.model import apply_stages
from landlearn.core.models.predictors.boosted import Boosted
from landlearn.core.models.predictors.gaussians import Gaussians
from landlearn.core.models.predictors.kernels import KernelMap, fuse_stages
from landlearn.core.models.predictors.linear import Linear
from landlearn.core.models.predictors.tree_values import ForestMean, SingleTree

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 4)).astype(np.float32)
Y = X[:, 0] * X[:, 1] + RANDOM.normal(size=600)
CLASSES = np.digitize(Y, [-1, 0, 1])
# XGBoost's thresholds are training values, so those are among the rows.
ROWS = np.vstack([X, RANDOM.normal(size=(17_000, 4))], dtype=np.float32)


def forest(y=Y, trees=40, **settings):
    fitted = RandomForestRegressor(trees, random_state=0, **settings).fit(X, y).estimators_
    return fitted, ForestMean.from_trees(fitted, 4)


def boosted(y, rounds=21, **settings):
    booster = xgboost.train({"nthread": 1, **settings}, xgboost.DMatrix(X, y, nthread=1), rounds)
    return booster, Boosted(np.frombuffer(booster.save_raw("json"), np.uint8))


def boosted_classes(classes=4):
    return boosted(CLASSES % classes, objective="multi:softprob", num_class=classes)


def gaussians(*shape):
    random = np.random.default_rng(0)
    return Gaussians(random.normal(size=(3, 4)), random.normal(size=shape), random.normal(size=3))


@pytest.mark.parametrize(
    ("y", "settings"),
    [
        (Y, {}),
        (Y, {"trees": 1}),
        (Y, {"max_depth": 1}),
        (CLASSES, {"trees": 5}),
        (0 * Y + 0.1, {}),
        (Y + 1e6, {"trees": 5}),
        (10 ** (3 * Y), {"trees": 5}),
    ],
)
def test_a_forest_gives_the_mean_and_spread_of_its_trees(y, settings):
    trees, stage = forest(y, **settings)
    values = np.array([tree.predict(ROWS) for tree in trees], np.float32).astype(np.float64)
    mean, spread = stage.apply(ROWS.T)
    np.testing.assert_allclose(mean, values.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(spread, values.std(axis=0), rtol=1e-6)


def large_forest():
    trees = ExtraTreesRegressor(70, random_state=0).fit(X, Y)
    return ForestMean.from_trees(trees.estimators_, 4)


def large_booster():
    deep = {"max_depth": 20, "min_child_weight": 0, "lambda": 0, "eta": 0.01}
    return boosted(CLASSES, 70, objective="multi:softprob", num_class=4, **deep)[1]


@pytest.mark.parametrize("make", [large_forest, large_booster])
def test_trees_too_large_to_run_at_once_give_the_same_sums(make):
    stage = make()
    few_at_a_time = [stage.apply(rows.T) for rows in np.split(ROWS[:1000], 100)]
    np.testing.assert_array_equal(stage.apply(ROWS[:8192].T)[:, :1000], np.hstack(few_at_a_time))


def test_more_values_than_are_ranked_at_once_give_the_same_sums():
    columns = np.random.default_rng(0).integers(0, 256, (600, len(Y)), np.uint8)
    trees = ExtraTreesRegressor(4, max_features=1, random_state=0).fit(columns.T, Y).estimators_
    stage = ForestMean.from_trees(trees, len(columns))
    assert len(np.unique(stage.feature)) > 550
    found = stage.apply(np.tile(columns, 181))
    np.testing.assert_array_equal(found, np.tile(stage.apply(columns), 181))


@pytest.mark.parametrize("dtype", ["int8", "int32", "float32", "float64"])
def test_a_single_tree_on_and_next_to_its_thresholds(dtype):
    tree = DecisionTreeRegressor(min_samples_leaf=3, random_state=0).fit((20 * X).round(), Y)
    rows = ((40 * ROWS).round() / 2 + RANDOM.choice([-1e-9, 0, 1e-9], ROWS.shape)).astype(dtype)
    found = SingleTree.from_tree(tree).apply(rows.T)[0]
    np.testing.assert_array_equal(found, tree.predict(rows).astype(np.float32))


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_boosted_trees_give_what_xgboost_does(classes):
    booster, stage = boosted_classes(classes) if classes else boosted(Y + 5)
    expected = booster.inplace_predict(ROWS).reshape(len(ROWS), -1).T
    np.testing.assert_allclose(stage.apply(ROWS.T), expected, rtol=1e-5)


@pytest.fixture(scope="module")
def document():
    return boosted_classes()[1].document.tobytes()


def edited(document, path, value):
    root = node = json.loads(document)
    steps = f"learner {path}".replace("TREES", "gradient_booster model").split()
    *parents, last = (int(step) if step.isdigit() else step for step in steps)
    for step in parents:
        node = node[step]
    node[last] = value
    return np.frombuffer(json.dumps(root).encode(), np.uint8)


def test_older_xgboost_has_one_base_score_for_all_classes(document):
    old, new = (
        Boosted(edited(document, "learner_model_param base_score", text)).apply(X.T)
        for text in ("5E-1", "[5E-1,5E-1,5E-1,5E-1]")
    )
    np.testing.assert_array_equal(old, new)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("TREES trees 1 left_children 0", 0),
        ("TREES trees 1 left_children 0", 10**6),
        ("TREES trees 1 left_children 0", 2),
        ("TREES trees 1 right_children 0", -5),
        ("TREES trees 1 right_children", [2]),
        ("TREES trees 1 split_indices 0", 4),
        ("TREES trees 1 split_indices 0", 2**70),
        ("TREES trees 1 split_conditions 0", 1e300),
        ("TREES trees 1 split_type 0", 1),
        ("TREES trees 1 tree_param size_leaf_vector", "4"),
        ("TREES trees 1", None),
        ("TREES tree_info 0", 4),
        ("TREES tree_info 0", -1),
        ("TREES tree_info", [0]),
        ("gradient_booster name", "dart"),
        ("objective name", "rank:pairwise"),
        ("learner_model_param num_class", "3"),
        ("learner_model_param num_feature", "1"),
        ("learner_model_param base_score", "nan"),
    ],
)
def test_a_damaged_xgboost_document_is_refused(document, path, value):
    with pytest.raises(ValueError, match=r"expected|broadcast"):
        Boosted(edited(document, path, value))


@pytest.mark.parametrize("shape", [(3, 4), (3, 4, 4)])
def test_gaussians_give_normal_densities(shape):
    stage = gaussians(*shape)
    logits = [
        offset + stats.norm.logpdf((X - mean) @ (w.T if w.ndim == 2 else np.diag(w))).sum(axis=1)
        for mean, w, offset in zip(stage.means, stage.whiteners, stage.offsets, strict=True)
    ]
    np.testing.assert_allclose(stage.apply(X.T), special.softmax(logits, axis=0), atol=1e-6)


def test_fused_stages_give_the_same():
    normal = np.random.default_rng(0).normal
    stages = [
        KernelMap(normal(size=(50, 4)), normal(size=(9, 50)), normal(size=9), "rbf", 0.2),
        Linear(normal(size=(4, 9)), normal(size=4)),
        Linear(normal(size=(3, 4)), normal(size=3), is_logits=True),
    ]
    assert [stage.n_outputs for stage in fuse_stages(stages)] == [3, 3]
    expected = apply_stages(stages, X.T)
    np.testing.assert_allclose(apply_stages(fuse_stages(stages), X.T), expected, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: forest()[1],
        lambda: boosted(Y)[1],
        lambda: boosted_classes()[1],
        lambda: SingleTree.from_tree(forest(trees=1)[0][0]),
        lambda: gaussians(3, 4),
        lambda: gaussians(3, 4, 4),
    ],
)
def test_a_rows_result_depends_neither_on_the_others_nor_on_threads(make):
    stage = make()
    parts = slice(0), slice(7, 8), slice(5, 9), slice(100, 1001), slice(None, None, -1)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda part: stage.apply(ROWS[part].T), parts))
    whole = stage.apply(ROWS.T)
    for part, found in zip(parts, results, strict=True):
        np.testing.assert_array_equal(found, whole[:, part], strict=True)
