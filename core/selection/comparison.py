"""Comparing classifiers, selections, reductions and feature sets on the same folds."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from ..metrics.scores import LEVEL, p_value
from ..metrics.weighted import weights_of
from ..models.learner import split_settings
from ..models.learners import CLASSIFIERS
from ..models.model import Model
from ..models.recipe import Cache, Method
from ..models.results import Training
from ..models.search import Plan
from ..models.training import UNRECOGNISED, fit_plan
from ..rasters.missing import filled
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.job import Job
from ..runtime.limits import MAX_CANDIDATES
from ..runtime.options import CRITERIA, DEFAULT_CLASSIFIERS, REDUCTIONS, SELECTORS
from ..runtime.text import Names, counted, folded, matches, split_names, tidy
from ..samples.dataset import Samples, SamplesLike, as_samples
from ..samples.folds import Folds, make_folds
from ..samples.table import Table, column_of
from .select import NothingSelected, SelectionSettings, select_with

_TIMED_ROWS = 1 << 14

type FeatureSets = str | Mapping[str, Names] | None


class FeatureSet(NamedTuple):
    """Sorted indices of features. `parts` names the sets that were asked for and make it up."""

    name: str
    columns: tuple[int, ...]
    parts: tuple[str, ...] = ()


def resolve_sets(given: FeatureSets, features: Sequence[str], pairs: bool) -> list[FeatureSet]:
    """The sets asked for, each pair of them if wanted, and all the features unless a set is."""
    entries = _entries(given) if isinstance(given, str) else list((given or {}).items())
    sets = [FeatureSet(name, _columns(name, text, features), (name,)) for name, text in entries]
    if len({folded(each.name) for each in sets}) < len(sets):
        raise LandlearnError("`feature_sets` uses a name twice. Give each set its own.")
    if pairs and len(sets) < 2:
        raise LandlearnError("`pairs` needs at least two `feature_sets`, like may=*_05; june=*_06.")
    for first, second in combinations(sets[:], 2) if pairs else ():
        columns = tuple(sorted({*first.columns, *second.columns}))
        sets.append(FeatureSet(f"{first.name} + {second.name}", columns, (first.name, second.name)))
    if all(len(each.columns) < len(features) for each in sets):
        is_taken = any(folded(each.name) == "all" for each in sets)
        sets.append(FeatureSet("all features" if is_taken else "all", tuple(range(len(features)))))
    return sets


def _entries(text: str) -> list[tuple[str, Names]]:
    """A set without a name is called by its patterns."""
    parts = (entry.partition("=") for entry in text.replace("\n", ";").split(";") if entry.strip())
    return [(tidy(name), patterns if equals else name) for name, equals, patterns in parts]


def _columns(name: str, patterns: Names, features: Sequence[str]) -> tuple[int, ...]:
    columns: set[int] = set()
    for pattern in split_names(patterns, features) or [""]:
        fitting = {index for index, feature in enumerate(features) if matches(feature, pattern)}
        if not fitting:
            raise LandlearnError(
                f"In `feature_sets`, '{pattern}' of the set '{name}' fits no feature. Use names, "
                f"or patterns with *, of: {listing(features)}."
            )
        columns |= fitting
    return tuple(sorted(columns))


@dataclass(frozen=True)
class Row:
    """One model. Accuracies are cross-validated unless they say otherwise.

    `fit_s` is the time of the final fit, and `predict_us` the microseconds a row on one thread.
    `p_best` tests the row against the most accurate, and `p_all` against its classifier on all
    features; they are None where there is nothing to test.
    """

    classifier: str
    method: str
    reduction: str
    feature_set: str
    n_features: int
    accuracy: float
    accuracy_sd: float
    balanced_accuracy: float
    kappa: float
    macro_f1: float
    oob_error: float | None
    test_accuracy: float | None
    fit_s: float
    predict_us: float
    features: str
    cos: float = 0.0
    p_best: float | None = None
    p_all: float | None = None


@dataclass(frozen=True, eq=False)
class Comparison:
    """`rows[winner]` is the best by `criterion`, and `training` its model and evidence.

    The best of many scores is biased upwards. `cv_accuracy` is not: each fold is scored with
    the winner of the other folds.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> comparison = core.compare_classifiers(table, "naive_bayes", feature_sets="rgb=B0[234]")
    >>> comparison.table().columns["feature_set"].tolist()
    ['rgb', 'all']
    """

    rows: Sequence[Row]
    sets: Sequence[FeatureSet]
    winner: int
    criterion: str
    cos_weight: float
    cv_accuracy: float
    training: Training

    @property
    def model(self) -> Model:
        return self.training.model

    def table(self) -> Table:
        """A row a model, in the order in which they were tried."""
        records = [asdict(row) for row in self.rows]
        for index, record in enumerate(records):
            for name in ("best", "all"):
                p = record[f"p_{name}"]
                record[f"differs_{name}"] = None if p is None else int(p < LEVEL)
            record |= {"winner": int(index == self.winner), "features": record.pop("features")}
        columns = {name: column_of(record[name] for record in records) for name in records[0]}
        for name in ("oob_error", "test_accuracy", "p_best", "p_all"):
            columns[name] = columns[name].astype(np.float64)
        return Table("comparison", columns)


def optimisation_score(accuracies: Array, used: Array, available: int, weight: float) -> Array:
    """The Classification Optimization Score, after Georganos et al. 2018.

    It is a harmonic mean of the share of features saved and the accuracy relative to the best,
    in which accuracy counts `weight` squared times as much.
    """
    saved, relative = 1 - used / available, np.nan_to_num(ratio(accuracies, accuracies.max()))
    return np.nan_to_num(ratio((1 + weight**2) * saved * relative, weight**2 * saved + relative))


class Candidate(NamedTuple):
    """A finished row: which scored samples it got right, and how many features each fold used."""

    row: Row
    right: Array
    fold_features: list[int]


def pareto_front(trainings: dict[int, Training], entries: list[Candidate]) -> dict[int, Training]:
    """The models that no other matches in both accuracy and size: only they can win."""
    kept, fewest = {}, np.inf
    for index in sorted(
        trainings, key=lambda i: (-entries[i].row.accuracy, entries[i].row.n_features, i)
    ):
        if entries[index].row.n_features < fewest:
            kept[index], fewest = trainings[index], entries[index].row.n_features
    return kept


def _best(accuracies: Array, used: Array, available: int, criterion: str, weight: float) -> int:
    """Ties go to the more accurate, then to fewer features, then to the first."""
    score = optimisation_score(accuracies, used, available, weight) * (criterion == "cos")
    return int(np.lexsort((used, -accuracies, -score))[0])


def choose_winner(
    entries: list[Candidate], samples: Samples, folds: Folds, criterion: str, weight: float
) -> tuple[int, float]:
    """The winner, and the accuracy of letting the other folds pick one for each fold."""
    right, fold_of = np.array([entry.right for entry in entries]), folds.fold[0][folds.scored]
    pixels = np.ones(len(fold_of)) if samples.weights is None else samples.weights[folds.scored]
    rule, hits = (len(samples.features), criterion, weight), 0.0
    for fold in range(folds.count):
        used = np.array([entry.fold_features[fold] for entry in entries])
        others = np.array([pixels[own & (fold_of != fold)].sum() for own in right])
        hits += pixels[right[_best(others, used, *rule)] & (fold_of == fold)].sum()
    accuracies, used = np.transpose([(e.row.accuracy, e.row.n_features) for e in entries])
    return _best(accuracies, used, *rule), float(hits / pixels.sum())


def tested_rows(
    entries: list[Candidate], samples: Samples, folds: Folds, weight: float, seed: int
) -> list[Row]:
    """The rows with their COS and their tests."""
    groups, available = samples.groups[folds.scored], len(samples.features)
    pixels = weights_of(samples.weights, folds.scored)
    accuracies, used = np.transpose([(e.row.accuracy, e.row.n_features) for e in entries])
    best = entries[_best(accuracies, used, available, "accuracy", weight)]
    whole = [e for e in entries if e.row.method == "none" and e.row.n_features == available]

    def p(entry: Candidate, other: Candidate | None) -> float | None:
        return (
            None
            if other is None or other is entry
            else p_value(entry.right, other.right, groups, seed, pixels)
        )

    def reference(row: Row) -> Candidate | None:
        own = {e.row.reduction: e for e in whole if e.row.classifier == row.classifier}
        return own.get("none") or own.get(row.reduction)

    scores = optimisation_score(accuracies, used, available, weight).tolist()
    return [
        replace(entry.row, cos=cos, p_best=p(entry, best), p_all=p(entry, reference(entry.row)))
        for entry, cos in zip(entries, scores, strict=True)
    ]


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

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> comparison = core.compare_classifiers(table, "knn; naive_bayes")
    >>> [row.classifier for row in comparison.rows]
    ['knn', 'naive_bayes']
    """
    job, base = job or Job(), base or Method()
    require_choice("choose_by", choose_by, CRITERIA)
    samples = as_samples(samples, job)
    partition = make_folds(samples, folds, seed)
    if not (samples.target_type.is_classification and partition.is_assessable):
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
    remarks = (r for *_, m in combinations for r in m.remarks(CLASSIFIERS[m.estimator]))
    for remark in dict.fromkeys(remarks):
        job.warn(remark)
    entries: list[Candidate] = []
    contenders: dict[int, Training] = {}
    cache = Cache()
    for done, (features, selector, method) in enumerate(combinations):
        step = job.part(done / len(combinations), (done + 1) / len(combinations)).quiet()
        title = _title(method.estimator, selector, method.reduction, features.name)
        part = samples.with_features(features.columns)
        recipe = replace(method.recipe(samples, seed), cache=cache)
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
        if lost := [remark for remark in training.remarks if remark.startswith(UNRECOGNISED)]:
            job.warn(f"{title}: {lost[0]}")
        entries.append(entry)
        contenders = pareto_front({**contenders, len(entries) - 1: training}, entries)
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
    settings = split_settings(base.hyperparameters, [CLASSIFIERS[n].hyperparameters for n in names])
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
) -> Candidate:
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
    return Candidate(row, right, [len(own.columns) for own in plan.by_fold])
