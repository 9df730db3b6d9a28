"""The speed of the area of applicability, and whether suggested samples beat random ones."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import baseline
import numpy as np
import workloads
from case import Row, Settings
from measure import seconds
from osgeo import gdal
from scipy.stats import t as student
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors
from workloads import Array

from landlearn import core
from landlearn.core.rasters.source import Source
from landlearn.core.samples.folds import Folds, make_folds

_SEEDS = 20
_FIRST_A_CLASS = 5
_ROUNDS = 4
_BATCH = 50
_FOREST = "trees=100"
_SCENES = {
    "Indian Pines": ("B", "indian_pines/ground_truth.tif"),
    "North Carolina": ("A", "nc_landsat7/landclass_1996.tif"),
}


class _Baseline:
    """The index by scikit-learn's quickest search. It is handed the weights and folds for free."""

    def __init__(self, X: Array, weights: Array, folds: Folds) -> None:
        self._centre, self._scale = X.mean(axis=0), (weights / X.std(axis=0)).astype(np.float32)
        points, own = (X - self._centre) * self._scale, []
        self._mean = pairwise_distances(points).sum() / (len(X) * (len(X) - 1))
        for rows, held in map(folds.split, range(folds.count)):
            own.append(
                NearestNeighbors(n_neighbors=1).fit(points[rows]).kneighbors(points[held])[0]
            )
        low, high, most = np.percentile(np.vstack(own) / self._mean, [25, 75, 100])
        self.threshold = min(high + 1.5 * (high - low), most)
        self._search = NearestNeighbors(n_neighbors=1).fit(points)

    def predict(self, rows: Array) -> Array:
        """The index of (rows, features)."""
        distances = self._search.kneighbors((rows - self._centre) * self._scale)[0]
        return np.asarray(distances[:, 0] / self._mean)

    def __sklearn_tags__(self) -> object:
        return self._search.__sklearn_tags__()


def area_of_applicability(settings: Settings) -> Iterator[Row]:
    """The dissimilarity index, file to file. Only our side also finds the weights and the area."""
    for workload in workloads.main_ones(settings.workloads):
        yield _compare(workload, settings)


def _compare(workload: workloads.Workload, settings: Settings) -> Row:
    scene, job = workload.scene(settings.scale), core.Job(settings.threads).quiet()
    table = workload.table("class", workload.codes)
    samples = core.prepare_samples(table, job=job)
    model = core.train(samples, core.Method("random_forest", _FOREST), job=job).model
    with TemporaryDirectory(dir=workloads.CACHE) as name:
        area, ours, theirs = (Path(name, f"{stem}.tif") for stem in ("area", "ours", "theirs"))
        results = []

        def landlearn() -> None:
            results.append(
                core.applicability(model, table, scene, area, dissimilarity=ours, job=job)
            )

        def scikit_learn() -> None:
            weights = np.array([results[0].weights[feature] for feature in workload.features])
            script = _Baseline(workload.samples, weights, make_folds(samples, 5, 0))
            baseline.predict(script, scene, [theirs], settings.threads)

        api, base = seconds(landlearn), seconds(scikit_learn)
        errors = np.abs(_read(ours) - _read(theirs))
    return {
        "Workload": workload.name,
        "Million pixels": f"{errors.size / 1e6:.1f}",
        "Baseline": f"{base:.1f} s",
        "Python API": f"{api:.1f} s, {base / api:.1f}x",
        "Largest difference": f"{np.nanmax(errors):.0e}",
    }


