"""A GeoPackage of thousands of rows is filled through SQLite, and must not show it."""

import numpy as np
import pytest
from osgeo_utils.samples import validate_gpkg
from qgis.core import QgsFeatureRequest, QgsRectangle, QgsVectorLayer

from builders import NORTH, WEST, box, write_raster, write_vector

SIDE = 50


def contents(uri):
    layer = QgsVectorLayer(uri)
    corner = QgsFeatureRequest(QgsRectangle(WEST, NORTH - 55, WEST + 55, NORTH))
    return {
        "fields": [(field.name(), field.typeName()) for field in layer.fields()],
        "rows": [(row.geometry().asWkt(), row.attributes()) for row in layer.getFeatures()],
        "layer": (layer.featureCount(), layer.crs().authid(), layer.wkbType(), layer.extent()),
        "indexed": (layer.hasSpatialIndex(), sorted(row.id() for row in layer.getFeatures(corner))),
    }


@pytest.mark.parametrize("algorithm", ["samplerasters", "objectfeatures"])
@pytest.mark.parametrize("output", ["Ann's map.gpkg", "été.gpkg", "old.gpkg|layername=new"])
def test_a_large_package_is_the_one_that_qgis_writes(run, tmp_path, algorithm, output):
    values = np.random.default_rng(0).integers(1, 1000, (2, SIDE, SIDE), np.uint16)
    values[0, :8, :8] = 0
    halves = [box(0, 0, SIDE // 2, SIDE), box(SIDE // 2, 0, SIDE // 2, SIDE)]
    given = {
        "RASTERS": [write_raster(tmp_path / "image.tif", values, nodata=0)],
        "TRAINING": write_vector(tmp_path / "halves.gpkg", halves, kind=["crop", "forêt"]),
        "CLASS_FIELD": "kind",
    }
    if algorithm == "objectfeatures":
        ids = np.arange(SIDE**2, dtype=np.int32).reshape(SIDE, SIDE)
        given |= {"SEGMENTS": write_raster(tmp_path / "ids.tif", ids + 1), "STATISTICS": "mean"}
    write_vector(tmp_path / "old.gpkg", a=[1])
    in_memory = run(algorithm, **given, OUTPUT="memory:")
    layer = in_memory.context.getMapLayer(in_memory["OUTPUT"])
    saved = run("native:savefeatures", INPUT=layer, OUTPUT=tmp_path / "saved.gpkg")
    expected = contents(saved["OUTPUT"])

    uri = run(algorithm, **given, OUTPUT=tmp_path / output)["OUTPUT"]

    if "'" not in output:  # which the validator cannot parse
        validate_gpkg.check(uri.partition("|")[0])
    assert contents(uri) == expected
    assert expected["indexed"][1] and len(expected["rows"]) == SIDE**2
