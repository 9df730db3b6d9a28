"""One raster, read on its own grid with the values that QGIS shows."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from osgeo import gdal, gdal_array

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import checkpoint
from ..runtime.outputs import PathLike
from ..runtime.spatial import gdal_text
from .categories import has_categories
from .datasets import checked_files, identify, open_raster, read_errors
from .decoded import DecodedBlocks
from .fill import Survey, can_hold
from .georeferencing import assumptions, grid_of, on_grid
from .grid import Window
from .imagery import image_bands
from .legend import ClassStyles
from .margin import Margin

# Fill values near the ends of float32 often miss their nodata tag by a rounding, or have none.
LARGEST_VALUE = 3e38
_PIECE_BYTES = 4 << 20
_BANDS_AT_ONCE = 16
_COLOURS = (gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand)
_KEEP_FILL = "If that is data, switch `detect_fill` off."
_OPAQUE = (255, 32767, 65535)
# An open dataset may serve twice, as bands and as a mask, or lie under another as its source.
_lent = threading.RLock()


@dataclass(frozen=True)
class Raster:
    """A path or an open GDAL dataset, with what a QGIS layer may override.

    `nodata_ranges` maps a band number to closed ranges of scaled values that are also missing;
    the bands in `ignore_nodata` take their file's nodata value as data. `class_styles` holds the
    names and colours of a paletted style, and `open_options` GDAL's, as `NAME=VALUE`.
    `detect_fill` takes untagged values such as -9999, and black or white margins, as missing.

    >>> raster = core.Raster("sentinel2.tif", nodata_ranges={1: [(0, 1500)]})
    >>> bool(core.Stack(raster).read()[0].missing.any())
    True
    """

    source: PathLike | gdal.Dataset
    name: str = ""
    crs: str = ""
    nodata_ranges: Mapping[int, Sequence[tuple[float, float]]] = field(default_factory=dict)
    ignore_nodata: frozenset[int] = frozenset()
    class_styles: ClassStyles = field(default_factory=dict)
    open_options: Sequence[str] = ()
    detect_fill: bool = True


type RasterLike = PathLike | gdal.Dataset | Raster


class Plane(NamedTuple):
    """One band's values, and where they are missing: None if nowhere."""

    values: Array
    missing: Array | None

    @property
    def n_valid(self) -> int:
        return self.values.size - (
            0 if self.missing is None else int(np.count_nonzero(self.missing))
        )

    @property
    def valid(self) -> Array:
        return np.ones(self.values.shape, bool) if self.missing is None else ~self.missing

    def take(self, offsets: Array) -> Plane:
        """The pixels at these offsets into the flattened plane."""
        missing = None if self.missing is None else self.missing.take(offsets)
        return Plane(self.values.take(offsets), missing)

    def floats(self, dtype: DTypeLike = np.float64) -> Array:
        """The values as floats, with NaN where missing."""
        values = self.values.astype(dtype)
        if self.missing is not None:
            values[self.missing] = np.nan
        return values


@dataclass(frozen=True)
class BandInfo:
    """How one band's stored numbers become values.

    `has_categories` says that the file marks them as codes. `defect` gives the reason why the band
    is no feature by default, if there is one. `fill` holds untagged values that are missing.
    """

    description: str
    stored: np.dtype
    nodata: float | None
    scale: float
    offset: float
    has_mask: bool
    has_categories: bool = False
    defect: str = ""
    fill: tuple[float, ...] = ()

    @property
    def is_scaled(self) -> bool:
        return self.scale != 1 or self.offset != 0


