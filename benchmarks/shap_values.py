"""SHAP values of forests against the `shap` package, which has to be installed."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec
from time import process_time

import numpy as np
import workloads
from case import Row, Settings
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from landlearn import core
from landlearn.core.models.predictors.forest import ForestVotes
from landlearn.core.models.predictors.tree_values import ForestMean
from landlearn.core.rasters.legend import LandClass, Legend

_ROWS = 1000
_CHECKED_ROWS = 50


def trees(settings: Settings) -> Iterator[Row]:
    """CPU time for the same scikit-learn forest and 1,000 samples, on one thread.

    `TreeExplainer` gives every class, and Landlearn the predicted one. Its default is
    path-dependent. Its interventional values, from which the difference is measured, have the same
    background, and their time is scaled from 50 samples.
    """
    if not find_spec("shap"):
        yield {"Skipped": "The package shap is not installed."}
        return
    import shap

    for workload in workloads.main_ones(settings.workloads):
        X = workload.samples.astype(np.float32)
        rows = X[np.random.default_rng(0).permutation(len(X))[:_ROWS]]
        table = core.Table("rows", dict(zip(workload.features, rows.T.astype(float), strict=True)))
        for is_classifier in True, False:
            forest, model = _fitted(workload, settings.scaled(workload.trees), is_classifier)
            start = process_time()
            found = core.shap_values(model, table, job=core.Job(1).quiet())
            ours = process_time() - start
            shap.TreeExplainer(forest).shap_values(rows, check_additivity=False)
            theirs = process_time() - start - ours
            some, start = np.arange(_CHECKED_ROWS), process_time()
            expected = shap.TreeExplainer(forest, found.background).shap_values(rows[some])
            alike = (process_time() - start) * len(rows) / len(some)
            expected = expected[some, :, found.classes[some]] if is_classifier else expected
            yield {
                "Workload": workload.name,
                "Forest": "classifier" if is_classifier else "regressor",
                "Landlearn": f"{ours:.2f} s",
                "Path-dependent": f"{theirs:.2f} s, {theirs / ours:.1f}x",
                "Interventional": f"{alike:.2f} s, {alike / ours:.1f}x",
                "Largest difference": f"{np.abs(found.values[some] - expected).max():.0e}",
            }


def _fitted(
    workload: workloads.Workload, count: int, is_classifier: bool
) -> tuple[object, core.Model]:
    """A forest, and the model of the same trees."""
    X, width = workload.samples, len(workload.features)
    if not is_classifier:
        forest = RandomForestRegressor(count, max_features=1 / 3, random_state=0)
        stage = ForestMean.from_trees(forest.fit(X, workload.target).estimators_, width)
        return forest, core.Model(workload.features, Legend(()), [stage])
    forest = RandomForestClassifier(count, random_state=0).fit(X, workload.codes)
    legend = Legend(tuple(LandClass(c, str(c), "#808080") for c in forest.classes_.tolist()))
    stage = ForestVotes.from_trees(forest.estimators_, width, len(legend))
    return forest, core.Model(workload.features, legend, [stage])
