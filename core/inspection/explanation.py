"""Permutation importance, partial dependence and SHAP values of a fitted model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..models.file import ModelLike, load_model
from ..models.model import Model
from ..models.permutation import permute, permute_for_forest, predict_replaced, score_drops
from ..models.predictors.forest import ForestVotes
from ..models.ranges import require_table_units
from ..rasters.missing import imputed
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.fields import CLASS
from ..runtime.job import Job
from ..runtime.limits import SHAP_ROWS
from ..runtime.text import Names, matches, split_names
from ..samples.categories import count_unseen, report_unseen, stored_codes
from ..samples.dataset import held_out_rows
from ..samples.reading import TableLike, read_table
from ..samples.subsampling import quota_draw, weighted_draw
from ..samples.table import Table, column_of
from .refitting import Scored, has_seen, held_out_scoring, strata_in
from .shap_values import ShapValues, summary_shap, table_shap

STRONG_CORRELATION = 0.9
_REPEATS = 5
_ROWS = 2000
_LEAST_ROWS_A_CLASS = 100
_VALUES_A_TASK = 1 << 22
_DEPENDENCE_ROWS = 500
_DEPENDENCE_POINTS = 25
_TOP_FEATURES = 6
_MOST_CURVES = 50
_SHAP_STARTS = {"none": 1, "summary": 0.8, "samples": 0.4}  # as shares of the progress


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
    where no prediction changes. `most_correlated` is each one's most correlated other feature.
    `is_seen` if the model was trained on the samples. The losses and the `score` are then those of
    models trained again in folds, and `held_out` says what they had not seen. `shap` holds the
    SHAP values that were asked for, which are always those of the model itself.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> explanation = core.explain_model(core.train(table, "naive_bayes").model, table)
    >>> list(explanation.table().columns)[:4]
    ['rank', 'feature', 'importance', 'sd']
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
    most_correlated: Array
    correlation: Array
    dependences: list[Dependence]
    is_seen: bool = False
    held_out: str = ""
    shap: ShapValues | None = None

    @property
    def basis(self) -> str:
        """What importance was measured with, for the log and the report."""
        if self.held_out:
            return (
                f"The model was trained on samples of '{self.name}', so it was trained again in "
                f"folds, and importance was measured with {self.held_out}. Partial dependence is "
                "that of the model itself."
            )
        if self.is_seen:
            return (
                f"The model was trained on samples of '{self.name}', and could not be trained "
                "again without them: that takes its recorded settings and several groups a class. "
                "A feature that only tells groups apart may rank high. Give samples that it has "
                "not seen."
            )
        if self.model.row_hashes is None:
            return (
                "Importance was measured with the model itself. It keeps no record of its samples, "
                f"but its training ranges do not suggest that it has seen those of '{self.name}'."
            )
        return (
            f"Importance was measured with the model itself, on samples of '{self.name}' that it "
            "was not trained on."
        )

    @property
    def order(self) -> Array:
        """The features' indices, most important first."""
        return np.lexsort((-self.confidence, -self.importance))

    def table(self) -> Table:
        """A row a feature, most important first."""
        names, legend = np.array(self.model.features, object), self.model.legend
        is_strong = np.abs(self.correlation) >= STRONG_CORRELATION
        similar = zip(names[self.most_correlated], is_strong, strict=True)
        columns = {
            "feature": names,
            "importance": self.importance,
            "sd": self.importance_sd,
            **({"p_drop": self.confidence} if self.model.is_classifier else {}),
            **{
                f"i_{name}": row
                for name, row in zip(legend.field_names, self.by_class, strict=False)
            },
            "similar_to": column_of(name if strong else None for name, strong in similar),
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
    group_field: str | None = None,
    repeats: int = 0,
    shap: str = "summary",
    shap_rows: int = SHAP_ROWS,
    seed: int = 0,
    job: Job | None = None,
) -> Explanation:
    """Permutation importance, SHAP values, and the partial dependence on `features` or the top six.

    `class_field` defaults to the field that the model was trained on. If the model has seen these
    samples, it is trained again in folds, and importance comes from the groups held out: those of
    `group_field`, or by default those of training. `repeats=0` means 5.

    `shap` is 'summary' for the values of the few samples that the report draws, 'samples' for those
    of up to `shap_rows` samples as in `shap_values`, or 'none'.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> model = core.train(table, "naive_bayes").model
    >>> explanation = core.explain_model(model, table, features="B04")
    >>> explanation.importance.shape, explanation.dependences[0].feature
    ((10,), 'B04')
    """
    require_choice("shap", shap, tuple(_SHAP_STARTS))
    job = job or Job()
    job, shap_job = job.part(0, _SHAP_STARTS[shap]), job.part(_SHAP_STARTS[shap], 1)
    model = load_model(model, job)
    model.require_supervised()
    table, names = read_table(samples, job=job), list(model.features)
    chosen, repeats = _chosen(features, names), repeats or _REPEATS
    field = class_field or model.target or CLASS
    held = held_out_rows(
        table,
        field,
        names,
        model.target_type,
        model.fill is not None,
        None,
        job.quiet(),
        model.categories,
    )
    report_unseen(count_unseen(held.X.T, names, model.categories), names, "sample", job)
    require_table_units(model, held.X, table.name, job)
    X, n_strata = imputed(held.X, model.fill), model.target_type.n_strata
    strata = model.target_type.strata(held.y)
    if not (strata < n_strata).any():
        raise LandlearnError(
            f"No label in '{field}' of '{table.name}' is a class of the model "
            f"({listing(model.legend.names)}). Check `class_field`."
        )
    is_seen = job.without_progress().call(lambda: has_seen(model, held))
    scored, start = None, 0.6 * is_seen
    if is_seen and np.ptp(held.y[strata < n_strata]):
        scored = held_out_scoring(model, table, field, group_field, seed, job.part(0, start))
        is_seen = not scored or bool(scored.held_out)
    scored = scored or Scored.by(model, X, held.y, held.weights)
    everything = _in_proportion(strata < n_strata, held.weights, np.random.default_rng(seed))
    is_measured = [name not in model.categories for name in names]  # codes have no correlation
    explanation = Explanation(
        model=model,
        name=table.name,
        repeats=repeats,
        is_seen=is_seen,
        held_out=scored.held_out,
        dependences=[],
        **_importance(model, scored, repeats, seed, job.part(start, 0.9)),
        **_most_correlated(X[everything[: 5 * _ROWS]] * is_measured),
    )
    (job.warn if is_seen and not scored.held_out else job.info)(explanation.basis)
    typical = X[everything[:_DEPENDENCE_ROWS]]
    shown = chosen or explanation.order[:_TOP_FEATURES].tolist()
    curves = job.part(0.9, 1).map(lambda f: _dependence(model, typical, X[:, f], f), shown)
    explanation.dependences.extend(curves)
    if shap == "summary":
        return replace(explanation, shap=summary_shap(model, table, seed, shap_job))
    if shap == "samples":
        return replace(explanation, shap=table_shap(model, table, shap_rows, seed, shap_job))
    return explanation


