"""Labels that are probably another label, mistyped."""

import re
import unicodedata
from itertools import permutations

import numpy as np

from ..rasters.legend import Legend, label_key
from ..runtime.arrays import Array
from ..runtime.errors import listing
from ..runtime.fields import GROUP
from ..runtime.job import Job
from .table import Table

_WORD = re.compile(r"\d+|[^\W\d_]+|[<>=+%]")
_ACCENT = re.compile("[\u0300-\u036f]")
_SHORTEST_WORD = 4


def report_misspellings(table: Table, field: str, classes: Array, legend: Legend, job: Job) -> None:
    """Warn of each class whose name is nearly that of a commoner one, and name its features.

    `classes` gives each row's index into the legend, or -1.
    """
    # Samples that are fresh from a layer were reported with that layer's feature ids.
    is_fresh = GROUP in table.columns and table.ids is None and table.lines is None
    if not legend.is_text or is_fresh:
        return
    counts = np.bincount(classes[classes >= 0], minlength=len(legend))
    words = [_words(name) for name in legend.names]
    reported: set[int] = set()
    for common, rare in permutations(np.argsort(-counts, kind="stable").tolist(), 2):
        if counts[rare] > counts[common] or reported & {rare, common}:
            continue
        is_rare = counts[common] > counts[rare] == 1 or counts[common] >= 4 * counts[rare]
        if _differ_in_marks(words[rare], words[common]) or (
            is_rare and _differ_by_a_letter(words[rare], words[common])
        ):
            reported.add(rare)
            rows = listing(map(table.row_name, np.flatnonzero(classes == rare).tolist()), 5)
            job.warn(
                f"The label '{legend.names[rare]}' ({rows}) in the field '{field}' of "
                f"'{table.name}' is nearly '{legend.names[common]}', but is a class of its own. "
                "If it is mistyped, correct it and run again."
            )


def is_near_miss(label: str, name: str) -> bool:
    """Whether a label may be the name, mistyped."""
    words = _words(label), _words(name)
    return _differ_in_marks(*words) or _differ_by_a_letter(*words)


def _words(name: str) -> list[str]:
    return _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFD", str(label_key(name)))))


def _differ_in_marks(first: list[str], second: list[str]) -> bool:
    """Whether only punctuation, spaces or accents differ. 1.11 and 11.1 are two numbers."""
    numbers = [[word for word in words if word.isdecimal()] for words in (first, second)]
    return bool(first) and "".join(first) == "".join(second) and numbers[0] == numbers[1]


def _differ_by_a_letter(first: list[str], second: list[str]) -> bool:
    """Whether one word has a letter added, dropped, changed or swapped with the next, or is cut.

    Numbers and short words tell classes apart on purpose, as in 'crop 1' and 'type B'.
    """
    if len(first) != len(second):
        return False
    pairs = [
        sorted(pair, key=len) for pair in zip(first, second, strict=True) if len(set(pair)) > 1
    ]
    if len(pairs) != 1:
        return False
    short, long = pairs[0]
    if len(long) < _SHORTEST_WORD or long.isdecimal():
        return False
    if len(short) >= _SHORTEST_WORD - 1 and long.startswith(short):
        return True
    at = next((place for place, letter in enumerate(short) if letter != long[place]), len(short))
    short, long = short[at:], long[at:]
    return long[1:] in (short, short[1:]) or long[1::-1] + long[2:] == short
