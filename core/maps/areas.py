"""The hectares of each class of a map, in all or by zone."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..rasters.classmap import ClassMap
from ..rasters.counts import HECTARE, RasterCounts
from ..rasters.legend import Legend
from ..rasters.polygon_areas import polygon_areas
from ..rasters.rasterize import Shapes
from ..rasters.runs import Runs
from ..rasters.source import RasterLike
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import outputs
from ..runtime.text import counted
from ..samples.placing import placed
from ..samples.reading import TableLike, read_table
from ..samples.table import Table, column_of
from .zonal import UNMAPPED, zonal_histogram

_WHOLE_MAP = "all"
_COLLECTION = struct.pack("<BI", 1, 7)  # how the WKB of a geometry collection starts


@dataclass(frozen=True, eq=False)
class ClassAreas:
    """Mapped areas, with an entry for each zone and class that occur together.

    By entry, `zone_index` points into `zones` and `class_index` into `legend`. By zone,
    `unmapped_ha` is on the map's nodata and `outside_ha` beyond its edges. `layer` names the zones,
    and is empty for the whole map. `overlap` is the pixels counted again for another zone.
    """

    name: str
    legend: Legend
    zones: Array
    zone_index: Array
    class_index: Array
    pixels: Array
    hectares: Array
    unmapped_ha: Array
    outside_ha: Array
    layer: str = ""
    overlap: int = 0

    @cached_property
    def mapped_ha(self) -> Array:
        """The area of each zone that has a class."""
        return np.bincount(self.zone_index, self.hectares, len(self.zones))

    @cached_property
    def zone_ha(self) -> Array:
        """The whole area of each zone."""
        return np.asarray(self.mapped_ha + self.unmapped_ha + self.outside_ha)

    @cached_property
    def zone_names(self) -> Array:
        """Each zone's label as text."""
        labels = self.zones.tolist()
        return column_of("(no name)" if own is None or own != own else str(own) for own in labels)

    def table(self) -> Table:
        """A row an entry, and one without a class for each zone of which nothing is mapped.

        `share` is of the zone's mapped area, and `zone_share` of all of it.
        """
        blank = np.setdiff1d(np.arange(len(self.zones)), self.zone_index)
        order = np.argsort(zones := np.append(self.zone_index, blank), kind="stable")
        zones = zones[order]
        classes, pixels, hectares = (
            np.pad(column, (0, len(blank)), constant_values=fill)[order]
            for column, fill in ((self.class_index, -1), (self.pixels, 0), (self.hectares, 0))
        )
        columns = {
            "zone": self.zones[zones],
            "class": column_of(np.array([*self.legend.codes, None], object)[classes]),
            "name": np.array([*self.legend.names, None], object)[classes],
            "mapped_ha": hectares,
            "share": ratio(hectares, self.mapped_ha[zones]),
            "pixels": pixels,
            "zone_share": ratio(hectares, self.zone_ha[zones]),
            "zone_ha": self.zone_ha[zones],
            "nodata_ha": self.unmapped_ha[zones],
            "outside_ha": self.outside_ha[zones],
        }
        return Table("areas", columns)


def class_areas(
    class_map: RasterLike,
    zones: TableLike | None = None,
    zone_field: str | None = None,
    *,
    job: Job | None = None,
) -> ClassAreas:
    """Measure each class on the ellipsoid, over the whole map or in each of the polygons `zones`.

    A zone has the pixels whose centres it covers, and zones may overlap. Polygons with one value of
    `zone_field` are one zone; without that field, each is a zone named by its feature id.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> _ = core.predict(core.train(table, "naive_bayes").model, "sentinel2.tif", "map.tif")
    >>> round(float(core.class_areas("map.tif").table().columns["share"].sum()), 6)
    1.0
    >>> "marsh" in core.class_areas("map.tif", "training.geojson", "class").zones
    True
    """
    job = job or Job()
    if zone_field and zones is None:
        raise LandlearnError("`zone_field` is set, but there are no `zones`. Give both or neither.")
    classes = ClassMap(class_map)
    if not classes.grid.crs:
        job.warn(f"'{classes.name}' has no CRS, so its map units are taken as metres.")
    with outputs(classes.source.files):
        if zones is None:
            result = _whole_map(classes, job)
        else:
            table = placed(read_table(zones, job=job), classes.grid, job)
            result = _by_zone(classes, table, zone_field, job)
    classes.warn_if_continuous(len(result.legend), job)
    return result


def _whole_map(classes: ClassMap, job: Job) -> ClassAreas:
    counts = RasterCounts(classes, job)
    size = len(counts.codes)
    return ClassAreas(
        classes.name,
        counts.legend(),
        column_of([_WHOLE_MAP]),
        np.zeros(size, np.int64),
        np.arange(size),
        counts.counts,
        counts.hectares,
        np.array([counts.nodata_hectares]),
        np.zeros(1),
    )


