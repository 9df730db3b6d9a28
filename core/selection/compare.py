"""Crossing classifiers, selections, reductions and feature sets on the same folds."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import astuple, replace
from itertools import product

import numpy as np

from ..models.hyperparameters import share_out
from ..models.learners import CLASSIFIERS
from ..models.recipe import Method, Shared
from ..models.results import Training
from ..models.search import Plan
from ..models.training import fit_plan
from ..rasters.missing import filled
from ..runtime.errors import LandlearnError, require_choice
from ..runtime.job import Job
from ..runtime.limits import MAX_CANDIDATES
from ..runtime.options import CRITERIA, DEFAULT_CLASSIFIERS, REDUCTIONS, SELECTORS
from ..runtime.text import Names, counted, split_names
from ..samples.dataset import Samples, SamplesLike, as_samples
from ..samples.folds import make_folds
from .comparison import (
    Comparison,
    Entry,
    FeatureSet,
    FeatureSets,
    Row,
    choose_winner,
    resolve_sets,
    tested_rows,
    undominated,
)
from .select import NothingSelected, SelectionSettings, select_with

_TIMED_ROWS = 1 << 14


def compare_classifiers(
    samples: SamplesLike,
    classifiers: Names = DEFAULT_CLASSIFIERS,
    methods: Names = "none",
    reductions: Names = "none",
    feature_sets: FeatureSets = None,
    *,
    pairs: bool = False,
    choose_by: str = "accuracy",
    cos_weight: float = 3,
    base: Method | None = None,
    selection: SelectionSettings | None = None,
    folds: int = 5,
    seed: int = 0,
    job: Job | None = None,
) -> Comparison:
    """Train and validate every combination, and keep the best by "accuracy" or by "cos".

    `base` gives all rows their tuning, balancing and components, and each classifier those of its
    hyperparameters that it has. `pairs` adds every pair of the feature sets.
    """
    job, base = job or Job(), base or Method()
    require_choice("choose_by", choose_by, CRITERIA)
    samples = as_samples(samples, job)
    partition = make_folds(samples, folds, seed)
    if not (samples.legend and partition.is_honest):
        raise LandlearnError(
            f"Classifiers cannot be compared on '{samples.name}': fewer than two classes have "
            "more than one group of samples. Label each class in several places."
        )
    sets = resolve_sets(feature_sets, samples.features, pairs)
    selectors = _choices("methods", methods, ("none", *SELECTORS))
    combinations = list(product(sets, selectors, _methods(base, classifiers, reductions, samples)))
    if len(combinations) > MAX_CANDIDATES:
        raise LandlearnError(
            f"That makes {len(combinations):,} models; the limit is {MAX_CANDIDATES:,}. Choose "
            "fewer classifiers, methods, reductions or feature sets."
        )
    entries: list[Entry] = []
    contenders: dict[int, Training] = {}
    shared = Shared()
    for done, (features, selector, method) in enumerate(combinations):
        step = job.part(done / len(combinations), (done + 1) / len(combinations)).quiet()
        title = _title(method.estimator, selector, method.reduction, features.name)
        part = samples.with_features(features.columns)
        recipe = replace(method.recipe(samples, seed), shared=shared)
        recipe = recipe.using(np.arange(len(part.features)))
        plan = Plan.fixed(recipe, partition)
        try:
            if selector != "none":
                settings = selection or SelectionSettings()
                plan = select_with(selector, recipe, part, settings, folds, step.part(0, 0.7)).plan
        except NothingSelected as error:
            job.warn(f"No row for {title}. {error}")
            continue
        training = fit_plan(plan, method, part, partition, step.part(0.7 * (selector != "none"), 1))
        entry = _entry(training, plan, method, selector, features, step.without_progress())
        row = entry.row
        job.info(
            f"{done + 1} of {len(combinations)}: {title}: {row.accuracy:.1%} with "
            f"{counted(row.n_features, 'feature')}."
        )
        entries.append(entry)
        contenders = undominated({**contenders, len(entries) - 1: training}, entries)
    if not entries:
        raise NothingSelected(samples.name, "any method")
    rows = tested_rows(entries, samples, partition, cos_weight, seed)
    winner, accuracy = choose_winner(entries, samples, partition, choose_by, cos_weight)
    job.info(
        f"The winner by {choose_by} is {_title(*astuple(rows[winner])[:4])}. With each fold "
        f"scored at the choice of the others, such a choice has an accuracy of {accuracy:.1%}."
    )
    return Comparison(rows, sets, winner, choose_by, cos_weight, accuracy, contenders[winner])


def _title(classifier: str, selector: str, reduction: str, feature_set: str) -> str:
    steps = [step for step in (classifier, selector, reduction) if step != "none"]
    return f"{' + '.join(steps)} on '{feature_set}'"


def _choices(argument: str, given: Names, options: Sequence[str]) -> list[str]:
    chosen = list(dict.fromkeys(split_names(given))) or [""]
    for name in chosen:
        require_choice(argument, name, options)
    return chosen


def _methods(base: Method, classifiers: Names, reductions: Names, samples: Samples) -> list[Method]:
    """Every classifier under every reduction, checked before any work is done."""
    names = _choices("classifiers", classifiers, list(CLASSIFIERS))
    settings = share_out(base.hyperparameters, [CLASSIFIERS[n].hyperparameters for n in names])
    methods = [
        replace(base, estimator=name, hyperparameters=own, reduction=reduction)
        for reduction in _choices("reductions", reductions, REDUCTIONS)
        for name, own in zip(names, settings, strict=True)
    ]
    for method in methods:
        method.grid(method.recipe(samples, 0))
    return methods


def _entry(
    training: Training, plan: Plan, method: Method, selector: str, features: FeatureSet, job: Job
) -> Entry:
    model, samples, validation = training.model, training.samples, training.validation
    if validation is None:
        raise LandlearnError(f"'{samples.name}' has too few groups to compare classifiers.")

    def time_prediction() -> float:
        X = filled(samples.X[np.arange(_TIMED_ROWS) % len(samples)][:, training.recipe.columns])
        columns, start = np.ascontiguousarray(X.T), time.perf_counter()
        model.predict_bands(columns)
        return (time.perf_counter() - start) / _TIMED_ROWS * 1e6

    row = Row(
        classifier=method.estimator,
        method=selector,
        reduction=method.reduction,
        feature_set=features.name,
        n_features=len(model.features),
        accuracy=validation.accuracy,
        accuracy_sd=validation.spread,
        balanced_accuracy=validation.confusion.balanced_accuracy,
        kappa=validation.confusion.kappa,
        macro_f1=validation.confusion.macro_f1,
        oob_error=training.oob_error,
        test_accuracy=training.test_accuracy,
        fit_s=round(training.fit_seconds, 3),
        predict_us=round(job.call(time_prediction), 3),
        features=";".join(model.features),
    )
    right = (validation.predicted == samples.y)[validation.scored]
    return Entry(row, right, [len(own.columns) for own in plan.by_fold])
