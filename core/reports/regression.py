"""The report of a trained regressor, in words that need no statistics."""

from collections.abc import Iterator

import numpy as np

from ..metrics.scores import Residuals
from ..models.results import NOT_MAP_ACCURACY, Regression, RegressionValidation
from ..runtime.text import counted
from ..samples.groups import HOLDING_OUT
from .charts import prediction_error_chart
from .formats import UNDEFINED, decimals_for, number, percent, quoted
from .model import model_sections
from .page import Block, Headline, Page, Section, facts, headlines, paragraph, warning
from .tables import Cell, bars, table
from .training import out_of_bag_note, subtitle, weighting_note

_BINS, _LEAST_IN_A_BIN = 5, 5
_MOST_POINTS, _WORST_POINTS = 2000, 20


def page(regression: Regression) -> Page:
    """The summary and the evidence behind it."""
    sections = [
        Section("Summary", list(_summary(regression))),
        *_errors(regression),
        *model_sections(regression, _target_statistics(regression)),
    ]
    title = f"{regression.recipe.learner.title}: {regression.samples.target}"
    return Page(title, subtitle(regression), sections)


def _summary(regression: Regression) -> Iterator[Block]:
    validation, test, samples = regression.validation, regression.test, regression.samples
    yield headlines(list(_error_headlines(regression)))
    if validation:
        yield from _error_findings(validation, samples.target, samples.grouping)
    yield from weighting_note(regression)
    yield from map(warning, regression.remarks)
    if regression.oob_error is not None:
        yield out_of_bag_note(regression, f"which gives an RMSE of {number(regression.oob_error)}")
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
    deviation = errors.mean(np.square(errors.true - errors.mean(errors.true))) ** 0.5
    yield paragraph(
        f"On samples that it had not been trained on, the model missed {quoted(target)} by "
        f"{number(errors.mae)} on average (MAE), in that field’s units. The root mean square error "
        f"(RMSE), in which large misses count more, is {number(errors.rmse)}; always guessing the "
        f"mean would give {number(deviation)}."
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
    return [errors.take(part == n) for n in np.unique(part)]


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
