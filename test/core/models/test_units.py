"""Rasters in other units than the samples are refused; merely different scenes are not."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from builders import DATA, NORTH, WEST, Log, needs_data, read_raster, write_raster
from landlearn import core
from landlearn.core import LandlearnError, Legend, Model, predict
from landlearn.core.models.predictors.forest import ForestVotes


def spectra(*ranges):
    low, high = np.transpose(ranges)[..., None, None]
    return np.random.default_rng(0).uniform(low, high, (len(ranges), 20, 20))


LAND = spectra((150, 2500), (250, 2800), (120, 3200), (1200, 6000), (600, 5000), (250, 4500))
WATER = spectra((100, 240), (90, 230), (30, 120), (5, 60), (1, 8), (1, 6))
BOTH = np.hstack([LAND, WATER])
COAST, HILLS, FLAT = spectra((0, 4)), spectra((2500, 4000)), spectra((0.2, 0.3))


@pytest.fixture
def check(tmp_path):
    """Maps `given` with a model that has seen `trained`, and gives the log."""

    def run(trained, given, **options):
        rows, log = trained.reshape(len(trained), -1), Log()
        names = [f"b{number}" for number in range(len(rows))]
        tree = DecisionTreeClassifier().fit(np.eye(2, len(rows)), [0, 1])
        ranges = np.column_stack([rows.min(axis=1), rows.max(axis=1)]).astype(np.float32)
        stages = [ForestVotes.from_trees([tree], len(rows), 2)]
        model = Model(names, Legend.from_codes([1, 2]), stages, ranges=ranges)
        path = write_raster(tmp_path / "a.tif", given, names, options=["PHOTOMETRIC=MINISBLACK"])
        predict(model, path, tmp_path / "map.tif", job=log.job(), **options)
        return str(log)

    return run


def stretched(values):
    return 255 * (values / np.percentile(values, 98, axis=(1, 2), keepdims=True)).clip(0, 1)


RESCALINGS = {
    "fraction": lambda values: values / 10_000,
    "bytes": lambda values: (values * 0.0255).clip(0, 255).astype(np.uint8),
    "stretched": stretched,
}


@pytest.mark.parametrize("bands", [slice(None), slice(3, 5), slice(3, 4)])
@pytest.mark.parametrize("rescale", RESCALINGS.values(), ids=RESCALINGS)
def test_other_units_are_refused(check, rescale, bands):
    with pytest.raises(LandlearnError, match="other units"):
        check(BOTH[bands], rescale(BOTH[bands]))


@pytest.mark.parametrize("rescale", RESCALINGS.values(), ids=RESCALINGS)
def test_other_units_are_refused_the_other_way_round(check, rescale):
    with pytest.raises(LandlearnError, match="other units"):
        check(rescale(LAND), LAND)


def test_the_refusal_shows_both_ranges_and_can_be_overruled(check):
    trained, given = np.array([[[0.0, 10_000]]]), np.tile([0.0, 1], (1, 2, 2))
    with pytest.raises(LandlearnError, match=r"0 to 10000 in training.*0 to 1\..*`check_ranges`"):
        check(trained, given)
    assert "Mapped 8 pixels" in check(trained, given, check_ranges=False)


def test_one_date_in_other_units_is_refused(check):
    with pytest.raises(LandlearnError, match="b6 was"):
        check(np.vstack([LAND] * 3), np.vstack([LAND, LAND / 10_000, LAND]))


@pytest.mark.parametrize(
    ("trained", "given"),
    [(BOTH, WATER), (LAND, WATER), (BOTH[2:5], WATER[2:5]), (LAND, 3 * LAND)],
)
def test_water_and_snow_are_mapped(check, trained, given):
    assert "Mapped 400 pixels" in check(trained, given)


@pytest.mark.parametrize("bands", [LAND, LAND[:1]])
@pytest.mark.parametrize(("trained", "given"), [(COAST, HILLS), (HILLS, FLAT)])
def test_other_terrain_earns_only_a_warning(check, bands, trained, given):
    log = check(np.vstack([bands, trained]), np.vstack([bands, given]))
    assert f"expect a poor map: b{len(bands)} was" in log


@needs_data
def test_a_real_coast(check):
    image = read_raster(DATA / "virginia_sentinel2_large" / "sentinel2_10band_10m.tif")
    scene, sea = image[:, ::25, ::25], image[:, -100:, -100:]
    land = scene[:, scene[6] > 1500]
    for trained in (scene, land):
        for bands in (slice(None), [6, 8, 9], [8, 9], [9]):
            assert "Mapped 10,000 pixels" in check(trained[bands], sea[bands])
        for rescale in (*RESCALINGS.values(), lambda values: values * 0.0255):
            with pytest.raises(LandlearnError, match="other units"):
                check(trained, rescale(scene))


@needs_data
@pytest.mark.parametrize(
    ("file", "dates"),
    [("slovenia_s2_timeseries/s2_l1c_5dates.tif", 5), ("chiapas_landsat7/landsat7_2dates.tif", 2)],
)
def test_real_seasons_and_clouds(check, file, dates):
    first, *others = np.split(read_raster(DATA / file), dates)
    for other in others:
        assert "Mapped" in check(first, other)
        assert "Mapped" in check(other, first)


@pytest.mark.parametrize(("unit", "size"), [(1, "1000"), (1e-4, "0.1")])
@pytest.mark.parametrize("bands", [slice(None), slice(4), slice(2, 4)])
def test_an_offset_is_refused_in_either_direction(check, bands, unit, size):
    old, new = BOTH[bands] * unit, (BOTH[bands] + 1000) * unit
    with pytest.raises(LandlearnError, match=f"{size} higher.*offset of {size}.*`check_ranges`"):
        check(old, new)
    with pytest.raises(LandlearnError, match=f"{size} lower.*Add {size} to"):
        check(new, old)
    assert "Mapped" in check(old, new, check_ranges=False)


@pytest.mark.parametrize("bands", [slice(None), slice(3)])
def test_a_crop_of_the_brightest_class_has_no_offset(check, bands):
    forest = spectra((300, 500), (500, 700), (400, 600), (3200, 3400))
    urban = spectra((1200, 1400), (1400, 1600), (1550, 1750), (2300, 2500))
    water = spectra((400, 600), (500, 700), (300, 400), (200, 400))
    assert "Mapped" in check(np.hstack([forest, urban, water])[bands], urban[bands])


def test_an_offset_is_found_beside_heights_and_other_dates(check):
    with pytest.raises(LandlearnError, match=r"1000 higher.*b6 was"):
        check(np.vstack([LAND, LAND, HILLS]), np.vstack([LAND, LAND + 1000, HILLS]))


def test_a_model_that_learnt_fill_still_maps_its_image(check):
    values = np.vstack([LAND + 1000, 10 * COAST])
    values[:, :3], values[-1, 10] = 0, -32768
    assert "Mapped 320 pixels" in check(values, values)


def test_other_units_are_found_in_a_mosaic_that_is_mostly_nodata(check):
    mosaic = np.full((1, 3000, 3000), np.nan, np.float32)
    mosaic[:, 2100:2120, 700:720] = LAND[:1] / 10_000
    with pytest.raises(LandlearnError, match="other units"):
        check(LAND[:1], mosaic)


@needs_data
@pytest.mark.parametrize(
    ("file", "bands"),
    [
        ("virginia_sentinel2_large/sentinel2_10band_10m.tif", slice(None)),
        ("slovenia_s2_timeseries/s2_l1c_5dates.tif", slice(13)),
    ],
)
def test_a_real_offset(check, file, bands):
    image = read_raster(DATA / file)[bands]
    samples = image[:, ::9, ::9]
    with pytest.raises(LandlearnError, match="1000 higher"):
        check(samples, image + 1000)
    with pytest.raises(LandlearnError, match="1000 lower"):
        check(samples + 1000, image)


def test_a_hole_of_zeros_does_not_hide_an_offset(check):
    holed = LAND + 1000
    holed[:, 8:11, 8:11] = 0
    with pytest.raises(LandlearnError, match="1000 higher"):
        check(LAND, holed)


@pytest.fixture
def halves(tmp_path):
    """Trains on some bands of the example, and maps its left half and a changed right half."""
    example = Path(__file__).parents[3] / "examples" / "virginia"
    stack = core.Stack(example / "sentinel2.tif")

    def run(change, names=stack.names, tiles=("left", "right")):
        own = core.Stack(example / "sentinel2.tif", exclude_bands=[*{*stack.names} - {*names}])
        samples = core.sample_rasters(own, example / "training.geojson", "class", max_per_class=150)
        model = core.train(samples, core.Method("maximum_likelihood")).model
        image, log = np.array([plane.floats(np.float32) for plane in own.read()]), Log()
        parts = {"left": (image[..., :300], 0), "right": (change(image[..., 300:]), 3000)}
        paths = [
            write_raster(
                tmp_path / f"{tile}.tif", values, names, transform=(WEST + x, 10, 0, NORTH, 0, -10)
            )
            for tile, (values, x) in parts.items()
            if tile in tiles
        ]
        predict(model, paths, tmp_path / "map.tif", job=log.job())
        return str(log)

    return run


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda values: values + 1000, "1000 higher"), (lambda values: values / 1e4, "other units")],
)
def test_one_tile_on_another_scale_is_refused_by_name(halves, change, message):
    with pytest.raises(LandlearnError, match=f"{message}.*tile 'right'"):
        halves(change)


@pytest.mark.parametrize("cover", [np.argmin, np.argmax], ids=["water", "forest"])
def test_a_tile_of_one_cover_is_mapped(halves, cover):
    def only(values):
        pixels = values.reshape(len(values), -1)
        spectrum = pixels[:, cover(pixels[6] - pixels[2]), None, None]
        return spectrum * np.random.default_rng(0).uniform(0.9, 1.1, values.shape).astype("f4")

    assert "Mapped 276,000 pixels" in halves(only)


@pytest.mark.parametrize("names", [["B04"], ["B04", "B08"]])
def test_an_offset_is_found_in_one_or_two_sentinel_bands(halves, names):
    assert "Mapped" in halves(lambda values: values, names)
    with pytest.raises(LandlearnError, match="1000 higher"):
        halves(lambda values: values + 1000, names, ["right"])
