"""The image that is segmented: bands of equal weight, in a unit that suits any scene."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..rasters.drawing import random_pixels
from ..rasters.grid import Window
from ..rasters.naming import Band
from ..rasters.stack import Stack
from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from ..runtime.text import natural_key

MOST_CHANNELS = 6
_DRAWN_PIXELS = 20_000
_DRAWN_VALUES = 4_000_000
_READ_VALUES = 1 << 23
_TAILS = 1, 99
_FARTHEST = 50  # standard deviations; a stray fill value would take all of float32's precision
_BLUR = 0.4  # pixels; more would line sharp edges with slivers


@dataclass(frozen=True, eq=False)
class ScaledImage:
    """Standardised `bands`, times `weights` (channels, bands) that make the variances sum to 1."""

    stack: Stack
    bands: list[Band]
    centres: Array
    spreads: Array
    weights: Array

    @classmethod
    def fit(cls, stack: Stack, job: Job) -> ScaledImage:
        """Learn from pixels drawn all over the stack. Many bands give way to their components."""
        # Sorted, so the order of the inputs changes nothing.
        bands = sorted(stack.bands, key=lambda band: natural_key(band.name))
        count = min(_DRAWN_PIXELS, _DRAWN_VALUES // len(bands))
        drawn = random_pixels(stack, bands, stack.grid.window, None, count, 0, job).astype(float)
        trimmed = drawn.clip(*np.percentile(drawn, _TAILS, axis=0))
        drawn = np.where(np.ptp(trimmed, axis=0) > 0, trimmed, drawn)
        varies = np.ptp(drawn, axis=0) > 0
        centres, spreads = drawn.mean(axis=0), np.where(varies, drawn.std(axis=0), 1)
        axes = np.eye(len(bands))
        if len(bands) > MOST_CHANNELS:
            scaled = (drawn - centres) / spreads
            axes = job.without_progress().call(
                lambda: np.linalg.svd(scaled, full_matrices=False)[2]
            )
        weights = axes[:MOST_CHANNELS] / np.sqrt(int(varies.sum()) or 1)
        return cls(stack, bands, centres, spreads, weights.astype(np.float32))

    def read(self, window: Window) -> tuple[Array, Array]:
        """Lightly smoothed (rows, columns, channels), and which pixels have every band.

        The others, and any beyond the grid, copy the nearest valid pixel, so that they draw no
        edge of their own.
        """
        image = np.zeros((*window.shape, len(self.weights)), np.float32)
        valid = np.zeros(window.shape, bool)
        inside = window.overlap(self.stack.grid.window)
        rows = max(_READ_VALUES // (len(self.bands) * inside.width), 1)
        for strip in inside.tiles(inside.width, rows):
            checkpoint()
            at = strip.slices(window)
            image[at], valid[at] = self._channels(strip)
        if valid.any() and not valid.all():
            nearest = ndimage.distance_transform_edt(
                ~valid, return_distances=False, return_indices=True
            )
            image = image[tuple(nearest)]
        return ndimage.gaussian_filter(image, (_BLUR, _BLUR, 0)), valid

    def _channels(self, window: Window) -> tuple[Array, Array]:
        scaled = np.empty((len(self.bands), *window.shape), np.float32)
        for index, plane in enumerate(self.stack.read(window, self.bands)):
            values = (plane.floats() - self.centres[index]) / self.spreads[index]
            scaled[index] = values.clip(-_FARTHEST, _FARTHEST)
        valid = ~np.isnan(scaled).any(axis=0)
        scaled[:, ~valid] = 0
        return np.tensordot(scaled, self.weights, (0, 1)), valid
