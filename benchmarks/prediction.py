"""Prediction, file to file with classes and probabilities or with values, against the baseline."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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
from landlearn.core.models.predictors.kernel import SupportVectors
from landlearn.core.models.predictors.stage import Stage
from landlearn.core.models.predictors.standardise import Standardise

_SVM_COST = 10.0
_BASELINE_ROWS = 1 << 16
_TOLERANCE = 0.01  # for values of a regressor, whose target spans several units


def forest(settings: Settings) -> Iterator[Row]:
    """Random forest prediction."""
    for workload in map(workloads.load, settings.workloads):
        fitted = RandomForestClassifier(workloads.TREES, random_state=0, n_jobs=settings.threads)
        fitted.fit(workload.samples, workload.codes).set_params(n_jobs=1)
        votes = ForestVotes.from_trees(fitted.estimators_, len(workload.image), fitted.n_classes_)
        yield compare(workload, fitted, (votes,), settings)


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
    scene, threads = workload.scene(settings.scale), settings.threads
    codes = getattr(fitted, "classes_", [])
    model = Model(workload.features, Legend.from_codes(codes), stages, target="value")
    names = (
        ["output", "probability"] if len(codes) else ["output", "uncertainty"][: model.n_outputs]
    )
    with TemporaryDirectory(dir=workloads.CACHE) as name:
        folder = Path(name)
        saved = folder / "model.landlearn"
        save_model(model, saved)
        theirs = [folder / f"their_{name}.tif" for name in names]
        ours = {name: folder / f"{name}.tif" for name in names}
        base = seconds(lambda: baseline.predict(fitted, scene, theirs, threads))
        api = seconds(lambda: predict(saved, [scene], **ours, job=Job(threads=threads)))
        their_map, our_map = _read(theirs[0]), _read(ours["output"])
        mapped = np.isin(their_map, codes) if len(codes) else np.isfinite(their_map)
        row = {
            "Workload": workload.name,
            "Million pixels": f"{our_map.size / 1e6:.1f}",
            "Baseline": f"{base:.1f} s",
            "Python API": f"{api:.1f} s, {base / api:.1f}x",
            "In memory, one thread": f"{_memory_ratio(workload, fitted, model, scene):.1f}x",
            "Same answer": f"{np.isclose(their_map, our_map, 0, _TOLERANCE)[mapped].mean():.2%}",
        }
        if settings.qgis:
            _, small_peak = _qgis(saved, workload.scene(settings.scale / 4), ours, threads)
            elapsed, peak = _qgis(saved, scene, ours, threads)
            row["qgis_process"] = f"{elapsed:.1f} s, {base / elapsed:.1f}x"
            row["Its peak at 1/4 and full size"] = f"{small_peak:.0f} MB, {peak:.0f} MB"
    return row


def _memory_ratio(workload: Workload, fitted: Any, model: Model, scene: Path) -> float:
    """The ratio of times a pixel, on the valid pixels of the scene's corner."""
    dataset = gdal.Open(str(scene))
    side = min(1024, dataset.RasterXSize)
    columns = dataset.ReadAsArray(0, 0, side, side).reshape(dataset.RasterCount, -1)
    columns = columns.compress((columns != workload.nodata).all(axis=0), axis=1)
    rows = np.ascontiguousarray(columns[:, :_BASELINE_ROWS].T, np.float32)
    with threadpool_limits(1):
        theirs = seconds(lambda: baseline.outputs(fitted, rows)) / len(rows)
        return theirs / (seconds(lambda: model.apply(columns)) / columns.shape[1])


def _qgis(model: Path, scene: Path, paths: dict[str, Path], threads: int) -> tuple[float, float]:
    # It exits with 1 if the plugin is already enabled.
    subprocess.run(["qgis_process", "plugins", "enable", "landlearn"], capture_output=True)
    inputs = f"MODEL={model}", f"RASTERS={scene}", f"THREADS={threads}"
    outputs = [f"{name.upper()}={path}" for name, path in paths.items()]
    return command_cost(["qgis_process", "run", "landlearn:predict", "--", *inputs, *outputs])


def _read(path: Path) -> Array:
    return np.asarray(gdal.Open(str(path)).ReadAsArray())
