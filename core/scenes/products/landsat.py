"""Landsat 4 to 9, Collection 2, at Level 2 and Level 1."""

from __future__ import annotations

import math
import posixpath
from collections.abc import Mapping

from ..scene import Asset, Flags, Level, QualityBand, Scene
from .metadata import damaged, number, read_json, read_text, read_xml
from .product import Download, Product
from .quality import QA_PIXEL

TM = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir1", 7: "swir2"}
OLI = {1: "coastal", 2: "blue", 3: "green", 4: "red", 5: "nir", 6: "swir1", 7: "swir2"}

_PARTS = (
    r"(?:S[RT]_|GM_)?B\d\d?(?:_VCID_\d)?|QA_PIXEL|QA_RADSAT|MTL|[SV][AZ]A"
    r"|SR_(?:QA_AEROSOL|CLOUD_QA|ATMOS_OPACITY)|ST_(?:ATRAN|CDIST|[DTU]RAD|EMIS|EMSD|QA)"
)

type _Groups = dict[tuple[str, str], str]
"""The values of an MTL file, by group and name: Level 2 repeats the names of Level 1."""


def _radsat(download: Download, numbers: Mapping[int, str], is_oli: bool) -> QualityBand:
    """Saturation by band, and pixels that were dropped or are hidden by terrain."""
    saturated = {name: Flags(bits=1 << band - 1) for band, name in numbers.items()}
    invalid = Flags(bits=1 << (11 if is_oli else 9))
    return QualityBand(download.raster("QA_RADSAT"), invalid=invalid, saturated=saturated)


def _read(download: Download) -> Scene:
    product = download.product
    groups = _read_mtl(download.path("MTL")) if "MTL" in download.files else {}
    listed = {value for (_, name), value in groups.items() if name.startswith("FILE_NAME_BAND")}
    for part in product.bands.keys() - download.files.keys():
        if (name := f"{download.fields['id']}_{part}.TIF") in listed:
            download.absent[part] = name
    if product.level is Level.SURFACE:
        download.require_16_bits()
    read = _surface if product.level is Level.SURFACE else _top_of_atmosphere
    bands = {product.bands[part]: read(download, part, groups) for part in download.parts}
    quality = download.cloud_mask("QA_PIXEL", *QA_PIXEL)
    is_oli = "coastal" in product.bands.values()
    if "QA_RADSAT" in download.files:
        numbers = OLI | {9: "cirrus"} if is_oli else TM
        quality.append(_radsat(download, {n: b for n, b in numbers.items() if b in bands}, is_oli))
    else:
        download.warnings.append("No QA_RADSAT file is found, so saturated pixels are not masked")
    return download.scene(bands, quality)


def _surface(download: Download, part: str, groups: _Groups) -> Asset:
    if part.startswith("ST_"):
        return download.asset(part, 0.00341802, 149)
    if not groups:
        return download.asset(part)
    group = "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"
    return download.asset(part, *_rescaling(download, part, groups, group))


def _top_of_atmosphere(download: Download, part: str, groups: _Groups) -> Asset:
    if not groups:
        path = posixpath.join(download.folder, f"{download.fields['id']}_MTL.txt")
        raise damaged(path, "is missing, and Level 1 cannot be made reflectance without it")
    path = download.files["MTL"]
    elevation = number(groups.get(("IMAGE_ATTRIBUTES", "SUN_ELEVATION")), "SUN_ELEVATION", path)
    if (sun := math.sin(math.radians(elevation))) <= 0:
        raise damaged(path, "is that of a night scene, which has no reflectance")
    scale, offset = _rescaling(download, part, groups, "LEVEL1_RADIOMETRIC_RESCALING")
    return download.asset(part, scale / sun, offset / sun)


def _rescaling(download: Download, part: str, groups: _Groups, group: str) -> list[float]:
    names = (f"REFLECTANCE_{term}_BAND_{part[-1]}" for term in ("MULT", "ADD"))
    return [number(groups.get((group, name)), name, download.files["MTL"]) for name in names]


def _read_mtl(path: str) -> _Groups:
    groups: _Groups = {}
    if path.lower().endswith(".xml"):
        groups = {(own.parent, own.name): own.text for own in read_xml(path)}
    elif path.lower().endswith(".json"):
        try:
            for group, values in read_json(path)["LANDSAT_METADATA_FILE"].items():
                groups |= {(group, name): str(value) for name, value in values.items()}
        except (AttributeError, KeyError, TypeError) as error:
            raise damaged(path, "is no MTL file") from error
    elif "END_GROUP = LANDSAT_METADATA_FILE" in (text := read_text(path)):
        group = ""
        for name, _, value in (line.strip().partition(" = ") for line in text.splitlines()):
            group = value if name == "GROUP" else group
            groups[group, name] = value.strip('"')
    if not groups:
        raise damaged(path, "is incomplete")
    return groups


def _companions(download: Download) -> dict[str, list[str]]:
    stem = posixpath.join(download.folder, f"{download.fields['id']}_MTL")
    return {"MTL": [f"{stem}.{ending}" for ending in ("txt", "xml", "json")]}


def _product(sensor: str, satellites: str, level: int, bands: Mapping[str, str]) -> Product:
    identifier = (
        rf"(?P<id>L[COTE]0(?P<satellite>{satellites})_L{level}[A-Z]{{2}}_(?P<tile>(?P<track>\d{{3}})"
        r"\d{3})_(?P<date>\d{8})_(?:(?P<version>\d{8})_)?02_(?:T1|T2|RT))"
    )
    return Product(
        f"Landsat {sensor} Level {level}",
        "Landsat",
        [rf"(?P<before>.*?){identifier}[_.](?P<part>{_PARTS})(?P<after>[_. -].*)?"],
        bands,
        _read,
        Level.SURFACE if level == 2 else Level.TOP_OF_ATMOSPHERE,
        quality=["QA_PIXEL"],
        metadata=["MTL"],
        optional=frozenset({"cirrus", "pan", "thermal"}),
        scale=0.0000275,
        offset=-0.2,
        fill=(0,),
        companions=_companions,
    )


def _parts(prefix: str, numbers: Mapping[int, str]) -> dict[str, str]:
    return {f"{prefix}{band}": name for band, name in numbers.items()}


# The thermal bands of Level 1 are left out: kelvin is not linear in their numbers.
PRODUCTS = (
    _product("OLI", "[89]", 2, _parts("SR_B", OLI) | {"ST_B10": "thermal"}),
    _product("TM and ETM+", "[457]", 2, _parts("SR_B", TM) | {"ST_B6": "thermal"}),
    _product("OLI", "[89]", 1, _parts("B", OLI | {8: "pan", 9: "cirrus"})),
    _product("TM and ETM+", "[457]", 1, _parts("B", TM | {8: "pan"})),
)
