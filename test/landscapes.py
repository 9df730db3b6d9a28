"""Noisy images whose true classes are known, for tests of smoothing."""

from pathlib import Path

import numpy as np

from builders import point, read_raster, write_raster, write_vector
from landlearn import core

NAMES = "b1", "b2", "b3", "b4"
ROAD, POND = 3, 4
# Two crops that overlap, and a road and a pond that are distinct, in deviations of the noise.
MEANS = np.array([[0, 0, 0, 0], [1, -1, 1, -1], [6, 6, 6, 6], [-6, -6, -6, -6]])


def farmland(side=90):
    """Codes from 1: fields of two crops, two roads one pixel wide, and ponds of four pixels."""
    rows, columns = np.indices((side, side))
    truth = 1 + (rows // 30 + columns // 30) % 2
    truth[(rows == 10) | (rows == columns + 25)] = ROAD
    for row, column in (20, 45), (40, 70), (70, 10), (50, 50):
        truth[row : row + 2, column : column + 2] = POND
    return truth


def imagery(truth, means=MEANS, seed=0):
    """Float32 (bands, rows, columns)."""
    own = np.moveaxis(means[truth - 1], -1, 0)
    return (own + np.random.default_rng(seed).normal(size=own.shape)).astype(np.float32)


def labelled(folder, truth, values, **options):
    """The files of an image and of up to 50 points a class."""
    rng, codes = np.random.default_rng(0), np.unique(truth)
    places = np.vstack([rng.permutation(np.argwhere(truth == code))[:50] for code in codes])
    points = [point(column, row) for row, column in places]
    classes = {"class": truth[*places.T].tolist()}
    names = [f"b{number}" for number in range(1, len(values) + 1)]
    image = write_raster(Path(folder, "image.tif"), values, names, **options)
    return image, write_vector(Path(folder, "points.gpkg"), points, **classes)


def forest(rasters, points, method=("random_forest", "trees=30"), **options):
    table = core.sample_rasters(rasters, points, "class")
    samples = core.prepare_samples(table, validation="random", **options)
    return core.train(samples, core.Method(*method), folds=2).model


def maps(model, rasters, folder, **options):
    """The classes, probabilities and uncertainty of a prediction."""
    classes, shares, doubt = (Path(folder, f"{name}.tif") for name in ("map", "shares", "doubt"))
    more = {"probability": shares, "probability_type": "float32", "uncertainty": doubt}
    core.predict(model, rasters, classes, **more, **options)
    return read_raster(classes)[0], read_raster(shares), read_raster(doubt)
