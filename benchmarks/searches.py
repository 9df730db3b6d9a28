"""Searching for settings, against scikit-learn's own search."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import workloads
from case import Row, Settings
from joblib import parallel_config
from measure import seconds
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from workloads import Workload

from landlearn.core import Job, Method, prepare_samples
from landlearn.core.models.search import Plan, tune
from landlearn.core.models.training import bounded_iterations
from landlearn.core.samples.folds import make_folds
from landlearn.core.samples.subsampling import search_subset

_FOLDS = 5


def svm_grid(settings: Settings) -> Iterator[Row]:
    """The default 7 x 7 grid against GridSearchCV, on the same rows, folds and threads."""
    for workload in workloads.main_ones(settings.workloads):
        yield _compare(workload, Job(threads=settings.threads).quiet())


def _compare(workload: Workload, job: Job) -> Row:
    samples = prepare_samples(workload.table("class", workload.codes), job=job)
    samples = samples.take(search_subset(samples, 0))
    method, folds = Method("svm"), make_folds(samples, _FOLDS, 0)
    plan = Plan.fixed(method.recipe(samples, 0), folds)
    grid, found = method.grid(plan.final), []
    theirs = GridSearchCV(
        make_pipeline(StandardScaler(), SVC()),
        {f"svc__{name}": values for name, values in grid.items()},
        cv=[folds.split(fold) for fold in range(folds.count)],
        refit=False,
    )
    with threadpool_limits(1), parallel_config("threading", n_jobs=job.workers):
        base = seconds(lambda: theirs.fit(samples.X, samples.y))
    with bounded_iterations():
        api = seconds(lambda: found.extend(tune(samples, folds, plan, grid, job)))
    return {
        "Workload": workload.name,
        "Samples": f"{len(samples):,}",
        "GridSearchCV": f"{base:.1f} s",
        "Python API": f"{api:.1f} s, {base / api:.1f}x",
        "Best accuracy of each": f"{theirs.best_score_:.2%}, {np.max(found[1].scores):.2%}",
    }
