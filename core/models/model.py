"""A fitted model: everything that prediction needs, and nothing of scikit-learn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from ..features.recipe import FeatureRecipe
from ..rasters.legend import Legend
from ..rasters.missing import imputed
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_CATEGORIES, MAX_FEATURES
from ..samples.categories import Categories
from ..samples.targets import TargetType, as_target_type
from .predictors.kernels import fuse_stages
from .predictors.stage import Columns, Stage, require, require_array
from .signatures import Signatures
from .smoothing import Smoothing


@dataclass(frozen=True, eq=False)
class Model:
    """`stages` turn the `features` into class probabilities, or a value and perhaps its spread.

    `target_type` says which; a `Legend` may be given for its classes. `target` names the field that
    was learnt, and `target_range` holds the lowest and highest training values of a numeric one.

    `sampled` names every feature of the training table in its order, before any selection.
    `ranges` is (features, 2): the lowest and highest training values. `fill` holds the training
    medians, or commonest categories, if missing values are imputed. `categories` has the codes or
    names of the categorical features, whose range is 0 to 0. `settings`, `validation` and
    `versions` are a record for people. `signatures` tell imagery that is shifted from that of
    training, the sorted `row_hashes` tell the rows that were trained on, and `row_groups` numbers
    what validation held out together, a hash at a time. `recipe` says how to make the features from
    scenes or bands. Older files lack these four. With a `smoothing`, its maps are smoothed.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> model = core.train(table, "naive_bayes").model
    >>> bool((model.predict(table) == table.columns["class"]).mean() > 0.8)
    True
    >>> model.predict_proba([[500] * 10]).shape
    (1, 6)
    """

    features: Sequence[str]
    target_type: TargetType
    stages: Sequence[Stage]
    sampled: Sequence[str] = ()
    ranges: Array | None = None
    fill: Array | None = None
    target: str = ""
    target_range: Array | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    validation: Mapping[str, Any] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    categories: Categories = field(default_factory=dict)
    signatures: Signatures | None = None
    row_hashes: Array | None = None
    row_groups: Array | None = None
    recipe: FeatureRecipe = field(default_factory=FeatureRecipe)
    smoothing: Smoothing | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "target_type", as_target_type(self.target_type))
        object.__setattr__(self, "sampled", self.sampled or self.features)
        for names in (self.features, self.sampled):
            texts = isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)
            require(texts and 0 < len(set(names)) == len(names) <= MAX_FEATURES, "distinct names")
        require(set(self.features) <= set(self.sampled), "features among those sampled")
        require(set(self.categories) <= set(self.features), "categories of the features")
        for own in self.categories.values():
            kinds = set(map(type, own))
            is_plain = kinds <= {str} or (
                kinds <= {int, float} and all(abs(float(c)) < 3e38 for c in own)
            )
            require(is_plain and isinstance(own, list | tuple), "a list of codes or of names")
            require(len(own) <= MAX_CATEGORIES, f"at most {MAX_CATEGORIES} categories")
        width = len(self.features)
        if self.ranges is not None:
            require_array("ranges", self.ranges, "f", width, 2)
        if self.fill is not None:
            require_array("fill", self.fill, "f", width)
        if self.target_range is not None:
            require_array("target_range", self.target_range, "f", 2)
        if self.signatures is not None:
            require(self.signatures.columns[-1] < width, "signatures of the features")
        if self.smoothing is not None:
            require(len(self.smoothing.mean) == width, "smoothing by the features")
            is_whole = len(self.smoothing.strengths) == len(self.legend.classes)
            require(self.is_classifier and is_whole, "smoothing of the classes")
        if self.row_hashes is not None:
            require_array("row_hashes", self.row_hashes, "u", None)
            hashes = self.row_hashes
            require(hashes.itemsize == 4 and len(hashes), "some hashes of 32 bits")
            require((hashes[1:] > hashes[:-1]).all(), "sorted hashes")
        if self.row_groups is not None:
            count = 0 if self.row_hashes is None else len(self.row_hashes)
            require_array("row_groups", self.row_groups, "i", count)
        for stage in self.stages:
            require(stage.n_inputs == width, "each stage to take what the last one gives")
            width = stage.n_outputs
        fits = self.target_type.accepts(width)
        require(self.stages and fits, "one output a class, or a value and its spread")
        require(isinstance(self.target, str), "the name of the target")
        records = self.settings, self.validation, self.versions
        require(all(isinstance(record, Mapping) for record in records), "records of settings")

    def __getstate__(self) -> dict[str, Any]:
        """Only fields are pickled: what stages compile from theirs is large, and holds locks."""
        stages = [(type(stage), field_values(stage)) for stage in self.stages]
        return {**field_values(self), "stages": stages}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, stages=tuple(kind(**values) for kind, values in state["stages"]))

    @property
    def is_classifier(self) -> bool:
        return self.target_type.is_classification

    @property
    def legend(self) -> Legend:
        """The classes of a classifier."""
        return self.target_type.legend

    @property
    def n_outputs(self) -> int:
        return self.stages[-1].n_outputs

    def require_supervised(self) -> None:
        """Refuse clusters for work that compares a model with labelled samples."""
        if self.settings.get("estimator") == "kmeans":
            raise LandlearnError(
                "`model` holds clusters, which were found without labels, so it has no samples to "
                "be measured against. See the report of `cluster_image()`, or train a classifier."
            )

    def predict(self, X: Any) -> Array:
        """The label, or the value, of each row.

        `X` is a `Table` or a data frame, whose columns are found by name, or (rows, features) if
        the samples had the order of `features`. Missing values take the training medians if the
        model was trained to impute them, and are refused otherwise.
        """
        return self.target_type.labels(self.target_type.predictions(self._outputs(X)))

    def predict_proba(self, X: Any) -> Array:
        """Float32 probabilities (rows, classes) in the legend's order, for `X` as in `predict`."""
        if not self.is_classifier:
            raise LandlearnError("A regressor has no class probabilities. Use its `predict()`.")
        return self._outputs(X).T

    def predict_bands(self, columns: Columns) -> Array:
        """Float32 (outputs, rows) for one complete vector a feature: the fast path for rasters."""
        if len(columns) != len(self.features):
            raise LandlearnError(
                f"`columns` has {len(columns):,} vectors, but the model takes one for each of its "
                f"{len(self.features):,} features. For (rows, features), use its `predict()`."
            )
        return apply_stages(self._fused, columns)

    def _outputs(self, X: Any) -> Array:
        given = [name for name in self.sampled if name in self.features]
        if not _column_names(X) and given != list(self.features):
            raise LandlearnError(
                f"`X` does not name its columns, which could be {listing(given, 5)} as in the "
                f"samples, or {listing(self.features, 5)} as in the model. Give a data frame or a "
                "table."
            )
        X = _feature_rows(X, list(self.features), self.categories)
        missing = ~np.isfinite(X)
        if self.fill is None and missing.any():
            names = [
                self.features[column] for column in np.flatnonzero(missing.any(axis=0)).tolist()
            ]
            raise LandlearnError(
                f"`X` has missing or infinite values of {listing(names)}, which the model does not "
                "impute. Leave those rows out, or train a model that imputes."
            )
        return self.predict_bands(imputed(X, self.fill, missing).T)

    @cached_property
    def _fused(self) -> list[Stage]:
        return fuse_stages(self.stages)


