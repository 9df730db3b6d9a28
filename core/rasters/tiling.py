"""Telling the tiles of one image from rasters that are to be stacked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import checkpoint
from ..runtime.text import folded
from .alignment import by_resolution, covered, covering_grid, reference_raster
from .filenames import DEFAULT_DESCRIPTION, Parts, band_numbers, parts_of
from .grid import UNPLACED, Grid, Window
from .mosaic import Image, Mosaic, in_order, tiles_of
from .resampling import Resampler
from .source import Source

# Shares of the smaller of two rasters that the other one covers.
_SAME_PLACE = 0.75
_NEIGHBOURS = 0.6
_MARGIN = 0.15
_PROBE_SIDE = 64
_MOST_PAIRS = 32
_ENOUGH_VALUES = 100
_OTHER_MAGNITUDE = 100
_REMEDY = (
    "To merge them, give one virtual raster of them (Build virtual raster). To stack them, clip "
    "them to the same extent."
)


class _Overlap(NamedTuple):
    """How the values of two rasters compare where both have some.

    They `agree` if they were cut from one image. Constant values neither agree nor `differ`.
    """

    agree: bool = False
    differ: bool = False
    have_disjoint_ranges: bool = False
    have_other_magnitudes: bool = False


def join_tiles(sources: Sequence[Source]) -> list[Image]:
    """The rasters in the order given, with a mosaic in the place of each set of tiles."""
    mosaics = [mosaic for alike in _alike(sources) for mosaic in _mosaics(alike)]
    owners: dict[Source, Image] = {tile: mosaic for mosaic in mosaics for tile in tiles_of(mosaic)}
    return list(dict.fromkeys(owners.get(source, source) for source in sources))


def _alike(sources: Sequence[Source]) -> list[list[Source]]:
    """Sets of rasters with the same bands: by description or else by type and pixel size."""
    sets: dict[Hashable, list[Source]] = {}
    for source in sorted(sources, key=lambda source: source.location):
        if source.grid.transform != UNPLACED:
            names = sorted(folded(band.description) for band in source.bands.values())
            key = tuple(names), _is_described(source) or _types(source)
            sets.setdefault(key, []).append(source)
    return [
        alike
        for own in sets.values()
        if len(own) > 1
        for alike in ([own] if _is_described(own[0]) else by_resolution(own))
        if len(alike) > 1
    ]


def _mosaics(alike: list[Source]) -> list[Mosaic]:
    """One mosaic for each date or band file among these rasters; none if they show one place."""
    grid = _reference_grid(alike)
    boxes = np.array([grid.box_of(s.grid.window.box, s.grid) or [np.nan] * 4 for s in alike])
    if not np.isfinite(boxes).all():
        return []
    inside = _inside(boxes)
    # A raster that covers the others, such as heights under the tiles of an image, is no tile.
    is_tile = ~(inside > 0.95).all(axis=0)
    kept = [source for source, keep in zip(alike, is_tile, strict=True) if keep]
    boxes, shares = boxes[is_tile], np.maximum(inside, inside.T)[np.ix_(is_tile, is_tile)]
    if len(kept) < 2 or _are_far_apart(boxes):
        return []
    # Nothing says that single bands with no description hold the same quantity.
    are_anonymous = len(kept[0].bands) == 1 and not _is_described(kept[0])
    together = shares > _NEIGHBOURS if are_anonymous else shares >= _SAME_PLACE
    overlap = cache(lambda one, other: _compare(kept[one], kept[other]))
    # Pieces of one image are tiles however far they overlap.
    pairs = np.argwhere(np.triu(shares > _NEIGHBOURS, 1))
    if all(shares[i, j] < 0.99 and overlap(i, j).agree for i, j in pairs):
        together, shares = np.eye(len(kept), dtype=bool), np.minimum(shares, _NEIGHBOURS)
    else:
        for i, j in pairs:
            together[i, j] = together[j, i] = together[i, j] or not overlap(i, j).agree
    neighbours = sorted(np.argwhere(np.triu(~together & (shares > 0))), key=lambda p: -shares[*p])
    neighbours = neighbours[:_MOST_PAIRS]
    for i, j in () if _is_described(kept[0]) else neighbours:
        # In a narrow overlap, haze over water is enough to part the ranges of two scenes.
        is_wide, found = shares[i, j] > _MARGIN, overlap(i, j)
        if found.have_disjoint_ranges and (is_wide or found.have_other_magnitudes):
            together[i, j] = together[j, i] = True
    if together.all():
        return []
    place = together.argmax(axis=1)
    is_unclear = (together != (place[:, None] == place)) | (~together & (shares > _NEIGHBOURS))
    if is_unclear.any():
        one, other = np.argwhere(is_unclear)[0]
        raise _unclear(kept[one], kept[other], shares[one, other])
    # From the top left, so that where tiles overlap neither names nor order decide.
    firsts = sorted(set(place.tolist()), key=lambda first: boxes[first, [1, 0, 3, 2]].tolist())
    places = [[kept[index] for index in np.flatnonzero(place == first)] for first in firsts]
    if are_anonymous and len(places) == len(kept):
        numbers = {band_numbers(source.location[-1]) for source in kept}
        if len(numbers) > 1 and all(numbers):
            return []
        for one, other in np.argwhere(np.triu(shares > _MARGIN, 1)):
            if not overlap(one, other).agree:
                raise _unclear(kept[one], kept[other], shares[one, other])
    mosaics = [_mosaic(tiles, key) for key, tiles in _paired(places).items()]
    for mosaic in mosaics:
        if differing := [
            f"'{kept[i].name}' and '{kept[j].name}' ({shares[i, j]:.0%})"
            for i, j in neighbours
            if shares[i, j] > _MARGIN
            and {kept[i], kept[j]} <= {*mosaic.tiles}
            and overlap(i, j).differ
        ]:
            mosaic.warnings.append(
                "Merged as tiles of one image, though their values differ where they overlap: "
                f"{listing(differing, 3)}. If they are different dates or variables, clip them to "
                "the same extent to stack them."
            )
    return mosaics


def _paired(places: list[list[Source]]) -> dict[Parts, list[Source]]:
    """A raster from each place for each date or band, by what tells their names apart."""
    keyed = [_by_differing_parts(place) for place in places]
    for own, place in zip(keyed, places, strict=True):
        if len(own) < len(place) or own.keys() != keyed[0].keys():
            most = max(places, key=len)
            raise LandlearnError(
                f"{_names([source for each in places for source in each])} have the same bands. "
                f"Some lie side by side, but {_names(most)} show one place, and their names do "
                "not tell which tiles belong together. Give one virtual raster (Build virtual "
                "raster) for each date or band."
            )
    return {key: [own[key] for own in keyed] for key in keyed[0]}


def _by_differing_parts(place: list[Source]) -> dict[Parts, Source]:
    """The rasters of one place, by the parts of their paths that they do not all have."""
    names = [parts_of(folded("/".join(source.location))) for source in place]
    shared = reduce(and_, map(Counter, names))
    keys = (tuple(sorted((Counter(name) - shared).elements())) for name in names)
    return dict(zip(keys, place, strict=True))


def _mosaic(tiles: list[Source], key: Parts) -> Mosaic:
    if odd := [tile for tile in tiles if _types(tile) != _types(tiles[0])]:
        raise LandlearnError(
            f"'{tiles[0].name}' and '{odd[0].name}' look like tiles of one image, but store their "
            "bands in different data types or scales. Convert them to the same type and units."
        )
    grid = _reference_grid(tiles)
    grid = covering_grid(grid, [tile.grid for tile in tiles]) or grid
    return Mosaic(tiles, grid, _location(tiles, key))


def _location(tiles: list[Source], key: Parts) -> tuple[str, ...]:
    """What the names of the tiles share, and those of their folders, counted from the end."""
    levels = zip(*(reversed(tile.location) for tile in tiles), strict=False)
    stem, *folders = (_shared(names, key) for names in levels)
    return *filter(None, reversed(folders)), stem or "mosaic"


def _shared(names: Sequence[str], key: Parts) -> str:
    if len(set(names)) == 1:
        return names[0]
    split = [parts_of(name) for name in names]
    shared = [part for part in split[0] if all(part in parts for parts in split)]
    # Numbers such as a row's would change the name with the choice of tiles.
    return "_".join([part for part in shared if not part.isdecimal() or part in key] or shared)


def _reference_grid(sources: Sequence[Source]) -> Grid:
    grid = reference_raster(dict.fromkeys(sources, 1)).grid
    return replace(grid, crs=grid.crs or max(source.grid.crs for source in sources))


def _inside(boxes: Array) -> Array:
    """The share of each box (rows) that lies in each other one (columns)."""
    low, high = boxes[:, :2], boxes[:, 2:]
    sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    return sides.clip(0).prod(axis=2) / (high - low).prod(axis=1)[:, None]


def _are_far_apart(boxes: Array) -> bool:
    """Whether they fill less of their bounds than a diagonal of tiles, as with a wrong CRS."""
    bounds = (boxes[:, 2:].max(axis=0) - boxes[:, :2].min(axis=0)).prod()
    return bool(bounds > (len(boxes) + 2) * (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum())


def _compare(one: Source, other: Source) -> _Overlap:
    """Values are compared in the middle of the overlap, and ranges also towards two corners."""
    checkpoint()
    if not (area := covered(one.grid, other.grid)).size:
        return _Overlap()
    readers, probes = (one.read, Resampler(other, one.grid).read), []
    numbers = in_order(one), in_order(other)
    for quarters in (2,) if _is_described(one) else (2, 1, 3):
        column, row = area.width * quarters // 4, area.height * quarters // 4
        window = Window(area.column + column, area.row + row, 0, 0).grown(_PROBE_SIDE // 2)
        planes = [read(window.overlap(area), n) for read, n in zip(readers, numbers, strict=True)]
        probes.append(np.array([[plane.floats().ravel() for plane in own] for own in planes]))
    for source in one, other:
        source.close()
    middle = _in_both(probes[0])
    differ = any((first != second).any() for first, second in middle)
    agree = not differ and any(len(np.unique(first)) > 1 for first, _ in middle)
    are_disjoint = are_far = False
    for pair in _in_both(np.concatenate(probes, axis=2)):
        if pair.shape[1] >= _ENOUGH_VALUES and np.ptp(pair, axis=1).all():
            sizes = np.abs(pair).max(axis=1)
            are_disjoint |= bool(pair.min(axis=1).max() > pair.max(axis=1).min())
            are_far |= bool(sizes.max() > _OTHER_MAGNITUDE * sizes.min())
    return _Overlap(agree, differ, are_disjoint, are_far)


def _in_both(values: Array) -> list[Array]:
    """For each band of (2, bands, pixels), the pixels that neither raster lacks."""
    return [pair[:, ~np.isnan(pair).any(axis=0)] for pair in values.swapaxes(0, 1)]


def _unclear(one: Source, other: Source, share: float) -> LandlearnError:
    return LandlearnError(
        f"'{one.name}' and '{other.name}' have bands of the same kind and overlap by {share:.0%}, "
        f"so they could be neighbouring scenes or two layers of one place. {_REMEDY}"
    )


def _is_described(source: Source) -> bool:
    names = (folded(band.description) for band in source.bands.values())
    return not any(map(DEFAULT_DESCRIPTION.fullmatch, names))


def _types(source: Source) -> Hashable:
    bands = sorted(source.bands.values(), key=lambda band: folded(band.description))
    return tuple((band.stored, band.is_scaled) for band in bands)


def _names(sources: Sequence[Source]) -> str:
    return listing((repr(source.name) for source in sources), 5)
