"""Polygons from a raster of ids.

Blocks only list the corners of the outlines, which the four pixels around each decide, so they
leave no seam. Outlines run with their object on the right. Along one grid line the edges of one
heading never overlap, so sorting pairs the corner that starts an edge with the one that ends it.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..rasters.blocks import Block, Blocks
from ..rasters.features import Feature
from ..rasters.grid import Grid, Window
from ..runtime.arrays import Array
from ..runtime.job import Job

_POLYGON, _MULTIPOLYGON = 3, 6
# Headings count east, south, west, north. To leave with each, an outline goes round this pixel.
_QUADRANTS = (1, 1), (1, 0), (0, 0), (0, 1)


class _Corners(NamedTuple):
    """`pinched` marks where an object touches itself diagonally, which makes two corners."""

    ids: Array
    x: Array
    y: Array
    arrives: Array
    leaves: Array
    pinched: Array

    def take(self, index: Array | slice) -> _Corners:
        return _Corners(*(column[index] for column in self))


def trace(ids: Feature, job: Job) -> tuple[Array, list[bytes]]:
    """The sorted ids, and for each a valid MultiPolygon as WKB."""
    grid, found = ids.grid, Blocks.of([ids], job, work_bytes=16).map(_corners, job.part(0, 0.4))
    tiles = [tile for tile in found if len(tile.ids)]
    if not tiles:
        return np.zeros(0, np.int64), []
    sample = np.sort(np.concatenate([tile.ids[::64] for tile in tiles]).astype(np.int64))
    firsts, lasts = np.array([tile.ids[[0, -1]] for tile in tiles], np.int64).T
    cuts = np.unique(sample[:: max(job.tile_size**2 // 1024, 1)]).tolist()

    def outline(span: tuple[int, int]) -> tuple[Array, list[bytes]]:
        low, high = span[0], span[1] - 1
        pieces = []
        for at in np.flatnonzero((firsts <= high) & (lasts >= low)):
            own = tiles[at].ids
            start = own.searchsorted(own.dtype.type(max(low, firsts[at])))
            stop = own.searchsorted(own.dtype.type(min(high, lasts[at])), "right")
            pieces.append(tiles[at].take(slice(start, stop)))
        return _polygons(_Corners(*map(np.concatenate, zip(*pieces, strict=True))), grid)

    batches = list(job.part(0.4, 1).map(outline, list(pairwise([*cuts, int(lasts.max()) + 1]))))
    return np.concatenate([own for own, _ in batches]), [w for _, wkb in batches for w in wkb]


def _corners(block: Block) -> _Corners:
    """The corners at the top left of the block's pixels and on the grid's far sides, by id."""
    window, (feature,) = block.window, block.features
    width = window.width + 1 + (window.right == feature.grid.width)
    height = window.height + 1 + (window.bottom == feature.grid.height)
    plane = feature.read(Window(window.column - 1, window.row - 1, width, height))
    ids, valid = plane.values, plane.valid
    across = (ids[:, 1:] == ids[:, :-1]) & valid[:, 1:] & valid[:, :-1]
    down = (ids[1:] == ids[:-1]) & valid[1:] & valid[:-1]
    # Whether each quadrant is of one object with the next one clockwise.
    joined = [across[1:], down[:, :-1], across[:-1], down[:, 1:]]
    flat_ids, flat_valid = ids.ravel(), valid.ravel()
    steps = [row * width + column for row, column in _QUADRANTS]
    pieces = []
    for heading, (row, column) in enumerate(_QUADRANTS):
        own, opposite = steps[heading], steps[heading - 2]
        alone = ~(joined[heading] | joined[heading - 1])
        outer = alone & valid[row : row + height - 1, column : column + width - 1]
        inner = alone & joined[heading - 2] & joined[heading - 3]
        for is_outer, where in ((True, outer), (False, inner)):
            places = np.flatnonzero(where).astype(np.int32)
            y = places // np.int32(width - 1)
            places = (places + y).astype(np.intp)
            x = places.astype(np.int32) - y * np.int32(width)
            owners = flat_ids[places + opposite]
            if is_outer:
                facing, owners = owners, flat_ids[places + own]
                pinched = (facing == owners) & flat_valid[places + opposite]
            else:
                pinched = np.zeros(len(x), bool)
            turn = (heading - 1, heading) if is_outer else (heading + 2, heading + 1)
            headings = (np.full(len(x), way % 4, np.int8) for way in turn)
            pieces.append((owners, x + window.column, y + window.row, *headings, pinched))
    corners = _Corners(*map(np.concatenate, zip(*pieces, strict=True)))
    return corners.take(np.argsort(corners.ids))


def _polygons(corners: _Corners, grid: Grid) -> tuple[Array, list[bytes]]:
    corners = corners.take(np.argsort(_along(corners.leaves, corners, grid)))
    following = np.argsort(_along(corners.arrives, corners, grid)).astype(np.int32)
    turns = np.where((corners.leaves - corners.arrives) & 3 == 1, 1, -1)
    rings = _cycles(following)
    # A ring may not touch itself, but a shell and a hole may: cross over at such a pinch.
    pinches = np.flatnonzero(corners.pinched)
    order = np.lexsort([column[pinches] for column in corners[:3]])
    pairs = pinches[order].reshape(-1, 2)
    pairs = pairs[rings[pairs[:, 0]] == rings[pairs[:, 1]]]
    if len(pairs):
        following[pairs], turns[pairs] = following[pairs[:, ::-1]], -1
        rings = _cycles(following)
    lengths, is_shell = np.bincount(rings), np.bincount(rings, turns) > 0
    heads = np.full(len(lengths), len(rings))
    np.minimum.at(heads, rings, np.arange(len(rings)))
    ids, objects = np.unique(corners.ids[heads], return_inverse=True)
    shells = _shells(corners, following, rings, objects, is_shell)
    order = np.lexsort([heads, ~is_shell, heads[shells], objects])
    _, a, b, _, c, d = grid.transform
    path = _walk(following, heads[order], backwards=a * d < b * c)
    lengths = lengths[order]
    path = np.insert(path, np.cumsum(lengths), heads[order])
    x, y, points = corners.x[path], corners.y[path], np.empty((len(path), 2), "<f8")
    points[:, 0] = x * float(a) + y * float(b) + grid.transform[0]
    points[:, 1] = x * float(c) + y * float(d) + grid.transform[3]
    return ids.astype(np.int64), _encode(points, lengths + 1, is_shell[order], objects[order])


def _along(headings: Array, corners: _Corners, grid: Grid) -> Array:
    """A key that sorts by heading, then by grid line, then along it."""
    side, is_upright = max(grid.width, grid.height) + 1, (headings & 1).view(bool)
    line = np.where(is_upright, corners.x, corners.y)
    return (headings.astype(np.int64) * side + line) * side + (corners.x + corners.y - line)


def _graph(following: Array) -> sparse.csr_matrix:
    count = len(following)
    starts = np.arange(count + 1, dtype=np.int32)
    return sparse.csr_matrix((np.ones(count), following, starts), (count, count))


def _cycles(following: Array) -> Array:
    return csgraph.connected_components(_graph(following), connection="strong")[1]


def _walk(following: Array, heads: Array, backwards: bool) -> Array:
    """The corners of ring after ring. Chained into one path, they take a single search."""
    preceding = np.empty_like(following)
    preceding[following] = np.arange(len(following), dtype=np.int32)
    onward, back = (preceding, following) if backwards else (following.copy(), preceding)
    onward[back[heads]] = np.roll(heads, -1)
    return csgraph.breadth_first_order(_graph(onward), heads[0], return_predecessors=False)


def _shells(
    corners: _Corners, following: Array, rings: Array, objects: Array, is_shell: Array
) -> Array:
    """For each ring, the shell of its polygon."""
    count, parts = len(objects), objects
    outer, inner = (np.bincount(objects, kind) for kind in (is_shell, ~is_shell))
    if (is_unclear := (outer > 1) & (inner > 0)).any():
        # A run of an object's pixels in a row starts and ends on rings of the same polygon.
        edges = np.flatnonzero(is_unclear[objects][rings] & (corners.x == corners.x[following]))
        ends = corners.y[edges], corners.y[following[edges]]
        lengths = np.abs(ends[0] - ends[1])
        rows = np.repeat(np.minimum(*ends) - np.cumsum(lengths) + lengths, lengths)
        edges = np.repeat(edges, lengths)
        order = np.lexsort([corners.x[edges], rows + np.arange(len(rows)), objects[rings[edges]]])
        links = rings[edges[order]].reshape(-1, 2).T
        graph = sparse.coo_matrix((np.ones(links.shape[1]), tuple(links)), (count, count))
        linked = csgraph.connected_components(graph, directed=False)[1]
        parts = np.where(is_unclear[objects], count + linked, objects)
    shell_of = np.zeros(2 * count, np.intp)
    shell_of[parts[is_shell]] = np.flatnonzero(is_shell)
    return np.where(is_shell, np.arange(count), shell_of[parts])


def _encode(points: Array, lengths: Array, is_shell: Array, objects: Array) -> list[bytes]:
    """WKB of rings that come object by object, each shell before its holes."""
    is_first = np.diff(objects, prepend=-1) > 0
    headers = 4 + 9 * is_shell + 9 * is_first
    runs = np.column_stack([headers, 16 * lengths]).ravel()
    stops = np.cumsum(runs)
    data, bodies = np.zeros(stops[-1], np.uint8), stops[::2]
    data[np.repeat(np.tile([False, True], len(lengths)), runs)] = points.view(np.uint8).ravel()

    def put(places: Array, numbers: Array) -> None:
        data[places[:, None] + np.arange(4)] = numbers.astype("<u4")[:, None].view(np.uint8)

    put(bodies - 4, lengths)
    starts = bodies[is_first] - 22
    for kind, places, members in (
        (_POLYGON, bodies[is_shell] - 13, np.bincount(np.cumsum(is_shell) - 1)),
        (_MULTIPOLYGON, starts, np.bincount(objects[is_shell])),
    ):
        data[places], data[places + 1] = 1, kind
        put(places + 5, members)
    whole = data.tobytes()
    return [whole[start:stop] for start, stop in pairwise([*starts.tolist(), len(whole)])]
