"""The scores of a search for the best settings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..text import counted
from .blocks import Cell, paragraph, table, warning
from .confusion import share_bars
from .formats import number, percent, setting
from .lines import Axis, Mark, line_figure
from .matrix import Side, matrix
from .page import Block, Section

if TYPE_CHECKING:
    from ..models.learner import Grid, Params
    from ..models.results import Training
    from ..models.search import Search

_TITLES = {"C": "Cost (C)", "gamma": "Gamma", "mtry": "Features tried at a split (mtry)"}
_BEST_ROWS = 15


def setting_title(name: str) -> str:
    """A hyperparameter's name, spelt out where it is cryptic."""
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def score_caveat(training: Training, choice: str) -> str:
    """Why the scores that made a choice are not the model's accuracy."""
    measure = "balanced accuracies" if training.recipe.balance else "accuracies"
    text = (
        f"These are selection scores: cross-validated {measure} that chose the {choice}, so the "
        "highest is partly luck and is not the model’s accuracy. "
    )
    if training.validation:
        return text + f"For the summary, each fold used the {choice} that the other folds chose."
    return text + "With too few groups to hold out, they come from a random split and run high."


def search_sections(training: Training) -> list[Section]:
    """The search, if there was one."""
    search = training.search
    if search is None:
        return []
    best = ", ".join(f"{name} = {setting(value)}" for name, value in search.best.items())
    text = (
        f"{counted(search.scores.size, 'candidate')} were tried on "
        f"{counted(search.rows, 'sample')}. The best was {best}, with a selection score of "
        f"{percent(search.scores.max())}."
    )
    draw = {1: _one_setting, 2: _heat_map}.get(len(search.grid), _best_few)
    figure = draw(*_sorted(search), search.best, score_caveat(training, "settings"))
    return [Section("Search for settings", [paragraph(text), *_edges(search, training), figure])]


def _sorted(search: Search) -> tuple[Grid, Array]:
    """The grid and its scores with words first and numbers rising, however they were typed."""
    grid, scores = {}, search.scores
    for axis, (name, values) in enumerate(search.grid.items()):
        order = np.argsort([-np.inf if isinstance(v, str) else v for v in values], kind="stable")
        grid[name], scores = [values[index] for index in order], scores.take(order, axis)
    return grid, scores


def _numbers(values: Sequence[Any]) -> list[float]:
    return [value for value in values if not isinstance(value, str)]


def _edges(search: Search, training: Training) -> Iterator[Block]:
    for name, values in search.grid.items():
        best, numbers = search.best[name], _numbers(values)
        allowed = training.recipe.learner.hyperparameters[name]
        limits = (
            (1, len(training.model.features)) if name == "mtry" else (allowed.low, allowed.high)
        )
        if (
            len(numbers) > 1
            and best in (min(numbers), max(numbers))
            and limits[0] < best < limits[1]
        ):
            end, beyond = ("lowest", "lower") if best == min(numbers) else ("highest", "higher")
            yield warning(
                f"The best {name}, {setting(best)}, is the {end} value tried. It lies on the edge "
                f"of the grid, so a {beyond} one might do better."
            )


def _one_setting(grid: Grid, scores: Array, best: Params, caveat: str) -> Block:
    ((name, values),) = grid.items()
    title, place = f"Selection score by {name}", list(values).index(best[name])
    # Zero often stands for "automatic" or "no limit", which has no place on an axis.
    if len(_numbers(values)) < max(len(values), 3) or 0 in values:
        rows = zip(map(setting, values), share_bars(scores), strict=True)
        header = [setting_title(name), "Selection score"]
        return table(title, header, rows, caption=caveat, marked=[place])
    return line_figure(
        title,
        Axis(setting_title(name), np.array(values)),
        Axis("Selection score", scores, is_share=True),
        mark=Mark(place, f"best: {setting(best[name])}"),
        may_be_log=True,
        caption=caveat,
    )


def _heat_map(grid: Grid, scores: Array, best: Params, caveat: str) -> Block:
    rows, columns = (
        Side(setting_title(name), [Cell(setting(value)) for value in values])
        for name, values in grid.items()
    )
    row, column = (list(values).index(best[name]) for name, values in grid.items())
    # Most of a wide grid is far from the best; the power spends the shades on the contenders.
    shades = 0.04 + 0.96 * ((scores - scores.min()) / (np.ptp(scores) or 1)) ** 3
    return matrix(
        "Selection scores (%)",
        rows,
        columns,
        [[number(100 * score, 1) for score in line] for line in scores],
        shades,
        marked=(row, column),
        caption=f"Darker is better, and the best is framed. {caveat}",
    )


def _best_few(grid: Grid, scores: Array, best: Params, caveat: str) -> Block:
    chosen = tuple(list(values).index(best[name]) for name, values in grid.items())
    places = sorted(np.ndindex(scores.shape), key=lambda at: (at != chosen, -scores[at]))
    places = places[:_BEST_ROWS]
    rows: list[list[Cell | str]] = [
        [*(setting(values[index]) for values, index in zip(grid.values(), at, strict=True)), bar]
        for at, bar in zip(places, share_bars(np.array([scores[at] for at in places])), strict=True)
    ]
    header = [*map(setting_title, grid), "Selection score"]
    title = f"The best {len(rows)} of {scores.size:,} candidates"
    return table(title, header, rows, caption=caveat, marked=[0], ranked=True)
