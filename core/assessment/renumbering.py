"""Telling reference labels that are numbered otherwise than the map from a map that is poor."""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln, logsumexp

from ..rasters.legend import Legend
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing

_SIGNIFICANCE = 1e-3
_GAIN = 2
_MIN_KAPPA, _MIN_Z = 0.2, 4.5


def require_same_codes(
    counts: Array, legend: Legend, map_name: str, name: str, *, is_raster: bool = False
) -> None:
    """Refuse an error matrix, of independent observations, that a renumbering would explain."""
    classes, labels = _renumbering(counts, np.array(legend.codes))
    if not len(classes):
        return
    before = counts.trace()
    after = before + counts[classes, labels].sum() - counts[labels, labels].sum()
    titles = [own if own == str(code) else f"{code} ({own})" for code, own, _ in legend.classes]
    pairs = (
        f"{titles[label]} as {titles[mapped]}"
        for label, mapped in sorted(zip(labels, classes, strict=True))
        if counts[:, label].any()
    )
    compared, remedy = (
        ("pixels", "Give both maps the same names or codes with `merge_classes()`")
        if is_raster
        else ("sample", "Renumber the labels or the map, or choose another `class_field`")
    )
    raise LandlearnError(
        f"The labels of '{name}' seem to be numbered otherwise than the classes of '{map_name}'. "
        f"They agree in {before / counts.sum():.0%} of the {compared}, and would in "
        f"{after / counts.sum():.0%} with these labels read as these classes: {listing(pairs)}. "
        f"{remedy}. If the map is really that wrong, set `check_codes=False`."
    )


def _renumbering(counts: Array, codes: Array) -> tuple[Array, Array]:
    """The indices of the map's classes, and of the other labels that evidently mean them."""
    size, used = len(codes), np.flatnonzero(counts.any(axis=0))
    # An offset is one of few possibilities, so it takes fewer points to show than any other order.
    differences = codes[:, None] - codes
    offsets, index = np.unique(differences.ravel(), return_inverse=True)
    offset = offsets[np.bincount(index, counts.ravel()).argmax()]
    classes, labels = np.nonzero(differences == offset)
    is_whole = offset and np.isin(used, labels).all()
    if is_whole and _explains(counts, classes, labels, math.log(len(offsets))):
        return classes, labels
    # Ties go to the diagonal.
    labels = linear_sum_assignment(counts + 1e-6 * np.eye(size), maximize=True)[1]
    moved = np.flatnonzero(labels != np.arange(size))
    cycle = connected_components(np.eye(size)[labels])[1][moved]

    def is_evident(own: Array) -> bool:
        choices = math.lgamma(size + 1) - math.lgamma(size - len(own) + 1)
        return _explains(counts, own, labels[own], choices)

    evident = [own for each in np.unique(cycle) if is_evident(own := moved[cycle == each])]
    if not evident and len(moved) and is_evident(moved):
        evident = [moved]
    classes = np.concatenate([moved[:0], *evident])
    return classes, labels[classes]


def _explains(counts: Array, classes: Array, labels: Array, log_choices: float) -> bool:
    """Whether reading `labels` as `classes` does far better than the best of so many by chance."""
    new, old = counts[classes, labels], counts[classes, classes]
    mapped, labelled = counts.sum(axis=1)[classes], counts.sum(axis=0)[labels]
    after, before = new.sum(), counts.diagonal()[np.union1d(classes, labels)].sum()
    # A class that the map gives too freely is mostly another, but then that other is not it.
    # So most classes must gain, in points or, for a rare label, in their share of its points.
    gains = (new > _GAIN * old) | (new * counts.sum(axis=0)[classes] > _GAIN * old * labelled)
    is_mutual = 2 * gains.sum() > (mapped + labelled > 0).sum()
    is_most = 4 * after >= (mapped + labelled).sum() or after - before >= counts.trace()
    if not (is_mutual and is_most and after >= max(_GAIN * before, 1)):
        return False
    # A map without skill also gains if its common classes take the common labels.
    total = counts.sum()
    expected = mapped * labelled / total
    excess, room = after - expected.sum(), min(mapped.sum(), labelled.sum()) - expected.sum()
    variance = (expected * (1 - mapped / total) * (1 - labelled / total)).sum()
    if excess <= max(_MIN_KAPPA * room, _MIN_Z * math.sqrt(max(variance, 0))):
        return False
    # A sign test, with Bonferroni's correction, in logarithms since both can be extreme.
    trials, losses = round(after) + round(before), np.arange(round(before) + 1)
    ways = gammaln(trials + 1) - gammaln(losses + 1) - gammaln(trials - losses + 1)
    log_chance = logsumexp(ways) - trials * math.log(2)
    return bool(log_chance + log_choices < math.log(_SIGNIFICANCE))
