"""Small files and tables for tests."""

import os
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, gdal_array, ogr

from landlearn.core import Job, Table
from landlearn.core.runtime.spatial import gdal_errors, reference

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("LANDLEARN_DATA") or ROOT.parent / "shared" / "data").resolve()
# A folder that was named but is missing fails the tests, so that a typo cannot skip them.
needs_data = pytest.mark.skipif(
    not (os.environ.get("LANDLEARN_DATA") or DATA.is_dir()),
    reason="set LANDLEARN_DATA to the folder of real scenes",
)

UTM = "EPSG:32633"
WEST, NORTH = 500_000, 5_000_000
TRANSFORM = (WEST, 10, 0, NORTH, 0, -10)


def write_raster(path, values, names=(), nodata=None, transform=TRANSFORM, crs=UTM, options=()):
    """A GeoTIFF of (bands, rows, columns) or (rows, columns)."""
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(values.dtype)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    size = values.shape[::-1]
    with (
        gdal_errors("writing"),
        gdal.GetDriverByName("GTiff").Create(str(path), *size, kind, list(options)) as dataset,
    ):
        if transform:
            dataset.SetGeoTransform(transform)
        if crs:
            dataset.SetSpatialRef(reference(crs))
        for index, plane in enumerate(values):
            band = dataset.GetRasterBand(index + 1)
            if nodata is not None:
                band.SetNoDataValue(nodata)
            if names:
                band.SetDescription(names[index])
            band.WriteArray(plane)
    return str(path)


def read_raster(path):
    """The (bands, rows, columns) of a raster."""
    with gdal_errors("reading"), gdal.Open(str(path)) as dataset:
        return dataset.ReadAsArray().reshape(-1, dataset.RasterYSize, dataset.RasterXSize)


def require_driver(name):
    """A GDAL driver. If the wheel for Windows lacks it, the test is skipped."""
    if os.name == "nt" and gdal.GetDriverByName(name) is None:
        pytest.skip(f"this GDAL has no {name} driver")
    return gdal.GetDriverByName(name)


def write_vector(path, geometries=None, crs=UTM, layer=None, **columns):
    """A layer of WKT geometries, or of none, added to the file if that exists."""
    path = Path(path)
    driver = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".xlsx": "XLSX", ".csv": "CSV"}
    kinds = {int: ogr.OFTInteger64, float: ogr.OFTReal, str: ogr.OFTString}
    columns = {name: np.asarray(cells, object).tolist() for name, cells in columns.items()}
    with gdal_errors("writing"):
        if path.exists():
            dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_UPDATE)
        else:
            dataset = require_driver(driver[path.suffix]).Create(str(path), 0, 0, 0, 0)
        system = reference(crs) if crs and geometries else None
        shape = ogr.wkbUnknown if geometries else ogr.wkbNone
        made = dataset.CreateLayer(layer or path.stem, system, shape)
        for name, cells in columns.items():
            kind = next((type(cell) for cell in cells if cell is not None), str)
            made.CreateField(ogr.FieldDefn(name, kinds[kind]))
        made.StartTransaction()
        for row in range(len(geometries or next(iter(columns.values())))):
            feature = ogr.Feature(made.GetLayerDefn())
            for index, cells in enumerate(columns.values()):
                feature[index] = cells[row]
            if geometries and geometries[row]:
                feature.SetGeometry(ogr.CreateGeometryFromWkt(geometries[row]))
            made.CreateFeature(feature)
        made.CommitTransaction()
        dataset.Close()
    return str(path)


def point(column, row):
    """WKT for the centre of a pixel of the default grid."""
    return f"POINT ({WEST + 10 * column + 5} {NORTH - 10 * row - 5})"


def box(column, row, width, height):
    """WKT for a rectangle of pixels of the default grid."""
    west, north = WEST + 10 * column, NORTH - 10 * row
    east, south = west + 10 * width, north - 10 * height
    corners = (west, north), (east, north), (east, south), (west, south), (west, north)
    return f"POLYGON (({', '.join(f'{x} {y}' for x, y in corners)}))"


def scene(folder, labels=("crop", "forest", "water"), names=("blue", "green", "red", "nir")):
    """A UInt16 image with a 12-pixel stripe a class, and four 6 x 6 polygons in each stripe.

    Gives the image, the polygons (field `class`) and each pixel's index into `labels`.
    """
    rng = np.random.default_rng(0)
    truth = np.tile(np.repeat(np.arange(len(labels)), 12), (40, 1))
    means = np.array([rng.permutation(len(labels)) for _ in names]) * 400 + 1000
    values = (means[:, truth] + rng.normal(0, 30, (len(names), *truth.shape))).astype(np.uint16)
    places = [(index, row) for index in range(len(labels)) for row in range(1, 40, 10)]
    polygons = write_vector(
        Path(folder, "training.gpkg"),
        [box(12 * index + 3, row, 6, 6) for index, row in places],
        **{"class": [labels[index] for index, _ in places]},
    )
    return write_raster(Path(folder, "image.tif"), values, names), polygons, truth


def blobs(rows=150, classes=3, informative=3, noise=2, gap=2.0, group_size=5, seed=0):
    """A sample table whose features `f0`... tell the classes apart and `noise0`... do not."""
    rng = np.random.default_rng(seed)
    groups = np.arange(rows) // group_size
    y = groups % classes
    columns = {"class": y + 1, "group_id": groups}
    for index in range(informative):
        columns[f"f{index}"] = rng.permutation(classes)[y] * gap + rng.normal(size=rows)
    for index in range(noise):
        columns[f"noise{index}"] = rng.normal(size=rows)
    return Table("blobs", columns)


class Log(list):
    """Collects what a job says."""

    def job(self, **options):
        return Job(info=self.append, warn=self.append, **options)

    def __str__(self):
        return "\n".join(self)


def vector_memory():
    """An empty vector dataset in memory. GDAL 3.11 renamed the driver."""
    driver = "MEM" if int(gdal.VersionInfo()) >= 3_11_00_00 else "Memory"
    return gdal.GetDriverByName(driver).Create("", 0, 0, 0, gdal.GDT_Unknown)
