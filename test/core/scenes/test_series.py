"""Plain series: dates however they are spelt, band names, and cloud masks."""

from datetime import date, timedelta

import numpy as np
import pytest

from builders import DATA, NORTH, WEST, needs_data, write_raster
from landlearn.core import LandlearnError, Raster
from landlearn.core.scenes.dates import parse_date, read_dates
from landlearn.core.scenes.series import dated_scenes, with_cloud_masks

DAY = date(2023, 8, 15)
PLANE = np.full((4, 4), 500, np.uint16)


def write(folder, stems, values=PLANE, **options):
    return [Raster(write_raster(folder / f"{name}.tif", values, **options)) for name in stems]


def summary(scenes):
    return [(str(scene.date), [*scene.bands]) for scene in scenes]


@pytest.mark.parametrize(
    "name",
    [
        *("ndvi_20230815", "ndvi_2023-08-15", "2023_08_15_ndvi", "ndvi.2023.8.15"),
        *("ndvi_20230815T095031", "ndvi 2023-08-15 09:50:31", "ndvi_20230815095031"),
        *("ndvi_15.08.2023", "ndvi_08-15-2023", "ndvi_15082023", "ndvi_15Aug2023"),
        *("ndvi 15th August 2023", "ndvi Aug 15, 2023", "ndvi_2023-AUG-15", "ndvi_15-Aug-23"),
        *("ndvi.A2023227", "ndvi_doy2023227000000", "ndvi_2023_227", "X2023.08.15_ndvi"),
        *("ndvi_LC81900282023227", "ndvi_2023-08", "ndvi_August_2023", "ndvi_20230815_20230831"),
    ],
)
def test_a_date_is_read_however_it_is_spelt(name):
    (found,) = read_dates([name], [""])
    assert (found.date, found.rest.strip(" _.")) == (DAY, "ndvi")


def test_every_day_survives_each_spelling():
    days = [date(2023, 12, 20) + timedelta(int(n)) for n in range(0, 400, 3)]
    for spelling in "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y", "A%Y%j", "%d %b %Y", "%d%m%Y":
        found = read_dates([day.strftime(spelling) for day in days], [""] * len(days))
        assert [own.date for own in found] == days


def test_a_date_that_can_be_read_two_ways_is_refused(tmp_path):
    rasters = write(tmp_path, ["red_03-04-2023", "red_05-06-2023"])
    with pytest.raises(LandlearnError, match=r"red_03-04-2023.*4 March 2023 or as 3 April 2023"):
        dated_scenes(rasters)
    settled = dated_scenes(rasters + write(tmp_path, ["red_25-06-2023"]))
    assert [str(scene.date) for scene in settled] == ["2023-04-03", "2023-06-05", "2023-06-25"]


def test_typed_dates():
    assert parse_date("15.8.2023", "start") == parse_date("2023-08-15T00:00:00", "end") == DAY
    assert parse_date("2024-02", "end") == date(2024, 2, 29)
    assert (parse_date("2024", "start").month, parse_date("2024", "end").day) == (1, 31)
    for text in "soon", "2023-02-30", "2023-13-01":
        with pytest.raises(LandlearnError, match="`start`"):
            parse_date(text, "start")


@pytest.mark.parametrize(
    "layout",
    ["{band}_{day}", "{day}/{band}", "{band}/{day}", "S2{satellite}_T33TWL_{day}_{band}"],
)
def test_bands_are_named_by_what_is_left(tmp_path, layout):
    names = [
        layout.format(band=band, day=day, satellite=satellite)
        for day, satellite in (("2023-08-10", "A"), ("2023-08-15", "B"))
        for band in ("red", "nir")
    ]
    expected = [("2023-08-10", ["red", "nir"]), ("2023-08-15", ["red", "nir"])]
    assert summary(dated_scenes(write(tmp_path, names))) == expected


def test_neighbouring_files_of_a_date_are_tiles(tmp_path):
    east = (WEST + 40, 10, 0, NORTH, 0, -10)
    rasters = write(tmp_path, ["lst_west_20230815"])
    rasters += write(tmp_path, ["lst_east_20230815"], transform=east)
    assert summary(dated_scenes(rasters)) == [("2023-08-15", ["lst"])] * 2


