"""A kind of product as a row of data, and the files of one download of it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime

import numpy as np
from osgeo import gdal

from ...rasters.source import Raster
from ...runtime.arrays import Array
from ...runtime.errors import LandlearnError
from ..scene import Asset, Flags, Level, QualityBand, Scene
from .files import Header, archive_of, checked_header, is_inside, opened

_PROBE_SIDE = 128
# Across and down, as shares of the raster. The middle is the likeliest to hold data.
_PROBES = sorted(
    ((x / 6, y / 6) for x in (1, 3, 5) for y in (1, 3, 5)), key=lambda at: at != (0.5, 0.5)
)
# No scene's stored whole numbers are all below this, and no reflectance is above it.
_MOST_REFLECTANCE = 10


@dataclass(frozen=True, eq=False)
class Product:
    """How the files of a product are named, and what they hold.

    Each of `patterns` fits the stem of a file, or its folder's name and its stem joined by `_`.
    Its group `part` is a key of `bands`, one of `quality` or `metadata`, or a file to pass over.
    `id` names the scene, `date` dates it, and `satellite`, `track`, `tile` and `version` tell its
    pass. `before` and `after` are what a user has added, as to a clipped copy.

    `bands` maps parts to common names, and `spellings` other names to parts. `companions` lists
    where the parts may lie whose names do not tell their scene. `read` makes the scene.
    """

    name: str
    family: str
    patterns: Sequence[str]
    bands: Mapping[str, str]
    read: Callable[[Download], Scene]
    level: Level = Level.SURFACE
    quality: Sequence[str] = ()
    metadata: Sequence[str] = ()
    optional: frozenset[str] = frozenset()
    scale: float = 1
    offset: float = 0
    fill: tuple[float, ...] = ()
    spellings: Mapping[str, str] = field(default_factory=dict)
    companions: Callable[[Download], Mapping[str, Sequence[str]]] = lambda download: {}
    is_annual: bool = False


@dataclass(eq=False)
class Download:
    """The files of one scene, by part, and the `fields` that their names or metadata give.

    `given` holds the files that the user named, and `chosen` the bands among them, if only those
    are wanted. The common names in `requested` are not optional. `absent` names the files that
    the metadata list and that are not there, by part, and `coarser` those for which a coarser copy
    is. `problem` says why the scene cannot be used. `needs_mask` is off if the user has cloud
    masks of their own.
    """

    product: Product
    name: str
    folder: str
    date: date | None
    fields: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    moment: datetime | None = None
    given: dict[str, Raster] = field(default_factory=dict)
    chosen: frozenset[str] | None = None
    requested: frozenset[str] = frozenset()
    absent: dict[str, str] = field(default_factory=dict)
    coarser: dict[str, str] = field(default_factory=dict)
    problem: str = ""
    needs_mask: bool = True
    warnings: list[str] = field(default_factory=list)
    headers: dict[str, Header] = field(default_factory=dict)

    @property
    def parts(self) -> list[str]:
        """The bands to read, in the product's order."""
        wanted = self.files if self.chosen is None else self.chosen
        return [part for part in self.product.bands if part in wanted]

    @property
    def has_quality(self) -> bool:
        return any(part in self.files for part in self.product.quality)

    def path(self, part: str) -> str:
        """The file of a part, unless it is a link out of the product."""
        path = self.files[part]
        if not (path in self.given or path.startswith("/vsi") or is_inside(path, self.folder)):
            raise LandlearnError(
                f"'{path}' is a link to a file outside its product, which is not followed. Put a "
                "copy of the file in its place."
            )
        return path

    def header(self, part: str) -> Header:
        """The header of a part, whose file is checked once."""
        if part not in self.headers:
            self.headers[part] = checked_header(self.path(part))
        return self.headers[part]

    def raster(self, part: str) -> Raster:
        """The checked file of a part, with what its layer overrides."""
        self.header(part)
        path = self.files[part]
        return replace(self.given.get(path) or Raster(path), source=path, detect_fill=False)

    def probe(self, *parts: str) -> Iterator[list[Array]]:
        """The stored numbers of a few windows, each with the pixels of the first part."""
        for index, (across, down) in enumerate(_PROBES):
            planes: list[Array] = []
            for part in parts:
                with opened(str(self.raster(part).source)) as dataset:
                    size = np.array([dataset.RasterXSize, dataset.RasterYSize])
                    if not planes:
                        shape = size if size.max() <= 3 * _PROBE_SIDE else size.clip(1, _PROBE_SIDE)
                        share = shape / size
                    if index and share.min() == 1:
                        return
                    span = np.maximum(np.rint(share * size), 1).astype(int)
                    start = ((size - span) * (across, down)).astype(int)
                    window = (*start.tolist(), *span.tolist(), *shape.tolist())
                    planes.append(dataset.GetRasterBand(1).ReadAsArray(*window))
            yield planes

    def is_reflectance(self, part: str) -> bool:
        """Whether a file was converted to fractions after its download, keeping its name."""
        if self.header(part).kind not in (gdal.GDT_Float32, gdal.GDT_Float64):
            return False
        for (values,) in self.probe(part):
            if len(values := values[(values > 0) & (values < 2**16 - 1)]):
                return bool(np.median(values) < _MOST_REFLECTANCE)
        return True

    def asset(self, part: str, scale: float | None = None, offset: float | None = None) -> Asset:
        """A band that has a file of its own, scaled as the product is unless told otherwise."""
        product, raster = self.product, self.raster(part)
        scale = product.scale if scale is None else scale
        offset = product.offset if offset is None else offset
        if self.is_reflectance(part):
            scale, offset = 1, 0
        stem = posixpath.splitext(posixpath.basename(self.files[part]))[0]
        short = re.sub(r"^(?:S[RT]_)?B0?", "B", part)
        aliases = tuple(dict.fromkeys((part, short, stem)))
        return Asset(raster, 1, scale, offset, product.fill, aliases=aliases)

    def require_16_bits(self) -> None:
        """Refuse bands that were stretched for display."""
        for part in self.parts:
            if self.header(part).kind == gdal.GDT_Byte:
                raise LandlearnError(
                    f"'{self.files[part]}' has 8 bits, but the bands of {self.product.name} have "
                    "16, so its values are unknown. Use the file as it was downloaded."
                )

    def cloud_mask(self, part: str, cloud: Flags, invalid: Flags) -> list[QualityBand]:
        """The quality band that this product must have."""
        if part in self.files:
            return [QualityBand(self.raster(part), 1, cloud, invalid)]
        if self.needs_mask:
            raise LandlearnError(
                f"'{self.name}' lacks its quality file {self.file_name(part)}, so its clouds "
                f"cannot be masked. Download that into '{self.folder}', or give `cloud_masks`."
            )
        return []

    def warn_of_clouds(self) -> None:
        """Say that the scene is used as it is."""
        if self.needs_mask:
            self.warnings.append(
                "No cloud mask is found, so clouds count as clear; give `cloud_masks`, or only "
                "clear scenes"
            )

    def file_name(self, part: str) -> str:
        """The name that the file of a part should have, judging by the others."""
        if part in self.absent:
            return self.absent[part]
        for other in self.parts:
            before, found, after = posixpath.basename(self.files[other]).rpartition(other)
            if found:
                return before + part + re.sub(r"^_\d0m", "_*", after)
        return part

    def scene(self, bands: Mapping[str, Asset], quality: Sequence[QualityBand] = ()) -> Scene:
        """The scene of these bands, which go by common name."""
        product = self.product
        files = [self.files[part] for part in product.metadata if part in self.files]
        optional = (product.optional & bands.keys()) - self.requested
        archive = archive_of(next(iter(self.files.values())))
        return Scene(
            self.name,
            product.name,
            self.date or date.min,
            bands,
            quality,
            product.level,
            optional=optional if optional != bands.keys() else frozenset(),
            files=[archive] if archive else files,
        )
