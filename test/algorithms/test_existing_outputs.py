"""What an output's file held before survives, or the run is refused."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from algorithms.test_destinations import layers_in
from osgeo import gdal, ogr
from qgis.core import QgsProcessingException, QgsVectorLayer

DRIVERS = {"xlsx": "XLSX", "ods": "ODS", "sqlite": "SQLite", "kml": "KML", "gml": "GML"}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def with_layers(path, *names):
    driver = gdal.GetDriverByName({**DRIVERS, "gpkg": "GPKG"}[path.suffix[1:]])
    with driver.Create(str(path), 0, 0, 0, gdal.GDT_Unknown) as dataset:
        for name in names:
            layer = dataset.CreateLayer(name, geom_type=ogr.wkbPoint)
            layer.CreateField(ogr.FieldDefn("cost", ogr.OFTInteger))
            feature = ogr.Feature(layer.GetLayerDefn())
            feature["cost"] = 7
            if feature.GetGeomFieldCount():  # a sheet has none
                feature.SetGeometry(ogr.CreateGeometryFromWkt("POINT (1 2)"))
            layer.CreateFeature(feature)
    return path


@pytest.mark.parametrize("ending", DRIVERS)
@pytest.mark.parametrize("names", [["budget"], ["book", "budget"]])
def test_other_layers_are_refused_before_the_work(run, stripes, tmp_path, ending, names):
    book = with_layers(tmp_path / f"book.{ending}", *names)
    before = contents(tmp_path)
    with pytest.raises(QgsProcessingException, match=rf"book\.{ending} holds .* lost: budget\."):
        run("samplerasters", **stripes.sampling, OUTPUT=book, cancel_at=1)
    assert contents(tmp_path) == before


def test_a_named_sheet_does_not_rewrite_a_workbook(run, stripes, tmp_path):
    book = with_layers(tmp_path / "book.xlsx", "budget")
    with pytest.raises(QgsProcessingException, match="lost: budget"):
        run("samplerasters", **stripes.sampling, OUTPUT=f"{book}|layername=samples")


@pytest.mark.parametrize("ending", [*DRIVERS, "gpkg", "json"])
def test_our_own_earlier_output_is_replaced(run, stripes, tmp_path, ending):
    path = tmp_path / f"2 Forêt-a.{ending}"
    for count in (5, 10):
        run("samplerasters", **stripes.sampling, MAX_PER_CLASS=count, OUTPUT=path)
    assert list(layers_in(path).values()) == [30]


@pytest.mark.parametrize("ending", ["xlsx", "sqlite", "gpkg"])
def test_two_named_layers_are_written_and_replaced(run, stripes, tmp_path, ending):
    path = tmp_path / f"parts.{ending}"
    places = {"OUTPUT_TRAIN": f"{path}|layername=a", "OUTPUT_TEST": f"{path}|layername=b"}
    for share in (0.5, 0.25):
        run("splitsamples", SAMPLES=stripes.samples, TEST_SHARE=share, **places)
    assert layers_in(path) == {"a": 9 * 36, "b": 3 * 36}


@pytest.mark.parametrize("ending", ["sqlite", "fgb", "json"])
def test_a_table_without_geometries_is_written(run, tmp_path, ending):
    table = tmp_path / "samples.csv"
    table.write_text("class,B04\n" + "".join(f"{n % 2},{n * n}.5\n" for n in range(20)))
    places = {"OUTPUT_TRAIN": tmp_path / f"train.{ending}", "OUTPUT_TEST": tmp_path / "test.csv"}
    done = run("splitsamples", SAMPLES=table, TEST_SHARE=0.2, **places)
    layer = QgsVectorLayer(done["OUTPUT_TRAIN"])
    assert len(list(layer.getFeatures())) == 16
    assert "B04" in layer.fields().names()


@pytest.mark.parametrize("table", ["layer_styles", "qgis_projects"])
def test_the_plain_tables_of_a_geopackage_survive(run, stripes, tmp_path, table):
    package = shutil.copy(stripes.samples, tmp_path)
    with closing(sqlite3.connect(package)) as database:
        database.executescript(f"CREATE TABLE {table} (a TEXT); INSERT INTO {table} VALUES ('x')")
    run("samplerasters", **stripes.sampling, MAX_PER_CLASS=10, OUTPUT=package)
    with closing(sqlite3.connect(package)) as database:
        assert database.execute(f"SELECT * FROM {table}").fetchall() == [("x",)]
        assert database.execute("SELECT count(*) FROM samples").fetchone() == (30,)


def test_the_raster_of_a_geopackage_survives(run, stripes, tmp_path):
    package = tmp_path / "map.gpkg"
    gdal.Translate(str(package), stripes.map).Close()
    with pytest.raises(QgsProcessingException, match="is not a vector layer"):
        run("samplerasters", **stripes.sampling, OUTPUT=package, cancel_at=1)
    run("samplerasters", **stripes.sampling, OUTPUT=package.rename(tmp_path / "all.gpkg"))
    assert set(layers_in(tmp_path / "all.gpkg")) == {"map", "all"}


def test_a_tiff_of_several_images_is_refused(run, stripes, tmp_path):
    path = shutil.copy(stripes.map, tmp_path / "pages.tif")
    gdal.Translate(str(path), stripes.map, creationOptions=["APPEND_SUBDATASET=YES"]).Close()
    with pytest.raises(QgsProcessingException, match=r"pages\.tif holds 2 images"):
        run("predict", MODEL=stripes.model, RASTERS=[stripes.image], OUTPUT=path, cancel_at=1)


def test_a_layer_stays_as_it_was_if_a_file_cannot_be_replaced(run, stripes, tmp_path):
    package = with_layers(tmp_path / "all.gpkg", "train", "roads")
    places = {"OUTPUT_TRAIN": f"{package}|layername=train", "OUTPUT_TEST": f"{tmp_path}/t.shp"}
    (tmp_path / "t.shx").mkdir()
    with pytest.raises(QgsProcessingException, match=r"t\.shx is not a file"):
        run("splitsamples", SAMPLES=stripes.samples, **places)
    assert layers_in(package) == {"train": 1, "roads": 1}
    assert sorted(os.listdir(tmp_path)) == ["all.gpkg", "t.shx"]
