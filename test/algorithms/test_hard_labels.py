"""The awkward labels that users bring, from the layer to the map."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtGui import QTransform

from builders import (
    DATA,
    NORTH,
    UTM,
    WEST,
    box,
    needs_data,
    point,
    read_raster,
    write_raster,
    write_vector,
)
from landlearn.core import load_model, read_table
from landlearn.core.runtime.spatial import gdal_errors

QUICK = {"HYPERPARAMETERS": "trees=10", "FOLDS": 2}
BOXES = [box(12 * stripe + 3, row, 6, 6) for stripe in range(3) for row in range(1, 40, 10)]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sample(run):
    """The columns and the log from a raster whose band `at` holds `100 * row + column`."""
    write_raster("at.tif", np.arange(10_000, dtype=np.uint16).reshape(100, 100), ["at"])

    def sample(training=None, **more):
        labels = {"TRAINING": training, "CLASS_FIELD": "c"} if training else {}
        done = run("samplerasters", RASTERS=["at.tif"], **labels | more, OUTPUT="s.gpkg")
        return {n: cells.tolist() for n, cells in read_table("s.gpkg").columns.items()}, done.log

    return sample


@pytest.fixture
def classify(run, stripes):
    def classify(labels, shapes=BOXES, **more):
        Path("t.gpkg").unlink(missing_ok=True)
        given = {"TRAINING": write_vector("t.gpkg", shapes, c=labels), "CLASS_FIELD": "c"} | more
        outputs = {"OUTPUT": "map.tif", "MODEL": "model"}
        return run("classifyimage", RASTERS=[stripes.image], **given, **QUICK, **outputs)

    return classify


def scratch(shapes, labels, name="scratch"):
    """A memory layer of geometries in pixel coordinates."""
    kind = QgsWkbTypes.displayString(QgsGeometry.fromWkt(shapes[0]).wkbType())
    layer = QgsVectorLayer(f"{kind}?crs={UTM}&field=c:integer", name, "memory")
    for shape, label in zip(shapes, labels, strict=True):
        feature, geometry = QgsFeature(layer.fields()), QgsGeometry.fromWkt(shape)
        assert not geometry.isNull()
        geometry.transform(QTransform(10, 0, 0, -10, WEST, NORTH))
        feature.setGeometry(geometry)
        feature["c"] = label
        assert layer.dataProvider().addFeature(feature)
    return layer


def legend_of(path):
    layer = QgsRasterLayer(path)
    return {entry.value: entry.label for entry in layer.renderer().classes()}


@pytest.mark.parametrize(
    "labels",
    [
        (0, 1, 2),
        (300, 20, 10),
        (-1, 0, 1),
        (255, 0, 1),
        (255, 65535, 0),
        (-32768, 255, 1),
        (2**31 - 1, 2**31 - 2, -9999),
        (1.0, 0.0, 12.0),
        ("1.0", " 007", "-3"),
    ],
    ids=str,
)
def test_the_map_holds_exactly_the_codes(classify, stripes, labels):
    codes = np.array([int(float(label)) for label in labels])
    classify([label for label in labels for _ in range(4)])
    assert (read_raster("map.tif") == codes[stripes.truth - 1]).all()
    provider = (layer := QgsRasterLayer("map.tif")).dataProvider()
    assert provider.sourceHasNoDataValue(1) and provider.sourceNoDataValue(1) not in codes
    assert [entry.value for entry in layer.renderer().classes()] == sorted(codes)


@pytest.mark.parametrize("step", [1, -1])
def test_text_labels_get_stable_codes_and_merges_are_logged(classify, stripes, step):
    labels = ["水"] * 4 + ["forêt"] * 3 + ["fore\u0302t"] + ["Forest"] * 3 + ["forest "]
    done = classify(labels[::step], BOXES[::step])
    assert legend_of("map.tif") == {1: "Forest", 2: "forêt", 3: "水"}
    assert (read_raster("map.tif") == 4 - stripes.truth).all()
    assert "Merged the labels 'Forest', 'forest ' as 'Forest'" in done.log


def test_a_number_among_names_is_a_name(classify):
    classify(["1.0", "1"] * 2 + ["水"] * 4 + ["2.5"] * 4)
    assert legend_of("map.tif") == {1: "1", 2: "2.5", 3: "水"}


def test_empty_labels_and_geometries_and_points_outside_are_counted(sample):
    shapes = [point(column, 0) for column in range(7)]
    shapes += [None, "POINT EMPTY", "POLYGON EMPTY", point(-1, 0), point(100, 0)]
    labels = ["a", None, "", " ", "NULL", "n/a", "b", *"aaaaa"]
    columns, log = sample(write_vector("t.gpkg", shapes, c=labels))
    assert (columns["at"], columns["class"]) == ([0, 6], ["a", "b"])
    assert "Skipped 5 without a label" in log
    assert "3 features without a geometry" in log and "2 features outside the rasters" in log


@pytest.mark.parametrize("labels", [[0, None, 2], [0.0, None, 2.0]], ids=str)
def test_a_null_among_numbers_is_not_class_0(sample, labels):
    columns, _ = sample(write_vector("t.gpkg", [point(n, 0) for n in range(3)], c=labels))
    assert (columns["at"], columns["class"]) == ([0, 2], [0, 2])


SQUARE = [0, 1, 100, 101]
DISC = [100 * r + c for r in range(6) for c in range(6) if np.hypot(r - 2.5, c - 2.5) < 3]


@pytest.mark.parametrize(
    ("shape", "pixels"),
    [
        ("POLYGON ((0 0, 4 2, 4 0, 0 2, 0 0))", [0, 3, 100, 103]),
        ("POLYGON ((0 0, 2 0, 2 2, 0 2))", SQUARE),
        ("POLYGON ((0 0, 3 0, 3 1, 0 1, 0 0), (1.1 .1, 1.9 .1, 1.5 .9, 1.1 .1))", [0, 2]),
        ("MULTIPOLYGON (((0 0, 2 0, 2 1, 0 1, 0 0)), ((1 0, 3 0, 3 1, 1 1, 1 0)))", [0, 1, 2]),
        ("CURVEPOLYGON (CIRCULARSTRING (0 3, 3 0, 6 3, 3 6, 0 3))", DISC),
        ("MULTISURFACE (CURVEPOLYGON (CIRCULARSTRING (0 3, 6 3, 0 3)))", DISC),
        ("POLYGON Z ((0 0 5, 2 0 6, 2 2 7, 0 2 8, 0 0 5))", SQUARE),
        ("POLYGON ZM ((0 0 5 1, 2 0 6 1, 2 2 7 1, 0 2 8 1, 0 0 5 1))", SQUARE),
        ("TRIANGLE ((0 0, 2.2 0, 0 2.2, 0 0))", [0, 1, 100]),
        ("POLYGON ((3.1 1.1, 3.2 1.1, 3.2 1.2, 3.1 1.1))", [103]),
        ("POLYGON ((3.1 1.1, 3.2 1.1, 3.1 1.1))", [103]),
        ("LINESTRING (0.5 0.2, 2.5 0.2, 2.5 1.5)", [0, 1, 2, 102]),
        ("LINESTRING (3.1 1.1, 3.1 1.1)", [103]),
        ("LINESTRING (-1e6 0.5, 1.5 0.5)", [0, 1]),
        ("COMPOUNDCURVE ((0.5 0.5, 1.5 0.5), CIRCULARSTRING (1.5 .5, 2 .7, 2.5 .5))", [0, 1, 2]),
        ("POINT Z (3.5 1.5 9)", [103]),
        ("GEOMETRYCOLLECTION (POINT (5.5 0.5), POLYGON ((0 0, 1 0, 1 1, 0 1, 0 0)))", [0, 5]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_geometry_is_sampled_as_one_group(sample, shape, pixels):
    columns, _ = sample(scratch([shape], [1]))
    assert columns["at"] == pixels
    assert set(columns["group_id"]) == {1}


def test_a_polygon_that_only_grazes_the_raster_is_skipped_and_counted(sample):
    columns, log = sample(write_vector("t.gpkg", [box(-9, 0, 9.3, 2), box(5, 0, 1, 1)], c=[1, 1]))
    assert columns["at"] == [5] and "1 feature with no pixel" in log


def test_a_pixel_of_two_classes_is_dropped_and_one_of_one_class_kept_once(sample):
    shapes = [box(0, 0, 3, 1), box(2, 0, 3, 1), box(4, 0, 2, 1), point(0, 0)]
    columns, log = sample(write_vector("t.gpkg", shapes, c=["a", "b", "B", "b"]))
    assert (columns["at"], columns["class"]) == ([1, 3, 4, 5], ["a", "b", "b", "b"])
    assert "2 pixels claimed by two classes" in log


def test_unsaved_edits_expressions_and_limits_choose_the_features(sample, project):
    points = write_vector("t.gpkg", [point(n, 0) for n in range(4)], c=[1, 2, 3, 4])
    layer = project.addMapLayer(QgsVectorLayer(points, "points"))
    layer.startEditing()
    layer.deleteFeature(1)
    layer.changeAttributeValue(2, 1, 9)
    assert sample(layer.id())[0]["class"] == [9, 3, 4]
    chosen = QgsProcessingFeatureSourceDefinition(layer.id())
    chosen.filterExpression = "c < 5"
    assert sample(chosen)[0]["class"] == [3, 4]
    layer.rollBack()
    assert sample(QgsProcessingFeatureSourceDefinition(layer.id(), False, 2))[0]["class"] == [1, 2]
    with pytest.raises(QgsProcessingException, match=r"'points'.*selection"):
        sample(QgsProcessingFeatureSourceDefinition(layer.id(), True))


def test_two_layers_of_one_name_are_never_confused(run, sample, project):
    layers = [project.addMapLayer(scratch([f"POINT ({n}.5 0.5)"], [n], "twin")) for n in (1, 2)]
    for n, layer in enumerate(layers, 1):
        assert sample(layer)[0]["at"] == sample(layer.id())[0]["at"] == [n]
    with pytest.raises(QgsProcessingException, match=r"TRAINING.*2 layers.*'twin'"):
        sample("twin")
    project.addMapLayer(QgsRasterLayer("at.tif", "twin"))
    project.removeMapLayer(layers[0].id())
    run("samplerasters", RASTERS=["twin"], TRAINING="twin", OUTPUT="s.gpkg")
    assert read_table("s.gpkg").numbers("at").tolist() == [2]
    project.addMapLayer(QgsRasterLayer("at.tif", "twin"))
    with pytest.raises(QgsProcessingException, match=r"RASTERS.*2 layers.*'twin'"):
        run("samplerasters", RASTERS=["twin"], TRAINING="twin", OUTPUT="memory:")


def test_the_cap_is_seeded_and_shared_by_a_huge_and_a_tiny_polygon(sample):
    shapes = [box(-(10**6), 10, 2 * 10**6, 10**6), box(0, 0, 2, 2), box(5, 0, 3, 3)]
    training = write_vector("t.gpkg", shapes, c=[1, 1, 2])
    columns, log = sample(training, MAX_PER_CLASS=100)
    assert Counter(columns["class"]) == {1: 100, 2: 9}
    assert sorted(Counter(columns["group_id"]).values()) == [4, 9, 96]
    assert "keeps 109 of the 9,013" in log
    assert 4500 < np.mean(columns["at"][13:]) < 6500
    assert sample(training, MAX_PER_CLASS=100, THREADS=1)[0] == columns
    assert sample(training, MAX_PER_CLASS=100, SEED=1)[0]["at"] != columns["at"]


def test_one_class_is_refused(classify):
    with pytest.raises(QgsProcessingException, match=r"only one class, 'a'"):
        classify(["a"] * 11 + ["A"])


def test_a_class_of_one_sample_is_trained_and_named(classify):
    done = classify([*"aaaabbbb", "rare"], [*BOXES[:8], point(30, 5)])
    assert load_model(done["MODEL"]).legend.names == ["a", "b", "rare"]
    assert any("rare" in line and "assess" in line for line in done.log.splitlines())


@pytest.mark.parametrize(
    "shapes",
    [
        [point(n, n) for n in range(12)],
        [box(n, 0, 1, 9) for n in range(30)],
        [box(n % 30, n // 30 * 2, 1, 2) for n in range(300)],
    ],
    ids=len,
)
def test_unique_ids_are_refused_as_classes(classify, shapes):
    with pytest.raises(QgsProcessingException, match=r"'t'.* unique ids") as caught:
        classify(list(range(len(shapes))), shapes)
    assert "field 'class'" not in str(caught.value)


def test_the_primary_key_of_a_few_polygons_earns_a_warning(classify):
    assert "'fid' of 't' is the layer's own id" in classify([1] * 12, CLASS_FIELD="fid").log


@needs_data
def test_an_id_that_repeats_the_class_is_no_feature(run):
    folder = DATA / "nc_landsat7"
    sampling = {"RASTERS": [folder / "landsat7_2000.tif"], "TRAINING": folder / "points.gpkg"}
    run("samplerasters", **sampling, CLASS_FIELD="label", KEEP_FIELDS=["id"], OUTPUT="s.gpkg")
    columns = dict(read_table("s.gpkg").columns)
    bands = [name for name in columns if name not in ("fid", "class", "group_id", "src_id")]
    assert len(bands) == 6
    own = {name: columns[name] for name in ("class", *bands)}
    write_vector("own.gpkg", **own, id=columns["src_id"], code=10 * columns["src_id"])
    for samples in ("s.gpkg", "own.gpkg"):
        done = run("trainrandomforest", SAMPLES=samples, TREES=5, FOLDS=2, MODEL="model")
        assert list(load_model(done["MODEL"]).sampled) == bands


@pytest.mark.parametrize(
    ("kind", "codes", "nodata"),
    [("uint8", [0, 255], 9), ("int16", [-1, 300], -9999), ("float32", [0, 2], np.nan)],
)
def test_a_label_raster_gives_exactly_its_codes(sample, kind, codes, nodata):
    place = (WEST - 20, 20, 0, NORTH, 0, -20)
    labels = np.array([[7, codes[0], nodata, codes[1]]], kind)
    columns, _ = sample(LABEL_RASTER=write_raster("l.tif", labels, (), nodata, place))
    assert columns["at"] == [0, 1, 4, 5, 100, 101, 104, 105]
    assert columns["class"] == np.repeat(codes, 2).tolist() * 2


def test_class_names_that_are_not_utf_8_are_read(sample):
    with gdal_errors("translating"):
        gdal.Translate("l.dat", write_raster("l.tif", np.uint8([[0, 1]])), format="ENVI").Close()
    Path("l.dat.aux.xml").unlink(missing_ok=True)
    with open("l.hdr", "ab") as header:
        header.write("classes = 2\nclass names = {eau, forêt}\n".encode("latin-1"))
    assert sample(LABEL_RASTER="l.dat")[0]["class_name"] == ["eau", r"for\xeat"]