def _by_zone(classes: ClassMap, table: Table, zone_field: str | None, job: Job) -> ClassAreas:
    grid, silent = classes.grid, job.without_progress()
    labels, geometries = _zones(table, zone_field, job)
    shapes = Shapes(table.name, geometries, table.crs, grid, job.part(0, 0.15), lines=False)
    if not (is_polygon := shapes.dimensions == 2).any():
        raise LandlearnError(
            f"'{table.name}' has no polygons. Set `zones` to a layer of polygons, and check its "
            "filter and selection."
        )
    has_pixels = np.isin(np.arange(len(labels)), shapes.runs.present)
    inside = np.flatnonzero(shapes.is_near & ~shapes.is_cut & ~has_pixels)
    tiny, spots = silent.call(lambda: shapes.interior_pixels(inside, most=1))
    runs = silent.call(shapes.runs.by_start)
    overlap = _overlap(runs)
    if len(tiny):
        runs = Runs.joined(grid, [runs.columns, Runs.of_pixels(grid, tiny, spots).columns])
        runs = silent.call(runs.by_start)
    zones, codes, pixels, areas = zonal_histogram(classes, runs, job.part(0.15, 1))
    if not (is_class := codes != UNMAPPED).any():
        raise LandlearnError(
            f"No zone of '{table.name}' lies on a mapped pixel of '{classes.name}'. Check the CRS "
            "of each, and the map's nodata."
        )
    # Pixels tell the area of the other zones, and do so without a remainder along their edges.
    measured = np.flatnonzero(is_polygon & (shapes.is_cut | ~has_pixels))
    whole, crs = np.zeros(len(labels)), grid.crs and (table.crs or grid.crs)
    whole[measured] = silent.call(lambda: polygon_areas(shapes, measured, crs))
    is_tiny = np.isin(zones, tiny)
    areas[is_tiny], pixels[is_tiny] = whole[zones[is_tiny]], 0
    outside = (whole - np.bincount(zones, areas, len(labels))).clip(0)
    unmapped = np.bincount(zones, areas * ~is_class, len(labels))
    legend = Legend.from_codes(np.unique(codes[is_class]).tolist(), classes.class_styles())
    result = ClassAreas(
        classes.name,
        legend,
        labels,
        zones[is_class],
        np.searchsorted(legend.codes, codes[is_class]),
        pixels[is_class],
        areas[is_class] / HECTARE,
        unmapped / HECTARE,
        outside / HECTARE,
        table.name,
        overlap,
    )
    _warn(result, is_polygon, has_pixels, tiny, job)
    return result


def _zones(table: Table, zone_field: str | None, job: Job) -> tuple[Array, list[bytes | None]]:
    """The label and the geometry of each zone, in the order of the layer."""
    geometries = list(table.geometries or [None] * len(table))
    if not zone_field:
        return np.arange(1, len(table) + 1) if table.ids is None else table.ids, geometries
    zone_field = table.require(zone_field, "zone_field")
    members: dict[object, list[bytes | None]] = {}
    for label, wkb in zip(table.columns[zone_field].tolist(), geometries, strict=True):
        is_blank = label != label or not str(label).strip()
        members.setdefault(None if is_blank else label, []).append(wkb)
    where = f"the field '{zone_field}' of '{table.name}'"
    if None in members:
        count = counted(len(members[None]), "feature")
        job.warn(f"No value in {where} for {count}: counted as one zone without a name.")
    if len(members) < len(table):
        job.info(f"By {where}, {len(table):,} features make {counted(len(members), 'zone')}.")
    return column_of(members), [_collected([*filter(None, own)]) for own in members.values()]


def _collected(parts: list[bytes]) -> bytes | None:
    """One geometry, in which a pixel counts once however many of the parts cover it."""
    if len(parts) < 2:
        return next(iter(parts), None)
    return b"".join([_COLLECTION, struct.pack("<I", len(parts)), *parts])


def _overlap(runs: Runs) -> int:
    """How many pixels of runs, sorted by start, an earlier run has too."""
    ends = runs.starts + runs.lengths
    reached = np.maximum.accumulate(ends)[:-1]
    return int((np.minimum(reached, ends[1:]) - runs.starts[1:]).clip(0).sum())


def _warn(result: ClassAreas, is_polygon: Array, has_pixels: Array, tiny: Array, job: Job) -> None:
    is_tiny = np.isin(np.arange(len(result.zones)), tiny)
    findings = (
        (~is_polygon, "without a polygon", "Each has a row without a class."),
        (is_polygon & ~has_pixels & ~is_tiny, "off the map", "Each has a row without a class."),
        (
            has_pixels & (result.outside_ha > 0),
            "partly off the map",
            "The field share is of the mapped part, and outside_ha gives what is beyond the map.",
        ),
        (
            result.unmapped_ha > 0,
            "with unmapped pixels",
            "The field share is of the mapped part, and nodata_ha gives what is unmapped.",
        ),
        (
            is_tiny,
            "too small or narrow to cover the centre of a pixel",
            "Each counts with its own area, as the class of the pixel that it lies in.",
        ),
    )
    for found, what, effect in findings:
        if found.any():
            names = listing((f"'{name}'" for name in result.zone_names[found]), 5)
            count = counted(int(found.sum()), "zone")
            job.warn(f"'{result.layer}' has {count} {what}: {names}. {effect}")
    if result.overlap:
        job.info(f"Zones of '{result.layer}' overlap, and each counts the pixels that they share.")
