"""SLIC and Felzenszwalb's method on a standardised image, set to give segments of a mean area."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import ndimage

from ..features.stack import Stack
from ..rasters.drawing import random_pixels
from ..rasters.features import Feature, read_features
from ..rasters.grid import Window
from ..rasters.kinds import measured_bands
from ..runtime.arrays import Array
from ..runtime.job import Job, checkpoint
from .regions import without_small

_ITERATIONS = 6
_PATCHES = 16
_PATCH_SEGMENTS = 10  # along a side
_PATCH_SIDES = 96, 400
_TRIALS = 8
_TOLERANCE = 0.05
_TOO_FINE = 0.2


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
    bands: list[Feature]
    centres: Array
    spreads: Array
    weights: Array

    @classmethod
    def fit(cls, stack: Stack, job: Job) -> ScaledImage:
        """Learn from pixels drawn all over the stack. Many bands give way to their components."""
        bands = measured_bands(stack.sorted_features, job)
        count = min(_DRAWN_PIXELS, _DRAWN_VALUES // len(bands))
        drawn = random_pixels(bands, count, 0, job).astype(float)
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
        for index, plane in enumerate(read_features(self.bands, window)):
            values = (plane.floats() - self.centres[index]) / self.spreads[index]
            scaled[index] = values.clip(-_FARTHEST, _FARTHEST)
        valid = ~np.isnan(scaled).any(axis=0)
        scaled[:, ~valid] = 0
        return np.tensordot(scaled, self.weights, (0, 1)), valid


@dataclass(frozen=True)
class Segmenter:
    """`coarseness` is the area of a cell of SLIC's seed grid, or Felzenszwalb's constant k."""

    method: str
    coarseness: float
    min_size: int
    compactness: float

    @property
    def step(self) -> int:
        """Windows start and end at multiples of this, so that they all share SLIC's seeds."""
        return max(round(math.sqrt(self.coarseness)), 1) if self.method == "slic" else 1

    def frame(self, window: Window) -> Window:
        """The smallest window that can be segmented and holds this one."""
        step = self.step
        column, row = window.column // step * step, window.row // step * step
        right, bottom = -(-window.right // step) * step, -(-window.bottom // step) * step
        return Window(column, row, right - column, bottom - row)

    def __call__(self, image: Array, valid: Array) -> Array:
        """Connected segments of a frame, numbered from 1, with 0 where it is not `valid`."""
        if not valid.any():
            return np.zeros(valid.shape, np.int32)
        labels = self._slic(image) if self.method == "slic" else self._felzenszwalb(image)
        return without_small(np.where(valid, labels + 1, 0), image, self.min_size)

    def _slic(self, image: Array) -> Array:
        from skimage.segmentation import slic

        # scikit-image stretches each window to 0..1, which dividing by the range undoes.
        return slic(
            image,
            n_segments=image.shape[0] * image.shape[1] // self.step**2,
            compactness=self.compactness / (float(np.ptp(image)) or 1),
            max_num_iter=_ITERATIONS,
            convert2lab=False,
            enforce_connectivity=False,
        )

    def _felzenszwalb(self, image: Array) -> Array:
        from skimage.segmentation import felzenszwalb

        # Not `catch_warnings`, which is unsafe among threads.
        warnings.filterwarnings("ignore", "Got image with third dimension", RuntimeWarning)
        return felzenszwalb(image, scale=255 * self.coarseness, sigma=0, min_size=0)


def calibrated(
    image: ScaledImage, method: str, size: int, min_size: int, compactness: float, job: Job
) -> Segmenter:
    """The segmenter whose mean area, on patches from all over the image, is nearest to `size`."""
    side = int(np.clip(_PATCH_SEGMENTS * math.sqrt(size), *_PATCH_SIDES))
    patches = _patches(image, side, job)
    pixels = sum(int(valid.sum()) for _, valid in patches)

    @cache
    def error(segmenter: Segmenter) -> float:
        return math.log(pixels / _count(segmenter, patches, job.without_progress()) / size)

    def coarser(value: float) -> Segmenter:
        coarseness = round(math.sqrt(value)) ** 2 if method == "slic" else value
        return Segmenter(method, coarseness, min_size, compactness)

    start, reach = (size, 2) if method == "slic" else (0.02 * math.sqrt(size), 300)
    best = _bisect(coarser, error, start / reach, start * reach)
    if error(best) < -_TOO_FINE:
        # Texture breaks SLIC's clusters into fragments, however few its seeds.
        best = _bisect(lambda least: replace(best, min_size=round(least)), error, min_size, size)
        job.info(
            f"To reach `size` on this image, segments under {best.min_size:,} pixels are merged."
        )
    return best


def _bisect(
    make: Callable[[float], Segmenter], error: Callable[[Segmenter], float], low: float, high: float
) -> Segmenter:
    """The best one tried, for an `error` that tends to rise with the value."""
    tried = []
    for _ in range(_TRIALS):
        middle = math.sqrt(low * high)
        tried.append(make(middle))
        if abs(error(tried[-1])) < _TOLERANCE:
            break
        low, high = (low, middle) if error(tried[-1]) > 0 else (middle, high)
    return min(tried, key=lambda segmenter: abs(error(segmenter)))


def _patches(image: ScaledImage, side: int, job: Job) -> list[tuple[Array, Array]]:
    """Some windows that hold data, always the same, each as `ScaledImage.read` gives it."""
    area = image.stack.grid.window
    across, down = max(area.width // side, 1), max(area.height // side, 1)
    windows = area.tiles(-(-area.width // across), -(-area.height // down))
    order = np.random.default_rng(0).permutation(len(windows))
    patches, pixels = [], 0
    for patch in job.map(image.read, [windows[at] for at in order]):
        if found := int(patch[1].sum()):
            patches.append(patch)
            pixels += found
        if pixels >= _PATCHES * side**2 or len(patches) == 4 * _PATCHES:
            break
    return patches


def _count(segmenter: Segmenter, patches: list[tuple[Array, Array]], job: Job) -> int:
    def count(patch: tuple[Array, Array]) -> int:
        image, valid = patch
        frame = segmenter.frame(Window(0, 0, *valid.shape[::-1]))
        more = (0, frame.height - valid.shape[0]), (0, frame.width - valid.shape[1])
        return int(segmenter(np.pad(image, (*more, (0, 0)), "edge"), np.pad(valid, more)).max())

    return sum(job.map(count, patches))
