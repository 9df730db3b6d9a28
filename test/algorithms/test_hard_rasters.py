"""The awkward rasters that users bring, from the file to the map."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsRasterLayer, QgsRasterRange

from builders import (
    DATA,
    NORTH,
    TRANSFORM,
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
from landlearn.core.runtime.spatial import gdal_errors, reference, reproject

NAMES = ["blue", "green", "red", "nir"]
QUICK = {"HYPERPARAMETERS": "trees=10", "FOLDS": 2}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def values(stripes):
    return read_raster(stripes.image)


@pytest.fixture
def sample(run, stripes):
    """The sample table of some rasters, by default under the polygons of the stripes."""

    def sample(*rasters, **more):
        done = run("samplerasters", **stripes.sampling | {"RASTERS": [*rasters]} | more, OUTPUT="s")
        return read_table(done["OUTPUT"])

    return sample


@pytest.fixture
def mapped(run, stripes):
    """The codes that a model, by default that of the stripes, gives to some rasters."""

    def mapped(*rasters, **more):
        done = run("predict", **{"MODEL": stripes.model} | more, RASTERS=[*rasters], OUTPUT="m.tif")
        return read_raster(done["OUTPUT"])[0]

    return mapped


@pytest.fixture
def classify(run, stripes):
    def classify(*rasters, **more):
        given = stripes.sampling | QUICK | {"RASTERS": [*rasters]} | more
        return run("classifyimage", **given, OUTPUT="map.tif", MODEL="model")

    return classify


def translate(path, source, options=""):
    with gdal_errors("translating"):
        gdal.Translate(path, source, options=options).Close()
    return path


def updating(path):
    with gdal_errors("opening"):
        return gdal.Open(path, gdal.GA_Update)


def under(table, plane):
    """The values of a plane on the default grid at the points of a table."""
    x, y = table.positions().T
    return plane[((NORTH - y) // 10).astype(int), ((x - WEST) // 10).astype(int)]


@pytest.mark.parametrize(
    ("kind", "fill", "tag"),
    [
        ("uint16", 0, 0),
        ("int16", -9999, -9999),
        ("float32", -3.4e38, -3.4e38),
        ("float32", np.finfo("float32").min, -3.4e38),
        ("float64", np.finfo("float64").min, None),
        ("float32", np.nan, np.nan),
        ("float32", np.nan, None),
        ("float32", np.inf, None),
        ("float32", -np.inf, -9999),
        ("uint16", 7, "mask"),
    ],
)
def test_missing_values_are_missing_in_every_output(run, stripes, sample, values, kind, fill, tag):
    hole = np.zeros(stripes.truth.shape, bool)
    hole[:3, :5] = True
    values = values.astype(kind)
    values[1, hole] = fill
    write_raster("holed.tif", values, NAMES, None if tag == "mask" else tag)
    if tag == "mask":
        with updating("holed.tif") as dataset:
            dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
            dataset.GetRasterBand(1).GetMaskBand().WriteArray(~hole * np.uint8(255))
    table = sample("holed.tif")
    assert (np.isnan(table.numbers("green")) == under(table, hole)).all()
    outputs = {"OUTPUT": "map.tif", "PROBABILITY": "p.tif", "UNCERTAINTY": "u.tif"}
    done = run("classifyimage", **stripes.sampling | QUICK | outputs | {"RASTERS": ["holed.tif"]})
    assert "Missing values in 4 samples" in done.log and "missing values: 15 " in done.log
    assert (read_raster("map.tif") == np.where(hole, 255, stripes.truth)).all()
    for path in outputs.values():
        layer = QgsRasterLayer(path)
        nodata = layer.dataProvider().sourceNoDataValue(1)
        assert ((read_raster(path) == nodata) == hole).all()


@pytest.mark.parametrize(
    ("stored", "options", "bounds", "expected"),
    [
        (np.float32([0.1, 0.2, 0.3]), "", (0.1, 0.1), [1, 0, 0]),
        (np.float32([0, 0.5, 1]), "", (0, 1, QgsRasterRange.BoundsType.Exclusive), [0, 1, 0]),
        (np.int16([-9999, 3, 7]), "-a_scale 0.0001", (-0.9999, -0.9999), [1, 0, 0]),
        (np.int16([1, 3, 7]), "-a_scale 0.1", (0.3, 0.3), [0, 1, 0]),
    ],
)
def test_a_layers_nodata_is_not_missed_by_a_rounding(sample, stored, options, bounds, expected):
    layer = QgsRasterLayer(translate("b.tif", write_raster("a.tif", [stored], ["b"]), options))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(*bounds)])
    points = write_vector("p.gpkg", [point(column, 0) for column in range(3)])
    table = sample(layer, TRAINING=points, CLASS_FIELD=None)
    assert np.isnan(table.numbers("b")).tolist() == expected


@needs_data
def test_the_union_of_holes_is_missing_and_the_emptied_class_is_named(classify):
    bands = sorted((DATA / "nc_landsat7" / "native").glob("lsat7_2000_*.tif"))
    done = classify(*bands, TRAINING=DATA / "nc_landsat7" / "polygons.gpkg", CLASS_FIELD="label")
    assert (read_raster("map.tif") != 255).sum() == 135_092
    assert "The class 'agriculture' has no usable samples" in done.log
    assert "agriculture" not in load_model(done["MODEL"]).legend.names


@needs_data
def test_a_series_with_no_clear_pixel_is_mapped_by_imputing(classify):
    folder = DATA / "slovenia_s2_timeseries"
    clouds = read_raster(folder / "cloud_mask_68dates.tif") > 0
    assert clouds.any(axis=0).all()
    translate("series.tif", str(folder / "ndvi_68dates.tif"), "-ot Float32")
    with updating("series.tif") as dataset:
        dataset.WriteArray(np.where(clouds, np.nan, dataset.ReadAsArray()))
    labels = {"TRAINING": folder / "lulc.gpkg", "CLASS_FIELD": "LULC_ID", "IGNORE_CLASSES": "0"}
    with pytest.raises(QgsProcessingException, match="MISSING=impute"):
        classify("series.tif", **labels, MAX_PER_CLASS=300)
    classify("series.tif", **labels, MAX_PER_CLASS=300, MISSING="impute")
    codes, truth = read_raster("map.tif")[0], read_raster(folder / "lulc.tif")[0]
    assert ((codes == 255) == (clouds.sum(axis=0) > 34)).all()
    assert (codes == truth)[truth > 0].mean() > 0.8


def test_labels_on_a_scenes_empty_border_are_not_blamed_on_its_bands(classify, stripes, values):
    values[:, 18:] = 0
    values[:, 6] = 0
    with pytest.raises(QgsProcessingException, match=r"234 of the 432 .*no value in any.*impute"):
        classify(write_raster("edge.tif", values, NAMES, 0))
    done = classify("edge.tif", MISSING="impute")
    assert "Dropped 234 samples" in done.log
    assert (read_raster("map.tif")[0] == np.where(values[0], stripes.truth, 255)).all()
    with pytest.raises(QgsProcessingException, match=r"no value in any.*nodata(?!.*impute)"):
        classify(write_raster("blank.tif", 0 * values, NAMES, 0))


@pytest.mark.parametrize("valid", [0, 1])
def test_tiles_with_no_valid_pixel_or_one_complete(mapped, values, valid):
    wide, expected = np.zeros((4, 1030, 1100), np.uint16), np.full((1030, 1100), 255)
    if valid:
        wide[:, -1, -1], expected[-1, -1] = values[:, 0, -1], 3
    options = ["TILED=YES", "COMPRESS=DEFLATE"]
    assert (mapped(write_raster("wide.tif", wide, NAMES, 0, options=options)) == expected).all()


def test_a_raster_of_one_pixel(mapped, sample, values):
    path = write_raster("one.tif", values[:, :1, 12:13], NAMES)
    assert mapped(path).tolist() == [[2]]
    table = sample(path, TRAINING=write_vector("t.gpkg", [box(-5, -5, 20, 20)]), CLASS_FIELD=None)
    assert table.numbers("nir").tolist() == [values[3, 0, 12]]


def test_bands_of_10_20_and_60_metres_with_shifted_origins_are_aligned(sample, stripes, values):
    rasters, expected = [stripes.image], {"nir": values[3]}
    rows, columns = np.indices(stripes.truth.shape)
    for step, shift in ((2, 1), (6, 4)):
        coarse = np.arange(900, dtype=np.uint16).reshape(30, 30)
        place = (WEST - 10 * shift, 10 * step, 0, NORTH + 10 * shift, 0, -10 * step)
        rasters.insert(0, write_raster(f"by{step}.tif", coarse, transform=place))
        expected[f"by{step}"] = coarse[(rows + shift) // step, (columns + shift) // step]
    table = sample(*rasters)
    assert len(table) == 12 * 36
    for name, plane in expected.items():
        assert (table.numbers(name) == under(table, plane)).all()


def test_a_raster_in_degrees_is_aligned(sample, stripes):
    ((lon, lat),) = reproject(np.array([[WEST - 99.0, NORTH + 99.0]]), UTM, "EPSG:4326")
    cells = np.arange(1600, dtype=np.int16).reshape(40, 40)
    write_raster("dem.tif", cells, transform=(lon, 3e-4, 0, lat, 0, -3e-4), crs="EPSG:4326")
    table = sample("dem.tif", stripes.image)
    x, y = reproject(table.positions(), UTM, "EPSG:4326").T
    assert (table.numbers("dem") == (lat - y) // 3e-4 * 40 + (x - lon) // 3e-4).all()


@pytest.mark.parametrize(
    ("turn", "transform"),
    [
        (lambda a: a[..., ::-1, :], (WEST, 10, 0, NORTH - 400, 0, 10)),
        (lambda a: np.rot90(a, axes=(-2, -1)), (WEST + 360, 0, -10, NORTH, -10, 0)),
    ],
    ids=["south-up", "rotated"],
)
def test_a_turned_grid_works_alone_and_in_a_stack(
    classify, sample, stripes, values, turn, transform
):
    write_raster("turned.tif", turn(values).copy(), list("abcd"), transform=transform)
    for table in (sample("turned.tif"), sample("turned.tif", stripes.image)):
        assert len(table) == 12 * 36
        assert (table.numbers("d") == under(table, values[3])).all()
    classify("turned.tif")
    assert (read_raster("map.tif")[0] == turn(stripes.truth)).all()
    with updating("map.tif") as dataset:
        assert dataset.GetGeoTransform() == transform


@pytest.mark.parametrize(
    ("path", "options", "source"),
    [
        ("i.vrt", "", "i.vrt"),
        ("i.jp2", "-co REVERSIBLE=YES -co QUALITY=100", "i.jp2"),
        ("i.img", "", "i.img"),
        ("i.dat", "-of ENVI", "i.dat"),
        ("i.nc", "", 'NETCDF:"i.nc":Band4'),
        ("i.gpkg", "-b 4", "GPKG:i.gpkg:i"),
        ("i.tif", "-of COG", "/vsizip/i.zip/i.tif"),
    ],
)
def test_other_formats_give_the_same_values(sample, stripes, values, path, options, source):
    kinds = {".jp2": "JP2OpenJPEG", ".nc": "netCDF"}
    if not gdal.GetDriverByName(kinds.get(Path(path).suffix, "GTiff")):
        pytest.skip("this GDAL lacks the driver")
    translate(path, stripes.image, options)
    with zipfile.ZipFile("i.zip", "w") as archive:
        archive.write(path)
    table = sample(write_raster("flat.tif", 0 * values[0]), source)
    assert (table.numbers([*table.columns][-1]) == under(table, values[3])).all()


def test_a_layers_open_options_are_honoured(sample, values):
    write_raster("i.tif", values[3], transform=(0, 1, 0, 0, 0, -1))
    Path("i.tfw").write_text(f"10\n0\n0\n-10\n{WEST + 5}\n{NORTH - 5}\n")
    layer = QgsRasterLayer("i.tif|option:GEOREF_SOURCES=WORLDFILE,INTERNAL")
    assert layer.extent().xMinimum() == WEST
    table = sample(layer)
    assert (table.numbers("band_1") == under(table, values[3])).all()


def test_the_order_of_bands_does_not_change_the_map(classify, mapped, stripes, values):
    names = ["B8", "B8A", "B12", "B2"]
    files = [write_raster(f"{name}.tif", plane) for name, plane in zip(names, values, strict=True)]
    model = classify(*files)["MODEL"]
    assert (mapped(*sorted(files), MODEL=model) == stripes.truth).all()
    write_raster("all.tif", values[::-1], names[::-1])
    assert (mapped("all.tif", MODEL=model) == stripes.truth).all()


@pytest.mark.parametrize("names", [[*NAMES, "swir"], []], ids=["described", "numbered"])
def test_a_model_of_two_bands_takes_all_five_or_those_two(
    run, sample, mapped, stripes, values, names
):
    five = np.stack([0 * values[0], values[0], 0 * values[0], values[1], 0 * values[0]])
    sample(write_raster("five.tif", five, names))
    done = run("selectfeatures", SAMPLES="s.gpkg", SIZES="2", REPEATS=1, MODEL="two", **QUICK)
    assert set(done["SELECTED"].split(";")) == ({"green", "nir"} if names else {"band_2", "band_4"})
    assert (mapped("five.tif", MODEL=done["MODEL"]) == stripes.truth).all()
    write_raster("two.tif", five[1::2], names[1::2])
    rename = "" if names else "band_2=band_1; band_4=band_2"
    assert (mapped("two.tif", MODEL=done["MODEL"], RENAME=rename) == stripes.truth).all()
    if not names:
        with pytest.raises(QgsProcessingException, match="RENAME"):
            mapped("two.tif", MODEL=done["MODEL"])


def test_other_units_are_refused_unless_the_user_insists(mapped, stripes, values):
    write_raster("unit.tif", values / np.float32(10_000), NAMES)
    both = r"was \d{3}\S* to \d{4}\S* in training.* 0\.0\d+ to 0\.1\d+.*CHECK_RANGES"
    with pytest.raises(QgsProcessingException, match=both):
        mapped("unit.tif")
    assert (mapped("unit.tif", CHECK_RANGES=False) != 255).all()
    assert (mapped(translate("scaled.tif", "unit.tif", "-a_scale 10000")) == stripes.truth).all()


def test_an_untagged_fill_value_is_left_unmapped(classify, mapped, values):
    unit = values / np.float32(10_000)
    model = classify(write_raster("unit.tif", unit, NAMES))["MODEL"]
    unit[:, :9] = -9999
    codes = mapped(write_raster("filled.tif", unit, NAMES), MODEL=model)
    assert ((codes == 255) == (unit[0] == -9999)).all()


def test_infrared_tagged_as_alpha_is_a_feature_and_true_alpha_a_mask(classify, stripes, values):
    image, tagged = (values // 10).astype(np.uint8), ["PHOTOMETRIC=RGB", "ALPHA=YES"]
    image[3, 0] = 0
    done = classify(write_raster("rgbn.tif", image, options=tagged))
    assert len(load_model(done["MODEL"]).features) == 4 and done["UNMAPPED_SHARE"] == 0
    image[3, 1:] = 255
    done = classify(write_raster("rgba.tif", image, options=tagged))
    assert list(load_model(done["MODEL"]).features) == ["band_1", "band_2", "band_3"]
    assert (read_raster("map.tif")[0] == np.where(image[3], stripes.truth, 255)).all()
    assert "Band 4 of 'rgba' is transparency" in done.log


@needs_data
def test_indian_pines_is_mapped_without_any_crs(classify):
    folder = DATA / "indian_pines"
    labels = {"TRAINING": folder / "fields.gpkg", "CLASS_FIELD": "class_id", "MAX_PER_CLASS": 100}
    classify(folder / "indian_pines.tif", **labels)
    truth = read_raster(folder / "ground_truth.tif")
    assert (read_raster("map.tif") == truth)[truth > 0].mean() > 0.6
    assert not QgsRasterLayer("map.tif").crs().isValid()


def test_a_crs_without_a_code_reaches_the_samples_and_the_map(classify, sample, stripes, values):
    own = "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=123 +datum=WGS84"
    write_raster("own.tif", values, NAMES, transform=(123, *TRANSFORM[1:]), crs=own)
    table = sample("own.tif")
    in_utm = reproject(table.positions(), table.crs, UTM)
    assert in_utm == pytest.approx(sample(stripes.image).positions(), abs=1e-3)
    classify("own.tif")
    assert (read_raster("map.tif") == stripes.truth).all()
    with updating("map.tif") as dataset:
        assert dataset.GetSpatialRef().IsSame(reference(own))


@pytest.mark.parametrize(
    ("descriptions", "features"),
    [
        (["b", "b", "b", "b_2"], ["b_1", "b_2_2", "b_3", "b_2_4"]),
        (["red", "Red", "RED ", ""], ["red_1", "Red_2", "RED_3", "band_4"]),
        (["class", "FID", "geom", "src_a"], ["band_class", "band_FID", "band_geom", "band_src_a"]),
        (["a, b", 'c "d"', "e [nm]", "f;*"], ["a, b", 'c "d"', "e [nm]", "f_*"]),
        (["450.5", "水", "band_4", ""], ["450.5", "水", "odd_band_4", "odd_4"]),
    ],
)
def test_awkward_descriptions_give_distinct_features(
    run, sample, classify, mapped, stripes, values, descriptions, features
):
    table = sample(write_raster("odd.tif", values, descriptions))
    for name, plane in zip(features, values, strict=True):
        assert (table.numbers(name) == under(table, plane)).all()
    stepwise = run("trainrandomforest", SAMPLES="s.gpkg", TREES=10, FOLDS=2, MODEL="forest")
    for done in (stepwise, classify("odd.tif")):
        assert list(load_model(done["MODEL"]).sampled) == features
        assert (mapped("odd.tif", MODEL=done["MODEL"]) == stripes.truth).all()


def test_descriptions_that_are_not_utf_8_are_read(classify, values):
    translate("i.dat", write_raster("i.tif", values), "-of ENVI")
    Path("i.dat.aux.xml").unlink(missing_ok=True)
    with open("i.hdr", "ab") as header:
        header.write("band names = {0.4 µm, 0.5 µm, rouge, été}\n".encode("latin-1"))
    features = load_model(classify("i.dat")["MODEL"]).sampled
    assert list(features) == [r"0.4 \xb5m", r"0.5 \xb5m", "rouge", r"\xe9t\xe9"]


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("cut.tif", "-of COG"),
        ("cut.dat", "-of ENVI"),
        ("cut.bil", "-of EHdr"),
        ("cut.img", ""),
        ("cut.png", ""),
        ("cut.jpg", "-b 1 -ot Byte -scale -co QUALITY=100"),
    ],
)
def test_a_truncated_file_is_refused_in_any_format(classify, stripes, path, options):
    whole = Path(translate(path, stripes.image, options)).read_bytes()
    Path(path).write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(QgsProcessingException, match=r"cut.* cannot be (read|opened)"):
        classify(path)


def test_a_vrt_whose_source_has_gone_is_refused(classify, values):
    translate("mosaic.vrt", write_raster("gone.tif", values))
    Path("gone.tif").unlink()
    with pytest.raises(QgsProcessingException, match=r"mosaic.*gone\.tif"):
        classify("mosaic.vrt")


def test_pixels_without_a_size_are_refused(classify, stripes):
    translate("flat.vrt", stripes.image, f"-a_gt {WEST} 10 0 {NORTH} 0 0")
    with pytest.raises(QgsProcessingException, match=r"'flat'.*no size"):
        classify("flat.vrt")


def test_neighbouring_scenes_that_barely_overlap_earn_a_warning(run, stripes, values):
    def log(column):
        write_raster("next.tif", values, transform=(WEST + 10 * column, *TRANSFORM[1:]))
        given = stripes.sampling | {"RASTERS": [stripes.image, "next.tif"]}
        return run("samplerasters", **given, OUTPUT="memory:").log

    assert "merge neighbouring scenes" in log(27)
    assert "merge neighbouring scenes" not in log(2)
