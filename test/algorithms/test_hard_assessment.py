"""Designing a sample and assessing a map, as users do and with the inputs that trip tools up."""

import re
from pathlib import Path

import numpy as np
import pytest
import worked_examples as papers
from osgeo import gdal
from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsVectorLayer,
)

from builders import box, point, write_raster, write_vector
from landlearn.core import Legend, read_table
from landlearn.core.rasters.legend import ClassStyle
from landlearn.core.rasters.writer import class_style
from landlearn.core.runtime.spatial import gdal_errors

CHOICES = {"Crop": "1", "Forêt <b>": "2", "Water": "3"}
PIXEL_HA = 0.01 / 0.9996**2  # on the central meridian of UTM


def style(path, names):
    class_styles = {code: ClassStyle(name, "") for code, name in enumerate(names, 1)}
    Path(path).with_suffix(".qml").write_text(
        class_style(Legend.from_codes(class_styles, class_styles)), "utf-8"
    )


@pytest.fixture
def classes(tmp_path):
    """A styled map of 1,000, 600 and 400 pixels, in columns from 0, 25 and 40."""
    values = np.repeat([[1] * 25 + [2] * 15 + [3] * 10], 40, axis=0).astype(np.uint8)
    path = write_raster(tmp_path / "map.tif", values)
    style(path, CHOICES)
    return path


@pytest.fixture
def assess(run, classes, tmp_path):
    """Assess `classes` with points whose labels are given for each class of the map."""

    def assess(*labels, **parameters):
        places = [
            point(at, row)
            for at, own in zip((0, 25, 40), labels, strict=True)
            for row in range(len(own))
        ]
        cells = [label for own in labels for label in own]
        given = {
            "MAP": classes,
            "REFERENCE": write_vector(tmp_path / "points.gpkg", places, reference=cells),
            "DESIGN": "stratified",
        }
        return run("assessaccuracy", **given | outputs(tmp_path) | parameters)

    return assess


def outputs(folder):
    names = {"OUTPUT": "classes.gpkg", "MATRIX": "matrix.csv", "REPORT": "report.html"}
    return {key: folder / name for key, name in names.items()}


def column(done, name, output="OUTPUT"):
    return read_table(done[output]).numbers(name)


def near(values, rel=1e-6):
    return pytest.approx(np.array(values, float), rel=rel, nan_ok=True)


def report(done):
    return Path(done["REPORT"]).read_text("utf-8")


def drop_down(layer):
    setup = layer.editorWidgetSetup(layer.fields().indexOf("reference"))
    assert setup.type() == "ValueMap"
    pairs = (pair for entry in setup.config()["map"] for pair in entry.items())
    return {name: code for name, code in pairs if code.isdigit()}


def test_the_example_of_olofsson_on_the_command_line(qgis_process, tmp_path):
    done = qgis_process("assessaccuracy", **papers.olofsson(tmp_path), **outputs(tmp_path))
    assert [done["OVERALL_ACCURACY"], done["OVERALL_CI"]] == near(papers.OLOFSSON_OVERALL)
    for name, values in papers.OLOFSSON.items():
        assert column(done, name) == near(values), name
    assert column(done, "count", "MATRIX") == near(papers.OLOFSSON_COUNTS.ravel())
    assert "94.7% ± 1.8 percentage points" in report(done) and "21,158" in report(done)


def test_the_example_of_stehman_on_the_command_line(qgis_process, tmp_path):
    done = qgis_process("assessaccuracy", **papers.stehman(tmp_path), **outputs(tmp_path))
    assert [done["OVERALL_ACCURACY"], done["OVERALL_CI"]] == near(papers.STEHMAN_OVERALL)
    for name, values in papers.STEHMAN.items():
        assert column(done, name) == near(values), name
    assert column(done, "area_share", "MATRIX") == near(np.ravel(papers.STEHMAN_MATRIX))
    assert "Stehman (2014)" in report(done)


def test_a_file_from_the_command_line_opens_with_its_drop_down(qgis_process, classes, tmp_path):
    done = qgis_process("designsample", MAP=classes, TARGET_SE=0.02, OUTPUT=tmp_path / "s.gpkg")
    layer = QgsVectorLayer(done["OUTPUT"])
    assert done["SAMPLE_SIZE"] == layer.featureCount() == 400
    assert drop_down(layer) == CHOICES


