"""Landlearn's own predictions are no features to learn from."""

import numpy as np
import pytest
from osgeo import gdal

from builders import read_raster, scene, write_raster
from landlearn import core
from landlearn.core import Job, LandlearnError, Stack
from landlearn.core.runtime.spatial import gdal_errors

PREDICTIONS = "map", "probability", "uncertainty", "values", "spread", "smooth", "painted", "area"
REFUSAL = "own predictions .* `allow_predictions=True`"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predictions")
    image, training, _ = scene(folder)
    paths = {name: str(folder / f"{name}.tif") for name in (*PREDICTIONS, "dissimilarity")}
    table = core.sample_rasters(image, training, "class")
    model = core.train(table, "naive_bayes").model
    others = {name: paths[name] for name in ("probability", "uncertainty")}
    core.predict(model, image, paths["map"], **others)
    core.smooth_map(paths["smooth"], class_map=paths["map"])
    core.paint_predictions(model, core.predict_features(model, table), image, paths["painted"])
    core.applicability(model, table, image, paths["area"], dissimilarity=paths["dissimilarity"])
    heights = core.prepare_samples(table, target_field="nir", features="red; green")
    regressor = core.train(heights, core.Method("random_forest", {"trees": 5}), folds=2).model
    core.predict(regressor, image, paths["values"], uncertainty=paths["spread"])
    return {**paths, "image": image, "training": training}


def sample(files, *rasters, **options):
    return core.sample_rasters(Stack(rasters, **options), files["training"], "class")


def made(tool, *arguments, **options):
    with gdal_errors("converting"):
        tool(*arguments, **options).Close()
    return arguments[0]


@pytest.mark.parametrize("name", [*PREDICTIONS, "dissimilarity"])
def test_every_prediction_is_refused_also_when_clipped(files, name, tmp_path):
    clipped = made(gdal.Translate, f"{tmp_path}/clip.tif", files[name], srcWin=[1, 1, 34, 38])
    for path, stem in (files[name], name), (clipped, "clip"):
        with pytest.raises(LandlearnError, match=f"own predictions .* of '{stem}'"):
            sample(files, files["image"], path)


@pytest.mark.parametrize("name", ["map", "probability", "uncertainty", "values"])
@pytest.mark.parametrize("ending", ["tif", "vrt", "img"])
def test_a_prediction_is_recognised_after_gdal_has_changed_it(files, name, ending, tmp_path):
    last = len(read_raster(files[name]))
    one_band = made(gdal.Translate, f"{tmp_path}/band.{ending}", files[name], bandList=[last])
    warped = made(gdal.Warp, f"{tmp_path}/warped.{ending}", files[name], dstSRS="EPSG:4326")
    for path in one_band, warped:
        with pytest.raises(LandlearnError, match=REFUSAL):
            sample(files, files["image"], path)


def test_only_the_predicted_band_of_nested_vrts_is_refused(files, tmp_path):
    red = made(gdal.Translate, f"{tmp_path}/red.tif", files["image"], bandList=[3])
    inner = made(gdal.BuildVRT, f"{tmp_path}/inner.vrt", [red, files["values"]], separate=True)
    outer = made(gdal.BuildVRT, f"{tmp_path}/outer.vrt", [inner])
    warped = made(gdal.Warp, f"{tmp_path}/warped.vrt", outer, xRes=5, yRes=5)
    for path in outer, warped:
        honest, predicted = Stack(path).names  # newer GDALs keep the descriptions
        with pytest.raises(LandlearnError, match=rf": {predicted}\. As features"):
            sample(files, path)
        assert honest in sample(files, path, exclude_bands=predicted).columns


def test_outputs_without_tags_are_known_by_their_layout(files, tmp_path):
    plane = np.random.default_rng(0).random((2, 40, 36), np.float32)
    uncertainty = write_raster(tmp_path / "u.tif", plane, ["margin", "entropy"], -9999)
    values = write_raster(tmp_path / "v.tif", plane[0], ["height"], np.nan)
    assert "height" in sample(files, files["image"], values).columns
    with open(files["values"].replace(".tif", ".qml"), "rb") as style:
        (tmp_path / "v.qml").write_bytes(style.read())
    for path in uncertainty, values:
        with pytest.raises(LandlearnError, match=REFUSAL):
            sample(files, files["image"], path)


@pytest.mark.parametrize("name", ["entropy", "dissimilarity", "class"])
def test_a_name_alone_makes_no_prediction(files, name, tmp_path):
    plane = np.random.default_rng(0).random((40, 36), np.float32)
    texture = write_raster(tmp_path / "texture.tif", plane, [name], -9999)
    assert len(sample(files, files["image"], texture)) == 432


def test_objects_and_components_refuse_them_too(files, tmp_path):
    rasters = [files["image"], files["probability"]]
    with pytest.raises(LandlearnError, match=REFUSAL):
        core.object_features(rasters, zones=files["training"])
    with pytest.raises(LandlearnError, match=REFUSAL):
        core.reduce_dimensions(rasters, tmp_path / "components.tif")


@pytest.mark.parametrize("count", [1, 2])
def test_components_are_features(files, count, tmp_path):
    core.reduce_dimensions(files["image"], tmp_path / "pca.tif", components=count)
    assert "PC1" in sample(files, tmp_path / "pca.tif").columns


def test_a_map_serves_as_grid_labels_and_mask(files, tmp_path):
    stack = Stack(files["image"], grid=files["map"])
    model = core.train(core.sample_rasters(stack, label_raster=files["map"]), "naive_bayes").model
    assert core.predict(model, stack, tmp_path / "new.tif", mask=files["map"]).mapped == 40 * 36


def test_insisting_warns_and_the_model_then_predicts_without_it(files, tmp_path):
    rasters, warnings = [files["image"], files["probability"]], []
    stack = Stack(rasters, allow_predictions=True)
    table = core.sample_rasters(stack, files["training"], "class", job=Job(warn=warnings.append))
    assert ["p_crop, p_forest, p_water. They are used" in text for text in warnings] == [True]
    core.predict(core.train(table, "naive_bayes").model, rasters, tmp_path / "new.tif")
    assert np.array_equal(read_raster(tmp_path / "new.tif"), read_raster(files["map"]))


def test_a_folder_gives_none_of_them(files):
    folder = files["image"].removesuffix("image.tif")
    assert Stack(folder).names == ["blue", "green", "red", "nir"]


def test_predictions_are_segmented_and_described_for_a_model_that_knows_them(files, tmp_path):
    rasters, zones = [files["image"], files["probability"]], files["training"]
    assert core.segment(rasters, tmp_path / "segments.tif", size=100).count > 1
    stack = Stack(rasters, allow_predictions=True)
    table = core.object_features(stack, zones=zones, training=zones, class_field="class")
    model = core.train(table, "naive_bayes", folds=2).model
    assert "p_crop_mean" in core.object_features(rasters, zones=zones, model=model).columns
