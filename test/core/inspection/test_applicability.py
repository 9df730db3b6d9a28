"""The dissimilarity index and the area of applicability, against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from builders import NORTH, WEST, Log, blobs, read_raster, write_raster
from landlearn import core
from landlearn.core.samples.folds import make_folds

NAMES = ["f0", "f1", "f2", "noise0", "noise1"]
FOREST = core.Method("random_forest", "trees=20")
PIXELS = np.random.default_rng(1).normal(2, 2, (5, 40, 50)).astype(np.float32)


def matrix(table):
    return np.column_stack([table.columns[name] for name in NAMES])


def brute_force(X, fold, weights, rows):
    """The index of the rows and the threshold, straight from the paper."""
    scale = np.array([weights[name] for name in NAMES]) / X.std(axis=0, ddof=1)
    between = cdist(X * scale, X * scale)
    mean = between.sum() / (len(X) * (len(X) - 1))
    own = np.where(fold[:, None] == fold, np.inf, between).min(axis=1)[fold >= 0] / mean
    low, high = np.quantile(own, [0.25, 0.75])
    index = cdist(rows * scale, X * scale).min(axis=1) / mean
    return index, min(high + 1.5 * (high - low), own.max())


@pytest.fixture
def assess(tmp_path):
    def assess(model, table, pixels=PIXELS, names=NAMES, **options):
        image = write_raster(tmp_path / "image.tif", pixels, names)
        area, index = tmp_path / "area.tif", tmp_path / "index.tif"
        result = core.applicability(model, table, image, area, dissimilarity=index, **options)
        return result, read_raster(area)[0], read_raster(index)[0]

    return assess


@pytest.fixture(scope="module")
def forest():
    return core.train(blobs(400), FOREST, folds=2).model


@pytest.mark.parametrize(
    ("method", "target"),
    [
        (FOREST, None),
        (core.Method("svm", "C=1; gamma=0.2"), None),
        (core.Method("knn", reduction="pca_lda"), None),
        (core.Method("random_forest", "trees=10", reduction="kpca", components=6), None),
        (FOREST, "height"),
        (core.Method("linear"), "height"),
    ],
)
def test_the_rasters_equal_brute_force_and_noise_weighs_little(assess, method, target):
    table = blobs(400)
    if target:
        table = replace(table, columns={**table.columns, target: matrix(table)[:, :3].sum(axis=1)})
    samples = core.prepare_samples(table, target_field=target, features=NAMES)
    result, area, index = assess(core.train(samples, method, folds=2).model, table)
    fold = make_folds(samples, 5, 0).fold[0]
    expected, threshold = brute_force(matrix(table), fold, result.weights, PIXELS.reshape(5, -1).T)
    np.testing.assert_allclose(index.ravel(), expected, 1e-4, 1e-5)
    assert result.threshold == pytest.approx(threshold, 1e-4)
    assert (area == (index <= result.threshold)).all()
    assert 0 < result.inside_share == area.mean() < 1
    assert max(result.weights["noise0"], result.weights["noise1"]) < 0.2


@pytest.mark.parametrize("method", [FOREST, core.Method("knn", "k=1")])
def test_a_feature_that_only_tells_groups_apart_weighs_little(assess, method):
    table = blobs(600, gap=1.0, group_size=10)
    table.columns["noise0"][:] = np.random.default_rng(2).normal(size=60)[table.columns["group_id"]]
    result, *_ = assess(core.train(table, method, folds=2).model, table)
    assert result.weights["noise0"] < 0.25


def test_copies_within_a_group_do_not_shrink_the_threshold(assess):
    table = blobs(60, group_size=1).take(np.repeat(np.arange(60), 6))
    model, log = core.train(table, FOREST, folds=2).model, Log()
    assert assess(model, table)[0].threshold > 0.1
    assert assess(model, table, validation="random", job=log.job())[0].threshold == 0
    assert "validated with whole groups held out" in str(log)


def test_gaps_are_filled_and_ignored_classes_unseen_as_in_the_model(assess):
    table, pixels, log = blobs(400, classes=4), PIXELS.copy(), Log()
    table.columns["f0"][::7] = pixels[0, 0] = pixels[:3, 1] = np.nan
    samples = core.prepare_samples(table, missing="impute", ignore_classes="2")
    model = core.train(samples, FOREST, folds=2).model
    result, area, index = assess(model, table, pixels, weighting="equal", job=log.job())
    X, rows = (np.where(np.isnan(X), model.fill, X) for X in (samples.X, pixels[:, 0].T))
    fold = make_folds(samples, 5, 0).fold[0]
    expected, threshold = brute_force(X, fold, dict.fromkeys(NAMES, 1), rows)
    np.testing.assert_allclose([*index[0], result.threshold], [*expected, threshold], 1e-4)
    assert (area[1] == 255).all() and result.coverage == (2000, 1950)
    assert "was trained on" not in str(log)


def test_bands_mask_and_extent_work_as_in_prediction(assess, forest, tmp_path):
    *_, whole = assess(forest, blobs(400))
    mask = write_raster(tmp_path / "mask.tif", (PIXELS[0] > 2).astype(np.uint8))
    names = [name.replace("noise", "n") for name in NAMES[::-1]]
    options = {"mask": mask, "extent": (WEST, NORTH - 100, WEST + 200, NORTH), "rename": "noise=n"}
    *_, part = assess(forest, blobs(400), PIXELS[::-1], names, **options)
    assert (part == np.where(PIXELS[0] > 2, whole, -9999)[:10, :20]).all()


def test_threads_and_tiles_change_nothing(assess, forest):
    first, _, index = assess(forest, blobs(400), job=core.Job(threads=1))
    second, _, tiled = assess(forest, blobs(400), job=core.Job(threads=3, tile_size=16))
    assert (index == tiled).all() and first.inside == second.inside


def test_a_constant_feature_and_a_huge_value_are_harmless(assess):
    table, pixels = blobs(), PIXELS.copy()
    table.columns["noise1"][:], pixels[0, 0, 0] = 0.1, 1e37
    model = core.train(table, FOREST, folds=2).model
    _, area, index = assess(model, table, pixels, weighting="equal")
    assert np.isfinite(index).all() and area[0, 0] == 0 and area.any()


def test_doubtful_input_is_named(assess, forest):
    log, one_group_a_class = Log(), blobs(150, group_size=50)
    assess(replace(forest, settings={"samples": 400}), one_group_a_class, job=log.job())
    for words in ("trained on 400 samples", "too few groups", "does not record"):
        assert words in str(log)
    with pytest.raises(core.LandlearnError, match="lacks the features noise1"):
        assess(forest, blobs(noise=1))
    with pytest.raises(core.LandlearnError, match="two of the model's classes"):
        assess(forest, blobs(classes=1))
    with pytest.raises(core.LandlearnError, match="Nothing to write"):
        core.applicability(forest, blobs(), "image.tif")
