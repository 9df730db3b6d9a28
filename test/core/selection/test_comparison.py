from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from builders import DATA, blobs, needs_data
from landlearn.core import (
    LandlearnError,
    Method,
    SelectionSettings,
    compare_classifiers,
    prepare_samples,
    read_table,
    select_features,
    train,
    write_report,
)
from landlearn.core.metrics.scores import p_value
from landlearn.core.models.reduction import Reduction
from landlearn.core.selection import cfs
from landlearn.core.selection import rfe as nested
from landlearn.core.selection.comparison import optimisation_score

SETTINGS = SelectionSettings(sizes="1,3", repeats=1)


def test_each_row_is_what_training_or_selecting_alone_gives():
    samples = prepare_samples(blobs(gap=1, noise=6), test_samples=blobs(gap=1, noise=6, seed=1))
    comparison = compare_classifiers(
        samples,
        "knn;random_forest",
        "none;rfe;cfs",
        "none;pca",
        base=Method(hyperparameters="trees=10; k=3"),
        selection=SETTINGS,
        folds=3,
    )
    assert len(comparison.rows) == 12
    for row in comparison.rows:
        settings = "k=3" if row.classifier == "knn" else "trees=10"
        method = Method(row.classifier, settings, reduction=row.reduction)
        if row.method == "none":
            alone = train(samples, method, folds=3)
        else:
            alone = select_features(
                samples, row.method, method, folds=3, **SETTINGS._asdict()
            ).training
        assert (row.accuracy, row.test_accuracy, row.oob_error) == (
            alone.cv_accuracy,
            alone.test_accuracy,
            alone.oob_error,
        )
        assert row.features.split(";") == alone.model.features
        assert (row.p_all is None) == (row.method == row.reduction == "none")
    assert comparison.training.cv_accuracy == max(row.accuracy for row in comparison.rows)


def test_shared_work_is_done_once(monkeypatch):
    calls = []
    for owner, name in (
        (cfs, "choose_by_correlation"),
        (nested, "accuracy_drops"),
        (Reduction, "fit_step"),
    ):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a, real=real, name=name: calls.append(name) or real(*a)
        )
    compare_classifiers(blobs(), "knn;logistic;naive_bayes", "cfs;mda", selection=SETTINGS, folds=3)
    compare_classifiers(blobs(), "knn;logistic", reductions="pca;pca_lda", folds=3)
    # One PCA and one LDA for each of three folds and for all the rows.
    assert Counter(calls) == {"choose_by_correlation": 4, "accuracy_drops": 3, "fit_step": 8}


def test_cos_prefers_few_features_and_accuracy_the_best_score():
    table, options = (
        blobs(rows=300, informative=12, noise=0, gap=1.5),
        {"feature_sets": "few=f[0-2]"},
    )
    by_cos = compare_classifiers(table, "naive_bayes", choose_by="cos", **options)
    assert by_cos.model.features == ["f0", "f1", "f2"]
    assert len(by_cos.model.sampled) == 12
    few, everything = by_cos.rows
    relative = few.accuracy / everything.accuracy
    assert (few.cos, everything.cos) == pytest.approx((7.5 * relative / (6.75 + relative), 0))
    assert len(compare_classifiers(table, "naive_bayes", **options).model.features) == 12


@needs_data
def test_cos_follows_the_published_scores():
    table = read_table(DATA / "reference_values" / "georganos2017_cos.csv")
    accuracies, used, published = map(table.numbers, table.columns)
    scores = optimisation_score(accuracies, used, 169, 3)
    assert np.allclose(scores, published, atol=0.009)
    assert scores.argmax() == published.argmax()


def test_the_winner_among_many_on_noise_is_not_reported_at_its_lucky_score():
    sets, honest, lucky = {f"s{index}": f"noise{index}" for index in range(15)}, [], []
    for seed in range(5):
        table = blobs(rows=60, classes=2, informative=0, noise=15, group_size=1, seed=seed)
        comparison = compare_classifiers(table, "naive_bayes", feature_sets=sets)
        honest.append(comparison.cv_accuracy)
        lucky.append(comparison.rows[comparison.winner].accuracy)
    assert np.mean(honest) < 0.57 < np.mean(lucky)


def test_pairs_find_the_two_sets_that_complement_each_other(tmp_path):
    table = blobs(rows=200, classes=4, informative=0, noise=4)
    y = table.columns["class"]
    table.columns["noise1"][:] += 8 * (y % 2)
    table.columns["noise3"][:] += 8 * (y > 2)
    sets = "a=noise0; b=noise1; c=noise2; <d>=noise3"
    comparison = compare_classifiers(table, "naive_bayes", feature_sets=sets, pairs=True)
    columns = comparison.table().columns
    assert len(columns["winner"]) == 4 + 6 + 1
    assert columns["feature_set"][columns["winner"] == 1].tolist() == ["b + <d>"]
    assert columns["differs_best"].tolist() == [1] * 8 + [None, 1, 0]
    write_report(comparison, tmp_path / "r.html")
    assert "comes from “b” with “&lt;d&gt;”" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_single_rows_get_mcnemars_test_and_groups_are_not_counted_by_their_pixels():
    first, second = np.arange(200) < 160, (np.arange(200) >= 10) & (np.arange(200) < 140)
    second[195:] = True
    assert p_value(first, second, np.arange(200), 0) == pytest.approx(binomtest(5, 35).pvalue)
    assert p_value(first, second, np.arange(200) // 20, 0) > 0.05
    assert p_value(first, first, np.arange(200) // 20, 0) == 1
    assert p_value(np.ones(200, bool), np.arange(200) % 2 == 0, np.arange(200) // 20, 0) < 0.001


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classifiers": "knn;forest"}, "`classifiers` cannot be 'forest'"),
        ({"feature_sets": "a=f*; b=nir*"}, r"'nir\*' of the set 'b' fits no feature"),
        ({"feature_sets": "a=f0; A=f1"}, "name twice"),
        ({"pairs": True}, "at least two `feature_sets`"),
        ({"base": Method(hyperparameters="depth=2")}, "has the setting depth"),
    ],
)
def test_mistakes_are_refused_before_any_work(options, message):
    with pytest.raises(LandlearnError, match=message):
        compare_classifiers(blobs(), **options)
