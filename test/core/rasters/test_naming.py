"""Feature names, and finding them again at prediction."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from builders import Log, write_raster
from landlearn.core import LandlearnError, Legend, Model, Stack
from landlearn.core.models.matching import match_bands
from landlearn.core.models.predictors.forest import ForestVotes


@pytest.fixture
def files(tmp_path):
    """Makes rasters from {relative path: band descriptions}."""

    def make(layout):
        return [
            write_raster(tmp_path / f"{name}.tif", np.ones((len(bands), 2, 2), np.uint8), bands)
            for name, bands in layout.items()
        ]

    return make


def model_of(features, sampled=()):
    tree = DecisionTreeClassifier().fit(np.eye(2, len(features)), [0, 1])
    stage = ForestVotes.from_trees([tree], len(features), 2)
    return Model(features, Legend.from_codes([1, 2]), [stage], sampled)


def matched(model, rasters, matching="name", rename=""):
    bands = match_bands(model, Stack(rasters), matching, rename, Log().job())
    return [(band.source.name, band.number) for band in bands]


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ({"a": ["red", "nir"]}, ["red", "nir"]),
        ({"a": ["", "nir", ""]}, ["band_1", "nir", "band_3"]),
        ({"dem": [""], "image": ["", ""]}, ["dem", "image_1", "image_2"]),
        ({"may": ["red", "nir"], "june": ["red"]}, ["may_red", "nir", "june_red"]),
        ({"2023/B4": [""], "2024/B4": [""], "2024/B8": [""]}, ["2023_B4", "2024_B4", "B8"]),
        ({"x/s": ["red"], "y/s": ["RED"]}, ["x_s_red", "y_s_RED"]),
        ({"a": ["red", "Red", "nir"]}, ["red_1", "Red_2", "nir"]),
        ({"a": ["b", "b", "b_2"]}, ["b_1", "b_2_2", "b_2_3"]),
        ({"a": ["class", "fid", "src_x"]}, ["band_class", "band_fid", "band_src_x"]),
        ({"a": [" near  infrared ", "a;b", "=1+1"]}, ["near infrared", "a_b", "band_=1+1"]),
    ],
)
def test_names_are_distinct_and_independent_of_order(files, layout, names):
    paths = files(layout)
    expected = {(band.source.path, band.number): band.name for band in Stack(paths).features}
    assert list(expected.values()) == names
    for order in permutations(paths):
        assert {(b.source.path, b.number): b.name for b in Stack(order).features} == expected


def test_a_raster_given_twice_is_refused(files):
    with pytest.raises(LandlearnError, match=r"'a'.*each raster once"):
        Stack(files({"a": ["red"]}) * 2)


@pytest.mark.parametrize(
    ("layout", "kept"),
    [
        ({"a": ["red", "QA60", "qa_pixel", "SCL", "Fmask", "DOY", "year"]}, ["red"]),
        ({"a": ["aqua", "yearly_rain"]}, ["aqua", "yearly_rain"]),
        ({"a": ["red", "SCL", "red", "SCL"]}, ["red_1", "red_3"]),
        ({"T33_B04": [""], "T33_SCL_20m": [""], "HLS.v2.Fmask": [""]}, ["T33_B04"]),
    ],
)
def test_quality_and_date_flags_are_left_out(files, layout, kept):
    assert Stack(files(layout), read_products=False).names == kept


def test_files_that_only_look_like_a_product_can_be_read_as_stored(files):
    with pytest.raises(LandlearnError, match=r"8 bits.*`read_products`"):
        Stack(files({"T33_B04": [""], "T33_SCL_20m": [""]}))


def test_exclusion_takes_names_and_patterns(files):
    paths = files({"may": ["red", "nir", "QA"], "june": ["red", "nir"]})
    assert Stack(paths, exclude_bands="RED; june_*").names == ["may_nir", "QA"]
    with pytest.raises(LandlearnError, match="`exclude_bands` removes every band"):
        Stack(paths, exclude_bands="*").require_bands()


def test_bands_are_found_by_name_and_the_log_sums_up(files):
    log, stack = Log(), Stack(files({"a": ["b12", "B8A", "B2", "B8"]}))
    bands = match_bands(model_of(["B8", "B8A", "B12"]), stack, "name", "", log.job())
    assert [band.number for band in bands] == [4, 2, 1]
    assert "Reading the model's 3 bands from 'a'." in log


def test_a_band_answers_to_its_prefixed_names_when_alone(files):
    assert matched(model_of(["may_red"]), files({"may": ["nir", "red"]})) == [("may", 2)]
    assert matched(model_of(["2023_B4"]), files({"2023/B4": [""]})) == [("B4", 1)]


@pytest.mark.parametrize(
    ("features", "layout", "message"),
    [
        (
            ["red", "swir"],
            {"a": ["red", "nir"]},
            "named swir.*red, swir.*red, nir.*`rename`.*positi",
        ),
        (["red"], {"a": ["red"], "b": ["red"]}, "red could be band 1 of 'a' or band 1 of 'b'"),
        (["red", "a_red"], {"a": ["red"]}, "the same band"),
        (["band_1", "band_2"], {"a": ["", "", ""]}, "trained on 2 of them, not 3"),
        (["band_1", "band_2"], {"a": ["red", "nir"]}, "No band is named band_1"),
    ],
)
def test_a_doubtful_match_is_refused(files, features, layout, message):
    with pytest.raises(LandlearnError, match=message):
        matched(model_of(features), files(layout))


@pytest.mark.parametrize(
    ("features", "rename", "bands", "numbers"),
    [
        (["2022_x", "2023_x"], "2022=2023; 2023=2024", ["2024_x", "2023_x"], [2, 1]),
        (["B1", "B11"], "b1=B01", ["B11", "B01"], [2, 1]),
        (["old_red"], "old_=", ["nir", "red"], [2]),
        (["band_1", "band_2"], "band_1=red, band_2=nir", ["nir", "x", "red"], [3, 1]),
    ],
)
def test_rename(files, features, rename, bands, numbers):
    found = matched(model_of(features), files({"a": bands}), rename=rename)
    assert [number for _, number in found] == numbers


def test_position_counts_through_the_features_as_sampled(files):
    model = model_of(["d", "b"], sampled=["a", "b", "c", "d"])
    paths = files({"x": ["p", "QA", "q"], "y": ["r", "s"]})
    assert matched(model, paths, "position") == [("y", 2), ("x", 3)]
    with pytest.raises(LandlearnError, match="needs the 4 bands"):
        matched(model, paths[1], "position")
