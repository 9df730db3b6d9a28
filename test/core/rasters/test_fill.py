"""Fill without a nodata tag is missing; values that merely look like it are not."""

import pickle

import numpy as np
import pytest

from builders import DATA, Log, needs_data, read_raster, scene, write_raster
from landlearn.core import Raster, Stack, predict, sample_rasters, train


def image(dtype=np.uint16, bands=3, side=40, low=20, high=200):
    return np.random.default_rng(0).integers(low, high, (bands, side, side)).astype(dtype)


def slanted(side=40):
    """The corners that a rotated scene leaves empty."""
    rows, columns = np.indices((side, side)) - side / 2
    return np.maximum(abs(rows + 0.3 * columns), abs(columns - 0.3 * rows)) > 0.39 * side


def missing(rasters):
    stack = rasters if isinstance(rasters, Stack) else Stack(rasters)
    return np.array([~plane.valid for plane in stack.read()])


@pytest.mark.parametrize(
    ("dtype", "value", "high"),
    [
        (np.uint8, 0, 200),
        (np.uint8, 255, 200),
        (np.uint16, 0, 4000),
        (np.uint16, 4095, 4000),
        (np.uint16, 65535, 60_000),
        (np.float32, 0, 200),
    ],
)
def test_a_margin_is_missing_but_its_colour_inside_is_not(tmp_path, dtype, value, high):
    values, log = image(dtype, high=high), Log()
    values[:, slanted()] = values[:, 18:22, 18:22] = value
    stack = Stack(write_raster(tmp_path / "a.tif", values))
    stack.describe(log.job())
    assert (missing(stack) == slanted()).all()
    assert f"margin of 'a' is {value} in every band" in str(log)


@pytest.mark.parametrize("options", [[], ["TILED=YES"]])
def test_a_margin_is_the_same_in_any_window(tmp_path, options):
    values, margin = image(np.uint8, side=1200), slanted(1200)
    margin[300:303, :900] = margin[300:800, 897:900] = margin[797:800, 400:900] = True
    values[:, margin] = values[:, 500:530, 500:530] = 255
    stack = Stack(write_raster(tmp_path / "a.tif", values, options=options))
    for own in (pickle.loads(pickle.dumps(stack.features[1])), stack.features[0]):
        for window in reversed(stack.grid.window.tiles(333, 407)):
            assert (~own.read(window).valid == margin[window.slices(stack.grid.window)]).all()


def test_what_only_looks_like_a_margin_is_data(tmp_path):
    some_bands, roof, sea = image(), image(np.uint8), image(np.int16, 1)
    some_bands[:2, slanted()] = sea[:, slanted()] = 0
    roof[:, :4, :4] = 255
    masks = np.stack([~slanted()] * 3).astype(np.uint8)
    for number, values in enumerate([some_bands, roof, sea, masks, masks[0], 255 * masks]):
        assert not missing(write_raster(tmp_path / f"{number}.tif", values)).any()


def test_band_files_share_a_margin_that_terrain_lacks(tmp_path):
    values = image(bands=4)
    values[:, slanted()] = 0
    bands = [write_raster(tmp_path / f"b{n}.tif", band) for n, band in enumerate(values[:3])]
    terrain = [write_raster(tmp_path / f"{n}.tif", np.float32(values[3])) for n in ("z", "slope")]
    stack = Stack([*bands, *terrain])
    assert (missing(stack)[:3] == slanted()).all()
    assert not missing(stack)[3:].any()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *((np.int16, value) for value in (-32768, -32767, -9999, -999, 32767)),
        *((np.float32, value) for value in (-9999, -32768, 65535, 9.969209968386869e36)),
        (np.uint16, 65535),
        (np.int32, -(2**31)),
    ],
)
def test_fill_values_are_missing(tmp_path, dtype, value):
    values = image(dtype, 1)
    values[0, 10:14, 5:9] = value
    path = write_raster(tmp_path / "a.tif", values)
    assert (missing(path) == (values == dtype(value))).all()
    assert not missing(Raster(path, detect_fill=False)).any()


