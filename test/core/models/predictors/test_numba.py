"""When a prediction uses numba, and that the map does not show it."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from builders import Log, read_raster, write_raster
from landlearn.core import Legend, Model, predict, save_model
from landlearn.core.models.predictors import forest, jit
from landlearn.core.models.predictors.forest import ForestVotes
from landlearn.core.rasters import stack

pytest.importorskip("numba")

RNG = np.random.default_rng(0)
NAMES = ["red", "green", "blue"]
VALUES = RNG.integers(0, 50, (3, 64, 64)).astype(np.uint8)
TREES = RandomForestClassifier(6, random_state=0).fit(RNG.integers(0, 50, (60, 3)), [0, 1, 2] * 20)
MODEL = Model(NAMES, Legend.from_codes([1, 2, 3]), [ForestVotes.from_trees(TREES, 3, 3)])


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", VALUES, NAMES, nodata=0)


@pytest.fixture
def run(tmp_path, image, monkeypatch):
    """Maps a raster that counts as large, though no tile does. Gives shares, log and path."""
    monkeypatch.delenv("LANDLEARN_NUMBA", raising=False)
    monkeypatch.setattr(stack, "TILE_PIXELS", 256)
    monkeypatch.setattr(jit, "_LEAST_WORK", 100_000)
    numpy_calls, count_votes = [], forest.count_votes
    monkeypatch.setattr(forest, "count_votes", lambda *a: numpy_calls.append(1) or count_votes(*a))

    def run(**options):
        log, path = Log(), tmp_path / "shares.tif"
        numpy_calls.clear()
        predict(MODEL, image, probability=path, probability_type="float32", job=log.job(**options))
        return read_raster(path), str(log), "numpy" if numpy_calls else "numba"

    return run


def test_a_large_job_uses_it_unless_told_not_to_and_the_maps_are_identical(run):
    quick, log, path = run()
    assert (path, log.count("Predicting with numba")) == ("numba", 1)
    plain, log, path = run(numba=False)
    assert (path, log.count("tick 'Use numba'")) == ("numpy", 1)
    assert_array_equal(quick, plain)


@pytest.mark.parametrize("variable", [("LANDLEARN_NUMBA", "0"), ("NUMBA_DISABLE_JIT", "1")])
@pytest.mark.parametrize("numba", [True, False])
def test_the_environment_turns_it_off(run, monkeypatch, variable, numba):
    monkeypatch.setenv(*variable)
    _, log, path = run(numba=numba)
    assert path == "numpy"
    assert "numba" not in log


def test_numpy_takes_over_if_it_cannot_be_loaded(run, monkeypatch):
    monkeypatch.setattr(jit, "_failure", cache(jit._failure.__wrapped__))
    monkeypatch.setitem(sys.modules, "landlearn.core.models.predictors.forest_blocks", None)
    _, log, path = run()
    assert path == "numpy"
    assert "cannot be loaded" in log


def test_a_small_raster_does_not_import_it(tmp_path, image):
    save_model(MODEL, model := tmp_path / "model.landlearn")
    script = (
        "import sys; from landlearn.core import predict; predict(*sys.argv[1:]); "
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, model, image, tmp_path / "map.tif"], check=True)
