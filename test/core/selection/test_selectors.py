import math
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score

from builders import DATA, blobs, needs_data
from landlearn.core import (
    Job,
    LandlearnError,
    Table,
    prepare_samples,
    select_features,
    write_report,
)
from landlearn.core.selection import vsurf
from landlearn.core.selection.cfs import choose_by_correlation, discretise

QUICK = {"repeats": 1, "folds": 3}
# What Weka 3.6's CfsSubsetEval with BestFirst prints for the training file, counting from 1.
WEKA = [
    2,
    3,
    6,
    8,
    9,
    11,
    12,
    20,
    24,
    30,
    41,
    50,
    52,
    54,
    59,
    62,
    65,
    70,
    71,
    72,
    73,
    83,
    84,
    91,
    94,
    95,
    110,
    125,
]


@needs_data
def test_cfs_picks_wekas_subset():
    samples = prepare_samples(DATA / "uci_urban_land_cover" / "training.csv")
    choice = choose_by_correlation(samples.X, samples.y)
    assert sorted(samples.sampled.index(samples.features[f]) + 2 for f in choice.selected) == WEKA
    assert choice.curve.scores[choice.curve.chosen] == pytest.approx(0.833, abs=5e-4)


def test_discretising_finds_real_steps_and_leaves_noise_whole():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = np.column_stack([y + rng.random(300) * 0.9, rng.random(300), np.ones(300)])
    assert discretise(X, y).tolist() == [y.tolist(), [0] * 300, [0] * 300]


@pytest.mark.parametrize("seed", range(4))
def test_cfs_finds_the_subset_of_best_merit(seed):
    samples = prepare_samples(blobs(rows=300, informative=6, gap=1, seed=seed))
    bins = discretise(samples.X, samples.y)

    def merit(subset):
        pairs = sum(
            normalized_mutual_info_score(bins[a], bins[b]) for a, b in combinations(subset, 2)
        )
        relevance = sum(normalized_mutual_info_score(bins[f], samples.y) for f in subset)
        return relevance / math.sqrt(len(subset) + 2 * pairs)

    best = max(merit(subset) for size in range(1, 7) for subset in combinations(range(6), size))
    curve = choose_by_correlation(samples.X, samples.y).curve
    assert curve.scores[curve.chosen] == pytest.approx(best)


@pytest.mark.parametrize("classifier", ["naive_bayes", "knn"])
@pytest.mark.parametrize("selector", ["mda", "cfs", "vsurf"])
def test_each_method_keeps_the_informative_features(tmp_path, selector, classifier):
    table = blobs(rows=200, classes=4, informative=2, noise=6, gap=4)
    selection = select_features(table, selector, classifier, tolerance=0.01, **QUICK)
    assert sorted(selection.selected) == selection.model.features == ["f0", "f1"]
    assert list(selection.ranking().columns["feature"][:2]) == selection.selected
    assert selection.training.cv_accuracy > 0.97
    write_report(selection, tmp_path / "report.html")
    assert "kept 2 of the 8 features" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_vsurfs_three_steps_on_an_example_worked_by_hand(monkeypatch):
    # Feature 6 is below the noise. The error stops falling at four features and then moves by
    # 0.01 a step, which is more than feature 1 is worth.
    importances = np.array([9, 8, 7, 6, 5, 4, 0.1])
    gains = np.array([0.5, 0.005, 0.2, 0.1, -0.01, -0.01, 0])
    monkeypatch.setattr(vsurf, "accuracy_drops", lambda *_: importances)
    monkeypatch.setattr(vsurf, "noise_level", lambda *_: 1)
    monkeypatch.setattr(vsurf, "group_oob_error", lambda p, *_: 1 - gains[p.X[0].astype(int)].sum())
    columns = {f"f{index}": np.full(6, index) for index in range(7)}
    samples = prepare_samples(Table("t", {"class": np.arange(6) % 2, **columns}))
    choice = vsurf.choose_by_forests(samples, vsurf.ForestCounts(2, 1, 2, 1), 0, Job())
    assert (choice.curve.sizes.tolist(), choice.curve.chosen) == ([1, 2, 3, 4, 5, 6], 3)
    assert choice.selected.tolist() == [0, 2, 3]


@pytest.mark.parametrize("selector", ["rfe", "mda", "cfs", "vsurf"])
def test_selecting_from_pure_noise_scores_near_chance(selector):
    table = blobs(rows=100, classes=2, informative=0, noise=500, group_size=1)
    training = select_features(table, selector, "logistic", sizes="5,10,20", **QUICK).training
    assert training.cv_accuracy < 0.62


def test_a_selection_that_keeps_nothing_is_refused():
    table = blobs(rows=200, informative=0, noise=3, group_size=1)
    with pytest.raises(LandlearnError, match="No feature of 'blobs' informs the class"):
        select_features(table, "cfs")


def test_the_noise_level_is_the_plateau_of_the_spread():
    spread = np.r_[np.linspace(9, 3, 10), np.random.default_rng(0).normal(1, 0.05, 90)]
    assert vsurf.noise_level(spread, 0) == pytest.approx(1, abs=0.08)


def test_vsurf_does_not_depend_on_threads():
    samples, counts = prepare_samples(blobs(gap=1)), vsurf.ForestCounts(4, 50, 3, 40)
    first, second = (vsurf.choose_by_forests(samples, counts, 0, Job(threads=n)) for n in (1, 3))
    assert np.array_equal(first.curve.scores, second.curve.scores)
    assert np.array_equal(first.importance, second.importance)
