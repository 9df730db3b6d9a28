"""`train` behind scikit-learn's estimator interface."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Integral
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d, validation
from sklearn.utils.multiclass import check_classification_targets

from ..rasters.legend import ClassStyle, ClassStyles, Legend, encode_labels, require_few_classes
from ..rasters.missing import imputed
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import CLASS
from ..runtime.job import Job
from ..runtime.limits import MAX_FEATURES
from ..runtime.text import natural_key
from ..samples.cap import WEIGHT_RANGE, is_out_of_range
from ..samples.categories import categories_of, has_names, name_indices, with_numbered_names
from ..samples.dataset import Samples, usable_rows
from ..samples.groups import encode_groups, grouping_of
from ..samples.table import Table
from ..samples.targets import Classes, Numeric, TargetType
from .learner import Hyperparameters
from .recipe import Method
from .training import train


class FitError(LandlearnError, ValueError):
    """Samples or settings that cannot be fitted, for which scikit-learn expects a `ValueError`."""


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator, ABC):
    """The parameters and the fit that both estimators share. Subclasses encode the target."""

    estimator: str = "random_forest"
    hyperparameters: Hyperparameters = None
    _: KW_ONLY
    tune: bool = False
    reduction: str = "none"
    components: float = 0
    kpca_gamma: float = 0
    impute: bool = False
    folds: int = 5
    random_state: Any = 0
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any, groups: Any = None, weights: Any = None) -> Self:
        """Tune, cross-validate and fit on (rows, features). Folds keep each of `groups` whole.

        `weights` are the pixels that each row stands for, as in the field `cap_weight`. Unlike
        scikit-learn's `sample_weight`, they are not the same as repeating rows, and cannot be 0.
        """
        self.__dict__.pop("model_", None)  # or a failed fit would leave it under the new labels
        name = getattr(y, "name", None)
        coded = _coded_columns(X)
        table, texts = with_numbered_names(_table_of(X, coded), coded)
        X, y = self._validated(_with_numbers(X, table), y=y, ensure_min_samples=2)
        settings = {each.name for each in fields(Method)}
        method = Method(**{k: value for k, value in self.get_params().items() if k in settings})
        seed, threads = self.random_state, self.n_jobs or 1
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        job = Job(threads if threads > 0 else max(joblib.cpu_count() + 1 + threads, 1))
        try:
            samples = self._samples(X, y, groups, name if isinstance(name, str) else "", job)
            samples = _with_categories(samples, table, texts)
            if weights is not None:
                samples = replace(samples, weights=_checked_weights(weights, X)[samples.rows])
            self.training_ = train(samples, method, folds=self.folds, seed=int(seed), job=job)
        except LandlearnError as error:
            raise FitError(str(error)) from error
        self.model_ = self.training_.model
        return self

    @abstractmethod
    def _encode(self, y: Array, job: Job) -> tuple[Array, TargetType]:
        """The target as samples hold it, and its type."""

    def _samples(self, X: Array, y: Array, groups: Any, target: str, job: Job) -> Samples:
        """The samples that `prepare_samples` gives for a table of these columns."""
        numbered = [f"band_{number}" for number in range(1, X.shape[1] + 1)]
        sampled = list(getattr(self, "feature_names_in_", numbered))
        if len(set(sampled)) < len(sampled) or len(sampled) > MAX_FEATURES:
            raise LandlearnError(f"`X` needs distinct columns, and at most {MAX_FEATURES:,}.")
        features = sorted(sampled, key=natural_key)
        X = _by_name(X, sampled, features)
        y, target_type = self._encode(y, job)
        rows = usable_rows("X", X, y, features, target_type, self.impute, job)
        target_type, _, y = target_type.compact(y[rows])
        ids = np.arange(len(X))
        if groups is not None:
            check_consistent_length(X, groups)
            ids = encode_groups(column_or_1d(groups), ids)
        ids = np.unique(ids[rows], return_inverse=True)[1]
        return Samples(
            name="X",
            target=target or (CLASS if target_type.is_classification else "y"),
            features=features,
            sampled=sampled,
            X=X[rows],
            y=y,
            target_type=target_type,
            groups=ids,
            grouping=grouping_of(ids),
            rows=rows,
            impute=self.impute,
        )

    def _outputs(self, X: Any) -> Array:
        """The model's (outputs, rows), once `X` is checked."""
        validation.check_is_fitted(self, "model_")
        categories, columns = self.model_.categories, getattr(X, "columns", ())
        named = [name for name in columns if has_names(categories.get(name, ()))]
        cells = _table_of(X, named).columns
        numbers = Table("X", {name: name_indices(cells[name], categories[name]) for name in named})
        X = self._validated(_with_numbers(X, numbers), reset=False)
        X = _by_name(X, list(self.model_.sampled), list(self.model_.features))
        return self.model_.predict_bands(imputed(X, self.model_.fill).T)

    def _validated(self, X: Any, **options: Any) -> Any:
        finite, options["dtype"] = "allow-nan" if self.impute else True, np.float32
        if hasattr(validation, "validate_data"):
            return validation.validate_data(self, X, ensure_all_finite=finite, **options)
        return self._validate_data(X, force_all_finite=finite, **options)  # scikit-learn < 1.6

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.impute
        return tags

    def _more_tags(self) -> dict[str, bool]:
        """The same for scikit-learn before 1.6."""
        return {"allow_nan": self.impute}


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, _Estimator):
    """A scikit-learn classifier that trains as `train` does, with the settings of a `Method`.

    `fit` sets `model_`, for `predict` on rasters and `save_model`, and `training_`, for
    `write_report`. Features take a data frame's column names, or else `band_1`, `band_2` and so on.
    A pandas data frame's categorical and text columns are learnt as categories.
    Missing values are refused unless `impute` is set. `n_jobs` counts threads.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> X, y = core.prepare_samples(table).X, table.columns["class"]
    >>> classifier = core.Classifier("random_forest", "trees=20")
    >>> classifier = classifier.fit(X, y, groups=table.columns["group_id"])
    >>> classifier.training_.cv_accuracy > 0.9, classifier.predict_proba(X[:2]).shape
    (True, (2, 6))
    """

    balance: bool = field(default=False, kw_only=True)

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each row. Ties go as in a map, to the first class of the legend."""
        outputs = self._outputs(X)
        return self.classes_[self._places()[outputs.argmax(axis=0)]]

    def predict_proba(self, X: Any) -> Array:
        """Probabilities (rows, classes), in the order of `classes_`."""
        outputs = self._outputs(X)
        shares = np.zeros((outputs.shape[1], len(self.classes_)))
        shares[:, self._places()] = outputs.T
        return shares / shares.sum(axis=1, keepdims=True)

    def _places(self) -> Array:
        """The index into `classes_` of each class of the model."""
        return np.array([self._codes.index(code) for code in self.model_.legend.codes])

    def _encode(self, y: Array, job: Job) -> tuple[Array, TargetType]:
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        count = len(self.classes_)
        require_few_classes(count, "`y`")
        if count < 2:
            raise LandlearnError("`y` has only one class. Label at least two.")
        try:
            index, legend = encode_labels(self.classes_, "`y`", job.quiet())
        except LandlearnError:
            legend = Legend(())
        if len(legend) < count:
            # A legend would merge or drop some labels ("Oak" and "oak"; "NA"), or cannot code them.
            numbered = enumerate(self.classes_, 1)
            styles: ClassStyles = {n: ClassStyle(str(c), "") for n, c in numbered}
            index, legend = np.arange(count), Legend.from_codes(range(1, count + 1), styles)
        self._codes = [legend.codes[place] for place in index]
        return index[y], Classes(legend)


class Regressor(RegressorMixin, _Estimator):
    """A scikit-learn regressor that trains as `train` does. See `Classifier`.

    >>> regressor = core.Regressor("linear").fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> regressor.predict([[10]]).round(3).tolist(), regressor.model_.features
    ([21.0], ['band_1'])
    """

    def predict(self, X: Any) -> Array:
        """The value of each row."""
        outputs = self._outputs(X)
        return self.model_.target_type.predictions(outputs)

    def _encode(self, y: Array, job: Job) -> tuple[Array, TargetType]:
        return validation.check_array(y, ensure_2d=False, dtype=np.float64, copy=True), Numeric()


def _checked_weights(weights: Any, X: Array) -> Array:
    check_consistent_length(X, weights)
    checked: Array = column_or_1d(weights).astype(np.float64)
    if (np.isnan(checked) | is_out_of_range(checked)).any():
        raise LandlearnError(f"`weights` needs a number {WEIGHT_RANGE} for every row.")
    return checked


def _coded_columns(X: Any) -> list[str]:
    """The columns of a pandas data frame that are categorical or hold text."""
    if not (hasattr(X, "assign") and all(isinstance(name, str) for name in X.columns)):
        return []
    return [
        name
        for name, column in X.items()
        if column.dtype.name == "category"
        or (column.dtype.kind in "OU" and not _table_of(X, [name]).is_numeric(name))
    ]


def _table_of(X: Any, names: list[str]) -> Table:
    return Table("X", {name: X[name].astype(object).to_numpy(na_value=None) for name in names})


def _with_numbers(X: Any, table: Table) -> Any:
    """The data frame with the table's columns in place of its own."""
    return X.assign(**{name: table.numbers(name) for name in table.columns}) if table.columns else X


def _with_categories(samples: Samples, table: Table, texts: dict[str, list[str]]) -> Samples:
    """The samples with the table's columns as categorical features."""
    columns = {name: table.numbers(name) for name in table.columns}
    return replace(samples, categories=categories_of(columns, texts, "X"))


def _by_name(X: Array, names: list[str], wanted: list[str]) -> Array:
    place = {name: column for column, name in enumerate(names)}
    return X.take([place[name] for name in wanted], axis=1)