@pytest.mark.parametrize(
    ("dtype", "value", "low", "high"),
    [
        (np.int16, -9999, -10_900, -3000),
        (np.int16, -999, -2000, 9000),
        (np.uint16, 65535, 0, 65535),
    ],
)
def test_values_among_others_like_them_are_data(tmp_path, dtype, value, low, high):
    values = image(dtype, 1, low=low, high=high)
    values[0, 10, 5:9] = value
    assert not missing(write_raster(tmp_path / "a.tif", values)).any()


def test_fill_anywhere_in_a_large_raster_is_unmapped_and_logged(tmp_path):
    path, polygons, _ = scene(tmp_path)
    model, log = train(sample_rasters(path, polygons, "class"), "naive_bayes").model, Log()
    values = np.tile(read_raster(path).astype(np.int16), (1, 15, 15))
    values[1, 150, 200:205] = -9999
    large = write_raster(tmp_path / "large.tif", values, ("blue", "green", "red", "nir"))
    coverage = predict(model, large, tmp_path / "map.tif", job=log.job())
    assert coverage.wanted - coverage.mapped == 5
    assert "'large' holds -9999 with no nodata tag" in str(log)


@needs_data
def test_real_scenes_have_no_untagged_fill():
    folders = "naip_urban", "slovenia_s2_timeseries", "amazon_landsat5", "indian_pines"
    for path in (path for folder in folders for path in (DATA / folder).glob("*.tif")):
        assert (missing(path) == missing(Raster(path, detect_fill=False))).all(), path


def coastal(bands, dtype=np.uint8):
    values = image(dtype, bands, high=100)
    values[:, slanted()] = 0
    return values


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("a", {"names": ["elev", "slope", "tpi"]}),
        ("a", {"names": ["tree_cover", "shrub_cover", "grass_cover"]}),
        ("fractions", {}),
        ("a", {"nodata": 255}),
    ],
)
def test_zeros_are_data_by_name_or_beside_a_nodata_tag(tmp_path, name, marks):
    assert not missing(write_raster(tmp_path / f"{name}.tif", coastal(3), **marks)).any()


def test_zeros_of_a_layer_are_data_where_the_image_has_data(tmp_path):
    def files(stem, values):
        return [write_raster(tmp_path / f"{stem}{n}.tif", band) for n, band in enumerate(values)]

    images = [write_raster(tmp_path / "a.tif", image(bands=4))], files("a", image(bands=4))
    for own in images:
        for layers in [write_raster(tmp_path / "x.tif", coastal(2))], files("x", coastal(3)):
            assert not missing([*own, *layers]).any()


def test_a_smaller_image_keeps_a_shared_margin_or_one_of_named_bands(tmp_path):
    shared = [write_raster(tmp_path / f"{n}.tif", coastal(n)) for n in (3, 4)]
    assert (missing(shared) == slanted()).all()
    named = write_raster(tmp_path / "a.tif", coastal(2), ["red", "nir"])
    whole = write_raster(tmp_path / "x.tif", image(bands=4))
    assert (missing([named, whole])[:2] == slanted()).all()


def test_a_blank_survey_needs_measurements_elsewhere(tmp_path):
    assert not missing(write_raster(tmp_path / "a.tif", np.zeros((3, 40, 40), np.uint8))).any()
    values = np.zeros((2, 1000, 1000), np.float32)
    values[0, 150:200, 150:200] = 1
    assert not missing(write_raster(tmp_path / "b.tif", values)).any()
    values[:, 150:200, 150:200] = image(bands=2, side=50)
    assert (missing(write_raster(tmp_path / "c.tif", values)) == (values == 0)).all()


@pytest.mark.parametrize(("width", "is_margin"), [(70, False), (150, False), (600, True)])
def test_a_white_corner_is_a_margin_only_if_long(tmp_path, width, is_margin):
    values = image(np.uint8, side=1000)
    values[:, :40, :width] = 255
    assert (missing(write_raster(tmp_path / "a.tif", values)) == (values == 255) * is_margin).all()


@pytest.mark.parametrize(("name", "value"), [("QA_PIXEL", 1), ("NDVI", np.nan)])
def test_a_quality_band_or_a_missing_one_hides_no_margin(tmp_path, name, value):
    values = coastal(4, np.float32)
    values[3, slanted()] = value
    path = write_raster(tmp_path / "a.tif", values, ["B2", "B3", "B4", name])
    assert (missing(path)[:3] == slanted()).all()
