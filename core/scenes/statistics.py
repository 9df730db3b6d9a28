"""Statistics over time, of (dates, pixels) arrays.

Every operation works on whole rows, pixel by pixel, so no result depends on the other pixels.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..runtime.arrays import Array
from .clouds import FAR_FROM_CLOUD
from .values import Values

DAYS_A_YEAR = 365.25

_FEWEST_PIXELS_FOR_NETWORK = 4096
_MEDOID_VALUES = 1 << 18
_DAY_DEVIATION = 38
_CLOUD_SLOPE = 0.008
_BASIS_STEP = 2.0**-21
_SMALLEST_PIVOT = 1e-4


def percent_of(statistic: str) -> int | None:
    """The percentile that a statistic is, if it is one."""
    if found := re.fullmatch(r"p(100|[0-9]{1,2})", statistic):
        return int(found[1])
    return {"min": 0, "median": 50, "max": 100}.get(statistic)


def count(valid: Array) -> Array:
    """How many rows are true."""
    return np.add.reduce(valid.view(np.uint8), 0, np.uint8 if len(valid) < 256 else np.uint32)


def percentiles(values: Values, percents: Sequence[int]) -> list[Array]:
    """As `np.nanpercentile` interpolates them."""
    valid = values.valid()
    counts = count(valid).astype(np.intp)
    ordered, rows = _sorted(values, np.flatnonzero(valid.any(axis=1)).tolist() or [0])
    pixels, starts = np.arange(len(counts)), rows * ordered.shape[1]
    last, found = np.arange(-1, len(rows)).clip(0), []
    at = np.empty_like(pixels)

    def at_rank(ranks: Array) -> Array:
        np.add(starts[ranks].take(counts, mode="clip", out=at), pixels, out=at)
        return ordered.take(at, mode="clip").astype(np.float32, copy=False)

    for percent in percents:
        # Each count has its own ranks and weight, which the pixels look up.
        rank, rest = np.divmod(last * percent, 100)
        weights = (rest / 100).astype(np.float32)
        weights[0] = np.nan
        low, high = at_rank(rank), at_rank(rank + (rest > 0))
        high -= low
        high *= weights.take(counts, mode="clip")
        low -= np.float32(values.units.zero)
        low += high
        found.append(values.units.scaled(low))
    return found


def _sorted(values: Values, dates: Sequence[int]) -> tuple[Array, Array]:
    """Each pixel's numbers at these dates, missing ones last, and the row that holds each rank.

    A sorting network takes the minimum and maximum of whole rows, which is several times as fast
    as sorting pixel by pixel.
    """
    pixels = values.numbers.shape[1]
    if pixels < _FEWEST_PIXELS_FOR_NETWORK:
        return np.ascontiguousarray(np.sort(values.numbers[dates], axis=0)), np.arange(len(dates))
    ordered = np.empty((len(dates) + 1, pixels), values.numbers.dtype)
    for row, date in zip(ordered, dates, strict=False):
        row[:] = values.numbers[date]
    steps, ranks = _network(len(dates))
    rows, least = [*ordered], np.fmin if values.is_float else np.minimum
    for one, other, spare in steps:
        least(rows[one], rows[other], out=rows[spare])
        np.maximum(rows[one], rows[other], out=rows[other])
    return ordered, ranks


@lru_cache(maxsize=128)
def _network(length: int) -> tuple[list[tuple[int, int, int]], Array]:
    """Batcher's merge exchange (Knuth's algorithm 5.2.2M), with each minimum put in a spare row."""
    rows, spare, steps = [*range(length)], length, []
    top = stride = (1 << (length - 1).bit_length()) // 2
    while stride:
        merged, part, distance = top, 0, stride
        while distance:
            for low in range(length - distance):
                if low & stride == part:
                    steps.append((rows[low], rows[low + distance], spare))
                    rows[low], spare = spare, rows[low]
            merged, part, distance = merged // 2, stride, merged - stride
        stride //= 2
    return steps, np.array(rows)


def mean_and_deviation(values: Values) -> tuple[Array, Array]:
    """As `np.nanmean` and `np.nanstd` give them."""
    valid = values.valid()
    numbers, counts = _zero_filled(values, valid), count(valid)
    total, squares, step = np.zeros((3, len(counts)))
    for row in numbers:
        total += row
    with np.errstate(invalid="ignore"):
        total /= counts
        for row, known in zip(numbers, valid, strict=True):
            np.subtract(row, total, out=step)
            step *= step
            step *= known
            squares += step
        deviation = np.sqrt(squares / counts) * values.units.scale
    return values.units.scaled(total - values.units.zero), deviation


def _zero_filled(values: Values, valid: Array) -> Array:
    if values.is_float:
        return np.where(valid, values.numbers, np.float32(0))
    return values.numbers * valid


def medoid(bands: Sequence[Values], valid: Array) -> Array:
    """The valid date with the least sum of distances to the others (Flood 2013); the first of ties.

    Distances are Euclidean, across the bands.
    """
    are_alike = len({band.units.scale for band in bands}) == 1
    chosen = np.zeros(valid.shape[1], np.intp)
    counts = count(valid)
    # Pixels with as many valid dates are taken together, so no missing date is compared.
    order = np.argsort(counts, kind="stable")
    by_pixel = np.ascontiguousarray(valid.T)
    layers = [band.numbers if are_alike else band.floats() for band in bands]
    layers = [np.ascontiguousarray(layer) for layer in layers]
    for pixels in np.split(order, np.flatnonzero(np.diff(counts[order])) + 1):
        if not (length := int(counts[pixels[0]])):
            continue
        for part in np.array_split(pixels, -(-len(pixels) * length // _MEDOID_VALUES)):
            dates = np.flatnonzero(by_pixel[part]).reshape(-1, length).T % len(valid)
            at = np.ascontiguousarray(dates) * valid.shape[1] + part
            points = [layer.take(at, mode="clip").astype(np.float32) for layer in layers]
            chosen[part] = dates[_distance_sums(points).argmin(axis=0), np.arange(len(part))]
    return chosen


def _distance_sums(bands: Sequence[Array]) -> Array:
    """(dates, pixels). Each pair of dates is met once, among those that lie as many rows apart."""
    sums = np.zeros(bands[0].shape, np.float32)
    buffers = np.empty((2, *sums.shape), np.float32)
    for lag in range(1, len(sums)):
        total, step = buffers[:, lag:]
        for place, band in enumerate(bands):
            out = step if place else total
            np.square(np.subtract(band[lag:], band[:-lag], out), out)
            if place:
                total += step
        np.sqrt(total, total)
        sums[lag:] += total
        sums[:-lag] += total
    return sums


def best_pixel(days: Array, distances: Sequence[Array], valid: Array) -> Array:
    """The valid date with the highest score (White et al. 2014); the first of ties.

    The score adds one for `days` from the target and one for `distances` in metres from cloud.
    """
    by_distance = 1 / (
        1 + np.exp(-_CLOUD_SLOPE * (np.arange(FAR_FROM_CLOUD + 1) - FAR_FROM_CLOUD / 2))
    )
    chosen, best = np.zeros(valid.shape[1], np.intp), np.zeros(valid.shape[1])
    for row, by_day in enumerate(np.exp(-0.5 * (days / _DAY_DEVIATION) ** 2)):
        score = (by_distance + by_day).take(distances[row], mode="clip")
        score *= valid[row]
        np.copyto(chosen, row, where=score > best)
        np.maximum(best, score, out=best)
    return chosen


def harmonic_terms(order: int) -> list[str]:
    """The names of what `harmonics` gives."""
    waves = (f"{term}{k}" for k in range(1, order + 1) for term in ("cos", "sin", "amplitude"))
    return [f"harmonic_{term}" for term in ("mean", *waves)]


def harmonics(values: Values, days: Array, order: int) -> list[Array]:
    """The least-squares fit of a mean and yearly waves, for `days` since 1 January.

    It is missing where the valid dates are too few, or too close together, to decide it.
    """
    angles = 2 * np.pi / DAYS_A_YEAR * days * np.arange(1, order + 1)[:, None]
    basis = np.vstack([np.ones(len(days)), *(f(own) for own in angles for f in (np.cos, np.sin))])
    # With so few digits, the sums of products are exact in whatever order BLAS takes them.
    basis = np.round(basis / _BASIS_STEP) * _BASIS_STEP
    valid, size = values.valid(), len(basis)
    normal = np.zeros((size, size + 1, valid.shape[1]))
    for start in range(0, len(days), 1024):
        part, rows = basis[:, start : start + 1024], valid[start : start + 1024]
        products = (part[:, None] * part).reshape(size * size, -1)
        normal[:, :size] += (products @ rows.astype(np.float64)).reshape(size, size, -1)
    for weights, row in zip(basis.T, _zero_filled(values, valid), strict=True):
        normal[:, size] += weights[:, None] * row.astype(np.float64)
    mean, *waves = _solved(normal)
    found = [values.units.scaled(mean - values.units.zero)]
    for cos, sin in np.reshape(waves, (order, 2, -1)) * values.units.scale:
        found += [cos, sin, np.sqrt(cos * cos + sin * sin)]
    return found


def _solved(normal: Array) -> Array:
    """Gaussian elimination of (unknowns, unknowns + 1, pixels), in place. NaN where singular."""
    size, least = len(normal), _SMALLEST_PIVOT * normal[0, 0]
    for row in range(size):
        normal[row, row:] /= np.where(normal[row, row] > least, normal[row, row], np.nan)
        normal[row + 1 :, row + 1 :] -= normal[row + 1 :, row, None] * normal[row, row + 1 :]
    for row in range(size - 1, 0, -1):
        normal[:row, size] -= normal[:row, row] * normal[row, size]
    return normal[:, size]
