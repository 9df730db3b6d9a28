"""Each product gives named reflectance, with its quality bands."""

import json
import shutil

import numpy as np
import pytest
from scene_builders import (
    CLEAR,
    CLOUD,
    VEGETATION,
    pack,
    write_band,
    write_cloud_polygons,
    write_earth_search,
    write_hls,
    write_item,
    write_landsat,
    write_safe,
)

from builders import DATA, NORTH, WEST, needs_data, read_raster, write_raster
from landlearn.core import LandlearnError, Stack
from landlearn.core.rasters.source import Source
from landlearn.core.scenes.finding import find_scenes
from landlearn.core.scenes.request import Scenes
from landlearn.core.scenes.scene import Level

TEN = ["blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir", "nir08", "swir1", "swir2"]
WITH_OFFSET = {band: value + 1000 for band, value in VEGETATION.items()}
DESERT = dict.fromkeys(VEGETATION, 3000)


def only(paths, **settings):
    (scene,) = find_scenes(Scenes(paths, **settings)).scenes
    return scene


def stored(band):
    source = Source(band.raster)
    return source.read_stored(source.grid.window, [band.number])[0].values


def value(scene, name):
    asset = scene.bands[name]
    return pytest.approx(float(stored(asset)[0, 0]) * asset.scale + asset.offset, abs=1e-5)


def cloud(scene):
    return np.any([own.cloud.where(stored(own)) for own in scene.quality], axis=0)


@pytest.mark.parametrize("baseline", ["02.12", "05.00"])
@pytest.mark.parametrize("ending", [".jp2", ".tif"])
def test_a_safe_folder_goes_by_its_baseline_not_its_date(tmp_path, baseline, ending):
    scene = only(write_safe(tmp_path, "2019-02-12", baseline=baseline, ending=ending))
    assert (str(scene.date), scene.product) == ("2019-02-12", "Sentinel-2 L2A")
    assert [name for name in scene.bands if name not in scene.optional] == TEN
    assert (value(scene, "red"), value(scene, "swir1")) == (0.035, 0.16)
    assert scene.bands["red"].raster.source.endswith(f"_B04_10m{ending}")
    assert scene.bands["red"].fill == (0, 65535) and "B04" in scene.bands["red"].aliases
    assert scene.quality[0].raster.source.endswith(f"_SCL_20m{ending}")


@pytest.mark.parametrize("form", ["zip", "xml", "renamed", "loose", "band"])
def test_a_safe_product_in_any_form(tmp_path, form):
    path = safe = write_safe(tmp_path / "made")
    if form == "zip":
        path = pack(safe, tmp_path / "a b" / "download.zip")
    elif form == "xml":
        path = safe / "MTD_MSIL2A.xml"
    elif form == "renamed":
        path = safe.rename(tmp_path / "june")
    elif form == "loose":
        (path := tmp_path / "loose").mkdir()
        for file in safe.rglob("T33*"):
            shutil.copy(file, path)
    else:
        (path,) = safe.rglob("*_B04_10m.*")
    scene = only(path)
    assert value(scene, "red") == 0.035 and len(scene.quality) == 1
    assert len(scene.bands) == (1 if form == "band" else 12)
    assert form != "zip" or scene.files == [path.as_posix()]


def test_each_band_has_the_offset_of_its_id(tmp_path):
    xml = write_safe(tmp_path) / "MTD_MSIL2A.xml"
    xml.write_text(xml.read_text().replace('"8">-1000', '"8">-800'))
    assert (value(only(xml), "nir08"), value(only(xml), "nir")) == (0.35, 0.32)


@needs_data
@pytest.mark.parametrize(
    ("baseline", "offset"), [("N0301", 0), ("N0212", 0), ("N0400", -0.1), ("N0509", -0.1)]
)
def test_real_safe_metadata(tmp_path, baseline, offset):
    (real,) = (DATA / "sentinel2_safe_metadata").glob(f"*{baseline}*/MTD_MSI*.xml")
    xml = shutil.copy(real, tmp_path)
    for line in real.read_text(encoding="utf-8").split("<IMAGE_FILE>")[1:]:
        write_band(
            tmp_path / f"{line.partition('<')[0]}.tif", 4 if "SCL" in line[:99] else 1500, 10
        )
    scene = only(xml)
    assert scene.name == real.parent.stem and value(scene, "swir2") == 0.15 + offset


def test_level_1c_has_its_raster_mask(tmp_path):
    classes = np.kron([[9, 10], [11, 4]], np.ones((6, 6), int))
    found = find_scenes(Scenes(write_safe(tmp_path, scl=classes, level="L1C")))
    (scene,) = found.scenes
    assert scene.level is Level.TOP_OF_ATMOSPHERE and value(scene, "red") == 0.035
    assert cloud(scene).tolist() == [[True, True], [False, False]]
    assert "misses cloud shadow" in found.warnings[0]


