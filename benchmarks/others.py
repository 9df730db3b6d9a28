"""The algorithms that have no case of their own, each on a small and a large input."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import baseline
import numpy as np
import tables
import training
import workloads
from case import Row, Settings, both_ways, scratch
from measure import seconds
from osgeo import gdal
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from landlearn import core

_TREES = 100
_FOREST = f"trees={_TREES}"
_METHOD = core.Method("random_forest", _FOREST)
_SIEVE_PIXELS = 10
_PIXEL_HECTARES = 0.09
_COMPONENTS = 3
_SIZES = ((500, 250_000, 1000), (3000, 2_000_000, 50_000))
"""The samples to train on, the pixels of the scene, and the rows to split or predict."""


class _Entry(NamedTuple):
    algorithm: str
    size: str
    parameters: dict[str, Any]
    api: Callable[[], object]
    peer_name: str = "none"
    peer: Callable[[], object] | None = None


def algorithms(settings: Settings) -> Iterator[Row]:
    """The remaining algorithms on the Landsat scene, with forests of 100 trees.

    The peers run in this process, while `qgis_process` has to start QGIS and load packages. Tables
    stay in memory for the peers and the Python API; `qgis_process` writes GeoPackages.
    """
    for samples, pixels, rows in _SIZES:
        sizes = settings.scaled(samples, 200), settings.scaled(pixels, 40_000)
        with scratch() as folder:
            inputs = _Inputs.of(*sizes, settings.scaled(rows, 200), folder, settings)
            for entry in (*_on_rasters(inputs), *_on_tables(inputs)):
                given = entry.parameters
                if entry.algorithm != "splitsamples":
                    given = {**given, "threads": settings.threads}
                peer = seconds(entry.peer) if entry.peer else None
                row = {"Algorithm": entry.algorithm, "Input": entry.size, "Peer": entry.peer_name}
                yield row | both_ways(settings, entry.algorithm, given, entry.api, peer)


@dataclass(frozen=True)
class _Inputs:
    folder: Path
    job: core.Job
    scene: Path
    samples: Path
    rows: Path

    @classmethod
    def of(cls, samples: int, pixels: int, rows: int, folder: Path, settings: Settings) -> _Inputs:
        workload = workloads.load("A")
        scene = workload.scene(pixels / workload.pixels)
        few, many = (tables.points("A", scene, count, with_bands=True) for count in (samples, rows))
        model = core.train(few, _METHOD, job=settings.job).model
        core.save_model(model, folder / "model.landlearn")
        shares = folder / "shares.tif"
        core.predict(model, scene, folder / "map.tif", probability=shares, job=settings.job)
        return cls(folder, settings.job, scene, few, many)


def _on_rasters(inputs: _Inputs) -> Iterator[_Entry]:
    folder, job, scene, points = inputs.folder, inputs.job, inputs.scene, inputs.samples
    classes, shares, ours, theirs = (folder / f"{n}.tif" for n in ("map", "shares", "api", "peer"))
    side, folds = gdal.Open(str(scene)).RasterXSize, training.splits(points)
    size, output = f"{side**2 / 1e6:.2f} Mpx", {"output": folder / "output.tif"}

    def classify() -> None:
        table = core.sample_rasters(scene, points, "class", job=job)
        model = core.train(table, _METHOD, job=job).model
        core.predict(model, scene, ours, probability=folder / "api_shares.tif", job=job)

    def classify_by_script() -> None:
        X, y = tables.read(points, "class")
        forest = RandomForestClassifier(_TREES, random_state=0)
        _, fitted = training.validate(forest, X, y, folds, job.workers)
        paths = [theirs, folder / "peer_shares.tif"]
        baseline.predict(fitted.set_params(n_jobs=1), scene, paths, job.workers)

    def reduce_by_script() -> None:
        source = gdal.Open(str(scene))
        bands = source.ReadAsArray().reshape(source.RasterCount, -1)
        valid = np.flatnonzero(bands.all(axis=0))
        drawn = bands[:, np.random.default_rng(0).choice(valid, min(len(valid), 50_000))]
        pca = make_pipeline(StandardScaler(), PCA(_COMPONENTS)).fit(drawn.T.astype(np.float32))
        planes = np.full((_COMPONENTS, bands.shape[1]), np.nan, np.float32)
        planes[:, valid] = pca.transform(bands[:, valid].T.astype(np.float32)).T
        with _create(theirs, source, _COMPONENTS, gdal.GDT_Float32, job) as written:
            written.WriteArray(planes.reshape(-1, side, side))

    def sieve() -> None:
        source = gdal.Open(str(classes))
        with _create(theirs, source, 1, gdal.GDT_Byte, job) as written:
            band = source.GetRasterBand(1)
            gdal.SieveFilter(band, band.GetMaskBand(), written.GetRasterBand(1), _SIEVE_PIXELS, 8)

    labels = {"training": points, "class_field": "class", "hyperparameters": _FOREST}
    given = {"rasters": scene, **labels, **output, "probability": folder / "probability.tif"}
    given["smoothing"] = "none"  # the API's row and the script decide each pixel alone
    yield _Entry("classifyimage", size, given, classify, "scikit-learn", classify_by_script)
    yield _Entry(
        "reducedimensions",
        size,
        {"rasters": scene, "components": _COMPONENTS, **output},
        lambda: core.reduce_dimensions(scene, ours, components=_COMPONENTS, job=job),
        "scikit-learn's PCA, all in memory",
        reduce_by_script,
    )
    sieving = {"radius": 0, "min_area": _SIEVE_PIXELS * _PIXEL_HECTARES}
    yield _Entry(
        "smoothmap",
        f"{size} of classes, sieved",
        {"map": classes, **sieving, **output},
        lambda: core.smooth_map(ours, class_map=classes, **sieving, job=job),
        "GDAL's sieve",
        sieve,
    )
    yield _Entry(
        "smoothmap",
        f"{size} of probabilities",
        {"probability": shares, **output},
        lambda: core.smooth_map(ours, probability=shares, job=job),
    )
    given = {"probability": shares, "output": folder / "suggested.gpkg"}
    yield _Entry("suggestsamples", size, given, lambda: core.suggest_samples(shares, job=job))


def _on_tables(inputs: _Inputs) -> Iterator[_Entry]:
    folder, job, samples, rows = inputs.folder, inputs.job, inputs.samples, inputs.rows
    model, report = folder / "model.landlearn", {"report": folder / "report.html"}
    (X, y), (_, target) = tables.read(samples, "class"), tables.read(samples, "src_value")
    few, many = f"{len(y):,} rows", f"{len(tables.read(rows, 'class')[1]):,} rows"
    forest = RandomForestClassifier(_TREES, random_state=0, n_jobs=job.workers).fit(X, y)
    regression = {"target_field": "src_value"}
    folds, value_folds = training.splits(samples), training.splits(samples, **regression)

    def compare() -> None:
        result = core.compare_classifiers(samples, "random_forest,knn", base=_METHOD, job=job)
        core.write_report(result, folder / "api.html", job=job)

    def compare_by_script() -> None:
        for estimator in forest, make_pipeline(StandardScaler(), KNeighborsClassifier()):
            training.validate(estimator, X, y, folds, job.workers)

    def split_by_script() -> None:
        bands, labels = tables.read(rows, "class")
        train_test_split(bands, labels, test_size=0.3, random_state=0)

    yield _Entry(
        "splitsamples",
        many,
        {"samples": rows, "output_train": folder / "a.gpkg", "output_test": folder / "b.gpkg"},
        lambda: core.split_samples(rows, job=job),
        "train_test_split, without strata or groups",
        split_by_script,
    )
    yield _Entry(
        "predictfeatures",
        many,
        {"model": model, "input": rows, "output": folder / "predicted.gpkg"},
        lambda: core.predict_features(model, rows, job=job),
        "scikit-learn",
        lambda: forest.predict_proba(tables.read(rows, "class")[0]),
    )
    yield _Entry(
        "exploresamples",
        few,
        {"samples": samples, **report},
        lambda: core.write_report(core.explore_samples(samples, job=job), folder / "api.html"),
    )
    given = {"samples": samples, "hyperparameters": _FOREST, **report}
    chosen = {**given, "classifiers": "random_forest,knn"}
    yield _Entry("compareclassifiers", few, chosen, compare, "scikit-learn", compare_by_script)
    regressor = RandomForestRegressor(_TREES, min_samples_leaf=5, max_features=1 / 3)
    yield _Entry(
        "trainregressor",
        few,
        {**given, **regression, "model": folder / "regressor.landlearn"},
        lambda: training.train(samples, _METHOD, folder, job, **regression),
        "scikit-learn",
        lambda: training.validate(regressor, X, target, value_folds, job.workers),
    )


def _create(path: Path, like: gdal.Dataset, bands: int, kind: int, job: core.Job) -> gdal.Dataset:
    options = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", f"NUM_THREADS={job.workers}"]
    size = like.RasterXSize, like.RasterYSize
    return gdal.GetDriverByName("GTiff").Create(str(path), *size, bands, kind, options)
