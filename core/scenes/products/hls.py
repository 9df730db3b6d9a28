"""Harmonized Landsat and Sentinel-2, version 2."""

from __future__ import annotations

from collections.abc import Mapping

from ..scene import Scene
from . import landsat, sentinel2
from .product import Download, Product
from .quality import FMASK


def _read(download: Download) -> Scene:
    download.require_16_bits()
    bands = {}
    for part in download.parts:
        name = download.product.bands[part]
        # Thermal bands are in hundredths of a degree Celsius, and Landsat's own in kelvin.
        bands[name] = download.asset(part, *((0.01, 273.15) if "thermal" in name else ()))
    return download.scene(bands, download.cloud_mask("Fmask", *FMASK))


def _product(kind: str, bands: Mapping[str, str]) -> Product:
    pattern = (
        rf"(?P<before>.*?)(?P<id>HLS\.{kind}\.T(?P<tile>\d\d[A-Z]{{3}})\.(?P<date>\d{{7}})"
        r"T(?P<time>\d{6})\.v(?P<version>2\.\d))[._](?P<part>B\d[\dA]|Fmask|[SV][AZ]A)"
        r"(?P<after>[_. -].*)?"
    )
    return Product(
        f"HLS {kind}",
        f"HLS {kind}",
        [pattern],
        bands,
        _read,
        quality=["Fmask"],
        optional=frozenset({"nir09", "cirrus", "thermal", "thermal2", "nir_broad"}),
        scale=0.0001,
        fill=(-9999,),
        spellings={"FMASK": "Fmask"},
    )


_L30 = landsat.OLI | {9: "cirrus", 10: "thermal", 11: "thermal2"}
PRODUCTS = (
    _product("L30", {f"B{band:02}": name for band, name in _L30.items()}),
    # It is the narrow near infrared that HLS adjusts to Landsat's.
    _product("S30", sentinel2.BANDS | {"B08": "nir_broad", "B8A": "nir"}),
)
