"""Layers hold what OGR gives feature by feature, and untidy sheets what clean ones hold."""

import numpy as np
import pytest
from osgeo import gdal, ogr

from builders import Log, write_vector
from landlearn.core import LandlearnError, prepare_samples, read_table
from landlearn.core.runtime.spatial import gdal_errors
from landlearn.core.samples.table import column_of

FIELDS = {
    "whole": (ogr.OFTInteger, [1, 2, 3, 4, 5]),
    "gappy": (ogr.OFTInteger64, [2**40 + 1, 7, 8, None, -1]),
    "real": (ogr.OFTReal, [0.1, 2.0, 3.0, None, -4.5]),
    "unset": (ogr.OFTReal, [None] * 5),
    "text": (ogr.OFTString, ["forêt", None, "", "a" * 200, "007"]),
}
SHAPES = ["POINT (1 2)", None, "POINT (0 0)", "POINT (3 0)", "POINT (5 6)"]


@pytest.mark.parametrize("ending", ["gpkg", "shp", "geojson", "sqlite"])
@pytest.mark.parametrize("where", [None, "whole > 1", "whole > 9"])
@gdal_errors("testing")
def test_batches_match_features(tmp_path, ending, where):
    memory = gdal.GetDriverByName("GPKG").Create(str(tmp_path / "source.gpkg"), 0, 0, 0, 0)
    source = memory.CreateLayer("rows", geom_type=ogr.wkbPoint)
    for name, (kind, _) in FIELDS.items():
        source.CreateField(ogr.FieldDefn(name, kind))
    for row, shape in enumerate(SHAPES):
        feature = ogr.Feature(source.GetLayerDefn())
        feature.SetGeometry(shape and ogr.CreateGeometryFromWkt(shape))
        for name, (_, values) in FIELDS.items():
            feature[name] = values[row]
        source.CreateFeature(feature)
    path = str(tmp_path / f"rows.{ending}")
    gdal.VectorTranslate(path, memory).Close()
    dataset = ogr.Open(path)
    layer = dataset.GetLayer(0)
    layer.SetAttributeFilter(where)

    table, features = read_table(layer), list(layer)

    for name in FIELDS:
        expected = column_of(feature[name] for feature in features)
        assert table.columns[name].dtype == expected.dtype
        np.testing.assert_array_equal(table.columns[name], expected)
    shapes = [feature.GetGeometryRef() for feature in features]
    assert table.geometries == [shape and bytes(shape.ExportToIsoWkb()) for shape in shapes]


def test_batches_with_and_without_nulls_join_into_one_column(tmp_path):
    """The table has more cells than a batch, and only its last row has NULLs."""
    rows, fields = 3000, 200
    numbers = ", ".join(f"n + {index} AS f{index}" for index in range(fields))
    sql = (
        f"WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < {rows - 1}) "
        f"SELECT NULLIF(n, {rows - 1}) AS whole, NULLIF(n, {rows - 1}) / 2.0 AS half, "
        f"'plot ' || n AS name, {numbers} FROM up"
    )
    with gdal_errors("writing"):
        empty = write_vector(tmp_path / "empty.gpkg", a=[1])
        gdal.VectorTranslate(str(tmp_path / "wide.gpkg"), empty, SQLStatement=sql).Close()
    columns = read_table(tmp_path / "wide.gpkg").columns
    assert columns["whole"].tolist() == [*range(rows - 1), None]
    np.testing.assert_array_equal(columns["half"], [*np.arange(rows - 1) / 2, np.nan])
    assert columns["name"].tolist() == [f"plot {row}" for row in range(rows)]
    assert columns["f199"].dtype == np.int64
    assert columns["f199"].tolist() == list(range(199, rows + 199))


CLEAN = "class,red,nir\noak,1.5,1200\noak,-2.25,1300.5\npine,3,900\npine,4.125,950\n"
X = [[1200, 1.5], [1300.5, -2.25], [900, 3], [950, 4.125]]
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


