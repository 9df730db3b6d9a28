"""The report of a trained regressor."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..metrics.scores import Residuals
from ..models.results import NOT_MAP_ACCURACY, RegressionValidation
from ..runtime.text import counted
from .agreement import agreement_figure
from .blocks import Cell, Headline, bars, facts, headlines, paragraph, table, warning
from .formats import UNDEFINED, decimals_for, number, percent, quoted
from .model import estimator_sections, model_section
from .page import Block, Page, Section
from .summary import HOLDING_OUT

if TYPE_CHECKING:
    from ..models.results import Regression

_PARTS = 5
_LEAST_IN_A_PART = 5


def page(regression: Regression) -> Page:
    """The summary and the evidence behind it."""
    samples = regression.samples
    return Page(
        f"{regression.recipe.learner.title}: {samples.target}",
        f"{counted(len(samples.features), 'feature')} and {counted(len(samples), 'sample')} from "
        f"{quoted(samples.name)}",
        [
            Section("Summary", list(_summary(regression))),
            *_errors(regression),
            *estimator_sections(regression),
            Section("Samples", [_samples(regression)]),
            model_section(regression),
        ],
    )


def _summary(regression: Regression) -> Iterator[Block]:
    validation, test, samples = regression.validation, regression.test, regression.samples
    yield headlines(list(_figures(regression)))
    if validation:
        yield from _validation(validation, samples.target, samples.grouping)
    yield from map(warning, regression.remarks)
    if regression.oob_error is not None:
        yield _out_of_bag(regression, regression.oob_error)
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


def _figures(regression: Regression) -> Iterator[Headline]:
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


def _validation(validation: RegressionValidation, target: str, grouping: str) -> Iterator[Block]:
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
    if len(parts := _parts(errors)) > 1:
        low, high = parts[0], parts[-1]
        yield paragraph(
            f"The bias, which is the mean of predicted less observed, is {_bias(errors)} overall. "
            f"It is {_bias(low)} for the lowest observed values ({_span(low)}) and {_bias(high)} "
            f"for the highest ({_span(high)})."
            + (" So the map will understate the extremes." if low.bias > 0 > high.bias else ""),
            "Does it lean one way?",
        )


def _out_of_bag(regression: Regression, error: float) -> Block:
    grouping = regression.samples.grouping
    text = (
        "A forest also tests each sample on the trees that did not draw it, which gives an RMSE "
        f"of {number(error)}. "
    )
    if grouping == "rows":
        text += "That holds out single samples too, so it is optimistic wherever they lie close."
    else:
        text += f"That is usually optimistic, as those trees saw the rest of its {grouping[:-1]}."
    if regression.validation:
        text += " Quote the cross-validated RMSE."
    return paragraph(text, "Out-of-bag error.")


def _errors(regression: Regression) -> Iterator[Section]:
    target = regression.samples.target
    if validation := regression.validation:
        errors = validation.residuals
        text = (
            f"{counted(len(errors.true), 'sample')} were each predicted once, with "
            f"{validation.held_out}. The folds’ RMSEs were "
            f"{'; '.join(map(number, validation.fold_rmses))}."
        )
        blocks = [paragraph(text), agreement_figure(errors, target), _by_value(errors)]
        yield Section("Cross-validation", blocks)
    if test := regression.test:
        text = (
            f"On the test samples, the final model’s RMSE is {number(test.rmse)}, its MAE "
            f"{number(test.mae)}, its R² {number(test.r2, 3)} and its bias {_bias(test)}."
        )
        blocks = [paragraph(text), agreement_figure(test, target), _by_value(test)]
        yield Section("Test samples", blocks)


def _by_value(errors: Residuals) -> Block:
    parts = [errors, *_parts(errors)]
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


def _parts(errors: Residuals) -> list[Residuals]:
    """The samples by rising observed value, in parts of about equal size. Ties stay together."""
    count = min(_PARTS, max(len(errors.true) // _LEAST_IN_A_PART, 1))
    part = np.quantile(errors.true, np.arange(1, count) / count).searchsorted(errors.true)
    return [Residuals(errors.predicted[part == n], errors.true[part == n]) for n in np.unique(part)]


def _span(errors: Residuals) -> str:
    ends = dict.fromkeys(map(number, (errors.true.min(), errors.true.max())))
    return " to ".join(ends)


def _bias(errors: Residuals, decimals: int | None = None) -> str:
    """Signed, and no more precise than the error beside it."""
    decimals = decimals_for(errors.rmse) if decimals is None else decimals
    return "+" * (round(errors.bias, decimals) > 0) + number(errors.bias, decimals)


def _samples(regression: Regression) -> Block:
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
