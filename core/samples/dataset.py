"""A sample table turned into the arrays that models learn from: features, target and groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..features.recipe import FeatureRecipe
from ..rasters.legend import Legend, encode_labels
from ..rasters.missing import is_usable, medians
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.fields import CLASS
from ..runtime.job import Job
from ..runtime.options import MISSING
from ..runtime.text import Names, counted, natural_key, split_names
from .cap import read_weights
from .categories import (
    Categories,
    by_frequency,
    categorical_fields,
    categories_of,
    count_unseen,
    has_names,
    name_indices,
    report_unseen,
    with_numbered_names,
)
from .columns import choose_features
from .groups import held_out_together, read_groups
from .misspellings import report_misspellings
from .reading import TableLike, read_table
from .recipes import read_recipe
from .table import Table
from .targets import Classes, Numeric, TargetType

_MOST_SINGLE_GROUP_CLASSES = 20


@dataclass(frozen=True, eq=False)
class TestSet:
    """Rows kept apart. `names` lists the trained classes, then any that only these rows have."""

    name: str
    X: Array
    y: Array
    names: list[str]
    weights: Array | None = None


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What an estimator is fitted to: complete float32 (rows, features), with every class present.

    `weights` balance the classes, if asked. `is_final` marks the fit that becomes the model,
    which alone gets diagnostics. If categorical features are one-hot encoded, `origins` gives the
    feature of each column of `X`, and `indicators` marks the columns that stand for a category.
    """

    X: Array
    y: Array
    target_type: TargetType
    groups: Array
    weights: Array | None
    seed: int
    is_final: bool = False
    origins: Array | None = None
    indicators: Array | None = None

    @property
    def n_classes(self) -> int:
        return len(self.target_type.legend)

    @property
    def n_features(self) -> int:
        """A categorical feature counts once."""
        return self.X.shape[1] if self.origins is None else int(self.origins.max()) + 1

    def by_feature(self, scores: Array) -> Array:
        """A score for each column of `X`, summed over the categories of each feature."""
        return scores if self.origins is None else np.bincount(self.origins, scores)

    def with_features(self, features: Sequence[int]) -> Self:
        """The same rows with these features, in this order."""
        if self.origins is None or self.indicators is None:
            return replace(self, X=self.X[:, features])
        parts = [np.flatnonzero(self.origins == feature) for feature in features]
        columns, origins = np.hstack(parts), np.repeat(range(len(parts)), [*map(len, parts)])
        indicators = self.indicators[columns]
        return replace(self, X=self.X[:, columns], origins=origins, indicators=indicators)


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled rows, ready for training.

    `X` is float32 (rows, features), with NaN only if `impute`. Features are sorted by name, so the
    order of the inputs cannot change a model; `sampled` lists all of them in the table's order.
    `y` holds the field `target` as `target_type` encodes it: indices into the legend, or values.
    `groups` numbers the `grouping`: "groups", "clusters", "blocks" or "rows".
    `rows` indexes the table.
    `categories` has the codes or the names of each feature that is no measurement.
    `weights` gives the number of labelled pixels that each row stands for, if not all were taken.
    `recipe` says how the features were made.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> samples = core.prepare_samples(table)
    >>> samples.X.shape[1], samples.n_classes, samples.grouping
    (10, 6, 'groups')
    """

    name: str
    target: str
    features: list[str]
    sampled: list[str]
    X: Array
    y: Array
    target_type: TargetType
    groups: Array
    grouping: str
    rows: Array
    impute: bool = False
    test: TestSet | None = None
    categories: Categories = field(default_factory=dict)
    weights: Array | None = None
    recipe: FeatureRecipe = field(default_factory=FeatureRecipe)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def legend(self) -> Legend:
        return self.target_type.legend

    @property
    def n_classes(self) -> int:
        return len(self.legend)

    @property
    def strata(self) -> Array:
        """What folds and subsets keep in balance: the class, if there is one."""
        return self.target_type.strata(self.y)

    @property
    def is_categorical(self) -> Array:
        """For each feature, whether it holds categories."""
        return np.array([name in self.categories for name in self.features])

    def fill(self, columns: Array) -> Array:
        """What to impute in these features: the median, or the commonest category."""
        fill = medians(self.X[:, columns])
        for place in np.flatnonzero(self.is_categorical[columns]):
            fill[place] = next(iter(by_frequency(self.X[:, columns[place]])), 0)
        return fill

    def with_features(self, columns: Sequence[int]) -> Self:
        """The same rows with some of the features, given by rising index."""
        test = self.test and replace(self.test, X=self.test.X[:, columns])
        names = [self.features[column] for column in columns]
        return replace(self, features=names, X=self.X[:, columns], test=test)

    def take(self, rows: Array) -> Self:
        """Some of the rows, with the same legend."""
        parts = {name: getattr(self, name) for name in ("X", "y", "groups", "rows", "weights")}
        return replace(self, **{name: own[rows] for name, own in parts.items() if own is not None})


def prepare_samples(
    table: TableLike,
    class_field: str = CLASS,
    *,
    target_field: str | None = None,
    features: Names = None,
    categorical: Names = None,
    group_field: str | None = None,
    block_size: float | None = None,
    validation: str = "groups",
    missing: str = "skip",
    ignore_classes: Names = None,
    test_samples: TableLike | None = None,
    job: Job | None = None,
) -> Samples:
    """Choose a table's features, labels and groups, and deal with its missing values.

    A `target_field` of measurements takes the place of the class field, for regression.
    `categorical` names fields of codes or text, besides those that `sample_rasters` has marked.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> samples = core.prepare_samples(table, features="B02; B03", missing="impute")
    >>> samples.features
    ['B02', 'B03']
    """
    job = job or Job()
    table = read_table(table, job=job)
    require_choice("missing", missing, MISSING)
    target, y, target_type = read_target(
        table,
        target_field or class_field,
        Numeric if target_field else Classes,
        ignore_classes,
        job,
    )
    grouped_by, groups = read_groups(table, group_field)
    coded = categorical_fields(table, categorical, (target, grouped_by))
    numbered, texts = with_numbered_names(table, coded)
    values, sampled = _features(numbered, features, coded, (target, grouped_by), y, job)
    names = sorted(values, key=natural_key)
    job.info(f"{counted(len(names), 'feature')}: {listing(values, 30)}.")
    X = np.stack([values[name] for name in names], axis=1, dtype=np.float32)
    recipe, impute = read_recipe(table), missing == "impute"
    is_masked = bool(recipe.products or recipe.is_masked)
    rows = usable_rows(table.name, X, y, names, target_type, impute, job, is_masked=is_masked)
    categories = categories_of(
        {n: values[n][rows] for n in coded if n in values}, texts, table.name
    )
    for name in texts.keys() & categories.keys():  # less the names that only unused rows have
        X[:, names.index(name)] = name_indices(table.columns[name], categories[name])
    if categories:
        sizes = (f"{name} ({len(own):,})" for name, own in categories.items())
        job.info(f"Categorical, with the number of categories: {listing(sizes, 30)}.")
    # Sampling calls the labels `class`, whatever the user's layer calls them.
    where = f"'{table.name}'" if target == CLASS else f"the field '{target}' of '{table.name}'"
    trained, present, y = target_type.compact(y[rows])
    if target_type.is_classification:
        _require_classes(where, y, groups[rows], target_type.legend, present, job)
    elif y.min() == y.max():
        raise LandlearnError(f"Every sample has {y[0]:g} in {where}. Check `target_field`.")
    groups, grouping = held_out_together(
        table, rows, group_field, validation, block_size, job, target
    )
    samples = Samples(
        name=table.name,
        target=target,
        features=names,
        sampled=sampled,
        X=X[rows],
        y=y,
        target_type=trained,
        groups=groups,
        grouping=grouping,
        rows=rows,
        impute=impute,
        categories=categories,
        weights=read_weights(table, rows, job),
        recipe=recipe,
    )
    if test_samples is None:
        return samples
    other = read_table(test_samples, job=job)
    test = held_out_rows(
        other, target, names, trained, samples.impute, ignore_classes, job, categories
    )
    report_unseen(count_unseen(test.X.T, names, categories), names, "test sample", job)
    return replace(samples, test=test)


def _features(
    table: Table, wanted: Names, coded: list[str], taken: Sequence[str], y: Array, job: Job
) -> tuple[dict[str, Array], list[str]]:
    """`choose_features`, with the `coded` fields among the default ones."""
    if not coded or split_names(wanted):
        return choose_features(table, wanted, taken, y, job)
    found, offered = choose_features(table, None, (*taken, *coded), y, job, allow_none=True)
    found |= {name: table.numbers(name) for name in coded}
    values = {name: found[name] for name in table.columns if name in found}
    return values, [name for name in table.columns if name in found or name in offered]


type SamplesLike = Samples | TableLike


def as_samples(samples: SamplesLike, job: Job) -> Samples:
    """The samples themselves, or those of a table with the default settings."""
    return samples if isinstance(samples, Samples) else prepare_samples(samples, job=job)


def read_classes(table: Table, field: str, ignore: Names, job: Job) -> tuple[Array, Legend]:
    """Each row's index into the legend, -1 if it has no class to use, and the legend."""
    where = f"the field '{field}' of '{table.name}'"
    y, legend = encode_labels(table.columns[field], where, job, ignore, table.class_styles(field))
    if not len(legend):
        raise LandlearnError(
            f"There are no labelled rows in {where}. Check `class_field`, `ignore_classes` and the "
            "layer's filter and selection."
        )
    report_misspellings(table, field, y, legend, job)
    return y, legend


