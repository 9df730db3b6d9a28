"""The report of a trained classifier, in words that need no statistics."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..metrics.scores import Confusion
from ..models.results import (
    NOT_MAP_ACCURACY,
    CrossValidation,
    Regression,
    Training,
)
from ..rasters.legend import Legend
from ..runtime.arrays import ratio
from ..runtime.text import counted
from ..samples.groups import HOLDING_OUT
from .formats import UNDEFINED, number, percent, points, quoted
from .model import model_sections
from .page import Block, Headline, Page, Section, headlines, paragraph, warning
from .tables import (
    DENSE_COLUMNS,
    Cell,
    Header,
    Totals,
    class_cells,
    column_table,
    count_bars,
    error_matrix,
    share_bars,
    table,
)


def page(training: Training) -> Page:
    """The summary and the evidence behind it."""
    sections = [Section("Summary", classifier_summary(training)), *classifier_sections(training)]
    return Page(training.recipe.learner.title, subtitle(training), sections)


def subtitle(training: Training | Regression) -> str:
    """What was learnt from."""
    samples = training.samples
    text = f"{counted(len(samples.features), 'feature')} and {counted(len(samples), 'sample')}"
    if training.model.is_classifier:
        text = f"{counted(len(training.model.legend), 'class')}, {text}"
    return f"{text} from {quoted(samples.name)}"


def classifier_sections(training: Training) -> list[Section]:
    """Everything after the summary, for any report that ends in a classifier."""
    return [*_accuracy(training), *model_sections(training, _class_counts(training))]


def _accuracy(training: Training) -> Iterator[Section]:
    legend = training.model.legend
    if validation := training.validation:
        text = (
            f"{counted(int(validation.scored.sum()), 'sample')} were each predicted once, with "
            f"{validation.held_out}. The folds scored "
            f"{', '.join(map(percent, validation.fold_accuracies))}."
        )
        blocks = _confusion_blocks(validation.confusion, legend, "not assessable")
        yield Section("Cross-validation", [paragraph(text), *blocks])
    if test := training.test:
        text = (
            f"On the test samples, the final model’s accuracy is {percent(test.accuracy)} and its "
            f"balanced accuracy {percent(test.balanced_accuracy)}."
        )
        blocks = _confusion_blocks(test, legend, "no test samples")
        yield Section("Test samples", [paragraph(text), *blocks])


def _class_counts(training: Training) -> Block:
    samples, legend = training.samples, training.model.legend
    counts = np.bincount(samples.y, minlength=len(legend))
    columns: dict[str, list[Cell] | list[str]] = {
        "Class": class_cells(legend),
        "Map code": [str(code) for code in legend.codes],
        "Samples": count_bars(counts),
    }
    caption = f"{counted(len(samples), 'sample')}, each treated as independent of the others."
    if samples.grouping != "rows":
        pairs = np.unique(samples.groups * len(legend) + samples.y)
        groups = np.bincount(pairs % len(legend), minlength=len(legend))
        columns[samples.grouping.capitalize()] = count_bars(groups)
        unit = samples.grouping[:-1]
        caption = (
            f"{counted(len(samples), 'sample')} in {counted(len(np.unique(samples.groups)), unit)}"
            f". Samples of one {unit} are much alike, so more {unit}s help more than larger ones. "
            "A class needs at least two to be assessed."
        )
    return column_table("Training samples by class", columns, caption=caption)


def classifier_summary(training: Training, *first: Block, is_selected: bool = False) -> list[Block]:
    """The headline figures, then `first`, then what the figures mean.

    `is_selected` says that the samples also chose the features.
    """
    validation, test = training.validation, training.test
    blocks = [headlines(list(_accuracy_headlines(training))), *first]
    if validation:
        blocks += _accuracy_findings(validation, training.samples.grouping)
    blocks += weighting_note(training)
    blocks += map(warning, training.remarks)
    if training.oob_error is not None:
        result = f"and {percent(training.oob_error)} came out wrong"
        blocks.append(out_of_bag_note(training, result, is_selected))
    if test and training.samples.test:
        text = (
            f"The final model was right on {percent(test.accuracy)} of the "
            f"{counted(len(training.samples.test.y), 'sample')} of "
            f"{quoted(training.samples.test.name)}, which played no part in training or in any "
            "choice."
        )
        blocks.append(paragraph(text, "Test samples."))
    if confusion := validation.confusion if validation else test:
        blocks.append(paragraph(_weak_points(confusion), "Weak points."))
    if validation or test or training.oob_error is not None:
        text = (
            "These figures describe samples like yours, which are often clearer than most pixels."
        )
        blocks.append(paragraph(f"{text} {NOT_MAP_ACCURACY}", "Before you quote it."))
    return blocks


def _accuracy_headlines(training: Training) -> Iterator[Headline]:
    if validation := training.validation:
        yield Headline(
            percent(validation.accuracy),
            "Cross-validated accuracy",
            f"{validation.held_out}; ± {points(validation.spread)} points over folds",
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
        note = f"on {counted(int(test.class_rows.sum()), 'separate sample')}"
        yield Headline(percent(test.accuracy), "Test accuracy", note)


def _accuracy_findings(validation: CrossValidation, grouping: str) -> list[Block]:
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


def weighting_note(training: Training | Regression) -> list[Block]:
    """That samples are weighted, if they are."""
    if training.samples.weights is None:
        return []
    text = (
        "Only some of the labelled pixels were sampled, so each sample counts for the pixels that "
        "it stands for, both in fitting the model and in these figures."
    )
    return [paragraph(text, "Weighted samples.")]


def out_of_bag_note(
    training: Training | Regression, result: str, is_selected: bool = False
) -> Block:
    """What a forest's out-of-bag `result` is worth."""
    grouping = training.samples.grouping
    text = f"A forest also tests each sample on the trees that did not draw it, {result}. "
    if grouping == "rows":
        text += "That holds out single samples too, so it is optimistic wherever they lie close."
    else:
        text += (
            "That is usually more optimistic than cross-validation, because those trees did see "
            f"other samples from the same {grouping[:-1]}, which look much alike."
        )
    if is_selected or training.search:
        chosen = "features" if is_selected else "settings"
        text += f" It also gains from the {chosen} having been chosen on these same samples."
    if training.validation:
        text += (
            f" Quote the cross-validated {'accuracy' if training.model.is_classifier else 'RMSE'}."
        )
    return paragraph(text, "Out-of-bag error.")


