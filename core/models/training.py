"""The one path from samples to a validated model."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import sklearn
from sklearn.exceptions import ConvergenceWarning

from ..metrics.scores import Confusion, Residuals
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.text import counted
from ..runtime.versions import require_supported, versions
from ..samples.dataset import Samples, SamplesLike, as_samples
from ..samples.folds import Folds, make_folds
from ..samples.subsampling import quota_draw
from .export import export_model
from .learner import Fitted
from .predictors.kernels import SupportVectors
from .recipe import Method, MethodLike, Pipeline, Recipe, as_method
from .results import CrossValidation, Regression, RegressionValidation, Trained, Training
from .search import Plan, describe, tune

require_supported(sklearn)

UNRECOGNISED = "The model does not recognise even the training samples of"
_CHECKED_ROWS = 200


def train(
    samples: SamplesLike,
    method: MethodLike = "random_forest",
    *,
    folds: int = 5,
    seed: int = 0,
    job: Job | None = None,
) -> Training | Regression:
    """Tune, cross-validate and fit a model on all the samples' features.

    Samples prepared with a `target_field` give a `Regression`.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> training = core.train(table, core.Method("random_forest", "trees=20"))
    >>> training.cv_accuracy > 0.9
    True
    """
    job, method = job or Job(), as_method(method)
    samples = as_samples(samples, job)
    partition = make_folds(samples, folds, seed)
    plan = Plan.fixed(method.recipe(samples, seed), partition)
    fit = fit_plan if samples.target_type.is_classification else _regress
    return fit(plan, method, samples, partition, job)


def fit_plan(plan: Plan, method: Method, samples: Samples, folds: Folds, job: Job) -> Training:
    """Tune a classifier's plan, validate the recipes of the folds, and fit the final one."""
    trained, predicted, tested = _run(plan, method, samples, folds, job)
    validation = CrossValidation.of(samples, folds, predicted) if folds.is_assessable else None
    held = samples.test
    test = Confusion.of(held.names, tested, held.y, held.weights) if held else None
    return _recorded(Training(**vars(trained), validation=validation, test=test), method, job)


def _regress(plan: Plan, method: Method, samples: Samples, folds: Folds, job: Job) -> Regression:
    trained, predicted, tested = _run(plan, method, samples, folds, job)
    validation = RegressionValidation.of(samples, folds, predicted) if folds.is_assessable else None
    test = Residuals(tested, samples.test.y, samples.test.weights) if samples.test else None
    return _recorded(Regression(**vars(trained), validation=validation, test=test), method, job)


def _run(
    plan: Plan, method: Method, samples: Samples, folds: Folds, job: Job
) -> tuple[Trained, Array, Array]:
    """The model, and its predictions for the samples when held out and for the test samples."""
    job.info(
        f"{plan.final.learner.title} on {counted(len(samples), 'sample')} in "
        f"{counted(len(np.unique(samples.groups)), 'group')}, with "
        f"{counted(len(plan.final.columns), 'feature')}."
    )
    search = None
    with bounded_iterations():
        inputs = 0
        if method.tune and (plan.final.reduction.steps or samples.categories):
            inputs = job.without_progress().call(lambda: plan.final.prepare(samples)[1].X.shape[1])
        if (grid := method.grid(plan.final, inputs)) and folds.count:
            plan, search = tune(samples, folds, plan, grid, job.part(0, 0.5))
            job = job.part(0.5, 1)
        pipeline, fitted, predicted, seconds = _fit_all(plan, samples, folds, job)
    for step in pipeline.preparation.projections:
        kept = len(step.names)
        job.info(
            f"{step.kind.upper()} keeps {counted(kept, 'component')}, "
            f"with {step.shares[:kept].sum():.1%} of the variance."
        )
    job.info(f"Settings: {describe(plan.final.params)}.")
    held, tested = samples.test, np.zeros(0)
    if held:
        tested = job.without_progress().call(lambda: pipeline.predict(held.X))
    lost = job.without_progress().call(lambda: _lost_classes(pipeline, samples, folds, predicted))
    trained = Trained(
        model=export_model(pipeline, fitted, samples),
        samples=samples,
        recipe=plan.final,
        projections=pipeline.preparation.projections,
        search=search,
        out_of_bag=fitted.out_of_bag,
        remarks=(
            *method.remarks(plan.final.learner),
            *fitted.remarks,
            *lost,
            *_caveats(samples, folds),
        ),
        fit_seconds=seconds,
    )
    return trained, predicted, tested


