"""From the names in `derive` to definitions, and the roles of bands."""

import json

import numpy as np
import pytest
from osgeo import gdal

from builders import NORTH, WEST, box, read_raster, write_raster, write_vector
from landlearn.core import LandlearnError, Stack, derive_features
from landlearn.core.features.definitions import build, define, from_json, needed
from landlearn.core.runtime.spatial import gdal_errors

NAMES = ("blue", "green", "red", "nir")
VALUES = np.random.default_rng(0).integers(200, 1200, (4, 12, 14)).astype(np.uint16)
VALUES[3] *= 4


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", VALUES, NAMES)


def defined(rasters, derive, roles="", **options):
    stack = Stack(rasters, **options)
    return define(derive, stack.features, roles, excluded=stack.excluded)


def edited(path, change):
    with gdal_errors("editing"), gdal.Open(path, gdal.GA_Update) as dataset:
        for index in range(dataset.RasterCount):
            change(dataset.GetRasterBand(index + 1), index)
    return path


def test_inputs_come_first_and_only_what_was_kept_is_needed(image):
    found = defined(image, "ndvi_mean5, nd(green, red); NIR_Entropy7; ndwi_stddev3; ndwi")
    assert [(own.name, own.is_intermediate) for own in found] == [
        *[("ndvi", True), ("ndvi_mean5", False), ("nd_green_red", False)],
        *[("NIR_entropy7", False), ("ndwi", False), ("ndwi_stddev3", False)],
    ]
    assert from_json(json.loads(json.dumps([own.to_json() for own in found]))) == found
    kept, bands = needed(found, ["ndwi_stddev3", "blue"])
    assert [own.name for own in kept] == ["ndwi", "ndwi_stddev3"] and kept[0].is_intermediate
    assert bands == ["blue", "green", "nir"]
    with pytest.raises(LandlearnError, match="ndwi needs green, nir"):
        build(kept, {})


@pytest.mark.parametrize(
    "names",
    [
        "B1_blue B2_green B3_red B4_nir",
        "B02 B03 B04 B08",
        "20240501_B2 20240501_B3 20240501_B4 20240501_B8A",
        "red_edge_1_median red_stddev red_median nir_median",
        "nd_nir_red far_red Red Near_Infrared",
    ],
)
def test_roles_follow_from_names(tmp_path, names):
    image = write_raster(tmp_path / "a.tif", VALUES, names.split())
    assert defined(image, "ndvi")[0].inputs == tuple(names.split()[:1:-1])


def test_roles_follow_from_the_names_of_files(tmp_path):
    stem = "LC08_L2SP_098084_20210503_20210508_02_T1_B"
    files = [write_raster(tmp_path / f"{stem}{n}.tif", VALUES[n - 2]) for n in (3, 4, 5)]
    files.append(write_raster(tmp_path / "heights.tif", VALUES[0], ["elevation"]))
    found = defined(files, "ndvi; heights_slope; dem_tpi5", exclude_bands="elevation")
    assert [own.inputs for own in found] == [(f"{stem}5", f"{stem}4"), *[("elevation",)] * 2]


@pytest.mark.parametrize("centres", [(850, 640, 662, 900), (0.85, 0.64, 0.662, 0.9)])
def test_roles_follow_from_wavelengths(tmp_path, centres):
    image = write_raster(tmp_path / "a.tif", VALUES)
    edited(image, lambda band, index: band.SetMetadataItem("wavelength", str(centres[index])))
    assert defined(image, "ndvi")[0].inputs == ("band_1", "band_3")