def read_target(
    table: Table, field: str, kind: type[TargetType], ignore: Names, job: Job
) -> tuple[str, Array, TargetType]:
    """The field's name in the table, each row's target, and its type."""
    field = table.require(field, kind.argument)
    if kind.is_classification:
        y, legend = read_classes(table, field, ignore, job)
        return field, y, Classes(legend)
    if not table.is_numeric(field) or np.isnan(y := table.numbers(field)).all():
        raise LandlearnError(
            f"The field '{field}' of '{table.name}' holds no numbers. Set `target_field` to a "
            "measurement, or train a classifier."
        )
    if empty := int(np.isnan(y).sum()):
        job.warn(f"Skipped {counted(empty, 'row')} of '{table.name}' without a value of '{field}'.")
    return field, y, Numeric()


def usable_rows(
    name: str,
    X: Array,
    y: Array,
    features: list[str],
    target_type: TargetType,
    impute: bool,
    job: Job,
    *,
    is_masked: bool = False,
) -> Array:
    """The labelled rows that have enough values. It is an error to lose most of them.

    If clouds were masked, rows with no value at all lie under them, and are no sign of a fault.
    """
    labelled, missing = target_type.is_labelled(y), np.isnan(X)
    usable = labelled & is_usable(missing.sum(axis=1), len(features), impute)
    lost, total = int(labelled.sum() - usable.sum()), int(labelled.sum())
    blank = int(missing[labelled].all(axis=1).sum())
    cloudy = blank if is_masked else 0
    if is_masked and blank == total > 0:
        raise LandlearnError(
            f"Every sample of '{name}' is under cloud or outside the scenes. Add clearer scenes, "
            "or label where they are clear."
        )
    if not usable.any() or (2 * (lost - cloudy) > total - cloudy and not impute):
        if 2 * blank > total and not is_masked:
            insist = ", or set `missing='impute'` to go on without them" if blank < total else ""
            raise LandlearnError(
                f"{blank:,} of the {total:,} samples in '{name}' have no value in any of "
                f"{listing(features, 10)}. Check the rasters' nodata value, and keep the labels "
                f"to the area that has data{insist}."
            )
        gaps = missing[labelled].sum(axis=0)
        worst = [
            f"{features[f]} ({gaps[f]:,})" for f in np.argsort(-gaps, kind="stable") if gaps[f]
        ]
        remedy = "L" if impute else "Set `missing='impute'` to fill the gaps with medians, or l"
        raise LandlearnError(
            f"{lost:,} of the {total:,} samples in '{name}' would be lost to missing values, in "
            f"{listing(worst, 10)}. {remedy}eave those bands out with `features` or "
            "`exclude_bands`." + " Cloudy dates are best composited, in `scenes`." * is_masked
        )
    if lost:
        dropped = Counter(target_type.strata(y[labelled & ~usable]).tolist())
        names = target_type.legend.names
        by_class = [f"{label} ({dropped[c]:,})" for c, label in enumerate(names) if dropped[c]]
        job.warn(
            f"Dropped {counted(lost, 'sample')} of '{name}' with missing values"
            + (f": {listing(by_class)}." if by_class else ".")
        )
    return np.flatnonzero(usable)