@contextmanager
def bounded_iterations() -> Iterator[None]:
    """Silence scikit-learn about iteration limits: searches hit them on purpose."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        yield


def _fit_all(
    plan: Plan, samples: Samples, folds: Folds, job: Job
) -> tuple[Pipeline, Fitted, Array, float]:
    """The final fit, calibrated if it has margins, the held-out predictions, and the fit's time."""
    predicted = np.zeros_like(samples.y)
    margins = np.full((samples.n_classes, len(samples)), -np.inf, np.float32)
    final: list[tuple[Pipeline, float]] = []

    def fit(task: tuple[Recipe, int | None, bool], job: Job) -> None:
        recipe, fold, is_scored = task
        if fold is None:
            start = time.perf_counter()
            final.append((recipe.fit(samples, job, is_final=True), time.perf_counter() - start))
            return
        rows, held = folds.split(fold)
        if fit_predict := recipe.learner.fit_predict:
            steps = job.without_progress()
            preparation, data = steps.call(lambda: recipe.prepare(samples.take(rows)))
            inputs = steps.call(lambda: preparation.transform(samples.X[held]))
            predicted[held] = preparation.decode(fit_predict(data, recipe.params, inputs, job))
            return
        pipeline = recipe.fit(samples.take(rows), job)
        if is_scored:
            predicted[held] = job.without_progress().call(lambda: pipeline.predict(samples.X[held]))
        stage = pipeline.fitted and pipeline.fitted.stage
        if isinstance(stage, SupportVectors) and recipe.params == plan.final.params:
            X = pipeline.preparation.transform(samples.X[held])
            margins[np.ix_(pipeline.preparation.classes, held)] = stage.margins(X.T)

    tasks = [(plan.final, None, False), *((r, fold, True) for fold, r in enumerate(plan.by_fold))]
    if plan.final.learner.is_threaded:
        for done, task in enumerate(tasks):
            fit(task, job.part(done / len(tasks), (done + 1) / len(tasks)))
    else:
        list(job.part(0, 0.9).map(lambda task: fit(task, job), tasks))
    ((pipeline, seconds),) = final
    fitted = pipeline.fitted
    if fitted is None:
        raise LandlearnError(f"'{samples.name}' has only one class. Label at least two.")
    if isinstance(fitted.stage, SupportVectors):
        from .svm import fit_temperature  # other estimators need not load scikit-learn's SVMs

        # Margins have the scale of their settings, so only folds with the final ones calibrate.
        other = [f for f, recipe in enumerate(plan.by_fold) if recipe.params != plan.final.params]
        if 2 * len(other) > folds.count:
            extra = [(plan.by_fold[fold].set(plan.final.params), fold, False) for fold in other]
            list(job.part(0.9, 1).map(lambda task: fit(task, job), extra))
        temperature = job.without_progress().call(
            lambda: fit_temperature(margins, samples.y, samples.weights)
        )
        fitted = fitted._replace(stage=replace(fitted.stage, temperature=temperature))
    return pipeline, fitted, predicted, seconds


def _lost_classes(
    pipeline: Pipeline, samples: Samples, folds: Folds, predicted: Array
) -> list[str]:
    """A remark on the classes that the model does not give even to their own samples."""
    if not samples.target_type.is_classification:
        return []
    quotas = np.full(samples.n_classes, _CHECKED_ROWS)
    found = np.bincount(samples.y, folds.scored & (predicted == samples.y), samples.n_classes)
    quotas[found >= _CHECKED_ROWS / 10] = 0  # the models of the folds have shown enough
    if not len(rows := quota_draw(samples.y, quotas, 0)):
        return []
    y = samples.y[rows]
    lost = np.setdiff1d(y, y[pipeline.predict(samples.X[rows]) == y])
    remark = (
        f"{UNRECOGNISED}: "
        f"{listing(samples.legend.names[index] for index in lost)}. Expect none of that on the "
        "map. Check those labels, add samples, balance the classes or try a random forest."
    )
    return [remark] if len(lost) else []


def _caveats(samples: Samples, folds: Folds) -> Iterator[str]:
    if test := samples.test:
        seen = {row.tobytes() for row in samples.X}
        share = np.mean([row.tobytes() in seen for row in test.X])
        # With few bands, unrelated pixels coincide too, about as often as training rows do.
        if share > 0.05 + 2 * (1 - len(seen) / len(samples)) or share == 1:
            yield (
                f"{share:.0%} of the test samples equal a training sample, so their figure is too "
                "good. Split the samples so that whole groups stay apart."
            )
    if not (folds.is_assessable or samples.target_type.is_classification):
        yield "Accuracy cannot be assessed, because the samples are one group. Add others."
    elif not folds.is_assessable:
        yield (
            "Accuracy cannot be assessed, because fewer than two classes have more than one "
            "group of samples. Draw several separate polygons or points for each class."
        )
    elif not folds.scored.all():
        names = [samples.legend.names[index] for index in np.unique(samples.y[~folds.scored])]
        yield (
            f"Trained on but not assessable, having a single group of samples: {listing(names)}. "
            "Label them in more places."
        )


def _recorded[Result: (Training, Regression)](result: Result, method: Method, job: Job) -> Result:
    """Log the result, and record it in the model."""
    recipe, figures = result.recipe, result.figures
    style = result.figure_format
    if result.validation:
        job.info(result.validation.summary())
    if result.oob_error is not None:
        job.info(
            f"Out-of-bag error: {result.oob_error:{style}}. It is optimistic where samples come "
            "in groups, as each is predicted by trees that saw its neighbours."
        )
    for name, title in (("test_accuracy", "Accuracy"), ("test_rmse", "RMSE")):
        if figures.get(name) is not None:
            job.info(f"{title} on the test samples: {figures[name]:{style}}.")
    for remark in result.remarks:
        job.warn(remark)
    settings = {
        "estimator": method.estimator,
        "hyperparameters": dict(recipe.params),
        "balance": recipe.balance,
        "reduction": vars(recipe.reduction),
        "seed": int(recipe.seed),
        "samples": len(result.samples),
    }
    validation = {**figures, **(result.validation.record() if result.validation else {})}
    model = replace(result.model, settings=settings, validation=validation, versions=versions())
    return replace(result, model=model)
