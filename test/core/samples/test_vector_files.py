"""Vector files are read whole and placed rightly, or refused."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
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

from builders import NORTH, UTM, WEST, Log, box, point, read_raster, scene, write_vector
from landlearn import core
from landlearn.core import LandlearnError
from landlearn.core.runtime.spatial import reproject

XY = np.array([(WEST + 10 * column + 5, NORTH - 10 * row - 5) for column, row in PLACES], float)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return scene(tmp_path_factory.mktemp("scene"))[0]


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    return write_points(tmp_path_factory.mktemp("points") / "points.gpkg")


@pytest.fixture(scope="module")
def model(image, points):
    return core.train(core.sample_rasters(image, points, "label"), "naive_bayes").model


def sampled(image, training, field="label", **options):
    table = core.sample_rasters(image, training, field, **options)
    return sorted(zip(table.columns["class"].tolist(), table.positions().tolist(), strict=True))


EXPECTED = sorted(zip(LABELS, XY.tolist(), strict=True))


@pytest.mark.parametrize("share", [0.71, 0.97])
@pytest.mark.parametrize(("name", "part", "options"), CUTS)
def test_a_file_that_is_cut_short_is_refused(tmp_path, points, name, part, options, share):
    path = translate(points, tmp_path / name, options)
    assert len(core.read_table(path)) == 60
    cut(tmp_path / part, share)
    with pytest.raises(LandlearnError, match=f"'{name}' cannot be read"):
        core.read_table(path)


def test_a_flatgeobuf_cut_between_features_is_refused(tmp_path, points):
    path = Path(translate(points, tmp_path / "p.fgb", "-lco SPATIAL_INDEX=NO"))
    fewer = Path(translate(points, tmp_path / "q.fgb", "-lco SPATIAL_INDEX=NO -limit 50"))
    path.write_bytes(path.read_bytes()[: fewer.stat().st_size])
    with pytest.raises(LandlearnError, match=r"p\.fgb"):
        core.read_table(path)


def test_a_csv_file_cut_inside_a_row_is_refused(tmp_path):
    path, whole = tmp_path / "p.csv", "label,x,y\ncrop,1,2\nwater,3,4\ncrop,5,6\n"
    path.write_text(whole + "Source: survey")
    assert len(core.read_table(path)) == 3
    path.write_text(whole + "water,7")
    with pytest.raises(LandlearnError, match="middle of row 5"):
        core.read_table(path)


@pytest.mark.parametrize("count", [0, 10, 100])
def test_a_stale_feature_count_does_not_matter(tmp_path, count):
    path = write_points(tmp_path / "points.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [count])
    assert len(core.read_table(path)) == 60


@pytest.mark.parametrize("name", ["visits.kml", "visits.kmz"])
def test_every_folder_is_read_unless_one_is_chosen(tmp_path, image, name):
    path = write_folders(tmp_path, name)
    assert sampled(image, path, "Name") == sampled(image, path, "folder") == EXPECTED
    assert set(core.read_table(path, "water").columns["Name"]) == {"water"}


def test_one_of_several_layers_must_be_named(tmp_path, image):
    write_points(tmp_path / "p.gpkg", LABELS[:30], layer="draft")
    path = write_points(tmp_path / "p.gpkg", layer="final")
    with pytest.raises(LandlearnError, match=r"draft, final.*p\.gpkg\|layername=final"):
        core.read_table(path)
    assert sampled(image, f"{path}|layername=final") == EXPECTED


def test_text_that_cannot_be_decoded_is_refused_until_its_encoding_is_named(tmp_path, image):
    path = write_code_page(tmp_path)
    with pytest.raises(LandlearnError, match=r"'label' of 'russian'.*encoding"):
        sampled(image, path)
    (tmp_path / "russian.cpg").write_text("CP1251")
    assert {label for label, _ in sampled(image, path)} == {"лес", "луг", "вода"}


def test_class_names_come_from_a_coded_domain(tmp_path, image):
    numbers = write_coded(tmp_path / "numbers.gpkg", {30: "crop", 20: "forest", 10: "water"})
    legend = core.prepare_samples(core.sample_rasters(image, numbers, "label")).legend
    assert (legend.codes, legend.names) == ([10, 20, 30], ["water", "forest", "crop"])
    letters = write_coded(tmp_path / "letters.gpkg", {"Z": "crop", "F": "forest", "W": "water"})
    assert sampled(image, letters) == EXPECTED


def test_a_coded_reference_is_matched_to_the_map_by_name(tmp_path, image, model):
    core.predict(model, image, tmp_path / "map.tif")
    path = write_coded(tmp_path / "coded.gpkg", {3: "crop", 1: "forest", 2: "water"})
    result = core.assess_accuracy(tmp_path / "map.tif", path, class_field="label", design="none")
    assert result.overall_accuracy == 1


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("across", "up", "crs"),
    [
        ("X", "Y", UTM),
        ("x", "y", "EPSG:4326"),
        ("Easting (m)", "Northing (m)", UTM),
        ("POINT_X", "POINT_Y", UTM),
        ("LONG", "LAT", "EPSG:4326"),
        ("decimalLongitude", "decimalLatitude", "EPSG:4326"),
        ("lon_dd", "lat_dd", "EPSG:4326"),
    ],
)
def test_a_sheet_of_coordinates_is_a_layer_of_points(tmp_path, image, across, up, crs, suffix):
    x, y = reproject(XY, UTM, crs).T
    path = write_vector(tmp_path / f"points{suffix}", label=LABELS, **{up: y, across: x})
    assert sampled(image, path) == EXPECTED


def test_of_two_pairs_of_coordinates_the_one_on_the_rasters_is_used(tmp_path, image):
    lon, lat = reproject(XY, UTM, "EPSG:4326").T
    path = write_vector(tmp_path / "p.csv", label=LABELS, x=[1] * 60, y=[2] * 60, lon=lon, lat=lat)
    assert sampled(image, path) == EXPECTED


def test_a_column_of_wkt_gives_the_geometries(tmp_path, image):
    path, shapes = tmp_path / "p.csv", [point(*place) for place in PLACES]
    lines = ["Geometry;label", *map(";".join, zip(shapes, LABELS, strict=True))]
    path.write_text("\n".join(lines))
    assert sampled(image, path) == EXPECTED
    path.write_text("\n".join([*lines, "POINT (1;crop"]))
    with pytest.raises(LandlearnError, match=r"'Geometry' of 'p\.csv' is no geometry in row 62"):
        sampled(image, path)


def without_crs(source, folder, form):
    """A shapefile in degrees with no .prj, or GeoJSON in metres that names no CRS."""
    if form == "shp":
        path = translate(source, folder / "plain.shp", "-t_srs EPSG:4326")
        (folder / "plain.prj").unlink()
        return path
    path = Path(translate(source, folder / "plain.geojson"))
    path.write_text(re.sub(r'"crs".*\n', "", path.read_text()))
    return path


@pytest.mark.parametrize("form", ["shp", "geojson"])
def test_a_layer_without_its_crs_is_placed_with_a_warning(tmp_path, image, points, model, form):
    log, path, output = Log(), without_crs(points, tmp_path, form), tmp_path / "map.tif"
    assert sampled(image, path, job=log.job()) == EXPECTED
    assert "Set its CRS" in str(log)
    core.predict(model, image, output)
    assert (
        core.assess_accuracy(output, path, class_field="label", design="none").overall_accuracy == 1
    )


@pytest.mark.parametrize("form", ["shp", "geojson"])
def test_a_mask_without_its_crs_is_placed(tmp_path, image, model, form):
    mask = write_vector(tmp_path / "mask.gpkg", [box(-100, -100, 112, 200)], name=["west"])
    core.predict(model, image, tmp_path / "map.tif", mask=without_crs(mask, tmp_path, form))
    mapped = np.isin(read_raster(tmp_path / "map.tif")[0], [1, 2, 3])
    assert mapped[:, :12].all()
    assert not mapped[:, 12:].any()


def test_no_output_replaces_a_file_behind_a_vector_input(tmp_path, image, model):
    source = inner = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 9, 9)], name=["west"])
    for name in ("inner.vrt", "outer.vrt"):
        layer = f'<OGRVRTLayer name="mask"><SrcDataSource>{inner}</SrcDataSource></OGRVRTLayer>'
        inner = tmp_path / name
        inner.write_text(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    before = Path(source).read_bytes()
    for mask in (inner, core.read_table(inner)):
        with pytest.raises(LandlearnError, match="input"):
            core.predict(model, image, source, mask=mask)
    assert Path(source).read_bytes() == before


@pytest.mark.parametrize("typo", ["forest.", "forset", "forrest", "for", "for est", "forêst"])
def test_a_mistyped_label_is_named_with_its_feature(tmp_path, image, typo):
    log, labels = Log(), [*LABELS[:24], typo, *LABELS[25:]]
    sampled(image, write_points(tmp_path / "p.gpkg", labels), job=log.job())
    assert f"'{typo}' (feature id 25)" in str(log)
    assert "nearly 'forest'" in str(log)


@pytest.mark.parametrize(
    ("common", "rare"),
    [("crop 1", "crop 2"), ("type A", "type B"), ("1.11 oak", "11.1 oak"), (">5 m", "<5 m")],
)
def test_labels_that_differ_on_purpose_pass(tmp_path, image, common, rare):
    log = Log()
    sampled(image, write_points(tmp_path / "p.gpkg", [common] * 20 + [rare]), job=log.job())
    assert "nearly" not in str(log)


def test_unicode_forms_of_a_label_are_one_class(tmp_path, image, model):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "forest")
    labels = [*LABELS[:24], wide, "for\N{SOFT HYPHEN}est", *LABELS[26:]]
    assert sampled(image, write_points(tmp_path / "p.gpkg", labels)) == EXPECTED
    assert model.legend.find(wide) == 1
