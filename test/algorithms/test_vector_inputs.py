"""Vector files, as QGIS opens them, are read whole or refused."""

import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsVectorLayer
from vector_builders import (
    CUTS,
    LABELS,
    PLACES,
    cut,
    translate,
    write_code_page,
    write_coded,
    write_folders,
    write_points,
)

from builders import NORTH, WEST, read_raster, write_raster, write_vector
from landlearn import core

ALL = Counter(LABELS)


@pytest.fixture
def sample(run, stripes, tmp_path):
    """Samples the stripes, and counts the samples by a field of the output."""

    def sample(training, field="label", by="class"):
        options = {"TRAINING": training, "CLASS_FIELD": field, "OUTPUT": tmp_path / "out.gpkg"}
        done = run("samplerasters", RASTERS=[stripes.image], **options)
        sample.log = done.log
        return Counter(core.read_table(done["OUTPUT"]).columns[by].tolist())

    return sample


@pytest.mark.parametrize(("name", "part", "options"), CUTS)
def test_a_file_that_is_cut_short_is_refused(sample, tmp_path, name, part, options):
    points = write_points(tmp_path / "points.gpkg")
    if name != "p.xlsx":
        (tmp_path / "whole").mkdir()
        assert sample(translate(points, tmp_path / "whole" / name, options)) == ALL
    path = translate(points, tmp_path / name, options)
    cut(tmp_path / part, 0.97)
    with pytest.raises(QgsProcessingException, match=f"{name}' cannot be"):
        sample(path)


def test_a_stale_feature_count_does_not_matter(sample, tmp_path):
    path = write_points(tmp_path / "points.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = 100")
    assert sample(path) == ALL


@pytest.mark.parametrize("name", ["visits.kml", "visits.kmz"])
def test_every_folder_is_read_unless_one_is_chosen(run, sample, tmp_path, name):
    path = write_folders(tmp_path, name)
    assert sample(path, "Name") == ALL
    assert sample(f"{path}|layername=water", "Name") == {"water": 20}
    parts = {"OUTPUT_TRAIN": tmp_path / "a.gpkg", "OUTPUT_TEST": tmp_path / "b.gpkg"}
    done = run("splitsamples", SAMPLES=path, CLASS_FIELD="Name", **parts)
    assert sum(len(core.read_table(done[part])) for part in parts) == 60


def test_one_of_several_layers_must_be_named_or_picked(sample, tmp_path, project):
    write_points(tmp_path / "p.gpkg", LABELS[:30], layer="draft")
    path = write_points(tmp_path / "p.gpkg", layer="final")
    with pytest.raises(QgsProcessingException, match=r"draft, final.*\|layername="):
        sample(path)
    assert sample(f"{path}|layername=final") == sample(f"{path}|layerid=1") == ALL
    assert sample(f"{path}|layerid=0").total() == 30
    assert sample(project.addMapLayer(QgsVectorLayer(path, "picked")).id()).total() == 30
    assert "'draft' is read" in sample.log


def test_text_that_cannot_be_decoded_is_refused_until_its_encoding_is_set(sample, tmp_path):
    path = write_code_page(tmp_path)
    with pytest.raises(QgsProcessingException, match="encoding"):
        sample(path)
    layer = QgsVectorLayer(path, "russian")
    layer.setProviderEncoding("windows-1251")
    assert sample(layer) == {"лес": 20, "луг": 20, "вода": 20}
    (tmp_path / "russian.cpg").write_text("CP1251")
    assert (
        set(sample(path)) == set(core.read_table(path).columns["label"]) == {"лес", "луг", "вода"}
    )


def test_class_names_come_from_a_coded_domain(sample, tmp_path):
    path = write_coded(tmp_path / "coded.gpkg", {3: "crop", 2: "forest", 1: "water"})
    assert sample(path, by="class_name") == ALL


def test_a_mistyped_label_is_named_with_its_feature(sample, tmp_path):
    sample(write_points(tmp_path / "p.gpkg", [*LABELS[:24], "forest.", *LABELS[25:]]))
    assert "'forest.' (feature id 25)" in sample.log


@pytest.mark.parametrize("name", ["p.csv", "p.xlsx"])
def test_a_sheet_of_coordinates_is_a_layer_of_points(sample, tmp_path, name):
    x, y = (np.array(PLACES) * (10, -10) + (WEST + 5, NORTH - 5)).T
    assert sample(write_vector(tmp_path / name, X=x, Y=y, label=LABELS)) == ALL


def test_raw_polygons_are_not_trained_on(run, stripes, tmp_path):
    with pytest.raises(QgsProcessingException, match=r"holds polygons.*'Sample rasters'"):
        run("trainrandomforest", SAMPLES=stripes.training, MODEL=tmp_path / "model")


def test_an_empty_band_is_left_out(run, stripes, tmp_path):
    bands = read_raster(stripes.image).astype(np.float32)
    bands[1] = np.nan
    sampling = {**stripes.sampling, "RASTERS": [write_raster(tmp_path / "gap.tif", bands)]}
    done = run("classifyimage", **sampling, CLASSIFIER="naive_bayes", OUTPUT=tmp_path / "map.tif")
    assert "has a value in them: band_2" in done.log
    assert (read_raster(done["OUTPUT"])[0] == stripes.truth).all()


def test_nested_folders_with_mixed_geometries_are_read(run, tmp_path):
    image = write_raster(tmp_path / "a.tif", np.eye(9), transform=(0, 1, 0, 9, 0, -1), crs="WGS84")
    spot = "<Point><coordinates>7.5,7.5</coordinates></Point>"
    ring = "<LinearRing><coordinates>0,0 2,0 2,2 0,2 0,0</coordinates></LinearRing>"
    area = f"<Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon>"
    folders = "".join(
        f"<Folder><name>visit</name><Placemark><name>{name}</name>{shape}</Placemark></Folder>"
        for name, shape in (("crop", spot), ("water", area))
    )
    path = tmp_path / "places.kml"
    path.write_text(
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder><name>My Places</name>'
        f"{folders}</Folder></Document></kml>"
    )
    options = {"TRAINING": path, "CLASS_FIELD": "Name", "OUTPUT": tmp_path / "out.gpkg"}
    table = core.read_table(run("samplerasters", RASTERS=[image], **options)["OUTPUT"])
    assert Counter(table.columns["class"].tolist()) == {"crop": 1, "water": 4}