@pytest.mark.parametrize("name", ["s.gpkg", "s.shp", "s.geojson", "s.csv", "all.gpkg|layername=s"])
def test_points_are_labelled_and_recognised_in_every_format(run, classes, tmp_path, name):
    write_vector(tmp_path / "all.gpkg", [box(0, 0, 1, 1)], layer="roads")
    for _ in range(2):
        drawn = run("designsample", MAP=classes, COUNT=300, OUTPUT=tmp_path / name)["OUTPUT"]
    layer = QgsVectorLayer(drawn)
    assert drop_down(layer) == CHOICES
    assert layer.renderer() or not layer.isSpatial()
    with pytest.raises(QgsProcessingException, match="no label"):
        run("assessaccuracy", MAP=classes, REFERENCE=drawn)
    layer.startEditing()
    for feature in list(layer.getFeatures())[:290]:
        label = min(int(feature["stratum"]), 2)
        layer.changeAttributeValue(feature.id(), layer.fields().indexOf("reference"), str(label))
    assert layer.commitChanges()
    done = run("assessaccuracy", MAP=classes, REFERENCE=drawn, **outputs(tmp_path))
    assert done["OVERALL_ACCURACY"] == pytest.approx(0.8)
    assert column(done, "area_ha") == near(np.array([1000, 1000, 0]) * PIXEL_HA)
    assert done["UNLABELLED"] == 10 and "10 points without a label" in report(done)


@pytest.mark.parametrize("name", ["TEMPORARY_OUTPUT", "s.gpkg", "map.shp"])
def test_the_desktop_loads_points_with_their_drop_down(run, project, classes, tmp_path, name):
    place = name if name.isupper() else str(tmp_path / name)
    done = run(
        "designsample", MAP=classes, OUTPUT=QgsProcessingOutputLayerDefinition(place, project)
    )
    ((loaded, details),) = done.context.layersToLoadOnCompletion().items()
    layer = QgsProcessingUtils.mapLayerFromString(loaded, done.context)
    details.postProcessor().postProcessLayer(layer, done.context, QgsProcessingFeedback())
    assert drop_down(layer) == CHOICES
    assert "rasterrenderer" in (tmp_path / "map.qml").read_text("utf-8")


def test_every_export_of_an_asymmetric_matrix_agrees_and_names_its_axes(assess):
    done = assess(["Crop"] * 6 + ["2"] * 4, ["forêt <b>"] * 5, ["Water"] * 3 + ["Crop"])
    counts = [6, 4, 0, 0, 5, 0, 1, 0, 3]
    shares = [0.3, 0.2, 0, 0, 0.3, 0, 0.05, 0, 0.15]
    assert column(done, "map_class", "MATRIX").tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert column(done, "ref_class", "MATRIX").tolist() == [1, 2, 3] * 3
    assert column(done, "count", "MATRIX").tolist() == counts
    assert column(done, "area_share", "MATRIX") == near(shares)
    assert column(done, "users") == near([0.6, 1, 0.75])
    assert column(done, "producers") == near([6 / 7, 0.6, 1])
    assert column(done, "f1") == near([0.6 / 0.85, 0.75, 0.3 / 0.35])
    tables = re.findall(r'<table class="matrix.*?</table>', report(done), re.S)
    for html, expected in zip(tables, (100 * np.array(shares), counts), strict=True):
        head, body = html.split("</thead>")
        assert re.search(r'colspan="3">Reference class<.*side">Map class<', head, re.S)
        cells = re.findall(r'<td(?! class="total").*?>(.*?)</td>', body)
        assert [float(c or 0) for c in cells] == near(expected)
    assert "Forêt <b>" not in report(done)


def test_a_class_on_one_side_only_gets_its_row_and_column(assess):
    done = assess(["1", "1", "1", "Marsh"], ["2", "2"], ["1", "2"])
    assert read_table(done["OUTPUT"]).columns["name"].tolist() == [*CHOICES, "Marsh"]
    assert len(column(done, "count", "MATRIX")) == 16
    assert column(done, "mapped_ha") == near(np.array([1000, 600, 400, 0]) * PIXEL_HA)
    assert column(done, "area_ha") == near(np.array([950, 800, 0, 250]) * PIXEL_HA)
    assert column(done, "users") == near([0.75, 1, 0, np.nan])
    assert column(done, "producers") == near([750 / 950, 0.75, np.nan, 0])
    assert "'Marsh'" in done.log
    assert "not on the map" in report(done) and "not in the reference" in report(done)