def test_old_level_1c_has_its_polygons(tmp_path):
    safe = write_safe(tmp_path, "2018-06-25", level="L1C", baseline="02.06", size=24)
    assert "No cloud mask" in find_scenes(Scenes(safe)).warnings[0]
    write_cloud_polygons(safe)
    assert not cloud(only(safe)).any()
    write_cloud_polygons(safe, (0, 0, 2, 2), (1, 1, 4, 2))
    assert cloud(only(safe)).tolist() == [[1, 1, 0, 0], [1, 1, 1, 1], [0] * 4, [0] * 4]


def test_the_safe_layout_before_december_2016(tmp_path):
    times = "20160102T030405_R079_V20160101T095031_20160101T095031"
    safe = tmp_path / f"S2A_OPER_PRD_MSIL1C_PDMC_{times}.SAFE"
    for tile in ("33TWL", "33TWM"):
        name = f"S2A_OPER_MSI_L1C_TL_SGS__20160102T010203_A002750_T{tile}"
        write_band(safe / f"GRANULE/{name}_N02.01/IMG_DATA/{name}_B04.jp2", 1500, 10)
    first, second = find_scenes(Scenes(tmp_path)).scenes
    assert (str(first.date), first.overpass) == ("2016-01-01", second.overpass)
    assert value(first, "red") == 0.15


@pytest.mark.parametrize(
    ("flag", "bands", "is_warned"),
    [
        (True, VEGETATION, False),
        (False, WITH_OFFSET, False),
        (False, VEGETATION, True),
        (None, VEGETATION, False),
        (None, WITH_OFFSET, False),
    ],
)
def test_earth_search_offset(tmp_path, flag, bands, is_warned):
    found = find_scenes(Scenes(write_earth_search(tmp_path, bands=bands, flag=flag)))
    assert value(found.scenes[0], "red") == 0.035 and bool(found.warnings) == is_warned


def test_a_flag_that_the_pixels_contradict_is_reported(tmp_path):
    found = find_scenes(Scenes(write_earth_search(tmp_path, bands=WITH_OFFSET)))
    assert "pixels suggest otherwise" in found.warnings[0]


def test_an_offset_that_nothing_tells_is_refused(tmp_path):
    with pytest.raises(LandlearnError, match=r"unclear .*B02.tif.*STAC item beside it"):
        only(write_earth_search(tmp_path / "bare", bands=DESERT, scl=5, flag=None))
    assert value(only(write_earth_search(tmp_path / "item", bands=DESERT, scl=5)), "red") == 0.3
    assert cloud(only(write_earth_search(tmp_path / "all", bands=DESERT, scl=9, flag=None))).all()


@pytest.mark.parametrize("bands", [VEGETATION, WITH_OFFSET])
@pytest.mark.parametrize(
    "name", ["T33TWL_20190212T095031_{}_10m.tif", "2019-02-12/{}.tif", "farm_12Feb2019_{}.tif"]
)
def test_loose_files_of_an_old_date_go_by_their_pixels(tmp_path, bands, name):
    for band, number in {"B04": bands["B04"], "B08": bands["B08"], "SCL": 4}.items():
        write_band(tmp_path / name.format(band), number, 10)
    scene = only(tmp_path)
    assert (str(scene.date), value(scene, "nir")) == ("2019-02-12", 0.32)


@needs_data
def test_real_items_have_no_offset_whatever_their_flag(tmp_path):
    found = find_scenes(Scenes(DATA / "sentinel2_l2a_stac"))
    assert len(found.scenes) == 10 and len({own.overpass for own in found.scenes}) == 5
    assert not found.warnings
    shutil.copytree(DATA / "sentinel2_l2a_stac", tmp_path, dirs_exist_ok=True)
    for index, item in enumerate(sorted(tmp_path.glob("*/*.json"))):
        text = item.read_text().replace('applied": true', 'applied": false')
        item.unlink()
        if index % 2:
            item.write_text(text)
    scenes = found.scenes + find_scenes(Scenes(tmp_path)).scenes
    assert {asset.offset for scene in scenes for asset in scene.bands.values()} == {0}
    assert len({(own.date, own.overpass) for own in scenes[10:]}) == 5


@needs_data
def test_real_pixels_show_an_offset_that_is_in(tmp_path):
    for real in (DATA / "sentinel2_l2a_stac").glob("*/[BS][0C][24L].tif"):
        values = read_raster(real)
        shifted = values if real.stem == "SCL" else np.where(values > 10, values + 1000, 0)
        write_raster(tmp_path / real.parent.name / real.name, shifted)
    assert [s.bands["red"].offset for s in find_scenes(Scenes(tmp_path)).scenes] == [-0.1] * 10


