"""Where more labels would teach a classifier the most."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..rasters.blocks import Block, Blocks
from ..rasters.classmap import Probabilities
from ..rasters.drawing import random_keys
from ..rasters.features import Feature
from ..rasters.grid import Box, Extent, Grid, Window, extent_window
from ..rasters.legend import Legend
from ..rasters.source import RasterLike
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import CLASS
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_SUGGESTIONS
from ..runtime.spatial import geocentric
from ..runtime.text import counted
from ..samples.footprints import open_mask
from ..samples.reading import TableLike
from ..samples.table import Table, column_of, point_geometries

_CANDIDATES = 1 << 18
_SPACING = 0.5  # of the distance between points laid out evenly
_SHARPNESS = 4  # so that a pair is weighed by its smallest margins, not by the area of its classes
_SLACK = 1 - 1e-9  # points exactly the distance apart are far enough
_CANDIDATE = np.dtype(
    [("row", "i4"), ("column", "i4"), ("first", "u1"), ("second", "u1"), ("key", "u8")]
)
_STEPS = 10_000
_TIE_BITS = 48
_CERTAIN = np.uint64(2**64 - 1)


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
    invert_mask: bool = False,
    extent: Extent | Box | None = None,
    seed: int = 0,
    job: Job | None = None,
) -> Suggestions:
    """The pixels whose two likeliest classes are closest, spread over space and pairs of classes.

    `min_distance` is in ground metres, or map units without a CRS. By default it is half the
    spacing of `count` points laid evenly over the mapped area.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> model = core.train(table, "logistic").model
    >>> _ = core.predict(model, "sentinel2.tif", probability="probability.tif")
    >>> len(core.suggest_samples("probability.tif", 20).points)
    20
    """
    job = job or Job()
    if not 1 <= count <= MAX_SUGGESTIONS:
        raise LandlearnError(f"`count` is {count:,}. Ask for 1 to {MAX_SUGGESTIONS:,} points.")
    if min_distance is not None and not 0 <= min_distance < np.inf:
        raise LandlearnError(f"`min_distance` is {min_distance:g}. Give 0 or more, or unset it.")
    raster = job.without_progress().call(lambda: Probabilities(probability))
    grid, name = raster.source.grid, raster.source.name
    area = extent_window(grid, extent)
    outside = open_mask(mask, grid, job, invert_mask)
    candidates = lowest_margins(raster, area, outside, _CANDIDATES, seed, job.part(0, 0.9))
    if not candidates.valid:
        raise LandlearnError(
            f"`mask` and `extent` leave no pixel of '{name}'. Check them and the CRS."
        )
    if not len(candidates.rows):
        raise LandlearnError(
            f"No pixel of '{name}' has a second likely class, so none is more uncertain than "
            "another. Predict with a model that gives graded probabilities, such as a forest."
        )
    distance = _spacing(grid, candidates, count) if min_distance is None else min_distance
    chosen = job.part(0.9, 1).call(lambda: _allocate(grid, candidates, count, distance))
    unit = "m" if grid.crs else "map units"
    if len(chosen) < count:
        job.warn(
            f"Only {len(chosen):,} of the {count:,} points fit: no other uncertain pixel is "
            f"{distance:,.6g} {unit} from them. Lower `min_distance` for more."
        )
    job.info(
        f"{counted(len(chosen), 'point')} at least {distance:,.6g} {unit} apart, with margins of "
        f"at most {candidates.margins[chosen].max():.2f}. They are for training: being chosen "
        "where the model is weakest, they cannot measure its accuracy."
    )
    return Suggestions(_points(grid, raster.legend, candidates, chosen), raster.legend, distance)


def _spacing(grid: Grid, candidates: Margins, count: int) -> float:
    some = slice(None, None, len(candidates.rows) // 1000 + 1)
    areas = np.nan_to_num(grid.pixel_areas(candidates.rows[some], candidates.columns[some]))
    return float(f"{_SPACING * np.sqrt(areas.mean() * candidates.valid / count):.3g}")


def _allocate(grid: Grid, candidates: Margins, count: int, distance: float) -> Array:
    """Allocate points among class pairs in proportion to their uncertainty (Sainte-Laguë).

    Each pair gives its most uncertain free pixel. The first points of a list are therefore as well
    spread over the pairs as all of it.
    """
    from scipy.spatial import KDTree

    places = geocentric(grid.centres(candidates.rows, candidates.columns), grid.crs)
    free = np.isfinite(places).all(axis=1)
    places[~free] = 0
    tree = KDTree(places, balanced_tree=False)
    low, high = np.sort([candidates.first, candidates.second], axis=0).astype(np.int64)
    pairs = np.unique(low << 8 | high, return_inverse=True)[1]
    members = np.split(np.argsort(pairs, kind="stable"), np.cumsum(np.bincount(pairs))[:-1])
    queues = [iter(own) for own in members]
    weights = np.bincount(pairs, (1 - candidates.margins) ** _SHARPNESS) + 1e-30
    allocated, chosen = np.zeros(len(weights)), list[int]()
    while len(chosen) < count and weights.any():
        checkpoint()
        pair = int((weights / (allocated + 0.5)).argmax())
        pixel = next((pixel for pixel in queues[pair] if free[pixel]), None)
        if pixel is None:
            weights[pair] = 0
            continue
        chosen.append(pixel)
        allocated[pair] += 1
        free[tree.query_ball_point(places[pixel], distance * _SLACK)] = False
    return np.array(chosen, np.intp)


def _points(grid: Grid, legend: Legend, candidates: Margins, chosen: Array) -> Table:
    first, second, names = candidates.first[chosen], candidates.second[chosen], legend.names
    pairs = np.sort([first, second], axis=0).T.tolist()
    columns = {
        "rank": np.arange(len(chosen)) + 1,
        CLASS: np.full(len(chosen), None),
        "first": legend.labels[first],
        "second": legend.labels[second],
        "pair": column_of(f"{names[low]} / {names[high]}" for low, high in pairs),
        "margin": candidates.margins[chosen],
    }
    xy = grid.centres(candidates.rows[chosen], candidates.columns[chosen])
    return Table("suggestions", columns, point_geometries(xy), grid.crs)


class Margins(NamedTuple):
    """Pixels from the most uncertain on, with their two likeliest classes as legend indices.

    `valid` counts all the pixels that have probabilities.
    """

    rows: Array
    columns: Array
    first: Array
    second: Array
    margins: Array
    valid: int


def lowest_margins(
    raster: Probabilities, area: Window, mask: Feature | None, most: int, seed: int, job: Job
) -> Margins:
    """Squares start as single pixels, and double until at most `most` of them have a candidate.

    A minimum is the same in any order, so blocks and threads cannot change the result.
    """
    work_bytes = 4 * len(raster.features) + 60
    blocks = Blocks.of(raster.features, job, area=area, mask=mask, work_bytes=work_bytes)
    found, level, valid = np.zeros(0, _CANDIDATE), 0, 0

    def scan(block: Block) -> tuple[Array, int]:
        if not block.n_inside:
            return found[:0], 0
        shares, known = raster.shares(block.read())
        if block.outside is not None:
            known &= ~block.outside
        candidates = _scan(shares, known, block.window, blocks.grid.width, level, seed)
        return candidates, int(np.count_nonzero(known))

    with closing(blocks.map(scan, job)) as results:
        for done, (candidates, count) in enumerate(results, 1):
            found, valid = np.concatenate([found, candidates]), valid + count
            if len(found) > 2 * most or done == len(blocks.windows):
                while len(found := found[_lowest_keys(found, level)]) > most:
                    job.check()
                    level += 1
    found = found[np.lexsort((found["column"], found["row"], found["key"]))]
    margins = (found["key"] >> np.uint64(_TIE_BITS)) / _STEPS
    return Margins(found["row"], found["column"], found["first"], found["second"], margins, valid)


def _scan(shares: Array, known: Array, window: Window, width: int, level: int, seed: int) -> Array:
    best, second = np.zeros((2, *window.shape), np.float32)
    for plane in shares:
        np.maximum(second, np.minimum(best, plane), out=second)
        np.maximum(best, plane, out=best)
    pixels = np.flatnonzero(known & (second > 0))
    found = np.zeros(len(pixels), _CANDIDATE)
    found["row"], found["column"] = rows, columns = window.positions(pixels)
    steps = np.rint((best - second).take(pixels).clip(0, 1) * _STEPS).astype(np.uint64)
    # Whole percents tie often, and random low bits settle that.
    ties = random_keys(rows * width + columns, seed) >> np.uint64(64 - _TIE_BITS)
    found["key"] = steps << np.uint64(_TIE_BITS) | ties
    kept = _lowest_keys(found, level)
    found, own = found[kept], shares.reshape(len(shares), -1)[:, pixels[kept]]
    found["first"] = own.argmax(axis=0)
    own[found["first"], np.arange(len(found))] = -1
    found["second"] = own.argmax(axis=0)
    return found


def _lowest_keys(found: Array, level: int) -> Array:
    """The indices of the lowest keys in squares of 2 ** `level` pixels a side."""
    if not level or not len(found):
        return np.arange(len(found))
    down, across = (found[axis].astype(np.int64) >> level for axis in ("row", "column"))
    down, across = down - down.min(), across - across.min()
    squares = down * (across.max() + 1) + across
    if squares.max() > 4 * len(found):
        squares = np.unique(squares, return_inverse=True)[1]
    keys, lowest = found["key"].copy(), np.full(squares.max() + 1, _CERTAIN)
    np.minimum.at(lowest, squares, keys)
    return np.flatnonzero(keys == lowest.take(squares))