def test_colour_tags_count_unless_they_are_contradicted(tmp_path):
    image = write_raster(tmp_path / "a.tif", (VALUES // 20).astype(np.uint8))
    assert defined(image, "ndvi", "nir=4")[0].inputs == ("band_4", "band_1")
    assert defined(image, "ndvi", "nir=1; red=band_2")[0].inputs == ("band_1", "band_2")
    with pytest.raises(LandlearnError, match="a band 'green'"):
        defined(image, "ndwi", "nir=1")
    with pytest.raises(LandlearnError, match=r"a band 'nir'.*`band_roles`.*band_1, band_2"):
        defined(image, "ndvi")


def test_numbers_are_those_of_the_file_when_bands_are_left_out(tmp_path):
    image = write_raster(tmp_path / "a.tif", VALUES, ["QA", "x", "y", "z"])
    assert defined(image, "ndvi", "red=2; nir=3")[0].inputs == ("y", "x")


def test_two_dates_are_not_mixed(tmp_path):
    image = write_raster(tmp_path / "a.tif", VALUES, ["1_red", "1_nir", "2_red", "2_nir"])
    with pytest.raises(LandlearnError, match="several: 1_nir, 2_nir"):
        defined(image, "ndvi")
    assert defined(image, "nd(2_nir,2_red)")[0].inputs == ("2_nir", "2_red")


def test_patterns_skip_codes_and_excluded_bands(image):
    options = {"categorical": "blue", "exclude_bands": "green"}
    assert [d.name for d in defined(image, "*_mean3", **options)] == ["red_mean3", "nir_mean3"]
    with pytest.raises(LandlearnError, match="blue holds codes"):
        derive_features(Stack(image, **options), image.replace("image.", "out."), "blue_mean3")


@pytest.mark.parametrize(
    ("derive", "roles", "message"),
    [
        ("ndvy", "", "cannot make 'ndvy'.*ndvi, evi.*blue, green, red, nir"),
        ("ndmi", "", "a band 'swir1'"),
        ("nri_mean5", "", "a band 'nri'"),
        ("nd(nir,red_mean5)", "", "a band 'red_mean5'"),
        ("nd(nir,nir)", "", "repeat a band"),
        ("x*_mean5", "", "no band of measurements fits"),
        ("red", "", "already have a band"),
        ("red_mean", "", "odd number from 3 to 101"),
        ("red_mean4", "", "odd number"),
        ("red_entropy33", "", "from 3 to 31"),
        ("red_slope5", "", "no window size"),
        ("red_mean3_slope", "", "from a band itself"),
        ("red" + "_mean3" * 5, "", "at most 4 steps"),
        ("ndvi", "red=9", "no band fits 'red=9'"),
        ("ndvi", "rouge=1", "cannot hold"),
        ("ndvi", "red=1; nir=1", "both red and nir"),
        ("ndvi", "red=1; red=2", "twice"),
        ("ndvi", "scale=nan", "cannot hold"),
        ("ndvi", "offset=-0.1", "no scale"),
        ("", "", "is empty"),
    ],
)
def test_a_bad_request_is_explained_and_writes_nothing(image, tmp_path, derive, roles, message):
    with pytest.raises(LandlearnError, match=message):
        derive_features(image, tmp_path / "out.tif", derive, band_roles=roles)
    assert [path.name for path in tmp_path.iterdir()] == ["image.tif"]


@pytest.mark.parametrize(
    "change",
    [
        *({"size": size} for size in (10**9 + 1, 5.0, "5", None)),
        *({"inputs": inputs} for inputs in ([], "red", ["a"], [["red"]], ["red", "nir"])),
        *({"high": high} for high in (0, float("nan"), 10**400)),
        *({"levels": 10**6}, {"operation": "eval"}, {"other": 1}, {"name": 3}),
    ],
)
def test_a_damaged_definition_is_refused(change):
    sound = {"name": "a", "operation": "asm", "inputs": ["red"], "size": 5, "high": 9, "levels": 8}
    assert from_json([sound])
    with pytest.raises(LandlearnError):
        from_json([sound | change])


@pytest.mark.parametrize(
    ("stored", "roles"),
    [
        (VALUES, ""),
        (VALUES / 10_000, ""),
        (VALUES + 1000, "scale=0.0001; offset=-0.1"),
        ((VALUES / 10_000 + 0.2) / 0.0000275, "scale=0.0000275; offset=-0.2"),
    ],
)
def test_indices_take_reflectance(tmp_path, stored, roles):
    image = write_raster(tmp_path / "a.tif", stored, NAMES)
    derive_features(image, tmp_path / "out.tif", "savi; ndvi", band_roles=roles)
    _, _, red, nir = VALUES / 10_000
    expected = 1.5 * (nir - red) / (nir + red + 0.5), (nir - red) / (nir + red)
    np.testing.assert_allclose(read_raster(tmp_path / "out.tif"), expected, atol=1e-6)


@pytest.mark.parametrize("stored", [VALUES + 1000, VALUES // 20, VALUES * 3 + 7273])
def test_values_of_unclear_scale_are_refused(tmp_path, stored):
    with pytest.raises(LandlearnError, match="evi needs reflectance"):
        defined(write_raster(tmp_path / "a.tif", stored, NAMES), "ndvi; evi")


def test_mask_and_extent_change_no_value(image, tmp_path):
    names = "nir_mean5; red_contrast3"
    derive_features(image, tmp_path / "whole.tif", names)
    mask = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 6, 12)])
    extent = WEST + 20, NORTH - 90, WEST + 100, NORTH - 30
    result = derive_features(image, tmp_path / "part.tif", names, mask=mask, extent=extent)
    expected = read_raster(tmp_path / "whole.tif")[:, 3:9, 2:10]
    expected[..., 4:] = np.nan
    np.testing.assert_array_equal(read_raster(tmp_path / "part.tif"), expected)
    assert result.coverage == (24, 24)
    assert Stack(tmp_path / "part.tif").names == result.names == ["nir_mean5", "red_contrast3"]
