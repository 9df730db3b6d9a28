"""Reference data: where they lie, and which class of the map each label means."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
from osgeo import ogr

from ..rasters.blocks import Block
from ..rasters.classmap import ClassMap, stored_legend
from ..rasters.counts import MapCounts
from ..rasters.legend import ClassStyle, Key, Legend, encode_labels, label_key, require_few_classes
from ..rasters.rasterize import single_parts
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.spatial import gdal_errors
from ..runtime.text import counted
from ..samples.footprints import CONTESTED, Footprints
from ..samples.labels import named_by_domain
from ..samples.misspellings import report_misspellings
from ..samples.table import Table


class Points(NamedTuple):
    """Each point's row in its table and its coordinates, which are NaN if it has none."""

    rows: Array
    xy: Array
    crs: str


def read_points(table: Table, assumed_crs: str, job: Job) -> Points | None:
    """The points of a layer; None for lines or polygons."""
    if not any(table.geometries or ()):
        raise LandlearnError(
            f"'{table.name}' has no geometries, and no fields x and y or lon and lat. Give a layer "
            "of points as `reference`."
        )
    rows, xy = table.plain_points()
    others = []
    with gdal_errors(f"A geometry of '{table.name}' cannot be read"):
        for row in np.setdiff1d(np.arange(len(table)), rows):
            job.check()
            wkb = table.geometries[row] if table.geometries else None
            singles = list(single_parts(ogr.CreateGeometryFromWkb(wkb))) if wkb else []
            if any(part.GetDimension() for part in singles):
                return None
            others += [(row, p.GetX(), p.GetY()) for p in singles] or [(row, np.nan, np.nan)]
    extra = np.reshape(others, (-1, 3))
    rows = np.append(rows, extra[:, 0].astype(np.int64))
    return Points(rows, np.vstack([xy, extra[:, 1:]]), table.crs or assumed_crs)


def read_labels(table: Table, field: str, job: Job) -> tuple[Array, Legend]:
    """Each row's index into the labels that occur, or -1 without one, and those labels."""
    field = table.require(field, "class_field")
    where = f"the field '{field}' of '{table.name}'"
    index, labels = encode_labels(table.columns[field], where, job.quiet())
    if not labels:
        raise LandlearnError(
            f"There is no label in {where}. Label the points and save the edits, or choose "
            "another `class_field`."
        )
    report_misspellings(table, field, index, labels, job)
    return index, labels


def in_domain_names(labels: Legend, domain: Mapping[Key, str], classes: ClassMap) -> Legend:
    """The labels by the names of their coded domain, if the map has classes of those names.

    The map may number them otherwise. Where both agree on the codes, those are kept.
    """
    if not domain:
        return labels
    styles = classes.class_styles()
    codes = {label_key(style.name): code for code, style in styles.items()}
    shared = {code: name for code, name in domain.items() if label_key(name) in codes}
    if all(codes[label_key(name)] == code for code, name in shared.items()):
        return labels
    return named_by_domain(labels, domain)


def in_names_of(labels: Legend, drawn: MapCounts, assessed: MapCounts, job: Job) -> Legend:
    """The labels, with the codes of the map that they were drawn from turned into its names.

    The drop-down stores those codes, and another map may number the same names otherwise: text
    classes are numbered in sorted order, so adding one shifts the rest.
    """
    own, other = drawn.full_legend(), assessed.full_legend()
    codes = {label_key(name): code for code, name, _ in other.classes if name != str(code)}
    shared = [entry for entry in own.classes if label_key(entry.name) in codes]
    stored = stored_legend(drawn.map.source)
    is_shifted = any(codes[label_key(name)] != code for code, name, _ in shared)
    if not (is_shifted or (shared and stored and stored.is_text)):
        return labels
    job.info(f"Labels are read as classes of '{drawn.name}', and matched to the map by name.")
    names = {str(code): name for code, name, _ in own.classes}
    renamed = (entry._replace(name=names.get(entry.name, entry.name)) for entry in labels.classes)
    return replace(labels, classes=tuple(renamed))


def match_labels(labels: Legend, mapped: MapCounts, job: Job) -> tuple[Legend, Array]:
    """The classes of the map and the reference together, and each label's index among them."""
    known = mapped.full_legend()
    class_styles, uses = dict(known.class_styles), Counter(map(label_key, known.names))
    keys = [label_key(name) for name in labels.names]
    free = (code for code in count(max(known.codes[-1], 0) % 2**30 + 1) if code not in class_styles)
    codes: list[int] = []
    unknown = []
    for name, key in zip(labels.names, keys, strict=True):
        if uses[key] > 1 and key not in known.codes:
            raise LandlearnError(
                f"Several classes of '{mapped.name}' are named '{name}'. Label the reference with "
                "codes, or give each class its own name."
            )
        if (found := known.find(name)) >= 0 or key in keys[: len(codes)]:
            codes.append(known.codes[found] if found >= 0 else codes[keys.index(key)])
            continue
        codes.append(key if isinstance(key, int) else next(c for c in free if c not in keys))
        class_styles[codes[-1]] = ClassStyle(name, "")
        unknown.append(repr(name))
    if unknown:
        job.warn(
            f"Taken as classes that the map lacks: {listing(unknown)}. If one is a misspelling, "
            f"correct it. The map has: {_offered(known)}."
        )
    every = {*codes, *mapped.codes.tolist()}
    require_few_classes(len(every), "the map and the reference together")
    legend = Legend.from_codes(every, class_styles)
    return legend, np.searchsorted(legend.codes, codes)


def require_shared_class(labels: Legend, mapped: MapCounts) -> None:
    """Refuse labels of which none is a class of the map."""
    known = mapped.full_legend()
    if all(known.find(name) < 0 for name in labels.names):
        raise LandlearnError(
            f"No reference label ({listing(map(repr, labels.names), 8)}) is a class of "
            f"'{mapped.name}', which has: {_offered(known)}. Check `class_field`. To label by "
            "name, give the map a paletted style with those names. If the labels are right, set "
            "`check_codes=False`."
        )


def _offered(legend: Legend) -> str:
    return listing(c if n == str(c) else f"{c} ({n})" for c, n, _ in legend.classes)


def count_pixels(table: Table, true: Array, mapped: MapCounts, legend: Legend, job: Job) -> Array:
    """The error matrix of the pixels under features whose classes are `true`, or -1."""
    footprints, size = Footprints(table, true, mapped.grid, job, rescue=True), len(legend)

    def count(block: Block) -> Array:
        (owners, _), classes = block.read()
        used = (owners >= 0) & classes.valid
        cells = np.searchsorted(legend.codes, classes.values[used]) * size + true[owners[used]]
        return np.bincount(cells, minlength=size * size)

    nothing = np.zeros(size * size, np.int64)
    counts = footprints.blocks(job, mapped.map).reduce(count, operator.add, nothing, job)
    contested = int(footprints.runs.lengths[footprints.runs.owners == CONTESTED].sum())
    if contested:
        job.warn(f"Left out {counted(contested, 'pixel')} claimed by two reference classes.")
    return counts.reshape(size, size)
