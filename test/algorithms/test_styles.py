"""Class names and colours, from the training layer's style to the layers that QGIS opens."""

import pytest
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFeatureRequest,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from builders import scene

CLASSES = [(0, "Water", "#0000ff"), (20, "Forêt <b>", "#008000"), (300, "Town", "#ff0000")]
TEMPORARY = "TEMPORARY_OUTPUT"


@pytest.fixture
def styled(tmp_path):
    """An image, and a training layer categorised as CLASSES."""
    image, polygons, _ = scene(tmp_path, [code for code, _, _ in CLASSES])
    layer, categories = QgsVectorLayer(polygons, "training"), []
    for code, name, colour in CLASSES:
        symbol = QgsSymbol.defaultSymbol(layer.geometryType())
        symbol.setColor(QColor(colour))
        categories.append(QgsRendererCategory(code, symbol, name))
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    return image, layer


def palette(layer):
    return [(entry.value, entry.label, entry.color.name()) for entry in layer.renderer().classes()]


def loaded(done):
    """The layers of a run, opened and post-processed as the desktop does."""
    layers = []
    for place, details in done.context.layersToLoadOnCompletion().items():
        layers.append(QgsProcessingUtils.mapLayerFromString(place, done.context))
        details.postProcessor().postProcessLayer(layers[-1], done.context, QgsProcessingFeedback())
    return layers


@pytest.mark.parametrize(
    ("kind", "samples"),
    [("project", "s.gpkg"), ("memory", "s.csv"), ("qml", "s.shp"), ("package", "s.xlsx")],
)
def test_a_categorised_style_reaches_the_map(run, project, styled, tmp_path, kind, samples):
    image, layer = styled
    given = layer.source()
    if kind == "project":
        given = project.addMapLayer(layer).id()
    elif kind == "memory":
        given = layer.materialize(QgsFeatureRequest())
        given.setRenderer(layer.renderer().clone())
    elif kind == "qml":
        layer.saveNamedStyle(str(tmp_path / "training.qml"))
    else:
        save = getattr(layer, "saveStyleToDatabaseV2", None) or layer.saveStyleToDatabase
        save("classes", "", True, "")
    samples = tmp_path / samples
    run("samplerasters", RASTERS=[image], TRAINING=given, CLASS_FIELD="class", OUTPUT=samples)
    model = run("trainrandomforest", SAMPLES=samples, TREES=5, FOLDS=2, MODEL=TEMPORARY)["MODEL"]
    done = run("predict", MODEL=model, RASTERS=[image], OUTPUT=tmp_path / "map.tif")
    assert palette(QgsRasterLayer(done["OUTPUT"])) == CLASSES


def test_maps_are_styled_when_loaded_on_completion(run, project, styled):
    image, layer = styled
    output = QgsProcessingOutputLayerDefinition(TEMPORARY, project)
    done = run(
        "classifyimage",
        RASTERS=[image],
        TRAINING=layer,
        CLASS_FIELD="class",
        HYPERPARAMETERS="trees=5",
        OUTPUT=output,
        PROBABILITY=output,
        UNCERTAINTY=output,
    )
    layers = {layer.source(): layer for layer in loaded(done)}
    assert palette(layers[done["OUTPUT"]]) == CLASSES
    for name, top in (("PROBABILITY", 100), ("UNCERTAINTY", 1)):
        renderer = layers[done[name]].renderer()
        assert (renderer.type(), renderer.classificationMax()) == ("singlebandpseudocolor", top)


@pytest.mark.parametrize("place", [TEMPORARY, "{}/samples.gpkg", "{}/training.gpkg|layername=s"])
def test_samples_are_styled_when_loaded_on_completion(run, project, styled, tmp_path, place):
    image, training = styled
    output = QgsProcessingOutputLayerDefinition(place.format(tmp_path), project)
    done = run(
        "samplerasters", RASTERS=[image], TRAINING=training, CLASS_FIELD="class", OUTPUT=output
    )
    assert list(done.context.layersToLoadOnCompletion()) == [done["OUTPUT"]]
    (layer,) = loaded(done)
    categories = layer.renderer().categories()
    assert layer.featureCount() == 12 * 36
    assert [(c.value(), c.label(), c.symbol().color().name()) for c in categories] == CLASSES


def test_a_map_never_takes_the_style_file_of_an_input(run, styled, tmp_path):
    image, layer = styled
    given = {"RASTERS": [image], "TRAINING": layer.source(), "CLASS_FIELD": "class"}
    given |= {"HYPERPARAMETERS": "trees=5", "FOLDS": 2, "OUTPUT": tmp_path / "training.tif"}
    run("classifyimage", **given)
    run("classifyimage", **given)
    layer.saveNamedStyle(str(tmp_path / "training.qml"))
    with pytest.raises(QgsProcessingException, match=r"training\.qml"):
        run("classifyimage", **given)
    assert "categorizedSymbol" in (tmp_path / "training.qml").read_text()
