import numpy as np
import pytest
from osgeo import ogr
from scipy import ndimage

from landlearn.core import Job
from landlearn.core.objects import polygons
from landlearn.core.rasters.features import Feature
from landlearn.core.rasters.grid import Grid
from landlearn.core.rasters.source import Plane

NORTH_UP = (500.0, 2.0, 0.0, 900.0, 0.0, -3.0)


def traced(ids, missing=None, transform=NORTH_UP, threads=2, tile_size=7):
    grid = Grid(ids.shape[1], ids.shape[0], transform, "")

    class Ids(Feature):
        def compute(self, window, inputs):
            at = window.slices(grid.window)
            return Plane(ids[at], None if missing is None else missing[at])

    Ids.grid = grid
    return grid, *polygons.trace(Ids(), Job(threads=threads, tile_size=tile_size))


def union_of_pixels(grid, pixels):
    squares = ogr.Geometry(ogr.wkbMultiPolygon)
    for row, column in np.argwhere(pixels):
        ring = grid.to_map(np.add([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], (column, row)))
        text = ",".join(f"{x} {y}" for x, y in ring)
        squares.AddGeometry(ogr.CreateGeometryFromWkt(f"POLYGON(({text}))"))
    return squares.UnionCascaded()


@pytest.mark.parametrize("transform", [NORTH_UP, (0, 1, 0, 0, 0, 1), (5, 2, 1, 9, 0.5, -2)])
@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.65, 0.35), (0.85, 0.1, 0.05), (0.1,) * 10])
def test_noise_equals_the_union_of_its_pixels(shares, transform):
    random = np.random.default_rng(len(shares))
    ids = random.choice(len(shares), (28, 31), p=shares) * 1000 - 1000
    missing = random.random(ids.shape) < 0.04
    grid, found, shapes = traced(ids, missing, transform)
    assert found.tolist() == np.unique(ids[~missing]).tolist()
    for number, wkb in zip(found, shapes, strict=True):
        shape, pixels = ogr.CreateGeometryFromWkb(wkb), (ids == number) & ~missing
        assert shape.GetGeometryType() == ogr.wkbMultiPolygon
        assert shape.IsValid()
        assert shape.GetGeometryCount() == ndimage.label(pixels)[1]
        assert shape.SymDifference(union_of_pixels(grid, pixels)).IsEmpty()
        for part in shape:
            assert [ring.IsClockwise() for ring in part] == [False] + [True] * (
                part.GetGeometryCount() - 1
            )


def test_nested_rings_keep_their_own_holes_and_only_their_corners():
    steps = np.abs(np.arange(-11, 12))
    _, _, shapes = traced((np.maximum(steps[:, None], steps) % 2).astype(np.uint8))
    odd = ogr.CreateGeometryFromWkb(shapes[1])
    assert odd.IsValid()
    assert [[ring.GetPointCount() for ring in part] for part in odd] == [[5, 5]] * 6
    assert sorted(part.GetArea() / 6 for part in odd) == [8 * step for step in range(1, 12, 2)]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.int64, np.float32])
def test_tiles_threads_and_types_change_no_byte(dtype):
    ids = np.random.default_rng(0).integers(250, 256, (21, 35))
    _, found, shapes = traced(ids, threads=1, tile_size=1024)
    _, again, same = traced(ids.astype(dtype), threads=3)
    assert (again.tolist(), same) == (found.tolist(), shapes)


def test_a_raster_without_ids_has_no_polygons():
    _, found, shapes = traced(np.zeros((3, 4), int), np.ones((3, 4), bool))
    assert (len(found), shapes) == (0, [])
