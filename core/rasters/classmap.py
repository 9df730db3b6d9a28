"""Rasters of class codes and of class probabilities, and the legends that their files carry."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import override

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.limits import MAX_CLASSES
from ..runtime.spatial import gdal_text
from .features import Band, Feature, Kind, read_features
from .grid import Grid, Window
from .legend import METADATA_KEY, ClassStyle, ClassStyles, Legend, label_key, require_few_classes
from .resampling import Resampler
from .source import Plane, RasterLike, Source, union
from .writer import Profile, class_style

_TOTALS = np.array([1, 100, 255, 1000, 10_000])
_PROBE = 256


class ClassMap(Feature):
    """One band of whole numbers, read on `grid` or else on its own."""

    kind = Kind.CATEGORICAL

    def __init__(self, raster: RasterLike, grid: Grid | None = None) -> None:
        self.source = Source(raster)
        self.name, self.grid = self.source.name, grid or self.source.grid
        if len(self.source.bands) != 1:
            raise LandlearnError(
                f"'{self.name}' has {len(self.source.bands)} bands, but a raster of classes has "
                "one. Choose another layer, or export the band of class codes."
            )
        self.inputs = [Band(Resampler(self.source, self.grid, codes=True), 1)]

    @property
    @override
    def itemsize(self) -> int:
        return min(self.inputs[0].itemsize, 4)

    def require_few(self, count: int) -> None:
        """Refuse a raster with so many different values."""
        if count > MAX_CLASSES:
            raise LandlearnError(
                f"'{self.name}' has more than {MAX_CLASSES} different values, so it looks like an "
                "image or a raster of ids. Choose a map of classes."
            )

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        ((values, missing),) = inputs
        if np.can_cast(values.dtype, np.int32):
            return Plane(values, missing)
        values = values if missing is None else np.where(missing, 0, values)
        if len(odd := values[(values != np.round(values)) | (np.abs(values * 1.0) >= 2**31)]):
            raise LandlearnError(
                f"'{self.name}' holds values such as {odd[0]:.6g}, which are not class codes. "
                "Use a raster of whole numbers, resampled by nearest neighbour if at all."
            )
        return Plane(values.astype(np.int32), missing)

    def class_styles(self) -> ClassStyles:
        """Names and colours by code: from the layer's style, else from the file."""
        with self.source.dataset() as dataset:
            band = dataset.GetRasterBand(1)
            names = [gdal_text(name) for name in band.GetCategoryNames() or ()]
            table = band.GetColorTable()
            entries = (
                [table.GetColorEntry(code) for code in range(table.GetCount())] if table else []
            )
        colours = ["#" + bytes(entry[:3]).hex() for entry in entries]
        class_styles: ClassStyles = {
            code: ClassStyle("".join(names[code : code + 1]), "".join(colours[code : code + 1]))
            for code in range(max(len(names), len(colours)))
        }
        own = stored_legend(self.source)
        return {
            **class_styles,
            **(own.class_styles if own else {}),
            **self.source.raster.class_styles,
        }


def stored_legend(source: Source) -> Legend | None:
    """The legend that Landlearn wrote into a raster, if there is a sound one."""
    with source.dataset() as dataset, suppress(ValueError, TypeError, KeyError):
        return Legend.from_json(dataset.GetMetadataItem(METADATA_KEY) or "")
    return None


def class_profile(legend: Legend) -> Profile:
    """The smallest type that holds the codes and a nodata value that is none of them."""
    low, high = min(legend.codes), max(legend.codes)
    kinds = ((np.uint8, 255), (np.uint16, 65535), (np.int16, -32768), (np.int32, -(2**31)))
    dtype, nodata = next(
        (dtype, nodata)
        for dtype, nodata in kinds
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max and nodata not in legend.codes
    )
    colours = {entry.code: entry.colour for entry in legend.classes if dtype is np.uint8}
    metadata = {METADATA_KEY: legend.to_json()}
    return Profile(["class"], dtype, nodata, class_style(legend), metadata, colours)


class Probabilities:
    """Fractions, percent, or whatever else the bands add up to. `features` go with `legend`."""

    def __init__(self, raster: RasterLike) -> None:
        self.source = Source(raster)
        if len(self.source.bands) < 2:
            raise LandlearnError(
                f"'{self.source.name}' has one band, but probabilities have one for each class. "
                "Give the `probability` output of `predict()`."
            )
        if [band.description for band in self.source.bands.values()] == ["margin", "entropy"]:
            raise LandlearnError(
                f"'{self.source.name}' holds uncertainty. Give the `probability` output instead."
            )
        require_few_classes(len(self.source.bands), f"the bands of '{self.source.name}'")
        self.legend, numbers = self._classes()
        resampler = Resampler(self.source, self.source.grid)
        self.features = [Band(resampler, number) for number in numbers]
        self._total = 1.0
        self._total = self._find_total()

    def shares(self, planes: Sequence[Plane]) -> tuple[Array, Array]:
        """Float32 fractions (classes, rows, columns), 0 where missing, and the valid pixels."""
        # Where nodata is 0, it is also a probability: only a pixel of all zeros is missing.
        missing = union([gaps & (values != 0) for values, gaps in planes if gaps is not None])
        with np.errstate(over="ignore"):
            shares = np.array([plane.values for plane in planes], np.float32)
        if missing is not None:
            shares[:, missing] = 0
        shares /= np.float32(self._total)
        return shares, shares.max(axis=0) > 0

    def _classes(self) -> tuple[Legend, list[int]]:
        """The legend, and the band of each of its classes."""
        numbers, stored = [*self.source.bands], stored_legend(self.source)
        names = [band.description.removeprefix("p_") for band in self.source.bands.values()]
        if stored and stored.names == names:
            return stored, numbers
        codes = [key for key in map(label_key, names) if isinstance(key, int) and abs(key) < 2**31]
        if stored and all(name in stored.names for name in names):
            codes = [stored.codes[stored.names.index(name)] for name in names]
        if len(set(codes)) < len(names):
            codes = numbers
        class_styles: ClassStyles = {
            code: ClassStyle(name, "") for code, name in zip(codes, names, strict=True)
        }
        legend = Legend.from_codes(
            codes, {**class_styles, **(stored.class_styles if stored else {})}
        )
        return legend, [numbers[codes.index(code)] for code in legend.codes]

    def _find_total(self) -> float:
        area = self.source.grid.window
        windows = area.tiles(_PROBE, _PROBE)
        for window in sorted(windows, key=lambda window: abs(2 * window.row - area.height)):
            shares, valid = self.shares(read_features(self.features, window))
            if valid.any():
                sums = shares.sum(axis=0)[valid]
                total = _TOTALS[np.abs(np.log(_TOTALS / abs(np.median(sums) or 1))).argmin()]
                if np.median(np.abs(sums / total - 1)) > 0.25 or shares.min() < 0:
                    raise LandlearnError(
                        f"The bands of '{self.source.name}' add up to about {np.median(sums):.4g}, "
                        "not to 1 or 100, so they are not probabilities. Choose another raster."
                    )
                return float(total)
        raise LandlearnError(f"'{self.source.name}' holds only nodata. Check its nodata value.")
