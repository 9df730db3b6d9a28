"""Tiles are merged and dates are stacked, whether listed or given as a folder or a pattern."""

import pickle
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from osgeo import gdal

from builders import NORTH, WEST, Log, read_raster, scene, write_raster
from landlearn import core
from landlearn.core import LandlearnError, Stack
from landlearn.core.rasters.features import Kind
from landlearn.core.rasters.grid import Window
from landlearn.core.runtime.spatial import gdal_errors

BANDS = ("B2", "B3", "B4")
MAY, JUNE = np.random.default_rng(0).integers(1, 999, (2, 3, 30, 30)).astype(np.uint16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cut(name, image, left=0, right=30, top=0, bottom=30, names=BANDS, **options):
    transform = WEST + 10 * left, 10, 0, NORTH - 10 * top, 0, -10
    part = image[..., top:bottom, left:right]
    return write_raster(f"{name}.tif", part, names, transform=transform, **options)


def values(stack, window=None):
    return np.array([plane.floats() for plane in stack.read(window)])


def log_of(stack):
    log = Log()
    stack.describe(log.job())
    return str(log)


@pytest.mark.parametrize("names", [BANDS, ()])
@pytest.mark.parametrize(("end", "start"), [(16, 16), (18, 12), (20, 10), (28, 2)])
def test_halves_are_one_image(names, end, start):
    tiles = cut("west", MAY, 0, end, names=names), cut("east", MAY, start, names=names)
    whole = Stack(cut("whole", MAY, names=names))
    for order in permutations(tiles):
        stack = Stack(order)
        assert (stack.names, stack.grid) == (whole.names, whole.grid)
        assert_array_equal(values(stack), MAY)
    assert "mosaic of 2" in log_of(stack)
    assert_array_equal(
        pickle.loads(pickle.dumps(stack.features[1])).read(stack.grid.window)[0], MAY[1]
    )


def test_the_first_scene_with_a_value_wins_and_gaps_are_missing():
    holed = MAY.copy()
    holed[:, 8, 15] = 0
    tiles = (
        cut("z", holed, 0, 18, 0, 25, nodata=0),
        cut("a", JUNE[::-1], 12, 30, 5, names=BANDS[::-1]),
    )
    expected = np.full(MAY.shape, np.nan)
    expected[:, 5:, 12:], expected[:, :25, :18] = JUNE[:, 5:, 12:], MAY[:, :25, :18]
    expected[:, 8, 15] = JUNE[:, 8, 15]
    for order in permutations(tiles):
        assert_array_equal(values(Stack(order)), expected)


@pytest.mark.parametrize("shift", [0, 1, 3, 7])
def test_two_dates_of_one_place_are_stacked(shift):
    stack = Stack([cut("may", MAY, 0, 30 - shift), cut("june", JUNE, shift)])
    assert_array_equal(values(stack), np.vstack([MAY, JUNE])[..., shift : 30 - shift])


def test_three_dates_that_drift_are_stacked():
    dates = MAY, JUNE, MAY[::-1] + 1
    stack = Stack([cut(f"d{n}", date, 3 * n, 20 + 3 * n) for n, date in enumerate(dates)])
    assert_array_equal(values(stack), np.vstack(dates)[..., 6:20])


@pytest.mark.parametrize("names", [("Band_1",), ("Layer 1",), (), ("", "", "")])
@pytest.mark.parametrize(("end", "start"), [(20, 10), (16, 14)])
def test_variables_with_disjoint_ranges_are_stacked(names, end, start):
    count = len(names) or 1
    optical, terrain = MAY[:count] / 2000, JUNE[:count] + 200.0
    rasters = cut("optical", optical, 0, end, names=names), cut("dem", terrain, start, names=names)
    assert_array_equal(values(Stack(rasters)), np.vstack([optical, terrain])[..., start:end])


def test_a_default_description_does_not_merge_pixel_sizes():
    coarse = WEST + 100, 30, 0, NORTH, 0, -30
    heights = write_raster("dem.tif", JUNE[:1, :10, :7], ["Layer_1"], transform=coarse)
    assert len(Stack([cut("ndvi", MAY[:1], 0, 20, names=["Layer_1"]), heights]).names) == 2


def test_tiles_that_differ_in_a_wide_overlap_earn_a_warning():
    def warnings(east, start):
        stack = Stack([cut("a", MAY, 0, 30 - start), cut("b", east, start)])
        return " ".join(stack.bands[0].image.warnings)

    assert "'a' and 'b' (50%)" in warnings(JUNE, 10)
    assert warnings(MAY, 10) == warnings(JUNE, 14) == ""


def test_tiles_of_two_dates_stack_with_heights():
    for name, image in ("may", MAY), ("june", JUNE):
        cut(f"{name}-0-0", image, 0, 16)
        cut(f"{name}-0-16", image, 16)
    cut("dem", MAY[0] + 5, names=())
    stack = Stack("*.tif", categorical="may_B2")
    assert stack.names == ["dem", *(f"{date}_{b}" for date in ("june", "may") for b in BANDS)]
    assert_array_equal(values(stack), np.vstack([MAY[:1] + 5, JUNE, MAY]))
    assert [b.name for b in stack.features if b.kind == Kind.CATEGORICAL] == ["may_B2"]


def test_band_files_of_two_scenes_are_merged_by_band():
    for index, band in enumerate(BANDS):
        cut(f"LC08_191028_20230605_{band}", MAY[index], 0, 18, names=())
        cut(f"LC08_190028_20230612_{band}", MAY[index], 12, names=())
    cut("dem", JUNE[0], names=())
    stack = Stack(".")
    assert stack.names == ["dem", "LC08_B2", "LC08_B3", "LC08_B4"]
    assert_array_equal(values(stack), np.vstack([JUNE[:1], MAY]))


def test_folders_tell_the_dates_of_tiles_apart():
    for date, image in ("20230515", MAY), ("20230615", JUNE):
        cut(f"S2A_33TWL_{date}/B02", image[0], 0, 16, names=())
        cut(f"S2A_33TXL_{date}/B02", image[0], 14, names=())
    stack = Stack("*/*.tif")
    assert stack.names == ["S2A_20230515_B02", "S2A_20230615_B02"]
    assert_array_equal(values(stack), [MAY[0], JUNE[0]])


def test_scenes_in_two_zones_are_merged():
    flat = np.full((3, 30, 30), 7, np.uint16)
    with gdal_errors("warping"):
        gdal.Warp("other.tif", cut("east", flat + 1, 12), dstSRS="EPSG:32634", dstNodata=0).Close()
    read = values(Stack([cut("west", flat, 0, 18), "other.tif"]))
    assert set(np.unique(read[~np.isnan(read)])) == {7, 8}
    assert np.isfinite(read[0]).sum() == pytest.approx(900, rel=0.05)


@pytest.mark.parametrize(
    ("tiles", "message"),
    [
        ([("a", MAY, 0, 15), ("b", MAY, 15), ("c", JUNE, 15)], "which tiles belong together"),
        ([("a", MAY, 0, 15), ("b", MAY / 1e4, 15)], "different data types"),
        ([("a", MAY, 0, 2, 0, 2), ("b", MAY, 28, 30, 28)], "no area in common"),
        ([("dem", MAY[0], 0, 20, 0, 30, ()), ("slope", MAY[1], 10, 30, 0, 30, ())], "by 50%"),
        ([("x_B3", MAY[0], 0, 15, 0, 30, ()), ("y_B4", MAY[1], 15, 30, 0, 30, ())], "no area"),
    ],
)
def test_what_could_be_either_is_refused(tiles, message):
    with pytest.raises(LandlearnError, match=message):
        Stack([cut(*tile) for tile in tiles])


def test_of_hundreds_of_tiles_only_those_under_a_window_are_read():
    corners = [(left, top) for left in range(0, 30, 2) for top in range(0, 30, 2)]
    tiles = [cut(f"t_{x}_{y}", MAY, x, x + 2, y, y + 2) for x, y in corners]
    stack = Stack(tiles)
    assert_array_equal(values(stack), MAY)
    for tile in tiles[30:]:
        Path(tile).unlink()
    assert_array_equal(values(stack, Window(0, 0, 4, 30)), MAY[..., :4])


@pytest.mark.parametrize("names", [("a", "b", "c", "d"), ()])
def test_a_model_of_a_scene_maps_tiles_and_the_reverse(tmp_path, names):
    image, training, truth = scene(tmp_path)
    data = read_raster(image)
    dem = cut("dem", data[0] // 2, 0, 36, 0, 40, ())
    whole = [cut("whole", data, 0, 36, 0, 40, names), dem]
    tiles = [cut("t_1", data, 0, 20, 0, 40, names), cut("t_2", data, 20, 36, 0, 40, names), dem]
    for trained, mapped in permutations([whole, tiles]):
        samples = core.sample_rasters(trained, training, "class")
        model = core.train(core.prepare_samples(samples)).model
        core.predict(model, mapped, "map.tif")
        assert_array_equal(read_raster("map.tif")[0], truth + 1)
    with pytest.raises(LandlearnError, match="also an input"):
        core.predict(model, tiles, "t_2.tif")


def test_a_folder_gives_its_rasters_and_names_the_rest():
    cut("in [1]/a", MAY, 0, 16)
    with gdal_errors("overviews"), gdal.Open(cut("in [1]/b", MAY, 16)) as dataset:
        dataset.BuildOverviews("NEAREST", [2])
    cut("in [1]/more/c", JUNE)
    write_raster("in [1]/thumbnail.tif", MAY, transform=None, crs=None)
    Path("in [1]/notes.txt").write_text("clouds")
    stack = Stack("in [1]")
    assert_array_equal(values(stack), MAY)
    assert all(name in log_of(stack) for name in ("more", "thumbnail.tif", "notes.txt"))
    assert ".ovr" not in log_of(stack)
    with gdal_errors("merging"):
        gdal.BuildVRT("in [1]/all.vrt", ["in [1]/a.tif", "in [1]/b.tif"]).Close()
    assert_array_equal(values(Stack("in [1]")), MAY)
    Path("in [1]/broken.tif").write_text("")
    with pytest.raises(LandlearnError, match="'broken' cannot be read"):
        Stack("in [1]")
    with pytest.raises(LandlearnError, match=r"No raster is found at '\*.jp2'"):
        Stack("*.jp2")


def test_a_categorical_name_must_fit_a_band():
    with pytest.raises(LandlearnError, match=r"`categorical`: no band is named 'soil'.*B2"):
        Stack(cut("a", MAY), categorical="B2; soil")


def test_maps_in_a_folder_are_no_features(tmp_path):
    image, training, _ = scene(tmp_path)
    cut("in/image", read_raster(image), 0, 36, 0, 40, ())
    model = core.train(core.sample_rasters("in", training, "class")).model
    core.predict(model, "in", "in/map.tif")
    for entry in "in", "in/*.tif":
        assert Stack(entry).names == list(model.features)
        assert "own outputs: map.tif" in log_of(Stack(entry))
    assert len(Stack(["in/image.tif", "in/map.tif"]).names) == len(model.features) + 1
    with pytest.raises(LandlearnError, match=r"only Landlearn's own outputs: map\.tif"):
        Stack("in/m*.tif")
