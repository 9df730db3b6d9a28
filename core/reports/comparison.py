"""The report of a comparison of classifiers, followed by that of the winner."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..metrics.scores import LEVEL
from ..models.learners import CLASSIFIERS
from ..models.results import NOT_MAP_ACCURACY
from ..runtime.text import counted
from ..selection.comparison import Comparison, Row
from .charts import Series, ranking_chart
from .formats import UNDEFINED, number, percent, points, quoted
from .page import Block, Headline, Page, Section, headlines, names, paragraph, warning
from .tables import Cell, Header, column_table, matrix, table
from .training import classifier_sections

_MOST_CHARTED = 30
_RANKING: dict[str, Any] = {"marked": [0], "fold": True, "ranked": True}


def page(comparison: Comparison) -> Page:
    """Which model won, how the others fared, and the evidence on the winner."""
    training, samples = comparison.training, comparison.training.samples
    sections = [
        Section("Summary", list(_summary(comparison))),
        Section("Comparison", [_chart(comparison), _accuracies(comparison), _details(comparison)]),
        *_pairs(comparison),
        Section("The winner", [names("Its features", training.model.features)]),
        *classifier_sections(training),
    ]
    subtitle = (
        f"{counted(len(comparison.rows), 'model')} on the same folds of "
        f"{counted(len(samples), 'sample')} from {quoted(samples.name)}"
    )
    return Page("Comparison of classifiers", subtitle, sections)


def _title(row: Row, comparison: Comparison) -> str:
    steps = [
        step.upper().replace("_", " + ") for step in (row.method, row.reduction) if step != "none"
    ]
    title = " + ".join([CLASSIFIERS[row.classifier].title, *steps])
    return f"{title}, on {row.feature_set}" if len(comparison.sets) > 1 else title


def _summary(comparison: Comparison) -> Iterator[Block]:
    rows, winner = comparison.rows, comparison.rows[comparison.winner]
    figures = [
        Headline(
            percent(comparison.cv_accuracy),
            "Cross-validated accuracy",
            "of choosing a winner in this way",
        ),
        Headline(f"{winner.n_features:,}", "Features", "in the winner"),
    ]
    if winner.test_accuracy is not None:
        figures.append(Headline(percent(winner.test_accuracy), "Test accuracy", "of the winner"))
    yield headlines(figures)
    rule = (
        "the highest accuracy"
        if comparison.criterion == "accuracy"
        else "the best balance of accuracy and few features (COS)"
    )
    yield paragraph(
        f"{_title(winner, comparison)} has {rule}: it scored {percent(winner.accuracy)} with "
        f"{counted(winner.n_features, 'feature')}. The best of many scores is partly luck, so the "
        "headline scores each fold with the winner of the other folds. Test samples, if any, chose "
        "nothing.",
        "Which won?",
    )
    close = sum(row.p_best is not None and row.p_best >= LEVEL for row in rows)
    if len(rows) > 1:
        yield paragraph(
            f"Of the {counted(len(rows) - 1, 'other model')}, {close:,} cannot be told from the "
            "most accurate one on these samples. Among those, prefer the simpler or faster.",
            "Does it matter?",
        )
    yield from map(warning, comparison.training.remarks)
    yield paragraph(NOT_MAP_ACCURACY, "Before you quote it.")


def _ranked(comparison: Comparison) -> list[Row]:
    def rank(index: int) -> tuple[bool, float, float]:
        row = comparison.rows[index]
        return index != comparison.winner, -getattr(row, comparison.criterion), -row.accuracy

    return [comparison.rows[index] for index in sorted(range(len(comparison.rows)), key=rank)]


def _significance(p: float | None) -> Cell:
    if p is None:
        return Cell(UNDEFINED)
    return Cell(f"{'yes' if p < LEVEL else 'no'}\u00a0({max(p, 0.001):.3f})")


def _share(value: float | None) -> str:
    return UNDEFINED if value is None else percent(value)


def _chart(comparison: Comparison) -> Block:
    rows = _ranked(comparison)[:_MOST_CHARTED]
    caption = (
        "Dots are cross-validated, and lines reach one standard deviation over folds each way. "
        "They are not confidence intervals: the table tests the differences."
    )
    if len(rows) < len(comparison.rows):
        caption += f" These are the first {len(rows)} of {len(comparison.rows):,} models."
    return ranking_chart(
        "Accuracy of each model",
        [_title(row, comparison) for row in rows],
        Series("Accuracy", np.array([row.accuracy for row in rows]), is_share=True),
        np.array([row.accuracy_sd for row in rows]),
        np.array([row.test_accuracy for row in rows], float),
        caption,
    )


def _accuracies(comparison: Comparison) -> Block:
    rows = _ranked(comparison)
    columns: dict[str, Iterable[Cell | str]] = {
        "Model": [_title(row, comparison) for row in rows],
        "Accuracy": [percent(row.accuracy) for row in rows],
        "±": [points(row.accuracy_sd) for row in rows],
        "Test": [_share(row.test_accuracy) for row in rows],
        "Features": [f"{row.n_features:,}" for row in rows],
        "COS": [number(row.cos, 3) for row in rows],
        "Differs from best": [_significance(row.p_best) for row in rows],
        "From all features": [_significance(row.p_all) for row in rows],
    }
    if rows[0].test_accuracy is None:
        del columns["Test"]
    is_grouped = comparison.training.samples.grouping != "rows"
    test = "McNemar’s test" if comparison.training.samples.weights is None else "a paired bootstrap"
    test = "a paired bootstrap of whole groups" if is_grouped else test
    caption = (
        "Accuracy is cross-validated, with its standard deviation over folds in points. The "
        "Classification Optimization Score, after Georganos et al. 2018, is (1 + a²) N A / (a² N + "
        "A), where N is the share of the features left out, A the accuracy over the best accuracy, "
        f"and a = {comparison.cos_weight:g}. The last columns test each model against the most "
        "accurate one, and against its classifier on all features, by "
        f"{test} at the "
        f"{LEVEL:.0%} level, with the p-value in brackets and no correction for the number of "
        "tests."
    )
    return column_table("Accuracy and size", columns, caption=caption, **_RANKING)


def _details(comparison: Comparison) -> Block:
    rows = [
        [
            _title(row, comparison),
            percent(row.balanced_accuracy),
            number(row.kappa, 3),
            percent(row.macro_f1),
            _share(row.oob_error),
            number(row.fit_s, 2),
            number(row.predict_us, 1),
        ]
        for row in _ranked(comparison)
    ]
    header = ["Model", "Balanced", "Kappa", "Macro F1", "OOB error", "Fit (s)", "Predict (µs)"]
    caption = (
        "The fit is the final one, without searches. Prediction is timed for each row of a small "
        "batch on one thread; forests are several times quicker on whole rasters."
    )
    return table("Other measures and times", header, rows, caption=caption, **_RANKING)


def _pairs(comparison: Comparison) -> Iterator[Section]:
    """The errors of the winning pipeline, on each feature set and each pair of sets."""
    parts = {each.name: each.parts for each in comparison.sets if each.parts}
    singles = [name for name in parts if len(parts[name]) == 1]
    if len(singles) == len(parts):
        return
    winner = comparison.rows[comparison.winner]
    pipeline = winner.classifier, winner.method, winner.reduction
    errors = np.full((len(singles),) * 2, np.nan)
    for row in comparison.rows:
        if (row.classifier, row.method, row.reduction) == pipeline and row.feature_set in parts:
            at = [singles.index(name) for name in parts[row.feature_set]]
            errors[at[0], at[-1]] = errors[at[-1], at[0]] = 1 - row.accuracy
    if np.isnan(errors).all():
        return
    first, second = divmod(int(np.nanargmin(errors)), len(singles))
    span = np.nanmax(errors) - np.nanmin(errors)
    side = Header("Feature set", [Cell(name) for name in singles])
    best = " with ".join(quoted(singles[index]) for index in sorted({first, second}))
    figure = matrix(
        f"Cross-validated error (%) of {CLASSIFIERS[winner.classifier].title}",
        side,
        side,
        [[number(100 * error, 1) for error in line] for line in errors],
        0.04 + 0.96 * ((np.nanmax(errors) - errors) / (span or 1)) ** 2,
        marked=(first, second),
        caption="The diagonal holds each set alone. Darker is better, and the best is framed.",
    )
    text = f"The least error, {percent(errors[first, second])}, comes from {best}."
    yield Section("Pairs of feature sets", [paragraph(text), figure])
