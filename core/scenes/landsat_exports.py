"""Landsat in a plain series, as Earth Engine exports it: band numbers and stored numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..rasters.filenames import band_numbers, sensor
from ..runtime.errors import LandlearnError
from .scene import Scene
from .spectral import common_names
from .timeline import DatedBand, spread

_SURFACE_BAND = re.compile(r"(.*_)?sr_b[1-7]", re.IGNORECASE)
_SCALE, _OFFSET = 0.0000275, -0.2
# Collection 2 stores black as 7,273. Times 10,000, this would be brighter than nearly any ground.
_DARKEST = 6000


def are_stored_numbers(groups: Sequence[dict[str, DatedBand]]) -> bool:
    """Whether there are SR bands, and even their dark pixels show Collection 2's offset."""
    series: dict[str, list[DatedBand]] = {}
    for group in groups:
        for name in filter(_SURFACE_BAND.fullmatch, group):
            series.setdefault(name, []).append(group[name])
    n_seen = 0
    for band in (band for bands in series.values() for band in spread(bands)):
        values = band.survey().values(0)
        values = values[(values != 0) & (values > -9999)]
        is_dark = len(values) and np.percentile(values, 10) < _DARKEST
        if is_dark or band.source.bands[band.number].is_scaled:
            return False
        n_seen += len(values)
    return n_seen > 0


def as_reflectance(scene: Scene) -> Scene:
    """The scene with Collection 2's scale, offset and fill on its SR bands."""
    scaled = {
        name: replace(asset, scale=_SCALE, offset=_OFFSET, fill=(*{0, *asset.fill},))
        for name, asset in scene.bands.items()
        if _SURFACE_BAND.fullmatch(name)
    }
    return replace(scene, bands={**scene.bands, **scaled})


def with_common_names(
    scenes: Sequence[Scene], groups: Sequence[dict[str, DatedBand]]
) -> list[Scene]:
    """The scenes, with common names for the bands of Landsat's sensors, which number them apart."""
    named, numbered = [], dict[str, tuple[str, str]]()
    for scene, group in zip(scenes, groups, strict=True):
        source, _, _, description, *_ = next(iter(group.values()))
        text = " ".join((*source.location[-2:], description))
        bands, own = {}, sensor(text)
        common = [name if own else None for name in common_names([*scene.bands], text)]
        for (name, asset), new in zip(scene.bands.items(), common, strict=True):
            if new and common.count(new) == 1 and band_numbers(name):
                bands[new] = replace(asset, aliases=(name, *asset.aliases))
                continue
            bands[name] = asset
            if own and band_numbers(name):
                other, where = numbered.setdefault(name, (own, scene.name))
                if other != own:
                    raise LandlearnError(
                        f"'{where}' and '{scene.name}' are of Landsat sensors whose {name} are "
                        "other wavelengths. Name their bands by colour, such as red and nir."
                    )
        named.append(replace(scene, bands=bands))
    return named
