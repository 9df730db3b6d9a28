"""The quarters and months of a season. They pool years, and a season may run over New Year."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from ..runtime.arrays import Array

PERIOD_NAMES = {
    "all": ("all",),
    "quarter": ("q1", "q2", "q3", "q4"),
    "month": tuple(f"m{month:02}" for month in range(1, 13)),
}
_YEAR = timedelta(365)
_LEEWAY = 31


@dataclass(frozen=True)
class Season:
    """The time of year of some scenes, from `first` to `last` (MM-DD).

    `days` lie between the earliest and the latest, and `months` numbers those that have any.
    """

    first: str
    last: str
    days: int
    months: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "days", int(self.days))
        object.__setattr__(self, "months", tuple(map(int, self.months)) or (1,))
        str(self)  # which refuses what is no day

    def __str__(self) -> str:
        return " to ".join(f"{day.day} {day:%B}" for day in dict.fromkeys(self._ends))

    @classmethod
    def of(cls, dates: Sequence[date]) -> Season:
        first, last = season(dates, None, None)
        months = tuple(sorted({day.month for day in dates}))
        return cls(f"{first:%m-%d}", f"{last:%m-%d}", (max(dates) - min(dates)).days, months)

    def holds(self, day: date) -> bool:
        """Whether a date of any year lies in the season, or within a month of it."""
        first, last = self._ends
        length = (last - first).days % 366 or min(self.days, 366)
        return ((day.replace(year=2000) - first).days + _LEEWAY) % 366 <= length + 2 * _LEEWAY

    def share_in(self, other: Season) -> float:
        """The share of its months in or beside which the other season has a scene."""
        near = {(month + step) % 12 for month in other.months for step in (-1, 0, 1)}
        return sum(month % 12 in near for month in self.months) / len(self.months)

    @property
    def _ends(self) -> list[date]:
        return [date.fromisoformat(f"2000-{day}") for day in (self.first, self.last)]


def period_of(day: date, period: str) -> str:
    """Such as 'q3' or 'm07'."""
    names = PERIOD_NAMES[period]
    return names[(day.month - 1) * len(names) // 12]


def season(dates: Sequence[date], start: date | None, end: date | None) -> tuple[date, date]:
    """The first and last day of the year that the dates span, whose own years do not matter.

    That is `start` and `end` if they lie within a year. Dates of several years leave out the
    longest run of months in which they have none.
    """
    first, last = min(dates), max(dates)
    for low, high in (start, end), (start, last), (first, end), (first, last):
        if low and high and high - low <= _YEAR:
            return low, high
    days = sorted({_same_day(day, 2001 + (day.month < first.month)) for day in dates})
    before = [_same_day(days[-1], days[-1].year - 1), *days[:-1]]
    gaps = [12 * (b.year - a.year) + b.month - a.month for a, b in zip(before, days, strict=True)]
    cut = gaps.index(max(gaps))
    return days[cut], _same_day(before[cut], before[cut].year + 1)


def periods_between(first: date, last: date, period: str) -> tuple[str, ...]:
    """Each period of a season once, in the order of time."""
    months = range(12 * first.year + first.month - 1, 12 * last.year + last.month)
    return tuple(
        dict.fromkeys(period_of(date(2001, month % 12 + 1, 1), period) for month in months)
    )


def day_in_period(target: str, name: str, period: str) -> str:
    """The target day (MM-DD) if it lies in this period, or else the middle of the period."""
    if period_of(date.fromisoformat(f"2000-{target}"), period) == name:
        return target
    return f"{3 * int(name[1:]) - 1 if period == 'quarter' else int(name[1:]):02}-15"


def days_from(target: str, dates: Sequence[date]) -> Array:
    """How far each date is from the nearest such day (MM-DD) of any year."""
    day = date.fromisoformat(f"2000-{target}")
    return np.array(
        [min(abs(own - _same_day(day, own.year + n)).days for n in (-1, 0, 1)) for own in dates]
    )


def _same_day(day: date, year: int) -> date:
    return date(year, day.month, 1) + timedelta(day.day - 1 - ((day.month, day.day) == (2, 29)))
