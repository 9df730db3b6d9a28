"""Where `suggest_samples` puts its points."""

from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from builders import NORTH, WEST, Log, write_raster
from landlearn import core

NAMES = ["p_crop", "p_forest", "p_water"]
SHARES = np.random.default_rng(0).dirichlet([1, 1, 1], (60, 70)).transpose(2, 0, 1)
PERCENT = np.rint(100 * SHARES).astype(np.uint8)


def pixels(result):
    x, y = result.points.positions().T
    return ((NORTH - y) // 10).astype(int), ((x - WEST) // 10).astype(int)


@pytest.mark.parametrize("values", [PERCENT, (PERCENT / 100).astype(np.float32)])
def test_points_tell_their_pixels_classes_and_margin(tmp_path, values):
    result = core.suggest_samples(write_raster(tmp_path / "p.tif", values, NAMES), 30)
    columns, own = result.points.columns, PERCENT[(slice(None), *pixels(result))].astype(int)
    first, second = np.argsort(-own, axis=0, kind="stable")[:2] + 1
    assert (columns["first"] == first).all() and (columns["second"] == second).all()
    np.testing.assert_allclose(columns["margin"], np.diff(np.sort(own, axis=0), axis=0)[1] / 100)
    assert set(columns["pair"]) == {"crop / forest", "crop / water", "forest / water"}
    assert columns["class"].tolist() == [None] * 30 and columns["margin"].max() <= 0.02
    assert result.min_distance == pytest.approx(np.sqrt(600 * 700 / 30) / 2, rel=0.01)
    assert pdist(result.points.positions()).min() >= result.min_distance


def test_two_classes_give_the_greedy_choice(tmp_path):
    margins = np.random.default_rng(0).permutation(900).reshape(30, 30) / 1000
    path = write_raster(tmp_path / "p.tif", np.float32([1 + margins, 1 - margins]) / 2, crs="")
    expected = []
    for place in zip(*np.unravel_index(margins.argsort(axis=None), (30, 30)), strict=True):
        if all(np.hypot(*np.subtract(place, other)) >= 5 for other in expected):
            expected.append(place)
    found = pixels(core.suggest_samples(path, 15, min_distance=50))
    assert list(zip(*found, strict=True)) == expected[:15]


def test_a_pair_with_wider_margins_still_gets_its_share(tmp_path):
    values = np.zeros((3, 40, 40), np.uint8)
    values[:2, :20], values[1, 20:], values[2, 20:] = 50, 45, 55
    points = core.suggest_samples(write_raster(tmp_path / "p.tif", values, NAMES), 20).points
    assert Counter(points.columns["pair"]) == {"crop / forest": 12, "forest / water": 8}


def test_the_distance_is_on_the_ground_in_degrees(tmp_path):
    grid = {"transform": (10, 0.001, 0, 60, 0, -0.001), "crs": "EPSG:4326"}
    path, log = write_raster(tmp_path / "p.tif", PERCENT, **grid), Log()
    points = core.suggest_samples(path, 500, min_distance=600, job=log.job()).points
    assert 598 < pdist(points.positions() * [55_830, 111_412]).min() < 630
    assert f"Only {len(points)} of the 500" in str(log)


@pytest.mark.parametrize("copies", [1, 10])
def test_only_the_seed_changes_the_points(tmp_path, copies):
    path = write_raster(tmp_path / "p.tif", np.tile(PERCENT, (1, copies, copies)))
    first = core.suggest_samples(path, 20, job=core.Job(threads=1)).points
    job = core.Job(3, tile_size=16 * copies)
    assert core.suggest_samples(path, 20, job=job).points.geometries == first.geometries
    assert core.suggest_samples(path, 20, seed=1).points.geometries != first.geometries
    assert first.columns["margin"].max() <= 0.02


def test_nodata_mask_and_extent_are_kept_clear(tmp_path):
    values = PERCENT.copy()
    values[:, :20] = 255
    mask = write_raster(tmp_path / "mask.tif", np.tile(np.arange(70) > 30, (60, 1)).astype("u1"))
    path = write_raster(tmp_path / "p.tif", values, nodata=255)
    extent = WEST + 100, NORTH - 500, WEST + 600, NORTH - 50
    rows, columns = pixels(core.suggest_samples(path, mask=mask, extent=extent))
    assert 20 <= rows.min() < rows.max() < 50 and 30 < columns.min() < columns.max() < 60


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (PERCENT, {"count": 0}, "`count` is 0"),
        (PERCENT, {"min_distance": -1}, "`min_distance` is -1"),
        (PERCENT[0], {}, "has one band"),
        (PERCENT * np.float32(30), {}, "not probabilities"),
        ((SHARES.max(axis=0) == SHARES) * np.uint8(100), {}, "second likely class"),
    ],
)
def test_refusals_say_why(tmp_path, values, options, words):
    with pytest.raises(core.LandlearnError, match=words):
        core.suggest_samples(write_raster(tmp_path / "p.tif", values), **options)
