"""Slope, aspect and topographic position on any grid."""

import numpy as np
import pytest
from osgeo import gdal

from builders import NORTH, TRANSFORM, UTM, WEST, Log, read_raster, write_raster
from landlearn.core import LandlearnError, Stack, derive_features
from landlearn.core.rasters.grid import Grid
from landlearn.core.runtime.spatial import gdal_errors, reproject

MEASURES = "dem_slope; dem_northness; dem_eastness"
PLANE = np.degrees(np.arctan(0.5)), -0.8, -0.6
"""Of ground that rises 0.3 to the east and 0.4 to the north."""


def plane(path, transform, crs, shape=(20, 24), unit=1):
    grid = Grid(*shape[::-1], transform, crs)
    centres = grid.centres(*np.indices(shape).reshape(2, -1))
    lon, lat = reproject(centres, crs, "EPSG:4326").mean(axis=0)
    local = reproject(centres, crs, f"+proj=aeqd +lat_0={lat} +lon_0={lon} +datum=WGS84")
    heights = (1000 + local @ [0.3, 0.4]).reshape(shape) / unit
    return write_raster(path, heights, transform=transform, crs=crs)


def derived(rasters, folder, names=MEASURES, **options):
    derive_features(rasters, folder / "out.tif", names, **options)
    return read_raster(folder / "out.tif")


