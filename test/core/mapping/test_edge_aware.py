"""Edge-aware smoothing in a prediction."""

import json
import pickle
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from builders import NORTH, WEST, Log, read_raster, write_raster
from landlearn import core
from landscapes import MEANS, NAMES, POND, ROAD, farmland, forest, imagery, labelled, maps

ROWS, COLUMNS = np.indices((90, 90))
RANDOM = np.random.default_rng(1).random((90, 90))


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("farm"), farmland()
    values = imagery(truth)
    image, points = labelled(folder, truth, values)
    plain = forest(image, points)
    model = core.with_smoothing(plain, image)
    whole = maps(model, image, folder)
    return SimpleNamespace(**locals())


def gain(model, rasters, truth, folder):
    before, after = (maps(model, rasters, folder, smoothing=s)[0] for s in ("none", "edge_aware"))
    return np.mean(after == truth) - np.mean(before == truth)


def assert_same(ours, theirs, at=np.s_[:, :]):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(one[..., *at], other[..., *at])


def test_speckle_goes_and_roads_and_ponds_stay(farm, tmp_path):
    before, after = maps(farm.plain, farm.image, tmp_path)[0], farm.whole[0]
    assert np.mean(before == farm.truth) < 0.85 and np.mean(after == farm.truth) > 0.96
    assert (after == farm.truth)[np.isin(farm.truth, (ROAD, POND))].all()


