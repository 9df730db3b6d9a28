"""How far held-out samples, and the places to be mapped, lie from the nearest training sample.

Cross-validation speaks for a map where the two are alike (kNNDM, Linnenbrink et al. 2024).
SciPy is slow to load, so it is imported where it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..rasters.blocks import values_at
from ..rasters.features import Feature
from ..rasters.grid import Grid
from ..runtime.arrays import Array
from ..runtime.job import Job
from ..runtime.spatial import reference

_FOLDS = 5
_PLACES = 500
_LEAST_PLACES = 25
_MEASURED = 1000
_QUANTILES = np.linspace(0.025, 0.975, 39)
# The additive sequence that covers a square most evenly, from the plastic number.
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


@dataclass(frozen=True, eq=False)
class Area:
    """`places` (n, 2) spread evenly over what is mapped. `with_data` gives those that have data.

    It reads a raster, so it is called only when the answer can depend on it.
    """

    places: Array
    with_data: Callable[[], Array]


def planar(xy: Array, crs: str) -> Array:
    """Coordinates in which distances can be compared.

    Angles go through Lambert's azimuthal projection, about the middle of the points.
    """
    if not (crs and (system := reference(crs)).IsGeographic()):
        return xy
    # Files such as GeoJSON claim degrees whatever they hold.
    if np.median(np.abs(xy[:, 1])) * system.GetAngularUnits() > np.pi / 2:
        return xy
    lon, lat = xy.T * system.GetAngularUnits()
    middle = np.mean(np.cos(lat) * np.exp(1j * lon))
    lon0, lat0 = np.angle(middle), np.arctan2(np.sin(lat).mean(), abs(middle))
    towards = np.cos(lat) * np.cos(lon - lon0)
    cosine = np.sin(lat0) * np.sin(lat) + np.cos(lat0) * towards
    east = np.cos(lat) * np.sin(lon - lon0)
    north = np.cos(lat0) * np.sin(lat) - np.sin(lat0) * towards
    return np.column_stack([east, north]) * np.sqrt(2 / (1 + cosine).clip(1e-9))[:, None]


def pixel_positions(grid: Grid, pixels: Array) -> Array:
    """The row and column (n, 2) of pixels that are given as `row * width + column`."""
    return np.column_stack(np.divmod(pixels, grid.width)).astype(np.float64)


def raster_area(band: Feature, sampled: Array, job: Job) -> Area:
    """Where a band has values, as `pixel_positions`; or if it has few, around those `sampled`."""
    grid = band.grid
    rows, columns = (_evenly(_PLACES) * (grid.height, grid.width)).astype(np.int64).T
    pixels = np.unique(rows * grid.width + columns)
    places = pixel_positions(grid, pixels)

    def with_data() -> Array:
        is_valid = ~np.isnan(values_at([band], pixels, job)[0])
        return places[is_valid] if is_valid.sum() >= _LEAST_PLACES else sample_area(sampled).places

    return Area(places, with_data)


def sample_area(xy: Array) -> Area:
    """The convex hull of the samples, less any few that lie far off, such as a mistyped one."""
    low, high = np.quantile(xy, [0.02, 0.98], axis=0, method="nearest")
    reach = (high - low).max()
    corners = _hull(xy[((xy >= low - reach) & (xy <= high + reach)).all(axis=1)])
    # Each place lies in one of the triangles between the middle and an edge.
    middle, (along, outward) = corners.mean(axis=0), _evenly(_PLACES).T
    ring = np.vstack([corners, corners[:1]]) - middle
    swept = np.append(0, np.cumsum(_triangles(ring[:-1]) + np.finfo(float).tiny))
    edge = np.column_stack([np.interp(along * swept[-1], swept, axis) for axis in ring.T])
    places = middle + edge * np.sqrt(outward)[:, None]
    return Area(places, lambda: places)


def hull_area(xy: Array) -> float:
    """The area of the points' convex hull."""
    corners = _hull(xy)
    return float(_triangles(corners - corners.mean(axis=0)).sum())


def nearest(xy: Array, places: Array, count: int = 1) -> tuple[Array, Array]:
    """The distances from each place to the `count` nearest of `xy`, and which those are."""
    from scipy.spatial import KDTree

    distances, index = KDTree(xy, 32, compact_nodes=False, balanced_tree=False).query(places, count)
    return distances, index


def held_out_distances(xy: Array, groups: Array) -> Array:
    """For some of the points, the distance to the nearest in another fold of whole groups.

    `groups` are numbered from 0, and there are at least two.
    """
    rng = np.random.default_rng(0)
    fold = (rng.permutation(groups.max() + 1) % _FOLDS)[groups]
    some = rng.permutation(len(xy))[:_MEASURED]
    return np.concatenate(
        [nearest(xy[fold != own], xy[some[fold[some] == own]])[0] for own in np.unique(fold[some])]
    )


def mismatch(first: Array, second: Array, least: float) -> float:
    """The Wasserstein distance between the logarithms of two sets of distances, from `least` up.

    Likeness fades fastest at first, so 1 for 10 is a worse match than 20 for 10. Squares make the
    best match for a map that is half near and half far lie between the two, and not at either end.
    """
    logs = np.log([np.quantile(each, _QUANTILES).clip(least) for each in (first, second)])
    return float(np.sqrt(np.square(logs[0] - logs[1]).mean()))


def centroids(xy: Array, groups: Array) -> Array:
    """The mean position of each group, numbered from 0."""
    return np.column_stack([np.bincount(groups, axis) / np.bincount(groups) for axis in xy.T])


def squares(xy: Array, side: float) -> Array:
    """A number from 0 for the square that holds each point."""
    across, up = np.floor((xy - xy.min(axis=0)) / side).T
    return np.unique(across * (up.max() + 1) + up, return_inverse=True)[1]


def _evenly(count: int) -> Array:
    return (0.5 + np.arange(count)[:, None] * _STEPS) % 1


def _hull(xy: Array) -> Array:
    """The corners in order, or the two ends of points on a line."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        return xy[ConvexHull(xy - xy[0]).vertices]
    except QhullError:
        longest = xy[:, np.ptp(xy, axis=0).argmax()]
        return xy[[longest.argmin(), longest.argmax()]]


def _triangles(corners: Array) -> Array:
    """The area between the origin and each edge of a ring."""
    (x, y), (next_x, next_y) = corners.T, np.roll(corners, -1, axis=0).T
    return np.abs(x * next_y - y * next_x) / 2
