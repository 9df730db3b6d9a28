"""A stratified random sample of a class map, ready to be labelled."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..rasters.classmap import ClassMap
from ..rasters.counts import MapCounts
from ..rasters.drawing import draw_pixels
from ..rasters.legend import Legend
from ..rasters.source import RasterLike
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.job import Job
from ..runtime.options import ALLOCATIONS, REFERENCE_FIELD
from ..runtime.outputs import outputs
from ..runtime.text import counted
from ..samples.table import Table, point_geometries, require_table_size
from .estimates import Strata
from .record import DESIGN, POINT, STRATUM, WEIGHT, record_column

_NOTABLY_WORSE = 1.1
_FOR_A_VARIANCE = 2


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """`quotas` and `hectares` go with `strata`. `legend` holds the labels to choose from."""

    points: Table
    legend: Legend
    strata: Legend
    quotas: Array
    hectares: Array
    expected_se: float

    @property
    def size(self) -> int:
        return len(self.points)


def design_sample(
    class_map: RasterLike,
    *,
    target_se: float = 0.01,
    expected_users: str | float | Sequence[float] = 0.8,
    allocation: str = "minimum",
    min_per_class: int = 50,
    count: int | None = None,
    seed: int = 0,
    job: Job | None = None,
) -> SampleDesign:
    """Draw enough points for a standard error of overall accuracy of `target_se`, or `count`.

    The strata are the map's classes (Olofsson et al. 2014). The sample grows if its allocation
    would miss `target_se` by over a tenth. The points are shuffled, so those labelled first are a
    random sample too.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> _ = core.predict(core.train(table, "naive_bayes").model, "sentinel2.tif", "map.tif")
    >>> core.design_sample("map.tif", count=120, allocation="equal").quotas.tolist()
    [20, 20, 20, 20, 20, 20]
    """
    job, users = job or Job(), parse_users(expected_users)
    require_choice("allocation", allocation, ALLOCATIONS)
    if not 0 < target_se < 0.5:
        raise LandlearnError(
            f"`target_se` cannot be {target_se:g}. Give a fraction above 0 and below 0.5, such as "
            "0.01 for one percentage point."
        )
    if count is not None and count < 1:
        raise LandlearnError(
            f"`count` cannot be {count}. Give a number of points, or leave it out."
        )
    classes = ClassMap(class_map)
    with outputs(classes.source.files):
        counts = MapCounts(classes, job.part(0, 0.6))
    warn_without_crs(classes, job)
    legend, shares = counts.legend(), counts.hectares / counts.hectares.sum()
    users = users_by_class(users, legend)
    wanted = count or sample_size(shares, users, target_se)

    def quotas_of(total: int) -> Array:
        return allocate(total, shares, counts.counts, allocation, min_per_class)

    def se_of(total: int) -> float:
        return expected_se(shares, users, quotas_of(total), counts.counts)

    if count is None and (se := se_of(wanted)) > _NOTABLY_WORSE * target_se:
        job.info(
            f"With `allocation='{allocation}'`, points go to rare classes, and "
            f"{quotas_of(wanted).sum():,} would give a standard error of {se:.4f}. The sample "
            f"grows to reach {target_se:g}."
        )
        sizes = range(int(counts.counts.sum()))
        wanted = bisect_left(sizes, True, wanted, key=lambda total: se_of(total) <= target_se)
    quotas = quotas_of(wanted)
    require_table_size(int(quotas.sum()), 7, "The sample would have", "Raise `target_se`.")
    pixels, codes = draw_pixels(counts, quotas, seed, job.part(0.6, 1))
    order = np.random.default_rng([seed, 1]).permutation(len(pixels))
    pixels, index = pixels[order], counts.codes.searchsorted(codes[order])
    points, se = _points(counts, quotas, pixels, index), se_of(wanted)
    design = SampleDesign(points, counts.full_legend(), legend, quotas, counts.hectares, se)
    _describe(design, counts, wanted, job)
    return design


def warn_without_crs(classes: ClassMap, job: Job) -> None:
    """Say that hectares rest on an assumption, if they do."""
    if not classes.grid.crs:
        job.warn(f"'{classes.name}' has no CRS, so its map units are taken as metres.")


def _points(counts: MapCounts, quotas: Array, pixels: Array, index: Array) -> Table:
    xy = counts.grid.centres(*np.divmod(pixels, counts.grid.width))
    columns = {
        POINT: np.arange(1, len(pixels) + 1),
        REFERENCE_FIELD: np.full(len(pixels), None),
        STRATUM: counts.codes[index],
        WEIGHT: Strata.of(counts, index, pixels).weights("area"),
        "x": xy[:, 0],
        "y": xy[:, 1],
        DESIGN: record_column(quotas[index], counts.counts[index], xy),
    }
    return Table("sample", columns, point_geometries(xy), counts.grid.crs)


def _describe(design: SampleDesign, counts: MapCounts, wanted: int, job: Job) -> None:
    names = design.strata.names
    job.info(
        f"Drew {counted(design.size, 'point')}, for an expected standard error of overall "
        f"accuracy of {design.expected_se:.4f}."
    )
    for name, quota, hectares in zip(names, design.quotas, design.hectares, strict=True):
        job.info(f"Class {name}: {counted(quota, 'point')} in {hectares:,.2f} ha.")
    if design.size > wanted:
        job.info(f"That is more than {wanted:,}, so that every class has its minimum.")
    if whole := [names[at] for at in np.flatnonzero(design.quotas == counts.counts)]:
        job.info(f"Every pixel of these classes has a point: {listing(whole)}.")
    if not counts.ground.is_even:
        job.info("Pixels differ in ground area, so their chances were in proportion to it.")


def parse_users(expected: str | float | Sequence[float]) -> Array:
    """Expected user's accuracies, from numbers or from text such as `0.7, 0.9`."""
    parts = re.findall(r"[^,;\s]+", expected) if isinstance(expected, str) else expected
    try:
        users = np.array(parts, np.float64).ravel()
    except ValueError:
        users = np.zeros(0)
    if not (len(users) and ((users > 0) & (users < 1)).all()):
        raise LandlearnError(
            f"`expected_users` cannot be '{expected}'. Give fractions above 0 and below 1, with a "
            "decimal point: one for all classes, such as 0.8, or one a class, such as 0.7,0.9,0.95."
        )
    return users


