"""A model finds its bands among the files of another date, and among those now left out."""

from types import SimpleNamespace

import numpy as np
import pytest

from builders import Log, write_raster
from landlearn.core import LandlearnError, Stack
from landlearn.core.models.matching import match_bands

OLD, NEW = "LC08_L2SP_190028_20230612_02_T1_SR", "LC09_L2SP_190028_20240622_02_T1_SR"


def named(scene, bands="B3 B4 B5"):
    return [f"{scene}_{band}" for band in bands.split()]


@pytest.fixture
def stack(tmp_path):
    return lambda stems: Stack(
        [write_raster(tmp_path / f"{s}.tif", np.ones((2, 2))) for s in stems]
    )


def matched(features, stack, sampled=None, matching="name"):
    model, log = SimpleNamespace(features=features, sampled=sampled or features), Log()
    names = [band.name for band in match_bands(model, stack, matching, "", log.job())]
    assert all(name in str(log) for name in names)
    return names


@pytest.mark.parametrize(
    ("features", "given", "expected"),
    [
        (named(OLD), named(NEW, "B5 B3 B4"), named(NEW)),
        (named(OLD), named(NEW, "B1 B2 B3 B4 B5 B10 QA_AEROSOL"), named(NEW)),
        (["dem", *named(OLD)], [*named(NEW), "dem"], ["dem", *named(NEW)]),
        (
            named("T33TWM_2023", "B8A_20m B08_10m"),
            named("T33TVM_2024", "B08_10m B8A_20m"),
            named("T33TVM_2024", "B8A_20m B08_10m"),
        ),
        (["red_2023", "nir_2023"], ["nir_2024", "red_2024"], ["red_2024", "nir_2024"]),
    ],
)
def test_files_pair_by_what_tells_them_apart(stack, features, given, expected):
    assert matched(features, stack(given)) == expected


def test_one_selected_band_finds_its_file(stack):
    assert matched([f"{OLD}_B4"], stack(named(NEW)), named(OLD)) == [f"{NEW}_B4"]


@pytest.mark.parametrize(
    ("features", "given"),
    [
        (named(OLD), named(NEW, "B2 B3 B4")),
        (named(OLD), [*named(NEW), *named(NEW.replace("2024", "2025"))]),
        (named(OLD), [f"{OLD}_B3", *named(NEW, "B4 B5")]),
        (named(OLD), [*named(NEW, "B3 B4"), f"{NEW.replace('2024', '2025')}_B5"]),
        (named(OLD), named(NEW.replace("LC09", "LE07"))),
        (["B3_may", "B3_june"], ["B4_may", "B4_june"]),
        (["x_1", "x_2"], ["y_1", "y_2", "y_3"]),
        (["dem", "slope"], ["dem", "slope_error"]),
    ],
)
def test_a_doubtful_pairing_is_refused(stack, features, given):
    with pytest.raises(LandlearnError, match="No band is named"):
        matched(features, stack(given))


@pytest.mark.parametrize("quality", ["x_BQA", "x_pixel_qa", "x_cfmask", "MSK_CLDPRB", "QC_Day"])
@pytest.mark.parametrize("matching", ["name", "position"])
def test_a_quality_band_is_left_out_unless_the_model_used_it(stack, quality, matching):
    given = ["x_B3", quality, "x_B4"]
    assert stack(given).names == ["x_B3", "x_B4"]
    assert matched(given, stack(given), matching=matching) == given
    with pytest.raises(LandlearnError):
        matched(["x_B3", "x_B5", "x_B4"], stack(given), matching=matching)
