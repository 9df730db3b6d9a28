"""What a forest's out-of-bag samples show."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..models.results import Trained, Training
from ..runtime.text import counted
from .blocks import Cell, bar_list, paragraph, table, warning
from .confusion import class_cells, share_bars
from .formats import number, percent
from .lines import Axis, Mark, line_figure
from .page import Block, Section

if TYPE_CHECKING:
    from ..models.out_of_bag import OutOfBag

_LATE = 0.8


def forest_sections(training: Trained) -> list[Section]:
    """The out-of-bag error and the importance of features, for a model that has them."""
    bag = training.out_of_bag
    if bag is None or training.oob_error is None:
        return []
    if isinstance(training, Training):
        error = [*_curve(bag, is_share=True), _by_class(training, bag)]
    else:
        error = list(_curve(bag, is_share=False))
    return [
        Section("Out-of-bag error", error),
        Section("Feature importance", [_importance(training, bag)]),
    ]


def _curve(bag: OutOfBag, is_share: bool) -> Iterator[Block]:
    if is_share:
        verdict = f"{percent(bag.error)} of the samples get the wrong class"
        close = "within a tenth of it, and within half a percentage point"
    else:
        verdict, close = f"the samples have an RMSE of {number(bag.error)}", "within 1% of it"
    yield paragraph(
        "Each tree is grown on a random draw of the samples, and the rest are “out of the bag” for "
        f"it. Judged only by those trees, {verdict}."
    )
    # The first few trees of a tiny table may leave no sample out.
    known = np.isfinite(bag.curves).all(axis=0)
    trees, curves = bag.curve_trees[known], bag.curves[:, known]
    if len(trees) < 2:
        return
    settled = counted(bag.settles_at, "tree")
    yield line_figure(
        "Error against the number of trees",
        Axis("Number of trees", trees),
        Axis(f"Out-of-bag {'error' if is_share else 'RMSE'}", curves.mean(axis=0), is_share),
        band=(curves.min(axis=0), curves.max(axis=0)),
        mark=Mark(int(trees.searchsorted(bag.settles_at)), f"settles at {settled}"),
        caption=(
            f"The line is the mean, and the band the range, over {len(curves)} orderings of the "
            f"same trees, which all meet at the end. From {settled} on, the mean stays close to "
            f"its final value: {close}."
        ),
    )
    if bag.settles_at > _LATE * trees[-1]:
        yield warning("The error was still changing near the last tree. More trees may lower it.")


def _by_class(training: Training, bag: OutOfBag) -> Block:
    classes = [Cell("All samples"), *class_cells(training.model.legend)]
    columns = {"Out-of-bag error": np.r_[bag.error, bag.class_errors]}
    caption = "The share of each class’s samples that were given another class."
    if validation := training.validation:
        columns["Cross-validated error"] = (
            1 - np.r_[validation.accuracy, validation.confusion.recall]
        )
        if training.samples.grouping != "rows":
            caption += (
                " A class that does much worse in cross-validation varies from place to place: "
                "label it in more places."
            )
        classes[1:] = [
            cell if support else cell._replace(note="not assessable")
            for cell, support in zip(classes[1:], validation.confusion.support, strict=True)
        ]
    rows = zip(classes, *map(share_bars, columns.values()), strict=True)
    return table("Error by class", ["Class", *columns], rows, caption=caption, marked=[0])


def _importance(training: Trained, bag: OutOfBag) -> Block:
    noun = "component" if training.projections else "feature"
    if training.model.is_classifier:
        permutation, impurity = 100 * bag.permutation, "Gini importance"
        loss, gain = "the accuracy, in percentage points, that a tree loses", "class separation"
    else:
        permutation = 100 * bag.permutation / training.samples.y.var()
        impurity, gain = "Impurity importance", "fall in squared error"
        loss = "the squared error, as a percentage of the target’s variance, that a tree gains"
    return bar_list(
        "What the forest relies on",
        noun.capitalize(),
        training.inputs,
        {"Permutation importance": permutation, f"{impurity} (%)": 100 * bag.gini},
        caption=(
            f"Permutation importance is {loss} on its out-of-bag samples when the {noun}’s values "
            f"are shuffled. {impurity} is the {noun}’s share of the {gain} achieved by all "
            f"splits; it favours {noun}s with many distinct values. Correlated {noun}s share "
            f"their importance, so a low value does not prove a {noun} useless."
        ),
    )
