"""Turning a machine's margins into probabilities that mean what they say."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ..runtime.arrays import Array

UNCALIBRATED = 2.0
_ABSENT = -1e6


def fit_temperature(margins: Array, y: Array) -> float:
    """The factor on held-out (classes, rows) margins whose softmax has the least log loss.

    One factor for all classes cannot change which class wins. As in Platt's method the targets
    stop short of certainty, so that separable samples give a finite answer.
    """
    rows = np.arange(len(y))
    possible = np.isfinite(margins[y, rows]) & (np.isfinite(margins).sum(axis=0) > 1)
    if not possible.any():
        return UNCALIBRATED
    margins, y = margins[:, possible].astype(np.float64), y[possible]
    rows, known = np.arange(len(y)), np.isfinite(margins)
    unit = float(np.median(np.abs(margins[known]))) or 1.0
    margins = np.where(known, margins / unit, _ABSENT)
    rivals = margins.copy()
    rivals[y, rows] = -np.inf
    rival, doubt = rivals.argmax(axis=0), 1 / (np.bincount(y)[y] + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(margins * np.exp(log_temperature), axis=0)
        return float(-np.mean((1 - doubt) * logs[y, rows] + doubt * logs[rival, rows]))

    # The lower bound keeps classes apart in float32 even if held-out rows are mostly wrong.
    return float(np.exp(minimize_scalar(loss, bounds=(-3, 9), method="bounded").x) / unit)