def assert_plane(found):
    for band, expected in zip(found, PLANE, strict=True):
        np.testing.assert_allclose(band, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (TRANSFORM, UTM),
        ((250_000, 10, 0, 7_000_000, 0, -25), UTM),
        ((WEST, 10, 0, NORTH, 0, 10), UTM),
        ((WEST, 8, 6, NORTH, 6, -8), UTM),
        ((15, 0.0003, 0, 60, 0, -0.0003), "EPSG:4326"),
        ((15, 0.0003, 0, -40, 0, 0.0003), "EPSG:4326"),
        ((1_600_000, 30, 0, 8_400_000, 0, -30), "EPSG:3857"),
        ((2_000_000, 30, 0, 700_000, 0, -30), "EPSG:2264"),
        ((1_000_000, 30, 0, -1_000_000, 0, -30), "EPSG:3031"),
    ],
)
def test_a_plane_has_its_true_slope_and_aspect_up_to_the_edges(tmp_path, transform, crs):
    dem = plane(tmp_path / "dem.tif", transform, crs)
    with gdal_errors("editing"), gdal.Open(dem, gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetUnitType("m")
    assert_plane(derived(dem, tmp_path))


def test_terrain_is_that_of_gdaldem(tmp_path):
    heights = np.random.default_rng(0).random((30, 30)).astype(np.float32) * 20
    # Here grid north is true north, and a metre is one on the ground.
    crs = "+proj=tmerc +lon_0=15 +datum=WGS84"
    dem = write_raster(tmp_path / "dem.tif", heights, transform=(-150, 10, 0, 150, 0, -10), crs=crs)
    found = derived(dem, tmp_path, f"{MEASURES}; dem_tpi")
    with gdal_errors("gdaldem"):
        slope, aspect, tpi = (
            gdal.DEMProcessing("", dem, mode, format="MEM").ReadAsArray()
            for mode in ("slope", "aspect", "TPI")
        )
    expected = np.array([slope, np.cos(np.radians(aspect)), np.sin(np.radians(aspect)), tpi])
    np.testing.assert_allclose(found[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=1e-4)


def test_gaps_do_not_spread(tmp_path):
    heights = read_raster(plane(tmp_path / "dem.tif", TRANSFORM, UTM))[0]
    heights[5:9, 5:9] = heights[12, 3] = heights[0, 0] = np.nan
    found = derived(write_raster(tmp_path / "dem.tif", heights), tmp_path)
    assert (np.isnan(found) == np.isnan(heights)).all()
    assert_plane(found[:, ~np.isnan(heights)])


@pytest.mark.parametrize(
    ("transform", "crs", "shape"),
    [
        ((WEST - 45, 30, 0, NORTH + 45, 0, -30), UTM, (20, 24)),
        ((14.999, 0.0003, 0, 45.1545, 0, -0.0003), "EPSG:4326", (20, 30)),
        ((14.999, 0.000125, 0, 45.1545, 0, -0.00009), "EPSG:4326", (70, 70)),
        ((WEST, 5, 0, NORTH, 0, -5), UTM, (80, 80)),
    ],
)
def test_a_dem_on_another_grid_has_no_steps(tmp_path, transform, crs, shape):
    image = write_raster(tmp_path / "image.tif", np.ones((40, 40), np.uint8))
    dem = plane(tmp_path / "dem.tif", transform, crs, shape)
    found = derived(Stack([image, dem], grid=image), tmp_path)
    assert found.shape == (3, 40, 40)
    assert_plane(found)


def test_a_coarse_dem_is_interpolated_between_its_own_pixels(tmp_path):
    heights = np.random.default_rng(0).random((10, 10)) * 40
    heights[4, 4] = np.nan
    dem = write_raster(tmp_path / "dem.tif", heights, transform=(WEST, 30, 0, NORTH, 0, -30))
    image = write_raster(tmp_path / "image.tif", np.ones((30, 30), np.uint8))
    own = derived(dem, tmp_path, "dem_slope; dem_tpi")
    found = derived(Stack([image, dem], grid=image), tmp_path, "dem_slope; dem_tpi")
    np.testing.assert_allclose(found[:, 1::3, 1::3], own, atol=1e-4)
    np.testing.assert_allclose(found[1, 1, 2], (2 * own[1, 0, 0] + own[1, 0, 1]) / 3, atol=1e-4)
    assert np.isnan(found[0]).sum() == 9


def test_heights_in_feet(tmp_path):
    dem = plane(tmp_path / "dem.tif", (2e6, 30, 0, 7e5, 0, -30), "EPSG:2264", unit=0.3048)
    with pytest.raises(LandlearnError, match="could be feet or metres"):
        derived(dem, tmp_path)
    with gdal_errors("editing"), gdal.Open(dem, gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetUnitType("US survey foot")
    assert_plane(derived(dem, tmp_path, job=(log := Log()).job()))
    assert "no unit" not in str(log)


@pytest.mark.parametrize("transform", [None, (15, 0.0003, 0, 60, 0, -0.0003)])
def test_pixels_of_unknown_size_have_no_slope(tmp_path, transform):
    dem = write_raster(tmp_path / "dem.tif", np.eye(5) + 9, transform=transform, crs=None)
    with pytest.raises(LandlearnError, match="no CRS"):
        derived(dem, tmp_path)


def test_a_vertical_crs_gives_the_unit_of_heights(tmp_path):
    dem = plane(tmp_path / "a.tif", (2e6, 30, 0, 7e5, 0, -30), "EPSG:2264", unit=0.3048)
    with gdal_errors("tagging"):
        gdal.Translate(str(tmp_path / "dem.vrt"), dem, outputSRS="EPSG:2264+6360").Close()
    assert_plane(derived(tmp_path / "dem.vrt", tmp_path))


def test_a_dem_of_the_world_serves_an_image_across_the_antimeridian(tmp_path):
    latitudes = np.repeat(np.arange(89.5, -90, -1)[:, None], 360, axis=1)
    world = (-180, 1, 0, 90, 0, -1)
    dem = write_raster(tmp_path / "dem.tif", latitudes * 1106, transform=world, crs="EPSG:4326")
    place = {"transform": (600_000, 10_000, 0, 400_000, 0, -10_000), "crs": "EPSG:32660"}
    image = write_raster(tmp_path / "image.tif", np.ones((20, 50), np.uint8), **place)
    slope, northness, _ = derived(Stack([image, dem], grid=image), tmp_path)
    assert slope.shape == (20, 50)
    np.testing.assert_allclose(slope, np.degrees(0.01), rtol=1e-3)
    np.testing.assert_allclose(northness, -1, rtol=1e-3)
