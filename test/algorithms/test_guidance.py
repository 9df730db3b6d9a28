"""The area of applicability and suggested samples, as steps of a user's work."""

import numpy as np
from qgis.core import QgsProcessingOutputLayerDefinition, QgsProcessingUtils, QgsRasterLayer

from builders import read_raster, write_raster
from landlearn.core import read_table

BANDS = "blue", "green", "red", "nir"


def test_a_cloud_is_outside_and_the_area_masks_a_map(run, qgis_process, stripes, tmp_path):
    values = read_raster(stripes.image)
    values[:, :10, :10] = 3000
    given = {"MODEL": stripes.model, "RASTERS": [write_raster(tmp_path / "new.tif", values, BANDS)]}
    done = qgis_process(
        "applicability", **given, SAMPLES=stripes.samples, OUTPUT=tmp_path / "a.tif"
    )
    (area,) = read_raster(done["OUTPUT"])
    assert not area[:10, :10].any() and area[10:].mean() > 0.9
    assert done["INSIDE_SHARE"] == area.mean()
    layer = QgsRasterLayer(done["OUTPUT"])
    assert [entry.label for entry in layer.renderer().classes()] == ["outside", "inside"]
    mapped = run("predict", **given, MASK=done["OUTPUT"], OUTPUT=tmp_path / "map.tif")
    assert (read_raster(mapped["OUTPUT"])[0] == np.where(area, stripes.truth, 255)).all()


def test_suggested_points_are_labelled_from_a_menu_and_sampled(run, project, stripes, tmp_path):
    values = read_raster(stripes.image)
    values[:, 30:] = np.random.default_rng(0).uniform(1000, 1800, values[:, 30:].shape)
    image = write_raster(tmp_path / "mixed.tif", values, BANDS)
    maps = run("predict", MODEL=stripes.model, RASTERS=[image], PROBABILITY=tmp_path / "p.tif")
    output = QgsProcessingOutputLayerDefinition(str(tmp_path / "points.gpkg"), project)
    done = run("suggestsamples", PROBABILITY=maps["PROBABILITY"], COUNT=6, OUTPUT=output)
    layer = QgsProcessingUtils.mapLayerFromString(done["OUTPUT"], done.context)
    details = done.context.layerToLoadOnCompletionDetails(done["OUTPUT"])
    details.postProcessor().postProcessLayer(layer, done.context, None)
    field = layer.fields().indexOf("class")
    menu = layer.editorWidgetSetup(field).config()["map"]
    assert menu[1:] == [{name: name} for name in ("crop", "forest", "water")]
    labels = {feature.id(): {field: feature["first"]} for feature in layer.getFeatures()}
    assert layer.dataProvider().changeAttributeValues(labels)
    sampling = {"RASTERS": [image], "TRAINING": layer, "CLASS_FIELD": "class"}
    table = read_table(run("samplerasters", **sampling, OUTPUT=tmp_path / "new.gpkg")["OUTPUT"])
    assert len(table) == 6 and set(table.columns["class"]) <= {"crop", "forest", "water"}
