"""A raster with one band of probabilities a class, whichever program wrote it."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError
from ..samples.legend import Legend, Look, Looks, label_key, require_few_classes
from .classmap import stored_legend
from .grid import Window
from .source import RasterLike, Source, union

_TOTALS = np.array([1, 100, 255, 1000, 10_000])
_PROBE = 256


class Probabilities:
    """Fractions, percent, or whatever else a pixel's bands add up to."""

    def __init__(self, raster: RasterLike) -> None:
        self.source = Source(raster)
        if len(self.source.bands) < 2:
            raise LandlearnError(
                f"'{self.source.name}' has one band, but probabilities have one for each class. "
                "Give the PROBABILITY output of 'Predict map'."
            )
        if [band.description for band in self.source.bands.values()] == ["margin", "entropy"]:
            raise LandlearnError(
                f"'{self.source.name}' holds uncertainty. Give the PROBABILITY output instead."
            )
        require_few_classes(len(self.source.bands), f"the bands of '{self.source.name}'")
        self.legend, self._numbers = self._classes()
        self._total = 1.0
        self._total = self._find_total()

    def read(self, window: Window) -> tuple[Array, Array]:
        """Float32 fractions (classes, rows, columns), 0 where missing, and the valid pixels."""
        planes = self.source.read(window, self._numbers)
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
        looks: Looks = {code: Look(name, "") for code, name in zip(codes, names, strict=True)}
        legend = Legend.from_codes(codes, {**looks, **(stored.looks if stored else {})})
        return legend, [numbers[codes.index(code)] for code in legend.codes]

    def _find_total(self) -> float:
        area = self.source.grid.window
        windows = area.tiles(_PROBE, _PROBE)
        for window in sorted(windows, key=lambda window: abs(2 * window.row - area.height)):
            shares, valid = self.read(window)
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
