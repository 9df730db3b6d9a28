import numpy as np
import pytest
from osgeo_utils.samples import validate_gpkg
from qgis.core import QgsFeatureRequest, QgsRectangle, QgsVectorLayer

from builders import NORTH, WEST, read_raster, write_raster, write_vector
from landlearn.algorithms.framework import bulk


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
def test_a_package_filled_in_bulk_is_the_one_that_a_sink_writes(
    run, stripes, tmp_path, monkeypatch, algorithm, output
):
    values = read_raster(stripes.image)
    values[0, :8, :8] = 0
    given = {**stripes.sampling, "RASTERS": [write_raster(tmp_path / "i.tif", values, nodata=0)]}
    if algorithm == "objectfeatures":
        ids = np.arange(90, dtype=np.int32).reshape(10, 9).repeat(4, 0).repeat(4, 1)
        given["SEGMENTS"] = write_raster(tmp_path / "ids.tif", ids + 1)
    write_vector(tmp_path / "old.gpkg", a=[1])
    expected = contents(run(algorithm, **given, OUTPUT=tmp_path / "sink.gpkg")["OUTPUT"])
    calls, fill = [], bulk.fill
    monkeypatch.setattr(bulk, "LEAST_ROWS", 1)
    monkeypatch.setattr(bulk, "fill", lambda *arguments: calls.append(fill(*arguments)))
    uri = run(algorithm, **given, OUTPUT=tmp_path / output)["OUTPUT"]
    if "'" not in output:  # which the validator cannot parse
        validate_gpkg.check(uri.partition("|")[0])
    assert bool(calls) == output.isascii()
    assert contents(uri) == expected
    assert expected["indexed"][1]