class Source:
    """An opened raster that several threads may read at once. `notes` say what was assumed.

    `fill_met` holds the fill values that reading has met since, which `notes` do not name. `edges`
    maps black or white to the surveyed edge pixels that have it in all `image_bands`, if those
    could be a margin. `is_blank` says that the survey saw no other value.
    """

    keeps_geotiff_tiles = False

    def __init__(self, raster: RasterLike, *, detect_fill: bool = True) -> None:
        self.raster = raster if isinstance(raster, Raster) else Raster(raster)
        given = self.raster.source
        self._shared = given if isinstance(given, gdal.Dataset) else None
        self._lock = threading.Lock()
        self._idle: list[gdal.Dataset] = []
        self.path: str = os.fspath(given if self._shared is None else self._shared.GetDescription())
        self.location, self.name = identify(self.path, self.raster.name)
        if self._shared is not None:
            with read_errors(self.name), _lent:
                self._shared = on_grid(self._shared)
        with self.dataset() as dataset:
            self.files = checked_files(dataset, self.name, is_lent=self._shared is not None)
            self.grid = grid_of(dataset, self.raster.crs)
            self.metadata: dict[str, str] = dataset.GetMetadata()
            self.notes = assumptions(dataset, self.name, self.raster.crs)
            numbers = range(1, dataset.RasterCount + 1)
            self.alpha = next((n for n in numbers[1:] if is_true_alpha(dataset, n)), None)
            bad = _bad_bands(dataset)
            self.bands = {
                n: self._describe(dataset, n, n in bad) for n in numbers if n != self.alpha
            }
            if self.alpha:
                self.notes.append(
                    f"Band {self.alpha} of '{self.name}' is transparency, not a feature."
                )
            self.is_striped = dataset.GetRasterBand(1).GetBlockSize()[0] >= self.grid.width
            self._decoded = (
                None
                if self._shared is not None
                else DecodedBlocks.of(dataset, also_geotiff=self.keeps_geotiff_tiles)
            )
            colours = {
                n for n in numbers if dataset.GetRasterBand(n).GetColorInterpretation() in _COLOURS
            }
            is_tagged = bool(self.alpha) or any(
                dataset.GetRasterBand(n).GetMaskFlags() & ~gdal.GMF_PER_DATASET
                not in (gdal.GMF_ALL_VALID, gdal.GMF_ALPHA)
                for n in numbers
            )
        measured = {
            n: b.description for n, b in self.bands.items() if not (b.defect or b.has_categories)
        }
        self.image_bands = image_bands(self.name, measured)
        self.is_blank = False
        self.edges: dict[int, Array] = {}
        self.fill_met: set[float] = set()
        self._fill_noted: set[float] = set()
        self._margins: list[Margin] = []
        # Whoever switches a nodata value off has said that fill is data.
        if detect_fill and self.raster.detect_fill and not self.raster.ignore_nodata:
            self._detect_fill(colours, is_tagged)

    def close(self) -> None:
        """Let go of the file, as Windows needs to rename it. Reading opens it again."""
        with self._lock:
            self._idle.clear()

    def portable(self) -> Raster:
        """The raster as another process can open it, from any folder."""
        if self._shared is not None or self.path.startswith("/vsimem/"):
            raise LandlearnError(
                f"The raster '{self.name}' is open in this program only, so a cluster cannot read "
                "it. Give the path of a file on shared storage."
            )
        is_file = os.path.exists(self.path)
        return replace(self.raster, source=os.path.abspath(self.path) if is_file else self.path)

    def __getstate__(self) -> dict[str, object]:
        """Handles and locks stay behind when the source is sent to a cluster."""
        return {**vars(self), "path": self.portable().source, "_lock": None, "_idle": []}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @contextmanager
    def dataset(self) -> Iterator[gdal.Dataset]:
        """A handle that no other thread is using."""
        with read_errors(self.name):
            if self._shared is not None:
                with _lent:
                    yield self._shared
                return
            with self._lock:
                idle = self._idle.pop() if self._idle else None
            dataset = idle or open_raster(self.path, self.raster.open_options)
            yield dataset
            # The block cache belongs to all of QGIS, and would fill with blocks read only once.
            dataset.FlushCache()
            self._idle.append(dataset)

    def read(self, window: Window, numbers: Sequence[int]) -> list[Plane]:
        """The bands with these numbers, over a window inside the raster."""
        planes = self.read_stored(window, numbers)
        margins = [
            (margin, margin.over(window))
            for margin in self._margins
            if any((plane.values == margin.value).any() for plane in planes)
        ]
        return [self._plane(n, plane, margins) for n, plane in zip(numbers, planes, strict=True)]

    def add_margin(self, value: int, others: Sequence[Source] = ()) -> None:
        """Take as missing the margin that has this value here and in `others`, on the same grid."""
        files = [self, *others]
        readers = [
            partial(file.read_stored, numbers=numbers)
            for file in files
            for numbers in batched(file.image_bands, _BANDS_AT_ONCE)
        ]
        margin = Margin(readers, value, self.grid.window, self.is_striped)
        for file in files:
            file._margins.append(margin)
        self.notes.append(
            f"The margin of {listing(repr(file.name) for file in files)} is {value} in every band "
            f"and has no nodata tag. It is taken as fill: neither sampled nor mapped. {_KEEP_FILL}"
        )

    def read_stored(self, window: Window, numbers: Sequence[int]) -> list[Plane]:
        """The numbers as they are stored, missing where the file itself says so."""
        is_masked = any(self.bands[number].has_mask for number in numbers)
        if self._decoded and not is_masked and self._decoded.suits(window):
            kept = self._decoded.read(self.dataset, window, [*numbers, *filter(None, [self.alpha])])
            alpha = [kept[-1] == 0] if self.alpha else []
            return [self._tagged(n, own, alpha) for n, own in zip(numbers, kept, strict=False)]
        stored: dict[int, Array] = {}
        with self.dataset() as dataset:
            # One request for all bands of a type decodes a pixel-interleaved block only once.
            for kind in {self.bands[number].stored for number in numbers}:
                alike = [number for number in numbers if self.bands[number].stored == kind]
                stored.update(zip(alike, self._decode(dataset, window, alike), strict=True))
            masks = self._masks(dataset, window, numbers)
        return [self._tagged(number, stored[number], masks[number]) for number in numbers]

    def _decode(self, dataset: gdal.Dataset, window: Window, numbers: list[int]) -> Array:
        """(bands, rows, columns) of one type.

        A GeoTIFF is read a few blocks at a time, so that GDAL does not hold a second copy of the
        window. The blocks that other formats report may be parts of larger ones.
        """
        shape = len(numbers), *window.shape
        if self._shared is not None or dataset.GetDriver().ShortName != "GTiff":
            return np.reshape(dataset.ReadAsArray(*window, band_list=numbers), shape)
        values = np.empty(shape, self.bands[numbers[0]].stored)
        for piece in _pieces(dataset, window, values.itemsize):
            checkpoint()
            out = values[(..., *piece.slices(window))]
            dataset.ReadAsArray(*piece, buf_obj=out if len(out) > 1 else out[0], band_list=numbers)
            dataset.FlushCache()
        return values

    def _masks(
        self, dataset: gdal.Dataset, window: Window, numbers: Sequence[int]
    ) -> dict[int, list[Array]]:
        alpha = [dataset.GetRasterBand(self.alpha).ReadAsArray(*window) == 0] if self.alpha else []
        masks, read = {}, {}
        for number in numbers:
            masks[number] = alpha
            if self.bands[number].has_mask:
                band = dataset.GetRasterBand(number)
                owner = 0 if band.GetMaskFlags() & gdal.GMF_PER_DATASET else number
                if owner not in read:
                    read[owner] = band.GetMaskBand().ReadAsArray(*window) == 0
                masks[number] = [*alpha, read[owner]]
        return masks

    def _tagged(self, number: int, values: Array, masks: list[Array]) -> Plane:
        nodata, gaps = self.bands[number].nodata, list(masks)
        with np.errstate(over="ignore", invalid="ignore"):
            if values.dtype.kind == "f" and not (
                values.min() > -LARGEST_VALUE and values.max() < LARGEST_VALUE
            ):
                gaps.append(~(np.abs(values) < LARGEST_VALUE))
            if nodata is not None:
                gaps.append(values == values.dtype.type(nodata))
        return Plane(values, union([gap for gap in gaps if gap.any()]))

    def _plane(self, number: int, stored: Plane, margins: list[tuple[Margin, Array]]) -> Plane:
        band, values = self.bands[number], stored.values
        gaps = [margin & (values == own.value) for own, margin in margins]
        with np.errstate(over="ignore", invalid="ignore"):
            if band.fill:
                low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
                for value in band.fill:
                    own = values.dtype.type(value)
                    if low <= own <= high and (gap := values == own).any():
                        gaps.append(gap)
                        self.fill_met.update({value} - self._fill_noted)
            if band.is_scaled:
                values = values.astype(np.float64) * band.scale + band.offset
            for low, high in self.raster.nodata_ranges.get(number, ()):
                gaps.append(_within(values, low, high, band))
        return Plane(values, union([stored.missing, *(gap for gap in gaps if gap.any())]))

    def _detect_fill(self, colours: set[int], is_tagged: bool) -> None:
        numbers = [*self.bands]
        survey = Survey(partial(self.read_stored, numbers=numbers), self.grid.window, len(numbers))
        for index, (number, band) in enumerate(self.bands.items()):
            found = survey.fill_values(index, number in colours)
            fill = tuple(value for value in found if value != band.nodata)
            self.bands[number] = replace(band, fill=fill)
            self._fill_noted.update(value for value in fill if found[value])
        if self._fill_noted:
            self.notes.append(fill_note(self.name, self._fill_noted))
        # A file that marks its missing pixels has said that the others are data.
        if self.image_bands and not is_tagged:
            indices = [numbers.index(number) for number in self.image_bands]
            fill = self.bands[self.image_bands[0]].fill
            self.edges = {v: edge for v, edge in survey.margins(indices).items() if v not in fill}
            self.is_blank = any(survey.holds_only(value, indices) for value in self.edges)

    def _describe(self, dataset: gdal.Dataset, number: int, is_bad: bool) -> BandInfo:
        band = dataset.GetRasterBand(number)
        if gdal.DataTypeIsComplex(band.DataType):
            raise LandlearnError(
                f"Band {number} of '{self.name}' holds complex numbers. Convert it to amplitude."
            )
        stored = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(band.DataType))
        nodata = None if number in self.raster.ignore_nodata else band.GetNoDataValue()
        is_usable = nodata is not None and abs(nodata) < LARGEST_VALUE and can_hold(stored, nodata)
        return BandInfo(
            description=gdal_text(band.GetDescription()),
            stored=stored,
            nodata=nodata if is_usable else None,
            scale=band.GetScale() or 1.0,
            offset=band.GetOffset() or 0.0,
            has_mask=not band.GetMaskFlags() & (gdal.GMF_ALL_VALID | gdal.GMF_ALPHA)
            and band.GetMaskFlags() != gdal.GMF_NODATA,
            has_categories=has_categories(band),
            defect="its header marks it as bad" if is_bad else "",
        )


