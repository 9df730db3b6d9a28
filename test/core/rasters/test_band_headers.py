"""What a file's header says of a band: that it holds codes, or that it is bad."""

from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from builders import write_raster
from landlearn.core import Stack
from landlearn.core.rasters.features import Kind
from landlearn.core.runtime.spatial import gdal_errors

CODES = np.tile(np.repeat(np.uint8([1, 2, 3]), 4), (12, 1))
VALUE = ("Value", gdal.GFU_Generic, [1, 2, 3])
COUNT = ("Count", gdal.GFU_Generic, [48, 48, 48])


def marked(path, palette=(), names=(), columns=()):
    """The codes with a palette, category names, or a table of (title, usage, cells) columns."""
    write_raster(path, CODES)
    kinds = {int: gdal.GFT_Integer, float: gdal.GFT_Real, str: gdal.GFT_String}
    with gdal_errors("writing"), gdal.Open(str(path), gdal.GA_Update) as dataset:
        band, colours = dataset.GetRasterBand(1), gdal.ColorTable()
        table = gdal.RasterAttributeTable()
        for code, colour in enumerate(palette):
            colours.SetColorEntry(code, colour)
        for column, (title, usage, cells) in enumerate(columns):
            table.CreateColumn(title, kinds[type(cells[0])], usage)
            for row, cell in enumerate(cells):
                table.SetValueAsString(row, column, str(cell))
        if palette:
            band.SetColorTable(colours)
        if names:
            band.SetCategoryNames(names)
        if columns:
            band.SetDefaultRAT(table)
    return str(path)


@pytest.mark.parametrize(
    "marks",
    [
        {"palette": [(0, 0, 0), (0, 128, 0), (255, 0, 0), (0, 0, 255)]},
        {"palette": [(0, 0, 0), (60, 60, 60), (120, 120, 120), (180, 180, 180)]},
        {"names": ["", "clay", "loam", "sand"]},
        {"columns": [VALUE, COUNT, ("SOIL", gdal.GFU_Generic, ["clay", "loam", "sand"])]},
    ],
)
def test_a_marked_band_holds_codes(tmp_path, marks):
    assert Stack(marked(tmp_path / "a.tif", **marks)).features[0].kind == Kind.CATEGORICAL


@pytest.mark.parametrize(
    "marks",
    [
        {},
        {"palette": [(level,) * 3 for level in range(256)]},
        {"palette": [(0, 0, 0)] + [(255 - level, level, 40) for level in range(255)]},
        {"columns": [VALUE, COUNT]},
        {"columns": [("Histogram", gdal.GFU_PixelCount, [0, 48, 48, 48])]},
        {
            "columns": [
                ("from", gdal.GFU_Min, [0.0, 2.5]),
                ("to", gdal.GFU_Max, [2.5, 9.0]),
                ("name", gdal.GFU_Name, ["low", "high"]),
            ]
        },
    ],
)
def test_ramps_and_histograms_mark_no_codes(tmp_path, marks):
    assert Stack(marked(tmp_path / "a.tif", **marks)).features[0].kind == Kind.CONTINUOUS


def test_bad_bands_are_no_features(tmp_path):
    image = write_raster(tmp_path / "a.tif", np.stack([CODES] * 5).astype(np.int16))
    with gdal_errors("writing"):
        gdal.Translate(str(tmp_path / "cube.bsq"), image, format="ENVI").Close()
    with Path(tmp_path, "cube.hdr").open("a") as header:
        header.write("bbl = {\n 1, 1.0, 0,\n 0.000000e+00, 1}\n")
    stack = Stack(tmp_path / "cube.bsq")
    assert [band.number for band in stack.features] == [1, 2, 5]
