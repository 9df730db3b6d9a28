"""A raster of class codes, and the legend that its file carries."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ..errors import LandlearnError
from ..samples.legend import METADATA_KEY, Legend, Look, Looks
from ..spatial import gdal_text
from .grid import Grid, Window
from .resampling import Resampler
from .source import Plane, RasterLike, Source


class ClassMap:
    """One band of whole numbers, read on `grid` or else on its own."""

    def __init__(self, raster: RasterLike, grid: Grid | None = None) -> None:
        self.source = Source(raster)
        self.name, self.grid = self.source.name, grid or self.source.grid
        if len(self.source.bands) != 1:
            raise LandlearnError(
                f"'{self.name}' has {len(self.source.bands)} bands, but a raster of classes has "
                "one. Choose another layer, or export the band of class codes."
            )
        self._resampler = Resampler(self.source, self.grid, codes=True)

    def read(self, window: Window) -> Plane:
        """The codes in a window, as integers."""
        ((values, missing),) = self._resampler.read(window, [1])
        if np.can_cast(values.dtype, np.int32):
            return Plane(values, missing)
        values = values if missing is None else np.where(missing, 0, values)
        if len(odd := values[(values != np.round(values)) | (np.abs(values * 1.0) >= 2**31)]):
            raise LandlearnError(
                f"'{self.name}' holds values such as {odd[0]:.6g}, which are not class codes. "
                "Use a raster of whole numbers, resampled by nearest neighbour if at all."
            )
        return Plane(values.astype(np.int32), missing)

    def looks(self) -> Looks:
        """Names and colours by code: from the layer's style, else from the file."""
        with self.source.dataset() as dataset:
            band = dataset.GetRasterBand(1)
            names = [gdal_text(name) for name in band.GetCategoryNames() or ()]
            table = band.GetColorTable()
            entries = (
                [table.GetColorEntry(code) for code in range(table.GetCount())] if table else []
            )
        colours = ["#" + bytes(entry[:3]).hex() for entry in entries]
        looks: Looks = {
            code: Look("".join(names[code : code + 1]), "".join(colours[code : code + 1]))
            for code in range(max(len(names), len(colours)))
        }
        own = stored_legend(self.source)
        return {**looks, **(own.looks if own else {}), **self.source.raster.looks}


def stored_legend(source: Source) -> Legend | None:
    """The legend that Landlearn wrote into a raster, if there is a sound one."""
    with source.dataset() as dataset, suppress(ValueError, TypeError, KeyError):
        return Legend.from_json(dataset.GetMetadataItem(METADATA_KEY) or "")
    return None
