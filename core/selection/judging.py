"""Scoring the rows of a comparison against each other, and picking its winner."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..accuracy.significance import p_value
from ..arrays import Array
from ..models.results import Training
from ..samples.dataset import Samples
from ..samples.folds import Folds
from .comparison import Row, optimisation_score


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
