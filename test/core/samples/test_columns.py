"""Which columns are features, and which of their cells are values."""

from dataclasses import replace

import numpy as np
import pytest

from builders import Log, blobs, box, point, write_vector
from landlearn import core
from landlearn.core import LandlearnError

FEATURES = ["f0", "f1", "f2", "noise0", "noise1"]


def with_columns(**columns):
    table = blobs()
    return replace(table, columns={**table.columns, **columns})


@pytest.mark.parametrize("fill", [-9999, -32768, -999, -99999, 65535, np.float32(-9999.9)])
def test_fill_values_are_missing_and_counted(fill):
    log, table = Log(), blobs()
    table.columns["f1"][:7] = fill
    assert core.prepare_samples(table, job=log.job()).rows.tolist() == [*range(7, 150)]
    assert "f1 (7 of " in str(log)


def test_a_fill_value_among_its_neighbours_is_a_value():
    depths = np.linspace(-10_500, -9000, 150).round()
    depths[3] = -9999
    assert len(core.prepare_samples(with_columns(depth=depths))) == 150


@pytest.mark.parametrize(
    "numbers",
    [np.arange(150), np.arange(150) * 7 // 5 + 300, np.random.default_rng(0).permutation(150)],
    ids=["in order", "thinned", "shuffled"],
)
def test_a_column_that_counts_rows_is_no_default_feature(numbers):
    table = with_columns(number=numbers)
    del table.columns["group_id"]
    assert core.prepare_samples(table).features == FEATURES
    assert core.prepare_samples(table, features="f0; number").features == ["f0", "number"]


@pytest.mark.parametrize("features", [None, [*FEATURES, "august"]])
@pytest.mark.parametrize("empty", [np.nan, None, -9999.0])
def test_a_column_without_values_is_left_out(features, empty):
    log, table = Log(), with_columns(august=np.full(150, empty))
    samples = core.prepare_samples(table, features=features, job=log.job())
    assert (samples.features, samples.sampled) == (FEATURES, [*FEATURES, "august"])
    assert "has a value in them: august" in str(log)


def test_polygons_train_only_as_objects_or_with_named_features(tmp_path):
    columns = {"class": [1, 2] * 3, "area": [1.5, 7.0, 2.0, 8.0, 1.0, 9.5]}
    boxes = [box(index, 0, 1, 1) for index in range(6)]
    polygons = write_vector(tmp_path / "polygons.gpkg", boxes, **columns)
    with pytest.raises(LandlearnError, match=r"polygons.*sample_rasters"):
        core.prepare_samples(polygons)
    assert core.prepare_samples(polygons, features="area").features == ["area"]
    objects = write_vector(tmp_path / "objects.gpkg", boxes, segment_id=range(6), **columns)
    points = write_vector(tmp_path / "points.gpkg", [point(n, 0) for n in range(6)], **columns)
    assert core.prepare_samples(objects).features == core.prepare_samples(points).features
