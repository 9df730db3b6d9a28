"""STAC items whose assets are local files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from ...runtime.errors import listing, without_credentials
from ...runtime.limits import MAX_METADATA_BYTES
from ..scene import Asset, Flags, Level, QualityBand, Scene
from ..spectral import WAVELENGTHS, common_name
from . import sentinel2
from .files import IMAGES, is_inside, normalised, size_of
from .metadata import damaged, number, read_json, read_text
from .product import Download, Product
from .quality import FMASK, QA_PIXEL, SCL

type Json = Mapping[str, Any]

_QUALITY = {"scl": SCL, "qa_pixel": QA_PIXEL, "fmask": FMASK}
_PICTURES = {"thumbnail", "overview", "visual"}
_MASKS = {"cloud", "cloud-shadow"}
_OTHER_NAMES = {"lwir": "thermal", "lwir11": "thermal", "lwir12": "thermal2", "pan": "pan"}
_OPTIONAL = {"nir09", "cirrus", *_OTHER_NAMES.values()}
_CLOUD = re.compile(r"(?!.*(no[t_ -]|free|clear|confidence)).*(cloud|cirrus)", re.IGNORECASE)
_LEVELS = (
    (Level.TOP_OF_ATMOSPHERE, r"l1c|l1tp|l1|toa|top.of.atmosphere"),
    (Level.SURFACE, r"l2a|l2s[pr]|l2|sr|boa|hls\w*|surface.reflectance"),
)


def read_items(path: str, *, is_given: bool) -> list[Download]:
    """A download for the item in a file, if it holds one.

    A collection of items counts only if it is given by name: in a folder it is a search's result.
    """
    if not is_given:
        size = size_of(path) or 0
        if size > MAX_METADATA_BYTES or '"stac_version"' not in read_text(path):
            return []
    content = read_json(path)
    try:
        items = content.get("features", [content]) if is_given else [content]
        return [_download(i, path) for i in items if i.get("type") == "Feature" and "assets" in i]
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        if not isinstance(content, dict):
            return []
        raise damaged(path, "is no valid STAC item") from error


def _download(item: Json, path: str) -> Download:
    properties, folder = item["properties"], posixpath.dirname(path)
    moment = datetime.fromisoformat(properties.get("datetime") or properties["start_datetime"])
    moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    assets = {key: asset for key, asset in item["assets"].items() if _is_image(asset)}
    name = str(item["id"])
    download = Download(sentinel2.SENTINEL2, name, folder, moment.date(), moment=moment)
    mission = f"{name} {properties.get('constellation')} {properties.get('platform')}"
    level = _level(item)
    parts = {key: part for key in assets if (part := _sentinel2_part(key, assets[key]))}
    if (
        re.search(r"^S2[A-D]_|sentinel-?2", mission, re.IGNORECASE)
        and not name.startswith("HLS")
        and set(parts.values()) - {"SCL"}
    ):
        level = Level.SURFACE if "SCL" in parts.values() else level
        download.fields["level"] = "L1C" if level is Level.TOP_OF_ATMOSPHERE else "L2A"
        used = _locate(download, assets, parts, path)
        _describe_sentinel2(download, properties, [assets[k] for k in used if parts[k] != "SCL"])
    else:
        download.product = _product(item, assets, level)
        download.fields["satellite"] = str(properties.get("platform") or "")
        _locate(download, assets, {key: key for key in assets}, path)
    download.files["item"] = path
    return download


def _is_image(asset: Json) -> bool:
    name = urlsplit(asset["href"]).path.lower()
    is_image = name.endswith((*IMAGES, ".vrt")) or re.search("tiff|jp2", asset.get("type") or "")
    roles = {*(asset.get("roles") or ())}
    return bool(is_image) and ("data" in roles or not _PICTURES & roles)


def _level(item: Json) -> Level:
    properties = item["properties"]
    keys = "processing:level", "s2:product_type", "landsat:correction", "product:type"
    told = [*map(properties.get, keys), item.get("collection"), item["id"]]
    for text in (str(own).lower().replace("msi", "_l") for own in told if own):
        for level, words in _LEVELS:
            if re.search(rf"(?<![a-z\d])l?({words})(?![a-z\d])", text):
                return level
    return Level.UNKNOWN


def _locate(download: Download, assets: Json, parts: Mapping[str, str], item: str) -> list[str]:
    """Enter the finest local file of each part, and return the keys of their assets."""
    used, remote = [], []
    for key in sorted(parts, key=lambda key: ("jp2" in key, re.findall(r"[126]0m", key))):
        href, part = assets[key]["href"], parts[key]
        if part in download.files:
            continue
        paths = list(_candidates(href, download))
        if path := next((path for path in paths if size_of(path) is not None), None):
            download.files[part] = path
            download.absent.pop(part, None)
            used.append(key)
        elif re.match(r"\w{2,}:|/vsi", href) and not href.startswith("file:"):
            download.absent.setdefault(part, posixpath.basename(paths[0]))
            remote.append(without_credentials(href))
        elif not paths or href.startswith(("/", "file:")):
            download.problem = (
                f"The STAC item '{item}' names '{href}', which lies outside its folder and is not "
                "followed. Put the assets beside the item, and name them so in it."
            )
        else:
            download.absent.setdefault(part, href)
    if remote and not download.parts:
        download.problem = (
            f"The assets of the STAC item '{item}' are remote, such as {listing(remote, 1)}, and "
            "nothing is fetched. Download them into the item's folder, under the same names."
        )
    return used


def _candidates(href: str, download: Download) -> Iterator[str]:
    """Where an asset may lie in the item's folder."""
    folder, href = download.folder, href.replace("\\", "/")
    is_url = bool(re.match(r"\w{2,}:|/vsi", href))
    path = unquote(urlsplit(href).path) if is_url else href
    if is_url or re.match(r"/|\w:", href):
        if not is_url and not folder.startswith("/vsi") and is_inside(path, folder):
            yield normalised(path)
        yield f"{folder}/{posixpath.basename(path)}"
    elif not (inner := posixpath.normpath(path)).startswith("../"):
        yield f"{folder}/{inner}"
        if ".." not in unquote(inner).split("/"):
            yield f"{folder}/{unquote(inner)}"


