"""The background and the colours of label rasters."""

import numpy as np
import pytest
from osgeo import gdal

from builders import NORTH, WEST, Log, read_raster, write_raster
from landlearn.core import LandlearnError, Stack, sample_rasters, smooth_map
from landlearn.core.rasters.classmap import ClassMap
from landlearn.core.runtime.spatial import gdal_errors

STRIPES = np.tile(np.repeat(np.uint8([1, 2, 3]), 10), (30, 1))
PATCHES = np.zeros((30, 30), np.uint8)
PATCHES[5:9, 2:28] = STRIPES[5:9, 2:28]
COLOURS = np.uint8([(0, 0, 0), (0, 128, 0), (255, 0, 0), (0, 0, 255)])
CLEAR = [(0, 0, 0, 0), *((*colour, 255) for colour in COLOURS[1:].tolist())]


@pytest.fixture
def image(tmp_path):
    values = np.random.default_rng(0).integers(100, 900, (2, 30, 30), np.uint16)
    return write_raster(tmp_path / "image.tif", values)


def labels(folder, codes=PATCHES, palette=(), names=(), table=None):
    path = str(folder / "labels.img")
    with (
        gdal_errors("writing"),
        gdal.Translate(path, write_raster(folder / "plain.tif", codes), format="HFA") as dataset,
    ):
        band, colours = dataset.GetRasterBand(1), gdal.ColorTable()
        for code, colour in enumerate(palette):
            colours.SetColorEntry(code, colour)
        if palette:
            band.SetColorTable(colours)
        if names:
            band.SetCategoryNames(names)
        if table:
            band.SetDefaultRAT(table)
    return path


def picture(folder, codes=STRIPES, **options):
    return write_raster(folder / "picture.tif", np.moveaxis(COLOURS[codes], -1, 0), **options)


def classes(image, path, column="class"):
    cells = sample_rasters(image, label_raster=path).columns[column]
    return dict(zip(*(part.tolist() for part in np.unique(cells, return_counts=True)), strict=True))


@pytest.mark.parametrize(
    "marks",
    [
        {"palette": CLEAR},
        {"names": ["Unclassified", "forest", "urban", "water"]},
        {"names": ["No Data", "forest", "urban", "water"], "palette": CLEAR},
        {"names": ["background", "forest", "urban", "water"]},
    ],
)
def test_a_marked_background_is_no_class(tmp_path, image, marks):
    path = labels(tmp_path, **marks)
    assert classes(image, path) == {1: 32, 2: 40, 3: 32}
    assert "as background, not a class: 0 (" in ClassMap(path, Stack(image).grid).source.notes[0]


def test_a_class_0_and_a_mask_stay(tmp_path, image):
    assert classes(image, labels(tmp_path, STRIPES - 1)) == {0: 300, 1: 300, 2: 300}
    assert classes(image, labels(tmp_path, np.uint8(PATCHES > 0))) == {0: 796, 1: 104}
    assert classes(image, labels(tmp_path, names=["sea", "forest", "urban", "lake"]))[0] == 796


def test_a_map_keeps_its_unclassified_area(tmp_path):
    path = labels(tmp_path, palette=CLEAR, names=["Unclassified", "forest", "urban", "water"])
    smooth_map(tmp_path / "smooth.tif", class_map=path, radius=0, job=Log().job())
    assert (read_raster(tmp_path / "smooth.tif") == PATCHES).all()


def test_an_unmarked_background_is_refused(tmp_path, image):
    with pytest.raises(LandlearnError, match=r"'labels', 0 surrounds.*set it as nodata"):
        classes(image, labels(tmp_path))
    with pytest.raises(LandlearnError, match="#000000 surrounds"):
        classes(image, picture(tmp_path, PATCHES))
    assert len(sample_rasters(image, label_raster=labels(tmp_path), ignore_classes="0")) == 104


def test_finer_labels_lose_their_background_and_keep_their_colours(tmp_path):
    coarse = (WEST, 20, 0, NORTH, 0, -20)
    image = write_raster(tmp_path / "a.tif", np.arange(225.0).reshape(15, 15), transform=coarse)
    assert set(classes(image, labels(tmp_path, palette=CLEAR))) == {1, 2, 3}
    found = classes(image, picture(tmp_path), "class_rgb")
    assert found == {"#008000": 75, "#ff0000": 75, "#0000ff": 75}


def test_names_and_colours_come_from_an_attribute_table(tmp_path, image):
    table = gdal.RasterAttributeTable()
    titles = "Value", "Red", "Green", "Blue", "Source", "ClassName"
    for column, title in enumerate(titles):
        table.CreateColumn(title, gdal.GFT_String if column > 3 else gdal.GFT_Integer, 0)
    for row, (code, name) in enumerate([(3, "water"), (1, "forest"), (2, "urban")]):
        for column, cell in enumerate([code, *COLOURS[code], "survey", name]):
            table.SetValueAsString(row, column, str(cell))
    path = write_raster(tmp_path / "labels.tif", STRIPES)
    with gdal_errors("writing"), gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetDefaultRAT(table)
    assert ClassMap(path).class_styles() == {
        1: ("forest", "#008000"),
        2: ("urban", "#ff0000"),
        3: ("water", "#0000ff"),
    }


def test_each_colour_is_a_class(tmp_path, image):
    found = classes(image, picture(tmp_path), "class_rgb")
    assert found == {"#008000": 300, "#ff0000": 300, "#0000ff": 300}


def test_transparent_and_nodata_pixels_of_a_picture_are_no_class(tmp_path, image):
    expected = {"#008000": 32, "#ff0000": 40, "#0000ff": 32}
    assert classes(image, picture(tmp_path, PATCHES, nodata=0), "class_rgb") == expected
    rgba = np.moveaxis(np.uint8(CLEAR)[PATCHES], -1, 0)
    assert classes(image, write_raster(tmp_path / "rgba.tif", rgba), "class_rgb") == expected


def test_blended_and_jpeg_colours_are_refused(tmp_path, image):
    sharp = read_raster(picture(tmp_path))
    blended = sharp // 2 + np.roll(sharp, 1, axis=2) // 2
    jpeg = write_raster(tmp_path / "jpeg.tif", sharp, options=["COMPRESS=JPEG"])
    lossy = picture(tmp_path, options=["COMPRESS=JPEG", "PHOTOMETRIC=YCBCR"])
    others = [
        write_raster(tmp_path / f"{n}.tif", v) for n, v in enumerate([blended, read_raster(lossy)])
    ]
    for path in (jpeg, lossy, *others):
        with pytest.raises(LandlearnError, match="without antialiasing or JPEG"):
            classes(image, path)


def test_a_background_is_refused_though_labels_reach_the_edge(tmp_path, image):
    codes = PATCHES.copy()
    codes[:3] = 1
    with pytest.raises(LandlearnError, match="0 surrounds"):
        classes(image, labels(tmp_path, codes))
    with pytest.raises(LandlearnError, match="#000000 surrounds"):
        classes(image, picture(tmp_path, codes))
    assert classes(image, labels(tmp_path, np.uint8(codes > 0))) == {0: 706, 1: 194}
