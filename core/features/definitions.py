"""Derived features as plain data, which travels with samples and models, and back to features."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from itertools import batched
from typing import Any

from ..rasters.features import Feature, Kind
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..runtime.limits import MAX_DERIVED, MAX_DERIVED_STEPS, MAX_TEXTURE_WINDOW, MAX_WINDOW
from ..runtime.text import Names, folded, matches
from ..scenes.spectral import (
    INDICES,
    WAVELENGTHS,
    difference_operands,
    difference_pairs,
    find_index,
    split_with_indices,
)
from .indices import IndexFeature, NormalisedDifference
from .roles import DEM, BandFinder
from .scales import reflectance_scale, sampled, usual_range
from .terrain import TERRAIN, doubt, terrain
from .texture import LEVELS, MOST_LEVELS, TEXTURES, GreyLevels, Texture
from .windows import STATISTICS, WindowStatistic

DIFFERENCE = "nd"
_WINDOWED = (*STATISTICS, *TEXTURES, "tpi")
_OPERATIONS = (*INDICES, DIFFERENCE, *STATISTICS, *TEXTURES, *TERRAIN)
_SUFFIXED = re.compile(rf"(.+)_({'|'.join((*_WINDOWED, *TERRAIN))})_?([0-9]{{0,9}})", re.IGNORECASE)
_LONGEST_NAME = 500
_MOST_LOGGED = 40
_SAMPLED_AT_ONCE = 64


@dataclass(frozen=True)
class Definition:
    """All that is needed to compute a feature again, on any image, from the `inputs` it names.

    `size` is the side of a window in pixels. A texture has `levels` grey levels from `low` to
    `high`. An index takes `value * scale + offset` as reflectance. A feature that
    `is_intermediate` was not asked for, but another needs it.
    """

    name: str
    operation: str
    inputs: tuple[str, ...]
    size: int = 0
    low: float = 0
    high: float = 0
    levels: int = 0
    scale: float = 1
    offset: float = 0
    is_intermediate: bool = False

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise LandlearnError(
                f"The feature '{str(self.name)[:100]}' cannot be derived: {fault}."
            )

    def __str__(self) -> str:
        text = f"{self.name}: {self.operation} of {listing(self.inputs)}"
        text += f" in {self.size} x {self.size} pixels" if self.size else ""
        if self.levels:
            text += f", with {self.levels} grey levels from {self.low:.6g} to {self.high:.6g}"
        if (self.scale, self.offset) != (1, 0):
            text += f", with reflectance = value x {self.scale:g}"
        return text + (f" {'-+'[self.offset > 0]} {abs(self.offset):g}" if self.offset else "")

    def to_json(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        defaults = {field.name: field.default for field in fields(self)}
        found = {key: value for key, value in asdict(self).items() if value != defaults[key]}
        return found | {"inputs": list(self.inputs)}

    def _fault(self) -> str:
        operation, numbers = self.operation, (self.low, self.high, self.scale, self.offset)
        if not (
            isinstance(self.inputs, tuple)
            and all(isinstance(text, str) and text for text in (self.name, operation, *self.inputs))
            and all(type(number) is int for number in (self.size, self.levels))
            and all(type(number) in (int, float) and abs(number) < 1e300 for number in numbers)
            and isinstance(self.is_intermediate, bool)
            and self.scale > 0
        ):
            return "its definition is damaged"
        if operation not in _OPERATIONS:
            return f"this version has no operation '{operation[:100]}'. Update Landlearn"
        count = len(INDICES[operation].bands) if operation in INDICES else 1
        if len(self.inputs) != (count := count + (operation == DIFFERENCE)):
            return f"{operation} takes {count} inputs"
        largest = MAX_TEXTURE_WINDOW if operation in TEXTURES else MAX_WINDOW
        if operation in _WINDOWED and self.size not in range(3, largest + 1, 2):
            return f"its window must be an odd number from 3 to {largest}, as in {operation}5"
        if operation not in _WINDOWED and self.size:
            return f"{operation} takes no window size"
        if operation in TEXTURES and not (2 <= self.levels <= MOST_LEVELS and self.low < self.high):
            return f"it needs a range of values, and 2 to {MOST_LEVELS} grey levels"
        return ""


def from_json(items: object) -> list[Definition]:
    """The inverse of `to_json`, for a list from a file that anyone may have written."""
    if not isinstance(items, list) or len(items) > MAX_DERIVED:
        raise LandlearnError(f"The derived features are not a list of at most {MAX_DERIVED:,}.")
    required, known = {"name", "operation", "inputs"}, {field.name for field in fields(Definition)}
    for item in items:
        is_complete = isinstance(item, dict) and required <= item.keys() <= known
        if not (is_complete and isinstance(item["inputs"], list)):
            raise LandlearnError("The definition of a derived feature is damaged.")
    definitions = [Definition(**item | {"inputs": tuple(item["inputs"])}) for item in items]
    _require_order(definitions)
    return definitions


def _require_order(definitions: Sequence[Definition]) -> None:
    """Each name must be new, and follow its inputs in a chain of bounded length."""
    steps: dict[str, int] = {}
    for own in definitions:
        depth = 1 + max(steps.setdefault(name, 0) for name in own.inputs)
        if own.name in steps:
            raise LandlearnError(f"The feature '{own.name}' is defined twice, or after its use.")
        if depth > (1 if own.operation in TERRAIN else MAX_DERIVED_STEPS):
            raise LandlearnError(
                f"The feature '{own.name}' takes too many steps. Derive terrain from a band "
                f"itself, and other features in at most {MAX_DERIVED_STEPS} steps."
            )
        steps[own.name] = depth


def needed(
    definitions: Sequence[Definition], names: Iterable[str]
) -> tuple[list[Definition], list[str]]:
    """The definitions behind these features, inputs first, and the names of the bands behind them.

    A name that has no definition is a band. Definitions that are not named become intermediate.
    """
    wanted = dict.fromkeys(names)
    used, kept = dict(wanted), []
    for own in reversed(definitions):
        if own.name in used:
            kept.append(replace(own, is_intermediate=own.name not in wanted))
            used |= dict.fromkeys(own.inputs)
    derived = {own.name for own in kept}
    return kept[::-1], [name for name in used if name not in derived]


def build(definitions: Sequence[Definition], bands: Mapping[str, Feature]) -> dict[str, Feature]:
    """A feature for each definition, intermediate or not. `bands` go by their names in `inputs`."""
    built: dict[str, Feature] = {}
    shared: dict[Any, Any] = {}
    for own in definitions:
        if lacking := [name for name in own.inputs if name not in built and name not in bands]:
            raise LandlearnError(f"{own.name} needs {listing(lacking)}. Add that to `rasters`.")
        inputs = [built.get(name) or bands[name] for name in own.inputs]
        if coded := [band.name for band in inputs if band.kind == Kind.CATEGORICAL]:
            raise LandlearnError(
                f"The band {coded[0]} holds codes, so {own.name} cannot be computed from it. "
                "Use a band of measurements in `derive`."
            )
        built[own.name] = _feature(own, inputs, shared)
    return built


def _feature(own: Definition, inputs: Sequence[Feature], shared: dict[Any, Any]) -> Feature:
    name, operation, first = own.name, own.operation, inputs[0]
    if operation in INDICES:
        return IndexFeature(name, INDICES[operation], inputs, own.scale, own.offset)
    if operation == DIFFERENCE:
        return NormalisedDifference(name, first, inputs[1], own.scale, own.offset)
    if operation in TERRAIN:
        return terrain(name, first, operation, own.size, shared)
    if operation in TEXTURES:
        key = first, own.low, own.high, own.levels
        return Texture(name, shared.setdefault(key, GreyLevels(*key)), operation, own.size)
    return WindowStatistic(name, first, operation, own.size)


def define(
    derive: Names,
    bands: Sequence[Feature],
    band_roles: str = "",
    *,
    excluded: Sequence[Feature] = (),
    job: Job | None = None,
) -> list[Definition]:
    """The definitions of the features that `derive` names, inputs first. Each is logged.

    `bands` come in the order given, by which `band_roles` numbers them. `excluded` bands can be
    named, but no pattern takes them. Texture and reflectance read a few windows of their bands.
    """
    job, finder = job or Job(), BandFinder(bands, excluded, band_roles or "")
    texts = [derive] if isinstance(derive, str) else [] if derive is None else [*map(str, derive)]
    parser = _Parser(finder)
    for operand in difference_operands(";".join(texts)):
        parser.band(operand, f"nd(...) with {operand}")
    for name in split_with_indices(texts):
        for each in _expanded(name, bands):
            parser.request(each)
    definitions = [*parser.found.values()]
    _require_order(definitions)
    if definitions:
        definitions = job.without_progress().call(lambda: _measured(definitions, finder))
    for own in definitions[:_MOST_LOGGED]:
        job.info(f"Derived {own}.")
    if len(definitions) > _MOST_LOGGED:
        job.info(f"Derived {len(definitions) - _MOST_LOGGED:,} more features.")
    heights = {own.inputs[0] for own in definitions if own.operation in TERRAIN}
    for warning in filter(None, (doubt(band) for band in finder.bands if band.name in heights)):
        job.warn(warning)
    return definitions


def _expanded(name: str, bands: Sequence[Feature]) -> list[str]:
    """The name itself or, for a pattern such as `B*_mean5`, one for each band that it fits."""
    found = _SUFFIXED.fullmatch(name)
    if not found or not set("*?[") & set(found[1]):
        return [name]
    fitting = [b.name for b in bands if b.kind != Kind.CATEGORICAL and matches(b.name, found[1])]
    if not fitting:
        raise LandlearnError(
            f"`derive`: no band of measurements fits '{name}'. The bands are: "
            f"{listing((band.name for band in bands), 40)}."
        )
    return [band + name[found.end(1) :] for band in fitting]


class _Parser:
    """Turns names into definitions, which it keeps in `found` by their folded names."""

    def __init__(self, finder: BandFinder) -> None:
        self._finder = finder
        self.found: dict[str, Definition] = {}

    def request(self, name: str) -> None:
        """Define a feature that the user has asked for."""
        checkpoint()
        if self._finder.is_name(name):
            raise LandlearnError(
                f"`derive`: the rasters already have a band '{name}'. Take it out of `derive`."
            )
        if len(name) > _LONGEST_NAME:
            raise self._unknown(name[:100])
        own = self._derived(name, name)
        self.found[folded(own.name)] = replace(own, is_intermediate=False)
        if len(self.found) > MAX_DERIVED:
            raise LandlearnError(
                f"`derive` gives over {MAX_DERIVED:,} features. Use fewer or narrower patterns."
            )

    def band(self, name: str, request: str) -> str:
        """The name of the one band that this name or role means."""
        return self._only(self._finder.find(name), name, request)

    def _only(self, found: Sequence[Feature], name: str, request: str) -> str:
        if len(found) == 1:
            return found[0].name
        is_role = folded(name) in (*WAVELENGTHS, DEM)
        remedy = f"Set `band_roles`, as in {folded(name)}=" if is_role else "Use a name such as "
        if found:
            raise LandlearnError(
                f"`derive`: {request} needs one band '{name}', but there are several: "
                f"{listing(band.name for band in found)}. {remedy}{found[0].name}. For an index "
                "of each date, use nd(first,second), or list it in `bands` beside `scenes`."
            )
        remedy = f"{remedy}N, where N is the number or name of" if is_role else "Use"
        raise LandlearnError(
            f"`derive`: {request} needs a band '{name}', and none is known as that. "
            f"{remedy} one of: {self._finder.choices}."
        )

    def _derived(self, name: str, request: str) -> Definition:
        if folded(name) in self.found:
            return self.found[folded(name)]
        pairs = [pair for pair in difference_pairs(name) if all(map(self._finder.find, pair))]
        if len(pairs) > 1:
            raise LandlearnError(
                f"`derive`: '{name}' can be read as {' or '.join(map(listing, pairs))}. Name one "
                "of the bands by a role, through `band_roles`."
            )
        if pairs:
            inputs = tuple(self.band(part, request) for part in pairs[0])
            own = Definition("_".join((DIFFERENCE, *pairs[0])), DIFFERENCE, inputs)
        elif found := _SUFFIXED.fullmatch(name):
            own = self._of_band(found[1], found[2].lower(), found[3], request)
        elif (index := find_index(name)) and index.name in INDICES:
            roles = [(self._finder.with_role(role), role) for role in index.bands]
            inputs = tuple(self._only(*role, request) for role in roles)
            own = Definition(folded(name), index.name, inputs)
        else:
            raise self._unknown(request)
        if len(set(own.inputs)) < len(own.inputs) or self._finder.is_name(own.name):
            raise LandlearnError(
                f"`derive`: {request} would repeat a band, of {listing(own.inputs)}. Check its "
                "name and `band_roles`."
            )
        return self.found.setdefault(folded(own.name), replace(own, is_intermediate=True))

    def _of_band(self, base: str, operation: str, digits: str, request: str) -> Definition:
        is_derived = find_index(base) or difference_pairs(base) or _SUFFIXED.fullmatch(base)
        if is_derived and not self._finder.find(base):
            base = source = self._derived(base, request).name
        else:
            source = self.band(base, request)
        size = int(digits or (3 if operation == "tpi" else 0))
        grey = (0, 1, LEVELS) if operation in TEXTURES else (0, 0, 0)
        return Definition(f"{base}_{operation}{digits}", operation, (source,), size, *grey)

    def _unknown(self, name: str) -> LandlearnError:
        return LandlearnError(
            f"`derive` cannot make '{name}'. Use an index ({listing(INDICES)}); nd(first,second); "
            f"a band with a measure and a window size, as in nir_mean5 ({listing(_WINDOWED)}); or "
            f"heights with {listing(TERRAIN)}, as in dem_slope. The bands are: "
            f"{self._finder.choices}."
        )


def _measured(definitions: Sequence[Definition], finder: BandFinder) -> list[Definition]:
    """The definitions with their scales to reflectance, and then their ranges of grey levels."""
    bands = {band.name: band for band in finder.bands}
    done = {own.name: own for own in definitions}
    indices = [own for own in definitions if own.operation in (*INDICES, DIFFERENCE)]
    strict = [
        o for o in indices if o.operation in INDICES and INDICES[o.operation].needs_reflectance
    ]
    if finder.scale is not None:
        for own in indices:
            if own.operation in INDICES or any(finder.is_spectral(bands[n]) for n in own.inputs):
                done[own.name] = replace(own, scale=finder.scale, offset=finder.offset or 0)
    elif finder.offset is not None:
        raise LandlearnError("`band_roles` has an offset but no scale. Add one: scale=0.0001.")
    elif strict:
        used = [bands[name] for name in dict.fromkeys(n for own in strict for n in own.inputs)]
        scale = reflectance_scale(strict[0].name, used, sampled(used))
        done |= {own.name: replace(own, scale=scale) for own in strict}
    # A texture of a texture needs the range of the first before its own can be measured.
    waiting = [own for own in definitions if own.operation in TEXTURES]
    while waiting:
        features, open_names = bands | build([*done.values()], bands), {o.name for o in waiting}
        ready = [
            own
            for own in waiting
            if not open_names & {each.name for each in needed(definitions, own.inputs)[0]}
        ]
        names = [*dict.fromkeys(own.inputs[0] for own in ready)]
        ranges: dict[str, tuple[float, float]] = {}
        for some in batched(names, _SAMPLED_AT_ONCE):
            found = map(usual_range, sampled([features[name] for name in some]))
            ranges |= dict(zip(some, found, strict=True))
        for own in ready:
            low, high = ranges[own.inputs[0]]
            done[own.name] = replace(own, low=low, high=high)
        waiting = [own for own in waiting if own not in ready]
    return [*done.values()]