def _sentinel2_part(key: str, asset: Json) -> str | None:
    product = sentinel2.SENTINEL2
    word = re.sub(r"([-_][126]0m)?(-jp2)?$", "", key, count=1).upper()
    part = product.spellings.get(word, word)
    return part if part in (*product.bands, "SCL") and len(_bands(asset)) == 1 else None


def _describe_sentinel2(download: Download, properties: Json, assets: list[Json]) -> None:
    fields = download.fields
    if satellite := re.search(r"2([a-d])$", str(properties.get("platform")), re.IGNORECASE):
        fields["satellite"] = satellite[1].upper()
    if named := re.search(
        sentinel2.PRODUCT_NAME, f"{properties.get('s2:product_uri')} {download.name}"
    ):
        fields |= {key: value for key, value in named.groupdict().items() if value}
    if baseline := properties.get("s2:processing_baseline"):
        fields["baseline"] = str(baseline).replace(".", "")
    for asset in assets[:1]:
        band = _bands(asset)[0]
        fields |= {key: str(float(band[key])) for key in ("scale", "offset") if key in band}
        # Earth Search's own files have then lost the offset that they still declare.
        flags = (properties.get(f"{own}:boa_offset_applied") for own in ("earthsearch", "sentinel"))
        if (told := [flag for flag in flags if flag is not None]) and ".jp2" not in asset["href"]:
            fields["offset_flag"] = "removed" if told[0] else "kept"


def _bands(asset: Json) -> list[dict[str, Any]]:
    """What an asset says of each of its bands, in the spelling of STAC 1.0 or 1.1."""
    lists = [asset.get(key) or [] for key in ("eo:bands", "raster:bands", "bands")]
    bands = []
    for index in range(max(1, *map(len, lists))):
        told = [asset, *(own[index] for own in lists if index < len(own))]
        pairs = (pair for own in told for pair in own.items() if pair[1] is not None)
        bands.append({re.sub("^(eo|raster):", "", key): value for key, value in pairs})
    return bands


