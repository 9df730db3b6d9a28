"""Training with validation and a report, against scikit-learn's fit and cross_val_predict."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tables
from case import Row, Settings, both_ways, scratch
from joblib import parallel_config
from measure import seconds
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from workloads import TREES, Array

from landlearn import core
from landlearn.core.samples.folds import make_folds

_SIZES = (("A", 500), ("B", 1000), ("A", 10_000))
_SVM = {"cost": 10, "gamma": 0.1}


def classifiers(settings: Settings) -> Iterator[Row]:
    """From a GeoPackage to a validated model, on the same folds and threads.

    Only our side saves the model, writes a report and finds a forest's out-of-bag importances.
    The SVM's cost and gamma are given, as svm_grid times their search.
    """
    svm = make_pipeline(StandardScaler(), SVC(C=_SVM["cost"], gamma=_SVM["gamma"]))
    forest = RandomForestClassifier(TREES, random_state=0)
    for name, count in _SIZES:
        if name in settings.workloads:
            path = tables.samples(name, settings.scaled(count, 200))
            yield _compare("trainrandomforest", "random_forest", {}, forest, path, settings)
            yield _compare("trainsvm", "svm", _SVM, svm, path, settings)


def splits(path: Path, **options: Any) -> list[tuple[Array, Array]]:
    """Landlearn's folds. A row that it never scores joins the first, as scikit-learn needs all."""
    folds = make_folds(core.prepare_samples(path, **options, job=core.Job().quiet()), 5, 0)
    held = (folds.fold[0].clip(0) == fold for fold in range(folds.count))
    return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held]


def validate(estimator: Any, X: Array, y: Array, folds: Any, threads: int) -> tuple[Array, Any]:
    """Held-out predictions and a fit on all rows, with threads over trees or else over folds."""
    estimator = clone(estimator)
    if hasattr(estimator, "n_estimators"):
        estimator, threads = estimator.set_params(n_jobs=threads), 1
    with threadpool_limits(1), parallel_config("threading"):
        return cross_val_predict(estimator, X, y, cv=folds, n_jobs=threads), estimator.fit(X, y)


def train(path: Path, method: core.Method, folder: Path, job: core.Job, **options: Any) -> Any:
    """What a training algorithm does, through the Python API."""
    result = core.train(core.prepare_samples(path, **options, job=job), method, job=job)
    core.save_model(result.model, folder / "api.landlearn", job)
    core.write_report(result, folder / "api.html", job=job)
    return result


def _compare(
    algorithm: str, kind: str, given: dict[str, Any], peer: Any, path: Path, settings: Settings
) -> Row:
    folds, (X, y), theirs, ours = splits(path), tables.read(path, "class"), [], []
    method = core.Method(kind, given or None)
    base = seconds(lambda: theirs.extend(validate(peer, X, y, folds, settings.threads)))
    with scratch() as folder:
        outputs = {"model": folder / "model.landlearn", "report": folder / "report.html"}
        cells = both_ways(
            settings,
            algorithm,
            {"samples": path, "threads": settings.threads, **given, **outputs},
            lambda: ours.append(train(path, method, folder, settings.job)),
            base,
        )
    return {
        "Algorithm": algorithm,
        "Table": f"{len(X):,} x {X.shape[1]}",
        **cells,
        "Accuracy: peer, ours": f"{np.mean(theirs[0] == y):.1%}, {ours[0].cv_accuracy:.1%}",
    }
