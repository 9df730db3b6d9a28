"""Distances from cloud on a grid, in metres on the ground."""

from __future__ import annotations

import numpy as np

from ..rasters.grid import Grid, Window
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.limits import MAX_CLOUD_BUFFER_PIXELS
from ..runtime.spatial import geocentric

FAR_FROM_CLOUD = 1500
"""The metres beyond which a cloud no longer lowers the score of a pixel."""

_STRIP_ROWS = 128
_MOST_REACH = 256
# A metre of UTM is up to 0.04% longer on the ground, and 60 m should still hold three 20 m pixels.
_SLACK = 1.001

type _Runs = tuple[tuple[int, int, int], ...]
"""A disc as rows of pixels, shortest first: the length, and the offset of the first pixel."""


class CloudDistances:
    """`margin` pixels around a window decide the buffer in it, and `reach` the distances."""

    def __init__(self, grid: Grid, buffer: float) -> None:
        if not (np.isfinite(buffer) and buffer >= 0):
            raise LandlearnError(f"`cloud_buffer` cannot be {buffer}. Give metres, from 0 up.")
        steps = _steps(grid, np.arange(0, grid.height, _STRIP_ROWS))
        self._sizes = np.linalg.norm(steps[len(steps) // 2], axis=1)
        self.reach = int(min(np.ceil(FAR_FROM_CLOUD / self._sizes.min()), _MOST_REACH))
        if buffer > MAX_CLOUD_BUFFER_PIXELS * self._sizes.min():
            raise LandlearnError(
                f"`cloud_buffer` is {buffer:g} m, which is over {MAX_CLOUD_BUFFER_PIXELS} pixels "
                f"of {self._sizes.min():.3g} m. Give a shorter distance."
            )
        self._discs = [_disc(own, buffer * _SLACK) for own in steps] if buffer else []
        self.margin = max(
            (max(abs(y), -x, x + length - 1) for disc in self._discs for length, y, x in disc),
            default=0,
        )

    def buffered(self, cloud: Array, frame: Window, window: Window) -> Array:
        """Where the window is within the buffer of a cloud. `cloud` covers the wider frame."""
        cloud = cloud[window.grown(self.margin).slices(frame)]
        near = np.zeros(window.shape, bool)
        if cloud.any():
            discs = self._discs[window.row // _STRIP_ROWS : (window.bottom - 1) // _STRIP_ROWS + 1]
            strips = np.arange(window.row, window.bottom) // _STRIP_ROWS - window.row // _STRIP_ROWS
            for disc in set(discs):
                rows = np.array([own == disc for own in discs])[strips]
                near[rows] = _dilated(cloud, disc, self.margin)[rows]
        return near

    def distances(self, cloud: Array, frame: Window, window: Window) -> Array:
        """Whole metres to the nearest cloud, up to the farthest that counts."""
        from scipy.ndimage import distance_transform_edt  # it takes a fifth of a second to load

        area = window.grown(self.reach)
        cloud, far = cloud[area.slices(frame)], min(FAR_FROM_CLOUD, self.reach * self._sizes.min())
        if not cloud.any():
            return np.full(window.shape, round(far), np.uint16)
        nearest = distance_transform_edt(
            ~cloud, self._sizes, return_distances=False, return_indices=True
        )[(..., *window.slices(area))]
        rows, columns = np.ogrid[window.slices(area)]
        down, across = (nearest[0] - rows) * self._sizes[0], (nearest[1] - columns) * self._sizes[1]
        return np.sqrt(down**2 + across**2).clip(max=far).round().astype(np.uint16)


def _steps(grid: Grid, tops: Array) -> Array:
    """(strips, 2, 3): a step down and a step across, in metres, in the middle of each strip."""
    rows = (tops + np.minimum(tops + _STRIP_ROWS, grid.height)) / 2
    middles = np.column_stack([np.full(len(rows), grid.width / 2), rows])
    ends = middles[:, None] + np.array([[0, 0.5], [0.5, 0], [0, -0.5], [-0.5, 0]])
    points = geocentric(grid.to_map(ends.reshape(-1, 2)), grid.crs).reshape(-1, 4, 3)
    steps = points[:, :2] - points[:, 2:]
    known = np.flatnonzero(np.isfinite(steps).all(axis=(1, 2)))
    if not len(known):
        raise LandlearnError("The scenes have no place on the Earth. Check their CRS.")
    return steps[known[known.searchsorted(np.arange(len(steps))).clip(max=len(known) - 1)]]


def _disc(steps: Array, radius: float) -> _Runs:
    """The pixels within a radius. They may be oblong or sheared, as in a sinusoidal grid."""
    (down, shear), (_, across) = steps @ steps.T
    most = MAX_CLOUD_BUFFER_PIXELS
    reach = int(min(radius / np.sqrt(down - shear**2 / across), most))
    rows = np.arange(-reach, reach + 1)
    half = np.sqrt(((shear * rows) ** 2 - across * (down * rows**2 - radius**2)).clip(0))
    first = np.ceil((-shear * rows - half) / across).clip(-most)
    last = np.floor((-shear * rows + half) / across).clip(max=most)
    runs = np.column_stack([last + 1 - first, rows, first]).astype(int).tolist()
    return tuple(sorted((length, row, column) for length, row, column in runs if length > 0))


def _dilated(cloud: Array, disc: _Runs, margin: int) -> Array:
    """The dilation, less the margin. It takes a pass for each row of the disc, not each pixel."""
    height, width = (length - 2 * margin for length in cloud.shape)
    near, spanned = np.zeros((height, width), bool), 1
    for length, row, column in disc:
        while spanned < length:
            step = min(spanned, length - spanned)
            cloud, spanned = cloud[:, :-step] | cloud[:, step:], spanned + step
        near |= cloud[margin + row :, margin + column :][:height, :width]
    return near
