"""Runs that fail, are stopped or are killed: inputs and earlier outputs stay as they were."""

import io
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from algorithms.test_runs import NAMES, coded, quick  # noqa: F401
from qgis.core import (
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from builders import read_raster, write_vector
from landlearn.algorithms.framework.geopackage import Draft, FileLayer, replacing_layers
from landlearn.core import Cancelled, Job, load_model, read_table, save_model
from landlearn.core.models.learners import CLASSIFIERS

resource = pytest.importorskip("resource")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def layers_in(path):
    parts = QgsProviderRegistry.instance().querySublayers(str(path))
    return {part.name(): len(list(QgsVectorLayer(part.uri()).getFeatures())) for part in parts}


@contextmanager
def disk_full_at(size):
    """Python ignores SIGXFSZ, so writing past the limit fails as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def writer_of(stripes, path):
    """An algorithm, and parameters that have it write this kind of file."""
    training = {"SAMPLES": stripes.samples, "TREES": 5, "FOLDS": 2}
    if path.suffix == ".landlearn":
        return "trainrandomforest", {**training, "MODEL": path}
    if path.suffix == ".html":
        return "trainrandomforest", {**training, "MODEL": path.with_name("m"), "REPORT": path}
    if path.suffix == ".tif":
        return "predict", {"MODEL": stripes.model, "RASTERS": [stripes.image], "OUTPUT": path}
    return "predictfeatures", {"MODEL": stripes.model, "INPUT": stripes.samples, "OUTPUT": path}


@pytest.mark.parametrize(
    "ending", ["tif", "landlearn", "html", "gpkg", "shp", "dbf", "csv", "xlsx", "fgb", "geojson"]
)
def test_a_full_disk_keeps_the_earlier_output(run, stripes, tmp_path, ending):
    name, parameters = writer_of(stripes, tmp_path / f"out.{ending}")
    run(name, **parameters)
    before = contents(tmp_path)
    size = max(map(len, before.values()))
    for room in (0, size // 2, size - 40):
        with pytest.raises(QgsProcessingException, match="cannot be written"), disk_full_at(room):
            run(name, **parameters)
        assert contents(tmp_path) == before


@pytest.fixture
def package(stripes, tmp_path):
    """A GeoPackage with training polygons and an earlier output of two rows."""
    path = shutil.copy(stripes.training, tmp_path)
    return write_vector(path, layer="out", note=["x" * 200_000, "y"])


def test_a_full_disk_keeps_the_earlier_layer_of_a_geopackage(run, stripes, package, tmp_path):
    write_vector(package, layer="out2", note=["z"])
    given = {"MODEL": stripes.model, "INPUT": stripes.samples}
    with (
        pytest.raises(QgsProcessingException, match="cannot be written"),
        disk_full_at(os.path.getsize(package)),
    ):
        run("predictfeatures", **given, OUTPUT=f"{package}|layername=out2")
    assert layers_in(package) == {"training": 12, "out": 2, "out2": 1}
    assert list(tmp_path.iterdir()) == [Path(package)]


@pytest.mark.parametrize("place", ["memory:", "{}|layername=out"])
def test_a_cancel_stops_the_writing_of_a_layer(run, stripes, package, tmp_path, place):
    bands = dict.fromkeys(["blue", "green", "red", "nir"], [1400] * 6000)
    given = {"MODEL": stripes.model, "INPUT": write_vector(tmp_path / "long.gpkg", **bands)}
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("predictfeatures", **given, OUTPUT=place.format(package), cancel_at=91)
    assert layers_in(package) == {"training": 12, "out": 2}


def test_a_cancel_rolls_back_a_layer_that_is_half_replaced(stripes, package):
    job = Job(is_cancelled=lambda: True)
    drafts = [Draft(Path(stripes.samples), FileLayer(package, "out"))]
    with pytest.raises(Cancelled), replacing_layers(Path(package), drafts, job) as commit:
        commit()
    assert layers_in(package) == {"training": 12, "out": 2}


def test_a_cancel_stops_the_saving_and_loading_of_a_model(stripes, tmp_path):
    cancelled = Job(is_cancelled=lambda: True)
    with pytest.raises(Cancelled):
        load_model(stripes.model, cancelled)
    with pytest.raises(Cancelled):
        save_model(load_model(stripes.model), tmp_path / "m.landlearn", cancelled)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_new", [False, True])
def test_both_parts_go_into_one_geopackage_and_are_loaded(run, stripes, project, package, is_new):
    path = Path(package).with_name("new") / "parts.gpkg" if is_new else package
    test = QgsProcessingOutputLayerDefinition(f"{path}|layername=test", project)
    done = run(
        "splitsamples",
        SAMPLES=stripes.samples,
        TEST_SHARE=0.25,
        OUTPUT_TRAIN=f"{path}|layername=out",
        OUTPUT_TEST=test,
    )
    assert layers_in(path) == {"out": 9 * 36, "test": 3 * 36} | ({} if is_new else {"training": 12})
    assert list(done.context.layersToLoadOnCompletion()) == [done["OUTPUT_TEST"]]


@pytest.mark.parametrize(
    ("train", "test", "words"),
    [
        ("in.shp", "b.csv", "also an input"),
        ("in.dbf", "b.csv", "also an input"),
        ("link.shp", "b.csv", "also an input"),
        ("a.shp", "a.dbf", "Two outputs"),
        ("a.gpkg|layername=x", "a.gpkg|layername=X", "Two outputs"),
        ("a.gpkg", "a.gpkg|layername=x", "Two outputs"),
        ("a.csv", "in.prj/b.gpkg|layername=x", "cannot be written"),
        ("a.csv", "text.gpkg|layername=x", "cannot be written"),
    ],
)
def test_outputs_that_clash_are_refused(run, stripes, tmp_path, train, test, words):
    samples = run("samplerasters", **stripes.sampling, OUTPUT=tmp_path / "in.shp")["OUTPUT"]
    (tmp_path / "link.shp").symlink_to(samples)
    (tmp_path / "text.gpkg").write_text("no database")
    before = contents(tmp_path)
    places = {"OUTPUT_TRAIN": tmp_path / train, "OUTPUT_TEST": tmp_path / test}
    with pytest.raises(QgsProcessingException, match=words):
        run("splitsamples", SAMPLES=samples, **places)
    assert contents(tmp_path) == before


def test_a_new_csv_does_not_inherit_the_field_types_of_the_last(run, stripes, tmp_path):
    (tmp_path / "s.csvt").write_text("Integer,Integer")
    done = run("samplerasters", **stripes.sampling, OUTPUT=tmp_path / "s.csv")
    classes = {row["class"] for row in QgsVectorLayer(done["OUTPUT"]).getFeatures()}
    assert classes == {"crop", "forest", "water"}


@pytest.mark.parametrize("ending", ["tif", "landlearn", "gpkg"])
def test_an_unwritable_folder_is_refused_before_the_work(run, stripes, tmp_path, ending):
    folder = Path("/proc") if os.geteuid() == 0 else tmp_path  # rights do not bind root
    name, parameters = writer_of(stripes, folder / f"out.{ending}")
    tmp_path.chmod(0o500)
    try:
        with pytest.raises(QgsProcessingException, match=f"out.{ending} cannot be written"):
            run(name, **parameters, cancel_at=1)
    finally:
        tmp_path.chmod(0o700)


def bad_model(kind, sound):
    """The bytes of a model file with this fault."""
    if kind in ("cut", "pickle"):
        return Path(sound).read_bytes()[:500] if kind == "cut" else pickle.dumps({"trees": 5})
    with zipfile.ZipFile(sound) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if kind == "newer":
        members["model.json"] = json.dumps(json.loads(members["model.json"]) | {"version": 99})
    if kind == "huge array":
        header = {"descr": "<f8", "fortran_order": False, "shape": (1 << 40,)}
        np.lib.format.write_array_header_1_0(array := io.BytesIO(), header)
        members["model/ranges.npy"] = array.getvalue()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        if kind == "huge zip":
            archive.getinfo("model/ranges.npy").file_size = 5 << 40
    return packed.getvalue()


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("cut", "is damaged"),
        ("pickle", "Pickles .* are never opened"),
        ("newer", "version 99.*Update the plugin"),
        ("huge zip", "would unpack to 5,242,880 MB"),
        ("huge array", "is damaged"),
    ],
)
@pytest.mark.parametrize("ending", ["tif", "gpkg"])
def test_a_bad_model_file_is_refused(run, stripes, tmp_path, ending, kind, words):
    model = tmp_path / "bad.landlearn"
    model.write_bytes(bad_model(kind, stripes.model))
    name, parameters = writer_of(stripes, tmp_path / f"out.{ending}")
    with pytest.raises(QgsProcessingException, match=f"bad.landlearn.*{words}"):
        run(name, **parameters | {"MODEL": model})
    assert list(tmp_path.iterdir()) == [model]


def test_spaces_and_accents_in_every_path(run, stripes, tmp_path):
    folder = tmp_path / "forêt d'été (水) #1 100%"
    folder.mkdir()
    image = shutil.copy(stripes.image, folder / "scène 1.tif")
    sampling = stripes.sampling | {"RASTERS": [image]}
    samples = run("samplerasters", **sampling, OUTPUT=folder / "é s.csv")["OUTPUT"]
    trained = {"MODEL": folder / "modèle 1", "REPORT": folder / "résumé 1"}
    model = run("trainrandomforest", SAMPLES=samples, TREES=10, FOLDS=2, **trained)["MODEL"]
    mapped = run("predict", MODEL=model, RASTERS=[image], OUTPUT=folder / "carte é.tif")
    assert (read_raster(mapped["OUTPUT"])[0] == stripes.truth).all()
    rows = run("predictfeatures", MODEL=model, INPUT=samples, OUTPUT=folder / "où ça.xlsx")
    columns = read_table(rows["OUTPUT"]).columns
    assert columns["predicted"].tolist() == columns["class"].tolist()


def with_startup(folder, code):
    """An environment whose Python runs this code first."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ["PYTHONPATH"]])}


KILL_BEFORE_PUBLISHING = """
import os, signal, sys
def hook(event, arguments):
    if event == "os.rename" and ".landlearn-" in str(arguments[0]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
"""


def test_a_killed_run_keeps_the_earlier_outputs(qgis_process, stripes, tmp_path):
    names = {"OUTPUT": "map.tif", "MODEL": "m.landlearn", "REPORT": "r.html"}
    outputs = {key: tmp_path / name for key, name in names.items()}
    for path in outputs.values():
        path.write_text("earlier")
    done = qgis_process(
        "classifyimage",
        **stripes.sampling,
        **outputs,
        HYPERPARAMETERS="trees=5",
        environment=with_startup(tmp_path / "site", KILL_BEFORE_PUBLISHING),
    )
    assert done.code == -signal.SIGKILL
    assert [path.read_text() for path in outputs.values()] == ["earlier"] * 3


# In a process of its own, so that first imports are watched too.
WATCHED_RUNS = """
import json, sys
import numpy.testing  # SciPy imports it, and some NumPy versions then run lscpu.
from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

application = QgsApplication([], False)
application.initQgis()
sys.executable, hidden, runs = json.loads(sys.argv[1])
sys.modules.update(dict.fromkeys(hidden))
starts, logs = [], []
STARTS = ("subprocess.", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.system")
sys.addaudithook(lambda event, given: event.startswith(STARTS) and starts.append(repr(given[:2])))

import landlearn

plugin = landlearn.classFactory(None)
plugin.initProcessing()
for name, parameters in runs:
    algorithm = application.processingRegistry().algorithmById(f"landlearn:{name}")
    feedback = QgsProcessingFeedback()
    _, succeeded = algorithm.run(parameters, QgsProcessingContext(), feedback)
    logs.append("" if succeeded else feedback.textLog())
print(json.dumps([starts, logs]), flush=True)
__import__("os")._exit(0)
"""


def watched(folder, runs, hidden=()):
    """The processes that these runs start, and the log of each run that fails."""
    stub = folder / "python"
    stub.write_text('#!/bin/sh\ntouch "$0.started"\n')
    stub.chmod(0o755)
    given = json.dumps([stub, hidden, runs], default=str)
    command = [sys.executable, "-c", WATCHED_RUNS, given]
    starts, logs = json.loads(subprocess.check_output(command, timeout=300).splitlines()[-1])
    return [*starts, *folder.glob("*.started")], logs


def test_no_algorithm_starts_a_process(quick, tmp_path):  # noqa: F811
    runs = [(name, quick[name]) for name in NAMES]
    for classifier in CLASSIFIERS:
        settings = {"CLASSIFIER": classifier, "REDUCTION": "kpca", "FOLDS": 2, "THREADS": 2}
        few = "trees=5" if classifier in ("random_forest", "extra_trees") else None
        runs += [
            ("trainclassifier", quick["trainclassifier"] | settings | {"HYPERPARAMETERS": few})
        ]
    assert watched(tmp_path, runs) == ([], [""] * len(runs))


def test_without_scikit_learn_every_algorithm_runs_or_says_how_to_install_it(quick, tmp_path):  # noqa: F811
    runs = [(name, quick[name]) for name in NAMES]
    _, logs = watched(tmp_path, runs, ["sklearn", "joblib", "threadpoolctl"])
    assert any(logs)
    for log in filter(None, logs):
        assert "needs the Python package scikit-learn" in log and "Traceback" not in log