def samples_of(tmp_path, text, name="samples.csv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return prepare_samples(tmp_path / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CONTINENTAL.replace("\n", "\r\n"),
        CONTINENTAL.replace("1200", "1.200").replace("1300", "1\u00a0300"),
        CLEAN.replace("1200", '"1,200"').replace("-2", "\N{MINUS SIGN}2"),
        CLEAN.replace(",", "\t").replace("oak", " oak\0 "),
        CLEAN.replace(",", ", ").replace("\n", ",\r"),
        "sep=;\nPlots of 2024;;\n\nSource:;field work;\n" + CONTINENTAL + ";;\n;;\n",
        CLEAN.replace("pine,3", "\n,,\n# moved, twice, today\nclass,red,nir\npine,3"),
        CLEAN + "Total,6.375,4350.5\nMeasured in May\n",
        CLEAN + "pine,NA,1\noak,2,#DIV/0!\n,1,2\n",
        "\n".join(f"{place or ''},{line}" for place, line in enumerate(CLEAN.splitlines())),
        CLEAN.replace("class,red,nir", "CLASS ,red, nir"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    samples = samples_of(tmp_path, text)
    assert (samples.features, samples.legend.names) == (["nir", "red"], ["oak", "pine"])
    assert (samples.X.tolist(), samples.y.tolist()) == (X, [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace("900", "9OO"), "Row 6 .* '9OO' in the column 'nir'"),
        ("class,h\na,1 m\na,2 m\nb,3 m\n", "Row 2 .* '1 m' in the column 'h'"),
        ('class,h\na,"1,200"\na,"2,300"\nb,5\n', "Row 2 .* decimals or thousands"),
        (CLEAN.replace("3,900", "3,5,900"), "Row 4 .* more cells than the header"),
        (CLEAN.replace("nir", "RED"), "repeats red"),
        (CLEAN.replace("pine,3", '"pine,3'), "quotes"),
        (CLEAN.replace("oak", "chêne").encode("cp1252"), "not UTF-8"),
        ("class,red,nir\n", "holds no table"),
        ("", "holds no table"),
    ],
)
def test_what_cannot_be_read_is_located(tmp_path, text, message):
    with pytest.raises(LandlearnError, match=message):
        samples_of(tmp_path, text)


def test_skipped_rows_and_text_columns_are_logged(tmp_path):
    log = Log()
    text = "Title\nclass,red,who\na,1,Al\na,2,Bo\nb,3,Cy\nTotal,6,\n"
    assert samples_of(tmp_path, text, job=log.job()).features == ["red"]
    assert "notes or totals: 1, 6" in str(log)
    assert "hold text: who" in str(log)


def test_a_workbook_is_read_from_its_one_table_and_asks_where_there_are_two(tmp_path):
    path, (nir, red) = tmp_path / "book.xlsx", np.transpose(X)
    write_vector(path, layer="Read me", note=["Plots of 2024", "Ask before use"])
    write_vector(path, layer="plots", red=red, nir=nir, **{"class": ["oak", "oak", "pine", "pine"]})
    assert prepare_samples(path).X.tolist() == X
    write_vector(path, layer="more", a=[1, 2, 3], b=[4, 5, 6])
    with pytest.raises(LandlearnError, match="several sheets with a table: plots, more"):
        read_table(path)
    assert read_table(path, "more").numbers("b").tolist() == [4, 5, 6]


def test_typing_a_sheet_keeps_codes_and_long_numbers_as_text(tmp_path):
    (tmp_path / "t.csv").write_text("plot;n;h;tag\n007;1;1,5;12345678901234567891\n010;NA;2;5\n")
    columns = read_table(tmp_path / "t.csv").typed().columns
    assert {name: column.tolist() for name, column in columns.items()} == {
        "plot": ["007", "010"],
        "n": [1, None],
        "h": [1.5, 2],
        "tag": ["12345678901234567891", "5"],
    }
