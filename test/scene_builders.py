"""Small products, laid out and named as their makers do.

`bands` maps native names to a number or to (rows, columns) of stored numbers at 10 or 30 m.
"""

import json
import tarfile
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from builders import NORTH, UTM, WEST, write_raster
from landlearn.core.runtime.spatial import gdal_errors

SIZE = 12
# conda-forge ships the driver apart from GDAL.
ENDING = ".jp2" if gdal.GetDriverByName("JP2OpenJPEG") else ".tif"
METRES = {"B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20, "B08": 10}
METRES |= {"B8A": 20, "B09": 60, "B10": 60, "B11": 20, "B12": 20}
# Vegetation, as reflectance x 10000.
VEGETATION = dict(
    zip(METRES, (250, 300, 550, 350, 900, 2400, 3000, 3200, 3300, 3100, 20, 1600, 700), strict=True)
)
CLEAR, CLOUD = 21824, 22280  # in QA_PIXEL


def write_band(path, values, metres, dtype=np.uint16, size=SIZE, corner=(WEST, NORTH), crs=UTM):
    """A GeoTIFF or, by its ending, a lossless JPEG 2000 file."""
    values = np.asarray(values)
    values = (np.full((size, size), values) if values.ndim == 0 else values).astype(dtype)
    transform = (corner[0], metres, 0, corner[1], 0, -metres)
    if Path(path).suffix != ".jp2":
        return write_raster(path, values, transform=transform, crs=crs)
    if (driver := gdal.GetDriverByName("JP2OpenJPEG")) is None:
        pytest.skip("this GDAL has no JPEG 2000 driver")
    plain = Path(path).with_suffix(".tif")
    write_raster(plain, values, transform=transform, crs=crs)
    with gdal_errors("writing"), gdal.Open(str(plain)) as source:
        driver.CreateCopy(str(path), source, options=["REVERSIBLE=YES", "QUALITY=100"]).Close()
    plain.unlink()
    Path(f"{path}.aux.xml").unlink(missing_ok=True)
    return str(path)


def _at(metres, values, size):
    """Values given at 10 m, at a coarser resolution."""
    return np.broadcast_to(values, (size, size))[:: metres // 10, :: metres // 10]


def write_safe(
    folder,
    day="2023-06-25",
    bands=None,
    scl=4,
    *,
    level="L2A",
    baseline="05.09",
    tile="33TWL",
    satellite="A",
    time="095031",
    made="20240101T000000",
    ending=ENDING,
    size=SIZE,
    **place,
):
    """A SAFE folder. Bands that are not given hold vegetation, with the baseline's offset.

    At Level-1C from 04.00, `scl` of 8 or 9 is written as opaque cloud, and 10 as cirrus.
    """
    start, offset = f"{day.replace('-', '')}T{time}", 1000 * (baseline >= "04.00")
    name = f"S2{satellite}_MSI{level}_{start}_N{baseline.replace('.', '')}_R079_T{tile}_{made}.SAFE"
    root, granule = Path(folder) / name, f"GRANULE/{level}_T{tile}_A042547_{start}"
    stored = {band: value + offset for band, value in VEGETATION.items()} | (bands or {})
    if level == "L2A":
        images = [(band, METRES[band]) for band in stored if band != "B10"]
        images += [("B04", 20), ("SCL", 20), ("SCL", 60), ("TCI", 10)]
        names = [f"IMG_DATA/R{m}m/T{tile}_{start}_{band}_{m}m" for band, m in images]
    else:
        images = [(band, METRES[band]) for band in stored]
        names = [f"IMG_DATA/T{tile}_{start}_{band}" for band, _ in images]
    for (band, metres), image in zip(images, names, strict=True):
        values = _at(metres, (stored | {"SCL": scl, "TCI": 90})[band], size)
        kind = np.uint16 if band in stored else np.uint8
        write_band(root / granule / f"{image}{ending}", values, metres, kind, **place)
    if offset:
        classes = _at(60, scl, size)
        masks = [np.isin(classes, (8, 9)), classes == 10, classes == 11]
        for mask, values in ("CLASSI_B00", masks), ("DETFOO_B04", classes):
            write_band(
                root / granule / f"QI_DATA/MSK_{mask}{ending}", values, 60, np.uint8, **place
            )
    prefix, term = ("BOA_", "BOA") if level == "L2A" else ("", "RADIO")
    offsets = "".join(
        f'<{term}_ADD_OFFSET band_id="{band}">-1000</{term}_ADD_OFFSET>' for band in range(13)
    )
    files = "".join(f"<IMAGE_FILE>{granule}/{image}</IMAGE_FILE>" for image in names)
    (root / f"MTD_MSI{level}.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<n1:User_Product xmlns:n1="urn:sentinel-2">'
        f"<n1:General_Info><Product_Info><PRODUCT_URI>{name}</PRODUCT_URI>"
        f"<PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE><Granule>{files}</Granule>"
        "</Product_Info><Product_Image_Characteristics>"
        f"<{prefix}QUANTIFICATION_VALUE>10000</{prefix}QUANTIFICATION_VALUE>"
        f"{offsets * bool(offset)}</Product_Image_Characteristics></n1:General_Info>"
        "</n1:User_Product>"
    )
    return root


def write_cloud_polygons(safe, *boxes):
    """The GML mask of an old product. Boxes are (left, top, right, bottom) in pixels of 60 m."""
    polygons = ""
    for left, top, right, bottom in boxes:
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        ring = " ".join(f"{WEST + 60 * x} {NORTH - 60 * y}" for x, y in corners)
        polygons += f'<gml:Polygon><gml:posList srsDimension="2">{ring}</gml:posList></gml:Polygon>'
    path = next(Path(safe).glob("GRANULE/*")) / "QI_DATA" / "MSK_CLOUDS_B00.gml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"<eop:Mask>{polygons}</eop:Mask>")


def write_earth_search(
    folder, day="2023-08-15", bands=None, scl=4, *, tile="33TWL", flag=True, size=SIZE, **place
):
    """A folder of B02, B03, B04, B08 and SCL, with an item unless `flag` is None.

    `flag` is its `earthsearch:boa_offset_applied`. By default the numbers have no offset.
    """
    name = f"S2A_{tile}_{day.replace('-', '')}_0_L2A"
    root, keys = Path(folder) / name, {"B02": "blue", "B03": "green", "B04": "red", "B08": "nir"}
    assets = {"scl": {"href": "SCL.tif"}}
    write_band(root / "SCL.tif", _at(20, scl, size), 20, np.uint8, **place)
    for band, key in keys.items():
        write_band(root / f"{band}.tif", (VEGETATION | (bands or {}))[band], 10, size=size, **place)
        assets[key] = {
            "href": f"{band}.tif",
            "eo:bands": [{"name": key, "common_name": key}],
            "raster:bands": [{"nodata": 0, "scale": 0.0001, "offset": -0.1}],
        }
    if flag is not None:
        properties = {"s2:processing_baseline": "05.09", "earthsearch:boa_offset_applied": flag}
        write_item(root / f"{name}.json", day, assets, platform="sentinel-2a", **properties)
    return root


def write_item(path, day, assets, **properties):
    """A STAC item, whose id is the file's stem."""
    properties = {"datetime": f"{day}T10:00:00Z"} | properties
    item = {"type": "Feature", "stac_version": "1.0.0", "id": Path(path).stem}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(item | {"properties": properties, "assets": assets}))
    return Path(path)


def write_landsat(
    folder,
    day="2021-05-03",
    bands=None,
    qa=CLEAR,
    radsat=0,
    *,
    sensor="LC08",
    scene="190028",
    made="20240101",
    **place,
):
    """A folder of Collection 2 Level 2. Band n holds 8000 + 1000 n unless it is given."""
    name = f"{sensor}_L2SP_{scene}_{day.replace('-', '')}_{made}_02_T1"
    root, is_oli = Path(folder) / name, sensor[1] == "C"
    numbers = [band for band in range(1, 8) if is_oli or band != 6]
    stored = {f"SR_B{band}": 8000 + 1000 * band for band in numbers}
    stored |= {"ST_B10" if is_oli else "ST_B6": 44000, "QA_PIXEL": qa, "QA_RADSAT": radsat}
    for part, values in (stored | (bands or {})).items():
        write_band(root / f"{name}_{part}.TIF", values, 30, **place)
    groups = {
        "PRODUCT_CONTENTS": [f'FILE_NAME_BAND_{n} = "{name}_SR_B{n}.TIF"' for n in numbers],
        "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": _rescaling(numbers, 2.75e-05, -0.2),
        "LEVEL1_RADIOMETRIC_RESCALING": _rescaling(numbers, 2e-05, -0.1),
    }
    lines = [x for g, own in groups.items() for x in (f"GROUP = {g}", *own, f"END_GROUP = {g}")]
    lines = ["GROUP = LANDSAT_METADATA_FILE", *lines, "END_GROUP = LANDSAT_METADATA_FILE", "END"]
    (root / f"{name}_MTL.txt").write_text("\n".join(lines))
    return root


def _rescaling(numbers, scale, offset):
    terms = {"MULT": scale, "ADD": offset}
    return [f"REFLECTANCE_{term}_BAND_{n} = {terms[term]}" for term in terms for n in numbers]


def write_hls(
    folder,
    day="2024-05-07",
    bands=None,
    fmask=0,
    *,
    kind="S30",
    tile="33TWL",
    time="173909",
    **place,
):
    """Loose files of HLS in `folder`, whose paths are returned. Band n of L30 holds 100 n."""
    name = f"HLS.{kind}.T{tile}.{date.fromisoformat(day):%Y%j}T{time}.v2.0"
    stored = VEGETATION if kind == "S30" else {f"B{n:02}": 100 * n for n in range(1, 12) if n != 8}
    paths = [
        write_band(Path(folder) / f"{name}.{band}.tif", values, 30, np.int16, **place)
        for band, values in (stored | (bands or {})).items()
    ]
    return [*paths, write_band(Path(folder) / f"{name}.Fmask.tif", fmask, 30, np.uint8, **place)]


def pack(product, path):
    """A zip that holds the product's folder, or a tar or tar.gz of its files."""
    files = sorted(file for file in Path(product).rglob("*") if file.is_file())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if Path(path).suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for file in files:
                archive.write(file, file.relative_to(Path(product).parent))
    else:
        with tarfile.open(path, "w" if Path(path).suffix == ".tar" else "w:gz") as archive:
            for file in files:
                archive.add(file, file.relative_to(product).as_posix())
    return Path(path)