def test_a_stratum_without_points_is_named_and_nothing_is_made_up(assess):
    done = assess([1, 1, 1, 2], [2, 1], [])
    assert done["OVERALL_ACCURACY"] is None and done["OVERALL_CI"] is None
    for name in ("area_ha", "area_ci", "producers", "producers_ci"):
        assert np.isnan(column(done, name)).all()
    assert column(done, "users") == near([0.75, 0.5, np.nan])
    assert column(done, "users_ci") == near([0.49, 0.98, np.nan])
    assert "stratum 'Water' (20.00%" in done.log and "No labelled point" in report(done)
    assert not re.search(r"\bnan\b", report(done))


def test_a_stratum_with_one_point_gives_estimates_without_intervals(assess):
    done = assess([1, 1, 1, 2], [2, 1], [3])
    assert done["OVERALL_ACCURACY"] == pytest.approx(0.725) and done["OVERALL_CI"] is None
    assert column(done, "area_ha") == near(np.array([1050, 550, 400]) * PIXEL_HA)
    assert np.isnan([column(done, "area_ci"), column(done, "producers_ci")]).all()
    assert column(done, "users_ci") == near([0.49, 0.98, np.nan])
    assert "one labelled point lies in the stratum 'Water'" in done.log
    assert not re.search(r"\bnan\b", report(done))


@pytest.mark.parametrize(
    ("crs", "transform", "pixel_ha"),
    [
        # A degree at 60° is 55,800.0 m by 111,412.3 m on WGS 84.
        ("EPSG:4326", (10, 0.001, 0, 60.032, 0, -0.001), 55.8000 * 111.4123 / 1e4),
        # There, 100 units of Web Mercator are 0.000898315° by half of that.
        ("EPSG:3857", (0, 100, 0, 8_402_938, 0, -100), 55.8000 * 111.4123 * 0.898315**2 / 2e4),
        # US survey feet, on a standard parallel of North Carolina's conic projection.
        ("EPSG:2264", (2e6, 100, 0, 215_500, 0, -100), (100 * 1200 / 3937) ** 2 / 1e4),
    ],
)
def test_hectares_are_true_and_ignore_overviews(run, tmp_path, crs, transform, pixel_ha):
    values = np.ones((64, 64), np.uint8)
    values[:, 1::4] = 2
    path = write_raster(tmp_path / "map.tif", values, transform=transform, crs=crs)
    with gdal_errors("overviews"), gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.BuildOverviews("MODE", [4, 8])
    drawn = run("designsample", MAP=path, COUNT=200, OUTPUT=tmp_path / "s.gpkg")["OUTPUT"]
    done = run(
        "assessaccuracy", MAP=path, REFERENCE=drawn, CLASS_FIELD="stratum", **outputs(tmp_path)
    )
    for name in ("mapped_ha", "area_ha"):
        assert column(done, name) == near(np.array([3072, 1024]) * pixel_ha, 2e-5)


def test_points_of_unknown_design_give_only_counts(assess, tmp_path):
    with pytest.raises(QgsProcessingException, match="set DESIGN"):
        assess([1, 1, 1, 2], [2, 1], [3, 3], DESIGN=None)
    (tmp_path / "points.gpkg").unlink()
    done = assess([1, 1, 1, 2], [2, 1], [3, 3], DESIGN="none")
    assert done["OVERALL_ACCURACY"] == 0.75 and done["OVERALL_CI"] is None
    assert column(done, "producers") == near([0.75, 0.5, 1])
    for name in ("area_ha", "area_ci", "users_ci", "producers_ci"):
        assert np.isnan(column(done, name)).all()
    assert "±" not in report(done) and "not map accuracy" in report(done)


def test_polygons_give_counts_of_pixels_and_never_intervals(run, classes, tmp_path):
    shapes = [box(20, 0, 8, 2), box(38, 5, 5, 3), box(0, 0, 2, 2), box(3.1, 9.1, 0.2, 0.2)]
    path = write_vector(tmp_path / "p.gpkg", shapes, reference=["Crop", "Water", None, "Water"])
    given = {"MAP": classes, "REFERENCE": path, **outputs(tmp_path)}
    for design in (None, "stratified", "simple_random"):
        with pytest.raises(QgsProcessingException, match="none"):
            run("assessaccuracy", **given, DESIGN=design)
    done = run("assessaccuracy", **given, DESIGN="none")
    assert column(done, "count", "MATRIX").tolist() == [10, 0, 1, 6, 0, 6, 0, 0, 9]
    assert done["OVERALL_ACCURACY"] == 19 / 32 and done["OVERALL_CI"] is None
    assert done["UNLABELLED"] == 1
