import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from builders import blobs
from landlearn.core import LandlearnError, Method, load_model, prepare_samples, save_model, train

PROBES = np.random.default_rng(0).normal(2, 3, (5, 200))


@pytest.fixture(scope="module", params=[("random_forest", "trees=5"), ("svm", "C=1; gamma=0.1")])
def saved(request, tmp_path_factory):
    samples = prepare_samples(blobs(rows=60), missing="impute")
    model = train(samples, Method(*request.param), folds=2).model
    path = tmp_path_factory.mktemp("model") / "model.landlearn"
    save_model(model, path)
    return model, path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, contents):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def test_a_saved_model_is_the_fitted_one(saved, tmp_path):
    model, path = saved
    loaded = load_model(path)
    assert np.array_equal(loaded.apply(PROBES), model.apply(PROBES))
    for name in ("features", "sampled", "legend", "settings", "validation", "versions"):
        assert getattr(loaded, name) == getattr(model, name)
    assert np.array_equal(loaded.ranges, model.ranges)
    assert np.array_equal(loaded.fill, model.fill)
    assert {"landlearn", "sklearn", "numpy"} <= set(loaded.versions)
    save_model(loaded, tmp_path / "again.landlearn")
    assert (tmp_path / "again.landlearn").read_bytes() == path.read_bytes()


def test_loading_and_applying_need_no_scikit_learn(saved):
    script = (
        "import sys, numpy; sys.modules['sklearn'] = None; from landlearn.core import load_model;"
        "print(load_model(sys.argv[1]).apply(numpy.zeros((5, 7))).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, saved[1]]).strip() == b"(3, 7)"


def test_files_that_are_no_model_are_refused(saved, tmp_path):
    whole, path = saved[1].read_bytes(), tmp_path / "bad.landlearn"
    for content in (b"", pickle.dumps({"trees": 5}), whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(LandlearnError, match=r"'bad.landlearn' is damaged or is not a"):
            load_model(path)
    with pytest.raises(LandlearnError, match="no model file"):
        load_model(tmp_path / "absent.landlearn")


def test_a_pickled_array_is_never_opened(saved, tmp_path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], object), allow_pickle=True)
    contents = {**members(saved[1]), "model/ranges.npy": buffer.getvalue()}
    with pytest.raises(LandlearnError, match="damaged"):
        load_model(packed(tmp_path / "m.landlearn", contents))


def test_a_newer_format_asks_for_an_update(tmp_path):
    header = json.dumps({"format": "landlearn", "version": 99})
    with pytest.raises(LandlearnError, match=r"version 99.*Update the plugin"):
        load_model(packed(tmp_path / "m.landlearn", {"model.json": header}))
