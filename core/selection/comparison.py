"""The result of comparing ways of training on the same folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..metrics.scores import LEVEL, p_value
from ..models.model import Model
from ..models.results import Training
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError, listing
from ..runtime.text import Names, folded, matches, split_names, tidy
from ..samples.dataset import Samples
from ..samples.folds import Folds
from ..samples.table import Table, column_of

FeatureSets = str | Mapping[str, Names] | None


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

    The best of many scores is partly luck. `cv_accuracy` is free of that: each fold is scored with
    the winner of the other folds.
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


class Entry(NamedTuple):
    """A finished row: which scored samples it got right, and how many features each fold used."""

    row: Row
    right: Array
    fold_features: list[int]


def undominated(trainings: dict[int, Training], entries: list[Entry]) -> dict[int, Training]:
    """Only a model that no other matches in both accuracy and size can win, so only those stay."""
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
    entries: list[Entry], samples: Samples, folds: Folds, criterion: str, weight: float
) -> tuple[int, float]:
    """The winner, and the accuracy of letting the other folds pick one for each fold."""
    right, fold_of = np.array([entry.right for entry in entries]), folds.fold[0][folds.scored]
    rule, hits = (len(samples.features), criterion, weight), 0
    for fold in range(folds.count):
        used = np.array([entry.fold_features[fold] for entry in entries])
        others = right[:, fold_of != fold].sum(axis=1)
        hits += int(right[_best(others, used, *rule), fold_of == fold].sum())
    used = np.array([entry.row.n_features for entry in entries])
    return _best(right.sum(axis=1), used, *rule), hits / right.shape[1]


def tested_rows(
    entries: list[Entry], samples: Samples, folds: Folds, weight: float, seed: int
) -> list[Row]:
    """The rows with their COS and their tests."""
    groups, available = samples.groups[folds.scored], len(samples.features)
    accuracies, used = np.transpose([(e.row.accuracy, e.row.n_features) for e in entries])
    best = entries[_best(accuracies, used, available, "accuracy", weight)]
    whole = [e for e in entries if e.row.method == "none" and e.row.n_features == available]

    def p(entry: Entry, other: Entry | None) -> float | None:
        return (
            None
            if other is None or other is entry
            else p_value(entry.right, other.right, groups, seed)
        )

    def reference(row: Row) -> Entry | None:
        own = {e.row.reduction: e for e in whole if e.row.classifier == row.classifier}
        return own.get("none") or own.get(row.reduction)

    scores = optimisation_score(accuracies, used, available, weight).tolist()
    return [
        replace(entry.row, cos=cos, p_best=p(entry, best), p_all=p(entry, reference(entry.row)))
        for entry, cos in zip(entries, scores, strict=True)
    ]
