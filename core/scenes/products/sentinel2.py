"""Sentinel-2 at Level-2A and Level-1C, as ESA and those who republish it name its files."""

from __future__ import annotations

import posixpath
import re
from dataclasses import replace
from datetime import timedelta

from osgeo import gdal

from ..scene import Flags, Level, QualityBand, Scene
from .cloud_polygons import cloud_raster
from .metadata import damaged, number, read_xml
from .offset import OFFSET, Scaling, by_baseline, scaling
from .product import Download, Product
from .quality import SCL

# In the order of the metadata's `band_id`.
BANDS = {
    **{"B01": "coastal", "B02": "blue", "B03": "green", "B04": "red", "B05": "rededge1"},
    **{"B06": "rededge2", "B07": "rededge3", "B08": "nir", "B8A": "nir08", "B09": "nir09"},
    **{"B10": "cirrus", "B11": "swir1", "B12": "swir2"},
}
COARSE = frozenset({"coastal", "nir09", "cirrus"})
METADATA_NAME = re.compile(r"MTD_MSIL(1C|2A)\.xml|S2._\w{4}_MTD_SAFL(1C|2A)_.*\.xml", re.IGNORECASE)
PRODUCT_NAME = (
    r"S2(?P<satellite>[A-D])_MSI(?P<level>L1C|L2A)_(?P<track>(?P<date>\d{8})T\d{6})_"
    r"(?:N(?P<baseline>\d{4})_)?R\d{3}_T(?P<tile>\d\d[A-Z]{3})_(?P<made>\d{8}T\d{6})"
)

_SPELLINGS = {
    **{name.upper(): part for part, name in BANDS.items()},
    **{f"B{band}": f"B0{band}" for band in range(1, 10)},
    **{"SWIR16": "B11", "SWIR22": "B12"},
}
_BAND = "|".join(sorted([*BANDS, *_SPELLINGS, "SCL"], key=len, reverse=True))
_PART = rf"(?P<part>{_BAND}|AOT|WVP|TCI|(?:L2A_)?PVI|visual|(?:CLD|SNW)|thumbnail|preview)"
_END = rf"{_PART}(?:_(?P<metres>[126]0)m)?(?P<after>[_. -].*)?"
_TILE = r"(?P<tile>\d\d[A-Z]{3})"
_PATTERNS = (
    rf"(?P<before>.*?)(?P<id>{PRODUCT_NAME})(?:\.SAFE)?[_.](?:T\w{{5}}_\d{{8}}T\d{{6}}_)?{_END}",
    # Earth Search's two collections.
    rf"(?P<before>.*?)(?P<id>S2(?P<satellite>[A-D])_(?P<tile>\d\d?[A-Z]{{3}})_(?P<date>\d{{8}})_"
    rf"(?P<made>\d+)_(?P<level>L1C|L2A))[_.]{_END}",
    rf"(?P<before>.*?)(?P<id>S2(?P<satellite>[A-D])_T{_TILE}_(?P<date>\d{{8}})T\d{{6}}_"
    rf"(?P<level>L2A))(?P<esa>)[_.]{_END}",
    # The images of a SAFE folder, since December 2016 and before.
    rf"(?:L2A_|(?P<before>.*?))(?<![A-Z\d])(?P<id>T{_TILE}_(?P<track>(?P<date>\d{{8}})T\d{{6}}))"
    rf"(?P<esa>)_{_END}",
    rf"(?:.*_V(?P<track>(?P<date>\d{{8}})T\d{{6}})_\w+(?:\.SAFE)?_)(?P<id>S2(?P<satellite>[A-D])_"
    rf"\w{{4}}_MSI_(?P<level>L1C|L2A)_TL_\w+_T{_TILE})(?P<old>)_{_END}",
)
_BROWSER_SCALES = {gdal.GDT_Byte: 1 / 255, gdal.GDT_UInt16: 1 / 65535}


