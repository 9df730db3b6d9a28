"""Bands of codes are never averaged, and a model reads them as it was trained to."""

import numpy as np
import pytest
from osgeo import gdal

from builders import NORTH, WEST, Log, box, read_raster, write_raster, write_vector
from landlearn import core
from landlearn.core import Stack
from landlearn.core.runtime.spatial import gdal_errors

FINE = (WEST, 5, 0, NORTH, 0, -5)
SOIL = np.tile(np.repeat([10, 50, 30, 70], 6), (24, 1))
TRUTH = np.where(np.isin(SOIL, [10, 30]), 1, 2)


def finer(codes, odd=90):
    """Twice as fine, with another code in the quarter that the nearest neighbour would take."""
    fine = np.kron(codes, np.ones((2, 2), np.int32)).astype(np.int32)
    fine[1::2, 1::2] = odd
    return fine


@pytest.fixture
def rasters(tmp_path):
    noise = np.random.default_rng(0).normal(100, 5, SOIL.shape)
    return [
        write_raster(tmp_path / "image.tif", noise, ["red"]),
        write_raster(tmp_path / "soil.tif", finer(SOIL), ["soil"], transform=FINE),
    ]


@pytest.fixture
def stack(rasters):
    return Stack(rasters, rasters[0], categorical="soil")


@pytest.fixture
def table(stack, tmp_path):
    return core.sample_rasters(stack, label_raster=write_raster(tmp_path / "labels.tif", TRUTH))


@pytest.mark.parametrize("base", [0, 10**9])
def test_a_finer_band_gives_its_commonest_code(rasters, base):
    write_raster(rasters[1], finer(SOIL) + base, ["soil"], transform=FINE)
    stack = Stack(rasters, rasters[0], categorical="soil")
    assert np.array_equal(stack.read()[1].values, SOIL + base)
    for window in stack.grid.window.tiles(7, 5):
        expected = SOIL[window.slices(stack.grid.window)] + base
        assert np.array_equal(stack.read(window)[1].values, expected)


def test_finer_labels_count_where_they_cover_most_of_a_pixel(rasters, tmp_path):
    labels = finer(np.where(SOIL == 70, 0, TRUTH), odd=3)
    path = write_raster(tmp_path / "labels.tif", labels, nodata=0, transform=FINE)
    table = core.sample_rasters(rasters[0], label_raster=path)
    assert np.bincount(table.columns["class"].astype(int)).tolist() == [0, 288, 144]


def test_the_model_decides_how_a_band_is_resampled(rasters, stack, table, tmp_path):
    model = core.train(table, core.Method("random_forest", "trees=20")).model
    assert model.categories == {"soil": [10, 30, 50, 70]}
    core.predict(model, Stack(rasters, rasters[0]), tmp_path / "map.tif")
    assert np.array_equal(read_raster(tmp_path / "map.tif")[0], TRUTH)

    averaged = core.sample_rasters(Stack(rasters, rasters[0]), label_raster=tmp_path / "labels.tif")
    core.predict(core.train(averaged, "cart").model, stack, tmp_path / "map.tif")
    assert np.array_equal(read_raster(tmp_path / "map.tif")[0], TRUTH)


def test_every_tile_of_a_mosaic_is_read_as_in_training(rasters, table, tmp_path):
    east = (WEST + 120, *FINE[1:])
    tiles = [
        write_raster(tmp_path / "west.tif", finer(SOIL)[:, :24], ["soil"], transform=FINE),
        write_raster(tmp_path / "east.tif", finer(SOIL)[:, 24:], ["soil"], transform=east),
    ]
    model = core.train(table, "logistic").model
    core.predict(model, Stack([rasters[0], *tiles], rasters[0]), tmp_path / "map.tif")
    assert np.array_equal(read_raster(tmp_path / "map.tif")[0], TRUTH)


def test_finer_colours_are_counted_as_whole_classes(rasters, tmp_path):
    colours = np.array([[200, 0, 0], [0, 200, 0], [0, 0, 200], [90, 90, 0]], np.uint8)
    picture = colours[finer(TRUTH, odd=3)].transpose(2, 0, 1)
    path = write_raster(tmp_path / "labels.tif", picture, transform=FINE)
    table = core.sample_rasters(rasters[0], label_raster=path)
    assert np.unique(table.columns["class"], return_counts=True)[1].tolist() == [288, 288]


