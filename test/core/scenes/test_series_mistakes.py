"""Series whose dates, band numbers or units could be taken for others."""

import numpy as np
import pytest
from scene_builders import write_landsat

from builders import read_raster, write_raster
from landlearn import core
from landlearn.core import LandlearnError
from landlearn.core.scenes.finding import find_scenes, products_among

PLANE = np.full((4, 4), 500, np.uint16)


def scenes_in(paths):
    return find_scenes(core.Scenes(paths)).scenes


def medians(folder, bands):
    planes = core.Stack(core.Scenes(folder, bands=bands, statistics="median")).read()
    return [plane.floats(np.float32)[0, 0] for plane in planes]


@pytest.mark.parametrize("day", ["2023-06-31", "2023_02_29", "31 June 2023", "31.06.2023"])
def test_a_day_that_does_not_exist_is_refused(tmp_path, day):
    write_raster(tmp_path / f"evi_{day}.tif", PLANE)
    with pytest.raises(LandlearnError, match=rf"evi_{day}.*does not exist"):
        scenes_in(tmp_path)


def test_the_day_of_an_export_does_not_date_its_files(tmp_path):
    for day in "20230410", "20230612":
        write_raster(tmp_path / "first" / f"export_20240105_evi_{day}.tif", PLANE)
        write_raster(tmp_path / "last" / f"evi_{day}_20240105.tif", PLANE)
    with pytest.raises(LandlearnError, match="5 January 2024 or as 10 April 2023"):
        scenes_in(tmp_path / "first")
    assert [scene.date.month for scene in scenes_in(tmp_path / "last")] == [4, 6]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("band,date\n2,2023-06-12\n1,2023-04-10\n", "numbered 2, 1"),
        ("made,date\n2024-01-05,2023-04-10\n2024-01-05,2023-06-12\n", "can be read as"),
    ],
)
def test_an_ambiguous_list_is_refused(tmp_path, text, cause):
    write_raster(tmp_path / "evi.tif", [PLANE] * 2)
    (tmp_path / "dates.csv").write_text(text)
    with pytest.raises(LandlearnError, match=cause):
        scenes_in(tmp_path)


def test_exports_of_two_landsat_sensors_mix_by_colour(tmp_path):
    red, nir, other = (np.full((4, 4), own, np.uint16) for own in (8000, 20000, 12000))
    names = ["SR_B3", "SR_B4", "SR_B5"]
    write_raster(tmp_path / "LE07_20230410.tif", [red, nir, other], names)
    write_raster(tmp_path / "LC08_20230612.tif", [other, red, nir], names)
    assert medians(tmp_path, "red; nir; ndvi") == pytest.approx([0.02, 0.35, 0.33 / 0.37], abs=1e-4)


def test_exports_that_were_rescaled_keep_their_values(tmp_path):
    write_raster(tmp_path / "LC08_20230612.tif", [PLANE, 14 * PLANE], ["SR_B4", "SR_B5"])
    assert medians(tmp_path, "SR_B4; SR_B5") == [500, 7000]


def test_band_numbers_that_tell_no_colour_do_not_mix(tmp_path):
    for name in "LE07_20230410", "LC08_20230612":
        write_raster(tmp_path / f"{name}.tif", [PLANE] * 3, ["B1", "B2", "B3"])
    with pytest.raises(LandlearnError, match="other wavelengths"):
        scenes_in(tmp_path)


def test_the_quality_band_of_collection_1_masks_its_date(tmp_path):
    for day, flags, value in ("20200410", 322, 500), ("20200612", 480, 7000):
        planes = [np.full((4, 4), own, np.uint16) for own in (value, flags)]
        write_raster(tmp_path / f"{day}.tif", planes, ["red", "pixel_qa"])
    assert medians(tmp_path, "red") == [500]


def test_a_name_may_say_that_there_are_no_clouds(tmp_path):
    write_raster(tmp_path / "20230410_ndvi_no_clouds.tif", PLANE)
    assert medians(tmp_path, None) == [500]


def test_a_cloud_probability_is_no_mask(tmp_path):
    percent = np.arange(100, dtype=np.uint16).reshape(10, 10)
    write_raster(tmp_path / "20230410.tif", [percent + 500, percent], ["red", "cloud"])
    with pytest.raises(LandlearnError, match=r"cloud of '20230410' runs from 0 to 99"):
        scenes_in(tmp_path)


def test_all_the_files_of_a_folder_are_read_as_the_folder_is(tmp_path):
    write_landsat(tmp_path)
    core.composite(core.Scenes(tmp_path), tmp_path / "median_2021-05.tif")
    for name in "report.html", "m.landlearn", "fields.gpkg":
        (tmp_path / name).write_text("other")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [str(scene.date) for scene in scenes_in(files)] == ["2021-05-03"]


@pytest.mark.parametrize("kind", ["product", "file", "stack"])
def test_no_output_replaces_a_scene_of_another_date(tmp_path, kind):
    for day in "2021-07-03", "2021-05-03":
        if kind == "product":
            path = next(write_landsat(tmp_path, day).glob("*B4.TIF"))
        else:
            path = write_raster(tmp_path / f"{day}.tif", [PLANE] * (1 + (kind == "stack")))
    before = read_raster(path)
    with pytest.raises(LandlearnError, match="is also an input"):
        core.composite(core.Scenes(tmp_path, start="2021-06"), path)
    assert (read_raster(path) == before).all()


def test_a_raster_that_comes_along_with_products_is_named(tmp_path):
    write_landsat(tmp_path)
    write_raster(tmp_path / "labels.tif", PLANE)
    found, others = products_among([tmp_path])
    assert len(others) == 1 and "features too: 'labels.tif'" in found.warnings[0]
