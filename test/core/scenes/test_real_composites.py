"""Composites of real scenes, against GDAL's warper and NumPy."""

import warnings
from datetime import date

import numpy as np
from osgeo import gdal

from builders import DATA, needs_data, read_raster
from landlearn.core.rasters.features import read_features
from landlearn.core.runtime.spatial import gdal_errors
from landlearn.core.scenes.composites import composite_features, resolve
from landlearn.core.scenes.cube import Cube, footprint
from landlearn.core.scenes.finding import find_scenes
from landlearn.core.scenes.request import Scenes

pytestmark = needs_data
STATISTICS = "p10;median;max;mean;stddev"


def composite(request, grid=None):
    scenes = find_scenes(request).scenes
    cube = Cube(scenes, grid or footprint(scenes).grid)
    features = composite_features(cube, resolve(request, scenes, STATISTICS))
    planes = read_features(features, cube.grid.window)
    return cube.grid, {f.name: p.floats() for f, p in zip(features, planes, strict=True)}


def expected(values):
    with warnings.catch_warnings(action="ignore"):
        moments = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        return np.array([*np.nanpercentile(values, [10, 50, 100], axis=0), *moments])


def warped(path, grid, fill=0):
    """By nearest neighbour, with every pixel projected exactly."""
    west, width, _, north, _, height = grid.transform
    bounds = west, north + grid.height * height, west + grid.width * width, north
    size = {"width": grid.width, "height": grid.height, "outputBounds": bounds}
    with gdal_errors("warping"):
        options = {"format": "MEM", "dstSRS": grid.crs, "errorThreshold": 0, "srcNodata": "None"}
        options["warpOptions"] = [f"INIT_DEST={fill}"]
        return gdal.Warp("", str(path), **size, **options, overviewLevel="NONE").ReadAsArray()


def test_sentinel2_tiles_half_a_pixel_apart():
    folder = DATA / "sentinel2_l2a_stac"
    grid, found = composite(Scenes(folder, bands="red"))
    dates = {}
    for item in sorted(folder.glob("S2*"), key=lambda path: path.name[4:]):
        red, scl = (warped(item / f"{name}.tif", grid) for name in ("B04", "SCL"))
        values = np.where(np.isin(scl, (0, 1, 3, 8, 9, 10)) | (red == 0), np.nan, red / 1e4)
        first = dates.get(day := item.name.split("_")[2], values)
        dates[day] = np.where(np.isnan(first), values, first)
    some = np.s_[..., ::3, ::29]
    values = np.array([*dates.values()])[some]
    np.testing.assert_allclose(np.array([*found.values()])[some], expected(values), atol=1e-6)


def test_two_landsats_on_a_finer_grid_in_another_zone():
    folders = sorted((DATA / "landsat_c2_l2").glob("L[ET]0*"))
    own, _ = composite(Scenes(folders, bands="nir"))
    with gdal_errors("warping"):
        other = gdal.Warp(
            "",
            str(next(folders[0].glob("*B4.TIF"))),
            format="MEM",
            dstSRS="EPSG:32656",
            xRes=3000,
            yRes=3000,
        )
    size = other.RasterXSize, other.RasterYSize
    grid, found = composite(
        Scenes(folders, bands="nir"),
        type(own)(*size, other.GetGeoTransform(), other.GetProjection()),
    )
    dates = []
    for folder in folders:
        nir = warped(next(folder.glob("*SR_B4.TIF")), grid)
        quality = warped(next(folder.glob("*QA_PIXEL.TIF")), grid, 1)
        saturated = warped(next(folder.glob("*QA_RADSAT.TIF")), grid) & 8
        is_masked = (quality & 31 > 0) | (nir == 0) | (saturated > 0)
        dates.append(np.where(is_masked, np.nan, nir * 2.75e-5 - 0.2))
    same = np.isclose([*found.values()], expected(dates), atol=1e-6, equal_nan=True)
    assert same.mean() > 0.998
    assert np.isfinite(found["nir_median"]).mean() > 0.4


def test_a_time_stack_with_its_cloud_masks():
    folder = DATA / "slovenia_s2_timeseries"
    ndvi, clouds = (next(folder.glob(f"*{name}*.tif")) for name in ("ndvi_68", "cloud_mask"))
    _, found = composite(Scenes(ndvi, cloud_masks=clouds))
    with gdal_errors("reading"), gdal.Open(str(ndvi)) as dataset:
        scale = dataset.GetRasterBand(1).GetScale() or 1
    values = np.where(read_raster(clouds), np.nan, read_raster(ndvi) * scale)
    np.testing.assert_allclose([*found.values()], expected(values), atol=1e-6)


def test_quarters_of_modis_pool_years():
    folder = DATA / "mato_grosso_modis"
    _, found = composite(Scenes(folder, bands="evi", period="quarter", fill_gaps=False))
    dates = map(date.fromisoformat, (folder / "timeline").read_text().split())
    quarters, values = (
        np.array([(day.month + 2) // 3 for day in dates]),
        read_raster(folder / "evi.tif"),
    )
    values[values < -1e30] = np.nan
    by_quarter = np.concatenate([expected(values[quarters == own]) for own in (3, 4, 1, 2)])
    np.testing.assert_allclose([*found.values()], by_quarter, atol=1e-6)
