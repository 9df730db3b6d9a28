import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage

from builders import Log, read_raster, write_raster
from landlearn.core import Job, LandlearnError, smooth_map
from landlearn.core.rasters.classmap import stored_legend
from landlearn.core.rasters.source import Source

CODES, NODATA = np.array([0, 7, 300], np.int16), -5


def speckled(seed):
    """Probabilities in percent, and which pixels have them."""
    rng = np.random.default_rng(seed)
    scores = ndimage.gaussian_filter(rng.normal(size=(3, 45, 53)), (0, 3, 3)) * 12
    scores = np.exp(scores + rng.normal(size=scores.shape))
    return np.rint(100 * scores / scores.sum(axis=0)).astype(np.uint8), rng.random((45, 53)) > 0.05


@pytest.fixture
def smoothed(tmp_path):
    def smoothed(tile, **options):
        smooth_map(tmp_path / "out.tif", job=Job(threads=3, tile_size=tile), **options)
        return read_raster(tmp_path / "out.tif")[0]

    return smoothed


def class_map(folder, seed, **options):
    shares, valid = speckled(seed)
    codes = np.where(valid, CODES[shares.argmax(axis=0)], NODATA).astype(np.int16)
    return write_raster(folder / "map.tif", codes, nodata=NODATA, **options), codes


@pytest.mark.parametrize("radius", [0, 1, 3])
def test_the_majority_is_that_of_each_square_and_keeps_nodata(tmp_path, smoothed, radius):
    path, codes = class_map(tmp_path, radius)

    def majority(square):
        own, counts = square[len(square) // 2], [(square == code).sum() for code in CODES]
        tied = CODES[np.equal(counts, max(counts))]
        return own if own == NODATA or own in tied else tied[0]

    expected = ndimage.generic_filter(codes, majority, 2 * radius + 1, mode="constant", cval=NODATA)
    assert np.array_equal(smoothed(16, class_map=path, radius=radius), expected)
    assert Source(tmp_path / "out.tif").bands[1].nodata == NODATA


@pytest.mark.parametrize("unit", [1, 0.01])
def test_probabilities_are_averaged_and_their_bands_name_the_classes(tmp_path, smoothed, unit):
    shares, valid = speckled(0)
    stored = np.where(valid, shares * unit, 255).astype(np.uint8 if unit == 1 else np.float32)
    path = write_raster(tmp_path / "p.tif", stored, ["p_oak", "p_pine", "p_yew"], nodata=255)
    sums = ndimage.convolve((shares * valid).astype(int), np.ones((1, 5, 5), int), mode="constant")
    expected = np.where(valid, sums.argmax(axis=0) + 1, 255)
    assert np.array_equal(smoothed(16, probability=path, radius=2), expected)
    assert stored_legend(Source(tmp_path / "out.tif")).names == ["oak", "pine", "yew"]


@pytest.mark.parametrize("seed", range(4))
def test_no_small_patch_is_left_and_tiles_leave_no_seam(tmp_path, smoothed, seed):
    path, codes = class_map(tmp_path, seed)
    whole, tiled = (smoothed(tile, class_map=path, radius=0, min_area=0.245) for tile in (64, 16))
    assert np.array_equal(whole, tiled)
    assert np.array_equal(whole == NODATA, codes == NODATA)

    def sizes(*masks):
        labels = [ndimage.label(mask)[0] for mask in masks]
        return sum(np.bincount(each.ravel())[each] * (each > 0) for each in labels)

    was_large, is_island = sizes(*(codes == c for c in CODES)) >= 25, sizes(codes != NODATA) < 25
    assert np.array_equal(whole[was_large | is_island], codes[was_large | is_island])
    assert sizes(*(whole == code for code in CODES))[~is_island].min() >= 25
    assert (whole != codes).mean() > 0.1


def test_the_minimum_area_is_true_hectares_on_a_map_in_degrees(tmp_path, smoothed):
    codes = np.ones((600, 5), np.uint8)
    codes[[10, 590], 2] = 2
    place = {"transform": (0, 0.1, 0, 60, 0, -0.1), "crs": "EPSG:4326"}
    path = write_raster(tmp_path / "map.tif", codes, **place)
    assert smoothed(256, class_map=path, radius=0, min_area=9000)[[10, 590], 2].tolist() == [1, 2]


def test_a_foreign_maps_colours_and_names_are_kept(tmp_path, smoothed):
    path = write_raster(tmp_path / "map.tif", np.uint8([[1, 1, 2, 2]]), nodata=0)
    with gdal.ExceptionMgr(), gdal.Open(path, gdal.GA_Update) as dataset:
        table = gdal.ColorTable()
        table.SetColorEntry(2, (0, 0, 255, 255))
        dataset.GetRasterBand(1).SetColorTable(table)
        dataset.GetRasterBand(1).SetCategoryNames(["", "land", "sea"])
    smoothed(16, class_map=path)
    assert stored_legend(Source(tmp_path / "out.tif")).classes[1] == (2, "sea", "#0000ff")


def test_one_input_of_the_right_kind_is_needed(tmp_path, smoothed):
    path, _ = class_map(tmp_path, 0)
    for options, message in (
        ({}, "exactly one"),
        ({"class_map": path, "probability": path}, "exactly one"),
        ({"probability": path}, "band"),
    ):
        with pytest.raises(LandlearnError, match=message):
            smoothed(16, **options)


def test_a_nodata_of_zero_is_also_a_probability_and_uncertainty_is_none(tmp_path, smoothed):
    shares = np.uint8([[[100, 0, 0]], [[0, 100, 0]]])
    path = write_raster(tmp_path / "p.tif", shares, nodata=0)
    assert smoothed(16, probability=path, radius=0).tolist() == [[1, 2, 255]]
    path = write_raster(tmp_path / "u.tif", shares, ["margin", "entropy"])
    with pytest.raises(LandlearnError, match="holds uncertainty"):
        smoothed(16, probability=path)


def test_a_minimum_that_removes_a_class_or_all_patches_is_pointed_out(tmp_path):
    path, log = write_raster(tmp_path / "map.tif", np.uint8([[1, 1, 1, 2]])), Log()
    smooth_map(tmp_path / "out.tif", class_map=path, radius=0, min_area=0.02, job=log.job())
    assert "25.0% of the pixels" in str(log)
    assert "so they go: 2" in str(log)
    with pytest.raises(LandlearnError, match="It is in hectares"):
        smooth_map(tmp_path / "out.tif", class_map=path, min_area=200)


def test_wide_speckle_is_merged_where_it_lies(tmp_path, smoothed):
    codes = np.random.default_rng(0).choice([1, 2, 3], (200, 200), p=[0.2, 0.45, 0.35])
    codes[:, 100:] = np.choose(codes[:, 100:] - 1, [1, 3, 2])
    codes[:30, :30] = 4
    path = write_raster(tmp_path / "map.tif", codes.astype(np.uint8))
    result = smoothed(64, class_map=path, radius=0, min_area=7.95)
    assert (result[:30, :30] == 4).all() and (result == 4).mean() < 0.5
    for code in np.unique(result):
        assert np.bincount(ndimage.label(result == code)[0].ravel())[1:].min() >= 795
