"""Prediction, file to file with classes and probabilities or with values, against the baseline."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import baseline
import numpy as np
import workloads
from case import Row, Settings
from measure import command_cost, seconds
from osgeo import gdal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from workloads import Array, Workload

from landlearn.core import Job, Legend, Model, predict, save_model
from landlearn.core.models.predictors.forest import ForestVotes
from landlearn.core.models.predictors.jit import Jit
from landlearn.core.models.predictors.kernels import SupportVectors
from landlearn.core.models.predictors.linear import Standardise
from landlearn.core.models.predictors.stage import Stage

_SVM_COST = 10.0
_BASELINE_ROWS = 1 << 16
_TOLERANCE = 0.01  # for values of a regressor, whose target spans several units
_WARMING_ROWS = 1 << 13
_SCRIPT = """
import sys
from landlearn.core import Job, predict
model, scene, output, probability, threads = sys.argv[1:]
predict(model, [scene], output, probability=probability, job=Job(threads=int(threads)))
"""


def forest(settings: Settings) -> Iterator[Row]:
    """Random forest prediction. Each run is a new process, and includes imports and compiling."""
    for workload in map(workloads.load, settings.workloads):
        yield from _forest_rows(workload, settings)


def untuned_forests(settings: Settings) -> Iterator[Row]:
    """Forests of shapes that the predictor was not tuned on, timed like the others."""
    for workload in workloads.untuned():
        yield from _forest_rows(workload, replace(settings, qgis=False))


def _forest_rows(workload: Workload, settings: Settings) -> Iterator[Row]:
    fitted = RandomForestClassifier(workload.trees, random_state=0, n_jobs=settings.threads)
    fitted.fit(workload.samples, workload.codes).set_params(n_jobs=1)
    votes = ForestVotes.from_trees(fitted.estimators_, len(workload.image), fitted.n_classes_)
    paths = {"NumPy": "0", "numba": "1"} if find_spec("numba") else {"NumPy": "0"}
    with _comparison(workload, fitted, (votes,), settings) as comparison:
        for path, switch in paths.items():
            with patch.dict(os.environ, LANDLEARN_NUMBA=switch):
                row = comparison.row(comparison.in_new_process())
            yield {"Workload": workload.name, "Path": path, **row}


def svm(settings: Settings) -> Iterator[Row]:
    """RBF support vector prediction. The two sides calibrate differently, so their maps differ."""
    for workload in workloads.main_ones(settings.workloads):
        gamma = 1 / len(workload.image)
        svc = SVC(C=_SVM_COST, gamma=gamma)
        fitted = make_pipeline(StandardScaler(), svc).fit(workload.samples, workload.codes)
        everything = np.arange(len(workload.codes))
        calibrated = CalibratedClassifierCV(FrozenEstimator(fitted), cv=[(everything, everything)])
        calibrated.fit(workload.samples, workload.codes)
        machine = SupportVectors.from_svc(svc, svc.support_vectors_, "rbf", gamma, 3, 0.0)
        yield compare(workload, calibrated, (Standardise.fit(workload.samples), machine), settings)


def compare(workload: Workload, fitted: Any, stages: Sequence[Stage], settings: Settings) -> Row:
    """Ratios are the baseline's time over ours. That of `qgis_process` includes starting QGIS."""
    with _comparison(workload, fitted, stages, settings) as comparison:
        return comparison.row(comparison.in_this_process())


@contextmanager
def _comparison(
    workload: Workload, fitted: Any, stages: Sequence[Stage], settings: Settings
) -> Iterator[_Comparison]:
    workloads.CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=workloads.CACHE) as name:
        yield _Comparison(workload, fitted, stages, settings, Path(name))


