"""The report of a trained classifier or regressor, in words that need no statistics."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..metrics.scores import Confusion, Residuals
from ..models.results import (
    NOT_MAP_ACCURACY,
    CrossValidation,
    Regression,
    RegressionValidation,
    Training,
)
from ..rasters.legend import Legend
from ..runtime.arrays import ratio
from ..runtime.text import counted
from ..samples.groups import HOLDING_OUT
from .charts import prediction_error_chart
from .formats import UNDEFINED, decimals_for, number, percent, points, quoted
from .model import model_sections
from .page import Block, Headline, Page, Section, facts, headlines, paragraph, warning
from .tables import (
    DENSE_COLUMNS,
    Cell,
    Header,
    bars,
    class_cells,
    column_table,
    count_bars,
    error_matrix,
    share_bars,
    table,
)

_BINS, _LEAST_IN_A_BIN = 5, 5
_MOST_POINTS, _WORST_POINTS = 2000, 20


def page(result: Training | Regression) -> Page:
    """The summary and the evidence behind it."""
    title = result.recipe.learner.title
    if isinstance(result, Training):
        summary, evidence = classifier_summary(result), classifier_sections(result)
    else:
        title += f": {result.samples.target}"
        summary = list(_regressor_summary(result))
        evidence = [*_errors(result), *model_sections(result, _target_statistics(result))]
    return Page(title, subtitle(result), [Section("Summary", summary), *evidence])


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
    blocks += map(warning, training.remarks)
    if training.oob_error is not None:
        result = f"and {percent(training.oob_error)} came out wrong"
        blocks.append(_out_of_bag(training, result, is_selected))
    if test and training.samples.test:
        text = (
            f"The final model was right on {percent(test.accuracy)} of the "
            f"{counted(int(test.support.sum()), 'sample')} of {quoted(training.samples.test.name)}"
            ", which played no part in training or in any choice."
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


def _out_of_bag(training: Training | Regression, result: str, is_selected: bool = False) -> Block:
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
    given = (
        "the model never predicted it"
        if np.isnan(precision)
        else f"{percent(precision)} of the samples given that class truly belong to it"
    )
    return (
        f"The weakest class is {names[weakest]}: {percent(confusion.recall[weakest])} of its "
        f"samples were recognised, and {given}. The commonest confusion is {names[true]} taken for "
        f"{names[predicted]} ({counted(int(errors.max()), 'sample')}, "
        f"{percent(errors.max() / errors.sum(), 0)} of all errors)."
    )


def _accuracy_by_class(confusion: Confusion, classes: Sequence[Cell], absent: str) -> Block:
    measures = confusion.precision, confusion.recall, confusion.f1
    support = confusion.support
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
    if is_dense and counts.max() >= 1000:
        caption += " Thousands are rounded, as in 2k."
    return error_matrix(
        "Confusion matrix",
        Header("Predicted class", classes),
        Header("True class", classes),
        [[_short_count(count, is_dense) for count in row] for row in counts.tolist()],
        ratio(counts, confusion.support),
        caption=caption,
    )


def _short_count(count: int, is_dense: bool) -> str:
    if is_dense and count >= 1000:
        return f"{count / 1000:.0f}k"
    return f"{count:,}" if count else ""


def _regressor_summary(regression: Regression) -> Iterator[Block]:
    validation, test, samples = regression.validation, regression.test, regression.samples
    yield headlines(list(_error_headlines(regression)))
    if validation:
        yield from _error_findings(validation, samples.target, samples.grouping)
    yield from map(warning, regression.remarks)
    if regression.oob_error is not None:
        yield _out_of_bag(regression, f"which gives an RMSE of {number(regression.oob_error)}")
    if test and samples.test:
        text = (
            f"The final model has an RMSE of {number(test.rmse)} and an R² of "
            f"{number(test.r2, 3)} on the {counted(len(test.true), 'sample')} of "
            f"{quoted(samples.test.name)}, which played no part in training or in any choice."
        )
        yield paragraph(text, "Test samples.")
    text = (
        f"These figures describe samples like yours, with values from {number(samples.y.min())} "
        f"to {number(samples.y.max())}; do not trust the model beyond them. {NOT_MAP_ACCURACY}"
    )
    yield paragraph(text, "Before you quote it.")


def _error_headlines(regression: Regression) -> Iterator[Headline]:
    if validation := regression.validation:
        errors = validation.residuals
        yield Headline(number(errors.rmse), "Cross-validated RMSE", validation.held_out)
        yield Headline(number(errors.mae), "MAE", "the average miss")
        yield Headline(number(errors.r2, 3), "R²", "1 is perfect; 0 is no better than the mean")
        yield Headline(_bias(errors), "Bias", "predicted less observed, on average")
    else:
        yield Headline(UNDEFINED, "Cross-validated RMSE", "not assessable")
    if test := regression.test:
        note = f"on {counted(len(test.true), 'separate sample')}"
        yield Headline(number(test.rmse), "Test RMSE", note)


def _error_findings(
    validation: RegressionValidation, target: str, grouping: str
) -> Iterator[Block]:
    errors, folds = validation.residuals, validation.fold_rmses
    yield paragraph(
        f"On samples that it had not been trained on, the model missed {quoted(target)} by "
        f"{number(errors.mae)} on average (MAE), in that field’s units. The root mean square error "
        f"(RMSE), in which large misses count more, is {number(errors.rmse)}; always guessing the "
        f"mean would give {number(errors.true.std())}."
        + (f" So it explains {percent(errors.r2)} of the variance (R²)." if errors.r2 > 0 else ""),
        "How good is it?",
    )
    if errors.r2 <= 0:
        yield warning(
            "The model does no better than the mean on samples that it has not seen. The features "
            "may say little about the target, or the samples may come from too few places."
        )
    yield paragraph(
        f"The samples were split into {counted(len(folds), 'part')} (folds), and each was "
        f"predicted by a model trained on the rest. {HOLDING_OUT[grouping]} The folds’ RMSEs run "
        f"from {number(folds.min())} to {number(folds.max())}; the wider that range, the less "
        "certain the figure.",
        "How steady is that?",
    )
    if len(parts := _quantile_bins(errors)) > 1:
        low, high = parts[0], parts[-1]
        yield paragraph(
            f"The bias, which is the mean of predicted less observed, is {_bias(errors)} overall. "
            f"It is {_bias(low)} for the lowest observed values ({_span(low)}) and {_bias(high)} "
            f"for the highest ({_span(high)})."
            + (" So the map will understate the extremes." if low.bias > 0 > high.bias else ""),
            "Does it lean one way?",
        )


def _errors(regression: Regression) -> Iterator[Section]:
    target = regression.samples.target
    if validation := regression.validation:
        errors = validation.residuals
        text = (
            f"{counted(len(errors.true), 'sample')} were each predicted once, with "
            f"{validation.held_out}. The folds’ RMSEs were "
            f"{'; '.join(map(number, validation.fold_rmses))}."
        )
        blocks = [paragraph(text), _prediction_error(errors, target), _errors_by_value(errors)]
        yield Section("Cross-validation", blocks)
    if test := regression.test:
        text = (
            f"On the test samples, the final model’s RMSE is {number(test.rmse)}, its MAE "
            f"{number(test.mae)}, its R² {number(test.r2, 3)} and its bias {_bias(test)}."
        )
        blocks = [paragraph(text), _prediction_error(test, target), _errors_by_value(test)]
        yield Section("Test samples", blocks)


def _prediction_error(errors: Residuals, target: str) -> Block:
    order = np.argsort(-np.abs(errors.predicted - errors.true), kind="stable")
    others = np.random.default_rng(0).permutation(order[_WORST_POINTS:])
    rows = np.r_[order[:_WORST_POINTS], others][:_MOST_POINTS]
    caption = "Each dot is a sample. On the dashed line it is right, and above it underestimated."
    if len(rows) < len(order):
        caption += (
            f" Of the {len(order):,} samples, the plot shows the {_WORST_POINTS} with the largest "
            f"errors and a random {len(rows) - _WORST_POINTS:,}."
        )
    return prediction_error_chart(errors.true[rows], errors.predicted[rows], target, caption)


def _errors_by_value(errors: Residuals) -> Block:
    parts = [errors, *_quantile_bins(errors)]
    parts = parts if len(parts) > 2 else [errors]
    rmses, maes = np.array([(part.rmse, part.mae) for part in parts]).T
    decimals = decimals_for(errors.rmse / 10)
    rows = zip(
        [Cell("All samples"), *map(_span, parts[1:])],
        *(bars(row, [number(v, decimals) for v in row], rmses.max()) for row in (rmses, maes)),
        (_bias(part, decimals) for part in parts),
        (f"{len(part.true):,}" for part in parts),
        strict=True,
    )
    return table(
        "Errors by observed value",
        ["Observed", "RMSE", "MAE", "Bias", "Samples"],
        rows,
        caption="A positive bias means that the predictions are too high.",
        marked=[0],
    )


def _quantile_bins(errors: Residuals) -> list[Residuals]:
    """The samples by rising observed value, in bins of about equal size. Ties stay together."""
    count = min(_BINS, max(len(errors.true) // _LEAST_IN_A_BIN, 1))
    part = np.quantile(errors.true, np.arange(1, count) / count).searchsorted(errors.true)
    return [Residuals(errors.predicted[part == n], errors.true[part == n]) for n in np.unique(part)]


def _span(errors: Residuals) -> str:
    ends = dict.fromkeys(map(number, (errors.true.min(), errors.true.max())))
    return " to ".join(ends)


def _bias(errors: Residuals, decimals: int | None = None) -> str:
    """Signed, and no more precise than the error beside it."""
    decimals = decimals_for(errors.rmse) if decimals is None else decimals
    return "+" * (round(errors.bias, decimals) > 0) + number(errors.bias, decimals)


def _target_statistics(regression: Regression) -> Block:
    samples = regression.samples
    values = {"Samples": f"{len(samples):,}"}
    if samples.grouping != "rows":
        values[samples.grouping.capitalize()] = f"{len(np.unique(samples.groups)):,}"
    measures = {
        "Lowest": samples.y.min(),
        "Median": np.median(samples.y),
        "Highest": samples.y.max(),
        "Mean": samples.y.mean(),
        "Standard deviation": samples.y.std(),
    }
    values |= {name: number(value) for name, value in measures.items()}
    return facts(f"Training values of {quoted(samples.target)}", values)
