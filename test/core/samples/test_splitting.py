from dataclasses import replace

import numpy as np
import pytest

from builders import UTM, Log, blobs
from landlearn.core import LandlearnError, Table, prepare_samples, split_samples
from landlearn.core.runtime.spatial import reproject
from landlearn.core.samples.table import point_geometries


@pytest.mark.parametrize("share", [0.2, 0.3, 0.5, 0.8])
def test_whole_groups_of_each_class_are_split_in_the_share_asked_for(share):
    table = blobs(rows=600, group_size=4)
    train, test = split_samples(table, test_share=share)
    y, groups = table.columns["class"], table.columns["group_id"]
    assert sorted([*train, *test]) == list(range(600))
    assert not set(groups[train]) & set(groups[test])
    assert np.bincount(y[test])[1:].tolist() == [200 * share] * 3


def test_the_seed_decides_and_random_validation_splits_groups():
    table = blobs()
    first, again, other = (split_samples(table, seed=seed)[1].tolist() for seed in (0, 0, 1))
    assert first == again != other
    train, test = split_samples(table, validation="random")
    assert set(table.columns["group_id"][train]) & set(table.columns["group_id"][test])


def test_a_class_of_one_group_and_unlabelled_rows_go_to_training():
    columns = {"class": np.array([1, 1, 2, 2, np.nan]), "group_id": np.array([0, 1, 2, 2, 3])}
    log = Log()
    train, test = split_samples(Table("t", columns), job=log.job())
    assert len(test) == 1
    assert {2, 3, 4} < set(train)
    assert "for want of groups: 2" in str(log)
    with pytest.raises(LandlearnError, match="cannot be split"):
        split_samples(Table("t", {"class": columns["group_id"], "group_id": columns["group_id"]}))


def placed(xy, crs, group_size=1):
    table = blobs(rows=len(xy), group_size=group_size)
    return replace(table, geometries=point_geometries(reproject(xy, UTM, crs)), crs=crs)


def test_blocks_are_squares_of_the_projection_and_keep_groups_whole():
    xy = np.random.default_rng(0).random((300, 2)) * 4000 + [500_000, 5_000_000]
    samples = prepare_samples(placed(xy, UTM), block_size=1000)
    squares = (xy // 1000) @ [1, 10_000]
    assert len(set(zip(samples.groups, squares, strict=True))) == len(set(samples.groups)) == 16
    grouped = prepare_samples(placed(xy, UTM, group_size=5), block_size=1000)
    assert (np.ptp(grouped.groups.reshape(-1, 5), axis=1) == 0).all()
    with pytest.raises(LandlearnError, match="one block"):
        prepare_samples(placed(xy, UTM), block_size=100_000)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "+proj=utm +zone=33 +units=us-ft"])
def test_block_size_is_ground_metres_in_any_crs(crs):
    xy = np.column_stack([np.arange(1000) * 10.0, np.zeros(1000)]) + np.array([495_000, 6_650_300])
    sizes = np.bincount(prepare_samples(placed(xy, crs), block_size=1000).groups)
    assert np.median(sizes) == pytest.approx(100, abs=1)
