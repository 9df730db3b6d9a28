"""Searching folders for scenes, and refusing what cannot be used."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from scene_builders import (
    pack,
    write_band,
    write_earth_search,
    write_hls,
    write_landsat,
    write_safe,
)

from builders import NORTH, WEST, write_raster
from landlearn.core import LandlearnError, Raster
from landlearn.core.rasters.legend import METADATA_KEY
from landlearn.core.runtime.spatial import gdal_errors
from landlearn.core.scenes.finding import find_scenes, is_product, products_among
from landlearn.core.scenes.request import Scenes

needs_links = pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")


def find(paths, **settings):
    return find_scenes(Scenes(paths, **settings))


def days(paths, **settings):
    return [str(scene.date) for scene in find(paths, **settings).scenes]


def observations(paths):
    return len({(scene.date, scene.overpass) for scene in find(paths).scenes})


def cut(path, share=0.6):
    os.truncate(path, int(os.path.getsize(path) * share))


def test_folders_patterns_and_lists_give_the_same(tmp_path):
    first = write_landsat(tmp_path / "2021" / "may [a]", "2021-05-03")
    second = write_earth_search(tmp_path / "2023", "2023-08-15")
    (tmp_path / "notes.txt").write_text("fields")
    write_raster(tmp_path / "dem.tif", np.ones((2, 2)))
    write_raster(second / "ndvi.tif", np.ones((2, 2)))
    for paths in (tmp_path, [second, first], f"{first}; {second}", tmp_path / "**" / "*_L2*"):
        assert days(paths) == ["2021-05-03", "2023-08-15"]
    assert days([tmp_path, first, tmp_path / "2023/*/B04.tif"]) == ["2021-05-03", "2023-08-15"]
    log = " ".join(find(tmp_path).notes + find(tmp_path).warnings)
    assert all(name in log for name in ("notes.txt", "dem.tif", "ndvi.tif"))


@needs_links
def test_links_neither_loop_nor_lead_out(tmp_path):
    write_landsat(top := tmp_path / "top")
    outside = write_landsat(tmp_path / "outside", "2022-01-01")
    for name, target in ("a", top), ("b", top), ("more", outside):
        (top / name).symlink_to(target)
    assert days(top) == days(top / "**" / "*.TIF") == ["2021-05-03"]
    assert "'more'" in find(top).warnings[0] and days(top / "more") == ["2022-01-01"]


@needs_links
def test_a_band_that_links_out_of_its_product_is_refused(tmp_path):
    (band,) = write_landsat(tmp_path).glob("*SR_B4.TIF")
    band.symlink_to(band.rename(tmp_path / "elsewhere.dat"))
    with pytest.raises(LandlearnError, match=r"SR_B4.TIF' is a link"):
        find(band.parent)


def test_copies_and_earlier_versions_count_once(tmp_path):
    write_safe(tmp_path, baseline="02.14", made="20200101T000000")
    pack(safe := write_safe(tmp_path, baseline="05.00"), tmp_path / "copy.zip")
    write_landsat(tmp_path, made="20210510")
    landsat = write_landsat(tmp_path, made="20230101")
    scenes = find(tmp_path).scenes
    assert [scene.name for scene in scenes] == [landsat.name, safe.stem]
    assert not scenes[1].bands["red"].raster.source.startswith("/vsi")


def test_both_halves_of_a_split_tile_are_kept(tmp_path):
    names = [write_safe(tmp_path, made=f"20230625T{hour}0000").stem for hour in (15, 12)]
    assert [scene.name for scene in find(tmp_path).scenes] == names and observations(tmp_path) == 1


def test_tiles_of_one_pass_are_one_observation(tmp_path):
    write_safe(tmp_path, tile="33TWL", ending=".tif")
    write_safe(tmp_path, tile="34TCR", ending=".tif", crs="EPSG:32634")
    write_earth_search(tmp_path, "2023-06-25", tile="33TWM", flag=None)
    assert observations(tmp_path) == 1
    write_safe(tmp_path, satellite="C", time="100041", ending=".tif")
    assert observations(tmp_path) == 2


def test_a_pass_across_midnight_is_one_observation(tmp_path):
    write_landsat(tmp_path / "a", "2021-05-03", scene="098083")
    write_landsat(tmp_path / "a", "2021-05-04", scene="098084")
    write_landsat(tmp_path / "a", "2021-05-04", scene="099084", sensor="LE07")
    assert days(tmp_path / "a") == ["2021-05-03", "2021-05-03", "2021-05-04"]
    write_hls(tmp_path / "b", "2024-05-07", kind="L30", time="235950")
    write_hls(tmp_path / "b", "2024-05-08", kind="L30", time="000014", tile="33TWK")
    assert observations(tmp_path / "a") == 2 and observations(tmp_path / "b") == 1


def test_levels_do_not_mix(tmp_path):
    surface = write_safe(tmp_path / "a")
    top = write_safe(tmp_path / "a", level="L1C")
    with pytest.raises(LandlearnError, match="cannot be mixed") as error:
        find(tmp_path)
    assert surface.stem in str(error.value) and top.stem in str(error.value)
    plain = write_raster(tmp_path / "red_2023-01-01.tif", np.ones((2, 2)))
    with pytest.raises(LandlearnError, match=r"red_2023-01-01.*values as stored"):
        find([surface, plain])


@pytest.mark.parametrize(
    "damage",
    [
        ".zip",
        ".tar",
        ".tar.gz",
        ".zip.part",
        ".zip.crdownload",
        "tif",
        "jp2",
        "empty",
        "xml",
        "dir",
    ],
)
def test_an_unfinished_download_is_named_unless_its_date_is_not_wanted(tmp_path, damage):
    write_landsat(top := tmp_path / "top", "2021-05-03")
    ending = ".jp2" if damage == "jp2" else ".tif"
    noise = {"B04": np.random.default_rng(0).integers(1100, 5000, (60, 60))}
    folder = tmp_path if damage.startswith(".") else top
    safe = write_safe(folder, "2023-06-25", noise, ending=ending, size=60)
    if damage.startswith("."):
        cut(broken := pack(safe, top / f"{safe.stem}{damage}"))
    elif damage == "dir":
        shutil.rmtree((broken := safe) / "GRANULE")
    else:
        (broken,) = safe.rglob("MTD*.xml" if damage == "xml" else "*B04_10m*")
        cut(broken, 0 if damage == "empty" else 0.8)
    with pytest.raises(LandlearnError, match=rf"{broken.name}'.*(again|finish)"):
        find(top)
    assert days(top, end="2022") == ["2021-05-03"]


def test_a_tar_that_is_cut_between_its_files_is_refused(tmp_path):
    tar = pack(write_landsat(tmp_path / "made"), tmp_path / "scene.tar")
    assert days(tar) == ["2021-05-03"]
    os.truncate(tar, tar.read_bytes().rindex(b"ustar") - 257)
    with pytest.raises(LandlearnError, match=r"scene.tar' is incomplete"):
        find(tar)


def test_a_broken_raster_outside_the_dates_does_no_harm(tmp_path):
    write_raster(tmp_path / "ndvi_2021-05-03.tif", np.ones((2, 2)))
    (tmp_path / "ndvi_2022-05-03.tif").touch()
    assert days(tmp_path, end="2021-05-03") == ["2021-05-03"]
    with pytest.raises(LandlearnError, match=r"2022-05-03.tif' is empty"):
        find(tmp_path)


@pytest.mark.parametrize(
    ("write", "file"),
    [(write_landsat, "_SR_B4.TIF"), (write_safe, "_B04_*"), (write_earth_search, "B04.tif")],
)
def test_a_missing_band_is_named_unless_it_is_not_needed(tmp_path, write, file):
    for path in list(write(tmp_path).rglob(f"*{file}")):
        path.unlink()
    for bands in (None, "ndvi"):
        with pytest.raises(LandlearnError, match=rf"lacks red: .*{file.rstrip('*')}.* Download"):
            find(tmp_path, bands=bands)
    assert len(days(tmp_path, bands="green; nir")) == 1


def test_a_band_is_not_replaced_by_its_coarser_copy(tmp_path):
    next(write_safe(tmp_path).rglob("*B04_10m.*")).unlink()
    with pytest.raises(LandlearnError, match="B04_10m"):
        find(tmp_path)


def test_bands_that_no_scene_has_were_left_out_on_purpose(tmp_path):
    for day in ("2021-05-03", "2021-05-19"):
        next(write_landsat(tmp_path, day).glob("*SR_B7.TIF")).unlink()
    assert "swir2" in find(tmp_path).warnings[0]
    write_hls(tmp_path, "2024-05-07")
    os.remove(write_hls(tmp_path, "2024-05-12")[3])
    with pytest.raises(LandlearnError, match=r"2024133T173909.v2.0.B04.tif"):
        find(tmp_path)


@pytest.mark.parametrize(
    ("write", "file"),
    [(write_landsat, "QA_PIXEL"), (write_safe, "SCL"), (write_earth_search, "SCL")],
)
def test_a_missing_quality_file_is_refused_unless_masks_are_given(tmp_path, write, file):
    for path in list(write(tmp_path, "2023-06-25").rglob(f"*{file}*")):
        path.unlink()
    with pytest.raises(LandlearnError, match=rf"quality file \S*{file}.*`cloud_masks`"):
        find(tmp_path)
    mask = write_band(tmp_path / "clouds_2023-06-25.tif", 0, 10, np.uint8)
    (scene,) = find(tmp_path, cloud_masks=tmp_path / "clouds_*").scenes
    assert Path(scene.quality[-1].raster.source) == Path(mask)


def test_no_scene_between_the_dates_says_which_there_are(tmp_path):
    write_landsat(tmp_path, "2021-05-03")
    write_earth_search(tmp_path, "2023-08-15")
    assert days(tmp_path, start="2021-05-03", end="2021-05-03") == ["2021-05-03"]
    with pytest.raises(LandlearnError, match=r"2021-05-03, 2023-08-15. Change `start`"):
        find(tmp_path, start="2022", end="2022")
    with pytest.raises(LandlearnError, match="is after `end`"):
        find(tmp_path, start="2023", end="2022")


def test_a_folder_of_other_things_is_refused(tmp_path):
    (tmp_path / "letter.pdf").write_text("Dear")
    (tmp_path / "settings.json").write_text("[1]")
    with pytest.raises(LandlearnError, match=r"No scene is found .*letter.pdf.* Give Sentinel-2"):
        find(tmp_path)
    for path, cause in ("absent", "does not exist"), ("*.zip", "No file fits"):
        with pytest.raises(LandlearnError, match=cause):
            find(tmp_path / path)
    with pytest.raises(LandlearnError, match="is remote"):
        find("https://example.invalid/ndvi_2020-01-01.tif")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\n", '\n<!DOCTYPE a [<!ENTITY q "10000">]>', "XML entities"),
        ("<IMAGE_FILE>", "<IMAGE_FILE>../", "outside its product"),
        (">10000<", ">0<", "gives 0"),
    ],
)
def test_metadata_that_no_product_has_is_refused(tmp_path, old, new, cause):
    xml = write_safe(tmp_path, ending=".tif") / "MTD_MSIL2A.xml"
    xml.write_text(xml.read_text().replace(old, new))
    with pytest.raises(LandlearnError, match=rf"MTD_MSIL2A.xml' .*{cause}"):
        find(tmp_path)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_an_asset_outside_its_item_is_not_followed(tmp_path, is_absolute):
    (path,) = write_earth_search(tmp_path).glob("*.json")
    outside = write_band(tmp_path / "other.tif", 1, 10)
    item = json.loads(path.read_text())
    item["assets"]["red"]["href"] = outside if is_absolute else "../other.tif"
    path.write_text(json.dumps(item))
    with pytest.raises(LandlearnError, match=r"other.tif', which lies outside"):
        find(path)


@pytest.mark.parametrize("name", ["B04.tif", "B04.tif.msk"])
def test_a_virtual_raster_cannot_stand_for_a_band(tmp_path, name):
    (write_earth_search(tmp_path) / name).write_text('<VRTDataset rasterXSize="1"/>')
    with pytest.raises(LandlearnError, match=rf"{name}' is no (Geo)?TIFF"):
        find(tmp_path)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts handles as Linux does")
def test_no_file_stays_open(tmp_path):
    write_earth_search(tmp_path)
    pack(write_landsat(tmp_path), tmp_path / "a.tar")
    find(tmp_path)
    held = [os.path.realpath(handle) for handle in Path("/proc/self/fd").iterdir()]
    assert not [path for path in held if path.startswith(str(tmp_path))]


def test_products_are_taken_from_among_rasters(tmp_path):
    dem = write_raster(tmp_path / "dem.tif", np.ones((2, 2)))
    safe, landsat = write_safe(tmp_path / "a"), write_landsat(tmp_path / "b")
    forms = [safe, safe.parent, safe / "MTD_MSIL2A.xml", pack(safe, tmp_path / "c" / "a.zip")]
    forms += [landsat, next(landsat.glob("*MTL.txt")), *write_earth_search(tmp_path).glob("*.json")]
    for form in forms:
        found, left = products_among([dem, form, Raster(dem, "again")])
        assert len(found.scenes) == 1 and left == [dem, Raster(dem, "again")]
        assert is_product(str(form))
    assert not any(map(is_product, [dem, str(next(landsat.glob("*B4.TIF"))), "absent"]))


def test_band_files_count_only_with_their_quality_band(tmp_path):
    folder = write_landsat(tmp_path)
    red, nir, qa = (next(folder.glob(f"*_{part}.TIF")) for part in ("SR_B4", "SR_B5", "QA_PIXEL"))
    for plain in [red, nir], [qa], [folder / "*_SR_B?.TIF"]:
        found, left = products_among(plain)
        assert not found.scenes and left == plain
    found, left = products_among([Raster(nir, crs="EPSG:32634"), qa, red])
    assert list(found.scenes[0].bands) == ["red", "nir"] and not left
    assert found.scenes[0].bands["nir"].raster.crs == "EPSG:32634"
    found, left = products_among([red, nir], require=True)
    assert len(found.scenes[0].quality) == 2 and not left
    qa.unlink()
    with pytest.raises(LandlearnError, match=qa.name):
        products_among([red, nir], require=True)


def test_undated_band_files_are_told_apart_by_their_place(tmp_path):
    for name, west in ("a", WEST), ("b", WEST), ("c", WEST + 120):
        for band, number in ("B04", 300), ("SCL", 4):
            write_band(tmp_path / name / f"{band}.tif", number, 10, corner=(west, NORTH))
    for other, count in ("b", 2), ("c", 1):
        scenes = products_among([tmp_path / "a", tmp_path / other])[0].scenes
        assert len(scenes) == 2 and len({scene.overpass for scene in scenes}) == count


def test_only_quantised_embeddings_need_treatment(tmp_path):
    names = [f"A{axis:02}" for axis in range(64)]
    paths = [write_raster(tmp_path / f"{k}.tif", np.ones((64, 2, 2), k), names) for k in "bf"]
    found, left = products_among(paths)
    assert found.scenes[0].bands["A00"].is_squared and left == paths[1:]


def test_a_folder_of_ordinary_rasters_is_left_whatever_else_it_holds(tmp_path):
    write_raster(tmp_path / "B04.tif", np.ones((2, 2)))
    (tmp_path / "old.zip").write_text("cut")
    pack(write_landsat(tmp_path / "below"), tmp_path / "below" / "a.tar")
    assert products_among([tmp_path])[1] == [tmp_path] and not is_product(str(tmp_path))


def test_a_folder_gives_its_products_and_its_other_rasters(tmp_path):
    folder = write_landsat(tmp_path)
    dem = write_raster(tmp_path / "dem.tif", np.ones((2, 2)))
    write_raster(folder / "ndvi.tif", np.ones((2, 2)))
    write_output(tmp_path / "map.tif")
    found, left = products_among([tmp_path])
    assert len(found.scenes) == 1 and [Path(own.source) for own in left] == [Path(dem)]
    assert "map.tif" in found.notes[-1] and "ndvi.tif" in found.notes[-1]


def write_output(path):
    with gdal_errors("writing"), gdal.Open(write_raster(path, np.ones((2, 2))), 1) as dataset:
        dataset.SetMetadataItem(METADATA_KEY, "{}")


def test_our_own_outputs_are_no_scenes(tmp_path):
    write_landsat(tmp_path)
    write_output(tmp_path / "map_2021-06-01.tif")
    assert days(tmp_path) == days(tmp_path / "*") == ["2021-05-03"]
    assert "own outputs: 'map_2021-06-01.tif'" in find(tmp_path).notes[-1]


def test_a_virtual_raster_that_reads_from_a_server_is_refused(tmp_path):
    source = "<SourceFilename>/vsicurl/https://example.invalid/a.tif</SourceFilename>"
    (tmp_path / "ndvi_2021-06-01.vrt").write_text(f"<VRTDataset>{source}</VRTDataset>")
    with pytest.raises(LandlearnError, match=r"06-01.vrt' reads from a server"):
        find(tmp_path)


def test_band_files_that_an_item_does_not_list_join_it(tmp_path):
    write_band(write_earth_search(tmp_path) / "B11.tif", 1600, 20)
    for paths in tmp_path, tmp_path / "*" / "*":
        (scene,) = find(paths).scenes
        assert scene.bands["swir1"].offset == 0


def test_the_metadata_of_one_loose_product_is_not_used_for_another(tmp_path):
    old = write_safe(tmp_path / "made", "2019-06-25", baseline="02.12")
    for file in (*old.rglob("T33*"), *write_safe(tmp_path / "made").rglob("[TM]*.*")):
        shutil.copy(file, tmp_path)
    shutil.rmtree(tmp_path / "made")
    assert [scene.bands["red"].offset for scene in find(tmp_path).scenes] == [0, -0.1]


def test_a_thermal_band_is_used_only_if_its_own_file_is_given(tmp_path):
    folder = write_landsat(tmp_path)
    assert products_among([folder / "*.TIF"])[0].scenes[0].optional == {"thermal"}
    assert not products_among(list(folder.glob("*.TIF")))[0].scenes[0].optional