def _in_proportion(is_wanted: Array, weights: Array | None, rng: np.random.Generator) -> Array:
    """The wanted rows, shuffled; with sampling weights, as many drawn in proportion to them."""
    rows = np.flatnonzero(is_wanted)
    if weights is not None and len(rows):
        rows = rows[weighted_draw(weights[rows], len(rows), rng)]
    return rng.permutation(rows)


def _importance(model: Model, scored: Scored, repeats: int, seed: int, job: Job) -> dict[str, Any]:
    """The fields of an `Explanation` that come from permuting."""
    X, n_strata, rng = scored.X, model.target_type.n_strata, np.random.default_rng(seed)
    strata = model.target_type.strata(scored.y)
    totals = np.bincount(strata, scored.weights, n_strata)[:n_strata]
    shares = totals / totals.sum()
    everything = _in_proportion(strata < n_strata, scored.weights, rng)
    # Rare classes get more than their share of rows, and are weighted back down.
    quotas = np.maximum(np.ceil(_ROWS * shares), _LEAST_ROWS_A_CLASS).astype(int)
    if scored.weights is None:
        rows = quota_draw(strata, quotas, seed)
    else:
        by_class = (_in_proportion(strata == c, scored.weights, rng) for c in range(n_strata))
        rows = np.hstack([own[:quota] for own, quota in zip(by_class, quotas, strict=True)])
    donors = [rng.permutation(everything)[: len(rows)] for _ in range(repeats)]
    scores, drops = np.zeros(len(rows)), np.zeros((repeats, 2, n_strata, X.shape[1]))
    for fold, own in enumerate(scored.models):
        if (is_held := scored.fold[rows] == fold).any():
            present, y = strata_in(own, model), scored.y[rows[is_held]]
            scores[is_held], lost = _permutation_drops(
                own,
                X[rows[is_held]],
                np.searchsorted(present, y) if model.is_classifier else y,
                [X[some[is_held]] for some in donors],
                job.part(fold / len(scored.models), (fold + 1) / len(scored.models)),
            )
            drops[:, :, present] += lost
    drawn = np.bincount(strata[rows], minlength=n_strata)
    weights = np.nan_to_num(ratio(shares, drawn))
    overall = weights @ drops[:, 0]
    return {
        "rows": len(rows),
        "score": float(scores @ weights[strata[rows]]),
        "importance": overall.mean(axis=0).round(12),
        "importance_sd": overall.std(axis=0),
        "by_class": ratio(drops[:, 0].mean(axis=0), drawn[:, None]),
        "confidence": weights @ drops[:, 1].mean(axis=0),
    }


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


