"""What a finished model relies on, and how its answers follow each feature."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..metrics.scores import row_scores
from ..models.file import ModelLike, load_model
from ..models.model import Model, answers
from ..models.predictors.forest import ForestVotes
from ..models.ranges import require_table_units
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError, listing
from ..runtime.fields import CLASS
from ..runtime.job import Job
from ..runtime.text import Names, matches, split_names
from ..samples.dataset import held_out_rows
from ..samples.reading import TableLike, read_table
from ..samples.table import Table, column_of
from .importance import permuted, permuted_votes

STRONG_CORRELATION = 0.9
_REPEATS = 5
_ROWS = 2000
_LEAST_ROWS_A_CLASS = 100
_VALUES_A_TASK = 1 << 22
_DEPENDENCE_ROWS = 500
_DEPENDENCE_POINTS = 25
_TOP_FEATURES = 6
_MOST_CURVES = 50


class Dependence(NamedTuple):
    """The mean outputs (outputs, values) when every row takes each value of one feature."""

    feature: str
    values: Array
    outputs: Array


@dataclass(frozen=True, eq=False)
class Explanation:
    """Losses, a value a feature, when it is permuted on `rows` samples of the table `name`.

    `importance` is accuracy lost, or squared error gained by a regressor, with its standard
    deviation over `repeats`. `by_class` is (classes, features), NaN for a class without samples.
    `confidence` is the probability of the true class that is lost, which still tells features apart
    where no answer flips. `twin` is each one's most correlated other feature.
    """

    model: Model
    name: str
    rows: int
    repeats: int
    score: float
    importance: Array
    importance_sd: Array
    by_class: Array
    confidence: Array
    twin: Array
    correlation: Array
    dependences: list[Dependence]

    @property
    def order(self) -> Array:
        """The features' indices, most important first."""
        return np.lexsort((-self.confidence, -self.importance))

    def table(self) -> Table:
        """A row a feature, most important first."""
        names, legend = np.array(self.model.features, object), self.model.legend
        is_strong = np.abs(self.correlation) >= STRONG_CORRELATION
        twins = zip(names[self.twin], is_strong, strict=True)
        columns = {
            "feature": names,
            "importance": self.importance,
            "sd": self.importance_sd,
            **({"p_drop": self.confidence} if legend else {}),
            **{
                f"i_{name}": row
                for name, row in zip(legend.field_names, self.by_class, strict=False)
            },
            "similar_to": column_of(name if strong else None for name, strong in twins),
            "similarity": np.where(is_strong, self.correlation, np.nan),
        }
        ranked = {name: column[self.order] for name, column in columns.items()}
        return Table("importance", {"rank": np.arange(len(names)) + 1, **ranked})


def explain_model(
    model: ModelLike,
    samples: TableLike,
    class_field: str | None = None,
    *,
    features: Names = None,
    repeats: int = 0,
    seed: int = 0,
    job: Job | None = None,
) -> Explanation:
    """Permutation importance, and the partial dependence on `features` or on the top six.

    `class_field` defaults to the field that the model was trained on. Samples that the model has
    not seen give the truest picture. `repeats=0` means 5.
    """
    job = job or Job()
    model = load_model(model, job)
    table, names = read_table(samples, job=job), list(model.features)
    chosen, repeats = _chosen(features, names), repeats or _REPEATS
    field = class_field or model.target or CLASS
    held = held_out_rows(
        table, field, names, model.legend, model.fill is not None, None, job.quiet()
    )
    require_table_units(model, held.X, table.name, job)
    X = held.X if model.fill is None else np.where(np.isnan(held.X), model.fill, held.X)
    n_classes, rng = len(model.legend), np.random.default_rng(seed)
    strata = held.y if n_classes else np.zeros(len(X), np.int64)
    counts = np.bincount(strata, minlength=n_classes)[: n_classes or 1]
    if not counts.any():
        raise LandlearnError(
            f"No label in '{field}' of '{table.name}' is a class of the model "
            f"({listing(model.legend.names)}). Check `class_field`."
        )
    everything, shares = (
        rng.permutation(np.flatnonzero(strata < len(counts))),
        counts / counts.sum(),
    )
    # Rare classes get more than their share of rows, and are weighted back down.
    quotas = np.maximum(np.ceil(_ROWS * shares), _LEAST_ROWS_A_CLASS).astype(int)
    rows = np.concatenate([everything[strata[everything] == c][:n] for c, n in enumerate(quotas)])
    donors = [X[rng.permutation(everything)[: len(rows)]] for _ in range(repeats)]
    base, losses = _losses(model, X[rows], held.y[rows], donors, job.part(0, 0.8))
    members = strata[rows] == np.arange(len(shares))[:, None]
    averaging = ratio(members, members.sum(axis=1, keepdims=True)).T
    weights = np.nan_to_num(averaging) @ shares
    overall = losses[:, 0] @ weights
    explanation = Explanation(
        model=model,
        name=table.name,
        rows=len(rows),
        repeats=repeats,
        score=float(base @ weights),
        importance=overall.mean(axis=0).round(12),
        importance_sd=overall.std(axis=0),
        by_class=(losses[:, 0].mean(axis=0) @ averaging).T,
        confidence=losses[:, 1].mean(axis=0) @ weights,
        dependences=[],
        **_twins(X[everything[: 5 * _ROWS]]),
    )
    typical = X[everything[:_DEPENDENCE_ROWS]]
    shown = chosen or explanation.order[:_TOP_FEATURES].tolist()
    curves = job.part(0.8, 1).map(lambda f: _dependence(model, typical, X[:, f], f), shown)
    explanation.dependences.extend(curves)
    return explanation


