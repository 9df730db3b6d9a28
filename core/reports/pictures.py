"""Small rasters as pictures inside the page, turned and shaped as they lie in their CRS."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..rasters.grid import Grid, Window
from ..runtime.arrays import Array
from ..runtime.spatial import reference
from .page import Block
from .tables import Cell

_MOST_ELONGATION = 20
_TURNED_SIDE = 800
_SIDE_BY_SIDE = 2.5  # wider pictures go below each other
_BLANK = 255
_STRETCH = 2, 98
_GAMMA = 0.7  # a few bright roofs or beaches would leave the rest dark
_SMALL = 10_000


class Placement(NamedTuple):
    """For each pixel of a picture, its index in the flattened raster, or -1 outside that.

    `aspect` is the picture's width over its height on the page. `is_widened` says that the raster
    is too narrow to be seen at its true shape.
    """

    indices: Array
    aspect: float
    is_widened: bool

    @classmethod
    def of(cls, grid: Grid, step: int, shown: Array) -> Placement:
        """Where every `step`-th pixel of `grid` goes, within the bounds of those `shown`."""
        part = Window.around(*np.nonzero(shown))
        sides = _sides(grid.crop(Window(*(step * each for each in part)).overlap(grid.window)))
        lengths = np.linalg.norm(sides, axis=1)
        widening = np.maximum(lengths.max() / _MOST_ELONGATION / lengths, 1)
        sides *= widening[:, None]
        span, size = np.abs(sides).sum(axis=0), np.array([part.width, part.height])
        counts = np.ceil(span / span.max() * _TURNED_SIDE) if grid.is_rotated else size
        x, y = np.meshgrid(*((np.arange(count) + 0.5) / count - 0.5 for count in counts))
        shares = (np.stack([x, y], axis=-1) * span) @ np.linalg.inv(sides) + 0.5
        columns, rows = np.moveaxis((shares * size).astype(int) + part[:2], -1, 0)
        inside = ((shares >= 0) & (shares < 1)).all(axis=-1)
        indices = np.where(inside, rows * shown.shape[1] + columns, -1)
        return cls(indices, float(span[0] / span[1]), bool(widening.max() > 1))

    def place(self, values: Array, outside: float) -> Array:
        """(..., rows, columns) of the raster as those of the picture."""
        flat = values.reshape(*values.shape[:-2], -1)
        return np.where(self.indices < 0, outside, flat[..., self.indices])


class Picture(NamedTuple):
    """An image as a data URI. One that is not `is_smooth` is enlarged as square pixels."""

    title: str
    source: str
    is_smooth: bool = False


def pictures(
    placement: Placement, items: Sequence[Picture], legend: Sequence[Cell], caption: str
) -> Block:
    """Pictures of the same ground beside each other, above a legend."""
    values = {
        "items": items,
        "aspect": round(placement.aspect, 4),
        "is_wide": placement.aspect > _SIDE_BY_SIDE,
        "legend": legend,
        "caption": caption,
    }
    return Block("pictures", values)


def class_picture(
    title: str, placement: Placement, classes: Array, legend: Sequence[Cell]
) -> Picture:
    """(rows, columns) places in a legend of up to 255 colours; transparent where negative."""
    placed = placement.place(classes, -1)
    palette = b"".join(bytes.fromhex(cell.colour[1:]) for cell in legend)
    return Picture(title, _png(np.where(placed < 0, _BLANK, placed), palette))


def colour_picture(title: str, placement: Placement, bands: Array) -> Picture:
    """(3, rows, columns) as red, green and blue, each stretched; transparent where missing."""
    from PIL import Image

    placed = placement.place(bands, np.nan)
    known = np.isfinite(placed).all(axis=0)
    rgb = np.zeros((*known.shape, 3), np.uint8)
    if known.any():
        rgb[known] = np.column_stack([_stretched(band[known]) for band in placed])
    image = Image.fromarray(rgb)
    # JPEG is a third of the size, but has no transparency and blurs a picture that is enlarged.
    if known.all() and known.size > _SMALL:
        image.save(jpeg := io.BytesIO(), "JPEG", quality=80)
        return Picture(title, _data_uri("jpeg", jpeg), is_smooth=True)
    reduced = image.quantize(_BLANK)
    palette = bytes(reduced.getpalette() or ())
    return Picture(title, _png(np.where(known, np.asarray(reduced), _BLANK), palette))


def _sides(grid: Grid) -> Array:
    """The first row and the first column as vectors on the page, whose y points down."""
    _, a, b, _, c, d = grid.transform
    sides = np.array([[a, -c], [b, -d]], float) * [[grid.width], [grid.height]]
    if grid.crs and (system := reference(grid.crs)).IsGeographic():
        latitude = grid.to_map(np.array([[grid.width, grid.height]]) / 2)[0, 1]
        sides[:, 0] *= abs(np.cos(latitude * system.GetAngularUnits()))
    return sides


def _stretched(values: Array) -> Array:
    low, high = np.percentile(values := values.astype(float), _STRETCH)
    if low == high:
        low, high = values.min(), values.max()
    shares = np.interp(values, (low, high), (0, 1)) if low < high else np.full(len(values), 0.5)
    return 255 * shares**_GAMMA


def _png(indices: Array, palette: bytes) -> str:
    from PIL import Image

    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette[: 3 * _BLANK].ljust(3 * (_BLANK + 1), b"\xff"))
    image.save(png := io.BytesIO(), "PNG", transparency=_BLANK)
    return _data_uri("png", png)


def _data_uri(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