def fill_note(name: str, values: set[float]) -> str:
    """For the log: that these values of a raster are taken as missing."""
    shown = listing(f"{value:.10g}" for value in sorted(values))
    return f"'{name}' holds {shown} with no nodata tag, which is taken as missing. {_KEEP_FILL}"


def union(masks: Sequence[Array | None]) -> Array | None:
    """Where any of the masks is set; None if there are none."""
    total = None
    for mask in masks:
        if mask is not None:
            total = mask if total is None else total | mask
    return total


def _bad_bands(dataset: gdal.Dataset) -> list[int]:
    """The bands that have a 0 in ENVI's bad band list."""
    flags = gdal_text(dataset.GetMetadataItem("bbl", "ENVI") or "").strip("{} ").split(",")
    if len(flags) != dataset.RasterCount:
        return []
    return [n for n, flag in enumerate(flags, 1) if re.fullmatch(r"0[.0]*(e.*)?", flag.strip())]


def _pieces(dataset: gdal.Dataset, window: Window, value_bytes: int) -> Iterator[Window]:
    """Parts of the window that share no block."""
    width, height = dataset.GetRasterBand(1).GetBlockSize()
    blocks = max(1, _PIECE_BYTES // (width * height * value_bytes * dataset.RasterCount))
    across = min(blocks, window.width // width + 1)
    width, height = width * across, height * (blocks // across)
    for row in range(window.row // height * height, window.bottom, height):
        for column in range(window.column // width * width, window.right, width):
            yield Window(column, row, width, height).overlap(window)


def _within(values: Array, low: float, high: float, band: BandInfo) -> Array:
    """Where values lie in a range. A single typed value also finds what it was rounded to."""
    if low == high and values.dtype == np.float32:
        return np.equal(values, np.float32(low))
    slack = 1e-12 * (abs(low) + abs(band.offset)) if low == high and band.is_scaled else 0
    exact = values.astype(np.float64, copy=False)
    return (exact >= low - slack) & (exact <= high + slack)


def is_true_alpha(dataset: gdal.Dataset, number: int) -> bool:
    """Tell transparency from a near-infrared band that was merely tagged as alpha."""
    band = dataset.GetRasterBand(number)
    if band.GetColorInterpretation() != gdal.GCI_AlphaBand:
        return False
    strips = Window(0, 0, band.XSize, band.YSize).tiles(band.XSize, 64)
    shown = opaque = 0
    for strip in sorted(strips, key=lambda strip: abs(strip.row - band.YSize // 2)):
        values = band.ReadAsArray(*strip)
        shown += int(np.count_nonzero(values))
        opaque += int(np.isin(values, _OPAQUE).sum())
        if shown > 10_000:
            break
    return bool(2 * opaque >= shown)