def _chosen(wanted: Names, names: list[str]) -> list[int]:
    chosen: dict[int, None] = {}
    for entry in split_names(wanted, names):
        if not (fitting := [index for index, name in enumerate(names) if matches(name, entry)]):
            raise LandlearnError(
                f"`features` lists '{entry}', but the model uses: {listing(names)}."
            )
        chosen |= dict.fromkeys(fitting)
    if len(chosen) > _MOST_CURVES:
        raise LandlearnError(f"`features` lists {len(chosen)}; at most {_MOST_CURVES} are drawn.")
    return list(chosen)


def _losses(model: Model, X: Array, y: Array, donors: list[Array], job: Job) -> tuple[Array, Array]:
    """Each row's merit, and its losses of merit and confidence: (repeats, 2, features, rows)."""
    n_classes, (forest, *rest) = len(model.legend), model.stages

    def worth(outputs: Array, y: Array) -> Array:
        own = outputs[y, np.arange(len(y))] if n_classes else np.zeros(len(y))
        return np.stack([row_scores(answers(outputs, n_classes), y, n_classes), own])

    def task(place: tuple[int, slice]) -> None:
        repeat, part = place
        values = donors[repeat][part]
        if isinstance(forest, ForestVotes) and not rest:
            mixed = iter(permuted_votes(forest, X[part], values))
        else:
            mixed = permuted(
                lambda rows: model.predict_bands(rows.T), X[part], np.arange(X.shape[1]), values
            )
        for feature, outputs in enumerate(mixed):
            losses[repeat, :, feature, part] = base[:, part] - worth(outputs, y[part])

    step = int(np.clip(_VALUES_A_TASK // (X.shape[1] * model.n_outputs), 1, 512))
    parts = [slice(start, start + step) for start in range(0, len(X), step)]
    base = np.hstack(
        list(job.without_progress().map(lambda p: worth(model.predict_bands(X[p].T), y[p]), parts))
    )
    losses = np.empty((len(donors), 2, *X.shape[::-1]))
    list(job.map(task, [(repeat, part) for repeat in range(len(donors)) for part in parts]))
    return base[0], losses


def _twins(X: Array) -> dict[str, Array]:
    centred = X - X.mean(axis=0, dtype=np.float64)
    unit = np.nan_to_num(ratio(centred, np.linalg.norm(centred, axis=0))).astype(np.float32)
    correlations = unit.T @ unit
    np.fill_diagonal(correlations, 0)
    twin = np.abs(correlations).argmax(axis=0)
    return {
        "twin": twin,
        "correlation": correlations[twin, np.arange(len(twin))].astype(float).round(4),
    }


def _dependence(model: Model, X: Array, column: Array, feature: int) -> Dependence:
    """At quantiles of the feature, so that the curve is finest where the samples are."""
    levels = np.linspace(0.01, 0.99, _DEPENDENCE_POINTS)
    values = np.unique(np.quantile(column, levels, method="nearest"))
    settings = np.broadcast_to(values, (len(X), len(values)))
    outputs = permuted(
        lambda rows: model.predict_bands(rows.T), X, np.full(len(values), feature), settings
    )
    means = np.transpose([each.mean(axis=1, dtype=np.float64) for each in outputs])
    return Dependence(
        model.features[feature], values.astype(np.float64), means[: len(model.legend) or 1]
    )