def test_the_three_outputs_agree(farm):
    classes, shares, (margin, entropy) = farm.whole
    ranked = np.sort(shares, axis=0)
    assert (classes == shares.argmax(axis=0) + 1).all() and shares.min() >= 0
    np.testing.assert_allclose(shares.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(margin, ranked[-1] - ranked[-2])
    expected = -(shares * np.log(shares.clip(1e-30))).sum(axis=0) / np.log(4)
    np.testing.assert_allclose(entropy, expected, atol=1e-5)


@pytest.mark.parametrize("gap", [2, 3])
@pytest.mark.parametrize(
    "truth",
    [
        (4 * RANDOM).astype(int),
        (ROWS + COLUMNS) % 2,
        (ROWS + COLUMNS) % 3,
        (4 * RANDOM).astype(int)[0, COLUMNS],
        (RANDOM < COLUMNS / 90).astype(int),
        (RANDOM < 0.5) + 2 * (COLUMNS > 45),
    ],
    ids=["random", "checkers", "diagonals", "columns", "gradient", "two mixtures"],
)
def test_classes_that_change_from_pixel_to_pixel_are_kept(tmp_path, truth, gap):
    image, points = labelled(tmp_path, truth + 1, imagery(truth + 1, gap * np.eye(4)))
    assert gain(forest(image, points), image, truth + 1, tmp_path) > -0.01


@pytest.mark.parametrize("method", ["cart", "naive_bayes", "knn"])
def test_other_classifiers_gain_too(farm, tmp_path, method):
    assert gain(forest(farm.image, farm.points, [method]), farm.image, farm.truth, tmp_path) > 0.08


@pytest.mark.parametrize("stored", [True, False])
def test_tiles_threads_extent_and_mask_change_no_pixel(farm, tmp_path, stored):
    values = np.tile(farm.values, (1, 2, 7))
    values[1, 40:44, 100:300] = np.nan
    image = write_raster(tmp_path / "wide.tif", values, NAMES)
    given = farm.model if stored else farm.plain, image, tmp_path
    whole = maps(*given, smoothing="edge_aware")
    for job in core.Job(1, tile_size=37), core.Job(2, tile_size=200):
        assert_same(maps(*given, smoothing="edge_aware", job=job), whole)
    extent = WEST + 170, NORTH - 710, WEST + 5330, NORTH - 330
    cut = maps(*given, smoothing="edge_aware", extent=extent)
    assert_same(cut, [own[..., 33:71, 17:533] for own in whole])
    inside = np.random.default_rng(0).random(values.shape[1:]) < 0.001
    mask = write_raster(tmp_path / "mask.tif", inside.astype(np.uint8))
    masked = maps(*given, smoothing="edge_aware", mask=mask, job=core.Job(tile_size=128))
    assert_same(masked, whole, [inside])
    assert (masked[0][~inside] == 255).all()


def test_missing_pixels_neither_give_nor_get(farm, tmp_path):
    values = farm.values.copy()
    values[2, :, 44] = np.nan
    split = maps(farm.model, write_raster(tmp_path / "split.tif", values, NAMES), tmp_path)
    left = maps(farm.model, write_raster(tmp_path / "left.tif", values[..., :44], NAMES), tmp_path)
    assert_same(split, left, np.s_[:, :44])
    assert (split[0][:, 44] == 255).all()


def test_the_model_decides_unless_told_otherwise(farm, tmp_path):
    core.save_model(farm.model, saved := tmp_path / "model.landlearn")
    log = Log()
    assert_same(maps(saved, farm.image, tmp_path, job=log.job()), farm.whole)
    assert "before smoothing" in str(log)
    assert_same(maps(pickle.loads(pickle.dumps(farm.model)), farm.image, tmp_path), farm.whole)
    assert_same(maps(farm.plain, farm.image, tmp_path, smoothing="edge_aware"), farm.whole)
    alone = farm.plain.predict_proba(farm.values.reshape(4, -1).T).T.reshape(4, 90, 90)
    np.testing.assert_array_equal(maps(farm.plain, farm.image, tmp_path)[1], alone)
    np.testing.assert_array_equal(maps(saved, farm.image, tmp_path, smoothing="none")[1], alone)
    with pytest.raises(core.LandlearnError, match="edge_aware"):
        maps(saved, farm.image, tmp_path, smoothing="majority")


@pytest.mark.parametrize(
    "change", [{"distance": -1}, {"distance": "1"}, {"disagreement": 1e9}, {"strengths": [[1]]}]
)
def test_a_damaged_smoothing_is_refused(farm, tmp_path, change):
    core.save_model(farm.model, sound := tmp_path / "sound.landlearn")
    with zipfile.ZipFile(sound) as source, zipfile.ZipFile(tmp_path / "bad", "w") as target:
        header = json.loads(source.read("model.json"))
        header["smoothing"] |= change
        for name in source.namelist():
            target.writestr(name, json.dumps(header) if name == "model.json" else source.read(name))
    with pytest.raises(core.LandlearnError, match="damaged"):
        core.load_model(tmp_path / "bad")


def test_smoothing_must_fit_its_model(farm):
    with pytest.raises(ValueError, match="classes"):
        replace(farm.model, smoothing=replace(farm.model.smoothing, strengths=np.ones((3, 3))))


def test_a_regressor_is_not_smoothed(farm, tmp_path):
    model, log = forest(farm.image, farm.points, ["linear"], target_field="class"), Log()
    core.predict(model, farm.image, tmp_path / "a.tif")
    core.predict(model, farm.image, tmp_path / "b.tif", smoothing="edge_aware", job=log.job())
    assert (read_raster(tmp_path / "a.tif") == read_raster(tmp_path / "b.tif")).all()
    assert "a regressor" in str(log)
    with pytest.raises(core.LandlearnError, match="regressor"):
        core.with_smoothing(model, farm.image)


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 1), (2, 2)])
@pytest.mark.parametrize("stored", [True, False])
def test_tiny_rasters_are_mapped(farm, tmp_path, shape, stored):
    road = imagery(np.full(shape, ROAD))
    image, model = write_raster(tmp_path / "tiny.tif", road, NAMES), farm.model
    options = {"smoothing": "edge_aware", "check_ranges": False}
    assert (maps(model if stored else farm.plain, image, tmp_path, **options)[0] == ROAD).all()


@pytest.mark.parametrize("value", [6, np.nan])
def test_a_constant_or_empty_raster_is_left_as_it_is(farm, tmp_path, value):
    image = write_raster(tmp_path / "flat.tif", np.full((4, 40, 40), value, np.float32), NAMES)
    options = {"smoothing": "edge_aware", "check_ranges": False}
    assert (maps(farm.plain, image, tmp_path, **options)[0] == (ROAD if value == 6 else 255)).all()


