"""The report of a composite: which dates were clear, what was filled, and the settings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.errors import listing
from ..runtime.text import counted
from ..scenes.periods import period_of
from ..scenes.scene import Level
from .formats import number, percent
from .page import Block, Headline, Page, Section, facts, headlines, names, paragraph, warning
from .tables import Cell, column_table, share_bars
from .timeline import timeline_chart

if TYPE_CHECKING:
    from ..mapping.composite import Composite

_MOSTLY_CLEAR = 0.5
_FEW_OBSERVATIONS = 3


def page(result: Composite) -> Page:
    """How much was seen and when, the gaps by period, and how it was made."""
    observations = result.observations
    dates = " to ".join(dict.fromkeys(str(observations[end].date) for end in (0, -1)))
    sections = [
        Section("Summary", list(_summary(result))),
        Section("Periods", list(_periods(result))),
        Section("Observations", list(_observations(result))),
        Section("Settings", list(_settings(result))),
    ]
    scenes = sum(len(own.scenes) for own in observations)
    return Page("Composite", f"{counted(scenes, 'scene')} of {dates}", sections)


def _summary(result: Composite) -> Iterator[Block]:
    observations, coverage = result.observations, result.coverage
    shares = np.array([own.clear_share for own in observations])
    clear = [own.date for own in observations if own.clear_share >= _MOSTLY_CLEAR]
    complete = percent(1 - coverage.unmapped_share)
    yield headlines(
        [
            Headline(number(shares.sum(), 1), "Clear observations", "of a pixel, on average"),
            Headline(f"{len(shares):,}", "Observations", f"{len(clear):,} at least half clear"),
            Headline(complete, "Complete", f"of {counted(coverage.wanted, 'pixel')}"),
        ]
    )
    if shares.sum() < _FEW_OBSERVATIONS:
        yield warning(
            f"A pixel has {number(shares.sum(), 1)} clear observations on average. With fewer than "
            f"{_FEW_OBSERVATIONS}, a cloud that the masks missed stays in the composite."
        )
    caption = (
        "A pixel is not clear if it is masked, has no value, or lies outside that day's tiles."
    )
    if len(clear) > 1:
        before, after = max(pairwise(clear), key=lambda pair: pair[1] - pair[0])
        caption += (
            " The longest wait between observations that are at least half clear is "
            f"{counted((after - before).days, 'day')}, from {before} to {after}."
        )
    yield timeline_chart(
        "Clear share of the area, by date",
        [own.date for own in observations],
        shares,
        [own.scenes[0].product for own in observations],
        caption,
    )


def _periods(result: Composite) -> Iterator[Block]:
    own = result.compositing
    if own.period == "all":
        return
    clear = dict.fromkeys(result.gaps, 0.0)
    for observation in result.observations:
        for period in {"all", period_of(observation.date, own.period)} & clear.keys():
            clear[period] += observation.clear_share
    gaps = result.gaps.values()
    columns: dict[str, Sequence[Cell | str]] = {
        "Period": [*map(_period_name, result.gaps)],
        "Observed": [f"{gap.observations:,}" for gap in gaps],
        "Clear, on average": [number(mean, 1) for mean in clear.values()],
        "Filled": share_bars(np.array([gap.filled for gap in gaps])),
        "Left missing": share_bars(np.array([gap.missing for gap in gaps])),
    }
    caption = "Gaps are not filled, so a pixel is missing in a period with no clear observation."
    if own.fill_gaps:
        caption = (
            "A pixel with no clear observation in a period is interpolated between the nearest "
            "periods that have one. At either end of the season it takes the nearest value."
        )
    yield column_table("Observations, and pixels with no clear one", columns, caption=caption)


def _period_name(period: str) -> str:
    if period == "all":
        return "All dates"
    place = int(period[1:])
    months = (3 * place - 2, 3 * place) if period.startswith("q") else (place,)
    return f"{' to '.join(f'{date(2000, month, 1):%B}' for month in months)} ({period})"


def _observations(result: Composite) -> Iterator[Block]:
    observations = result.observations
    columns: dict[str, Sequence[Cell | str]] = {
        "Date": [str(own.date) for own in observations],
        "Scenes": [listing((scene.name for scene in own.scenes), 4) for own in observations],
        "Clear": share_bars(np.array([own.clear_share for own in observations])),
    }
    caption = "The tiles of one pass are one observation, so their overlap counts once."
    yield column_table("Every observation", columns, caption=caption, fold=True, kind="pairs")


def _settings(result: Composite) -> Iterator[Block]:
    own, grid = result.compositing, result.grid
    scenes = [scene for observation in result.observations for scene in observation.scenes]
    kinds = Counter(scene.product for scene in scenes)
    masked = sum(any(band.cloud for band in scene.quality) for scene in scenes)
    width, height = np.hypot(grid.transform[1:3], grid.transform[4:6])
    settings = {
        "Scenes": listing(f"{count:,} of {kind}" for kind, count in kinds.items()),
        "Values": "As the files give them" if result.level == Level.UNKNOWN else result.level,
        "Cloud masks": f"For {masked:,} of {counted(len(scenes), 'scene')}",
        "Cloud buffer": f"{own.cloud_buffer:g} m",
        "Bands": listing(own.bands, 40),
        "Statistics": listing(own.statistics, 40),
        "Period": "All dates" if own.period == "all" else own.period.capitalize(),
    }
    if own.period != "all":
        settings["Gaps"] = "Filled from other periods" if own.fill_gaps else "Left missing"
    if "best_pixel" in own.statistics:
        day = date.fromisoformat(f"2000-{own.target_day}")
        settings["Target day"] = f"{day.day} {day:%B}"
    if "harmonic" in own.statistics:
        settings["Harmonics"] = str(own.harmonics)
    settings["Grid"] = f"{grid.width:,} × {grid.height:,} pixels of {width:.6g} × {height:.6g}"
    settings["Shown"] = listing(result.shown)
    yield facts("How it was made", settings)
    yield names(f"The {counted(len(result.names), 'band')} written", result.names)
    yield paragraph(
        "The file records these settings, so a model that is trained on it can predict straight "
        "from other scenes."
    )