def users_by_class(users: Array, legend: Legend) -> Array:
    """One expected accuracy a class."""
    if len(users) not in (1, len(legend)):
        raise LandlearnError(
            f"`expected_users` has {len(users)} numbers, but the map has {len(legend)} classes. "
            f"Give one number, or one for each of: {listing(legend.names, 50)}."
        )
    return np.broadcast_to(users, len(legend))


def sample_size(shares: Array, users: Array, target_se: float) -> int:
    """Equation 13 of Olofsson et al. (2014), rounded up."""
    root = min(float(shares @ np.sqrt(users * (1 - users))) / target_se, 1e9)
    return math.ceil(root**2 - 1e-7)


def allocate(total: int, shares: Array, pixels: Array, allocation: str, minimum: int) -> Array:
    """Points for each stratum: at least two, and never more than it has pixels.

    They add up to `total` unless the lower bounds need more, or the map has fewer pixels.
    """
    least = np.full(len(shares), _FOR_A_VARIANCE)
    if allocation == "minimum":
        # Many rare classes would otherwise leave the common ones, which decide the overall
        # accuracy, with next to nothing.
        least = np.maximum(max(minimum, _FOR_A_VARIANCE), (total * shares / 2).astype(np.int64))
    least = np.minimum(least, pixels)
    total = int(np.clip(total, least.sum(), pixels.sum()))
    weights = np.ones(len(shares)) if allocation == "equal" else shares
    low, high = 0.0, total / weights.min()
    for _ in range(200):
        middle = (low + high) / 2
        is_short = np.clip(middle * weights, least, pixels).sum() < total
        low, high = (middle, high) if is_short else (low, middle)
    exact = np.clip(low * weights, least, pixels)
    quotas = exact.astype(np.int64)
    quotas[np.argsort(quotas - exact, kind="stable")[: total - quotas.sum()]] += 1
    return quotas


def expected_se(shares: Array, users: Array, quotas: Array, pixels: Array) -> float:
    """The standard error of overall accuracy that these quotas give if the guesses are right."""
    return math.sqrt((shares**2 * users * (1 - users) / quotas)[quotas < pixels].sum())