class _Comparison:
    """One run of the baseline, with which any number of our runs can be compared."""

    def __init__(
        self,
        workload: Workload,
        fitted: Any,
        stages: Sequence[Stage],
        settings: Settings,
        folder: Path,
    ) -> None:
        self._workload, self._settings = workload, settings
        self._scene, self._saved = workload.scene(settings.scale), folder / "model.landlearn"
        codes = getattr(fitted, "classes_", [])
        self._model = Model(workload.features, Legend.from_codes(codes), stages, target="value")
        save_model(self._model, self._saved)
        names = ["output", "probability" if len(codes) else "uncertainty"][: self._model.n_outputs]
        self._ours = {name: folder / f"{name}.tif" for name in names}
        theirs = [folder / f"their_{name}.tif" for name in names]
        self._base = seconds(
            lambda: baseline.predict(fitted, self._scene, theirs, settings.threads)
        )
        self._map = _read(theirs[0])
        self._mapped = np.isin(self._map, codes) if len(codes) else np.isfinite(self._map)
        self._columns = _corner(self._scene, workload.nodata)
        rows = np.ascontiguousarray(self._columns[:, :_BASELINE_ROWS].T, np.float32)
        with threadpool_limits(1):
            self._base_a_pixel = seconds(lambda: baseline.outputs(fitted, rows)) / len(rows)

    def in_this_process(self) -> float:
        job = Job(threads=self._settings.threads)
        return seconds(lambda: predict(self._saved, [self._scene], **self._ours, job=job))

    def in_new_process(self) -> float:
        arguments = self._saved, self._scene, *self._ours.values(), self._settings.threads
        return command_cost([sys.executable, "-c", _SCRIPT, *map(str, arguments)])[0]

    def row(self, api: float) -> Row:
        """The figures for a run that took `api` seconds, and whose map is still there."""
        base, settings = self._base, self._settings
        same = np.isclose(self._map, _read(self._ours["output"]), 0, _TOLERANCE)[self._mapped]
        row = {
            "Workload": self._workload.name,
            "Million pixels": f"{self._map.size / 1e6:.1f}",
            "Baseline": f"{base:.1f} s",
            "Python API": f"{api:.1f} s, {base / api:.1f}x",
            "In memory, one thread": f"{self._memory_ratio():.1f}x",
            "Same answer": f"{same.mean():.2%}",
        }
        if settings.qgis:
            small = self._workload.scene(settings.scale / 4)
            _, small_peak = _qgis(self._saved, small, self._ours, settings.threads)
            elapsed, peak = _qgis(self._saved, self._scene, self._ours, settings.threads)
            row["qgis_process"] = f"{elapsed:.1f} s, {base / elapsed:.1f}x"
            row["Its peak at 1/4 and full size"] = f"{small_peak:.0f} MB, {peak:.0f} MB"
        return row

    def _memory_ratio(self) -> float:
        """The ratio of times a pixel, on the path that the scene takes, once all is compiled."""
        columns = self._columns
        with threadpool_limits(1), Jit(True, self._map.size).chosen():
            self._model.predict_bands(columns[:, :_WARMING_ROWS])
            ours = seconds(lambda: self._model.predict_bands(columns)) / columns.shape[1]
        return self._base_a_pixel / ours


def _corner(scene: Path, nodata: float | None) -> Array:
    """The valid pixels of the scene's corner, as (bands, pixels)."""
    dataset = gdal.Open(str(scene))
    side = min(1024, dataset.RasterXSize)
    columns = dataset.ReadAsArray(0, 0, side, side).reshape(dataset.RasterCount, -1)
    return np.asarray(columns.compress((columns != nodata).all(axis=0), axis=1))


def _qgis(model: Path, scene: Path, paths: dict[str, Path], threads: int) -> tuple[float, float]:
    inputs = f"MODEL={model}", f"RASTERS={scene}", f"THREADS={threads}"
    outputs = [f"{name.upper()}={path}" for name, path in paths.items()]
    return command_cost(["qgis_process", "run", "landlearn:predict", "--", *inputs, *outputs])


def _read(path: Path) -> Array:
    return np.asarray(gdal.Open(str(path)).ReadAsArray())
