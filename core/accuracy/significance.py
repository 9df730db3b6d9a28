"""Whether two classifiers really differ on the same rows."""

from __future__ import annotations

import numpy as np
from scipy.special import bdtr

from ..arrays import Array

LEVEL = 0.05
_RESAMPLES = 4000


def p_value(first: Array, second: Array, groups: Array, seed: int) -> float:
    """Two-sided, given which rows each got right.

    McNemar's exact test takes rows as independent. Where they share groups it would find
    differences that are only a few polygons, so whole groups are resampled instead.
    """
    gains = first.astype(np.int64) - second
    distinct, groups = np.unique(groups, return_inverse=True)
    if len(distinct) == len(gains):
        wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
        return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    totals, uses = np.unique(np.bincount(groups, gains), return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(distinct), uses / len(distinct), _RESAMPLES)
    sums = draws @ totals
    return min(1.0, 2 * (1 + int(min((sums <= 0).sum(), (sums >= 0).sum()))) / (1 + _RESAMPLES))
