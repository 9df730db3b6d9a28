"""Label noise: polygons that cross-validation assigns to another class."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..models.model import apply_stages
from ..models.recipe import Method
from ..rasters.legend import label_key
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..samples.dataset import Samples
from ..samples.folds import Folds, make_folds
from ..samples.subsampling import even_draw
from ..samples.table import Table

_CLASSIFIER = Method("extra_trees", "trees=50; min_leaf=2")
_TRAINING_ROWS = 2000
_MOST_FOLDS = 10
_MIN_ACCURACY = 0.7


class Location(NamedTuple):
    """`xy` is the sample nearest the polygon's middle, so it lies inside even a bent one."""

    name: str
    xy: tuple[float, float] | None


def locate(table: Table, group_field: str, rows: Array) -> Location:
    """The location of these rows of one group. Without a group, a row goes by its key or number."""
    xy = table.take(rows).positions()
    xy = xy[~np.isnan(xy).any(axis=1)]
    middle = xy[np.square(xy - xy.mean(axis=0)).sum(axis=1).argmin()] if len(xy) else None
    return Location(
        _name(table, group_field, int(rows[0])),
        None if middle is None else (float(middle[0]), float(middle[1])),
    )


def _name(table: Table, group_field: str, row: int) -> str:
    if group_field:
        (value,) = table.columns[group_field][row : row + 1].tolist()
        if (key := label_key(value)) is not None:
            return str(value if isinstance(value, str) else key)
    if table.key in table.columns:
        return f"{table.key} {table.columns[table.key][row]}"
    return f"row {row + 1 if table.lines is None else table.lines[row]}"


class Suspect(NamedTuple):
    """The `rows` of one polygon with one `label`, of which `share` were taken for `predicted`.

    `votes` is the share of the trees' votes for that class. `class_recall` is how much of the
    label's other polygons was recognised, on average.
    """

    rows: Array
    label: int
    predicted: int
    share: float
    votes: float
    class_recall: float

    @property
    def stands_out(self) -> bool:
        """Whether the rest of its class is recognised, so that overlap does not explain it."""
        return self.class_recall >= _MIN_ACCURACY


@dataclass(frozen=True, eq=False)
class Screening:
    """`suspects` has the clearest first. `screened` counts the polygons examined, by class.

    `accuracy` is the share of their samples that kept their label: the cross-validated accuracy.
    """

    suspects: list[Suspect]
    screened: Array
    accuracy: float

    @property
    def is_reliable(self) -> bool:
        """Whether the classifier is accurate enough that finding no suspect is informative."""
        return self.accuracy >= _MIN_ACCURACY


def screen(samples: Samples, polygons: Array, folds: int, seed: int, job: Job) -> Screening:
    """Predict each of the `polygons`, which have one class each, with its group held out."""
    parts = job.without_progress().call(lambda: make_folds(samples, min(folds, _MOST_FOLDS), seed))
    if not parts.is_assessable:
        return Screening([], np.zeros(samples.n_classes, np.int64), 0)
    _, first, polygons = np.unique(polygons, return_index=True, return_inverse=True)
    labels, is_scored = samples.y[first], parts.scored[first]

    all_rows = np.ones(len(samples), bool)
    votes = _cross_val_votes(samples, polygons, parts, all_rows, seed, job.part(0, 0.5))
    found = _suspects(votes, polygons, labels, is_scored)
    # A wrong label makes the model contradict the right ones that resemble it, so the suspects are
    # predicted again by models trained without the clear cases.
    if clear := [polygon for polygon, suspect in found.items() if suspect.stands_out]:
        trusted = ~np.isin(polygons, clear)
        votes = _cross_val_votes(samples, polygons, parts, trusted, seed, job.part(0.5, 1))
        again = _suspects(votes, polygons, labels, is_scored)
        found = {polygon: suspect for polygon, suspect in again.items() if polygon in found}
    ranked = sorted(found.values(), key=lambda suspect: (not suspect.stands_out, -suspect.votes))
    screened = np.bincount(labels[is_scored], minlength=samples.n_classes)
    is_right = (votes.argmax(axis=1) == samples.y) & ~np.isnan(votes[:, 0])
    return Screening(ranked, screened, float(is_right[parts.scored].mean()))


def _cross_val_votes(
    samples: Samples, polygons: Array, folds: Folds, trusted: Array, seed: int, job: Job
) -> Array:
    """The share of the votes (rows, classes); NaN for rows that no model could predict."""
    recipe = _CLASSIFIER.recipe(samples, seed)

    def vote(fold: int) -> tuple[Array, Array]:
        rows, held = folds.split(fold)
        rows = rows[trusted[rows] | ~np.isin(samples.y[rows], samples.y[rows[trusted[rows]]])]
        rows = rows[even_draw(_TRAINING_ROWS, seed, samples.y[rows], polygons[rows])]
        votes = np.full((len(held), samples.n_classes), np.nan, np.float32)
        if len(held) and len(np.unique(samples.y[rows])) > 1:
            pipeline = replace(recipe, balance=True).fit(samples.take(rows), Job(threads=1))
            classes, known = pipeline.preparation.classes, pipeline.preparation.transform
            if pipeline.fitted:
                votes[:] = 0
                votes[:, classes] = apply_stages(
                    [pipeline.fitted.stage], known(samples.X[held]).T
                ).T
                votes[~np.isin(samples.y[held], classes)] = np.nan
        return held, votes

    votes = np.full((len(samples), samples.n_classes), np.nan, np.float32)
    for held, some in job.map(vote, range(folds.count)):
        votes[held] = some
    return votes


def _suspects(votes: Array, polygons: Array, labels: Array, is_scored: Array) -> dict[int, Suspect]:
    """Those with most of their rows, and most of their votes, in one other class."""
    order, sizes = np.argsort(polygons, kind="stable"), np.bincount(polygons)
    starts, each = np.cumsum(sizes) - sizes, np.arange(len(sizes))
    won = np.eye(votes.shape[1], dtype=np.float32)[votes.argmax(axis=1)]
    shares, means = (np.add.reduceat(v[order], starts) / sizes[:, None] for v in (won, votes))
    is_scored = is_scored & ~np.isnan(means[:, 0])
    predicted, right = shares.argmax(axis=1), shares[each, labels] * is_scored
    others = np.bincount(labels, is_scored)[labels] - 1
    class_recall = (np.bincount(labels, right)[labels] - right) / others.clip(1)
    share, support = shares[each, predicted], means[each, predicted]
    is_suspect = (share > 0.5) & (support > 0.5) & (support > 2 * means[each, labels])
    return {
        at: Suspect(
            order[starts[at] : starts[at] + sizes[at]],
            int(labels[at]),
            int(predicted[at]),
            float(share[at]),
            float(support[at]),
            float(class_recall[at]),
        )
        for at in np.flatnonzero(is_scored & is_suspect).tolist()
    }