def _spectral_name(band: Json, key: str) -> str | None:
    common = str(band.get("common_name", ""))
    if common.startswith("rededge") and "center_wavelength" in band:
        centre = float(band["center_wavelength"]) * 1000
        edges = (name for name in WAVELENGTHS if name.startswith("rededge"))
        return min(edges, key=lambda name: abs(WAVELENGTHS[name][1] - centre))
    words = [*([common] if common != "rededge" else []), str(band.get("name", "")), key, common]
    # A number such as B04 means another band on each sensor.
    words = [word for word in words if not re.match(r"(?i)b\d", word)]
    return next((name for w in words if (name := _OTHER_NAMES.get(w) or common_name(w))), None)


def _mask_flags(key: str, asset: Json) -> tuple[Flags, Flags] | None:
    """The cloud and the invalid pixels of a quality asset: by its name, or as it describes them."""
    if known := _QUALITY.get(key.lower()):
        return known
    band = _bands(asset)[0]
    classes = band.get("classification:classes", ())
    fields = band.get("classification:bitfields", ())
    values = tuple(int(own["value"]) for own in classes if _CLOUD.match(own.get("name", "")))
    flagged = (
        own
        for own in fields
        if own["length"] == 1 and own["offset"] < 32 and _CLOUD.match(own.get("name", ""))
    )
    cloud = Flags(values, sum(1 << int(own["offset"]) for own in flagged))
    invalid = Flags(tuple(int(own["value"]) for own in classes if own.get("nodata")))
    return (cloud, invalid) if cloud else None


def _product(item: Json, assets: Json, level: Level) -> Product:
    """An item of no known product describes its own."""
    masks = {key: flags for key in assets if (flags := _mask_flags(key, assets[key]))}
    bands: dict[str, tuple[str, int, Json]] = {}
    spectral = set()
    for key in assets:
        if key in masks or _MASKS & {*(assets[key].get("roles") or ())}:
            continue
        described = _bands(assets[key])
        for index, band in enumerate(described, 1):
            own = key if len(described) == 1 else str(band.get("name") or f"{key}_{index}")
            name = _spectral_name(band, own)
            if name and name not in bands:
                spectral.add(name)
            bands[name if name and name not in bands else own] = key, index, band
    if "nir08" in bands and "nir" not in bands:
        bands = {"nir" if name == "nir08" else name: band for name, band in bands.items()}
        spectral.add("nir")
    kind = str(item.get("collection") or "STAC item")
    return Product(
        kind,
        kind,
        [],
        {key: name for name, (key, *_) in bands.items()},
        partial(_read, bands, masks),
        level,
        quality=[*masks],
        metadata=["item"],
        optional=frozenset(bands.keys() - (spectral - _OPTIONAL) if spectral - _OPTIONAL else ()),
    )


def _read(
    bands: Mapping[str, tuple[str, int, Json]],
    masks: Mapping[str, tuple[Flags, Flags]],
    download: Download,
) -> Scene:
    item, assets, is_scaled = download.files["item"], {}, True
    for name, (key, index, band) in bands.items():
        if key not in download.parts:
            continue
        header = download.header(key)
        described = [own[0] for own in bands.values()].count(key)
        if header.n_bands not in (0, described) and name not in download.product.optional:
            raise damaged(item, f"does not describe the {header.n_bands} bands of its asset {key}")
        scale = number(band.get("scale", header.scale), "scale", item)
        offset = number(band.get("offset", header.offset), "offset", item)
        fill: tuple[float, ...] = ()
        with suppress(KeyError, TypeError, ValueError):
            fill = (float(band["nodata"]),)
        aliases = tuple(dict.fromkeys((str(band.get("name", key)), key)))
        assets[name] = Asset(download.raster(key), index, scale, offset, fill, aliases=aliases)
        if scale == 1 and name not in download.product.optional:
            is_scaled = is_scaled and download.is_reflectance(key)
    quality: list[QualityBand] = []
    for key, flags in masks.items():
        quality += download.cloud_mask(key, *flags)
    if not masks:
        download.warn_of_clouds()
    scene = download.scene(assets, quality)
    return scene if is_scaled else replace(scene, level=Level.UNKNOWN)
