"""Computing the layers of a composite over a window, from only the bands and dates they need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..rasters.grid import Window
from ..rasters.source import Plane, Source
from ..rasters.tally import current_tally
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import checkpoint
from . import statistics
from .compositing import Compositing, find_variable, require_harmonic_dates
from .cube import Cube
from .observations import Observation
from .periods import day_in_period, days_from, period_of
from .reading import CubeWindow, as_plane
from .scene import Level
from .spectral import Index
from .values import Units, Values

COUNT = "count"

_JOINT = ("medoid", "best_pixel", COUNT)
_MOST_BYTES = 350 << 20
_CHUNK_VALUES = 3 << 20
_CHUNK_PIXELS = 1 << 16
_BRIGHTEST = 2


class Layer(NamedTuple):
    """One band of a composite. A count has no `band`."""

    band: str
    statistic: str
    period: str


class Compositor:
    """The reader of composite features."""

    def __init__(self, cube: Cube, compositing: Compositing) -> None:
        self.cube, self.compositing, self.grid = cube, compositing, cube.grid
        self.observations = {"all": cube.observations} | {
            name: [
                own for own in cube.observations if period_of(own.date, compositing.period) == name
            ]
            for name in compositing.periods
        }
        self._variables: dict[str, str | Index] = {}
        self._sources: dict[str, Sequence[Source]] = {}
        self._plans: dict[tuple[Layer, ...], list[tuple[list[str], list[Layer]]]] = {}

    def __eq__(self, other: object) -> bool:
        """Equal readers are asked in one request."""
        own = self.cube, self.compositing
        return isinstance(other, Compositor) and (other.cube, other.compositing) == own

    def __hash__(self) -> int:
        return id(self.cube)

    def variable(self, name: str) -> str | Index:
        """The stored band or the index that a band of the composite is made of."""
        if name not in self._variables:
            self._variables[name] = find_variable(name, self.cube.shared)
        return self._variables[name]

    def needs(self, layer: Layer) -> list[str]:
        """The stored bands that a layer is computed from. Refuses one that the scenes lack."""
        names = [layer.band] * bool(layer.band)
        names += self.compositing.deciding_bands if layer.statistic in _JOINT else ()
        variables = map(self.variable, names)
        bands = (b for own in variables for b in ([own] if isinstance(own, str) else own.bands))
        return [*dict.fromkeys(bands)]

    def require(self, layers: Iterable[Layer]) -> None:
        """Refuse layers that these scenes cannot give."""
        layers = [*layers]
        for layer in layers:
            self.needs(layer)
        dates, periods = [own.date for own in self.cube.observations], self.compositing.periods
        if not self._observed([*layers, *(Layer("", COUNT, period) for period in periods)]):
            raise LandlearnError(
                f"The composite is of {listing(periods)}, but the scenes run from {dates[0]} to "
                f"{dates[-1]}, with none in those periods. Give scenes of that season."
            )
        if any(layer.statistic.startswith("harmonic") for layer in layers):
            require_harmonic_dates(dates, self.compositing.harmonics)

    def sources(self, band: str) -> Sequence[Source]:
        """The rasters that reading a stored band may need."""
        if band not in self._sources:
            self._sources[band] = self.cube.sources_of([band])
        return self._sources[band]

    def pixel_bytes(self, layers: Sequence[Layer]) -> int:
        """The memory that reading these layers takes for a pixel, beside the layers themselves."""
        cube, most = self.cube, 0
        dates = len(self._observed(layers))
        for bands, own in self._plan(layers):
            held = dates * sum(2 if cube.units(band).are_stored else 4 for band in bands)
            # A file that holds several dates is read in one request.
            first = cube.observations[0].scenes[0].bands[bands[0]]
            info = (file := cube.file(first.raster)).bands[first.number]
            held += min(len(file.bands), dates * len(bands)) * (info.stored.itemsize + 1)
            series = {layer[:2] for layer in own if self._is_filled(layer)}
            most = max(
                most, held + 4 * max(len(series) * len(self.compositing.periods) - len(own), 0)
            )
        distances = 2 * dates * any(layer.statistic == "best_pixel" for layer in layers)
        quality = cube.scenes[0].quality
        masks = sum(min(len(cube.file(own.raster).bands), dates) * 4 for own in quality)
        return most + distances + masks + dates // 4 + 48

    def read(self, window: Window, layers: Sequence[Layer]) -> list[Plane]:
        """A plane for each layer."""
        rows = max(_MOST_BYTES // (self.pixel_bytes(layers) * window.width), 1)
        strips = [self._read(own, layers, None) for own in window.tiles(window.width, rows)]
        return [
            as_plane(np.concatenate(parts) if len(parts) > 1 else parts[0], window)
            for parts in zip(*strips, strict=True)
        ]

    def read_at(self, window: Window, layers: Sequence[Layer], at: Array) -> list[Plane]:
        """Planes that may be missing except at these offsets."""
        return [as_plane(values, window, at) for values in self._read(window, layers, at)]

    def _read(self, window: Window, layers: Sequence[Layer], at: Array | None) -> list[Array]:
        plan = self._plan(layers)
        scored = any(layer.statistic == "best_pixel" for layer in layers)
        names = [band for bands, _ in plan for band in bands]
        view = CubeWindow(self.cube, window, names, at, with_distances=scored)
        found: dict[Layer, Array] = {}
        for bands, own in plan:
            found |= self._filled(view, self._compute(view, bands, own))
        return [found[layer] for layer in layers]

    def _plan(self, layers: Sequence[Layer]) -> list[tuple[list[str], list[Layer]]]:
        """The bands that are read together, as they share a layer or a file, with their layers."""
        if (key := tuple(layers)) not in self._plans:
            self.require(layers)
            needs = {layer: self.needs(layer) for layer in layers}
            by_file: dict[Source, list[str]] = {}
            for band in dict.fromkeys(band for own in needs.values() for band in own):
                for scene in self.cube.scenes:
                    by_file.setdefault(self.cube.file(scene.bands[band].raster), []).append(band)
            groups: list[set[str]] = []
            for joined in dict.fromkeys(map(frozenset, (*needs.values(), *by_file.values()))):
                merged = set(joined).union(*(group for group in groups if group & joined))
                groups = [*(group for group in groups if not group & joined), merged]
            self._plans[key] = [
                (sorted(group), [layer for layer in needs if needs[layer][0] in group])
                for group in groups
            ]
        return self._plans[key]

    def _observed(self, layers: Iterable[Layer]) -> list[Observation]:
        periods = dict.fromkeys(layer.period for layer in layers)
        if "all" in periods:
            return self.cube.observations
        return [observation for period in periods for observation in self.observations[period]]

    def _compute(
        self, view: CubeWindow, bands: Sequence[str], layers: Sequence[Layer]
    ) -> dict[Layer, Array]:
        """The layers before gaps are filled."""
        observed = self._observed(layers)
        stored = view.read({band: self.cube.units(band) for band in bands}, observed)
        found = {layer: np.empty(view.size, np.float32) for layer in layers}
        by_period: dict[str, list[Layer]] = {}
        for layer in layers:
            by_period.setdefault(layer.period, []).append(layer)
        places = {observation: row for row, observation in enumerate(observed)}
        for period, own in by_period.items():
            if not (rows := [places[observation] for observation in self.observations[period]]):
                for layer in own:
                    found[layer][:] = 0 if layer.statistic == COUNT else np.nan
                continue
            is_run = rows[-1] - rows[0] == len(rows) - 1
            taken = slice(rows[0], rows[-1] + 1) if is_run else np.array(rows)
            at_once = max(len(self.needs(layer)) for layer in own)
            step = int(np.clip(_CHUNK_VALUES // (len(rows) * min(at_once, 4)), 4096, _CHUNK_PIXELS))
            for start in range(0, view.size, step):
                checkpoint()
                pixels = slice(start, start + step)
                chunk = {b: Values(v.numbers[taken, pixels], v.units) for b, v in stored.items()}
                distances = [
                    view.distances[o][pixels] for o in self.observations[period] if view.distances
                ]
                for layer, values in self._statistics(chunk, own, distances).items():
                    found[layer][pixels] = values
        self._tally_clear(stored, observed)
        return found

    def _statistics(
        self, stored: dict[str, Values], layers: Sequence[Layer], distances: Sequence[Array]
    ) -> dict[Layer, Array]:
        """Layers of one period, from the bands at its dates."""
        found, compositing, period = {}, self.compositing, layers[0].period
        dates = [observation.date for observation in self.observations[period]]
        wanted: dict[str, list[str]] = {}
        for layer in layers:
            wanted.setdefault(layer.band, []).append(layer.statistic)
        chosen = {}
        if joint := {layer.statistic for layer in layers} & {*_JOINT}:
            deciding = [self._values(name, stored) for name in compositing.deciding_bands]
            valid = deciding[0].valid()
            for values in deciding[1:]:
                valid &= values.valid()
            found[Layer("", COUNT, period)] = counts = statistics.count(valid)
            if "medoid" in joint:
                chosen["medoid"] = statistics.medoid(deciding, valid)
            if "best_pixel" in joint:
                target = day_in_period(compositing.target_day, period, compositing.period)
                days = days_from(target, dates)
                chosen["best_pixel"] = statistics.best_pixel(days, distances, valid)
        for band, names in wanted.items():
            results: dict[str, Array] = {}
            for name in chosen.keys() & names:
                at = chosen[name], np.arange(len(counts))
                picked = {
                    b: Values(stored[b].numbers[at], stored[b].units) for b in self._own(band)
                }
                results[name] = np.where(counts, self._values(band, picked).floats(), np.nan)
            if others := [name for name in names if name not in _JOINT]:
                values = self._values(band, stored)
                percents = {n: p for n in others if (p := statistics.percent_of(n)) is not None}
                if percents:
                    ranked = statistics.percentiles(values, [*percents.values()])
                    results.update(zip(percents, ranked, strict=True))
                if {"mean", "stddev"} & {*others}:
                    results["mean"], results["stddev"] = statistics.mean_and_deviation(values)
                if any(name.startswith("harmonic") for name in others):
                    days = np.array([day.timetuple().tm_yday - 1 for day in dates])
                    terms = statistics.harmonic_terms(compositing.harmonics)
                    fitted = statistics.harmonics(values, days, compositing.harmonics)
                    results.update(zip(terms, fitted, strict=True))
            found |= {Layer(band, name, period): own for name, own in results.items()}
        return {layer: found[layer] for layer in layers}

    def _own(self, name: str) -> list[str]:
        return self.needs(Layer(name, "", ""))

    def _values(self, name: str, stored: dict[str, Values]) -> Values:
        """A band or an index at each date."""
        if isinstance(variable := self.variable(name), str):
            return stored[variable]
        bands = [stored[band].floats() for band in variable.bands]
        if variable.needs_reflectance and self.cube.level == Level.UNKNOWN:
            for band, values in zip(variable.bands, bands, strict=True):
                if 2 * np.count_nonzero(values > _BRIGHTEST) > np.count_nonzero(values == values):
                    raise LandlearnError(
                        f"{variable.name} needs reflectance from 0 to 1, but {band} reaches "
                        f"{np.nanmax(values):.5g} in scenes such as '{self.cube.scenes[0].name}'. "
                        "Set the scale of their bands, or use an index such as ndvi."
                    )
        return Values(variable.compute(*bands), Units())

    def _is_filled(self, layer: Layer) -> bool:
        return self.compositing.fill_gaps and layer.period != "all" and layer.statistic != COUNT

    def _filled(self, view: CubeWindow, raw: dict[Layer, Array]) -> dict[Layer, Array]:
        """Each gap interpolated between the nearest periods that have a value, or held from one.

        Periods that were not asked for are computed only as far as some gap needs them.
        """
        periods, found, tally = self.compositing.periods, {}, current_tally()
        asked = [*raw]
        for layer in asked:
            values = found[layer] = raw[layer]
            if layer.statistic == COUNT or not (self._is_filled(layer) or tally is not None):
                continue
            gaps = left = np.flatnonzero(np.isnan(values))
            if len(gaps) and self._is_filled(layer):
                place, ends = periods.index(layer.period), []
                for side in periods[:place][::-1], periods[place + 1 :]:
                    ends.append(self._nearest(view, raw, asked, layer, side, gaps))
                (before, back), (after, ahead) = ends
                between = before + (after - before) * (back / (back + ahead))
                held = np.where(np.isnan(before), after, before)
                found[layer] = values = values.copy()
                values[gaps] = np.where(np.isnan(between), held, between)
                left = gaps[np.isnan(held)]
            if tally is not None:
                tally["pixels", layer.period] += view.size
                tally["filled", layer.period] += len(gaps) - len(left)
                tally["missing", layer.period] += len(left)
        return found

    def _nearest(
        self,
        view: CubeWindow,
        raw: dict[Layer, Array],
        asked: Sequence[Layer],
        layer: Layer,
        periods: Sequence[str],
        gaps: Array,
    ) -> tuple[Array, Array]:
        """For each gap, the first value that these periods have, and how many steps away it is."""
        values, steps = np.full(len(gaps), np.nan, np.float32), np.ones(len(gaps), np.float32)
        open_gaps = np.arange(len(gaps))
        for step, period in enumerate(periods, 1):
            if not (len(open_gaps) and self.observations[period]):
                continue
            if (other := layer._replace(period=period)) not in raw:
                alike = {own._replace(period=period) for own in asked if self._is_filled(own)}
                lacking = sorted(alike - raw.keys())
                bands = [*dict.fromkeys(band for own in lacking for band in self.needs(own))]
                raw |= self._compute(view, bands, lacking)
            values[open_gaps], steps[open_gaps] = raw[other][gaps[open_gaps]], step
            open_gaps = open_gaps[np.isnan(values[open_gaps])]
        return values, steps

    def _tally_clear(self, stored: dict[str, Values], observed: Sequence[Observation]) -> None:
        if (tally := current_tally()) is not None:
            band = next(iter(stored.values()))
            for observation, row in zip(observed, band.numbers, strict=True):
                key = observation.date, observation.scenes[0].overpass
                tally["seen", key] += len(row)
                tally["clear", key] += int(np.count_nonzero(Values(row, band.units).valid()))
