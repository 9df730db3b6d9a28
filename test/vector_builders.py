"""Vector files in the forms that users bring, made from the training layer of `builders.scene`."""

import os
from pathlib import Path

from osgeo import gdal, ogr

from builders import UTM, point, write_vector
from landlearn.core.runtime.spatial import gdal_errors, reference

PLACES = [(column, row) for column in (5, 17, 29) for row in range(0, 40, 2)]
LABELS = [label for label in ("crop", "forest", "water") for _ in range(20)]
# The file to open, the one to cut short, and options for writing them.
CUTS = [
    *(("p.shp", part, "") for part in ("p.shp", "p.shx", "p.dbf", "p.prj")),
    *((name, name, "") for name in ("p.fgb", "p.gpkg", "p.geojson", "p.geojsonl")),
    *((name, name, "-f LIBKML") for name in ("p.kml", "p.kmz")),
    ("p.fgb", "p.fgb", "-lco SPATIAL_INDEX=NO"),
    ("p.sqlite", "p.sqlite", ""),
    ("p.gml", "p.gml", '-sql "SELECT geom, label FROM points"'),  # a plain copy fails in GDAL 3.13
    ("p.tab", "p.dat", ""),
    ("p.xlsx", "p.xlsx", ""),
]


def write_points(path, labels=LABELS, crs=UTM, layer=None):
    """A point for each label, with twenty in each stripe."""
    points = [point(*place) for place in PLACES[: len(labels)]]
    return write_vector(path, points, crs, layer, label=labels, visit=[1] * len(labels))


def translate(source, path, options=""):
    with gdal_errors("writing"), gdal.quiet_errors():
        gdal.VectorTranslate(str(path), str(source), options=options).Close()
    return str(path)


def cut(path, share):
    os.truncate(path, int(os.path.getsize(path) * share))


def write_folders(folder, name):
    """A KML or KMZ with a folder for each class."""
    package = Path(folder, "folders.gpkg")
    for label in dict.fromkeys(LABELS):
        points = [point(*place) for place, own in zip(PLACES, LABELS, strict=True) if own == label]
        write_vector(package, points, layer=label, Name=[label] * len(points))
    return translate(package, Path(folder, name), "-f LIBKML")


def write_code_page(folder):
    """A shapefile in CP1251 that does not say so."""
    path = write_points(Path(folder, "russian.shp"))
    table = Path(folder, "russian.dbf")
    raw = bytearray(table.read_bytes())
    raw[29] = 0  # the code page
    for label, word in {"crop": "лес", "forest": "луг", "water": "вода"}.items():
        raw = raw.replace(label.encode(), word.encode("cp1251").ljust(len(label)))
    table.write_bytes(raw)
    Path(folder, "russian.cpg").unlink(missing_ok=True)
    return path


def write_coded(path, names):
    """Points whose field `label` has a coded domain: a code and a name for each stripe."""
    kind = ogr.OFTString if isinstance(next(iter(names)), str) else ogr.OFTInteger
    with (
        gdal_errors("writing"),
        gdal.GetDriverByName("GPKG").Create(str(path), 0, 0, 0, 0) as dataset,
    ):
        codes = {str(code): name for code, name in names.items()}
        dataset.AddFieldDomain(ogr.CreateCodedFieldDomain("cover", "", kind, 0, codes))
        layer = dataset.CreateLayer("coded", reference(UTM), ogr.wkbPoint)
        field = ogr.FieldDefn("label", kind)
        field.SetDomainName("cover")
        layer.CreateField(field)
        for index, place in enumerate(PLACES):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature["label"] = [*names][index // 20]
            feature.SetGeometry(ogr.CreateGeometryFromWkt(point(*place)))
            layer.CreateFeature(feature)
    return str(path)