def suggestions(settings: Settings) -> Iterator[Row]:
    """Accuracy after labelling suggested or random points, with the gain's 95% interval."""
    seeds = max(2, round(_SEEDS * settings.scale))
    job = core.Job(settings.threads).quiet()
    for title, (name, truth) in _SCENES.items():
        if name not in settings.workloads:
            continue
        with TemporaryDirectory() as folder:
            study = _ActiveLearning(workloads.load(name), workloads.DATA / truth, Path(folder), job)
            scores = 100 * np.array([study.run(seed) for seed in range(seeds)])
        for done in range(1, _ROUNDS + 1):
            row = {"Scene": title, "Points added": str(done * _BATCH)}
            for measure, (random, ours) in zip(
                ("Accuracy", "Balanced"), scores[:, done].T, strict=True
            ):
                gains = ours - random
                half = student.ppf(0.975, seeds - 1) * gains.std(ddof=1) / seeds**0.5
                row[f"{measure}: random, suggested"] = f"{random.mean():.1f}%, {ours.mean():.1f}%"
                row[f"{measure}: gain"] = f"{gains.mean():+.1f} ± {half:.1f}"
                row[f"{measure}: seeds won"] = f"{(gains > 0).sum()} of {seeds}"
            yield row


class _ActiveLearning:
    """Rounds of labelling, with the ground truth as the labeller.

    Half of the pixels with a truth may be labelled, and the other half score both ways alike.
    """

    def __init__(
        self, workload: workloads.Workload, truth: Path, folder: Path, job: core.Job
    ) -> None:
        self._names, self._folder, self._job = workload.features, folder, job
        self._X = workload.image.reshape(len(workload.image), -1).T
        self._y = _read(truth).ravel().astype(np.int64) * (workload.nodata != self._X).all(axis=1)
        self._grid = Source(truth).grid
        self._image = self._raster(workload.image)

    def run(self, seed: int) -> Array:
        """Scores (rounds + 1, random or suggested, overall or balanced)."""
        rng, y = np.random.default_rng(seed), self._y
        pool, test = np.array_split(rng.permutation(np.flatnonzero(y)), 2)
        first = np.concatenate([pool[y[pool] == c][:_FIRST_A_CLASS] for c in np.unique(y[pool])])
        others = rng.permutation(np.setdiff1d(pool, first))
        chosen, scores = first, []
        for done in range(_ROUNDS + 1):
            model = self._train(chosen, seed)
            drawn = np.append(first, others[: done * _BATCH])
            random_model = self._train(drawn, seed) if done else model
            scores.append([self._score(each, test) for each in (random_model, model)])
            if done < _ROUNDS:
                chosen = np.append(chosen, self._suggest(model, np.setdiff1d(pool, chosen), seed))
        return np.array(scores)

    def _train(self, pixels: Array, seed: int) -> core.Model:
        columns = dict(zip(self._names, self._X[pixels].T.astype(float), strict=True))
        table = core.Table("study", {**columns, "class": self._y[pixels]})
        method = core.Method("random_forest", _FOREST)
        return core.train(table, method, folds=2, seed=seed, job=self._job).model

    def _score(self, model: core.Model, pixels: Array) -> tuple[float, float]:
        shares, y = model.predict_bands(np.ascontiguousarray(self._X[pixels].T)), self._y[pixels]
        right = np.take(model.legend.codes, shares.argmax(axis=0)) == y
        return right.mean(), np.mean([right[y == code].mean() for code in np.unique(y)])

    def _suggest(self, model: core.Model, pool: Array, seed: int) -> Array:
        grid, path = self._grid, self._folder / "probability.tif"
        allowed = np.isin(np.arange(len(self._y)), pool).reshape(1, grid.height, grid.width)
        mask = self._raster(allowed)
        core.predict(model, self._image, probability=path, mask=mask, job=self._job)
        points = core.suggest_samples(path, _BATCH, seed=seed, job=self._job).points
        return grid.locate(points.positions())

    def _raster(self, values: Array) -> gdal.Dataset:
        size = values.shape[::-1]
        dataset = gdal.GetDriverByName("MEM").Create("", *size, gdal.GDT_UInt16)
        dataset.SetGeoTransform(self._grid.transform)
        dataset.SetProjection(self._grid.crs)
        for number, (name, plane) in enumerate(zip(self._names, values, strict=False), 1):
            dataset.GetRasterBand(number).SetDescription(name)
            dataset.GetRasterBand(number).WriteArray(plane.astype(np.uint16))
        return dataset


def _read(path: Path) -> Array:
    return np.asarray(gdal.Open(str(path)).ReadAsArray())
