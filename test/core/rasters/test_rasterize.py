"""Lines and polygons as pixels, against GDAL's rasteriser."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from osgeo import gdal, ogr

from landlearn.core import Job, Table
from landlearn.core.rasters.grid import Grid
from landlearn.core.runtime.spatial import gdal_errors
from landlearn.core.samples.footprints import CONTESTED, NOBODY, Footprints

GRID = Grid(60, 45, (100.0, 2.0, 0.0, 190.0, 0.0, -2.0), "")


def random_shape(rng):
    def path(count, closed):
        xy = rng.uniform([90, 90], [230, 200]) + rng.normal(0, rng.choice([2, 25]), (count, 2))
        return "(" + ", ".join(f"{x} {y}" for x, y in [*xy, *xy[: int(closed)]]) + ")"

    return rng.choice(
        [
            f"POLYGON ({path(7, True)})",
            f"MULTIPOLYGON (({path(4, True)}), ({path(3, True)}))",
            f"LINESTRING {path(5, False)}",
            f"MULTILINESTRING ({path(2, False)}, {path(3, False)})",
        ]
    )


def burnt(geometry):
    store = ogr.GetDriverByName("GPKG").CreateDataSource("/vsimem/shape.gpkg")
    layer = store.CreateLayer("shape")
    for part in geometry if "MULTI" in geometry.GetGeometryName() else [geometry]:
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetGeometry(part)
        layer.CreateFeature(feature)
    canvas = gdal.GetDriverByName("MEM").Create("", GRID.width, GRID.height)
    canvas.SetGeoTransform(GRID.transform)
    with gdal.quiet_errors():
        options = [f"ALL_TOUCHED={geometry.GetDimension() == 1}"]
        gdal.RasterizeLayer(canvas, [1], layer, burn_values=[1], options=options)
    store.Close()
    gdal.Unlink("/vsimem/shape.gpkg")
    return canvas.ReadAsArray() > 0


@pytest.mark.parametrize("seed", range(8))
def test_overlapping_lines_and_polygons_own_the_pixels_that_gdal_burns(seed):
    rng = np.random.default_rng(seed)
    with gdal_errors("GDAL"):
        shapes = [ogr.CreateGeometryFromWkt(str(random_shape(rng))) for _ in range(12)]
        table = Table("shapes", {}, [bytes(shape.ExportToIsoWkb(ogr.wkbNDR)) for shape in shapes])
        masks = np.array([burnt(shape) for shape in shapes])
    classes, expected = rng.integers(-1, 3, len(shapes)), np.full(masks.shape[1:], NOBODY)
    for row in np.flatnonzero(classes >= 0):
        expected[masks[row]] = row
    expected[sum(masks[classes == own].any(axis=0) for own in range(3)) > 1] = CONTESTED
    footprints = Footprints(table, classes, GRID, Job(tile_size=rng.choice([4, 1024])))
    for window in [GRID.window, *GRID.window.tiles(17, 11)]:
        assert_array_equal(footprints.read(window).values, expected[window.slices(GRID.window)])
