"""Finding a model's band files among those of another date or scene."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os.path import commonprefix

from ..rasters.features import Feature
from ..rasters.filenames import Parts, band_numbers, parts_of, sensor, shared_ends
from ..runtime.text import folded


def pair_files(
    absent: Sequence[str],
    found: Sequence[str],
    sampled: Sequence[str],
    files: Mapping[Feature, str],
) -> dict[str, Feature]:
    """A band for each `absent` feature, or for none if that can be done in no way or in several.

    The features' names share a start and an end. The bands' names, in `files`, must be the same
    with one other start and end. `found` are the features that have a band of their own name.
    """
    split = {name: parts_of(folded(name)) for name in (*absent, *found, *sampled)}
    family = [split[name] for name in absent]
    if len(family) == 1:
        others = [parts for parts in split.values() if parts != family[0]]
        family += sorted(others, key=lambda parts: -len(commonprefix([parts, family[0]])))[:1]
    if len(family) < 2 or not all(family):
        return {}
    start, end = shared_ends(family)
    ends = family[0][:start], family[0][len(family[0]) - end :]
    if len(absent) == 1 and not any(ends):
        return {}
    # With some of the old files still there, the new ones would mix two scenes.
    if any(ends) and any(_between(split[name], *ends) for name in found):
        return {}
    keys = {name: _between(split[name], *ends) for name in absent}
    by_name: dict[Parts, set[Feature]] = {}
    for band, file in files.items():
        by_name.setdefault(parts_of(folded(file)), set()).add(band)
    ways: set[tuple[Feature, ...]] = set()
    for head, tail in _around(keys[absent[0]], [*by_name]):
        names = [(*head, *key, *tail) for key in keys.values()]
        if not all(name in by_name for name in names):
            continue
        if any(len(by_name[name]) > 1 for name in names):
            return {}
        # A bare number means the same only among as many bands.
        is_numbered = any(key[-1].isdecimal() for key in keys.values())
        counts = (
            sum(bool(_between(split[name], *ends)) for name in sampled),
            sum(bool(_between(name, head, tail)) for name in by_name),
        )
        is_same = all(map(_is_same_band, absent, map("_".join, names)))
        if is_same and not (is_numbered and counts[0] != counts[1]):
            ways.add(tuple(next(iter(by_name[name])) for name in names))
    return dict(zip(absent, ways.pop(), strict=True)) if len(ways) == 1 else {}


def _between(name: Parts, head: Parts, tail: Parts) -> Parts:
    """The middle of a name with this start and end; empty for any other name."""
    stop = len(name) - len(tail)
    return name[len(head) : stop] if name[: len(head)] == head and name[stop:] == tail else ()


def _around(key: Parts, names: Sequence[Parts]) -> set[tuple[Parts, Parts]]:
    """What stands before and after the key, wherever a name holds it."""
    return {
        (name[:at], name[at + len(key) :])
        for name in names
        for at in range(len(name))
        if name[at : at + len(key)] == key
    }


def _is_same_band(old: str, new: str) -> bool:
    return sensor(old) == sensor(new) and band_numbers(old) == band_numbers(new)