def _require_classes(
    where: str, y: Array, groups: Array, legend: Legend, present: Array, job: Job
) -> None:
    for index in np.setdiff1d(np.arange(len(legend)), present):
        job.warn(f"The class '{legend.names[index]}' has no usable samples and is not trained.")
    if len(present) == 1:
        raise LandlearnError(
            f"There is only one class, '{legend.names[present[0]]}', in {where}. Label at least "
            "two, or check `class_field`."
        )
    one_each = len(np.unique(groups * len(present) + y)) == len(present) == len(np.unique(groups))
    if len(present) == len(y) or (one_each and len(present) > _MOST_SINGLE_GROUP_CLASSES):
        raise LandlearnError(
            f"Each of the {len(present)} labels in {where} is used by just one feature, so they "
            "look like unique ids. Set `class_field` to the field that names the classes."
        )


def held_out_rows(
    table: Table,
    field: str,
    features: list[str],
    trained: TargetType,
    impute: bool,
    ignore: Names,
    job: Job,
    categories: Categories | None = None,
) -> TestSet:
    """The usable rows of a table, labelled in the terms of a model or of other samples."""
    _, y, own = read_target(table, field, type(trained), ignore, job)
    X = feature_matrix(table, features, job, categories)
    rows = usable_rows(table.name, X, y, features, own, impute, job)
    if not trained.is_classification:
        return TestSet(table.name, X[rows], y[rows], [], read_weights(table, rows, job))
    legend, names = own.legend, trained.legend.names
    index = np.array([trained.legend.find(label) for label in legend.labels])
    for new in np.intersect1d(np.flatnonzero(index < 0), y[rows]):
        job.warn(f"The test class '{legend.names[new]}' is not trained: its rows count as errors.")
        index[new] = len(names)
        names.append(legend.names[new])
    return TestSet(table.name, X[rows], index[y[rows]], names, read_weights(table, rows, job))


def feature_matrix(
    table: Table, features: list[str], job: Job, categories: Categories | None = None
) -> Array:
    """Float32 (rows, features) from the columns of these names, coded as `categories` says."""
    found = [table.find(name) for name in features]
    if None in found:
        absent = [name for name, column in zip(features, found, strict=True) if column is None]
        raise LandlearnError(
            f"'{table.name}' lacks the features {listing(absent)}; its fields are "
            f"{listing(table.columns)}. Sample it from the same rasters, or rename its fields."
        )
    X = np.empty((len(table), len(features)), np.float32)
    for column, feature, name in zip(X.T, features, filter(None, found), strict=True):
        job.check()
        own, cells = (categories or {}).get(feature, ()), table.columns[name]
        if has_names(own):
            column[:] = name_indices(cells, own)
        else:
            column[:] = table.numbers(name)
    return X
