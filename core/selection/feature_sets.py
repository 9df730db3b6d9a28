"""Named groups of features, typed like `spring=2024_04*; indices=NDVI*,NDWI*`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from ..errors import LandlearnError, listing
from ..text import Names, folded, matches, split_names, tidy

FeatureSets = str | Mapping[str, Names] | None


class FeatureSet(NamedTuple):
    """Sorted indices of features. `parts` names the sets that were asked for and make it up."""

    name: str
    columns: tuple[int, ...]
    parts: tuple[str, ...] = ()


def resolve_sets(given: FeatureSets, features: Sequence[str], pairs: bool) -> list[FeatureSet]:
    """The sets asked for, each pair of them if wanted, and all the features unless a set is."""
    entries = _entries(given) if isinstance(given, str) else list((given or {}).items())
    sets = [FeatureSet(name, _columns(name, text, features), (name,)) for name, text in entries]
    if len({folded(each.name) for each in sets}) < len(sets):
        raise LandlearnError("FEATURE_SETS uses a name twice. Give each set its own.")
    if pairs and len(sets) < 2:
        raise LandlearnError("PAIRS needs at least two FEATURE_SETS, like may=*_05; june=*_06.")
    for first, second in combinations(sets[:], 2) if pairs else ():
        columns = tuple(sorted({*first.columns, *second.columns}))
        sets.append(FeatureSet(f"{first.name} + {second.name}", columns, (first.name, second.name)))
    if all(len(each.columns) < len(features) for each in sets):
        is_taken = any(folded(each.name) == "all" for each in sets)
        sets.append(FeatureSet("all features" if is_taken else "all", tuple(range(len(features)))))
    return sets


def _entries(text: str) -> list[tuple[str, Names]]:
    """A set without a name is called by its patterns."""
    parts = (entry.partition("=") for entry in text.replace("\n", ";").split(";") if entry.strip())
    return [(tidy(name), patterns if equals else name) for name, equals, patterns in parts]


def _columns(name: str, patterns: Names, features: Sequence[str]) -> tuple[int, ...]:
    columns: set[int] = set()
    for pattern in split_names(patterns, features) or [""]:
        fitting = {index for index, feature in enumerate(features) if matches(feature, pattern)}
        if not fitting:
            raise LandlearnError(
                f"In FEATURE_SETS, '{pattern}' of the set '{name}' fits no feature. Use names, or "
                f"patterns with *, of: {listing(features)}."
            )
        columns |= fitting
    return tuple(sorted(columns))
