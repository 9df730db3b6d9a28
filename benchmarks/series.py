"""How well statistics over time map real series, within a year and carried to another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import workloads
from case import Row, Settings
from osgeo import ogr
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, f1_score

from landlearn import core
from landlearn.core.runtime.arrays import Array
from landlearn.core.scenes.finding import find_scenes

_PERCENTILES = "p10", "p25", "median", "p75", "p90"
_FOLDS = 4
_REPEATS = 2
_TREES = 40
_MOST_ROWS = 1500


class Choice(NamedTuple):
    """No `statistics` stands for the dates as they are stored, clouds and all."""

    statistics: Sequence[str]
    period: str = "all"
    derive: str = ""


CHOICES = {
    "Raw dates": Choice(()),
    "Median": Choice(["median"]),
    "Five percentiles": Choice(_PERCENTILES),
    "Five percentiles, with NDVI": Choice(_PERCENTILES, derive="ndvi"),
    "Five percentiles, mean and deviation": Choice([*_PERCENTILES, "mean", "stddev"]),
    "Five percentiles and harmonics": Choice([*_PERCENTILES, "harmonic"]),
    "Median by quarter": Choice(["median"], "quarter"),
    "p10, median and p90 by quarter": Choice(["p10", "median", "p90"], "quarter"),
    "Five percentiles by quarter": Choice(_PERCENTILES, "quarter"),
    "Median by month": Choice(["median"], "month"),
}


@dataclass(frozen=True, eq=False)
class Site:
    """The scenes and labels of each year. Squares of `side` metres are held out whole.

    Models are trained on the first year of each of the `pairs`, and carried to the second.
    """

    name: str
    scenes: dict[int, core.Scenes]
    labels: dict[int, core.Table]
    field: str
    side: float
    pairs: Sequence[tuple[int, int]]


class Sampled(NamedTuple):
    """The features, classes and squares of the labelled pixels."""

    X: Array
    y: Array
    squares: Array


def statistics(settings: Settings) -> Iterator[Row]:
    """Accuracy / mean F1 of the classes, in percent, of a forest on squares that it never saw.

    Slovenia is NDVI with cloud masks, of 2016 and 2017, carried both ways. Mato Grosso is four
    MODIS bands, of the crop years 2010 and 2011, each carried to the next. Raw dates are carried
    by the nearest day of the year.
    """
    sites = [_slovenia(), _mato_grosso()]
    for title, choice in CHOICES.items():
        row = {"Features": title}
        for site in sites:
            pairs = [_sampled(site, choice, *years, settings.job) for years in site.pairs]
            seeds = range(settings.scaled(_REPEATS))
            scores = [_scores(*pair, seed, settings.threads) for pair in pairs for seed in seeds]
            for column, (accuracy, f1) in zip(
                ("same year", "other year"), 100 * np.mean(scores, axis=0), strict=True
            ):
                row[f"{site.name}, {column}"] = f"{accuracy:.1f} / {f1:.1f}"
        yield row


def _slovenia() -> Site:
    folder, years = workloads.DATA / "slovenia_s2_timeseries", (2016, 2017)
    polygons = core.read_table(folder / "lulc.gpkg")
    # 0 is unlabelled, and 1 has 11 pixels.
    labels = polygons.take(np.flatnonzero(polygons.columns["LULC_ID"] > 1))
    series = core.Scenes(folder / "ndvi_68dates.tif", cloud_masks=folder / "cloud_mask_68dates.tif")
    scenes = {y: replace(series, start=date(y, 1, 1), end=date(y, 12, 31)) for y in years}
    pairs = [years, years[::-1]]
    return Site("Slovenia", scenes, dict.fromkeys(years, labels), "LULC_ID", 200, pairs)


def _mato_grosso() -> Site:
    folder, years = workloads.DATA / "mato_grosso_modis", (2010, 2011, 2012)
    points = core.read_table(folder / "samples.csv")
    labels = {y: points.take(np.flatnonzero(points.columns["from"] == f"{y}-09-01")) for y in years}
    series = core.Scenes(folder, bands=["blue", "red", "nir", "mir"])
    scenes = {y: replace(series, start=date(y, 9, 1), end=date(y + 1, 8, 31)) for y in years}
    return Site("Mato Grosso", scenes, labels, "label", 1000, [years[:2], years[1:]])


def _sampled(site: Site, choice: Choice, first: int, second: int, job: core.Job) -> list[Sampled]:
    """Both years with the same features: the second follows the recipe of the first."""

    def sample(stack: core.Stack, names: Sequence[str], year: int) -> Sampled:
        table = core.sample_rasters(stack, site.labels[year], site.field, max_per_class=0, job=job)
        points = [ogr.CreateGeometryFromWkb(own).GetPoint_2D() for own in table.geometries or ()]
        X = np.column_stack([table.columns[name] for name in names])
        return Sampled(X, table.columns["class"], np.floor_divide(points, site.side).astype(int))

    if not choice.statistics:
        days = [scene.date for scene in find_scenes(site.scenes[first]).scenes]
        return [sample(*_raw(site.scenes[year], days), year) for year in (first, second)]
    asked = replace(site.scenes[first], statistics=choice.statistics, period=choice.period)
    stack = core.Stack(asked, derive=choice.derive if asked.bands else None)
    carried = core.Stack(site.scenes[second], recipe=stack.recipe)
    return [sample(stack, stack.names, first), sample(carried, stack.names, second)]


def _raw(request: core.Scenes, days: Sequence[date]) -> tuple[core.Stack, list[str]]:
    """The stored bands, and the names of those nearest to each of these days of the year."""
    scenes = find_scenes(request).scenes
    numbers = np.array([scene.date.timetuple().tm_yday for scene in scenes])
    nearest = [scenes[np.abs(numbers - day.timetuple().tm_yday).argmin()] for day in days]
    assets = [scene.bands[name] for scene in nearest for name in request.bands or scene.bands]
    stack = core.Stack([*dict.fromkeys(str(own.raster.source) for own in assets)])
    names = {(band.source.path, band.number): band.name for band in stack.bands}
    return stack, [names[str(own.raster.source), own.number] for own in assets]


def _scores(first: Sampled, second: Sampled, seed: int, threads: int) -> list[list[float]]:
    """For each year, accuracy and mean F1 over the classes that the first has."""
    rng = np.random.default_rng(seed)
    squares = np.unique(np.vstack([first.squares, second.squares]), axis=0, return_inverse=True)[1]
    folds = np.split(rng.permutation(squares.max() + 1)[squares.ravel()] % _FOLDS, [len(first.y)])
    predicted = [np.empty_like(year.y) for year in (first, second)]
    for fold in range(_FOLDS):
        rows = rng.permutation(np.flatnonzero(folds[0] != fold))[:_MOST_ROWS]
        forest = RandomForestClassifier(_TREES, random_state=seed, n_jobs=threads)
        forest.fit(first.X[rows], first.y[rows])
        for year, own, out in zip((first, second), folds, predicted, strict=True):
            if (own == fold).any():
                out[own == fold] = forest.predict(year.X[own == fold])
    scores = []
    for year, out in zip((first, second), predicted, strict=True):
        known = np.isin(year.y, first.y)
        truth, out = year.y[known], out[known]
        f1 = f1_score(truth, out, labels=np.unique(truth), average="macro")
        scores.append([accuracy_score(truth, out), f1])
    return scores
