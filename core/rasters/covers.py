"""Which land cover the name of a class means, and so which colour readers expect of it."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from .cover_names import CONJUNCTIONS, COVERS, NEGATED_COLOUR, NEGATING_PREFIXES, NEGATIONS

_LONGEST_NAME = 200
_IDEOGRAPHS = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_CLAUSE = re.compile(r"[,;:/()&+、，（]")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Shorter Latin words take only -s: with more endings, "sol" and "mar" would match other words.
_SHORT = 3
_ENDINGS = "s", "es", "e", "en", "n", "x"
_RUSSIAN_ENDINGS = "а", "ы", "и", "о", "е", "я", "ь", "ов"
_ARABIC_ARTICLE = "ال"


class _Word(NamedTuple):
    cover: str
    is_head_first: bool
    is_vague: bool


class _Match(NamedTuple):
    start: int
    end: int
    word: _Word


@lru_cache(maxsize=4096)
def conventional_colour(name: str) -> str:
    """The colour of the cover that a class is named after; empty if there is none."""
    has_negation = False
    for text in _clauses(name[:_LONGEST_NAME]):
        matches = _matches(text)
        if affirmed := [match for match in matches if not _is_negated(text, match)]:
            return COVERS[_head(affirmed)].colour
        has_negation |= bool(matches)
    return NEGATED_COLOUR if has_negation else ""


def _plain(text: str) -> str:
    """Lower-case words without accents, with a space between them."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    bare = "".join(letter for letter in letters if unicodedata.category(letter)[0] != "M")
    return " ".join(re.findall(r"[^\W\d_]+", bare))


def _clauses(name: str) -> Iterator[str]:
    """The parts of a name such as "grass with trees", of which the first says most."""
    conjunctions = _plain(CONJUNCTIONS).replace(" ", "|")
    for part in _CLAUSE.split(_WORD_BREAK.sub(" ", name)):
        yield from re.split(f" (?:{conjunctions}) ", _plain(part))


@cache
def _vocabulary() -> list[tuple[str, bool, bool, _Word]]:
    """Each word's letters, whether others may come before and after them, and what it means."""
    entries = []
    for cover, (_, head_last, head_first, _) in COVERS.items():
        for is_head_first, words in enumerate((head_last, head_first)):
            for given in words.split():
                is_unspaced = bool(_IDEOGRAPHS.search(given))
                is_open = is_unspaced or given.startswith("*"), is_unspaced or given.endswith("*")
                word = _Word(cover, bool(is_head_first), given.startswith("~"))
                entries.append((_plain(given), *is_open, word))
    return entries


def _matches(text: str) -> list[_Match]:
    """The known words in order, less those that lie within a longer one."""
    found = []
    prefixes = "", _ARABIC_ARTICLE, *_plain(NEGATING_PREFIXES).split()
    for letters, is_open_before, is_open_after, word in _vocabulary():
        if (start := text.find(letters)) < 0:
            continue
        endings = _ENDINGS[:1] if len(letters) <= _SHORT else _ENDINGS
        while start >= 0:
            end = start + len(letters)
            before, after = text[:start].rpartition(" ")[2], text[end:].partition(" ")[0]
            if (is_open_before or before in prefixes) and (
                is_open_after or after in ("", *endings, *_RUSSIAN_ENDINGS)
            ):
                found.append(_Match(start, end, word))
            start = text.find(letters, end)
    return sorted(
        own
        for own in found
        if not any(
            other.start <= own.start and own.end <= other.end and other[:2] != own[:2]
            for other in found
        )
    )


def _is_negated(text: str, match: _Match) -> bool:
    *earlier, before = text[: match.start].split(" ")
    prefixes = tuple(_plain(NEGATING_PREFIXES).split())
    if _IDEOGRAPHS.match(before):
        return before.startswith(prefixes)
    return before in prefixes or bool(earlier and earlier[-1] in _plain(NEGATIONS).split())


def _head(matches: list[_Match]) -> str:
    """The cover of the word that the others describe, or a kind of it that one of them names."""
    words = [match.word for match in matches]
    words = [word for word in words if not word.is_vague] or words
    cover = words[0 if any(word.is_head_first for word in words) else -1].cover
    return next((word.cover for word in words if COVERS[word.cover].kind_of == cover), cover)
