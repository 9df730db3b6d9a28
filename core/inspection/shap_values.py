"""SHAP values: what each feature adds to the prediction of each sample.

They are interventional: a feature that is left out takes its values from background samples.
Path-dependent values would need the training rows at each node, which forests do not store.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..models.file import ModelLike, load_model
from ..models.model import Model
from ..models.predictors.boosted import Boosted
from ..models.ranges import require_table_units
from ..rasters.missing import imputed, is_usable
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import PREDICTED, is_bookkeeping
from ..runtime.job import Job
from ..runtime.limits import MAX_SHAP_BACKGROUND, SHAP_ROWS
from ..runtime.text import counted, folded
from ..samples.cap import read_weights
from ..samples.categories import count_unseen, report_unseen
from ..samples.dataset import feature_matrix
from ..samples.reading import TableLike, read_table
from ..samples.subsampling import even_draw, random_draw
from ..samples.table import Table
from .sampled_shap import sampled_shap_values
from .tree_shap import TreeSum

_BACKGROUND = 100
_PREDICTIONS_A_ROW = 4000
_ROWS_A_TASK = 1 << 14
_SUMMARY_ROWS = 240
_LEAST_SUMMARY_ROWS = 80
_SUMMARY_ROWS_A_CLASS = 60
_SUMMARY_PAIRS = 10_000_000  # of a leaf and a row, be it explained or of the background
_SUMMARY_PREDICTIONS = 300_000
_LEAST_SUMMARY_BACKGROUND = 16


@dataclass(frozen=True, eq=False)
class ShapValues:
    """`base` plus the sum of a row of `values` (rows, features) is that row's `prediction`.

    For a classifier, that is the probability of the predicted class, which `classes` indexes in the
    legend. `base` is its mean over the `background` (rows, features). `rows` indexes the `samples`,
    and `X` holds their features. `skipped` indexes the samples that lack values the model needs.
    Estimates come from so many `orders` of the features or, in the summary of a very large forest,
    from so many of its `trees`. Both are 0 if the values are exact.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=20)
    >>> shap = core.shap_values(core.train(table, "cart").model, table)
    >>> bool(abs(shap.base + shap.values.sum(axis=1) - shap.prediction).max() < 1e-6)
    True
    """

    model: Model
    samples: Table
    rows: Array
    skipped: Array
    X: Array
    background: Array
    classes: Array
    prediction: Array
    base: Array
    values: Array
    orders: int
    trees: int

    @property
    def basis(self) -> str:
        """How the values were computed, for the log and the report."""
        how = f"estimated from {self.orders:,} orders of the features" if self.orders else "exact"
        if self.trees:
            how = f"estimated from {self.trees:,} of the forest's trees"
        text = (
            f"The SHAP values of {counted(len(self.rows), 'sample')} are {how}. They are "
            "interventional: a feature that is left out takes its values from "
            f"{counted(len(self.background), 'sample')} of '{self.samples.name}'."
        )
        if isinstance(self.model.stages[-1], Boosted) and self.model.is_classifier:
            text += " XGBoost's softmax is not a sum of trees, so exact values are out of reach."
        return text

    def table(self) -> Table:
        """A row a sample, with its geometry, labels and identifiers; NULL where it was skipped.

        `sample` is its position among the samples, from 1.
        """
        model, rows = self.model, np.union1d(self.rows, self.skipped)
        places, labels = rows.searchsorted(self.rows), np.full(len(rows), None)
        numbers = np.full((2 + len(model.features), len(rows)), np.nan)
        numbers[:, places] = np.vstack([self.prediction, self.base, self.values.T])
        prediction, base, *values = numbers
        added = {"sample": rows + 1, PREDICTED: prediction}
        if model.is_classifier:
            labels[places] = model.legend.labels[self.classes].tolist()
            added |= {PREDICTED: labels, "probability": prediction}
        added["base"] = base
        added |= {f"shap_{name}": own for name, own in zip(model.features, values, strict=True)}
        taken, source = set(map(folded, added)), self.samples
        kept = {
            name: column
            for name, column in source.columns.items()
            if is_bookkeeping(name) or name in (source.key, source.find(model.target))
            if folded(name) not in taken
        }
        part = replace(source, columns=kept).take(rows).typed()
        return replace(part, name="shap", columns={**part.columns, **added})


def shap_values(
    model: ModelLike,
    samples: TableLike,
    *,
    shap_rows: int = SHAP_ROWS,
    background: int = _BACKGROUND,
    seed: int = 0,
    job: Job | None = None,
) -> ShapValues:
    """The SHAP values of each sample's prediction. The samples need no labels.

    They are exact for CART, forests and XGBoost regressors without a reduction, and sampled for
    other models. Of more than `shap_rows` samples, so many are drawn at random; 0 means all.
    `background` is how many of the samples supply the features that are left out.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=20)
    >>> shap = core.shap_values(core.train(table, "naive_bayes").model, table)
    >>> list(shap.table().columns)[-13:-9]
    ['predicted', 'probability', 'base', 'shap_B02']
    """
    job = job or Job()
    if not 1 <= background <= MAX_SHAP_BACKGROUND:
        raise LandlearnError(f"`background` must be 1 to {MAX_SHAP_BACKGROUND:,} samples.")
    model, table = load_model(model, job), read_table(samples, job=job)
    X = feature_matrix(table, list(model.features), job, model.categories)
    require_table_units(model, X, table.name, job)
    unseen = count_unseen(X.T, model.features, model.categories)
    report_unseen(unseen, model.features, "sample", job)
    return table_shap(model, table, shap_rows, seed, job, background)


def table_shap(
    model: Model, table: Table, most: int, seed: int, job: Job, background: int = _BACKGROUND
) -> ShapValues:
    """`shap_values` of a table whose units have been checked."""
    if most < 0:
        raise LandlearnError("`shap_rows` must be a number of samples, or 0 for all.")
    pool = _Pool.of(model, table, most or len(table), seed, job)
    if 0 < most < len(table):
        job.warn(
            f"SHAP values are given for {most:,} of the {len(table):,} samples of '{table.name}', "
            "drawn at random. Set `shap_rows` to 0 for all."
        )
    if len(pool.skipped):
        job.warn(f"No SHAP values, for missing values: {counted(len(pool.skipped), 'sample')}.")
    found = pool.explain(pool.asked, TreeSum.of(model), background, _PREDICTIONS_A_ROW, seed, job)
    job.info(found.basis)
    return found


def summary_shap(model: Model, table: Table, seed: int, job: Job) -> ShapValues:
    """The values of a few samples of each predicted class, in a time that suits a report.

    Larger models get a smaller background, and of the largest forests only some trees are used.
    """
    pool = _Pool.of(model, table, SHAP_ROWS, seed, job)
    classes, trees, size = pool.classes[pool.asked], TreeSum.of(model), 0
    most = _SUMMARY_ROWS_A_CLASS * max(len(np.unique(classes)), 3)
    most = min(most, _SUMMARY_ROWS)
    chosen = pool.asked[even_draw(most, seed, classes)]
    if trees:
        present, counts = np.unique(pool.classes[chosen], return_counts=True)
        leaves = np.array([trees.count_leaves(output) for output in present])
        size = int((_SUMMARY_PAIRS - leaves @ counts) // max(leaves.sum(), 1))
        if size < _LEAST_SUMMARY_BACKGROUND:
            needed = int(leaves @ (counts + _LEAST_SUMMARY_BACKGROUND))
            trees = trees.thinned(_SUMMARY_PAIRS / needed)
            size = _LEAST_SUMMARY_BACKGROUND
    if not trees:
        pairs = _SUMMARY_PREDICTIONS // (2 * len(model.features))  # of a row and a background row
        most = min(most, max(pairs // _LEAST_SUMMARY_BACKGROUND, _LEAST_SUMMARY_ROWS))
        chosen = pool.asked[even_draw(most, seed, classes)]
        trees, size = None, max(pairs // len(chosen), _LEAST_SUMMARY_BACKGROUND)
    predictions = min(_SUMMARY_PREDICTIONS // len(chosen), _PREDICTIONS_A_ROW)
    found = pool.explain(chosen, trees, min(size, _BACKGROUND), predictions, seed, job)
    return replace(found, skipped=found.skipped[:0])


@dataclass(frozen=True, eq=False)
class _Pool:
    """The usable `rows` of a table from which the explained samples and the background are drawn.

    `asked` indexes those that may be explained. `outputs` is (outputs, rows).
    """

    model: Model
    table: Table
    rows: Array
    asked: Array
    skipped: Array
    X: Array
    outputs: Array

    @classmethod
    def of(cls, model: Model, table: Table, most: int, seed: int, job: Job) -> _Pool:
        X = feature_matrix(table, list(model.features), job, model.categories)
        usable = is_usable(np.isnan(X).sum(axis=1), X.shape[1], model.fill is not None)
        if not usable.any():
            raise LandlearnError(
                f"No row of '{table.name}' has the values that the model needs. Check the layer's "
                "filter, or train with `missing='impute'`."
            )
        rows = np.flatnonzero(usable)
        skipped = np.flatnonzero(~usable) if most >= len(table) else rows[:0]
        asked, rows = (rows[random_draw(len(rows), n, seed)] for n in (most, max(most, SHAP_ROWS)))
        X = imputed(X[rows], model.fill)
        parts = [X[start : start + _ROWS_A_TASK].T for start in range(0, len(X), _ROWS_A_TASK)]
        outputs = np.hstack(list(job.without_progress().map(model.predict_bands, parts)))
        return cls(model, table, rows, rows.searchsorted(asked), skipped, X, outputs)

    @property
    def classes(self) -> Array:
        """The output that is explained for each row."""
        target_type = self.model.target_type
        return target_type.strata(target_type.predictions(self.outputs)).astype(np.int64)

    def explain(
        self, chosen: Array, trees: TreeSum | None, size: int, predictions: int, seed: int, job: Job
    ) -> ShapValues:
        """Exactly with `trees`, and else from about so many `predictions` a row."""
        drawn = self._background(size, seed, job)
        X, classes, background, rounds = self.X[chosen], self.classes[chosen], self.X[drawn], 0
        if trees:
            values = trees.shap_values(X, classes, background, job)
        else:
            rounds = max(predictions // (2 * background.size), 1)
            values = sampled_shap_values(self.model, X, classes, background, rounds, seed, job)
        prediction = self.outputs[classes, chosen].astype(np.float64)
        base = self.outputs[:, drawn].mean(axis=1, dtype=np.float64)[classes]
        used = len(trees.roots) if trees and len(trees.roots) < len(trees.trees.roots) else 0
        if used:
            # The sum is known from the whole forest; the largest values take most of the rest.
            sizes = np.abs(values) + np.finfo(float).tiny
            rest = prediction - base - values.sum(axis=1)
            values += rest[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
        return ShapValues(
            model=self.model,
            samples=self.table,
            rows=self.rows[chosen],
            skipped=self.skipped,
            X=X,
            background=background,
            classes=classes,
            prediction=prediction,
            base=base,
            values=values,
            orders=2 * rounds * len(drawn),
            trees=used,
        )

    def _background(self, size: int, seed: int, job: Job) -> Array:
        """A systematic sample along the predictions, so that classes keep their shares.

        Sampling weights restore the shares that a cap on the samples has changed.
        """
        weights = read_weights(self.table, self.rows, job.quiet())
        if weights is None and len(self.rows) <= size:
            return np.arange(len(self.rows))
        predicted = self.model.target_type.predictions(self.outputs)
        order = np.lexsort((np.random.default_rng([seed, 1]).random(len(predicted)), predicted))
        edges = np.cumsum(np.ones(len(order)) if weights is None else weights[order])
        return order[edges.searchsorted((np.arange(size) + 0.5) / size * edges[-1])]
