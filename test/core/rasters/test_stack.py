"""The grid that rasters share, and the values read on it."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from osgeo import gdal

from builders import DATA, NORTH, TRANSFORM, UTM, WEST, Log, needs_data, write_raster
from landlearn.core import Job, LandlearnError, Raster, Stack
from landlearn.core.rasters.blocks import values_at
from landlearn.core.runtime.spatial import gdal_errors, reference, reproject, same_crs

NAN = np.nan


@pytest.fixture(autouse=True)
def gdal_raises():
    with gdal_errors("GDAL"):
        yield


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(1, 1000, shape).astype(np.int16)


def square(size, east=0, south=0):
    return WEST + east, size, 0, NORTH - south, 0, -size


def values(stack, window=None):
    planes = stack.read(window)
    return np.array([plane.floats() for plane in planes])


def warped_whole(path, grid, method, bands=2):
    target = gdal.GetDriverByName("MEM").Create(
        "", grid.width, grid.height, bands, gdal.GDT_Float64
    )
    target.SetGeoTransform(grid.transform)
    target.SetProjection(grid.crs)
    options = ["INIT_DEST=NO_DATA", "UNIFIED_SRC_NODATA=NO"]
    gdal.Warp(
        target, path, resampleAlg=method, errorThreshold=0, dstNodata=NAN, warpOptions=options
    )
    return target.ReadAsArray()


@pytest.mark.parametrize(
    ("bands", "size"),
    [({10: 4, 20: 6, 60: 2}, 10), ({1: 1, 30: 6}, 30), ({10: 1, 20: 3}, 10), ({10: 1, 20: 4}, 20)],
)
def test_the_grid_is_the_finest_that_a_quarter_of_the_bands_have(tmp_path, bands, size):
    paths = [
        write_raster(tmp_path / f"{m}.tif", noise(count, 120 // m, 120 // m), transform=square(m))
        for m, count in bands.items()
    ]
    for order in permutations(paths):
        grid = Stack(order).grid
        assert (grid.width, grid.height, grid.transform) == (120 // size, 120 // size, square(size))


def test_order_changes_neither_grid_nor_values(tmp_path):
    paths = [
        write_raster(tmp_path / f"{n}.tif", noise(20, 20, seed=n), transform=square(10, *shift))
        for n, shift in enumerate([(0, 0), (13, 4), (-26, 35)])
    ]
    first = Stack(paths)
    assert (first.grid.width, first.grid.height) == (16, 16)
    for order in permutations(paths):
        stack = Stack(order)
        assert stack.grid == first.grid
        assert_array_equal(values(stack)[np.argsort(stack.names)], values(first))


def test_finer_rasters_are_averaged_and_coarser_ones_repeated(tmp_path):
    fine, coarse = noise(12, 12), noise(3, 3)
    fine[0, 0] = fine[2:4, 2:4] = -1
    paths = [
        write_raster(tmp_path / "fine.tif", fine, nodata=-1, transform=square(5)),
        write_raster(tmp_path / "coarse.tif", coarse, transform=square(20)),
    ]
    read = values(Stack(paths, grid=write_raster(tmp_path / "grid.tif", noise(9, 9))))
    means = np.ma.masked_equal(fine, -1).reshape(6, 2, 6, 2).mean(axis=(1, 3))
    assert_allclose(read[0], means.filled(NAN))
    assert_array_equal(read[1], np.kron(coarse, np.ones((2, 2))))


LON, LAT = reproject(np.array([[WEST - 30.0, NORTH + 30]]), UTM, "EPSG:4326")[0]
X, Y = reproject(np.array([[WEST - 30.0, NORTH + 30]]), UTM, "EPSG:32632")[0]


@pytest.mark.parametrize(
    ("transform", "crs", "side", "method"),
    [
        (square(20, -13, -7), UTM, 30, "near"),
        (square(60, 41, 22), UTM, 5, "near"),
        (square(3, -4, -11), UTM, 150, "average"),
        ((WEST - 3, 10, 0, NORTH - 402, 0, 10), UTM, 45, "near"),
        ((WEST - 50.3, 12, 3, NORTH + 0.4, 3, -12), UTM, 40, "near"),
        ((LON, 3e-4, 0, LAT, 0, -2e-4), "EPSG:4326", 30, "near"),
        ((X, 4, 0, Y, 0, -4), "EPSG:32632", 130, "average"),
    ],
)
def test_any_window_equals_a_warp_of_the_whole(tmp_path, transform, crs, side, method):
    data = noise(2, side, side)
    data[data < 100] = -1
    path = write_raster(tmp_path / "a.tif", data, nodata=-1, transform=transform, crs=crs)
    stack = Stack(path, grid=write_raster(tmp_path / "grid.tif", noise(40, 40)))
    whole = values(stack)
    assert_allclose(whole, warped_whole(path, stack.grid, method), atol=0.5)
    for window in stack.grid.window.tiles(17, 23):
        assert_array_equal(values(stack, window), whole[(..., *window.slices(stack.grid.window))])


def test_a_large_warp_of_many_bands_equals_that_of_the_whole(tmp_path):
    data = noise(18, 200, 200)
    path = write_raster(tmp_path / "a.tif", data, transform=(WEST - 50.3, 17, 3, NORTH, 3, -17))
    stack = Stack(path, grid=write_raster(tmp_path / "grid.tif", noise(280, 280)))
    assert_allclose(values(stack), warped_whole(path, stack.grid, "near", 18), atol=0.5)


def test_heights_are_not_converted_between_vertical_systems(tmp_path):
    feet = write_raster(tmp_path / "dem.tif", np.full((9, 9), 100.0), crs="EPSG:32633+6360")
    metres = write_raster(tmp_path / "grid.tif", noise(9, 9), crs="EPSG:32633+5703")
    assert_array_equal(values(Stack(feet, grid=metres)), 100)


def test_a_raster_without_a_crs_takes_that_of_the_others(tmp_path):
    bare = write_raster(tmp_path / "bare.tif", noise(3, 4, 4), crs=None)
    stack, log = (
        Stack([bare, write_raster(tmp_path / "b.tif", noise(2, 2), (), None, square(20))]),
        Log(),
    )
    stack.describe(log.job())
    assert reference(stack.grid.crs).GetAuthorityCode(None) == "32633"
    assert "No CRS is set for 'bare'" in str(log)


def test_the_layers_crs_overrides_the_files(tmp_path):
    wrong = write_raster(tmp_path / "wrong.tif", noise(4, 4), crs="EPSG:32610")
    right = write_raster(tmp_path / "right.tif", noise(4, 4))
    with pytest.raises(LandlearnError, match="no area in common"):
        Stack([wrong, right])
    stack = Stack([Raster(wrong, crs=UTM), right])
    assert same_crs(stack.grid.crs, UTM)
    assert_array_equal(values(stack), [noise(4, 4)] * 2)


def test_a_world_wide_raster_covers_a_local_one(tmp_path):
    world = np.arange(18 * 36.0).reshape(18, 36)
    paths = [
        write_raster(tmp_path / "w.tif", world, (), None, (-180, 10, 0, 90, 0, -10), "EPSG:4326"),
        write_raster(tmp_path / "local.tif", noise(5, 7)),
    ]
    assert_array_equal(values(Stack(paths)), [np.full((5, 7), world[4, 19]), noise(5, 7)])


@pytest.mark.parametrize(
    ("dtype", "stored", "nodata", "shown"),
    [
        ("u1", [0, 1, 255], None, [0, 1, 255]),
        ("u1", [0, 1, 255], 0, [NAN, 1, 255]),
        ("u2", [0, 1, 55537], -9999, [0, 1, 55537]),
        ("i1", [-128, -1, 0], -128, [NAN, -1, 0]),
        ("i2", [-9999, 0, 1], -9999, [NAN, 0, 1]),
        ("f4", [-3.4e38, 0, 1], -3.4028234663852886e38, [NAN, 0, 1]),
        ("f4", [-99.9, 0, 1], -99.9, [NAN, 0, 1]),
        ("f4", [NAN, 0, 1], NAN, [NAN, 0, 1]),
        ("f8", [NAN, np.inf, -np.inf, 0], None, [NAN, NAN, NAN, 0]),
    ],
)
def test_missing_values(tmp_path, dtype, stored, nodata, shown):
    path = write_raster(tmp_path / "a.tif", np.array([stored], dtype), nodata=nodata)
    assert_array_equal(values(Stack(path))[0, 0], shown)


def test_scale_offset_and_the_layers_nodata_settings(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.array([[0, 2, 4, 6]], np.uint16), nodata=0)
    with gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetScale(0.5)
        dataset.GetRasterBand(1).SetOffset(-1)
    assert_array_equal(values(Stack(path))[0, 0], [NAN, 0, 1, 2])
    layer = Raster(path, nodata_ranges={1: [(1, np.inf)]}, ignore_nodata=frozenset([1]))
    assert_array_equal(values(Stack(layer))[0, 0], [-1, 0, NAN, NAN])


def test_a_mask_band_and_a_nodata_value_both_count(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.array([[[1, 2, 9]], [[4, 5, 6]]], "u1"), nodata=9)
    with gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.array([[0, 255, 255]]))
    assert_array_equal(values(Stack(path))[:, 0], [[NAN, 2, NAN], [NAN, 5, 6]])


def test_alpha_is_a_mask_unless_it_holds_measurements(tmp_path):
    data = np.ones((4, 1, 3), np.uint8)
    data[3] = 0, 90, 140
    assert_array_equal(values(Stack(write_raster(tmp_path / "nir.tif", data))), data)
    data[3] = 0, 255, 255
    read = values(Stack(write_raster(tmp_path / "alpha.tif", data)))
    assert_array_equal(read[:, 0], [[NAN, 1, 1]] * 3)


def test_a_vrt_of_mixed_types_and_a_netcdf_subdataset(tmp_path):
    data = [noise(4, 5), noise(4, 5).astype("f4") / 8, noise(4, 5, seed=1)]
    parts = [write_raster(tmp_path / f"{n}.tif", band) for n, band in enumerate(data)]
    gdal.BuildVRT(str(tmp_path / "all.vrt"), parts, separate=True).Close()
    assert_array_equal(values(Stack(tmp_path / "all.vrt")), data)
    if not gdal.GetDriverByName("netCDF"):
        pytest.skip("GDAL has no netCDF driver")
    cube = str(tmp_path / "cube.nc")
    gdal.Translate(cube, write_raster(tmp_path / "two.tif", data[::2])).Close()
    stack = Stack([f'NETCDF:"{cube}":Band2', parts[1]])
    assert stack.names == ["Band2", "1"]
    assert_array_equal(values(stack), [data[2], data[1]])
    assert Stack(cube).names == ["Band1", "Band2"]
    with pytest.raises(LandlearnError, match=r"'cube' has no bands.*Band1"):
        Stack(parts, grid=cube)


@pytest.mark.parametrize("options", [["BLOCKYSIZE=1"], ["TILED=YES", "BLOCKXSIZE=16"]])
@pytest.mark.parametrize("in_memory", [False, True])
def test_values_at_pixels_on_many_threads(tmp_path, options, in_memory):
    data = noise(3, 70, 53)
    path = write_raster(tmp_path / "a.tif", data, nodata=7, options=options)
    stack = Stack(gdal.Translate("", path, format="MEM") if in_memory else path)
    pixels = np.random.default_rng(0).integers(70 * 53, size=900)
    expected = np.where(data == 7, NAN, data).reshape(3, -1)[::-1, pixels]
    assert_array_equal(values_at(stack.features[::-1], pixels, Job(4, tile_size=16)), expected)


def test_datasets_in_memory_are_told_apart_by_name(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(2, 2))
    layers = [Raster(gdal.Translate("", path, format="MEM"), n) for n in ("2023.05", "2023.06")]
    stack = Stack(layers)
    assert stack.names == ["2023.05", "2023.06"]
    assert stack.grid.transform == TRANSFORM


def test_unreadable_files_are_named(tmp_path):
    with pytest.raises(LandlearnError, match="'absent' cannot be read"):
        Stack(tmp_path / "absent.tif")
    path = Path(write_raster(tmp_path / "whole.tif", noise(200, 200)))
    (tmp_path / "cut.tif").write_bytes(path.read_bytes()[:40_000])
    with pytest.raises(LandlearnError, match="'cut' cannot be read"):
        values(Stack(tmp_path / "cut.tif"))


@needs_data
def test_native_landsat_bands_are_valid_only_where_all_are():
    stack = Stack(sorted((DATA / "nc_landsat7" / "native").glob("lsat7_*.tif")))
    assert np.isfinite(values(stack)).all(axis=0).sum() == 135_092
