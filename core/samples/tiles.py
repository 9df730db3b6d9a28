"""Square tiles as the groups of labels that cover an area wall to wall.

There one patch or polygon can be most of a class, and a model that is tested on it has hardly
seen that class. Separate training areas are left whole: cutting them would overstate accuracy.
"""

from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array
from ..runtime.job import Job
from .distances import Area, centroids, held_out_distances, hull_area, mismatch, nearest, squares

_LEAST_SIDE = 4
# Fewer than `_ENOUGH_TILES` give an unsteady figure, so tiles never grow to leave so few.
_LEAST_TILES, _ENOUGH_TILES = 10, 50
_FEW_POLYGONS, _FEW_PATCHES = 20, 10
# Shares of the labels' convex hull.
_DENSE, _NEARLY_FULL, _FULL = 0.4, 0.65, 0.9
_GROWTH = 2**0.5
_GAIN = 0.95


@dataclass(frozen=True, eq=False)
class Patches:
    """Sampled pixels: `xy` in pixels, their patch or polygon numbered from 0, and their class.

    `sizes` gives the number of labelled pixels that each stands for.
    """

    xy: Array
    ids: Array
    classes: Array
    sizes: Array

    def need_tiles(self, *, are_drawn: bool) -> bool:
        """Whether they cover an area. Polygons that someone drew are cut only if they must be."""
        is_unequal = self._is_unequal(4)
        if are_drawn and not is_unequal:
            return False
        cover = self.sizes.sum() / max(hull_area(self.xy), 1)
        if are_drawn and self.ids.max() < _FEW_POLYGONS and cover < _FULL:
            return False
        is_dense = cover >= _DENSE and not are_drawn
        # Many parcels that fill the area are a map, and no training areas, despite their gaps.
        if is_dense and (is_unequal or (self.ids.max() >= _FEW_PATCHES and self._is_unequal(1.5))):
            return True
        # Thinned samples cannot show narrow gaps, so the cover has to say that there are few.
        spacing = np.sqrt(self.sizes) if cover >= _NEARLY_FULL else np.ones(len(self.xy))
        return (is_unequal or is_dense) and self._adjoin(spacing)

    def tiled(self, area: Area, job: Job) -> tuple[Array, int] | None:
        """Each pixel's tile, and their side, at which folds best follow the map's distances.

        `area` is in pixels too. None if there is no room for enough tiles.
        """
        wanted = nearest(self.xy, area.with_data())[0]
        middles = centroids(self.xy, self.ids)[self.ids]
        reach = np.zeros(self.ids.max() + 1)
        np.maximum.at(reach, self.ids, np.abs(self.xy - middles).max(axis=1))
        side = max(_LEAST_SIDE, round(2 * np.median(self.sizes) ** 0.5))
        best, least = None, np.inf
        while True:
            job.check()
            # A patch about as small as a tile goes whole to the tile that holds its middle.
            is_whole = (reach < side)[self.ids, None]
            tiles = squares(np.where(is_whole, middles, self.xy), side)
            if tiles.max() + 1 < (_ENOUGH_TILES if best else _LEAST_TILES):
                return best
            distances = held_out_distances(self.xy, tiles)
            if (error := mismatch(distances, wanted, 1)) < _GAIN * least:
                best, least = (tiles, side), error
            if distances.mean() > wanted.mean():
                return best
            side = round(side * _GROWTH)

    def _is_unequal(self, times: float) -> bool:
        """Whether much of the area is in patches `times` the median and a fifth of their class."""
        areas = np.bincount(self.ids, self.sizes)
        own, of_class = areas[self.ids], np.bincount(self.classes, self.sizes)[self.classes]
        is_large = (own > of_class / 5) & (own > times * np.median(areas))
        return bool(self.sizes[is_large].sum() > self.sizes.sum() / 4)

    def _adjoin(self, spacing: Array) -> bool:
        """Whether most patches touch another, given the usual distance between their samples."""
        if not self.ids.any():
            return False
        distances, index = nearest(self.xy, self.xy, min(5, len(self.xy)))
        is_near = distances <= 0.75 * (spacing[:, None] + spacing[index])
        touches = (is_near & (self.ids[index] != self.ids[:, None])).any(axis=1)
        return 2 * len(np.unique(self.ids[touches])) > int(self.ids.max()) + 1
