"""The features of a composite, and what computing them has shown of clouds and gaps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, override

from ..rasters.features import Feature, SharedFeature, margins
from ..rasters.source import Source
from ..rasters.tally import Tally
from ..runtime.errors import listing
from ..runtime.job import Job
from .compositing import Compositing as Compositing
from .compositing import resolve as resolve
from .compositor import COUNT, Compositor, Layer
from .cube import Cube
from .observations import Observation
from .periods import period_of


class CompositeFeature(SharedFeature):
    """A statistic of a band in a period, which its `key` names."""

    reader: Compositor
    key: Layer

    def __init__(self, reader: Compositor, key: Layer) -> None:
        self.reader, self.key, self.grid = reader, key, reader.grid
        period = "" if key.period == "all" else key.period
        self.name = "_".join(filter(None, (key.band, key.statistic, period)))
        self.aliases = (self.name,)

    def __str__(self) -> str:
        return f"{self.name} of the scenes"

    @property
    @override
    def itemsize(self) -> int:
        return 5

    @property
    @override
    def sources(self) -> Sequence[Source]:
        needed = self.reader.needs(self.key)
        return [source for band in needed for source in self.reader.sources(band)]


class Gaps(NamedTuple):
    """The observations of a period, and the shares of its pixels that are filled and missing."""

    observations: int
    filled: float
    missing: float


def composite_features(cube: Cube, compositing: Compositing) -> list[CompositeFeature]:
    """Period by period, statistic by statistic, band by band. Nothing is opened or checked yet."""
    reader = Compositor(cube, compositing)
    return [
        CompositeFeature(reader, Layer(band, statistic, period))
        for statistic, period in compositing.layers
        for band in compositing.bands
    ]


def count_features(cube: Cube, compositing: Compositing) -> list[CompositeFeature]:
    """The clear observations of each period. Read with the features, they cost no more reading."""
    reader = Compositor(cube, compositing)
    return [CompositeFeature(reader, Layer("", COUNT, own)) for own in compositing.periods]


def require_bands(features: Sequence[Feature]) -> None:
    """Refuse features, derived ones too, whose composite needs what its scenes lack."""
    for reader, layers in _composites(features).items():
        reader.require(layers)


def clear_shares(cube: Cube, tally: Tally) -> dict[Observation, float]:
    """For each observation that was read, the share of the pixels read that it shows clearly."""
    keys = {own: (own.date, own.scenes[0].overpass) for own in cube.observations}
    return {
        own: tally["clear", key] / tally["seen", key]
        for own, key in keys.items()
        if tally["seen", key]
    }


def period_gaps(features: Sequence[Feature], tally: Tally) -> dict[str, Gaps]:
    """For each period that these features use, in the order of the season."""
    return {
        period: Gaps(
            len(reader.observations[period]),
            tally["filled", period] / max(tally["pixels", period], 1),
            tally["missing", period] / max(tally["pixels", period], 1),
        )
        for reader, layers in _composites(features).items()
        for period in dict.fromkeys((*reader.compositing.periods, "all"))
        if any(layer.period == period for layer in layers)
    }


def report_gaps(features: Sequence[Feature], tally: Tally, job: Job) -> None:
    """Log the periods with no scene, and how much was filled or left missing in the others."""
    gaps = period_gaps(features, tally)
    for reader in _composites(features):
        compositing = reader.compositing
        if empty := [period for period, own in gaps.items() if not own.observations]:
            fate = "filled from the periods beside them" if compositing.fill_gaps else "missing"
            job.warn(f"No scene is dated in {listing(empty)}, so those features are {fate}.")
        if unused := [
            own.date
            for own in reader.cube.observations
            if period_of(own.date, compositing.period) not in compositing.periods
            and "all" not in gaps
        ]:
            job.warn(
                f"Not used, as the composite has only {listing(compositing.periods)}: the scenes "
                f"of {listing(unused, 10)}."
            )
    for kind, fate, log in (
        ("filled", "filled from other periods", job.info),
        ("missing", "left missing", job.warn),
    ):
        if shares := [
            _percent(share) + ("" if period == "all" else f" in {period}")
            for period, own in gaps.items()
            if (share := getattr(own, kind))
        ]:
            log(f"Pixels with no clear observation, which are {fate}: {listing(shares)}.")


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _composites(features: Sequence[Feature]) -> dict[Compositor, list[Layer]]:
    found: dict[Compositor, list[Layer]] = {}
    for feature in margins(features):
        if isinstance(feature, CompositeFeature):
            found.setdefault(feature.reader, []).append(feature.key)
    return found
