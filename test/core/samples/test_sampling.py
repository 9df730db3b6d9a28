"""Sampling rasters under features and under label rasters."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from osgeo import gdal, ogr
from scipy import ndimage

from builders import (
    DATA,
    NORTH,
    UTM,
    WEST,
    Log,
    box,
    needs_data,
    point,
    vector_memory,
    write_raster,
    write_vector,
)
from landlearn.core import Job, LandlearnError, Raster, Table, sample_rasters
from landlearn.core.rasters.drawing import equal_quotas
from landlearn.core.rasters.legend import ClassStyle
from landlearn.core.runtime.spatial import gdal_errors, transformation

HEIGHT, WIDTH = 30, 37
INDEX = np.arange(HEIGHT * WIDTH, dtype=np.int32).reshape(HEIGHT, WIDTH)


@pytest.fixture(autouse=True)
def gdal_exceptions():
    with gdal_errors("GDAL"):
        yield


@pytest.fixture
def image(tmp_path):
    """A raster whose one band, `pixel`, numbers the pixels."""
    return write_raster(tmp_path / "image.tif", INDEX, ["pixel"])


def shape(wkt):
    return ogr.CreateGeometryFromWkt(wkt)


def layer(wkts, labels, crs=UTM, **columns):
    rows = list(zip(labels, *columns.values(), strict=True))
    geometries = [wkt and bytes(shape(wkt).ExportToIsoWkb(ogr.wkbNDR)) for wkt in wkts]
    return Table.from_rows("labels", ["class", *columns], rows, geometries=geometries, crs=crs)


def path(*corners):
    """WKT coordinates for (column, row) positions."""
    return "(" + ", ".join(f"{WEST + 10 * x} {NORTH - 10 * y}" for x, y in corners) + ")"


def polygon(*corners):
    return f"POLYGON ({path(*corners, corners[0])})"


def by_pixel(samples, column="class"):
    return dict(zip(samples.columns["pixel"].astype(int), samples.columns[column], strict=True))


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@pytest.mark.parametrize("seed", range(4))
def test_polygons_equal_a_brute_force_reading(image, seed):
    rng = np.random.default_rng(seed)
    wkts = [polygon(*rng.uniform(0, 30, 2) + rng.uniform(-14, 14, (3, 2))) for _ in range(7)]
    wkts[0] = shape(box(2, 2, 20, 20)).Difference(shape(box(5, 5, 9, 9))).ExportToWkt()
    labels, shapes = rng.integers(3, size=7).tolist(), list(map(shape, wkts))
    expected = {}
    for (row, column), pixel in np.ndenumerate(INDEX):
        centre = shape(point(column, row))
        over = [index for index, each in enumerate(shapes) if each.Contains(centre)]
        if len({labels[index] for index in over}) == 1:
            expected[pixel] = over[-1]
    samples = sample_rasters(image, layer(wkts, labels), "class", job=Job(threads=3, tile_size=8))
    assert by_pixel(samples) == {pixel: labels[index] for pixel, index in expected.items()}
    assert same_partition(samples.columns["group_id"], expected.values())
    rows, columns = np.divmod(list(expected), WIDTH)
    assert_array_equal(samples.positions().T, [WEST + 10 * columns + 5, NORTH - 10 * rows - 5])


def test_a_line_takes_the_pixels_that_it_touches(image):
    line = "LINESTRING " + path((-3.3, 2.1), (33.7, 21.4), (12.2, 40.9))
    cells = np.ndenumerate(INDEX)
    touched = {pixel for (r, c), pixel in cells if shape(box(c, r, 1, 1)).Intersects(shape(line))}
    samples = sample_rasters(image, layer([line], [1]), "class")
    assert by_pixel(samples, "group_id").keys() == touched
    assert len(set(samples.columns["group_id"])) == 1


def test_points_are_grouped_by_pixel_and_losses_are_counted(image):
    wkts = [point(1, 0), point(1, 0), point(2, 0), point(2, 0), point(99, 0), None, "POINT EMPTY"]
    wkts += [point(3, 0), "MULTIPOINT " + path((4.5, 0.5), (5, 1)), box(50, 0, 2, 2)]
    log = Log()
    features = layer(wkts, [0, 0, 0, 1, 1, 1, 1, None, 1, 1])
    samples = sample_rasters(image, features, "class", job=log.job(tile_size=16))
    assert by_pixel(samples) == {1: 0, 4: 1, WIDTH + 5: 1}
    assert len(set(samples.columns["group_id"])) == 3
    for loss in ("2 features without a geom", "2 features outside", "1 pixel claimed", "1 without"):
        assert loss in str(log)


@pytest.mark.parametrize(
    ("wkt", "count"),
    [
        (polygon((3.1, 3.1), (3.3, 3.1), (3.2, 3.3)), 1),
        (polygon((0, 0), (8, 4), (8, 0), (0, 4)), 16),
        (f"MULTIPOLYGON ({box(0, 0, 2, 2)[8:]}, {box(20, 20, 3, 1)[8:]})", 7),
        (f"GEOMETRYCOLLECTION ({box(0, 0, 2, 2)}, {point(9, 9)})", 5),
        (f"CURVEPOLYGON (CIRCULARSTRING {path((3, 5), (7, 5), (3, 5))})", 12),
        (box(1, 1, 3, 2).replace(",", " 7,").replace("))", " 7))"), 6),
        (box(-1e6, -1e6, 2e6, 2e6), INDEX.size),
    ],
)
def test_awkward_polygons_are_sampled_as_one_group(image, wkt, count):
    samples = sample_rasters(image, layer([wkt], [1]), "class")
    assert (len(samples), len(set(samples.columns["group_id"]))) == (count, 1)


def test_features_in_another_crs(image):
    shapes = [shape(box(3, 4, 5, 2)), shape(point(20, 9))]
    for each in shapes:
        each.Transform(transformation(UTM, "EPSG:4326"))
    features = layer([each.ExportToWkt() for each in shapes], ["a", "b"], "EPSG:4326")
    expected = dict.fromkeys(INDEX[4:6, 3:8].ravel(), "a") | {INDEX[9, 20]: "b"}
    assert by_pixel(sample_rasters(image, features, "class")) == expected


@pytest.mark.parametrize("bounds", [(-180, -90, 180, 90), (-30, 45, 60, 70)])
def test_a_polygon_too_large_for_the_rasters_crs_still_covers_it(image, bounds):
    west, south, east, north = bounds
    ring = f"{west} {south}, {east} {south}, {east} {north}, {west} {north}, {west} {south}"
    features = layer([f"POLYGON (({ring}))"], [1], "EPSG:4326")
    assert len(sample_rasters(image, features, "class")) == INDEX.size


def test_edges_through_pixel_centres_fall_the_same_way_in_any_tile(tmp_path):
    transform = (WEST + 0.1, 0.3, 0, NORTH + 0.7, 0, -0.3)
    image = write_raster(tmp_path / "a.tif", INDEX, ["pixel"], transform=transform)
    corners = [(2, 1), (33, 1), (33, 9), (18, 24), (18, 27), (2, 27), (2, 1)]
    ring = (
        f"{transform[0] + 0.3 * (x + 0.5)} {transform[3] - 0.3 * (y + 0.5)}" for x, y in corners
    )
    features, found = layer([f"POLYGON (({', '.join(ring)}))"], [1]), []
    for side in (1024, 16, 7, 5):
        found.append(by_pixel(sample_rasters(image, features, "class", job=Job(tile_size=side))))
    assert all(each == found[0] for each in found)


def test_paths_and_open_layers_give_the_same_samples(tmp_path, image):
    columns = {"class": ["a", "b", "c"], "plot": [7, 7, 8]}
    wkts = [box(0, 0, 2, 2), box(20, 20, 2, 1), point(9, 9)]
    file = write_vector(tmp_path / "a.gpkg", wkts, **columns)
    options = {"group_field": "plot", "keep_fields": "plot"}
    with gdal.OpenEx(file) as dataset:
        store = vector_memory()
        copy = store.CopyLayer(dataset.GetLayer(), "copy")
    copy.SetAttributeFilter("class != 'b'")
    samples = sample_rasters(gdal.Translate("", image, format="MEM"), copy, "class", **options)
    other = sample_rasters(image, file, "class", ignore_classes="B", **options)
    assert list(samples.columns) == ["class", "group_id", "src_plot", "pixel"]
    for name, column in samples.columns.items():
        assert_array_equal(column, other.columns[name])
    assert samples.columns["group_id"].tolist() == [7, 7, 7, 7, 8]


def test_missing_values_are_null_and_an_emptied_class_is_named(tmp_path):
    image, log = write_raster(tmp_path / "a.tif", INDEX, ["pixel"], nodata=0), Log()
    features = layer([point(0, 0), point(1, 0)], ["bog", "fen"])
    samples = sample_rasters(image, features, "class", job=log.job(tile_size=16))
    assert_array_equal(samples.columns["pixel"], [np.nan, 1])
    assert "The class 'bog' is left without complete samples." in log


def test_the_cap_is_seeded_and_spread_over_polygons(image):
    features = layer(
        [box(0, 0, 37, 20), box(0, 22, 3, 1), box(0, 25, 37, 4), box(9, 22, 5, 1)], "aaab"
    )

    def draw(seed, threads=1):
        return sample_rasters(
            image, features, "class", max_per_class=43, seed=seed, job=Job(threads, tile_size=16)
        )

    samples, everything = draw(0), sample_rasters(image, features, "class", max_per_class=0)
    assert sorted(np.unique(samples.columns["group_id"], return_counts=True)[1]) == [3, 5, 20, 20]
    assert len(by_pixel(samples)) == 48
    assert by_pixel(samples).items() <= by_pixel(everything).items()
    assert by_pixel(draw(0, threads=4)) == by_pixel(samples) != by_pixel(draw(1))


def test_quotas_are_as_equal_as_counts_allow():
    rng = np.random.default_rng(0)
    for _ in range(200):
        counts, total = rng.integers(1, 30, rng.integers(1, 9)), rng.integers(1, 100)
        quotas = equal_quotas(counts, total, rng)
        assert quotas.sum() == min(total, counts.sum())
        assert (quotas <= counts).all()
        assert (quotas[quotas < counts] >= quotas.max() - 1).all()


@pytest.mark.parametrize(("seed", "dtype"), [(0, "i2"), (1, "f4"), (2, "i8")])
def test_groups_of_a_sparse_label_raster_are_its_connected_patches(tmp_path, image, seed, dtype):
    labels = np.random.default_rng(seed).choice([-1, 0, 300, *[9] * 7], INDEX.shape).astype(dtype)
    expected = sum(
        (ndimage.label(labels == code, np.ones((3, 3)))[0] + INDEX.size * place) * (labels == code)
        for place, code in enumerate([-1, 0, 300])
    )
    raster = write_raster(tmp_path / "labels.tif", labels, nodata=9)
    for cap, count in ((0, (labels != 9).sum()), (50, 150)):
        samples = sample_rasters(
            image, label_raster=raster, max_per_class=cap, job=Job(threads=3, tile_size=8)
        )
        pixels = list(by_pixel(samples))
        assert len(pixels) == count
        assert_array_equal(samples.columns["class"], labels.ravel()[pixels])
        assert same_partition(samples.columns["group_id"], expected.ravel()[pixels])


def test_a_label_raster_is_never_averaged_and_keeps_its_style(tmp_path, image):
    labels = np.tile(np.array([1, 1, 1, 5, 5, 9, 9, 9, 9], np.uint8), (3, 1))
    transform = WEST, 10 / 3, 0, NORTH, 0, -10 / 3
    file = write_raster(tmp_path / "labels.tif", labels, transform=transform)
    raster = Raster(
        file, class_styles={1: ClassStyle("9", "#00ff00"), 5: ClassStyle("sea", "#0000ff")}
    )
    samples = sample_rasters(image, label_raster=raster, ignore_classes="9")
    assert by_pixel(samples) == {0: 1, 1: 5}
    assert samples.class_styles("class") == raster.class_styles


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (INDEX / 7, "not class codes"),
        (np.full(INDEX.shape, 4e9, np.uint32), "not class codes"),
        (INDEX, "limit is 255"),
        (np.stack([INDEX, INDEX]), "2 bands"),
    ],
)
def test_a_raster_that_holds_no_classes_is_refused(tmp_path, image, labels, message):
    with pytest.raises(LandlearnError, match=message):
        sample_rasters(image, label_raster=write_raster(tmp_path / "labels.tif", labels))


def test_features_that_miss_the_raster_are_refused(image):
    with pytest.raises(LandlearnError, match="'labels' gives no samples: 1 feature outside"):
        sample_rasters(image, layer([box(100, 0, 5, 5)], [1]), "class")


@needs_data
def test_polygons_without_a_crs_match_the_raster_they_were_traced_from(monkeypatch):
    monkeypatch.undo()
    folder = DATA / "indian_pines"
    truth = Raster(folder / "ground_truth.tif")
    samples = sample_rasters(truth, folder / "fields.gpkg", "class_id")
    assert len(samples) == 10_249
    assert_array_equal(samples.columns["class"], list(samples.columns.values())[-1])


def test_neighbours_share_out_the_pixel_centres_on_their_edges(image):
    wkts = [box(0.5 + x, 0.5 + y, 4, 4) for x in (0, 4) for y in (0, 4)]
    samples = sample_rasters(image, layer(wkts, "abcd"), "class")
    assert np.unique(samples.columns["class"], return_counts=True)[1].tolist() == [16] * 4


def test_labels_in_the_folder_of_rasters_are_refused_as_a_feature(tmp_path, image):
    labels = write_raster(tmp_path / "labels.tif", (INDEX % 3 + 1).astype(np.uint8))
    with pytest.raises(LandlearnError, match="both `label_raster` and one of `rasters`"):
        sample_rasters(tmp_path, label_raster=labels)
