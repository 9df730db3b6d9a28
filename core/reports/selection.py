"""The report of a feature selection, followed by that of its model."""

import numpy as np

from ..runtime.text import counted
from ..selection.select import Selection
from .charts import Series, line_chart
from .formats import decimals_for, number, percent, points
from .page import Block, Page, Section, names, paragraph
from .search import score_caveat
from .tables import bars, column_table, share_bars, table
from .training import classifier_sections, classifier_summary, subtitle

_TITLES = {
    "rfe": "Recursive feature elimination",
    "mda": "Ranking by mean decrease in accuracy",
    "cfs": "Correlation-based feature selection",
    "vsurf": "VSURF",
}
_IMPORTANCES = {
    "rfe": "how much the classifier relies on a feature, averaged over the folds and repeats",
    "mda": "the accuracy that a forest’s trees lose without it, averaged over folds and repeats",
    "cfs": "a feature’s symmetrical uncertainty with the class, from 0 to 1",
    "vsurf": "the accuracy that a forest’s trees lose without it, averaged over many forests",
}


def page(selection: Selection) -> Page:
    """What was kept and why, and how good the model on it is."""
    training = selection.training
    opening = [paragraph(_outcome(selection), "What was kept?")]
    evidence = [
        names("Selected features, most important first", selection.selected),
        _curve(selection),
        *([] if selection.selector == "cfs" else [_sizes(selection)]),
        _ranking(selection),
    ]
    return Page(
        f"Feature selection: {training.recipe.learner.title}",
        subtitle(training),
        [
            Section("Summary", classifier_summary(training, *opening, is_selected=True)),
            Section("Selection", evidence),
            *classifier_sections(training),
        ],
    )


def _outcome(selection: Selection) -> str:
    method, curve = _TITLES[selection.selector], selection.outcome.curve
    kept, total = len(selection.selected), len(selection.training.samples.features)
    if kept == total:
        return f"{method} kept every feature ({total:,}): no smaller set did as well."
    text = f"{method} kept {kept:,} of the {counted(total, 'feature')}. "
    if selection.selector in ("cfs", "vsurf"):
        return text + "For the accuracy, it was run again in each fold without that fold’s samples."
    return text + (
        f"Their selection score was {percent(curve.scores[curve.chosen])}, against "
        f"{percent(curve.scores[-1])} for all of them. Those scores made the choice and so flatter "
        "it; the cross-validated accuracy does not."
    )


def _curve(selection: Selection) -> Block:
    sizes, scores, spread, chosen = selection.outcome.curve
    measure, mark = "Selection score", "chosen"
    caption = (
        f"The mean and one standard deviation over {counted(selection.repeats, 'repeat')} of "
        f"{selection.folds} folds, on {counted(selection.rows, 'sample')}. "
        + score_caveat(selection.training, "features")
    )
    if selection.selector == "vsurf":
        mark = "for interpretation"
        caption = (
            "The out-of-bag accuracy of forests on the top features, with one standard deviation. "
            "From the marked set, the last step keeps only those that lower the error. These are "
            "selection scores, not the model’s accuracy."
        )
    elif selection.selector == "cfs":
        measure, mark = "Merit", "best merit"
        caption = (
            "Merit rises with the features’ relation to the class, and falls with their relation "
            "to each other. Features past the best merit were added because they are closer to the "
            "class than to any feature kept. Merit is a selection score, not an accuracy."
        )
    return line_chart(
        f"{measure} against the number of features",
        Series("Number of features", sizes),
        Series(measure, scores, is_share=measure != "Merit"),
        band=((scores - spread).clip(0, 1), (scores + spread).clip(0, 1)),
        annotation=(chosen, f"{mark}: {counted(int(sizes[chosen]), 'feature')}"),
        is_search=True,
        caption=caption,
    )


def _sizes(selection: Selection) -> Block:
    sizes, scores, spread, chosen = selection.outcome.curve
    rows = zip(
        (f"{size:,}" for size in sizes), share_bars(scores), map(points, spread), strict=True
    )
    header = ["Features", "Selection score", "Standard deviation (points)"]
    return table("Scores by size", header, rows, marked=[chosen], fold=True)


def _ranking(selection: Selection) -> Block:
    ranking = selection.ranking().columns
    decimals = decimals_for(np.abs(ranking["importance"]).max())
    return column_table(
        "Ranking",
        {
            "Feature": ranking["feature"],
            "Importance": bars(ranking["importance"]),
            "Standard deviation": (number(sd, decimals) for sd in ranking["sd"]),
            "Kept in": (percent(share, 0) for share in ranking["kept_share"]),
            "Selected": ("yes" if kept else "no" for kept in ranking["selected"]),
        },
        caption=(
            f"Importance is {_IMPORTANCES[selection.selector]}. “Kept in” is the share of the "
            "folds that kept it: a selected feature with a low share could easily be swapped for "
            "another."
        ),
        marked=np.flatnonzero(ranking["selected"]).tolist(),
        fold=True,
        ranked=True,
    )
