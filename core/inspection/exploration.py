"""Exploring a table of samples, in a time that hardly depends on its size."""

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..rasters.missing import filled
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import CLASS
from ..runtime.job import Job
from ..runtime.text import counted
from ..samples.dataset import Samples, prepare_samples
from ..samples.groups import read_groups
from ..samples.reading import TableLike, read_table
from ..samples.subsampling import even_draw, evenly_spaced, random_draw
from .bands import Signatures, correlations
from .separability import Separability
from .suspects import Location, Screening, locate, screen
from .views import Views

_MOST_FEATURES = 500
_MOST_ROWS = 20_000
_MOST_POINTS = 1000
_MOST_LOCATIONS = 100


@dataclass(frozen=True, eq=False)
class Exploration:
    """`signatures` covers all rows and all `features`, which are in the table's order.

    Categorical features are not among them: they serve only the check of labels.

    `compared` indexes the features that the rest is based on: at most 500 of those that vary.
    `polygons` counts the groups of each class. `places` has an entry for each of the first hundred
    suspects, whose rows index `samples`.
    """

    samples: Samples
    features: list[str]
    group_field: str
    crs: str
    polygons: Array
    signatures: Signatures
    compared: Array
    correlations: Array
    separability: Separability
    views: Views
    screening: Screening
    places: list[Location]

    @property
    def counts(self) -> Array:
        """The number of samples of each class."""
        return np.bincount(self.samples.y)

    @property
    def is_grouped(self) -> bool:
        """Whether any group has several samples."""
        return bool(self.polygons.sum() < len(self.samples))


def explore_samples(
    table: TableLike,
    class_field: str = CLASS,
    *,
    folds: int = 5,
    seed: int = 0,
    job: Job | None = None,
    **options: Any,
) -> Exploration:
    """Describe the classes and the features, and look for wrong labels.

    `options` are those of `prepare_samples`. Groups are held out whole even with
    `validation="random"`: a model that has seen part of a polygon repeats its label.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> exploration = core.explore_samples(table)
    >>> int(exploration.counts.sum()) == len(table)
    True
    >>> first, second, distance = exploration.separability.pairs()[0]  # the least separable
    >>> bool(0 <= distance <= 2)
    True
    """
    job = job or Job()
    table = read_table(table, job=job.without_progress())
    samples = prepare_samples(table, class_field, job=job.without_progress(), **options)
    group_field, groups = read_groups(table, options.get("group_field"))
    groups, y = groups[samples.rows], samples.y
    if samples.grouping not in ("blocks", "clusters"):
        samples = replace(samples, groups=groups)
    pairs, polygons = np.unique(groups * samples.n_classes + y, return_inverse=True)

    index = {name: at for at, name in enumerate(samples.features)}
    features = [
        name for name in samples.sampled if name in index and name not in samples.categories
    ]
    if not features:
        raise LandlearnError(
            f"Every feature of '{table.name}' is categorical, but signatures and separability need "
            "measurements. Add some to `features`."
        )
    columns = np.array([index[name] for name in features])
    signatures = Signatures.of(samples.X, y, columns, job.part(0, 0.1))
    varying = np.flatnonzero(signatures.scale)
    if not len(varying):
        raise LandlearnError(
            f"Every feature of '{table.name}' has the same value in all samples. Check `features`, "
            "and that the samples lie on the imagery."
        )
    compared = varying[evenly_spaced(len(varying), _MOST_FEATURES)]

    def standardised(rows: Array) -> Array:
        X = samples.X[np.ix_(rows, columns[compared])]
        return (X - signatures.centre[compared]) / signatures.scale[compared]

    def complete(rows: Array) -> Array:
        return filled(standardised(rows)).astype(np.float64, copy=False)

    def correlate() -> Array:
        return correlations(standardised(random_draw(len(y), _MOST_ROWS, seed)))

    def separate() -> Separability:
        rows = even_draw(_MOST_ROWS, seed, y)
        return Separability.of(complete(rows), y[rows], seed)

    def view() -> Views:
        rows = even_draw(_MOST_ROWS, seed, y)
        shown = even_draw(_MOST_POINTS, seed, y[rows], polygons[rows])
        return Views.of(complete(rows), y[rows], rows, shown, seed)

    results: list[Any] = list(job.part(0.1, 0.5).map(operator.call, [view, correlate, separate]))
    screened = job.without_progress().call(lambda: even_draw(_MOST_ROWS, seed, y, polygons))
    screening = screen(
        _subset(
            samples, screened, np.union1d(columns[compared], np.flatnonzero(samples.is_categorical))
        ),
        polygons[screened],
        folds,
        seed,
        job.part(0.5, 1),
    )
    suspects = [suspect._replace(rows=screened[suspect.rows]) for suspect in screening.suspects]
    exploration = Exploration(
        samples=samples,
        features=features,
        group_field=group_field,
        crs=table.crs,
        polygons=np.bincount(pairs % samples.n_classes),
        signatures=signatures,
        compared=compared,
        correlations=results[1],
        separability=results[2],
        views=results[0],
        screening=replace(screening, suspects=suspects),
        places=[
            locate(table, group_field, samples.rows[s.rows]) for s in suspects[:_MOST_LOCATIONS]
        ],
    )
    noun = "polygon" if exploration.is_grouped else "sample"
    total = counted(int(screening.screened.sum()), noun)
    job.info(f"Checked the labels of {total}; in doubt: {len(suspects):,}.")
    job.progress(1)
    return exploration


def _subset(samples: Samples, rows: Array, columns: Array) -> Samples:
    return replace(
        samples,
        features=[samples.features[at] for at in columns],
        X=samples.X[np.ix_(rows, columns)],
        y=samples.y[rows],
        groups=samples.groups[rows],
        rows=samples.rows[rows],
    )
