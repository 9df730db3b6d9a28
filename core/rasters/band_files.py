"""Which rasters of a stack have a margin. A scene may be given as one file a band."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from .fill import MASK_VALUES, holding
from .grid import Grid, Window
from .imagery import is_spectral
from .source import Plane, Source

# The bands of a scene end a few pixels apart, so their margins overlap by no more than this.
_SAME_MARGIN = 0.8
# A white margin runs along this share of the shorter side, or so many pixels. A roof is shorter.
_WHITE_SHARE = 0.25
_WHITE_PIXELS = 1000
_PROBED_ROWS = 32
_PROBED_PIXELS = 9

type Scene = Sequence[Source]


def share_margins(sources: Sequence[Source]) -> None:
    """Give each image its margin, and files of one band the margin that they have in common."""
    scenes = _scenes(sources)
    for value, files in _candidates(sources):
        if _is_margin(value, files, scenes):
            files[0].add_margin(value, files[1:])
        for file in files:
            file.close()


def _candidates(sources: Sequence[Source]) -> Iterator[tuple[int, Scene]]:
    """The files whose bands are all black, or all white, along the same part of the edge.

    One file alone cannot tell a margin from a sea at height 0, and neither can a height and its
    slope. So it takes three files of whole numbers, or most of all the bands.
    """
    n_bands = _band_count(sources)
    scenes: list[tuple[int, list[Source]]] = []
    for source in sources:
        if len(source.image_bands) > 1:
            yield from ((value, [source]) for value in source.edges)
        for value in source.edges if len(source.bands) == 1 else ():
            for other, files in scenes:
                if other == value and _are_alike(files[0], source, value):
                    files.append(source)
                    break
            else:
                scenes.append((value, [source]))
    for value, files in scenes:
        is_whole = files[0].bands[1].stored.kind != "f"
        if len(files) >= (3 if is_whole else max(3, n_bands // 2 + 1)) or len(files) == n_bands > 1:
            yield value, files


def _is_margin(value: int, files: Scene, scenes: Sequence[Scene]) -> bool:
    """Whether it is neither a roof, nor a mask, nor the zeros of a layer beside an image."""
    first = files[0]
    if value and not _is_long(value, first):
        return False
    if any(is_spectral(f.bands[n].description or f.name) for f in files for n in f.image_bands):
        return True
    if all(file.is_blank for file in files) and not _has_measurements(value, first):
        return False
    count = _band_count(files)
    larger = [own[0] for own in scenes if _band_count(own) > count and first not in own]
    if not larger:
        return True
    points = _edge_points(value, first)
    points = points[:: len(points) // _PROBED_PIXELS + 1]
    has_data = [_has_data(other, points, first.grid.crs) for other in larger]
    return bool(2 * np.any(has_data, axis=0).sum() <= len(points))


def _scenes(sources: Sequence[Source]) -> list[Scene]:
    """Each raster of several bands, and the files of one band by grid and type."""
    scenes: dict[Source | tuple[Grid, np.dtype], list[Source]] = {}
    for source in sources:
        if source.image_bands:
            key = (source.grid, source.bands[1].stored) if len(source.bands) == 1 else source
            scenes.setdefault(key, []).append(source)
    return [*scenes.values()]


def _band_count(files: Scene) -> int:
    return sum(len(file.image_bands) for file in files)


def _read(source: Source, window: Window) -> list[Plane]:
    checkpoint()
    return source.read_stored(window, source.image_bands)


def _is_long(value: int, source: Source) -> bool:
    if source.edges[value].mean() > 1 / 2:
        return True
    needed = min(_WHITE_SHARE * min(source.grid.window.shape), _WHITE_PIXELS)
    return len(_edge_points(value, source)) >= needed


def _edge_points(value: int, source: Source) -> Array:
    """Map coordinates of the pixels with this value, all around the edge."""
    height, width = source.grid.window.shape
    sides = [Window(0, row, width, 1) for row in (0, height - 1)]
    sides += [Window(column, 0, 1, height) for column in (0, width - 1)]
    found = (side.positions(np.flatnonzero(holding(value, _read(source, side)))) for side in sides)
    return np.vstack([source.grid.centres(*pixels) for pixels in found])


def _has_measurements(value: int, source: Source) -> bool:
    """Whether rows across the raster hold more than a mask does."""
    height, width = source.grid.window.shape
    return any(
        not np.isin(plane.values[plane.valid], (*MASK_VALUES, value)).all()
        for row in np.unique(np.linspace(0, height - 1, _PROBED_ROWS, dtype=int)).tolist()
        for plane in _read(source, Window(0, row, width, 1))
    )


def _has_data(source: Source, points: Array, crs: str) -> Array:
    """Which points lie on pixels that are neither missing nor in the colour of a margin."""
    offsets = source.grid.locate(points, crs)
    found = offsets >= 0
    for index in np.flatnonzero(found):
        row, column = divmod(int(offsets[index]), source.grid.width)
        planes = _read(source, Window(column, row, 1, 1))
        is_margin = any(holding(value, planes).any() for value in source.edges)
        found[index] = any(plane.n_valid for plane in planes) and not is_margin
    source.close()
    return found


def _are_alike(first: Source, second: Source, value: int) -> bool:
    if first.grid != second.grid or first.bands[1].stored != second.bands[1].stored:
        return False
    ours, theirs = first.edges[value], second.edges[value]
    return bool((ours & theirs).sum() >= _SAME_MARGIN * (ours | theirs).sum())
