"""Writing a tiled, compressed GeoTIFF a window at a time, in bounded memory."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jinja2 import Environment
from osgeo import gdal, gdal_array

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.options import RASTER_EXTENSIONS
from ..runtime.outputs import PathLike, write_errors, writing
from ..runtime.spatial import gdal_errors
from .grid import Grid, Window
from .legend import Legend

PREDICTION_KEY = "LANDLEARN_PREDICTION"
BLOCK = 256
"""The side of the tiles of an output."""

# A row of tiles of each overview waits in memory, so a raster of many bands gets smaller ones.
_SMALL_BLOCK = 64
_MANY_BYTES_A_PIXEL = 64
_OVERVIEWS_FROM = 2048
_OPTIONS = ["TILED=YES", "INTERLEAVE=BAND", "BIGTIFF=IF_SAFER"]
_COMPRESSION = ["COMPRESS=DEFLATE", "ZLEVEL=1"]
VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
_TEMPLATES = Environment(autoescape=True, trim_blocks=True, keep_trailing_newline=True)
_PAGE = """<qgis version="3.40.0" styleCategories="Symbology">
<pipe>
%s
</pipe>
</qgis>
"""
_CLASSES = """<rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
<colorPalette>
{% for entry in classes %}
<paletteEntry value="{{ entry.code }}" color="{{ entry.colour }}" label="{{ entry.name }}" \
alpha="255"/>
{% endfor %}
</colorPalette>
</rasterrenderer>"""
_RAMP = """<rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" \
classificationMin="{{ low }}" classificationMax="{{ high }}">
<rastershader>
<colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0" \
minimumValue="{{ low }}" maximumValue="{{ high }}">
{% for colour in colours %}
{% set value = low + (high - low) * loop.index0 / (loop.length - 1) %}
<item value="{{ value }}" color="{{ colour }}" label="{{ '%.4g' % value }}" alpha="255"/>
{% endfor %}
<rampLegendSettings useContinuousLegend="1" orientation="1" direction="0" suffix="{{ unit }}"/>
</colorrampshader>
</rastershader>
</rasterrenderer>"""


@dataclass(frozen=True)
class Profile:
    """What an output raster holds, and the QGIS style that goes beside it.

    Each band of a prediction is tagged as one, since GDAL's tools keep a band's tags with it.
    """

    descriptions: Sequence[str]
    dtype: type[np.generic]
    nodata: float
    style: str
    metadata: Mapping[str, str] = field(default_factory=dict)
    colours: Mapping[int, str] = field(default_factory=dict)
    is_prediction: bool = False
    is_compressed: bool = True

    @property
    def pixel_bytes(self) -> int:
        return len(self.descriptions) * np.dtype(self.dtype).itemsize


class RasterWriter:
    """Takes windows in row-major order, from one thread."""

    def __init__(self, dataset: gdal.Dataset, path: PathLike, factors: list[int]) -> None:
        self._dataset, self._path, self._factors = dataset, path, factors

    def write(self, window: Window, values: Array) -> None:
        """Store (bands, rows, columns), and its share of each overview."""
        dataset = self._dataset
        with _errors(self._path):
            # A block flushed before it is full would be stored twice.
            ends = (window.right, dataset.RasterXSize), (window.bottom, dataset.RasterYSize)
            fills_blocks = all(end % BLOCK == 0 or end == last for end, last in ends)
            bands = [dataset.GetRasterBand(number + 1) for number in range(len(values))]
            for band, plane in zip(bands, values, strict=True):
                band.WriteArray(plane, window.column, window.row)
                if fills_blocks:
                    band.FlushCache()
                for level, factor in enumerate(self._factors):
                    self._write_overview(band.GetOverview(level), factor, window, plane)

    def _write_overview(self, band: gdal.Band, factor: int, window: Window, plane: Array) -> None:
        # Building overviews afterwards would read and decode the whole file again.
        thinned = plane[-window.row % factor :: factor, -window.column % factor :: factor]
        if thinned.size:
            band.WriteArray(thinned, -(-window.column // factor), -(-window.row // factor))
        side, is_last = band.GetBlockSize()[0] * factor, window.right == self._dataset.RasterXSize
        if window.bottom % side == 0 and (is_last or window.row % side == window.right % side == 0):
            band.FlushCache()


def require_geotiff(path: PathLike) -> None:
    """Refuse a name that promises another format, and a file whose other images would be lost."""
    if Path(path).suffix.lower().lstrip(".") not in RASTER_EXTENSIONS:
        raise LandlearnError(f"Rasters are written as GeoTIFF, so {path} must end in .tif.")
    if (count := _image_count(path)) > 1:
        raise LandlearnError(
            f"{path} holds {count:,} images, which would all be lost. Choose another file."
        )


def _image_count(path: PathLike) -> int:
    if os.path.isfile(path):
        # An earlier output that is damaged may be replaced.
        with suppress(LandlearnError), _errors(path), gdal.Open(os.fspath(path)) as dataset:
            return len(dataset.GetSubDatasets()) or 1
    return 0


@contextmanager
def write_raster(path: PathLike, grid: Grid, profile: Profile) -> Iterator[RasterWriter]:
    """A writer whose file, with its style, appears only if the block succeeds."""
    require_geotiff(path)
    longest = max(grid.width, grid.height)
    levels = range(2, (longest // BLOCK).bit_length()) if longest > _OVERVIEWS_FROM else ()
    factors = [2**level for level in levels]
    with writing(path) as draft:
        if factors:
            _require_room(draft, grid, profile)
        with _errors(path):
            dataset = _create(draft, grid, profile, factors)
        try:
            yield RasterWriter(dataset, path, factors)
        except BaseException:
            with suppress(LandlearnError):
                _close(dataset, path)
            raise
        _close(dataset, path)
        with write_errors(path):
            draft.with_suffix(".qml").write_text(profile.style, encoding="utf-8")


def _require_room(draft: Path, grid: Grid, profile: Profile) -> None:
    """Try a file the size of the header: GDAL crashes adding overviews to one that is cut short."""
    blocks = (grid.width // BLOCK + 1) * (grid.height // BLOCK + 1) * len(profile.descriptions)
    draft.write_bytes(bytes((1 << 17) + 64 * blocks))
    draft.unlink()


def _create(draft: Path, grid: Grid, profile: Profile, factors: list[int]) -> gdal.Dataset:
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(profile.dtype)
    # Left to itself, GDAL tags three or four Byte bands as red, green, blue and alpha.
    options = _OPTIONS if profile.colours else [*_OPTIONS, "PHOTOMETRIC=MINISBLACK"]
    options = [*options, *_COMPRESSION] if profile.is_compressed else options
    dataset = gdal.GetDriverByName("GTiff").Create(
        str(draft), grid.width, grid.height, len(profile.descriptions), kind, options
    )
    dataset.SetGeoTransform(grid.transform)
    dataset.SetProjection(grid.crs)
    dataset.SetMetadata(dict(profile.metadata))
    for number, description in enumerate(profile.descriptions, 1):
        dataset.GetRasterBand(number).SetDescription(description)
        dataset.GetRasterBand(number).SetNoDataValue(profile.nodata)
        if profile.is_prediction:
            dataset.GetRasterBand(number).SetMetadataItem(PREDICTION_KEY, "YES")
    if profile.colours and profile.dtype is np.uint8:
        table = gdal.ColorTable()
        for code, colour in profile.colours.items():
            table.SetColorEntry(code, (*bytes.fromhex(colour[1:]), 255))
        dataset.GetRasterBand(1).SetColorTable(table)
    if factors:
        side = _SMALL_BLOCK if profile.pixel_bytes > _MANY_BYTES_A_PIXEL else BLOCK
        with gdal.config_option("GDAL_TIFF_OVR_BLOCKSIZE", str(side), thread_local=True):
            dataset.BuildOverviews("NONE", factors)
    return dataset


def _close(dataset: gdal.Dataset, path: PathLike) -> None:
    try:
        with _errors(path):
            dataset.Close()
    finally:
        # After a failed close, GDAL 3.9's bindings would free the dataset a second time.
        if dataset.this is not None:
            dataset.thisown = False


def _errors(path: PathLike) -> AbstractContextManager[None]:
    return gdal_errors(f"{path} cannot be written", "Check that the disk has room.")


def class_style(legend: Legend) -> str:
    """One named colour a class."""
    return _TEMPLATES.from_string(_PAGE % _CLASSES).render(classes=legend.classes)


def ramp_style(low: float, high: float, unit: str = "", colours: Sequence[str] = VIRIDIS) -> str:
    """The first band as a gradient from `low` to `high`."""
    template = _TEMPLATES.from_string(_PAGE % _RAMP)
    return template.render(low=float(low), high=float(high), unit=unit, colours=colours)
