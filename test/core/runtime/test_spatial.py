"""GDAL's errors belong to the call that caused them."""

import numpy as np
import pytest
from osgeo import gdal

from builders import UTM, point, write_raster, write_vector
from landlearn.core import LandlearnError, read_table, sample_rasters
from landlearn.core.runtime.spatial import gdal_errors, reproject


def refused_by_landlearn(folder):
    with pytest.raises(LandlearnError, match=r"absent\.gpkg"):
        read_table(folder / "absent.gpkg")


def ignored_by_another_plugin(folder):
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        assert gdal.Open(str(folder / "absent.tif")) is None


def off_the_earth(folder):
    assert np.isnan(reproject(np.array([[1e3, 1e3]]), "EPSG:4326", UTM)).all()


@pytest.mark.parametrize("fail", [refused_by_landlearn, ignored_by_another_plugin, off_the_earth])
def test_an_earlier_error_is_not_raised_by_a_later_call(tmp_path, fail):
    fail(tmp_path)
    # The central meridian of zone 33 meets the equator at its false easting.
    moved = reproject(np.array([[15.0, 0.0]]), "EPSG:4326", UTM)
    assert moved == pytest.approx(np.array([[500_000, 0]]), abs=1e-6)

    image = write_raster(tmp_path / "image.tif", np.array([[3, 4]], np.uint8), ["red"])
    points = write_vector(tmp_path / "points.gpkg", [point(0, 0), point(1, 0)], kind=[1, 2])
    fail(tmp_path)
    assert sample_rasters(image, points, "kind").numbers("red").tolist() == [3, 4]


def test_an_error_that_was_handled_is_not_raised_on_leaving(tmp_path):
    with gdal_errors("outer"), pytest.raises(RuntimeError, match=r"absent\.tif"):
        gdal.Open(str(tmp_path / "absent.tif"))
