"""Common band names and index formulas."""

import numpy as np
import pytest

from landlearn.core.scenes.spectral import (
    INDICES,
    common_name,
    common_names,
    find_index,
    split_with_indices,
)

SIX = ("blue", "green", "red", "nir", "swir1", "swir2")
PIXEL = dict(zip((*SIX, "rededge1"), (0.04, 0.08, 0.05, 0.45, 0.2, 0.1, 0.15), strict=True))
EXPECTED = {
    **{"ndvi": 0.4 / 0.5, "evi": 1 / 1.45, "savi": 0.6, "ndwi": -0.37 / 0.53},
    **{"mndwi": -0.12 / 0.28, "ndmi": 0.25 / 0.65, "nbr": 0.35 / 0.55, "ndbi": -0.25 / 0.65},
    **{"ndre": 0.5, "bsi": -0.24 / 0.74, "brightness": 0.412911, "greenness": 0.289166},
    "wetness": -0.092542,
}


@pytest.mark.parametrize("name", INDICES)
def test_an_index_follows_its_formula_and_keeps_its_inputs(name):
    index = find_index(name.upper())
    bands = [np.array([PIXEL[band], np.nan, 0], np.float32) for band in index.bands]
    found = index.compute(*bands)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [EXPECTED[name], np.nan, 0], atol=1e-6)
    assert [band[0] for band in bands] == [np.float32(PIXEL[band]) for band in index.bands]
    scaled = index.compute(*(band * 10_000 for band in bands))
    assert index.needs_reflectance != np.isclose(scaled[0], found[0])


def test_any_normalised_difference():
    for spelling in ("nd_nir_swir16", "nd(nir, swir16)"):
        index = find_index(spelling)
        assert (index.name, index.bands) == ("nd_nir_swir16", ("nir", "swir1"))
    assert find_index("nd_red_edge_1_red").bands == ("rededge1", "red")
    assert find_index("nd_a_b_c") is find_index("red") is None
    assert split_with_indices("ndvi, nd(vv,vh); red") == ["ndvi", "nd_vv_vh", "red"]


def test_names_that_tell_a_role_by_themselves():
    told = {"NIR": "nir", "swir16": "swir1", "mir": "swir2", "B04": "red", "B8A": "nir08"}
    told |= {"Red_Edge_1": "rededge1", **dict.fromkeys(["B4", "B05", "swir", "band_4", "b004"])}
    assert {name: common_name(name) for name in told} == told


@pytest.mark.parametrize(
    ("names", "file", "red", "nir"),
    [
        ("B2 B3 B4 B8", "", "B4", "B8"),
        ("B1 B2 B3 B4 B5 B6 B7 B8 B8A B9 B11 B12", "", "B4", "B8"),
        ("B1 B2 B3 B4 B5 B7", "LE07_stack.tif", "B3", "B4"),
        ("B2 B3 B4 B5", "landsat8.tif", "B4", "B5"),
        ("SR_B3 SR_B4 SR_B5 SR_B6", "", "SR_B4", "SR_B5"),
        ("B02 B03 B04 B05", "HLS.L30.T13RCN.tif", "B04", "B05"),
        ("B1 B2 B3 B4 B5 B7", "", None, None),
        ("B01 B02 B03 B04 B05 B07", "", None, None),
        ("B01 B02 B03 B04", "", None, None),
        ("B1 B2 B3 B4", "sentinel2.tif", None, None),
        ("sur_refl_b03 sur_refl_b04", "", None, None),
        (" ".join(f"B{number:02}" for number in range(1, 40)), "", None, None),
    ],
)
def test_numbers_count_only_where_the_sensor_is_known(names, file, red, nir):
    found = dict(zip(common_names(names.split(), file), names.split(), strict=True))
    assert (found.get("red"), found.get("nir")) == (red, nir)
