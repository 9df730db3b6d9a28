"""The one path from samples to a validated model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..accuracy.metrics import Confusion
from ..arrays import Array
from ..errors import LandlearnError, listing
from ..job import Job
from ..samples.dataset import Samples, SamplesLike, as_samples
from ..samples.folds import Folds, make_folds
from ..text import counted
from ..versions import versions
from .calibration import fit_temperature
from .learner import Fitted
from .method import Method, MethodLike, as_method
from .model import Model
from .out_of_bag import OutOfBag
from .predictors.kernel import SupportVectors
from .recipe import Pipeline, Recipe
from .search import Plan, Search, describe, tune
from .validation import CrossValidation


@dataclass(frozen=True, eq=False)
class Training:
    """A model and the evidence about it. Parts that do not apply are None."""

    model: Model
    samples: Samples
    recipe: Recipe
    validation: CrossValidation | None
    search: Search | None
    out_of_bag: OutOfBag | None
    test: Confusion | None
    remarks: tuple[str, ...]

    @property
    def cv_accuracy(self) -> float | None:
        """None if too few classes have more than one group."""
        return self.validation.accuracy if self.validation else None

    @property
    def oob_error(self) -> float | None:
        error = self.out_of_bag.error if self.out_of_bag else math.nan
        return None if math.isnan(error) else error

    @property
    def test_accuracy(self) -> float | None:
        return self.test.accuracy if self.test else None


def train(
    samples: SamplesLike,
    method: MethodLike = "random_forest",
    *,
    folds: int = 5,
    seed: int = 0,
    job: Job | None = None,
) -> Training:
    """Tune, cross-validate and fit a model on all the samples' features."""
    job, method = job or Job(), as_method(method)
    samples = as_samples(samples, job)
    partition = make_folds(samples, folds, seed)
    plan = Plan.fixed(method.recipe(samples, seed), partition)
    return carry_out(plan, method, samples, partition, job)


def carry_out(plan: Plan, method: Method, samples: Samples, folds: Folds, job: Job) -> Training:
    """Tune the plan's recipes, validate those of the folds, and fit the final one."""
    job.info(
        f"{plan.final.learner.title} on {counted(len(samples), 'sample')} in "
        f"{counted(len(np.unique(samples.groups)), 'group')}, with "
        f"{counted(len(plan.final.columns), 'feature')}."
    )
    search = None
    with bounded_iterations():
        if (grid := method.grid(plan.final)) and folds.count:
            plan, search = tune(samples, folds, plan, grid, job.part(0, 0.5))
            job = job.part(0.5, 1)
        pipeline, fitted, predicted = _fit_all(plan, samples, folds, job)
    job.info(f"Settings: {describe(plan.final.params)}.")
    validation = CrossValidation.of(samples, folds, predicted) if folds.is_honest else None
    test = None
    if held := samples.test:
        answers = job.part(1, 1).call(lambda: pipeline.predict(held.X))
        test = Confusion.of(held.names, answers, held.y)
    training = Training(
        model=_model(pipeline, fitted, samples),
        samples=samples,
        recipe=plan.final,
        validation=validation,
        search=search,
        out_of_bag=fitted.out_of_bag,
        test=test,
        remarks=(*fitted.remarks, *_caveats(samples, validation)),
    )
    _log(training, job)
    return replace(training, model=replace(training.model, **_records(training, method)))


@contextmanager
def bounded_iterations() -> Iterator[None]:
    """Silence scikit-learn about iteration limits: searches hit them on purpose."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        yield


def _fit_all(
    plan: Plan, samples: Samples, folds: Folds, job: Job
) -> tuple[Pipeline, Fitted, Array]:
    """The final fit, calibrated if it has margins, and each sample's held-out prediction."""
    predicted = np.zeros(len(samples), np.int64)
    margins = np.full((samples.n_classes, len(samples)), -np.inf, np.float32)
    final: list[Pipeline] = []

    def fit(task: tuple[Recipe, int | None, bool], job: Job) -> None:
        recipe, fold, is_scored = task
        if fold is None:
            final.append(recipe.fit(samples, job, is_final=True))
            return
        rows, held = folds.split(fold)
        pipeline = recipe.fit(samples.take(rows), job)
        if is_scored:
            predicted[held] = job.part(1, 1).call(lambda: pipeline.predict(samples.X[held]))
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
    (pipeline,) = final
    fitted = pipeline.fitted
    if fitted is None:
        raise LandlearnError(f"'{samples.name}' has only one class. Label at least two.")
    if isinstance(fitted.stage, SupportVectors):
        # Margins have the scale of their settings, so only folds with the final ones calibrate.
        other = [f for f, recipe in enumerate(plan.by_fold) if recipe.params != plan.final.params]
        if 2 * len(other) > folds.count:
            extra = [(plan.by_fold[fold].set(plan.final.params), fold, False) for fold in other]
            list(job.part(0.9, 1).map(lambda task: fit(task, job), extra))
        temperature = job.part(1, 1).call(lambda: fit_temperature(margins, samples.y))
        fitted = fitted._replace(stage=replace(fitted.stage, temperature=temperature))
    return pipeline, fitted, predicted


def _model(pipeline: Pipeline, fitted: Fitted, samples: Samples) -> Model:
    preparation = pipeline.preparation
    X = samples.X[:, preparation.columns]
    return Model(
        features=[samples.features[column] for column in preparation.columns],
        legend=samples.legend,
        stages=(*preparation.stages, fitted.stage),
        sampled=samples.sampled,
        ranges=np.nan_to_num([np.fmin.reduce(X), np.fmax.reduce(X)]).T.copy(),
        fill=preparation.fill,
    )


def _records(training: Training, method: Method) -> dict[str, Any]:
    recipe = training.recipe
    settings = {
        "estimator": method.estimator,
        "hyperparameters": dict(recipe.params),
        "balance": recipe.balance,
        "seed": int(recipe.seed),
        "samples": len(training.samples),
    }
    validation = {
        **(training.validation.record() if training.validation else {}),
        "oob_error": training.oob_error,
        "test_accuracy": training.test_accuracy,
    }
    return {"settings": settings, "validation": validation, "versions": versions()}


def _caveats(samples: Samples, validation: CrossValidation | None) -> Iterator[str]:
    if validation is None:
        yield (
            "Accuracy cannot be assessed, because fewer than two classes have more than one "
            "group of samples. Draw several separate polygons or points for each class."
        )
    elif validation.unassessed:
        yield (
            "Trained on but not assessable, having a single group of samples: "
            f"{listing(validation.unassessed)}. Label them in more places."
        )


def _log(training: Training, job: Job) -> None:
    if training.validation:
        job.info(training.validation.summary())
    if training.oob_error is not None:
        job.info(
            f"Out-of-bag error: {training.oob_error:.1%}. It is optimistic where samples come "
            "in groups, as each is judged by trees that saw its neighbours."
        )
    if training.test:
        job.info(f"Accuracy on the test samples: {training.test.accuracy:.1%}.")
    for remark in training.remarks:
        job.warn(remark)