def field_values(instance: Any) -> dict[str, Any]:
    """The fields of a dataclass by name, without the copies that `asdict` makes."""
    return {each.name: getattr(instance, each.name) for each in fields(instance)}


def _column_names(X: Any) -> list[Any]:
    names = list(getattr(X, "columns", ()))
    return names if any(isinstance(name, str) for name in names) else []


def _feature_rows(X: Any, features: list[str], categories: Categories) -> Array:
    """Float32 (rows, features), by name if `X` names its columns."""
    from ..samples.dataset import feature_matrix  # mapping rasters need not load the table readers
    from ..samples.table import Table

    if (names := _column_names(X)) and not isinstance(X, Table):
        if len(set(names)) < len(names):
            raise LandlearnError("`X` has two columns of one name. Give each its own.")
        X = Table("X", {str(name): np.asarray(X[name]) for name in names})
    try:
        with np.errstate(over="ignore"):
            rows = (
                feature_matrix(X, features, Job(), categories)
                if names
                else np.ma.filled(np.ma.asarray(X, np.float32), np.nan)
            )
    except (TypeError, ValueError) as error:
        raise LandlearnError(f"`X` must be a table of numbers ({error}).") from error
    if rows.shape[1:] != (len(features),):
        is_transposed = rows.ndim == 2 and len(rows) == len(features)
        raise LandlearnError(
            f"`X` has the shape {rows.shape}, but the model takes (rows, {len(features)}), with "
            f"the columns {listing(features)}." + " Transpose it." * is_transposed
        )
    return rows


def apply_stages(stages: Sequence[Stage], columns: Columns) -> Array:
    """Run stages end to end, in batches, so that what passes between them stays small."""
    rows, batch = len(columns[0]), max(stage.batch for stage in stages)
    results = np.empty((stages[-1].n_outputs, rows), np.float32)
    for start in range(0, rows, batch):
        checkpoint()
        some = slice(start, start + batch)
        part: Columns = (
            columns[:, some] if isinstance(columns, np.ndarray) else [c[some] for c in columns]
        )
        for stage in stages[:-1]:
            part = stage.feed(part)
        if rows <= batch:
            return stages[-1].apply(part)
        results[:, some] = stages[-1].apply(part)
    return results
