"""Every way to train holds out the same clusters of clumped points."""

import numpy as np
import pytest

from builders import point, write_raster, write_vector

FOREST = {"HYPERPARAMETERS": "trees=20"}


@pytest.fixture
def clumped(tmp_path):
    """Bands that tell places apart, and classes that have nothing to do with them."""
    rng, places = np.random.default_rng(0), np.indices((160, 160)).astype("f4")
    xy = [
        (x + n % 3, y + n // 3)
        for x in range(9, 160, 20)
        for y in range(9, 160, 20)
        for n in range(9)
    ]
    classes = rng.integers(1, 3, len(xy) // 9).repeat(9).tolist()
    columns, rows = np.transpose(xy).tolist()
    layer = write_vector(
        tmp_path / "points.gpkg", [point(*each) for each in xy], label=classes, a=columns, b=rows
    )
    return write_raster(tmp_path / "image.tif", places), layer


def test_one_step_and_two_agree(run, tmp_path, clumped):
    given = {"RASTERS": [str(clumped[0])], "TRAINING": clumped[1], "CLASS_FIELD": "label"}
    at_once = run("classifyimage", **given, **FOREST, OUTPUT=tmp_path / "map.tif")
    run("samplerasters", **given, OUTPUT=(samples := tmp_path / "samples.gpkg"))
    trained = run("trainclassifier", SAMPLES=samples, **FOREST, MODEL=tmp_path / "model")
    assert trained.results["CV_ACCURACY"] == at_once.results["CV_ACCURACY"] < 0.7


def test_a_layer_without_groups_is_clustered_by_its_geometry(run, tmp_path, clumped):
    given = {"SAMPLES": clumped[1], "CLASS_FIELD": "label", "MODEL": tmp_path / "model", **FOREST}
    assert run("trainclassifier", **given).results["CV_ACCURACY"] < 0.7
    assert run("trainclassifier", **given, VALIDATION="random").results["CV_ACCURACY"] > 0.9
