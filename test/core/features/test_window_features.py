"""Window statistics and texture, against whole-array versions."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

from builders import read_raster, write_raster
from landlearn.core import Job, Stack, derive_features
from landlearn.core.features.definitions import build, define
from landlearn.core.features.texture import TEXTURES
from landlearn.core.rasters.features import read_features
from landlearn.core.rasters.grid import Window


def holed(path, dtype, shape=(37, 45)):
    """A band with holes, one of which leaves a pixel alone, and its values with NaN there."""
    rng = np.random.default_rng(0)
    values = (ndimage.uniform_filter(rng.random(shape), 3) * 9000 + 1).astype(dtype)
    values[rng.random(shape) < 0.05] = values[8:19, 8:19] = 0
    values[13, 13], values[25:35, 30:40] = 4000, 4321.7
    write_raster(path, values, ["nir"], nodata=0)
    return np.where(values == 0, np.nan, values.astype(float))


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32, np.float64])
@pytest.mark.parametrize("size", [3, 7, 15])
def test_mean_and_deviation_use_the_pixels_that_have_values(tmp_path, dtype, size):
    values = holed(tmp_path / "in.tif", dtype)
    derive_features(tmp_path / "in.tif", tmp_path / "out.tif", f"nir_mean{size}; *_stddev{size}")
    for found, measure in zip(read_raster(tmp_path / "out.tif"), (np.mean, np.std), strict=True):
        expected = ndimage.generic_filter(
            values,
            lambda near, f=measure: np.nan if np.isnan(near[len(near) // 2]) else f(near[near > 0]),
            size,
            mode="constant",
        )
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("size", [3, 7])
def test_texture_is_that_of_scikit_image(tmp_path, size):
    skimage = pytest.importorskip("skimage.feature")
    values = holed(tmp_path / "in.tif", np.uint16)
    names = [f"nir_{measure}{size}" for measure in TEXTURES]
    own = derive_features(tmp_path / "in.tif", tmp_path / "out.tif", names).definitions[0]
    found = read_raster(tmp_path / "out.tif")
    assert (np.isnan(found) == np.isnan(values)).all()
    grey = np.floor((values - own.low) * 32 / (own.high - own.low)).clip(0, 31)
    grey = np.pad(np.nan_to_num(grey, nan=32).astype(np.uint8), size // 2, constant_values=32)
    for row, column in [(13, 13), (30, 35), *np.argwhere(~np.isnan(values))[::5]]:
        near = grey[row : row + size, column : column + size]
        counts = skimage.graycomatrix(near, [1], np.arange(4) * np.pi / 4, 33, symmetric=True)
        matrix = counts[:32, :32].sum(axis=3, keepdims=True).astype(float)
        if not matrix.any():
            matrix[near[size // 2, size // 2], near[size // 2, size // 2]] = 1
        matrix /= matrix.sum()
        shares, levels = matrix.sum(axis=(1, 2, 3)), np.arange(32)
        expected = {
            "entropy": -(matrix[matrix > 0] * np.log(matrix[matrix > 0])).sum(),
            "glcmmean": shares @ levels,
            "glcmvariance": shares @ (levels - shares @ levels) ** 2,
        }
        for name in set(TEXTURES) - set(expected):
            expected[name] = skimage.graycoprops(matrix, name.replace("asm", "ASM")).item()
        wanted = [expected[name] for name in TEXTURES]
        np.testing.assert_allclose(found[:, row, column], wanted, rtol=1e-6, atol=1e-7)


def test_no_value_depends_on_windows_threads_or_pickling(tmp_path):
    holed(tmp_path / "in.tif", np.float32, (150, 131))
    coarse = np.random.default_rng(1).random((60, 50)) * 50
    write_raster(tmp_path / "dem.tif", coarse, transform=(499_990, 30, 0, 5_000_020, 0, -30))
    stack = Stack([tmp_path / "in.tif", tmp_path / "dem.tif"])
    names = [f"nir_{measure}5" for measure in ("mean", "stddev", "tpi", *TEXTURES)]
    names += ["nir_slope", "nd_nir_dem_entropy3_mean3", "dem_northness", "dem_tpi", "dem_slope"]
    derive_features(stack, tmp_path / "whole.tif", names, job=Job(threads=1))
    whole = read_raster(tmp_path / "whole.tif")
    derive_features(stack, tmp_path / "tiled.tif", names, job=Job(threads=3, tile_size=32))
    np.testing.assert_array_equal(read_raster(tmp_path / "tiled.tif"), whole)
    built = build(define(names, stack.features), {band.name: band for band in stack.features})
    features = pickle.loads(pickle.dumps([built[name] for name in names]))
    for window in (Window(0, 0, 1, 1), Window(57, 41, 3, 90), Window(100, 149, 31, 1)):
        found = [plane.floats(np.float32) for plane in read_features(features, window)]
        np.testing.assert_array_equal(found, whole[(..., *window.slices(stack.grid.window))])


def test_texture_of_a_very_wide_raster_has_no_seam(tmp_path):
    values = np.tile(np.random.default_rng(0).integers(1, 99, (4, 10), np.uint8), 900)
    derive_features(write_raster(tmp_path / "a.tif", values), tmp_path / "out.tif", "*_entropy5")
    found = read_raster(tmp_path / "out.tif")[0]
    np.testing.assert_array_equal(found[:, 10:-10], np.tile(found[:, 10:20], 898))


def test_a_single_pixel_and_an_empty_raster_complete(tmp_path):
    names = "*_mean5; *_stddev3; *_entropy3; *_homogeneity3; *_slope; *_tpi"
    for value, expected in ((7, [7, 0, 0, 1, 0, 0]), (np.nan, [np.nan] * 6)):
        image = write_raster(tmp_path / "in.tif", np.full((1, 1), value, np.float32))
        derive_features(image, tmp_path / "out.tif", names)
        np.testing.assert_array_equal(read_raster(tmp_path / "out.tif").ravel(), expected)
