"""Recovering known gains and offsets under change and cloud."""

import numpy as np
import pytest
from osgeo import gdal

from builders import DATA, NORTH, WEST, Log, needs_data, read_raster, scene, write_raster
from landlearn import core
from landlearn.core import LandlearnError
from landlearn.core.runtime.spatial import gdal_errors

NAMES = ["blue", "green", "red", "nir"]
GAINS, OFFSETS = np.array([1.3, 0.8, 1.1, 0.6]), np.array([200, -50, 90, 400])


def ground(seed=0, side=120):
    """Correlated bands in patches of 6 x 6 pixels."""
    rng = np.random.default_rng(seed)
    patches = rng.normal(0, 200, (4, side // 6, side // 6))
    return (1500 + patches + rng.normal(0, 200, patches.shape[1:])).repeat(6, 1).repeat(6, 2)


def later(values, change=0.0):
    """The same ground as another sensor sees it, with the top rows changed."""
    values, rows = values.copy(), round(change * values.shape[1])
    values[:, :rows] = ground(1)[:, :rows]
    values += np.random.default_rng(2).normal(0, 8, values.shape)
    return (values - OFFSETS[:, None, None]) / GAINS[:, None, None]


def clouded(values, where, opacity=None):
    values = values.copy()
    part = values[:, *where]
    part += (opacity or np.random.default_rng(3).uniform(0.1, 1, part.shape[1:])) * (9000 - part)
    return values


@pytest.fixture
def match(tmp_path):
    def match(image, reference, names=NAMES, reference_names=None, **options):
        others = names if reference_names is None else reference_names
        image = write_raster(tmp_path / "image.tif", np.float32(image), names, -9999)
        reference = write_raster(tmp_path / "reference.tif", np.float32(reference), others)
        return core.match_radiometry(image, reference, tmp_path / "matched.tif", **options)

    return match


def assert_recovered(fit, bands=slice(None)):
    assert fit.gains == pytest.approx(GAINS[bands], rel=0.01)
    assert fit.offsets == pytest.approx(OFFSETS[bands], abs=15)


@pytest.mark.parametrize("bands", [slice(4), slice(2), slice(3, 4)])
@pytest.mark.parametrize("opacity", [None, 1])
def test_gains_are_found_under_half_cloud_and_change(match, bands, opacity):
    image = clouded(later(ground(), 0.25), np.s_[:, :60], opacity)
    fit = match(image[bands], ground()[bands], NAMES[bands])
    assert_recovered(fit, bands)
    assert fit.unchanged_share == pytest.approx(0.5 * 0.75, abs=0.05)
    assert (fit.rmse_after < 10).all() and not fit.cautions()


def test_clouds_in_both_images_are_not_taken_for_ground(match):
    image = clouded(later(ground()), np.s_[:, :48], 1)
    assert_recovered(match(image, clouded(ground(), np.s_[:, 12:54], 1)))


@pytest.mark.parametrize("change", [0.7, 0.8, 0.85, 0.9, 0.95])
def test_much_change_gives_the_right_fit_or_none(match, change):
    try:
        assert_recovered(match(later(ground(), change), ground()))
    except LandlearnError as error:
        assert change > 0.75 and "Too little is unchanged" in str(error)


def test_the_output_keeps_names_and_gaps_and_takes_other_units(match, tmp_path):
    image = later(ground()) / 10_000
    image[1, 5:9, 5:9] = -9999
    match(image, ground())
    matched = read_raster(tmp_path / "matched.tif")
    assert core.Stack(tmp_path / "matched.tif").names == NAMES
    assert np.array_equal(np.isnan(matched), image == -9999)
    assert np.nanmax(np.abs(matched - ground())) < 45


def test_an_image_against_itself_is_unaltered(match, tmp_path):
    log = Log()
    match(ground(), ground(), job=log.job())
    assert np.array_equal(read_raster(tmp_path / "matched.tif"), np.float32(ground()))
    assert "nothing was adjusted" in str(log)


def test_constant_duplicated_and_coded_bands(match, tmp_path):
    def with_others(values, codes):
        return np.stack([*values, values[0], np.full(codes.shape, 7), codes, codes])

    codes = np.digitize(ground()[0], [1300, 1500, 1700]) + 1
    image = with_others(later(ground(), 0.2), np.where(ground(5)[0] > 1900, 1, codes))
    fit = match(image, with_others(ground(), codes), [*NAMES, "copy", "flat", "soil", "QA"])
    assert_recovered(fit, [0, 1, 2, 3, 0])
    assert fit.copied == ["flat", "soil", "QA"]
    assert np.array_equal(read_raster(tmp_path / "matched.tif")[5:], image[5:])


def test_bands_are_paired_by_name_whatever_their_date_and_order(match):
    log, order = Log(), [3, 0, 2, 1]
    names = [f"20240612_{name}" for name in NAMES]
    others = [f"20190530_{NAMES[at]}" for at in order]
    assert_recovered(match(later(ground()), ground()[order], names, others, job=log.job()))
    assert "to: 20190530=20240612" in str(log)


def test_unnamed_bands_are_paired_by_position_unless_that_is_evidently_wrong(match):
    assert_recovered(match(later(ground()), ground(), (), NAMES))
    with pytest.raises(LandlearnError, match=r"another order.*band_1 is like red"):
        match(later(ground())[[2, 1, 0, 3]], ground(), (), NAMES)
    with pytest.raises(LandlearnError, match="cannot be paired"):
        match(later(ground())[1:], ground(), ())


def test_other_names_need_a_word_from_the_user(match):
    arguments = later(ground()), ground(), NAMES, ["a", "b", "c", "d"]
    with pytest.raises(LandlearnError, match="cannot be paired by name"):
        match(*arguments)
    assert_recovered(match(*arguments, band_matching="position"))
    log = Log()
    assert match(*arguments, rename="a=blue; d=nir", job=log.job()).names == ["blue", "nir"]
    assert "the reference has no such band: green, red" in str(log)


def test_one_file_of_two_dates_and_a_file_a_band(tmp_path):
    both = np.float32([*ground(), *later(ground())])
    names = [f"{date}_{name}" for date in (20190530, 20240612) for name in NAMES]
    path, output = write_raster(tmp_path / "both.tif", both, names), tmp_path / "matched.tif"
    assert_recovered(core.match_radiometry(path, path, output, rename="20190530=20240612"))
    assert core.Stack(output).names == names[4:]
    files = [
        write_raster(tmp_path / f"{'ab'[at // 4]}_B{at % 4 + 1}.tif", both[at]) for at in range(8)
    ]
    assert_recovered(core.match_radiometry(files[4:], files[3::-1], output))


@pytest.mark.parametrize(
    "warp",
    [
        {"xRes": 30, "yRes": 30, "resampleAlg": "average"},
        {"xRes": 5, "yRes": 5, "outputBounds": (WEST + 300, NORTH - 900, WEST + 2000, NORTH)},
        {"dstSRS": "EPSG:4326", "width": 500, "height": 500},
    ],
)
def test_the_reference_may_have_another_grid(tmp_path, warp):
    image = write_raster(tmp_path / "image.tif", later(ground(), 0.2), NAMES)
    reference, output = str(tmp_path / "warped.tif"), tmp_path / "matched.tif"
    with gdal_errors("warping"):
        plain = write_raster(tmp_path / "plain.tif", ground(), NAMES, -9999)
        gdal.Warp(reference, plain, **warp).Close()
    assert_recovered(core.match_radiometry(image, reference, output))
    assert core.Stack(output).grid == core.Stack(image).grid


def test_refusals_write_nothing(match, tmp_path):
    with pytest.raises(LandlearnError, match=r"Too little is unchanged.*image.*reference"):
        match(ground(7), ground())
    with pytest.raises(LandlearnError, match="Too little is unchanged"):
        match(clouded(later(ground()), np.s_[:, :116], 1), ground())
    with pytest.raises(LandlearnError, match="constant or holds codes"):
        match(np.ones_like(ground()), ground())
    with pytest.raises(LandlearnError, match="share only 25 pixels"):
        match(ground()[:, :5, :5], ground())
    far = write_raster(tmp_path / "far.tif", ground(), NAMES, transform=(0, 10, 0, NORTH, 0, -10))
    with pytest.raises(LandlearnError, match="no area in common"):
        core.match_radiometry(far, tmp_path / "reference.tif", tmp_path / "matched.tif")
    assert not (tmp_path / "matched.tif").exists()


@pytest.mark.parametrize("width", [84, 102])
def test_a_sea_that_changed_in_its_own_way_gives_no_wrong_gain(match, width):
    rng = np.random.default_rng(4)
    image, reference = later(ground()), ground()
    swell = rng.normal(0, 5, (120, width))
    reference[:, :, :width] = 300 + swell + rng.normal(0, 3, (4, 120, width))
    image[:, :, :width] = 400 + 2 * swell + rng.normal(0, 3, (4, 120, width))
    assert_recovered(match(image, reference))


def test_ground_that_is_far_darker_than_the_clouds_of_both_images(match):
    image, reference = later(ground()), ground()
    image[:, :20] = reference[:, -20:] = np.linspace(5000, 40_000, 120)
    assert_recovered(match(image, reference))


def test_bands_that_both_share_do_not_hide_a_poor_fit(match):
    names, shared = [*NAMES, *"abcdefgh"], [*ground(8), *ground(9)]
    with pytest.raises(LandlearnError, match="Too little is unchanged"):
        match([*ground(7), *shared], [*ground(), *shared], names)
    assert match([*later(ground()), *shared], [*ground(), *shared], names).copied == names[4:]


def test_the_result_is_the_same_on_any_blocks_and_threads(match):
    image = later(ground(), 0.3)
    first = match(image, ground(), job=core.Job(threads=1))
    second = match(image, ground(), job=core.Job(threads=2, tile_size=32))
    assert np.array_equal(first.gains, second.gains)


def test_the_model_of_the_reference_maps_the_matched_image(tmp_path):
    reference, training, truth = scene(tmp_path)
    model = core.train(core.sample_rasters(reference, training, "class"), "naive_bayes").model
    image = write_raster(tmp_path / "later.tif", read_raster(reference) * 0.0001 + 0.03, NAMES)
    with pytest.raises(LandlearnError):
        core.predict(model, image, tmp_path / "map.tif")
    fit = core.match_radiometry(image, reference, tmp_path / "matched.tif")
    core.predict(model, tmp_path / "matched.tif", tmp_path / "map.tif")
    assert np.array_equal(read_raster(tmp_path / "map.tif")[0], truth + 1)
    core.write_report(fit, tmp_path / "report.html")
    assert "<td>10,000</td>" in (tmp_path / "report.html").read_text(encoding="utf-8")


@needs_data
def test_products_keep_their_cloud_masks(tmp_path):
    folder, output = DATA / "sentinel2_l2a_stac", tmp_path / "matched.tif"
    image, reference = folder / "S2A_33TWL_20230818_0_L2A", folder / "S2A_33TWL_20230815_0_L2A"
    fit = core.match_radiometry(image, reference, output)
    assert fit.names == NAMES and fit.correlation > 0.85
    assert np.array_equal(np.isfinite(read_raster(output)[0]), core.Stack(image).read()[0].valid)
