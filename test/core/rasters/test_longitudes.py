"""Polygons and rasters land on a grid however they count longitudes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from osgeo import gdal

from builders import write_raster, write_vector
from landlearn.core import Job, Stack
from landlearn.core.rasters.kinds import as_trained
from landlearn.core.runtime.spatial import gdal_errors, reproject
from landlearn.core.samples.footprints import open_mask

WGS84 = "EPSG:4326"


def degrees(path, data, west, size=1):
    return write_raster(path, data, transform=(west, size, 0, 2, 0, -size), crs=WGS84)


@pytest.mark.parametrize(
    ("west", "width", "span", "crs", "columns"),
    [
        (175, 10, (178, 182), WGS84, range(3, 7)),
        (175, 10, (178, -178), WGS84, range(3, 7)),
        (175, 10, (178, -178), "EPSG:32660", range(3, 7)),
        (175, 10, (-180, 180), WGS84, range(10)),
        (175, 10, (-2, 2), WGS84, ()),
        (10, 10, (-170, 170), WGS84, range(10)),
        (10, 10, (160, 200), WGS84, ()),
        (200, 10, (-165, -157), WGS84, range(3)),
        (0, 360, (-2, 2), WGS84, (0, 1, 358, 359)),
        (-180, 360, (178, 182), WGS84, (0, 1, 358, 359)),
    ],
)
def test_polygons_are_not_torn(tmp_path, west, width, span, crs, columns):
    grid = Stack(degrees(tmp_path / "a.tif", np.ones((2, width)), west)).grid
    ring = np.array([[span[side], y] for side, y in [(0, 0), (1, 0), (1, 2), (0, 2), (0, 0)]])
    text = ", ".join(f"{x} {y}" for x, y in reproject(ring.astype(float), WGS84, crs))
    mask = write_vector(tmp_path / "mask.gpkg", [f"POLYGON (({text}))"], crs, label=[1])
    outside = open_mask(mask, grid, Job()).read(grid.window).values
    assert np.flatnonzero(~outside[0]).tolist() == [*columns]


@pytest.mark.parametrize("size", [0.5, 1, 2])
@pytest.mark.parametrize(("world_west", "west"), [(-180, 176), (-180, 200), (0, -4), (0, -160)])
def test_a_map_of_the_world_is_read_on_any_grid(tmp_path, size, world_west, west):
    longitudes = np.arange(world_west, world_west + 360, size) % 360 // 2
    world = degrees(tmp_path / "w.tif", np.tile(longitudes, (int(2 / size), 1)), world_west, size)
    stack = Stack(world, grid=degrees(tmp_path / "grid.tif", np.ones((2, 8)), west))
    assert_array_equal(stack.read()[0].floats()[0], np.arange(west, west + 8) % 360 // 2)


@pytest.mark.parametrize(("west", "zone"), [(179, "EPSG:32660"), (200, "EPSG:32604")])
def test_a_raster_past_180_degrees_is_read_on_a_projected_grid(tmp_path, west, zone):
    image = degrees(tmp_path / "a.tif", np.arange(1.0, 401).reshape(20, 20), west, 0.1)
    with gdal_errors("warping"):
        gdal.Warp(str(tmp_path / "b.tif"), image, dstSRS=zone, dstNodata=0, errorThreshold=0)
    own, warped = (
        p.floats() for p in Stack([image, tmp_path / "b.tif"], tmp_path / "b.tif").read()
    )
    assert np.isfinite(own).mean() > 0.9
    assert_array_equal(own, warped)


def test_a_mosaic_that_a_model_reads_as_codes_keeps_all_its_tiles(tmp_path):
    tiles = [degrees(tmp_path / f"t_{n}.tif", np.full((2, 1), n), n) for n in (1, 2)]
    (band,) = as_trained(Stack(tiles).features, [True], Job())
    assert band.read(band.grid.window).floats()[0].tolist() == [1, 2]
