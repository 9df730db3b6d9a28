"""Which features of objects to compute, from the user's choices or from a model's names.

A name says all that is needed to compute a feature again, but for the bands of an index:
`red_mean`, `red_neighbours`, or `red_contrast_8` for texture in grey levels 8 wide.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..features.indices import IndexFeature
from ..features.stack import Stack
from ..models.matching import BandNames, match_bands
from ..models.model import Model
from ..rasters.features import Feature, Kind
from ..rasters.kinds import as_trained
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.job import Job
from ..runtime.options import OBJECT_STATISTICS
from ..runtime.text import folded
from ..scenes import spectral

SHAPES = ("area", "perimeter", "compact_circle", "compact_square", "fractal_dimension")
TEXTURES = ("contrast", "homogeneity", "entropy")
NEIGHBOURS = "neighbours"
MAJORITY = "majority"
INDICES = {name: spectral.INDICES[name].bands for name in ("ndvi", "ndwi")}

_PLAIN = re.compile(rf"(.+)_({'|'.join((*OBJECT_STATISTICS, NEIGHBOURS, MAJORITY))})", re.I)
_TEXTURE = re.compile(rf"(.+)_({'|'.join(TEXTURES)})_(\d+(?:p\d+)?)", re.I)

type Sources = dict[str, Feature]
"""Bands and indices by name."""


class ObjectFeature(NamedTuple):
    """A measure of a layer or, without one, of the object itself. Texture has a `step`."""

    layer: str
    measure: str
    step: float = 0.0

    @classmethod
    def parse(cls, name: str) -> ObjectFeature | None:
        """The inverse of `name`; None for any other text."""
        if folded(name) in (*SHAPES, NEIGHBOURS):
            return cls("", folded(name))
        if (found := _TEXTURE.fullmatch(name)) and (
            step := float(found[3].lower().replace("p", "."))
        ):
            return cls(found[1], found[2].lower(), step)
        return cls(found[1], found[2].lower()) if (found := _PLAIN.fullmatch(name)) else None

    @property
    def name(self) -> str:
        step = np.format_float_positional(self.step, trim="-").replace(".", "p")
        return "_".join(filter(None, (self.layer, self.measure, step if self.step else "")))


@dataclass(frozen=True)
class Layer:
    """A raster feature, and the measures that are `wanted` of it. Only texture has a `step`."""

    name: str
    feature: Feature
    wanted: tuple[str, ...] = ()
    step: float = 0.0


def chosen_sources(stack: Stack, roles: Mapping[str, str | int | None], job: Job) -> Sources:
    """Every band, and each index whose bands are named in `roles`."""
    sources: Sources = {band.name: band for band in stack.features}
    indices = [name for name, needs in INDICES.items() if all(roles[role] for role in needs)]
    if any(roles.values()) and not indices:
        raise LandlearnError(
            "NDVI needs both `red` and `nir`, and NDWI both `green` and `nir`. Name the other "
            f"band too, from: {listing(stack.names)}."
        )
    for name in indices:
        if name in map(folded, stack.names):
            raise LandlearnError(
                f"The rasters already have a band '{name}'. Leave it out with `exclude_bands`, or "
                f"unset `{min(set(INDICES[name]) - {'nir'})}`."
            )
        sources[name] = _index(name, stack, roles, job)
    return sources


def chosen_features(
    sources: Sources,
    statistics: Sequence[str],
    shape: bool,
    steps: Mapping[str, float],
    context: bool,
) -> list[ObjectFeature]:
    """The features in the order of their fields. The layers in `steps` get texture.

    A band of codes gives only its commonest one.
    """
    for name in statistics:
        require_choice("statistics", name, OBJECT_STATISTICS)
    measures = [name for name in OBJECT_STATISTICS if name in statistics] + [NEIGHBOURS] * context
    features = []
    for layer, source in sources.items():
        if source.kind == Kind.CATEGORICAL:
            features.append(ObjectFeature(layer, MAJORITY))
            continue
        features += [ObjectFeature(layer, measure) for measure in measures]
        features += [
            ObjectFeature(layer, name, steps[layer]) for name in TEXTURES if layer in steps
        ]
    features += [ObjectFeature("", name) for name in SHAPES * shape + (NEIGHBOURS,) * context]
    if not features:
        raise LandlearnError(
            "No feature was chosen. Set `statistics`, `shape`, `texture` or `context`."
        )
    return features


def model_features(model: Model, job: Job) -> list[ObjectFeature]:
    """The features that a model uses, in the order in which they were first computed."""
    used = set(model.features)
    parsed = {name: ObjectFeature.parse(name) for name in model.sampled if name in used}
    others = listing(name for name, feature in parsed.items() if not feature)
    if not any(parsed.values()):
        raise LandlearnError(
            f"`model` was not trained on objects: its features are {others}. Train one on the "
            "output of `object_features()`, or apply this one with `predict()`."
        )
    if not all(parsed.values()):
        job.warn(f"The model also needs fields that cannot be computed here: {others}.")
    return list(filter(None, parsed.values()))


def model_sources(
    model: Model,
    stack: Stack,
    roles: Mapping[str, str | int | None],
    matching: tuple[str, str],
    job: Job,
) -> Sources:
    """The bands of a model's features. `matching` holds `band_matching` and `rename`."""
    known = {folded(alias) for band in stack.features for alias in band.aliases}

    def layers(names: Sequence[str]) -> list[str]:
        return list(
            dict.fromkeys(f.layer for f in map(ObjectFeature.parse, names) if f and f.layer)
        )

    def is_index(name: str) -> bool:
        return name in INDICES and (name not in known or all(map(roles.get, INDICES[name])))

    used, sampled = (
        [name for name in layers(names) if not is_index(name)]
        for names in (model.features, model.sampled)
    )
    needs = BandNames(used, sampled)
    bands = match_bands(needs, stack, *matching, job) if used else []
    coded = {
        f.layer for f in map(ObjectFeature.parse, model.features) if f and f.measure == MAJORITY
    }
    bands = as_trained(bands, [name in coded for name in used], job)
    sources: Sources = dict(zip(used, bands, strict=True))
    indices = list(filter(is_index, layers(model.features)))
    named = {role: roles[role] or role for name in indices for role in INDICES[name]}
    if unset := [role for role in named if not (roles[role] or named[role] in known)]:
        raise LandlearnError(
            f"The model uses {' and '.join(map(str.upper, indices))}. "
            f"Set `{'` and `'.join(unset)}` as for training, from: {listing(stack.names, 40)}."
        )
    sources |= {name: _index(name, stack, named, job) for name in indices}
    return sources


