"""The report of a feature selection, followed by that of its model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..runtime.text import counted
from .blocks import bars, names, paragraph, table
from .confusion import share_bars
from .formats import decimals_for, number, percent, points
from .lines import Axis, Mark, line_figure
from .page import Block, Page, Section
from .search import score_caveat
from .summary import summary
from .training import model_sections, subtitle

if TYPE_CHECKING:
    from ..selection.select import Selection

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
    opening = [paragraph(_verdict(selection), "What was kept?")]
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
            Section("Summary", summary(training, *opening, is_selected=True)),
            Section("Selection", evidence),
            *model_sections(training),
        ],
    )


def _verdict(selection: Selection) -> str:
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
    return line_figure(
        f"{measure} against the number of features",
        Axis("Number of features", sizes),
        Axis(measure, scores, is_share=measure != "Merit"),
        band=((scores - spread).clip(0, 1), (scores + spread).clip(0, 1)),
        mark=Mark(chosen, f"{mark}: {counted(int(sizes[chosen]), 'feature')}"),
        may_be_log=True,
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
    rows = zip(
        ranking["feature"],
        bars(ranking["importance"]),
        (number(sd, decimals) for sd in ranking["sd"]),
        (percent(share, 0) for share in ranking["kept_share"]),
        ("yes" if kept else "no" for kept in ranking["selected"]),
        strict=True,
    )
    return table(
        "Ranking",
        ["Feature", "Importance", "Standard deviation", "Kept in", "Selected"],
        rows,
        caption=(
            f"Importance is {_IMPORTANCES[selection.selector]}. “Kept in” is the share of the "
            "folds that kept it: a selected feature with a low share could easily be swapped for "
            "another."
        ),
        marked=np.flatnonzero(ranking["selected"]).tolist(),
        fold=True,
        ranked=True,
    )
