import io
import json
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from builders import ROOT, blobs
from landlearn.core import LandlearnError, Method, load_model, prepare_samples, save_model, train
from landlearn.core.models.file import STAGES

PROBES = np.random.default_rng(0).normal(2, 3, (5, 200))
TRIALS = 250
# A field to predict, and a method.
EVERY_STAGE = [
    ("class", Method("random_forest", "trees=5")),
    ("class", Method("svm", "C=1; gamma=0.1")),
    ("class", Method("xgboost", "trees=3")),
    ("class", Method("cart", "alpha=0")),
    ("class", Method("knn", reduction="pca", components=3)),
    ("class", Method("knn", reduction="kpca", components=16)),
    ("class", Method("maximum_likelihood", reduction="lda")),
    ("class", Method("naive_bayes")),
    ("class", Method("logistic", reduction="kpca_lda", components=6)),
    ("class", Method("mlp", "units=8; layers=2; steps=25")),
    ("class", Method("ensemble", "trees=3; units=8; steps=25")),
    ("height", Method("ensemble", "trees=3; units=8; steps=25")),
    ("kind", Method("random_forest", "trees=5")),
    ("height", Method("random_forest", "trees=5")),
    ("height", Method("svm", "C=1; gamma=0.1")),
    ("height", Method("xgboost", "trees=3")),
    ("height", Method("cart", "alpha=0")),
    ("height", Method("linear", reduction="kpca", components=6)),
]


@pytest.fixture(scope="module")
def models():
    table = blobs(rows=60)
    height = 10 * table.columns["f0"] + table.columns["f1"] ** 2
    measured = replace(table, columns={**table.columns, "height": height})
    codes = {"kind": table.columns["class"], "f0": table.columns["f0"].round()}
    samples = {
        "kind": prepare_samples(
            replace(table, columns={**table.columns, **codes}), "kind", categorical="f0"
        ),
        "class": prepare_samples(table, missing="impute"),
        "height": prepare_samples(measured, target_field="height"),
    }
    trained = [train(samples[field], method, folds=2).model for field, method in EVERY_STAGE]
    return [*trained, load_model(ROOT / "test" / "models" / "version3" / "centres.landlearn")]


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
    assert np.array_equal(loaded.predict_bands(PROBES), model.predict_bands(PROBES))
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
        "print(load_model(sys.argv[1]).predict_proba(numpy.zeros((7, 5))).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, saved[1]]).strip() == b"(7, 3)"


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


def mutated_header(content, rng, deeper=0.8):
    """The JSON with one value, at any depth, replaced or removed."""
    header = node = json.loads(content)
    while True:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        key = keys[rng.integers(len(keys))]
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < deeper):
            break
        node = node[key]
    values = [None, -1, 0, 2, 1e308, 2**70, float("nan"), "", "x", [], {}, [[]], True, 0.5]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = values[rng.integers(len(values))]
    return json.dumps(header).encode()


def mutated_array(content, rng):
    array = np.load(io.BytesIO(content))
    change = rng.integers(5)
    if array.tobytes().startswith(b'{"learner"') and rng.random() < 0.8:
        array = np.frombuffer(mutated_header(array.tobytes(), rng, 0.97), np.uint8)
    elif change == 0:
        array = array[: rng.integers(len(array))]
    elif change == 1:
        array = array.astype(rng.choice(["i1", "u8", "f2", "f8", ">i4", "c8", "U3", "?"]))
    elif change == 2:
        array = array[None]
    else:
        extremes = (
            [np.nan, np.inf, 3e38, -3e38, 1e-44, 0]
            if array.dtype.kind == "f"
            else [2**31 - 1, -2, -1, 0, 1, 7]
        )
        array.flat[rng.integers(array.size)] = np.array(rng.choice(extremes)).astype(array.dtype)
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def flipped(content, rng):
    content = bytearray(content)
    content[rng.integers(min(len(content), rng.choice([128, 1 << 30])))] = rng.integers(256)
    return bytes(content)


def test_every_kind_of_stage_is_mutated(models):
    assert {stage.kind for model in models for stage in model.stages} == set(STAGES)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "index",
    range(len(EVERY_STAGE)),
    ids=[f"{field}-{method.estimator}-{method.reduction}" for field, method in EVERY_STAGE],
)
def test_a_mutated_file_is_refused_or_is_a_working_model(models, index, tmp_path):
    rng, path, loaded = np.random.default_rng(index), tmp_path / "mutant.landlearn", 0
    save_model(models[index], path)
    whole, sound = path.read_bytes(), members(path)
    for trial in range(TRIALS):
        name = "model.json" if trial % 3 == 0 else rng.choice(list(sound)[1:])
        if trial % 10 == 1:
            path.write_bytes(flipped(whole, rng))
        else:
            mutate = mutated_header if name == "model.json" else mutated_array
            packed(path, {**sound, name: (flipped if trial % 5 == 0 else mutate)(sound[name], rng)})
        try:
            model = load_model(path)
        except LandlearnError:
            continue
        loaded += 1
        # Few rows and many take different paths through trees.
        for probes in PROBES[:, :1], np.tile(PROBES, 1 if loaded % 10 else 50):
            outputs = model.predict_bands(probes)
            assert outputs.shape == (model.n_outputs, probes.shape[1]), trial
            assert np.isfinite(outputs).all(), trial
            assert not model.is_classifier or np.allclose(outputs.sum(axis=0), 1, atol=1e-4), trial
    assert 0.05 < loaded / TRIALS < 0.7


def test_an_archive_that_unpacks_to_terabytes_is_refused_unread(saved, tmp_path):
    path = tmp_path / "huge.landlearn"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members(saved[1]).items():
            archive.writestr(name, content)
        archive.getinfo("model/ranges.npy").file_size = 5 << 40
    with pytest.raises(LandlearnError, match="would unpack to 5,242,880 MB"):
        load_model(path)