def _index(name: str, stack: Stack, roles: Mapping[str, str | int | None], job: Job) -> Feature:
    first, second = (_band(stack, role, str(roles[role])) for role in INDICES[name])
    if coded := [band.name for band in (first, second) if band.kind == Kind.CATEGORICAL]:
        raise LandlearnError(
            f"The band {coded[0]} holds codes, so it cannot be part of {name.upper()}. Set "
            f"`{'` and `'.join(INDICES[name])}` to bands of measurements."
        )
    if first is second:
        raise LandlearnError(f"`{'` and `'.join(INDICES[name])}` are both {first}. Name two bands.")
    job.info(f"{name.upper()}: ({first.name} - {second.name}) / ({first.name} + {second.name}).")
    return IndexFeature(name, spectral.INDICES[name], (first, second))


def _band(stack: Stack, role: str, name: str) -> Feature:
    """The band of this name or, failing that, at this place among the features."""
    bands, key = (*stack.features, *stack.excluded), folded(name)
    found = [band for band in bands if folded(band.name) == key]
    found = found or [band for band in bands if key in map(folded, band.aliases)]
    found = found or [band for place, band in enumerate(stack.features, 1) if str(place) == key]
    if len(found) != 1:
        raise LandlearnError(
            f"`{role}`: {'several bands are' if found else 'no band is'} named '{name}'. Give the "
            f"name or the number of one of: {listing(stack.names, 40)}."
        )
    return found[0]
