"""How the features relate to the class and to each other."""

from __future__ import annotations

import base64
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from ..inspection.exploration import Exploration
from ..runtime.arrays import Array
from .blocks import Cell, table
from .confusion import class_cells, share_bars
from .exploration_signatures import feature_ticks
from .formats import UNDEFINED, number, percent
from .matrix import DENSE_COLUMNS, Side, matrix
from .page import Block
from .scatter import Scale

_MOST_LISTED = 500
_LEFT, _SIDE = 170, 580
_RED_WHITE_BLUE = (186, 62, 22), (255, 255, 255), (23, 92, 150)
_SHADES = 101


def feature_blocks(exploration: Exploration) -> Iterator[Block]:
    """The ranking, and the correlations if there are several features."""
    yield _relations(exploration)
    if len(exploration.compared) > 1:
        yield _correlations(exploration)


def _relations(exploration: Exploration) -> Block:
    signatures, samples = exploration.signatures, exploration.samples
    relation, classes = signatures.relation, class_cells(samples.legend)
    offsets = np.nan_to_num(signatures.standardised().means)
    missing = 1 - signatures.counts.sum(axis=0) / len(samples)
    order, varies = np.argsort(-relation, kind="stable")[:_MOST_LISTED], signatures.scale > 0
    rows = []
    for at, bar in zip(order, share_bars(relation[order]), strict=True):
        name = Cell(exploration.features[at], note="" if varies[at] else "constant")
        ends = [classes[pick(offsets[:, at])] for pick in (np.argmax, np.argmin)]
        gaps = [percent(missing[at])] if missing.any() else []
        rows.append([name, bar, *(ends if relation[at] else [UNDEFINED] * 2), *gaps])
    caption = (
        "The share of a feature’s variance that lies between the classes (eta squared). Chance "
        f"alone gives about {percent((len(classes) - 1) / (len(samples) - 1))}, and more with few "
        "polygons. Each feature is taken alone: a weak one can still help beside others, or single "
        "out a small class."
    )
    if len(order) < len(relation):
        caption += f" Only the first {len(order)} are listed."
    header = ["Feature", "Explained by the class", "Highest in", "Lowest in"]
    header += ["Missing"] if missing.any() else []
    block = table("Relation to the class", header, rows, caption=caption, fold=True, ranked=True)
    return Block("exploration_table", {**block.values, "kind": "relations"})


def _correlations(exploration: Exploration) -> Block:
    names, r = [exploration.features[at] for at in exploration.compared], exploration.correlations
    title = "Correlation between features"
    caption = (
        "Pearson’s r, from −1 (red) through 0 (white) to 1 (blue). Features near either end say "
        "much the same, so one of them may do."
    )
    if np.isnan(r).any():
        caption += " Pairs with too few values in common have no figure."
    if len(names) <= DENSE_COLUMNS:
        side = Side("", [Cell(name) for name in names])
        texts = [[number(value, 2) for value in row] for row in r.tolist()]
        return matrix(title, side, side, texts, r, caption=caption)
    ticks = feature_ticks(names, Scale(-0.5, len(names) - 0.5, 0, _SIDE).place(np.arange(len(r))))
    values = {
        "title": title,
        "caption": caption,
        "left": _LEFT,
        "side": _SIDE,
        "foot": 24 + 5.4 * max(len(text) for _, text in ticks),
        "ticks": ticks,
        "cells": _picture(r),
        "ramp": _picture(np.linspace(1, -1, _SHADES)[:, None]),
    }
    return Block("exploration_heatmap", values)


def _picture(values: Array) -> str:
    """A PNG address with a pixel a value: as table cells, 500 features would take megabytes."""

    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    levels = np.linspace(-1, 1, _SHADES)
    ramp = [np.interp(levels, (-1, 0, 1), ends) for ends in zip(*_RED_WHITE_BLUE, strict=True)]
    palette = np.vstack([np.column_stack(ramp), [200, 200, 200]]).round().astype(np.uint8)
    pixels = np.nan_to_num((values + 1) / 2 * (_SHADES - 1), nan=_SHADES).round().astype(np.uint8)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", *pixels.shape[::-1], 8, 3, 0, 0, 0),
        b"PLTE" + palette.tobytes(),
        b"IDAT" + zlib.compress(np.pad(pixels, ((0, 0), (1, 0))).tobytes()),
        b"IEND",
    )
    png = b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
    return "data:image/png;base64," + base64.b64encode(png).decode()
