"""The report of what a model relies on."""

from collections.abc import Iterator

import numpy as np

from ..inspection.explanation import STRONG_CORRELATION, Dependence, Explanation
from ..models.model import Model
from ..runtime.errors import listing
from ..runtime.text import counted
from ..samples.categories import category_name
from .charts import Series, dependence_panels
from .formats import number, percent, quoted
from .page import Block, Page, Section, paragraph, warning
from .shap_summary import shap_blocks
from .tables import Cell, Header, bars, class_cells, column_table, matrix

_MATRIX_ROWS = 20


def page(explanation: Explanation) -> Page:
    """Importance overall and by class, partial dependence, and SHAP values."""
    model = explanation.model
    importance = [_ranking(explanation), *([_by_class(explanation)] if model.is_classifier else [])]
    sections = [
        Section("Summary", list(_summary(explanation))),
        Section("Importance", importance),
        Section("Partial dependence", list(_dependences(explanation))),
        Section("SHAP values", list(shap_blocks(explanation.shap)) if explanation.shap else []),
    ]
    subtitle = (
        f"{counted(len(model.features), 'feature')}, each shuffled "
        f"{counted(explanation.repeats, 'time')} on {counted(explanation.rows, 'sample')} of "
        f"{quoted(explanation.name)}"
    )
    return Page("What the model relies on", subtitle, sections)


def _summary(explanation: Explanation) -> Iterator[Block]:
    model, order = explanation.model, explanation.order
    first, *others = (quoted(model.features[index]) for index in order[:4])
    loss = explanation.importance[order[0]]
    samples = "the held-out samples" if explanation.held_out else "these samples"
    if model.is_classifier:
        text = (
            f"The model is right on {percent(explanation.score)} of {samples}. It relies most "
            f"on {first}: shuffling that feature costs {number(100 * loss, 1)} points of accuracy."
        )
    else:
        text = (
            f"The model’s mean squared error on {samples} is {number(-explanation.score)}. It "
            f"relies most on {first}: shuffling that feature adds {number(loss)}."
        )
    yield paragraph(text + f" Next: {listing(others)}." * bool(others), "What matters?")
    yield paragraph(explanation.basis, "How was it measured?")
    if count := int((np.abs(explanation.correlation) >= STRONG_CORRELATION).sum()):
        yield warning(
            f"{count:,} of the {counted(len(order), 'feature')} have a correlation of at least "
            f"{STRONG_CORRELATION} with another, which the table names. A model can lean on either "
            "of such a pair, so they share their importance: a low value does not prove "
            "one useless.",
            "Correlated features.",
        )
    yield paragraph("Importance describes this model, not the landscape.", "Before you quote it.")


def _ranking(explanation: Explanation) -> Block:
    model, order = explanation.model, explanation.order
    unit, names = 100 if model.is_classifier else 1, model.features
    columns: dict[str, list[Cell] | list[str]] = {
        "Feature": [names[index] for index in order],
        "Accuracy lost" if model.is_classifier else "Squared error added": bars(
            unit * explanation.importance[order]
        ),
        "±": [
            number(unit * sd, 2 if model.is_classifier else None)
            for sd in explanation.importance_sd[order]
        ],
    }
    caption = "What shuffling the feature costs, with the standard deviation over the repeats."
    if model.is_classifier:
        columns["Probability lost"] = bars(100 * explanation.confidence[order])
        caption += (
            " Both losses are in percentage points. That of the true class’s probability still "
            "tells features apart where no answer changes."
        )
    pairs = zip(explanation.most_correlated[order], explanation.correlation[order], strict=True)
    columns["Strongly correlated with"] = [
        Cell(names[other], note=f"r = {number(r, 2)}") if abs(r) >= STRONG_CORRELATION else Cell("")
        for other, r in pairs
    ]
    return column_table("Permutation importance", columns, caption=caption, fold=True, ranked=True)


def _by_class(explanation: Explanation) -> Block:
    model, by_class = explanation.model, np.nan_to_num(explanation.by_class)
    leading = np.argsort(-by_class.max(axis=0), kind="stable")[:_MATRIX_ROWS]
    shown = explanation.order[np.isin(explanation.order, leading)]
    losses = explanation.by_class[:, shown].T
    return matrix(
        "Importance by class",
        Header("Feature", [Cell(model.features[index]) for index in shown]),
        Header("Class", class_cells(model.legend)),
        [[number(100 * loss, 0) for loss in row] for row in losses],
        losses / (np.abs(by_class).max() or 1),
        caption=(
            "The points of each class’s recall that are lost when the feature is shuffled, for the "
            f"{counted(len(shown), 'feature')} that matter most to some class. A dash marks a "
            "class without samples to score."
        ),
    )


def _dependences(explanation: Explanation) -> Iterator[Block]:
    model, found = explanation.model, explanation.dependences
    if curves := [curve for curve in found if curve.feature not in model.categories]:
        yield _curves(model, curves)
    yield from (_by_category(model, own) for own in found if own.feature in model.categories)


def _by_category(model: Model, dependence: Dependence) -> Block:
    """A table, since a line would suggest that categories have an order."""
    feature, codes, outputs = dependence
    names = [category_name(model.categories[feature], code) for code in codes]
    title = f"Mean answer for each category of {quoted(feature)}"
    caption = "The model’s mean answer when every sample is given the same category."
    if not model.is_classifier:
        columns = {"Category": names, "Mean prediction": list(map(number, outputs[0]))}
        return column_table(title, columns, caption=caption, fold=True)
    return matrix(
        title,
        Header("Category", list(map(Cell, names))),
        Header("Class", class_cells(model.legend)),
        [[percent(share, 0) for share in row] for row in outputs.T],
        outputs.T,
        caption=caption,
    )


def _curves(model: Model, curves: list[Dependence]) -> Block:
    outputs = np.hstack([curve.outputs for curve in curves])
    caption = (
        "The model’s mean answer when every sample is given the same value of one feature. The "
        "marks on the axis are quantiles of the samples: where they are sparse, and for "
        "correlated features, the curve describes combinations that hardly occur."
    )
    if not model.is_classifier:
        return dependence_panels(curves, Series(model.target, outputs), [], caption)
    y = Series("Mean probability", np.array([0, outputs.max()]), is_share=True)
    return dependence_panels(curves, y, class_cells(model.legend), caption)
