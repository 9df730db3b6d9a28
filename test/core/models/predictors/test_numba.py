"""When a prediction uses numba, and that the map does not show it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from builders import Log, read_raster, write_raster
from landlearn.core import Legend, Model, predict, save_model
from landlearn.core.models.predictors.forest import ForestVotes

pytest.importorskip("numba")

RNG = np.random.default_rng(0)
NAMES = ["red", "green", "blue"]
VALUES = RNG.integers(0, 50, (3, 64, 64)).astype(np.uint8)
TREES = RandomForestClassifier(6, random_state=0).fit(RNG.integers(0, 50, (60, 3)), [0, 1, 2] * 20)
FOREST = ForestVotes.from_trees(TREES.estimators_ * 600, 3, 3)
MODEL = Model(NAMES, Legend.from_codes([1, 2, 3]), [FOREST])
SCRIPT = """
import sys
from landlearn.core import Job, predict
model, image, shares, numba, *packages = sys.argv[1:]
sys.path[:0] = packages
job = Job(info=print, numba=numba == "True")
predict(model, image, probability=shares, probability_type="float32", job=job)
print("imported" if "numba" in sys.modules else "not imported")
"""


@pytest.fixture(autouse=True)
def default_environment(monkeypatch):
    monkeypatch.delenv("LANDLEARN_NUMBA", raising=False)


@pytest.fixture
def large(tmp_path):
    """Enough pixels for this forest to repay compiling. Most are nodata, which is quick."""
    values = np.zeros((3, 1024, 1024), np.uint8)
    values[:, 480:544, 480:544] = VALUES
    return write_raster(tmp_path / "large.tif", values, NAMES, nodata=0)


def run(image, **options):
    """The probabilities and the log. No tile is large enough for numba by itself."""
    log, path = Log(), Path(image).with_name("shares.tif")
    job = log.job(tile_size=512, **options)
    predict(MODEL, image, probability=path, probability_type="float32", job=job)
    return read_raster(path), str(log)


def run_in_new_process(image, *packages, numba=True):
    """The probabilities, the log, and whether numba was imported."""
    model, path = Path(image).with_name("model.landlearn"), Path(image).with_name("process.tif")
    save_model(MODEL, model)
    command = [sys.executable, "-c", SCRIPT, model, image, path, str(numba), *packages]
    *log, last = subprocess.check_output(command, text=True).splitlines()
    return read_raster(path), "\n".join(log), last == "imported"


def test_a_large_job_uses_it_unless_told_not_to_and_the_maps_are_identical(large):
    quick, log = run(large)
    assert log.count("Predicting with numba") == 1
    plain, log = run(large, numba=False)
    assert log.count("tick 'Use numba'") == 1 and "Predicting with numba" not in log
    assert_array_equal(quick, plain)


def test_a_job_that_forbids_it_does_not_import_it(large):
    _, log, is_imported = run_in_new_process(large, numba=False)
    assert "tick 'Use numba'" in log and not is_imported


@pytest.mark.parametrize("variable", [("LANDLEARN_NUMBA", "0"), ("NUMBA_DISABLE_JIT", "1")])
def test_the_environment_turns_it_off(large, monkeypatch, variable):
    monkeypatch.setenv(*variable)
    _, log, is_imported = run_in_new_process(large)
    assert "with numba" not in log and "numba would" not in log and not is_imported
    assert "numba" not in run(large, numba=False)[1]


def test_numpy_takes_over_if_it_cannot_be_loaded(large, tmp_path):
    (tmp_path / "numba.py").write_text("raise RuntimeError('needs another NumPy')")
    shares, log, _ = run_in_new_process(large, tmp_path)
    assert "cannot be loaded: needs another NumPy" in log
    assert_array_equal(shares, run(large, numba=False)[0])


def test_a_small_raster_does_not_import_it(tmp_path):
    *_, is_imported = run_in_new_process(write_raster(tmp_path / "small.tif", VALUES, NAMES))
    assert not is_imported
