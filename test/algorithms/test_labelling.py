"""Points to label: they are labelled blind, their labels are kept, and they can be saved anew."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsExpression,
    QgsExpressionContext,
    QgsField,
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType

from builders import box, point, write_raster, write_vector

EDITABLE = ["s.gpkg", "s.shp", "s.csv", "s.xlsx", "s.ods", "s.geojson", "s.sqlite"]
OTHERS = ["s.fgb", "s.gml", "s.tab", "s.dbf", "s.kml"]
LAYERS = ["all.gpkg", "all.gpkg|layername=s", "new.gpkg|layername=é s", "s.sqlite|layername=s"]
LAYERS += ["t.xlsx|layername=s", "t.geojson|layername=s", "s.shp|layername=s"]


@pytest.fixture
def classes(tmp_path):
    values = np.repeat([[1] * 25 + [2] * 15 + [3] * 10], 40, axis=0).astype(np.uint8)
    write_vector(tmp_path / "all.gpkg", [box(0, 0, 1, 1)], layer="roads", kind=["lane"])
    return write_raster(tmp_path / "map.tif", values)


@pytest.fixture
def design(run, classes, tmp_path):
    def design(name):
        given = {"MAP": classes, "COUNT": 60, "ALLOCATION": "equal", "OUTPUT": tmp_path / name}
        return run("designsample", **given)["OUTPUT"]

    return design


def label(source, count=60, field="reference", shift=0):
    layer = QgsVectorLayer(source)
    layer.startEditing()
    if layer.fields().lookupField(field) < 0:
        layer.addAttribute(QgsField(field, QMetaType.Type.QString))
    for feature in list(layer.getFeatures())[-count:]:
        code = str(int(feature["stratum"]) + shift)
        layer.changeAttributeValue(feature.id(), layer.fields().lookupField(field), code)
    assert layer.commitChanges()


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_blind(layer):
    telling = {"stratum", "weight", "design"}
    widgets = {field.name(): field.editorWidgetSetup().type() for field in layer.fields()}
    assert {name for name, kind in widgets.items() if kind == "Hidden"} == telling
    assert widgets["reference"] == "ValueMap"
    columns = layer.attributeTableConfig().columns()
    assert {column.name for column in columns if column.hidden and column.name} == telling
    assert not layer.isSpatial() or layer.renderer().type() == "singleSymbol"
    context, feature = QgsExpressionContext(), next(layer.getFeatures())
    context.setFeature(feature)
    assert QgsExpression(layer.displayExpression()).evaluate(context) == feature["point"]


@pytest.mark.parametrize("name", [*EDITABLE, *OTHERS, *LAYERS])
def test_an_unlabelled_design_is_replaced_and_opens_blind(design, name):
    first = design(name)
    assert_blind(QgsVectorLayer(first))
    assert design(name) == first
    assert_blind(QgsVectorLayer(first))


def test_a_temporary_layer_is_loaded_blind(run, project, classes):
    output = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)
    done = run("designsample", MAP=classes, OUTPUT=output)
    ((loaded, details),) = done.context.layersToLoadOnCompletion().items()
    layer = QgsProcessingUtils.mapLayerFromString(loaded, done.context)
    details.postProcessor().postProcessLayer(layer, done.context, QgsProcessingFeedback())
    assert_blind(layer)


@pytest.mark.parametrize("name", [*EDITABLE, *LAYERS])
def test_one_label_keeps_a_design_from_being_replaced(design, tmp_path, name):
    label(design(name), count=1)
    before = contents(tmp_path)
    with pytest.raises(QgsProcessingException, match=r"holds labels.*'reference'"):
        design(name)
    assert contents(tmp_path) == before


def test_labels_in_any_field_are_kept(design, tmp_path):
    label(design("s.gpkg"), field="truth")
    write_vector(tmp_path / "training.shp", [point(0, 0)], id=[3])
    for name, field in {"s.gpkg": "truth", "training.shp": "id", "training.dbf": "id"}.items():
        with pytest.raises(QgsProcessingException, match=f"holds labels.*'{field}'"):
            design(name)


def test_labels_in_the_table_of_a_provider_are_kept(run, classes, tmp_path):
    path = tmp_path / "db.sqlite"
    options = {"DATASOURCE_OPTIONS": "SPATIALITE=YES", "LAYER_NAME": "s"}
    points = write_vector(tmp_path / "p.gpkg", [point(0, 0)], reference=["1"])
    run("native:savefeatures", INPUT=points, OUTPUT=path, **options)
    with pytest.raises(QgsProcessingException, match="holds labels"):
        run(
            "designsample", MAP=classes, OUTPUT=f"spatialite:dbname='{path}' table=\"s\" (geometry)"
        )


def test_the_styles_of_the_user_stay_in_a_package(design):
    layer = QgsVectorLayer(design("s.gpkg"))
    layer.saveStyleToDatabaseV2("mine", "", True, "")
    del layer
    layer = QgsVectorLayer(design("s.gpkg"))
    assert_blind(layer)
    assert sorted(layer.listStylesInDatabase()[2]) == ["Landlearn", "mine"]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.shp", "t.geojson", "t.gpkg"])
def test_a_design_is_recognised_when_sorted_reprojected_and_saved(
    run, design, classes, tmp_path, name
):
    label(drawn := design("s.gpkg"), count=50)
    degrees = QgsCoordinateReferenceSystem("EPSG:4326")
    for algorithm, options in {
        "translategeometry": {"DELTA_X": 4, "DELTA_Y": -4},
        "orderbyexpression": {"EXPRESSION": "y"},
        "reprojectlayer": {"TARGET_CRS": degrees},
    }.items():
        output = tmp_path / (name if algorithm == "reprojectlayer" else f"{algorithm}.shp")
        drawn = run(f"native:{algorithm}", INPUT=drawn, OUTPUT=output, **options)["OUTPUT"]
    done = run("assessaccuracy", MAP=classes, REFERENCE=drawn)
    assert (done["UNLABELLED"], done["OVERALL_ACCURACY"], done["OVERALL_HIGH"]) == (10, 1, 1)
    assert 0.9 < done["OVERALL_LOW"] < 0.97


def test_a_point_that_was_dragged_is_named(run, design, classes):
    label(drawn := design("s.gpkg"))
    layer = QgsVectorLayer(drawn)
    shape = QgsGeometry(layer.getFeature(7).geometry())
    shape.translate(0, 10)
    assert layer.dataProvider().changeGeometryValues({7: shape})
    with pytest.raises(QgsProcessingException, match=r"Moved off their pixel: point 7 \(.*?7\)\."):
        run("assessaccuracy", MAP=classes, REFERENCE=drawn)


def test_labels_that_are_numbered_otherwise_need_insisting(run, design, classes):
    label(drawn := design("s.gpkg"), shift=-1)
    with pytest.raises(QgsProcessingException, match=r"0 as 1, 1 as 2, 2 as 3.*CHECK_CODES=false"):
        run("assessaccuracy", MAP=classes, REFERENCE=drawn)
    done = run("assessaccuracy", MAP=classes, REFERENCE=drawn, CHECK_CODES=False)
    assert done["OVERALL_ACCURACY"] == 0