def _permutation_drops(
    model: Model, X: Array, y: Array, donors: list[Array], job: Job
) -> tuple[Array, Array]:
    """Each row's score, and the drops in score and confidence: (repeats, 2, strata, features)."""
    target_type, (first, *rest) = model.target_type, model.stages

    def predict(rows: Array) -> Array:
        return model.predict_bands(rows.T)

    def score(outputs: Array, y: Array) -> Array:
        return target_type.scores(target_type.predictions(outputs), y)

    def confidence(outputs: Array, y: Array) -> Array:
        own = outputs[y, np.arange(len(y))] if model.is_classifier else np.zeros(len(y))
        return own.astype(np.float64)

    def task(item: tuple[int, slice]) -> Array:
        repeat, part = item
        if isinstance(first, ForestVotes) and not rest:
            permuted = permute_for_forest(first, X[part], donors[repeat][part])
        else:
            permuted = permute(predict, X[part], donors[repeat][part])
        scorers = score, confidence
        return score_drops(baseline[:, part], permuted, scorers, y[part], target_type, X.shape[1])

    step = int(np.clip(_VALUES_A_TASK // (X.shape[1] * model.n_outputs), 1, 512))
    parts = [slice(start, start + step) for start in range(0, len(X), step)]
    baseline = np.hstack(list(job.without_progress().map(lambda part: predict(X[part]), parts)))
    items = list(product(range(len(donors)), parts))
    drops = np.zeros((len(donors), 2, target_type.n_strata, X.shape[1]))
    for (repeat, _), some in zip(items, job.map(task, items), strict=True):
        drops[repeat] += some
    return score(baseline, y), drops


def _most_correlated(X: Array) -> dict[str, Any]:
    centred = X - X.mean(axis=0, dtype=np.float64)
    unit = np.nan_to_num(ratio(centred, np.linalg.norm(centred, axis=0))).astype(np.float32)
    correlations = unit.T @ unit
    np.fill_diagonal(correlations, 0)
    most_correlated = np.abs(correlations).argmax(axis=0)
    return {
        "most_correlated": most_correlated,
        "correlation": correlations[most_correlated, np.arange(len(most_correlated))]
        .astype(float)
        .round(4),
    }


def _dependence(model: Model, X: Array, column: Array, feature: int) -> Dependence:
    """At quantiles of the feature, so that the curve is finest where the samples are.

    For a categorical feature, at each category.
    """
    levels = np.linspace(0.01, 0.99, _DEPENDENCE_POINTS)
    values = np.unique(np.quantile(column, levels, method="nearest"))
    if categories := model.categories.get(model.features[feature]):
        values = stored_codes(categories)
    rows = np.tile(np.arange(len(X)), len(values))
    cells = rows, np.full(len(rows), feature), np.repeat(values, len(X))
    batches = predict_replaced(lambda rows: model.predict_bands(rows.T), X, *cells)
    outputs = np.hstack([batch.outputs for batch in batches]).reshape(-1, len(values), len(X))
    means = outputs.mean(axis=2, dtype=np.float64)
    return Dependence(
        model.features[feature], values.astype(np.float64), means[: model.target_type.n_strata]
    )
