"""Where more labels would teach a classifier the most."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError
from ..job import Job, checkpoint
from ..limits import MAX_SUGGESTIONS
from ..rasters.grid import Box, Grid
from ..rasters.probabilities import Probabilities
from ..rasters.source import RasterLike
from ..samples.fields import CLASS
from ..samples.legend import Legend
from ..samples.reading import TableLike
from ..samples.table import Table, column_of, point_geometries
from ..spatial import geocentric
from ..text import counted
from .area import Extent, extent_window, open_mask
from .doubts import Doubts, find_doubts

_CANDIDATES = 1 << 18
_SPACING = 0.5  # of the distance between points laid out evenly
_SHARPNESS = 4  # so that a pair is weighed by its close calls, not by the area of its classes
_SLACK = 1 - 1e-9  # points exactly the distance apart are far enough


@dataclass(frozen=True, eq=False)
class Suggestions:
    """Points in the order in which to label them, and the distance that they keep."""

    points: Table
    legend: Legend
    min_distance: float


def suggest_samples(
    probability: RasterLike,
    count: int = 50,
    *,
    min_distance: float | None = None,
    mask: TableLike | RasterLike | None = None,
    extent: Extent | Box | None = None,
    seed: int = 0,
    job: Job | None = None,
) -> Suggestions:
    """The pixels whose two likeliest classes are closest, spread over space and pairs of classes.

    `min_distance` is in ground metres, or map units without a CRS. By default it is half the
    spacing of `count` points laid evenly over the mapped area.
    """
    job = job or Job()
    if not 1 <= count <= MAX_SUGGESTIONS:
        raise LandlearnError(f"COUNT is {count:,}. Ask for 1 to {MAX_SUGGESTIONS:,} points.")
    if min_distance is not None and not 0 <= min_distance < np.inf:
        raise LandlearnError(f"MIN_DISTANCE is {min_distance:g}. Give 0 or more, or unset it.")
    raster = job.part(0, 0).call(lambda: Probabilities(probability))
    grid, name = raster.source.grid, raster.source.name
    area = extent_window(grid, extent)
    outside = None if mask is None else open_mask(mask, grid, job)
    doubts = find_doubts(raster, area, outside, _CANDIDATES, seed, job.part(0, 0.9))
    if not doubts.valid:
        raise LandlearnError(f"MASK and EXTENT leave no pixel of '{name}'. Check them and the CRS.")
    if not len(doubts.rows):
        raise LandlearnError(
            f"No pixel of '{name}' has a second likely class, so none is more uncertain than "
            "another. Predict with a model that gives graded probabilities, such as a forest."
        )
    distance = _spacing(grid, doubts, count) if min_distance is None else min_distance
    chosen = job.part(0.9, 1).call(lambda: _choose(grid, doubts, count, distance))
    unit = "m" if grid.crs else "map units"
    if len(chosen) < count:
        job.warn(
            f"Only {len(chosen):,} of the {count:,} points fit: no other uncertain pixel is "
            f"{distance:,.6g} {unit} from them. Lower MIN_DISTANCE for more."
        )
    job.info(
        f"{counted(len(chosen), 'point')} at least {distance:,.6g} {unit} apart, with margins of "
        f"at most {doubts.margins[chosen].max():.2f}. They are for training: being chosen where "
        "the model is weakest, they cannot measure its accuracy."
    )
    return Suggestions(_points(grid, raster.legend, doubts, chosen), raster.legend, distance)


def _spacing(grid: Grid, doubts: Doubts, count: int) -> float:
    some = slice(None, None, len(doubts.rows) // 1000 + 1)
    areas = np.nan_to_num(grid.pixel_areas(doubts.rows[some], doubts.columns[some]))
    return float(f"{_SPACING * np.sqrt(areas.mean() * doubts.valid / count):.3g}")


def _choose(grid: Grid, doubts: Doubts, count: int, distance: float) -> Array:
    """Pairs take turns as parties win seats, and each takes its most uncertain free pixel.

    So the first points of a list are as well spread over the pairs as all of it.
    """
    from scipy.spatial import KDTree

    places = geocentric(grid.centres(doubts.rows, doubts.columns), grid.crs)
    free = np.isfinite(places).all(axis=1)
    places[~free] = 0
    tree = KDTree(places, balanced_tree=False)
    low, high = np.sort([doubts.first, doubts.second], axis=0).astype(np.int64)
    pairs = np.unique(low << 8 | high, return_inverse=True)[1]
    members = np.split(np.argsort(pairs, kind="stable"), np.cumsum(np.bincount(pairs))[:-1])
    queues = [iter(own) for own in members]
    votes = np.bincount(pairs, (1 - doubts.margins) ** _SHARPNESS) + 1e-30
    seats, chosen = np.zeros(len(votes)), list[int]()
    while len(chosen) < count and votes.any():
        checkpoint()
        pair = int((votes / (seats + 0.5)).argmax())
        pixel = next((pixel for pixel in queues[pair] if free[pixel]), None)
        if pixel is None:
            votes[pair] = 0
            continue
        chosen.append(pixel)
        seats[pair] += 1
        free[tree.query_ball_point(places[pixel], distance * _SLACK)] = False
    return np.array(chosen, np.intp)


def _points(grid: Grid, legend: Legend, doubts: Doubts, chosen: Array) -> Table:
    first, second, names = doubts.first[chosen], doubts.second[chosen], legend.names
    pairs = np.sort([first, second], axis=0).T.tolist()
    columns = {
        "rank": np.arange(len(chosen)) + 1,
        CLASS: np.full(len(chosen), None),
        "first": legend.labels[first],
        "second": legend.labels[second],
        "pair": column_of(f"{names[low]} / {names[high]}" for low, high in pairs),
        "margin": doubts.margins[chosen],
    }
    xy = grid.centres(doubts.rows[chosen], doubts.columns[chosen])
    return Table("suggestions", columns, point_geometries(xy), grid.crs)
