"""Dates as they are spelt in the names of files and bands, in lists, and by users."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from ..runtime.errors import LandlearnError

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTH_NUMBERS = {"sept": 9} | {
    form: number for number, name in enumerate(_MONTHS, 1) for form in (name, name[:3])
}
_PIECES = {
    "YYYY": r"(?P<year>(?:19[6-9]|20\d)\d)",
    "YY": r"(?P<year>\d\d)",
    "MONTH": rf"(?<![a-z])(?P<month>{'|'.join(sorted(_MONTH_NUMBERS, key=len, reverse=True))})"
    r"(?![a-z])",
    "MM": r"(?P<month>\d\d)",
    "M": r"(?P<month>\d\d?)",
    "DOY": r"(?P<doy>\d{3})",
    "DD": r"(?P<day>\d\d)",
    "D": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "-": r"[-_./ ]",
    "~": r"[-_./, ]{0,2}",
    "TIME": r"(?:t?\d{6}(?:\.\d+)?z?|[t _]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?z?"
    r"|t\d\d[-_]\d\d(?:[-_]\d\d)?z?)?",
    "A": r"(?:(?<![a-z])(?:doy|a|x|l[cemot]\d{7}))?",  # MODIS, AppEEARS, R and old Landsat ids
}
# From the surest spelling to the least. Those of one entry can be taken for each other.
_SPELLINGS = (
    ("A YYYY - M - D TIME",),
    ("A YYYY MM DD TIME",),
    ("D ~ MONTH ~ YYYY", "MONTH ~ D ~ YYYY", "YYYY ~ MONTH ~ D"),
    ("D - M - YYYY TIME", "M - D - YYYY TIME"),
    ("DD MM YYYY", "MM DD YYYY"),
    ("A YYYY DOY TIME",),
    ("A YYYY - DOY",),
    ("D - MONTH - YY",),
    ("MONTH ~ YYYY", "YYYY ~ MONTH"),
    ("YYYY - MM",),
    ("D - M - YY", "M - D - YY", "YY - MM - DD"),
    ("YYYY MM", "YY MM DD", "DD MM YY"),
)
_PATTERNS = {
    spelling: re.compile(rf"(?<!\d){''.join(map(_PIECES.__getitem__, spelling.split()))}(?!\d)")
    for spellings in _SPELLINGS
    for spelling in spellings
}
_MIDDLE_OF_MONTH = 15
_FIRST_YEAR = 1960


class Dated(NamedTuple):
    """The date in a name, and what is left of the name without it."""

    date: date
    rest: str


def read_dates(names: Sequence[str], places: Sequence[str]) -> list[Dated | None]:
    """The first date in each name. A month stands for its middle.

    Whether the day or the month comes first is decided by all the names together. `places` says
    where each name stands, for a message.
    """
    readings = [_readings(name) for name in names]
    for name, place, own in zip(names, places, readings, strict=True):
        if not any("D" in spelling for spelling in own) and _has_impossible_day(name):
            raise LandlearnError(
                f"The date in '{name}' ({place}) does not exist, as its month is shorter. "
                "Correct it."
            )
    _require_date_first(names, places, readings)
    dated: list[Dated | None] = [None] * len(names)
    for spellings in _SPELLINGS:
        alike = [index for index, own in enumerate(readings) if own.keys() & spellings]
        fitting = [s for s in spellings if all(s in readings[index] for index in alike)]
        for index in alike:
            choices = [readings[index][spelling] for spelling in fitting or readings[index]]
            if len(days := sorted({choice.date for choice in choices})) > 1:
                raise LandlearnError(
                    f"The date in '{names[index]}' ({places[index]}) can be read as "
                    f"{' or as '.join(map(_in_words, days))}. Write dates year first, as in "
                    f"{days[0]}."
                )
            dated[index] = choices[0]
    return dated


def has_date(name: str) -> bool:
    """Whether a name holds a date, however it is to be read."""
    return bool(_readings(name))


def parse_date(given: date | str, argument: str) -> date:
    """The date that a user typed. A year or a month means its first day, or its last for `end`."""
    if isinstance(given, date):
        return given.date() if isinstance(given, datetime) else given
    text = str(given).strip()
    if period := re.fullmatch(r"(\d{4})(?:[-/.](0?[1-9]|1[0-2]))?", text):
        year, month = max(int(period[1]), 1), int(period[2] or (12 if argument == "end" else 1))
        first = date(min(year, 9998), month, 1)
        following = (first + timedelta(31)).replace(day=1)
        return following - timedelta(1) if argument == "end" else first
    (found,) = read_dates([text], [f"`{argument}`"])
    if found is None or re.search(r"[^\W_]", found.rest):
        raise LandlearnError(f"`{argument}` is '{text}', which is no date. Write it as 2025-06-30.")
    return found.date


def _readings(name: str) -> dict[str, Dated]:
    """Each way to read a name, in the surest spelling that it has."""
    # Lower case must keep each letter in its place.
    text = re.sub("[A-Z]", lambda letter: letter[0].lower(), name)
    for spellings in _SPELLINGS if re.search(r"\d\d", text) else ():
        readings = {}
        for spelling in spellings:
            matches = _PATTERNS[spelling].finditer(text)
            if found := [(day, match.span()) for match in matches if (day := _date(match))]:
                rest = name
                for _, (start, stop) in reversed(found):
                    rest = f"{rest[:start]} {rest[stop:]}"
                readings[spelling] = Dated(found[0][0], rest)
        if readings:
            return readings
    return {}


def _has_impossible_day(name: str) -> bool:
    """Whether it spells a day such as 31 June, which must not pass for the month alone."""
    for spelling in (*_SPELLINGS[0], *_SPELLINGS[2], *_SPELLINGS[3]):
        for match in _PATTERNS[spelling].finditer(name.lower()):
            month = _MONTH_NUMBERS.get(match["month"]) or int(match["month"])
            if 1 <= month <= 12 and 29 <= int(match["day"]) <= 31 and not _date(match):
                return True
    return False


def _require_date_first(
    names: Sequence[str], places: Sequence[str], readings: Sequence[dict[str, Dated]]
) -> None:
    """Refuse names that all start with the day of their export, before days of their own."""
    dated = {index: own for index, own in enumerate(readings) if own}
    if len(firsts := {found.date for own in dated.values() for found in own.values()}) != 1:
        return
    earlier = {
        day: index
        for index, own in dated.items()
        for spelling in own
        for match in _PATTERNS[spelling].finditer(names[index].lower())
        if (day := _date(match)) and day < min(firsts)
    }
    if len(earlier) > 1:
        day, index = next(iter(earlier.items()))
        raise LandlearnError(
            f"The date in '{names[index]}' ({places[index]}) can be read as "
            f"{_in_words(min(firsts))} or as {_in_words(day)}. Keep only the day of acquisition, "
            "or put it first."
        )


def _date(match: re.Match[str]) -> date | None:
    parts = match.groupdict()
    year = int(parts["year"])
    if year < 100:
        year += 1900 if year + 2000 > date.today().year else 2000
    with suppress(ValueError):
        if "doy" in parts:
            day = date(year, 1, 1) + timedelta(int(parts["doy"]) - 1)
        else:
            month = _MONTH_NUMBERS.get(parts["month"]) or int(parts["month"])
            day = date(year, month, int(parts.get("day", _MIDDLE_OF_MONTH)))
        if day.year == year >= _FIRST_YEAR:
            return day
    return None


def _in_words(day: date) -> str:
    return f"{day.day} {_MONTHS[day.month - 1].title()} {day.year}"
