"""From a user's `Method` to a `Recipe` that fixes every setting, and to its fitted `Pipeline`."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..rasters.missing import imputed
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, require_choice
from ..runtime.job import Job
from ..runtime.limits import MAX_CANDIDATES
from ..samples.categories import by_frequency
from ..samples.dataset import Samples, TrainingSet
from ..samples.targets import TargetType
from .learner import Fitted, Grid, Hyperparameters, Learner, Params, comma_remarks, parse
from .learners import CLASSIFIERS, REGRESSORS
from .model import apply_stages
from .predictors.linear import Standardise
from .predictors.one_hot import OneHot
from .predictors.stage import Stage
from .rare import rare_classes, rare_weights
from .reduction import Projection, Reduction
from .weights import CappedSet, balancing_weights, relative_weights


class Cache:
    """Results that several recipes on one table would each work out: a reduction, a selection."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get_or_compute[Value](self, key: Hashable, work: Callable[[], Value]) -> Value:
        """The result of `work`, unless it was done under this key before."""
        if key not in self._results:
            self._results[key] = work()
        result: Value = self._results[key]
        return result


@dataclass(frozen=True, eq=False)
class Preparation:
    """What is learnt from the training rows before the estimator sees them.

    `classes` lists the strata of `target_type` that the rows hold; a fold may lack some. `stages`
    ends with those of the `projections`.
    """

    columns: Array
    fill: Array | None
    stages: tuple[Stage, ...]
    target_type: TargetType
    classes: Array
    projections: tuple[Projection, ...] = ()

    def decode(self, predicted: Array) -> Array:
        """The samples' class indices for the estimator's; values stay as they are."""
        return self.target_type.expand(predicted, self.classes)

    def transform(self, X: Array) -> Array:
        """The estimator's float32 (rows, inputs) for rows of all the samples' features."""
        X = imputed(X[:, self.columns], self.fill)
        return np.ascontiguousarray(apply_stages(self.stages, X.T).T if self.stages else X)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A fitted recipe. With a single class there is nothing to fit."""

    preparation: Preparation
    fitted: Fitted | None

    def predict(self, X: Array) -> Array:
        """The class index, or the value, of each row."""
        return self.predict_prepared(self.preparation.transform(X))

    def predict_prepared(self, X: Array) -> Array:
        """The same for rows that the preparation has transformed."""
        if self.fitted is None:
            return np.full(len(X), self.preparation.classes[0])
        outputs = apply_stages([self.fitted.stage], X.T)
        return self.preparation.decode(self.preparation.target_type.predictions(outputs))


@dataclass(frozen=True, eq=False)
class Recipe:
    """An estimator, its settings, and the sorted `columns` of the samples that it may use.

    `rare` lists the classes that have too few samples to be learnt without a weight.
    """

    learner: Learner
    params: Params
    columns: Array
    seed: int
    balance: bool = False
    reduction: Reduction = field(default_factory=Reduction)
    cache: Cache = field(default_factory=Cache)
    rare: tuple[int, ...] = ()

    def using(self, columns: Array) -> Recipe:
        """The same recipe on other features."""
        return replace(self, columns=np.sort(columns))

    def set(self, params: Params) -> Recipe:
        """The same recipe with some settings changed."""
        return replace(self, params={**self.params, **params})

    def capped(self, caps: Params) -> Recipe:
        """The same recipe with those of these settings that it has capped."""
        return self.set(
            {k: min(cap, self.params[k]) for k, cap in caps.items() if k in self.params}
        )

    def unreduced(self) -> Recipe:
        """The same recipe on the features themselves. Components mix them, so cannot rank them."""
        return replace(self, reduction=Reduction())

    def reseeded(self, index: int) -> Recipe:
        """The same recipe with the random numbers of another resample."""
        return replace(self, seed=(self.seed + 7919 * (index + 1)) % 2**31)

    def prepare(self, samples: Samples) -> tuple[Preparation, TrainingSet]:
        """Fill, encode, scale and reduce by these rows alone."""
        target_type, classes, y = samples.target_type.compact(samples.y)
        fill = samples.fill(self.columns) if samples.impute else None
        preparation = Preparation(self.columns, fill, (), samples.target_type, classes)
        origins = indicators = relative = None
        if samples.weights is not None:
            relative = relative_weights(samples.weights, samples.strata, self.balance)
        if encoding := one_hot(samples, self.columns):
            preparation = replace(preparation, stages=(encoding,))
            origins, indicators = encoding.feature, encoding.is_indicator
        if self.learner.standardise or self.reduction.steps:
            scaling = Standardise.fit(preparation.transform(samples.X), indicators, relative)
            preparation = replace(preparation, stages=(*preparation.stages, scaling))
        if self.reduction.steps:
            steps = self._project(samples, preparation.transform(samples.X), y, relative)
            stages = (*preparation.stages, *(step.stage for step in steps))
            preparation = replace(preparation, stages=stages, projections=steps)
            origins = indicators = None
        if self.balance:
            weights: Array | None = balancing_weights(y)
        else:
            weights = rare_weights(samples.y, self.rare, self.learner.rare_weight, relative)
        X = preparation.transform(samples.X)
        data = TrainingSet(X, y, target_type, samples.groups, weights, self.seed)
        if samples.weights is not None and relative is not None:
            data = CappedSet(
                **vars(data), sampling_weights=samples.weights, relative_weights=relative
            )
        return preparation, replace(data, origins=origins, indicators=indicators)

    def _project(
        self, samples: Samples, scaled: Array, y: Array, weights: Array | None
    ) -> tuple[Projection, ...]:
        """Fit each step of the reduction once for these rows, whatever the recipe."""
        rows = samples.rows.tobytes(), *(samples.features[column] for column in self.columns)
        steps: tuple[Projection, ...] = ()
        labels = y if samples.target_type.is_classification else None
        for kind in self.reduction.steps:
            key = (
                rows,
                self.seed,
                None if weights is None else weights.tobytes(),
                *(step.kind for step in steps),
                kind,
            )
            work = partial(self.reduction.fit_step, kind, steps, scaled, labels, self.seed, weights)
            steps += (self.cache.get_or_compute(key, work),)
        return steps

    def fit(self, samples: Samples, job: Job, *, is_final: bool = False) -> Pipeline:
        """Fit the recipe to these rows."""
        preparation, data = job.without_progress().call(lambda: self.prepare(samples))
        return self.finish(preparation, replace(data, is_final=is_final), job)

    def finish(self, preparation: Preparation, data: TrainingSet, job: Job) -> Pipeline:
        """Fit the estimator to rows that are prepared already."""
        if data.n_classes == 1:
            return Pipeline(preparation, None)
        return Pipeline(preparation, self.learner.fit(data, self.params, job))


def one_hot(samples: Samples, columns: Array) -> OneHot | None:
    """The encoding of these features by the categories in these rows; None if they need none."""
    codes = {}
    for place in np.flatnonzero(samples.is_categorical[columns]).tolist():
        found = by_frequency(samples.X[:, columns[place]])
        codes[place] = found if len(found) else np.zeros(1)  # as imputed in an empty feature
    return OneHot.of(len(columns), codes) if codes else None


@dataclass(frozen=True)
class Method:
    """An estimator by name, with settings as text or as a mapping.

    A setting with several values is searched; `tune` adds the built-in grid for those not given.
    `balance` makes every class count the same, however many samples it has. The last three are
    the fields of a `Reduction`.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> method = core.Method("knn", "k=3,9", reduction="pca", components=4)
    >>> training = core.train(table, method)
    >>> training.search.grid, training.inputs
    ({'k': [3, 9]}, ['PC1', 'PC2', 'PC3', 'PC4'])
    """

    estimator: str = "random_forest"
    hyperparameters: Hyperparameters = None
    tune: bool = False
    balance: bool = False
    reduction: str = "none"
    components: float = 0
    kpca_gamma: float = 0

    def recipe(self, samples: Samples, seed: int) -> Recipe:
        """The recipe on all features. A setting to be searched has its default until then."""
        learners = CLASSIFIERS if samples.target_type.is_classification else REGRESSORS
        require_choice("estimator", self.estimator, learners)
        import_module(learners[self.estimator].package)  # to fail before any work, if at all
        known = learners[self.estimator].hyperparameters
        params = {name: setting.default for name, setting in known.items()}
        given = parse(self.hyperparameters, known)
        params |= {name: values[0] for name, values in given.items() if len(values) == 1}
        inputs = sum(len(samples.categories.get(name, ())) or 1 for name in samples.features)
        if params.get("mtry", 0) > inputs:
            raise LandlearnError(
                f"`mtry` is {params['mtry']}, but '{samples.name}' has only "
                f"{inputs} features. Lower it, or use 0 for the square root of "
                "their number."
            )
        return Recipe(
            learner=learners[self.estimator],
            params=params,
            columns=np.arange(len(samples.features)),
            seed=seed,
            balance=self.balance and samples.target_type.is_classification,
            reduction=Reduction(self.reduction, self.components, self.kpca_gamma),
            rare=rare_classes(samples),
        )

    def remarks(self, learner: Learner) -> list[str]:
        """How settings were understood that may have been meant otherwise."""
        return comma_remarks(self.hyperparameters, learner.hyperparameters)

    def grid(self, recipe: Recipe, inputs: int = 0) -> Grid:
        """The settings to search, with their values. `inputs` counts what the estimator sees."""
        given = parse(self.hyperparameters, recipe.learner.hyperparameters)
        built_in = recipe.learner.grid(inputs or len(recipe.columns), recipe.params)
        wanted = built_in if self.tune else recipe.learner.always_tuned
        grid = {name: values for name, values in built_in.items() if name in wanted} | given
        if (count := math.prod(map(len, grid.values()))) > MAX_CANDIDATES:
            raise LandlearnError(
                f"`hyperparameters` asks for {count:,} combinations; the limit is "
                f"{MAX_CANDIDATES:,}. List fewer values."
            )
        return {name: values for name, values in grid.items() if len(values) > 1}


type MethodLike = Method | str


def as_method(method: MethodLike) -> Method:
    """The method itself, or the named estimator with its defaults."""
    return Method(method) if isinstance(method, str) else method
