"""Inputs are read as QGIS shows them."""

import os
import shutil

import numpy as np
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)

from builders import NORTH, UTM, WEST, point, write_raster, write_vector

VALUES = np.array([[0, 5, 6, 9]], np.uint8)
POINTS = [point(column, 0) for column in range(4)]


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", VALUES, ["b"])


@pytest.fixture
def points(tmp_path):
    return write_vector(tmp_path / "points.gpkg", POINTS, n=[0, 1, 2, 3])


@pytest.fixture
def sampled(run):
    """The values of the band `b` under some features, with None for NULL."""

    def sampled(raster, training):
        done = run("samplerasters", RASTERS=[raster], TRAINING=training, OUTPUT="memory:")
        rows = done.context.getMapLayer(done["OUTPUT"]).getFeatures()
        return [row["b"] if isinstance(row["b"], int | float) else None for row in rows]

    return sampled


def test_a_crs_set_on_a_raster_layer_wins(sampled, points, tmp_path):
    layer = QgsRasterLayer(write_raster(tmp_path / "wrong.tif", VALUES, ["b"], crs="EPSG:32610"))
    layer.setCrs(QgsCoordinateReferenceSystem(UTM))
    assert sampled(layer, points) == [0, 5, 6, 9]


def test_a_crs_set_on_a_vector_layer_wins(sampled, image, tmp_path):
    layer = QgsVectorLayer(write_vector(tmp_path / "wrong.gpkg", POINTS, crs="EPSG:32610"))
    layer.setCrs(QgsCoordinateReferenceSystem(UTM))
    assert sampled(image, layer) == [0, 5, 6, 9]


def test_layers_without_a_crs_are_sampled(sampled, tmp_path):
    image = write_raster(tmp_path / "image.tif", VALUES, ["b"], crs="")
    assert sampled(image, write_vector(tmp_path / "p.gpkg", POINTS, crs="")) == [0, 5, 6, 9]


def test_nodata_set_on_a_layer_wins(sampled, points, tmp_path):
    path = write_raster(tmp_path / "image.tif", VALUES, ["b"], nodata=0)
    assert sampled(path, points) == [None, 5, 6, 9]
    layer = QgsRasterLayer(path)
    layer.dataProvider().setUseSourceNoDataValue(1, False)
    from_5_to_under_9 = QgsRasterRange(5, 9, QgsRasterRange.BoundsType.IncludeMin)
    layer.dataProvider().setUserNoDataValue(1, [from_5_to_under_9])
    assert sampled(layer, points) == [0, None, None, 9]


def test_only_selected_and_filtered_features_are_used(sampled, project, image, points):
    layer = project.addMapLayer(QgsVectorLayer(points, "points"))
    layer.setSubsetString("n > 0")
    assert sampled(image, layer.id()) == [5, 6, 9]
    layer.selectByExpression("n != 2")
    assert sampled(image, QgsProcessingFeatureSourceDefinition(layer.id(), True)) == [5, 9]


def test_the_second_layer_of_a_geopackage_is_used(sampled, image, points):
    write_vector(points, POINTS[2:], layer="second")
    assert sampled(image, f"{points}|layername=second") == [6, 9]


def test_an_invalid_polygon_is_sampled(sampled, image, tmp_path):
    corners = [(0, 5), (40, -15), (40, 5), (0, -15), (0, 5)]
    bow_tie = f"POLYGON (({', '.join(f'{WEST + x} {NORTH + y}' for x, y in corners)}))"
    assert sampled(image, write_vector(tmp_path / "bow.gpkg", [bow_tie])) == [0, 5, 6, 9]


def test_a_package_that_was_saved_since_it_was_opened_is_read(qgis, stripes, tmp_path):
    path = shutil.copy(stripes.training, tmp_path)
    parameters = {**stripes.sampling, "TRAINING": path, "OUTPUT": str(tmp_path / "s.csv")}
    algorithm = qgis.processingRegistry().algorithmById("landlearn:samplerasters")
    context = QgsProcessingContext()
    assert algorithm.checkParameterValues(parameters, context)[0]
    os.utime(path, (os.path.getmtime(path) + 10,) * 2)
    assert algorithm.run(parameters, context, QgsProcessingFeedback())[1]
