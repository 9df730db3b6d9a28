"""Files of every format version must keep opening. Never rewrite those in test/models."""

import json

import numpy as np
import pytest

from builders import ROOT, read_raster, write_raster
from landlearn.core import load_model, predict
from landlearn.core.models.file import FORMAT_VERSION, STAGES

FOLDER = ROOT / "test" / "models"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.landlearn")), ids=lambda path: path.stem)
def test_a_saved_model_opens_whole_and_predicts_as_it_did(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    model = load_model(path)
    outputs = model.predict_bands(np.transpose(expected["rows"])).T
    assert np.allclose(outputs, expected["models"][path.stem], atol=1e-4)
    assert model.features == model.sampled == ["f0", "f1", "noise0"]
    assert model.ranges.shape == (3, 2)
    assert model.settings["seed"] == 0
    assert model.versions["landlearn"]
    if model.settings["estimator"] == "kmeans":
        assert model.legend.names == ["cluster 1", "cluster 2", "cluster 3"]
    elif model.is_classifier:
        assert model.legend.names == ["crop", "forêt", "water"]
        assert model.fill.shape == (3,)
        assert 0 < model.validation["cv_accuracy"] <= 1
    else:
        assert model.target == "h"


def test_a_saved_model_smooths_as_it_did(tmp_path):
    folder = FOLDER / "version3"
    rows = np.float32(json.loads((folder / "expected.json").read_text())["rows"])
    image = write_raster(tmp_path / "image.tif", rows.T[:, None], ["f0", "f1", "noise0"])
    predict(folder / "smoothing.landlearn", image, probability=tmp_path / "percent.tif")
    percent = read_raster(tmp_path / "percent.tif")[:, 0].T
    assert percent.tolist() == [[98, 1, 1], [1, 99, 0], [13, 16, 71], [16, 20, 64]]


def test_every_stage_of_the_current_format_has_a_saved_file():
    assert list((FOLDER / f"version{FORMAT_VERSION}").glob("*.landlearn"))
    models = map(load_model, FOLDER.glob("*/*.landlearn"))
    assert {stage.kind for model in models for stage in model.stages} == set(STAGES)
