"""Finding the nearest of a fixed set of points."""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from .stage import Columns


class Nearest:
    """An index of (points, features). Several threads may search it at once."""

    def __init__(self, points: Array) -> None:
        from scipy.spatial import cKDTree

        self._tree = cKDTree(points)

    def find(self, columns: Columns, k: int) -> Array:
        """The indices (k, rows) of each row's nearest points, by Euclidean distance."""
        rows = np.array(columns, np.float32).T
        return self._tree.query(rows, range(1, k + 1))[1].T
