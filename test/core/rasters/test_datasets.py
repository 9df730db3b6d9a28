"""Opening rasters: what lies behind them, where they are, and what they are called."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from osgeo import gdal

from builders import NORTH, UTM, WEST, Log, write_raster, write_vector
from landlearn.core import LandlearnError, Stack
from landlearn.core.rasters.datasets import dependencies, identify
from landlearn.core.rasters.grid import Extent, extent_window
from landlearn.core.runtime.spatial import gdal_errors, reference, reproject, same_crs

DATA = np.random.default_rng(0).integers(1, 200, (3, 60, 60)).astype(np.uint8)
WGS84 = "EPSG:4326"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with gdal_errors("GDAL"):
        yield


def values(stack):
    return np.array([plane.floats() for plane in stack.read()])


def behind_two(path):
    Path("sub").mkdir(exist_ok=True)
    gdal.Translate("inner.vrt", path).Close()
    gdal.Warp("sub/outer.vrt", os.path.abspath("inner.vrt")).Close()
    return "sub/outer.vrt"


def real(paths):
    return {os.path.realpath(path) for path in paths}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.bsq", "-of ENVI"),
        ("a.bil", "-of EHdr"),
        ("a.pix", "-of PCIDSK"),
        ("a.pix", "-of PCIDSK -co INTERLEAVING=PIXEL"),
        ("a.pix", "-of PCIDSK -co INTERLEAVING=TILED -co TILESIZE=16"),
        ("a.nc", "-of netCDF -b 1"),
        ("a.tif", "-of GTiff"),
    ],
)
def test_a_file_cut_short_is_refused_at_any_depth(name, options):
    if not gdal.GetDriverByName(options.split()[1]):
        pytest.skip("GDAL lacks the driver")
    gdal.Translate(name, write_raster("whole.tif", DATA), options=options).Close()
    outer = behind_two(name)
    assert_array_equal(values(Stack(outer))[0], DATA[0])
    os.truncate(name, os.path.getsize(name) * 3 // 4)
    for path in name, "inner.vrt", outer:
        with pytest.raises(LandlearnError, match="cannot be read"):
            values(Stack(path))


def test_the_raw_file_of_a_vrt_must_be_whole():
    Path("a.vrt").write_text(
        '<VRTDataset rasterXSize="60" rasterYSize="60"><VRTRasterBand dataType="Byte" band="1" '
        'subClass="VRTRawRasterBand"><SourceFilename relativeToVRT="1">a.raw</SourceFilename>'
        "</VRTRasterBand></VRTDataset>"
    )
    DATA[0].tofile("a.raw")
    assert_array_equal(values(Stack("a.vrt")), DATA[:1])
    os.truncate("a.raw", 3599)
    with pytest.raises(LandlearnError, match=r"'a\.raw'.*3,599 of the 3,600"):
        Stack("a.vrt")


def test_the_files_behind_raster_vrts_are_listed():
    gdal.Translate("a.bsq", write_raster("a.tif", DATA), format="ENVI").Close()
    outer = behind_two("a.bsq")
    for files in dependencies(outer), Stack(outer).files, Stack("a.tif", grid=outer).files:
        assert real(files) >= real([outer, "inner.vrt", "a.bsq", "a.hdr"])
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.tif")
    assert real(dependencies(behind_two("/vsizip/a.zip/a.tif"))) == real(
        [outer, "inner.vrt", "a.zip"]
    )


def test_the_files_behind_vector_vrts_are_listed():
    def layer(source):
        named = f'<SrcDataSource relativeToVRT="1">{source}</SrcDataSource>'
        return f'<OGRVRTLayer name="a">{named}</OGRVRTLayer>'

    Path("sub").mkdir()
    write_vector("a.shp", ["POINT (1 1)"], label=[1])
    union = f'<OGRVRTUnionLayer name="a">{layer("../a.shp")}{layer("outer.vrt")}</OGRVRTUnionLayer>'
    Path("sub/inner.vrt").write_text(f"<OGRVRTDataSource>{union}</OGRVRTDataSource>")
    Path("sub/outer.vrt").write_text(f"<OGRVRTDataSource>{layer('inner.vrt')}</OGRVRTDataSource>")
    assert real(dependencies("sub/outer.vrt")) >= real(["sub/inner.vrt", "a.shp", "a.dbf"])


@pytest.mark.parametrize("is_open", [False, True])
def test_control_points_place_a_raster(is_open):
    data = np.vstack([DATA, DATA[:1]])
    path = write_raster("a.tif", data, ["r", "g", "b", "nir"], transform=None, crs=None)
    corners = [(0, 0), (60, 0), (0, 60), (60, 60)]
    with gdal.Open(path, gdal.GA_Update) as dataset:
        points = [gdal.GCP(WEST + 10 * y, NORTH - 10 * x, 0, x, y) for x, y in corners]
        dataset.SetGCPs(points, reference(UTM))
    with gdal.Open(path) as dataset:
        stack = Stack(dataset if is_open else path)
    assert stack.names == ["r", "g", "b", "nir"]
    assert real(stack.files) >= real([path])
    assert_array_equal(values(stack), data.transpose(0, 2, 1))


def test_control_points_in_degrees_lose_no_pixel():
    path = write_raster("a.tif", DATA, transform=None, crs=None)
    with gdal.Open(path, gdal.GA_Update) as dataset:
        corners = [(0, 0), (60, 0), (0, 60)]
        points = [gdal.GCP(15 + x / 500, 60 - y / 1000, 0, x, y) for x, y in corners]
        dataset.SetGCPs(points, reference(WGS84))
    assert_array_equal(values(Stack(path)), DATA)


def test_what_a_warp_adds_around_a_raster_is_missing():
    path = write_raster("a.tif", DATA, transform=None, crs=None)
    with gdal.Open(path, gdal.GA_Update) as dataset:
        corners = [(0, 0), (60, 0), (0, 60)]
        points = [gdal.GCP(WEST + x + y, NORTH + x - y, 0, x, y) for x, y in corners]
        dataset.SetGCPs(points, reference(UTM))
    read = values(Stack(path))
    assert np.nanmin(read) > 0
    assert np.isnan(read).mean() == pytest.approx(0.5, abs=0.03)


def test_rpcs_place_a_raster():
    def terms(place, value=1):
        return " ".join(str(value * (index == place)) for index in range(20))

    rpc = {"LINE_NUM_COEFF": terms(2, -1), "SAMP_NUM_COEFF": terms(1)}
    rpc |= {"LINE_DEN_COEFF": terms(0), "SAMP_DEN_COEFF": terms(0)}
    axes = {"LINE": (29.5, 30), "SAMP": (29.5, 30), "LAT": (45, 0.03), "LONG": (15, 0.03)}
    for axis, (offset, scale) in (axes | {"HEIGHT": (300, 100)}).items():
        rpc |= {f"{axis}_OFF": str(offset), f"{axis}_SCALE": str(scale)}
    with gdal.Open(
        write_raster("a.tif", DATA, transform=None, crs=None), gdal.GA_Update
    ) as dataset:
        dataset.SetMetadata(rpc, "RPC")
    stack = Stack("a.tif")
    assert stack.grid.transform == pytest.approx((14.97, 0.001, 0, 45.03, 0, -0.001))
    assert_array_equal(values(stack), DATA)


def test_axes_in_degrees_mean_wgs_84():
    if not gdal.GetDriverByName("netCDF"):
        pytest.skip("GDAL lacks the driver")
    from scipy.io import netcdf_file

    with netcdf_file("rain.nc", "w") as file:
        file.createDimension("time", None)
        for name, start, units in ("lat", 45, "degrees_north"), ("lon", 15, "degrees_east"):
            file.createDimension(name, 60)
            axis = file.createVariable(name, "d", [name])
            axis[:], axis.units = start + np.arange(60) / 100, units
        file.createVariable("rain", "f", ["time", "lat", "lon"])[:] = DATA
    stack, log = Stack("rain.nc"), Log()
    stack.describe(log.job())
    assert stack.grid.crs
    assert same_crs(stack.grid.crs, WGS84)
    assert "WGS 84 is assumed" in str(log)
    assert_array_equal(values(stack), DATA[:, ::-1])
    os.truncate("rain.nc", os.path.getsize("rain.nc") - 4)
    with pytest.raises(LandlearnError, match="header promises"):
        Stack("rain.nc")


@pytest.mark.parametrize(
    "path",
    [
        "/vsicurl/https://me:secret@example.org/x/B4.tif?sig=a/secret.b&c='secret d",
        "https://example.org/x/B4.tif?sig=secret",
        "/vsicurl?cookie=secret&url=https%3A%2F%2Fexample.org%2Fx%2FB4.tif%3Fsig%3Dsecret",
        "/vsizip/{/vsicurl/https://example.org/a.zip?sig=secret}/x/B4.tif",
        'NETCDF:"/vsicurl/https://example.org/x.nc?sig=secret":B4',
    ],
)
def test_credentials_are_no_part_of_a_name(path):
    location, name = identify(path, "secret")
    assert (location[-2:], name) == (("x", "B4"), "B4")
    assert "secret" not in str(location)
    assert identify(path, "red")[1] == "red"


def degrees(name, data, west, size=0.01):
    return write_raster(name, data, transform=(west, size, 0, 10, 0, -size), crs=WGS84)


@pytest.mark.parametrize(("west", "given"), [(179.7, -179.895), (200, -159.595), (-160, 200.405)])
def test_a_longitude_is_counted_as_the_grid_counts_it(west, given):
    grid = Stack(degrees("a.tif", DATA, west)).grid
    spot = np.array([[given, 9.995]])
    assert grid.locate(spot, WGS84).tolist() == [40]
    assert grid.locate(reproject(spot, WGS84, "EPSG:3857"), "EPSG:3857").tolist() == [40]
    assert extent_window(grid, Extent(given - 0.1, 0, given + 0.001, 20, WGS84))[::2] in [
        (30, 11),
        (31, 10),
    ]
    assert extent_window(grid, Extent(-180, -90, 180, 90, WGS84)) == grid.window


def test_rasters_meet_across_180_degrees():
    west, east = degrees("w.tif", DATA[..., :30], 179.7), degrees("e.tif", DATA[..., 30:], -180)
    assert_array_equal(values(Stack([west, east])), DATA)
    world = degrees("world.tif", np.arange(1.0, 361)[None], -180, 1)
    both = values(Stack([degrees("across.tif", DATA, 179.8), world]))
    assert_array_equal(both[3, 0], [360] * 20 + [1] * 40)


def test_two_maps_of_the_world_cover_each_other():
    row = np.arange(1.0, 361)[None]
    stack = Stack([degrees("a.tif", row, -180, 1), degrees("b.tif", np.roll(row, 180), 0, 1)])
    assert_array_equal(values(stack), [row, row])
