"""Products that keep all their bands in one file."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from datetime import date

from osgeo import gdal

from ...rasters.source import Raster
from ...runtime.errors import LandlearnError
from ..scene import Asset, Flags, Level, QualityBand, Scene
from . import landsat, sentinel2
from .files import Header
from .product import Download, Product

_AXES = [f"A{axis:02}" for axis in range(64)]
_FORCE_SENTINEL2 = [name for name in sentinel2.BANDS.values() if name not in sentinel2.COARSE]


def _bands(download: Download, part: str, names: Sequence[str], count: int) -> dict[str, Asset]:
    """The first bands of a file that must have `count`."""
    product, raster = download.product, download.raster(part)
    if (found := download.header(part).n_bands) != count:
        raise LandlearnError(
            f"'{download.files[part]}' has {found} bands, but a file of {product.name} has "
            f"{count}. Use the file as it was made, or rename it."
        )
    return {
        name: Asset(raster, band, product.scale, fill=product.fill, aliases=(f"band_{band}",))
        for band, name in enumerate(names, 1)
    }


def _read_force(download: Download) -> Scene:
    is_sentinel2 = download.fields["satellite"].startswith("SEN")
    names = _FORCE_SENTINEL2 if is_sentinel2 else [*landsat.TM.values()]
    bands = _bands(download, "BOA", names, len(names))
    # Cloud and shadow; then no data and saturation.
    quality = download.cloud_mask("QAI", Flags(bits=0b1110), Flags(bits=1 | 1 << 9))
    return download.scene(bands, quality)


def _read_ledaps(download: Download) -> Scene:
    bands = _bands(download, "stack", [*landsat.TM.values()], 8)
    raster = download.raster("stack")
    bands["thermal"] = Asset(raster, 7, 0.01, 273.15, (-9999,), aliases=("band_7",))
    # Fmask's classes: 2 is shadow, 4 cloud and 255 fill.
    return download.scene(bands, [QualityBand(raster, 8, Flags((2, 4)), Flags((255, -9999)))])


def _read_embeddings(download: Download) -> Scene:
    raster, is_quantised = download.given[download.files["axes"]], "quantised" in download.fields
    scale, fill = (1 / 127.5, (-128,)) if is_quantised else (1, ())
    return download.scene(
        {name: Asset(raster, n, scale, 0, fill, is_quantised) for n, name in enumerate(_AXES, 1)}
    )


def embeddings(dataset: gdal.Dataset, raster: Raster) -> Download | None:
    """AlphaEarth's embeddings, which are told by their bands, and dated by a year in the path."""
    if dataset.RasterCount != len(_AXES):
        return None
    bands = [dataset.GetRasterBand(number + 1) for number in range(len(_AXES))]
    names = [band.GetDescription() for band in bands]
    is_quantised = bands[0].DataType not in (gdal.GDT_Float32, gdal.GDT_Float64)
    if names != _AXES or (is_quantised and bands[0].GetScale() not in (None, 1)):
        return None
    if is_quantised and bands[0].DataType != gdal.GDT_Int8 and bands[0].GetNoDataValue() != -128:
        return None
    path = str(raster.source)
    folder, name = os.path.split(path)
    # The files of the bucket have random names, and lie in <year>/<UTM zone>.
    places = [re.sub(r"-\d{10}-\d{10}", "", name), *reversed(folder.split("/")[-2:])]
    years = (re.search(r"(?<![^\W_])(20[1-9]\d)(?:0101)?(?![^\W_])", place) for place in places)
    day = next((date(int(year[1]), 1, 1) for year in years if year), None)
    fields = {"quantised": "yes"} if is_quantised else {}
    stem = os.path.splitext(name)[0]
    download = Download(ALPHAEARTH, stem, folder, day, fields, {"axes": path}, given={path: raster})
    download.headers["axes"] = Header(0, transform=dataset.GetGeoTransform())
    return download


ALPHAEARTH = Product(
    "AlphaEarth embeddings",
    "AlphaEarth",
    [],
    {"axes": "axes"},
    _read_embeddings,
    Level.EMBEDDING,
    is_annual=True,
)
PRODUCTS = (
    Product(
        "FORCE level 2",
        "FORCE",
        [
            r"(?P<id>(?P<date>\d{8})_LEVEL2_(?P<satellite>SEN2[A-D]|LND0[4-9]))_"
            r"(?P<part>BOA|QAI|AOD|DST|HOT|OVV|VZN|WVP)"
        ],
        {"BOA": "BOA"},
        _read_force,
        quality=["QAI"],
        scale=0.0001,
        fill=(-9999,),
    ),
    Product(
        "Landsat LEDAPS stack",
        "Landsat",
        [
            r"(?P<id>L[TE](?P<satellite>[457])(?P<tile>(?P<track>\d{3})\d{3})(?P<date>\d{7})"
            r"[A-Z]{3}(?P<version>\d\d))_(?P<part>stack)"
        ],
        {"stack": "stack"},
        _read_ledaps,
        quality=["stack"],
        optional=frozenset({"thermal"}),
        scale=0.0001,
        fill=(-9999, 16000, 20000),  # the last two mark saturation
        spellings={"STACK": "stack"},
    ),
)