def test_unnamed_bands_of_one_date_go_by_number(tmp_path):
    scenes = dated_scenes(write(tmp_path, ["a_20230810", "a_20230815"], [PLANE] * 2))
    assert [[*scene.bands] for scene in scenes] == [["band_1", "band_2"]] * 2


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("timeline", "2023-08-10\n2023-08-15\n"),
        ("Dates.CSV", "\ufeffband;date\r\n1;10.08.2023\r\n\r\n2;15.08.2023\r\n"),
        ("evi.txt", "20230810, 20230815"),
        ("dates.csv", "Exported on 2024-01-05\n\ndate\n2023-08-10\n2023-08-15\n"),
    ],
)
def test_a_list_beside_the_raster_dates_its_bands(tmp_path, file, text):
    rasters = write(tmp_path, ["evi"], [PLANE] * 2)
    (tmp_path / file).write_text(text, encoding="utf-8")
    assert summary(dated_scenes(rasters)) == [("2023-08-10", ["evi"]), ("2023-08-15", ["evi"])]


def test_a_list_can_date_files_by_name(tmp_path):
    rasters = write(tmp_path, ["first", "second"], [PLANE] * 2, names=["red", "nir"])
    (tmp_path / "dates.csv").write_text("second.tif,2023-08-15\nfirst.tif,2023-08-10\n")
    assert [(s.name, s.date.day) for s in dated_scenes(rasters)] == [("first", 10), ("second", 15)]


def test_a_list_of_another_length_and_no_dates_are_refused(tmp_path):
    rasters = write(tmp_path, ["evi"], [PLANE] * 3)
    with pytest.raises(LandlearnError, match="No date is found for 'evi'"):
        dated_scenes(rasters)
    (tmp_path / "dates.txt").write_text("2023-08-10\n2023-08-15\n")
    with pytest.raises(LandlearnError, match="lists 2 dates, but 'evi' has 3 bands"):
        dated_scenes(rasters)


def test_dates_in_other_units_are_refused(tmp_path):
    rasters = write(tmp_path, ["red_20230810"]) + write(tmp_path, ["red_20230815"], PLANE / 1e4)
    with pytest.raises(LandlearnError, match=r"0\.05 in 'red_20230815', but 500"):
        dated_scenes(rasters)


def test_zeros_under_an_exported_mask_are_fill(tmp_path):
    values = np.random.default_rng(0).integers(1, 3000, (30, 30)).astype(np.uint16)
    (whole,) = dated_scenes(write(tmp_path, ["red_20230810"], values))
    values[5:20, 5:20] = 0
    (masked,) = dated_scenes(write(tmp_path, ["red_20230815"], values))
    (rain,) = dated_scenes(write(tmp_path, ["rain_20230815"], values))
    fills = [0 in next(iter(scene.bands.values())).fill for scene in (whole, masked, rain)]
    assert fills == [False, True, False]


def test_each_scene_gets_the_mask_of_its_date(tmp_path):
    scenes = dated_scenes(write(tmp_path, ["red_20230810", "red_20230815"]))
    masks = write(tmp_path, ["mask_15.08.2023", "mask_10.08.2023"], np.eye(4, dtype=np.uint8))
    assert [s.quality[0].raster for s in with_cloud_masks(scenes, masks)] == masks[::-1]
    with pytest.raises(LandlearnError, match="no mask for 2023-08-10"):
        with_cloud_masks(scenes, masks[:1])
    with pytest.raises(LandlearnError, match="holds values such as 500"):
        with_cloud_masks(scenes, write(tmp_path, ["probability_20230810"]))


@needs_data
def test_the_real_series():
    folder = DATA / "slovenia_s2_timeseries"
    scenes = dated_scenes([Raster(folder / "ndvi_68dates.tif")])
    scenes = with_cloud_masks(scenes, [Raster(folder / "cloud_mask_68dates.tif")])
    assert [(s.bands["NDVI"].number, s.quality[0].number) for s in scenes] == [
        (number, number) for number in range(1, 69)
    ]
    scenes = dated_scenes([*map(Raster, sorted((DATA / "mato_grosso_modis").glob("*.tif")))])
    assert (len(scenes), str(scenes[-1].date), scenes[0].optional) == (137, "2013-08-29", {"doy"})
    assert [*scenes[0].bands] == ["blue", "doy", "evi", "mir", "ndvi", "nir", "red"]