def _confusion_blocks(confusion: Confusion, legend: Legend, absent: str) -> list[Block]:
    """The table by class and the matrix. `absent` is the note on a class without true samples."""
    classes = class_cells(legend)
    classes += [Cell(name, note="not trained") for name in confusion.names[len(legend) :]]
    return [_accuracy_by_class(confusion, classes, absent), _confusion_matrix(confusion, classes)]


def _weak_points(confusion: Confusion) -> str:
    """The weakest class and the commonest confusion."""
    errors = confusion.counts - np.diag(confusion.counts.diagonal())
    if not errors.any():
        return "None showed: every sample was given its own class."
    names = [quoted(name) for name in confusion.names]
    weakest = int(np.nanargmin(confusion.f1))
    predicted, true = np.unravel_index(errors.argmax(), errors.shape)
    precision = confusion.precision[weakest]
    unit = "pixel" if confusion.is_weighted else "sample"
    given = (
        "the model never predicted it"
        if np.isnan(precision)
        else f"{percent(precision)} of the samples given that class truly belong to it"
    )
    return (
        f"The weakest class is {names[weakest]}: {percent(confusion.recall[weakest])} of its "
        f"samples were recognised, and {given}. The commonest confusion is {names[true]} taken for "
        f"{names[predicted]} ({counted(int(errors.max()), unit)}, "
        f"{percent(errors.max() / errors.sum(), 0)} of all errors)."
    )


def _accuracy_by_class(confusion: Confusion, classes: Sequence[Cell], absent: str) -> Block:
    measures = confusion.precision, confusion.recall, confusion.f1
    support = confusion.class_rows
    labels = (c if n else c._replace(note=absent) for c, n in zip(classes, support, strict=True))
    rows = zip(labels, *map(share_bars, measures), (f"{n:,}" for n in support), strict=True)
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


def _confusion_matrix(confusion: Confusion, classes: Sequence[Cell]) -> Block:
    counts, is_dense = confusion.counts, len(classes) > DENSE_COLUMNS
    caption = (
        "Each column shows what became of the samples of one true class. Blue cells on the "
        "diagonal are right and red ones are mistakes; the darker, the larger their share of the "
        "column. Empty cells are zero."
    )
    if confusion.is_weighted:
        caption += " The counts are of the pixels that the samples stand for."
    if is_dense and counts.max() >= 1000:
        caption += " Thousands are rounded, as in 2k."
    return error_matrix(
        "Confusion matrix",
        Header("Predicted class", classes),
        Header("True class", classes),
        [[_short_count(count, is_dense) for count in row] for row in counts.tolist()],
        ratio(counts, confusion.support),
        caption=caption,
        totals=Totals.of(counts, lambda total: _short_count(total, is_dense) or "0"),
    )


def _short_count(count: int, is_dense: bool) -> str:
    if is_dense and count >= 1000:
        return f"{count / 1000:.0f}k"
    return f"{count:,}" if count else ""