def test_unseen_codes_are_mapped_counted_and_outside_the_area(rasters, table, tmp_path):
    model, log = core.train(table, "logistic").model, Log()
    soil = SOIL.copy()
    soil[:3] = 60_000
    rasters = [rasters[0], write_raster(tmp_path / "later.tif", soil, ["soil"])]
    assert core.predict(model, rasters, tmp_path / "map.tif", job=log.job()).mapped == SOIL.size
    assert "never saw, in: soil (72 pixels)" in str(log)
    assert "Check the units" not in str(log)
    core.applicability(model, table, rasters, tmp_path / "area.tif", validation="random")
    area = read_raster(tmp_path / "area.tif")[0]
    assert not area[:3].any()
    assert area[3:].mean() > 0.8


def test_components_and_segments_leave_codes_out(stack, rasters, tmp_path):
    pytest.importorskip("skimage")
    log = Log()
    assert core.reduce_dimensions(stack, tmp_path / "pc.tif", job=log.job()).features == ["red"]
    core.segment(stack, tmp_path / "with.tif", size=20, job=log.job())
    core.segment(rasters[0], tmp_path / "without.tif", size=20)
    assert np.array_equal(*(read_raster(tmp_path / f"{n}.tif") for n in ("with", "without")))
    assert str(log).count("Left out, as they hold codes") == 2


@pytest.mark.parametrize("tile_size", [4, 512])
def test_objects_get_their_majority(stack, rasters, tmp_path, tile_size):
    shapes = [box(0, 0, 8, 9), box(4, 10, 9, 9), box(11, 0, 5, 9), box(17, 0, 6, 9)]
    zones = write_vector(tmp_path / "zones.gpkg", shapes, kind=[1, 2, 1, 2])
    options = {"zones": zones, "job": core.Job(tile_size=tile_size)}
    table = core.object_features(stack, texture=True, context=True, keep_fields="kind", **options)
    assert [name for name in table.columns if "soil" in name] == ["soil_majority"]
    assert table.columns["soil_majority"].tolist() == [10, 50, 30, 70]
    samples = core.prepare_samples(table, "src_kind", features="soil_majority")
    model = core.train(samples, "cart").model
    assert list(model.categories) == ["soil_majority"]
    again = core.object_features(Stack(rasters, rasters[0]), model=model, **options)
    assert again.columns["soil_majority"].tolist() == [10, 50, 30, 70]


GREYS = {code: (code,) * 3 for code in range(256)}
COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255)]


@pytest.mark.parametrize(
    ("palette", "columns", "is_coded"),
    [
        ({value: COLOURS[min(value // 20, 4)] for value in range(101)}, (), False),
        (GREYS | dict(enumerate(COLOURS[:3], 1)), (), True),
        (GREYS | dict(enumerate(COLOURS[:2], 254)), (), False),
        (dict(zip(range(10, 60, 10), COLOURS, strict=True)), (), True),
        ({}, ("Value", "Count", "Area"), False),
        ({}, ("Value", "Count", "Soil"), True),
    ],
)
def test_which_palettes_and_tables_mark_codes(tmp_path, palette, columns, is_coded):
    path = write_raster(tmp_path / "a.tif", np.uint8(SOIL))
    colours, table = gdal.ColorTable(), gdal.RasterAttributeTable()
    with gdal_errors("writing"), gdal.Open(path, gdal.GA_Update) as dataset:
        for code, colour in palette.items():
            colours.SetColorEntry(code, colour)
        for column, title in enumerate(columns):
            table.CreateColumn(title, gdal.GFT_Integer, gdal.GFU_Generic)
            for row in range(101):
                table.SetValueAsInt(row, column, row)
        band = dataset.GetRasterBand(1)
        band.SetColorTable(colours) if palette else band.SetDefaultRAT(table)
    assert Stack(path).bands[0].info.has_categories == is_coded