def _read(download: Download) -> Scene:
    download.require_16_bits()
    fields = download.fields
    if (named := re.search(PRODUCT_NAME, download.folder)) and _is_of(download, named):
        _adopt(download, named)
    declared = _read_metadata(download) if "MTD" in download.files else None
    # Only Level-2A has several resolutions, and names them.
    has_l2a_files = "SCL" in download.files or "metres" in fields
    level = fields.setdefault("level", "L2A" if has_l2a_files else "L1C").upper()
    fields["version"] = fields.get("baseline", "")
    quality = download.cloud_mask("SCL", *SCL) if level == "L2A" else _level1_clouds(download)
    scale, offsets = scaling(download, declared)
    bands = {BANDS[part]: download.asset(part, scale, offsets[part]) for part in download.parts}
    return _at_level(download.scene(bands, quality), level)


def _at_level(scene: Scene, level: str) -> Scene:
    kind = Level.SURFACE if level.upper() == "L2A" else Level.TOP_OF_ATMOSPHERE
    return replace(scene, product=f"Sentinel-2 {level.upper()}", level=kind)


def _is_of(download: Download, named: re.Match[str]) -> bool:
    day = download.date
    # A tile can be sensed on the day after its pass began.
    is_then = not day or named["date"] in (f"{day:%Y%m%d}", f"{day - timedelta(1):%Y%m%d}")
    return is_then and download.fields.get("tile", named["tile"]).zfill(5) == named["tile"]


def _adopt(download: Download, named: re.Match[str]) -> None:
    download.fields |= {key: value for key, value in named.groupdict().items() if value}
    if "esa" in download.fields and "GRANULE" in download.files[download.parts[0]]:
        download.name = named[0]


def _read_metadata(download: Download) -> Scaling | None:
    """None if the file belongs to another product, as in a folder of loose files."""
    path = download.path("MTD")
    elements = list(read_xml(path))
    values = {element.name: element.text for element in elements}
    uri = values.get("PRODUCT_URI") or values.get("PRODUCT_URI_2A", "")
    if named := re.search(PRODUCT_NAME, uri):
        if not _is_of(download, named):
            del download.files["MTD"]
            return None
        _adopt(download, named)
    for element in elements:
        if element.name.startswith("IMAGE_FILE"):
            _note_image(download, element.text, path)
    names = [f"{prefix}QUANTIFICATION_VALUE" for prefix in ("BOA_", "L2A_BOA_", "")]
    name = next((name for name in names if name in values), names[0])
    download.fields["level"] = "L1C" if name == names[-1] else "L2A"
    if (quantification := number(values.get(name), name, path)) <= 0:
        raise damaged(path, f"gives {values[name]} for {name}")
    offsets = {
        element.attributes.get("band_id"): number(element.text, element.name, path)
        for element in elements
        if element.name in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
    }
    if baseline := values.get("PROCESSING_BASELINE", "").replace(".", ""):
        download.fields["baseline"] = baseline
    default = OFFSET if offsets or by_baseline(download) else 0
    return 1 / quantification, {
        part: offsets.get(str(index), default) / quantification for index, part in enumerate(BANDS)
    }


def _note_image(download: Download, entry: str, path: str) -> None:
    """Images are found by their names. Those that are listed only tell what is missing."""
    if ".." in re.split(r"[/\\]", entry) or re.match(r"[/\\]|\w+:", entry):
        raise damaged(path, "names an image outside its product, which is not followed")
    found = re.search(r"_(B\d[\dA]|SCL)(?:_\d0m)?$", entry)
    if found and found[1] not in download.files:
        download.absent.setdefault(found[1], posixpath.basename(entry))
    elif found and (part := found[1]) in download.parts and download.chosen is None:
        metres = re.search(r"_(\d0)m\.\w+$", download.files[part])
        if metres and found[0].endswith("m") and entry[-3:-1] < metres[1]:
            download.coarser[part] = posixpath.basename(entry)


