"""Merging, renaming and dropping the classes of a map, and correcting it by hand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..mapping.predict import probability_layers
from ..rasters.blocks import Block, Blocks
from ..rasters.classmap import ClassMap, Probabilities, class_profile
from ..rasters.counts import map_legend
from ..rasters.features import Feature
from ..rasters.legend import Legend
from ..rasters.source import Plane, RasterLike
from ..rasters.writer import Profile, require_geotiff
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import PathLike, outputs
from ..runtime.text import counted
from ..samples.reading import TableLike
from .corrections import Corrections, read_corrections
from .rules import Merge, Rules, merged_legend

_TIE = np.float32(1e-6)  # sums that are equal in percent differ by less as fractions


def merge_classes(
    output: PathLike,
    *,
    class_map: RasterLike | None = None,
    probability: RasterLike | None = None,
    rules: Rules | None = None,
    corrections: TableLike | None = None,
    class_field: str | None = None,
    output_probability: PathLike | None = None,
    job: Job | None = None,
) -> Legend:
    """Write a map with its classes merged, renamed or dropped, and return its legend.

    `rules` is text such as 'forest = oak, pine; open = 3, 4; nodata = cloud', or a dictionary of
    lists. Probabilities are summed before a class is chosen, and `output_probability` takes the
    sums. Then the pixels under the polygons `corrections` take the class in `class_field`.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=50)
    >>> _ = core.predict(core.train(table, "naive_bayes").model, "sentinel2.tif", "map.tif")
    >>> legend = core.merge_classes("merged.tif", class_map="map.tif", rules="wet = marsh, water")
    >>> "wet" in legend.names, "marsh" in legend.names
    (True, False)
    """
    job = job or Job()
    if (corrections is None) != (not class_field):
        raise LandlearnError("Give `corrections` and `class_field` together, or neither.")
    if output_probability and probability is None:
        raise LandlearnError("`output_probability` needs `probability` as the input. Unset it.")
    raster: ClassMap | Probabilities
    if class_map is not None and probability is None:
        raster = ClassMap(class_map)
    elif probability is not None and class_map is None:
        raster = Probabilities(probability)
    else:
        raise LandlearnError("Give exactly one of `probability` and `class_map`.")
    source, paths = raster.source, [path for path in (output, output_probability) if path]
    for path in paths:
        require_geotiff(path)
    with outputs(source.files) as files:
        files.reserve(paths)
        if isinstance(raster, ClassMap):
            features: list[Feature] = [raster]
            old = map_legend(raster, job.part(0, 0.2))
            raster.warn_if_continuous(len(old), job)
        else:
            features, old = [*raster.features], raster.legend
        merge, by_hand = merged_legend(old, rules, source.name), None
        _log(old, merge, job)
        job.progress(0.2)
        if corrections is not None and class_field:
            by_hand = read_corrections(corrections, class_field, old, merge, source.grid, job)
            features.append(by_hand.footprints)
        elif not str(rules or "").strip("; \n"):
            raise LandlearnError(
                "There is nothing to do. Give `rules`, such as forest = oak, pine, or "
                "`corrections`."
            )
        legend = by_hand.legend if by_hand else merge.legend
        profiles = [class_profile(legend), probability_layers(legend, "float32").profile]
        numbers = [
            0 if c is None else legend.codes.index(c) + 1 for c in map(merge.codes.get, old.codes)
        ]
        work = _Merger(
            raster, old, np.array(numbers, np.uint8), by_hand, legend, profiles[: len(paths)]
        )
        work_bytes = 24 + 8 * (len(old) + len(legend)) * isinstance(raster, Probabilities)
        blocks = Blocks.of(features, job, work_bytes=work_bytes)
        mapped = blocks.write(work, dict(zip(paths, profiles, strict=False)), job.part(0.2, 1))
        if not sum(mapped):
            raise LandlearnError(
                f"No pixel of '{source.name}' would be left with a class. Drop fewer in `rules`."
            )
    job.info(f"The map has {counted(len(legend), 'class')} on {counted(sum(mapped), 'pixel')}.")
    return legend


@dataclass(frozen=True, eq=False)
class _Merger:
    """The work on a block. `numbers` gives each `old` class its new one, from 1; 0 drops it."""

    raster: ClassMap | Probabilities
    old: Legend
    numbers: Array
    corrections: Corrections | None
    legend: Legend
    profiles: Sequence[Profile]

    def __call__(self, block: Block) -> tuple[list[Array], int]:
        planes, sums = block.read(), None
        owners = planes.pop().values if self.corrections else None
        if isinstance(self.raster, ClassMap):
            numbers = self._recoded(planes[0])
        else:
            numbers, sums = self._most_probable(*self.raster.shares(planes))
        if self.corrections and owners is not None and (is_set := owners >= 0).any():
            numbers[is_set] = self.corrections.numbers[owners[is_set]]
            if sums is not None:
                sums[:, is_set] = np.arange(len(sums))[:, None] == numbers[is_set]
        palette = np.array([self.profiles[0].nodata, *self.legend.codes], self.profiles[0].dtype)
        arrays = [palette.take(numbers)[None]]
        if sums is not None and len(self.profiles) > 1:
            # What dropped classes had is shared among the others.
            shares = np.full(sums[1:].shape, self.profiles[1].nodata, np.float32)
            arrays.append(np.divide(sums[1:], sums[1:].sum(axis=0), out=shares, where=numbers > 0))
        return arrays, int(np.count_nonzero(numbers))

    def _recoded(self, plane: Plane) -> Array:
        values, codes = plane.values, np.array(self.old.codes)
        if values.dtype.kind == "u" and values.itemsize <= 2:
            every = np.arange(np.iinfo(values.dtype).max + 1)
            numbers = self.numbers.take(codes.searchsorted(every), mode="clip").take(values)
        else:
            numbers = self.numbers.take(codes.searchsorted(values), mode="clip")
        if plane.missing is not None:
            numbers *= ~plane.missing
        return numbers

    def _most_probable(self, shares: Array, valid: Array) -> tuple[Array, Array]:
        """The numbers, and the sums by number. A tie goes to the lowest code, and not to nodata."""
        sums = np.zeros((len(self.legend) + 1, *valid.shape), np.float32)
        for number, share in zip(self.numbers, shares, strict=True):
            sums[number] += share
        enough, numbers = sums.max(axis=0) - _TIE, np.zeros(valid.shape, np.uint8)
        for number in range(len(self.legend), 0, -1):
            np.putmask(numbers, sums[number] >= enough, number)
        return numbers * valid, sums


def _log(old: Legend, merge: Merge, job: Job) -> None:
    def members(code: int | None) -> list[str]:
        return [f"'{entry.name}'" for entry in old.classes if merge.codes[entry.code] == code]

    for entry in merge.legend.classes:
        if entry not in old.classes or len(members(entry.code)) > 1:
            job.info(
                f"'{entry.name}' (code {entry.code}) is made of {listing(members(entry.code))}."
            )
    if dropped := members(None):
        job.info(f"Dropped, and now nodata: {listing(dropped)}.")
