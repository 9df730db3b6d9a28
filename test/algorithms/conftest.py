"""One headless QGIS a process, and two ways to run an algorithm in it."""

import gc
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from osgeo import gdal
from qgis.analysis import QgsNativeAlgorithms
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt import sip

import landlearn
from builders import scene


class Feedback(QgsProcessingFeedback):
    """Records progress and errors, and cancels once progress reaches `cancel_at` percent."""

    def __init__(self, cancel_at=None):
        super().__init__()
        self.percents, self.errors = [], []
        self._cancel_at = cancel_at
        self.progressChanged.connect(self._advance)

    def reportError(self, error, fatalError=False):
        self.errors.append(error)
        super().reportError(error, fatalError)

    def _advance(self, percent):
        self.percents.append(percent)
        if self._cancel_at is not None and percent >= self._cancel_at:
            self.cancel()


@dataclass
class Outcome:
    """A run in this process. `outcome["KEY"]` is a result; `context` owns its memory layers."""

    results: dict
    log: str
    progress: list
    context: QgsProcessingContext

    def __getitem__(self, key):
        return self.results[key]


@dataclass
class Exit:
    """A run of `qgis_process`. `messages` holds its log and all that it wrote to stderr."""

    code: int
    results: dict
    messages: str

    def __getitem__(self, key):
        assert self.code == 0, self.messages
        return self.results[key]


@pytest.fixture(scope="session", autouse=True)
def qgis(tmp_path_factory):
    """The application, with Landlearn's and QGIS's own algorithms."""
    # QGIS may write an .aux.xml for a relative path after its test has left that folder.
    os.chdir(tmp_path_factory.mktemp("current"))
    application = QgsApplication([], False)
    application.initQgis()
    application.processingRegistry().addProvider(QgsNativeAlgorithms())
    plugin = landlearn.classFactory(None)
    plugin.initProcessing()
    yield application
    # A layer or a GDAL dataset that outlives QGIS crashes Python on the way out, and pytest keeps
    # the variables of a failed test for a debugger.
    sys.last_exc = sys.last_value = sys.last_traceback = None
    gc.collect()
    for dataset in [each for each in gc.get_objects() if type(each) is gdal.Dataset]:
        if dataset.this is not None and dataset.thisown:
            dataset.Close()
    for layer in [
        each for each in gc.get_objects() if type(each) in (QgsVectorLayer, QgsRasterLayer)
    ]:
        if sip.ispyowned(layer) and not sip.isdeleted(layer):
            sip.delete(layer)
    plugin.unload()
    application.exitQgis()


@pytest.fixture
def project():
    """The current project, emptied after the test."""
    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def run(qgis):
    """`run("predict", MODEL=...)` gives an `Outcome`, or raises `QgsProcessingException`.

    It takes the id of one of Landlearn's algorithms, a full id, or an algorithm.
    """

    def run(algorithm, *, cancel_at=None, **parameters):
        if isinstance(algorithm, str):
            algorithm = qgis.processingRegistry().algorithmById(_full_id(algorithm))
        context, feedback = QgsProcessingContext(), Feedback(cancel_at)
        context.setProject(QgsProject.instance())
        parameters = _without_paths(parameters)
        is_sound, message = algorithm.checkParameterValues(parameters, context)
        if not is_sound:
            raise QgsProcessingException(message)
        results, succeeded = algorithm.run(parameters, context, feedback)
        if not succeeded:
            message = "\n".join(feedback.errors)
            assert "Traceback" not in message, message
            raise QgsProcessingException(message)
        return Outcome(results, feedback.textLog(), feedback.percents, context)

    return run


@pytest.fixture(scope="session")
def qgis_process():
    """`qgis_process("predict", MODEL=...)` gives an `Exit`. Each call takes seconds to start."""

    def qgis_process(algorithm, *, environment=None, **parameters):
        arguments = [
            f"{name}={value}"
            for name, given in parameters.items()
            for value in (given if isinstance(given, list) else [given])
        ]
        done = subprocess.run(
            ["qgis_process", "--json", "run", _full_id(algorithm), "--", *arguments],
            capture_output=True,
            text=True,
            env={**os.environ, **(environment or {})},
            timeout=300,
        )
        answer = json.loads(done.stdout or "{}")
        log = [line for lines in answer.get("log", {}).values() for line in lines]
        return Exit(done.returncode, answer.get("results", {}), "\n".join([*log, done.stderr]))

    return qgis_process


@pytest.fixture(scope="session")
def stripes(run, tmp_path_factory):
    """The files of `builders.scene`, with its samples, a small forest and its maps. Do not edit.

    `truth` holds the map's codes, and `sampling` the parameters that sample the scene.
    """
    folder = tmp_path_factory.mktemp("stripes")
    image, training, index = scene(folder)
    sampling = {"RASTERS": [image], "TRAINING": training, "CLASS_FIELD": "class"}
    samples = run("samplerasters", **sampling, OUTPUT=folder / "samples.gpkg")["OUTPUT"]
    model = run("trainrandomforest", SAMPLES=samples, TREES=10, MODEL=folder / "forest")["MODEL"]
    maps = {"OUTPUT": folder / "map.tif", "PROBABILITY": folder / "probability.tif"}
    mapped = run("predict", MODEL=model, RASTERS=[image], **maps)
    return SimpleNamespace(
        map=mapped["OUTPUT"],
        probability=mapped["PROBABILITY"],
        image=image,
        training=training,
        truth=index + 1,
        sampling=sampling,
        samples=samples,
        model=model,
    )


def _full_id(algorithm):
    return algorithm if ":" in algorithm else f"landlearn:{algorithm}"


def _without_paths(value):
    if isinstance(value, dict):
        return {name: _without_paths(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_paths(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
