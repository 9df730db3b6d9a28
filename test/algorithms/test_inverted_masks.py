"""INVERT_MASK, in every algorithm that has a MASK."""

import shutil

import numpy as np
import pytest
from qgis.core import QgsProcessingException

from builders import NORTH, WEST, box, read_raster, write_raster, write_vector
from landlearn import core
from landlearn.algorithms import ALGORITHMS

DECLARED = {kind().name(): {own.name() for own in kind().declare()} for kind in ALGORITHMS}
MASKED = [name for name, parameters in DECLARED.items() if "MASK" in parameters]
INSIDE = np.zeros((40, 36), bool)
INSIDE[5:25, 4:30] = True


@pytest.fixture
def inputs(stripes, tmp_path):
    image = {"RASTERS": [stripes.image]}
    return {
        "classifyimage": {**stripes.sampling, "CLASSIFIER": "naive_bayes", "FOLDS": 2},
        "predict": {**image, "MODEL": stripes.model},
        "applicability": {**image, "MODEL": stripes.model, "SAMPLES": stripes.samples},
        "composite": {"SCENES": [shutil.copy(stripes.image, tmp_path / "scene_20250615.tif")]},
        "derivefeatures": {**image, "DERIVE": "ndvi"},
        "clusterimage": {**image, "CLUSTERS": 3},
        "reducedimensions": image,
        "suggestsamples": {
            "PROBABILITY": write_raster(tmp_path / "ties.tif", np.full((2, 40, 36), 50, np.uint8)),
            "COUNT": 2000,
            "MIN_DISTANCE": 0,
        },
    }


def used_pixels(run, name, folder, **parameters):
    if name != "suggestsamples":
        output = run(name, **parameters, OUTPUT=folder / "output.tif")["OUTPUT"]
        stack = core.Stack(output, allow_predictions=True)
        return stack.read()[0].valid
    points = core.read_table(run(name, **parameters, OUTPUT=folder / "points.gpkg")["OUTPUT"])
    x, y = points.plain_points()[1].T
    used = np.zeros(INSIDE.shape, bool)
    used[((NORTH - y) // 10).astype(int), ((x - WEST) // 10).astype(int)] = True
    return used


@pytest.mark.parametrize("name", MASKED)
def test_every_mask_can_be_inverted(run, inputs, tmp_path, name):
    assert "INVERT_MASK" in DECLARED[name]
    mask = write_vector(tmp_path / "mask.gpkg", [box(4, 5, 26, 20)], id=[1])
    used = used_pixels(run, name, tmp_path, **inputs[name], MASK=mask, INVERT_MASK=True)
    assert np.array_equal(used, ~INSIDE)


@pytest.mark.parametrize("name", MASKED)
def test_inverting_no_mask_is_refused(run, inputs, tmp_path, name):
    with pytest.raises(QgsProcessingException, match="INVERT_MASK is set, but there is no MASK"):
        used_pixels(run, name, tmp_path, **inputs[name], INVERT_MASK=True)


@pytest.mark.parametrize("invert", [False, True])
def test_zero_nodata_and_ground_beyond_a_raster_go_together(run, inputs, tmp_path, invert):
    values = INSIDE[:30, :32].astype(np.uint8)
    values[:2] = 255
    mask = write_raster(tmp_path / "mask.tif", values, nodata=255)
    used = used_pixels(run, "predict", tmp_path, **inputs["predict"], MASK=mask, INVERT_MASK=invert)
    assert np.array_equal(used, INSIDE ^ invert)


def test_an_inverted_mask_that_lies_elsewhere_is_named(run, inputs, tmp_path):
    far = (WEST + 9000, 10, 0, NORTH, 0, -10)
    for mask in (
        write_vector(tmp_path / "far.gpkg", [box(900, 0, 5, 5)], id=[1]),
        write_raster(tmp_path / "far.tif", np.ones((5, 5), np.uint8), transform=far),
    ):
        output = tmp_path / "map.tif"
        outcome = run("predict", **inputs["predict"], MASK=mask, INVERT_MASK=True, OUTPUT=output)
        assert "covers no pixel, so with INVERT_MASK nothing is left out" in outcome.log
        assert read_raster(output).all()
