"""Assessing a class map against reference data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..maps.change_classes import in_change_names
from ..metrics.scores import Confusion
from ..rasters.classmap import ClassMap
from ..rasters.counts import MapCounts
from ..rasters.legend import Legend
from ..rasters.source import RasterLike
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError, require_choice
from ..runtime.job import Job
from ..runtime.options import DESIGNS, DRAWS, REFERENCE_FIELD
from ..runtime.outputs import PathLike, outputs
from ..samples.placing import placed
from ..samples.reading import TableLike, read_table
from ..samples.table import Table
from .agreement import compare_maps
from .estimates import Strata, estimate, unweighted
from .record import DesignRecord, read_record
from .reference import (
    Points,
    count_pixels,
    in_domain_names,
    in_names_of,
    match_labels,
    read_labels,
    read_points,
    require_shared_class,
)
from .renumbering import require_same_codes
from .results import Assessment, Losses


def assess_accuracy(
    class_map: RasterLike,
    reference: TableLike | None = None,
    *,
    reference_raster: RasterLike | None = None,
    disagreement: PathLike | None = None,
    class_field: str = REFERENCE_FIELD,
    design: str | None = None,
    strata: RasterLike | None = None,
    drawn_by: str = "auto",
    check_codes: bool = True,
    job: Job | None = None,
) -> Assessment:
    """Estimate a map's accuracy and its classes' areas from a labelled probability sample.

    `design` may be left out for the points of `design_sample`. `strata` is the raster that the
    sample was stratified by, if that is not the map. `drawn_by` says whether other points gave
    every `pixel` or every unit of `area` the same chance. Labels that seem to be numbered otherwise
    than the map are refused, unless `check_codes` is off.

    A `reference_raster` in place of `reference` is compared at every pixel, which gives an
    `Agreement`. `disagreement` then takes a raster that is 1 where the maps differ, and else 0.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> _ = core.predict(core.train(table, "naive_bayes").model, "sentinel2.tif", "map.tif")
    >>> points = core.design_sample("map.tif").points
    >>> points.columns["reference"][:] = points.columns["stratum"]  # in place of labelling them
    >>> round(core.assess_accuracy("map.tif", points).overall_accuracy, 6)
    1.0
    """
    job = job or Job()
    require_choice("drawn_by", drawn_by, DRAWS)
    result: Assessment
    if reference is None and reference_raster is not None:
        if strata is not None or design not in (None, "none"):
            raise LandlearnError(
                "`reference_raster` is compared at every pixel, so there is no sample. Unset "
                "`design` and `strata`, or give labelled points as `reference`."
            )
        result = compare_maps(class_map, reference_raster, disagreement, check_codes, job)
    elif reference is None or reference_raster is not None:
        raise LandlearnError(
            "Give either labelled points or polygons as `reference`, or another map as "
            "`reference_raster`, but not both."
        )
    elif disagreement:
        raise LandlearnError(
            "`disagreement` is a raster of where two maps differ, so it needs `reference_raster`. "
            "Give that in place of `reference`, or unset `disagreement`."
        )
    else:
        options = class_field, design, strata, drawn_by, check_codes
        result = _assess_features(class_map, read_table(reference, job=job), *options, job)
    for caution in result.cautions():
        job.warn(caution)
    return result


def _assess_features(
    class_map: RasterLike,
    table: Table,
    class_field: str,
    design: str | None,
    strata: RasterLike | None,
    drawn_by: str,
    check_codes: bool,
    job: Job,
) -> Assessment:
    index, labels = read_labels(table, class_field, job)
    record = None if design == "none" else read_record(table)
    design = _design_in_force(design, table, record is not None, strata is not None)
    classes, layer = ClassMap(class_map), None if strata is None else ClassMap(strata)
    table = placed(table, (layer or classes).grid, job)
    labels = in_domain_names(labels, table.domains.get(table.find(class_field) or "", {}), classes)
    labels = in_change_names(labels, classes.class_styles())
    points = read_points(table, (layer or classes).grid.crs, job)
    if design == "none" and layer:
        job.warn("`strata` is not used with `design='none'`.")
    with outputs(file for each in (classes, layer) if each for file in each.source.files):
        if design == "none":
            return _count(classes, table, points, index, labels, check_codes, job)
        if points is None:
            raise LandlearnError(
                f"'{table.name}' holds polygons or lines, whose pixels are not a random sample, so "
                "intervals from them would be false. Set `design='none'` for counts only. If each "
                "is a plot around a random point, give their centroids."
            )
        sample = _Sample(classes, layer, points, job)
        return sample.assess(table.name, index, labels, design, record, drawn_by, check_codes)


def _design_in_force(design: str | None, table: Table, is_ours: bool, has_strata: bool) -> str:
    if design is None and not is_ours:
        raise LandlearnError(
            f"'{table.name}' does not come from `design_sample()`, so set `design` to how it was "
            "drawn: 'stratified' or 'simple_random' for random points, or 'none' for polygons and "
            "chosen points, which give counts but no areas or intervals."
        )
    design = "stratified" if design is None else design
    require_choice("design", design, DESIGNS)
    if design == "simple_random" and (is_ours or has_strata):
        reason = f"'{table.name}' comes from `design_sample()`" if is_ours else "`strata` is given"
        raise LandlearnError(
            f"`design` is 'simple_random', but {reason}, so the sample is stratified. Set "
            "`design='stratified'`."
        )
    return design


def _count(
    classes: ClassMap,
    table: Table,
    points: Points | None,
    index: Array,
    labels: Legend,
    check_codes: bool,
    job: Job,
) -> Assessment:
    pixels = points and classes.grid.locate(points.xy, points.crs)
    counts = MapCounts(classes, job.part(0, 1 if points else 0.6), pixels)
    legend, true = _classes(labels, index, counts, job)
    if points is None:
        matrix = count_pixels(table, true, counts, legend, job.part(0.6, 1))
        confusion, losses = Confusion(legend.names, matrix), Losses(int((true < 0).sum()))
        # The pixels of a feature share its label, so they are no more evidence than one point.
        features = np.bincount(true[true >= 0], minlength=len(legend))
        evidence = matrix * np.fmin(ratio(features, matrix.sum(axis=0)), 1)
    else:
        true = true[points.rows]
        used = (true >= 0) & ~np.isnan(counts.found)
        mapped = np.searchsorted(legend.codes, counts.found[used])
        confusion, losses = Confusion.of(legend.names, mapped, true[used]), _losses(true, used)
        evidence = confusion.counts
    plain = _plain(counts, table.name, legend, confusion, losses)
    if check_codes:
        _check_codes(plain, evidence, labels, counts)
    return replace(plain, unit="point" if points else "pixel")


def _check_codes(plain: Assessment, evidence: Array, labels: Legend, counts: MapCounts) -> None:
    require_same_codes(evidence, plain.legend, plain.map_name, plain.reference_name)
    require_shared_class(labels, counts)


class _Sample:
    """Points on a map and on its `frame`, the raster of strata, over the area that both cover."""

    def __init__(self, classes: ClassMap, layer: ClassMap | None, points: Points, job: Job) -> None:
        self._points, self._job = points, job
        self._places = classes.grid.locate(points.xy, points.crs)
        part = job.part(0, 0.45 if layer else 0.9)
        self._census = self._frame = MapCounts(classes, part, self._places, layer)
        if layer:
            self._places = layer.grid.locate(points.xy, points.crs)
            self._frame = MapCounts(layer, job.part(0.45, 0.9), self._places, classes)

    def assess(
        self,
        name: str,
        index: Array,
        labels: Legend,
        design: str,
        record: DesignRecord | None,
        drawn_by: str,
        check_codes: bool,
    ) -> Assessment:
        counts, frame, rows = self._census, self._frame, self._points.rows
        if record and frame is not counts:
            labels = in_names_of(labels, frame, counts, self._job)
        legend, true = _classes(labels, index[rows], counts, self._job)
        used = (true >= 0) & np.isin(counts.found, counts.codes) & np.isin(frame.found, frame.codes)
        mapped = np.searchsorted(legend.codes, counts.found[used])
        losses = replace(
            _losses(true, used),
            removed=record.removed if record else 0,
            unstratified=counts.left_out / (counts.left_out + int(counts.counts.sum())),
        )
        plain = _plain(counts, name, legend, Confusion.of(legend.names, mapped, true[used]), losses)
        if record:
            record.require_as_drawn(frame, rows, self._places)
        if check_codes:
            _check_codes(plain, plain.confusion.counts, labels, counts)
        strata = Strata.of(frame, frame.codes.searchsorted(frame.found[used]), self._places[used])
        strata = strata.merged() if design == "simple_random" else strata
        drawn_by = self._draw(strata, "area" if record else drawn_by)
        is_own = frame is counts and design == "stratified"
        estimates = estimate(
            mapped,
            true[used],
            strata,
            strata.weights(drawn_by),
            self._job.part(0.9, 1),
            mapped_shares=plain.mapped_ha / plain.mapped_ha.sum(),
            class_of_stratum=np.searchsorted(legend.codes, counts.codes) if is_own else None,
            is_finite=frame is not counts,
        )
        return replace(
            plain,
            estimates=estimates,
            design=design,
            strata=strata,
            strata_name="" if frame is counts else frame.name,
            drawn_by=drawn_by,
        )

    def _draw(self, strata: Strata, drawn_by: str) -> str:
        if strata.areas is None:
            return ""
        if drawn_by == "auto":
            drawn_by = strata.likely_draw()
            self._job.warn(
                f"Pixels differ in ground area, and the points lie as if drawn by {drawn_by}, so "
                "they are weighted that way. Set `drawn_by` if you know how they were drawn."
            )
        return drawn_by


def _classes(labels: Legend, index: Array, counts: MapCounts, job: Job) -> tuple[Legend, Array]:
    legend, places = match_labels(labels, counts, job)
    return legend, np.append(places, -1)[index]


def _losses(true: Array, used: Array) -> Losses:
    return Losses(int((true < 0).sum()), int(((true >= 0) & ~used).sum()))


def _plain(
    counts: MapCounts, name: str, legend: Legend, confusion: Confusion, losses: Losses
) -> Assessment:
    if not confusion.counts.any():
        raise LandlearnError(
            f"No labelled feature of '{name}' lies on a mapped pixel of '{counts.name}'. Check "
            "the CRS of both."
        )
    hectares = np.zeros(len(legend))
    hectares[np.searchsorted(legend.codes, counts.codes)] = counts.hectares
    figures = hectares, confusion, unweighted(confusion), losses
    return Assessment(counts.name, name, legend, *figures, has_crs=bool(counts.grid.crs))
