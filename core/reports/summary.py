"""How good a classifier is, in words that need no training in statistics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..models.results import NOT_MAP_ACCURACY, CrossValidation
from ..runtime.text import counted
from .blocks import Headline, headlines, paragraph, warning
from .confusion import weak_points
from .formats import UNDEFINED, percent, points, quoted
from .page import Block

if TYPE_CHECKING:
    from ..models.results import Training

HOLDING_OUT = {
    "groups": (
        "Whole groups (such as polygons) were held out, so no sample was judged by a model that "
        "had seen another from its group."
    ),
    "blocks": (
        "Whole spatial blocks were held out, so no sample was judged by a model that had seen "
        "another from its block."
    ),
    "rows": (
        "Single samples were held out at random. If samples lie close together, like the pixels "
        "of one polygon, the model had seen their neighbours and the figures are too good."
    ),
}


def summary(training: Training, *first: Block, is_selected: bool = False) -> list[Block]:
    """The headline figures, then `first`, then what the figures mean.

    `is_selected` says that the samples also chose the features.
    """
    validation, test = training.validation, training.test
    blocks = [headlines(list(_figures(training))), *first]
    if validation:
        blocks += _validation(validation, training.samples.grouping)
    blocks += map(warning, training.remarks)
    if training.oob_error is not None:
        blocks.append(_out_of_bag(training, training.oob_error, is_selected))
    if test and training.samples.test:
        text = (
            f"The final model was right on {percent(test.accuracy)} of the "
            f"{counted(int(test.support.sum()), 'sample')} of {quoted(training.samples.test.name)}"
            ", which played no part in training or in any choice."
        )
        blocks.append(paragraph(text, "Test samples."))
    if confusion := validation.confusion if validation else test:
        blocks.append(paragraph(weak_points(confusion), "Weak points."))
    if validation or test or training.oob_error is not None:
        text = (
            "These figures describe samples like yours, which are often clearer than most pixels."
        )
        blocks.append(paragraph(f"{text} {NOT_MAP_ACCURACY}", "Before you quote it."))
    return blocks


def _figures(training: Training) -> Iterator[Headline]:
    if validation := training.validation:
        yield Headline(
            percent(validation.accuracy),
            "Cross-validated accuracy",
            f"± {points(validation.spread)} points over folds; {validation.held_out}",
        )
        balanced = percent(validation.confusion.balanced_accuracy)
        yield Headline(balanced, "Balanced accuracy", "every class counts the same")
    else:
        yield Headline(UNDEFINED, "Cross-validated accuracy", "not assessable")
    if training.oob_error is not None:
        note = f"an accuracy of {percent(1 - training.oob_error)}"
        is_grouped = training.samples.grouping != "rows"
        yield Headline(
            percent(training.oob_error),
            "Out-of-bag error",
            f"{note}; usually optimistic" if is_grouped else note,
        )
    if test := training.test:
        note = f"on {counted(int(test.support.sum()), 'separate sample')}"
        yield Headline(percent(test.accuracy), "Test accuracy", note)


def _validation(validation: CrossValidation, grouping: str) -> list[Block]:
    folds = validation.fold_accuracies
    overall = (
        f"The model gave the right class to {percent(validation.accuracy)} of the samples that it "
        f"had not been trained on. To find that out, the samples were split into "
        f"{counted(len(folds), 'part')} (folds), and each was predicted by a model trained on the "
        f"rest. {HOLDING_OUT[grouping]}"
    )
    spread = (
        f"The folds scored from {percent(folds.min())} to {percent(folds.max())} (standard "
        f"deviation {points(validation.spread)} points); the wider that range, the less certain "
        "the figure. With every class counting the same, however few its samples, the accuracy is "
        f"{percent(validation.confusion.balanced_accuracy)}: the balanced accuracy."
    )
    return [paragraph(overall, "How good is it?"), paragraph(spread, "How steady is that?")]


def _out_of_bag(training: Training, error: float, is_selected: bool) -> Block:
    text = (
        "A forest also tests each sample on the trees that did not draw it, and "
        f"{percent(error)} came out wrong. "
    )
    if training.samples.grouping == "rows":
        text += "That holds out single samples too, so it is optimistic wherever they lie close."
    else:
        text += (
            "That is usually more optimistic than cross-validation, because those trees did see "
            f"other samples from the same {training.samples.grouping[:-1]}, which look much alike."
        )
    if is_selected or training.search:
        chosen = "features" if is_selected else "settings"
        text += f" It also gains from the {chosen} having been chosen on these same samples."
    if training.validation:
        text += " Quote the cross-validated accuracy."
    return paragraph(text, "Out-of-bag error.")
