"""Recognising a model's own samples in a table, and training it again without each fold of them.

On rows that it has seen, a model can recall each polygon from a feature that says nothing of new
ones. Only groups that are held out show what a feature is worth.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..models.hashes import count_matches, find_rows, hashed_columns
from ..models.model import Model
from ..models.predictors.kernels import SupportVectors
from ..models.recipe import Recipe
from ..models.training import bounded_iterations
from ..rasters.missing import imputed
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..samples.cap import read_weights
from ..samples.dataset import Samples, TestSet, feature_matrix
from ..samples.folds import make_folds
from ..samples.groups import HELD_OUT
from ..samples.subsampling import search_subset
from ..samples.table import Table
from .applicability import known_samples
from .importance import recorded_recipe

_FOLDS = 5
_FEW_SEEN = 0.1


class Scored(NamedTuple):
    """Rows to measure importance on, labelled as the explained model's legend has it.

    Row i is judged by `models[fold[i]]`. `held_out` says what those had not seen, and is empty if
    the only one is the explained model.
    """

    X: Array
    y: Array
    weights: Array | None
    models: list[Model]
    fold: Array
    held_out: str = ""

    @classmethod
    def by(cls, model: Model, X: Array, y: Array, weights: Array | None) -> Scored:
        """Rows that the model judges itself."""
        return cls(imputed(X, model.fill), y, weights, [model], np.zeros(len(y), np.int64))


def has_seen(model: Model, rows: TestSet) -> bool:
    """Whether the model was trained on some of these rows."""
    if model.row_hashes is not None:
        hashed = rows.X[:, hashed_columns(len(model.features))]
        if count_matches(model.row_hashes, hashed).is_beyond_chance:
            return True
    return _fits_ranges(model, rows)


def _fits_ranges(model: Model, rows: TestSet) -> bool:
    """Evidence without hashes: other samples would neither reach the training ranges nor stop."""
    is_measured = np.array([name not in model.categories for name in model.features])
    trained = model.settings.get("samples")
    if model.ranges is None or not isinstance(trained, int):
        return False
    X, ends = rows.X[:, is_measured], model.ranges[is_measured].T[:, None]
    reached = np.isclose(X, ends, rtol=1e-5, atol=0).any(axis=1)
    slack = 1e-5 * np.abs(ends)
    is_inside = not ((ends[0] - slack[0] > X) | (ends[1] + slack[1] < X)).any()
    if model.row_hashes is not None or not X.size:
        # Hashes say nothing where the features have so few values that all rows recur.
        return bool(len(X) == trained and is_inside and reached.all())
    if not is_inside:
        return bool(len(X) > trained and reached.all())
    # Each new value has two chances in `trained` to lie outside.
    return bool(len(X) <= trained and (reached.mean() >= 1 / 5 or 2 * X.size / trained >= 5))


def held_out_scoring(
    model: Model, table: Table, field: str, group_field: str | None, seed: int, job: Job
) -> Scored | None:
    """Rows of a table that the model has seen, each with a model that has not; None if too few."""
    known = known_samples(
        replace(model, target=field), table, group_field, "groups", None, job.quiet()
    )
    known = replace(known, weights=read_weights(table, known.rows, job.quiet()))
    if model.row_hashes is not None:
        names = [model.features[column] for column in hashed_columns(len(model.features))]
        hashed = feature_matrix(table, names, job, model.categories)[known.rows]
        found = find_rows(model.row_hashes, hashed)
        is_new = ~np.isin(known.groups, known.groups[found >= 0])
        if 1 - _FEW_SEEN <= is_new.mean() < 1:
            job.warn(
                f"Left out {np.count_nonzero(~is_new):,} of the {len(known):,} samples of "
                f"'{table.name}': the model was trained on them, or on others of their groups."
            )
            rest = known.take(np.flatnonzero(is_new))
            return Scored.by(model, rest.X, _relabelled(rest, model), rest.weights)
        if not group_field:
            known = _grouped_as_in_training(model, known, found)
    known = known.take(search_subset(known, seed))
    recipe, folds = recorded_recipe(model, known, seed), make_folds(known, _FOLDS, seed)
    if not (recipe and folds.is_assessable):
        return None
    with bounded_iterations():
        models = [
            _refitted(
                model,
                recipe,
                known.take(folds.split(fold)[0]),
                job.part(fold / folds.count, (fold + 1) / folds.count),
            )
            for fold in range(folds.count)
        ]
    y, fold = _relabelled(known, model), np.full(len(known), -1)
    fitted = [(number, own) for number, own in enumerate(models) if own]
    for place, (number, own) in enumerate(fitted):
        held = folds.split(number)[1]
        fold[held[np.isin(model.target_type.strata(y[held]), strata_in(own, model))]] = place
    if not len(rows := np.flatnonzero(fold >= 0)):
        return None
    scored, judges = known.take(rows), [own for _, own in fitted]
    held_out = HELD_OUT[known.grouping]
    return Scored(scored.X, y[rows], scored.weights, judges, fold[rows], held_out)


def strata_in(part: Model | Samples, model: Model) -> Array:
    """Where the strata of a refitted model, or of samples, are among those of `model`."""
    return np.array([*map(model.legend.find, part.legend.labels)] or [0])


def _relabelled(samples: Samples, model: Model) -> Array:
    return model.target_type.expand(samples.y, strata_in(samples, model))


def _grouped_as_in_training(model: Model, samples: Samples, found: Array) -> Samples:
    """The table does not say which field, or which blocks, training held out together."""
    is_found = found >= 0
    is_enough = is_found.mean() >= 1 - _FEW_SEEN or (samples.grouping == "rows" and is_found.any())
    if model.row_groups is None or not is_enough:
        return samples
    groups = np.unique(model.row_groups[found[is_found]], return_inverse=True)[1]
    return replace(samples.take(np.flatnonzero(is_found)), groups=groups, grouping="groups")


def _refitted(model: Model, recipe: Recipe, samples: Samples, job: Job) -> Model | None:
    pipeline = recipe.fit(samples, job)
    if pipeline.fitted is None:
        return None
    stage, last = pipeline.fitted.stage, model.stages[-1]
    if isinstance(stage, SupportVectors) and isinstance(last, SupportVectors):
        stage = replace(stage, temperature=last.temperature)
    target_type = samples.target_type.compact(samples.y)[0]
    return Model(model.features, target_type, (*pipeline.preparation.stages, stage))
