"""Rules that merge, rename and drop classes, and the legend that they leave."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from ..rasters.legend import ClassStyle, Key, LandClass, Legend, label_key
from ..runtime.errors import LandlearnError, listing
from ..runtime.limits import MAX_CLASSES
from ..runtime.text import tidy

type _Groups = Mapping[str | int | None, Iterable[str | int] | str | int]
type Rules = str | _Groups
"""Text such as 'forest = oak, pine; nodata = 9', or the classes of each new one; None drops."""

DROP_WORDS = ("nodata", "no data", "drop")

# A name, in quotes or not, and the separator after it.
_TERM = re.compile(r'[ \t]*(?:"((?:[^"]|"")*)"[ \t\r]*|([^,;=\n]*))([,;=\n]|\Z)')
_CODE = re.compile(r"#(-?\d{1,10})")
_FORM = (
    "Write rules as: forest = oak, pine; open = 3, 4; nodata = cloud. Put a name with a comma, a "
    "semicolon or an equals sign in double quotes."
)


class Merge(NamedTuple):
    """The new legend, and the new code of each old one: None if it is dropped."""

    legend: Legend
    codes: Mapping[int, int | None]


class _Term(NamedTuple):
    """A name as it was typed, and the separator after it. One in quotes is only ever a name."""

    text: str
    is_quoted: bool = False
    separator: str = ""


def merged_legend(legend: Legend, rules: Rules | None, name: str) -> Merge:
    """Apply all the rules at once to the classes of the raster `name`.

    A class that no rule lists stays, and takes in those that a rule gives its name or code.
    """
    groups: dict[Key | None, list[LandClass]] = {}
    titles: dict[Key | None, str] = {}
    used: dict[LandClass, str] = {}
    for target, members in _resolved(rules or "", legend, name):
        key = _target_key(target, legend)
        for entry in members:
            if entry in used:
                raise LandlearnError(
                    f"'{entry.name}' is in two of the `rules`: those for '{used[entry]}' and "
                    f"'{target.text}'. Keep it in one. {_described(legend, name)}"
                )
        used |= dict.fromkeys(members, target.text)
        groups.setdefault(key, []).extend(members)
        titles.setdefault(key, tidy(target.text))
    codes: dict[int, int | None] = {entry.code: None for entry in groups.pop(None, [])}
    kept: dict[int, LandClass] = {}
    for entry in legend.classes:
        if entry in used:
            continue
        if keys := [key for key in (entry.code, label_key(entry.name)) if key in groups]:
            groups[keys[0]].append(entry)
        else:
            kept[entry.code], codes[entry.code] = entry, entry.code
    # Codes that the rules ask for are given out first.
    for key in sorted(groups, key=lambda key: not isinstance(key, int)):
        own = _merged_class(key, titles[key], groups[key], kept, legend)
        kept[own.code] = own
        codes |= {entry.code: own.code for entry in groups[key]}
    if not kept:
        raise LandlearnError(f"The `rules` drop every class of '{name}'. Keep one at least.")
    return Merge(Legend(tuple(sorted(kept.values())), legend.is_text), codes)


def with_classes(legend: Legend, labels: Mapping[Key, str], taken: Iterable[int]) -> Legend:
    """The legend with more classes. Names get codes above those that are `taken`."""
    codes = {key for key in labels if isinstance(key, int)}
    if len(legend) + len(labels) > MAX_CLASSES or any(abs(code) >= 2**31 for code in codes):
        raise LandlearnError(
            f"The labels in `class_field` would give the map over {MAX_CLASSES} classes, or codes "
            "too large for it. Choose a field of class names or codes."
        )
    free = _free_codes({*taken, *legend.codes, *codes})
    added: dict[Key, ClassStyle] = {
        key if isinstance(key, int) else next(free): ClassStyle(title, "")
        for key, title in labels.items()
    }
    styles = {**legend.class_styles, **added}
    return replace(
        Legend.from_codes([*legend.codes, *map(int, added)], styles), is_text=legend.is_text
    )


def find_classes(legend: Legend, label: str, where: str) -> list[LandClass]:
    """The classes with this name or code, in any letter case. `#3` is only a code."""
    named = _named(legend, label)
    code = int(marked[1]) if (marked := _CODE.fullmatch(label.strip())) else label_key(label)
    coded = [entry for entry in legend.classes if entry.code == code]
    if named and coded and coded[0] not in named:
        raise LandlearnError(
            f"In {where}, {label.strip()} may be the code of '{coded[0].name}' or the name of the "
            f"class with the code {named[0].code}. Write #{coded[0].code} for the first, or "
            f"#{named[0].code} for the second."
        )
    return coded or named


def _described(legend: Legend, name: str) -> str:
    """A sentence that lists every class."""
    classes = (
        title if title == str(code) else f"'{title}' ({code})" for code, title, _ in legend.classes
    )
    return f"The classes of '{name}' are: {listing(classes, MAX_CLASSES)}."


def _named(legend: Legend, label: str) -> list[LandClass]:
    key = label_key(label)
    return [
        entry
        for entry in legend.classes
        if entry.name == tidy(label) or (key is not None and label_key(entry.name) == key)
    ]


def _free_codes(taken: set[int]) -> Iterator[int]:
    start = max(taken) + 1 if max(taken) < 2**30 else 1
    return (code for code in count(start) if code not in taken)


def _merged_class(
    key: Key | None,
    title: str,
    members: list[LandClass],
    taken: Mapping[int, LandClass],
    old: Legend,
) -> LandClass:
    """It takes after the member that has its name or code already, or else after the lowest."""
    lead = min(members, key=lambda own: (key not in (own.code, label_key(own.name)), own.code))
    if isinstance(key, int):
        is_same = len(members) == 1 or lead.code == key
        has_name = is_same and lead.name != str(lead.code)
        return LandClass(key, lead.name if has_name else str(key), lead.colour)
    unused = next(_free_codes({*taken, *old.codes}))
    choices = lead.code, *sorted(own.code for own in members), unused
    return LandClass(next(code for code in choices if code not in taken), title, lead.colour)


def _target_key(target: _Term, legend: Legend) -> Key | None:
    """None for a rule that drops."""
    key = label_key(target.text)
    if key in DROP_WORDS and not target.is_quoted:
        return None
    if marked := _CODE.fullmatch(target.text):
        key = int(marked[1])
    elif isinstance(key, int) and any(own.code != key for own in _named(legend, target.text)):
        raise LandlearnError(
            f"In `rules`, {key} is the name of a class with another code. Write #{key} to give "
            "that code, or choose a name that is not a number."
        )
    if isinstance(key, int) and abs(key) >= 2**31:
        raise LandlearnError(f"In `rules`, the code {key} is too large for a map. Use a smaller.")
    return key


def _resolved(rules: Rules, legend: Legend, name: str) -> Iterator[tuple[_Term, list[LandClass]]]:
    """The left side of each rule, and the classes on its right."""
    for left, right in _parsed(rules) if isinstance(rules, str) else _listed(rules):
        target = left[0] if len(left) == 1 else _Term(_joined(left))
        if len(left) > 1 and any(find_classes(legend, term.text, "`rules`") for term in left):
            raise LandlearnError(
                f"In `rules`, '{target.text}' is before the equals sign, where one new name "
                f"belongs. {_FORM}"
            )
        if not right:
            raise LandlearnError(f"In `rules`, no class is listed for '{target.text}'. {_FORM}")
        yield target, [*dict.fromkeys(_members(right, legend, name))]


def _listed(rules: _Groups) -> Iterator[tuple[list[_Term], list[_Term]]]:
    for target, members in rules.items():
        labels = [members] if isinstance(members, str | int) else members
        yield [_Term("" if target is None else str(target))], [_Term(str(own)) for own in labels]


def _parsed(text: str) -> Iterator[tuple[list[_Term], list[_Term]]]:
    terms: list[_Term] = []
    for quoted, plain, separator in (found.groups() for found in _TERM.finditer(text)):
        is_quoted = quoted is not None
        terms.append(_Term(quoted.replace('""', '"') if is_quoted else plain, is_quoted, separator))
        if separator in (",", "="):
            continue
        if rule := _joined(terms):
            equals = [place for place, term in enumerate(terms, 1) if term.separator == "="]
            if not equals:
                raise LandlearnError(f"In `rules`, '{rule}' has no equals sign. {_FORM}")
            left = [term._replace(text=term.text.rstrip()) for term in terms[: equals[0]]]
            yield left, [term for term in terms[equals[0] :] if term.text.strip()]
        terms = []


def _joined(terms: list[_Term]) -> str:
    gaps = {",": ", ", "=": "="}
    inner = "".join(term.text + gaps[term.separator] for term in terms[:-1])
    return tidy(inner + terms[-1].text)


def _members(terms: list[_Term], legend: Legend, name: str) -> Iterator[LandClass]:
    """A name without quotes may hold commas and equals signs, if it can be read in no other way."""
    by_pieces: dict[tuple[Key | None, ...], list[LandClass]] = {}
    for entry in legend.classes:
        pieces = tuple(label_key(own) for own in re.split("[,=]", entry.name) if own.strip())
        if len(pieces) > 1:
            by_pieces.setdefault(pieces, []).append(entry)
    keys = [None if term.is_quoted else label_key(term.text) for term in terms]
    # Up to two ways to read the terms before each place.
    readings: list[list[list[LandClass]]] = [[[]], *([] for _ in terms)]
    for at, term in enumerate(terms):
        if not readings[at]:
            continue
        own = _named(legend, term.text) if term.is_quoted else []
        own = own or find_classes(legend, term.text, "`rules`")
        spans = [(at + 1, own)] + [
            (at + len(pieces), entries)
            for pieces, entries in by_pieces.items()
            if tuple(keys[at : at + len(pieces)]) == pieces
        ]
        for end, entries in spans:
            if entries and terms[end - 1].separator != "=":
                readings[end] = [*readings[end], *(read + entries for read in readings[at])][:2]
    if not readings[-1]:
        start = max(at for at, read in enumerate(readings) if read)
        ends = (at + 1 for at in range(start, len(terms)) if terms[at].separator != "=")
        unknown = _joined(terms[start : next(ends, len(terms))])
        raise LandlearnError(
            f"In `rules`, '{unknown}' is not a class. {_described(legend, name)} {_FORM}"
        )
    if len(readings[-1]) > 1:
        raise LandlearnError(
            f"In `rules`, '{_joined(terms)}' can be divided into classes in several ways. Put each "
            f"name in double quotes, or give codes. {_described(legend, name)}"
        )
    yield from readings[-1][0]
