"""What a raster is made of: features that compute a block from the blocks of their inputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol, override, runtime_checkable

import numpy as np

from ..runtime.arrays import Array
from .grid import Grid, Window
from .mosaic import Image, MosaicResampler, tiles_of
from .resampling import Resampler
from .source import BandInfo, Plane, Source


class Kind(StrEnum):
    """Measurements may be averaged; codes may not."""

    CONTINUOUS = "continuous"
    CATEGORICAL = "categorical"


class Feature(ABC):
    """One value for each pixel of `grid`. Any thread may compute it, over any window.

    `margin` is how many pixels of its `inputs` it needs on each side of a window. `aliases` holds
    the names that a model may know it by, shortest first. It keeps only its definition, so that it
    can be sent to a cluster, and is equal only to itself.
    """

    name: str
    grid: Grid
    aliases: tuple[str, ...] = ()
    kind: Kind = Kind.CONTINUOUS
    inputs: Sequence[Feature] = ()
    margin: int = 0

    @property
    def itemsize(self) -> int:
        """The bytes that a pixel takes."""
        return 8

    @property
    def is_byte(self) -> bool:
        """Whether its values are stored as whole numbers from 0 to 255."""
        return False

    @abstractmethod
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        """The values over `window`. The inputs cover it and the margin, and must not be changed.

        They are missing where that reaches beyond the grid.
        """

    def read(self, window: Window) -> Plane:
        """This feature alone. It is missing where the window reaches beyond the grid."""
        return read_features([self], window)[0]


class Reader(Protocol):
    """Gives several features at less cost than one by one: a file, a scene or a composite."""

    grid: Grid

    def read(self, window: Window, keys: Sequence[Any], /) -> list[Plane]:
        """A plane for each key, over a window inside the grid."""


@runtime_checkable
class CostlyReader(Protocol):
    """A reader that takes far more memory and time than the planes that it gives."""

    def pixel_bytes(self, keys: Sequence[Any], /) -> int:
        """The memory that reading takes for a pixel, beside those planes."""

    def read_at(self, window: Window, keys: Sequence[Any], at: Array, /) -> list[Plane]:
        """Planes that may be missing except at these offsets into the flattened window."""


class SharedFeature(Feature):
    """A feature that its `reader` gives for `key`, in one request with the others that it has."""

    reader: Reader
    key: Any

    @property
    @abstractmethod
    def sources(self) -> Sequence[Source]:
        """The rasters that it is read from."""

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        return self.reader.read(window, [self.key])[0]


@dataclass(eq=False)
class Band(SharedFeature):
    """A stored band of a raster or a mosaic, resampled to a grid."""

    resampler: Resampler | MosaicResampler
    number: int
    name: str = ""
    aliases: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.reader, self.key, self.grid = self.resampler, self.number, self.resampler.grid
        self.kind = Kind.CATEGORICAL if self.resampler.codes else Kind.CONTINUOUS

    def __str__(self) -> str:
        return f"band {self.number} of '{self.image.name}'"

    @property
    def image(self) -> Image:
        return self.resampler.mosaic if isinstance(self.resampler, MosaicResampler) else self.source

    @property
    def source(self) -> Source:
        """Its raster, or the first tile of its mosaic."""
        return self.resampler.source

    @property
    def info(self) -> BandInfo:
        return self.image.bands[self.number]

    @property
    @override
    def is_byte(self) -> bool:
        return self.info.stored == np.uint8 and not self.info.is_scaled

    @property
    @override
    def itemsize(self) -> int:
        as_stored = self.resampler.is_direct and not self.info.is_scaled
        return self.info.stored.itemsize if as_stored else 8

    @property
    @override
    def sources(self) -> Sequence[Source]:
        return tiles_of(self.image)


def margins(features: Sequence[Feature]) -> dict[Feature, int]:
    """These features and all that they need, inputs first, and how far around a window each is."""
    needed: dict[Feature, int] = {}
    for feature in features:
        _add_needed(feature, 0, needed)
    return needed


def _add_needed(feature: Feature, margin: int, needed: dict[Feature, int]) -> None:
    # Not a closure: one that calls itself would keep files open until garbage is collected.
    if needed.get(feature, -1) < margin:
        for source in feature.inputs:
            _add_needed(source, margin + feature.margin, needed)
        needed[feature] = margin


def stored_bands(features: Sequence[Feature]) -> list[Band]:
    """The bands that these features are computed from."""
    return [feature for feature in margins(features) if isinstance(feature, Band)]


def sources(features: Sequence[Feature]) -> list[Source]:
    """The rasters that these features are computed from."""
    shared = (feature for feature in margins(features) if isinstance(feature, SharedFeature))
    return [*dict.fromkeys(source for feature in shared for source in feature.sources)]


def reading_bytes(features: Sequence[Feature]) -> int:
    """The most that a costly reader of these features takes for a pixel; 0 if there is none."""
    return max(
        (
            reader.pixel_bytes([band.key for band in bands])
            for reader, bands in _by_reader(margins(features)).items()
            if isinstance(reader, CostlyReader)
        ),
        default=0,
    )


def _by_reader(features: Iterable[Feature]) -> dict[Reader, list[SharedFeature]]:
    found: dict[Reader, list[SharedFeature]] = {}
    for feature in features:
        if isinstance(feature, SharedFeature):
            found.setdefault(feature.reader, []).append(feature)
    return found


def read_features(
    features: Sequence[Feature], window: Window, at: Array | None = None
) -> list[Plane]:
    """A plane over `window` for each feature. Each input is computed once, however often used.

    With `at`, only the pixels at those offsets into the flattened window are sure to be computed.
    """
    needed = margins(features)
    found: dict[Feature, tuple[Window, Plane]] = {}
    # The bands of a file are read in one request, which decodes an interleaved block only once.
    for reader, bands in _by_reader(needed).items():
        margin, keys = max(map(needed.__getitem__, bands)), [band.key for band in bands]
        area = window.grown(margin).overlap(reader.grid.window)
        if at is not None and isinstance(reader, CostlyReader):
            planes = reader.read_at(area, keys, _around(at, window, margin, area))
        else:
            planes = reader.read(area, keys)
        found.update((band, (area, plane)) for band, plane in zip(bands, planes, strict=True))
    for feature, margin in needed.items():
        if feature not in found:
            area = window.grown(margin).overlap(feature.grid.window)
            inputs = [_over(area.grown(feature.margin), *found[own]) for own in feature.inputs]
            found[feature] = area, feature.compute(area, inputs)
    return [_over(window, *found[feature]) for feature in features]


def _around(at: Array, window: Window, margin: int, area: Window) -> Array:
    """The offsets into `area` of the pixels within a margin of those at offsets into `window`."""
    if not margin and area == window:
        return at
    frame = window.grown(margin)
    near = np.zeros(frame.shape, bool)
    near.flat[frame.offsets(*window.positions(at))] = True
    for lines in near, near.T:
        for _ in range(margin):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return np.flatnonzero(near[area.slices(frame)])


def _over(window: Window, area: Window, plane: Plane) -> Plane:
    """A plane that covers `area`, cut or padded with missing values to cover `window`."""
    if window == area:
        return plane
    shared = window.overlap(area)
    at = shared.slices(area)
    part = Plane(plane.values[at], None if plane.missing is None else plane.missing[at])
    if shared == window:
        return part
    values, missing = np.zeros(window.shape, part.values.dtype), np.ones(window.shape, bool)
    values[shared.slices(window)] = part.values
    missing[shared.slices(window)] = False if part.missing is None else part.missing
    return Plane(values, missing)
