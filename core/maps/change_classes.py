"""The classes of two dates as one legend, forbidden transitions, and the legend of change."""

from __future__ import annotations

import colorsys
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from ..rasters.legend import (
    ClassStyle,
    ClassStyles,
    Key,
    LandClass,
    Legend,
    label_key,
    require_few_classes,
)
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.limits import MAX_FROM_TO_CLASSES
from ..runtime.text import split_names

type Forbidden = str | Iterable[str | Sequence[object]] | None
"""`water > forest; urban > *`, or a list of such rules or of (from, to) pairs."""

CHANGED_LEGEND = Legend((LandClass(0, "no change", "#e6e6e6"), LandClass(1, "change", "#e6004c")))
OTHER_CHANGE = "other change"

_ARROW = re.compile(r"[-=]*>|→|\sto\s")
_PLACEHOLDER = re.compile(r"(?:class|band|value)[ _]?0*(\d+)")
_STABLE = "stable "
_VIVID = (
    *("#e6004c", "#0055ff", "#ff8800", "#00a838", "#9900e6"),
    *("#00b8d9", "#e6c700", "#ff1ad1", "#8c2d04", "#002699"),
)
_GOLDEN_RATIO = 0.618034
_PAPER, _TINT = 232, 0.28


class MatchedClasses(NamedTuple):
    """The classes of both dates, and the index among them of each class of either date.

    `unnamed` is a date whose classes were matched by code to named ones, if there is one.
    """

    legend: Legend
    before: Array
    after: Array
    unnamed: str


def match_classes(before: Legend, after: Legend, names: Sequence[str], job: Job) -> MatchedClasses:
    """Match by name if both legends have names, else by code. The earlier date keeps its codes."""
    spellings = [{label_key(name) for name in own.names} for own in (before, after)]
    shared = spellings[0] & spellings[1]
    if not any(isinstance(key, str) for key in shared):
        before, after = map(_without_placeholders, (before, after))
    dates = before, after
    has_names = [any(map(_is_named, own.classes)) for own in dates]
    keys = [[_key(entry, all(has_names), shared) for entry in own.classes] for own in dates]
    unnamed = _name_by_code(dates, keys, names, job) if all(has_names) else ""
    if not set(keys[0]) & set(keys[1]):
        raise LandlearnError(
            f"'{names[0]}' and '{names[1]}' have no class in common, compared by "
            f"{'name' if all(has_names) else 'code'}. The first has {_offered(before)}; the second "
            f"has {_offered(after)}. Give the same classes the same names with `merge_classes()`."
        )
    if has_names[0] != has_names[1]:
        unnamed = names[has_names.index(False)]
        job.warn(
            f"'{unnamed}' has no class names, so classes are matched by "
            "code. Check that both dates number them alike."
        )
    codes: dict[Key, int] = {}
    styles: dict[Key, ClassStyle] = {}
    nameless = {entry.code for entry in before.classes if not _is_named(entry)}
    free = (code for code in count(1) if code not in styles and code not in after.codes)
    for own, own_keys in zip(dates, keys, strict=True):
        for entry, key in zip(own.classes, own_keys, strict=True):
            if key not in codes:
                codes[key] = next(free) if entry.code in styles else entry.code
                styles[codes[key]] = ClassStyle(entry.name, entry.colour)
            elif _is_named(entry) and codes[key] in nameless:
                styles[codes[key]] = ClassStyle(entry.name, entry.colour)
    require_few_classes(len(codes), f"'{names[0]}' and '{names[1]}' together")
    legend = Legend.from_codes(codes.values(), styles)
    recoded = [
        f"{entry.name} ({entry.code} as {codes[key]})"
        for own, own_keys in zip(dates, keys, strict=True)
        for entry, key in zip(own.classes, own_keys, strict=True)
        if entry.code != codes[key]
    ]
    if recoded:
        job.info(f"Classes are matched by name, and these take another code: {listing(recoded)}.")
    for name, own, own_keys, others in zip(names, dates, keys, keys[::-1], strict=True):
        if alone := [repr(n) for n, k in zip(own.names, own_keys, strict=True) if k not in others]:
            job.warn(
                f"Only '{name}' has {listing(alone)}, so all of that area counts as change. If the "
                "other date calls it otherwise, rename it with `merge_classes()`; if it is no "
                "class, set it as nodata."
            )
    first, second = (np.searchsorted(legend.codes, [codes[key] for key in own]) for own in keys)
    return MatchedClasses(legend, first, second, unnamed)


