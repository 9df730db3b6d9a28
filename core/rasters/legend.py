"""Class labels as users write them, and the codes, names and colours that they become."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.limits import MAX_CLASSES
from ..runtime.text import Names, folded, from_text_cell, natural_key, split_names, tidy
from .colours import distinct_colours
from .covers import conventional_colour

METADATA_KEY = "LANDLEARN_LEGEND"
_LARGEST_CODE = 2**31 - 1
_NO_LABEL = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan")
_WHOLE = re.compile(r"([+-]?\d{1,18})(?:[.,]0*)?")
_COLOUR = re.compile(r"#[0-9a-f]{6}")

Key = int | str
"""What two spellings of one label have in common: a whole number, or folded text."""


class ClassStyle(NamedTuple):
    """The name and the colour that a style gives a class; either may be empty."""

    name: str
    colour: str


ClassStyles = Mapping[Key, ClassStyle]


class LandClass(NamedTuple):
    """One row of a legend."""

    code: int
    name: str
    colour: str


@dataclass(frozen=True)
class Legend:
    """Classes in the order of their codes. `is_text` says that the labels were the names."""

    classes: tuple[LandClass, ...]
    is_text: bool = False

    def __post_init__(self) -> None:
        sound = all(
            type(code) is int
            and abs(code) <= _LARGEST_CODE
            and isinstance(name, str)
            and _COLOUR.fullmatch(colour)
            for code, name, colour in self.classes
        )
        if not sound or self.codes != sorted(set(self.codes)) or len(self) > MAX_CLASSES:
            raise ValueError("expected a legend of rising whole codes, names and #rrggbb colours")

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def from_codes(cls, codes: Iterable[int], class_styles: ClassStyles | None = None) -> Legend:
        """A legend for whole numbers, named after themselves unless a style says otherwise."""
        return _legend({int(code): str(int(code)) for code in codes}, class_styles or {})

    @classmethod
    def from_json(cls, text: str) -> Legend:
        """The inverse of `to_json`."""
        stored = json.loads(text)
        return cls(tuple(LandClass(*row) for row in stored["classes"]), bool(stored["is_text"]))

    def to_json(self) -> str:
        """The legend as it is kept in a raster's metadata."""
        return json.dumps({"classes": self.classes, "is_text": self.is_text})

    @property
    def codes(self) -> list[int]:
        return [entry.code for entry in self.classes]

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.classes]

    @property
    def field_names(self) -> list[str]:
        """Each class's name for use in a field's; its code where two have one name."""
        uses = Counter(map(folded, self.names))
        return [str(code) if uses[folded(name)] > 1 else name for code, name, _ in self.classes]

    @property
    def labels(self) -> Array:
        """Each class as its samples were labelled: by name or by code."""
        return np.array(self.names, object) if self.is_text else np.array(self.codes, np.int64)

    @property
    def class_styles(self) -> ClassStyles:
        """Names and colours by code."""
        return {code: ClassStyle(name, colour) for code, name, colour in self.classes}

    def subset(self, indices: Iterable[int]) -> Legend:
        """The legend of some classes, which keep their codes and colours."""
        return Legend(tuple(self.classes[index] for index in indices), self.is_text)

    def find(self, label: object) -> int:
        """The index of the class with this name or code; -1 if there is none."""
        if self.is_text and label in self.names:  # a saved legend may hold two forms of one name
            return self.names.index(label)
        key = label_key(label)
        names = [label_key(name) for name in self.names]
        for keys in (names, self.codes) if self.is_text else (self.codes, names):
            if key is not None and key in keys:
                return list(keys).index(key)
        return -1


def label_key(label: object) -> Key | None:
    """The identity of a label; None for an empty one."""
    text = "" if label is None else _normalised(_spelling(label))
    if text in _NO_LABEL:
        return None
    whole = _WHOLE.fullmatch(text)
    return int(whole[1]) if whole else folded(text)


