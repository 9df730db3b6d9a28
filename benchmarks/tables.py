"""Point layers and sample tables for the cases, each made once."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import workloads
from osgeo import gdal, ogr
from workloads import Array

from landlearn.core.rasters.source import Source
from landlearn.core.runtime.spatial import reference
from landlearn.core.samples.table import point_geometries

_TRUTH = {"A": "nc_landsat7/landclass_1996.tif", "B": "indian_pines/ground_truth.tif"}


def points(name: str, scene: Path, count: int, with_bands: bool = False) -> Path:
    """A GeoPackage of points in distinct random pixels of workload A's or B's scene.

    Each has its true `class`. With the bands it is a sample table, and also has `src_value`, a
    continuous target.
    """
    path = workloads.CACHE / f"{scene.stem}_{count}_{'samples' if with_bands else 'points'}.gpkg"
    if path.exists():
        return path
    workload, grid, random = workloads.load(name), Source(scene).grid, np.random.default_rng(0)
    truth = gdal.Open(str(workloads.DATA / _TRUTH[name])).ReadAsArray()
    truth = truth * (workload.image != workload.nodata).all(axis=0)
    truth = truth.take(range(grid.height), 0, mode="wrap").take(range(grid.width), 1, mode="wrap")
    labelled = np.flatnonzero(truth)
    pixels = random.choice(labelled, min(count, len(labelled)), replace=False)
    rows, columns = np.divmod(pixels, grid.width)
    fields = {"class": truth[rows, columns].astype(np.int64)}
    if with_bands:
        fields["src_value"] = fields["class"] + random.normal(0, 0.3, len(pixels))
        values = gdal.Open(str(scene)).ReadAsArray()[:, rows, columns]
        fields |= dict(zip(workload.features, values.astype(float), strict=True))
    unfinished = path.with_suffix(".part.gpkg")
    write(unfinished, fields, grid.centres(rows, columns), grid.crs)
    return unfinished.replace(path)


def samples(name: str, count: int) -> Path:
    """A sample table from one repeat of the workload's image, so that no row has a near twin."""
    workload = workloads.load(name)
    scene = workload.scene(min(workload.image.shape[1:]) ** 2 / workload.pixels)
    return points(name, scene, count, with_bands=True)


def write(path: Path, fields: Mapping[str, Array], xy: Array, crs: str) -> None:
    """A GeoPackage of points with numeric fields."""
    path.unlink(missing_ok=True)
    with ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as dataset:
        layer = dataset.CreateLayer("samples", reference(crs), ogr.wkbPoint)
        for name, values in fields.items():
            kind = ogr.OFTReal if values.dtype.kind == "f" else ogr.OFTInteger
            layer.CreateField(ogr.FieldDefn(name, kind))
        layer.StartTransaction()
        cells = (values.tolist() for values in fields.values())
        for wkb, *row in zip(point_geometries(xy), *cells, strict=True):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(ogr.CreateGeometryFromWkb(wkb))
            for index, value in enumerate(row):
                feature.SetField(index, value)
            layer.CreateFeature(feature)
        layer.CommitTransaction()


def read(path: Path, field: str) -> tuple[Array, Array]:
    """The bands (rows, features) and one other field, by GDAL's quickest way."""
    with ogr.Open(str(path)) as dataset:
        options = ["MAX_FEATURES_IN_BATCH=1000000"]
        for batch in dataset.GetLayer(0).GetArrowStreamAsNumPy(options):
            bands = [values for name, values in batch.items() if name[1:].isdigit()]
            found = np.column_stack(bands).astype(np.float32), batch[field].copy()
    return found
