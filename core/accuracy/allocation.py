"""How many points a stratified sample needs, and how they are shared among the strata."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError, listing
from ..samples.legend import Legend

_FOR_A_VARIANCE = 2


def parse_users(expected: str | float | Sequence[float]) -> Array:
    """Expected user's accuracies, from numbers or from text such as `0.7, 0.9`."""
    parts = re.findall(r"[^,;\s]+", expected) if isinstance(expected, str) else expected
    try:
        users = np.array(parts, np.float64).ravel()
    except ValueError:
        users = np.zeros(0)
    if not (len(users) and ((users > 0) & (users < 1)).all()):
        raise LandlearnError(
            f"EXPECTED_USERS cannot be '{expected}'. Give fractions above 0 and below 1, with a "
            "decimal point: one for all classes, such as 0.8, or one a class, such as 0.7,0.9,0.95."
        )
    return users


def users_by_class(users: Array, legend: Legend) -> Array:
    """One expected accuracy a class."""
    if len(users) not in (1, len(legend)):
        raise LandlearnError(
            f"EXPECTED_USERS has {len(users)} numbers, but the map has {len(legend)} classes. Give "
            f"one number, or one for each of: {listing(legend.names, 50)}."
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
    claims = np.ones(len(shares)) if allocation == "equal" else shares
    low, high = 0.0, total / claims.min()
    for _ in range(200):
        middle = (low + high) / 2
        is_short = np.clip(middle * claims, least, pixels).sum() < total
        low, high = (middle, high) if is_short else (low, middle)
    exact = np.clip(low * claims, least, pixels)
    quotas = exact.astype(np.int64)
    quotas[np.argsort(quotas - exact, kind="stable")[: total - quotas.sum()]] += 1
    return quotas


def expected_se(shares: Array, users: Array, quotas: Array, pixels: Array) -> float:
    """The standard error of overall accuracy that these quotas give if the guesses are right."""
    return math.sqrt((shares**2 * users * (1 - users) / quotas)[quotas < pixels].sum())
