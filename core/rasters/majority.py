"""A raster of classes on a coarser grid."""

from collections.abc import Sequence
from typing import override

import numpy as np

from ..runtime.arrays import Array
from .classmap import ClassMap
from .features import Band, Feature, Kind
from .grid import Window
from .resampling import Read, Resampler
from .source import Plane

_UNLABELLED = 0.5  # no class has this code


class _ClassResampler(Resampler):
    """Resamples the classes that `labels` finds in its raster's own pixels."""

    def __init__(self, labels: ClassMap) -> None:
        super().__init__(labels.source, labels.grid, codes=True)
        self._labels = labels

    @override
    def _stored(self, area: Window, numbers: Sequence[int], read: Read) -> Array:
        classes = self._labels.compute(area, read(area, numbers))
        return np.nan_to_num(classes.floats(), nan=_UNLABELLED)[None]


class MajorityClass(Feature):
    """The commonest class in each pixel of the grid of `labels`, whose raster is finer.

    Having no label counts as a class, or a corner of a patch would label a whole pixel.
    """

    kind = Kind.CATEGORICAL

    def __init__(self, labels: ClassMap) -> None:
        self.name, self.grid = labels.name, labels.grid
        self.inputs = [Band(_ClassResampler(labels), min(labels.source.bands))]

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        values = np.nan_to_num(inputs[0].floats(), nan=_UNLABELLED)
        return Plane(values.astype(np.int32), values == _UNLABELLED)
