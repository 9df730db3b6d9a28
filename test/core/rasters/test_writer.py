"""Output rasters: their layout, and appearing whole or not at all."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from osgeo import gdal

from builders import TRANSFORM, UTM, read_raster
from landlearn.core import LandlearnError
from landlearn.core.rasters.grid import Grid
from landlearn.core.rasters.writer import Profile, write_raster
from landlearn.core.runtime.spatial import crs_text, gdal_errors, reference


def write(path, values, tile):
    grid = Grid(values.shape[2], values.shape[1], TRANSFORM, crs_text(reference(UTM)))
    profile = Profile([f"p_{n}" for n in range(len(values))], np.uint8, 255, "<qgis/>")
    with write_raster(path, grid, profile) as writer:
        for window in grid.window.tiles(*tile):
            writer.write(window, values[(..., *window.slices(grid.window))])


def noise(*shape):
    return np.random.default_rng(0).integers(100, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("tile", [(512, 256), (4101, 32), (333, 77)])
def test_overviews_equal_decimation_and_no_block_is_stored_twice(tmp_path, tile):
    values = noise(2, 301, 4101)
    write(tmp_path / "a.tif", values, tile)
    write(tmp_path / "whole.tif", values, (4101, 301))
    assert_array_equal(read_raster(tmp_path / "a.tif"), values)
    with gdal_errors("reading"), gdal.Open(str(tmp_path / "a.tif")) as dataset:
        band = dataset.GetRasterBand(2)
        levels = [band.GetOverview(n).ReadAsArray() for n in range(band.GetOverviewCount())]
    for level, factor in zip(levels, (4, 8, 16), strict=True):
        assert_array_equal(level, values[1, ::factor, ::factor])
    assert (tmp_path / "a.tif").stat().st_size < 1.02 * (tmp_path / "whole.tif").stat().st_size


def test_four_bytes_bands_are_tiled_compressed_and_not_a_picture(tmp_path):
    write(tmp_path / "forêt claire.tif", noise(4, 1, 1), (1, 1))
    with gdal_errors("reading"):
        info = gdal.Info(str(tmp_path / "forêt claire.tif"), format="json")
    assert info["metadata"]["IMAGE_STRUCTURE"]["COMPRESSION"] == "DEFLATE"
    assert tuple(info["geoTransform"]) == TRANSFORM
    for band in info["bands"]:
        assert (band["block"], band["noDataValue"]) == ([256, 256], 255)
        assert band["colorInterpretation"] in ("Gray", "Undefined")
        assert "overviews" not in band


def test_stale_sidecars_go(tmp_path):
    for name in ("a.tif", "a.tif.aux.xml", "a.tif.ovr", "a.qml"):
        (tmp_path / name).write_text("old")
    write(tmp_path / "a.tif", noise(1, 2, 2), (2, 2))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.qml", "a.tif"]
    assert (tmp_path / "a.qml").read_text() == "<qgis/>"


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_full_disk_leaves_the_earlier_output(tmp_path, share):
    resource = pytest.importorskip("resource")
    path, values = tmp_path / "a.tif", noise(1, 300, 2100)
    write(path, values, (1024, 256))
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(earlier)), limits[1]))
    try:
        with pytest.raises(LandlearnError, match=r"a\.tif cannot be written"):
            write(path, values[:, ::-1], (1024, 256))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == earlier
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.qml", "a.tif"]


def test_another_format_is_refused(tmp_path):
    with pytest.raises(LandlearnError, match="GeoTIFF"):
        write(tmp_path / "a.png", noise(1, 2, 2), (2, 2))
