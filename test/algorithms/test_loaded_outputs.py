"""A rerun onto a file that the project shows, on a worker thread as in the desktop."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QEventLoop, QTimer

from builders import read_raster, scene


def in_background(project, name, output, **parameters):
    """Whether the run succeeded, its log, and the layers that QGIS would then add."""
    context, feedback, loop = QgsProcessingContext(), QgsProcessingFeedback(), QEventLoop()
    context.setProject(project)
    parameters["OUTPUT"] = QgsProcessingOutputLayerDefinition(str(output), project)
    algorithm = QgsApplication.processingRegistry().algorithmById(f"landlearn:{name}")
    task = QgsProcessingAlgRunnerTask(algorithm, parameters, context, feedback)
    task.executed.connect(lambda succeeded, _: loop.exit(succeeded))
    QgsApplication.taskManager().addTask(task)
    QTimer.singleShot(120_000, loop.quit)
    return bool(loop.exec()), feedback.textLog(), list(context.layersToLoadOnCompletion())


def pixels(layer):
    block = layer.dataProvider().block(1, layer.extent(), layer.width(), layer.height())
    return bytes(block.data())


def replaced_but_open(folder):
    """Linux lets an open file be replaced, and lists it as deleted. Windows would have refused."""
    handles = Path("/proc/self/fd").iterdir() if sys.platform == "linux" else ()
    paths = map(os.path.realpath, handles)
    return [path for path in paths if str(folder) in path and path.endswith("(deleted)")]


def test_a_raster_layer_shows_the_new_map_and_legend(project, stripes, tmp_path):
    path = shutil.copy(stripes.map, tmp_path / "map.tif")
    layer = project.addMapLayer(QgsRasterLayer(str(path), "My map"))
    layer.setOpacity(0.5)
    old = pixels(layer)
    image, training, _ = scene(tmp_path, ["c", "b", "a"])
    given = {"RASTERS": [image], "TRAINING": training, "CLASS_FIELD": "class", "FOLDS": 2}
    done, log, added = in_background(
        project, "classifyimage", path, HYPERPARAMETERS="trees=5", **given
    )
    assert done, log
    new = pixels(layer)
    assert old != new == read_raster(path).tobytes()
    assert [entry.label for entry in layer.renderer().classes()] == ["a", "b", "c"]
    assert (layer.name(), layer.opacity(), added) == ("My map", 0.5, [])
    assert replaced_but_open(tmp_path) == []


@pytest.mark.parametrize("name", ["s.gpkg", "s.shp", "s.geojson", "training.gpkg|layername=s"])
def test_a_vector_layer_shows_the_new_features_and_legend(run, project, stripes, tmp_path, name):
    shutil.copy(stripes.training, tmp_path)
    other = project.addMapLayer(QgsVectorLayer(f"{tmp_path}/training.gpkg|layername=training"))
    path = run("samplerasters", **stripes.sampling, MAX_PER_CLASS=5, OUTPUT=tmp_path / name)
    source = path["OUTPUT"] + ("|layername=s" if name == "s.gpkg" else "")
    layer = project.addMapLayer(QgsVectorLayer(source, "samples"))
    assert len(list(layer.getFeatures())) == 15
    given = {"MODEL": stripes.model, "INPUT": stripes.samples}
    done, log, added = in_background(project, "predictfeatures", tmp_path / name, **given)
    assert done, log
    predicted = [feature["predicted"] for feature in layer.getFeatures()]
    assert len(predicted) == layer.featureCount() == 12 * 36
    assert {each.label() for each in layer.renderer().categories()} >= set(predicted)
    assert (added, len(list(other.getFeatures())), replaced_but_open(tmp_path)) == ([], 12, [])


def test_a_layer_that_is_being_edited_is_not_replaced(project, stripes, tmp_path):
    path = shutil.copy(stripes.samples, tmp_path)
    layer = project.addMapLayer(QgsVectorLayer(path))
    layer.startEditing()
    done, log, _ = in_background(project, "samplerasters", path, **stripes.sampling)
    assert not done and "is being edited in QGIS" in log
    layer.rollBack()


def test_a_layer_is_opened_again_if_the_files_cannot_be_replaced(run, project, stripes, tmp_path):
    path = run("samplerasters", **stripes.sampling, MAX_PER_CLASS=5, OUTPUT=tmp_path / "s.gml")
    layer = project.addMapLayer(QgsVectorLayer(path["OUTPUT"]))
    (tmp_path / "s.xsd").unlink()
    (tmp_path / "s.xsd").mkdir()
    done, log, _ = in_background(project, "samplerasters", path["OUTPUT"], **stripes.sampling)
    assert not done and "s.xsd is not a file" in log
    assert len(list(layer.getFeatures())) == 15
