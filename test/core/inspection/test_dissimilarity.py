import numpy as np
import pytest
from scipy.spatial.distance import pdist

from landlearn.core.inspection.dissimilarity import mean_distance


def test_the_mean_distance_of_many_points_is_close_despite_outliers():
    points = np.random.default_rng(0).standard_normal((4200, 4), np.float32)
    points[:3] *= 1000
    assert mean_distance(points, 0) == pytest.approx(pdist(points).mean(), rel=1e-3)
