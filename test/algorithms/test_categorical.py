"""The kind of a band travels with the sample table, in any format."""

import numpy as np
import pytest

from builders import point, read_raster, write_raster, write_vector
from landlearn import core

SOIL = np.tile(np.repeat([10, 50, 30, 70], 3), (12, 1)).astype(np.uint8)
TRUTH = np.where(np.isin(SOIL, [10, 30]), 1, 2)


@pytest.mark.parametrize("suffix", ["gpkg", "csv", "xlsx", "shp"])
def test_sampling_then_training_equals_classifying(run, tmp_path, suffix):
    noise = np.random.default_rng(0).integers(200, size=SOIL.shape).astype(np.uint8)
    image = write_raster(tmp_path / "image.tif", [noise, SOIL, noise % 2], ["red", "soil", "rock"])
    places = [(column, row) for column in range(12) for row in range(0, 12, 2)]
    points = write_vector(
        tmp_path / "points.gpkg",
        [point(*place) for place in places],
        label=[int(TRUTH[row, column]) for column, row in places],
    )
    given = {"RASTERS": [image], "TRAINING": points, "CLASS_FIELD": "label"}
    given["CATEGORICAL"] = "soil; rock"
    table, one, two = (tmp_path / n for n in (f"s.{suffix}", "one.landlearn", "two.landlearn"))
    run("classifyimage", **given, CLASSIFIER="logistic", MODEL=one, OUTPUT=tmp_path / "map.tif")
    run("samplerasters", **given, OUTPUT=table)
    run("trainclassifier", SAMPLES=table, CLASSIFIER="logistic", MODEL=two)
    one, two = core.load_model(one), core.load_model(two)
    assert one.categories == two.categories == {"soil": [10, 30, 50, 70], "rock": [0, 1]}
    assert np.array_equal(one.stages[-1].weights, two.stages[-1].weights)
    assert np.array_equal(read_raster(tmp_path / "map.tif")[0], TRUTH)


def test_a_text_field_can_be_named(run, tmp_path):
    table, model = tmp_path / "plots.csv", tmp_path / "m.landlearn"
    table.write_text("class,soil\n" + "oak,clay\npine,sand\noak,silt\n" * 10)
    outcome = run("trainrandomforest", SAMPLES=table, CATEGORICAL=["soil"], TREES=10, MODEL=model)
    assert outcome["CV_ACCURACY"] == 1
    assert core.load_model(model).categories == {"soil": ["clay", "sand", "silt"]}
