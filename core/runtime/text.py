"""Comparing, ordering and listing the names that users type."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\u200b\ufeff]")
FORMULA_START = re.compile(r"\s*[=+@-]")

Names = str | Iterable[object] | None
"""Several names: a list, or one text with semicolons or commas between them."""


def tidy(text: str) -> str:
    """The text with accents composed, white space collapsed and invisible padding removed."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


@lru_cache(maxsize=1 << 16)
def folded(text: str) -> str:
    """The form in which two spellings of a name are equal."""
    return tidy(text).casefold()


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sort B2 before B10."""
    pieces = re.split(r"(\d{1,18})", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def split_names(names: Names, known: Iterable[str] = ()) -> list[str]:
    """The separate names. A separator inside one of the `known` names does not split it."""
    whole = {folded(name) for name in known}

    def split(text: str, separators: str) -> list[str]:
        if not separators or folded(text) in whole:
            return [tidy(text)] if text.strip() else []
        return [name for part in text.split(separators[0]) for name in split(part, separators[1:])]

    items = [names] if isinstance(names, str) else () if names is None else names
    return [name for item in items for name in split(str(item), ";,")]


def matches(name: str, pattern: str) -> bool:
    """Whether a name equals a pattern or fits its `*`, `?` and `[]`, in any letter case."""
    return folded(name) == folded(pattern) or fnmatchcase(folded(name), folded(pattern))


def counted(count: int, noun: str) -> str:
    """'1 pixel', '1,200 pixels', '2 classes'."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{ending}"


def from_text_cell(text: str) -> str:
    """The inverse of `as_text_cell`."""
    return text[1:] if text.startswith("'") and FORMULA_START.match(text, 1) else text
