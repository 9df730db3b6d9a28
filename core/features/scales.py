"""What a few windows say about the values of bands: their usual range, and their scale."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..rasters.blocks import probes
from ..rasters.features import Feature
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing

_BRIGHTEST = 2
_STORED = 10_000


def sampled(bands: Sequence[Feature], enough: float = np.inf) -> list[Array]:
    """Some values of each band, the same on every run. It stops once each has `enough`."""
    found: list[list[Array]] = [[np.zeros(0)] for _ in bands]
    for probe in probes(bands, bands[0].grid.window):
        for own, values in zip(found, probe, strict=True):
            own.append(values[:: 7 if len(values) > 1000 else 1].astype(np.float64))
        if min(sum(map(len, own)) for own in found) >= enough:
            break
    return [np.concatenate(own) for own in found]


def usual_range(values: Array) -> tuple[float, float]:
    """From the 2nd to the 98th percentile or, where those are equal, over all the values."""
    lowest, low, high, highest = np.percentile(values if len(values) else 0, [0, 2, 98, 100])
    if low == high:
        low, high = lowest, highest if highest > lowest else lowest + max(abs(lowest), 1)
    return float(low), float(high)


def reflectance_scale(index: str, bands: Sequence[Feature], samples: Sequence[Array]) -> float:
    """1 for reflectance, and 0.0001 for what can only be reflectance times 10,000."""
    known = [values[values != 0] for values in samples if values.any()]
    if not known:
        return 1
    dark, bright = np.array([np.percentile(values, [0.1, 90]) for values in known]).T
    if bright.max() <= _BRIGHTEST:
        return 1
    # Sentinel-2 adds 1,000 since 2022, and Landsat over 7,000, which leaves no dark values.
    if bright.min() > _BRIGHTEST and 255 < bright.max() <= 1.1 * _STORED and dark.min() < 900:
        return 1 / _STORED
    raise LandlearnError(
        f"{index} needs reflectance, but {listing(band.name for band in bands)} run from about "
        f"{dark.min():.4g} to {bright.max():.5g}, so their scale and offset are unclear. Give the "
        "product as it was downloaded, or add them to `band_roles`: scale=0.0001 for 0 to 10,000, "
        "with offset=-0.1 for Sentinel-2 since 2022; scale=0.0000275; offset=-0.2 for Landsat "
        "Collection 2."
    )
