"""Layers read in batches hold what OGR gives feature by feature."""

import numpy as np
import pytest
from osgeo import gdal, ogr

from landlearn.core import read_table
from landlearn.core.samples import reading
from landlearn.core.samples.table import column_of

FIELDS = {
    "whole": (ogr.OFTInteger, [1, 2, 3, 4, 5]),
    "gappy": (ogr.OFTInteger64, [2**40 + 1, 7, 8, None, -1]),
    "real": (ogr.OFTReal, [0.1, 2.0, 3.0, None, -4.5]),
    "unset": (ogr.OFTReal, [None] * 5),
    "text": (ogr.OFTString, ["forêt", None, "", "a" * 200, "007"]),
}
SHAPES = ["POINT (1 2)", None, "POINT (0 0)", "POINT (3 0)", "POINT (5 6)"]


@pytest.mark.parametrize("ending", ["gpkg", "shp", "geojson", "sqlite"])
@pytest.mark.parametrize("where", [None, "whole > 1", "whole > 9"])
@pytest.mark.parametrize("batch_cells", [5, 1000])
def test_batches_match_features(tmp_path, monkeypatch, ending, where, batch_cells):
    monkeypatch.setattr(reading, "_BATCH_CELLS", batch_cells)
    memory = gdal.GetDriverByName("GPKG").Create(str(tmp_path / "source.gpkg"), 0, 0, 0, 0)
    source = memory.CreateLayer("rows", geom_type=ogr.wkbPoint)
    for name, (kind, _) in FIELDS.items():
        source.CreateField(ogr.FieldDefn(name, kind))
    for row, shape in enumerate(SHAPES):
        feature = ogr.Feature(source.GetLayerDefn())
        feature.SetGeometry(shape and ogr.CreateGeometryFromWkt(shape))
        for name, (_, values) in FIELDS.items():
            feature[name] = values[row]
        source.CreateFeature(feature)
    path = str(tmp_path / f"rows.{ending}")
    gdal.VectorTranslate(path, memory).Close()
    dataset = ogr.Open(path)
    layer = dataset.GetLayer(0)
    layer.SetAttributeFilter(where)

    table, features = read_table(layer), list(layer)

    for name in FIELDS:
        expected = column_of(feature[name] for feature in features)
        assert table.columns[name].dtype == expected.dtype
        np.testing.assert_array_equal(table.columns[name], expected)
    shapes = [feature.GetGeometryRef() for feature in features]
    assert table.geometries == [shape and bytes(shape.ExportToIsoWkb()) for shape in shapes]
