"""The date of each band of rasters that are no known product."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ..rasters.filenames import DEFAULT_DESCRIPTION
from ..rasters.fill import Survey
from ..rasters.source import Source
from ..runtime.errors import LandlearnError, listing
from ..runtime.text import counted, folded
from .dates import Dated, has_date, read_dates

_LIST_NAME = re.compile(r"(.*[\W_])?(dates?|timeline|times?|timestamps?)([\W_].*)?")
_LIST_ENDINGS = ("", ".txt", ".csv", ".tsv", ".dates")
_LARGEST_LIST = 4 << 20
_FOLDERS_UP = 3
_SURVEYED_BANDS = 6
_TIME_UNITS = re.compile(r"(second|minute|hour|day)s? since (\d+)-(\d+)-(\d+)")


class DatedBand(NamedTuple):
    """A band, its date if it has one, and its `description`, `stem` and `folder` less dates."""

    source: Source
    number: int
    date: date | None
    description: str
    stem: str
    folder: str

    def survey(self) -> Survey:
        """Its stored values in a few windows."""
        read = partial(self.source.read_stored, numbers=[self.number])
        survey = Survey(read, self.source.grid.window, 1)
        self.source.close()
        return survey


def spread(bands: Sequence[DatedBand]) -> Sequence[DatedBand]:
    """The few dates of a series that are surveyed."""
    return bands[:: -(-len(bands) // _SURVEYED_BANDS)]


def date_bands(sources: Sequence[Source]) -> list[DatedBand]:
    """A date comes from the band's name, a time axis, a list, the file's name or its folders'."""
    bands = [(source, number) for source in sources for number in source.bands]
    descriptions = [source.bands[number].description for source, number in bands]
    descriptions = ["" if DEFAULT_DESCRIPTION.fullmatch(own) else own for own in descriptions]
    by_band = read_dates(descriptions, [f"band {n} of '{source.name}'" for source, n in bands])
    named = {source for (source, _), found in zip(bands, by_band, strict=True) if found}
    lists = cache(_lists_in)
    listed = {
        source: _time_axis(source) or _listed(source, lists(os.path.dirname(source.path)))
        for source in sources
        if source not in named
    }
    by_file = _by_file(sources, needed={source for source in listed if not listed[source]})
    dated = []
    for (source, number), description, own in zip(bands, descriptions, by_band, strict=True):
        day, stem, folder = by_file[source]
        if source in named:
            day, description = own or (None, description)
        elif listed[source]:
            day = listed[source][number]
        dated.append(DatedBand(source, number, day, description, stem, folder))
    return dated


def _by_file(
    sources: Sequence[Source], needed: set[Source]
) -> dict[Source, tuple[date | None, str, str]]:
    """The date in the nearest part of each path that has one, and the stem and folder less it."""
    parts = {source: ["", "", *source.location][::-1][: 1 + _FOLDERS_UP] for source in sources}
    days: dict[Source, date] = {}
    for level in range(1 + _FOLDERS_UP):
        # A file that its bands date may have a range of dates in its name, in any spelling.
        waiting = [s for s in sources if s in needed and s not in days and level < len(parts[s])]
        places = [f"the path of '{source.name}'" for source in waiting]
        found = read_dates([parts[source][level] for source in waiting], places)
        for source, own in zip(waiting, found, strict=True):
            if own:
                days[source], parts[source][level] = own
    return {source: (days.get(source), own[0], own[1]) for source, own in parts.items()}


def _time_axis(source: Source) -> dict[int, date]:
    """The dates of a netCDF variable."""
    with source.dataset() as dataset:
        units = _TIME_UNITS.match(dataset.GetMetadataItem("time#units") or "")
        bands = {number: dataset.GetRasterBand(number) for number in source.bands if units}
        steps = {number: band.GetMetadataItem("NETCDF_DIM_time") for number, band in bands.items()}
    source.close()
    if not (units and all(steps.values())):
        return {}
    origin = date(*map(int, units.groups()[1:]))
    return {n: origin + timedelta(**{f"{units[1]}s": float(step)}) for n, step in steps.items()}


def _lists_in(folder: str) -> list[Path]:
    """The files of a folder that may be lists of dates."""
    if not os.path.isdir(folder or "."):
        return []
    found = (path for path in Path(folder).iterdir() if path.suffix.lower() in _LIST_ENDINGS)
    return sorted(path for path in found if path.is_file() and path.stat().st_size < _LARGEST_LIST)


def _listed(source: Source, files: list[Path]) -> dict[int, date]:
    """The dates in a list beside the raster: one for each band, or one after the file's name."""
    stem = folded(source.location[-1])
    if has_date(stem) and len(source.bands) == 1:
        return {}
    shared = [file for file in files if _LIST_NAME.fullmatch(folded(file.stem))]
    own = [file for file in files if folded(file.stem) == stem]
    own += [file for file in shared if folded(file.stem).startswith(stem)]
    lists = {file: dates for file in own or shared if (dates := _read_list(file))}
    naming = re.compile(rf"(?<![\w-]){re.escape(stem)}(?![\w-])")
    found = []
    for file, dates in lists.items():
        if len(dates) == len(source.bands) > 1 and not any(".tif" in d.rest for d in dates):
            _require_band_order(file, dates)
            found.append([dated.date for dated in dates])
        elif len(days := [d.date for d in dates if naming.search(folded(d.rest))]) == 1:
            found.append(days * len(source.bands))
    if len({tuple(days) for days in found}) > 1:
        raise LandlearnError(
            f"{' and '.join(repr(file.name) for file in lists)} give '{source.name}' different "
            f"dates. Keep one list beside it, or name its own {source.location[-1]}.txt."
        )
    if lists and not (found or has_date(stem)) and len(source.bands) > 1:
        file, dates = next(iter(lists.items()))
        raise LandlearnError(
            f"'{file.name}' lists {counted(len(dates), 'date')}, but '{source.name}' has "
            f"{counted(len(source.bands), 'band')}. List one date for each band, in their order."
        )
    return dict(zip(source.bands, found[0], strict=True)) if found else {}


def _require_band_order(file: Path, dates: Sequence[Dated]) -> None:
    """Refuse numbered lines that were sorted anew: the bands may have been sorted too, or not."""
    numbers = [int(found[0]) for own in dates if (found := re.search(r"\d{1,9}", own.rest))]
    ordered = sorted(numbers)
    if numbers != ordered and ordered in ([*range(n, n + len(dates))] for n in (0, 1)):
        raise LandlearnError(
            f"The lines of '{file.name}' are numbered {listing(numbers, 5)}, out of order. List "
            "the dates in the order of the bands, with rising numbers or none."
        )


def _read_list(file: Path) -> list[Dated]:
    """The date on each line that has one, or all of them if the file is a single line."""
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    if len(lines) == 1:
        lines = [(1, cell) for cell in re.split(r"[,;\s]+", lines[0][1])]
    places = [f"line {number} of '{file.name}'" for number, _ in lines]
    found = [dated for dated in read_dates([line for _, line in lines], places) if dated]
    # A title may hold a date too, among words that the other lines lack.
    words = [len(re.findall(r"[^\W\d_]+", dated.rest)) for dated in found]
    while len(words) > 2 and words[0] > max(words[len(words) // 2 :]):
        del found[0], words[0]
    return found
