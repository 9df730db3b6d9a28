"""A sample table turned into the arrays that models learn from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..rasters.legend import Legend, encode_labels
from ..rasters.missing import is_usable
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.fields import CLASS, GROUP
from ..runtime.job import Job
from ..runtime.options import MISSING, VALIDATIONS
from ..runtime.text import Names, counted, natural_key
from .features import choose_features
from .groups import encode_groups, spatial_blocks
from .reading import TableLike, read_table
from .table import Table

_MOST_SINGLE_GROUP_CLASSES = 20


@dataclass(frozen=True, eq=False)
class TestSet:
    """Rows kept apart. `names` lists the trained classes, then any that only these rows have."""

    name: str
    X: Array
    y: Array
    names: list[str]


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled rows, ready for training.

    `X` is float32 (rows, features), with NaN only if `impute`. Features are sorted by name, so the
    order of the inputs cannot change a model; `sampled` lists all of them in the table's order.
    `y` indexes the legend, or holds the values of `target` if the legend is empty. `grouping` says
    what `groups` numbers: "groups", "blocks" or "rows". `rows` indexes the table.
    """

    name: str
    target: str
    features: list[str]
    sampled: list[str]
    X: Array
    y: Array
    legend: Legend
    groups: Array
    grouping: str
    rows: Array
    impute: bool = False
    test: TestSet | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        """0 for a continuous target."""
        return len(self.legend)

    @property
    def strata(self) -> Array:
        """What folds and subsets keep in balance: the class, if there is one."""
        return self.y if self.legend else np.zeros(len(self), np.int64)

    def with_features(self, columns: Sequence[int]) -> Samples:
        """The same rows with some of the features, given by rising index."""
        test = self.test and replace(self.test, X=self.test.X[:, columns])
        names = [self.features[column] for column in columns]
        return replace(self, features=names, X=self.X[:, columns], test=test)

    def take(self, rows: Array) -> Samples:
        """Some of the rows, with the same legend."""
        return replace(
            self, X=self.X[rows], y=self.y[rows], groups=self.groups[rows], rows=self.rows[rows]
        )


