"""Reading windows in pieces, and the memory that tiles may take."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from osgeo import gdal

from builders import TRANSFORM, write_raster
from landlearn.core import Stack
from landlearn.core.rasters import source
from landlearn.core.rasters.grid import Window
from landlearn.core.runtime.spatial import gdal_errors

TILED = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=32"]


@pytest.mark.parametrize("options", [TILED, [*TILED, "INTERLEAVE=BAND"], ["BLOCKYSIZE=3"]])
@pytest.mark.parametrize("piece_bytes", [1, 7000, 40_000])
@pytest.mark.parametrize("numbers", [[2], [3, 1]])
def test_pieces_join_up_to_the_window(tmp_path, monkeypatch, options, piece_bytes, numbers):
    monkeypatch.setattr(source, "_PIECE_BYTES", piece_bytes)
    values = np.random.default_rng(0).integers(-999, 999, (3, 150, 90)).astype(np.int16)
    raster = source.Source(write_raster(tmp_path / "image.tif", values, options=options))
    for number, plane in zip(numbers, raster.read(Window(7, 33, 83, 101), numbers), strict=True):
        assert_array_equal(plane.values, values[number - 1, 33:134, 7:], strict=True)


@pytest.mark.parametrize("tiled", ["YES", "NO"])
@pytest.mark.parametrize("bands", [1, 10, 200])
def test_many_threads_hold_a_bounded_amount(tmp_path, bands, tiled):
    path, options = str(tmp_path / "scene.tif"), [f"TILED={tiled}", "SPARSE_OK=YES"]
    with (
        gdal_errors("writing"),
        gdal.GetDriverByName("GTiff").Create(
            path, 10_980, 10_980, bands, gdal.GDT_UInt16, options
        ) as scene,
    ):
        scene.SetGeoTransform(TRANSFORM)
    stack = Stack(path)
    windows, most_threads = stack.tiling(stack.bands, extra_bytes=50, threads=64)
    assert sum(window.size for window in windows) == 10_980**2
    assert most_threads >= (8 if bands <= 10 else 2)
    assert most_threads * windows[0].size * (2 * bands + 50) < 600e6
