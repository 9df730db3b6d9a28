"""A capped table records the pixels that each sample stands for."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from builders import Log, box, write_raster, write_vector
from landlearn import core


@pytest.fixture
def image(tmp_path):
    values = np.random.default_rng(0).random((40, 40), np.float32)
    return write_raster(tmp_path / "image.tif", values, ["red"])


def table_with(weights):
    columns = {"class": np.array([1, 1, 2, 2]), "red": np.array([0.1, 0.2, 0.7, 0.9])}
    return core.Table("edited", {**columns, "cap_weight": np.array(weights, object)})


def test_the_weights_of_a_label_raster_add_up_to_each_class(image, tmp_path):
    labels = np.repeat(np.uint8([1, 2, 3]), [1200, 360, 40]).reshape(40, 40)
    raster = write_raster(tmp_path / "labels.tif", labels)
    columns = core.sample_rasters(image, label_raster=raster, max_per_class=100).columns
    assert_array_equal(np.bincount(columns["class"])[1:], [100, 100, 40])
    assert_allclose(columns["cap_weight"], np.array([12, 3.6, 1])[columns["class"] - 1])
    whole = core.sample_rasters(image, label_raster=raster, max_per_class=1200)
    assert "cap_weight" not in whole.columns


def test_each_polygon_keeps_its_area_beside_a_kept_field_called_weight(image, tmp_path):
    shapes = [box(0, 0, 30, 30), box(32, 0, 2, 5), box(32, 10, 5, 5)]
    layer = write_vector(tmp_path / "l.gpkg", shapes, kind=[1, 1, 2], weight=[7, 8, 9])
    table = core.sample_rasters(image, layer, "kind", keep_fields="weight", max_per_class=55)
    totals = np.bincount(table.columns["src_weight"], table.columns["cap_weight"])
    assert_allclose(totals[7:], [900, 10, 25])
    assert core.prepare_samples(table).features == ["red"]
    with pytest.raises(core.LandlearnError, match="holds the sampling weights"):
        core.prepare_samples(table, features="red; cap_weight")


def test_polygons_that_were_drawn_stand_for_those_that_were_not(image, tmp_path):
    shapes = [box(2 * (n % 20), 2 * (n // 20), 2, 2) for n in range(103)]
    layer = write_vector(tmp_path / "l.gpkg", shapes, kind=[1] * 100 + [2] * 3)
    columns = core.sample_rasters(image, layer, "kind", max_per_class=10).columns
    assert_allclose(np.bincount(columns["class"], columns["cap_weight"])[1:], [400, 12])


def test_an_empty_weight_counts_as_one_pixel():
    log = Log()
    samples = core.prepare_samples(table_with([5, None, "2.5", ""]), job=log.job())
    assert_array_equal(samples.weights, [5, 1, 2.5, 1])
    assert any("'cap_weight' is empty in 2 samples of 'edited'" in line for line in log)


@pytest.mark.parametrize("wrong", [-2, 0, -9999, 1e20, "heavy"])
def test_a_weight_that_is_no_number_of_pixels_is_refused(wrong):
    with pytest.raises(core.LandlearnError, match=r"(?i)row 3") as refusal:
        core.prepare_samples(table_with([5, 5, wrong, 1]))
    assert "cap_weight" in str(refusal.value)


def test_a_kept_field_of_an_older_table_is_no_weight():
    table = table_with([5, 5, 1, 1])
    columns = dict(table.columns)
    columns["src_weight"] = columns.pop("cap_weight")
    assert core.prepare_samples(replace(table, columns=columns)).weights is None
