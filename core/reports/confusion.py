"""A confusion matrix, the accuracy of each class, and what they say in words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..metrics.scores import Confusion
from ..rasters.legend import Legend
from ..runtime.arrays import Array, ratio
from ..runtime.text import counted
from .blocks import Cell, bars, table
from .formats import UNDEFINED, number, percent, quoted
from .matrix import DENSE_COLUMNS, Side, matrix
from .page import Block


def class_cells(legend: Legend) -> list[Cell]:
    """Each class's name with its colour."""
    return [Cell(entry.name, entry.colour) for entry in legend.classes]


def share_bars(shares: Array) -> list[Cell]:
    """A column of percentages, with bars that are full at 100%."""
    return bars(shares, [percent(share) for share in shares], full=1)


def confusion_blocks(confusion: Confusion, legend: Legend, absent: str) -> list[Block]:
    """The table by class and the matrix. `absent` is the note on a class without true samples."""
    classes = class_cells(legend)
    classes += [Cell(name, note="not trained") for name in confusion.names[len(legend) :]]
    return [_by_class(confusion, classes, absent), _matrix(confusion, classes)]


def weak_points(confusion: Confusion) -> str:
    """The weakest class and the commonest confusion."""
    errors = confusion.counts - np.diag(confusion.counts.diagonal())
    if not errors.any():
        return "None showed: every sample was given its own class."
    names = [quoted(name) for name in confusion.names]
    weakest = int(np.nanargmin(confusion.f1))
    predicted, true = np.unravel_index(errors.argmax(), errors.shape)
    precision = confusion.precision[weakest]
    trust = (
        "the model never predicted it"
        if np.isnan(precision)
        else f"{percent(precision)} of the samples given that class truly belong to it"
    )
    return (
        f"The weakest class is {names[weakest]}: {percent(confusion.recall[weakest])} of its "
        f"samples were recognised, and {trust}. The commonest confusion is {names[true]} taken for "
        f"{names[predicted]} ({counted(int(errors.max()), 'sample')}, "
        f"{percent(errors.max() / errors.sum(), 0)} of all errors)."
    )


def _by_class(confusion: Confusion, classes: Sequence[Cell], absent: str) -> Block:
    measures = confusion.precision, confusion.recall, confusion.f1
    rows = zip(
        (
            c if n else c._replace(note=absent)
            for c, n in zip(classes, confusion.support, strict=True)
        ),
        *map(share_bars, measures),
        (f"{count:,}" for count in confusion.support),
        strict=True,
    )
    caption = (
        "Precision (user’s accuracy) is how often a prediction of the class is right. Recall "
        "(producer’s accuracy) is how much of the class is found. F1 is high only if both are. "
        f"Support counts the class’s samples. The mean F1 is {percent(confusion.macro_f1)} and "
        f"kappa is {number(confusion.kappa, 3)}."
    )
    if np.isnan(measures).any():
        caption += f" A dash ({UNDEFINED}) marks a value that is undefined for lack of samples."
    header = ["Class", "Precision", "Recall", "F1", "Support"]
    return table("Accuracy by class", header, rows, caption=caption)


def _matrix(confusion: Confusion, classes: Sequence[Cell]) -> Block:
    counts, is_dense = confusion.counts, len(classes) > DENSE_COLUMNS
    # The root, and the floor under it, keep rare mistakes visible beside the diagonal.
    strength = np.where(counts > 0, 0.06 + 0.94 * np.sqrt(ratio(counts, confusion.support)), 0)
    caption = (
        "Each column shows what became of the samples of one true class. Blue cells on the "
        "diagonal are right and red ones are mistakes; the darker, the larger their share of the "
        "column. Empty cells are zero."
    )
    if is_dense and counts.max() >= 1000:
        caption += " Thousands are rounded, as in 2k."
    return matrix(
        "Confusion matrix",
        Side("Predicted class", classes),
        Side("True class", classes),
        [[_count(count, is_dense) for count in row] for row in counts.tolist()],
        strength * (2 * np.eye(len(counts)) - 1),
        caption=caption,
    )


def _count(count: int, is_dense: bool) -> str:
    if is_dense and count >= 1000:
        return f"{count / 1000:.0f}k"
    return f"{count:,}" if count else ""