def _is_named(entry: LandClass) -> bool:
    return label_key(entry.name) not in (None, entry.code)


def _without_placeholders(legend: Legend) -> Legend:
    """Without what tools write for want of a name, such as 'Class 3' or 'Band 3' for the code 3."""

    def plain(entry: LandClass) -> LandClass:
        found = _PLACEHOLDER.fullmatch(str(label_key(entry.name)))
        return entry._replace(name=found[1]) if found and int(found[1]) == entry.code else entry

    return replace(legend, classes=tuple(map(plain, legend.classes)))


def _key(entry: LandClass, by_name: bool, shared: set[Key | None]) -> Key:
    """A name that is not `shared` loses its own code in front, and its underscores and hyphens."""
    key = label_key(entry.name)
    if key is None or not (by_name and _is_named(entry)):
        return entry.code
    if isinstance(key, int) or key in shared:
        return key
    bare = re.sub(rf"^{entry.code} ?[-:=.] ?(?=[^\W\d])", "", key)
    return re.sub(r"(?<=\w)[ _-]+(?=\w)", " ", bare)


def _name_by_code(
    dates: Sequence[Legend], keys: Sequence[list[Key]], names: Sequence[str], job: Job
) -> str:
    """Give a class with no name the key that its code has on the other date, in place.

    That needs names in common, all under the same codes, as evidence of one numbering. Gives the
    name of a date that has such classes.
    """
    coded = [dict(zip(own.codes, k, strict=True)) for own, k in zip(dates, keys, strict=True)]
    shared = {key for key in keys[0] if isinstance(key, str) and key in keys[1]}
    first, second = ({c: key for c, key in own.items() if key in shared} for own in coded)
    if not shared or first != second:
        return ""
    unnamed = ""
    for name, own, own_keys, other in zip(names, dates, keys, coded[::-1], strict=True):
        taken = []
        for at, entry in enumerate(own.classes):
            if not _is_named(entry) and isinstance(other.get(entry.code), str):
                own_keys[at] = other[entry.code]
                taken.append(f"{entry.code} as '{own_keys[at]}'")
        if taken:
            unnamed = name
            job.warn(
                f"'{name}' has classes with no name, which are matched by code: {listing(taken)}. "
                "Check that both dates number them alike."
            )
    return unnamed


def _offered(legend: Legend) -> str:
    return listing((f"{c.name} ({c.code})" if _is_named(c) else c.code for c in legend.classes), 40)


def forbidden_pairs(rules: Forbidden, legend: Legend) -> Array:
    """Booleans (from, to). Each side of a rule lists names or codes, or is `*` for all."""
    forbidden = np.zeros((len(legend),) * 2, bool)
    for rule in _rules(rules, legend) if isinstance(rules, str) else rules or ():
        if isinstance(rule, str) and not rule.strip():
            continue
        if isinstance(rule, str):
            readings = _readings(rule)
        else:
            readings = [(str(rule[0]), str(rule[1]))] if len(rule) == 2 else []
        sides = [[split_names(side, legend.names) for side in own] for own in readings]
        if not (sides := [own for own in sides if all(own)]):
            raise LandlearnError(
                f"`forbidden` cannot be read at '{str(rule).strip()}'. Write from > to, with "
                f"semicolons between rules, such as: {legend.names[0]} > {legend.names[-1]}"
            )
        start, end = min(sides, key=lambda own: len(_unknown(own, legend)))
        if unknown := _unknown([start, end], legend):
            raise LandlearnError(
                f"`forbidden` names {listing(map(repr, unknown))}, which neither date has. Write "
                f"from > to, with semicolons between rules, and use: {_offered(legend)}."
            )
        rows, columns = (
            range(len(legend)) if "*" in own else [legend.find(name) for name in own]
            for own in (start, end)
        )
        if len(rows) == 1 and rows == columns:
            raise LandlearnError(
                f"`forbidden` has '{str(rule).strip()}', but a class may always stay as it is. "
                "List only changes from one class to another."
            )
        forbidden[np.ix_(rows, columns)] = True
    np.fill_diagonal(forbidden, False)
    return forbidden


