"""Object features in QGIS, from segments or zones to predicted polygons."""

import numpy as np
import pytest
from qgis.core import Qgis, QgsProcessingException, QgsVectorLayer

from builders import box, read_raster, write_raster, write_vector
from landlearn.core import read_table

IDS = np.kron(np.arange(1, 121).reshape(10, 12), np.ones((4, 3))).astype(np.uint32)


@pytest.fixture
def segments(tmp_path):
    return write_raster(tmp_path / "segments.tif", IDS)


def test_objects_are_described_trained_on_and_predicted(run, stripes, segments, tmp_path):
    given = {"SEGMENTS": segments, "RASTERS": [stripes.image]}
    extras = {"RED": "red", "NIR": "4", "TEXTURE": True, "CONTEXT": True}
    objects = run(
        "objectfeatures", **given | stripes.sampling, **extras, OUTPUT=tmp_path / "o.gpkg"
    )
    columns = read_table(objects["OUTPUT"]).columns
    assert set(columns["class"]) == {"crop", "forest", "water", None}
    assert set(columns["group_id"]) == {*range(1, 13), None}
    red = read_raster(stripes.image)[2]
    assert columns["red_q1"].tolist() == [np.percentile(red[n == IDS], 25) for n in range(1, 121)]

    chosen = ["ndvi_mean", "blue_median", "green_mean", *(n for n in columns if "nir_entropy" in n)]
    training = {"SAMPLES": objects["OUTPUT"], "FEATURES": chosen, "TREES": 20}
    model = run("trainrandomforest", **training, MODEL=tmp_path / "model")["MODEL"]
    lean = run("objectfeatures", **given, MODEL=model, OUTPUT=tmp_path / "lean.gpkg")["OUTPUT"]
    assert set(read_table(lean).columns) == {"segment_id", *chosen}
    done = run("predictfeatures", MODEL=model, INPUT=lean, OUTPUT=tmp_path / "predicted.gpkg")
    predicted = read_table(done["OUTPUT"]).columns["predicted"]
    assert (predicted[IDS - 1] == np.array(["crop", "forest", "water"])[stripes.truth - 1]).all()


def test_zones_agree_with_zonal_statistics_on_the_command_line(
    run, qgis_process, stripes, tmp_path
):
    given = {"ZONES": stripes.training, "RASTERS": [stripes.image], "SHAPE": "false"}
    ours = qgis_process(
        "objectfeatures", **given, STATISTICS=["mean", "median"], OUTPUT=tmp_path / "ours.gpkg"
    )
    theirs = run(
        "native:zonalstatisticsfb",
        INPUT=stripes.training,
        INPUT_RASTER=stripes.image,
        COLUMN_PREFIX="blue_",
        STATISTICS=[2, 3],
        OUTPUT=tmp_path / "theirs.gpkg",
    )
    ours, theirs = (read_table(done["OUTPUT"]).columns for done in (ours, theirs))
    assert len(ours) == 1 + 4 * 2
    for name in ("blue_mean", "blue_median"):
        assert ours[name] == pytest.approx(theirs[name])


@pytest.mark.parametrize("output", ["objects.gpkg", "memory:"])
def test_zones_keep_geometries_of_mixed_kinds(run, stripes, tmp_path, output):
    curved = f"CURVEPOLYGON (COMPOUNDCURVE ({box(9, 9, 2, 2)[9:-1]}))"
    shapes = [None, box(0, 0, 2, 2), f"MULTIPOLYGON ({box(3, 3, 1, 1)[8:]}, {box(6, 3, 2, 1)[8:]})"]
    zones = write_vector(tmp_path / "zones.gpkg", [*shapes, curved], owner=list("abcd"))
    place = output if output == "memory:" else tmp_path / output
    done = run(
        "objectfeatures", ZONES=zones, RASTERS=[stripes.image], KEEP_FIELDS=["owner"], OUTPUT=place
    )
    layer = done.context.getMapLayer(done["OUTPUT"]) or QgsVectorLayer(done["OUTPUT"])
    assert layer.wkbType() == Qgis.WkbType.MultiSurface
    rows = [
        (each["src_owner"], each["area"], each.geometry().area()) for each in layer.getFeatures()
    ]
    assert rows[1:] == [("b", 4, 400), ("c", 3, 300), ("d", 4, 400)] and not rows[0][1]


def test_names_and_colours_of_classes_reach_the_objects(run, stripes, segments, tmp_path):
    class_styles = {"class_name": ["Field", "Wood"], "class_rgb": ["#ffee00", "#006600"]}
    marks = write_vector(
        tmp_path / "m.gpkg", [box(0, 0, 3, 4), box(3, 0, 3, 4)], n=[0, 20], **class_styles
    )
    given = {"SEGMENTS": segments, "RASTERS": [stripes.image], "TRAINING": marks}
    done = run("objectfeatures", **given, CLASS_FIELD="n", OUTPUT=tmp_path / "objects.gpkg")
    table = read_table(done["OUTPUT"])
    assert table.columns["class"][:3].tolist() == [0, 20, None]
    assert table.class_styles("class") == {0: ("Field", "#ffee00"), 20: ("Wood", "#006600")}


def test_a_model_of_pixels_is_refused(run, stripes, segments):
    given = {"SEGMENTS": segments, "RASTERS": [stripes.image]}
    with pytest.raises(QgsProcessingException, match="not trained on objects"):
        run("objectfeatures", **given, MODEL=stripes.model, OUTPUT="memory:")