@pytest.mark.parametrize(("dtype", "number"), [("f4", 0.2), ("u2", 13107), ("u1", 51)])
def test_copernicus_browser_exports(tmp_path, dtype, number):
    name = "2024-10-03-00_00_2024-10-03-23_59_Sentinel-2_L2A"
    write_band(tmp_path / f"{name}_B04_(Raw).tiff", number, 10, dtype)
    write_band(tmp_path / f"{name}_True_color.tiff", 7, 10, dtype)
    found = find_scenes(Scenes(tmp_path))
    assert value(found.scenes[0], "red") == 0.2 and "No cloud mask" in found.warnings[0]


@pytest.mark.parametrize("form", ["", ".tar", ".tar.gz", "MTL"])
@pytest.mark.parametrize(("sensor", "red"), [("LC09", 4), ("LT05", 3)])
def test_landsat_level_2(tmp_path, form, sensor, red):
    path = write_landsat(tmp_path / "made", qa=[[CLEAR, CLOUD, CLEAR | 16]], sensor=sensor)
    if form:
        path = next(path.glob("*MTL.txt")) if form == "MTL" else pack(path, tmp_path / f"a{form}")
    before = set(tmp_path.rglob("*"))
    scene = only(path)
    assert value(scene, "red") == (8000 + 1000 * red) * 0.0000275 - 0.2
    assert value(scene, "thermal") == 44000 * 0.00341802 + 149 and scene.optional == {"thermal"}
    pixel, radsat = scene.quality
    assert pixel.cloud.where(stored(pixel)).tolist() == [[False, True, True]]
    assert radsat.saturated["red"].bits == 1 << red - 1
    assert {own.name for own in set(tmp_path.rglob("*")) - before} <= {"a.tar.gz.properties"}


def test_bands_that_were_converted_are_not_scaled_again(tmp_path):
    folder = write_landsat(tmp_path)
    write_band(next(folder.glob("*SR_B4.TIF")), 0.25, 30, np.float32)
    write_band(next(folder.glob("*SR_B5.TIF")), 20000, 30, np.float32)
    assert (value(only(folder), "red"), value(only(folder), "nir")) == (0.25, 0.35)


@needs_data
@pytest.mark.parametrize("kept", ["txt", "xml", "json", "none"])
def test_each_form_of_a_real_mtl(tmp_path, kept):
    for file in (DATA / "landsat_c2_l2").glob("LT05*/*"):
        if file.suffix in (".TIF", f".{kept}"):
            shutil.copy(file, tmp_path)
    asset = only(tmp_path).bands["swir2"]
    assert (asset.scale, asset.offset, asset.aliases[0]) == (0.0000275, -0.2, "SR_B7")


@needs_data
def test_real_level_1_is_corrected_for_the_sun():
    (tar,) = (DATA / "landsat_c2_l2").glob("*.tar")
    scene = only(tar)
    assert scene.level is Level.TOP_OF_ATMOSPHERE and scene.optional == {"pan", "cirrus"}
    assert scene.bands["red"].scale == pytest.approx(0.00002 / np.sin(np.radians(54.14346217)))


@needs_data
def test_real_stacks_have_their_fmask():
    clear, cloudy = find_scenes(Scenes(DATA / "chiapas_landsat7" / "native")).scenes
    assert (str(clear.date), str(cloudy.date)) == ("1999-11-18", "2002-04-16")
    assert cloudy.bands["swir2"].number == 6 and 0.2 < cloud(cloudy).mean() < 0.4


def test_near_infrared_has_one_name_on_all_sensors(tmp_path):
    write_hls(tmp_path, "2024-05-07", fmask=8)
    write_hls(tmp_path, "2024-05-08", fmask=32, kind="L30")
    write_landsat(tmp_path, "2024-05-09")
    write_safe(tmp_path, "2024-05-10")
    scenes = find_scenes(Scenes(tmp_path)).scenes
    assert [own.bands["nir"].aliases[0] for own in scenes] == ["B8A", "B05", "SR_B5", "B08"]
    assert [value(own, "swir1") for own in scenes] == [0.16, 0.06, 0.185, 0.16]
    assert cloud(scenes[0]).all() and not cloud(scenes[1]).any()


