import numpy as np
import pytest

from builders import blobs
from landlearn.core import Table, prepare_samples
from landlearn.core.samples.folds import make_folds
from landlearn.core.samples.subsampling import search_subset


def samples_of(y, groups):
    values = np.random.default_rng(0).normal(size=len(y))
    columns = {"class": np.array(y), "group_id": np.array(groups), "f": values}
    return prepare_samples(Table("t", columns))


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_and_each_class_is_spread_over_as_many_folds_as_it_can_be(seed):
    rng = np.random.default_rng(seed)
    class_of = np.repeat(np.arange(4), rng.integers(2, 9, 4))
    groups = np.repeat(np.arange(len(class_of)), rng.integers(1, 60, len(class_of)))
    samples = samples_of(class_of[groups], groups)
    folds = make_folds(samples, 5, seed, repeats=2)
    for fold in folds.fold:
        assert len(set(zip(groups, fold, strict=True))) == len(class_of)
        for index in range(4):
            assert len(set(fold[samples.y == index])) == min(5, (class_of == index).sum())


def test_single_rows_are_dealt_evenly_and_repeats_differ():
    samples = prepare_samples(blobs(group_size=1))
    folds = make_folds(samples, 5, 0, repeats=2)
    assert np.bincount(folds.fold[0] * 3 + samples.y).tolist() == [10] * 15
    assert (folds.fold[0] != folds.fold[1]).mean() > 0.5


def test_a_class_with_one_group_is_always_trained_on_and_never_scored():
    folds = make_folds(samples_of([1, 1, 2, 2, 3, 3], [0, 1, 2, 3, 4, 4]), 5, 0)
    assert (folds.count, folds.is_assessable) == (4, True)
    for fold in range(folds.count):
        rows, held = folds.split(fold)
        assert {4, 5} <= set(rows) - set(held)


def test_one_group_a_class_cannot_be_validated():
    assert not make_folds(samples_of([1, 1, 2, 2], [0, 0, 1, 1]), 5, 0).is_assessable


def test_a_search_subset_takes_whole_groups_in_proportion():
    samples = prepare_samples(blobs(rows=30_000, group_size=10))
    rows = search_subset(samples, 0)
    assert set(np.bincount(samples.groups[rows])) == {0, 10}
    assert np.bincount(samples.y[rows]).tolist() == [670] * 3


def test_a_search_subset_thins_huge_groups_rather_than_losing_them():
    samples = prepare_samples(blobs(rows=30_000, group_size=2000))
    rows = search_subset(samples, 0)
    assert len(set(samples.groups[rows])) == 15
    assert 1900 < len(rows) < 2200
