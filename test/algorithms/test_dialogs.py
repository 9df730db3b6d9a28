"""Processing's own dialogs, drawn offscreen, and what they add to the project."""

import pytest
from processing.core.ProcessingConfig import ProcessingConfig
from processing.gui.AlgorithmDialog import AlgorithmDialog
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsFeature,
    QgsProcessingOutputLayerDefinition,
    QgsRasterLayer,
    QgsRenderContext,
    QgsVectorLayer,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEventLoop
from qgis.PyQt.QtWidgets import QTextEdit

from builders import read_raster
from landlearn.algorithms import ALGORITHMS
from landlearn.algorithms.framework.styling import DropDown, by_class
from landlearn.core.rasters.legend import LandClass, Legend

NAMES = [algorithm().name() for algorithm in ALGORITHMS]
CLASSES = LandClass(1, "crop", "#e6ab02"), LandClass(2, "water", "#1f78b4")


@pytest.fixture
def dialog(qgis, project, stripes):
    """`dialog("predict", RASTERS=...)` opens one over the scene's layers, and fills it in."""
    ProcessingConfig.initialize()
    layers = QgsRasterLayer(str(stripes.image), "image"), QgsVectorLayer(stripes.samples, "samples")
    project.addMapLayers(layers)
    opened = []

    def dialog(name, **parameters):
        algorithm = qgis.processingRegistry().createAlgorithmById(f"landlearn:{name}")
        opened.append(AlgorithmDialog(algorithm))
        for key, value in parameters.items():
            widget(opened[-1], key).setParameterValue(value, opened[-1].processingContext())
        return opened[-1]

    yield dialog
    for each in opened:
        if not sip.isdeleted(each):
            sip.delete(each)


def widget(dialog, name):
    return dialog.mainWidget().wrappers[name]


def value(dialog, name):
    return widget(dialog, name).parameterValue()


def finish(dialog, cancel=False):
    """Press Run, wait for the task, and give its results, which are empty unless it succeeded."""
    loop, results, tasks = QEventLoop(), {}, QgsApplication.taskManager()
    dialog.algorithmFinished.connect(lambda _, given: results.update(given))
    tasks.allTasksFinished.connect(loop.quit)
    dialog.runAlgorithm()
    assert tasks.countActiveTasks() == 1
    if cancel:
        dialog.feedback.progressChanged.connect(dialog.cancelButton().click)
    loop.exec()
    return results


@pytest.mark.parametrize("name", NAMES)
def test_a_dialog_starts_with_the_defaults_and_with_optional_inputs_empty(dialog, name):
    opened = dialog(name)
    for definition in opened.algorithm().parameterDefinitions():
        shown, default = value(opened, definition.name()), definition.defaultValue()
        if default == "reference":
            assert not shown, "the layer has no such field"
        elif default not in (None, ""):
            assert shown == default, definition.name()
        elif definition.flags() & Qgis.ProcessingParameterFlag.Optional:
            is_class = definition.name() == "CLASS_FIELD" and shown == "class"
            assert definition.isDestination() or is_class or not shown, definition.name()


def test_the_class_field_follows_its_layer(dialog, stripes):
    assert not value(dialog("samplerasters"), "CLASS_FIELD")
    assert value(dialog("samplerasters", TRAINING=stripes.samples), "CLASS_FIELD") == "class"


def test_a_small_gamma_is_not_rounded_to_zero(dialog):
    assert value(dialog("trainsvm", GAMMA=2e-8), "GAMMA") == pytest.approx(2e-8)


def test_a_temporary_model_makes_a_map_that_lies_on_top(dialog, project, stripes):
    trained = finish(dialog("trainrandomforest", SAMPLES=stripes.samples, TREES=10))
    assert not value(dialog("objectfeatures"), "MODEL")
    doubt = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)
    predict = dialog("predict", RASTERS=[str(stripes.image)], UNCERTAINTY=doubt)
    assert value(predict, "MODEL") == trained["MODEL"]
    maps = finish(predict)
    assert (read_raster(maps["OUTPUT"])[0] == stripes.truth).all()
    nodes = project.layerTreeRoot().findLayers()[:3]
    assert [node.name() for node in nodes] == ["Class map", "Class probabilities", "Uncertainty"]
    assert [entry.label for entry in nodes[0].layer().renderer().classes()] == [
        "crop",
        "forest",
        "water",
    ]


def test_cancel_adds_nothing_to_the_project(dialog, project, stripes):
    opened = dialog("classifyimage", RASTERS=[str(stripes.image)], TRAINING=str(stripes.training))
    assert finish(opened, cancel=True) == {}
    assert "Cancelled. Nothing was written." in opened.findChild(QTextEdit, "txtLog").toPlainText()
    assert project.count() == 2


def test_an_output_left_blank_in_a_batch_is_not_loaded(run, project, stripes, tmp_path):
    places = {"OUTPUT": str(tmp_path / "map.tif"), "PROBABILITY": ""}
    outputs = {key: QgsProcessingOutputLayerDefinition(places[key], project) for key in places}
    done = run("predict", MODEL=stripes.model, RASTERS=[stripes.image], **outputs)
    assert list(done.context.layersToLoadOnCompletion()) == [places["OUTPUT"]]


@pytest.mark.parametrize("is_text", [True, False])
@pytest.mark.parametrize("shape", ["Point", "LineString", "Polygon"])
def test_features_without_a_label_are_drawn(shape, is_text):
    layer = QgsVectorLayer(f"{shape}?field=class:{'string' if is_text else 'int'}", "", "memory")
    by_class("class", Legend(CLASSES, is_text))(layer)
    renderer, context = layer.renderer(), QgsRenderContext()
    renderer.startRender(context, layer.fields())
    is_drawn = renderer.willRenderFeature(QgsFeature(layer.fields()), context)
    renderer.stopRender(context)
    assert is_drawn


@pytest.mark.parametrize(
    ("is_text", "as_labelled", "stored"),
    [(True, True, "water"), (True, False, "2"), (False, True, "2")],
)
def test_a_drop_down_stores_codes_or_labels(is_text, as_labelled, stored):
    layer = QgsVectorLayer("Point?field=class:string", "", "memory")
    DropDown("class", Legend(CLASSES, is_text), as_labelled)(layer)
    assert layer.editorWidgetSetup(0).config()["map"][-1] == {"water": stored}
