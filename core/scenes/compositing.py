"""The definition of a composite, which a model keeps and applies to other scenes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.limits import MAX_FEATURES
from ..runtime.options import COMPOSITE_STATISTICS, PERIODS
from ..runtime.text import Names, folded, split_names
from .dates import parse_date
from .observations import SharedBands
from .periods import PERIOD_NAMES, periods_between, season
from .request import Scenes
from .scene import Level, Scene
from .spectral import INDICES, Index, find_index, split_with_indices
from .statistics import harmonic_terms, percent_of

_FEWEST_HARMONIC_DATES = 4
_SHORTEST_HARMONIC_DAYS = 120
# Zhu et al. (2015) ask for 18 observations for a second wave. It also needs most of the year.
_SECOND_WAVE_DATES = 18
_SECOND_WAVE_DAYS = 270


@dataclass(frozen=True)
class Compositing:
    """Plain data with no year in it. Lists are taken for tuples, so JSON can give the fields.

    `periods` are in the order of the season, and `target_day` is MM-DD. `harmonics` is the number
    of yearly waves. `deciding_bands` must all have a value for an observation to count as clear,
    and they span the medoid's distances; by default, all `bands`.
    """

    bands: tuple[str, ...]
    statistics: tuple[str, ...] = ("median",)
    period: str = "all"
    periods: tuple[str, ...] = ("all",)
    target_day: str = "07-01"
    fill_gaps: bool = True
    cloud_buffer: float = 0
    harmonics: int = 1
    deciding_bands: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "deciding_bands", self.deciding_bands or self.bands)
        for name in "bands", "statistics", "periods", "deciding_bands":
            object.__setattr__(self, name, tuple(dict.fromkeys(map(str, getattr(self, name)))))
        require_choice("period", self.period, PERIODS)
        for name in self.periods or [""]:
            require_choice("period", name, PERIOD_NAMES[self.period])
        for name in self.statistics or [""]:
            if percent_of(name) is None:
                require_choice("statistics", name, COMPOSITE_STATISTICS)
        object.__setattr__(self, "target_day", _month_and_day(self.target_day))
        if self.harmonics not in (1, 2, 3):
            raise LandlearnError(f"A composite has 1 to 3 harmonics, not {self.harmonics}.")
        if not 0 < (count := len(self.bands) * len(self.layers)) <= MAX_FEATURES:
            raise LandlearnError(
                f"The composite would have {count:,} bands; the limit is {MAX_FEATURES:,}. Give "
                "fewer `bands` or `statistics`, or a longer `period`."
            )

    @property
    def layers(self) -> list[tuple[str, str]]:
        """The statistic and the period of each feature of a band. Harmonics span all dates."""
        waves = harmonic_terms(self.harmonics) * ("harmonic" in self.statistics)
        others = [name for name in self.statistics if name != "harmonic"]
        return [(s, p) for p in self.periods for s in others] + [(term, "all") for term in waves]


def resolve(
    request: Scenes, scenes: Sequence[Scene], default_statistics: Names = "median"
) -> Compositing:
    """What is asked for, with the defaults that these scenes give."""
    shared, dates = SharedBands(scenes), sorted({scene.date for scene in scenes})
    asked = split_with_indices(request.bands, shared.all) or shared.default
    if not asked:
        kinds = {listing(scene.bands, 6): scene.name for scene in scenes}
        found = listing((f"'{name}' has {bands}" for bands, name in kinds.items()), 3)
        raise LandlearnError(f"The scenes share no band: {found}. Give scenes of one kind.")
    variables = [find_variable(name, shared) for name in asked]
    stored = [own for own in variables if isinstance(own, str)]
    statistics = split_names(request.statistics) or split_names(default_statistics)
    statistics = [re.sub(r"^p0(?=\d$)", "p", folded(name)) for name in statistics]
    require_choice("period", request.period, PERIODS)
    start, end = (
        parse_date(day, name) if day else None
        for day, name in ((request.start, "start"), (request.end, "end"))
    )
    first, last = season(dates, start, end)
    days = _days_covered(dates)
    if "harmonic" in statistics:
        require_harmonic_dates(dates, 1)
    return Compositing(
        tuple(own if isinstance(own, str) else own.name for own in variables),
        tuple(statistics),
        request.period,
        periods_between(first, last, request.period),
        _month_and_day(request.target_day or first + (last - first) / 2),
        bool(request.fill_gaps),
        float(request.cloud_buffer),
        1 + (len(dates) >= _SECOND_WAVE_DATES and days >= _SECOND_WAVE_DAYS),
        # Kelvins would outweigh all reflectances in a distance.
        tuple([name for name in stored if name not in shared.optional] or stored),
    )


def find_variable(name: str, shared: SharedBands) -> str | Index:
    """The stored band of this name or else the index, over stored bands. Refuses any other."""
    if band := shared.find(name):
        return band
    if not (index := find_index(name)):
        raise LandlearnError(
            f"{_lack(name, shared)} Choose `bands` among {listing(shared.all, 30)}, and indices "
            f"such as {listing(INDICES, 30)}."
        )
    bands = [shared.find(own) or "" for own in index.bands]
    if not all(bands):
        raise LandlearnError(
            f"{index.name} is computed from {listing(index.bands)}. "
            f"{_lack(index.bands[bands.index('')], shared)} They share {listing(shared.all, 30)}. "
            "Add that band, or name the bands by their colour."
        )
    if shared.scenes[0].level == Level.EMBEDDING:
        raise LandlearnError(f"Embeddings are no spectral bands, so they have no {index.name}.")
    return Index(index.name, tuple(bands), index.formula, index.needs_reflectance)


def require_harmonic_dates(dates: Sequence[date], order: int) -> None:
    """Refuse dates to which yearly waves cannot be fitted."""
    fewest = max(_FEWEST_HARMONIC_DATES, 2 * order + 1)
    shortest = _SHORTEST_HARMONIC_DAYS + 60 * (order - 1)
    if (count := len(set(dates))) < fewest or _days_covered(dates) < shortest:
        raise LandlearnError(
            f"The statistic 'harmonic' fits yearly waves, which takes at least {fewest} dates over "
            f"{shortest} days of the year. The scenes have {count} over {_days_covered(dates)}. "
            "Add scenes of other seasons, or choose other `statistics`."
        )


def _days_covered(dates: Sequence[date]) -> int:
    """The days of the year, less the longest run of them that has no date."""
    days = sorted(day.timetuple().tm_yday for day in dates)
    return 366 - max(b - a for a, b in zip(days, [*days[1:], days[0] + 365], strict=True))


def _lack(name: str, shared: SharedBands) -> str:
    if len(lacking := shared.lacking(name)) in (0, len(shared.scenes)):
        return f"The scenes share no band named '{name}'."
    names = (f"'{scene.name}' ({scene.date})" for scene in lacking)
    return f"The band '{name}' is missing from {listing(names, 5)}."


def _month_and_day(day: date | str) -> str:
    """From a date, MM-DD, or a day of the year."""
    text = str(day).strip()
    if re.fullmatch(r"[0-9]{1,3}", text) and 0 < int(text) <= 365:
        day = date(2001, 1, 1) + timedelta(int(text) - 1)
    elif re.fullmatch(r"[0-9]{2}-[0-9]{2}", text):
        day = f"2000-{text}"
    try:
        return f"{parse_date(day, 'target_day'):%m-%d}"
    except LandlearnError as error:
        raise LandlearnError(
            f"`target_day` cannot be '{text}'. Give a month and day such as 07-15, a date such as "
            "2025-07-15, or a day of the year from 1 to 365."
        ) from error
