"""SMOOTHING in the algorithms that make maps."""

import numpy as np

from builders import read_raster
from landscapes import farmland, imagery, labelled


def test_classify_image_smooths_and_its_model_does_the_same(run, tmp_path):
    truth = farmland()
    image, points = labelled(tmp_path, truth, imagery(truth))

    def mapped(algorithm, **given):
        done = run(algorithm, RASTERS=[image], OUTPUT=tmp_path / "map.tif", **given)
        return read_raster(done["OUTPUT"])[0]

    given = {"TRAINING": points, "CLASS_FIELD": "class", "HYPERPARAMETERS": "trees=30", "FOLDS": 2}
    smoothing, plain = tmp_path / "smoothing.landlearn", tmp_path / "plain.landlearn"
    shares = {"PROBABILITY": tmp_path / "shares.tif", "PROBABILITY_TYPE": "float32"}
    smooth = mapped("classifyimage", **given, MODEL=smoothing)
    speckled = mapped("classifyimage", **given, **shares, MODEL=plain, SMOOTHING="none")
    assert np.mean(smooth == truth) > np.mean(speckled == truth) + 0.1
    assert (mapped("predict", MODEL=smoothing) == smooth).all()
    assert (mapped("predict", MODEL=smoothing, SMOOTHING="none") == speckled).all()
    assert (mapped("predict", MODEL=plain) == speckled).all()
    assert (mapped("predict", MODEL=plain, SMOOTHING="edge_aware") == smooth).all()
    assert (mapped("smoothmap", PROBABILITY=shares["PROBABILITY"]) == smooth).all()
