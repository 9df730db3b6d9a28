"""The report of a feature selection, followed by that of its model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..text import counted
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

_TITLES = {"rfe": "Recursive feature elimination"}


def page(selection: Selection) -> Page:
    """What was kept and why, and how good the model on it is."""
    training = selection.training
    opening = [paragraph(_verdict(selection), "What was kept?")]
    evidence = [
        names("Selected features, most important first", selection.selected),
        _curve(selection),
        _sizes(selection),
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


def _chosen(selection: Selection) -> int:
    return int(selection.outcome.curve.sizes.searchsorted(len(selection.selected)))


def _verdict(selection: Selection) -> str:
    method = _TITLES.get(selection.selector, selection.selector.upper())
    kept, total = len(selection.selected), len(selection.training.samples.features)
    scores = selection.outcome.curve.scores
    if kept == total:
        return f"{method} kept every feature ({total:,}): no smaller set did as well."
    return (
        f"{method} kept {kept:,} of the {counted(total, 'feature')}. Their selection score was "
        f"{percent(scores[_chosen(selection)])}, against {percent(scores[-1])} for all of them. "
        "Those scores made the choice and so flatter it; the cross-validated accuracy does not."
    )


def _curve(selection: Selection) -> Block:
    sizes, scores, spread = selection.outcome.curve
    return line_figure(
        "Selection score against the number of features",
        Axis("Number of features", sizes),
        Axis("Selection score", scores, is_share=True),
        band=((scores - spread).clip(0, 1), (scores + spread).clip(0, 1)),
        mark=Mark(_chosen(selection), f"chosen: {counted(len(selection.selected), 'feature')}"),
        may_be_log=True,
        caption=(
            f"The mean and one standard deviation over {counted(selection.repeats, 'repeat')} of "
            f"{selection.folds} folds, on {counted(selection.rows, 'sample')}. "
            + score_caveat(selection.training, "features")
        ),
    )


def _sizes(selection: Selection) -> Block:
    sizes, scores, spread = selection.outcome.curve
    rows = zip(
        (f"{size:,}" for size in sizes), share_bars(scores), map(points, spread), strict=True
    )
    header = ["Features", "Selection score", "Standard deviation (points)"]
    return table("Scores by size", header, rows, marked=[_chosen(selection)], fold=True)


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
            "Importance is how much the classifier relies on a feature, averaged over the folds "
            "and repeats. “Kept in” is the share of those that ranked it within the chosen size: "
            "a selected feature with a low share could easily be swapped for another."
        ),
        marked=np.flatnonzero(ranking["selected"]).tolist(),
        fold=True,
        ranked=True,
    )
