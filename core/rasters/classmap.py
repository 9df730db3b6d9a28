"""Rasters of class codes and of class probabilities, and the legends that their files carry."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import override

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.limits import MAX_CLASSES
from .categories import class_colours, class_names
from .colour_labels import ColourLabels, is_picture
from .features import Band, Feature, Kind, read_features
from .fill import Survey
from .grid import Grid, Window
from .legend import (
    METADATA_KEY,
    ClassStyle,
    ClassStyles,
    Key,
    Legend,
    label_key,
    require_few_classes,
)
from .resampling import Resampler
from .source import Plane, RasterLike, Source, union
from .writer import Profile, class_style

_SMOOTHING_KEY = "LANDLEARN_SMOOTHING"
_TOTALS = np.array([1, 100, 255, 1000, 10_000])
_PROBE = 256
_MOST_UNNAMED = 50
_UNLABELLED = re.compile(r"(un|not)(classified|labell?ed|defined|assigned)|nodata|maskedpixels")
_SET_NODATA = (
    "set it as nodata (Layer Properties, Transparency, or gdal_edit -a_nodata), or list it in "
    "`ignore_classes`"
)


class ClassMap(Feature):
    """One band of whole numbers.

    A map is read on its own grid and keeps every code, so that no area goes uncounted. Labels are
    read on the imagery's `grid`. They may be colours, and their background is missing.
    """

    kind = Kind.CATEGORICAL

    def __init__(
        self, raster: RasterLike, grid: Grid | None = None, job: Job | None = None
    ) -> None:
        self.source = Source(raster, detect_fill=grid is not None)
        if grid and is_picture(self.source):
            self.source = ColourLabels(raster, job or Job())
        self.name, self.grid = self.source.name, grid or self.source.grid
        if len(self.source.bands) != 1:
            raise LandlearnError(
                f"'{self.name}' has {len(self.source.bands)} bands, but a raster of classes has "
                "one. Choose another layer, or export the band of class codes."
            )
        self.inputs = [Band(Resampler(self.source, self.grid, codes=True), 1)]
        self._background = self._find_background() if grid else []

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

    def on(self, grid: Grid) -> ClassMap:
        """The same map on another grid, by nearest neighbour."""
        aligned = copy(self)
        aligned.grid = grid
        aligned.inputs = [Band(Resampler(self.source, grid, codes=True, nearest=True), 1)]
        return aligned

    def warn_if_continuous(self, count: int, job: Job) -> None:
        """Question so many different values without a legend, which a band of 8 bits may have."""
        if count > _MOST_UNNAMED and not self.class_styles():
            job.warn(
                f"'{self.name}' has {count} different values and no legend, so it may be an image "
                "or a measurement. Each value is taken as a class. Check that it is a class map."
            )

    def require_clear_background(self, codes: Sequence[int]) -> None:
        """Refuse labels if one of the classes to be sampled may just as well be their background.

        That is a 0 or 255, or a black or white, with no name, that surrounds several other classes.
        For 0 and black, it is enough to hold most of both the edge and the pixels.
        """
        source, styles = self.source, self.class_styles()
        band = source.bands[1]
        if len(codes) < 3 or band.nodata is not None or band.has_mask or source.alpha:
            return
        if has_colours := isinstance(source, ColourLabels):
            doubtful = [code for code in codes if styles[code].colour in ("#000000", "#ffffff")]
        else:
            doubtful = [c for c in codes if c in (0, 255) and not _is_named(c, styles)]
        if not (doubtful and source.raster.detect_fill):
            return
        survey = Survey(partial(source.read, numbers=[1]), source.grid.window, 1)
        for code in doubtful:
            edge = survey.edge_of(code, [0]).mean()
            is_zero = code == 0 or (has_colours and styles[code].colour == "#000000")
            if edge >= 0.9 or (is_zero and min(edge, survey.share_of(code, 0)) > 0.5):
                label = styles[code].name if has_colours else code
                raise LandlearnError(
                    f"In '{self.name}', {label} surrounds the other classes, and the file does not "
                    f"say whether it is a class. If it means unlabelled, {_SET_NODATA}. If it is a "
                    "class, give the file another nodata value, or switch `detect_fill` off."
                )

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        ((values, missing),) = inputs
        if self._background and (unlabelled := np.isin(values, self._background)).any():
            missing = union([missing, unlabelled])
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
        if isinstance(self.source, ColourLabels):
            return self.source.class_styles
        with self.source.dataset() as dataset:
            band = dataset.GetRasterBand(1)
            names, colours = class_names(band), class_colours(band)
        class_styles: ClassStyles = {
            code: ClassStyle(
                names.get(code, ""), "#" + bytes(colours[code][:3]).hex() if code in colours else ""
            )
            for code in sorted({*names, *colours})
        }
        own = stored_legend(self.source)
        class_styles = {**class_styles, **(own.class_styles if own else {})}
        # QGIS labels a palette with its codes, which must not hide the names of an attribute table.
        given = self.source.raster.class_styles
        return {
            **class_styles,
            **{
                code: style
                if _is_named(code, given) or code not in class_styles
                else style._replace(name=class_styles[code].name)
                for code, style in given.items()
            },
        }

    def _find_background(self) -> list[int]:
        """The codes that are named as unlabelled, or are transparent and have no name."""
        source, styles = self.source, self.class_styles()
        if not source.raster.detect_fill or stored_legend(source):
            return []
        with source.dataset() as dataset:
            colours = class_colours(dataset.GetRasterBand(1))
        hidden = {code for code, colour in colours.items() if not colour[3]}
        names = {
            int(code): re.sub(r"[\W_]", "", style.name).lower()
            for code, style in styles.items()
            if _is_named(code, styles)
        }
        found = {code for code, name in names.items() if _UNLABELLED.fullmatch(name)}
        # Beside a single class, the background is the other class.
        if len(names) > 2:
            found |= {code for code, name in names.items() if name == "background"}
        if len(hidden) < len(colours):
            found |= hidden - names.keys()
        codes = sorted(code for code in found if code != source.bands[1].nodata)
        if codes:
            shown = (
                f"{code} ({styles[code].name if code in names else 'transparent'})"
                for code in codes
            )
            source.notes.append(
                f"Left out of '{self.name}' as background, not a class: {listing(shown, 5)}."
            )
        return codes


def _is_named(code: Key, styles: ClassStyles) -> bool:
    return code in styles and label_key(styles[code].name) not in (None, code)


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
    style = class_style(legend)
    return Profile(["class"], dtype, nodata, style, metadata, colours, is_prediction=True)


def marked_smoothed(profile: Profile) -> Profile:
    """The same raster, saying that it has had edge-aware smoothing."""
    return replace(profile, metadata={**profile.metadata, _SMOOTHING_KEY: "edge_aware"})


def is_smoothed(source: Source) -> bool:
    """Whether a raster says that it has had edge-aware smoothing."""
    return _SMOOTHING_KEY in source.metadata


class Probabilities:
    """Fractions, percent, or whatever else the bands add up to. `features` go with `legend`."""

    def __init__(self, raster: RasterLike) -> None:
        self.source = Source(raster, detect_fill=False)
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

    @property
    def is_certainty_nodata(self) -> bool:
        """Whether nodata is also a probability of 1, as 255 is where the bands add up to 255."""
        return self.source.bands[1].nodata == self._total

    def shares(self, planes: Sequence[Plane]) -> tuple[Array, Array]:
        """Float32 fractions (classes, rows, columns), 0 where missing, and the valid pixels."""
        # Where nodata is 0, it is also a probability: only a pixel of all zeros is missing.
        missing = union([gaps & (values != 0) for values, gaps in planes if gaps is not None])
        with np.errstate(over="ignore"):
            shares = np.array([plane.values for plane in planes], np.float32)
        if missing is not None:
            if self.is_certainty_nodata:
                missing &= (shares == self._total).sum(axis=0) != 1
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