def encode_labels(
    labels: Array,
    where: str,
    job: Job,
    ignore: Names = None,
    class_styles: ClassStyles | None = None,
) -> tuple[Array, Legend]:
    """Each row's index into the legend, -1 for empty and ignored labels, and that legend.

    `where` names the field and the layer for messages.
    """
    class_styles = class_styles or {}
    rows = [None if label != label else label for label in labels.tolist()]
    uses = Counter(rows)
    keys = {label: label_key(label) for label in uses}
    spellings: dict[Key, Counter[str]] = {}
    for label, key in keys.items():
        if key is not None:
            spellings.setdefault(key, Counter())[str(label)] += uses[label]
    if empty := sum(uses[label] for label, key in keys.items() if key is None):
        job.warn(f"Skipped {empty:,} without a label in {where}.")
    for key in ignored_keys(ignore, spellings, class_styles, job):
        del spellings[key]
    require_few_classes(len(spellings), where)
    names = {}
    for key, seen in spellings.items():
        commonest = _spelling(
            min(seen, key=lambda text: (-seen[text], text != _normalised(text), text))
        )
        names[key] = str(key) if isinstance(key, int) else commonest
        if len(seen) > 1:
            job.info(f"Merged the labels {listing(map(repr, sorted(seen)))} as '{names[key]}'.")
    if any(isinstance(key, int) and abs(key) > _LARGEST_CODE for key in names):
        raise LandlearnError(
            f"There are codes past {_LARGEST_CODE:,} in {where}, which a map cannot hold. "
            "Choose a field of smaller codes or of names."
        )
    position = {key: index for index, key in enumerate(_in_order(names))}
    index = {label: -1 if key is None else position.get(key, -1) for label, key in keys.items()}
    return np.array([index[label] for label in rows], np.int64), _legend(names, class_styles)


def ignored_keys(
    ignore: Names, present: Iterable[Key], class_styles: ClassStyles, job: Job
) -> set[Key]:
    """Those of the `present` classes that `ignore` lists by label or by name."""
    names = {key: class_styles[key].name if key in class_styles else "" for key in present}
    found: set[Key] = set()
    for entry in split_names(ignore, [*map(str, names), *names.values()]):
        wanted = label_key(entry)
        hits = {wanted} & names.keys() or {k for k in names if label_key(names[k]) == wanted}
        if not hits or wanted is None:
            job.warn(f"`ignore_classes` lists '{entry}', but no such class is present.")
        else:
            found |= {key for key in hits if key is not None}
    if found:
        job.info(f"Left out by `ignore_classes`: {listing(sorted(map(str, found)))}.")
    return found


def require_few_classes(count: int, where: str) -> None:
    """Refuse more classes than the limit."""
    if count > MAX_CLASSES:
        raise LandlearnError(
            f"There are {count:,} different labels in {where}; the limit is {MAX_CLASSES} "
            "classes. They look like unique ids or measurements: choose the class field instead."
        )


def _spelling(label: object) -> str:
    return tidy(from_text_cell(str(label)))


def _normalised(text: str) -> str:
    """Full-width letters and ligatures in their plain forms, without soft hyphens and the like."""
    if text.isascii():
        return text
    plain = unicodedata.normalize("NFKC", text)
    return tidy("".join(letter for letter in plain if unicodedata.category(letter) != "Cf"))


def _in_order(keys: Iterable[Key]) -> list[Key]:
    keys = list(keys)
    return sorted(keys) if all(isinstance(key, int) for key in keys) else sorted(keys, key=str)


def _legend(names: Mapping[Key, str], class_styles: ClassStyles) -> Legend:
    is_text = not all(isinstance(key, int) for key in names)
    classes = []
    for place, key in enumerate(_in_order(names)):
        name, colour = class_styles.get(key, ClassStyle("", ""))
        classes.append(
            LandClass(
                place + 1 if is_text else int(key),
                names[key] if is_text else tidy(name) or names[key],
                colour.lower() if _COLOUR.fullmatch(colour.lower()) else "",
            )
        )
    return Legend(_coloured(classes), is_text)


def _coloured(classes: list[LandClass]) -> tuple[LandClass, ...]:
    """The classes, each with a colour. Names alone decide it, so other codes change nothing."""
    # The shortest name is the plainest: "forest" keeps the green that "young forest" is a shade of.
    blank = sorted(
        (own for own in classes if not own.colour),
        key=lambda own: (len(own.name), natural_key(own.name)),
    )
    if not blank or len(classes) > MAX_CLASSES:
        return tuple(classes)
    taken = [own.colour for own in classes if own.colour]
    colours = distinct_colours([conventional_colour(own.name) for own in blank], taken)
    chosen = dict(zip(blank, colours, strict=True))
    return tuple(own._replace(colour=chosen.get(own, own.colour)) for own in classes)