@pytest.mark.parametrize("constant", [0, 2])
def test_one_band_will_do(tmp_path, constant):
    truth = farmland()
    values = imagery(truth, np.array([[0], [2], [12], [-12]]))
    image, points = labelled(tmp_path, truth, [*values, *np.ones((constant, 90, 90), np.float32)])
    assert gain(forest(image, points), image, truth, tmp_path) > 0.1


def test_imputed_pixels_are_smoothed(farm, tmp_path):
    values = farm.values.copy()
    values[0, RANDOM < 0.3] = np.nan
    image, points = labelled(tmp_path, farm.truth, values)
    assert gain(forest(image, points, missing="impute"), image, farm.truth, tmp_path) > 0.1


def test_a_road_that_only_a_band_of_codes_shows_survives(tmp_path):
    truth = farmland()
    values = imagery(truth, MEANS * [[1], [1], [0], [1]])
    codes = np.where(truth == ROAD, 7, 2).astype(np.float32)
    image, points = labelled(tmp_path, truth, [*values, codes])
    stack = core.Stack(image, categorical="b5")
    classes = maps(forest(stack, points), stack, tmp_path, smoothing="edge_aware")[0]
    assert np.mean(classes == truth) > 0.95 and np.mean(classes[truth == ROAD] == ROAD) > 0.95


def test_only_the_models_bands_are_needed(farm, tmp_path):
    stack = core.Stack(farm.image, derive="b1_mean3")
    table = core.sample_rasters(stack, farm.points, "class")
    samples = core.prepare_samples(table, features=["b2", stack.names[-1]], validation="random")
    model = core.with_smoothing(core.train(samples, "naive_bayes", folds=2).model, stack)
    fewer = write_raster(tmp_path / "fewer.tif", farm.values[:2], NAMES[:2])
    assert model.smoothing.strength == 1
    tiled = maps(model, fewer, tmp_path, job=core.Job(tile_size=32))
    assert_same(tiled, maps(model, stack, tmp_path))


def test_imagery_in_a_corner_of_nodata_is_found(farm, tmp_path):
    values = np.full((4, 1500, 1500), np.nan, np.float32)
    values[:, 1300:1390, 200:290] = farm.values
    image = write_raster(tmp_path / "corner.tif", values, NAMES, options=["TILED=YES"])
    smoothing = core.with_smoothing(farm.plain, image).smoothing
    assert smoothing.strength == 1
    assert smoothing.distance == pytest.approx(farm.model.smoothing.distance, rel=0.4)


def test_many_classes(tmp_path):
    truth = 1 + ROWS // 15 * 6 + COLUMNS // 15
    means = 2 * np.random.default_rng(0).normal(size=(36, 6))
    image, points = labelled(tmp_path, truth, imagery(truth, means))
    assert gain(forest(image, points), image, truth, tmp_path) > 0.08


@pytest.mark.parametrize("given", ["class_map", "probability"])
def test_a_smoothed_map_is_not_smoothed_again(farm, tmp_path, given):
    paths, log = {name: tmp_path / f"{name}.tif" for name in ("class_map", "probability")}, Log()
    shares = {"probability": paths["probability"], "probability_type": "float32"}
    core.predict(farm.model, farm.image, paths["class_map"], **shares)
    again = tmp_path / "again.tif"
    core.smooth_map(again, **{given: paths[given]}, rasters=farm.image, job=log.job())
    np.testing.assert_array_equal(read_raster(again)[0], farm.whole[0])
    assert "not repeated" in str(log)


def test_the_warning_on_a_lost_class_names_smoothing(farm, tmp_path):
    logs = {"none": Log(), "edge_aware": Log()}
    corner = (WEST, NORTH - 10, WEST + 10, NORTH)
    for name, log in logs.items():
        options = {"smoothing": name, "extent": corner, "job": log.job()}
        core.predict(farm.model, farm.image, tmp_path / "map.tif", **options)
        assert "nowhere on the map" in str(log)
        assert ("Smoothing can remove" in str(log)) == (name != "none")
