"""How a map was assessed, in words that can go into a paper."""

from __future__ import annotations

import math

from ..assessment.estimates import Strata
from ..assessment.results import Assessment
from ..runtime.text import counted
from ..runtime.versions import versions
from .formats import decimals_for, number, percent, points, quoted

_OLOFSSON = (
    "Olofsson, P., Foody, G. M., Herold, M., Stehman, S. V., Woodcock, C. E. and Wulder, M. A. "
    "(2014). Good practices for estimating area and assessing accuracy of land change. Remote "
    "Sensing of Environment 148, 42–57."
)
_STEHMAN = (
    "Stehman, S. V. (2014). Estimating area and map accuracy for stratified random sampling when "
    "the strata are different from the map classes. International Journal of Remote Sensing 35, "
    "4923–4939."
)
_DRAWS = {
    "area": "As pixels differ in ground area, they were drawn with probability proportional to it.",
    "pixel": "Pixels were drawn with equal probability and, as they differ in ground area, "
    "weighted by it.",
}


def hectares(value: float, total: float) -> str:
    """An area, with the decimals that suit a map of `total` hectares."""
    return number(value, decimals_for(total / 100))


def with_interval(share: float, ci: float) -> str:
    """'94.7% ± 1.8', or the share alone."""
    return percent(share) + ("" if math.isnan(ci) else f" ± {points(ci)}")


def methods(result: Assessment) -> list[str]:
    """The paragraph, and the works that it cites."""
    software = f"The analysis used Landlearn {versions()['landlearn']} for QGIS."
    if result.strata is None:
        size = counted(int(result.confusion.counts.sum()), f"reference {result.unit}")
        return [
            f"The map was compared with {size}, and agreed with "
            f"{percent(result.confusion.accuracy)} of them. As they were not treated as a "
            "probability sample, the figures are unweighted, describe only those places and have "
            f"no confidence intervals. {software}"
        ]
    sentences = [
        _sample(result, result.strata),
        _DRAWS.get(result.drawn_by, ""),
        _losses(result),
        _estimators(result),
        "Areas are ground areas on the ellipsoid, from a count of all pixels."
        if result.has_crs
        else "Areas come from a count of all pixels, with map units taken as metres.",
        _outcome(result),
        software,
    ]
    return [" ".join(filter(None, sentences)), _STEHMAN if result.strata_name else _OLOFSSON]


def _sample(result: Assessment, strata: Strata) -> str:
    total, size = result.mapped_ha.sum(), counted(int(strata.sizes.sum()), "labelled point")
    start = f"The map ({hectares(total, total)} ha) was assessed with a"
    if result.design == "simple_random":
        return f"{start} simple random sample of {size}."
    source = quoted(result.strata_name) if result.strata_name else "the map"
    low, high = strata.sizes.min(), strata.sizes.max()
    each = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    return (
        f"{start} stratified random sample of {size}. The strata were the "
        f"{counted(len(strata.names), 'class')} of {source}, with {each} points each."
    )


def _losses(result: Assessment) -> str:
    lost = result.losses
    reasons = {
        "without a reference label": lost.unlabelled + lost.removed,
        "outside the mapped area": lost.off_map,
    }
    parts = [f"{counted(count, 'further point')} {why}" for why, count in reasons.items() if count]
    if lost.unstratified:
        parts.append(f"the {percent(lost.unstratified, 2)} of the map outside the strata")
    return f"The analysis excluded {' and '.join(parts)}." if parts else ""


def _estimators(result: Assessment) -> str:
    if result.strata_name:
        how = (
            "the estimators of Stehman (2014) for strata that differ from the map classes, "
            "including the finite-population correction"
        )
    elif result.design == "stratified":
        how = "the stratified estimators of Olofsson et al. (2014)"
    else:
        how = "sample proportions, without post-stratification (Olofsson et al. 2014)"
    return (
        "The error matrix in proportions of area, overall, user’s and producer’s accuracies and "
        f"class areas were estimated with {how}. The 95% confidence intervals span 1.96 standard "
        "errors on either side."
    )


def _outcome(result: Assessment) -> str:
    accuracy, ci = result.overall_accuracy, result.overall_ci
    if accuracy is None:
        return "Overall accuracy and areas could not be estimated, as a stratum had no point."
    if ci is None:
        return (
            f"Overall accuracy was {percent(accuracy)}, with no interval, as a stratum had only "
            "one point."
        )
    return f"Overall accuracy was {percent(accuracy)} ± {points(ci)} percentage points."
