import numpy as np
import pytest

from builders import blobs
from landlearn.core import Job, LandlearnError, Method, Table, select_features
from landlearn.core.selection.select import subset_sizes

FOREST = Method("random_forest", "trees=20")
QUICK = {"repeats": 1, "folds": 3}


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize(
    "method", [FOREST, Method("svm", "C=1; gamma=scale"), Method("svm", "kernel=linear; C=1")]
)
def test_the_informative_features_are_kept_and_the_model_uses_only_them(method, rerank):
    table = blobs(rows=240, noise=17, gap=1.5)
    selection = select_features(
        table, "rfe", method, sizes="1,3,8", rerank=rerank, tolerance=0.08, **QUICK
    )
    assert sorted(selection.selected) == selection.model.features == ["f0", "f1", "f2"]
    assert len(selection.model.sampled) == 20
    ranking = selection.ranking().columns
    assert list(ranking["feature"][:3]) == selection.selected
    assert ranking["selected"].tolist() == [1] * 3 + [0] * 17
    assert selection.outcome.curve.sizes.tolist() == [1, 3, 8, 20]


def test_ties_go_to_the_smaller_size():
    selection = select_features(blobs(gap=50), "rfe", FOREST, **QUICK)
    assert selection.outcome.curve.scores.min() == 1
    assert len(selection.selected) == 1


def test_a_feature_that_only_identifies_groups_ranks_below_a_weak_real_one():
    rng, groups = np.random.default_rng(1), np.arange(600) // 10
    columns = {
        "class": groups % 2,
        "group_id": groups,
        "real": groups % 2 + rng.normal(size=600),
        "place": rng.normal(size=60)[groups],
    }
    outcome = select_features(Table("t", columns), "rfe", FOREST, **QUICK).outcome
    assert outcome.importance[1] > 0.05 > outcome.importance[0]


def test_the_result_does_not_depend_on_threads():
    first, second = (
        select_features(blobs(gap=1), "rfe", FOREST, repeats=2, folds=2, job=Job(threads=threads))
        for threads in (1, 3)
    )
    assert np.array_equal(first.outcome.importance, second.outcome.importance)
    assert np.array_equal(first.outcome.curve.scores, second.outcome.curve.scores)


def test_sizes():
    assert subset_sizes(None, 65) == [*range(1, 11), 15, 20, 25, 30, 40, 50, 60, 65]
    assert subset_sizes("1 - 3; 8 6,all, 99", 10) == [1, 2, 3, 6, 8, 10]
    assert subset_sizes([4, 2], 10) == [2, 4, 10]
    for text in ("0", "2.5", "5-1", "few"):
        with pytest.raises(LandlearnError, match="`sizes` cannot be read"):
            subset_sizes(text, 10)


def test_the_order_of_values_to_search_does_not_steer_the_selection():
    rising, falling = (
        select_features(blobs(gap=1), "rfe", Method("svm", text), **QUICK).outcome.curve.scores
        for text in ("C=0.001,10; gamma=0.001,0.1", "C=10,0.001; gamma=0.1,0.001")
    )
    assert np.array_equal(rising, falling)