def test_force(tmp_path):
    for tile, west in ("X0001_Y0001", WEST), ("X0002_Y0001", WEST + 120):
        stem, corner = tmp_path / tile / "20160823_LEVEL2_SEN2A", (west, NORTH)
        write_band(f"{stem}_BOA.tif", np.arange(10)[:, None, None] + [[1]], 10, "i2", corner=corner)
        write_band(f"{stem}_QAI.tif", [[4]], 10, "i2", corner=corner)
    first, second = find_scenes(Scenes(tmp_path)).scenes
    assert list(first.bands) == TEN and value(first, "nir") == 0.0007
    assert first.overpass == second.overpass and cloud(first).all()


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_alphaearth_is_dated_by_its_year(tmp_path, dtype):
    names = [f"A{axis:02}" for axis in range(64)]
    for year in (2022, 2023):
        path = tmp_path / f"{year}/33N/x8qqwcsisbgygl2ry-0000008192-0000000000.tiff"
        write_raster(path, np.ones((64, 2, 2), dtype), names)
    scene = only(tmp_path, start="2023-06-01")
    assert (scene.date.year, scene.level, list(scene.bands)) == (2023, Level.EMBEDDING, names)
    asset = scene.bands["A63"]
    assert (asset.scale, asset.is_squared) == (
        (1 / 127.5, True) if dtype is np.int8 else (1, False)
    )


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_an_item_describes_its_own_bands(tmp_path, version):
    write_raster(tmp_path / "image.tif", np.arange(1, 4, dtype="u2")[:, None, None] * [[1000]])
    write_band(tmp_path / "masks" / "m.tif", [[0, 2]], 10)
    names = ["red", "nir08", "swir16"]
    if version == "1.0":
        scaling = [{"scale": 0.0001, "offset": -0.05, "nodata": 7}] * 3
        image = {"eo:bands": [{"name": "B4", "common_name": n} for n in names]}
        image["raster:bands"] = scaling
    else:
        image = {"raster:scale": 0.0001, "raster:offset": -0.05, "nodata": 7}
        image["bands"] = [{"eo:common_name": name} for name in names]
    classes = [{"value": 0, "name": "cloud_free"}, {"value": 2, "name": "cloud_shadow"}]
    assets = {
        "data": {"href": "./image.tif", **image},
        "mask": {"href": "masks/m.tif", "classification:classes": classes},
        "thumbnail": {"href": "https://example.invalid/t.tif", "roles": ["thumbnail"]},
    }
    write_item(tmp_path / "item.json", "2022-03-04", assets, **{"processing:level": "L2A"})
    scene = only(tmp_path)
    assert list(scene.bands) == ["red", "nir", "swir1"] and scene.level is Level.SURFACE
    assert value(scene, "nir") == 0.15 and scene.bands["nir"].fill == (7,)
    assert cloud(scene).tolist() == [[False, True]]


def test_an_item_of_landsat_stands_for_its_product(tmp_path):
    folder = write_landsat(tmp_path)
    assets = {f.stem: {"href": f"https://example.invalid/{f.name}"} for f in folder.glob("*.TIF")}
    item = write_item(folder / f"{folder.name}_SR_stac.json", "2021-05-03", assets)
    write_item(folder / "other.json", "2021-05-03", {"x": {"href": "s3://example.invalid/x.tif"}})
    assert only(item).bands == only(folder).bands and len(only(item).quality) == 2


def test_remote_assets_that_lie_beside_their_item_are_used(tmp_path):
    (path,) = write_earth_search(tmp_path).glob("*.json")
    item = json.loads(path.read_text())
    for asset in item["assets"].values():
        asset["href"] = f"https://example.invalid/tiles/{asset['href']}?token=secret"
    path.write_text(json.dumps(item))
    assert value(only(path), "red") == 0.035
    for file in path.parent.glob("*.tif"):
        file.unlink()
    with pytest.raises(LandlearnError, match=rf"{path.name}' are remote.* Download") as error:
        only(tmp_path)
    assert "secret" not in str(error.value)


def test_products_reach_a_stack_as_masked_reflectance(tmp_path):
    classes = np.kron([[9, 4], [4, 4]], np.ones((6, 6), int))
    zipped = pack(write_safe(tmp_path / "made", scl=classes), tmp_path / "a.zip")
    old = write_safe(tmp_path / "old", "2018-06-25", level="L1C", baseline="02.06")
    write_cloud_polygons(old, (0, 0, 1, 1))
    for entry in zipped, old, Scenes(zipped, statistics="max"), Scenes(old, statistics="max"):
        stack = Stack([entry])
        red = stack.read()[2]
        assert stack.names[2] in ("red", "red_max")
        assert np.array_equal(red.missing, classes == 9)
        assert red.values[red.valid] == pytest.approx(0.035)


def test_embeddings_reach_a_stack_dequantised(tmp_path):
    numbers = np.broadcast_to(np.int8([[-128, -51, 127]]), (64, 1, 3)).copy()
    path = write_raster(tmp_path / "a.tif", numbers, [f"A{axis:02}" for axis in range(64)])
    expected = [[np.nan, -((51 / 127.5) ** 2), (127 / 127.5) ** 2]]
    np.testing.assert_allclose(Stack(path).read()[0].floats(), expected, rtol=1e-6)
