"""The rasters that are made from a model's outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array
from ..models.model import most_probable
from ..rasters.styles import class_style, ramp_style
from ..rasters.writer import Layout
from ..samples.legend import METADATA_KEY, Legend

FLOAT_NODATA = -9999.0


@dataclass(frozen=True)
class Product:
    """An output raster, and how (bands, pixels) of it follow from a model's outputs."""

    layout: Layout
    compute: Callable[[Array], Array]


def class_layout(legend: Legend) -> Layout:
    """The smallest type that holds the codes and a nodata value that is none of them."""
    low, high = min(legend.codes), max(legend.codes)
    kinds = ((np.uint8, 255), (np.uint16, 65535), (np.int16, -32768), (np.int32, -(2**31)))
    dtype, nodata = next(
        (dtype, nodata)
        for dtype, nodata in kinds
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max and nodata not in legend.codes
    )
    colours = {entry.code: entry.colour for entry in legend.classes if dtype is np.uint8}
    metadata = {METADATA_KEY: legend.to_json()}
    return Layout(["class"], dtype, nodata, class_style(legend), metadata, colours)


def class_map(legend: Legend) -> Product:
    """The code of the most probable class."""
    layout = class_layout(legend)
    return Product(layout, partial(_codes, np.array(legend.codes, layout.dtype)))


def probability_layers(legend: Legend, kind: str) -> Product:
    """A band a class, as whole percent or as a fraction."""
    names, metadata = [f"p_{name}" for name in legend.names], {METADATA_KEY: legend.to_json()}
    if kind == "byte":
        return Product(Layout(names, np.uint8, 255, ramp_style(0, 100, " %"), metadata), _percent)
    return Product(Layout(names, np.float32, FLOAT_NODATA, ramp_style(0, 1), metadata), np.asarray)


def uncertainty_layers() -> Product:
    """The lead of the best class over the second, and the entropy as a share of its maximum."""
    style = ramp_style(0, 1, colours=("#7f0000", "#d7301f", "#fc8d59", "#fdd49e", "#fff7ec"))
    return Product(Layout(["margin", "entropy"], np.float32, FLOAT_NODATA, style), _uncertainty)


def value_layer(name: str, index: int, low: float, high: float) -> Product:
    """One of a regressor's outputs, styled from `low` to `high`."""
    layout = Layout([name], np.float32, np.nan, ramp_style(low, high))
    return Product(layout, partial(np.take, indices=[index], axis=0))


def _codes(codes: Array, probabilities: Array) -> Array:
    return codes.take(most_probable(probabilities))[None]


def _percent(probabilities: Array) -> Array:
    percent = np.empty(probabilities.shape, np.uint8)
    for out, row in zip(percent, probabilities, strict=True):
        out[:] = np.rint(row * np.float32(100))
    return percent


def _uncertainty(probabilities: Array) -> Array:
    best, second, entropy = np.zeros((3, probabilities.shape[1]), np.float32)
    for row in probabilities:
        np.maximum(second, np.minimum(best, row), out=second)
        np.maximum(best, row, out=best)
        entropy -= row * np.log(np.maximum(row, np.float32(1e-30)))
    entropy /= np.float32(np.log(len(probabilities)))
    return np.stack([best - second, entropy.clip(0, 1)])
