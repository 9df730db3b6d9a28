"""The GML cloud mask of Sentinel-2 before baseline 04.00, as a raster."""

from __future__ import annotations

from html import escape

import numpy as np

from ...rasters.source import Raster
from .files import opened
from .metadata import damaged, read_xml

_METRES = 60  # the pixels that ESA traced the polygons from


def cloud_raster(path: str, image: str) -> Raster:
    """1 under cloud, over the extent of `image`.

    It is the text of a VRT, a constant cut to the polygons: no file is written, and a cluster can
    read it.
    """
    with opened(image) as dataset:
        west, across, _, north, _, down = dataset.GetGeoTransform()
        extent = np.abs([across * dataset.RasterXSize, down * dataset.RasterYSize])
        crs = escape(dataset.GetProjection())
    width, height = np.ceil(extent / _METRES).astype(int)
    size = f'rasterXSize="{width}" rasterYSize="{height}"'
    place = f"<SRS>{crs}</SRS><GeoTransform>{west},{_METRES},0,{north},0,-{_METRES}</GeoTransform>"
    polygons = ",".join(f"({','.join(rings)})" for rings in _polygons(path, west, north))
    band = '<VRTRasterBand dataType="Byte" band="1"'
    if not polygons:
        return Raster(f"<VRTDataset {size}>{place}{band}/></VRTDataset>", "MSK_CLOUDS")
    ones = (
        f"<VRTDataset {size}>{band}><NoDataValue>1</NoDataValue>"
        "<HideNoDataValue>1</HideNoDataValue></VRTRasterBand></VRTDataset>"
    )
    same = "".join(
        f"<{end}GeoTransform>0,1,0,0,0,1</{end}GeoTransform>"
        for end in ("Src", "SrcInv", "Dst", "DstInv")
    )
    text = (
        f'<VRTDataset {size} subClass="VRTWarpedDataset">{place}'
        f'{band} subClass="VRTWarpedRasterBand"/><GDALWarpOptions>'
        '<WorkingDataType>Byte</WorkingDataType><Option name="INIT_DEST">0</Option>'
        f"<SourceDataset>{escape(ones)}</SourceDataset>"
        f"<Transformer><GenImgProjTransformer>{same}</GenImgProjTransformer></Transformer>"
        '<BandList><BandMapping src="1" dst="1"/></BandList>'
        f"<Cutline>MULTIPOLYGON ({polygons})</Cutline></GDALWarpOptions></VRTDataset>"
    )
    return Raster(text, "MSK_CLOUDS")


def _polygons(path: str, west: float, north: float) -> list[list[str]]:
    """The rings of each polygon as WKT, in pixels."""
    polygons: list[list[str]] = []
    for element in read_xml(path):
        if element.name == "Polygon":
            polygons.append([])
        elif element.name == "posList" and polygons:
            try:
                numbers = np.array(element.text.split(), float)
                xy = numbers.reshape(-1, int(element.attributes.get("srsDimension", 2)))[:, :2]
                pixels = (xy - (west, north)) / (_METRES, -_METRES)
            except ValueError as error:
                raise damaged(path, "has a polygon that cannot be read") from error
            polygons[-1].append(f"({','.join(f'{x:g} {y:g}' for x, y in pixels.tolist())})")
    return [rings for rings in polygons if rings]
