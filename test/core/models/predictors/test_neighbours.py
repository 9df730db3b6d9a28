"""The nearest points are those that comparing every pair finds."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from landlearn.core.models.predictors.neighbours import NearestNeighbours


def check(points, rows, k):
    points, rows = points.astype(np.float32), rows.astype(np.float32)
    every = cdist(points, rows)
    indices, distances = NearestNeighbours(points).query(rows.T, k)
    np.testing.assert_allclose(distances, np.sort(every, axis=0)[:k], rtol=1e-12)
    np.testing.assert_allclose(np.take_along_axis(every, indices, 0), distances, rtol=1e-12)
    assert (np.diff(np.sort(indices, axis=0), axis=0) > 0).all()
    return indices, every


@pytest.mark.parametrize("features", [1, 6, 12, 60])
@pytest.mark.parametrize(
    ("count", "k"), [(1, 1), (7, 7), (301, 1), (301, 5), (301, 100), (6000, 2)]
)
def test_points_and_distances(features, count, k):
    random = np.random.default_rng(0)
    check(random.normal(size=(count, features)), random.normal(size=(130, features)), k)


@pytest.mark.parametrize("size", [1e-25, 1, 1e6])
def test_differences_too_small_for_float32_products(size):
    random = np.random.default_rng(0)
    centres = 1000 * random.normal(size=(3, 20))
    points, rows = (centres.repeat(n, 0) + random.normal(0, 0.01, (3 * n, 20)) for n in (100, 40))
    check(size * points, size * rows, 3)


def test_wild_rows_and_points():
    random = np.random.default_rng(0)
    points, rows = random.normal(size=(2, 200, 20))
    rows[:4] *= [[1e3], [1e6], [1e9], [0]]
    check(points, rows, 3)
    points[0] = 1e9
    check(points, rows, 3)
    assert np.isfinite(NearestNeighbours(points).query(np.full((20, 2), 1e300), 1)[1]).all()


def test_ties_among_many_features_go_to_the_earlier_point():
    indices, every = check(*np.random.default_rng(0).integers(0, 2, (2, 400, 20)), 5)
    np.testing.assert_array_equal(indices, every.argsort(axis=0, kind="stable")[:5])


@pytest.mark.parametrize("features", [4, 30])
def test_a_rows_result_does_not_depend_on_the_others(features):
    random = np.random.default_rng(0)
    nearest = NearestNeighbours(random.integers(0, 3, (500, features)) / 3)
    columns = random.integers(0, 3, (features, 5000)) / 3
    whole = nearest.query(columns, 4)
    for part in slice(0), slice(7, 8), slice(100, 1001), slice(None, None, -1):
        for found, expected in zip(nearest.query(columns[:, part], 4), whole, strict=True):
            np.testing.assert_array_equal(found, expected[:, part])


@pytest.mark.parametrize("shape", [(1, 3), (90, 1), (1500, 2), (1200, 40), (10_500, 3)])
def test_distances_equal_brute_force_in_any_company(shape):
    rng = np.random.default_rng(0)
    stretch = np.geomspace(1, 0.1, shape[1]).astype(np.float32)
    points = rng.standard_normal(shape, np.float32) * stretch
    rows = np.vstack([rng.standard_normal((600, shape[1]), np.float32) * 2 * stretch, points[:9]])
    index = NearestNeighbours(points)
    found = index.distances(rows.T)
    np.testing.assert_allclose(found, cdist(rows, points).min(axis=1), 1e-5, 1e-5)
    assert (np.hstack([index.distances(part.T) for part in np.split(rows, [1, 70])]) == found).all()
