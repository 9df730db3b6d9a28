"""Sample tables as people bring them: trained on, split and predicted in every format."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    NULL,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QDateTime, QTime

from builders import UTM, point, scene, write_vector
from landlearn.core import load_model, read_table
from landlearn.core.models.learners import CLASSIFIERS

NAMES = ["deciduous forest", "deciduous shrub", "prés fauchés"]
GROUPS = np.arange(90) // 3
Y = GROUPS % 3
X = (np.random.default_rng(0).normal(size=(90, 3)) + 12 * np.eye(3)[Y]).round(3)
COLUMNS = {
    "class": [NAMES[y] for y in Y],
    "group_id": GROUPS.tolist(),
    **{f"b{index}": column.tolist() for index, column in enumerate(X.T)},
    "src_row": list(range(90)),
    "note": [f"plot {row}" for row in range(90)],
}
POINTS = [point(10 * (group // 6) + row % 3, group % 6) for row, group in enumerate(GROUPS)]
QUICK = {"TREES": 10, "FOLDS": 2}
SOURCES = ["points.gpkg", "points.shp", "table.gpkg", "table.csv", "table.xlsx"]


def source(folder, name, **changes):
    path = write_vector(folder / name, POINTS if "points" in name else None, **COLUMNS | changes)
    if name.endswith(".shp"):
        Path(path).with_suffix(".cpg").write_text("UTF-8")  # QGIS turns GDAL's recoding off
    return path


def rows_of(done, key="OUTPUT"):
    layer = done.context.getMapLayer(done[key]) or QgsVectorLayer(done[key])
    return list(layer.getFeatures())


def numbers_of(done, key):
    return [int(row["src_row"]) for row in rows_of(done, key)]


def arrays(model):
    with zipfile.ZipFile(model) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name.endswith(".npy")}


def lines(separator=",", mark="."):
    rows = [["class", "group_id", "b0", "b1", "b2"]]
    for y, group, values in zip(Y, GROUPS, X, strict=True):
        rows.append([NAMES[y], str(group), *(str(value).replace(".", mark) for value in values)])
    return [separator.join(row) for row in rows]


@pytest.fixture(scope="module")
def model(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    samples = source(folder, "points.gpkg")
    return run("trainrandomforest", SAMPLES=samples, **QUICK, MODEL=folder / "model")["MODEL"]


@pytest.fixture
def split(run):
    outputs = {"OUTPUT_TRAIN": "memory:", "OUTPUT_TEST": "memory:"}
    return lambda samples, **given: run("splitsamples", SAMPLES=samples, **outputs | given)


SHEETS = {
    "decimal commas": "\n".join(lines(";", ",")).encode(),
    "BOM and CRLF": "\r\n".join(lines()).encode("utf-8-sig"),
    "Unicode text": "\r\n".join(lines("\t")).encode("utf-16"),
    "padding": "\n".join(f" {line}" for line in lines(" ,")).encode(),
    "empty rows": "\n\n,,,,\n".join(lines()).encode(),
    "title": "\n".join(["Survey of 2024", "", *lines()]).encode(),
    "NA": "\n".join([*lines(), f"{NAMES[0]},30,NA,1,1", "NA,31,1,1,1"]).encode(),
}


@pytest.mark.parametrize("kind", [*SHEETS, *SOURCES[1:]])
def test_every_spelling_of_a_table_gives_the_same_model(run, model, tmp_path, kind):
    samples = tmp_path / "samples.csv"
    if kind in SHEETS:
        samples.write_bytes(SHEETS[kind])
    else:
        samples = source(tmp_path, kind)
    trained = run("trainrandomforest", SAMPLES=samples, **QUICK, MODEL=tmp_path / "m")["MODEL"]
    assert load_model(trained).legend.names == NAMES
    assert arrays(trained) == arrays(model)


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_a_mistyped_cell_is_named_by_row_and_column(run, tmp_path, name):
    cells = ["about 3" if row == 7 else str(value) for row, value in enumerate(X[:, 1])]
    with pytest.raises(QgsProcessingException, match=r"Row 9 .* 'about 3' in the column 'b1'"):
        run("trainsvm", SAMPLES=source(tmp_path, name, b1=cells), MODEL=tmp_path / "m")


@pytest.mark.parametrize("shape", ["redundant", "wide"])
@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_every_classifier_copes_with_degenerate_features(run, tmp_path, classifier, shape):
    columns = {**COLUMNS, "flat": [7.0] * 90, "twin": COLUMNS["b0"]}
    if shape == "wide":
        noise = np.random.default_rng(1).normal(size=(60, 90))
        columns |= {f"w{i}": (X[:, i % 3] + noise[i]).tolist() for i in range(60)}
        columns = {name: cells[:45] for name, cells in columns.items()}
    samples = write_vector(tmp_path / "s.gpkg", **columns)
    few = {"random_forest": "trees=10", "extra_trees": "trees=10", "svm": "C=1; gamma=scale"}
    done = run(
        "trainclassifier",
        SAMPLES=samples,
        CLASSIFIER=classifier,
        HYPERPARAMETERS=few.get(classifier),
        FOLDS=2,
        MODEL=tmp_path / "m",
    )
    predicted = run("predictfeatures", MODEL=done["MODEL"], INPUT=samples, OUTPUT="memory:")
    assert [row["predicted"] for row in rows_of(predicted)] == columns["class"]
    assert "likelihood" not in classifier or "regularis" in done.log.lower()


def test_markup_and_formulas_in_class_names_stay_plain_text(run, tmp_path):
    labels = ["<script>", "=1+1", 'a & "b"']
    image, training, _ = scene(tmp_path, labels)
    sampling = {"RASTERS": [image], "TRAINING": training, "CLASS_FIELD": "class"}
    outputs = {"OUTPUT": tmp_path / "map.tif", "REPORT": tmp_path / "r", "MODEL": tmp_path / "m"}
    done = run("classifyimage", **sampling, **outputs, HYPERPARAMETERS="trees=5", FOLDS=2)
    page = Path(done["REPORT"]).read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script>" not in page
    drawn = QgsRasterLayer(done["OUTPUT"])
    assert [entry.label for entry in drawn.renderer().classes()] == labels

    samples = run("samplerasters", **sampling, OUTPUT=tmp_path / "s.gpkg")["OUTPUT"]
    for name in ("p.csv", "p.xlsx"):
        run("predictfeatures", MODEL=done["MODEL"], INPUT=samples, OUTPUT=tmp_path / name)
    with (tmp_path / "p.csv").open(encoding="utf-8-sig") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)
    with zipfile.ZipFile(tmp_path / "p.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")
        assert b">=1+1<" in book.read("xl/sharedStrings.xml")
    again = run("predictfeatures", MODEL=done["MODEL"], INPUT=tmp_path / "p.csv", OUTPUT="memory:")
    assert {row["class"] for row in rows_of(again)} == set(labels)


@pytest.mark.parametrize("ending", [".gpkg", ".shp", ".csv", ".xlsx"])
@pytest.mark.parametrize("name", SOURCES)
def test_rows_are_predicted_from_and_to_every_format(run, model, tmp_path, name, ending):
    given = {"MODEL": model, "INPUT": source(tmp_path, name), "OUTPUT": tmp_path / f"out{ending}"}
    if ending == ".shp" and "table" in name:
        with pytest.raises(QgsProcessingException, match="have no geometry"):
            run("predictfeatures", **given)
        return
    first = run("predictfeatures", **given)
    given |= {"INPUT": first["OUTPUT"], "OUTPUT": tmp_path / f"twice{ending}"}
    second = run("predictfeatures", **given)
    shares = [f"p_{name}" for name in NAMES]
    if ending == ".shp":
        shares = ["p_deciduou", "p_decidu_2", "p_prés fa"]
        assert "p_deciduous shrub to p_decidu_2" in first.log
    for done in (first, second):
        columns = read_table(done["OUTPUT"]).typed().columns
        assert [name for name in columns if name != "fid"] == [*COLUMNS, "predicted", *shares]
        assert {name: columns[name].tolist() for name in COLUMNS} == COLUMNS
        assert columns["predicted"].tolist() == COLUMNS["class"]
        assert (np.argmax([columns[name] for name in shares], axis=0) == Y).all()
        if "points" in name and ending in (".gpkg", ".shp"):
            assert [row.geometry().asWkt().upper() for row in rows_of(done)] == POINTS
            assert QgsVectorLayer(done["OUTPUT"]).crs().authid() == UTM


def test_a_shapefile_that_would_cut_band_names_is_refused(run, split, model, tmp_path):
    samples = source(tmp_path, "points.gpkg", ndvi_2024_06=COLUMNS["b0"])
    with pytest.raises(QgsProcessingException, match="cut the field names ndvi_2024_06 to"):
        run("predictfeatures", MODEL=model, INPUT=samples, OUTPUT=tmp_path / "p.shp")
    with pytest.raises(QgsProcessingException, match="cut the field names ndvi_2024_06 to"):
        split(samples, OUTPUT_TEST=tmp_path / "t.shp")


def test_a_sheet_of_one_row_gets_a_numeric_class(run, tmp_path):
    samples = source(tmp_path, "table.gpkg", **{"class": (10 * Y).tolist()})
    model = run("trainrandomforest", SAMPLES=samples, **QUICK, MODEL=tmp_path / "m")["MODEL"]
    one = write_vector(tmp_path / "one.xlsx", code=["007"], b0=[0.0], b1=[12.0], b2=[0.0])
    (row,) = rows_of(run("predictfeatures", MODEL=model, INPUT=one, OUTPUT="memory:"))
    assert (row["code"], row["predicted"]) == ("007", 10)


@pytest.mark.parametrize("place", ["memory:", "{}/p.gpkg", "{}/p.gpkg|layername=new"])
def test_attribute_types_curves_and_nulls_survive(run, model, tmp_path, place):
    kinds = ["b0:double", "b1:double", "b2:double", "day:date", "at:datetime", "ok:boolean"]
    fields = "&".join(f"field={kind}" for kind in (*kinds, "big:long"))
    layer = QgsVectorLayer(f"CircularStringZ?crs={UTM}&{fields}", "arcs", "memory")
    day, arc = QDate(2024, 2, 29), "CircularStringZ (0 0 1, 1 1 2, 2 0 3)"
    rows = [[12.0, 0.0, 0.0, day, QDateTime(day, QTime(1, 2, 3)), True, 2**60 + 1], [NULL] * 7]
    for row, wkt in zip(rows, (arc, ""), strict=True):
        feature = QgsFeature()
        feature.setAttributes(row)
        feature.setGeometry(QgsGeometry.fromWkt(wkt))
        layer.dataProvider().addFeature(feature)
    done = run("predictfeatures", MODEL=model, INPUT=layer, OUTPUT=place.format(tmp_path))
    full, empty = rows_of(done)
    assert [[row[name] for name in layer.fields().names()] for row in (full, empty)] == rows
    assert full.geometry().equals(QgsGeometry.fromWkt(arc)) and empty.geometry().isEmpty()
    assert [full["predicted"], empty["predicted"]] == [NAMES[0], NULL]
    assert empty[f"p_{NAMES[0]}"] == NULL


@pytest.mark.parametrize("ids", [[1, 2] * 45, COLUMNS["note"]], ids=["repeated", "text"])
@pytest.mark.parametrize("name", ["points.shp", "table.csv"])
def test_a_fid_that_is_no_key_does_not_stop_a_geopackage(run, model, tmp_path, name, ids):
    merged = source(tmp_path, name, fid=ids)
    done = run("predictfeatures", MODEL=model, INPUT=merged, OUTPUT=tmp_path / "p.gpkg")
    assert [row["src_fid"] for row in rows_of(done)] == ids


@pytest.mark.parametrize("name", SOURCES)
def test_only_the_selection_is_split_or_predicted(run, split, model, project, tmp_path, name):
    layer = project.addMapLayer(QgsVectorLayer(source(tmp_path, name), "chosen"))
    layer.selectByExpression("to_int(src_row) >= 30")
    chosen = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    done = run("predictfeatures", MODEL=model, INPUT=chosen, OUTPUT="memory:")
    predicted = {int(row["src_row"]): row["predicted"] for row in rows_of(done)}
    assert predicted == {row: NAMES[Y[row]] for row in range(30, 90)}
    done = split(chosen)
    both = numbers_of(done, "OUTPUT_TRAIN") + numbers_of(done, "OUTPUT_TEST")
    assert sorted(both) == list(range(30, 90))


@pytest.mark.parametrize("name", SOURCES)
def test_a_split_keeps_groups_values_and_geometries(split, tmp_path, name):
    ending = Path(name).suffix
    done = split(source(tmp_path, name), OUTPUT_TEST=tmp_path / f"test{ending}")
    train, test = numbers_of(done, "OUTPUT_TRAIN"), numbers_of(done, "OUTPUT_TEST")
    assert sorted(train + test) == list(range(90))
    assert np.bincount(Y[test]).tolist() == [9, 9, 9]
    assert not set(GROUPS[train]) & set(GROUPS[test])
    for number, row in zip(train, rows_of(done, "OUTPUT_TRAIN"), strict=True):
        assert all(row[field] == cells[number] for field, cells in COLUMNS.items())
        assert row.geometry().asWkt().upper() == (POINTS[number] if "points" in name else "")


@pytest.mark.parametrize("name", SOURCES)
def test_blocks_are_held_out_whole_and_need_geometries(run, split, tmp_path, name):
    samples = source(tmp_path, name)
    if "table" in name:
        with pytest.raises(QgsProcessingException, match=r"BLOCK_SIZE .* no geometry"):
            split(samples, BLOCK_SIZE=100)
        return
    test = numbers_of(split(samples, BLOCK_SIZE=100, TEST_SHARE=0.4), "OUTPUT_TEST")
    assert sorted(np.bincount(GROUPS[test] // 6, minlength=5)) == [0, 0, 0, 18, 18]
    done = run("trainrandomforest", SAMPLES=samples, BLOCK_SIZE=100, **QUICK, MODEL=tmp_path / "m")
    assert done["CV_ACCURACY"] == 1 and "blocks" in done.log