def _rules(text: str, legend: Legend) -> Iterator[str]:
    """Commas also separate rules, where each part is a whole one."""

    def is_whole(part: str) -> bool:
        return any(not _unknown([sides], legend) for sides in _readings(part))

    for rule in re.split(r"[;\n]", text):
        parts = rule.split(",")
        yield from parts if all(map(is_whole, parts)) else [rule]


def _readings(text: str) -> list[tuple[str, str]]:
    """Each way to split at an arrow. A name may hold one, as "slope > 30" or "sparse to open"."""
    return [(text[: at.start()].strip(), text[at.end() :].strip()) for at in _ARROW.finditer(text)]


def in_change_names(labels: Legend, styles: ClassStyles) -> Legend:
    """Labels such as 'forest > crop', renamed as the class that they are in a change map.

    Few keyboards have the legend's arrow, and a labeller cannot know which changes were pooled.
    """
    names = {label_key(style.name): style.name for style in styles.values()}
    stable = {
        label_key(name.removeprefix(_STABLE)): name
        for name in names.values()
        if name.startswith(_STABLE)
    }

    def renamed(entry: LandClass) -> LandClass:
        for sides in [] if label_key(entry.name) in names else _readings(entry.name):
            start, end = map(label_key, sides)
            if start in stable and end in stable:
                own = names.get(label_key(" → ".join(sides)), names.get(OTHER_CHANGE, entry.name))
                return entry._replace(name=stable[start] if start == end else own)
        return entry

    return replace(labels, classes=tuple(map(renamed, labels.classes)))


def _unknown(sides: Sequence[Sequence[str]], legend: Legend) -> list[str]:
    return [name for side in sides for name in side if name != "*" and legend.find(name) < 0]


def change_legend(classes: Legend, hectares: Array, most: int | None) -> tuple[Legend, Array]:
    """The from-to classes, and the code of each pair (from, to); 0 for one that has none.

    Stable classes come first. Where they fit, transitions that the map lacks are listed too: they
    are labels that a reference point may need, and they keep the codes the same from run to run.
    Beyond the `most` largest, transitions share one class.
    """
    size, names = len(classes), classes.field_names
    stable = np.eye(size, dtype=bool)
    listed = (hectares > 0) | (size * size <= MAX_FROM_TO_CLASSES)
    order = np.argsort(-np.where(stable, -1, hectares).round(6), axis=None, kind="stable")
    ranks = order.argsort().reshape(size, size)
    if most is not None:
        listed &= stable | (hectares > 0) & (ranks < most)
    pairs = np.vstack([np.argwhere(listed & stable), np.argwhere(listed & ~stable)]).tolist()
    codes, entries = np.zeros((size, size), np.uint8), []
    for code, (start, end) in enumerate(pairs, 1):
        codes[start, end] = code
        if start == end:
            name, colour = _STABLE + names[start], _muted(classes.classes[start].colour)
        else:
            name, colour = f"{names[start]} → {names[end]}", _vivid(int(ranks[start, end]))
        entries.append(LandClass(code, name, colour))
    if most is not None:
        entries.append(LandClass(len(entries) + 1, OTHER_CHANGE, _vivid(most)))
        codes[~listed & ~stable] = len(entries)
    return Legend(tuple(entries), is_text=True), codes


def _muted(colour: str) -> str:
    tinted = (round(_PAPER + _TINT * (level - _PAPER)) for level in bytes.fromhex(colour[1:]))
    return f"#{bytes(tinted).hex()}"


def _vivid(rank: int) -> str:
    """The largest changes get the colours that differ most."""
    if rank < len(_VIVID):
        return _VIVID[rank]
    rgb = colorsys.hsv_to_rgb(rank * _GOLDEN_RATIO % 1, 0.9, (0.95, 0.75, 0.6)[rank % 3])
    return f"#{bytes(round(255 * level) for level in rgb).hex()}"