def prepare_samples(
    table: TableLike,
    class_field: str = CLASS,
    *,
    target_field: str | None = None,
    features: Names = None,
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
    """
    job = job or Job()
    table = read_table(table, job=job)
    require_choice("missing", missing, MISSING)
    target = table.require(
        target_field or class_field, "target_field" if target_field else "class_field"
    )
    y, legend = (
        _read_target(table, target, job)
        if target_field
        else read_classes(table, target, ignore_classes, job)
    )
    group_field, groups = read_groups(table, group_field)
    values, sampled = choose_features(table, features, (target, group_field), y, job)
    names = sorted(values, key=natural_key)
    job.info(f"{counted(len(names), 'feature')}: {listing(values, 300)}.")
    X = np.stack([values[name] for name in names], axis=1, dtype=np.float32)
    rows = _usable_rows(table.name, X, y, names, legend, missing == "impute", job)
    # Sampling calls the labels `class`, whatever the user's layer calls them.
    where = f"'{table.name}'" if target == CLASS else f"the field '{target}' of '{table.name}'"
    y = y[rows]
    if legend:
        present, y = np.unique(y, return_inverse=True)
        _require_classes(where, y, groups[rows], legend, present, job)
        legend = legend.subset(present)
    elif y.min() == y.max():
        raise LandlearnError(f"Every sample has {y[0]:g} in {where}. Check `target_field`.")
    groups = regroup(table, groups, rows, validation, block_size)
    grouping = "blocks" if block_size else "rows" if groups.max() + 1 == len(rows) else "groups"
    samples = Samples(
        name=table.name,
        target=target,
        features=names,
        sampled=sampled,
        X=X[rows],
        y=y,
        legend=legend,
        groups=groups,
        grouping=grouping,
        rows=rows,
        impute=missing == "impute",
    )
    if test_samples is None:
        return samples
    other = read_table(test_samples, job=job)
    test = held_out_rows(other, target, names, legend, samples.impute, ignore_classes, job)
    return replace(samples, test=test)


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
    return y, legend


def _read_target(table: Table, field: str, job: Job) -> tuple[Array, Legend]:
    """Each row's value, NaN if it has none, and an empty legend."""
    if not table.is_numeric(field) or np.isnan(y := table.numbers(field)).all():
        raise LandlearnError(
            f"The field '{field}' of '{table.name}' holds no numbers. Set `target_field` to a "
            "measurement, or train a classifier."
        )
    if empty := int(np.isnan(y).sum()):
        job.warn(f"Skipped {counted(empty, 'row')} of '{table.name}' without a value of '{field}'.")
    return y, Legend(())


def read_groups(table: Table, field: str | None) -> tuple[str, Array]:
    """The group field in force, empty if there is none, and each row's group."""
    found = table.require(field, "group_field") if field else table.find(GROUP)
    rows = np.arange(len(table))
    return (found, encode_groups(table.columns[found], rows)) if found else ("", rows)


def regroup(
    table: Table, groups: Array, rows: Array, validation: str, block_size: float | None
) -> Array:
    """For these rows, what is held out together, numbered from 0: groups, blocks or single rows."""
    require_choice("validation", validation, VALIDATIONS)
    if validation == "random":
        if block_size:
            raise LandlearnError("`block_size` needs `validation='groups'`. Unset one of the two.")
        return np.arange(len(rows))
    if not block_size:
        return np.unique(groups[rows], return_inverse=True)[1]
    blocks = spatial_blocks(table.take(rows), groups[rows], block_size)
    if not blocks.any():
        raise LandlearnError(
            f"All the samples of '{table.name}' lie in one block of {block_size:g} m. Lower "
            "`block_size`."
        )
    return blocks


def _usable_rows(
    name: str, X: Array, y: Array, features: list[str], legend: Legend, impute: bool, job: Job
) -> Array:
    labelled, missing = y >= 0 if legend else ~np.isnan(y), np.isnan(X)
    usable = labelled & is_usable(missing.sum(axis=1), len(features), impute)
    lost, total = int(labelled.sum() - usable.sum()), int(labelled.sum())
    if not usable.any() or (2 * lost > total and not impute):
        if 2 * (blank := int(missing[labelled].all(axis=1).sum())) > total:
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
            "`exclude_bands`."
        )
    if lost:
        classes = Counter(legend.names[index] for index in np.sort(y[labelled & ~usable]) if legend)
        by_class = listing(f"{label} ({count:,})" for label, count in classes.items())
        job.warn(
            f"Dropped {counted(lost, 'sample')} of '{name}' with missing values"
            + (f": {by_class}." if legend else ".")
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
    trained: Legend,
    impute: bool,
    ignore: Names,
    job: Job,
) -> TestSet:
    """The usable rows of a table, labelled in the terms of a model or of other samples."""
    target = table.require(field, "class_field" if trained else "target_field")
    y, legend = (
        read_classes(table, target, ignore, job) if trained else _read_target(table, target, job)
    )
    X = feature_matrix(table, features, job)
    rows = _usable_rows(table.name, X, y, features, legend, impute, job)
    if not trained:
        return TestSet(table.name, X[rows], y[rows], [])
    index, names = np.array([trained.find(label) for label in legend.labels]), trained.names
    for new in np.intersect1d(np.flatnonzero(index < 0), y[rows]):
        job.warn(f"The test class '{legend.names[new]}' is not trained: its rows count as errors.")
        index[new] = len(names)
        names.append(legend.names[new])
    return TestSet(table.name, X[rows], index[y[rows]], names)


def feature_matrix(table: Table, features: list[str], job: Job) -> Array:
    """Float32 (rows, features) from the columns of these names."""
    found = [table.find(name) for name in features]
    if None in found:
        absent = [name for name, column in zip(features, found, strict=True) if column is None]
        raise LandlearnError(
            f"'{table.name}' lacks the features {listing(absent)}; its fields are "
            f"{listing(table.columns)}. Sample it from the same rasters, or rename its fields."
        )
    X = np.empty((len(table), len(features)), np.float32)
    for column, name in zip(X.T, filter(None, found), strict=True):
        job.check()
        column[:] = table.numbers(name)
    return X