def _level1_clouds(download: Download) -> list[QualityBand]:
    cloud = Flags(above=0)
    if "MSK_CLASSI" in download.files:
        # Opaque cloud and cirrus. The third band is snow.
        masks = [QualityBand(download.raster("MSK_CLASSI"), band, cloud) for band in (1, 2)]
    elif "MSK_CLOUDS" in download.files:
        raster = cloud_raster(download.path("MSK_CLOUDS"), download.path(download.parts[0]))
        masks = [QualityBand(raster, 1, cloud)]
    else:
        download.warn_of_clouds()
        return []
    download.warnings.append(
        "The mask of Level-1C misses cloud shadow and much thin cloud; Level-2A has a better one"
    )
    return masks


def _companions(download: Download) -> dict[str, list[str]]:
    image = next(iter(download.files.values()))
    granule, is_safe, _ = image.rpartition("/IMG_DATA/")
    names = ["MTD_MSIL2A.xml", "MTD_MSIL1C.xml", "product_metadata.xml"]
    if "metres" not in download.fields and "SCL" not in download.files:
        names = names[1:]
    if "old" in download.fields:
        old = posixpath.basename(download.folder).removesuffix(".SAFE")
        names.append(f"{old.replace('_PRD_MSI', '_MTD_SAF')}.xml")
    found = {"MTD": [f"{download.folder}/{name}" for name in names]}
    # Masks do not name their scene, so among loose files they could be another's.
    if is_safe or download.name in posixpath.basename(download.folder):
        masks = f"{granule}/QI_DATA" if is_safe else download.folder
        found["MSK_CLASSI"] = [f"{masks}/MSK_CLASSI_B00.{ending}" for ending in ("jp2", "tif")]
        old = re.sub(r"_MSI_L1C_TL_(.*)", r"_MSK_CLOUDS_\1_B00_MSIL1C", download.name)
        found["MSK_CLOUDS"] = [f"{masks}/MSK_CLOUDS_B00.gml", f"{masks}/{old}.gml"]
    return found


def _read_export(download: Download) -> Scene:
    """Copernicus Browser removes the offset, and spreads 0 to 1 over the range of the type."""
    bands, quality = {}, list[QualityBand]()
    for part in download.parts:
        header = download.header(part)
        bands[BANDS[part]] = download.asset(part, _BROWSER_SCALES.get(header.kind, 1), 0)
        if header.n_bands == 2 and not quality:
            quality.append(QualityBand(download.raster(part), 2, invalid=Flags((0,))))
    download.warn_of_clouds()
    return _at_level(download.scene(bands, quality), download.fields["level"])


SENTINEL2 = Product(
    "Sentinel-2",
    "Sentinel-2",
    _PATTERNS,
    BANDS,
    _read,
    quality=["SCL", "MSK_CLASSI", "MSK_CLOUDS"],
    metadata=["MTD", "item"],
    optional=COARSE,
    fill=(0, 65535),
    spellings=_SPELLINGS,
    companions=_companions,
)
# Any band files beside an SCL of the same name. The date is somewhere in the path.
RENAMED = replace(
    SENTINEL2,
    patterns=[
        rf"(?P<before>|.*?[_. -])(?P<part>{_BAND})(?:_(?P<metres>[126]0)m)?(?P<after>[_. -].*)?"
    ],
)
PRODUCTS = (
    Product(
        "Sentinel-2",
        "Sentinel-2",
        [
            r"(?P<id>(?P<date>\d{4}-\d\d-\d\d)[-_ \d:]+Sentinel-2_(?P<level>L1C|L2A))_"
            r"(?P<part>B\d[\dA](?=_\(Raw\))|[A-Z]+(?:_[a-z]+)*)(?:_\(Raw\))?"
        ],
        BANDS,
        _read_export,
        optional=COARSE,
        fill=(0,),
    ),
    SENTINEL2,
)
