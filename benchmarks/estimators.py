"""Prediction by every other estimator, each against its equivalent in scikit-learn or XGBoost."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
import workloads
from case import Row, Settings
from prediction import compare
from sklearn import ensemble, linear_model, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from workloads import TREES, Array, Workload

from landlearn.core import Job, Method, prepare_samples
from landlearn.core.models.learners import CLASSIFIERS
from landlearn.core.models.predictors.stage import Stage
from landlearn.core.models.reduction import LANDMARKS

Pair = tuple[Method, Any]

_COMPONENTS = 20
_KERNEL_ROWS = 256
_BOOSTING = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "min_child_weight": 0.5,
    "max_bin": 64,
    "n_jobs": 1,
    "random_state": 0,
}


def classifiers(settings: Settings) -> Iterator[Row]:
    """Class and probability maps. The two sides regularise maximum likelihood differently."""
    for workload in workloads.main_ones(settings.workloads):
        for method, estimator in _classifiers():
            yield _row(workload, method, estimator, "class", settings)


def regressors(settings: Settings) -> Iterator[Row]:
    """Maps of values, and of their spread for the forest."""
    for workload in workloads.main_ones(settings.workloads):
        for method, estimator in _regressors(len(workload.image)):
            yield _row(workload, method, estimator, "value", settings)


def kernel_pca(settings: Settings) -> Iterator[Row]:
    """Kernel PCA on as many landmarks, then logistic regression or naive Bayes.

    The baseline takes whole windows, as for every estimator, or else blocks that fit the cache.
    """
    finals = {"logistic": _logistic, "naive_bayes": GaussianNB}
    kinds = {"windows": KernelPCA, "blocks": _BlockedKernelPCA}
    for workload, final, rows in product(workloads.main_ones(settings.workloads), finals, kinds):
        scaled = StandardScaler().fit_transform(workload.samples)
        reduction = kinds[rows](_COMPONENTS, kernel="rbf", random_state=0)
        reduction.fit(np.random.default_rng(0).permutation(scaled)[:LANDMARKS])
        estimator = _scaled(FrozenEstimator(reduction), finals[final]())
        method = Method(final, reduction="kpca", components=_COMPONENTS)
        yield {"Baseline takes": rows, **_row(workload, method, estimator, "class", settings)}


def perceptrons(settings: Settings) -> Iterator[Row]:
    """Against scikit-learn's default of 100 units, and against as many as ours, both in float32.

    The two sides fit on other batches, so their answers differ.
    """
    sizes = 100, CLASSIFIERS["mlp"].hyperparameters["units"].default
    for workload, units in product(workloads.main_ones(settings.workloads), sizes):
        options = {"hidden_layer_sizes": (units,), "early_stopping": True, "random_state": 0}
        regressor = _scaled(MLPRegressor(**options))
        estimators = {
            "class": _scaled(MLPClassifier(**options)),
            "value": TransformedTargetRegressor(regressor, transformer=StandardScaler()),
        }
        for field, estimator in estimators.items():
            row = _row(workload, Method("mlp"), estimator, field, settings)
            yield {"Target": field, "Baseline units": str(units), **row}


class _BlockedKernelPCA(KernelPCA):
    """Keeps the kernel matrix small: that of a whole window takes hundreds of megabytes."""

    def transform(self, X: Array) -> Array:
        blocks = np.array_split(X, -(-len(X) // _KERNEL_ROWS))
        return np.vstack([KernelPCA.transform(self, block) for block in blocks])


def _classifiers() -> Iterator[Pair]:
    yield Method("extra_trees"), ensemble.ExtraTreesClassifier(TREES, random_state=0)
    if find_spec("xgboost"):
        from xgboost import XGBClassifier

        yield Method("xgboost"), XGBClassifier(**_BOOSTING)
    yield Method("cart", "alpha=0"), tree.DecisionTreeClassifier(random_state=0)
    yield Method("knn"), _scaled(KNeighborsClassifier())
    yield (
        Method("maximum_likelihood", "priors=proportional; shrinkage=0.1"),
        _scaled(QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1)),
    )
    yield Method("logistic"), _scaled(_logistic())
    yield Method("naive_bayes"), GaussianNB()


def _regressors(features: int) -> Iterator[Pair]:
    leaves = {"min_samples_leaf": 5, "random_state": 0}
    forest = ensemble.RandomForestRegressor(TREES, max_features=features // 3, **leaves)
    yield Method("random_forest"), forest
    yield Method("cart", "alpha=0"), tree.DecisionTreeRegressor(**leaves)
    yield (
        Method("svm"),
        TransformedTargetRegressor(_scaled(SVR(C=10)), transformer=StandardScaler()),
    )
    if find_spec("xgboost"):
        from xgboost import XGBRegressor

        yield Method("xgboost"), XGBRegressor(**_BOOSTING)
    yield Method("linear"), linear_model.LinearRegression()


def _scaled(*steps: Any) -> Any:
    return make_pipeline(StandardScaler(), *steps)


def _logistic() -> Any:
    return linear_model.LogisticRegression(max_iter=500)


def _row(workload: Workload, method: Method, estimator: Any, field: str, settings: Settings) -> Row:
    # XGBoost takes only classes that are numbered from 0.
    indices = np.unique(workload.codes, return_inverse=True)[1]
    y = indices if field == "class" else workload.target
    stages = _stages(workload, method, field, y, Job(threads=settings.threads))
    estimator.fit(workload.samples, y)
    return {"Estimator": method.estimator, **compare(workload, estimator, stages, settings)}


def _stages(workload: Workload, method: Method, field: str, y: Array, job: Job) -> list[Stage]:
    """One fit, without the searches and the validation of a training."""
    target = {} if field == "class" else {"target_field": field}
    samples = prepare_samples(workload.table(field, y), **target, job=job.quiet())
    pipeline = method.recipe(samples, 0).fit(samples, job)
    return [*pipeline.preparation.stages, pipeline.fitted.stage]
